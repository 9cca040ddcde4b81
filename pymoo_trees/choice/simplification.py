"""SymPy's turn at a finished formula, for the identities that folding does not know."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import combinations

import numpy as np

from pymoo_trees.choice.settings import CHOICE
from pymoo_trees.errors import InputError
from pymoo_trees.formula.expression.dag import Expression, Node
from pymoo_trees.formula.formula import Formula, literal
from pymoo_trees.formula.sample import Sample
from pymoo_trees.functions.table import OPS
from pymoo_trees.trees.primitive import NotBuiltIn, tree_from_sympy


def shortened(formula: Formula, sample: Sample, is_exact: bool = False) -> Formula:
    """A formula of fewer nodes that has the same values on the sample, or else this one.

    Parameters stay symbols, unless the fit `is_exact`: only there is it no accident that their values agree. The work
    is bounded by the formula's size, and not by a clock, so the result is always the same.
    """
    if formula.is_given or not _may_shorten(formula, is_exact):
        return formula
    before = sample.predictions(formula)
    tolerance = CHOICE.same_values * (abs(before) + np.std(before))
    for other in sorted(_rewritings(formula, is_exact), key=lambda other: other.expression.size):
        if other.bound.size < formula.bound.size and (abs(sample.predictions(other) - before) <= tolerance).all():
            return other
    return formula


def _may_shorten(formula: Formula, is_exact: bool) -> bool:
    """An identity joins two terms or factors that read one column, or two logarithms.

    It cannot hold for one with a parameter of its own. Most fits to noisy rows stop here, and never import SymPy.
    """
    expression = formula.expression
    nodes = expression.nodes
    is_small = expression.size <= CHOICE.largest_simplified and _n_expanded(expression) <= CHOICE.most_expanded_terms
    if len(expression.roots) > 1 or not is_small or not all(_is_algebraic(nodes[at]) for at in expression.order):
        return False
    uses = Counter(child for at in expression.order for child in nodes[at][1])
    reads: dict[int, set[int]] = {}
    is_free: dict[int, bool] = {}
    for at in expression.order:
        kind, children, _ = nodes[at]
        is_own = kind == "parameter" and uses[at] == 1 and not is_exact
        is_free[at] = is_own or any(is_free[child] for child in children)
        reads[at] = {at} if kind == "input" else {-1} if kind == "log" else set()
        reads[at].update(*(reads[child] for child in children))
        fixed = [reads[child] for child in children if not is_free[child]]
        if kind in ("add", "mul") and any(one & other for one, other in combinations(fixed, 2)):
            return True
    return False


def _is_algebraic(node: Node) -> bool:
    """SymPy has no bound on the time that it spends on conditions and extremes."""
    kind, children, value = node
    if kind == "fill" or not children:
        return math.isfinite(value)
    return kind in OPS and not OPS[kind].jumps and not OPS[kind].selects


def _n_expanded(expression: Expression) -> float:
    """At most so many terms arise in any part, once it is over one denominator and multiplied out."""
    above: dict[int, float] = {}
    below: dict[int, float] = {}
    for at in expression.order:
        kind, children, _ = expression.nodes[at]
        above[at] = below[at] = 1
        if kind in ("add", "mul"):
            below[at] = math.prod(below[child] for child in children)
            shares = (above[child] * below[at] / below[child] for child in children)
            above[at] = sum(shares) if kind == "add" else math.prod(above[child] for child in children)
        elif kind == "pow" and expression.nodes[children[1]][0] == "number":
            power = expression.nodes[children[1]][2]
            if not abs(power) <= CHOICE.highest_simplified_power:
                return math.inf
            sides = [min(side[children[0]], 1e6) ** math.ceil(abs(power)) for side in (above, below)]
            above[at], below[at] = sides if power > 0 else sides[::-1]
    return max(*above.values(), *below.values())


def _rewritings(formula: Formula, is_exact: bool) -> Iterator[Formula]:
    from pymoo_trees.exports import symbolic

    is_bound = is_exact and all(parameter.is_plain for parameter in formula.parameters.constants)
    forms, symbols = symbolic.rewritings(formula.bound if is_bound else formula.expression, len(formula.inputs))
    for form in forms:
        with suppress(InputError, NotBuiltIn):  # SymPy may leave the real numbers, or our functions
            expression = literal(tree_from_sympy(form, symbols), formula.inputs)
            other = Formula(expression, formula.inputs, formula.parameters)
            yield other.rounded() if is_bound else other.simplified()
