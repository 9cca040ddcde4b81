import ctypes
import gc
import re
import shutil
import subprocess
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import sympy
from hypothesis import given, settings
from hypothesis import strategies as st
from model_helpers import (
    check_exports,
    compiled,
    leaf,
    model_of,
    module,
    node,
    random_model,
    random_tree,
    sympy_size,
    sympy_values,
)

import pymoo_trees as pt
from pymoo_trees.formula.inputs import Inputs
from pymoo_trees.trees.nodes import NEURONS

X = np.random.default_rng(0).uniform(-2, 2, (30, 3))
AWKWARD = ["N", "S", "E", "I", "pi", "gamma", "lambda", "a b", "a_b", "mass (kg)", "größe", "t1", "y", "np", "1", ""]
AWKWARD += ['"); exit(1); /*', "*/ ??/", "a\nb", "\\input{x}$%", "`", "<b>a & b</b>", "'''", "温度", "x0", "X0"]
HILL = pt.Primitive.parse("hill(a, k) = a^2/(k^2 + a^2)")

pytestmark = pytest.mark.filterwarnings("ignore:The formula is not finite")


def total(trees):
    return node("linear_neuron", *trees)


def messy_table(names):
    """A number, a number with gaps, and text with gaps. The text gives the first two inputs."""
    kinds = pd.Categorical(['a"\\', None, "nan"] * (len(X) // 3))
    return pd.DataFrame(dict(zip(names, [kinds, np.where(X[:, 1] > 1, np.nan, X[:, 1]), X[:, 2]], strict=True)))


def messy_model(seed, names):
    rng, table = np.random.default_rng(seed), messy_table(names)
    inputs, trees = Inputs.fit(table), list(random_model(seed).genome.trees)
    if seed % 3 == 0:
        trees = [total([random_tree(rng, 2, 0, NEURONS), leaf(3)]) for _ in range(3)]
        return model_of(*trees, inputs=inputs, outputs=range(3), classes=["*/", 'b"', "é"]), table
    trees.append(node("primitive", module(1), leaf(3, offset=3.0)))
    shape = 5, seed % 3
    numbers = {"coefficients": rng.normal(size=shape), "intercepts": rng.normal(size=shape[1])}
    return model_of(*trees, inputs=inputs, outputs=range(5), primitives=[HILL], **numbers), table


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.integers(0, 2**32), st.lists(st.sampled_from(AWKWARD) | st.text(), min_size=3, max_size=3, unique=True))
def test_exports_equal_predict(seed, names):
    check_exports(*messy_model(seed, names))


@pytest.mark.parametrize("seed", range(6))
def test_c_equals_predict(seed, tmp_path):
    check_exports(*messy_model(seed, AWKWARD[16:19]), c_folder=tmp_path)


def test_names_stay_distinct_and_plain(tmp_path):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(5, len(AWKWARD))), columns=AWKWARD)
    tree = total(node("sin", leaf(at, at + 2.0)) for at in range(len(AWKWARD)))
    model = model_of(tree, inputs=Inputs.fit(table))
    check_exports(model, table, c_folder=tmp_path)
    assert model.to_sympy().free_symbols == set(map(sympy.Symbol, AWKWARD))
    assert not {symbol.name for symbol, _ in model.to_steps()} & set(AWKWARD)
    commands = set(re.findall(r"\\([a-zA-Z]+)", model.to_latex()))
    assert commands == {"sin", "left", "right", "mathrm", "text", "backslash", "gamma", "pi", "lambda"}
    assert not re.search(r"(?<!\\)[$%&#]", model.to_latex())


@pytest.mark.parametrize(
    "tree",
    [
        total(leaf(at, 1.5 + at) for at in range(300)),
        total(node("sin", leaf(0, 1.5 + at, 0.25 + at)) for at in range(300)),
    ],
    ids=["inputs", "constants"],
)
def test_wider_than_numexpr_takes(tree):
    rows = np.random.default_rng(0).normal(size=(4, 300))
    check_exports(model_of(tree, inputs=Inputs.fit(rows)), rows)


@pytest.mark.parametrize("name", ["sin", "square"])
def test_deeper_than_numexpr_takes(name):
    trees, expected = [leaf(0, 0.1)], 0.1 * X[:, 0]
    for at in range(5):
        tree = module(at)
        for _ in range(60):
            tree, expected = node(name, tree, weight=0.9, offset=0.1), 0.9 * getattr(np, name)(expected) + 0.1
        trees.append(tree)
    model = model_of(*trees)
    np.testing.assert_allclose(model.predict(X), expected)
    assert model.function()(*X[0]) == pytest.approx(expected[0])
    assert sum(sympy_size(step) - 1 for _, step in model.to_steps()) + 1 == model.formula_size


