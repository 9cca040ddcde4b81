"""The first population."""

from typing import Any

import numpy as np
from pymoo.core.sampling import Sampling
from pymoo.util import default_random_state

from pymoo_trees.errors import unknown
from pymoo_trees.kernels.genomes.growth import sample_modular, sample_neural
from pymoo_trees.operators.base import Generator, engine_of
from pymoo_trees.operators.population import column, population_of
from pymoo_trees.problems.classification import ClassificationProblem
from pymoo_trees.problems.regression import RegressionProblem
from pymoo_trees.proposers.settings import DEPTHS
from pymoo_trees.trees.genome import Genome
from pymoo_trees.trees.modular import ModularTrees

NO_GUIDE = np.empty((0, 0))  # every terminal is as likely as any other


class TreeSampling(Sampling):
    """Modular trees by the ramped half-and-half method, or MONT's random neural trees. Start formulas come first."""

    def _do(self, problem: Any, n_samples: int, *args: Any, random_state: Generator, **kwargs: Any) -> np.ndarray:
        engine = engine_of(problem, self)
        starts = self._given(problem, n_samples)[:n_samples]
        if isinstance(problem.space, ModularTrees):
            return column(starts + engine.vary(sample_modular, [], n_samples - len(starts), random_state, NO_GUIDE))
        return column(starts + engine.vary(sample_neural, [], n_samples - len(starts), random_state))

    def _given(self, problem: Any, n_samples: int) -> list[Genome]:
        return problem.start_genomes

    @default_random_state
    def do(self, problem: Any, n_samples: int, *args: Any, random_state: Generator, **kwargs: Any) -> Any:
        engine_of(problem, self)
        problem.prepare(kwargs.get("algorithm"))  # with ask and tell, the problem may never see the algorithm
        return population_of(self._do(problem, n_samples, random_state=random_state, **kwargs)[:, 0])


class LawSampling(TreeSampling):
    """`TreeSampling`, with up to a third of the population solved for: laws, and sparse additive models.

    They are candidates for the front as well, exactly as they were solved. `effort` is "quick" or "thorough", which
    also decides what kind of noise the rows have. On anything but a regression with fitted constants, it only samples.
    """

    def __init__(self, effort: str = "quick") -> None:
        super().__init__()
        if not isinstance(effort, str) or effort not in DEPTHS:
            raise unknown("effort", effort, DEPTHS)
        self.effort = effort

    def _given(self, problem: Any, n_samples: int) -> list[Genome]:
        seeds = problem.proposals.seeds(self.effort) if isinstance(problem, RegressionProblem) else []
        return [*problem.start_genomes, *spread(seeds, n_samples // 3)]


class LogisticSampling(TreeSampling):
    """`TreeSampling`, with up to a third of the population solved for: sparse and shrunken logistic models.

    On anything but a classification with fitted constants or weights, it only samples.
    """

    def _given(self, problem: Any, n_samples: int) -> list[Genome]:
        proposals = problem.proposals if isinstance(problem, ClassificationProblem) else None
        return [*problem.start_genomes, *(proposals.seeds()[: n_samples // 3] if proposals else [])]


class SeededSampling(Sampling):
    """These genomes, and then another sampling's."""

    def __init__(self, genomes: list[Genome], sampling: Any) -> None:
        super().__init__()
        self.genomes = genomes
        self.sampling = sampling

    def _do(self, problem: Any, n_samples: int, **kwargs: Any) -> np.ndarray:
        X = column(self.genomes[:n_samples])
        if len(X) == n_samples:
            return X
        return np.vstack([X, self.sampling.do(problem, n_samples - len(X), **kwargs).get("X")])


def spread(genomes: list[Genome], count: int) -> list[Genome]:
    """At most `count`, evenly spaced."""
    places = np.linspace(0, len(genomes), min(len(genomes), count), endpoint=False)
    return [genomes[at] for at in places.astype(int)]
