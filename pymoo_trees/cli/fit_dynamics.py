"""`fit --time`: differential equations for a table of trajectories."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from pymoo_trees.cli import fit_files, fit_results
from pymoo_trees.cli.front_table import front_lines
from pymoo_trees.cli.terminal import counted, printable, tell
from pymoo_trees.errors import InputError
from pymoo_trees.reports import scores
from pymoo_trees.tables import TrainingTable, find_column

_ERROR = "mean squared error along the integrated trajectories"


class Trajectories(NamedTuple):
    """The arguments of `DynamicsRegressor.fit`, with an item for each run."""

    t: list[pd.Series]
    states: list[pd.DataFrame]
    forcing: list[pd.DataFrame] | None


def prepare(table: pd.DataFrame, time: str, run: str | None, targets: Sequence[str]) -> Trajectories:
    """The `targets` are the states, and any other columns are known inputs. With none, all columns are states."""
    names = list(table.columns)
    time, run = find_column(names, time), None if run is None else find_column(names, run)
    others = [name for name in names if name not in (time, run)]
    states = list(dict.fromkeys(find_column(names, name) for name in targets)) or others
    if not states or time == run or not set(states) <= set(others):
        raise InputError("--time, --run and the states must be different columns, and there must be a state.")
    for name in names:
        if name != run and table[name].dtype.kind not in "iufb":
            advice = "Make it a number, such as days elapsed" if name == time else "Pass it to --run or to --ignore"
            raise InputError(f"The column {name!r} does not hold numbers. {advice}.")
        if (gaps := table[name].isna()).any():
            raise InputError(f"The column {name!r} has a gap in row {gaps.idxmax()}. Fill it or drop the row.")
    runs = [table] if run is None else [rows for _, rows in table.groupby(run, sort=False, observed=True)]
    for rows in runs:
        if (falls := rows[time].diff() <= 0).any():
            raise InputError(
                f"The times must rise, but do not in row {falls.idxmax()}. Sort the rows, or name the column that tells"
                " separate runs apart with --run."
            )
    inputs = [name for name in others if name not in states]
    known = f", given {', '.join(map(repr, inputs))}" if inputs else ""
    tell(f"Task: the rates of {', '.join(map(repr, states))}{known}.")
    tell(f"Fitting {counted(len(table), 'row')} in {counted(len(runs), 'trajectory', 'trajectories')}.")
    forcing = [rows[inputs] for rows in runs] if inputs else None
    return Trajectories([rows[time] for rows in runs], [rows[states] for rows in runs], forcing)


def guesses(texts: Sequence[str], states: list[str]) -> list[dict[str, str]] | None:
    """Systems from the texts of `--start`. A state that is named again begins another."""
    systems: list[dict[str, str]] = []
    for text in texts:
        name, sign, formula = text.partition("=")
        if not sign and len(states) > 1:
            raise InputError(f"--start needs to name a state, as in '{states[0]}={text}'.")
        state = find_column(states, re.sub(r"^d\((.*)\)/dt$", r"\1", name.strip())) if sign else states[0]
        if not systems or state in systems[-1]:
            systems.append({})
        systems[-1][state] = formula if sign else text
    return systems or None


def present(estimator: Any, data: Trajectories, facts: Mapping[str, object], folder: Path, report: bool) -> None:
    front, model, table = estimator.front_, estimator.model_, scores.measures(estimator.front_)
    fit_results.write_front(front, table, folder)
    search, remarks = fit_results.search_told(estimator), front.remarks(model)
    lines, meaning = ["", *front_lines(front, table, front.index(model))], _ERROR
    if len(model.states) > 1:
        lines.append(f"The formulas are the rates of {', '.join(map(repr, model.states))}, in that order.")
        meaning += ", as a geometric mean over the states"
    lines.append(f"The error is the {meaning}.")
    print(printable("\n".join([*lines, *fit_results.chosen_lines(front, model, str(model), remarks)])), flush=True)
    if report:
        from matplotlib.figure import Figure

        states = pd.concat(data.states)
        fit_files.write_report(
            folder,
            front=front,
            chosen=model,
            table=table,
            train=TrainingTable(states, states),
            facts={**facts, "rows": f"{len(states):,}", "search": search, "error": meaning},
            remarks=remarks,
            trajectories=estimator.plot_trajectories(*data, figure=Figure()),
        )
    fit_files.finish(folder)
