"""Spreadsheets, databases and ONNX: each export gives the values of `predict` in a real engine."""

import json

import formulas
import numpy as np
import openpyxl
import pandas as pd
import pytest
from engines import DUCKDB, ENGINES, assert_agrees, each_engine, in_a_cell, in_sqlite, in_workbook, value_of
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from model_helpers import check_exports, leaf, model_of, node, random_model, tree_values

import pymoo_trees as pt
from pymoo_trees.formula.inputs import Inputs
from pymoo_trees.reports.workbook import write_workbook

pytestmark = pytest.mark.filterwarnings(
    "ignore:The formula is not finite", "ignore:Column .* has ", "ignore:::formulas"
)
NAMES = ["mass (kg)", 'a"b', "it's", "=1+1", "select", "_0", "größe", "prediction", "label", "x; --"]
LEVELS = ["it's", '=a"b*', "Red", "red", "2", "é"]


def messy(seed, names):
    """A random model of one target, two targets or three classes, and rows on which none of its parts is undefined."""
    rng = np.random.default_rng(seed)
    gappy = np.where(np.arange(60) % 4 == 1, np.nan, rng.uniform(-1, 3, 60))
    columns = [rng.integers(1, 6, 60), gappy, rng.uniform(0.1, 2, 60), rng.choice(np.array([*LEVELS, None]), 60)]
    table = pd.DataFrame(dict(zip(names, columns, strict=True)))
    inputs, count = Inputs.fit(table), 1 + seed % 3
    trees = [*random_model(seed, n_trees=3).genome.trees, *(node("mul", leaf(3 + at), leaf(2)) for at in range(6))]
    numbers = {"coefficients": rng.normal(size=(9, count)), "intercepts": rng.normal(size=count)}
    classes = [LEVELS[:3], [3, 5, 8]][seed % 2] if count == 3 else None
    model = model_of(*trees, inputs=inputs, outputs=range(9), classes=classes, **numbers)
    return model, table[tree_values(model, inputs.encode(table))[1]]


@each_engine
def test_random_models_equal_predict(engine):
    @settings(max_examples=6 if engine is in_a_cell else 9, derandomize=True, deadline=None, phases=[Phase.generate])
    @given(st.integers(0, 2**32), st.lists(st.sampled_from(NAMES), min_size=4, max_size=4, unique=True))
    def check(seed, names):
        model, table = messy(seed, names)
        if len(table := table[: 4 if engine is in_a_cell else 12]):
            assert_agrees(model, table, engine(model, table))

    check()


@each_engine
@pytest.mark.parametrize(
    "text", ["-x^2 - 2^-y", "x/y + 1/x", "log(x - 2) + sqrt(y - 3) + sigmoid(-800*x)", "max(z, x) - min(1.5, z)"]
)
def test_signs_integers_logarithms_and_gaps(engine, text):
    table = pd.DataFrame({"x": [3, 1, 7], "y": [4, 5, 2], "z": [0.5, np.nan, 9.0]})
    assert_agrees(model := model_of(text), table, engine(model, table))


@each_engine
def test_neurons_that_classes_share_equal_predict(engine):
    bell, step = node("gaussian_neuron", leaf(0), leaf(1, -2.0)), node("tanh_neuron", leaf(2), offset=0.5)
    reads = [node("module", index=at, weight=weight) for at, weight in [(0, 9.0), (1, 1.5), (0, -4.0), (1, -2.0)]]
    scores = node("constant"), node("linear_neuron", *reads[:2], offset=-2.0), node("linear_neuron", *reads[2:])
    model = model_of(bell, step, *scores, outputs=[2, 3, 4], classes=LEVELS[:3])
    table = pd.DataFrame({"x": [3.0, 1.0, 4.0], "y": [0.0, 0.5, 0.0], "z": [0.5, 1.0, -3.0]})
    assert model.predict(table).tolist() == LEVELS[:3]
    assert_agrees(model, table, engine(model, table))


@each_engine
def test_random_forms_with_constants_by_level_equal_predict(engine):
    terms = ["a[kind]*x", "exp(-b[run]*x)", "c[run]/(2 + x^2)", "d[kind]*sin(w)", "e*log(x)"]

    @settings(max_examples=3 if engine is in_a_cell else 6, derandomize=True, deadline=None, phases=[Phase.generate])
    @given(st.integers(0, 2**32), st.lists(st.sampled_from(terms), min_size=2, max_size=3, unique=True))
    def check(seed, chosen):
        rng = np.random.default_rng(seed)
        table = pd.DataFrame({"kind": LEVELS * 5, "run": pd.Categorical([1.0, 2.0, 3.0, 4.0, 5.0] * 6)})
        table = table.assign(x=rng.uniform(0.2, 2, 30), w=rng.normal(size=30))
        formula = pt.fit_formula(" + ".join(chosen), table, table.x + rng.normal(1, 0.1, 30))
        assert_agrees(formula, table := table[:6].astype({"run": float}), engine(formula, table))

    check()


