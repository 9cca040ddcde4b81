"""A controller, as a problem whose fitness comes from a simulation and not from a table."""

from collections.abc import Callable
from typing import Any

import numpy as np

from pymoo_trees.errors import check_amount, check_integer
from pymoo_trees.problems.base import TreeProblem
from pymoo_trees.results.model import Model
from pymoo_trees.trees.modular import ModularTrees
from pymoo_trees.trees.neural import NeuralTrees

N_STARTS = 8
N_STEPS = 50
STEP = 0.1
EFFORT = 0.1  # the cost of force, beside that of distance


class Cart(TreeProblem):
    """Bring a cart of unit mass to rest at the origin, with a force from -1 to 1 that depends on position and speed.

    The objectives are the size and the cost: the mean of position² + 0.1 force² over five seconds, from eight starts.
    `seed` draws the starts, and `noise` is the standard deviation of the gusts that add to the force. They are drawn
    once, so a formula always gets the same score. `keywords` are those of `TreeProblem`.
    """

    objective_names = ("cost", "size")

    def __init__(
        self, space: ModularTrees | NeuralTrees | None = None, seed: int = 0, noise: float = 0.0, **keywords: Any
    ) -> None:
        check_integer("seed", seed, 0)
        check_amount("noise", noise)
        super().__init__(
            space or ModularTrees(n_trees=3, max_depth=4), ["position", "speed"], n_outputs=1, n_obj=2, **keywords
        )
        generator = np.random.default_rng(seed)
        self.starts: list[list[float]] = generator.uniform(-1, 1, (N_STARTS, 2)).tolist()
        self.gusts: list[list[float]] = generator.normal(0, noise, (N_STARTS, N_STEPS)).tolist()

    def evaluate_model(self, model: Model, out: dict[str, Any]) -> None:
        costs = self.simulate(model.function())
        out["F"] = [sum(costs) / N_STARTS, model.size]
        out["cases"] = costs

    def simulate(self, controller: Callable[[float, float], float]) -> list[float]:
        """The cost from each start. It is NaN if the controller's force ever is."""
        costs = []
        for (position, speed), gusts in zip(self.starts, self.gusts, strict=True):
            cost = 0.0
            for gust in gusts:
                force = min(max(controller(position, speed), -1.0), 1.0)
                speed += STEP * (force + gust)
                position += STEP * speed
                cost += position * position + EFFORT * force * force
            costs.append(cost / N_STEPS)
        return costs
