"""The pictures of a classifier: its mistakes, its probabilities, and its border."""

import warnings
from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from pymoo_trees.formula.inputs import TimeColumn
from pymoo_trees.plots import quality
from pymoo_trees.plots.style import new_axes
from pymoo_trees.results.model import Model
from pymoo_trees.tables import TrainingTable

_GRID = 200
_MOST_BINS, _ROWS_IN_A_BIN = 10, 15


def pictures(model: Model, rows: TrainingTable, size: tuple[float, float]) -> Iterator[tuple[Axes, str]]:
    from sklearn.metrics import auc, roc_curve

    assert model.classes is not None
    classes = list(dict.fromkeys([*model.classes.tolist(), *rows.y.tolist()]))
    actual = pd.Index(classes).get_indexer(rows.y)
    probabilities = np.nan_to_num(model.predict_proba(rows.X))
    names = _plane(model)
    if len(names) == 2 and len(classes) <= quality.MOST_NAMED_CLASSES:
        yield _border(new_axes(size), model, rows.X[names], actual, classes), "The border between the classes"
    counts = np.zeros((len(classes), len(classes)), int)
    predicted = pd.Index(classes).get_indexer(model.predict(rows.X))
    np.add.at(counts, (actual[predicted >= 0], predicted[predicted >= 0]), 1)
    yield quality.draw_confusion(new_axes(size), counts, classes), "The confusion matrix"

    if len(model.classes) == 2:
        stated = probabilities[:, 1]
        is_true = actual == 1
        event = str(classes[1])
    else:
        stated = probabilities.max(axis=1)
        is_true = actual == probabilities.argmax(axis=1)
        event = "the predicted class"
    ax = quality.draw_calibration(new_axes(size), *calibration(stated, is_true), event)
    yield ax, "Calibration with 95% limits, where the diagonal is right"

    curves = {}
    for at in range(len(model.classes) == 2, len(model.classes)):  # two classes' curves mirror each other
        if 0 < np.mean(actual == at) < 1:
            false, true, _ = roc_curve(actual == at, probabilities[:, at])
            curves[classes[at]] = false, true, auc(false, true)
    if curves:
        yield quality.draw_roc(new_axes(size), curves), "ROC curves of a class against the rest"


def calibration(stated: np.ndarray, is_true: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each bin of probabilities that has rows: their mean, the share that came true, and its Wilson limits."""
    count = int(np.clip(len(stated) // _ROWS_IN_A_BIN, 3, _MOST_BINS))
    bins = np.unique(np.minimum(stated * count, count - 1).astype(int), return_inverse=True)[1]
    z = 1.96
    sizes = np.bincount(bins)
    means = np.bincount(bins, stated) / sizes
    shares = np.bincount(bins, is_true) / sizes
    reach = z * np.sqrt(shares * (1 - shares) / sizes + (z / (2 * sizes)) ** 2)
    return means, shares, (shares + z**2 / (2 * sizes) + np.outer([-1, 1], reach)) / (1 + z**2 / sizes)


def _plane(model: Model) -> list[str]:
    """The numeric columns in which the whole model can be drawn."""
    inputs = model.inputs
    names = list(inputs.given) if len(inputs.given) == 2 else model.features
    columns = [column for column in inputs.schema if column.name in names]
    return [] if any(column.categories or isinstance(column, TimeColumn) for column in columns) else names


def _border(ax: Axes, model: Model, X: pd.DataFrame, actual: np.ndarray, classes: list[object]) -> Axes:
    margins = (0.05 * (X.max() - X.min())).replace(0, 0.5)
    x, y = np.linspace(X.min() - margins, X.max() + margins, _GRID).T
    grid = pd.DataFrame(np.reshape(np.meshgrid(x, y), (2, -1)).T, columns=X.columns)
    with warnings.catch_warnings(action="ignore"):  # the grid reaches beyond the rows
        scores = np.log(model.predict_proba(grid).clip(1e-300)).T.reshape(-1, _GRID, _GRID)
    scores[-1] -= model.head.margin
    return quality.draw_border(ax, x, y, scores, X.to_numpy(float), actual, classes, list(X.columns))
