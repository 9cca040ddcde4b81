"""An expression in SymPy, node for node and unevaluated."""

from __future__ import annotations

import inspect
import sys
import time
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from fractions import Fraction
from functools import partial
from operator import attrgetter
from typing import Any

import numpy as np
import sympy
import sympy.codegen.cfunctions
from sympy.functions.elementary.piecewise import ExprCondPair
from sympy.polys.polyerrors import BasePolynomialError
from sympy.printing.str import StrPrinter

from pymoo_trees.exports.text import MAX_WRITTEN_SIZE, cancelled_digits, rounded
from pymoo_trees.formula.columns import distinct
from pymoo_trees.formula.expression.dag import Expression, Node
from pymoo_trees.formula.inputs import Inputs
from pymoo_trees.functions.op import Op
from pymoo_trees.functions.table import OPS

LARGEST_STEP = 120
_SMALL = 12
_LARGEST_SPLIT = 20  # nodes of an argument that SymPy may split into real and imaginary parts, as even printing does


class re(sympy.Function):
    """SymPy's real part, but left standing for a real symbol. Only for NaN is x = re(x) false.

    SymPy's own isnan will not do: it cannot be parsed back, and `simplify` takes it to be true.
    """

    @classmethod
    def eval(cls, argument: Any) -> Any:
        return argument if argument.is_number else None


class Xor(sympy.Xor):
    """SymPy prints its own with ^, which it reads back as a power."""

    func = sympy.Xor  # by which SymPy's logic knows it

    def _sympystr(self, printer: Any) -> str:
        return f"Xor({printer.stringify(self.args, ', ')})"


class Rate(sympy.NumberSymbol):
    """A positive number in an exponent, which SymPy leaves alone as it does pi.

    Given a float, `solve` makes a polynomial of degree 2494 of exp(0.4988*x), and exp(0.5*(year - 2005)) falls apart
    into a factor of 1e-436 and one that overflows.
    """

    is_positive = True
    value: float

    def __new__(cls, value: float) -> Rate:
        rate = sympy.AtomicExpr.__new__(cls)
        rate.value = value
        return rate

    def __getnewargs__(self) -> tuple[float]:
        return (self.value,)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Rate) and other.value == self.value

    def __hash__(self) -> int:
        return hash(self.value)

    def _hashable_content(self) -> tuple[float]:
        return (self.value,)

    def _as_mpf_val(self, precision: int) -> Any:
        return sympy.Float(self.value)._mpf_

    def _sympystr(self, printer: Any) -> str:
        return printer._print(sympy.Float(repr(self.value)))

    _latex = _ccode = _pythoncode = _numpycode = _mpmathcode = _sympyrepr = _pretty = _sympystr


class Symbols(tuple[sympy.Symbol, ...]):
    def __getitem__(self, key: Any) -> Any:
        if not isinstance(key, str):
            return super().__getitem__(key)
        return {symbol.name: symbol for symbol in self}[key]


def real_symbols(inputs: Inputs) -> Symbols:
    return Symbols(sympy.Symbol(name, real=True) for name in inputs.names)


def formulas(expression: Expression, inputs: Inputs, real: bool = False, digits: int | None = None) -> list[sympy.Expr]:
    digits = None if digits is None else digits + cancelled_digits(inputs, expression.inputs)
    leaves = _leaves(expression, inputs, real, digits)
    if real:
        exponents = [children[-1] for kind, children, _ in _nodes(expression) if kind in ("exp", "pow")]
        leaves |= _kept_whole(Expression(expression, exponents), leaves)
    return _convert(expression, leaves, {})[1]


def parsed_size(result: Expression, inputs: Inputs) -> int:
    """The nodes of what SymPy parses from a result's text. That text has stand-ins for the user's names."""
    formula, printer = formulas(result, inputs)[0], _StandIns()
    if any(test.has(sympy.Piecewise) for test in formula.atoms(sympy.Rel)):
        return result.size  # it would try to solve that inequality
    try:
        parsed = sympy.parse_expr(printer.doprint(formula), printer.meanings)
    except (TypeError, ValueError):  # it will not compare what it knows to be no real number
        return result.size
    return sum(1 for _ in sympy.preorder_traversal(parsed))


