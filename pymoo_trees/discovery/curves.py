"""Curves in one column: decays, saturations, steps, peaks and waves, their mixtures, and ratios of polynomials."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from itertools import product
from typing import NamedTuple

import numpy as np

from pymoo_trees.discovery.pursuit import Remainder, regress, unit
from pymoo_trees.discovery.solver_rows import Rows
from pymoo_trees.discovery.terms import ONE, Monomial, Sum, Term, applied, plain, raised


class Family(NamedTuple):
    """Curves of one kind, for a grid of settings. `values` has a row for each, and `write` takes its settings."""

    needs: str
    settings: np.ndarray
    values: np.ndarray
    write: Callable[..., Monomial]


class Curves:
    """A grid finds the settings that a local fit could not reach, such as a frequency or the place of a peak."""

    def __init__(self, rows: Rows, column: int, functions: Collection[str]) -> None:
        self.rows, self.column = rows, column
        families = _families(rows.columns[column], column).items()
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


def _families(values: np.ndarray, column: int) -> dict[str, Family]:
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

    return {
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
