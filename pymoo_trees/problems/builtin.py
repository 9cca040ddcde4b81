"""Ready problems by name."""

import inspect
from typing import Any

from pymoo_trees.datasets.loading import DATASET_NAMES, load_dataset
from pymoo_trees.errors import unknown
from pymoo_trees.problems.base import TreeProblem
from pymoo_trees.problems.cart import Cart
from pymoo_trees.problems.classification import ClassificationProblem
from pymoo_trees.problems.regression import RegressionProblem


def list_problems() -> list[str]:
    """The names that `get_problem` knows."""
    return [*DATASET_NAMES, "cart"]


def get_problem(name: str, seed: int = 0, noise: float = 0.0, **keywords: Any) -> TreeProblem:
    """A built-in problem. `keywords`, such as `space` and `objectives`, go to its constructor.

    `seed` draws the rows of a synthetic set. `noise` adds Gaussian noise to a numeric target, as a share of the
    target's standard deviation. For the cart, they draw the starting points and set the strength of gusts.
    """
    if name not in list_problems():
        raise unknown("problem", name, list_problems())
    kind: type[TreeProblem] = Cart
    given: dict[str, Any] = {"seed": seed, "noise": noise}
    if name != "cart":
        X, y, task = load_dataset(name, seed, noise)
        kind = RegressionProblem if task == "regression" else ClassificationProblem
        given = {"X": X, "y": y}
    known = [key for key in inspect.signature(kind).parameters if key not in given]
    for key in keywords:
        if key not in known:
            raise unknown(f"parameter of the problem {name}", key, known)
    return kind(**given, **keywords)
