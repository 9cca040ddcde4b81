import pickle

import pytest
import sympy

from pymoo_trees import InputError, Primitive, Tree
from pymoo_trees.trees.algebra import value_of

a, b = sympy.symbols("a b")


@pytest.mark.parametrize(
    "expression",
    [
        a**2 / (b**2 + a**2),
        sympy.exp(-((a - b) ** 2) / 2) / sympy.sqrt(2 * sympy.pi),
        1 / sympy.sqrt(a * b) - 3 / a,
        sympy.Max(a, b, 1) * sympy.Min(a, 2) + sympy.Abs(sympy.exp(a)),
        sympy.log(a, 10) + a**b + 2**-a + b ** sympy.Rational(1, 3),
        sympy.sin(a) * sympy.cos(b) / sympy.tanh(a),
    ],
    ids=str,
)
def test_the_body_equals_sympys_value(expression):
    primitive = Primitive("f", expression)
    assert primitive.arity == 2
    assert value_of(primitive.body, [1.3, 0.6]) == pytest.approx(float(expression.subs({a: 1.3, b: 0.6})), rel=1e-13)


def test_order_of_arguments():
    assert value_of(Primitive("f", b / a).body, [2, 6]) == 3
    assert Primitive("f", b / a, [b, a]) == Primitive("f", sympy.Lambda((b, a), b / a))
    assert Primitive("f", b / a, ["b", "a"]) == Primitive.parse("f(top, bottom) = top / bottom")


def test_is_plain_data():
    primitive = Primitive.parse("hill(x, k) = x^2 / (k^2 + x^2)")
    copies = pickle.loads(pickle.dumps(primitive)), Primitive.from_tree("hill", 2, primitive.body)
    assert {primitive, *copies} == {primitive}


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Primitive("f", sympy.Function("drag")(a)), "SciPy cannot evaluate drag"),
        (lambda: Primitive("f", "a + 1"), "Primitive.parse"),
        (lambda: Primitive("f", a * sympy.I), "not a finite real"),
        (lambda: Primitive("f", a + b, [a]), "symbol b"),
        (lambda: Primitive("f", sum(sympy.symbols("v:5"))), "from 1 to 4"),
        (lambda: Primitive("f", sum(sympy.sin(k * a) for k in range(30))), "limit of 64"),
        (lambda: Primitive("sin", a), "built in"),
        (lambda: Primitive("my f", a), "one word"),
        (lambda: Primitive.parse("a + 1"), "Write a primitive as"),
        (lambda: Primitive.parse("f(a, a) = a"), "distinct"),
        (lambda: Primitive.parse("f(a) = zeta(a)"), "Unknown function 'zeta'"),
        (lambda: Primitive.from_tree("f", 1, Tree("input", index=1)), "only its arguments"),
        (lambda: Primitive.from_tree("f", 1, Tree("module")), "only its arguments"),
    ],
)
def test_refusals(make, message):
    with pytest.raises(InputError, match=message):
        make()
