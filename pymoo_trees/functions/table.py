"""The built-in functions. Trees, kernels, formula text, units, files and exports all take theirs from here.

Kernels are not compiled again when a `price` or a spelling changes. Truth is 1 and 0, and what depends on a missing
value stays missing.
"""

import operator
from collections.abc import Callable
from functools import partial, reduce
from math import e, log, nan, pi, sqrt, tau
from typing import Any

from pymoo_trees.functions import intervals
from pymoo_trees.functions.op import Op, OpTable, Rule, UnitRule

PURE, SAME, ANY, REFERENCE = UnitRule
_OPPOSITES = {"<": ">=", "<=": ">", ">": "<=", ">=": "<"}
_ONNX_TESTS = {"<": "Less", "<=": "LessOrEqual", ">": "Greater", ">=": "GreaterOrEqual"}


def _spellings(name: str, /, **others: Any) -> dict[str, Any]:
    """The spellings of a function that languages call by its name, but for the `others`. None is for lacking it."""
    usual = {"numexpr": name, "numpy": f"np.{name}", "floats": name, "c": name, "sympy": name, "onnx": name.title()}
    return usual | {"latex": f"\\{name}", "excel": name.upper(), "sql": name.upper()} | others


def _extreme_spellings(name: str, wins: str) -> dict[str, Any]:
    """C's and Python's own functions would hide a NaN, and most databases' a NULL."""
    return _spellings(
        name,
        numexpr=f"{name}imum",
        numpy=f"np.{name}imum",
        floats=f"({{0}} if {{0}} {wins} {{1}} or {{0}} != {{0}} else {{1}})",
        c=f"({{0}} {wins} {{1}} || isnan({{0}}) ? {{0}} : {{1}})",
        sympy=name.title(),
        sql=f"CASE {{0}} {wins} {{1}} WHEN TRUE THEN {{0}} WHEN FALSE THEN {{1}} END",
        sqlite=name.upper(),
        postgres="float8larger" if wins == ">" else "float8smaller",
        mysql="GREATEST" if wins == ">" else "LEAST",
    )


def _arc_spellings(name: str, /, **others: Any) -> dict[str, Any]:
    arc = f"arc{name[1:]}"
    return _spellings(name, numexpr=arc, numpy=f"np.{arc}", latex=f"\\{arc}", onnx=None) | others


def _choice_spellings(left: str, sign: str, right: str, if_true: str, if_false: str) -> dict[str, Any]:
    """Where the comparison is neither true nor false, an operand is missing."""
    test, opposite = f"{left} {sign} {right}", f"{left} {_OPPOSITES[sign]} {right}"
    return {
        "numpy": f"np.where({test}, {if_true}, np.where({opposite}, {if_false}, np.nan))",
        "floats": f"({if_true} if {test} else {if_false} if {opposite} else nan)",
        "c": f"({test} ? {if_true} : {opposite} ? {if_false} : NAN)",
        "excel": f"IF({left}{sign}{right},{if_true},{if_false})",
        "sql": f"CASE {test} WHEN TRUE THEN {if_true} WHEN FALSE THEN {if_false} END".replace(".0", "e0"),
    }


def _comparison_spellings(name: str, sign: str, latex: str) -> dict[str, Any]:
    shown = {"text": f"{{0}} {sign} {{1}}", "latex": f"{{0}} {latex} {{1}}", "sympy": name.title()}
    if sign not in _OPPOSITES:
        return shown

    def onnx(g: Any, a: Any, b: Any) -> Any:
        test, opposite = (g.call(_ONNX_TESTS[each], a, b) for each in (sign, _OPPOSITES[sign]))
        return g.Where(test, 1, g.Where(opposite, 0, nan))

    return shown | _choice_spellings("{0}", sign, "{1}", "1.0", "0.0") | {"onnx": onnx}


def _onnx_atan_spelling(g: Any, a: Any) -> Any:
    """ONNX's runtimes have it only in single precision. One step of Newton's method gives all the digits."""
    rough, slope = g.Double(g.Atan(g.Single(a))), g.Clip(a, -1e300, 1e300)
    sine, cosine = g.Sin(rough), g.Sin(pi / 2 - rough)
    return rough - (sine - slope * cosine) / (cosine + slope * sine)


def _erf_spelling(m: Any, a: Any) -> Any:
    """For the languages that lack it in double precision. A weighted least-squares fit, good to 2 parts in 1e13."""
    series = [-0.8734323388047582, -45.67726659714939, 163.32826315424816, -222.04701928038594, 144.78263550226808]
    series += [-35.743822395139034, -2.717908670541494, -1.455601680360544, 3.681786609837421, 1.2086215965923064]
    series += [-0.5782401402568595, 0.15328582174278235, 1.2031472664198157, 1.2332712393775194, 1.1283791670956895]
    share = 1 - 12 / (m.min(a**2, 36) + 12)
    return m.tanh(a * reduce(lambda total, coefficient: total * share + coefficient, series))


