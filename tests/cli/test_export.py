import runpy

import duckdb
import numpy as np
import onnx
import openpyxl
import pytest
import sympy
from cli_helpers import run
from fit_helpers import modular_model, regression_front, rows_of_numbers
from model_helpers import model_of

from pymoo_trees.results.display import drawing_svg

MODEL = modular_model()


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    MODEL.save("model.json")


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("", MODEL.to_text()),
        ("--format latex --digits 2", MODEL.to_latex(2)),
        ("--format c --name force", MODEL.to_c("force")),
        ("--format sql", MODEL.to_sql()),
        ("--format excel --cell x=C5 --cell y=A1 --cell z=F9", MODEL.to_excel({"x": "C5", "y": "A1", "z": "F9"})),
        ("--format dot", MODEL.to_dot()),
        ("--format svg", drawing_svg(MODEL)),
    ],
    ids=lambda value: value[:14],
)
def test_the_command_writes_the_models_own_exports(options, expected):
    assert run("export", "model.json", *options.split()) == (0, expected.rstrip() + "\n", "")


def test_the_name_of_the_file_sets_the_format():
    assert run("export", "model.json", "--out", "law.py").status == 0
    X = np.random.default_rng(0).uniform(1, 2, (9, 3))
    np.testing.assert_allclose(runpy.run_path("law.py")["predict"](*X.T), MODEL.predict(X))


def test_a_graph_and_a_workbook_go_to_files():
    assert "--out model.onnx" in run("export", "model.json", "--format", "onnx").err
    assert run("export", "model.json", "--out", "law.onnx").status == 0
    assert onnx.load("law.onnx") == MODEL.to_onnx()
    assert run("export", "model.json", "--out", "law.xlsx").status == 0
    assert openpyxl.load_workbook("law.xlsx")["Predict"]["D2"].data_type == "f"


def test_several_targets_are_one_select_list():
    model_of("x + y", "x*y", outputs=[0, 1], targets=["sum", 'a"b']).save("two.json")
    query = f"SELECT {run('export', 'two.json', '--format', 'sql').out} FROM (SELECT 2 AS x, 5 AS y)"
    assert duckdb.connect().execute(query).df().to_dict("records") == [{"predicted_sum": 7, 'predicted_a"b': 10}]


def test_sympy_and_steps():
    x, y = sympy.symbols("x y")
    model_of("x*(y + 1) - x*y").save("short.json")
    assert sympy.sympify(run("export", "short.json", "--format", "sympy", "--simplify").out).equals(x)
    lines = run("export", "model.json", "--format", "steps").out.splitlines()
    assert sympy.sympify(lines[0].partition("=")[2]) == x * y + 2.5
    assert len(lines) == len(MODEL.to_steps())


def test_a_front_is_a_table_in_latex_and_a_named_member_otherwise():
    front = regression_front(rows_of_numbers())
    front.save("front.json")
    assert run("export", "front.json", "--format", "latex", "--digits", 4).out == front.to_latex(4)
    _, out, err = run("export", "front.json")
    assert (out.strip(), f"model {front.index(front.best())} " in err) == (front.best().to_text(), True)


def test_a_program_is_never_rounded():
    status, out, err = run("export", "model.json", "--format", "c", "--digits", 3)
    assert (status, out, err) == (1, "", "Error: --digits applies to --format text and latex, not to c.\n")


def test_text_is_not_written_to_a_file_that_would_not_open():
    status, _, err = run("export", "model.json", "--out", "model.pdf")
    assert (status, "no export as .pdf" in err) == (1, True)


def test_an_export_replaces_only_an_export(tmp_path):
    assert [run("export", ".", "--out", "law.xlsx").status for _ in range(2)] == [0, 0]
    worked_in = openpyxl.load_workbook("law.xlsx")
    worked_in["Predict"].append([1, 2, 3])
    worked_in.save("law.xlsx")
    openpyxl.Workbook().save("own.xlsx")
    (tmp_path / "rows.csv").write_text("x\n1\n")
    for name, *options in ["law.xlsx"], ["own.xlsx"], ["own.xlsx", "--format", "excel"], ["rows.csv"], ["model.json"]:
        before = (tmp_path / name).read_bytes()
        status, _, err = run("export", ".", "--out", name, *options)
        assert (status, "would replace" in err, (tmp_path / name).read_bytes()) == (1, True, before)


def test_probabilities_in_a_dialect_and_no_class_where_the_formula_has_no_value(tmp_path):
    model = model_of("0", "3*log(x)", outputs=[0, 1], classes=["alive", "dead"])
    model.save(path := tmp_path / "model.json")
    sql = run("export", path, "--format", "sql", "--dialect", "duckdb", "--probabilities").out
    rows = duckdb.execute(f"SELECT {sql} FROM (VALUES (2.0), (-0.01)) t(x)").df()
    assert list(rows) == ["p_alive", "p_dead"]
    np.testing.assert_allclose(rows, [[1 / 9, 8 / 9], [np.nan, np.nan]])
    (tmp_path / "rows.csv").write_text("x,id\n2,a\n-0.01,b\n")
    assert run("predict", path, tmp_path / "rows.csv", "--keep", "id").out.split()[1:] == ["a,dead", "b,"]
