"""What `fit` leaves behind: files in a folder, and the front on the screen."""

import itertools
import os
import shlex
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from pymoo_trees.cli.fit_data import Job
from pymoo_trees.cli.front_table import front_lines, table_lines
from pymoo_trees.cli.terminal import counted, printable, tell
from pymoo_trees.errors import InputError
from pymoo_trees.files import check_writable, write_text
from pymoo_trees.models.exports.text import MAX_WRITTEN_SIZE
from pymoo_trees.models.model import Model
from pymoo_trees.reports import scores
from pymoo_trees.tables import write_csv

_FILES = ("model.json", "front.json", "front.csv", "report.html")
_STOPS = {
    "patience": "it had stopped improving",
    "max_time": "the time was up",
    "interrupt": "Ctrl-C",
    "exhausted": "no new models could be made",
}


def check_folder(folder: Path) -> None:
    """Fail before the search, not after it, if the results could not be written."""
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    try:
        check_writable(nearest)
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror}. Choose another folder with --out.") from None


def save_models(estimator: Any, folder: Path, overwrite: bool) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    earlier = [folder / name for name in _FILES if (folder / name).exists()]
    if earlier and not overwrite:
        aside = next(path for number in itertools.count(1) if not (path := folder / f"earlier-{number}").exists())
        aside.mkdir()
        for path in earlier:
            path.rename(aside / path.name)
        tell(f"Moved the earlier results to {aside}.")
    estimator.model_.save(folder / "model.json")
    estimator.front_.save(folder / "front.json")
    for name in _FILES[2:]:
        if (folder / name).exists():
            write_text(folder / name, "")  # it would describe another fit; its link and mode stay for the new one


def present(
    estimator: Any, job: Job, rivals: Mapping[str, Model], facts: dict[str, object], folder: Path, report: bool
) -> None:
    front, model = estimator.front_, estimator.model_
    table, compared = scores.scored_front(front, job.train, job.test), _compared(estimator, job, rivals)
    formulas = [str(each) if each.formula_size > MAX_WRITTEN_SIZE else each.to_text() for each in front]
    write_csv(table.assign(formula=formulas).reset_index(names="model"), folder / "front.csv")

    reason = _STOPS.get(estimator.stop_reason_)
    search = f"{counted(estimator.n_gen_, 'generation')}, {counted(estimator.n_evals_, 'evaluation')}"
    if reason:
        tell(f"The search ended early: {reason}.")
    chosen = front.index(model)
    meaning = _error_meaning(estimator, job)
    lines = ["", *front_lines(front, table, chosen), f"The error is the {meaning}."]
    if rivals:
        lines += ["", "Your formulas, as written:", *table_lines(compared)]
    is_single = model.classes is None and len(model.targets) == 1
    lines += ["", f"Chosen, model {chosen}:", f"{job.train.y.name} = {model}" if is_single else str(model), ""]
    print(printable("\n".join(lines)), flush=True)

    if report:
        from pymoo_trees.reports.fit_report import Fit, write_fit_report

        rows = f"{len(job.train.X):,}" + (f", and {len(job.test.X):,} for testing" if job.test else "")
        search += f" (ended early: {reason})" if reason else ""
        facts = {**facts, "rows": rows, "search": search, "error": meaning}
        fit = Fit(front, model, table, job.train, job.test, estimator.history_, compared, facts)
        write_fit_report(folder / "report.html", fit)
    else:
        (folder / "report.html").unlink(missing_ok=True)
    tell(f"Wrote {', '.join(name for name in _FILES if (folder / name).exists())} to {folder}.")


def suggest_predict(folder: Path, missing: Sequence[str]) -> None:
    """A model does not know the file's words for "no value", so the hint repeats them."""
    words = ["pymoo-trees", "predict", str(folder / "model.json"), "DATA", *(f"--missing={word}" for word in missing)]
    tell(f"To predict: {subprocess.list2cmdline(words) if os.name == 'nt' else shlex.join(words)}")


def _error_meaning(estimator: Any, job: Job) -> str:
    loss = estimator.loss or estimator._presets[estimator.preset].classification_loss
    if loss == "squared":
        return "squared error over the classes" if job.is_classification else "leave-one-out mean squared error"
    return {"error_rate": "share of rows misclassified", "log_loss": "log loss"}.get(loss, f"{loss} loss")


def _compared(estimator: Any, job: Job, rivals: Mapping[str, Model]) -> pd.DataFrame:
    """The user's formulas and the chosen model, all scored alike."""
    if not rivals:
        return pd.DataFrame()
    models = [*rivals.values(), estimator.model_]
    table = scores.scores(models, job.train, job.test).assign(formula=[*rivals, "(the chosen model)"])
    everything = estimator.compare(list(rivals), job.train.X, job.train.y, job.train.weights).sort_index()
    losses = [loss for source in ("given", "chosen") for loss in everything["error"][everything["source"] == source]]
    table.insert(0, "training loss", losses)
    table.insert(0, "formula_size", [model.formula_size for model in models])
    return table
