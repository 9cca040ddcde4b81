"""Every function of the table, through every back end, against NumPy's and SciPy's own."""

import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
import sympy
from engines import ENGINES
from kernel_helpers import kernel_outputs
from model_helpers import FUNCTIONS, NAMES, _c_values, leaf, model_of, node

import pymoo_trees as pt
from pymoo_trees.functions.bounds import derivative_bounds, value_bounds
from pymoo_trees.functions.intervals import interval
from pymoo_trees.functions.namespaces import NUMBERS
from pymoo_trees.functions.table import OPS
from pymoo_trees.kernels.runtime import jit
from pymoo_trees.kernels.tape.functions import scalar_partial, scalar_value
from pymoo_trees.trees.nodes import CODES
from pymoo_trees.trees.parser import parse_formula

pytestmark = pytest.mark.filterwarnings("ignore:The formula is not finite", "ignore:Column .x. has a missing")

X = np.array([[*pair, 7.0] for pair in itertools.product([-2.5, -1, -0.3, 0, 0.75, 1, 3.25], [-1.5, 0, 0.75, 2])])
TABLE = pd.DataFrame(X, columns=NAMES)
TREES = {name: node(name, *map(leaf, range(op.arity))) for name, op in OPS.items()}
with np.errstate(all="ignore"):
    EXPECTED = {name: FUNCTIONS[name](*X.T[: op.arity]) for name, op in OPS.items()}


def model_for(names):
    return model_of(*map(TREES.get, names), outputs=range(len(names)), targets=names)


def by_kernels(names, _):
    problem = pt.RegressionProblem(X, X[:, 0], pt.ModularTrees(n_trees=len(names), functions=names))
    return kernel_outputs(problem, model_for(names).genome)


def by_scalar_kernel(names, _):
    return [[scalar_value(CODES[name], *row, 0.0) for name in names] for row in X]


def by_python(names, _):
    exec(model_for(names).to_python(), program := {})
    return program["predict"](*X.T[: len(program["COLUMNS"])])


def by_c(names, folder):
    return _c_values(model_for(names), TABLE, None, np.empty((len(X), len(names))), folder)


def by_sympy(names, _):
    model = model_for(names)
    formulas = list(model.to_sympy().values())
    return np.column_stack(sympy.lambdify(sympy.symbols(NAMES), formulas, ["scipy", "numpy"])(*X.T))


def by_text(names, _):
    trees = [parse_formula(model_of(TREES[name]).to_text(), NAMES) for name in names]
    return model_of(*trees, outputs=range(len(names)), targets=names).predict(X)


def by_file(names, folder):
    formula = pt.Model.of_formula(model_for(names).formula, names)
    formula.save(folder / "model.json")
    return pickle.loads(pickle.dumps(pt.load(folder / "model.json"))).predict(X)


def by_engine(engine):
    def run(names, _):
        return [[np.nan if cell is None else cell for cell in row] for row in engine(model_for(names), TABLE)]

    return run


BACK_ENDS = {
    "kernels": by_kernels,
    "scalar kernel": by_scalar_kernel,
    "arrays": lambda names, _: np.column_stack([OPS[name].evaluate(*X.T[: OPS[name].arity]) for name in names]),
    "predict": lambda names, _: model_for(names).predict(X),
    "floats": lambda names, _: [model_for(names).function()(*row) for row in X.tolist()],
    "function of arrays": lambda names, _: np.column_stack(model_for(names).function()(*X.T)),
    "python": by_python,
    "c": by_c,
    "sympy": by_sympy,
    "text": by_text,
    "file": by_file,
    **{engine.__name__.removeprefix("in_"): by_engine(engine) for engine in ENGINES},
}
LACKING = {name: ["lgamma"] for name in ("sqlite", "sqlite_by_default", "duckdb_by_default", "postgres", "onnx")}