def by_level(levels):
    table = pd.DataFrame({"run": pd.Categorical(levels * 2), "t": np.arange(2.0 * len(levels)) + 1})
    return pt.fit_formula("a[run]*t + b", table, np.cos(table.t).rename("y")), table


@each_engine
@pytest.mark.parametrize("cells", [[2, 1, 4], [2.0, 2.5, np.nan], ["2.0", "1", "2.5"]], ids=str)
def test_a_numbered_level_is_found_however_it_is_stored(engine, cells):
    model, table = by_level(["1.0", "2", "2.50"])[0], pd.DataFrame({"run": cells, "t": 3.0})
    assert_agrees(model, table, engine(model, table))


STORED = [[1.0, 2.0, 3.0], [1, 2, 3], ["1", "2", "3"], ["1.0", "2.0", "3.00"]]


@pytest.mark.parametrize("levels", STORED, ids=str)
def test_whole_levels_are_the_same_as_numbers_and_as_text(levels, tmp_path):
    model = by_level(levels)[0]
    expected = model.constants.value.iloc[:3] * 3 + model.constants.value["b"]
    for cells in STORED:
        table = pd.DataFrame({"run": cells, "t": 3.0})
        np.testing.assert_allclose(model.predict(table), expected)
        for engine in ENGINES[:-1] if cells == levels else ENGINES:
            assert_agrees(model, table, engine(model, table))
    check_exports(model, pd.DataFrame({"run": [*STORED[2], *STORED[3]], "t": 3.0}), c_folder=tmp_path)


def test_a_spreadsheet_stores_truth_values_and_dates_in_its_own_way():
    model = by_level(["True", "False", "2024-05-01"])[0]
    typed = pd.DataFrame({"run": [True, False, "TRUE", 45413], "t": 3.0})  # the last counts days from 1899-12-30
    assert_agrees(model, typed.assign(run=["True", "False", "True", "2024-05-01"]), in_a_cell(model, typed))


def test_databases_read_a_file_in_their_own_way(tmp_path):
    table = pd.DataFrame({"member": ["yes", "no", "yes", "no", "no"], "age": [30, 41, np.nan, 25, 60]})
    model = model_of(node("add", leaf(0, 3.0), node("mul", leaf(1), leaf(2))), inputs=Inputs.fit(table))
    table.to_csv(path := tmp_path / "rows.csv", index=False)
    assert_agrees(model, table, DUCKDB.execute(f"SELECT {model.to_sql()} FROM read_csv(?)", [str(path)]).fetchall())
    assert_agrees(model, table, in_sqlite(model, pd.read_csv(path, dtype=str, keep_default_na=False)))
    nan = DUCKDB.execute(f"SELECT {model.to_sql()} FROM (SELECT 'yes' AS member, 'nan'::DOUBLE AS age)").fetchall()
    assert_agrees(model, table[2:3], nan)


def test_sql_warns_of_names_that_differ_only_in_case():
    with pytest.warns(UserWarning, match="cannot tell 'M' from another"):
        model_of("M*r", inputs=Inputs.named(["m", "M", "r"])).to_sql()


@each_engine
def test_bins_as_classes_and_as_levels_survive_a_file(engine, tmp_path):
    x = np.arange(9.0)
    table, classes = pd.DataFrame({"band": pd.qcut(x, 3), "x": x}), pd.qcut(x, 2).categories.to_numpy()
    model = model_of(
        node("add", leaf(0, 9.0), leaf(2, 7.0)), leaf(3), inputs=Inputs.fit(table), outputs=[0, 1], classes=classes
    )
    model.save(tmp_path / "model.json")
    loaded = pt.load(tmp_path / "model.json")
    assert loaded.predict(table).tolist() == [str(classes[at]) for at in (0, 0, 0, 1, 1, 1, 0, 0, 1)]
    for each in model, loaded:
        assert_agrees(loaded, table, engine(each, table.astype({"band": str})))


def test_a_graph_names_its_classes_and_categories():
    def notes(model):
        return {entry.key: json.loads(entry.value) for entry in model.to_onnx().metadata_props}

    assert notes(by_level(["a", "b"])[0]) == {"targets": ["y"], "categories": {"run": ["a", "b"]}}
    assert notes(model_of("x", "y", outputs=[0, 1], classes=[8, 3]))["classes"] == [8, 3]


