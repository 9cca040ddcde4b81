"""`pymoo-trees predict`: a saved model on a new table."""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from pymoo_trees.cli import options
from pymoo_trees.cli.saved import load_saved, saved_files
from pymoo_trees.cli.terminal import counted, tell
from pymoo_trees.errors import InputError


def predict(
    model: options.Saved,
    data: Annotated[Path, typer.Argument(help="A table with the columns that the model uses.", show_default=False)],
    out: options.OutFile = None,
    keep: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="Copy this column to the output. Repeatable.")
    ] = None,
    probabilities: Annotated[bool, typer.Option("--probabilities", help="Add each class's probability.")] = False,
    interval: Annotated[
        float | None, typer.Option(metavar="LEVEL", help="Add the limits that hold this share of new rows: 0.95.")
    ] = None,
    exposure: Annotated[str | None, typer.Option(metavar="COLUMN", help="Turn a rate into a count over this.")] = None,
    select: options.Select = None,
    index: options.Index = None,
    sep: options.Separator = None,
    decimal: options.Decimal = None,
    header_row: options.HeaderRow = None,
    data_rows: options.DataRows = None,
    date_order: options.DateOrder = None,
    sheet: options.Sheet = None,
    encoding: options.Encoding = "utf-8-sig",
    missing: options.Missing = None,
) -> None:
    """Predict each row of a table with a saved model. Writes CSV."""
    reading = options.Given(**locals()).reading

    import pandas as pd

    from pymoo_trees.tables import read_table, write_csv
    from pymoo_trees.tables.reading import PARQUET, UNREADABLE, WORKBOOKS

    options.check_out(out, data, *saved_files(model))
    if out and out.suffix.lower() in (*WORKBOOKS, *PARQUET, *UNREADABLE, ".json"):
        raise InputError(f"Predictions are written as CSV, so call the file {out.with_suffix('.csv')}.")
    if interval is not None and not 0 < interval < 1:
        raise InputError(f"--interval must lie between 0 and 1, such as 0.95, not {interval:g}.")
    chosen = load_saved(model, select, index)
    if probabilities and chosen.classes is None:
        raise InputError("--probabilities needs a classifier, and this model predicts numbers.")
    if interval is not None and chosen.classes is not None:
        raise InputError("A classifier has no intervals. --probabilities says how sure it is.")
    read = partial(read_table, data, **reading)
    X = _read_inputs(chosen, read, date_order)
    chosen.inputs.check_gaps(X, chosen.features)
    sizes = {"exposure": read(columns=[exposure], numbers=[exposure])[exposure]} if exposure else {}
    predicted = chosen.predict(X, **sizes).reshape(len(X), -1)
    targets = chosen.targets if len(chosen.targets) == predicted.shape[1] else range(predicted.shape[1])
    parts = [pd.DataFrame(predicted, X.index, [f"predicted_{target}" for target in targets])]
    if keep:
        parts.insert(0, read(columns=keep, text=keep, missing=()))
    if probabilities:
        parts.append(pd.DataFrame(chosen.predict_proba(X), X.index, [f"p_{label}" for label in chosen.classes]))
    if interval is not None:
        limits = chosen.predict_interval(X, interval, **sizes)
        parts.append(limits.set_axis([f"{end}_{target}" for end in ("low", "high") for target in targets], axis=1))
    write_csv(pd.concat(parts, axis=1), out or sys.stdout)
    if chosen.inputs.ranges is not None and (is_outside := chosen.outside(X)).any():
        tell(
            f"Outside the training ranges: {is_outside.sum():,} of {counted(len(X), 'row')}, the first being row"
            f" {X.index[is_outside.argmax()]}. No training row vouches for the formula there."
        )


def _read_inputs(model: Any, read: Callable[..., Any], date_order: str | None) -> Any:
    """Only the columns that the formula uses, each read as the kind that it was in training."""
    from pymoo_trees.formula.inputs import TimeColumn
    from pymoo_trees.tables.times import as_times

    if not model.inputs.by_name:
        return read()  # fitted on an array, so the columns count by position
    used = [column for column in model.inputs.schema if column.name in model.features]
    timed = [column for column in used if isinstance(column, TimeColumn)]
    text = [column.name for column in used if column.categories or column in timed]
    X = read(columns=model.features, text=text, numbers=[name for name in model.features if name not in text])
    for column in timed:
        times = as_times(X[column.name], date_order, column.zone, is_certain=True)
        X[column.name] = X[column.name] if times is None else times
    return X
