"""The report of one fit: the front, each model's formula and drawing, and how well the chosen one does."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from markupsafe import Markup
from matplotlib.axes import Axes

from pymoo_trees.models import display
from pymoo_trees.models.exports.html import STYLE
from pymoo_trees.models.front import Front
from pymoo_trees.models.history import History
from pymoo_trees.models.model import Model
from pymoo_trees.plots import quality
from pymoo_trees.plots.style import new_axes
from pymoo_trees.reports import scores
from pymoo_trees.reports.page import inline_svg, write_page
from pymoo_trees.tables import TrainingTable

_MOST_ROWS = 5000  # for the pictures of the chosen model
_MOST_TARGETS = 12
_MOST_BARS = 20
_SIZE = (5.4, 3.9)


@dataclass(frozen=True)
class Fit:
    """`table` is `scores.scored_front`. `rivals` has a row for each formula that the user asked to compare."""

    front: Front
    chosen: Model
    table: pd.DataFrame
    train: TrainingTable
    test: TrainingTable | None = None
    history: History | None = None
    rivals: pd.DataFrame = field(default_factory=pd.DataFrame)
    facts: Mapping[str, object] = field(default_factory=dict)


def write_fit_report(path: str | os.PathLike[str], fit: Fit) -> None:
    rows = _sample(fit.test or fit.train)
    on_rows = f"{'the' if rows is (fit.test or fit.train) else 'a sample of'} {len(rows.X):,} "
    on_rows += "test rows" if fit.test else "training rows"
    pictures = _regression_pictures if fit.chosen.classes is None else _classification_pictures
    has_history = fit.history is not None and len(fit.history) > 1
    write_page(
        path,
        "fit.html",
        title=f"Models of {', '.join(map(str, pd.DataFrame(fit.train.y)))}",
        fit=fit,
        chosen=fit.front.index(fit.chosen),
        formula_style=Markup(STYLE),
        members=[_member(model) for model in fit.front],
        front_picture=inline_svg(fit.front.plot(new_axes(_SIZE), chosen=fit.chosen)),
        convergence=inline_svg(fit.history.plot(ax=new_axes(_SIZE))) if fit.history and has_history else None,
        quality=[(inline_svg(ax), f"{caption}, on {on_rows}.") for ax, caption in pictures(fit.chosen, rows)],
        importances=_importances_picture(fit.chosen, rows),
        on_rows=on_rows,
    )


def _member(model: Model) -> dict[str, str]:
    return {
        "summary": display.summary(model)[:200],
        "formula": Markup(display.formula_html(model)),
        "drawing": Markup(display.drawing_svg(model)),
    }


def _sample(rows: TrainingTable) -> TrainingTable:
    if len(rows.X) <= _MOST_ROWS:
        return rows
    at = np.random.default_rng(0).choice(len(rows.X), _MOST_ROWS, replace=False)
    return TrainingTable(rows.X.iloc[at], rows.y.iloc[at], None if rows.weights is None else rows.weights.iloc[at])


def _regression_pictures(model: Model, rows: TrainingTable) -> Iterator[tuple[Axes, str]]:
    actual = pd.DataFrame(rows.y)
    predicted = model.predict(rows.X).reshape(actual.shape)
    for at, name in enumerate(actual.columns[:_MOST_TARGETS]):
        ax = quality.draw_predictions(new_axes(_SIZE), actual[name].to_numpy(float), predicted[:, at], name)
        yield ax, "Predicted against actual"


def _classification_pictures(model: Model, rows: TrainingTable) -> Iterator[tuple[Axes, str]]:
    from sklearn.metrics import auc, roc_curve

    assert model.classes is not None
    classes = list(dict.fromkeys([*model.classes.tolist(), *rows.y.tolist()]))
    actual, probabilities = pd.Index(classes).get_indexer(rows.y), model.predict_proba(rows.X)
    counts = np.zeros((len(classes), len(classes)), int)
    np.add.at(counts, (actual, pd.Index(classes).get_indexer(model.predict(rows.X))), 1)
    yield quality.draw_confusion(new_axes(_SIZE), counts, classes), "The confusion matrix"
    curves = {}
    for at in range(len(model.classes) == 2, len(model.classes)):  # two classes' curves mirror each other
        if 0 < np.mean(actual == at) < 1:
            false, true, _ = roc_curve(actual == at, np.nan_to_num(probabilities[:, at]))
            curves[classes[at]] = false, true, auc(false, true)
    if curves:
        yield quality.draw_roc(new_axes(_SIZE), curves), "ROC curves of a class against the rest"


def _importances_picture(model: Model, rows: TrainingTable) -> Markup | None:
    falls = dict(list(scores.importances(model, rows).items())[:_MOST_BARS])
    measure = f"fall in {scores.score_name(model)} when shuffled"
    return inline_svg(quality.draw_importances(new_axes(_SIZE), falls, measure)) if falls else None
