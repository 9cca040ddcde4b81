"""`pymoo-trees fit`: its options, and the steps from a table to saved results."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from pymoo_trees.cli import options
from pymoo_trees.cli.options import in_panel
from pymoo_trees.cli.terminal import tell
from pymoo_trees.errors import InputError

DATA, SEARCH, BUDGET, KNOWN, RESULTS = "Data", "Search", "Budget", "What you already know", "Results"
INTERRUPTED = 130  # the shell's status for Ctrl-C

Text = str | None
Texts = list[str] | None


def fit(
    data: Annotated[Path | None, typer.Argument(help="A CSV, TSV, Excel or Parquet file.", show_default=False)] = None,
    target: Annotated[Texts, in_panel(DATA, "COLUMN", "The column to predict. Repeat it for several.")] = None,
    example: Annotated[Text, in_panel(DATA, "NAME", "A built-in table in place of DATA: diabetes, iris, ...")] = None,
    task: Annotated[
        Literal["regression", "classification"] | None,
        in_panel(DATA, "TASK", "regression or classification. By default, a text target is classified."),
    ] = None,
    ignore: Annotated[Texts, in_panel(DATA, "COLUMN", "A column to leave out. Repeatable.")] = None,
    text: Annotated[Texts, in_panel(DATA, "COLUMN", "A column of categories that look like numbers.")] = None,
    weights: Annotated[Text, in_panel(DATA, "COLUMN", "The column that gives each row's weight.")] = None,
    test_size: Annotated[float, in_panel(DATA, "SHARE", "Set this share of rows aside to test on.")] = 0.0,
    space: Annotated[
        Literal["modular", "neural"] | None,
        in_panel(SEARCH, "KIND", "modular or neural. Classification is neural by default."),
    ] = None,
    preset: Annotated[str, in_panel(SEARCH, "NAME", "default, paper, or a variant from the papers.")] = "default",
    algorithm: Annotated[Text, in_panel(SEARCH, "NAME", "A stock pymoo algorithm: nsga2, nsga3, ...")] = None,
    objectives: Annotated[Text, in_panel(SEARCH, "LIST", "Of error, size, formula_size, features, depth.")] = None,
    loss: Annotated[
        Text, in_panel(SEARCH, "NAME", "squared, absolute, huber or quantile; for classes, error_rate or log_loss.")
    ] = None,
    quantile: Annotated[float | None, in_panel(SEARCH, "Q", "Fit this quantile, such as 0.9.")] = None,
    seed: Annotated[int, in_panel(SEARCH, "N", "One seed gives one result. 0 by default.", min=0)] = 0,
    n_gen: Annotated[int | None, in_panel(BUDGET, "N", "Generations.", min=0)] = None,
    pop_size: Annotated[int | None, in_panel(BUDGET, "N", "Individuals in the population.", min=2)] = None,
    max_time: Annotated[float | None, in_panel(BUDGET, "SECONDS", "Stop after this long.")] = None,
    patience: Annotated[int | None, in_panel(BUDGET, "N", "Stop after N generations without gain.", min=1)] = None,
    jobs: Annotated[int, in_panel(BUDGET, "N", "Threads, or -1 for one a core. The result is the same.")] = 1,
    checkpoint: Annotated[Path | None, in_panel(BUDGET, "FILE", "Save the search here, and go on from it.")] = None,
    functions: Annotated[Text, in_panel(KNOWN, "LIST", "The functions to use, such as add,mul,div,exp.")] = None,
    primitive: Annotated[Texts, in_panel(KNOWN, "TEXT", "A function of your own: 'hill(a,b)=a/(a+b)'.")] = None,
    start: Annotated[Texts, in_panel(KNOWN, "FORMULA", "A formula to start from. Repeatable.")] = None,
    compare: Annotated[Texts, in_panel(KNOWN, "FORMULA", "A formula to score beside the front. Repeatable.")] = None,
    max_size: Annotated[int | None, in_panel(KNOWN, "N", "The most nodes in a formula or neural tree.", min=1)] = None,
    max_inputs: Annotated[int | None, in_panel(KNOWN, "N", "The most columns that a model may use.", min=1)] = None,
    no_nesting: Annotated[Texts, in_panel(KNOWN, "RULE", "exp: no exp within exp. sin:exp: no exp within sin.")] = None,
    increasing: Annotated[Texts, in_panel(KNOWN, "COLUMN", "The prediction never falls with this column.")] = None,
    decreasing: Annotated[Texts, in_panel(KNOWN, "COLUMN", "The prediction never rises with this column.")] = None,
    out: Annotated[Path, in_panel(RESULTS, "DIR", "The folder for the results; results by default.")] = Path("results"),
    select: Annotated[Text, in_panel(RESULTS, "RULE", f"How to choose the model: {options.RULES}.")] = None,
    overwrite: Annotated[
        bool, in_panel(RESULTS, None, "Replace earlier results, which otherwise move to a subfolder.", "--overwrite")
    ] = False,
    no_report: Annotated[bool, in_panel(RESULTS, None, "Do not write report.html.", "--no-report")] = False,
    sep: options.Separator = None,
    decimal: options.Decimal = None,
    header_row: options.HeaderRow = None,
    sheet: options.Sheet = None,
    encoding: options.Encoding = "utf-8-sig",
    missing: options.Missing = None,
) -> None:
    """Search a table for formulas. Writes model.json, front.json, front.csv and report.html."""
    if (data is None) == (example is None):
        raise InputError(
            "Give either a file, as in `fit data.csv --target y`, or an example: `fit --example diabetes`."
        )

    from pymoo_trees.cli import fit_data, fit_estimator, fit_results
    from pymoo_trees.tables import read_table
    from pymoo_trees.tables.names import matching

    if needed := next((name for name in target or [] if matching(ignore or [], name)), None):
        raise InputError(f"The column {needed!r} is given to both --target and --ignore.")
    fit_results.check_folder(out)
    if data is None:
        table, target = fit_data.example_table(str(example), seed, target, ignore or [], text or [])
    else:
        table = read_table(
            data,
            sep=sep,
            decimal=decimal,
            header_row=header_row,
            sheet=sheet,
            encoding=encoding,
            missing=missing or [],
            ignore=ignore or [],
            text=text or [],
        )
    job = fit_data.prepare(table, target or [], task, weights, text or [], test_size, seed)
    known = fit_estimator.Knowledge(
        functions=functions,
        primitives=primitive or [],
        start=start or [],
        compare=compare or [],
        max_size=max_size,
        max_inputs=max_inputs,
        no_nesting=no_nesting or [],
        increasing=increasing or [],
        decreasing=decreasing or [],
    )
    search = {"preset": preset, "algorithm": algorithm, "objectives": fit_estimator.listed(objectives), "loss": loss}
    budget = {"n_gen": n_gen, "pop_size": pop_size, "max_time": max_time, "patience": patience, "n_jobs": jobs}
    estimator = fit_estimator.build(
        job, known, space, quantile, **search, **budget, select=select, checkpoint=checkpoint, random_state=seed
    )
    rivals = fit_estimator.rivals(job, known)
    if checkpoint and checkpoint.parent == out:
        out.mkdir(parents=True, exist_ok=True)

    try:
        estimator.fit(job.train.X, job.train.y, sample_weight=job.train.weights)
    except KeyboardInterrupt:
        if not hasattr(estimator, "front_"):
            tell("Stopped before there was a model to keep.")
            raise

    fit_results.save_models(estimator, out, overwrite)
    facts = {"data": data.name if data else example, **{name: value for name, value in search.items() if value}}
    fit_results.present(estimator, job, rivals, facts | {"seed": seed}, out, report=not no_report)
    fit_results.suggest_predict(out, missing or [])
    if estimator.stop_reason_ == "interrupt":
        raise typer.Exit(INTERRUPTED)