def rewritings(result: Expression, n_inputs: int) -> tuple[list[sympy.Expr], list[sympy.Symbol]]:
    """Other forms of a result, and their symbols: the inputs, then the parameters. Coefficients count as fractions."""
    symbols = sympy.symbols(f"v:{n_inputs + max(result.parameters, default=0) + 1}", real=True)
    leaves: dict[int, Any] = {}
    arguments: list[int] = []
    for at, (kind, children, value) in zip(result.order, _nodes(result), strict=True):
        if kind == "number":
            leaves[at] = sympy.Rational(repr(float(value)))
        elif kind == "fill":
            leaves[at] = leaves[children[0]]
        elif not children:
            leaves[at] = symbols[int(value) + n_inputs * (kind == "parameter")]
        elif kind not in ("add", "mul"):
            arguments += children[kind == "pow" :]
    leaves |= _kept_whole(Expression(result, arguments), leaves)
    formula, forms = _convert(result, leaves, {})[1][0], []
    for step in sympy.factor, sympy.cancel, sympy.fu, partial(sympy.logcombine, force=True):
        with suppress(BasePolynomialError, TypeError, ValueError):
            forms.append(step(formula.doit()))
    return list(dict.fromkeys(forms)), list(symbols)


def steps(expression: Expression, inputs: Inputs, result_names: Sequence[str]) -> list[tuple[sympy.Symbol, sympy.Expr]]:
    """An assignment for each shared part and each term of a result, then one for each result."""
    nodes, terms = expression.nodes, []
    for root in expression.roots:
        for term in nodes[root][1] if nodes[root][0] == "add" else ():
            kind, children, _ = nodes[term]
            is_scaled = kind == "mul" and len(children) == 2 and nodes[children[0]][0] == "number"
            terms.append(children[1] if is_scaled else term)
    expression, order = expression.in_steps(LARGEST_STEP, terms)
    names = distinct([*inputs.names, *result_names, *(f"t{at + 1}" for at in range(len(order)))], "_")
    symbols = [sympy.Symbol(name) for name in names[len(inputs.names) :]]
    leaves = _leaves(expression, inputs)
    assignments, results = _convert(expression, leaves, dict(zip(order, symbols[len(result_names) :], strict=True)))
    return [*assignments, *zip(symbols, results, strict=False)]


def simplified(
    results: list[sympy.Expr], expression: Expression, inputs: Inputs, time_limit: float
) -> list[sympy.Expr]:
    """SymPy's simplification of each result, where it comes in time, is no larger, and still gives the same values."""
    results, deadline = list(results), time.monotonic() + time_limit
    try:
        if expression.size > MAX_WRITTEN_SIZE:
            raise _OutOfTime
        for at, root in enumerate(expression.roots):
            results[at] = _before(deadline, _simplify, results[at], expression.sizes[root], inputs)
    except _OutOfTime:
        warnings.warn(f"SymPy could not simplify the formula in {time_limit:g} s, so it is unchanged.", stacklevel=3)
    return results


def _incurious(function: type) -> type:
    """It keeps its identities, but never splits its argument into real and imaginary parts to learn what it is.

    That takes exponential time in nested calls, and of symbols that may be complex it learns nothing.
    """
    questions = dict.fromkeys(f"_eval_is_{fact}" for fact in ("real", "finite", "positive", "nonnegative"))
    return type(
        function.__name__, (function,), questions | {"as_real_imag": sympy.Expr.as_real_imag, "__module__": __name__}
    )


tanh, sinh, cosh = map(_incurious, (sympy.tanh, sympy.sinh, sympy.cosh))  # named, so that pickle finds them
_INCURIOUS: dict[Any, Any] = {function.__base__: function for function in (tanh, sinh, cosh)}