@pytest.mark.parametrize("back_end", BACK_ENDS)
def test_every_function_through_every_back_end(back_end, tmp_path):
    run, lacking = BACK_ENDS[back_end], LACKING.get(back_end, [])
    names = [name for name in OPS if name not in lacking]
    with np.errstate(all="ignore"):
        results = np.array(run(names, tmp_path), float)
    for name, values in zip(names, results.T, strict=True):
        known = np.isfinite(EXPECTED[name])
        known &= (name, back_end) != ("pow", "a_cell") or X[:, :2].any(axis=1)  # a spreadsheet has no 0^0
        np.testing.assert_allclose(values[known], EXPECTED[name][known], 1e-12, 1e-14, err_msg=name)
        assert not np.isfinite(values[~np.isfinite(EXPECTED[name])]).any(), name
    for name in lacking:
        with pytest.raises(pt.InputError, match=f"{name} cannot be written in"):
            run(["exp", name], tmp_path)


@pytest.mark.parametrize("back_end", [name for name in BACK_ENDS if name not in ("kernels", "sympy")])
def test_what_depends_on_a_missing_value_is_missing(back_end, tmp_path, monkeypatch):
    rows = np.array([[np.nan, 2.0, 3.0]])
    monkeypatch.setitem(globals(), "X", rows)
    monkeypatch.setitem(globals(), "TABLE", pd.DataFrame(rows, columns=NAMES))
    names = [name for name in OPS if name not in LACKING.get(back_end, [])]
    with np.errstate(all="ignore"):
        assert [
            name for name, value in zip(names, BACK_ENDS[back_end](names, tmp_path)[0], strict=True) if value == value
        ] == []


@pytest.mark.parametrize("name", OPS)
def test_derivatives_bounds_and_facts(name):
    op, rng = OPS[name], np.random.default_rng(0)
    for _ in range(25):
        low = rng.normal(size=op.arity) * rng.choice([0.3, 3])
        high = low + rng.exponential(size=op.arity) * rng.choice([0.1, 1])
        if name == "pow" and rng.random() < 0.6:
            low[1] = high[1] = rng.integers(-3, 4)
        points = rng.uniform(low, high, (40, op.arity)).T
        with np.errstate(all="ignore"):
            values, box = FUNCTIONS[name](*points), [interval(NUMBERS, *ends) for ends in zip(low, high, strict=True)]
            bounds = value_bounds(NUMBERS, op, *box)
            if not np.isfinite(bounds[:2]).all():
                continue
        slack = 1e-12 * (1 + abs(values))
        assert (
            (bounds.low <= values + slack) & (values - slack <= bounds.high) & (abs(values) + slack >= bounds.gap)
        ).all()
        if op.parity:
            np.testing.assert_allclose(FUNCTIONS[name](-points[0]), op.parity * values)
        for place in np.flatnonzero(high > low):
            step = 1e-6 * np.eye(op.arity)[:, [place]]
            difference = (FUNCTIONS[name](*(points + step)) - FUNCTIONS[name](*(points - step))) / 2e-6
            np.testing.assert_allclose(op.partial(place, list(points), values), difference, 1e-4, 1e-7)
            compiled = scalar_partial(CODES[name], place, *np.resize(points[:, 0], 4), values[0])
            assert compiled == pytest.approx(difference[0], 1e-4, 1e-7)
            seeds = [interval(NUMBERS, float(at == place), float(at == place)) for at in range(op.arity)]
            with np.errstate(all="ignore"):
                least, most, _ = derivative_bounds(NUMBERS, op, bounds, box, seeds)
            moved = points.copy()
            moved[place] = points[place, ::-1]
            secants = (FUNCTIONS[name](*moved) - values) / (moved[place] - points[place])
            assert (least - 1e-8 <= secants).all() and (secants <= most + 1e-8).all()


def test_a_price_or_a_spelling_compiles_nothing(tmp_path, monkeypatch):
    text = (jit._PACKAGE / "functions/table.py").read_text()
    monkeypatch.setattr(jit, "_PACKAGE", tmp_path)
    (tmp_path / "functions").mkdir()

    def stamp(old, new):
        assert old in text
        (tmp_path / "functions/table.py").write_text(text.replace(old, new))
        return jit._compiled_part.__wrapped__(tmp_path / "functions/table.py")

    assert stamp("price=1.25", "price=2.0") == stamp('"GREATEST"', '"Greatest"') == stamp('excel="INT"', 'excel="Int"')
    assert stamp("price=1.25", "price=2.0") != stamp("m.cos(a)", "m.sin(a)")
