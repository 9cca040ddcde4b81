"""Compiles every kernel ahead of its use, by running tiny searches of every kind.

`python -m pymoo_trees.precompile` fills this machine's cache. The build of a wheel calls `prebuild`.
"""

import os
import pkgutil
import warnings
from importlib import import_module
from typing import Any

import numpy as np

import pymoo_trees as pt
from pymoo_trees import kernels
from pymoo_trees.kernels.runtime import prebuilt


def all_kernels() -> list[Any]:
    for module in pkgutil.walk_packages(kernels.__path__, f"{kernels.__name__}."):
        import_module(module.name)
    from pymoo_trees.kernels.runtime.jit import KERNELS

    return KERNELS


def rehearse() -> None:
    """Call every kernel. One that no preset or variation operator reaches needs a line here."""
    from pymoo.optimize import minimize

    from pymoo_trees.algorithms import presets
    from pymoo_trees.kernels.dynamics.integration import evaluate_rates

    X = np.random.default_rng(0).uniform(1, 2, (40, 2))
    y = X[:, 0] * X[:, 1] + np.random.default_rng(1).normal(0, 0.1, len(X))
    budget: dict[str, Any] = {"pop_size": 16, "n_gen": 2, "random_state": 0}
    with warnings.catch_warnings(action="ignore"):
        warnings.filterwarnings("error", "Cannot cache")  # such a kernel holds addresses of this process
        for name in presets.MODULAR_PRESETS:
            pt.ModularTreeRegressor(name, **budget).fit(X, y)
        for name in presets.NEURAL_PRESETS:
            pt.NeuralTreeClassifier(name, **budget).fit(X, y > 2.2)
        pt.ModularTreeClassifier(**budget).fit(X, y > 2.2)
        pt.DynamicsRegressor(**budget).fit(np.arange(20.0), np.exp(-0.1 * np.arange(20.0))[:, None])
        no_code, registers = np.zeros((0, 7), np.int64), np.zeros((1, 1))
        evaluate_rates(no_code, np.zeros(1, np.int64), registers, np.empty((1, 1)))  # only a stiff system calls it
        knowledge = [pt.Monotonic("x0"), pt.NoNesting("sin")]
        pt.ModularTreeRegressor(constraints=knowledge, objectives=["error", _bias], **budget).fit(X, y)
        singly = {"eliminate_duplicates": False}  # which keeps a mating from doing all in one call
        minimize(pt.RegressionProblem(X, y, pt.ModularTrees.paper()), pt.MMTGP("paper", 16, **singly), ("n_gen", 3))
        minimize(pt.get_problem("cart"), pt.MMTGP(pop_size=16), ("n_gen", 2), seed=0)
        for mutation in pt.ConstantMutation(), pt.ScreenedMutation():
            search = pt.MMTGP(pop_size=16, sampling=pt.TreeSampling(), mutation=mutation, repair=pt.TreeRepair())
            minimize(pt.RegressionProblem(X, y), search, ("n_gen", 3), seed=0)


def _bias(model: Any) -> float:
    return abs(np.mean(model.train_predictions - model.train_targets))


def prebuild() -> None:
    """Put the machine code into the package. Numba must not be imported yet, and its cache must be empty."""
    os.environ.update(prebuilt.portable_settings())
    from pymoo_trees.kernels.runtime.jit import write_prebuilt

    rehearse()
    for kernel in all_kernels():
        write_prebuilt(kernel)


def check_prebuilt() -> None:
    """Raise unless the package's machine code loads and runs."""
    rehearse()
    if compiled := [kernel.__name__ for kernel in all_kernels() if kernel.stats.cache_misses]:
        raise RuntimeError(f"These kernels did not load: {', '.join(compiled)}.")


if __name__ == "__main__":
    rehearse()
