import math
import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pymoo_trees import InputError, Primitive, Tree
from pymoo_trees.trees.algebra import value_of
from pymoo_trees.trees.nodes import MAX_DEPTH
from pymoo_trees.trees.parser import parse_formula

NAMES = ["x", "y", "z"]
x, y, z = POINT = 1.3, 2.1, 0.4
X, Y, Z = (Tree("input", index=i) for i in range(3))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("2*x^2 + 1", 2 * x**2 + 1),
        ("-x^2", -(x**2)),
        ("2^x^z", 2 ** (x**z)),
        ("x - y - z + 3 - (x - 2)", -y - z + 5),
        ("x / y / z * 3", x / y / z * 3),
        ("3 / (x + 1)", 3 / (x + 1)),
        ("1 - x - y", 1 - x - y),
        ("(2*x + 1) * (3*y)", (2 * x + 1) * 3 * y),
        ("x**-1.5 + y**3", x**-1.5 + y**3),
        ("e^(-x/2.2) * sin(pi*z)", math.exp(-x / 2.2) * math.sin(math.pi * z)),
        ("Max(x, y, z) - Min(x, 1) + Abs(-z) + ln(y)", y - 1 + z + math.log(y)),
        ("log10(x*y) + log2(8*z) + log10(100)", math.log10(x * y) + math.log2(8 * z) + 2),
        ("aq(x, y) + sigmoid(-z)", x / math.sqrt(1 + y * y) + 1 / (1 + math.exp(z))),
        ("  1e-3*x\n + .5 + 007", 1e-3 * x + 7.5),
        ("2 × x − y ÷ 4", 2 * x - y / 4),
    ],
)
def test_value(text, expected):
    assert value_of(parse_formula(text, NAMES), POINT) == pytest.approx(expected, rel=1e-14)


def test_numbers_become_weights_and_offsets():
    assert parse_formula("2.5*sin(1.7*x + 3) - 1", NAMES) == Tree(
        "sin", (Tree("input", weight=1.7, offset=3),), weight=2.5, offset=-1
    )
    assert parse_formula("2*x*(3*y)/z^2", NAMES) == Tree("div", (Tree("mul", (X, Y)), Tree("square", (Z,))), weight=6)
    assert parse_formula("x^(1/2)", NAMES) == Tree("sqrt", (X,))
    assert parse_formula("sqrt(16) * 2^3 + 0*x", NAMES) == Tree("constant", offset=32)


def test_a_long_sum_is_balanced():
    tree = parse_formula(" + ".join(["x"] * 1000), NAMES)
    assert tree.depth == 10
    assert value_of(tree, POINT) == pytest.approx(1000 * x)


def test_awkward_names():
    names = ["mass (kg)", "colour=red", "lambda", "größe", "\u00b5", "\u03bc", "pi", "Sepal.Length", "a`b", "sin", "2"]
    typed = ["`mass (kg)`", "`colour=red`", *names[2:8], "`a``b`", "sin", "`2`"]
    assert [parse_formula(text, names) for text in typed] == [Tree("input", index=i) for i in range(len(names))]
    assert parse_formula(unicodedata.normalize("NFD", "größe"), names).index == 3
    assert parse_formula("sin(sin)", names) == Tree("sin", (Tree("input", index=9),))


def test_primitives():
    primitives = [Primitive.parse("cube(a) = a^3"), Primitive.parse("gap(a, b) = abs(a - b)")]
    assert parse_formula("2*gap(x, y) + cube(2)", NAMES, primitives) == Tree("primitive", (X, Y), 1, 2, 8)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("speeed + 1", "Unknown name 'speeed'. Did you mean 'speed'"),
        ("cot(x)", "Unknown function 'cot'"),
        ("np.sin(x)", "Unknown function 'np.sin'. Did you mean 'sin'"),
        ("2 * mass (kg)", r"backticks: `mass \(kg\)`"),
        ("2x", r"2\*x"),
        ("1,5 * x", "decimals"),
        ("x // 2", "Cannot read"),
        ("sin(*x)", "Cannot read"),
        ("(x + 1", "brackets"),
        ("y = x", "cannot hold '='.*without 'y ='"),
        ("__import__('os')", "cannot hold"),
        ("sin(x, x)", "takes 1 argument, not 2"),
        ("x / 0", "not a finite"),
        ("log(-1) + x", r"log\(-1\)"),
        ("9^9^9^9", "not a finite"),
        ("1e999", "too large"),
        (" ", "empty"),
        (3, "must be text"),
        pytest.param("x" * 20_001, "limit is 20,000", id="long"),
        pytest.param("x+" * 1000 + "x", "limit of 1,000", id="many"),
        pytest.param("sin(" * 65 + "x" + ")" * 65, "limit of 64", id="calls"),
        pytest.param("-" * 19_000 + "x", "limit of 64", id="signs"),
        pytest.param("x^" * 900 + "x", "limit of 64", id="powers"),
    ],
)
def test_refusals(text, message):
    with pytest.raises(InputError, match=message):
        parse_formula(text, ["x", "speed", "mass (kg)"])


PIECES = [*"xy+-*/^(),`. 0123e_", "sin(", "max(", "pow(", "1e308", "**", "pi", "lambda", "True", "\0", "é", "\ud800"]


@settings(max_examples=400, derandomize=True, deadline=None, database=None)
@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join) | st.text(max_size=20))
def test_any_text_parses_or_gets_our_error(text):
    try:
        tree = parse_formula(text, NAMES)
    except InputError as error:
        assert str(error).endswith(".")
    else:
        assert tree.depth <= MAX_DEPTH
        assert all(math.isfinite(node.weight) and math.isfinite(node.offset) for node in tree.walk())


def _join(children):
    def operation(left, sign, right):
        return f"{left[0]} {sign} {right[0]}", f"{left[1]} {sign} {right[1]}"

    def wrap(function, inner):
        return f"{function}({inner[0]})", f"{function}({inner[1]})"

    return st.builds(operation, children, st.sampled_from("+-*"), children) | st.builds(
        wrap, st.sampled_from(["", "-", "sin", "1/exp", "tanh"]), children
    )


LEAVES = st.sampled_from([("x", "1.3"), ("y", "2.1"), ("z^2", "0.4**2"), ("2", "2"), ("0.7/x", "0.7/1.3")])


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(st.recursive(LEAVES, _join, max_leaves=8))
def test_agrees_with_python(pair):
    expected = eval(pair[1], vars(math).copy())
    assert value_of(parse_formula(pair[0], NAMES), POINT) == pytest.approx(expected, rel=1e-9, abs=1e-9)
