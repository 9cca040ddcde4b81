"""What a model is made of: a formula, a head and a fit. Files and pictures need no more."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

from pymoo_trees.errors import InputError, check_integer
from pymoo_trees.exports import counting, drawing, rounding, text
from pymoo_trees.exports.reading import Reading
from pymoo_trees.exports.typed import as_typed
from pymoo_trees.formula.columns import distinct
from pymoo_trees.formula.expression.dag import Expression
from pymoo_trees.formula.expression.folding import Record, Result, depth_of, fold, trees_in_use
from pymoo_trees.formula.formula import Formula
from pymoo_trees.formula.head import Head, Softmax, head_of
from pymoo_trees.formula.inputs import Inputs
from pymoo_trees.formula.outputs import Outputs
from pymoo_trees.plots.graph_data import Graph
from pymoo_trees.statistics.uncertainty import Uncertainty
from pymoo_trees.trees.genome import Genome
from pymoo_trees.trees.nodes import CONSTANT, LINEAR_NEURON, PRIMITIVE
from pymoo_trees.trees.parser import one_line
from pymoo_trees.trees.primitive import Primitive

_SCORE_NOISE = 0.4  # a tenth of this moves a probability by 0.01 at most


class ModelBase:
    """A model is given its formula or its trees, and the other is derived when asked for.

    One that `is_folded` was given trees.
    """

    def __init__(
        self, inputs: Inputs, targets: Sequence[str], head: Head, primitives: Sequence[Primitive] = ()
    ) -> None:
        self.inputs = inputs
        self.targets = targets
        self.head = head
        self.primitives = primitives
        self.is_folded = False
        self.uncertainty: Uncertainty | None = None
        self.error = self.train_error = self.expected_error = self.description_length = math.nan
        self.n_rows = 0
        self.validation_error: float | None = None
        self.objectives: dict[str, float] = {}

    @staticmethod
    def from_formula(
        formula: Formula, targets: Sequence[str], classes: Any = None, primitives: Sequence[Primitive] = ()
    ) -> ModelBase:
        model = ModelBase(formula.inputs, targets, head_of(classes), primitives or formula.expression.primitives)
        model.formula = formula
        return model

    def hold_trees(self, genome: Genome, weights: Outputs) -> None:
        self.genome, self.weights = genome, weights
        self.is_folded = True

    @cached_property
    def formula(self) -> Formula:
        """It holds primitives by name, so that they are priced as one function and keep their own numbers."""
        if not self.primitives:
            return Formula.of_numbers(self.expression, self.inputs)
        return Formula.of_numbers(
            fold(self.trees, self.weights.results, self.inputs, self.primitives, True), self.inputs
        )

    @cached_property
    def expression(self) -> Expression:
        """The formula with numbers for its constants, and with the primitives that have bodies written out."""
        if self.is_folded or any(primitive.body for primitive in self.formula.expression.primitives):
            return fold(self.trees, self.weights.results, self.inputs, self.primitives)
        return self.formula.bound

    @cached_property
    def genome(self) -> Genome:
        return self._as_trees[0]

    @cached_property
    def weights(self) -> Outputs:
        """How the genome's trees make up the results."""
        return self._as_trees[1]

    @cached_property
    def trees(self) -> dict[int, list[Record]]:
        """Those in use, by index."""
        return trees_in_use(self.genome, self.outputs)

    @property
    def in_a_cell(self) -> str | None:
        """How a subclass's several results read in a table, if they can."""
        return None

    def cautions(self) -> Iterator[str]:
        """What a subclass adds to the warnings of a summary."""
        yield from ()

    def extra_fields(self) -> dict[str, Any]:
        """What a subclass adds to the model's JSON, in files and pickles."""
        return {}

    def read_extra_fields(self, entry: dict[str, Any]) -> None:
        """The reverse of `extra_fields`. The entry may come from any file, so it must be checked."""

    @property
    def outputs(self) -> tuple[int, ...]:
        """The trees that enter the results."""
        return self.weights.outputs

    @property
    def coefficients(self) -> Any:
        """A row for each output and a column for each result; None if the outputs are the results."""
        return getattr(self.weights, "coefficients", None)

    @property
    def intercepts(self) -> Any:
        return getattr(self.weights, "intercepts", None)

    @property
    def classes(self) -> Any:
        """A classifier's labels; otherwise None."""
        return self.head.classes if isinstance(self.head, Softmax) else None

    @cached_property
    def size(self) -> int:
        """Nodes in use, each shared tree counted once. A neural tree's root counts too."""
        return sum(map(len, self.trees.values())) + self.is_neural

    @property
    def n_results(self) -> int:
        return len(self.weights.results if self.is_folded else self.formula.expression.roots)

    @cached_property
    def formula_size(self) -> int:
        """Nodes of the text of `to_sympy()`, as SymPy parses and counts it."""
        return counting.formula_size(self.expression, self.inputs)

    @property
    def depth(self) -> int:
        """Edges on the longest path of the deepest tree in use."""
        return max(map(depth_of, self.trees.values()), default=0)

    @property
    def features(self) -> list[str]:
        """The columns that the formula needs."""
        used = {self.inputs.source_of(self.inputs.column_of[index]) for index in self.expression.inputs}
        return [self.inputs.columns[at] for at in sorted(used)]

    def to_text(self, digits: int | None = None) -> str:
        """The formula as plain text, at full precision or rounded to `digits`. Several results take a line each.

        Two classes have one formula: the log odds of the second. What more classes share is named, and written first.
        With `digits`, a sum over many levels is one term, and a table of its values follows.
        """
        if self.is_too_long:
            raise InputError(text.TOO_LONG)
        reading = self.reading if digits is None else self.short_reading
        return "\n\n".join([self._equations(reading, checked_digits(digits)), *text.tables(reading, digits)])

    def __str__(self) -> str:
        return f"<{text.TOO_LONG}>" if self.is_too_long else self.to_text(self.digits)

    @property
    def in_one_line(self) -> str:
        """As it prints, but without the tables of levels."""
        return str(self).partition("\n\n")[0].replace("\n", "; ")

    @property
    def is_too_long(self) -> bool:
        return self.expression.size > text.MAX_WRITTEN_SIZE

    def _equations(self, reading: Reading, digits: int | None) -> str:
        shared, results = text.TextPrinter(reading, digits).equations()
        if self.has_two_classes:
            first, second = map(one_line, self.classes.tolist())
            return f"log(P[{second}]/P[{first}]) = {results[0]}"
        equations = [*shared, *zip(self.result_names, results, strict=True)]
        return results[0] if len(results) == 1 else "\n".join(f"{one_line(name)} = {side}" for name, side in equations)

    @property
    def digits(self) -> int:
        """As many as the predictions need. Terms that cancel need more."""
        fit, power = self.uncertainty, 0.0
        noise: Any = math.nan
        if self.classes is not None:
            noise = _SCORE_NOISE
        elif fit is not None and fit.loss in ("relative", "mixed"):
            noise, power = fit.noise**0.5, 1.0
        elif fit is not None:
            noise = fit.rmse
        elif self.n_results == 1 and self.train_error >= 0:
            noise = math.sqrt(self.train_error)
        return rounding.needed_digits(self._log_odds_or_results, self.inputs, noise, power)

    def graph(self) -> Graph:
        names = self.result_names if self.labels is None else list(map(str, self.labels))
        trees, results = self.trees, self.weights.results
        if self.has_two_classes:
            names, results = [f"log(P[{names[1]}]/P[{names[0]}])"], [self._log_odds]
            trees = trees_in_use(self.genome, [tree for _, tree in self._log_odds[0]])
        has_choice = self.classes is not None and not self.has_two_classes
        return drawing.graph(trees, zip(names, results, strict=True), self.inputs.names, self.primitives, has_choice)

    @cached_property
    def reading(self) -> Reading:
        """What people read: a known formula as it was typed."""
        typed = None if self.is_folded or self.classes is not None else as_typed(self.formula)
        return typed or Reading(self._log_odds_or_results, self.inputs, names_shared=self.classes is not None)

    @cached_property
    def short_reading(self) -> Reading:
        return self.reading.tabulated(self.formula) if any(self.inputs.category_of) else self.reading

    @cached_property
    def _as_trees(self) -> tuple[Genome, Outputs]:
        return self.formula.as_trees(self.primitives)

    @cached_property
    def _log_odds_or_results(self) -> Expression:
        """Of two classes' scores, only the difference means anything."""
        if not self.has_two_classes:
            return self.expression
        first, second = self.expression.roots
        if not self.is_folded and self.expression.nodes[first] == ("number", (), 0):
            return Expression(self.expression, [second])
        return fold(self.trees, [self._log_odds], self.inputs, self.primitives)

    @property
    def _log_odds(self) -> Result:
        (first, first_offset), (second, second_offset) = self.weights.results
        zeros = [at for at, tree in self.trees.items() if tree[0][0] == CONSTANT and not tree[0][5]]
        terms = [*second, *((-weight, tree) for weight, tree in first)]
        return [(weight, tree) for weight, tree in terms if weight and tree not in zeros], second_offset - first_offset

    @property
    def has_two_classes(self) -> bool:
        return self.classes is not None and len(self.classes) == 2

    @property
    def is_neural(self) -> bool:
        if self.coefficients is not None:
            return False
        roots = (tree[0][0] for tree in self.trees.values())
        return self.classes is not None or any(LINEAR_NEURON <= op < PRIMITIVE for op in roots)

    @property
    def labels(self) -> list[Any] | None:
        return None if self.classes is None else self.classes.tolist()

    @property
    def result_names(self) -> list[str]:
        if self.labels is not None:
            return [f"score[{label}]" for label in self.labels]
        count = self.n_results
        return distinct(map(str, self.targets)) if len(self.targets) == count else [f"y{at}" for at in range(count)]


def checked_digits(digits: int | None) -> int | None:
    if digits is not None:
        check_integer("digits", digits, 1)
    return digits
