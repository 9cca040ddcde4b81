"""Multi-output neural trees under each of their paper's optimisers."""

from typing import Any

from pymoo.algorithms.moo.nsga3 import ReferenceDirectionSurvival
from pymoo.operators.survival.rank_and_crowding import RankAndCrowding
from pymoo.util.ref_dirs import get_reference_directions

from pymoo_trees.algorithms import default
from pymoo_trees.algorithms.base import TreeAlgorithm
from pymoo_trees.algorithms.islands import Runner
from pymoo_trees.operators import tree_operators
from pymoo_trees.operators.base import engine_of
from pymoo_trees.operators.crossover import SubtreeCrossover
from pymoo_trees.operators.mating import EitherMating
from pymoo_trees.operators.mutation import NeuronMutation
from pymoo_trees.operators.selection import UniformSelection
from pymoo_trees.operators.survival import DiversityStep, FittestSurvival, replace_look_alikes
from pymoo_trees.trees.neural import NeuralTrees

PAPER_GENERATIONS = 100
_PAPER_POP_SIZE = 50
_DIVISIONS = 10
SPACES = {
    "default": NeuralTrees(),
    "paper": NeuralTrees.paper(),
    "nsga2": NeuralTrees.paper(),
    "gp": NeuralTrees.paper(),
    "hfnt-like": NeuralTrees.paper(activations=("gaussian", "sigmoid", "tanh"), bias=False),
}


def paper_operators() -> dict[str, Any]:
    return tree_operators(selection=UniformSelection(), crossover=SubtreeCrossover(), mutation=NeuronMutation())


class MONT(TreeAlgorithm):
    """A ready algorithm for neural trees. The space and the objectives are the problem's.

    `preset` is "default", "paper" (NSGA-III), "nsga2", "gp" or "hfnt-like" (NSGA-II). `pop_size` None is the preset's.
    `effort` and `runner` are as for `MMTGP`.
    `keywords` are pymoo's own, and an operator given there replaces the preset's.
    """

    pop: Any

    def __init__(
        self,
        preset: str = "default",
        pop_size: int | None = None,
        *,
        effort: float = 1,
        runner: Runner | None = None,
        **keywords: Any,
    ) -> None:
        super().__init__(preset, SPACES, pop_size, keywords, effort, runner)
        self._opens_with_diversity_step = False

    def default_generations(self, problem: Any) -> int:
        return default.generations(problem) if self.preset == "default" else PAPER_GENERATIONS

    def _setup(self, problem: Any, **kwargs: Any) -> None:
        engine_of(problem, self, NeuralTrees)
        if self.preset == "default":
            self._assemble(*default.default_parts(problem))
            return
        survival: Any
        if self.preset == "gp" or problem.n_obj == 1:
            survival = DiversityStep(FittestSurvival(), before=True)
        else:
            self._opens_with_diversity_step = "survival" not in self._given
            survival = RankAndCrowding()
            if self.preset == "paper":
                directions = get_reference_directions("das-dennis", problem.n_obj, n_partitions=_DIVISIONS)
                survival = ReferenceDirectionSurvival(directions)
        self._assemble(paper_operators() | {"survival": survival}, EitherMating, _PAPER_POP_SIZE)

    def _breed(self) -> Any:
        # Here and not in survival, so that histories and results hold the survivors, without the random newcomers.
        if self._opens_with_diversity_step:
            pop = replace_look_alikes(self.problem, self.pop, self.pop_size, self, self.random_state)
            self._note_finalists(pop)
            if "selection" in self._given or "mating" in self._given:  # a tournament needs the newcomers' ranks
                pop = self.survival.do(self.problem, pop, random_state=self.random_state, algorithm=self)
            self.pop = pop
        return super()._breed()
