"""Formulas for numeric targets."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from pymoo_trees.errors import InputError
from pymoo_trees.kernels.runtime.workspace import HUBER, QUANTILE, SQUARED
from pymoo_trees.models.columns import distinct
from pymoo_trees.models.knowledge import formula_model
from pymoo_trees.models.model import Model
from pymoo_trees.problems.goals import Measure
from pymoo_trees.problems.tabular import TabularProblem
from pymoo_trees.statistics.likelihood import Custom, LossChoice, for_numbers
from pymoo_trees.trees.algebra import affine, constant
from pymoo_trees.trees.genome import Genome, Tree, from_bytes, nodes_of
from pymoo_trees.trees.modular import ModularTrees
from pymoo_trees.trees.nodes import MAX_TREES

_EXACT = 1e-15  # an error below this share of a constant model's is rounding
_ROUND = 1e-6  # how near to a whole or half number a constant of an exact fit counts as that number


class RegressionProblem(TabularProblem):
    """Modular trees whose outputs feed a ridge model, scored by its leave-one-out error.

    Parameters
    ----------
    X, y
        The inputs, as an array or a DataFrame, and one target or a column for each of several.
    objectives
        Of "error", "size", "formula_size", "features", "depth" and functions of a `Model`.
    constraints
        Limits such as ``{"formula_size": 30}``, functions of a `Model` that are feasible at or below 0, or a list.
    loss, quantile
        "squared", "absolute", "huber", "quantile" at the level `quantile`, or a function of ``(y_true, y_pred)``.
        Only the squared loss is left-one-out; the others are measured on the training rows.
    start
        A formula, or several, that the first population holds.
    n_jobs
        Threads, or -1 for one a core. They do not change the result.
    """

    space: ModularTrees
    _node_price = 1.5

    def __init__(
        self,
        X: Any,
        y: Any,
        space: ModularTrees | None = None,
        objectives: Sequence[Measure] = ("error", "formula_size"),
        constraints: Any = None,
        *,
        sample_weight: Any = None,
        loss: LossChoice = "squared",
        quantile: float = 0.5,
        start: str | Sequence[str] | None = None,
        n_jobs: int = 1,
    ) -> None:
        if not isinstance(space, ModularTrees | None):
            raise InputError(f"The space of a regression must be a ModularTrees, not {space!r}.")
        self.y, self._targets = _check_targets(y)
        super().__init__(X, space or ModularTrees(), 1, objectives, constraints, sample_weight, n_jobs)
        targets = self.y.reshape(len(self.y), -1)
        self._centres = np.average(targets, axis=0, weights=self._weights)
        self._spreads = np.sqrt(np.average((targets - self._centres) ** 2, axis=0, weights=self._weights))
        ranges = np.ptp(targets, axis=0)
        is_constant = ranges == 0
        if (ranges[~is_constant] < 1e-100).any():  # its squared errors would underflow
            raise InputError("y varies by less than 1e-100, which is too little to fit. Give it in a smaller unit.")
        self._centres[is_constant], self._spreads[is_constant | (self._spreads == 0)] = targets[0, is_constant], 1.0
        typical = np.median(abs(targets - np.median(targets))) or self._spreads[0]
        if loss in ("absolute", "huber", "quantile"):  # outliers must not set the scale
            self._centres, self._spreads = np.median(targets, axis=0), np.full(len(self._spreads), 1.5 * typical)
        variances = self._spreads**2
        self.loss = for_numbers(loss, self.y, self._weights, quantile)
        self._error_unit = {"absolute": 2 * self._spreads[0], "quantile": self._spreads[0]}.get(
            str(loss), variances.mean()
        )
        self._baseline = self._error_unit
        self._lay_out(
            (targets - self._centres) / self._spreads,
            n_targets=len(variances),
            target_variances=np.pad(variances, (0, MAX_TREES - len(variances))),
            loss={"huber": HUBER, "absolute": QUANTILE, "quantile": QUANTILE}.get(str(loss), SQUARED),
            quantile=quantile if loss == "quantile" else 0.5,
            huber_delta=0.1,
        )
        self._starts: list[Any] = [] if start is None else list(start) if isinstance(start, list | tuple) else [start]
        if self._starts and len(variances) > 1:
            raise InputError(f"A start formula predicts one target, but y has {len(variances)}.")
        self._seeds = [self._seed(model.genome.trees[0]) for model in self._given_models()]
        self._engine.allow({op for seed in self._seeds for op in nodes_of(seed)["op"].tolist()})

    def _negligible_error(self) -> float:
        return _EXACT ** (self.loss.degree / 2) * self._error_unit

    def _model(self, genome: Genome, coefficients: np.ndarray, error: float, train_error: float) -> Model:
        coefficients = coefficients * self._spreads
        coefficients[-1] += self._centres
        if not error:
            coefficients[-1, abs(coefficients[-1]) < _EXACT**0.5 * self._spreads] = 0.0
        return self._new_model(genome, coefficients, targets=self._targets, error=error, train_error=train_error)

    def _finished(self, genome: Genome, model: Model, polish: bool) -> Model:
        """Tuning leaves an exact fit with exponents such as 1 + 1e-8 and offsets such as 1e-12. This rounds them."""
        if model.error or not (polish and self._is_fitted):
            return model
        nodes = nodes_of(genome).copy()
        for numbers in nodes["weight"], nodes["offset"]:
            nearest = np.round(2 * numbers) / 2 + 0.0
            np.copyto(numbers, nearest, where=abs(numbers - nearest) < _ROUND)
        (rounded,) = self._models_on_all_rows([from_bytes(nodes.tobytes())])
        return rounded if rounded and not rounded.error and rounded.formula_size < model.formula_size else model

    def _training_predictions(self, *parts: Any) -> np.ndarray:
        return self._training_results(*parts).reshape(self.y.shape)

    def _training_loss(self, model: Model, genome: Genome) -> float:
        return self.loss.mean(self.y, model.train_predictions, self._weights)

    def _given_models(self) -> list[Model]:
        """The start formulas exactly as they were typed."""
        models = [formula_model(text, self.inputs, self.space.primitives, self._targets[0]) for text in self._starts]
        for text, model in zip(self._starts, models, strict=True):
            plain = Model(model.genome, self.inputs.named(self.inputs.names), outputs=[0], primitives=model.primitives)
            with warnings.catch_warnings(action="ignore"):
                predictions = plain.predict(self.X)
            if not np.isfinite(predictions).all():
                raise InputError(f"The start formula {text!r} is not finite on every training row.")
            model.n_rows, model.predictions = len(self.X), predictions.copy
            model.error = self.loss.mean(self.y, predictions, self._weights)
            model.train_error = float(np.average((self.y - predictions) ** 2, weights=self._weights))
            if not isinstance(self.loss, Custom) and model.error < self._negligible_error():
                model.error = model.train_error = 0.0
        return models

    def _seed(self, formula: Tree) -> Genome:
        """A genome with a tree for each term of the formula, as far as there are trees."""
        n_trees, terms = self.space.n_trees, [self._in_table_units(formula)]
        while len(terms) < (self.space.layer or n_trees) and (sums := [t for t in terms if t.name in ("add", "sub")]):
            terms.remove(sums[0])
            terms += sums[0].children
        gates = [tree < len(terms) or not self.space.gates for tree in range(n_trees)]
        return Genome(terms[:n_trees] + [constant(0)] * (n_trees - len(terms)), gates)

    def _in_table_units(self, tree: Tree) -> Tree:
        if tree.name == "constant" and tree.offset and self._is_fitted:
            return constant(np.nextafter(tree.offset, np.inf))  # tuning would leave a round guess as it is
        if tree.name == "pow" and tree.children[1].name == "constant":
            return replace(tree, children=(self._in_table_units(tree.children[0]), tree.children[1]))
        if tree.name != "input":
            return replace(tree, children=tuple(map(self._in_table_units, tree.children)))
        leaf = affine(Tree("input", index=tree.index), self._table.spreads[tree.index], self._table.centres[tree.index])
        return affine(leaf, tree.weight, tree.offset)


def _check_targets(y: Any) -> tuple[np.ndarray, tuple[str, ...]]:
    try:
        values = np.array(y, float)
    except (TypeError, ValueError) as error:
        raise InputError(f"y must hold numbers: {error}. For labels, use ClassificationProblem.") from None
    if values.ndim not in (1, 2) or (values.ndim == 2 and not 0 < values.shape[1] <= MAX_TREES):
        raise InputError(f"y must be one column of numbers, or up to {MAX_TREES}, not of shape {values.shape}.")
    if len(bad := np.argwhere(~(abs(values) < 1e100))):
        raise InputError(f"y must be finite and below 1e100, but row {bad[0][0]} holds {values[tuple(bad[0])]}.")
    values = values[:, 0] if values.shape[1:] == (1,) else values
    unnamed = ["y"] if values.ndim == 1 else [f"y{at}" for at in range(values.shape[1])]
    names = list(getattr(y, "columns", [getattr(y, "name", None)]))
    return values, tuple(distinct(names if all(isinstance(name, str) and name for name in names) else unnamed))