class _StandIns(StrPrinter):
    """Terms keep the order that the real names give them, on which SymPy's reading depends."""

    def __init__(self) -> None:
        super().__init__()
        self.meanings: dict[str, Any] = {}

    def _print_Symbol(self, symbol: Any) -> str:
        return self._stand_in(symbol)

    def _print_Function(self, call: Any) -> str:
        if isinstance(call, re):
            return super()._print_Function(call)
        return f"{self._stand_in(_INCURIOUS.get(call.func, call.func))}({self.stringify(call.args, ', ')})"

    def _stand_in(self, meaning: Any) -> str:
        name = f"name{len(self.meanings)}"
        self.meanings[name] = meaning
        return name


def _leaves(expression: Expression, inputs: Inputs, real: bool = False, digits: int | None = None) -> dict[int, Any]:
    leaves = {}
    for at in expression.order:
        kind, _, value = expression.nodes[at]
        if kind == "input":
            leaves[at] = sympy.Symbol(inputs.names[int(value)], real=real or None)
        elif kind == "number":
            value = float(rounded(value, digits))
            is_whole = value % 1 == 0 and abs(value) < 1e9
            leaves[at] = sympy.Integer(int(value)) if is_whole else sympy.Float(repr(value), 17)
    return leaves


def _nodes(expression: Expression) -> list[Node]:
    return [expression.nodes[at] for at in expression.order]


def _kept_whole(part: Expression, leaves: dict[int, Any]) -> dict[int, Any]:
    """Its numbers as small fractions, or else as ones that SymPy does not look into."""
    numbers = {}
    for at in part.order:
        if part.nodes[at][0] == "number" and leaves[at].is_finite:
            value = float(leaves[at])
            simple = Fraction(value).limit_denominator(_SMALL)
            is_small = float(simple) == value and abs(simple.numerator) <= _SMALL
            numbers[at] = sympy.Rational(simple) if is_small else int(np.sign(value)) * Rate(abs(value))
    return numbers


def _convert(expression: Expression, leaves: dict[int, Any], symbols: dict[int, Any]) -> tuple[list[Any], list[Any]]:
    made: dict[int, Any] = {}
    assignments = []
    for at in expression.order:
        kind, children, _ = expression.nodes[at]
        arguments = [made[child] for child in children]
        if at in leaves:
            made[at] = leaves[at]
        elif kind == "fill":
            is_known = sympy.Eq(arguments[0], re(arguments[0]), evaluate=False)
            made[at] = sympy.Piecewise((arguments[0], is_known), (arguments[1], True), evaluate=False)
        else:
            if kind == "pow" and expression.nodes[children[1]][0] == "number":
                exponent = expression.nodes[children[1]][2]
                arguments[1] = sympy.Rational(exponent) if exponent % 1 == 0.5 else arguments[1]
            if kind == "mul":  # a negative `Rate` is a product itself
                arguments = [factor for each in arguments for factor in sympy.Mul.make_args(each)]
            made[at] = _call(OPS[kind], arguments)
            if made[at].func in _INCURIOUS and Expression(expression, children).size > _LARGEST_SPLIT:
                made[at] = _unevaluated(_INCURIOUS[made[at].func], list(made[at].args))
        if at in symbols:
            assignments.append((symbols[at], made[at]))
            made[at] = symbols[at]
    return assignments, [made[root] for root in expression.roots]


def _call(op: Op, arguments: list[Any]) -> sympy.Expr:
    """SymPy keeps truths and numbers apart. Here every node is a number, so a truth is a Piecewise of 1 and 0."""
    spelling = op.spelling("sympy")
    if callable(spelling):
        return spelling(*arguments)
    kind = attrgetter(spelling)(sympy)
    operands = [_as_truth(each) if place in op.conditions else each for place, each in enumerate(arguments)]
    if op.gives_truth:
        return _choice(_logic(kind, operands), sympy.S.One, sympy.S.Zero)
    return _choice(*operands) if op.conditions else _unevaluated(kind, operands)


