"""What `plot_fit` shows: the model along each of its columns, among the rows."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from pymoo_trees.errors import InputError, unknown
from pymoo_trees.formula.program import Program, columns_of
from pymoo_trees.plots.fits import COLOURS, Curve, Panel, Rows, draw_fit, suits_logarithms
from pymoo_trees.results.base import ModelBase
from pymoo_trees.results.inference import tables
from pymoo_trees.results.inference.measurements import checked_sigma, checked_targets
from pymoo_trees.statistics.intervals import noise_shape

MOST_ROWS, MOST_PANELS, MOST_LEVELS = 2000, 11, 15
_GRID, _FINEST_GRID = 200, 25_600
_OFF_CENTRE = 0.381966  # far from any simple fraction, so that no wave is in step with both sets of points
_UNSEEN = 0.005  # of the plot's height


def plot_fit(model: ModelBase, X: Any, y: Any, sigma: Any, target: str | None, figure: Any) -> Any:
    if model.classes is not None:
        raise InputError("plot_fit is for regression. A classifier's plot() draws its trees.")
    names, columns = model.result_names, columns_of(model.formula)
    if target is not None and target not in names:
        raise unknown("target", target, names)
    result, matrix, (values, given) = (
        names.index(target or names[0]),
        model.inputs.compact(X, columns),
        checked_targets(y),
    )
    if len(values) != len(matrix) or len(given) != len(names) or not len(matrix):
        raise InputError(f"y must have {len(names)} values for each of the {len(matrix):,} rows, not {values.shape}.")
    values = values.reshape(len(matrix), -1)[:, given.index(names[result]) if names[result] in given else result]
    shown = np.sort(np.random.default_rng(0).permutation(len(matrix))[:MOST_ROWS])
    errors = None if sigma is None else checked_sigma(sigma, len(matrix))[shown]
    with np.errstate(all="ignore"):
        view = _View(model, result, matrix[shown], values[shown])
        ranked = sorted(columns, key=view.effect, reverse=True) if len(columns) > MOST_PANELS else columns
        panels = [view.panel(at) for at in sorted(ranked[:MOST_PANELS]) if at != view.grouping]
    notes = [f"{MOST_ROWS:,} of {len(matrix):,} rows"] * (len(matrix) > MOST_ROWS)
    notes += [f"the {MOST_PANELS} strongest of {len(columns)} inputs"] * (len(columns) > MOST_PANELS)
    notes += ["in each panel, the rows are moved to typical values of the other inputs"] * (len(panels) > 1)
    rows = Rows(names[result], view.y, view.predictions, errors, view.groups, view.group_names, view.is_proportional)
    return draw_fit(figure, rows, panels, "; ".join(notes))


@dataclass
class _View:
    """One result of a model on some rows. The first column with few enough categories gives the rows their colours."""

    model: ModelBase
    result: int
    matrix: np.ndarray
    y: np.ndarray

    def __post_init__(self) -> None:
        schema, columns, fit = self.model.inputs.schema, columns_of(self.model.formula), self.model.uncertainty
        self.predictions = self._predict(self.matrix)
        self.is_proportional = fit is not None and fit.loss == "relative"
        self.typical = np.zeros(len(schema))
        for at in columns:
            cells = self.matrix[:, at]
            self.typical[at] = self._common_levels(at)[0] if schema[at].categories else np.sort(cells)[len(cells) // 2]
        few = [at for at in columns if 0 < len(schema[at].categories) < len(COLOURS)]
        self.grouping = few[0] if few and not all(schema[at].categories for at in columns) else None
        self.groups, self.group_names, self.levels = np.zeros(len(self.y), int), [""], np.zeros(1)
        if self.grouping is not None:
            self.levels, self.groups = np.unique(self.matrix[:, self.grouping], return_inverse=True)
            self.group_names = [
                f"{schema[self.grouping].name} = {self._label(self.grouping, at)}" for at in self.levels
            ]

    def effect(self, column: int) -> float:
        return float(np.nan_to_num(np.std(self._predict(self._along(column, self.matrix[:, column])))))

    def panel(self, column: int) -> Panel:
        inputs, x = self.model.inputs, self.matrix[:, column]
        held = self._predict(self._along(column, x, self.levels[self.groups]))
        fit, residuals = self.model.uncertainty, self.y - self.predictions
        # A residual grows or shrinks with the noise at the place to which its row is moved.
        moved = held + residuals * (1.0 if fit is None else np.sqrt(noise_shape(fit, held / self.predictions)))
        moved = np.where(held == self.predictions, self.y, moved)
        if inputs.schema[column].categories:
            codes = np.sort(self._common_levels(column)[:MOST_LEVELS])
            places = np.where(np.isin(x, codes), np.searchsorted(codes, x), np.nan)
            curves = [self._curve(column, codes, level, np.arange(len(codes))) for level in self.levels]
            name = inputs.columns[column] + (" (commonest levels)" if np.isnan(places).any() else "")
            return Panel(name, places, moved, curves, labels=[self._label(column, code) for code in codes])
        is_logarithmic = suits_logarithms(x)
        grid = self._grid(column, is_logarithmic)
        curves = [self._curve(column, grid, level, grid) for level in self.levels]
        return Panel(inputs.columns[column], x, moved, curves, is_logarithmic)

    def _grid(self, column: int, is_logarithmic: bool) -> np.ndarray:
        """Points across a column, as many as it takes for straight lines between them to show the curve."""
        x, count = self.matrix[:, column], _GRID
        while True:
            grid = (np.geomspace if is_logarithmic else np.linspace)(x.min(), x.max(), count)
            checks = grid[:-1] + _OFF_CENTRE * np.diff(grid)
            curve = self._predict(self._along(column, grid))
            misses = abs(self._predict(self._along(column, checks)) - np.interp(checks, grid, curve))
            if count >= _FINEST_GRID or not (misses > _UNSEEN * np.ptp(self.y)).any():
                return grid
            count *= 2

    def _curve(self, column: int, values: np.ndarray, level: float, x: np.ndarray) -> Curve:
        matrix, fit = self._along(column, values, level), self.model.uncertainty
        if fit is None or tables.why_no_uncertainty(self.model):
            return Curve(x, self._predict(matrix), None, None)
        noise = np.repeat(fit.noise[:, None], len(matrix), axis=1)
        mean = None if fit.covariance.root is None else tables.limits(self.model, matrix, 0.95)[:, self.result]
        return Curve(x, self._predict(matrix), mean, tables.limits(self.model, matrix, 0.95, noise)[:, self.result])

    def _along(self, column: int, values: np.ndarray, levels: Any = None) -> np.ndarray:
        matrix = np.tile(self.typical, (len(values), 1))
        if self.grouping is not None and levels is not None:
            matrix[:, self.grouping] = levels
        matrix[:, column] = values
        return matrix

    def _predict(self, matrix: np.ndarray) -> np.ndarray:
        formula = self.model.formula
        return Program(formula, matrix).values(formula.parameters.values).reshape(-1, len(matrix))[self.result]

    def _common_levels(self, column: int) -> np.ndarray:
        codes, counts = np.unique(self.matrix[:, column], return_counts=True)
        return codes[np.argsort(-counts, kind="stable")]

    def _label(self, column: int, code: float) -> str:
        return "(other)" if code < 0 else self.model.inputs.schema[column].categories[int(code)]
