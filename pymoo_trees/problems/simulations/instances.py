"""What the built-in rules and circuits share: a cost on each of many instances, all simulated at once."""

from collections.abc import Callable
from typing import Any

import numpy as np

from pymoo_trees.problems.base import TreeProblem
from pymoo_trees.results.model import Model

Rule = Callable[..., Any]
"""A function of an array for each input, such as `model.function()`."""

LOWEST = -1e300  # `np.fmax` with this ranks a NaN last, yet ahead of what may not be chosen at all


class InstanceProblem(TreeProblem):
    """The objectives are the mean cost and the size. Another `seed` draws other instances, to test a rule on."""

    objective_names = ("cost", "size")

    def evaluate_model(self, model: Model, out: dict[str, Any]) -> None:
        with np.errstate(all="ignore"):
            costs = self.costs(model.function())
        out["F"] = [costs.mean(), model.size]
        out["cases"] = costs

    def costs(self, rule: Rule) -> np.ndarray:
        raise NotImplementedError
