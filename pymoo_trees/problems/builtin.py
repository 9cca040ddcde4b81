"""Ready problems by name."""

import inspect
from typing import Any

from pymoo_trees.datasets.loading import DATASET_NAMES, load_dataset
from pymoo_trees.errors import InputError, check_integer, unknown
from pymoo_trees.problems.base import SIMULATION_KEYWORDS, TreeProblem
from pymoo_trees.problems.classification import ClassificationProblem
from pymoo_trees.problems.regression import RegressionProblem
from pymoo_trees.problems.simulations.bin_packing import BinPacking
from pymoo_trees.problems.simulations.cart import Cart
from pymoo_trees.problems.simulations.circuits import EvenParity, Multiplexer
from pymoo_trees.problems.simulations.job_shop import JobShop
from pymoo_trees.problems.simulations.swing_up import SwingUp

_SIMULATIONS: dict[str, type[TreeProblem]] = {
    "cart": Cart,
    "swing_up": SwingUp,
    "multiplexer": Multiplexer,
    "even_parity": EvenParity,
    "job_shop": JobShop,
    "bin_packing": BinPacking,
}


def list_problems() -> list[str]:
    """The names that `get_problem` knows."""
    return [*DATASET_NAMES, *_SIMULATIONS]


def get_problem(name: str, seed: int = 0, noise: float = 0.0, **keywords: Any) -> TreeProblem:
    """A built-in problem. `keywords`, such as `space` and `objectives`, go to its constructor.

    `seed` draws the rows of a synthetic set. `noise` adds Gaussian noise to a numeric target, as a share of the
    target's standard deviation. For a simulation, `seed` draws the instances. Only the cart has noise: its gusts.
    """
    if name not in list_problems():
        raise unknown("problem", name, list_problems())
    check_integer("seed", seed, 0)
    given: dict[str, Any] = {"seed": seed}
    if name in _SIMULATIONS:
        kind = _SIMULATIONS[name]
        if kind is Cart:
            given["noise"] = noise
        elif noise:
            raise InputError(f"The problem {name} takes no noise.")
    else:
        X, y, task = load_dataset(name, seed, noise)
        kind = RegressionProblem if task == "regression" else ClassificationProblem
        given = {"X": X, "y": y}
    known = {*inspect.signature(kind).parameters, *(SIMULATION_KEYWORDS if name in _SIMULATIONS else ())}
    known -= {*given, "keywords"}
    for key in keywords:
        if key not in known:
            raise unknown(f"parameter of the problem {name}", key, sorted(known))
    return kind(**given, **keywords)
