"""The complexity penalty that survival adds to the logarithm of the error: what chance alone could gain.

Each function gives it for every genome, times the number of rows.
"""

import numpy as np

from pymoo_trees.functions.table import OPS
from pymoo_trees.kernels.runtime.engine import Engine
from pymoo_trees.kernels.runtime.workspace import (
    EXTRAPOLATION,
    FEATURES,
    FORMULA_SIZE,
    N_FREE,
    N_LEAVES,
    NODE_COST,
    SIZE,
    TRAIN_ERROR,
)
from pymoo_trees.scoring.scores import Scores
from pymoo_trees.scoring.search_settings import SearchSettings
from pymoo_trees.statistics.coding import COSTS, members, small_sample_factor
from pymoo_trees.trees.nodes import NAMES

_PRICES = {name: op.price for name, op in OPS.items()} | dict.fromkeys(("module", "primitive"), COSTS.factor)
# Trees do not tell how deeply a function is nested, and these two often are.
NODE_COSTS = np.array([_PRICES.get(name, 0.0) + COSTS.nesting / 2 * (name in ("exp", "log")) for name in NAMES])


def description_penalty(
    measured: np.ndarray,
    scores: Scores,
    engine: Engine,
    variance: float,
    settings: SearchSettings,
) -> np.ndarray:
    """A share of the nats that the form and its constants will take, estimated without folding the trees.

    `variance` is the targets'.
    """
    assert engine.table is not None
    n_rows, n_targets, n_columns = len(engine.rows), engine.settings["n_targets"], engine.table.first_target
    functions, n_inner, n_uses = measured[:, NODE_COST], measured[:, N_FREE], measured[:, N_LEAVES]
    n_used = measured[:, FEATURES].clip(1, n_columns)
    picks = members(np.minimum(n_used, n_columns // 2), n_columns)
    picks += (n_uses - n_used).clip(0) * np.log(n_used)

    shares = np.square(scores["importances"])
    n_terms = np.count_nonzero(shares, axis=1).clip(1)
    noise = (measured[:, TRAIN_ERROR] / variance).clip(1e-15, 0.5)
    signal = n_rows * (1 / noise - 1) / (shares.sum(axis=1) + 1e-300)
    digits = 0.5 * np.log1p(shares * signal[:, None]).sum(axis=1) / n_terms
    n_constants = n_terms + n_inner / n_targets
    formula = (functions + picks + COSTS.inner_constant * n_inner) / n_targets + COSTS.term * n_terms
    # Leaving one row out has charged a nat for each constant already.
    nats = formula * small_sample_factor(n_rows, 0) + n_constants * (digits - 1).clip(0)
    return 2 * (
        settings.description_share * nats + settings.extrapolation_nats * measured[:, EXTRAPOLATION] / n_targets
    )


def formula_penalty(measured: np.ndarray, scores: Scores, n_targets: int, settings: SearchSettings) -> np.ndarray:
    """For classifiers. The nodes below the terms' roots were chosen from many, so they count twice."""
    inner_nodes = measured[:, SIZE] - np.count_nonzero(scores["importances"], axis=1)
    nodes = measured[:, FORMULA_SIZE] / n_targets + inner_nodes
    return settings.node_penalty * (nodes + settings.extrapolation_nodes * measured[:, EXTRAPOLATION]) / n_targets


def network_penalty(measured: np.ndarray, scores: Scores, n_targets: int, settings: SearchSettings) -> np.ndarray:
    return settings.node_penalty * measured[:, SIZE]
