"""The proposers' formulas as they travel between islands. They are JSON data, so a checkpoint holds them as well."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from math import inf
from typing import Any, TypedDict

from pymoo_trees.choice.proposals import Proposals
from pymoo_trees.formula.formula import Formula
from pymoo_trees.results.storage.json_forms import form_from_json, form_to_json
from pymoo_trees.trees.genome import Genome

_MOST_EVOLVED = 12  # of the known genomes, that an island's proposer is shown


class Migrant(TypedDict):
    form: dict[str, Any]
    size: int
    length: float


def migrants_of(proposals: Proposals, depth: str) -> list[Migrant]:
    return [
        Migrant(form=form_to_json(formula), size=formula.bound.size, length=proposals.length(formula))
        for formula in proposals.formulas(depth)
    ]


def merged(earlier: Iterable[Migrant], later: Iterable[Migrant]) -> list[Migrant]:
    """Those with a shorter description than every smaller one."""
    kept: list[Migrant] = []
    for migrant in sorted([*earlier, *later], key=lambda migrant: (migrant["size"], migrant["length"])):
        if migrant["length"] < (kept[-1]["length"] if kept else inf):
            kept.append(migrant)
    return kept


def formulas_of(migrants: Iterable[Migrant], proposals: Proposals) -> list[Formula]:
    inputs = proposals.sample.inputs
    return [form_from_json(migrant["form"], inputs, inf, proposals.space.primitives) for migrant in migrants]


def proposals_on_island(
    problem: Any, depth: str, number: int, genomes: Sequence[Genome], migrants: Iterable[Migrant]
) -> Proposals:
    """What the proposer finds there, knowing what other islands have proposed and evolved."""
    proposals = problem.proposals
    if not proposals.can_solve:
        return proposals
    models = problem.scorer.measure(genomes[:: len(genomes) // _MOST_EVOLVED + 1], with_models=True)[2]
    evolved = [model.formula for model in models if model is not None]
    return proposals.on_island(depth, number, [*formulas_of(migrants, proposals), *evolved])