@pytest.mark.parametrize("text", ["max(sqrt(x), y)", "min(y, log(x))", "1/x", "x**y", "exp(x*y)", "x**2*z", "7"])
def test_exports_agree_where_the_formula_is_undefined(text, tmp_path):
    rows = np.array([[0, 0, 0], [-1, 0.5, 1], [1e300, 2, 1], [-0.0, -1, 1], [2, 3, 4]])
    check_exports(model_of(text), rows, c_folder=tmp_path)


def test_sympy_keeps_a_year_inside_and_every_digit():
    formula = model_of("0.12345678901234568*exp(0.5*(x - 2005))").to_sympy()
    assert sympy_values(formula, {"x": 2007.0}) == pytest.approx(0.12345678901234568 * np.e)
    assert float(re.search(r"0\.123\d+", str(formula))[0]) == 0.12345678901234568


def test_the_formula_is_ordinary_sympy():
    x, y, z = sympy.symbols("x y z")
    model = model_of("2*x*y/z**2 + max(x, 1)*sqrt(y + 3)")
    formula = model.to_sympy()
    assert sympy.simplify(formula - (2 * x * y / z**2 + sympy.Max(x, 1) * sympy.sqrt(y + 3))) == 0
    assert formula.diff(z) == -4 * x * y / z**3 and formula.subs({x: 2, y: 1, z: 1}) == 8
    np.testing.assert_allclose(sympy.lambdify([x, y, z], formula)(*X.T), model.predict(X))


def test_gaps_and_categories_show_in_the_formula():
    table = pd.DataFrame({"age": [1, None, 4], "colour": ["red", "blue", None]})
    model = model_of("2*age + `colour=red`", inputs=Inputs.fit(table))
    assert model.to_text() == "2*fill(age, 2.5) + `colour=red`"
    symbols = sympy.Symbol("age"), sympy.Symbol("colour=red")
    assert sympy.lambdify(symbols, model.to_sympy())(np.array([1, np.nan]), np.array([1, 0])).tolist() == [3, 5]
    assert model.formula_size == sympy_size(model.to_sympy())


def test_steps_keep_the_modules():
    model = model_of("sin(x + y)", node("mul", node("exp", module(0)), node("tanh", module(0))), targets=["flow"])
    assert [f"{name} = {step}" for name, step in model.to_steps()] == ["t1 = sin(x + y)", "flow = exp(t1)*tanh(t1)"]


def test_simplify():
    assert model_of("sin(x)**2 + cos(x)**2 + y").to_sympy(simplify=True) == sympy.Symbol("y") + 1
    year = model_of("exp(0.5*(x - 2005))", inputs=Inputs.fit(pd.DataFrame({"x": [2000, 2010]})))
    assert sympy_values(year.to_sympy(simplify=True), {"x": 2005.0}) == pytest.approx(1)


def test_a_large_formula_is_exported_and_simplify_gives_up():
    model = random_model(3, ("sin", "div", "min", "max"), depth=5)
    formula = model.to_sympy()
    with pytest.warns(UserWarning, match="could not simplify"):
        assert model.to_sympy(simplify=True, time_limit=0.1) == formula
    assert model.formula_size > 200


@pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")
def test_simplify_gives_up_though_time_runs_out_during_garbage_collection(monkeypatch):
    now = [0.0]

    def pass_the_deadline(*_):
        now[0] = 1e9
        (lambda: None)()

    def simplify(formula):
        gc.callbacks.append(pass_the_deadline)
        gc.collect(0)
        gc.callbacks.remove(pass_the_deadline)
        return sympy.trigsimp(formula)

    monkeypatch.setattr("sympy.simplify", simplify)
    monkeypatch.setattr("pymoo_trees.exports.symbolic.time", SimpleNamespace(monotonic=lambda: now[0]))
    with pytest.warns(UserWarning, match="could not simplify"):
        model_of("sin(x)**2 + cos(x)**2").to_sympy(simplify=True)


def test_text_reads_back_and_rounds_only_on_request():
    for seed in range(20):
        model = random_model(seed)
        expected = model.predict(X)
        known = np.abs(expected) < 1e6
        if not re.search("nan|inf", model.to_text()):
            np.testing.assert_allclose(model_of(model.to_text()).predict(X)[known], expected[known], rtol=1e-6)
    assert model_of("1.23456789e-7*x").to_text(3) == "1.23e-07*x"
    assert model_of("1.23456789e-7*x").to_latex() == r"1.23456789 \cdot 10^{-7} \, x"


