"""All that a problem on a table does differently for each kind of space."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from pymoo_trees.functions.bounds import value_bounds
from pymoo_trees.functions.intervals import interval
from pymoo_trees.functions.namespaces import NUMBERS
from pymoo_trees.functions.table import OPS
from pymoo_trees.kernels.runtime.engine import Engine, Space
from pymoo_trees.kernels.runtime.workspace import BLOCK
from pymoo_trees.scoring import search_settings
from pymoo_trees.scoring.complexity import formula_penalty, network_penalty
from pymoo_trees.scoring.kernel_calls import Results, score_networks, score_sums, tune_networks, tune_sums
from pymoo_trees.scoring.search_settings import SearchSettings
from pymoo_trees.statistics.scaling import standard_scale
from pymoo_trees.trees.genome import Genome
from pymoo_trees.trees.modular import ModularTrees

_PAPER_BATCH = 10_000


def _standard(values: np.ndarray) -> tuple[float, float]:
    return values.mean(), values.std()


def _unit_range(values: np.ndarray) -> tuple[float, float]:
    return values.min(), np.ptp(values)


@dataclass(frozen=True)
class SpaceKind:
    """The defaults are the papers'."""

    score: Callable[[Engine, Sequence[Genome], Results], None]
    scaling: Callable[[np.ndarray], tuple[float, float]] | None  # an input's centre and spread
    tuner: Any = None  # what tunes constants
    penalty: Callable[..., np.ndarray] | None = None  # of complexity, for survival
    alphas: Callable[[int, SearchSettings], Sequence[float]] = lambda n_rows, _: (
        (10, 100, 1000) if n_rows < 200 else (0.1, 1, 10)
    )
    batch_rows: int = _PAPER_BATCH
    most_cases: int = _PAPER_BATCH  # rows whose errors each individual keeps
    always_shuffles: bool = False
    minds_levels: bool = False  # whether batches keep rare rows, and a category's levels are drawn as one column
    is_guarded: bool = False  # whether interval arithmetic rules out poles
    finishes_dominated: bool = False  # whether the whole population is worth finishing, if the table is not large
    classifier_settings: SearchSettings = search_settings.DEFAULT


_TUNED: dict[str, Any] = {
    "alphas": lambda _, settings: settings.alphas,
    "batch_rows": BLOCK,
    "most_cases": 256,
    "always_shuffles": True,
    "minds_levels": True,
}
_PAPER_MODULAR = SpaceKind(score_sums, _standard)
_LOGIC = SpaceKind(score_sums, None, alphas=_TUNED["alphas"])
_PAPER_NEURAL = SpaceKind(score_networks, _unit_range, finishes_dominated=True)
_TUNED_MODULAR = SpaceKind(
    score_sums,
    None,
    tune_sums,
    formula_penalty,
    is_guarded=True,
    classifier_settings=search_settings.MODULAR_CLASSIFIER,
    **_TUNED,
)
_TUNED_NEURAL = SpaceKind(
    score_networks,
    standard_scale,
    tune_networks,
    network_penalty,
    classifier_settings=search_settings.NEURAL_CLASSIFIER,
    **_TUNED,
)


def kind_of(space: Space) -> SpaceKind:
    if not isinstance(space, ModularTrees):
        return _TUNED_NEURAL if space.fit_weights else _PAPER_NEURAL
    if space.fit_constants:
        return _TUNED_MODULAR
    if space.is_logic:
        return _LOGIC
    return replace(_PAPER_MODULAR, is_guarded=bool(space.primitives) or not all(map(_is_safe, space.functions)))


@cache
def _is_safe(name: Any) -> bool:
    """Whether a function is finite for all moderate arguments."""
    with np.errstate(all="ignore"):
        bounds = value_bounds(NUMBERS, OPS[name], *[interval(NUMBERS, -1e3, 1e3)] * OPS[name].arity)
    return bool(np.isfinite(bounds).all())
