"""Quick fits of a formula's constants and powers. A search makes thousands, each of a few steps on a few rows."""

from __future__ import annotations

import math
from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg.lapack import dposv

from pymoo_trees.proposers.solver_rows import TINY, Rows, logarithm, regress, sign_of, signed_power
from pymoo_trees.proposers.terms import (
    KINK_COST,
    Factor,
    Group,
    Path,
    Sum,
    Term,
    cost_of,
    has_constants,
    shape_of,
    sums_in,
)

PATIENT_STEPS = 100
_SLOPES = {
    "exp": lambda inner, value: value,
    "log": lambda inner, value: 1 / inner,
    "sin": lambda inner, value: np.cos(inner),
    "cos": lambda inner, value: -np.sin(inner),
    "tanh": lambda inner, value: 1 - value * value,
}


class Slot(NamedTuple):
    """One fitted number: a "coefficient", the logarithm of a term's "size", or the "power" of `factor`."""

    role: str
    function: str = ""  # that is applied to the sum in which a coefficient stands
    factor: Factor | None = None
    changes_sign: bool = False  # whether the factor's base does


class Fit:
    """A formula, fitted by Levenberg and Marquardt's method under the noise of one knee.

    If it `is_open`, parts without constants are followed too, so that `pulls` knows every sum.
    """

    def __init__(self, terms: Sum, rows: Rows, knee: float, steps: int = 15, is_open: bool = False) -> None:
        self.rows, self.knee, self.is_open = rows, knee, is_open
        self.slots: list[Slot] = []
        self.starts: list[float] = []
        self.pulls: dict[Path, np.ndarray] = {}  # the derivative of the evened predictions by each sum
        self.n_products = 0
        self._root = _Sum(Group("sum", terms), self, ())
        self.values = np.array(self.starts)
        self.jacobian = np.zeros((len(self.values), len(rows)))
        self.is_sound = bool(terms) and len(self.values) < len(rows) and self._descend(steps)
        self.misfit = rows.misfit(self.predictions, knee) if self.is_sound else math.inf

    @cached_property
    def terms(self) -> Sum:
        return self.at(self.values, {})

    def at(self, values: np.ndarray, exact: Mapping[int, float]) -> Sum:
        """The formula with other values, of which those in the slots of `exact` are no longer free."""
        return self._root.written(values.tolist(), exact).terms

    @cached_property
    def variance(self) -> float:
        return self.rows.variance(self.residuals, self.knee)

    @property
    def kink_cost(self) -> float:
        """It grows with the rows, since a kink at 0 improves any formula that is not quite right."""
        return KINK_COST + len(self.rows) / 10

    @cached_property
    def cost(self) -> float:
        """Of the structure. A power that needs an absolute value, to make sense of a negative base, costs extra."""
        factors = (f for _, _, terms in sums_in(self.terms) for term in terms for f in term.factors if not f.is_natural)
        discount = self.rows.discounts.get(shape_of(self.terms), 1.0) if self.rows.discounts else 1.0
        n_kinks = sum(sign_of(self.rows.base(f.base)) == 0 for f in factors)
        return discount * cost_of(self.terms) + self.kink_cost * n_kinks

    @cached_property
    def has_spike(self) -> bool:
        """Whether a curve that is added to others matters in only a row or two, so that it merely fits their noise."""
        for term in self.terms if len(self.terms) > 1 and len(self.rows) > 8 else ():
            if any(map(has_constants, term.factors)):
                sizes = abs(self.rows.total((term,)))
                sizes = np.sort([sizes, sizes / (abs(self.rows.y) + TINY)])
                if (sizes[:, -3] < 0.02 * sizes[:, -1]).all():
                    return True
        return False

    @cached_property
    def digits(self) -> np.ndarray:
        """The nats that each number takes, to the precision that the rows support."""
        sizes = np.where([slot.role == "coefficient" for slot in self.slots], self.values, 1.0)
        return 0.5 * np.log(3 + ((self.jacobian * sizes[:, None]) ** 2).sum(axis=1) / self.variance)

    @cached_property
    def length(self) -> float:
        """A description length. Each constant also takes away a row's worth of evidence."""
        if not self.is_sound:
            return math.inf
        n_rows = len(self.rows)
        length = self.misfit + min(1, 0.4 + n_rows / 60) * self.cost + float(self.digits.sum())
        length += len(self.values) ** 2 / (n_rows - len(self.values))
        length += self.rows.surcharge(self.terms)
        return length if length < math.inf else math.inf

    def add_slot(self, slot: Slot, value: float) -> int:
        self.slots.append(slot)
        self.starts.append(value)
        return len(self.slots) - 1

    def _descend(self, steps: int) -> bool:
        rows, knee, target = self.rows, self.knee, self.rows.targets[self.knee]
        trial, least, damping = self.values, math.inf, 1e-5
        for step in range(steps + 1):
            predictions = self._root.forward(trial)
            if step and steps >= PATIENT_STEPS:
                predictions = self._root.forward(trial := self._rescaled(trial))
            rows.meter.spend((3 + self.n_products + len(trial) / 4) * (1 + len(rows) / 600) * (1 + 2 * (not step)))
            residuals = target - rows.evened(predictions, knee)
            if (loss := residuals @ residuals) < least:
                is_settled = (
                    loss > least * (1 - (1e-3 if steps >= PATIENT_STEPS else 0.02) / len(rows)) and damping < 1e-3
                )
                least, damping = loss, damping / 10
                self.values, self.predictions, self.residuals = trial, predictions, residuals
                self._root.backward(rows.slopes(predictions, knee), self.jacobian)
                normal = self.jacobian @ self.jacobian.T
                if not math.isfinite(normal.sum()):
                    return False
                if is_settled or not len(trial):
                    break
                scales = 1 / np.sqrt(normal.diagonal() + TINY)
                normal, gradient = normal * scales * scales[:, None], self.jacobian @ residuals * scales
            elif not step or damping > 100 or loss < least * (1 + 1e-6) or least < 1e-28 * (target @ target):
                break
            else:
                damping = max(20 * damping, 1e-12 if steps >= PATIENT_STEPS else 1e-6)
            normal.flat[:: len(trial) + 1] = 1 + damping + 1e-14
            trial = self.values + dposv(normal, gradient)[1] * scales
        return least < math.inf

    def _rescaled(self, values: np.ndarray) -> np.ndarray:
        """The sizes of the terms, solved for afresh. Steps alone only creep along the curved valley of a mixture."""
        rows, products, values = self.rows, [each for each in self._root.products if each.slot >= 0], values.copy()
        weights = rows.slopes(rows.y, self.knee)
        if products:
            parts = np.array([product.value for product in products])
            ratios = 1 + regress(parts * weights, (rows.y - self._root.value) * weights)
            for product, ratio in zip(products, ratios, strict=True) if ratios.min() > 0 else ():
                values[product.slot] += (
                    math.log(ratio) if product.is_logarithmic else values[product.slot] * (ratio - 1)
                )
        return values


