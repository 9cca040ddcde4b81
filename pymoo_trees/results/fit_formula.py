"""The entry point for a formula whose form is known."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from pymoo_trees.results.inference.known import fit_text
from pymoo_trees.results.model import Model
from pymoo_trees.statistics.likelihood import LossChoice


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
        Each row's known standard deviation, or one for all. Without it, the residuals give the noise's size.
    sample_weight
        How much each row counts, where only the rows' relative precision is known.
    loss, quantile
        "squared", "relative", "poisson", "huber", "absolute", "quantile" at the level `quantile`, or a function of
        ``(y_true, y_pred)``, which gives no errors.
    """
    noise = {"sigma": sigma, "sample_weight": sample_weight, "loss": loss, "quantile": quantile}
    return Model._of(fit_text(formula, X, y, guess, bounds, **noise))
