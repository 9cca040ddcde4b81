"""What `plot_fit` shows: the model along each of its columns, among the rows."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from pymoo_trees.errors import InputError, unknown
from pymoo_trees.formula.inputs import TimeColumn, WeekdayColumn
from pymoo_trees.formula.program import Program, columns_of
from pymoo_trees.plots.fits import COLOURS, Curve, Panel, ShownRows, draw_fit, label_times, logarithms_from
from pymoo_trees.results.base import ModelBase
from pymoo_trees.results.inference import tables
from pymoo_trees.results.inference.formula_text import counting_order
from pymoo_trees.results.inference.measurements import checked_groups, checked_sigma, checked_targets, is_covariance

MOST_ROWS, MOST_PANELS, MOST_LEVELS, MOST_CURVES = 2000, 11, 15, 60
_GRID, _FINEST_GRID = 200, 25_600
_OFF_CENTRE = 0.381966  # far from any simple fraction, so that no wave is in step with both sets of points
_UNSEEN = 0.005  # of the plot's height


def plot_fit(model: ModelBase, X: Any, y: Any, sigma: Any, target: str | None, figure: Any, groups: Any = None) -> Any:
    if model.classes is not None:
        raise InputError("plot_fit is for regression. A classifier's plot() draws its trees.")
    names, columns = model.result_names, columns_of(model.formula)
    if target is not None and target not in names:
        raise unknown("target", target, names)
    result = names.index(target or names[0])
    matrix = model.inputs.compact(X, columns)
    values, given = checked_targets(y)
    if len(values) != len(matrix) or len(given) != len(names) or not len(matrix):
        raise InputError(f"y must have {len(names)} values for each of the {len(matrix):,} rows, not {values.shape}.")
    values = values.reshape(len(matrix), -1)[:, given.index(names[result]) if names[result] in given else result]
    shown = np.sort(np.random.default_rng(0).permutation(len(matrix))[:MOST_ROWS])
    if sigma is not None and is_covariance(sigma, len(matrix)):
        sigma = np.sqrt(np.diagonal(sigma))
    errors = None if sigma is None else checked_sigma(sigma, len(matrix))[shown]
    subjects = None if groups is None else checked_groups(groups, len(matrix))[shown]
    with np.errstate(all="ignore"):
        view = _View(model, result, matrix[shown], values[shown])
        ranked = sorted(columns, key=view.effect, reverse=True) if len(columns) > MOST_PANELS else columns
        panels = [view.panel(at) for at in sorted(ranked[:MOST_PANELS]) if at != view.grouping]
    notes = [f"{MOST_ROWS:,} of {len(matrix):,} rows"] * (len(matrix) > MOST_ROWS)
    notes += [f"the {MOST_PANELS} strongest of {len(columns)} inputs"] * (len(columns) > MOST_PANELS)
    notes += ["in each panel, the rows are moved to typical values of the other inputs"] * (len(panels) > 1)
    rows = ShownRows(
        names[result], view.y, view.predictions, errors, view.groups, view.group_names, view.is_proportional, subjects
    )
    figure = draw_fit(figure, rows, panels, "; ".join(notes), _order(model, X, shown))
    for column in model.inputs.schema:
        if isinstance(column, TimeColumn):
            label_times(figure, column.name, column.origin_day)
    return figure


def _order(model: ModelBase, X: Any, shown: np.ndarray) -> tuple[str, np.ndarray] | None:
    """The column along which the noise runs in series. The formula may not need it, so the table may lack it."""
    dependence = model.uncertainty and model.uncertainty.dependence
    if dependence and dependence.kind == "serial" and dependence.column is not None:
        with suppress(InputError):
            at = dependence.column
            return model.inputs.columns[at], model.inputs.compact(X, [at])[shown, at]
    return None


@dataclass
class _View:
    """One result of a model on some rows. The first column with few enough categories gives each a curve."""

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
        n_numeric = sum(not schema[at].categories for at in columns)
        most = MOST_CURVES if len(columns) == 2 else len(COLOURS) - 1
        few = [at for at in columns if 0 < len(schema[at].categories) <= most]
        self.grouping = few[0] if few and n_numeric else None
        self.groups, self.group_names, self.levels = np.zeros(len(self.y), int), [""], np.zeros(1)
        if self.grouping is not None:
            cells = self.matrix[:, self.grouping]
            self.levels = self._in_order(self.grouping, np.unique(cells))
            self.groups = (cells[:, None] == self.levels).argmax(axis=1)
            name = schema[self.grouping].name
            self.group_names = [f"{name} = {self._label(self.grouping, at)}" for at in self.levels]

    def effect(self, column: int) -> float:
        return float(np.nan_to_num(np.std(self._predict(self._along(column, self.matrix[:, column])))))

    def panel(self, column: int) -> Panel:
        inputs, x = self.model.inputs, self.matrix[:, column]
        held = self._predict(self._along(column, x, self.levels[self.groups]))
        fit, residuals = self.model.uncertainty, self.y - self.predictions
        # A residual grows or shrinks with the noise at the place to which its row is moved.
        moved = held + residuals * (1.0 if fit is None else np.sqrt(fit.shape(held) / fit.shape(self.predictions)))
        moved = np.where(held == self.predictions, self.y, moved)
        if inputs.schema[column].categories:
            codes = self._in_order(column, self._common_levels(column)[:MOST_LEVELS])
            places = np.where(np.isin(x, codes), (x[:, None] == codes).argmax(axis=1), np.nan)
            curves = [self._curve(column, codes, level, np.arange(len(codes))) for level in self.levels]
            name = inputs.columns[column] + (" (commonest levels)" if np.isnan(places).any() else "")
            return Panel(name, places, moved, curves, labels=[self._label(column, code) for code in codes])
        log_start = None if inputs.schema[column].origin_day else logarithms_from(x)
        grid = self._grid(column, log_start)
        curves = [self._curve(column, grid, level, grid) for level in self.levels]
        return Panel(inputs.columns[column], x, moved, curves, log_start)

    def _grid(self, column: int, log_start: float | None) -> np.ndarray:
        """Points across a column, as many as it takes for straight lines between them to show the curve."""
        x, count = self.matrix[:, column], _GRID
        while True:
            grid = (
                np.linspace(x.min(), x.max(), count) if log_start is None else np.geomspace(log_start, x.max(), count)
            )
            if x.min() < grid[0]:
                grid = np.r_[np.linspace(0, grid[0], count // 8, endpoint=False), grid]
            checks = grid[:-1] + _OFF_CENTRE * np.diff(grid)
            curve = self._predict(self._along(column, grid))
            misses = abs(self._predict(self._along(column, checks)) - np.interp(checks, grid, curve))
            if count >= _FINEST_GRID or not (misses > _UNSEEN * np.ptp(self.y)).any():
                return grid
            count *= 2

    def _curve(self, column: int, values: np.ndarray, level: float, x: np.ndarray) -> Curve:
        matrix, fit = self._along(column, values, level), self.model.uncertainty
        if fit is None or tables.why_no_uncertainty(self.model) or len(self.levels) >= len(COLOURS):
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

    def _in_order(self, column: int, codes: np.ndarray) -> np.ndarray:
        if isinstance(self.model.inputs.schema[column], WeekdayColumn):
            return np.sort(codes)
        return np.array(sorted(codes, key=lambda code: counting_order(self._label(column, code))))

    def _label(self, column: int, code: float) -> str:
        return "(other)" if code < 0 else self.model.inputs.schema[column].categories[int(code)]
