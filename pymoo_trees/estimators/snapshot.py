"""A search between two generations as plain data, from which it goes on exactly."""

from __future__ import annotations

import copy
import hashlib
import inspect
import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import MISSING, dataclass, fields, is_dataclass
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
from pymoo.algorithms.moo.nsga2 import NSGA2
from pymoo.algorithms.moo.nsga3 import NSGA3
from pymoo.core.population import Population

from pymoo_trees.algorithms.presets import Preset
from pymoo_trees.errors import InputError
from pymoo_trees.operators.population import column, genomes_of
from pymoo_trees.operators.sampling import SeededSampling
from pymoo_trees.problems.pymoo_internals import skip_first_population
from pymoo_trees.scoring.training_rows import EncodedRows
from pymoo_trees.trees.genome import Genome
from pymoo_trees.trees.primitive import Primitive

# These say how long a search runs and what is done with its front. They never steer it.
_FREE = {
    "n_gen",
    "effort",
    "runner",
    "threshold",
    "max_time",
    "patience",
    "select",
    "validation_fraction",
    "warm_start",
    "checkpoint",
    "n_jobs",
    "verbose",
}
_GENOME_SHAPE = ("space", "columns", "targets")  # what a genome's meaning depends on
_SURVIVAL_MARKS = ("rank", "crowding")
_BLOCK_BYTES = 2**23


class Job(dict[str, str]):
    """A digest of the data and of each setting.

    `earlier` lists what a release with fewer settings would have stored for the same job. None is no entry at all.
    """

    def __init__(self, digests: Mapping[str, str], earlier: dict[str, Iterable[str | None]] | None = None) -> None:
        super().__init__(digests)
        self.earlier = earlier or {}

    def accepts(self, name: str, digest: str | None) -> bool:
        if digest == self[name]:
            return True
        self.earlier[name] = list(self.earlier.get(name, ()))
        return digest in self.earlier[name]


@dataclass(frozen=True)
class Snapshot:
    """`job` has a digest of the data and of each setting. `state` is None where only the genomes could be kept."""

    job: Mapping[str, str]
    seed: int
    genomes: list[Genome]
    state: dict[str, Any] | None


def describe_job(
    estimator: Any, preset: Preset, problem: Any, weights: np.ndarray | None, sigma: Any = None, groups: Any = None
) -> Job:
    defaults = {name: each.default for name, each in inspect.signature(type(estimator)).parameters.items()}
    given = {name: getattr(estimator, name) for name in sorted(defaults) if name not in _FREE}
    parts = given | {"space": preset.space, "objectives": preset.objectives, "estimator": type(estimator)}
    parts["columns"] = problem.inputs.names
    parts["targets"] = getattr(problem, "classes", problem.y.shape[1:])
    job = {name: _digest(_plain(value)) for name, value in parts.items()}
    earlier: dict[str, Iterable[str | None]] = {
        name: [None] for name in given if job[name] == _digest(_plain(defaults[name]))
    }
    earlier["space"] = list(_shorter_digests(preset.space))
    others = [problem.y, *(part for part in (weights, sigma, groups) if part is not None)]
    ending = b"" if sigma is None else b"sigma"
    X = problem.X
    if isinstance(X, EncodedRows):
        # Version 1 hashed an indicator for every level. That is slow, so it is done only if such a digest is met.
        earlier["data"] = map(_data_digest, [[X, *others]], [ending])
        X = X.compact
        ending = ending + repr(problem.inputs.schema).encode()
    return Job(job | {"data": _data_digest([X, *others], ending)}, earlier)


