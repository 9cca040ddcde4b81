"""The folder that `fit` writes to."""

import itertools
import os
import shlex
import subprocess
from pathlib import Path
from typing import Any

from pymoo_trees.cli.options import Given, check_out
from pymoo_trees.cli.terminal import notes_shown, tell, warnings_shown
from pymoo_trees.errors import InputError
from pymoo_trees.files import check_writable, write_text

_FILES = ("model.json", "front.json", "front.csv", "report.html")


def check_folder(folder: Path, data: Path | None, checkpoint: Path | None) -> None:
    """Fail before the search, not after it, if the results could not be written, or would replace what is read."""
    for name in _FILES:
        check_out(folder / name, data)
        if checkpoint and checkpoint.resolve() == (folder / name).resolve():
            raise InputError(f"The results would replace the checkpoint {checkpoint}. Give it another name.")
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    try:
        check_writable(nearest)
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror}. Choose another folder with --out.") from None


def save_models(model: Any, front: Any, folder: Path, overwrite: bool) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    earlier = [folder / name for name in _FILES if (folder / name).exists()]
    if earlier and not overwrite:
        aside = next(path for number in itertools.count(1) if not (path := folder / f"earlier-{number}").exists())
        aside.mkdir()
        for path in earlier:
            path.rename(aside / path.name)
        tell(f"Moved the earlier results to {aside}.")
    model.save(folder / "model.json")
    if front is not None:
        front.save(folder / "front.json")
    for name in _FILES[1 if front is None else 2 :]:
        if (folder / name).exists():
            write_text(folder / name, "")  # it would describe another fit; its link and mode stay for the new one


def write_report(folder: Path, **contents: Any) -> None:
    from pymoo_trees.reports.fit_report import FitReport, write_fit_report

    write_fit_report(folder / "report.html", FitReport(**contents, warnings=warnings_shown, notes=notes_shown))


def finish(folder: Path) -> None:
    """Remove the earlier files that this fit has not written again."""
    for path in (folder / name for name in _FILES):
        if path.is_file() and not path.stat().st_size:
            path.unlink()
    tell(f"Wrote {', '.join(name for name in _FILES if (folder / name).exists())} to {folder}.")


def suggest_predict(given: Given) -> None:
    """A model does not know the file's words for "no value", or its order of dates, so the hint repeats them."""
    words = ["pymoo-trees", "predict", str(given.out / "model.json"), "DATA"]
    words += [f"--missing={word}" for word in given.missing or []]
    words += [f"--exposure={given.exposure}"] if given.exposure else []
    words += [f"--date-order={given.date_order}"] if given.date_order else []
    tell(f"To predict: {subprocess.list2cmdline(words) if os.name == 'nt' else shlex.join(words)}")
