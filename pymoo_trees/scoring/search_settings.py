"""The default search's tuned numbers. Kernels get theirs as data, so a change here compiles nothing."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from pymoo_trees.kernels.runtime.workspace import WORK
from pymoo_trees.trees.nodes import NAMES


class EditShares(NamedTuple):
    """How often a screened mutation of modular trees makes each edit. They sum to 1."""

    add: float = 0.25
    swap: float = 0.10
    merge: float = 0.06
    rewrite: float = 0.19
    shrink: float = 0.07
    insert: float = 0.20
    drop: float = 0.07
    round: float = 0.06


_PREFERENCES = {"mul": 1.0, "primitive": 1.0, "add": 0.45, "div": 0.45, "sub": 0.1, "neg": 0.02}


@dataclass(frozen=True)
class SearchSettings:
    """The defaults are regression's. `docs/methods.md` describes the search that they steer."""

    pop_size: int = 100
    n_gen: int = 50
    generations_a_batch: int = 10
    crossover_share: float = 0.2  # a screened mutation gains more than a crossover

    # Screened mutation.
    n_trials: int = 40  # random edits that are scored for one that is made
    edit_shares: EditShares = field(default_factory=EditShares)
    further_edit: float = 0.1  # the chance of another edit after each
    preferences: Mapping[str, float] = field(default_factory=_PREFERENCES.copy)  # a drawn function's chance to stay
    other_preference: float = 0.2  # that of every function not named; all must be above 0
    term_nesting: float = 0.6  # the chance of each further function around a new term
    subtree_nesting: float = 0.35  # the same for a new part of a term

    # Screened mutation of neural trees.
    growth_share: float = 0.7  # of the mutations; the rest remove nodes
    most_growth: float = 0.25  # edits for each of the parent's nodes
    most_pruning: float = 0.075
    bend_share: float = 0.1  # of the edits that grow: a neuron is put in or taken out
    neuron_share: float = 0.25  # a neuron is added; the rest add an input

    # Simulations. The edits are to regrow, replace, insert and cut.
    local_edit_shares: tuple[float, float, float, float] = (0.25, 0.25, 0.3, 0.2)
    second_edit: float = 0.3  # the chance of one
    lexicase_share: float = 0.3  # of the parents and the survivors, where the cases are graded
    tournament_size: int = 7
    constant_share: float = 0.4  # of the mutations, where there are constants
    differential_share: float = 0.7  # of those; the rest nudge one constant, which may be a new one

    # Tuning. A step that promises less than the tolerance, as a share of the loss, is not taken.
    tuning_steps: int = 5
    tolerance: float = 1e-3
    reweightings: int = 6  # rounds of least squares that stand in for another loss
    alphas: tuple[float, float, float] = (1e-10, 0.1, 3.0)  # the ridge penalties that leave-one-out chooses from
    weight_decay: float = 0.35  # of neural trees

    # Stopping.
    least_gain: float = 1e-3  # the fall in error that counts as progress
    solved_generations: int = 3  # after a law is proposed; they give the front its smaller formulas
    shrinking_generations: int = 8  # after evolution has found an exact fit
    fewest_law_rows: int = 50  # on which an exact fit is taken for a law
    settling_generations: int = 8
    settling_nats: float = 2.0  # a smaller gain over that long is what chance gives
    noisy_error: float = 0.01  # of the target's variance; below it, a lull may come just before a law is found

    # Finishing.
    polish_steps: int = 30
    long_polish_steps: int = 8  # on more rows than one batch
    polish_tolerance: float = 1e-5
    polish_reweightings: int = 12
    final_reweightings: int = 40

    # Guards. Spans are in ranges of the target.
    pole_share: float = 0.25  # of the error that is left without a pole among the rows, below which one is allowed
    widest_span: float = 30.0  # near the rows; a formula that may span more is ruled out
    calm_span: float = 6.0  # far from the rows; past it, the extrapolation penalty grows
    calm_argument: float = 40.0  # the same for the range of a wave's or a step's argument

    # Survival.
    description_share: float = 0.6  # of a regression formula's nats; at 1, few would live long enough to improve
    extrapolation_nats: float = 4.0  # for one unit of extrapolation penalty
    node_penalty: float = 1.5  # a classifier's, in rows times the logarithm of the error
    extrapolation_nodes: float = 16 / 3  # nodes that cost as much as one unit of extrapolation penalty
    same_error: float = 1e-6  # differences of logarithms
    similar_error: float = 0.1

    def for_kernels(self) -> dict[str, Any]:
        """The workspace's fields. The alphas are left to the kind of space."""
        names = {*(WORK["search"].names or ()), "reweightings"} - {"alphas"}
        return {name: value for name, value in vars(self).items() if name in names} | {
            "edit_totals": np.cumsum(self.edit_shares),
            "preferences": [self.preferences.get(name, self.other_preference) for name in NAMES],
        }


DEFAULT = SearchSettings()
SIMULATION = SearchSettings(crossover_share=0.3)
# Classifiers need more nodes than formulas do, and a narrow, long search grows them sooner.
MODULAR_CLASSIFIER = SearchSettings(pop_size=32, n_gen=50, tuning_steps=3, node_penalty=0.6)
NEURAL_CLASSIFIER = SearchSettings(pop_size=32, n_gen=50, tuning_steps=3, node_penalty=4.0, n_trials=20)
