"""A light record of a run, generation by generation."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import compress
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

import numpy as np
from pymoo.core.callback import Callback

from pymoo_trees.errors import InputError, unknown

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

_PENALTY = 1e30  # what a candidate that overflows scores


class History(Callback):
    """A pymoo callback that keeps each generation's objectives and evaluation count.

    Pass it as ``minimize(..., callback=history)``. Individuals that are infeasible or that overflowed are left out.

    Attributes:
        generations: pymoo's number for each generation; the initial population is 1.
        n_evals: The evaluations made by the end of each generation.
        objective_names: The columns of `F`.
        diagnostics: What an algorithm with ``diagnostics=True`` reported: for each name, an entry a generation.
    """

    _fates: Mapping[str, Sequence[int]] = MappingProxyType({})  # each operator's children, and those that survived

    def __init__(self) -> None:
        super().__init__()
        self.generations: list[int] = []
        self.n_evals: list[int] = []
        self.objective_names: list[str] = []
        self.diagnostics: dict[str, list[Any]] = {}
        self._extras: list[str] = []  # "error" and "size", where individuals have them beside their objectives
        self._measures: list[np.ndarray] = []

    def __len__(self) -> int:
        return len(self.generations)

    def __bool__(self) -> bool:
        return True  # or `callback or default` would drop a history that is still empty

    def __repr__(self) -> str:
        return f"<History of {len(self)} generations>"

    @property
    def F(self) -> list[np.ndarray]:
        """The population's objective matrix in each generation."""
        return [measures[:, : len(self.objective_names)] for measures in self._measures]

    def values(self, measure: str) -> list[np.ndarray]:
        """The population's values in each generation, for an objective, "error" or "size"."""
        if measure not in self._names:
            raise unknown("measure", measure, self._names)
        at = self._names.index(measure)
        return [measures[:, at] for measures in self._measures]

    def update(self, algorithm: Any) -> None:
        # Recorded here and not in notify, which pymoo's CallbackCollection never calls.
        individuals = algorithm.pop.tolist()
        if not self.objective_names:
            self._name_measures(algorithm.problem, individuals[0])
        self._count_survivors(getattr(algorithm, "off", None), individuals)
        if algorithm.problem.has_constraints():
            individuals = [individual for individual in individuals if individual.feas]
        measures = np.empty((len(individuals), len(self.objective_names) + len(self._extras)))
        if individuals:
            measures[:, : len(self.objective_names)] = [individual.F for individual in individuals]
            for at, name in enumerate(self._extras, len(self.objective_names)):
                measures[:, at] = np.ravel([individual.data.get(name) for individual in individuals])
        self._measures.append(measures[(np.abs(measures) < _PENALTY).all(axis=1)])
        self.generations.append(int(algorithm.n_gen))
        self.n_evals.append(int(algorithm.evaluator.n_eval))
        self.diagnostics = algorithm.data.get("diagnostics") or {}

    def hypervolume(self, ref_point: Sequence[float] | None = None, normalize: bool = False) -> np.ndarray:
        """The population's hypervolume in each generation. A run with one objective is measured on error and size.

        The default `ref_point` lies a tenth beyond the worst non-dominated values of the run. With `normalize`, the
        result is a share of the box between the origin and the reference point.
        """
        from pymoo.indicators.hv import HV

        names = self._volume_names()
        points = [measures[:, [self._names.index(name) for name in names]] for measures in self._measures]
        if not points or (ref_point is None and not any(map(len, points))):
            return np.zeros(len(points))
        reference = _beyond_fronts(points) if ref_point is None else np.asarray(ref_point, dtype=float)
        if reference.shape != (len(names),) or not np.isfinite(reference).all():
            raise InputError(f"ref_point needs one finite number for each of: {', '.join(names)}.")
        if normalize and (reference <= 0).any():
            raise InputError("normalize=True needs a ref_point that is positive in every objective.")
        indicator = HV(ref_point=reference)
        volumes = np.array([indicator(F) if len(F) else 0.0 for F in points])
        return volumes / reference.prod() if normalize else volumes

    def to_frame(self) -> pd.DataFrame:
        """A row a generation: `generation`, `n_evals`, then `best_error`, `mean_error` and so on for each measure."""
        import pandas as pd

        columns: dict[str, Any] = {"generation": self.generations, "n_evals": self.n_evals}
        for name in self._names:
            for prefix, summary in (("best", np.min), ("mean", np.mean)):
                columns[f"{prefix}_{name}"] = [
                    summary(values) if len(values) else np.nan for values in self.values(name)
                ]
        return pd.DataFrame(columns)

    def survival(self) -> pd.DataFrame:
        """For each operator: its `children`, the `survivors` that entered the population, and their `share`."""
        import pandas as pd

        frame = pd.DataFrame.from_dict(dict(self._fates), "index", int, ["children", "survivors"]).rename_axis(
            "operator"
        )
        return frame.assign(share=frame.survivors / frame.children).sort_index()

    def plot(
        self, measure: str | None = None, ax: Axes | None = None, *, ref_point: Sequence[float] | None = None
    ) -> Axes:
        """Draw a measure against evaluations: by default the first objective, or else "hypervolume" or any other."""
        from pymoo_trees.plots.convergence import draw_convergence
        from pymoo_trees.plots.style import axes_or_new

        if not self.generations:
            raise InputError("This history is empty. Pass it to minimize(..., callback=history) first.")
        measure = measure or ("hypervolume" if ref_point is not None else self._names[0])
        if measure == "hypervolume":
            curves = {"hypervolume": self.hypervolume(ref_point)}
        elif measure in self._names:
            frame = self.to_frame()
            curves = {"best": frame[f"best_{measure}"], "population mean": frame[f"mean_{measure}"]}
        else:
            raise unknown("measure", measure, [*self._names, "hypervolume"])
        return draw_convergence(axes_or_new(ax), self.n_evals, curves, measure)

    def get_state(self) -> dict[str, Any]:
        """Everything as JSON values and one array, for a checkpoint."""
        return {
            "generations": list(self.generations),
            "n_evals": list(self.n_evals),
            "objective_names": list(self.objective_names),
            "extras": list(self._extras),
            "diagnostics": {name: np.asarray(values).tolist() for name, values in self.diagnostics.items()},
            "fates": {name: list(counts) for name, counts in self._fates.items()},
            "counts": [len(measures) for measures in self._measures],
            "measures": np.concatenate([np.empty((0, len(self._names))), *self._measures]),
        }

    def set_state(self, state: dict[str, Any]) -> None:
        self.generations, self.n_evals = list(state["generations"]), list(state["n_evals"])
        self.objective_names, self._extras = list(state["objective_names"]), list(state["extras"])
        self.diagnostics, self._fates = dict(state["diagnostics"]), dict(state.get("fates", {}))
        self._measures = np.split(np.asarray(state["measures"], float), np.cumsum(state["counts"], dtype=int))[:-1]

    @property
    def _names(self) -> list[str]:
        return self.objective_names + self._extras

    def _count_survivors(self, offspring: Any, individuals: list[Any]) -> None:
        alive, fates = set(map(id, individuals)), dict(self._fates)
        children = offspring.tolist() if isinstance(offspring, np.ndarray) else []
        is_alive = [id(child) in alive for child in children]
        for role in "crossover", "mutation":
            names = [name if isinstance(name := child.data.get(role), str) else "" for child in children]
            for name in filter(None, dict.fromkeys(names)):
                born, survivors = fates.get(name, (0, 0))
                fates[name] = born + names.count(name), survivors + list(compress(names, is_alive)).count(name)
        self._fates = fates

    def _name_measures(self, problem: Any, individual: Any) -> None:
        names = getattr(problem, "objective_names", None) or []
        if len(names) != problem.n_obj:  # a wrapper may have added an objective
            names = [f"f{at + 1}" for at in range(problem.n_obj)]
        self.objective_names = list(names)
        self._extras = [name for name in ("error", "size") if name not in names and individual.get(name) is not None]

    def _volume_names(self) -> list[str]:
        if len(self.objective_names) == 1 and {"error", "size"} <= set(self._names):
            return ["error", "size"]
        return self.objective_names


def _beyond_fronts(points: list[np.ndarray]) -> np.ndarray:
    from pymoo.util.nds.non_dominated_sorting import NonDominatedSorting

    fronts = np.vstack([F[NonDominatedSorting().do(F, only_non_dominated_front=True)] for F in points if len(F)])
    worst = fronts.max(axis=0)
    margin = np.maximum(np.abs(worst), np.ptp(fronts, axis=0))
    return worst + 0.1 * np.where(margin > 0, margin, 1.0)
