"""Spreadsheets, databases and ONNX: each export gives the values of `predict` in a real engine."""

import sqlite3

import duckdb
import formulas
import numpy as np
import onnx
import onnxruntime
import openpyxl
import pandas as pd
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from model_helpers import check_exports, leaf, model_of, node, random_model, tree_values

import pymoo_trees as pt
from pymoo_trees.models.inputs import Inputs
from pymoo_trees.reports.workbook import write_workbook

pytestmark = pytest.mark.filterwarnings(
    "ignore:The formula is not finite", "ignore:Column .* has ", "ignore:::formulas"
)
NAMES = ["mass (kg)", 'a"b', "it's", "=1+1", "select", "_0", "größe", "prediction", "label", "x; --"]
LEVELS = ["it's", '=a"b*', "Red", "red", "2", "é"]
DUCKDB = duckdb.connect(config={"threads": 1})


def cells_of(column):
    return [None if pd.isna(cell) else cell for cell in column.tolist()]


def listed(export):
    return list(export.values()) if isinstance(export, dict) else [export]


def in_database(connection, model, table):
    kinds = {"f": "DOUBLE", "i": "INTEGER"}
    columns = ['"{}" {}'.format(name.replace('"', '""'), kinds.get(table[name].dtype.kind, "TEXT")) for name in table]
    connection.execute("DROP TABLE IF EXISTS t")
    connection.execute(f"CREATE TABLE t ({', '.join(columns)})")
    rows = list(zip(*(cells_of(table[name]) for name in table), strict=True))
    connection.executemany(f"INSERT INTO t VALUES ({', '.join('?' * len(columns))})", rows)
    return connection.execute(f"SELECT {', '.join(listed(model.to_sql()))} FROM t").fetchall()


def in_sqlite(model, table):
    connection = sqlite3.connect(":memory:")
    rows = in_database(connection, model, table)
    connection.close()
    return rows


def in_duckdb(model, table):
    return in_database(DUCKDB, model, table)


def onnx_outputs(model, table):
    onnx.checker.check_model(proto := model.to_onnx(), full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(proto.SerializeToString(), options, providers=["CPUExecutionProvider"])
    assert [each.name for each in session.get_inputs()] == model.features
    feeds = {
        each.name: np.array(["" if cell is None else str(cell) for cell in cells_of(table[each.name])], object)
        if each.type == "tensor(string)"
        else table[each.name].to_numpy(float)
        for each in session.get_inputs()
    }
    return session.run(None, feeds)


def in_onnx(model, table):
    first, *rest = onnx_outputs(model, table)
    if model.classes is not None:
        np.testing.assert_allclose(rest[0], model.predict_proba(table), atol=1e-9)
    return first


def value_of(cell):
    value = np.ravel(getattr(cell, "value", cell))[0]
    return None if isinstance(value, formulas.XlError) else value


def in_a_cell(model, table):
    """The inputs are in the default cells."""
    programs = [formulas.Parser().ast(text)[1].compile() for text in listed(model.to_excel())]
    rows = []
    for row in zip(*(cells_of(table[name]) for name in model.features), strict=True):
        cells = {f"{'ABCDEF'[at]}2": "" if cell is None else cell for at, cell in enumerate(row)}
        rows.append([value_of(program(*(cells[name] for name in program.inputs))) for program in programs])
    return rows


def in_workbook(model, table, folder, constants=()):
    """The workbook's three rows, with other inputs typed in, under its headings."""
    write_workbook(path := folder / "model.xlsx", model)
    book = openpyxl.load_workbook(path)
    for at, name in enumerate(model.features, 1):
        for row, value in enumerate(cells_of(table[name]), 2):
            cell = book["Predict"].cell(row, at)
            cell.value = value
            cell.data_type = "s" if isinstance(value, str) else cell.data_type
    for row, value in enumerate(constants, 2):
        book["Constants"].cell(row, 2).value = value
    book.save(path)
    solved = formulas.ExcelModel().loads(str(path)).finish().calculate()
    headings, *rows = (row[len(model.features) :] for row in book["Predict"].rows)
    values = [[value_of(solved[f"'[model.xlsx]PREDICT'!{cell.coordinate}"]) for cell in row] for row in rows]
    return pd.DataFrame(values, columns=[cell.value for cell in headings])


ENGINES = [in_sqlite, in_duckdb, in_onnx, in_a_cell]
each_engine = pytest.mark.parametrize("engine", ENGINES)


def assert_agrees(model, table, values):
    expected = model.predict(table).reshape(len(table), -1)
    values = np.array(values, object).reshape(expected.shape)
    if model.classes is None:
        np.testing.assert_allclose(np.where(pd.isna(values), np.nan, values).astype(float), expected, 1e-8, 1e-9)
    else:
        assert values.tolist() == expected.tolist()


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
    @settings(max_examples=6 if engine is in_a_cell else 15, derandomize=True, deadline=None, phases=[Phase.generate])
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


def by_level(levels):
    table = pd.DataFrame({"run": pd.Categorical(levels * 2), "t": np.arange(2.0 * len(levels)) + 1})
    return pt.fit_formula("a[run]*t + b", table, np.cos(table.t).rename("y")), table


@each_engine
@pytest.mark.parametrize("cells", [[2, 1, 4], [2.0, 2.5, np.nan], ["2.0", "1", "2.5"]], ids=str)
def test_a_numbered_level_is_found_however_it_is_stored(engine, cells):
    model, table = by_level(["1.0", "2", "2.50"])[0], pd.DataFrame({"run": cells, "t": 3.0})
    assert_agrees(model, table, engine(model, table))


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
    assert len(set(model.predict(table))) == len(levels) + 1
    check_exports(model, table, c_folder=tmp_path)
    assert model.function()(2.0, 3.0) == model.function()("2", 3.0) != model.function()(3, 3.0)


@pytest.mark.parametrize("engine", ENGINES[:3])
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
    assert_agrees(model, table, sheet[["class"] if model.classes is not None else model._result_names])
    if model.classes is not None:
        np.testing.assert_allclose(sheet.filter(like="p[").astype(float), model.predict_proba(table), atol=1e-9)


def test_the_workbooks_constants_are_live_and_its_names_are_text(tmp_path):
    model, table = by_level(["=A1", "b", "c"])
    assert in_workbook(model, table[:3], tmp_path, constants=[10, 20, 30, 1])["y"].tolist() == [11, 41, 91]
    write_workbook(tmp_path / "fresh.xlsx", model)
    book = openpyxl.load_workbook(tmp_path / "fresh.xlsx")
    live = {(sheet.title, cell.column) for sheet in book for row in sheet for cell in row if cell.data_type == "f"}
    assert live == {("Predict", 3)}
    assert list(book["Ranges"].values)[1:] == [("run", None, None, "=A1, b, c"), ("t", 1, 6, None)]
    assert [row[2] for row in book["Constants"].values][1:] == pytest.approx(model.constants.stderr.tolist())
