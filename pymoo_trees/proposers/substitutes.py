"""Plain substitutes for the parts of a formula that a reader would doubt.

A wave claims a cycle, and a high power a law. A search also uses both merely to bend a line, so each stays only if the
rows fit it better than a polynomial or an exponential in its argument. As for a periodogram's peak, the margin
is the logarithm of the number of rows, which is about how many frequencies could have been tried (Scargle 1982).
"""

from __future__ import annotations

import itertools
import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import partial

import numpy as np

from pymoo_trees.formula.candidate import Candidate
from pymoo_trees.formula.expression.dag import Expression
from pymoo_trees.formula.expression.literal import LiteralWriter
from pymoo_trees.formula.formula import Formula
from pymoo_trees.formula.parameters import Parameter
from pymoo_trees.formula.program import Program, input_values
from pymoo_trees.formula.sample import Sample
from pymoo_trees.functions.table import OPS
from pymoo_trees.proposers.pruning import is_affordable, refitted
from pymoo_trees.proposers.settings import PRUNING

_LIMITS = {name: op.at(math.inf) for name, op in OPS.items() if op.parity < 0 and op.trend and not op.jumps}
_LIMITS = {name: limit for name, limit in _LIMITS.items() if 0 < limit < math.inf}
"""Of the smooth steps. One that is flat at all but two rows shows no more than a jump."""

Claim = tuple[str, tuple[int, ...], int]
"""A kind of part, the inputs that it reads, and how many such parts a formula has."""

Shape = Callable[[LiteralWriter, int, list[int]], int]
"""Writes a function of an argument's node and of the nodes of its parameters."""


def made_plain(best: Candidate, sample: Sample, allows: Callable[[Formula], bool], shown: set[Claim]) -> Candidate:
    """The candidate with a substitute for each doubtful part that the rows do not bear out.

    What they do bear out is added to `shown`, and what is there already is not tried again.
    """
    with np.errstate(all="ignore"):
        for _ in range(PRUNING.most_rounds if is_affordable(best.formula, sample) else 0):
            for claim, substitutes in _doubtful_parts(best.formula, sample):
                if claim in shown:
                    continue
                plainer = _as_good(best, filter(allows, substitutes), sample)
                if plainer is not None:
                    best = plainer
                    break
                shown.add(claim)
            else:
                break
    return best


def claims_of(formula: Formula, sample: Sample) -> set[Claim]:
    with np.errstate(all="ignore"):
        return {claim for claim, _ in _doubtful_parts(formula, sample)}


def _as_good(best: Candidate, substitutes: Iterable[Formula], sample: Sample) -> Candidate | None:
    """One that is shorter, or that fits within the margin and is not far longer."""
    margin = math.log(len(sample))
    bar = _misfit(best, sample) + margin
    trials = (refitted(formula, sample) for formula in substitutes)
    near = (trial for trial in trials if trial.length < best.length + 3 * margin)
    as_good = [trial for trial in near if trial.length < best.length or _misfit(trial, sample) < bar]
    return min(as_good, key=lambda trial: trial.length, default=None)


def _misfit(candidate: Candidate, sample: Sample) -> float:
    return sample.observations.code(sample.predictions(candidate.formula)).nats


def _doubtful_parts(formula: Formula, sample: Sample) -> Iterator[tuple[Claim, Iterable[Formula]]]:
    """What each claims, and the formulas that do without it."""
    expression = formula.expression
    for index in _complements(formula, sample):
        yield ("both levels", (index,), 0), [formula.rewritten(partial(_other_level, formula, index))]
    suspects = [at for at in expression.order if expression.nodes[at][0] in ("sin", "cos", "pow", *_LIMITS)]
    values = Program(formula, sample.matrix).node_values(formula.parameters.values) if suspects else {}
    counts: Counter[tuple[str, tuple[int, ...]]] = Counter()
    for at in suspects:
        kind, children, _ = expression.nodes[at]
        arguments = [values[child] for child in children]
        if kind in _LIMITS:
            is_between = abs(values[at]) < PRUNING.saturated * _LIMITS[kind]
            if np.ndim(arguments[0]) and np.sum(is_between) <= 2:
                steps = (_substituted(formula, at, shape, [_LIMITS[kind]]) for shape in (_comparison, _sign))
                yield ("step", (at,), hash(formula.outline)), steps
        elif np.ndim(arguments[0]) and (kind != "pow" or _is_high_power(*arguments)):
            subject = "power" if kind == "pow" else "wave", tuple(Expression(expression, [at]).inputs)
            counts[subject] += 1
            shapes = _shapes(arguments[0], values[at], may_repeat=len(subject[1]) == 1 and kind != "pow")
            yield (*subject, counts[subject]), itertools.starmap(partial(_substituted, formula, at), shapes)


