"""Telling the user of a primitive that has a value in every row, and that the guards still rule out."""

from __future__ import annotations

import warnings

import numpy as np

from pymoo_trees.kernels.runtime.workspace import BLOCK, ERROR
from pymoo_trees.scoring.scorer import Scorer
from pymoo_trees.trees.genome import Genome, Tree

_MOST_COLUMNS = 50


def warn_of_barred_primitives(scorer: Scorer) -> None:
    """Each primitive is tried on the columns, and judged where it follows the target best."""
    rows = scorer.rows
    n_trees = scorer.engine.n_trees
    numeric = np.flatnonzero(rows.sources[:, 1] < 0)[:_MOST_COLUMNS]
    y = scorer.targets.columns[scorer.table.order[:BLOCK], 0]
    for index, primitive in enumerate(scorer.engine.space.primitives):
        best = None
        most = 0.0
        for first in range(len(numeric)):
            columns = np.resize(np.roll(numeric, -first), primitive.arity).tolist()
            call = Tree("primitive", tuple(Tree("input", index=column) for column in columns), index)
            genome = Genome([call, *[Tree("constant")] * (n_trees - 1)], [at == 0 for at in range(n_trees)])
            with np.errstate(all="ignore"):
                likeness = abs(np.corrcoef(scorer.outputs(genome, len(y))[:, 0], y)[0, 1])
            if likeness > most:
                best = (genome, columns)
                most = likeness
        if best and not np.isfinite(scorer.measure([best[0]], with_models=False)[0][0, ERROR]):
            written = f"{primitive.name}({', '.join(rows.inputs.names[column] for column in best[1])})"
            warnings.warn(
                f"The search cannot use {written}: it is finite in the rows, but may be undefined or huge between or "
                f"near them. Define {primitive.name} so that no divisor, root or logarithm in it can reach 0.",
                RuntimeWarning,
                stacklevel=3,
            )
