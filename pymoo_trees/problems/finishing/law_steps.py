"""Finishing steps for laws: units that balance, and a note of who chose the noise."""

from __future__ import annotations

from dataclasses import replace

from pymoo_trees.models.units.balance import is_sound
from pymoo_trees.problems.finishing.judge import Judge
from pymoo_trees.problems.finishing.pipeline import Candidate, Candidates, Finishing, Step
from pymoo_trees.problems.finishing.solvers import solvers_of
from pymoo_trees.statistics.threads import one_thread


def law_steps(steps: list[Step]) -> list[Step]:
    """These steps around the last of the others, which measures the formulas."""
    return [*steps[:-1], balance_units, steps[-1], note_chosen_noise]


def balance_units(run: Finishing, candidates: Candidates) -> Candidates:
    """Rounding, or an algorithm without `UnitRepair`, may have left a formula short of a constant to carry a unit."""
    for candidate in candidates:
        if run.scorer.rows.inputs.units is not None and not is_sound(form := candidate.model._named_form):
            with one_thread():
                model = Judge(run.scorer, None).model(form)
            candidate = Candidate(model.genome, model)
        yield candidate


def note_chosen_noise(run: Finishing, candidates: Candidates) -> Candidates:
    for candidate in candidates:
        model = candidate.model
        if model._uncertainty is not None and model.error and solvers_of(run.scorer).has_chosen_noise:
            model._uncertainty = replace(model._uncertainty, is_noise_chosen=True)
        yield candidate
