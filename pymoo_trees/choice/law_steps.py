"""Finishing steps for laws: units that balance, and a note of who chose the noise."""

from __future__ import annotations

from dataclasses import replace

from pymoo_trees.choice.judge import Judge
from pymoo_trees.choice.pipeline import Finalist, Finalists, Finishing, Step
from pymoo_trees.formula.units.balance import is_sound
from pymoo_trees.statistics.threads import one_thread


def law_steps(steps: list[Step]) -> list[Step]:
    """These steps around the last of the others, which measures the formulas."""
    return [*steps[:-1], balance_units, steps[-1], note_chosen_noise]


def balance_units(run: Finishing, candidates: Finalists) -> Finalists:
    """Rounding, or an algorithm without `UnitRepair`, may have left a formula short of a constant to carry a unit."""
    for candidate in candidates:
        if run.scorer.rows.inputs.units is not None and not is_sound(formula := candidate.model.formula):
            with one_thread():
                model = Judge(run.scorer, run.proposals, None).model(formula)
            candidate = Finalist(model.genome, model)
        yield candidate


def note_chosen_noise(run: Finishing, candidates: Finalists) -> Finalists:
    for candidate in candidates:
        model = candidate.model
        if model.uncertainty is not None and model.error and run.proposals.has_chosen_noise:
            model.uncertainty = replace(model.uncertainty, is_noise_chosen=True)
        yield candidate
