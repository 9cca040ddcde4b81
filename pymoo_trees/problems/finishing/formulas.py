"""Finishing steps for regression."""

from pymoo_trees.problems.finishing.pipeline import Step, add_finalists, add_start_formulas, round_exact_constants

REGRESSION_STEPS: list[Step] = [add_start_formulas, add_finalists, round_exact_constants]
