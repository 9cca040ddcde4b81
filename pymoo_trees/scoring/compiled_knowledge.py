"""`Monotonic` and `NoNesting` for a whole population at once, in the kernels."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pymoo_trees.kernels.tape.shape_checks import count_nestings, measure_falls
from pymoo_trees.results.knowledge import HALVINGS, Monotonic, NoNesting
from pymoo_trees.scoring.kernel_calls import Results
from pymoo_trees.scoring.scorer import Scorer
from pymoo_trees.trees.genome import Genome
from pymoo_trees.trees.nodes import MAX_FUNCTIONS, NAMES


def compiled_values(rule: Any, scorer: Scorer, genomes: Sequence[Genome], results: Results) -> np.ndarray | None:
    """The rule's value for each genome, or None if that takes a model."""
    engine = scorer.engine
    values = np.empty(len(genomes))
    if type(rule) is Monotonic:
        domain = scorer.table.domain
        column = rule.input_of(scorer.rows.inputs)
        mixings = _mixings(scorer, results) * (1.0 if rule.increasing else -1.0)
        ranges = np.column_stack([domain.low, domain.high])
        engine.run(measure_falls, genomes, len(genomes), ranges, column, 2**HALVINGS, mixings, values)
        return values
    # Under a template or a link, a model's trees are not the genome's.
    if type(rule) is NoNesting and not scorer.template and scorer.targets.loss.link not in ("log", "logit"):
        outer, inner = np.zeros((2, len(NAMES) + MAX_FUNCTIONS), np.int64)
        for flags, kinds in zip((outer, inner), rule.codes(engine.space.primitives), strict=True):
            flags[list(kinds)] = 1
        engine.run(count_nestings, genomes, len(genomes), outer, inner, values, shared=False)
        return values
    return None


def _mixings(scorer: Scorer, results: Results) -> np.ndarray:
    """By genome, each tree's weight in each target, or in each class's odds against the class before."""
    if not scorer.has_linear_model:
        return np.tile(np.diff(np.eye(scorer.engine.n_trees)), (len(results.measured), 1, 1))
    return np.diff(results.coefficients) if len(scorer.targets.fields.get("classes", ())) > 2 else results.coefficients
