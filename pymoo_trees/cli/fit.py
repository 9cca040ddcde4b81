"""`pymoo-trees fit`: its options, and which of them go together."""

from pathlib import Path
from typing import Literal

import typer

from pymoo_trees.cli import options
from pymoo_trees.cli.options import Given, flag, option, repeated
from pymoo_trees.errors import InputError

DATA, NOISE, SEARCH, BUDGET, KNOWN, RESULTS = "Data", "Noise", "Search", "Budget", "What you already know", "Results"
FORMULA, DYNAMICS, CLASSES = "A formula whose form is known", "Differential equations", "Rare classes"

_SEARCH_ONLY = (
    "space preset algorithm objectives n_gen pop_size max_time patience jobs effort scheduler checkpoint functions"
    " primitive start compare max_size max_inputs no_nesting increasing decreasing select template no_intercept"
    " units target_units class_weight threshold order"
)
_NOT_FOR_DYNAMICS = f"{options.TABLES_ONLY} example task weights test_size space preset loss increasing decreasing"
_NOT_FOR_DYNAMICS += " class_weight threshold"
_NOT_FOR_RATES = "formula target example task weights test_size loss quantile groups exposure x_sigma"

Text = str | None


def fit(
    context: typer.Context,
    data: Path | None = typer.Argument(None, help="A CSV, TSV, Excel or Parquet file.", show_default=False),
    target: list[str] = repeated(DATA, "COLUMN", "The column to predict. Repeat it for several."),
    example: Text = option(DATA, "NAME", "A built-in table in place of DATA: diabetes, iris, ..."),
    task: Literal["regression", "classification"] | None = option(
        DATA, "TASK", "regression or classification. By default, a text target is classified."
    ),
    ignore: list[str] = repeated(DATA, "COLUMN", "A column to leave out. Repeatable."),
    text: list[str] = repeated(DATA, "COLUMN", "A column of categories that look like numbers."),
    weights: Text = option(NOISE, "COLUMN", "The column that gives each row's weight."),
    sigma: Text = option(NOISE, "COLUMN", "The column that gives the target's standard deviation."),
    groups: Text = option(NOISE, "COLUMN", "The column of each row's subject, batch or site."),
    exposure: Text = option(NOISE, "COLUMN", "What each count was counted over. The formula is then the rate."),
    noise: Literal["auto", "independent"] | None = option(NOISE, "KIND", "independent, for the textbook's errors."),
    x_sigma: list[str] = repeated(NOISE, "COLUMN=SIGMA", "An input's error, as a number or a column. Repeatable."),
    test_size: float = option(DATA, "SHARE", "Set this share of rows aside to test on.", 0.0),
    test_by: Text = option(DATA, "COLUMN", "Test on the latest rows by this column, as with any dates; or random."),
    formula: Text = option(FORMULA, "TEXT", "Fit its constants, with no search: 'a*x/(b + x)'."),
    guess: list[str] = repeated(FORMULA, "NAME=VALUE", "A constant's starting value. Repeatable."),
    bounds: list[str] = repeated(FORMULA, "NAME=LOW:HIGH", "Leave out an end for no bound. Repeatable."),
    time: Text = option(DYNAMICS, "COLUMN", "Find the rates of the targets, or of all other columns."),
    run: Text = option(DYNAMICS, "COLUMN", "The column that tells separate trajectories apart."),
    order: int | None = option(DYNAMICS, "N", "2 finds accelerations, from positions alone."),
    rate: list[str] = repeated(DYNAMICS, "STATE=TEXT", "Fit a rate that you know, with no search. Repeatable."),
    initial: list[str] = repeated(DYNAMICS, "STATE=VALUE", "A known start, for --rate. Repeatable."),
    t0: float | None = option(DYNAMICS, "TIME", "The time of the starts, if it is before the first row."),
    class_weight: list[str] = repeated(CLASSES, "LABEL=WEIGHT", "A class's weight, or balanced. Repeatable."),
    threshold: Text = option(CLASSES, "P", "Predict the rare class above this probability. LABEL=P names the class."),
    space: Literal["modular", "neural"] | None = option(
        SEARCH, "KIND", "modular or neural. Classification is neural by default."
    ),
    preset: str = option(SEARCH, "NAME", "default, paper, or a variant from the papers.", "default"),
    algorithm: Text = option(SEARCH, "NAME", "A stock pymoo algorithm: nsga2, nsga3, ..."),
    objectives: Text = option(SEARCH, "LIST", "Of error, size, formula_size, features, depth."),
    loss: Text = option(SEARCH, "NAME", "squared, relative, poisson, binomial, absolute, huber; error_rate, log_loss."),
    quantile: float | None = option(SEARCH, "Q", "Fit this quantile, such as 0.9."),
    seed: int = option(SEARCH, "N", "One seed gives one result. 0 by default.", 0, min=0),
    n_gen: int | None = option(BUDGET, "N", "Generations.", min=0),
    pop_size: int | None = option(BUDGET, "N", "Individuals in the population.", min=2),
    max_time: float | None = option(BUDGET, "SECONDS", "Stop after this long."),
    patience: int | None = option(BUDGET, "N", "Stop after N generations without gain.", min=1),
    jobs: int = option(BUDGET, "N", "Threads; by default, one a core. The result is the same.", -1),
    effort: int | None = option(BUDGET, "N", "N times the work, on islands. 1 by default.", min=1),
    scheduler: Text = option(BUDGET, "ADDRESS", "A Dask scheduler, whose workers run the islands."),
    checkpoint: Path | None = option(BUDGET, "FILE", "Save the search here, and go on from it."),
    functions: Text = option(KNOWN, "LIST", "The functions to use, such as add,mul,div,exp."),
    primitive: list[str] = repeated(KNOWN, "TEXT", "A function of your own: 'hill(a,b)=a/(a+b)'."),
    template: Text = option(KNOWN, "TEXT", "The outer form, such as 'f(T)*g(P) + c'."),
    no_intercept: bool = flag(KNOWN, "Add no constant to the formula.", "--no-intercept"),
    units: list[str] = repeated(KNOWN, "COLUMN=UNIT", "A column's unit, such as speed=m/s. Repeatable."),
    target_units: list[str] = repeated(KNOWN, "UNIT", "The target's unit. Repeat it for several."),
    start: list[str] = repeated(KNOWN, "FORMULA", "A formula to start from. Repeatable."),
    compare: list[str] = repeated(KNOWN, "FORMULA", "A formula to score beside the front. Repeatable."),
    max_size: int | None = option(KNOWN, "N", "The most nodes in a formula or neural tree.", min=1),
    max_inputs: int | None = option(KNOWN, "N", "The most columns that a model may use.", min=1),
    no_nesting: list[str] = repeated(KNOWN, "RULE", "exp: no exp within exp. sin:exp: no exp within sin."),
    increasing: list[str] = repeated(KNOWN, "COLUMN", "The prediction never falls with this column."),
    decreasing: list[str] = repeated(KNOWN, "COLUMN", "The prediction never rises with this column."),
    out: Path = option(RESULTS, "DIR", "The folder for the results; results by default.", Path("results")),
    select: Text = option(RESULTS, "RULE", f"How to choose the model: {options.RULES}."),
    overwrite: bool = flag(RESULTS, "Replace earlier results, which otherwise move to a subfolder.", "--overwrite"),
    no_report: bool = flag(RESULTS, "Do not write report.html.", "--no-report"),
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
    given = Given(**locals())
    if (data is None) == (example is None):
        raise InputError(
            "Give either a file, as in `fit data.csv --target y`, or an example: `fit --example diabetes`."
        )
    if rate:
        given.refuse(f"{_SEARCH_ONLY} {_NOT_FOR_RATES}", "--rate fits known equations, so it cannot go with {}.")
    elif formula is None:
        given.refuse("initial t0", "{} would apply to the states of a --rate, and there is none.")
        given.refuse("guess bounds x_sigma", "{} would apply to the constants of a --formula, and there is none.")
    else:
        given.refuse(
            f"{_SEARCH_ONLY} time initial t0", "--formula fits constants and runs no search, so it cannot go with {}."
        )
        if task == "classification" or len(target) > 1 or not formula.strip():
            raise InputError("--formula takes a formula for one numeric target.")
    if time is None:
        given.refuse("run order rate", "{} is for trajectories, so it needs --time.")
    elif not rate:
        given.refuse(_NOT_FOR_DYNAMICS, "--time finds differential equations, which cannot go with {}.")
    if not test_size:
        given.refuse("test_by", "{} chooses the test rows, so it needs --test-size.")
    for name, implied in ("quantile", "quantile"), ("exposure", "poisson"):
        if given.chosen(name):
            if given.loss not in (None, implied):
                raise InputError(f"--{name} means the {implied} loss, so it cannot go with --loss {given.loss}.")
            given.loss = implied

    from pymoo_trees.cli import fit_steps

    fit_steps.run(given)
