"""Of the waves that fit equally well, the one that a person would write.

That has the lowest frequency among its aliases, a positive amplitude, and a phase within half a turn of 0.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from pymoo_trees.formula.expression.dag import Expression
from pymoo_trees.formula.formula import Formula
from pymoo_trees.formula.program import MOST_DENSE, Program
from pymoo_trees.formula.sample import Fitted, Sample
from pymoo_trees.results.inference.proposals import WAVES

_TURN = 2 * np.pi
_IN_STEP = 0.99  # the mean cosine of the difference between two waves that count as one


class _Wave:
    """The angle in a sine or a cosine. Its `phases` and `frequencies` are places among the formula's values."""

    def __init__(self, formula: Formula, angle: int, matrix: np.ndarray) -> None:
        self.angles = Program(replace(formula, expression=Expression(formula.expression, [angle])), matrix)
        self.jacobian = self.angles.jacobian(formula.parameters.values)
        self.rows = {at: column != 0 for at, column in enumerate(self.jacobian.T) if column.any()}
        self.phases = [at for at, rows in self.rows.items() if not np.ptp(self.jacobian[rows, at])]
        self.frequencies = [at for at in self.rows if at not in self.phases]

    def shift(self, values: np.ndarray, phase: int, angle: float) -> None:
        values[phase] += angle / self.angles.jacobian(values)[self.rows[phase].argmax(), phase]

    def advance(self, values: np.ndarray, frequency: int) -> float:
        """How far the angle goes from one row to the next, if the rows lie on a grid."""
        parts = np.unique(values[frequency] * self.jacobian[:, frequency])
        gaps = np.diff(parts)
        gaps = gaps[gaps > 1e-9 * np.ptp(parts)]
        return float(gaps.sum() / np.round(gaps / gaps.min()).sum())

    def keep_in_step(self, old: np.ndarray, new: np.ndarray, frequency: int) -> bool:
        """Whether the `new` frequency gives the same wave in the rows. If so, the phases are moved to suit it."""
        rows = self.rows[frequency]
        phases = [at for at in self.phases if (self.rows[at] & rows).any()]
        for own in [rows & self.rows[at] for at in phases] or [rows]:
            before, after = self.angles.values(old)[own], self.angles.values(new)[own]
            lag = max((np.mean(np.exp(1j * (sign * before - after))) for sign in (1, -1)), key=abs)
            if not abs(lag) > _IN_STEP:
                return False
            if phases:
                self.shift(new, phases.pop(0), float(np.angle(lag)))
        return True


def plainest_waves(fit: Fitted, sample: Sample, is_guessed: np.ndarray) -> Fitted:
    """A value that was guessed keeps its alias and its turn."""
    formula = fit.formula
    nodes = formula.expression.nodes
    angles = dict.fromkeys(nodes[at][1][0] for at in formula.expression.order if nodes[at][0] in WAVES)
    if not angles or len(is_guessed) > MOST_DENSE:
        return fit
    highest_loss = fit.loss * (1 + 2 / len(sample)) + sample.observations.loss(
        sample.observations.stacked.y * (1 + 1e-9)
    )

    def refitted(values: np.ndarray) -> Fitted | None:
        other = sample.fit(formula.at(values))
        return other if other.loss <= highest_loss and other.converged >= fit.converged else None

    waves = [_Wave(formula, angle, sample.matrix) for angle in angles]
    for frequency in sorted({at for wave in waves for at in wave.frequencies if not is_guessed[at]}):
        own = [wave for wave in waves if frequency in wave.frequencies]
        alias = _lowest_alias(formula.parameters.values, fit.formula.parameters.values, own, frequency)
        if alias is not None:
            fit = refitted(alias) or fit
    for wave, phase in [(each, at) for each in waves for at in each.phases if not is_guessed[at]]:
        turns = _nearest_turns(fit.formula.parameters.values, wave, phase)
        rivals = list(filter(None, map(refitted, turns)))
        fit = min(rivals, key=lambda each: np.sum(np.delete(each.formula.parameters.values, phase) < 0), default=fit)
    return fit


def _lowest_alias(first: np.ndarray, values: np.ndarray, waves: list[_Wave], frequency: int) -> np.ndarray | None:
    """None if the constant, which may be a frequency or a period, is plain already or has no alias."""
    advance = min(wave.advance(first, frequency) for wave in waves)
    if advance <= np.pi and values[frequency] > 0:
        return None
    ratio = abs((advance + np.pi) % _TURN - np.pi) / np.float64(advance)
    new = values.copy()
    new[frequency] *= 2
    is_period = np.ptp(waves[0].angles.jacobian(new)[:, frequency]) < 0.5 * np.ptp(waves[0].jacobian[:, frequency])
    new[frequency] = abs(values[frequency]) * (1 / ratio if is_period else ratio)
    return new if all(wave.keep_in_step(values, new, frequency) for wave in waves) else None


def _nearest_turns(values: np.ndarray, wave: _Wave, phase: int) -> Iterator[np.ndarray]:
    """The phase within half a turn of 0, and the opposite one, which the other sign of the amplitude makes equal."""
    turn = _TURN / abs(wave.angles.jacobian(values)[wave.rows[phase].argmax(), phase])
    for offset in 0.0, turn / 2:
        new = values.copy()
        new[phase] = (values[phase] + offset + turn / 2) % turn - turn / 2
        yield new