def _data_digest(arrays: list[Any], ending: bytes) -> str:
    data = hashlib.sha256()
    for array in arrays:
        step = max(1, _BLOCK_BYTES // (8 * math.prod(array.shape[1:])))
        for start in range(0, len(array), step):
            data.update(np.asarray(array[start : start + step]).tobytes())
    data.update(ending)
    return data.hexdigest()[:16]


def differences(stored: Mapping[str, str], job: Job) -> list[str]:
    """The settings that the stored job names and that have changed, and any others that are not at their defaults."""
    changed = [name for name in job if not job.accepts(name, stored.get(name))]
    return changed + [name for name in stored if name not in job]


def can_resume(algorithm: Any) -> bool:
    return hasattr(algorithm, "get_state") or type(algorithm) in (NSGA2, NSGA3)


def take(algorithm: Any, job: Job, exact: bool = True) -> Snapshot:
    members = algorithm.pop.tolist()
    genomes = genomes_of(algorithm.pop)
    if not (exact and can_resume(algorithm)):
        return Snapshot(dict(job), algorithm.seed, genomes, None)
    optimum = set(map(id, algorithm.opt.tolist()))
    state = {
        "generation": algorithm.n_gen - 1,
        "n_evals": algorithm.evaluator.n_eval,
        "random_state": algorithm.random_state.bit_generator.state,
        "batch": algorithm.problem.batch,
        "scores": _scores(members),
        "marks": {key: [member.data.get(key) for member in members] for key in _SURVIVAL_MARKS},
        "optimum": [at for at, member in enumerate(members) if id(member) in optimum],
        "parts": {name: part.get_state() for name, part in _stateful_parts(algorithm)},
        "hyperplane": copy.deepcopy(vars(algorithm.survival.norm)) if hasattr(algorithm.survival, "norm") else None,
    }
    return Snapshot(dict(job), algorithm.seed, genomes, state)


def restore(snapshot: Snapshot, algorithm: Any) -> bool:
    """Put a new algorithm where the snapshot was taken. False if the genomes no longer get the scores they had."""
    state = copy.deepcopy(snapshot.state)
    assert state is not None
    skip_first_population(algorithm)
    for name, part in _stateful_parts(algorithm):
        if name in state["parts"]:  # an earlier release's survival may have kept none
            part.set_state(state["parts"][name])
    if state["hyperplane"] is not None:
        vars(algorithm.survival.norm).update(state["hyperplane"])
    if state.get("batch"):
        algorithm.problem.use_batch(state["batch"])
    algorithm.pop = pop = Population.new(X=column(snapshot.genomes))
    algorithm.evaluator.eval(algorithm.problem, pop, algorithm=algorithm)
    for key, values in state["marks"].items():
        pop.set(key, values)
    algorithm.opt = pop[state["optimum"] or [0]]
    if hasattr(algorithm.survival, "opt"):
        algorithm.survival.opt = algorithm.opt
    algorithm.evaluator.n_eval = state["n_evals"]
    algorithm.random_state.bit_generator.state = state["random_state"]
    algorithm.n_gen = state["generation"]
    algorithm.termination.update(algorithm)
    algorithm.n_gen += 1
    scores = _scores(pop.tolist())
    return scores.shape == state["scores"].shape and np.allclose(scores, state["scores"], rtol=1e-6, equal_nan=True)


def warm_start(snapshot: Snapshot, algorithm: Any, job: Job) -> None:
    """Go on exactly if nothing changed, and otherwise start a search from the last one's genomes."""
    changed = differences(snapshot.job, job)
    if blocking := [name for name in changed if name in _GENOME_SHAPE]:
        raise InputError(f"warm_start cannot go on with a change of {' and '.join(blocking)}. Set warm_start=False.")
    if changed or snapshot.state is None:
        algorithm.initialization.sampling = SeededSampling(snapshot.genomes, algorithm.initialization.sampling)
    else:
        algorithm.termination.extend(snapshot.state["generation"] - 1)
        restore(snapshot, algorithm)


def _stateful_parts(algorithm: Any) -> Iterator[tuple[str, Any]]:
    parts = {"history": algorithm.callback, "termination": algorithm.termination, "algorithm": algorithm}
    if not hasattr(algorithm, "get_state"):  # one that has it answers for its own operators
        parts |= {name: getattr(algorithm, name) for name in ("mating", "survival", "eliminate_duplicates")}
        parts |= {
            name: getattr(algorithm.mating, name, None) for name in ("selection", "crossover", "mutation", "repair")
        }
    return ((name, part) for name, part in parts.items() if hasattr(part, "get_state"))


def _scores(members: list[Any]) -> np.ndarray:
    return np.array([(member.get("error"), *member.F, *np.ravel(member.G)) for member in members], float)


def _digest(plain: Any) -> str:
    return hashlib.sha256(repr(plain).encode()).hexdigest()[:16]


def _shorter_digests(space: Any) -> Iterator[str]:
    """A space gains fields at its end. These are its digests without the last ones, as far as they are at defaults."""
    kind, entries = _plain(space)
    for field in reversed(fields(space)):
        default = field.default if field.default_factory is MISSING else field.default_factory()
        if default is MISSING or _plain(getattr(space, field.name)) != _plain(default):
            return
        entries = [entry for entry in entries if entry[0] != field.name]
        yield _digest((kind, entries))


def _plain(value: Any, depth: int = 0) -> Any:
    """A setting as data that is the same in every process. Code is known by name; `restore` checks its effect."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if value is None or isinstance(value, str | Real):
        return value
    if isinstance(value, Mapping):
        return sorted((str(key), _plain(item, depth)) for key, item in value.items())
    if isinstance(value, list | tuple):
        return [_plain(item, depth) for item in value]
    if isinstance(value, partial):
        return _plain([value.func, value.args, value.keywords], depth)
    if isinstance(value, Primitive):
        return "Primitive", _plain(value.__getstate__(), depth)
    if hasattr(value, "__qualname__"):
        return value.__qualname__
    # An operator is known by its public numbers, and theirs. A function object may count its calls, so it is not.
    is_open = is_dataclass(value) or (depth < 2 and type(value).__mro__[-2].__module__.startswith("pymoo."))
    public = {name: item for name, item in vars(value).items() if not name.startswith("_")} if is_open else {}
    return type(value).__qualname__, _plain(public, depth + (not is_dataclass(value)))
