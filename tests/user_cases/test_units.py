"""Physical units: how they are read, what they rule out, and what constants they leave."""

import math
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pint
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pymoo.algorithms.moo.nsga2 import NSGA2
from pymoo.optimize import minimize

import pymoo_trees as pt
from pymoo_trees.formula.units.balance import is_sound
from pymoo_trees.formula.units.parsing import parse_unit

REGISTRY = pint.UnitRegistry()
X = pd.DataFrame(np.random.default_rng(0).uniform(1, 5, (80, 3)), columns=list("abc"))


def fitted(y, units, target_units, n_gen=2):
    regressor = pt.ModularTreeRegressor(units=units, target_units=target_units, pop_size=20, n_gen=n_gen)
    return regressor.set_params(random_state=0).fit(X, y)


@pytest.mark.parametrize(
    ("text", "meaning"),
    [
        ("kg m^2 / s^2", "J"),
        ("m s-1", "m/s"),
        ("km·h⁻¹", "km/hour"),
        ("J/(kg K)", "J/kg/K"),
        (" 1/cm ", "1/cm"),
        ("g/cm3", "g/cm**3"),
        ("Hz^(1/2)", "s**-0.5"),
        ("µm", "micrometer"),
        ("%", "percent"),
        ("kN m", "kJ"),
        ("mmHg/min", "mmHg/minute"),
        ("1/ms", "kHz"),
        ("(m/s)2 kg", "J"),
        ("°", "degree"),
        ("delta_degC", "K"),
        ("", "dimensionless"),
    ],
)
def test_a_unit_means_what_pint_says(text, meaning):
    unit, expected = parse_unit(text, "x"), REGISTRY.Quantity(1.0, meaning).to_root_units()
    assert {name: power for name, power in unit.dimensions.items() if power} == dict(expected.dimensionality)
    assert math.exp(unit.log_size) == pytest.approx(expected.magnitude)


@pytest.mark.parametrize(
    ("units", "message"),
    [
        ({"a": "furlongz"}, "column 'a'.*no unit 'furlongz'"),
        ({"a": "°C"}, "does not start at 0.*to K"),
        ({"a": "J/(kg*degC)"}, "does not start at 0"),
        ({"a": "dB"}, "does not start at 0"),
        ({"a": "J/kg K"}, "Use brackets"),
        ({"a": "m**9**9**9"}, "write names of units"),
        ({"a": "((km^9)^9)^9"}, "past the limit"),
        ({"a": "m*" * 60 + "m"}, "past the limit"),
        ({"a": "__import__('os')"}, "no unit"),
        ({"a": "(m"}, "not closed"),
        *(({"a": text}, "would be read as") for text in ("Nm", "kNm", "mPas", "cfm", "ppt", "pH", "mb", "fl oz")),
        ({"a": "ms^-2"}, "millisecond"),
        ({"a": "W/mK"}, "millikelvin"),
        ({"a": "deg C"}, "angle"),
        ({"a": 3}, "must be text"),
        ({"z": "m"}, "'z'"),
        (["m"], "each of the 3 column"),
    ],
)
def test_a_bad_unit_is_named(units, message):
    with pytest.raises(pt.InputError, match=message):
        pt.RegressionProblem(X, X.a, units=units)


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from([*"m()/*^-129. °²%_", "**", "kg", "degC", "k", "e", "\n", "½"]), max_size=8))
def test_any_text_is_a_unit_or_is_refused(parts):
    try:
        assert math.isfinite(parse_unit("".join(parts), "x").log_size)
    except pt.InputError as error:
        assert "unit of x" in str(error)


def test_constants_show_their_units_after_saving_and_refitting(tmp_path):
    y = 7 * X.a * np.exp(-0.4 * X.b)
    model = fitted(y, {"a": "kg", "b": "min"}, "N").model_
    model.save(tmp_path / "model.json")
    for same in model, pt.load(tmp_path / "model.json").refit(X, 2 * y), pickle.loads(pickle.dumps(model)):
        assert same.constants.units.tolist() == ["N/kg", "1/min"]
        assert "expects a in kg, b in min" in same.summary() and "gives y in N" in same.summary()


