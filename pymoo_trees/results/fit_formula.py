"""The entry point for a formula whose form is known."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from pymoo_trees.results.inference.known import fit_text
from pymoo_trees.results.model import Model
from pymoo_trees.statistics.likelihood import LossChoice
from pymoo_trees.trees.primitive import Primitive, checked_primitives


def fit_formula(
    formula: str,
    X: Any,
    y: Any,
    *,
    guess: Mapping[str, float] | None = None,
    bounds: Mapping[str, tuple[float | None, float | None]] | None = None,
    sigma: Any = None,
    sample_weight: Any = None,
    loss: LossChoice = "squared",
    quantile: float = 0.5,
    groups: Any = None,
    exposure: Any = None,
    x_sigma: Mapping[str, Any] | None = None,
    noise: str = "auto",
    primitives: Sequence[Primitive] = (),
) -> Model:
    """Fit the constants of a formula whose form is known, and give them standard errors.

    Parameters
    ----------
    formula
        Text such as ``"Vm*conc/(K + conc)"``. Names that are not columns of `X` are fitted, and numbers stay fixed.
        ``Vm[state]`` has a value for each level of the column `state`.
    guess, bounds
        By a constant's name, or as ``"Vm[treated]"`` for one level. Starts are sought for constants without a guess.
        A bound of None is no bound.
    sigma
        Each row's known standard deviation, one for all, or their covariance as a matrix. Without it, the residuals
        give the noise's size.
    sample_weight
        How much each row counts, where only the rows' relative precision is known. For shares, the number of trials.
    loss, quantile
        "squared", "relative", "poisson", "binomial", "huber", "absolute", "quantile" at the level `quantile`, or a
        function of ``(y_true, y_pred)``, which gives no errors.
    groups
        A label for each row, of its subject, batch or site. The errors and intervals are then for new groups.
    exposure
        With the loss "poisson": what each row's count was counted over. The formula is then the rate.
    x_sigma
        The known standard deviations of inputs, such as ``{"x": 0.1}``. It needs `sigma`.
    noise
        With "auto", the errors follow noise that grows with the value, runs in series, is shared by rows with identical
        inputs, or is wider than that of counts. "independent" gives the textbook's errors. The values are the same.
    primitives
        Functions of your own that the formula calls.
    """
    rows = {"sigma": sigma, "sample_weight": sample_weight, "groups": groups, "exposure": exposure}
    fitted = fit_text(
        formula,
        X,
        y,
        guess,
        bounds,
        x_sigma,
        checked_primitives(primitives),
        loss=loss,
        quantile=quantile,
        noise=noise,
        **rows,
    )
    return Model.from_base(fitted)
