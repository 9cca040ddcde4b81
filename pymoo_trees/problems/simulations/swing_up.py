"""A controller that swings a pendulum up and holds it there."""

from typing import Any

import numpy as np

from pymoo_trees.errors import check_integer
from pymoo_trees.problems.simulations.instances import InstanceProblem, Rule
from pymoo_trees.trees.modular import ModularTrees

N_STEPS, STEP = 60, 0.1
GRAVITY, MOTOR = 10.0, 4.0  # as angular accelerations, so the motor alone cannot lift the pendulum


class SwingUp(InstanceProblem):
    """The torque, cut to between -1 and 1, depends on the pendulum's `height` and `side`, and on its `speed`.

    The first two are the cosine and sine of its angle from upright. The cost is its mean distance below the top over
    six seconds: 0 if it stands, and 1 if it hangs.
    """

    def __init__(
        self, space: ModularTrees | None = None, seed: int = 0, n_instances: int = 24, **keywords: Any
    ) -> None:
        check_integer("n_instances", n_instances, 1)
        space = space or ModularTrees(n_trees=1, functions=["add", "sub", "mul", "max", "min"])
        super().__init__(space, ["height", "side", "speed"], n_obj=2, **keywords)
        self.starts = np.random.default_rng(seed).uniform([-np.pi, -1], [np.pi, 1], (n_instances, 2)).T

    def costs(self, rule: Rule) -> np.ndarray:
        angle, speed = self.starts
        heights = np.zeros(len(angle))
        for _ in range(N_STEPS):
            height = np.cos(angle)
            side = np.sin(angle)
            torque = np.minimum(np.maximum(rule(height, side, speed), -1.0), 1.0)
            speed = speed + STEP * GRAVITY * side + STEP * MOTOR * torque
            angle = angle + STEP * speed
            heights += height
        return (1 - heights / N_STEPS) / 2
