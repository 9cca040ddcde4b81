"""`pymoo-trees study`: run a study file, and say what came of it."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pymoo_trees.cli.options import in_panel
from pymoo_trees.cli.terminal import counted, printable, tell

if TYPE_CHECKING:
    from pymoo_trees.studies.results import StudyResults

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

    _show_summary(results)
    tell(f"Wrote {out / 'runs.csv'}" + ("." if no_report else f" and {out / 'report.html'}."))
    if no_report and (out / "report.html").exists():
        tell("The report and the tables in that folder are an earlier command's.")
    if results.n_missing:
        tell(f"Not made yet: {counted(results.n_missing, 'run')}.")
    if n_warned := int((results.runs["warnings"] != "").sum()):
        tell(f"{counted(n_warned, 'run')} gave warnings, which runs.csv lists.")
    if len(results.failures):
        tell(f"{counted(len(results.failures), 'run')} failed. runs.csv gives the causes; the same command retries.")
        raise typer.Exit(SOME_FAILED)


def _show_summary(results: "StudyResults") -> None:
    from pymoo_trees.studies.comparison import SHARES, Comparison

    summary, shared = results.summary(), results.shared_datasets
    is_ranked = len(shared) > 1 and "test_hv" in summary and summary["test_hv"].count() > 1
    if is_ranked:
        summary["test_hv_rank"] = Comparison(results.shared_runs, "test_hv").ranks()
    if len(summary):
        print(printable(summary.reset_index().to_string(index=False, float_format="{:.4g}".format, na_rep="-")))
        lead = "Beside the shares of runs that succeed, these" if summary.columns[0] in SHARES else "These"
        tell(f"{lead} are medians over the data sets of the medians over the seeds.")
    if len(shared) < (n_finished := len(results.finished_datasets)):
        tell(f"The summary covers only data sets on which every method finished a run: {len(shared)} of {n_finished}.")
    if is_ranked:
        tell("Each data set's hypervolumes have their own scale, so compare by test_hv_rank: a mean rank, 1 at best.")


def _names(given: list[str] | None) -> list[str] | None:
    """A comma in brackets belongs to a member of a grid, such as `ridge(alpha=1, tol=0.1)`."""
    if not given:
        return None
    names: list[str] = []
    for part in ",".join(given).split(","):
        if names and names[-1].count("(") > names[-1].count(")"):
            names[-1] += f",{part}"
        else:
            names.append(part)
    return [name.strip() for name in names]
