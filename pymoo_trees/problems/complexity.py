"""The complexity penalty that survival adds to the logarithm of the error: what chance alone could gain.

Each function gives it for every genome, times the number of rows.
"""

import numpy as np

from pymoo_trees.kernels.runtime.workspace import EXTRAPOLATION, FORMULA_SIZE, SIZE
from pymoo_trees.problems.base import Scores
from pymoo_trees.problems.search_settings import SearchSettings


def formula_penalty(measured: np.ndarray, scores: Scores, n_targets: int, settings: SearchSettings) -> np.ndarray:
    """The nodes below the terms' roots were chosen from many, so they count twice."""
    inner_nodes = measured[:, SIZE] - np.count_nonzero(scores["importances"], axis=1)
    nodes = measured[:, FORMULA_SIZE] / n_targets + inner_nodes
    return settings.node_penalty * (nodes + settings.extrapolation_nodes * measured[:, EXTRAPOLATION]) / n_targets


def network_penalty(measured: np.ndarray, scores: Scores, n_targets: int, settings: SearchSettings) -> np.ndarray:
    return settings.node_penalty * measured[:, SIZE]
