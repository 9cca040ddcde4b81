"""A first population for classifiers that starts from logistic models."""

from typing import Any

import numpy as np

from pymoo_trees.operators.base import Generator
from pymoo_trees.operators.population import column
from pymoo_trees.operators.sampling import TreeSampling
from pymoo_trees.problems.classification import ClassificationProblem
from pymoo_trees.problems.finishing.class_solver import class_solver


class LogisticSampling(TreeSampling):
    """`TreeSampling`, with up to a third of the population solved for: sparse and shrunken logistic models.

    On anything but a classification with fitted constants or weights, it only samples.
    """

    def _do(self, problem: Any, n_samples: int, *args: Any, random_state: Generator, **kwargs: Any) -> np.ndarray:
        solver = class_solver(problem._scorer) if isinstance(problem, ClassificationProblem) else None
        seeds = solver.seeds()[: n_samples // 3] if solver else []
        drawn = super()._do(problem, n_samples - len(seeds), *args, random_state=random_state, **kwargs)
        return column([*seeds, *drawn[:, 0]])
