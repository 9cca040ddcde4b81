"""The built-in functions."""

from pymoo_trees.functions.op import Op

_BUILT_IN = (
    Op("add", lambda m, a, b: a + b, (lambda m, a, b, f: 1.0, lambda m, a, b, f: 1.0), 1.0, is_associative=True),
    Op("mul", lambda m, a, b: a * b, (lambda m, a, b, f: b, lambda m, a, b, f: a), 1.0, is_associative=True),
    Op(
        "pow",
        lambda m, a, b: m.power(a, b),
        (lambda m, a, b, f: b * m.power(a, b - 1), lambda m, a, b, f: f * m.log(m.where(a > 0, a, 1.0))),
        1.5,
    ),
    Op(
        "max",
        lambda m, a, b: m.maximum(a, b),
        (lambda m, a, b, f: m.where(a >= b, 1.0, 0.0), lambda m, a, b, f: m.where(a >= b, 0.0, 1.0)),
        3.0,
        is_associative=True,
    ),
    Op(
        "min",
        lambda m, a, b: m.minimum(a, b),
        (lambda m, a, b, f: m.where(a <= b, 1.0, 0.0), lambda m, a, b, f: m.where(a <= b, 0.0, 1.0)),
        3.0,
        is_associative=True,
    ),
    Op("abs", lambda m, a: abs(a), (lambda m, a, f: m.sign(a),), 3.0),
    Op("exp", lambda m, a: m.exp(a), (lambda m, a, f: f,), 1.25),
    Op("log", lambda m, a: m.log(a), (lambda m, a, f: 1.0 / a,), 1.0),
    Op("sin", lambda m, a: m.sin(a), (lambda m, a, f: m.cos(a),), 3.5),
    Op("cos", lambda m, a: m.cos(a), (lambda m, a, f: -m.sin(a),), 3.5),
    Op("tanh", lambda m, a: m.tanh(a), (lambda m, a, f: 1.0 - f * f,), 3.0),
)
OPS = {op.name: op for op in _BUILT_IN}
