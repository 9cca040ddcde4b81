"""The user's start formulas: as models, and as genomes for `TreeSampling` to put in the first population."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from pymoo_trees.errors import InputError
from pymoo_trees.formula.inputs import Inputs
from pymoo_trees.results.knowledge import formula_model
from pymoo_trees.results.model import Model
from pymoo_trees.scoring.scorer import Scorer
from pymoo_trees.statistics.likelihood import Custom
from pymoo_trees.trees.algebra import affine, constant
from pymoo_trees.trees.genome import Genome, Tree, from_bytes, nodes_of
from pymoo_trees.trees.modular import ModularTrees
from pymoo_trees.trees.nodes import INPUT


def start_model(text: str, scorer: Scorer) -> Model:
    """The formula exactly as it was typed, with its errors."""
    rows, targets = scorer.rows, scorer.targets
    model = formula_model(text, rows.inputs, scorer.engine.space.primitives, targets.fields["targets"][0])
    predictions = _values(model, scorer)
    if not np.isfinite(predictions).all():
        raise InputError(f"The start formula {text!r} is not finite on every training row.")
    model.n_rows, model.predictions, model.error = len(rows), predictions.copy, targets.mean_loss(predictions)
    model.train_error = float(np.average((rows.y - predictions) ** 2, weights=rows.weights))
    if not isinstance(targets.loss, Custom) and model.error < targets.negligible_error:
        model.error = model.train_error = 0.0
    return model


def start_genome(formula: Tree, space: ModularTrees, scorer: Scorer) -> Genome:
    """A genome with a tree for each term of the formula, as far as there are trees."""
    n_trees, terms = space.n_trees, [_in_table_units(formula, scorer)]
    while len(terms) < (space.layer or n_trees) and (sums := [t for t in terms if t.name in ("add", "sub")]):
        terms.remove(sums[0])
        terms += sums[0].children
    gates = [tree < len(terms) or not space.gates for tree in range(n_trees)]
    return Genome(terms[:n_trees] + [constant(0)] * (n_trees - len(terms)), gates)


def _values(model: Model, scorer: Scorer) -> np.ndarray:
    """Only the inputs that the formula reads are written out."""
    nodes = nodes_of(model.genome).copy()
    leaves = nodes["op"] == INPUT
    used = np.union1d(nodes["index"][leaves], [0])
    nodes["index"][leaves] = np.searchsorted(used, nodes["index"][leaves])
    inputs = Inputs.named(map(str, used))
    plain = Model(from_bytes(nodes.tobytes()), inputs, outputs=[0], primitives=model.primitives)
    return plain.results(np.column_stack([scorer.rows.values(at) for at in used]))[:, 0]  # `predict` warns


def _in_table_units(tree: Tree, scorer: Scorer) -> Tree:
    if tree.name == "constant" and tree.offset and scorer.kind.tuner:
        return constant(np.nextafter(tree.offset, np.inf))  # a round number is not free
    if tree.name == "pow" and tree.children[1].name == "constant":
        return replace(tree, children=(_in_table_units(tree.children[0], scorer), tree.children[1]))
    if tree.name != "input":
        return replace(tree, children=tuple(_in_table_units(child, scorer) for child in tree.children))
    leaf = affine(Tree("input", index=tree.index), scorer.table.spreads[tree.index], scorer.table.centres[tree.index])
    return affine(leaf, tree.weight, tree.offset)
