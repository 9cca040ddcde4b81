"""What every tree problem shares. On its own it serves fitness that comes from a simulation."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from pymoo.core.problem import Problem

from pymoo_trees.errors import InputError, check_integer
from pymoo_trees.kernels.runtime.engine import Engine, Space
from pymoo_trees.kernels.runtime.workspace import FAILED
from pymoo_trees.models.inputs import Inputs
from pymoo_trees.models.model import Model
from pymoo_trees.problems.search_settings import DEFAULT
from pymoo_trees.trees.genome import Genome
from pymoo_trees.trees.modular import ModularTrees
from pymoo_trees.trees.nodes import FUNCTION_ARITIES, MAX_TREES

Scores = dict[str, np.ndarray]
"""What pymoo stores on individuals, with a row for each: F and G, "error", "size" and whatever operators can use."""

FINALISTS = "finalists"  # the key in `algorithm.data` for genomes that left the population but belong in the front


class TreeProblem(Problem):
    """A problem over trees. A subclass writes `evaluate_model`.

    `inputs` names what the trees may read. The last `n_outputs` trees are the model's results. `objective_names` may
    be set to label the objectives.
    """

    objective_names: Sequence[str] = ()
    _settings = DEFAULT

    def __init__(
        self, space: Space, inputs: Sequence[str] | Inputs, n_outputs: int = 1, n_obj: int = 1, n_ieq_constr: int = 0
    ) -> None:
        if not isinstance(space, Space):
            raise InputError(f"space must be a ModularTrees or a NeuralTrees, not {space!r}.")
        n_trees = space.n_trees if isinstance(space, ModularTrees) else n_outputs
        check_integer("n_outputs", n_outputs, 1, min(n_trees, MAX_TREES))
        check_integer("n_obj", n_obj, 1)
        check_integer("n_ieq_constr", n_ieq_constr, 0)
        super().__init__(n_var=1, n_obj=n_obj, n_ieq_constr=n_ieq_constr, vtype=object)
        self.space, self.n_outputs = space, n_outputs
        self.inputs = inputs if isinstance(inputs, Inputs) else Inputs.named(inputs)
        self.objective_names = tuple(self.objective_names or (f"f{at + 1}" for at in range(n_obj)))
        self._engine = Engine(space, len(self.inputs), n_trees)
        self._engine.configure(gates=False)
        self._start_genomes: list[Genome] = []  # `TreeSampling` puts them in the first population
        self._n_batches, self._batch, self._baseline = 1, 0, 1.0

    def evaluate_model(self, model: Model, out: dict[str, Any]) -> None:
        """Set ``out["F"]``; also "G" if there are constraints, and "cases", a list of errors, for lexicase."""
        raise NotImplementedError(f"{type(self).__name__} must define evaluate_model(self, model, out).")

    def to_model(self, genome: Genome) -> Model:
        """The model that a genome stands for."""
        outputs = range(self._engine.n_trees - self.n_outputs, self._engine.n_trees)
        targets = ("y",) if self.n_outputs == 1 else tuple(f"y{at}" for at in range(self.n_outputs))
        return Model(genome, self.inputs, outputs=outputs, targets=targets, primitives=self.space.primitives)

    def final_models(self, result: Any, deadline: float | None = None) -> list[Model]:
        """The feasible models of a result or a running algorithm, with their objectives.

        Where there is polishing to do, it stops at the `deadline`, a value of `time.monotonic`.
        """
        members = result.pop.tolist()
        scored = {one.X[0]: (one.F, one.G) for one in members}
        if others := [genome for genome in result.data.get(FINALISTS, ()) if genome not in scored]:
            scores = self._score(others)
            scored |= {genome: (scores["F"][at], scores["G"][at]) for at, genome in enumerate(others)}
        models = []
        for genome, (F, G) in scored.items():
            if (F < FAILED).all() and (G <= 0).all():
                models.append(model := self.to_model(genome))
                self._label(model, F.tolist())
        return require_any(models, self.n_ieq_constr > 0)

    def _validate(self, genome: Genome) -> None:
        """A start formula may bring functions that the space lacks, and its offspring keep them."""
        space = self.space
        if isinstance(space, ModularTrees):
            brought = {node.name for start in self._start_genomes for tree in start.trees for node in tree.walk()}
            space = replace(space, functions=[*space.functions, *sorted(brought & FUNCTION_ARITIES.keys())])
        space.validate(genome, len(self.inputs))

    def _label(self, model: Model, values: Sequence[float]) -> None:
        model.objectives = dict(zip(self.objective_names, values, strict=True))
        if self.n_obj == 1:
            model.objectives.setdefault("size", model.size)

    def _evaluate(self, X: np.ndarray, out: dict[str, Any], *args: Any, **kwargs: Any) -> None:
        genomes = np.ravel(X).tolist()
        if not all(isinstance(genome, Genome) for genome in genomes):
            raise InputError("A tree problem needs tree operators. Pass **tree_operators() to the algorithm.")
        out.update(self._score(genomes))

    def _score(self, genomes: Sequence[Genome]) -> Scores:
        outs: list[dict[str, Any]] = []
        for genome in genomes:
            model = self.to_model(genome)
            outs.append(out := {"size": model.size})
            self.evaluate_model(model, out)
        scores = {"size": np.array([out["size"] for out in outs], float)}
        widths = {"F": self.n_obj, "G": self.n_ieq_constr}
        if n_cases := max(np.size(out.get("cases", ())) for out in outs):
            widths["cases"] = n_cases
        for key, width in widths.items():
            scores[key] = _stack(key, width, (out.get(key, [FAILED] * width if key == "cases" else ()) for out in outs))
        scores["F"][(scores["F"] >= FAILED).any(axis=1)] = FAILED
        return scores | {"error": scores["F"][:, 0]}


def require_any(models: list[Model], is_constrained: bool) -> list[Model]:
    if models:
        return models
    if is_constrained:
        raise InputError("No feasible model was found: none meets the constraints. Loosen them, or search for longer.")
    raise InputError("No model has finite objectives.")


def _stack(key: str, width: int, rows: Iterable[Any]) -> np.ndarray:
    arrays = [np.ravel(np.asarray(row, float)) for row in rows]
    for array in arrays:
        if len(array) != width:
            raise InputError(f"evaluate_model must set out[{key!r}] to {width} number(s), not {len(array)}.")
    values = np.array(arrays)
    return np.where(np.isfinite(values), np.minimum(values, FAILED), FAILED)
