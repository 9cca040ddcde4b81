"""The tuned numbers of the proposers, and of the steps that improve a formula."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class PruningSettings:
    """For backward elimination, and for the substitutes of doubtful parts."""

    most_rounds: int = 12
    most_nodes: int = 120
    most_work: float = 5e6  # in one step of a fit
    n_checked: int = 8  # changes that are evaluated in each round, of those that promise most
    n_refitted: int = 3
    ridges: tuple[float, float] = (1e-12, 1e-3)  # they make constants that do one job cheap to change
    most_lost: float = 9.0  # nats of fit that a change may be foreseen to lose, and still be tried
    fit_steps: int = 15
    fit_tolerance: float = 1e-7
    negligible_term: float = 1e-2  # a term's range over its sum's size
    cancelled_sum: float = 2e-2  # a sum's range over its widest term's
    like_powers: float = 0.1  # the relative difference within which two factors' exponents may be one
    highest_plain_power: float = 4.0
    saturated: float = 0.98  # of its limit, past which a smooth step is flat
    narrow_base: float = 10.0  # a base's distance from zero, over its range
    farthest_vertex: float = 10.0  # of a parabola from the rows' mean, in standard deviations; past it, a line does


@dataclass(frozen=True)
class LevelSettings:
    """For letting constants vary by the level of a category."""

    most_constants: int = 5  # of a formula that is small enough to be worth trying by level
    most_rounds: int = 4
    most_nodes: int = 30  # a formula past it gets no more
    n_tried: int = 2  # of the constants that promise most, in each round
    least_gain: float = 1.0  # nats that one must promise
    n_reestimates: int = 3
    much_less: float = 1 / 3  # of a shrinkage, below which a new estimate is worth another fit
    slight_shrinkage: float = 0.02  # less than this share, in every level, is as good as none
    least_rows: int = 8  # in each level, for a constant with no common part, which a new level could not fall back on


PRUNING = PruningSettings()
LEVELS = LevelSettings()


@dataclass(frozen=True)
class Depth:
    """Of a search for laws. Work is in about seconds of one core, but counted, so no result depends on a clock."""

    work: float
    patience: float  # work without a gain, on 1,000 rows, while the best formula is plain
    lawful_loss: float  # above it, the search goes on only while it gains
    first_work: float  # and for so long without a gain
    least_gain: float  # nats for each row
    first_parents: int  # that a round grows; later rounds grow more
    most_columns: int
    n_best: int  # formulas that are proposed
    sizes: tuple[int, ...]  # within each of which the closest fit is proposed too
    wave_turns: tuple[int, ...]  # before which a periodogram is taken of all rows


DEPTHS = {
    "quick": Depth(0.25, 0.05, 0.03, 0.01, 0.1, 4, 9, 2, (7, 15), (0, 5)),
    "thorough": Depth(4.5, 1.4, math.inf, 0.05, 0.0, 8, 12, 3, (5, 9, 14, 20, 27, 35, 45), (0, 3, 12, 40)),
}


@dataclass(frozen=True)
class EditSettings:
    """Of the search for laws. Prices are in nats, and a loss is a share of a constant's."""

    # What the rounds do in turn: go on from the archive, start afresh, view the target anew, or peel off known parts.
    schedule: tuple[str, ...] = ("continue", "view", *("continue", "restart", "peel", "reduce", "peel") * 2)
    least_reduced_price: float = 12.0  # of a part that is worth seeking again as a curve over one quantity
    like_terms: float = 0.05  # the relative difference within which a quantity's coefficients are taken as equal
    most_roughness: float = 0.06  # a curve's mean step in rank between neighbours, as a share of the rows
    reduced_parents: int = 10
    curve_scales: tuple[float, ...] = (0.3, 1.0, 2.5, 6.0)  # of a shape's largest argument
    curve_work: float = 0.012  # of trying every shape at those
    n_rows: int = 128  # of a round
    clean_rows: int = 64  # the same, once the loss is below `clean_loss`
    clean_loss: float = 1e-3
    wide_spread: float = 1.6  # of the target's logarithm, past which even a quick search suspects a law
    promising_loss: float = 1e-6  # only a law leaves so little, so even a quick search then does `promising_work`
    promising_work: float = 0.75
    most_parents: int = 40  # of a round
    peeled_parents: int = 5
    extended_parents: int = 3  # of a mutation
    most_new_columns: int = 6  # that a mutation may bring in
    most_known: int = 12  # formulas that an island starts from
    round_work: float = 2e-3  # what a round takes outside the kernels
    evidence: float = 20.0  # nats for a factor of e in the loss: that of few rows, since approximations gain on many
    evidence_shares: tuple[float, ...] = (0.15, 0.4, 1.0, 3.0)  # under each, a round hands its best to the archive
    digits: float = 2.5  # the price of a fitted number
    reciprocal: float = 0.5  # less than in the description, since the target's own reciprocal is as likely a law
    rare_power: float = 0.75  # for each step by which a fixed power's denominator is past 2
    kink: float = 6.0  # the price of an absolute value
    plain_price: float = 22.0  # an exact law that is dearer may have a shorter rival
    contrived: float = 40.0  # a formula that is dearer is more likely an approximation than the law
    dearest_law: float = 52.0  # and past this, even if it is exact
    few_rows: int = 100  # on which few kinds of noise can be told apart
    knees: tuple[float, ...] = (0.02, 0.15, 0.5)  # quantiles of the target's size, above which noise may be relative
    reaches: tuple[float, ...] = (1e-2, 1e-4)  # of heavy-tailed losses, in typical deviations of the target
    robust_reach: float = 0.1  # the same under a robust likelihood
    other_noise: float = 2.0  # the price of changing the loss
    robust_price: float = 0.7  # for each row: an approximation's misses always have heavy tails, but a pole's far more
    robust_share: float = 0.3  # of the rounds that draw an absolute loss
    narrow_share: float = 0.6  # of the fresh rounds, that have only one kind of function
    most_leaves: int = 48  # calls of each function that the kernels do not edit
    leaf_scales: tuple[float, ...] = (0.5, 1, 1.5, 2.2, 3.3, 5, 7.5, 11, 16)  # of a user's function's largest argument
    most_waves: int = 4  # in one column at once
    peak_widths: tuple[float, ...] = (0.02, 0.05, 0.12)  # as shares of a column's range
    decay_rates: tuple[float, ...] = (1.0, 4.0, 10.0, 30.0)  # over a column's range
    wave_evidence: float = 6.0
    wave_work: float = 2e-4  # for 1,000 rows


EDITS = EditSettings()
