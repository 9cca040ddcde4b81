"""What a search shows: the front and the chosen model, on the screen and in files."""

import textwrap
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from pymoo_trees.cli import fit_files
from pymoo_trees.cli.fit_data import Job
from pymoo_trees.cli.front_table import front_lines, table_lines
from pymoo_trees.cli.terminal import counted, printable, tell
from pymoo_trees.reports import scores
from pymoo_trees.reports.legend import legend
from pymoo_trees.results.inference.tables import why_no_uncertainty
from pymoo_trees.results.model import Model
from pymoo_trees.tables import write_csv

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
    front = estimator.front_
    model = estimator.model_
    table = scores.scored_front(front, job.train, job.test)
    compared = _compared(estimator, job, rivals)
    write_front(front, table, folder)

    search = search_told(estimator)
    meaning = _error_meaning(estimator, job)
    remarks = front.remarks(model)
    lines = ["", *front_lines(front, scores.leading(table), front.index(model))]
    if "expected_error" in table:
        lines.append("The expected_error is the mean squared error to expect on new rows, allowing for the search.")
    lines.append(f"The error is the {meaning}.")
    if job.is_classification:
        lines.append(scores.recall_meaning(job.train.y))
    if rivals:
        lines += ["", "Your formulas, as written:", *table_lines(compared)]
    is_single = model.classes is None and len(model.targets) == 1
    lines += chosen_lines(front, model, f"{job.train.y.name} = {model}" if is_single else str(model), remarks)
    if job.is_classification:
        lines += [_class_scores(table.iloc[front.index(model)], "test" if job.test else "train"), ""]
    print(printable("\n".join(lines)), flush=True)

    if report:
        test = job.test
        fit_files.write_report(
            folder,
            front=front,
            chosen=model,
            table=scores.leading(table),
            train=job.train,
            test=job.test,
            history=estimator.history_,
            rivals=compared,
            facts={**facts, "rows": job.rows, "search": search, "error": meaning},
            remarks=remarks,
            test_errors=test and estimator.front_errors(test.X, test.y, test.weights, sigma=test.sigma),
        )
    fit_files.finish(folder)


def _class_scores(measured: pd.Series, part: str) -> str:
    listed = (
        f"{name.partition(' ')[2]} {value:.4f}" for name, value in measured.items() if name.startswith(f"{part} ")
    )
    return f"On the {'test' if part == 'test' else 'training'} rows: {', '.join(listed)}."


def search_told(estimator: Any) -> str:
    """What the search did, for the report. If it ended early, the terminal is told at once."""
    search = f"{counted(estimator.n_gen_, 'generation')}, {counted(estimator.n_evals_, 'evaluation')}"
    if reason := _STOPS.get(estimator.stop_reason_):
        tell(f"The search ended early: {reason}.")
        search += f" (ended early: {reason})"
    return search


def chosen_lines(front: Any, model: Model, equations: str, remarks: list[str]) -> list[str]:
    lines = ["", f"Chosen, model {front.index(model)}:", equations, *legend(model), ""]
    if why_no_uncertainty(model) is None:
        lines += [model.summary(), ""]
    remarks = [textwrap.fill(remark, 100) for remark in remarks]
    return [*lines, *remarks, ""] if remarks else lines


def write_front(front: Any, table: pd.DataFrame, folder: Path) -> None:
    formulas = [str(each) if each.is_too_long else each.to_text() for each in front]
    write_csv(table.assign(formula=formulas).reset_index(names="model"), folder / "front.csv")


def _error_meaning(estimator: Any, job: Job) -> str:
    loss = estimator.loss_name
    if loss == "squared":
        return "squared error over the classes" if job.is_classification else "leave-one-out mean squared error"
    return {"error_rate": "share of rows misclassified", "log_loss": "log loss"}.get(loss, f"{loss} loss")


def _compared(estimator: Any, job: Job, rivals: Mapping[str, Model]) -> pd.DataFrame:
    """The user's formulas and the chosen model, all scored alike."""
    if not rivals:
        return pd.DataFrame()
    models = [*rivals.values(), estimator.model_]
    rows = job.train
    table = scores.scores(models, rows, job.test).assign(formula=[*rivals, "(the chosen model)"])
    everything = estimator.compare(list(rivals), rows.X, rows.y, **rows.noise).sort_index()
    losses = [loss for source in ("given", "chosen") for loss in everything["error"][everything["source"] == source]]
    table.insert(0, "training loss", losses)
    table.insert(0, "formula_size", [model.formula_size for model in models])
    return table