def _choice(m: Any, condition: Any, if_true: Any, if_false: Any) -> Any:
    return m.where(condition > 0.0, if_true, m.where(condition <= 0.0, if_false, nan))


def _flat(m: Any, *arguments: Any) -> float:
    return 0.0


def _shorthand(name: str, value: Rule, *partials: Rule, definition: Rule | None = None, **facts: Any) -> Op:
    return Op(name, value, partials, definition=definition or value, is_shorthand=True, **facts)


def _comparison(name: str, test: Callable[..., Any], **facts: Any) -> Op:
    def value(m: Any, a: Any, b: Any) -> Any:
        return m.where((a <= b) | (a > b), m.where(test(a, b), 1.0, 0.0), nan)

    return Op(name, value, (_flat, _flat), price=2.0, jumps=(0, 1), gives_truth=True, units=(SAME, SAME, PURE), **facts)


def _logic(name: str, arity: int, rule: Rule, **facts: Any) -> Op:
    """The rule's first argument is `where`. As in Python, an operand that cannot matter is not looked at."""
    places = tuple(range(arity))
    return Op(
        name,
        lambda m, *arguments: rule(partial(_choice, m), *arguments),
        (_flat,) * arity,
        price=1.5,
        definition=lambda m, *arguments: rule(m.where, *arguments),
        jumps=places,
        conditions=places,
        gives_truth=True,
        units=(ANY,) * arity + (PURE,),
        **facts,
    )


def _logarithm(name: str, base: float, **facts: Any) -> Op:
    return Op(
        name,
        lambda m, a: getattr(m, name)(a),
        (lambda m, a, f: (1 / log(base)) / a,),
        trend=(1,),
        units=(REFERENCE, PURE),
        **facts,
    )