def _is_high_power(base: np.ndarray, exponent: float | np.ndarray) -> bool:
    """Any power of a column far from zero, such as a year, is as good as a straight line."""
    if np.ndim(exponent):
        return False
    is_narrow = np.ptp(base) * PRUNING.narrow_base < abs(base).min()
    size = abs(float(exponent))
    return size > 1 if is_narrow else size >= PRUNING.highest_plain_power


def _shapes(argument: np.ndarray, values: np.ndarray, may_repeat: bool) -> Iterator[tuple[Shape, list[float]]]:
    """Each plain shape, with the constants that bring it nearest to these values. A cubic repeats its argument."""
    centre, spread = argument.mean(), argument.std()
    if not (spread > 0 and np.isfinite(values).all()):
        return
    scaled = (argument - centre) / spread
    level, slope = _polynomial(scaled, values, 1)
    yield _line, [slope / spread, level - slope * centre / spread]
    level, slope, bend = _polynomial(scaled, values, 2)
    if abs(slope) < PRUNING.farthest_vertex * abs(2 * bend):
        vertex = -slope / (2 * bend)
        yield _parabola, [bend / spread**2, -(centre + spread * vertex), level - bend * vertex**2]
    level, slope, bend, twist = _polynomial(scaled, values, 3)
    if may_repeat and abs(bend) < PRUNING.farthest_vertex * abs(3 * twist):
        middle = -bend / (3 * twist)
        rise, height = slope + bend * middle, np.polynomial.polynomial.polyval(middle, [level, slope, bend, twist])
        yield _cubic, [twist / spread**3, -(centre + spread * middle), height, rise / spread]
    if values.min() > 0:
        level, slope = _polynomial(scaled, np.log(values), 1, values / values.max())
        yield _exponential, [slope / spread, level - slope * centre / spread]


def _polynomial(x: np.ndarray, y: np.ndarray, degree: int, weights: np.ndarray | None = None) -> np.ndarray:
    return np.polynomial.polynomial.polyfit(x, y, degree, full=True, w=weights)[0]  # `full` keeps it from warning


def _line(writer: LiteralWriter, argument: int, constants: list[int]) -> int:
    return writer.operation("add", [writer.operation("mul", [constants[0], argument]), constants[1]])


def _parabola(writer: LiteralWriter, argument: int, constants: list[int]) -> int:
    square = writer.operation("pow", [writer.operation("add", [argument, constants[1]]), writer.number(2)])
    return _line(writer, square, [constants[0], constants[2]])


def _cubic(writer: LiteralWriter, argument: int, constants: list[int]) -> int:
    shifted = writer.operation("add", [argument, constants[1]])
    cube = writer.operation("mul", [constants[0], writer.operation("pow", [shifted, writer.number(3)])])
    return writer.operation("add", [cube, _line(writer, shifted, [constants[3], constants[2]])])


def _exponential(writer: LiteralWriter, argument: int, constants: list[int]) -> int:
    return writer.operation("exp", [_line(writer, argument, constants)])


def _sign(writer: LiteralWriter, argument: int, constants: list[int]) -> int:
    return writer.operation("mul", [constants[0], writer.operation("sign", [argument])])


def _comparison(writer: LiteralWriter, argument: int, constants: list[int]) -> int:
    return writer.defined(lambda m, x, height: height * (2 * (x > 0) - 1), [argument, *constants])


def _substituted(formula: Formula, part: int, shape: Shape, constants: list[float]) -> Formula:
    first = len(formula.parameters.constants)

    def swap(writer: LiteralWriter, at: int) -> int | None:
        if at != part:
            return None
        (argument,) = writer.copy(Expression(formula.expression, formula.expression.nodes[at][1][:1]), lambda _: None)
        return shape(writer, argument, [writer.node("parameter", (), first + at) for at in range(len(constants))])

    return formula.rewritten(swap, [(Parameter(""), value) for value in constants])


def _complements(formula: Formula, sample: Sample) -> Iterator[int]:
    """The first indicator of each column of two levels whose second says the same, and is in the formula too."""
    inputs, read = formula.inputs, formula.expression.inputs
    for index in read:
        column = inputs.column_of[index]
        if len(inputs.schema[column].categories) == 2 and index + 1 in read and inputs.column_of[index + 1] == column:
            both = input_values(inputs, sample.matrix, index) + input_values(inputs, sample.matrix, index + 1)
            if both.all():
                yield index


def _other_level(formula: Formula, index: int, writer: LiteralWriter, at: int) -> int | None:
    if formula.expression.nodes[at] != ("input", (), index):
        return None
    other = writer.operation("mul", [writer.number(-1), writer.node("input", (), index + 1)])
    return writer.operation("add", [writer.number(1), other])
