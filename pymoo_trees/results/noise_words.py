"""What the rows showed of their noise, in plain words."""

from __future__ import annotations

import math
from collections.abc import Iterator

from pymoo_trees.results.base import ModelBase
from pymoo_trees.trees.parser import one_line

LAWS = {"poisson": "Poisson noise", "binomial": "binomial noise", "squared": "sigma"}


def noise_sentences(model: ModelBase) -> Iterator[str]:
    """None for noise that is as the user's loss says."""
    fit = model.uncertainty
    if fit is None or not model.error:
        return
    found = []
    if fit.loss == "mixed" or (fit.power == 2 and fit.floor):
        found.append(
            "The noise grows with the value: it is in proportion to large values, and levels off for small ones."
        )
    elif fit.power == 2:
        found.append("The noise grows in proportion to the value.")
    elif fit.power > 0:
        found.append(f"The noise grows with the value, about as its power {fit.power / 2:.2g}.")
    if fit.is_overdispersed and fit.chi_squared > fit.dof.sum() > 0:
        ratio = math.sqrt(fit.chi_squared / fit.dof.sum())
        found.append(f"The rows scatter {ratio:.3g} times as widely as {LAWS.get(fit.loss, 'their law')} explains.")
    if fit.dependence is not None:
        kind, strength, effective_rows, column, n_groups = fit.dependence
        name = "time" if column is None else one_line(model.inputs.columns[column])
        start = {
            "serial": f"The noise runs in series along {name}: neighbours have a correlation of {strength:.2f}",
            "replicates": f"Rows with identical inputs share {strength:.0%} of their noise or misfit",
            "groups": f"The rows of each of the {n_groups:,} groups share {strength:.0%} of their noise",
        }[kind]
        found.append(f"{start}, so the {fit.n_rows:,.0f} rows are worth about {effective_rows:,.0f} independent ones.")
    if found:
        for_whom = ", and are for new groups" if fit.dependence and fit.dependence.kind == "groups" else ""
        yield " ".join([*found, f"The errors and intervals allow for that{for_whom}."])
