"""`pymoo-trees export`: a saved model in another language."""

import io
import zipfile
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from pymoo_trees.cli import options
from pymoo_trees.cli.saved import load_saved, saved_files
from pymoo_trees.cli.terminal import tell
from pymoo_trees.errors import InputError
from pymoo_trees.files import write_atomically, write_text

Format = Literal["text", "latex", "python", "c", "sympy", "steps", "dot", "svg", "excel", "sql", "onnx", "xlsx"]
_APPLIES_TO = {
    "--digits": ("text", "latex"),
    "--name": ("python", "c"),
    "--simplify": ("sympy",),
    "--cell": ("excel",),
    "--dialect": ("sql",),
    "--probabilities": ("sql", "excel"),
}
_NOT_TEXT = (".pdf", ".png", ".jpg", ".docx", ".xls")  # plain text in such a file would not open
_DATA = (".csv", ".tsv", ".gz", ".bz2", ".xz", ".parquet", ".pq", ".json", ".xls", ".xlsx")
_EXAMPLES_END = 4  # the last row that the export fills in
_BY_SUFFIX: dict[str, Format] = {
    ".tex": "latex",
    ".py": "python",
    ".c": "c",
    ".dot": "dot",
    ".svg": "svg",
    ".sql": "sql",
    ".onnx": "onnx",
    ".xlsx": "xlsx",
}


def export(
    model: options.Saved,
    format: Annotated[
        Format | None, typer.Option(help="By default, what the name of --out suggests, or text.", show_default=False)
    ] = None,
    out: options.OutFile = None,
    digits: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Round text or LaTeX. By default, nothing is rounded.")
    ] = None,
    name: Annotated[str | None, typer.Option(metavar="WORD", help="The name of the Python or C function.")] = None,
    simplify: Annotated[bool, typer.Option("--simplify", help="Let SymPy shorten the formula.")] = False,
    cell: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN=CELL", help="Where excel finds a column: mass=C2. Repeatable.")
    ] = None,
    dialect: Annotated[
        Literal["sqlite", "duckdb", "postgres", "mysql"] | None,
        typer.Option(help="The database. By default, SQL that SQLite and DuckDB share.", show_default=False),
    ] = None,
    probabilities: Annotated[
        bool, typer.Option("--probabilities", help="Each class's probability, in sql or excel.")
    ] = False,
    select: options.Select = None,
    index: options.Index = None,
) -> None:
    """Write a saved model as a formula, a program, a workbook or a drawing. A whole front becomes a LaTeX table."""
    if format is None and out and out.suffix.lower() in _NOT_TEXT:
        raise InputError(f"There is no export as {out.suffix}. --out may end in .txt, {', '.join(_BY_SUFFIX)}.")
    format = format or _BY_SUFFIX.get(out.suffix.lower() if out else "", "text")
    for option, value in zip(_APPLIES_TO, (digits, name, simplify, cell, dialect, probabilities), strict=True):
        if value and format not in _APPLIES_TO[option]:
            raise InputError(f"{option} applies to --format {' and '.join(_APPLIES_TO[option])}, not to {format}.")
    options.check_out(out, *saved_files(model))
    if out and out.is_file():
        _refuse_data(out, format)
    saved = load_saved(model, select, index, whole_front=format == "latex")
    if format in ("onnx", "xlsx"):
        return _write_binary(saved, format, out)
    if format == "sql":
        text = _sql(saved, dialect, probabilities)
    elif format == "excel":
        text = _excel(saved, options.assignments("--cell", cell, "mass=C2") if cell else None, probabilities)
    else:
        text = _written(saved, format, digits, name or "predict", simplify)
    text = text.rstrip("\n") + "\n"
    if out:
        write_text(out, text)
    else:
        print(text, end="")


def _refuse_data(out: Path, format: Format) -> None:
    """An export replaces an earlier export, but not a table, and not a workbook that anyone has worked in."""
    is_workbook = zipfile.is_zipfile(out)
    if is_workbook and format == "xlsx" and _is_as_exported(out):
        return
    if is_workbook or out.suffix.lower() in _DATA:
        raise InputError(f"--out would replace {out}, which may hold your data. Choose another name, or delete it.")


def _is_as_exported(path: Path) -> bool:
    import openpyxl

    try:
        book = openpyxl.load_workbook(io.BytesIO(path.read_bytes()), read_only=True)
    except (KeyError, OSError):  # another kind of archive
        return False
    sheets = set(book.sheetnames)
    has_our_sheets = {"Predict", "About"} <= sheets <= {"Predict", "Constants", "Ranges", "Classes", "About"}
    return has_our_sheets and not book.properties.lastModifiedBy and book["Predict"].max_row == _EXAMPLES_END


def _write_binary(model: Any, format: Format, out: Path | None) -> None:
    if out is None:
        raise InputError(f"--format {format} is not text, so it needs a file: --out model.{format}.")
    if format == "onnx":
        write_atomically(out, model.to_onnx().SerializeToString())
    else:
        from pymoo_trees.reports.workbook import write_workbook

        write_workbook(out, model)


def _sql(model: Any, dialect: str | None, probabilities: bool) -> str:
    from pymoo_trees.exports.sql import dialect_named

    results = model.to_sql(dialect, probabilities=probabilities)
    if isinstance(results, str):
        return results
    prefix, quoted = "p" if probabilities else "predicted", dialect_named(dialect).name
    return ",\n".join(f"{text} AS {quoted(f'{prefix}_{key}')}" for key, text in results.items())


def _excel(model: Any, cells: dict | None, probabilities: bool) -> str:
    formulas = model.to_excel(cells, probabilities=probabilities)
    if cells is None and model.features:
        tell(f"From A2 rightwards, it reads {', '.join(map(repr, model.features))}. --cell names other cells.")
    if isinstance(formulas, str):
        return formulas
    tell(f"The lines {'give the probabilities of' if probabilities else 'predict'} {', '.join(map(repr, formulas))}.")
    return "\n".join(formulas.values())


def _written(model: Any, format: Format, digits: int | None, name: str, simplify: bool) -> str:
    from pymoo_trees.exports.text import one_line

    match format:
        case "text":
            return model.to_text(digits)
        case "latex":
            return model.to_latex(digits)
        case "python":
            return model.to_python(name)
        case "c":
            return model.to_c(name)
        case "dot":
            return model.to_dot()
        case "svg":
            from pymoo_trees.results.display import drawing_svg

            return drawing_svg(model)
        case "steps":
            return "\n".join(one_line(f"{symbol} = {value}") for symbol, value in model.to_steps())
    formula = model.to_sympy(simplify)
    lines = [f"{key}: {value}" for key, value in formula.items()] if isinstance(formula, dict) else [formula]
    return "\n".join(map(one_line, lines))
