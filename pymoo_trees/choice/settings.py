"""The tuned numbers of the way from the last population to the front."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ChoiceSettings:
    most_rows: int = 8192  # on which formulas are proposed, compared and improved
    n_reweighted: int = 4  # of the shortest formulas, that are fitted again once the noise weights the rows
    least_serial_share: float = 1 / 3  # of a row, that serial noise leaves it in the search's survival
    most_profiled: int = 5  # constants of the chosen formula, for their limits to be by profile likelihood
    largest_seed: int = 80  # nodes of a proposal that joins the first population
    readable_size: int = 35  # nodes of the approximation that is chosen where the law is missed
    close_enough: float = 1e-10  # of a constant's error; no more nodes are spent on an approximation past five digits
    n_improved: int = 3  # of the formulas with the shortest descriptions
    improved_within: float = 15.0  # nats of the shortest
    resettled_after: float = 30.0  # nats that improving must gain, for the rows to decide the noise again
    n_pruned: int = 3  # of the front's other members that have negligible terms, the shortest first
    n_varied: int = 2  # formulas whose constants are tried by level
    n_on_all_rows: int = 2  # of the shortest, that are fitted to the whole of a large table
    exact_digits: int = 11  # to which the constants of an exact fit are rounded
    same_constants: float = 1e-3  # the relative difference within which two fits of one form are one
    largest_simplified: int = 50  # nodes of a formula that SymPy is asked to shorten
    most_expanded_terms: int = 60  # in that formula once it is multiplied out
    highest_simplified_power: int = 8
    same_values: float = 1e-9  # the relative difference within which a shorter formula is the same
    same_curve: float = 0.01  # of the residuals' deviation, within which two fits are spellings of one curve
    dof_a_nat: float = 0.13  # degrees of freedom that the search spent, for each nat of the chosen form


CHOICE = ChoiceSettings()
