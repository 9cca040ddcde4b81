"""`fit --time`: differential equations for a table of trajectories, found or known."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

import pymoo_trees as pt
from pymoo_trees.cli import fit_files, fit_results, options
from pymoo_trees.cli.fit_known import settings
from pymoo_trees.cli.front_table import front_lines
from pymoo_trees.cli.terminal import counted, printable, tell
from pymoo_trees.errors import InputError
from pymoo_trees.formula.columns import label_of
from pymoo_trees.reports import scores
from pymoo_trees.tables import TrainingTable, find_column
from pymoo_trees.tables.times import elapsed_days
from pymoo_trees.trees.parser import parse_open_formula

_ERROR = "mean squared error along the integrated trajectories"


class Trajectories(NamedTuple):
    """The arguments of `DynamicsRegressor.fit`, each by the label of its run."""

    t: dict[Any, pd.Series]
    states: dict[Any, pd.DataFrame]
    forcing: dict[Any, pd.DataFrame] | None


def prepare(table: pd.DataFrame, time: str, run: str | None, targets: Sequence[str]) -> Trajectories:
    """The `targets` are the states, and any other columns are known inputs. With none, all columns are states."""
    names = list(table.columns)
    time = find_column(names, time)
    run = None if run is None else find_column(names, run)
    others = [name for name in names if name not in (time, run)]
    states = list(dict.fromkeys(find_column(names, name) for name in targets)) or others
    if not states or time == run or not set(states) <= set(others):
        raise InputError("--time, --run and the states must be different columns, and there must be a state.")
    if table[time].dtype.kind in "mM":
        table = table.assign(**{time: elapsed_days(table[time])})
        tell("The rates are per day.")
    for name in names:
        if name != run and table[name].dtype.kind not in "iufb":
            advice = "Make it a number or a date" if name == time else "Pass it to --run or to --ignore"
            raise InputError(f"The column {name!r} does not hold numbers. {advice}.")
        if name in (time, run) and table[name].hasnans:
            raise InputError(f"The column {name!r} has a gap in row {table[name].isna().idxmax()}. Drop the row.")
    groups: Any = [(1, table)] if run is None else table.groupby(run, sort=False, observed=True)
    runs = {label_of(label): rows for label, rows in groups}
    for rows in runs.values():
        if (falls := rows[time].diff() < 0).any():
            raise InputError(
                f"The times must rise, but do not in row {falls.idxmax()}. Sort the rows, or name the column that tells"
                " separate runs apart with --run."
            )
    inputs = [name for name in others if name not in states]
    known = f", given {', '.join(map(repr, inputs))}" if inputs else ""
    tell(f"Task: the motion of {', '.join(map(repr, states))}{known}.")
    tell(f"Fitting {counted(len(table), 'row')} in {counted(len(runs), 'trajectory', 'trajectories')}.")

    def by_run(columns: Any) -> dict[Any, Any]:
        return {label: rows[columns] for label, rows in runs.items()}

    return Trajectories(by_run(time), by_run(states), by_run(inputs) if inputs else None)


def guesses(texts: Sequence[str], data: Trajectories) -> list[dict[str, str]] | None:
    """Systems from the texts of `--start`. A state that is named again begins another."""
    states = list(next(iter(data.states.values())))
    systems: list[dict[str, str]] = []
    for text in texts:
        name, formula = _equation(text)
        if not name and len(states) > 1:
            raise InputError(f"--start needs to name a state, as in '{states[0]}={text}'.")
        state = find_column(states, name) if name else states[0]
        if not systems or state in systems[-1]:
            systems.append({})
        systems[-1][state] = formula
    return systems or None


def fit_known(table: pd.DataFrame, given: options.Given, facts: Mapping[str, object]) -> None:
    """The columns that are named like states were observed, and the others that the equations name are inputs."""
    rates = dict(map(_equation, given.rate))
    if len(rates) < len(given.rate) or "" in rates:
        raise InputError("Give --rate once for each state, as in --rate 'x=-k*x'.")
    initial = options.assignments("--initial", given.initial, "S=762")
    states = [name for name in table if name in rates]
    if not states:
        raise InputError(f"No column is named like a state. The columns are {', '.join(map(repr, table))}.")
    parsed = [parse_open_formula(text, states) for text in [*rates.values(), *initial.values()]]
    named = {name for formula in parsed for name, _ in formula.constants}
    if ignored := named & set(given.ignore):
        raise InputError(f"The equations name the column {min(ignored)!r}, which is given to --ignore.")
    kept = {*states, *named, *(find_column(list(table), name) for name in given.chosen("time run").values())}
    data = prepare(table[[name for name in table if name in kept]], given.time, given.run, states)
    known = settings(given.guess, given.bounds) | given.chosen("t0 noise")
    if given.sigma:
        sigma = table[find_column(list(table), given.sigma)]
        known["sigma"] = {label: sigma[times.index] for label, times in data.t.items()}
    model = pt.fit_equations(rates, data.t, data.states, forcing=data.forcing, initial=initial, **known)
    fit_files.save_models(model, None, given.out, given.overwrite)
    print(printable(f"\n{model.summary()}\n"), flush=True)
    _finish(model, pt.Front([model]), data, given.out, not given.no_report, facts, is_given=True)


def present(estimator: Any, data: Trajectories, facts: Mapping[str, object], folder: Path, report: bool) -> None:
    front, model = estimator.front_, estimator.model_
    table = scores.measures(front)
    fit_results.write_front(front, table, folder)
    search = fit_results.search_told(estimator)
    remarks = [] if model.unfollowed else front.remarks(model)
    lines = ["", *front_lines(front, table, front.index(model))]
    meaning = _ERROR
    if len(model.states) > 1:
        lines.append(f"The formulas are the rates of {', '.join(map(repr, model.states))}, in that order.")
        meaning += ", as a geometric mean over the states"
    lines.append(f"The error is the {meaning}.")
    print(printable("\n".join([*lines, *fit_results.chosen_lines(front, model, str(model), remarks)])), flush=True)
    _finish(model, front, data, folder, report, facts={**facts, "search": search, "error": meaning}, remarks=remarks)


def _finish(model: Any, front: Any, data: Trajectories, folder: Path, report: bool, facts: Any, **parts: Any) -> None:
    if report:
        from matplotlib.figure import Figure

        states = pd.concat(data.states.values())
        fit_files.write_report(
            folder,
            front=front,
            chosen=model,
            table=scores.measures(front),
            train=TrainingTable(states, states),
            facts={**facts, "rows": f"{len(states):,}"},
            trajectories=model.plot_trajectories(*data, figure=Figure()),
            **parts,
        )
    fit_files.finish(folder)


def _equation(text: str) -> tuple[str, str]:
    """The state, or nothing, and the rate. A comparison such as x >= 1 may stand in the rate."""
    *state, rate = re.split(r"(?<![<>=!])=(?!=)", text, maxsplit=1)
    return re.sub(r"^d\((.*)\)/dt$", r"\1", "".join(state).strip()), rate
