"""What happens to every new genome before it is evaluated."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from pymoo.core.repair import Repair
from pymoo.util import default_random_state

from pymoo_trees.errors import check_integer
from pymoo_trees.kernels.genomes.limits import enforce_limits
from pymoo_trees.operators.base import Generator, engine_of, is_tunable
from pymoo_trees.operators.population import column, genomes_of, set_genomes
from pymoo_trees.scoring.search_settings import DEFAULT
from pymoo_trees.trees.genome import Genome


class TreeRepair(Repair):
    """Restores the space's limits on depth, arity and what each tree may read. A genome within them is not changed."""

    def _repair(self, problem: Any, genomes: Sequence[Genome], random_state: Generator) -> list[Genome]:
        return engine_of(problem, self).vary(enforce_limits, genomes, len(genomes), random_state)

    @default_random_state(seed=0)  # pymoo gives none to the repair of a crossover or a mutation
    def _do(self, problem: Any, X: np.ndarray, *, random_state: Generator, **kwargs: Any) -> np.ndarray:
        return column(self._repair(problem, X[:, 0].tolist(), random_state))

    def do(self, problem: Any, pop: Any, **kwargs: Any) -> Any:
        return set_genomes(pop, self._do(problem, column(genomes_of(pop)), **kwargs))


class ConstantTuning(TreeRepair):
    """`TreeRepair`, and then up to `n_steps` Gauss-Newton steps on the constants or weights, which offspring inherit.

    Where there is no table, or the space fits nothing, it only repairs.
    """

    def __init__(self, n_steps: int = DEFAULT.tuning_steps) -> None:
        super().__init__()
        check_integer("n_steps", n_steps, 0)
        self.n_steps = n_steps

    def _repair(self, problem: Any, genomes: Sequence[Genome], random_state: Generator) -> list[Genome]:
        engine_of(problem, self)
        if is_tunable(problem):
            return problem.scorer.tune(genomes, int(self.n_steps), problem.search_settings.tolerance, random_state)
        return super()._repair(problem, genomes, random_state)
