"""Users' Python functions, and the SymPy functions that SciPy evaluates."""

import pickle
import signal

import numpy as np
import pandas as pd
import pytest
import sympy
from kernel_helpers import kernel_outputs
from model_helpers import model_of
from scipy import special

import pymoo_trees as pt
from pymoo_trees.trees.parser import parse_formula

RNG = np.random.default_rng(0)
X = pd.DataFrame({"p": RNG.uniform(1, 3, 300), "r": RNG.uniform(0, 8, 300)})
Y = 2.5 * X.p * special.j0(1.3 * X.r)
J0 = pt.Primitive.from_callable("j0", special.j0)
a, b = sympy.symbols("a b")


def regressor(primitive, **options):
    space = pt.ModularTrees(functions=["add", "mul", primitive])
    return pt.ModularTreeRegressor(**{"space": space, "n_gen": 15, "random_state": 0, **options})


def calling(primitive, text):
    return model_of(parse_formula(text, "xyz", [primitive]), primitives=[primitive])


@pytest.fixture(scope="module")
def fitted():
    return regressor(J0).fit(X, Y)


def test_constants_inside_a_callable_are_found(fitted):
    model = fitted.model_
    np.testing.assert_allclose(model.predict(2 * X), 5 * X.p * special.j0(2.6 * X.r), atol=1e-9)
    assert model.formula_size == 7 and "j0(" in model.to_text() and r"\operatorname{j0}" in model.to_latex()
    assert model.function()(2.0, 3.0) == pytest.approx(5 * special.j0(3.9))
    np.testing.assert_allclose(model.function()(X.p, X.r.to_numpy()), Y)
    np.testing.assert_allclose(sympy.lambdify(sympy.symbols("p r"), model.to_sympy())(X.p, X.r), Y)


def test_a_primitive_with_a_body_is_pruned_by_name_and_keeps_its_numbers(tmp_path):
    drag = pt.Primitive.parse("drag(v) = 1/(1.37 + v^2)")
    model = regressor(drag).fit(X, 2 * X.p / (1.37 + X.r**2) + RNG.normal(0, 0.01, len(X))).model_
    model.save(tmp_path / "model.json")
    for each in model, pt.load(tmp_path / "model.json"):
        assert each.formula.expression.primitives == (drag,) and len(each.constants) <= 2
        assert "drag" not in each.to_text() and each.to_python()
        np.testing.assert_allclose(each.predict(X), 2 * X.p / (1.37 + X.r**2), atol=0.01)


def test_threads_and_checkpoints_change_nothing(tmp_path):
    noisy, local = Y + RNG.normal(0, 0.3, len(Y)), pt.Primitive.from_callable("j0", lambda r: special.j0(r))
    whole = regressor(local, n_gen=6).fit(X, noisy)
    regressor(local, n_gen=3, checkpoint=tmp_path / "search").fit(X, noisy)
    resumed = regressor(local, n_gen=6, checkpoint=tmp_path / "search", n_jobs=2).fit(X, noisy)
    assert [model.to_text() for model in resumed.front_] == [model.to_text() for model in whole.front_]


def test_a_file_holds_only_the_name(fitted, tmp_path):
    fitted.front_.save(path := tmp_path / "front.json")
    assert "scipy" not in path.read_text()
    with pytest.raises(pt.InputError, match=r"Python function 'j0'.*primitives="):
        pt.load(path)
    for loaded in pt.load(path, primitives=[J0]), pickle.loads(pickle.dumps(fitted)).front_:
        assert [model.to_text() for model in loaded] == [model.to_text() for model in fitted.front_]
        np.testing.assert_array_equal(loaded[-1].predict(X), fitted.front_[-1].predict(X))


@pytest.mark.parametrize("export", ["to_python", "to_c", "to_sql", "to_excel", "to_onnx"])
def test_an_export_takes_the_sympy_form_or_says_that_it_cannot(export):
    with pytest.raises(pt.InputError, match="j0 cannot be written in"):
        getattr(calling(J0, "2*j0(x)"), export)()
    soft = pt.Primitive.from_callable("soft", lambda u: np.logaddexp(0, u), sympy=sympy.log(1 + sympy.exp(a)))
    assert "exp(" in str(getattr(calling(soft, "soft(x)"), export)()).lower() or export == "to_onnx"