class _Sum:
    def __init__(self, group: Group, fit: Fit, path: Path) -> None:
        self.function, self.path, self.pulls = group.function, path, fit.pulls
        self.products = [_Product(term, fit, (*path, at), group.function) for at, term in enumerate(group.terms)]

    def forward(self, values: np.ndarray) -> np.ndarray:
        inner: Any = self.products[0].forward(values) if self.products else 0.0
        for product in self.products[1:]:
            inner = inner + product.forward(values)
        self.inner, self.value = inner, inner if self.function == "sum" else getattr(np, self.function)(inner)
        return self.value

    def backward(self, pull: np.ndarray, jacobian: np.ndarray) -> None:
        if self.function != "sum":
            pull = pull * _SLOPES[self.function](self.inner, self.value)
        self.pulls[self.path] = pull
        for product in self.products:
            product.backward(pull, jacobian)

    def written(self, values: list[float], exact: Mapping[int, float]) -> Group:
        return Group(self.function, tuple(product.written(values, exact) for product in self.products))


class _Part(NamedTuple):
    """A factor that changes in the fit. A free power turns about the `centre` of its base's logarithm."""

    factor: Factor
    inner: _Sum | None
    slot: int
    centre: float
    sign: int


class _Product:
    """Where powers or rates move, the coefficient is fitted by its logarithm, which keeps the valley straight."""

    def __init__(self, term: Term, fit: Fit, path: Path, function: str) -> None:
        rows, self.term, self.slot = fit.rows, term, -1
        fit.n_products += 1
        moves = [has_constants(f) or (fit.is_open and bool(f.function)) for f in term.factors]
        self.still = tuple(f for f, is_moving in zip(term.factors, moves, strict=True) if not is_moving)
        self.fixed = rows.product(self.still)
        moving = [(at, f) for at, f in enumerate(term.factors) if moves[at]]
        has_powers = any(f.is_free for _, f in moving)
        self.is_logarithmic = has_powers or (term.is_free and any(f.function == "exp" for _, f in moving))
        if self.is_logarithmic:
            self.slot = fit.add_slot(Slot("size"), math.log(abs(term.coefficient) + TINY))
            self.fixed = self.fixed * math.copysign(1, term.coefficient)
        elif term.is_free:
            self.slot = fit.add_slot(Slot("coefficient", function), term.coefficient)
        else:
            self.fixed = self.fixed * term.coefficient
        self.columns = [self._part(f, None, fit) for _, f in moving if not f.function]
        self.groups = [
            self._part(f, _Sum(f.base, fit, (*path, at)), fit) for at, f in moving if isinstance(f.base, Group)
        ]
        if self.is_logarithmic:
            self.span = slice(self.slot, self.slot + 1 + len(self.columns))
            self.logs = np.array([rows.ones, *(rows.logs[part.factor.base] - part.centre for part in self.columns)])
            for part in self.columns:
                if part.factor.is_odd and part.sign < 1:
                    self.fixed = self.fixed * np.sign(rows.base(part.factor.base))

    def _part(self, factor: Factor, inner: _Sum | None, fit: Fit) -> _Part:
        if not factor.is_free:
            return _Part(factor, inner, -1, 0.0, 0)
        if inner is None:
            sign, centre = fit.rows.column_facts[factor.base]  # type: ignore[index]
        else:
            base = inner.forward(np.array(fit.starts))
            sign, centre = sign_of(base), float(logarithm(base).mean())
        fit.starts[self.slot] += factor.power * centre
        return _Part(factor, inner, fit.add_slot(Slot("power", "", factor, not sign), factor.power), centre, sign)

    def forward(self, values: np.ndarray) -> np.ndarray:
        value, self.powers = self.fixed, []
        exponent = values[self.span] @ self.logs if self.is_logarithmic else 0.0
        for factor, inner, slot, centre, _ in self.groups:
            base = inner.forward(values)  # type: ignore[union-attr]
            if slot < 0:
                value = value * signed_power(base, factor.power, factor.is_odd)
                self.powers.append((factor.power, base, None))
            else:
                logs = logarithm(base) - centre
                exponent = exponent + values[slot] * logs
                value = value * np.sign(base) if factor.is_odd else value
                self.powers.append((values[slot], base, logs))
        if self.is_logarithmic:
            self.value = value * np.exp(exponent)
        else:
            self.unit, self.value = value, value * values[self.slot] if self.slot >= 0 else value
        return self.value

    def backward(self, pull: np.ndarray, jacobian: np.ndarray) -> None:
        if self.slot >= 0 and not self.is_logarithmic:
            jacobian[self.slot] = pull * self.unit
        if self.is_logarithmic or self.groups:
            share = pull * self.value
            if self.is_logarithmic:
                jacobian[self.span] = share * self.logs
            for part, (power, base, logs) in zip(self.groups, self.powers, strict=True):
                if logs is not None:
                    jacobian[part.slot] = share * logs
                part.inner.backward(share * power / (base + TINY), jacobian)  # type: ignore[union-attr]

    def written(self, values: list[float], exact: Mapping[int, float]) -> Term:
        coefficient, factors = self.term.coefficient, list(self.still)
        exponent = values[self.slot] if self.is_logarithmic else 0.0
        for factor, inner, slot, centre, sign in (*self.columns, *self.groups):
            base, power, is_odd, _ = factor
            if slot >= 0:
                power = exact.get(slot, values[slot])
                exponent -= power * centre
                if sign and is_odd != (power % 2 == 1):  # where a base keeps its sign, the coefficient can carry it
                    is_odd, coefficient = not is_odd, coefficient * sign
            base = base if inner is None else inner.written(values, exact)
            factors.append(Factor(base, power, is_odd, slot >= 0 and slot not in exact))
        if self.is_logarithmic:
            coefficient = math.copysign(float(np.exp(exponent)), coefficient)
        elif self.slot >= 0:
            coefficient = values[self.slot]
        if self.slot in exact:
            return Term(exact[self.slot], tuple(factors), False)
        return Term(coefficient, tuple(factors), self.slot >= 0)
