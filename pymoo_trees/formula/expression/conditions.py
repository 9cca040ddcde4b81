"""Comparisons, logic and `where` on sums of products. What is settled is computed, and a dead branch goes."""

from __future__ import annotations

import math
from collections.abc import Sequence

from pymoo_trees.formula.expression.fitted import computed
from pymoo_trees.formula.expression.sums import (
    Monomial,
    Sum,
    TermWriter,
    accumulate,
    best_divisor,
    constant,
    is_constant,
    tidied,
)
from pymoo_trees.functions.op import Op
from pymoo_trees.functions.table import COMPARISONS, OPS

_MIRRORED = {name: COMPARISONS[sign.translate(str.maketrans("<>", "><"))] for sign, name in COMPARISONS.items()}
_NEGATED = {"lt": "ge", "ge": "lt", "le": "gt", "gt": "le", "eq": "ne", "ne": "eq"}


class ConditionWriter(TermWriter):
    def __init__(self) -> None:
        super().__init__()
        self.indicators: set[int] = set()
        self._truths: set[Monomial] = set()
        self._arguments: dict[int, list[Sum]] = {}  # of each node that reads conditions
        self._answers: dict[tuple[int, bool, int], Sum] = {}  # what a node is, where a condition holds or fails

    def called(self, kind: str, arguments: Sequence[Sum]) -> Sum:
        node = self.node(kind, tuple(map(self.write, arguments)))
        if OPS[kind].gives_truth:
            self._truths.add(((node, 1.0),))
        if OPS[kind].conditions:
            self._arguments[node] = list(arguments)
        return _lone(node)

    def of_one_truth(self, kind: str, arguments: Sequence[Sum]) -> Sum | None:
        """Any function of a truth alone has two values, and so is a line in it. None if this is no such function."""
        terms = {monomial for argument in arguments for monomial in argument if monomial} if self._truths else set()
        if len(terms) != 1 or not terms <= self._truths or OPS[kind].is_shorthand:
            return None
        truth = terms.pop()
        off = computed(kind, *(argument.get((), 0.0) for argument in arguments))
        on = computed(kind, *(argument.get((), 0.0) + argument.get(truth, 0.0) for argument in arguments))
        result = constant(off)
        accumulate(result, {truth: 1.0}, on - off)
        return result if math.isfinite(on - off) and abs(off) < 1e6 * abs(on or off or 1) else None

    def unscaled(self, value: Sum) -> Sum:
        """A sum of the same sign, whose first term has no coefficient."""
        return tidied(value, abs(value[min(filter(None, value))]))

    def compare(self, op: Op, left: Sum, right: Sum) -> Sum:
        """With the first term on the left, and the threshold on the right."""
        difference = dict(left)
        accumulate(difference, right, -1.0)
        if is_constant(difference):
            return constant(op.at(difference.get((), 0.0), 0.0))
        lead = difference[min(filter(None, difference))]
        terms = {monomial: weight / lead for monomial, weight in difference.items()}
        left = {monomial: weight for monomial, weight in terms.items() if monomial and weight > 0}
        right = {monomial: -weight for monomial, weight in terms.items() if monomial not in left}
        return self.called(op.name if lead > 0 else _MIRRORED[op.name], [left, right])

    def logic(self, op: Op, arguments: Sequence[Sum]) -> Sum:
        truths = [self._condition(argument) for argument in arguments]
        if op.name in ("and", "or") and not is_constant(truths[0]):  # the second counts only if the first allows it
            truths[1] = self._condition(self._given(truths[0], op.name == "and", truths[1]))
        unknown = [truth for truth in truths if not is_constant(truth)]
        if any(truth != unknown[0] for truth in unknown):
            return self.called(op.name, truths)
        outcomes = [op.at(*(truth.get((), 0.0) if is_constant(truth) else x for truth in truths)) for x in (0.0, 1.0)]
        return self._by_outcomes(unknown[0] if unknown else {}, *outcomes)

    def choose(self, condition: Sum, if_true: Sum, if_false: Sum) -> Sum:
        """`where`, with what the two branches share moved outside."""
        condition = self._condition(condition)
        if is_constant(condition):
            return if_true if condition else if_false
        kind, children, _ = self.nodes[self.write(condition)]
        if kind == "not":
            return self.choose(_lone(children[0]), if_false, if_true)
        branches = [self._given(condition, True, if_true), self._given(condition, False, if_false)]
        shared = {monomial: weight for monomial, weight in branches[0].items() if branches[1].get(monomial) == weight}
        if () in branches[0] and () in branches[1]:
            shared[()] = branches[1][()]
        for branch in branches:
            accumulate(branch, shared, -1.0)
        result, divisor = self._choice(condition, *branches)
        accumulate(shared, result, divisor)
        return shared

    def _choice(self, condition: Sum, if_true: Sum, if_false: Sum) -> tuple[Sum, float]:
        if is_constant(if_true) and is_constant(if_false):
            on, off = if_true.get((), 0.0), if_false.get((), 0.0)
            return self._by_outcomes(condition, float(bool(off)), float(bool(on))), on or off
        divisor, _ = best_divisor([*if_true.items(), *if_false.items()])
        return self.called("where", [condition, tidied(if_true, divisor), tidied(if_false, divisor)]), divisor

    def _given(self, condition: Sum, holds: bool, value: Sum) -> Sum:
        """A copy of a value, in which each term that asks the same question again has its answer."""
        result: Sum = {}
        for monomial, weight in value.items():
            is_lone = len(monomial) == 1 and monomial[0][1] == 1
            accumulate(result, self._answered(condition, holds, monomial[0][0]) if is_lone else {monomial: 1.0}, weight)
        return result

    def _answered(self, condition: Sum, holds: bool, node: int) -> Sum:
        if self._is_truth(_lone(node)) and self._condition(_lone(node)) == condition:
            return constant(float(holds))
        key = self.write(condition), holds, node
        if node in self._arguments and key not in self._answers:
            op, old = OPS[self.nodes[node][0]], self._arguments[node]
            new = [
                constant(float(holds))
                if place in op.conditions and each == condition
                else self._given(condition, holds, each)
                for place, each in enumerate(old)
            ]
            if new != old:
                self._answers[key] = self.logic(op, new) if op.gives_truth else self.choose(*new)
        return self._answers.setdefault(key, _lone(node))

    def _condition(self, value: Sum) -> Sum:
        """As a condition: 1, 0, a truth, or a plain input."""
        offset = value.get((), 0.0)
        if is_constant(value):
            return constant(float(offset > 0))
        (monomial, weight), *others = [term for term in value.items() if term[0]]
        if not others and self._is_truth({monomial: 1.0}):
            truth = self._by_outcomes({monomial: 1.0}, float(offset > 0), float(weight + offset > 0))
        else:
            truth = self.compare(OPS["gt"], value, {})
        kind, children, _ = self.nodes[self.write(truth)]
        is_plain = (
            kind == "gt" and self.nodes[children[0]][0] == "input" and self.nodes[children[1]] == ("number", (), 0)
        )
        return _lone(children[0]) if is_plain else truth

    def _by_outcomes(self, condition: Sum, if_false: float, if_true: float) -> Sum:
        """The truth that has these values where the condition fails and where it holds."""
        if if_false == if_true:
            return constant(if_true)
        if if_true:
            return condition if self._is_truth(condition) else self.compare(OPS["gt"], condition, {})
        kind, children, _ = self.nodes[self.write(condition)]
        if kind in _NEGATED:
            return self.called(_NEGATED[kind], list(map(_lone, children)))
        return self._by_outcomes(_lone(children[0]), 0.0, 1.0) if kind == "not" else self.called("not", [condition])

    def _is_truth(self, value: Sum) -> bool:
        node = self.write(value)
        kind = self.nodes[node][0]
        return node in self.indicators or (kind in OPS and OPS[kind].gives_truth)


def _lone(node: int) -> Sum:
    return {((node, 1.0),): 1.0}
