"""Random modular genomes, and what the kernels make of them."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from model_helpers import model_of, random_tree, tree_values

import pymoo_trees as pt
from pymoo_trees.trees.nodes import FUNCTION_ARITIES

SPACE = pt.ModularTrees(n_trees=3, functions=tuple(FUNCTION_ARITIES))


def any_seed(test):
    return settings(max_examples=100, derandomize=True, deadline=None)(given(seed=st.integers(0, 2**32))(test))


def random_genome(seed, functions=SPACE.functions):
    rng = np.random.default_rng(seed)
    return pt.Genome(random_tree(rng, 2, at, functions) for at in range(SPACE.n_trees))


def open_trees(genome, **options):
    return model_of(*genome.trees, outputs=np.flatnonzero(genome.gates), **options)


def numpy_outputs(genome, X, **options):
    return tree_values(open_trees(genome, **options), X)[0]


def kernel_outputs(problem, genome):
    """A column for each open tree, with the rows in the user's order."""
    return problem.scorer.results(genome, None)


def tuned(problem, genome, turns):
    """The genome tidied, and the workspace, which holds the first turn's gradient. No step is taken."""
    (genome,) = problem.scorer.tune([genome], turns, np.inf, np.random.default_rng(0))
    return genome, workspace(problem)


def workspace(problem):
    return problem.tree_engine._works[0][0]


def fitted_values(features, y, weights=None):
    """Least squares with an intercept."""
    design = np.column_stack([np.ones(len(y)), features])
    roots = np.ones((len(y), 1)) if weights is None else np.sqrt(weights)[:, None]
    return (design @ np.linalg.lstsq(roots * design, roots * y.reshape(len(y), -1), rcond=1e-9)[0]).reshape(y.shape)
