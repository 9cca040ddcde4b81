"""When a search ends."""

from math import inf, log
from typing import Any

from pymoo.termination.max_gen import MaximumGenerationTermination

from pymoo_trees.errors import check_integer
from pymoo_trees.scoring.scores import PROPOSAL_DEPTH
from pymoo_trees.scoring.search_settings import DEFAULT


class SearchTermination(MaximumGenerationTermination):
    """Ends `n_gen` generations after the first population, or after `patience` of them with no fall in error.

    With `ends_early`, a regression that starts from `LawSampling` and has no constraints also ends soon after an exact
    law is found or, on a noisy table, once it finds nothing but the noise. `reason` says what ended the run.
    """

    def __init__(self, n_gen: int = DEFAULT.n_gen, patience: int | None = None, ends_early: bool = True) -> None:
        check_integer("n_gen", n_gen, 0)
        if patience is not None:
            check_integer("patience", patience, 1)
        super().__init__(n_gen + 1)
        self.patience = patience
        self.ends_early = ends_early
        self.reason = "exhausted"  # pymoo ends a run by itself when mating finds nothing new
        self._started_at = 1
        # The best so far, and the generations that reached it.
        self._best = {"violation": inf, "error": inf, "improved_at": 1, "nats": inf, "shortened_at": 1}

    def extend(self, n_done: int) -> None:
        """Count the generations and the patience from the end of an earlier search."""
        self.n_max_gen += n_done
        self._started_at += n_done

    def _update(self, algorithm: Any) -> float:
        if reason := self._early_reason(algorithm):
            self.reason = reason
            return 1.0
        if algorithm.n_gen >= self.n_max_gen:
            self.reason = "n_gen"
        return super()._update(algorithm)

    def _early_reason(self, algorithm: Any) -> str | None:
        problem = algorithm.problem
        settings = problem.search_settings
        seeks_law = self.ends_early and _seeks_law(algorithm)
        if not seeks_law and self.patience is None:
            return None
        self._note_progress(algorithm)
        idle = self._generations_since("improved_at", algorithm)
        if seeks_law:
            is_due = algorithm.n_gen - self._started_at >= settings.solved_generations
            if is_due and problem.proposals.has_exact_law(algorithm.data[PROPOSAL_DEPTH]):
                return "solved"
            if idle >= settings.shrinking_generations and _has_evolved_law(algorithm):
                return "solved"
        if self.patience is not None:
            return "patience" if idle >= self.patience else None
        return "settled" if problem.proposals.can_solve and self._has_settled(algorithm) else None

    def _note_progress(self, algorithm: Any) -> None:
        violation, error = best_member(algorithm)
        enough = (1 - algorithm.problem.search_settings.least_gain) * self._best["error"]
        if (violation, error) < (self._best["violation"], enough):
            self._best |= {"violation": violation, "error": error, "improved_at": algorithm.n_gen}

    def _has_settled(self, algorithm: Any) -> bool:
        """Judged as survival judges: by the error and the complexity penalty."""
        problem = algorithm.problem
        settings = problem.search_settings
        if problem.n_batches > 1 or self._best["error"] <= settings.noisy_error * problem.error_unit:
            return False
        least = min(log(one.data["error"]) + one.data.get("complexity_penalty", 0.0) for one in algorithm.pop.tolist())
        nats = least * len(problem.y) / 2
        if nats < self._best["nats"] - settings.settling_nats:
            self._best |= {"nats": nats, "shortened_at": algorithm.n_gen}
        return self._generations_since("shortened_at", algorithm) >= settings.settling_generations

    def _generations_since(self, event: str, algorithm: Any) -> float:
        return algorithm.n_gen - max(self._best[event], self._started_at)

    def get_state(self) -> dict[str, Any]:
        return dict(self._best)

    def set_state(self, state: dict[str, Any]) -> None:
        self._best |= state


def best_member(algorithm: Any) -> tuple[float, float]:
    """The least constraint violation in the population, and the lowest error that goes with it."""
    is_constrained = algorithm.problem.has_constraints()
    members = algorithm.pop.tolist()
    return min((float(one.CV[0]) if is_constrained else 0.0, float(one.get("error"))) for one in members)


def is_solved(algorithm: Any) -> bool:
    """Whether an exact law has been proposed or evolved."""
    if not _seeks_law(algorithm):
        return False
    is_proposed = algorithm.problem.proposals.has_exact_law(algorithm.data[PROPOSAL_DEPTH])
    return is_proposed or _has_evolved_law(algorithm)


def _seeks_law(algorithm: Any) -> bool:
    """Not under constraints, where the law may not be allowed."""
    return algorithm.data.get(PROPOSAL_DEPTH) is not None and not algorithm.problem.has_constraints()


def _has_evolved_law(algorithm: Any) -> bool:
    problem = algorithm.problem
    exact = [one for one in algorithm.pop.tolist() if one.get("error") == 0]
    if not exact or len(problem.y) < problem.search_settings.fewest_law_rows:
        return False
    (model,) = problem.scorer.measure([min(exact, key=lambda one: one.get("size")).X[0]], with_models=True)[2]
    return model is not None and not problem.proposals.sample.only_approximates(model.formula)
