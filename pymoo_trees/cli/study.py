"""`pymoo-trees study`: run a study file, and say what came of it."""

from pathlib import Path
from typing import Annotated

import typer

from pymoo_trees.cli.options import in_panel
from pymoo_trees.cli.terminal import counted, printable, tell

WHERE, PART = "Where to run", "Only a part of the study"
INTERRUPTED = 130  # the shell's status for Ctrl-C
SOME_FAILED = 3  # apart from 1 for bad input and 2 for bad flags

Text = str | None
Texts = list[str] | None


def study(
    file: Annotated[Path, typer.Argument(help="A TOML file. It names code to import: trust it like a script.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for the runs, the tables and the report.")],
    jobs: Annotated[int, in_panel(WHERE, "N", "Worker processes, or -1 for one a core. 1 by default.", min=-1)] = 1,
    scheduler: Annotated[Text, in_panel(WHERE, "ADDRESS", "A Dask scheduler, whose workers make the runs.")] = None,
    datasets: Annotated[Texts, in_panel(PART, "NAMES", "Names or patterns, such as '*_fri_*,1027_ESL'.")] = None,
    methods: Annotated[Texts, in_panel(PART, "NAMES", "Names or patterns, with commas between.")] = None,
    seeds: Annotated[int | None, in_panel(PART, "N", "The first N seeds.", min=1)] = None,
    stored_only: Annotated[bool, in_panel(PART, None, "Make no runs: report on the stored.", "--stored-only")] = False,
    cache: Annotated[Path | None, typer.Option(metavar="DIR", help="The folder for PMLB's files.")] = None,
    no_report: Annotated[bool, typer.Option("--no-report", help="Write only runs.csv and fronts.csv.")] = False,
) -> None:
    """Run every method on every data set with every seed. Writes runs.csv and report.html.

    The same command goes on from where it stopped. The exit status is 3 if some runs failed.
    """
    from pymoo_trees.studies.study import Study

    try:
        results = Study.from_file(file).run(
            out,
            jobs=jobs,
            scheduler=scheduler,
            datasets=_names(datasets),
            methods=_names(methods),
            seeds=seeds,
            cache=cache,
            stored_only=stored_only,
            report=not no_report,
            progress=True,
        )
    except KeyboardInterrupt:
        tell("Stopped. Finished runs are stored: the same command goes on, and --stored-only reports on them.")
        raise typer.Exit(INTERRUPTED) from None

    summary = results.summary()
    is_ranked = len(results.datasets) > 1 and "test_hv" in summary and summary["test_hv"].count() > 1
    if is_ranked:
        summary["test_hv_rank"] = results.compare("test_hv").ranks()
    if len(summary):
        print(printable(summary.reset_index().to_string(index=False, float_format="{:.4g}".format, na_rep="-")))
        tell("These are medians over the data sets of the medians over the seeds.")
    if is_ranked:
        tell("Each data set's hypervolumes have their own scale, so compare by test_hv_rank: a mean rank, 1 at best.")
    tell(f"Wrote {out / 'runs.csv'}" + ("." if no_report else f" and {out / 'report.html'}."))
    if results.n_missing:
        tell(f"Not made yet: {counted(results.n_missing, 'run')}.")
    if len(results.failures):
        tell(f"{counted(len(results.failures), 'run')} failed. runs.csv gives the causes; the same command retries.")
        raise typer.Exit(SOME_FAILED)


def _names(given: list[str] | None) -> list[str] | None:
    """A text with a bracket stays whole: it is a member of a grid, such as `ridge(alpha=1, tol=0.1)`."""
    if not given:
        return None
    return [name.strip() for text in given for name in ([text] if "(" in text else text.split(","))]
