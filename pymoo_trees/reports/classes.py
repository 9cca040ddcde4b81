"""The pictures of a classifier: its mistakes, its probabilities, and its border."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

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
    actual, probabilities = pd.Index(classes).get_indexer(rows.y), np.nan_to_num(model.predict_proba(rows.X))
    if len(names := _plane(model)) == 2 and len(classes) <= quality.MOST_NAMED_CLASSES:
        yield _border(new_axes(size), model, rows.X[names], actual, classes), "The border between the classes"
    counts = np.zeros((len(classes), len(classes)), int)
    np.add.at(counts, (actual, pd.Index(classes).get_indexer(model.predict(rows.X))), 1)
    yield quality.draw_confusion(new_axes(size), counts, classes), "The confusion matrix"

    if len(model.classes) == 2:
        stated, is_true, event = probabilities[:, 1], actual == 1, str(classes[1])
    else:
        stated, is_true, event = (
            probabilities.max(axis=1),
            actual == probabilities.argmax(axis=1),
            "the predicted class",
        )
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
    sizes, z = np.bincount(bins), 1.96
    means, shares = np.bincount(bins, stated) / sizes, np.bincount(bins, is_true) / sizes
    reach = z * np.sqrt(shares * (1 - shares) / sizes + (z / (2 * sizes)) ** 2)
    return means, shares, (shares + z**2 / (2 * sizes) + np.outer([-1, 1], reach)) / (1 + z**2 / sizes)


def _plane(model: Model) -> list[str]:
    """The numeric columns in which the whole model can be drawn."""
    inputs = model.inputs
    names = list(inputs.columns) if len(inputs.columns) == 2 else model.features
    return [] if any(inputs.schema[inputs.columns.index(name)].categories for name in names) else names


def _border(ax: Axes, model: Model, X: pd.DataFrame, actual: np.ndarray, classes: list[object]) -> Axes:
    margins = (0.05 * (X.max() - X.min())).replace(0, 0.5)
    x, y = np.linspace(X.min() - margins, X.max() + margins, _GRID).T
    grid = pd.DataFrame(np.reshape(np.meshgrid(x, y), (2, -1)).T, columns=X.columns)
    scores = model._program(model.inputs, grid).T.reshape(-1, _GRID, _GRID)
    return quality.draw_border(ax, x, y, scores, X.to_numpy(float), actual, classes, list(X.columns))
