"""The report of one fit: the front, each model's formula and drawing, and how well the chosen one does."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pymoo_trees.exports.html import STYLE
from pymoo_trees.exports.text import cancelled_digits
from pymoo_trees.plots import fronts, quality
from pymoo_trees.plots.style import GREEN, PURPLE
from pymoo_trees.reports import classes, scores
from pymoo_trees.reports.legend import legend
from pymoo_trees.reports.page import inline_svg, write_page
from pymoo_trees.results import display
from pymoo_trees.results.front import Front
from pymoo_trees.results.history import History
from pymoo_trees.results.inference import summary
from pymoo_trees.results.inference.tables import why_no_uncertainty
from pymoo_trees.results.model import Model
from pymoo_trees.tables import TrainingTable

_MOST_ROWS = 5000  # for the pictures of the chosen model
_MOST_TARGETS, _MOST_FITS = 12, 4
_MOST_BARS = 20
_SIZE = (5.4, 3.9)


@dataclass(frozen=True)
class FitReport:
    """`table` is `scores.scored_front`. `rivals` has a row for each formula that the user asked to compare.

    `test_errors` has each member's error on the test rows. A formula that `is_given` is alone on its front. Models of
    rates cannot be held against the rows, and have a picture of their `trajectories` instead. `warnings` and
    `notes` are what the terminal showed.
    """

    front: Front
    chosen: Model
    table: pd.DataFrame
    train: TrainingTable
    test: TrainingTable | None = None
    history: History | None = None
    rivals: pd.DataFrame = field(default_factory=pd.DataFrame)
    facts: Mapping[str, object] = field(default_factory=dict)
    remarks: Sequence[str] = ()
    test_errors: Sequence[float] | None = None
    is_given: bool = False
    trajectories: Figure | None = None
    warnings: Sequence[str] = ()
    notes: Sequence[str] = ()


def write_fit_report(path: str | os.PathLike[str], fit: FitReport) -> None:
    model = fit.chosen
    has_history = fit.history is not None and len(fit.history) > 1
    write_page(
        path,
        "fit.html",
        title=f"{'A fit' if fit.is_given else 'Models'} of {', '.join(map(str, pd.DataFrame(fit.train.y)))}",
        fit=fit,
        chosen=fit.front.index(model),
        formula_style=Markup(STYLE),
        members=[_member(member) for member in fit.front],
        constants=None if why_no_uncertainty(model) else _constants(model),
        ranges=summary.training_ranges(model) if model.features and model.inputs.ranges is not None else None,
        range_digits=5 + cancelled_digits(model.inputs, model.expression.inputs),
        legend=list(legend(model, "[column=label]")),
        front_picture=None if fit.is_given else _front_picture(fit),
        convergence=inline_svg(fit.history.plot(ax=_axes(_SIZE))) if fit.history and has_history else None,
        **(_against_rows(fit) if fit.trajectories is None else {"trajectories": inline_svg(fit.trajectories)}),
    )


def _against_rows(fit: FitReport) -> dict[str, Any]:
    model = fit.chosen
    rows = (fit.test or fit.train).sample(_MOST_ROWS)
    on_rows = f"{'the' if rows is (fit.test or fit.train) else 'a sample of'} {len(rows.X):,} "
    on_rows += "test rows" if fit.test else "training rows"
    if model.classes is None:
        # With one input, the picture of the fit says all that these would.
        pictures = list(_predictions(model, rows)) if fit.test or len(model.features) > 1 else []
    else:
        pictures = list(classes.pictures(model, rows, _SIZE))
    return {
        "fits": list(_fits(model, fit.train)) if model.classes is None else [],
        "linear": scores.beside_a_line(
            model, fit.train, fit.test, model.features if fit.is_given else list(fit.train.X)
        ),
        "quality": [(inline_svg(ax), f"{caption}, on {on_rows}.") for ax, caption in pictures],
        "importances": _importances_picture(model, rows) if len(model.features) > 1 else None,
        "on_rows": on_rows,
        "recall": None if model.classes is None else scores.recall_meaning(fit.train.y),
    }


def _constants(model: Model) -> dict[str, Any]:
    assert model.uncertainty is not None
    headings, *rows = summary.constant_rows(model)
    return {
        "formula": summary.named_formula(model),
        "headings": headings,
        "rows": rows,
        "left_out": len(model.constants) - len(rows),
        "facts": list(summary.fit_facts(model, model.uncertainty)),
        "notes": [note for note in summary.notes(model) if note not in legend(model)],
    }


def _fits(model: Model, rows: TrainingTable) -> Iterator[Markup]:
    for target in model.result_names[:_MOST_FITS] if model.features else []:
        yield inline_svg(model.plot_fit(rows.X, rows.y, rows.sigma, groups=rows.groups, target=target, figure=Figure()))


def _front_picture(fit: FitReport) -> Markup:
    ax = fit.front.plot(_axes(_SIZE), chosen=fit.chosen)
    names = fit.front.objective_names
    if names[0] == "error" and len(names) in (2, 3):
        if "expected_error" in fit.table and all(
            model.uncertainty and model.uncertainty.loss == "squared" for model in fit.front
        ):
            fronts.add_errors(
                ax, fit.front.F, fit.table["expected_error"].tolist(), "expected on new rows", "_", PURPLE
            )
        if fit.test_errors is not None:
            fronts.add_errors(ax, fit.front.F, fit.test_errors, "on the test rows", "x", GREEN)
    return inline_svg(ax)


def _axes(size: tuple[float, float]) -> Axes:
    """A tight layout takes half as long as a constrained one, and does as well for one picture."""
    figure = Figure(size)
    figure.set_layout_engine("tight", pad=0.4)
    return figure.add_subplot()


def _member(model: Model) -> dict[str, str]:
    return {
        "summary": display.summary(model)[:200],
        "formula": Markup(display.formula_html(model)),
        "drawing": Markup(display.drawing_svg(model)),
    }


def _predictions(model: Model, rows: TrainingTable) -> Iterator[tuple[Axes, str]]:
    actual = pd.DataFrame(rows.y)
    predicted = model.predict(rows.X).reshape(actual.shape)
    for at, name in enumerate(actual.columns[:_MOST_TARGETS]):
        ax = quality.draw_predictions(_axes(_SIZE), actual[name].to_numpy(float), predicted[:, at], name)
        yield ax, "Predicted against actual"


def _importances_picture(model: Model, rows: TrainingTable) -> Markup | None:
    falls = dict(list(scores.importances(model, rows).items())[:_MOST_BARS])
    measure = "fall in R² when shuffled" if model.classes is None else "rise in log loss when shuffled"
    size = _SIZE[0], min(_SIZE[1], 1.2 + 0.35 * len(falls))
    return inline_svg(quality.draw_importances(_axes(size), falls, measure))
