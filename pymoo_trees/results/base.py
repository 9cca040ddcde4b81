"""What a model is made of: trees, a head, and what was measured of it. Files and pictures need no more."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from pymoo_trees.errors import InputError, check_integer
from pymoo_trees.exports import drawing, rounding, text
from pymoo_trees.formula.columns import distinct
from pymoo_trees.formula.expression.dag import Expression
from pymoo_trees.formula.expression.folding import Record, Result, depth_of, fold, trees_in_use
from pymoo_trees.formula.formula import Formula
from pymoo_trees.formula.head import Head, Softmax
from pymoo_trees.formula.inputs import Inputs
from pymoo_trees.plots.graph_data import Graph
from pymoo_trees.statistics.uncertainty import Uncertainty
from pymoo_trees.trees.genome import Genome
from pymoo_trees.trees.nodes import CONSTANT, LINEAR_NEURON, PRIMITIVE
from pymoo_trees.trees.parser import one_line
from pymoo_trees.trees.primitive import Primitive

_SCORE_NOISE = 0.4  # a tenth of this moves a probability by 0.01 at most


class ModelBase:
    """With a `formula`, that is the formula, and the trees restate it. Otherwise the trees are folded into one."""

    _is_system = False  # whether the results are the rates of the first columns

    def __init__(
        self,
        genome: Genome,
        head: Head,
        inputs: Inputs,
        targets: Sequence[str],
        primitives: Sequence[Primitive] = (),
        formula: Formula | None = None,
    ) -> None:
        self.genome, self.inputs, self.targets, self.primitives = genome, inputs, targets, primitives
        self.head, self._form = head, formula
        self.uncertainty: Uncertainty | None = None
        self._assessed_form: Formula | None = None  # the one whose constants the uncertainty is of
        self.error = self.train_error = self.expected_error = self.description_length = math.nan
        self.n_rows = 0
        self.validation_error: float | None = None
        self.objectives: dict[str, float] = {}

    @staticmethod
    def from_formula(
        formula: Formula, targets: Sequence[str], classes: Any = None, primitives: Sequence[Primitive] = ()
    ) -> ModelBase:
        primitives = primitives or formula.expression.primitives
        genome, scores = formula.as_trees(primitives)
        head = scores if classes is None else Softmax(scores.outputs, scores, classes)
        return ModelBase(genome, head, formula.inputs, targets, primitives, formula)

    def extra_fields(self) -> dict[str, Any]:
        """What a subclass adds to the model's JSON, in files and pickles."""
        return {}

    def read_extra_fields(self, entry: dict[str, Any]) -> None:
        """The reverse of `extra_fields`. The entry may come from any file, so it must be checked."""

    @property
    def outputs(self) -> tuple[int, ...]:
        """The trees that enter the results."""
        return self.head.outputs

    @property
    def coefficients(self) -> Any:
        """A row for each output and a column for each result; None if the outputs are the results."""
        return getattr(self._linear_head, "coefficients", None)

    @property
    def intercepts(self) -> Any:
        return getattr(self._linear_head, "intercepts", None)

    @property
    def classes(self) -> Any:
        """A classifier's labels; otherwise None."""
        return self.head.classes if isinstance(self.head, Softmax) else None

    @cached_property
    def size(self) -> int:
        """Nodes in use, each shared tree counted once. A neural tree's root counts too."""
        return sum(map(len, self._trees.values())) + self._is_neural

    @property
    def formula_size(self) -> int:
        """Nodes of `to_sympy()` written out in full."""
        return self.expression.size

    @property
    def depth(self) -> int:
        """Edges on the longest path of the deepest tree in use."""
        return max(map(depth_of, self._trees.values()), default=0)

    @property
    def features(self) -> list[str]:
        """The columns that the formula needs."""
        used = {self.inputs.source_of(self.inputs.column_of[index]) for index in self.expression.inputs}
        return [self.inputs.columns[at] for at in sorted(used)]

    def to_text(self, digits: int | None = None) -> str:
        """The formula as plain text, at full precision or rounded to `digits`. Several results take a line each.

        Two classes have one formula: the log odds of the second. What more classes share is named, and written first.
        """
        if self.formula_size > text.MAX_WRITTEN_SIZE:
            raise InputError(text.TOO_LONG)
        printer = text.TextPrinter(self._shown, self.inputs, checked_digits(digits))
        shared, results = printer.lines(self._shown, *self._shared)
        if self._has_two_classes:
            first, second = map(one_line, self.classes.tolist())
            return f"log(P[{second}]/P[{first}]) = {results[0]}"
        equations = [*shared, *zip(self.result_names, results, strict=True)]
        return results[0] if len(results) == 1 else "\n".join(f"{one_line(name)} = {side}" for name, side in equations)

    def __str__(self) -> str:
        return f"<{text.TOO_LONG}>" if self.formula_size > text.MAX_WRITTEN_SIZE else self.to_text(self._digits())

    def _digits(self) -> int:
        """As many as the predictions need. Terms that cancel need more."""
        fit, power = self.uncertainty, 0.0
        noise: Any = math.nan
        if self.classes is not None:
            noise = _SCORE_NOISE
        elif fit is not None and fit.loss in ("relative", "mixed"):
            noise, power = fit.noise**0.5, 1.0
        elif fit is not None:
            noise = fit.rmse
        elif len(self.head.results) == 1 and self.train_error >= 0:
            noise = math.sqrt(self.train_error)
        return rounding.needed_digits(self._shown, self.inputs, noise, power)

    def _graph(self) -> Graph:
        names = self.result_names if self._labels is None else list(map(str, self._labels))
        trees, results = self._trees, self.head.results
        if self._has_two_classes:
            names, results = [f"log(P[{names[1]}]/P[{names[0]}])"], [self._log_odds]
            trees = trees_in_use(self.genome, [tree for _, tree in self._log_odds[0]])
        has_choice = self.classes is not None and not self._has_two_classes
        return drawing.graph(trees, zip(names, results, strict=True), self.inputs.names, self.primitives, has_choice)

    @cached_property
    def _trees(self) -> dict[int, list[Record]]:
        return trees_in_use(self.genome, self.outputs)

    @cached_property
    def expression(self) -> Expression:
        return self._form.bound if self._form else fold(self._trees, self.head.results, self.inputs, self.primitives)

    @cached_property
    def _shown(self) -> Expression:
        """What people read. Of two classes' scores, only the difference means anything."""
        if not self._has_two_classes:
            return self.expression
        return fold(self._trees, [self._log_odds], self.inputs, self.primitives)

    @property
    def _log_odds(self) -> Result:
        (first, first_offset), (second, second_offset) = self.head.results
        zeros = [at for at, tree in self._trees.items() if tree[0][0] == CONSTANT and not tree[0][5]]
        terms = [*second, *((-weight, tree) for weight, tree in first)]
        return [(weight, tree) for weight, tree in terms if weight and tree not in zeros], second_offset - first_offset

    @property
    def _shared(self) -> tuple[list[int], list[str]]:
        """The nodes of `_shown` that several classes read, and their names."""
        nodes, taken = [] if self.classes is None else self._shown.shared_factors(), self.inputs.names
        return nodes, distinct([*taken, *(f"h{at + 1}" for at in range(len(nodes)))], "_")[len(taken) :]

    @property
    def _has_two_classes(self) -> bool:
        return self.classes is not None and len(self.classes) == 2

    @cached_property
    def formula(self) -> Formula:
        return self._assessed_form or self._form or Formula.of_numbers(self.expression, self.inputs)

    @property
    def _linear_head(self) -> Head:
        return self.head.scores if isinstance(self.head, Softmax) else self.head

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
    def result_names(self) -> list[str]:
        if self._labels is not None:
            return [f"score[{label}]" for label in self._labels]
        count = len(self.head.results)
        return distinct(map(str, self.targets)) if len(self.targets) == count else [f"y{at}" for at in range(count)]


def checked_digits(digits: int | None) -> int | None:
    if digits is not None:
        check_integer("digits", digits, 1)
    return digits
