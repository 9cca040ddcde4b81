"""`fit --formula`: the constants of a formula whose form is known. Nothing here needs the search."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from pymoo_trees.cli import fit_files, options
from pymoo_trees.cli.fit_data import Job
from pymoo_trees.cli.front_table import table_lines
from pymoo_trees.cli.terminal import printable
from pymoo_trees.errors import InputError
from pymoo_trees.reports import scores
from pymoo_trees.results.fit_formula import fit_formula
from pymoo_trees.results.front import Front
from pymoo_trees.results.model import Model
from pymoo_trees.tables import find_column


def settings(guess: list[str] | None, bounds: list[str] | None) -> dict[str, Any]:
    """The arguments of `fit_formula`, from NAME=VALUE and NAME=LOW:HIGH."""
    guesses = options.assignments("--guess", guess, "K=0.1")
    limits = options.assignments("--bounds", bounds, "K=0:10")
    return {
        "guess": {name: options.number("--guess", name, text) for name, text in guesses.items()},
        "bounds": {name: _limits(name, text) for name, text in limits.items()},
    }


def fitted(job: Job, given: options.Given, table: pd.DataFrame) -> Model:
    rows = job.train
    absent = [*given.ignore, *table.columns.difference(rows.X.columns)]  # these must not be taken for constants
    known = settings(given.guess, given.bounds)
    noise = rows.noise | given.chosen("loss quantile noise")
    x_sigma = {
        find_column(list(rows.X), name): _sigma(text, table.loc[rows.X.index])
        for name, text in options.assignments("--x-sigma", given.x_sigma, "x=0.1").items()
    }
    model = fit_formula(given.formula, rows.X, rows.y, x_sigma=x_sigma or None, **noise, **known)
    for constant in model.formula.parameters.constants:
        if constant.name in absent and constant.name not in (*known["guess"], *known["bounds"]):
            raise InputError(
                f"The formula names the column {constant.name!r}, which is not an input. If you mean a constant,"
                " call it something else, or give it a --guess."
            )
    return model


def present(model: Model, job: Job, facts: Mapping[str, object], folder: Path, report: bool) -> None:
    lines = ["", model.summary(), ""]
    if job.test is not None:
        compared = scores.beside_a_line(model, job.train, job.test, model.features)
        lines += [*table_lines(compared[[*compared.columns[1:], "model"]]), ""]
    print(printable("\n".join(lines)), flush=True)
    if report:
        front = Front([model])
        fit_files.write_report(
            folder,
            front=front,
            chosen=model,
            table=scores.scored_front(front, job.train, job.test),
            train=job.train,
            test=job.test,
            facts={**facts, "rows": job.rows},
            is_given=True,
        )
    fit_files.finish(folder)


def _sigma(text: str, table: pd.DataFrame) -> Any:
    try:
        return float(text)
    except ValueError:
        return table[find_column(list(table), text)]


def _limits(name: str, text: str) -> tuple[float | None, ...]:
    if text.count(":") != 1:
        raise InputError(f"--bounds takes LOW:HIGH, as in {name}=0:10, or {name}=0: for no upper bound, not {text!r}.")
    return tuple(options.number("--bounds", name, end) if end.strip() else None for end in text.split(":"))
