"""A fitted formula in the user's own units and names."""

from __future__ import annotations

import math
import os
import warnings
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from pymoo_trees.errors import InputError, check_integer
from pymoo_trees.models.columns import distinct
from pymoo_trees.models.exports import latex, source, text
from pymoo_trees.models.expression.dag import Expression
from pymoo_trees.models.expression.folding import Record, Result, depth_of, fold, trees_in_use
from pymoo_trees.models.expression.programs import ColumnProgram, float_function
from pymoo_trees.models.inputs import Inputs
from pymoo_trees.trees.genome import Genome
from pymoo_trees.trees.nodes import LINEAR_NEURON, PRIMITIVE
from pymoo_trees.trees.primitive import Primitive

if TYPE_CHECKING:
    from pymoo_trees.plots.graph_data import Graph


class Model:
    """One formula, or one for each target or class. It holds no training data, and every export equals `predict`.

    Result k is ``intercepts[k]`` plus the `outputs` trees weighted by ``coefficients[:, k]`` or, with no coefficients,
    output tree k itself. With `classes`, the results are their scores.
    """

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
        self.genome, self.inputs, self.primitives = genome, inputs, primitives
        self.outputs = tuple(map(int, outputs))
        self.coefficients, self.intercepts = coefficients, intercepts
        self.targets, self.classes = targets, None if classes is None else np.asarray(classes)
        self.error, self.train_error, self.n_rows = error, train_error, n_rows
        self.validation_error: float | None = None
        self.objectives = {} if objectives is None else objectives
        self.predictions = predictions

    @cached_property
    def size(self) -> int:
        """Nodes in use, each shared tree counted once. A neural tree's root counts too."""
        return sum(map(len, self._trees.values())) + self._is_neural

    @property
    def formula_size(self) -> int:
        """Nodes of `to_sympy()` written out in full."""
        return self._expression.size

    @property
    def depth(self) -> int:
        """Edges on the longest path of the deepest tree in use."""
        return max(map(depth_of, self._trees.values()), default=0)

    @property
    def features(self) -> list[str]:
        """The columns that the formula needs."""
        used = {self.inputs.column_of[index] for index in self._expression.inputs}
        return [self.inputs.columns[at] for at in sorted(used)]

    @property
    def train_predictions(self) -> np.ndarray:
        """The predictions on the training rows, for an objective or a constraint during a search."""
        if self.predictions is None:
            raise InputError("train_predictions exists only during a search on a table. Use predict(X).")
        return self.predictions()

    def predict(self, X: Any) -> np.ndarray:
        """A value or a class for each row; with several targets, a column for each."""
        results = self._checked(self._program(self.inputs, X))
        if self.classes is not None:
            return self.classes[results.argmax(axis=1)]
        return results[:, 0] if results.shape[1] == 1 else results

    def predict_proba(self, X: Any) -> np.ndarray:
        """The softmax of the scores, with a column for each of `classes`."""
        if self.classes is None:
            raise InputError("Only a classifier has probabilities. Use predict(X).")
        scores = self._checked(self._program(self.inputs, X)).clip(-1e300, 1e300)
        odds = np.exp(scores - scores.max(axis=1, keepdims=True))
        return odds / odds.sum(axis=1, keepdims=True)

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
        """`predict` for one row, with an argument for each column. Overflow gives inf or nan, never an exception."""
        results = float_function(self._expression, self.inputs)
        if self.classes is None:
            return results
        labels = self.classes.tolist()
        return lambda *row: labels[np.argmax(results(*row))]

    def to_sympy(self, simplify: bool = False, time_limit: float = 10.0) -> Any:
        """The formula at full precision, or a dict of them by class or target.

        With `simplify`, SymPy has `time_limit` seconds to find a smaller one that gives the same values.
        """
        from pymoo_trees.models.exports import symbolic

        if simplify:
            formulas = symbolic.simplified(self._expression, self.inputs, time_limit)
        else:
            formulas = symbolic.formulas(self._expression, self.inputs)
        if self.classes is not None:
            return dict(zip(self.classes.tolist(), formulas, strict=True))
        return formulas[0] if len(formulas) == 1 else dict(zip(self._result_names, formulas, strict=True))

    def to_steps(self) -> list[tuple[Any, Any]]:
        """The formula as (Symbol, Expr) assignments, each shared part once. The last ones are the results."""
        from pymoo_trees.models.exports import symbolic

        return symbolic.steps(self._expression, self.inputs, self._result_names)

    def to_text(self, digits: int | None = None) -> str:
        """The formula as plain text, at full precision or rounded to `digits`. Several results take a line each."""
        if self.formula_size > text.MAX_WRITTEN_SIZE:
            raise InputError(text.TOO_LONG)
        results = text.formula_texts(self._expression, self.inputs, _digits(digits))
        lines = (f"{text.one_line(name)} = {result}" for name, result in zip(self._result_names, results, strict=True))
        return results[0] if len(results) == 1 else "\n".join(lines)

    def to_latex(self, digits: int | None = None) -> str:
        """The formula for LaTeX's math mode, at full precision or rounded to `digits`."""
        return latex.formula(self._expression, self.inputs, self._result_names, _digits(digits))

    def to_python(self, name: str = "predict") -> str:
        """A Python module that needs only NumPy. Its function takes the columns in `features`."""
        return source.python(self._expression, self.inputs, name, self._result_names, self._labels)

    def to_c(self, name: str = "predict") -> str:
        """A C99 file that needs only the standard library. Its function takes the columns in `features`."""
        return source.c(self._expression, self.inputs, name, self._result_names, self._labels)

    def to_dot(self) -> str:
        """The trees as Graphviz source."""
        from pymoo_trees.models.exports import drawing

        return drawing.dot(self._graph(), boxed=not self._is_neural)

    def plot(self, ax: Any = None) -> Any:
        """Draw the trees with Matplotlib."""
        from pymoo_trees.models.display import plot_model

        return plot_model(self, ax)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a JSON file that `pymoo_trees.load` reads."""
        from pymoo_trees.models.storage.documents import save

        save(self, path)

    def __str__(self) -> str:
        return f"<{text.TOO_LONG}>" if self.formula_size > text.MAX_WRITTEN_SIZE else self.to_text(digits=4)

    def __repr__(self) -> str:
        formula = str(self).replace("\n", "; ")
        error = "" if math.isnan(self.error) else f", error {self.error:.4g}"
        return f"<Model of size {self.size}{error}: {formula if len(formula) <= 200 else formula[:197] + '...'}>"

    def _repr_html_(self) -> str:
        from pymoo_trees.models.display import model_html

        return model_html(self)

    def _repr_latex_(self) -> str | None:
        return None if self.formula_size > text.MAX_WRITTEN_SIZE else rf"$\displaystyle {self.to_latex(digits=4)}$"

    def __getstate__(self) -> dict[str, Any]:
        """Neither what is cached nor the link to the training data travels."""
        kept = {name: value for name, value in vars(self).items() if not hasattr(type(self), name)}
        return {**kept, "predictions": None}

    def _graph(self) -> Graph:
        from pymoo_trees.models.exports import drawing

        names = self._result_names if self._labels is None else map(str, self._labels)
        results = zip(names, self._results, strict=True)
        return drawing.graph(self._trees, results, self.inputs.names, self.primitives, self.classes is not None)

    @cached_property
    def _trees(self) -> dict[int, list[Record]]:
        return trees_in_use(self.genome, self.outputs)

    @cached_property
    def _results(self) -> list[Result]:
        if self.coefficients is None:
            return [([(1.0, tree)], 0.0) for tree in self.outputs]
        intercepts = np.asarray(self.intercepts, float).reshape(-1).tolist()
        weights = np.asarray(self.coefficients, float).reshape(len(self.outputs), len(intercepts)).T.tolist()
        return [(list(zip(row, self.outputs, strict=True)), b) for row, b in zip(weights, intercepts, strict=True)]

    @cached_property
    def _expression(self) -> Expression:
        return fold(self._trees, self._results, self.inputs, self.primitives)

    @cached_property
    def _output_trees(self) -> Expression:
        return fold(self._trees, [([(1.0, tree)], 0.0) for tree in self.outputs], self.inputs, self.primitives)

    @cached_property
    def _program(self) -> ColumnProgram:
        return ColumnProgram(self._expression)

    @property
    def _is_neural(self) -> bool:
        if self.coefficients is not None:
            return False
        roots = (tree[0][0] for tree in self._trees.values())
        return self.classes is not None or any(LINEAR_NEURON <= op < PRIMITIVE for op in roots)

    @property
    def _labels(self) -> list[Any] | None:
        return None if self.classes is None else self.classes.tolist()

    @property
    def _result_names(self) -> list[str]:
        if self._labels is not None:
            return [f"score[{label}]" for label in self._labels]
        count = len(self._results)
        return distinct(map(str, self.targets)) if len(self.targets) == count else [f"y{at}" for at in range(count)]

    @staticmethod
    def _checked(results: np.ndarray) -> np.ndarray:
        if bad := np.count_nonzero(~np.isfinite(results).all(axis=1)):
            message = (
                f"The formula is not finite in {bad:,} of {len(results):,} rows: it overflows or is undefined there."
            )
            warnings.warn(message, RuntimeWarning, stacklevel=3)
        return results


def _digits(digits: int | None) -> int | None:
    if digits is not None:
        check_integer("digits", digits, 1)
    return digits
