"""`pymoo-trees fit`: its options, and the steps from a table to saved results."""

from functools import partial
from pathlib import Path
from typing import Annotated, Literal

import typer

from pymoo_trees.cli import options
from pymoo_trees.cli.options import in_panel
from pymoo_trees.cli.terminal import tell
from pymoo_trees.errors import InputError

DATA, SEARCH, BUDGET, KNOWN, RESULTS = "Data", "Search", "Budget", "What you already know", "Results"
FORMULA, DYNAMICS = "A formula whose form is known", "Differential equations"
INTERRUPTED = 130  # the shell's status for Ctrl-C

_SEARCH_ONLY = (
    "space preset algorithm objectives n_gen pop_size max_time patience jobs effort scheduler checkpoint functions"
    " primitive start compare max_size max_inputs no_nesting increasing decreasing select template no_intercept"
    " units target_units time"
)
_TABLES_ONLY = "compare quantile sigma template no_intercept units target_units"
_REGRESSION_ONLY = f"start {_TABLES_ONLY}"
_NOT_FOR_DYNAMICS = f"{_TABLES_ONLY} example task weights test_size space preset loss increasing decreasing"

Text = str | None
Texts = list[str] | None


def fit(
    context: typer.Context,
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
    sigma: Annotated[Text, in_panel(DATA, "COLUMN", "The column that gives the target's standard deviation.")] = None,
    test_size: Annotated[float, in_panel(DATA, "SHARE", "Set this share of rows aside to test on.")] = 0.0,
    test_by: Annotated[
        Text, in_panel(DATA, "COLUMN", "Test on the latest rows by this column, as with any dates; or random.")
    ] = None,
    formula: Annotated[Text, in_panel(FORMULA, "TEXT", "Fit its constants, with no search: 'a*x/(b + x)'.")] = None,
    guess: Annotated[Texts, in_panel(FORMULA, "NAME=VALUE", "A constant's starting value. Repeatable.")] = None,
    bounds: Annotated[Texts, in_panel(FORMULA, "NAME=LOW:HIGH", "Leave out an end for no bound. Repeatable.")] = None,
    time: Annotated[
        Text, in_panel(DYNAMICS, "COLUMN", "Find the rates of the targets, or of all other columns.")
    ] = None,
    run: Annotated[Text, in_panel(DYNAMICS, "COLUMN", "The column that tells separate trajectories apart.")] = None,
    space: Annotated[
        Literal["modular", "neural"] | None,
        in_panel(SEARCH, "KIND", "modular or neural. Classification is neural by default."),
    ] = None,
    preset: Annotated[str, in_panel(SEARCH, "NAME", "default, paper, or a variant from the papers.")] = "default",
    algorithm: Annotated[Text, in_panel(SEARCH, "NAME", "A stock pymoo algorithm: nsga2, nsga3, ...")] = None,
    objectives: Annotated[Text, in_panel(SEARCH, "LIST", "Of error, size, formula_size, features, depth.")] = None,
    loss: Annotated[
        Text, in_panel(SEARCH, "NAME", "squared, relative, poisson, absolute, huber; or error_rate, log_loss.")
    ] = None,
    quantile: Annotated[float | None, in_panel(SEARCH, "Q", "Fit this quantile, such as 0.9.")] = None,
    seed: Annotated[int, in_panel(SEARCH, "N", "One seed gives one result. 0 by default.", min=0)] = 0,
    n_gen: Annotated[int | None, in_panel(BUDGET, "N", "Generations.", min=0)] = None,
    pop_size: Annotated[int | None, in_panel(BUDGET, "N", "Individuals in the population.", min=2)] = None,
    max_time: Annotated[float | None, in_panel(BUDGET, "SECONDS", "Stop after this long.")] = None,
    patience: Annotated[int | None, in_panel(BUDGET, "N", "Stop after N generations without gain.", min=1)] = None,
    jobs: Annotated[int, in_panel(BUDGET, "N", "Threads; by default, one a core. The result is the same.")] = -1,
    effort: Annotated[int | None, in_panel(BUDGET, "N", "N times the work, on islands. 1 by default.", min=1)] = None,
    scheduler: Annotated[Text, in_panel(BUDGET, "ADDRESS", "A Dask scheduler, whose workers run the islands.")] = None,
    checkpoint: Annotated[Path | None, in_panel(BUDGET, "FILE", "Save the search here, and go on from it.")] = None,
    functions: Annotated[Text, in_panel(KNOWN, "LIST", "The functions to use, such as add,mul,div,exp.")] = None,
    primitive: Annotated[Texts, in_panel(KNOWN, "TEXT", "A function of your own: 'hill(a,b)=a/(a+b)'.")] = None,
    template: Annotated[Text, in_panel(KNOWN, "TEXT", "The outer form, such as 'f(T)*g(P) + c'.")] = None,
    no_intercept: Annotated[bool, in_panel(KNOWN, None, "Add no constant to the formula.", "--no-intercept")] = False,
    units: Annotated[Texts, in_panel(KNOWN, "COLUMN=UNIT", "A column's unit, such as speed=m/s. Repeatable.")] = None,
    target_units: Annotated[Texts, in_panel(KNOWN, "UNIT", "The target's unit. Repeat it for several.")] = None,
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
    data_rows: options.DataRows = None,
    date_order: options.DateOrder = None,
    sheet: options.Sheet = None,
    encoding: options.Encoding = "utf-8-sig",
    missing: options.Missing = None,
) -> None:
    """Search a table for formulas, or fit one that you know. Writes model.json, the front and report.html."""
    if (data is None) == (example is None):
        raise InputError(
            "Give either a file, as in `fit data.csv --target y`, or an example: `fit --example diabetes`."
        )

    if formula is None:
        _refuse(context, "guess bounds", "{} would apply to the constants of a --formula, and there is none.")
    else:
        _refuse(context, _SEARCH_ONLY, "--formula fits constants and runs no search, so it cannot go with {}.")
        if task == "classification" or len(target or []) > 1 or not formula.strip():
            raise InputError("--formula takes a formula for one numeric target.")
    if time is None:
        _refuse(context, "run", "{} tells trajectories apart, so it needs --time.")
    else:
        _refuse(context, _NOT_FOR_DYNAMICS, "--time finds differential equations, which cannot go with {}.")
    if not test_size:
        _refuse(context, "test_by", "{} chooses the test rows, so it needs --test-size.")
    if quantile is not None:
        if loss not in (None, "quantile"):
            raise InputError(f"--quantile means the quantile loss, so it cannot go with --loss {loss}.")
        loss = "quantile"

    from pymoo_trees.cli import fit_data, fit_files
    from pymoo_trees.tables import read_table
    from pymoo_trees.tables.names import matching

    if needed := next((name for name in target or [] if matching(ignore or [], name)), None):
        raise InputError(f"The column {needed!r} is given to both --target and --ignore.")
    fit_files.check_folder(out, data, checkpoint)
    if data is None:
        table, target = fit_data.example_table(str(example), seed, target, ignore or [], text or [])
    else:
        read = partial(
            read_table,
            data,
            sep=sep,
            decimal=decimal,
            header_row=header_row,
            data_rows=data_rows,
            date_order=date_order,
            targets=target or [],
            sheet=sheet,
            encoding=encoding,
            missing=missing or [],
            ignore=ignore or [],
            text=text or [],
        )
        table = read() if formula else fit_data.while_the_search_loads(read, data)
    facts: dict[str, object] = {"data": data.name if data else example}
    if time is None:
        job = fit_data.prepare(table, target or [], task, weights, text or [], test_size, seed, sigma, formula, test_by)
        if job.is_classification:
            _refuse(context, _REGRESSION_ONLY, "{} would apply to regression, not to classification.")
    if formula is not None:
        from pymoo_trees.cli import fit_known

        absent = [*(ignore or []), *table.columns.difference(job.train.X.columns)]
        settings = fit_known.settings(guess, bounds)
        model = fit_known.fitted(formula, job, absent, loss=loss, quantile=quantile, **settings)
        fit_files.save_models(model, None, out, overwrite)
        fit_known.present(model, job, facts, out, report=not no_report)
        return fit_files.suggest_predict(out, missing or [])

    from pymoo_trees.cli import fit_dynamics, fit_estimator, fit_results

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
    search: dict[str, object] = {"algorithm": algorithm, "objectives": fit_estimator.listed(objectives)}
    budget = {"n_gen": n_gen, "pop_size": pop_size, "max_time": max_time, "patience": patience, "n_jobs": jobs}
    common = {**budget, "select": select, "checkpoint": checkpoint, "random_state": seed}
    common |= {"effort": effort, "runner": scheduler and context.with_resource(fit_estimator.on_cluster(scheduler))}
    if time is None:
        search |= {"preset": preset, "loss": loss, "quantile": quantile, "template": template}
        search |= {"fit_intercept": False} if no_intercept else {}
        search |= fit_estimator.units_of(job, units, target_units)
        estimator, rivals = fit_estimator.build(job, known, space, **search, **common), fit_estimator.rivals(job, known)
        noise = {"sigma": job.train.sigma} if sigma else {}
        fit_rows = partial(estimator.fit, job.train.X, job.train.y, job.train.weights, **noise)
        present = partial(fit_results.present, estimator, job, rivals)
    else:
        trajectories = fit_dynamics.prepare(table, time, run, target or [])
        guesses = fit_dynamics.guesses(start or [], list(trajectories.states[0]))
        estimator = fit_estimator.for_dynamics(known, start=guesses, **search, **common)
        fit_rows = partial(estimator.fit, *trajectories)
        present = partial(fit_dynamics.present, estimator, trajectories)
    if checkpoint and checkpoint.parent == out:
        out.mkdir(parents=True, exist_ok=True)

    try:
        fit_rows()
    except KeyboardInterrupt:
        if not hasattr(estimator, "front_"):
            tell("Stopped before there was a model to keep.")
            raise

    fit_files.save_models(estimator.model_, estimator.front_, out, overwrite)
    facts |= {name: value for name, value in search.items() if value is not None and "units" not in name}
    present(facts | {"seed": seed}, out, report=not no_report)
    if time is None:
        fit_files.suggest_predict(out, missing or [])
    if estimator.stop_reason_ == "interrupt":
        raise typer.Exit(INTERRUPTED)


def _refuse(context: typer.Context, names: str, message: str) -> None:
    """Raise if any of these options was typed, even with its default value."""
    typed = [name for name in names.split() if getattr(context.get_parameter_source(name), "name", "") == "COMMANDLINE"]
    if typed:
        raise InputError(message.format(" or ".join(f"--{name.replace('_', '-')}" for name in typed)))
