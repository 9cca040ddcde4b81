"""`pymoo-trees fit`, from a table to saved results. Each kind of fit imports only what it needs."""

from typing import Any

import pandas as pd
import typer

from pymoo_trees.cli import fit_data, fit_files
from pymoo_trees.cli.options import TABLES_ONLY, Given
from pymoo_trees.cli.terminal import tell

INTERRUPTED = 130  # the shell's status for Ctrl-C


def run(given: Given) -> None:
    fit_files.check_folder(given.out, given.data, given.checkpoint)
    table = fit_data.read(given)
    facts = {"data": given.data.name if given.data else given.example}
    if given.formula is not None:
        _known_formula(given, table, facts)
        return
    if given.rate:
        from pymoo_trees.cli import fit_dynamics

        fit_dynamics.fit_known(table, given, facts)
        return
    facts |= given.chosen("algorithm objectives effort seed")
    estimator = _dynamics(given, table, facts) if given.time else _formulas(given, table, facts)
    if estimator.stop_reason_ == "interrupt":
        raise typer.Exit(INTERRUPTED)


def _known_formula(given: Given, table: pd.DataFrame, facts: dict[str, Any]) -> None:
    from pymoo_trees.cli import fit_known

    job = fit_data.prepare(table, given)
    model = fit_known.fitted(job, given, table)
    fit_files.save_models(model, None, given.out, given.overwrite)
    fit_known.present(model, job, facts, given.out, report=not given.no_report)
    fit_files.suggest_predict(given)


def _formulas(given: Given, table: pd.DataFrame, facts: dict[str, Any]) -> Any:
    job = fit_data.prepare(table, given)
    if job.is_classification:
        given.refuse(f"start {TABLES_ONLY}", "{} would apply to regression, not to classification.")
    else:
        given.refuse("class_weight threshold", "{} would apply to classes. Pass --task classification.")

    from pymoo_trees.cli import fit_estimator, fit_results

    estimator = fit_estimator.for_table(job, given)
    rivals = fit_estimator.rivals(job, given)
    _search(given, estimator, job.train.X, job.train.y, **job.train.noise)
    facts |= given.chosen("preset loss quantile template noise groups")
    facts |= {"class weights": ", ".join(given.class_weight)} if given.class_weight else {}
    fit_results.present(estimator, job, rivals, facts, given.out, report=not given.no_report)
    fit_files.suggest_predict(given)
    return estimator


def _dynamics(given: Given, table: pd.DataFrame, facts: dict[str, Any]) -> Any:
    from pymoo_trees.cli import fit_dynamics, fit_estimator

    trajectories = fit_dynamics.prepare(table, given.time, given.run, given.target)
    guesses = fit_dynamics.guesses(given.start, trajectories)
    estimator = fit_estimator.for_dynamics(given, start=guesses, **given.chosen("order"))
    _search(given, estimator, *trajectories)
    fit_dynamics.present(estimator, trajectories, facts, given.out, report=not given.no_report)
    return estimator


def _search(given: Given, estimator: Any, *rows: Any, **noise: Any) -> None:
    """Fit and save. After Ctrl-C, that is the front so far."""
    if given.checkpoint and given.checkpoint.parent == given.out:
        given.out.mkdir(parents=True, exist_ok=True)
    try:
        estimator.fit(*rows, **noise)
    except KeyboardInterrupt:
        if not hasattr(estimator, "front_"):
            tell("Stopped before there was a model to keep.")
            raise
    fit_files.save_models(estimator.model_, estimator.front_, given.out, given.overwrite)
