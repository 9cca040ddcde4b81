"""What every tree problem shares. On its own it serves fitness that comes from a simulation."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from pymoo.core.duplicate import DefaultDuplicateElimination, DuplicateElimination
from pymoo.core.evaluator import Evaluator
from pymoo.core.population import Population
from pymoo.core.problem import Problem

from pymoo_trees.errors import InputError, check_integer, unknown
from pymoo_trees.formula.inputs import Inputs
from pymoo_trees.kernels.runtime.engine import Engine, Space
from pymoo_trees.kernels.runtime.workspace import FAILED
from pymoo_trees.problems.pymoo_internals import EVALUATION_METHODS, copy_layers, inherits, layers, own_scores
from pymoo_trees.problems.simulation import Memory, Starts, simulated, start_genomes
from pymoo_trees.results.model import Model
from pymoo_trees.scoring.kernel_calls import copy_engine
from pymoo_trees.scoring.scores import FINALISTS, FINALISTS_SCORES, Scores
from pymoo_trees.scoring.search_settings import SIMULATION
from pymoo_trees.trees.genome import Genome, nodes_of
from pymoo_trees.trees.modular import ModularTrees
from pymoo_trees.trees.nodes import FUNCTION_ARITIES, MAX_TREES

_PYMOO_KEYWORDS = (
    *("n_eq_constr", "elementwise", "elementwise_runner", "callback"),
    *("requires_kwargs", "replace_nan_values_by", "exclude_from_serialization"),
)
SIMULATION_KEYWORDS = ("noisy", "start", *_PYMOO_KEYWORDS)


class TreeProblem(Problem):
    """A problem over trees. A subclass writes `evaluate_model`.

    `inputs` names what the trees may read. The last `n_outputs` trees are the model's results. `objective_names` may
    be set to label the objectives. A formula is simulated once in a run, unless the problem is `noisy`. `start` is a
    formula, or several, for the first population; with several outputs, each is a list with a text for every one.
    `keywords` are pymoo's own, such as `elementwise_runner` and `callback`.
    """

    objective_names: Sequence[str] = ()
    noisy = False
    search_settings = SIMULATION
    search_share = 0.75  # of an estimator's max_time; the rest is for `final_models`
    memory: Memory | None = None

    def __init__(
        self,
        space: Space,
        inputs: Sequence[str] | Inputs,
        n_outputs: int = 1,
        n_obj: int = 1,
        n_ieq_constr: int = 0,
        *,
        noisy: bool | None = None,
        start: Starts | None = None,
        **keywords: Any,
    ) -> None:
        if not isinstance(space, Space):
            raise InputError(f"space must be a ModularTrees or a NeuralTrees, not {space!r}.")
        n_trees = space.n_trees if isinstance(space, ModularTrees) else n_outputs
        check_integer("n_outputs", n_outputs, 1, min(n_trees, MAX_TREES))
        check_integer("n_obj", n_obj, 1)
        check_integer("n_ieq_constr", n_ieq_constr, 0)
        for name in keywords:  # pymoo would swallow a misspelt one
            if name not in _PYMOO_KEYWORDS:
                raise unknown("parameter of TreeProblem", name, SIMULATION_KEYWORDS)
        keywords.pop("elementwise", None)  # `evaluate_model` always is
        super().__init__(n_var=1, n_obj=n_obj, n_ieq_constr=n_ieq_constr, vtype=object, **keywords)
        self.noisy = self.noisy if noisy is None else noisy
        self.space = space
        self.n_outputs = n_outputs
        self.inputs = inputs if isinstance(inputs, Inputs) else Inputs.named(inputs)
        self.objective_names = tuple(self.objective_names or (f"f{at + 1}" for at in range(n_obj)))
        self.tree_engine = Engine(space, len(self.inputs), n_trees)
        self.tree_engine.configure(gates=False)
        self._start_from([] if start is None else start_genomes(start, space, self.inputs, n_outputs))
        for genome in self.start_genomes:
            try:
                self.validate(genome)
            except InputError as error:
                raise InputError(f"A start formula does not fit the space. {error}") from None
        self.n_batches = 1
        self.batch = 0
        self.error_unit = 1.0

    def evaluate_model(self, model: Model, out: dict[str, Any]) -> None:
        """Set ``out["F"]``; also "G" if there are constraints, and "cases", a list of errors, for lexicase."""
        raise NotImplementedError(f"{type(self).__name__} must define evaluate_model(self, model, out).")

    def to_model(self, genome: Genome) -> Model:
        """The model that a genome stands for."""
        outputs = range(self.tree_engine.n_trees - self.n_outputs, self.tree_engine.n_trees)
        targets = ("y",) if self.n_outputs == 1 else tuple(f"y{at}" for at in range(self.n_outputs))
        return Model(genome, self.inputs, outputs=outputs, targets=targets, primitives=self.space.primitives)

    def final_models(self, result: Any, deadline: float | None = None) -> list[Model]:
        """The feasible models of a result or a running algorithm, with their objectives.

        Where there is polishing to do, it stops at the `deadline`, a value of `time.monotonic`.
        """
        scored = result.data.get(FINALISTS_SCORES, {})
        scored = {one.X[0]: own_scores(one) for one in result.pop.tolist()} | scored
        if others := [genome for genome in result.data.get(FINALISTS, ()) if genome not in scored]:
            pop = Evaluator().eval(self, Population.new(X=np.fromiter(others, object)[:, None]))
            scored |= dict(zip(others, map(own_scores, pop), strict=True))
        models = []
        for genome, (F, violation) in scored.items():
            if (F < FAILED).all() and violation <= 0:
                model = self.to_model(genome)
                models.append(model)
                self._label(model, F.tolist())
        return require_any(models, any(violation > 0 for _, violation in scored.values()))

    def evaluate(self, X: Any, *args: Any, **kwargs: Any) -> Any:
        """pymoo's own."""
        self.prepare(kwargs.get("algorithm"))
        return super().evaluate(X, *args, **kwargs)

    def prepare(self, algorithm: Any) -> None:
        """Get ready for the algorithm's next evaluation, which may be the first of a run."""
        if not getattr(algorithm, "is_initialized", True):
            self._start_run(algorithm)

    def use_batch(self, batch: int) -> None:
        """Score on other rows from now on, where there are `n_batches` of them."""

    def replica(self, n_threads: int = 1, island: int = 0) -> Self:
        """A copy that another thread may search at the same time."""
        twin = copy_layers(self)
        for problem in layers(twin):
            problem.detach(n_threads, island)
        return twin

    def detach(self, n_threads: int, island: int) -> None:
        """Give a shallow copy its own of all that a search changes."""
        self.tree_engine = copy_engine(self.tree_engine, n_threads)
        self.memory = None

    def _start_from(self, genomes: list[Genome]) -> None:
        """`TreeSampling` puts them in the first population. They keep any functions that the space lacks."""
        self.start_genomes = genomes
        self.tree_engine.allow({op for genome in genomes for op in nodes_of(genome)["op"].tolist()})

    def _start_run(self, algorithm: Any) -> None:
        for problem in layers(self):
            problem.memory = None  # the user may have changed the simulation since the last run
        if type(getattr(algorithm.archive, "duplicate_elimination", None)) is DefaultDuplicateElimination:
            algorithm.archive.duplicate_elimination = _DistinctGenomes()

    @property
    def only_scores(self) -> bool:
        """Whether pymoo's evaluation would do nothing but call `score`."""
        has_extras = self.callback is not None or self.replace_nan_values_by is not None
        is_own = inherits(self, TreeProblem, *EVALUATION_METHODS)
        return is_own and not (has_extras or self.elementwise or self.n_eq_constr)

    def validate(self, genome: Genome) -> None:
        """A start formula may bring functions that the space lacks, and its offspring keep them."""
        space = self.space
        if isinstance(space, ModularTrees):
            brought = {node.name for start in self.start_genomes for tree in start.trees for node in tree.walk()}
            space = replace(space, functions=[*space.functions, *sorted(brought & FUNCTION_ARITIES.keys())])
        space.validate(genome, len(self.inputs))

    def _label(self, model: Model, values: Sequence[float]) -> None:
        model.objectives = dict(zip(self.objective_names, values, strict=True))
        if len(values) == 1:
            model.objectives.setdefault("size", model.size)

    def _evaluate(self, X: np.ndarray, out: dict[str, Any], *args: Any, **kwargs: Any) -> None:
        genomes = np.ravel(X).tolist()
        if not all(isinstance(genome, Genome) for genome in genomes):
            raise InputError("A tree problem needs tree operators. Pass **tree_operators() to the algorithm.")
        out.update(self.score(genomes))

    def score(self, genomes: Sequence[Genome]) -> Scores:
        self.memory = None if self.noisy else self.memory or Memory()
        return simulated(self, genomes, self.memory)

    def extra_scores(self, genomes: Sequence[Genome], F: np.ndarray) -> Scores:
        """What operators read besides F and G, for individuals that were given only those."""
        return {"error": F[:, 0], "size": np.array([self.to_model(genome).size for genome in genomes], float)}


class _DistinctGenomes(DuplicateElimination):
    """For pymoo's archives, whose default measures distances between numbers."""

    def _do(self, pop: Any, other: Any, is_duplicate: np.ndarray) -> np.ndarray:
        firsts: dict[Genome, int] = {}
        return np.array([firsts.setdefault(one.X[0], at) < at for at, one in enumerate(pop.tolist())])


def require_any(models: list[Model], is_constrained: bool) -> list[Model]:
    if models:
        return models
    if is_constrained:
        raise InputError("No feasible model was found: none meets the constraints. Loosen them, or search for longer.")
    raise InputError("No model has finite objectives.")
