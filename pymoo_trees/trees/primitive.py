"""Users' own functions. They need no compiling: one made of built-in functions is a tree, and any other is called."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial, reduce
from itertools import islice
from typing import Any

import numpy as np

from pymoo_trees.errors import InputError, check_integer
from pymoo_trees.functions.callables import Guarded, Lambdified, difference
from pymoo_trees.functions.namespaces import trace
from pymoo_trees.functions.op import Op, Rule, UserKind
from pymoo_trees.functions.table import COMPARISONS, FUNCTION_SETS, OPS
from pymoo_trees.trees import algebra
from pymoo_trees.trees.genome import Tree
from pymoo_trees.trees.nodes import CODES, MAX_ARITY, MAX_BODY_SIZE
from pymoo_trees.trees.parser import parse_formula

_PRICE = 2.0  # nats; that a user brought it is evidence for it
_TAKEN = {*FUNCTION_SETS["science"], *FUNCTION_SETS["paper"], *CODES.keys() - OPS.keys(), "fill"}
_BY_SYMPY_NAME = {str(op.spelling("sympy")).rpartition(".")[2]: name for name, op in OPS.items()}


class NotBuiltIn(Exception):
    pass


class Primitive(Op):
    """A user's function, for the `functions` of a space.

    `expression` is a SymPy expression or ``Lambda``. `arguments` orders an expression's symbols, which are otherwise
    sorted by name. An expression in built-in functions becomes the tree `body`, in which input i stands for argument i.
    Any other is evaluated by SciPy, as `from_callable` would, and has no body.
    """

    body: Tree | None
    function: Callable[..., Any] | None
    derivatives: tuple[Callable[..., Any], ...] | None
    symbolic: Any

    def __init__(self, name: str, expression: Any, arguments: Sequence[Any] | None = None) -> None:
        symbolic = _as_lambda(name, expression, arguments)
        arity = len(symbolic.variables)
        try:
            self._set(name, arity, _body_of(symbolic))
        except NotBuiltIn:
            self._set(name, arity, function=Lambdified(symbolic), symbolic=symbolic)
            try:
                self.evaluate(*np.linspace(0.1, 0.9, 3 * arity).reshape(arity, 3))
            except RuntimeError as error:
                raise InputError(
                    f"SciPy cannot evaluate {symbolic.expr} ({error.__cause__}). Use Primitive.from_callable."
                ) from None

    @classmethod
    def parse(cls, definition: str) -> Primitive:
        """A primitive from text such as ``"hill(x, k) = x^2 / (k^2 + x^2)"``."""
        match = re.fullmatch(r"\s*+(\w++)\s*+\(([^()]*+)\)\s*+=(.*)", str(definition), re.DOTALL)
        names = [name.strip() for name in match[2].split(",")] if match else []
        if not match or not all(name.isidentifier() for name in names):
            raise InputError(f"Write a primitive as 'name(a, b) = formula', not {str(definition)[:80]!r}.")
        _check_distinct(names)
        return cls.from_tree(match[1], len(names), parse_formula(match[3], names))

    @classmethod
    def from_tree(cls, name: str, arity: int, body: Tree) -> Primitive:
        """A primitive from its three attributes, which are checked."""
        primitive = cls.__new__(cls)
        primitive._set(name, arity, body)
        return primitive

    @classmethod
    def from_callable(
        cls,
        name: str,
        function: Callable[..., Any],
        arity: int = 1,
        derivatives: Any = None,
        sympy: Any = None,
    ) -> Primitive:
        """Any Python function of `arity` arrays that returns an array, with NaN where it has no value.

        `derivatives` has a function of the same arguments for each of them; without it, differences are taken. `sympy`
        is the same function as a SymPy expression, ``Lambda`` or function, for the exports.
        """
        check_integer(f"The number of arguments of {name}", arity, 1, MAX_ARITY)
        if not callable(function):
            raise InputError(f"The primitive {name} needs a function, not {type(function).__name__}.")
        if derivatives is not None:
            derivatives = tuple(derivatives) if isinstance(derivatives, list | tuple) else (derivatives,)
            if len(derivatives) != arity or not all(map(callable, derivatives)):
                raise InputError(f"derivatives must be {arity} functions, one for each argument of {name}.")
        symbolic = None if sympy is None else _as_lambda(name, sympy, None, arity)
        if symbolic is not None and len(symbolic.variables) != arity:
            raise InputError(f"{name} has {arity} arguments, and its SymPy form has {len(symbolic.variables)}.")
        primitive = cls.__new__(cls)
        primitive._set(name, arity, None, function, derivatives, symbolic)
        return primitive

    @property
    def kind(self) -> str:
        kind = UserKind(self.name)
        kind.op = self
        return kind

    def _set(
        self,
        name: str,
        arity: int,
        body: Tree | None = None,
        function: Any = None,
        derivatives: Any = None,
        symbolic: Any = None,
    ) -> None:
        if not (isinstance(name, str) and name.isidentifier()):
            raise InputError(f"A primitive's name must be one word of letters, digits and underscores, not {name!r}.")
        if name in _TAKEN:
            raise InputError(f"{name!r} is built in; give the primitive another name.")
        check_integer(f"The number of arguments of {name}", arity, 1, MAX_ARITY)
        value: Rule
        definition = None
        if body is None:
            value = Guarded(name, function, arity)
            with suppress(NotBuiltIn, InputError):
                definition = None if symbolic is None else partial(_written_out, _body_of(symbolic))
        else:
            _check_body(name, arity, body)
            definition = partial(_written_out, body)
            value = partial(_traced_value, definition)
        partials = [difference(value, place) for place in range(arity)]
        if derivatives:
            partials = [Guarded(f"{name}, in its derivative,", each, arity) for each in derivatives]
        spellings = {"sympy": symbolic or partial(_implemented, name, self.evaluate)}
        Op.__init__(self, name, value, tuple(partials), _PRICE, spellings, definition)
        vars(self).update(body=body, function=function, derivatives=derivatives, symbolic=symbolic)

    def __getstate__(self) -> dict[str, Any]:
        keys = ("body",) if self.body else ("function", "derivatives", "symbolic")
        return {key: getattr(self, key) for key in ("name", "arity", *keys)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._set(**state)

    def __deepcopy__(self, memo: dict[int, object]) -> Primitive:
        return self

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Primitive) and self.__getstate__() == other.__getstate__()

    def __hash__(self) -> int:
        return hash((self.name, self.arity))

    def __repr__(self) -> str:
        return f"Primitive(name={self.name!r}, arity={self.arity})"


def checked_primitives(primitives: Any) -> tuple[Primitive, ...]:
    if not (isinstance(primitives, list | tuple) and all(isinstance(each, Primitive) for each in primitives)):
        raise InputError(f"primitives must be a list of Primitive objects, not {primitives!r}.")
    return tuple(primitives)


def _check_body(name: str, arity: int, body: Tree) -> None:
    if body.size > MAX_BODY_SIZE:
        raise _too_large(name)
    for node in body.walk():
        is_argument = node.name == "input" and 0 <= node.index < arity
        if not (is_argument or node.name == "constant" or node.name in OPS):
            raise InputError(f"The primitive {name} may hold only its arguments, numbers and built-in functions.")
        if not (math.isfinite(node.weight) and math.isfinite(node.offset)):
            raise InputError(f"The primitive {name} holds a number that is not finite.")


def _written_out(tree: Tree, m: Any, *arguments: Any) -> Any:
    if tree.name == "constant":
        return tree.offset
    children = [_written_out(child, m, *arguments) for child in tree.children]
    value = m.call(tree.name, *children) if children else arguments[tree.index]
    value = value if tree.weight == 1 else tree.weight * value
    return value + tree.offset if tree.offset else value


def _traced_value(definition: Callable[..., Any], m: Any, *arguments: Any) -> Any:
    return trace(definition, lambda kind, *operands: OPS[kind].evaluate(*operands), np.float64, *arguments)


def _implemented(name: str, function: Callable[..., Any], *arguments: Any) -> Any:
    """A SymPy function with nothing but a name, which `lambdify` can still evaluate."""
    import sympy

    return sympy.Function(name, _imp_=staticmethod(function))(*arguments)


def _as_lambda(name: str, expression: Any, arguments: Sequence[Any] | None, arity: int = 1) -> Any:
    import sympy  # slow to import, and loading a saved model does not need it

    if isinstance(expression, sympy.FunctionClass):
        arguments = sympy.symbols(f"a:{arity}")
        expression = expression(*arguments)
    if isinstance(expression, sympy.Lambda):
        expression, arguments = expression.expr, expression.variables if arguments is None else arguments
    if not isinstance(expression, sympy.Expr | sympy.logic.boolalg.Boolean):
        raise InputError(
            f"A primitive needs a SymPy expression, not {type(expression).__name__}. For text, use "
            'Primitive.parse("name(a, b) = formula"), and for a Python function, Primitive.from_callable.'
        )
    # A number takes two SymPy nodes and none of ours, hence the margin.
    if len(list(islice(sympy.preorder_traversal(expression), 8 * MAX_BODY_SIZE))) == 8 * MAX_BODY_SIZE:
        raise _too_large(name)
    symbols = {str(symbol): symbol for symbol in expression.free_symbols}
    names = sorted(map(str, expression.free_symbols)) if arguments is None else list(map(str, arguments))
    _check_distinct(names)
    if strays := sorted(symbols.keys() - names):
        raise InputError(f"The symbol {strays[0]} is not among the arguments: {', '.join(names)}.")
    return sympy.Lambda(tuple(symbols.get(each, sympy.Symbol(each)) for each in names), expression)


def _body_of(symbolic: Any) -> Tree:
    return tree_from_sympy(symbolic.expr, symbolic.variables)


def tree_from_sympy(expression: Any, symbols: Sequence[Any]) -> Tree:
    import sympy

    def convert(parts: Sequence[Any]) -> list[Tree]:
        return [tree_from_sympy(part, symbols) for part in parts]

    if expression.is_Symbol:
        return Tree("input", index=symbols.index(expression))
    if expression.is_number:
        if not expression.is_real:
            raise InputError(f"A primitive cannot hold {expression}, which is not a finite real number.")
        return algebra.constant(float(expression))
    if expression.is_Add:
        return algebra.total(convert(expression.args))
    if expression.is_Mul or expression.is_Pow:
        parts = sympy.Mul.make_args(expression)
        divisors = [part for part in parts if part.is_Pow and part.exp.is_number and part.exp.is_negative]
        if expression.is_Pow and not divisors:
            return algebra.power(*convert(expression.args))
        factors = convert([part for part in parts if part not in divisors])
        return algebra.product(factors, [algebra.power(*convert([part.base, -part.exp])) for part in divisors])
    if isinstance(expression, sympy.re):  # SymPy writes Abs(exp(x)) as exp(re(x))
        return tree_from_sympy(expression.args[0], symbols)
    if expression.is_Piecewise:
        (value, condition), *rest = expression.args
        if not rest:
            raise NotBuiltIn  # it has no value where the last condition fails
        return algebra.call("where", convert([condition, value, sympy.Piecewise(*rest)]))
    name = COMPARISONS[expression.rel_op] if expression.is_Relational else _BY_SYMPY_NAME.get(type(expression).__name__)
    if name is None or isinstance(expression, sympy.core.function.AppliedUndef):
        raise NotBuiltIn
    arguments = convert(expression.args)
    if len(arguments) > OPS[name].arity:
        return reduce(lambda left, right: algebra.call(name, [left, right]), arguments)
    return algebra.call(name, arguments)


def _check_distinct(names: list[str]) -> None:
    if len(set(names)) < len(names):
        raise InputError(f"A primitive's arguments need distinct names, not {', '.join(names[:10])}.")


def _too_large(name: str) -> InputError:
    return InputError(f"The primitive {name} is past the limit of {MAX_BODY_SIZE} nodes.")