_BUILT_IN = (
    Op(
        "add",
        lambda m, a, b: a + b,
        (lambda m, a, b, f: 1.0, lambda m, a, b, f: 1.0),
        price=1.0,
        spellings={"sympy": "Add", "onnx": "Add"},
        is_associative=True,
        trend=(1, 1),
        units=(SAME, SAME, SAME),
    ),
    _shorthand(
        "sub",
        lambda m, a, b: a - b,
        lambda m, a, b, f: 1.0,
        lambda m, a, b, f: -1.0,
        price=1.0,
        definition=lambda m, a, b: a + -1 * b,
        trend=(1, -1),
        units=(SAME, SAME, SAME),
    ),
    Op(
        "mul",
        lambda m, a, b: a * b,
        (lambda m, a, b, f: b, lambda m, a, b, f: a),
        price=1.0,
        spellings={"sympy": "Mul", "onnx": "Mul"},
        is_associative=True,
        bounds=intervals.product,
    ),
    _shorthand(
        "div",
        lambda m, a, b: a / b,
        lambda m, a, b, f: 1.0 / b,
        lambda m, a, b, f: -f / b,
        price=2.5,
        definition=lambda m, a, b: a * b**-1,
        bounds=intervals.quotient,
    ),
    _shorthand(
        "aq",  # the analytic quotient
        lambda m, a, b: a / m.sqrt(1.0 + b**2),
        lambda m, a, b, f: 1.0 / m.sqrt(1.0 + b**2),
        lambda m, a, b, f: -f * b / (1.0 + b**2),
        price=3.0,
        units=(SAME, PURE, SAME),
    ),
    Op(
        "max",
        lambda m, a, b: m.maximum(a, b),
        (lambda m, a, b, f: m.where(a >= b, 1.0, 0.0), lambda m, a, b, f: m.where(a >= b, 0.0, 1.0)),
        price=3.0,
        spellings=_extreme_spellings("max", ">"),
        is_associative=True,
        selects=True,
        trend=(1, 1),
        units=(SAME, SAME, SAME),
    ),
    Op(
        "min",
        lambda m, a, b: m.minimum(a, b),
        (lambda m, a, b, f: m.where(a <= b, 1.0, 0.0), lambda m, a, b, f: m.where(a <= b, 0.0, 1.0)),
        price=3.0,
        spellings=_extreme_spellings("min", "<"),
        is_associative=True,
        selects=True,
        trend=(1, 1),
        units=(SAME, SAME, SAME),
    ),
    Op(
        "pow",
        lambda m, a, b: m.pow(a, b),
        (lambda m, a, b, f: b * m.pow(a, b - 1.0), lambda m, a, b, f: f * m.log(m.where(a > 0.0, a, 1.0))),
        price=1.5,
        spellings={"sympy": "Pow", "onnx": "Pow"},
        bounds=intervals.power,
    ),
    _shorthand(
        "neg",
        lambda m, a: -a,
        lambda m, a, f: -1.0,
        price=0.0,
        definition=lambda m, a: -1 * a,
        trend=(-1,),
        bounds=lambda m, a: (-a.high, -a.low, a.gap),
        parity=-1,
        units=(SAME, SAME),
    ),
    Op(
        "abs",
        lambda m, a: abs(a),
        (lambda m, a, f: m.where(a < 0.0, -1.0, 1.0),),
        price=3.0,
        spellings=_spellings("abs", floats="fabs", c="fabs", sympy="Abs", latex=r"\left|{0}\right|"),
        trend=(1,),
        parity=1,
        units=(SAME, SAME),
    ),
    _shorthand(
        "sqrt",
        lambda m, a: m.sqrt(a),
        lambda m, a, f: 0.5 / abs(f),
        price=2.0,
        spellings=_spellings("sqrt", latex=r"\sqrt{{{0}}}", sql="SQRT(CASE WHEN {0} >= 0 THEN {0} END)"),
        definition=lambda m, a: a**0.5,
        trend=(1,),
    ),
    _shorthand(
        "sqrt_abs",
        lambda m, a: m.sqrt(abs(a)),
        lambda m, a, f: m.where(a < 0.0, -0.5, 0.5) / abs(f),
        price=2.0,
        trend=(1,),
        parity=1,
    ),
    _shorthand(
        "square",
        lambda m, a: a * a,
        lambda m, a, f: a + a,
        price=1.0,
        definition=lambda m, a: m.pow(a, 2),
        trend=(1,),
        parity=1,
    ),
    Op("exp", lambda m, a: m.exp(a), (lambda m, a, f: f,), price=1.25, spellings=_spellings("exp"), trend=(1,)),
    _logarithm("log", e, price=1.0, spellings=_spellings("log", excel="LN", sql="LN(CASE WHEN {0} > 0 THEN {0} END)")),
    Op(
        "sin",
        lambda m, a: m.sin(a),
        (lambda m, a, f: m.cos(a),),
        price=3.5,
        spellings=_spellings("sin"),
        bounds=intervals.sine,
        parity=-1,
        period=tau,
    ),
    Op(
        "cos",
        lambda m, a: m.cos(a),
        (lambda m, a, f: -m.sin(a),),
        price=3.5,
        spellings=_spellings("cos", onnx=None),  # many releases of onnxruntime have only the sine in double precision
        definition=lambda m, a: 1 - 2 * m.sin(0.5 * a) ** 2,
        bounds=lambda m, a: intervals.sine(m, a, pi / 2),
        parity=1,
        period=tau,
    ),
    Op(
        "tanh",
        lambda m, a: m.tanh(a),
        (lambda m, a, f: 1.0 - f**2,),
        price=3.0,
        spellings=_spellings("tanh", mysql="(1 - 2/(1 + EXP(2*LEAST({0}, 20))))"),
        trend=(1,),
        parity=-1,
    ),
    _shorthand("sigmoid", lambda m, a: 1.0 / (1.0 + m.exp(-a)), lambda m, a, f: f * (1.0 - f), price=3.0, trend=(1,)),
    _logarithm(
        "log10",
        10,
        price=1.0,
        spellings=_spellings("log10", latex=r"\log_{10}", sympy="codegen.cfunctions.log10", sql=None, onnx=None),
        definition=lambda m, a: m.log(a) / log(10),
    ),
    _logarithm(
        "log2",
        2,
        price=1.0,
        spellings=_spellings(
            "log2", latex=r"\log_{2}", sympy="codegen.cfunctions.log2", excel="LOG({0},2)", sql=None, onnx=None
        ),
        definition=lambda m, a: m.log(a) / log(2),
    ),
    Op(
        "tan",
        lambda m, a: m.tan(a),
        (lambda m, a, f: 1.0 + f**2,),
        price=4.0,
        spellings=_spellings("tan", onnx=lambda g, a: g.Sin(a) / g.cos(a)),
        bounds=intervals.tangent,
        parity=-1,
        period=pi,
    ),
    Op(
        "atan",
        lambda m, a: m.atan(a),
        (lambda m, a, f: 1.0 / (1.0 + a**2),),
        price=3.5,
        spellings=_arc_spellings("atan", onnx=_onnx_atan_spelling),
        trend=(1,),
        parity=-1,
    ),
    Op(
        "atan2",
        lambda m, a, b: m.atan2(a, b),
        (lambda m, a, b, f: b / (a**2 + b**2), lambda m, a, b, f: -a / (a**2 + b**2)),
        price=4.0,
        spellings=_arc_spellings("atan2", latex=None, excel="IF(AND({0}=0,{1}=0),0,ATAN2({1},{0}))"),
        definition=lambda m, a, b: m.where(
            abs(b), m.atan(a / b) + (b < 0) * m.where(a < 0, -pi, pi), m.sign(a) * (pi / 2)
        ),
        bounds=lambda m, a, b: (-pi, pi),
        jumps=(0,),
        units=(SAME, SAME, PURE),
    ),
    Op(
        "asin",
        lambda m, a: m.asin(a),
        (lambda m, a, f: 1.0 / m.sqrt(1.0 - a**2),),
        price=4.0,
        spellings=_arc_spellings("asin", sql="ASIN(CASE WHEN ABS({0}) <= 1 THEN {0} END)"),
        definition=lambda m, a: 2 * m.atan(a / (1 + m.sqrt((1 - a) * (1 + a)))),
        trend=(1,),
        parity=-1,
    ),
    Op(
        "acos",
        lambda m, a: m.acos(a),
        (lambda m, a, f: -1.0 / m.sqrt(1.0 - a**2),),
        price=4.0,
        spellings=_arc_spellings("acos", sql="ACOS(CASE WHEN ABS({0}) <= 1 THEN {0} END)"),
        definition=lambda m, a: pi / 2 - m.asin(a),
        trend=(-1,),
    ),
    Op(
        "sinh",
        lambda m, a: m.sinh(a),
        (lambda m, a, f: m.cosh(a),),
        price=3.5,
        spellings=_spellings("sinh", sql=None, onnx=None),
        definition=lambda m, a: m.tanh(a) * m.cosh(a),
        trend=(1,),
        parity=-1,
    ),
    Op(
        "cosh",
        lambda m, a: m.cosh(a),
        (lambda m, a, f: m.sinh(a),),
        price=3.5,
        spellings=_spellings("cosh", sql=None, onnx=None),
        definition=lambda m, a: 0.5 * (m.exp(a) + m.exp(-a)),
        trend=(1,),
        parity=1,
    ),
    Op(
        "asinh",
        lambda m, a: m.asinh(a),
        (lambda m, a, f: 1.0 / m.sqrt(1.0 + a**2),),
        price=3.5,
        spellings=_arc_spellings("asinh", latex=None, mysql=None),
        definition=lambda m, a: m.where(1e-5 - abs(a), a, m.sign(a) * m.log(abs(a) + m.sqrt(1 + a**2))),
        trend=(1,),
        parity=-1,
    ),
    Op(
        "erf",
        lambda m, a: m.erf(a),
        (lambda m, a, f: (2 / sqrt(pi)) * m.exp(-(a**2)),),
        price=3.5,
        spellings=_spellings(
            "erf", numexpr=None, numpy='np.vectorize(math.erf, "d")({0})', latex=None, sql=None, onnx=None
        ),
        definition=_erf_spelling,
        trend=(1,),
        parity=-1,
    ),
    Op(
        "lgamma",
        lambda m, a: m.lgamma(a),
        (lambda m, a, f: m.digamma(a),),
        price=4.5,
        spellings={
            "latex": r"\ln\Gamma",
            "numpy": 'np.vectorize(lambda a: np.inf if a <= 0 and a % 1 == 0 else math.lgamma(a), "d")({0})',
            "floats": "lgamma",
            "c": "lgamma",
            "sympy": "loggamma",
            "excel": "IF({0}>0,GAMMALN({0}),LN(PI()/ABS(SIN(PI()*MOD({0},1))))-GAMMALN(1-({0})))",
            "duckdb": "LGAMMA(NULLIF({0}, LEAST(FLOOR({0}), 0)))",
        },
        bounds=intervals.log_gamma,
    ),
    Op(
        "sign",
        lambda m, a: m.sign(a),
        (_flat,),
        price=3.0,
        spellings=_spellings("sign", floats=None, c=None, latex=None, sql="(1e0*SIGN({0}))"),
        definition=lambda m, a: (a > 0) - (a < 0),
        trend=(1,),
        parity=-1,
        jumps=(0,),
        units=(ANY, PURE),
    ),
    Op(
        "floor",
        lambda m, a: m.floor(a),
        (_flat,),
        price=3.5,
        spellings=_spellings("floor", floats="(({0})//1)", latex=r"\left\lfloor {0}\right\rfloor", excel="INT"),
        trend=(1,),
        jumps=(0,),
    ),
    Op(
        "mod",  # with the sign of the divisor, as in Python
        lambda m, a, b: a - b * m.floor(a / b),
        (lambda m, a, b, f: 1.0, lambda m, a, b, f: -m.floor(a / b)),
        price=4.0,
        spellings={"sympy": "Mod"},
        definition=lambda m, a, b: a - b * m.floor(a / b),
        bounds=intervals.remainder,
        jumps=(0, 1),
        units=(SAME, SAME, SAME),
    ),
    _comparison("lt", operator.lt, spellings=_comparison_spellings("lt", "<", "<"), trend=(-1, 1)),
    _comparison("le", operator.le, spellings=_comparison_spellings("le", "<=", r"\le"), trend=(-1, 1)),
    _comparison("gt", operator.gt, spellings=_comparison_spellings("gt", ">", ">"), trend=(1, -1)),
    _comparison("ge", operator.ge, spellings=_comparison_spellings("ge", ">=", r"\ge"), trend=(1, -1)),
    _comparison(
        "eq",
        operator.eq,
        spellings=_comparison_spellings("eq", "==", "="),
        definition=lambda m, a, b: (a <= b) * (a >= b),
    ),
    _comparison(
        "ne",
        operator.ne,
        spellings=_comparison_spellings("ne", "!=", r"\ne"),
        definition=lambda m, a, b: 1 - m.eq(a, b),
    ),
    Op(
        "where",
        _choice,
        (_flat, lambda m, c, a, b, f: m.where(c > 0.0, 1.0, 0.0), lambda m, c, a, b, f: m.where(c > 0.0, 0.0, 1.0)),
        price=2.0,
        spellings=_choice_spellings("{0}", ">", "0", "{1}", "{2}")
        | {
            "latex": r"\begin{{cases}} {1} & \text{{if }} {0} \\ {2} & \text{{otherwise}} \end{{cases}}",
            "sympy": "Piecewise",
            "onnx": lambda g, c, a, b: g.Where(g.Greater(c, 0), a, g.Where(g.LessOrEqual(c, 0), b, nan)),
        },
        bounds=intervals.branches,
        jumps=(0,),
        conditions=(0,),
        units=(ANY, SAME, SAME, SAME),
    ),
    _logic(
        "and",
        2,
        lambda where, a, b: where(a, where(b, 1.0, 0.0), 0.0),
        spellings={"text": "{0} and {1}", "latex": r"{0} \land {1}", "sympy": "And"},
        trend=(1, 1),
    ),
    _logic(
        "or",
        2,
        lambda where, a, b: where(a, 1.0, where(b, 1.0, 0.0)),
        spellings={"text": "{0} or {1}", "latex": r"{0} \lor {1}", "sympy": "Or"},
        trend=(1, 1),
    ),
    _logic("not", 1, lambda where, a: where(a, 0.0, 1.0), spellings={"latex": r"\lnot", "sympy": "Not"}, trend=(-1,)),
    _logic(
        "xor",
        2,
        lambda where, a, b: abs(where(a, 1.0, 0.0) - where(b, 1.0, 0.0)),
        spellings={"latex": r"{0} \oplus {1}", "sympy": "Xor"},
    ),
)
OPS = OpTable({op.name: op for op in _BUILT_IN})
COMPARISONS = {op.spellings["text"].split()[1]: op.name for op in _BUILT_IN if op.is_comparison}
"""Their names, by their signs."""

ACTIVATIONS = {
    "linear": _shorthand(
        "linear", lambda m, a: a, lambda m, a, f: 1.0, price=0.0, trend=(1,), bounds=lambda m, a: a, parity=-1
    ),
    "sigmoid": OPS["sigmoid"],
    "tanh": OPS["tanh"],
    "gaussian": _shorthand(
        "gaussian", lambda m, a: m.exp(-0.5 * a**2), lambda m, a, f: -a * f, price=3.0, trend=(-1,), parity=1
    ),
}
"""What each kind of neuron does to the sum of its inputs."""

FUNCTION_SETS = {
    "science": ("add", "sub", "mul", "div", "pow", "square", "sqrt", "exp", "log", "sin", "cos", "tanh", "max", "min"),
    "paper": ("add", "sub", "mul", "aq", "sin", "cos", "abs", "max", "min", "neg"),
    "paper-code": ("add", "sub", "mul", "aq", "sin", "cos", "sqrt_abs", "max", "min", "neg"),
    "logic": ("where", "and", "or", "not", "xor"),
}
