"""The tuned numbers of the steps that improve a formula."""

from dataclasses import dataclass


@dataclass(frozen=True)
class PruningSettings:
    """For backward elimination, and for the substitutes of doubtful parts."""

    most_rounds: int = 12
    most_nodes: int = 120
    most_work: float = 3e7  # in one step of a fit
    n_checked: int = 8  # changes that are evaluated in each round, of those that promise most
    n_refitted: int = 3
    ridges: tuple[float, float] = (1e-12, 1e-3)  # they make constants that do one job cheap to change
    most_lost: float = 9.0  # nats of fit that a change may be foreseen to lose, and still be tried
    fit_steps: int = 15
    fit_tolerance: float = 1e-7
    negligible_term: float = 1e-2  # a term's range over its sum's size
    cancelled_sum: float = 2e-2  # a sum's range over its widest term's
    highest_plain_power: float = 4.0
    saturated: float = 0.98  # of its limit, past which a smooth step is flat
    narrow_base: float = 10.0  # a base's distance from zero, over its range
    farthest_vertex: float = 10.0  # of a parabola from the rows' mean, in standard deviations; past it, a line does


@dataclass(frozen=True)
class LevelSettings:
    """For letting constants vary by the level of a category."""

    most_constants: int = 5  # of a formula that is small enough to be worth trying by level
    most_rounds: int = 4
    most_nodes: int = 100  # a formula past it gets no more
    n_tried: int = 2  # of the constants that promise most, in each round
    least_gain: float = 1.0  # nats that one must promise
    n_reestimates: int = 3
    much_less: float = 1 / 3  # of a shrinkage, below which a new estimate is worth another fit
    slight_shrinkage: float = 0.02  # less than this share, in every level, is as good as none
    least_rows: int = 8  # in each level, for a constant with no common part, which a new level could not fall back on


PRUNING = PruningSettings()
LEVELS = LevelSettings()
