"""A mutation that solves for what a formula misses."""

from collections.abc import Sequence
from typing import Any

from pymoo_trees.errors import check_share
from pymoo_trees.operators.automatic import TreeMutation
from pymoo_trees.operators.base import Generator, engine_of
from pymoo_trees.problems.regression import RegressionProblem
from pymoo_trees.proposers import laws
from pymoo_trees.statistics.threads import one_thread
from pymoo_trees.trees.genome import Genome


class LawMutation(TreeMutation):
    """For a `share` of the individuals, solves for the term or factor that the residuals point to.

    That takes as long as hundreds of other mutations. The rest get `TreeMutation`, as do those for which nothing is
    found, and all on anything but a regression of one target with fitted constants.
    """

    def __init__(self, share: float = 0.02, prob: float = 1.0) -> None:
        super().__init__(prob)
        check_share("share", share)
        self.share = share

    def mutate(self, problem: Any, genomes: Sequence[Genome], random_state: Generator, algorithm: Any) -> list[Genome]:
        engine_of(problem, self)
        mutants = super().mutate(problem, genomes, random_state, algorithm)
        if isinstance(problem, RegressionProblem):
            for at, draw in enumerate(random_state.random(len(genomes))):
                if draw < self.share:
                    mutants[at] = _extended(problem, genomes[at]) or mutants[at]
        return mutants


def _extended(problem: RegressionProblem, genome: Genome) -> Genome | None:
    solvers = problem.proposals
    if not solvers.can_solve or (model := problem.scorer.measure([genome], with_models=True)[2][0]) is None:
        return None
    with one_thread():
        formulas = laws.extend(model.formula, solvers.sample, solvers.functions)
    return next(iter(solvers.genomes([formula for formula in formulas if solvers.allows(formula)])), None)
