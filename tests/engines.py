"""Real engines for the exports. PostgreSQL takes part if PYMOO_TREES_POSTGRES has a server's connection string."""

import os
import sqlite3
from contextlib import closing
from functools import cache

import duckdb
import formulas
import numpy as np
import onnx
import onnxruntime
import openpyxl
import pandas as pd
import psycopg
import pytest

from pymoo_trees.reports.workbook import write_workbook

DUCKDB = duckdb.connect(config={"threads": 1})
POSTGRES = os.environ.get("PYMOO_TREES_POSTGRES")


def cells_of(column):
    return [None if pd.isna(cell) else cell for cell in column.tolist()]


def listed(export):
    return list(export.values()) if isinstance(export, dict) else [export]


def in_database(connection, model, table, dialect, **options):
    kinds = {"f": "DOUBLE PRECISION", "i": "INTEGER", "b": "BOOLEAN"}
    columns = ['"{}" {}'.format(name.replace('"', '""'), kinds.get(table[name].dtype.kind, "TEXT")) for name in table]
    connection.execute("DROP TABLE IF EXISTS t")
    connection.execute(f"CREATE TEMPORARY TABLE t ({', '.join(columns)})")
    mark = "%s" if dialect == "postgres" else "?"
    rows = ", ".join([f"({', '.join([mark] * len(columns))})"] * len(table))
    cells = [cell for row in zip(*(cells_of(table[name]) for name in table), strict=True) for cell in row]
    connection.execute(f"INSERT INTO t VALUES {rows}", cells)
    return connection.execute(f"SELECT {', '.join(listed(model.to_sql(dialect, **options)))} FROM t").fetchall()


def in_sqlite(model, table, dialect="sqlite", **options):
    with closing(sqlite3.connect(":memory:")) as connection:
        return in_database(connection, model, table, dialect, **options)


def in_duckdb(model, table, **options):
    return in_database(DUCKDB, model, table, "duckdb", **options)


def in_sqlite_by_default(model, table, **options):
    return in_sqlite(model, table, None, **options)


def in_duckdb_by_default(model, table, **options):
    return in_database(DUCKDB, model, table, None, **options)


@cache
def _postgres():
    return psycopg.connect(POSTGRES, autocommit=True, options="-c search_path=pg_temp -c jit=off")


def in_postgres(model, table, **options):
    return in_database(_postgres(), model, table, "postgres", **options)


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
        return [None if label == "" or label != label else label for label in first]
    return first


def value_of(cell):
    value = np.ravel(getattr(cell, "value", cell))[0]
    return None if isinstance(value, formulas.XlError) else value


def in_a_cell(model, table, **options):
    """The inputs are in the default cells."""
    programs = [formulas.Parser().ast(text)[1].compile() for text in listed(model.to_excel(**options))]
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


DATABASES = [in_sqlite, in_duckdb, in_sqlite_by_default, in_duckdb_by_default] + [in_postgres] * bool(POSTGRES)
ENGINES = [*DATABASES, in_onnx, in_a_cell]
each_engine = pytest.mark.parametrize("engine", ENGINES)


def assert_agrees(model, table, values):
    expected = model.predict(table).reshape(len(table), -1)
    values = np.array(values, object).reshape(expected.shape)
    if model.classes is None:
        np.testing.assert_allclose(np.where(pd.isna(values), np.nan, values).astype(float), expected, 1e-8, 1e-9)
    else:
        assert values.tolist() == expected.tolist()
