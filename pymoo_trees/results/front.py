"""The models of a run that no other model beats on every objective."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from pymoo_trees.errors import InputError
from pymoo_trees.exports import latex
from pymoo_trees.results.model import Model
from pymoo_trees.results.rules import OVERFLOW, Rule, choose, remarks
from pymoo_trees.results.storage import json_files

if TYPE_CHECKING:
    import pandas as pd

REFERENCE_MARGIN = 0.1
_LINE_SIZE = 5  # nodes of a*x + b
_LENGTH = "description_length"


class Front(Sequence[Model]):
    """The models that no other beats, smallest first. `members_of` has the rule.

    `F` has a row for each model and a column for each of `objective_names`. `ref_point` is the MONT paper's reference
    point: in each objective, 0.1 above the worst of the models given, the dominated ones included.
    """

    def __init__(self, models: Iterable[Model]) -> None:
        models = list(models)
        self._hold(models)
        F = self.F[np.isfinite(self.F).all(axis=1)]
        if not len(F):
            raise InputError("No model has finite objectives.")
        self._hold([models[at] for at in members_of(models)])
        worst = np.concatenate([self.F, F[(F < OVERFLOW).all(axis=1)]]).max(axis=0)
        self.ref_point: np.ndarray = worst + REFERENCE_MARGIN

    def _hold(self, models: Sequence[Model]) -> None:
        self.objective_names = _common_objectives(models)
        self.F: np.ndarray = np.array(
            [[one.objectives[name] for name in self.objective_names] for one in models], float
        )
        self._models = tuple(models)

    @classmethod
    def restored(cls, models: Iterable[Model], ref_point: np.ndarray) -> Front:
        """A stored front keeps all its members, by whatever rule they were chosen."""
        front = cls.__new__(cls)
        front._hold(list(models))
        front.ref_point = ref_point
        return front

    @classmethod
    def from_result(cls, result: Any) -> Front:
        """The front of what pymoo's `minimize` returned."""
        if not hasattr(getattr(result, "problem", None), "final_models"):
            raise InputError("from_result needs the result of pymoo's minimize on a TreeProblem.")
        return cls(result.problem.final_models(result))

    def best(self, rule: Rule = "description_length") -> Model:
        """The choice of a rule, by its name or as a function of the front.

        The names are "description_length", "penalized", "error", "knee", "hypervolume", "box" and "validation".
        """
        return choose(self, rule)

    def remarks(self, chosen: Model) -> list[str]:
        """What a reader should know before believing the chosen model."""
        return remarks(list(self), chosen)

    def hypervolume(self, ref_point: Any = None) -> float:
        """The volume that the front dominates, up to a reference point. Fronts compare only at one point."""
        from pymoo.indicators.hv import HV

        try:
            point = np.asarray(self.ref_point if ref_point is None else ref_point, float).reshape(self.F.shape[1])
        except (TypeError, ValueError):
            point = np.array([np.nan])
        if not np.isfinite(point).all():
            raise InputError(f"ref_point needs a number for each of {list(self.objective_names)}, not {ref_point!r}.")
        return float(HV(ref_point=point)(self.F))

    def to_frame(self) -> pd.DataFrame:
        """A row for each model: its objectives, its other errors and sizes, and its rounded formula."""
        import pandas as pd

        frame = pd.DataFrame(self.F, columns=list(self.objective_names))
        counts = (name for name in ("size", "formula_size", "features", "depth") if name in frame)
        frame = frame.astype({name: int for name in counts if (frame[name] % 1 == 0).all()})
        for name in "expected_error", "error", "train_error", "validation_error", "size", "formula_size", _LENGTH:
            if name not in frame and (values := pd.Series([getattr(model, name) for model in self])).notna().any():
                frame.insert(0 if name == "expected_error" else frame.shape[1], name, values)
        return frame.assign(formula=[str(model).partition("\n\n")[0] for model in self])

    def to_latex(self, digits: int | None = 4) -> str:
        """A LaTeX table of the objectives and formulas, rounded to `digits`. None gives full precision."""
        too_long = r"\text{too long to write out}"
        formulas = (too_long if model.is_too_long else model.to_latex(digits) for model in self)
        return latex.table(self.objective_names, zip(self.F.tolist(), formulas, strict=True), digits)

    def plot(self, ax: Any = None, **options: Any) -> Any:
        """Draw the front with Matplotlib."""
        from pymoo_trees.results.display import plot_front

        if (chosen := options.get("chosen")) is not None and not isinstance(chosen, Model):
            options["chosen"] = self.best(chosen)
        return plot_front(self, ax, **options)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a JSON file that `pymoo_trees.load` reads."""
        json_files.save(self, path)

    def __getstate__(self) -> dict[str, Any]:
        return {"models": self._models, "ref_point": self.ref_point}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._hold(state["models"] if "models" in state else state["_models"])  # the latter before 0.3.0
        self.ref_point = state["ref_point"]

    def __getitem__(self, index: Any) -> Any:
        return self._models[index]

    def __len__(self) -> int:
        return len(self._models)

    def __repr__(self) -> str:
        names, F = list(self.objective_names), self.F
        if not np.isnan(expected := [model.expected_error for model in self]).all():
            names, F = ["expected_error", *names], np.column_stack([expected, F])
        rows = [["", *names], *([str(at), *(f"{value:.4g}" for value in values)] for at, values in enumerate(F))]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        formulas = ["formula", *(model.in_one_line for model in self)]
        return "\n".join(
            "  ".join([*map(str.rjust, row, widths), formula if len(formula) <= 90 else formula[:87] + "..."])
            for row, formula in zip(rows, formulas, strict=True)
        )

    def _repr_html_(self) -> str:
        from pymoo_trees.results.display import front_html

        return front_html(self)


def members_of(models: Sequence[Model], ignored: Collection[str] = ()) -> list[int]:
    """The positions of the models that make a front, smallest first, by all objectives but the `ignored`.

    A model stays unless another beats it in every objective. A lower error can come from fitting noise, so where
    models have description lengths, the other must also be as short; and of models that differ in no objective but the
    error, only the shortest stays. So the shortest of all is a member. A straight line is what readers compare with,
    so it gives way only to a model that also fits the training rows as closely.
    """
    from pymoo.util.nds.non_dominated_sorting import NonDominatedSorting

    names = [name for name in models[0].objectives if name not in ignored]
    F = np.array([[model.objectives[name] for name in names] for model in models], float)
    measures = F
    contenders = np.flatnonzero(np.isfinite(F).all(axis=1))
    lengths = np.array([model.description_length for model in models], float)
    if "error" in names and not np.isnan(lengths).all():
        lengths = np.nan_to_num(lengths, nan=OVERFLOW, posinf=OVERFLOW)
        train_errors = np.nan_to_num([model.train_error for model in models], nan=OVERFLOW, posinf=OVERFLOW)
        is_line = np.array([model.expression.size <= _LINE_SIZE for model in models])
        measures = np.column_stack([F, lengths, np.where(is_line, train_errors, OVERFLOW)])
        if len(names) > 1:
            contenders = contenders[np.lexsort([F[contenders, names.index("error")], lengths[contenders]])]
            others = np.delete(F[contenders], names.index("error"), axis=1)
            contenders = contenders[np.unique(others, axis=0, return_index=True)[1]]
    if not len(contenders):
        return []
    best = contenders[NonDominatedSorting().do(measures[contenders], only_non_dominated_front=True)].tolist()
    best.sort(key=lambda at: (_size(models[at]), *measures[at], models[at].size, at))
    first_of_equals: dict[tuple[float, ...], int] = {}
    for at in best:
        first_of_equals.setdefault(tuple(F[at]), at)
    return list(first_of_equals.values())


def _common_objectives(models: Sequence[Model]) -> tuple[str, ...]:
    if not models or not all(isinstance(model, Model) and model.objectives for model in models):
        raise InputError("A front needs at least one model, and each must have its objectives.")
    for model in models:
        if model.objectives.keys() != models[0].objectives.keys():
            names = f"{list(models[0].objectives)} and {list(model.objectives)}"
            raise InputError(f"A front's models must share their objectives, but these have {names}.")
    return tuple(models[0].objectives)


def _size(model: Model) -> float:
    """The size that the search kept small."""
    for name in "size", "formula_size":
        if name in model.objectives:
            return model.objectives[name]
    return model.size
