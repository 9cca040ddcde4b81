"""The tuned numbers of the search for differential equations."""

from dataclasses import dataclass


@dataclass(frozen=True)
class DynamicsSettings:
    """Lengths are in nats, and shares are of a state's spread."""

    most_values: int = 1200  # that systems are sought on; the best are then fitted to all rows
    least_rows: int = 200  # however many states there are
    shortest_segment: int = 6  # measured values of a state
    first_segments: int = 24
    restart: float = 6.0  # for a segment after the first, besides its start: the equations should need none
    most_growth: float = 50.0  # of a change along a segment while terms are sought: beyond it, fits lose their way
    first_growth: float = 5.0  # likewise, while the systems are still rough
    first_noise: float = 0.01  # the least share
    rough_spline: float = 0.05  # one that misses by a larger share may have taken motion for noise
    least_effective_rows: int = 12  # however autocorrelated the residuals are

    library_size: int = 500
    most_terms: int = 7  # in one rate
    most_flexible_terms: int = 45
    weakest_term: float = 0.1  # of its rate; the constant of a weaker one costs as many digits
    rare_part: float = 3.0  # more, for a product of three columns and for any function but a saturation
    mirror: float = 3.0  # for the form of a rate that is another's, with the two states exchanged
    bare_angle: float = 6.0  # for a column that is used both in a wave and outside one
    half_saturations: tuple[float, ...] = (0.1, 0.25, 0.55, 1.2)  # to try, as shares of a column's size
    inner_digits: float = 3.0  # about what a constant inside a term will cost
    shared_term: float = 2.5  # one that another rate has already
    selection_turns: int = 6
    largest_rate: int = 40  # nodes; what evolution finds beyond that fits the errors of smoothing

    most_rounds: int = 16
    patience: int = 3
    trials: int = 16  # systems that are integrated in a round
    rough_misfit: float = 10.0  # times the best's, within which a system with a fast state is built on
    fewest_imitating: int = 3  # terms of a quadratic rate that is also tried with a saturation
    n_saturations: int = 3
    refitted: int = 12  # when the noise or the segments change
    work: float = 2.2e9  # as an `Integrator` counts it
    hopeless: float = 15.0  # behind the best
    least_gain: float = 0.02  # that a step of a fit must promise
    challenge: float = 3.0  # by which another noise, or holding an input where it ramped, must win

    most_starts: int = 30  # from which known equations are fitted
    draws: int = 6  # of which each start is the best
    most_profiled: int = 12  # constants


SETTINGS = DynamicsSettings()
