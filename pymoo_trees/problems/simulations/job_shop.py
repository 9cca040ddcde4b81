"""A dispatching rule for a job shop."""

from typing import Any

import numpy as np

from pymoo_trees.errors import check_integer
from pymoo_trees.problems.simulations.instances import LOWEST, InstanceProblem, Rule
from pymoo_trees.trees.modular import ModularTrees

N_JOBS, N_MACHINES = 6, 6


class JobShop(InstanceProblem):
    """Each job visits every machine once, in its own order. Of the jobs that can start first, the highest score does.

    The cost is the time at which the last job ends, over the most work that one job or one machine has.
    Shortest-job-first is ``-duration``.
    """

    def __init__(
        self, space: ModularTrees | None = None, seed: int = 0, n_instances: int = 64, **keywords: Any
    ) -> None:
        check_integer("n_instances", n_instances, 1)
        space = space or ModularTrees(n_trees=1, functions=["add", "sub", "mul", "div", "max", "min"])
        super().__init__(space, ["duration", "next_duration", "work_left", "steps_left", "wait"], n_obj=2, **keywords)
        generator = np.random.default_rng(seed)
        routes = generator.random((n_instances, N_JOBS, N_MACHINES)).argsort()
        durations = generator.integers(1, 100, routes.shape) / 64  # near 1, and with exact sums
        loads = np.take_along_axis(durations, routes.argsort(), axis=2).sum(axis=1)
        self.least_times = np.maximum(loads.max(axis=1), durations.sum(axis=2).max(axis=1))
        # Every job ends in a step that takes no time. Machines are numbered through all the instances.
        last_step = ((0, 0), (0, 0), (0, 1))
        self.machines = np.pad(routes, last_step) + N_MACHINES * np.arange(n_instances)[:, None, None]
        durations = np.pad(durations, last_step)
        work_left = durations[..., ::-1].cumsum(axis=2)[..., ::-1]
        steps_left = np.broadcast_to(np.arange(N_MACHINES, -1.0, -1), durations.shape)
        self.facts = np.reshape([durations, np.roll(durations, -1, axis=2), work_left, steps_left], (4, -1))

    def costs(self, rule: Rule) -> np.ndarray:
        shops = np.arange(len(self.machines))
        steps = np.arange(0, self.machines.size, N_MACHINES + 1).reshape(-1, N_JOBS)  # each job's next one
        job_free = np.zeros(steps.shape)
        machine_free = np.zeros(len(shops) * N_MACHINES)
        for _ in range(N_JOBS * N_MACHINES):
            machines = self.machines.take(steps)
            duration, next_duration, work_left, steps_left = self.facts.take(steps, axis=1)
            starts = np.where(steps_left > 0, np.maximum(job_free, machine_free[machines]), np.inf)
            now = starts[shops, starts.argmin(axis=1)][:, None]
            scores = np.fmax(rule(duration, next_duration, work_left, steps_left, now - job_free), LOWEST)
            chosen = shops * N_JOBS + np.where(starts == now, scores, -np.inf).argmax(axis=1)
            job_free.flat[chosen] = machine_free[machines.take(chosen)] = now[:, 0] + duration.take(chosen)
            steps.flat[chosen] += 1
        return job_free.max(axis=1) / self.least_times