def test_a_sympy_function_that_scipy_evaluates():
    bessel = pt.Primitive("bessel", b * sympy.besselj(1, a))
    model = calling(pickle.loads(pickle.dumps(bessel)), "bessel(x, 2*y)")
    assert model.predict([[1.5, 2.0, 0.0]]) == pytest.approx(4 * special.j1(1.5))
    assert model.to_sympy().has(sympy.besselj)
    assert pt.Primitive("ramp", sympy.Piecewise((a, (a > 0) & (a < 1)), (sympy.atan(a), True))).body.name == "where"


@pytest.mark.parametrize("arity", [1, 2, 3, 4])
def test_the_kernels_pass_the_arguments_in_order(arity):
    digits = pt.Primitive.from_callable("digits", lambda *columns: np.polyval(columns, 10.0), arity)
    arguments = ["sin(p)", "2*r + 1", "3", "p*r"][:arity]
    problem = pt.RegressionProblem(X, Y, pt.ModularTrees(n_trees=1, functions=["sin", "mul", digits]))
    tree = parse_formula(f"2*digits({', '.join(arguments)}) - 1", X.columns, [digits])
    expected = np.polyval([np.sin(X.p), 2 * X.r + 1, 3 + 0 * X.p, X.p * X.r][:arity], 10.0)
    np.testing.assert_allclose(kernel_outputs(problem, pt.Genome([tree]))[:, 0], 2 * expected - 1)


def test_a_callable_may_share_a_name_with_a_built_in_function():
    model = calling(pt.Primitive.from_callable("atan", np.cos), "atan(x) + arctan(x)")
    assert pickle.loads(pickle.dumps(model)).predict([[1.0, 0, 0]]) == pytest.approx(np.cos(1) + np.pi / 4)


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_an_exception_ends_the_search_with_the_name_and_the_arguments(n_jobs):
    def lookup(speed):
        if (speed < 0).any():
            raise KeyError("off the chart")
        return speed**2

    with pytest.raises(
        RuntimeError, match=r"drag failed on the arguments \(-[0-9.e-]+\): KeyError..off the chart"
    ) as caught:
        regressor(pt.Primitive.from_callable("drag", lookup), n_jobs=n_jobs).fit(X, Y)
    assert isinstance(caught.value.__cause__, KeyError)


def test_ctrl_c_passes_through_a_kernel():
    halt = pt.Primitive.from_callable("halt", lambda u: signal.raise_signal(signal.SIGINT) if armed else u)
    armed = False
    problem = pt.RegressionProblem(X, Y, pt.ModularTrees(n_trees=1, functions=["add", halt]))
    armed = True
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job ignores it
    try:
        with pytest.raises(KeyboardInterrupt):
            kernel_outputs(problem, pt.Genome([parse_formula("halt(p)", X.columns, [halt])]))
    finally:
        signal.signal(signal.SIGINT, before)


def test_nothing_is_proven_through_a_callable():
    rising = pt.Primitive.from_callable("rising", np.exp)
    assert pt.Monotonic("x")(calling(rising, "rising(x)")) > 0 == pt.Monotonic("x")(calling(rising, "x + rising(y)"))
    assert pt.NoNesting("rising")(calling(rising, "rising(sin(rising(x)))")) == 1


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda: pt.Primitive.from_callable("f", 3), pt.InputError, "needs a function"),
        (lambda: pt.Primitive.from_callable("f", np.hypot, 5), pt.InputError, "from 1 to 4"),
        (lambda: pt.Primitive.from_callable("f", np.hypot, 2, np.cos), pt.InputError, "must be 2 functions"),
        (lambda: pt.Primitive.from_callable("f", np.hypot, 2, sympy=a), pt.InputError, "SymPy form has 1"),
        (lambda: pt.Primitive.from_callable("f", np.sum).evaluate(X.p), RuntimeError, "a number for each row"),
        (lambda: pt.load("model.json", primitives=[np.cos]), pt.InputError, "list of Primitive"),
    ],
)
def test_refusals(make, error, message):
    with pytest.raises(error, match=message):
        make()