def test_programs_read_labels_as_predict_does(tmp_path):
    levels = ["2", "-0.50", "0", "1e+03", "True", "a b", "café", "2024-05-01", "7", "07", "12345678901234567"]
    cells = ["2.0", " +02. ", "2,00", "2,000", "20e-1", "2e0", "-.5", "-0,5", "0.5", "-0.0", "1000", "100", "TRUE"]
    cells += [
        "truer",
        "a \t b",
        "a\xa0b",
        "A b",
        "cafe\u0301",
        "2024-05-01 00:00:00",
        "7.0",
        "",
        None,
        "2e+",
        "x" * 500,
    ]
    table = pd.DataFrame({"run": [*levels, *cells, "12345678901234568"], "t": 3.0})
    model = by_level(levels)[0]
    assert len(np.unique(model.predict(table))) == len(levels) + 1
    check_exports(model, table, tmp_path, with_sympy=False)
    assert model.function()(2.0, 3.0) == model.function()("2", 3.0) != model.function()(3, 3.0)


@pytest.mark.parametrize("engine", ENGINES[:-1])
def test_a_thousand_levels(engine):
    inputs = Inputs.fit(table := pd.DataFrame({"town": [f"t{at}" for at in range(1000)]}))
    sums = (node("linear_neuron", *(leaf(at, at + 2.0) for at in range(k, k + 250))) for k in range(0, 1000, 250))
    model = model_of(*sums, inputs=inputs, outputs=range(4), coefficients=np.ones((4, 1)), intercepts=[0])
    assert_agrees(model, table[::333], engine(model, table[::333]))
    with pytest.raises(pt.InputError, match="workbook"):
        model.to_excel()


def test_a_formula_too_deep_for_a_cell_or_too_long_for_sql_is_refused():
    deep = leaf(0)
    for _ in range(35):
        deep = node("sin", node("log", deep))
    with pytest.raises(pt.InputError, match="workbook"):
        model_of(deep).to_excel()
    with pytest.raises(pt.InputError, match="characters"):
        model_of(deep).to_sql()


def test_cells_can_be_named():
    model = model_of("x - 2*z")
    cells = {"x": "'My data'!$C7", "z": "[@[z (m)]]"}
    assert model.to_excel(cells) == '=IF(({0}="")+({1}=""),NA(),{0} - 2*{1})'.format(*cells.values())
    for cells, message in ({"x": "A1"}, "cell for 'z'"), ({"xx": "A1"}, "'xx'"), ({"x": "A1+1"}, "reference"):
        with pytest.raises(pt.InputError, match=message):
            model.to_excel(cells)


@pytest.mark.parametrize("seed", range(3))
def test_the_workbook_equals_predict(seed, tmp_path):
    model, table = messy(seed, NAMES[:4])
    sheet = in_workbook(model, table := table[:3], tmp_path)
    assert_agrees(model, table, sheet[["class"] if model.classes is not None else model.result_names])
    if model.classes is not None:
        np.testing.assert_allclose(sheet.filter(like="p[").astype(float), model.predict_proba(table), atol=1e-9)


@pytest.mark.filterwarnings("ignore:Column 'run'")
def test_the_workbook_marks_what_is_outside_the_training_rows(tmp_path):
    write_workbook(tmp_path / "model.xlsx", model := by_level(["a", "2"])[0])
    formats = openpyxl.load_workbook(tmp_path / "model.xlsx")["Predict"].conditional_formatting
    tests = [formulas.Parser().ast(f"={each.rules[0].formula[0]}")[1].compile() for each in formats]
    table = pd.DataFrame({"run": ["a", 2, "c", "a", "a"], "t": [1, 4, 2, 0.5, 4.5]})
    marked = [any(value_of(test(cell)) for test, cell in zip(tests, row, strict=True)) for row in table.to_numpy()]
    assert marked == model.outside(table).tolist() == [False, False, True, True, True]


def test_the_workbooks_constants_are_live_and_its_names_are_text(tmp_path):
    model, table = by_level(["=A1", "b", "c"])
    assert in_workbook(model, table[:3], tmp_path, constants=[10, 20, 30, 1])["y"].tolist() == [11, 41, 91]
    write_workbook(tmp_path / "fresh.xlsx", model)
    book = openpyxl.load_workbook(tmp_path / "fresh.xlsx")
    live = {(sheet.title, cell.column) for sheet in book for row in sheet for cell in row if cell.data_type == "f"}
    assert live == {("Predict", 3)}
    assert list(book["Ranges"].values)[1:] == [("run", None, None, "=A1, b, c"), ("t", 1, 6, None)]
    assert [row[2] for row in book["Constants"].values][1:] == pytest.approx(model.constants.stderr.tolist())