def test_a_constant_that_depends_on_a_column_left_out_has_an_unknown_unit():
    assert fitted(3.7 * X.a * X.b, {"a": "m"}, "m").model_.constants.units.tolist() == ["unknown"]


def test_centimetres_and_metres_mix():
    model = fitted(X.c * (X.a / 100 + X.b), {"a": "cm", "b": "m", "c": "N"}, "J").model_
    sizes = [REGISTRY.Quantity(row.value, row.units).to("") for row in model.constants.itertuples()]
    assert model.error == 0 and sizes and np.allclose([size.magnitude for size in sizes], 1)


def test_unlike_quantities_are_added_only_through_a_constant():
    model = fitted(X.a + X.b, {"a": "m", "b": "s"}, "m").model_
    assert model.constants.units.tolist() == ["m/s"] and model.constants.value.tolist() == pytest.approx([1])


def test_a_fitted_power_of_a_group_stays_one_power():
    y = 2 * X.a * (X.b / X.c) ** 0.37 * (1 + 0.01 * np.random.default_rng(1).normal(size=len(X)))
    constants = fitted(y, ["kg", "m", "m"], "kg").model_.constants
    assert constants.value.tolist() == pytest.approx([2, 0.37], rel=0.02)
    assert set(constants.units) == {"dimensionless"}


@pytest.mark.parametrize("fit_constants", [True, False])
def test_the_repair_keeps_every_tree_sound_under_a_stock_algorithm(fit_constants):
    space = pt.ModularTrees(n_trees=3, init_depth=(2, 3), fit_constants=fit_constants)
    problem = pt.RegressionProblem(X, np.sin(X.a * X.b) + X.c, space, units=["m", "s", "m"], target_units="m")

    def n_unsound(repair):
        result = minimize(problem, NSGA2(pop_size=30, **pt.tree_operators(repair=repair)), ("n_gen", 2), seed=0)
        for genome in result.pop.get("X")[:, 0]:
            space.validate(genome, 3)
        return sum(not has_sound_trees(genome, fit_constants) for genome in result.pop.get("X")[:, 0])

    assert n_unsound(pt.UnitRepair(pt.TreeRepair())) == 0 < n_unsound(pt.TreeRepair())


def has_sound_trees(genome, fit_constants):
    """By pint's arithmetic on dimensions. None is that of a fitted constant, which may be any."""
    pure, modules = REGISTRY.get_dimensionality(""), []

    def dimension(tree):
        parts = list(map(dimension, tree.children))
        known = [part for part in parts if part is not None]
        power = {"sqrt": 0.5, "square": 2, "neg": 1, "abs": 1}.get(tree.name)
        if tree.name == "pow" and tree.children[1].name == "constant":
            power = tree.children[1].offset
        if tree.name == "constant":
            return None if fit_constants or not tree.offset else pure
        if not parts:
            found = REGISTRY.get_dimensionality("msm"[tree.index]) if tree.name == "input" else modules[tree.index]
        elif tree.name in ("mul", "div"):
            found = None if len(known) < 2 else known[0] * known[1] ** (1 if tree.name == "mul" else -1)
        elif power is not None:
            found = None if parts[0] is None else parts[0] ** power if power else pure
        elif tree.name in ("add", "sub", "max", "min"):
            assert len(set(known)) <= 1
            found = known[0] if known else None
        else:
            assert set(known) <= {pure} or (tree.name == "log" and fit_constants)
            found = pure
        return None if fit_constants and abs(tree.weight) != 1 else found

    try:
        for tree in genome.trees:
            modules.append(dimension(tree))
    except AssertionError:
        return False
    return True


def test_every_formula_on_a_noisy_front_is_sound():
    y = np.sin(X.a) + X.b * X.c + 0.3 * np.random.default_rng(1).normal(size=len(X))
    front = fitted(y, ["m", "s", "kg"], "J", n_gen=5).front_
    assert len(front) > 3 and all(is_sound(model.formula) for model in front)


def test_pint_is_imported_only_for_units():
    code = "import sys, pymoo_trees.results.model; sys.exit('pint' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