def test_display_keeps_the_digits_that_a_year_needs():
    model = model_of("(year - 2005.37)**2", inputs=Inputs.fit(pd.DataFrame({"year": [2000, 2010]})))
    assert str(model) == "(year - 2005.37)**2"


def test_latex():
    assert model_of("2*x*y/z**2 - sqrt(abs(x))").to_latex() == r"\frac{2 \, x \, y}{z^{2}} - \sqrt{\left|x\right|}"
    two = model_of("x", "y", outputs=[0, 1], targets=["u", "v_1"])
    assert two.to_latex() == "\\begin{aligned}\nu &= x \\\\\n\\mathrm{v\\_1} &= y\n\\end{aligned}"


@pytest.mark.skipif(not shutil.which("dot"), reason="needs Graphviz")
def test_graphviz_reads_the_drawing():
    inputs = Inputs.named(['a "b" \\N', "&lt;"])
    model = model_of(node("add", leaf(0), leaf(1)), node("mul", module(0), node("sin", module(0))), inputs=inputs)
    svg = subprocess.run(["dot", "-Tsvg"], input=model.to_dot(), text=True, capture_output=True, check=True).stdout
    assert svg.count('class="node"') == 6 and svg.count('class="edge"') == 6
    assert "a &quot;b&quot; \\N" in svg and "&amp;lt;" in svg


def test_the_function_can_be_named(tmp_path):
    model = model_of("max(x, 2)")
    function = compiled(model.to_c("lift"), tmp_path).lift
    function.restype = ctypes.c_double
    assert function(ctypes.c_double(3)) == 3
    with pytest.raises(pt.InputError, match="one word"):
        model.to_python("a(): pass")


@pytest.mark.parametrize("name", ["np", "float", "object", "COLUMNS", "lambda", "_is"])
def test_a_name_that_the_python_program_needs_is_refused(name):
    with pytest.raises(pt.InputError, match="cannot be called"):
        model_of("x + y").to_python(name)


@pytest.mark.parametrize("name", ["double", "pow", "sinf", "strcmp", "main", "NAN", "y1", "size_t"])
def test_a_name_that_c_has_is_refused(name):
    with pytest.raises(pt.InputError, match="cannot be called"):
        model_of("x + y").to_c(name)


@pytest.mark.parametrize("name", ["x", "x_y", "t1", "out", "scores", "k", "results", "strength", "cost"])
def test_a_function_may_be_named_like_one_of_its_variables(name, tmp_path):
    model, program = model_of("max(x, y)", "y", outputs=[0, 1], classes=["a", "b"]), {}
    exec(model.to_python(name), program)
    assert program[name](1.0, 2.0) == "a"
    assert getattr(compiled(model.to_c(name), tmp_path), name)(ctypes.c_double(1), ctypes.c_double(2)) == 0


@pytest.mark.parametrize(
    ("name", "latex"),
    [("alpha", r"\alpha"), ("Omega", r"\Omega"), ("μ", r"\mu"), ("theta0", r"\theta_{0}"), ("Beta", r"\mathrm{Beta}")],
)
def test_greek_names_are_greek_letters_in_latex(name, latex):
    assert model_of(leaf(0), inputs=Inputs.named([name])).to_latex() == latex


@pytest.mark.parametrize("names", [["mass\n(kg)"], ["mass\xa0kg"], ["a\tb", "a b"], ["a\rb", "a\nb"]])
def test_a_printed_formula_parses_back_whatever_the_names(names):
    inputs = Inputs.named(names)
    assert model_of(model_of(leaf(0), inputs=inputs).to_text(), inputs=inputs).features == names[:1]


def test_a_formula_with_a_filled_gap_survives_as_sympy_text():
    table = pd.DataFrame({"a": [1.0, np.nan, 4.0], "b": [1.0, 2.0, 3.0]})
    model = model_of("2*a + 3*b", inputs=Inputs.fit(table))
    parsed = sympy.sympify(str(model.to_sympy()))
    for formula in parsed, model.to_sympy():
        assert [float(formula.subs({"a": a, "b": b})) for a, b in table.to_numpy()] == [5, 11, 17]
        np.testing.assert_array_equal(sympy.lambdify("a, b", formula)(table.a, table.b), [5, 11, 17])
