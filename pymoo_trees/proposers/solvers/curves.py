"""Curves in one column: decays, saturations, steps, peaks and waves, their mixtures, and ratios of polynomials."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from itertools import product
from typing import NamedTuple

import numpy as np

from pymoo_trees.proposers.solver_rows import TINY, Rows, regress
from pymoo_trees.proposers.solvers.pursuit import Remainder, unit
from pymoo_trees.proposers.terms import ONE, Factor, Monomial, Sum, Term, applied, plain, raised, spliced


class Family(NamedTuple):
    """Curves of one kind, for a grid of settings. `values` has a row for each, and `write` takes its settings."""

    needs: str
    settings: np.ndarray
    values: np.ndarray
    write: Callable[..., Monomial]


class Curves:
    """A grid finds the settings that a local fit could not reach, such as a frequency or the place of a peak."""

    def __init__(self, rows: Rows, column: int, functions: Collection[str], is_wide: bool = False) -> None:
        self.rows, self.column, self.is_wide = rows, column, is_wide
        values = rows.columns[column]
        families = _families(values, column, is_wide).items() if np.ptp(values) > 1e-140 else ()
        self.families = {
            name: family._replace(values=unit(family.values))
            for name, family in families
            if family.needs in ("sum", *functions) and len(family.settings)
        }

    def added(self, terms: Sum, name: str, knee: float, count: int = 1, slopes: np.ndarray | None = None) -> list[Sum]:
        """`terms` and one more curve of a family, with new coefficients. `slopes` is the Jacobian of `terms`."""
        rows, family, weights = self.rows, self.families[name], self.rows.slopes(self.rows.y, knee)
        known = np.array([rows.product(term.factors) * weights for term in terms]).reshape(-1, len(rows))
        misses = (rows.y - rows.total(terms)) * weights
        remainder = Remainder.of(misses, known if slopes is None else np.vstack([known, slopes]))
        gains, found = remainder.gains(unit(weights)[None], family.values, family.values**2)[0], []
        for _ in range(count):
            monomial = family.write(*family.settings[best := gains.argmax()].tolist())
            values = regress(np.vstack([known, rows.product(monomial) * weights]), rows.y * weights).tolist()
            found.append(tuple(map(Term, values, [*(term.factors for term in terms), monomial])))
            gains[abs(family.values @ family.values[best]) > 0.9] = -1  # its like would end in the same fit
        return found

    def split(self, terms: Sum) -> list[Sum]:
        """`terms` with one decay or peak as two, since a single curve settles between two that overlap."""
        found = []
        for at, term in enumerate(terms):
            if [factor.function for factor in term.factors] == ["exp"]:
                halves = (
                    Term(term.coefficient / 2, (applied("exp", part),)) for part in _apart(*term.factors[0].terms)
                )
                found.append(spliced(terms, at, *halves))
        return found

    def ratios(self, knee: float) -> Iterator[Sum]:
        """Each is solved as ``y*Q = P``, again and again with the last Q divided out (Sanathanan and Koerner)."""
        rows, x = self.rows, self.rows.columns[self.column]
        monomials = [(), *((raised(self.column, power),) for power in (1, 2, 3))]
        powers = x ** np.arange(4)[:, None]
        for n_above, n_below in product(range(1, 5), range(1, 4)):
            if -1 <= n_above - n_below <= 2 and n_above + n_below < len(rows) / 2:
                vectors, below = np.vstack([powers[:n_above], -rows.y * powers[1 : 1 + n_below]]), rows.ones
                for _ in range(5):
                    weights = rows.slopes(rows.y, knee) / below
                    values = regress(vectors * weights, rows.y * weights)
                    below = 1 + values[n_above:] @ powers[1 : 1 + n_below]
                top = applied("sum", *map(Term, values[:n_above].tolist(), monomials))
                yield (plain(top, applied("sum", ONE, *map(Term, values[n_above:].tolist(), monomials[1:]), power=-1)),)


def _apart(exponent: Term) -> list[Term]:
    """Two exponents on either side of this one: a slower and a faster rate, or two narrower peaks."""
    if not (inner := exponent.factors[0].terms):
        return [exponent.scaled(0.6), exponent.scaled(1.4)]
    (shift, x), step = inner, 0.4 * (abs(exponent.coefficient) + TINY) ** -0.5
    centres = (applied("sum", Term(shift.coefficient + side), x, power=2) for side in (-step, step))
    return [Term(1.5 * exponent.coefficient, (centre,)) for centre in centres]


def _families(values: np.ndarray, column: int, is_wide: bool) -> dict[str, Family]:
    x, span, reach = raised(column), float(np.ptp(values)), float(abs(values).max())
    places, widths = np.linspace(values.min(), values.max(), 21)[1:-1], span * np.array([0.02, 0.05, 0.12, 0.3])
    rates = np.geomspace(0.2, 60, 14)
    turns = np.arange(0.25, min(len(np.unique(values)) / 4, 40), 0.2)

    def family(needs: str, curve: Callable, write: Callable[..., Monomial], *grids: np.ndarray) -> Family:
        settings = np.stack(np.meshgrid(*grids), axis=-1).reshape(-1, len(grids))
        return Family(needs, settings, curve(*settings.T[:, :, None]), write)

    def exp(*terms: Term) -> Term:
        return plain(applied("exp", *terms))

    def shifted(by: float, power: int) -> Monomial:
        return (applied("sum", Term(by), plain(x), power=power),)

    def free(factor: Factor, power: float) -> Factor:
        return factor._replace(power=power, is_odd=False, is_free=True)

    common = {
        "power": family(
            "sum",
            lambda power: values**power,
            lambda power: (x._replace(power=power, is_free=True),),
            np.arange(-3.25, 4, 0.5) if values.min() >= 0 else np.zeros(0),
        ),
        "logarithm": family(
            "log",
            lambda _: np.log(values[None]),
            lambda _: (applied("log", plain(x)),),
            np.zeros(int(values.min() > 0)),
        ),
        "decay": family(
            "exp",
            lambda rate: np.exp(rate * values),
            lambda rate: exp(Term(rate, (x,))).factors,
            np.append(-rates, rates[:10]) / span,
        ),
        "saturation": family(
            "sum", lambda half: values / (half + values), lambda half: (x, *shifted(half, -1)), reach / rates
        ),
        "approach": family(
            "exp",
            lambda rate: -np.expm1(rate * values),
            lambda rate: (applied("sum", ONE, exp(Term(rate, (x,))).scaled(-1)),),
            -rates / reach,
        ),
        "step": family(
            "exp",
            lambda place, width: 1 / (1 + np.exp((place - values) / width)),
            lambda place, width: (applied("sum", ONE, exp(Term(place / width), Term(-1 / width, (x,))), power=-1),),
            places[::2],
            np.append(widths, -widths),
        ),
        "peak": family(
            "exp",
            lambda place, width: np.exp(-(((values - place) / width) ** 2)),
            lambda place, width: exp(Term(-1 / width / width, shifted(-place, 2))).factors,
            places,
            widths,
        ),
        "resonance": family(
            "sum",
            lambda place, width: 1 / ((values - place) ** 2 + width**2),
            lambda place, width: (applied("sum", Term(width * width), plain(*shifted(-place, 2)), power=-1),),
            places,
            widths,
        ),
        "wave": family(
            "sin",
            lambda rate, phase: np.sin(rate * values + phase),
            lambda rate, phase: (applied("sin", Term(phase), Term(rate, (x,))),),
            2 * np.pi * turns / span,
            np.pi * (np.arange(4) + 0.1) / 4,
        ),
    }
    if not is_wide:
        return common
    shifts, powers = span * np.geomspace(0.05, 20, 8) - values.min(), np.array([0.5, 1.5, 2.5, 4.0])
    scales = np.quantile(values[values > 0], [0.1, 0.3, 0.5, 0.7, 0.9]) if values.min() >= 0 else np.zeros(0)
    return common | {
        "shifted power": family(
            "pow",
            lambda shift, power: (values + shift) ** power,
            lambda shift, power: (free(shifted(shift, 1)[0], power),),
            shifts,
            np.append(-powers, powers),
        ),
        "activation": family(
            "exp",
            lambda shift, rate: np.exp(rate * (values.min() + shift) / (values + shift)),
            lambda shift, rate: exp(Term(rate * (values.min() + shift), shifted(shift, -1))).factors,
            shifts,
            np.append(-rates[2:], rates[2:]),
        ),
        "levelling": family(
            "tanh",
            lambda rate: np.tanh(rate * values),
            lambda rate: (applied("tanh", Term(rate, (x,))),),
            rates / reach,
        ),
        "cooperation": family(
            "pow",
            lambda half, power: 1 / (1 + (values / half) ** power),
            lambda half, power: (applied("sum", ONE, Term(np.float_power(half, -power), (free(x, power),)), power=-1),),
            scales,
            np.append(-powers, powers),
        ),
        "stretched decay": family(
            "exp",
            lambda scale, power: np.exp(-((values / scale) ** power)),
            lambda scale, power: exp(Term(-np.float_power(scale, -power), (free(x, power),))).factors,
            scales,
            powers,
        ),
        "lopsided step": family(
            "exp",
            lambda place, width: np.exp(-np.exp((place - values) / width)),
            lambda place, width: exp(exp(Term(place / width), Term(-1 / width, (x,))).scaled(-1)).factors,
            places[::2],
            np.append(widths, -widths),
        ),
    }