def _as_truth(number: Any) -> Any:
    if number.is_Piecewise and [pair.expr for pair in number.args] == [1, 0]:
        return number.args[0].cond
    return _logic(sympy.Gt, [number, sympy.S.Zero])


def _logic(kind: Any, operands: list[Any]) -> Any:
    node = sympy.Basic.__new__(Xor if kind is sympy.Xor else kind, *operands)
    if kind in (sympy.And, sympy.Or, sympy.Xor):
        node._argset = frozenset(operands)
    return node


def _choice(condition: Any, if_true: Any, if_false: Any) -> sympy.Expr:
    pairs = (if_true, condition), (if_false, sympy.true)
    return sympy.Basic.__new__(sympy.Piecewise, *(sympy.Basic.__new__(ExprCondPair, *pair) for pair in pairs))


def _unevaluated(kind: Any, arguments: list[Any]) -> sympy.Expr:
    # Even with evaluate=False, SymPy's constructors sort or compare whole arguments, in time that is exponential
    # where parts are shared. This sets just what they would set.
    node = sympy.Expr.__new__(kind, *arguments)
    if kind in (sympy.Add, sympy.Mul, sympy.Pow):
        node.is_commutative = True
    elif kind in (sympy.Max, sympy.Min):
        node._argset = frozenset(arguments)
    else:
        node.nargs = kind.nargs
    hash(node)  # cached now, from the leaves up, so that no later hash recurses
    return node


def _simplify(formula: sympy.Expr, size: int, inputs: Inputs) -> sympy.Expr:
    real = {symbol: sympy.Dummy(real=True) for symbol in sorted(formula.free_symbols, key=str)}
    whole = real | {filled: sympy.Dummy(real=True) for filled in formula.atoms(sympy.Piecewise)}
    try:
        simpler = sympy.simplify(formula.xreplace(whole)).xreplace({dummy: part for part, dummy in whole.items()})
        if sum(1 for _ in sympy.preorder_traversal(simpler)) > size:
            return formula
        bounds = dict(zip(inputs.names, [] if inputs.ranges is None else inputs.ranges, strict=False))
        generator: Any = np.random.default_rng(0)
        points = {symbol: generator.uniform(*bounds.get(symbol.name, (-3, 3)), size=64) for symbol in real}
        with np.errstate(all="ignore"):
            before, after = np.broadcast_arrays(_values(formula, points), _values(simpler, points))
    except Exception:  # SymPy fails in many ways, or leaves our functions
        return formula
    known = np.isfinite(before)
    is_same = np.allclose(after[known], before[known], rtol=1e-9, atol=1e-12 * np.abs(before[known]).max(initial=0))
    return simpler if is_same else formula


def _values(formula: Any, points: dict[sympy.Symbol, np.ndarray]) -> Any:
    """The formula at points with no gaps, in floats and exactly as it stands."""
    if formula.is_Atom:
        return points[formula] if formula.is_Symbol else float(formula)
    if isinstance(formula, sympy.Piecewise):
        return _values(formula.args[0].expr, points)
    op = next(op for op in OPS.values() if op.spelling("sympy") == type(formula).__name__)
    return op.evaluate(*(_values(argument, points) for argument in formula.args))


class _OutOfTime(BaseException):
    """Not an Exception, so that SymPy's own handlers let it through."""


def _before(deadline: float, function: Callable[..., Any], *arguments: Any) -> Any:
    """Call the function, and stop it at the deadline. Unlike a signal, a trace hook works in any thread."""

    def watch(frame: Any, *_: object) -> None:
        # A hook can raise only once, so it waits for a plain function of SymPy's. The garbage collector runs
        # generators and others' callbacks and swallows their exceptions, and __exit__ restores SymPy's settings.
        if time.monotonic() > deadline and frame.f_globals.get("__name__", "").startswith("sympy."):
            code = frame.f_code
            if not code.co_flags & inspect.CO_GENERATOR and not code.co_name.startswith("__"):
                raise _OutOfTime

    previous = sys.gettrace()
    sys.settrace(watch)
    try:
        return function(*arguments)
    finally:
        sys.settrace(previous)
