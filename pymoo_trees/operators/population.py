"""Reading and making pymoo populations without pymoo's cost for each individual."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from pymoo.core.evaluator import Evaluator
from pymoo.core.individual import Individual
from pymoo.core.population import Population

from pymoo_trees.errors import InputError
from pymoo_trees.problems.pymoo_internals import (
    LightPopulation,
    light_population,
    note_fallback,
    own_scores,
    set_scores,
)
from pymoo_trees.scoring.scores import Scores
from pymoo_trees.trees.genome import Genome

_WIDEST_VIEW = 1024  # a row that is a view keeps its whole generation's array alive, so wider ones are copied


def column(genomes: Iterable[Genome]) -> np.ndarray:
    """Genomes as pymoo's X."""
    return np.fromiter(genomes, object)[:, None]


def population_of(genomes: Iterable[Genome], data: Iterable[Mapping[str, Any]] = ()) -> Population:
    return light_population(column(genomes), data)


def set_genomes(pop: Any, X: np.ndarray) -> Any:
    for member, row in zip(pop.tolist(), X, strict=True):
        member.X = row
    return pop


def genomes_of(pop: Any) -> list[Genome]:
    return [member.X[0] for member in np.asarray(pop).ravel().tolist()]


def stacked(rows: list[Any]) -> np.ndarray:
    """`np.array`, which is slow to take in many small arrays."""
    if rows and isinstance(rows[0], np.ndarray) and rows[0].ndim == 1 and len(set(map(len, rows))) == 1:
        return np.concatenate(rows).reshape(len(rows), -1)
    return np.array(rows)


def values_of(pop: Any, key: str, reader: object) -> np.ndarray:
    """What the problem stored under this key, for an operator that cannot do without it."""
    try:
        return stacked([member.data[key] for member in pop.tolist()])
    except KeyError:
        source = 'evaluate_model to set out["cases"]' if key == "cases" else "modular trees on a table"
        raise InputError(f"{type(reader).__name__} needs {source}.") from None


def fitness_of(pop: Any) -> np.ndarray:
    """The one objective or, if there are several, the error."""
    members = pop.tolist()
    if len(members[0].F) == 1:
        return np.concatenate([member.F for member in members])
    return np.array([member.data["error"] for member in members])


def violations_of(problem: Any, pop: Any) -> np.ndarray:
    return np.array([member.CV[0] for member in pop.tolist()]) if problem.has_constraints() else np.zeros(len(pop))


def best_first(problem: Any, pop: Any) -> np.ndarray:
    """The order by constraint violation, then fitness, then size."""
    return np.lexsort((values_of(pop, "size", None), fitness_of(pop), violations_of(problem, pop)))


def eligible(problem: Any, pop: Any) -> np.ndarray:
    """Who may be a parent: the feasible or, while they are few, the tenth that violates least."""
    violations = violations_of(problem, pop)
    return np.flatnonzero(violations <= np.sort(violations)[len(pop) // 10])


class PerPopulation:
    """Remembers one result for as long as the population stays the same, since mating asks several times."""

    def __init__(self) -> None:
        self._members: list[Individual] = []
        self._result: Any = None

    def get(self, pop: Any, compute: Callable[[], Any]) -> Any:
        members = pop.tolist()
        if members != self._members:
            self._result = compute()
            self._members = members
        return self._result

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return PerPopulation, ()


def add_extras(problem: Any, pop: Any) -> None:
    """Give what operators read to individuals that have only F and G, as from a user's own evaluation."""
    members = [member for member in pop.tolist() if "size" not in member.data or "error" not in member.data]
    if not members:
        return
    F = np.array([own_scores(member)[0] for member in members])
    for key, values in problem.extra_scores([member.X[0] for member in members], F).items():
        for member, value in zip(members, values, strict=True):
            member.data[key] = value


class TreeEvaluator(Evaluator):
    """pymoo's evaluator. Where nothing is overridden, it spares the copies of every individual's case errors."""

    def eval(
        self, problem: Any, pop: Any, skip_already_evaluated: bool | None = None, *args: Any, **kwargs: Any
    ) -> Any:
        is_new = isinstance(pop, LightPopulation) and not any(member.evaluated for member in pop.tolist())
        return super().eval(problem, pop, False if is_new else skip_already_evaluated, *args, **kwargs)

    def _eval(self, problem: Any, pop: Any, evaluate_values_of: Sequence[str], **kwargs: Any) -> None:
        members = pop.tolist()
        if problem.only_scores:
            _store(members, problem.score(genomes_of(pop)), set(evaluate_values_of))
            return
        note_fallback("The problem adds to its evaluation, so its scores go pymoo's slower way.")
        for member in members:  # one that is scored again must not keep what it had
            member.CV = None
            member.data.pop("error", None)
        super()._eval(problem, pop, evaluate_values_of, **kwargs)
        add_extras(problem, pop)


def _store(members: list[Any], scores: Scores, names: set[str]) -> None:
    F = scores.pop("F")
    G: Any = scores.pop("G")
    violations = G.clip(min=0).sum(axis=1, keepdims=True)
    data = [member.data for member in members]
    for key, values in scores.items():
        rows: Any = values
        if values.ndim == 1:
            rows = values.tolist()
        elif values.shape[1] > _WIDEST_VIEW:
            rows = map(np.copy, values)
        for own, row in zip(data, rows, strict=True):
            own[key] = row
    if not G.size:  # all can share one row
        violations = [violations[0]] * len(G)
        G = [G[0]] * len(G)
    set_scores(members, F, G, violations, names)
