"""From the last population to the models of the front, as a list of steps.

A step takes the candidates so far and yields those that go on. Steps are generators, so one candidate passes through
all of them before the next is tuned, and the deadline counts their work too.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from pymoo.util.nds.non_dominated_sorting import NonDominatedSorting

from pymoo_trees.kernels.runtime.workspace import BLOCK, FAILED
from pymoo_trees.results.model import Model
from pymoo_trees.scoring.goals import Goals
from pymoo_trees.scoring.scorer import Scorer
from pymoo_trees.scoring.scores import FINALISTS
from pymoo_trees.statistics.likelihood import Custom
from pymoo_trees.trees.genome import Genome, from_bytes, nodes_of

_POLISH_ROWS = 16 * BLOCK
_SIZE_STEP = 1.25
_ROUND = 1e-6  # how near to a whole or half number a constant of an exact fit counts as that number


@dataclass(frozen=True)
class Finishing:
    """What every step may read. `deadline` is a value of `time.monotonic`."""

    scorer: Scorer
    goals: Goals
    result: Any
    deadline: float | None
    start_models: Sequence[Model]
    start_genomes: Sequence[Genome]
    proposals: Any = None

    @property
    def is_late(self) -> bool:
        return self.deadline is not None and time.monotonic() > self.deadline


@dataclass(frozen=True)
class Finalist:
    """`genome` is in the table's units. `is_polished` is false for one that came too late, or must stay as it is."""

    genome: Genome
    model: Model
    is_polished: bool = False


Finalists = Iterable[Finalist]
Step = Callable[[Finishing, Finalists], Finalists]


def add_start_formulas(run: Finishing, candidates: Finalists) -> Finalists:
    """Exactly as they were typed."""
    yield from candidates
    yield from map(Finalist, run.start_genomes, run.start_models)


def add_finalists(run: Finishing, candidates: Finalists) -> Finalists:
    """The search's best genomes, polished while there is time, and fitted to all rows."""
    yield from (earlier := list(candidates))
    scorer, genomes, has_any = run.scorer, _finalists(run), bool(earlier)
    per_round = max(1, len(genomes) if run.deadline is None and len(scorer.rows) <= BLOCK else scorer.engine.n_threads)
    for start in range(0, len(genomes), per_round):
        is_late = run.is_late
        if is_late and len(scorer.rows) > _POLISH_ROWS and has_any:
            break
        some = genomes[start : start + per_round]
        for candidate in fitted(scorer, some if is_late else polished(run, some), not is_late):
            has_any = True
            yield candidate


def round_exact_constants(run: Finishing, candidates: Finalists) -> Finalists:
    """Tuning leaves an exact fit with exponents such as 1 + 1e-8 and offsets such as 1e-12."""
    for candidate in candidates:
        model = candidate.model
        if candidate.is_polished and not model.error and run.scorer.kind.tuner:
            nodes = nodes_of(candidate.genome).copy()
            for numbers in nodes["weight"], nodes["offset"]:
                nearest = np.round(2 * numbers) / 2 + 0.0
                np.copyto(numbers, nearest, where=abs(numbers - nearest) < _ROUND)
            for rounded in fitted(run.scorer, [from_bytes(nodes.tobytes())], True):
                if not rounded.model.error and rounded.model.expression.size < model.expression.size:
                    candidate = rounded
        yield candidate


def polished(run: Finishing, genomes: list[Genome]) -> list[Genome]:
    scorer, settings = run.scorer, run.scorer.settings
    if not scorer.kind.tuner:
        return genomes
    turns = settings.polish_steps if len(scorer.rows) <= BLOCK else settings.long_polish_steps
    with scorer.first_rows(_POLISH_ROWS, settings.polish_reweightings):
        tuned = scorer.tune(genomes, turns, settings.polish_tolerance, np.random.default_rng(0))
    # Tuning knows nothing of constraints or of the user's functions, so it may have made those worse.
    is_blind = len(run.goals.limits) or run.goals.need_models or isinstance(scorer.targets.loss, Custom)
    return list(dict.fromkeys(tuned + genomes)) if is_blind else tuned


def fitted(scorer: Scorer, genomes: list[Genome], is_polished: bool) -> Iterator[Finalist]:
    """Those of the genomes that have a model on all rows."""
    for genome, model in zip(genomes, scorer.models_on_all_rows(genomes), strict=True):
        if model is not None:
            yield Finalist(genome, model, is_polished)


def _finalists(run: Finishing) -> list[Genome]:
    """The genomes that are worth finishing. Any early part of the list is spread along the front."""
    kind, n_obj = run.scorer.kind, run.goals.n_obj
    # Reserves are needed where the search's verdict may not hold: it estimates sizes, and may see only some rows.
    is_constrained = any(isinstance(each, str) or run.scorer.n_batches > 1 for each in run.goals.measures[n_obj:])
    members = [one for one in run.result.pop.tolist() if one.F[0] < FAILED]
    members = [one for one in members if one.feas] or members
    if kind.penalty and n_obj > 1 and not is_constrained:
        members = [one for one in members if not one.get("rank")]  # survival may know better than the objectives
    genomes = [one.X[0] for one in members]
    if members and (not kind.finishes_dominated or len(run.scorer.rows) > _POLISH_ROWS):
        F = np.array([one.F if n_obj > 1 else (one.F[0], one.get("size")) for one in members])
        F, distinct = np.unique(F, axis=0, return_index=True)
        fronts = NonDominatedSorting().do(F)[: None if is_constrained else 1]
        genomes = [genomes[at] for front in fronts for at in distinct[_spread(front)]]
    others = [*_archived(run.result.archive), *run.result.data.get(FINALISTS, ()), *run.start_genomes]
    return list(dict.fromkeys([*genomes, *others]))


def _archived(archive: Any) -> Iterator[Genome]:
    """Those that beat every smaller one; of the larger ones, only one in each span of sizes."""
    least, last = FAILED, 0.0
    for one in sorted([] if archive is None else archive.tolist(), key=lambda one: (one.get("size"), one.get("error"))):
        if one.get("error") < least and one.get("size") >= _SIZE_STEP * last:
            least, last = one.get("error"), one.get("size")
            yield one.X[0]


def _spread(front: np.ndarray) -> np.ndarray:
    """The lowest error first, then ever finer steps along the front."""
    return np.sort(front)[np.argsort(np.arange(len(front)) * 0.6180339887 % 1)]
