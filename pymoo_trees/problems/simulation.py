"""Running a user's `evaluate_model` on a population: once for each formula, wherever pymoo's runner sends it."""

from __future__ import annotations

import copy
import hashlib
import marshal
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from pymoo.core.problem import LoopedElementwiseEvaluation

from pymoo_trees.errors import InputError
from pymoo_trees.formula.inputs import Inputs
from pymoo_trees.kernels.runtime.workspace import FAILED
from pymoo_trees.results.model import Model
from pymoo_trees.trees.genome import Genome, Tree
from pymoo_trees.trees.modular import ModularTrees
from pymoo_trees.trees.parser import parse_formula

Outcome = dict[str, Any]
Starts = str | Sequence[str] | Sequence[Sequence[str]]

_WITHOUT_REFERENCES = 2  # a version of marshal that writes equal values alike
_MOST_NUMBERS = 2**23  # that are remembered; then the memory starts afresh
_OVERHEAD = 100  # numbers that take as much room as an outcome's dict


class Memory:
    """The outcome of each formula so far. A copy is empty, so that it never weighs on a history or a worker."""

    def __init__(self) -> None:
        self.outcomes: dict[bytes, Outcome] = {}
        self._n_numbers = 0

    def add(self, outcomes: dict[bytes, Outcome]) -> None:
        if self._n_numbers > _MOST_NUMBERS:
            self.outcomes = {}
            self._n_numbers = 0
        self.outcomes |= outcomes
        self._n_numbers += sum(_OVERHEAD + sum(map(np.size, one.values())) for one in outcomes.values())

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Memory, ()


class Simulation:
    """What the runner calls for each genome."""

    def __init__(self, problem: Any) -> None:
        self.problem = problem

    def __call__(self, genome: Genome, model: Model | None = None) -> Outcome:
        model = model or self.problem.to_model(genome)
        out: Outcome = {"size": model.size}
        try:
            self.problem.evaluate_model(model, out)
        except Exception as error:
            error.add_note(f"This was raised while the formula {_written(model)} was simulated.")
            raise
        arrays = {key: _numbers(key, value) for key, value in out.items()}
        return {key: array for key, array in arrays.items() if array is not None}

    def __getstate__(self) -> dict[str, Any]:
        """The runner and the callback stay in this process."""
        problem = copy.copy(self.problem)
        problem.elementwise_runner = problem.callback = None
        return {"problem": problem}


def start_genomes(starts: Starts, space: Any, inputs: Inputs, n_outputs: int) -> list[Genome]:
    if not isinstance(space, ModularTrees):
        raise InputError("A start formula needs a ModularTrees space.")
    texts = np.array(starts, object)
    is_shaped = texts.shape[-1:] == (n_outputs,) or n_outputs == 1 or not texts.size
    if not (is_shaped and all(isinstance(text, str) for text in texts.flat)):
        raise InputError(f"Each start must have a formula, as text, for each of {n_outputs} output(s), not {starts!r}.")
    unused = [Tree("constant")] * (space.n_trees - n_outputs)
    return [
        Genome([*unused, *(parse_formula(text, inputs.names, space.primitives) for text in start)])
        for start in texts.reshape(-1, n_outputs)
    ]


def simulated(problem: Any, genomes: Sequence[Genome], memory: Memory | None) -> dict[str, np.ndarray]:
    """A row for each genome, under each key of `out`."""
    models = [problem.to_model(genome) for genome in genomes]
    known = memory.outcomes if memory else {}
    keys = [_key(model) if memory else at.to_bytes(8) for at, model in enumerate(models)]
    new = {key: at for at, key in enumerate(keys) if key not in known}
    simulation = Simulation(problem)
    runner = problem.elementwise_runner
    if type(runner) is LoopedElementwiseEvaluation or runner is None or not new:
        results = [simulation(genomes[at], models[at]) for at in new.values()]
    else:
        results = runner(simulation, [genomes[at] for at in new.values()])
    found = dict(zip(new, results, strict=True))
    outcomes = [found.get(key) or known[key] for key in keys]
    if memory:
        memory.add(found)
    return _stacked(outcomes, {"F": problem.n_obj, "G": problem.n_ieq_constr, "H": problem.n_eq_constr})


def _key(model: Model) -> bytes:
    """Genomes that differ only in trees which no result reads are one formula."""
    return hashlib.blake2b(marshal.dumps(model.trees, _WITHOUT_REFERENCES), digest_size=16).digest()


def _written(model: Model) -> str:
    with suppress(InputError):  # too long to write out
        return model.to_text().replace("\n", "; ")
    return str(model)


def _numbers(key: str, value: Any) -> np.ndarray | None:
    try:
        return np.array(value, float)
    except (TypeError, ValueError):
        if key in ("F", "G", "H", "cases"):
            raise InputError(f"evaluate_model must set out[{key!r}] to numbers, not {value!r}.") from None
        return None


def _stacked(outcomes: list[Outcome], widths: dict[str, int]) -> dict[str, np.ndarray]:
    """Other keys are passed on if every outcome has as many numbers under them."""
    scores = {
        key: np.array([one[key] for one in outcomes])
        for key, first in outcomes[0].items()
        if key not in (*widths, "cases") and all(key in one and one[key].shape == first.shape for one in outcomes)
    }
    if n_cases := max(np.size(one.get("cases", ())) for one in outcomes):
        widths = widths | {"cases": n_cases}
    for key, width in widths.items():
        if width or key != "H":
            missing = [FAILED] * width if key == "cases" else ()
            scores[key] = _rows(key, width, (one.get(key, missing) for one in outcomes))
    scores["F"][(scores["F"] >= FAILED).any(axis=1)] = FAILED
    return scores | {"error": scores["F"][:, 0]}


def _rows(key: str, width: int, rows: Iterable[Any]) -> np.ndarray:
    arrays = [np.ravel(row) for row in rows]
    for array in arrays:
        if len(array) != width:
            raise InputError(f"evaluate_model must set out[{key!r}] to {width} number(s), not {len(array)}.")
    values = np.array(arrays, float)
    return np.where(np.isfinite(values), np.minimum(values, FAILED), FAILED)
