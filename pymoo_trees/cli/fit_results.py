"""What a search shows: the front and the chosen model, on the screen and in files."""

import textwrap
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from pymoo_trees.cli import fit_files
from pymoo_trees.cli.fit_data import Job
from pymoo_trees.cli.front_table import front_lines, table_lines
from pymoo_trees.cli.terminal import counted, printable, tell
from pymoo_trees.exports.text import MAX_WRITTEN_SIZE
from pymoo_trees.reports import scores
from pymoo_trees.results.inference.tables import why_no_uncertainty
from pymoo_trees.results.model import Model
from pymoo_trees.tables import TrainingTable, write_csv

_STOPS = {
    "patience": "it had stopped improving",
    "settled": "it was finding nothing but noise",
    "solved": "a law fits the rows exactly",
    "max_time": "the time was up",
    "interrupt": "Ctrl-C",
    "exhausted": "no new models could be made",
}


def present(
    estimator: Any, job: Job, rivals: Mapping[str, Model], facts: dict[str, object], folder: Path, report: bool
) -> None:
    front, model = estimator.front_, estimator.model_
    table, compared = scores.scored_front(front, job.train, job.test), _compared(estimator, job, rivals)
    write_front(front, table, folder)

    search, meaning = search_told(estimator), _error_meaning(estimator, job)
    remarks = front._remarks(model, is_noise_given=estimator.loss == "relative")
    lines = ["", *front_lines(front, table, front.index(model))]
    if "expected_error" in table:
        lines.append("The expected_error is the mean squared error to expect on new rows, allowing for the search.")
    lines.append(f"The error is the {meaning}.")
    if rivals:
        lines += ["", "Your formulas, as written:", *table_lines(compared)]
    is_single = model.classes is None and len(model.targets) == 1
    lines += chosen_lines(front, model, f"{job.train.y.name} = {model}" if is_single else str(model), remarks)
    print(printable("\n".join(lines)), flush=True)

    if report:
        from pymoo_trees.reports.fit_report import Fit, write_fit_report

        facts = {**facts, "rows": job.rows, "search": search, "error": meaning}
        tested = None if job.test is None else _errors(estimator, job.test)
        fit = Fit(front, model, table, job.train, job.test, estimator.history_, compared, facts, remarks, tested)
        write_fit_report(folder / "report.html", fit)
    fit_files.finish(folder)


def search_told(estimator: Any) -> str:
    """What the search did, for the report. If it ended early, the terminal is told at once."""
    search = f"{counted(estimator.n_gen_, 'generation')}, {counted(estimator.n_evals_, 'evaluation')}"
    if reason := _STOPS.get(estimator.stop_reason_):
        tell(f"The search ended early: {reason}.")
        search += f" (ended early: {reason})"
    return search


def chosen_lines(front: Any, model: Model, equations: str, remarks: list[str]) -> list[str]:
    lines = ["", f"Chosen, model {front.index(model)}:", equations, *_legend(model, equations), ""]
    if why_no_uncertainty(model) is None:
        lines += [model.summary(), ""]
    remarks = [textwrap.fill(remark, 100) for remark in remarks]
    return [*lines, *remarks, ""] if remarks else lines


def _legend(model: Model, equations: str) -> Iterator[str]:
    if model.classes is not None and len(model.classes) == 2:
        yield f"Where this is above 0, the class {model.classes[1]} is predicted."
    elif model.classes is not None:
        yield "The class with the highest score is predicted."
    if "fill(" in equations:
        yield "fill(x, v) is x, or v where x is missing."
    if any(model.inputs.category_of[index] is not None for index in model.expression.inputs):
        yield "`column=label` is 1 in the rows with that label, and 0 in the others."


def write_front(front: Any, table: pd.DataFrame, folder: Path) -> None:
    formulas = [str(each) if each.formula_size > MAX_WRITTEN_SIZE else each.to_text() for each in front]
    write_csv(table.assign(formula=formulas).reset_index(names="model"), folder / "front.csv")


def _errors(estimator: Any, rows: TrainingTable) -> list[float]:
    """Each member's error on these rows, under the search's own loss."""
    return estimator._errors(estimator.front_, estimator._rows(rows.X, rows.y, rows.weights, rows.sigma))


def _error_meaning(estimator: Any, job: Job) -> str:
    loss = estimator.loss or estimator._presets[estimator.preset].classification_loss
    if loss == "squared":
        return "squared error over the classes" if job.is_classification else "leave-one-out mean squared error"
    return {"error_rate": "share of rows misclassified", "log_loss": "log loss"}.get(loss, f"{loss} loss")


def _compared(estimator: Any, job: Job, rivals: Mapping[str, Model]) -> pd.DataFrame:
    """The user's formulas and the chosen model, all scored alike."""
    if not rivals:
        return pd.DataFrame()
    models, rows = [*rivals.values(), estimator.model_], job.train
    table = scores.scores(models, rows, job.test).assign(formula=[*rivals, "(the chosen model)"])
    everything = estimator.compare(list(rivals), rows.X, rows.y, rows.weights, sigma=rows.sigma).sort_index()
    losses = [loss for source in ("given", "chosen") for loss in everything["error"][everything["source"] == source]]
    table.insert(0, "training loss", losses)
    table.insert(0, "formula_size", [model.formula_size for model in models])
    return table
