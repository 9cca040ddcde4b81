"""A fitted formula in the user's own units and names."""

from __future__ import annotations

import copy
import math
import os
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np

from pymoo_trees import legacy
from pymoo_trees.errors import InputError
from pymoo_trees.exports import drawing, excel, latex, source, sql, text
from pymoo_trees.exports.counting import multiplied_out
from pymoo_trees.exports.rewriting import handicapped, softmax, without_weekdays
from pymoo_trees.formula.columns import distinct
from pymoo_trees.formula.expression.dag import Expression
from pymoo_trees.formula.expression.folding import fold
from pymoo_trees.formula.expression.predicting import ColumnProgram, float_function
from pymoo_trees.formula.expression.unfolded import tree_function
from pymoo_trees.formula.formula import Formula
from pymoo_trees.formula.gaps import guarded, with_new_levels
from pymoo_trees.formula.head import Softmax, head_of
from pymoo_trees.formula.inputs import Inputs
from pymoo_trees.formula.outputs import weights_of
from pymoo_trees.results.base import ModelBase, checked_digits
from pymoo_trees.results.storage import json_files
from pymoo_trees.statistics.likelihood import LossChoice
from pymoo_trees.trees.genome import Genome
from pymoo_trees.trees.primitive import Primitive


class Model(ModelBase):
    """One formula, or one for each target or class. It holds no training data, and every export equals `predict`.

    Result k is ``intercepts[k]`` plus the `outputs` trees weighted by ``coefficients[:, k]`` or, with no coefficients,
    output tree k itself. With `classes`, the results are their scores.
    """

    lent_rows: tuple[Any, np.ndarray] | None = None  # the training X and y, only while an objective is called

    def __init__(
        self,
        genome: Genome,
        inputs: Inputs,
        *,
        outputs: Iterable[int],
        coefficients: Any = None,
        intercepts: Any = None,
        targets: Sequence[str] = ("y",),
        classes: Any = None,
        primitives: Sequence[Primitive] = (),
        error: float = math.nan,
        train_error: float = math.nan,
        n_rows: int = 0,
        objectives: dict[str, float] | None = None,
        predictions: Callable[[], np.ndarray] | None = None,
    ) -> None:
        super().__init__(inputs, targets, head_of(classes), primitives)
        self.hold_trees(genome, weights_of(outputs, coefficients, intercepts))
        self.error, self.train_error, self.n_rows = error, train_error, n_rows
        self.objectives = {} if objectives is None else objectives
        self.predictions = predictions

    @classmethod
    def from_base(cls, base: ModelBase) -> Model:
        model = cls.__new__(cls)
        vars(model).update(vars(base), predictions=None)
        return model

    @classmethod
    def of_formula(cls, formula: Formula, targets: Sequence[str], primitives: Sequence[Primitive] = ()) -> Model:
        return cls.from_base(ModelBase.from_formula(formula, targets, None, primitives))

    @property
    def train_predictions(self) -> np.ndarray:
        """The predictions on the training rows, for an objective or a constraint during a search."""
        if self.predictions is None:
            raise InputError("train_predictions exists only during a search on a table. Use predict(X).")
        return self.predictions()

    @property
    def train_targets(self) -> np.ndarray:
        """The targets that `train_predictions` match, for an objective or a constraint during a search."""
        return self._lent("train_targets")[1].copy()

    @property
    def train_inputs(self) -> Any:
        """The rows of X that `train_predictions` match, likewise: a DataFrame if X had names, or else an array."""
        return self._lent("train_inputs")[0].copy()

    def _lent(self, name: str) -> tuple[Any, np.ndarray]:
        if self.lent_rows is None:
            raise InputError(f"{name} exists only within an objective or a constraint of a search on a table.")
        return self.lent_rows

    def predict(self, X: Any, *, exposure: Any = None) -> np.ndarray:
        """A value or a class for each row; with several targets, a column for each.

        Where the formula has no value, a row gets NaN or, in place of a class, None. A model of counts gives
        their rate or, with an `exposure`, their number.
        """
        if exposure is not None:
            from pymoo_trees.results.inference import tables

            rates = self.predict(X)
            return tables.exposures(self, exposure, len(rates)) * rates
        return self.head.predictions(self._checked(self.results(X)))

    def results(self, X: Any) -> np.ndarray:
        """The formula's values, with a column for each target or class."""
        return self._program(self.inputs, X)

    def predict_interval(
        self,
        X: Any,
        level: float = 0.95,
        kind: str = "prediction",
        *,
        sigma: Any = None,
        sample_weight: Any = None,
        exposure: Any = None,
    ) -> Any:
        """A DataFrame of the limits `low` and `high` of new rows or, with ``kind="confidence"``, of their mean.

        Unless their own `sigma` or `sample_weight` is given, new rows are taken to have the training rows' root mean
        square sigma, or their mean weight. With an `exposure`, the limits are of counts and not of rates. With several
        targets, `low` and `high` each have a column for every target.
        """
        from pymoo_trees.results.inference import tables

        return tables.predict_interval(self, X, level, kind, sigma, sample_weight, exposure)

    @property
    def constants(self) -> Any:
        """A DataFrame of each constant's `value`, `stderr`, and 95% limits `low` and `high`, with the form as given.

        The error is infinite for a constant that the rows do not determine, and NaN where the model has none.
        """
        from pymoo_trees.results.inference import tables

        return tables.constants(self)

    @property
    def covariance(self) -> Any:
        """Of the constants, as a DataFrame."""
        from pymoo_trees.results.inference import tables

        return tables.covariance(self)

    def derived(self, text: str) -> Any:
        """A Series of the `value`, `stderr`, `low` and `high` of a formula in the constants, such as "log(2)/k"."""
        from pymoo_trees.results.inference.derived import derived

        return derived(self, text)

    def summary(self) -> str:
        """The formula, its constants with their errors, and the fit's statistics, as text."""
        from pymoo_trees.results.inference.summary import summary

        return summary(self)

    def refit(
        self,
        X: Any,
        y: Any,
        *,
        sigma: Any = None,
        sample_weight: Any = None,
        loss: LossChoice | None = None,
        quantile: float | None = None,
        groups: Any = None,
        exposure: Any = None,
        x_sigma: Mapping[str, Any] | None = None,
        noise: str = "auto",
    ) -> Model:
        """A new model of the same form, fitted to these rows. It keeps its bounds and, by default, its loss.

        The keywords are those of `fit_formula`.
        """
        from pymoo_trees.results.inference.known import refit

        rows = {"sigma": sigma, "sample_weight": sample_weight, "groups": groups, "exposure": exposure}
        return Model.from_base(refit(self, X, y, loss, quantile, x_sigma, noise=noise, **rows))

    def outside(self, X: Any) -> np.ndarray:
        """Whether each row lies beyond the training range of a column in use, or in an unseen category."""
        from pymoo_trees.results.inference import ranges

        return ranges.outside(self, X)

    def clamped(self) -> Model:
        """A new model whose formula holds each numeric input within its training range."""
        from pymoo_trees.results.inference import ranges

        return Model.from_base(ranges.clamped(self))

    def plot_fit(
        self, X: Any, y: Any, sigma: Any = None, *, groups: Any = None, target: str | None = None, figure: Any = None
    ) -> Any:
        """A Matplotlib figure of the rows, the curve with its band, and the residuals, with a panel for each input.

        The rows of each of the `groups` are joined by a line. Of several targets it shows the first, or `target`. It
        draws on the empty `figure`, if one is given.
        """
        from pymoo_trees.results.inference.picture import plot_fit

        return plot_fit(self, X, y, sigma, target, figure, groups)

    def predict_proba(self, X: Any) -> np.ndarray:
        """The softmax of the scores, with a column for each of `classes`."""
        if not isinstance(self.head, Softmax):
            raise InputError("Only a classifier has probabilities. Use predict(X).")
        return self.head.probabilities(self._checked(self.results(X)))

    def with_threshold(self, threshold: float | Mapping[Any, float]) -> Model:
        """A new model that predicts the second of two classes where its probability is above `threshold`.

        ``{label: threshold}`` names the class. The probabilities stay as they are.
        """
        if self.classes is None:
            raise InputError("Only a classifier has a threshold.")
        model = copy.copy(self)
        model.head = Softmax.with_threshold(self.classes, threshold)
        return model

    def transform(self, X: Any) -> np.ndarray:
        """The constructed features: a column for each output tree."""
        return self._checked(ColumnProgram(self._output_trees)(self.inputs, X))

    @property
    def transform_names(self) -> list[str]:
        """A distinct name for each column of `transform`: its rounded formula."""
        if self._output_trees.size > text.MAX_WRITTEN_SIZE:
            return distinct(f"tree{tree}" for tree in self.outputs)
        return distinct(text.formula_texts(self._output_trees, self.inputs), " #")

    def function(self) -> Callable[..., Any]:
        """`predict` with an argument for each column, of floats or of arrays. Overflow gives inf or nan."""

        def folded() -> Callable[..., Any]:
            return self.inputs.taking_times(float_function(handicapped(self._computed, self.head.margin), self.inputs))

        if self.coefficients is None and self.classes is None and self.is_folded and self.inputs.are_plain:
            return tree_function(self.trees, self.outputs, len(self.inputs), folded)
        results = folded()
        if self.classes is None:
            return results
        labels = self.classes.tolist()

        def best(*row: Any) -> Any:
            scores = results(*row)
            return None if np.isnan(scores).any() else labels[np.argmax(scores)]

        return best

    @property
    def symbols(self) -> Any:
        """The symbols of ``to_sympy(real=True)``: a tuple with one for each input, which also takes their names."""
        from pymoo_trees.exports import symbolic

        return symbolic.real_symbols(self.inputs)

    def to_sympy(
        self, simplify: bool = False, time_limit: float = 10.0, *, real: bool = False, digits: int | None = None
    ) -> Any:
        """The formula at full precision or rounded to `digits`, or a dict of them by class or target.

        With `real`, its symbols are those of `symbols`. With `simplify`, SymPy has `time_limit` seconds to find a
        smaller one that gives the same values.
        """
        from pymoo_trees.exports import symbolic

        expression = multiplied_out(self.expression, self.inputs)
        formulas = symbolic.formulas(expression, self.inputs, real, checked_digits(digits))
        if simplify:
            formulas = symbolic.simplified(formulas, expression, self.inputs, time_limit)
        if self.classes is not None:
            return dict(zip(self.classes.tolist(), formulas, strict=True))
        return self._by_target(formulas)

    def to_steps(self) -> list[tuple[Any, Any]]:
        """The formula as (Symbol, Expr) assignments, each shared part once. The last ones are the results."""
        from pymoo_trees.exports import symbolic

        return symbolic.steps(self.expression, self.inputs, self.result_names)

    def to_latex(self, digits: int | None = None) -> str:
        """The formula for LaTeX's math mode, at full precision or rounded to `digits`; of two classes, the log odds."""
        sides = [latex.log_odds(self.classes.tolist())] if self.has_two_classes else None
        return latex.formula(self.short_reading, self.result_names, checked_digits(digits), sides)

    def to_python(self, name: str = "predict") -> str:
        """A Python module that needs only NumPy. Its function takes the columns in `features`."""
        return source.python(self._computed, self.inputs, name, self.result_names, self.labels, self.head.margin)

    def to_c(self, name: str = "predict") -> str:
        """A C99 file that needs only the standard library. Its function takes the columns in `features`."""
        return source.c(self._computed, self.inputs, name, self.result_names, self.labels, self.head.margin)

    def to_excel(self, cells: Mapping[str, str] | None = None, *, probabilities: bool = False) -> Any:
        """A spreadsheet's formula for the value or the class, or a dict of them by target.

        `cells` is like ``{"mass": "A2"}``. By default, the columns in `features` are in A2, B2 and so on. With
        `probabilities`, a classifier gives a dict by class.
        """
        return self._exported(partial(excel.formulas, cells=cells), probabilities)

    def to_sql(self, dialect: str | None = None, *, probabilities: bool = False) -> Any:
        """A SQL expression over the quoted columns for the value or the class, or a dict of them by target.

        `dialect` is "sqlite", "duckdb", "postgres" or "mysql"; by default, what the first two share. With
        `probabilities`, a classifier gives a dict by class.
        """
        return self._exported(partial(sql.expressions, dialect=sql.dialect_named(dialect)), probabilities)

    def to_onnx(self) -> Any:
        """An `onnx.ModelProto` with an input for each of `features`. It gives `predict`, then any `predict_proba`."""
        from pymoo_trees.exports import onnx_graph

        return onnx_graph.model_proto(self._computed, self.inputs, self.labels, self.result_names, self.head.margin)

    def to_dot(self) -> str:
        """The trees as Graphviz source."""
        return drawing.dot(self.graph(), boxed=not self.is_neural)

    def plot(self, ax: Any = None) -> Any:
        """Draw the trees with Matplotlib."""
        from pymoo_trees.results.display import plot_model

        return plot_model(self, ax)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a JSON file that `pymoo_trees.load` reads."""
        json_files.save(self, path)

    def __repr__(self) -> str:
        formula = self.in_one_line
        error = "" if math.isnan(self.error) else f", error {self.error:.4g}"
        return f"<Model of size {self.size}{error}: {formula if len(formula) <= 200 else formula[:197] + '...'}>"

    def _repr_html_(self) -> str:
        from pymoo_trees.results.display import model_html

        return model_html(self)

    def _repr_latex_(self) -> str | None:
        return None if self.is_too_long else rf"$\displaystyle {self.to_latex(self.digits)}$"

    def __getstate__(self) -> dict[str, Any]:
        """A model pickles as its JSON, so that its pickles outlast any change to the classes that it is made of."""
        return json_files.to_state(self)

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "version" not in state:
            state = legacy.model_state(state)
        vars(self).update(vars(json_files.from_state(state)), predictions=None)
        self.read_extra_fields(state["model"])

    def _exported(self, write: Callable[..., list[str]], probabilities: bool) -> Any:
        if not probabilities:
            scores = handicapped(self._computed, self.head.margin)
            return self._by_target(write(scores, self.inputs, classes=self.labels))
        if self.classes is None:
            raise InputError("Only a classifier has probabilities.")
        texts = write(softmax(self._computed), self.inputs, classes=None)
        return dict(zip(self.classes.tolist(), texts, strict=True))

    def _by_target(self, results: Sequence[Any]) -> Any:
        return results[0] if len(results) == 1 else dict(zip(self.result_names, results, strict=True))

    @cached_property
    def _output_trees(self) -> Expression:
        return fold(self.trees, [([(1.0, tree)], 0.0) for tree in self.outputs], self.inputs, self.primitives)

    @cached_property
    def _computed(self) -> Expression:
        """What `predict` and the programs compute."""
        formula = None if self.is_folded else with_new_levels(self.formula)
        whole = guarded(formula.bound if formula else self.expression, self.inputs, formula)
        return without_weekdays(whole, self.inputs)

    @cached_property
    def _program(self) -> ColumnProgram:
        return ColumnProgram(self._computed)

    @staticmethod
    def _checked(results: np.ndarray) -> np.ndarray:
        if bad := np.count_nonzero(~np.isfinite(results).all(axis=1)):
            message = (
                f"The formula is not finite in {bad:,} of {len(results):,} rows: it overflows or is undefined there."
            )
            warnings.warn(message, RuntimeWarning, stacklevel=3)
        return results
