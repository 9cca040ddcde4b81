"""What a user can store, as cases. `python tests/release_samples.py FOLDER` writes them with the installed release."""

import inspect
import json
import pickle
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import typer

import pymoo_trees as pt
from pymoo_trees.cli import app

STORED_GENERATIONS = 3


def inputs():
    """Made by arithmetic, so that no change to a random generator can alter the rows that a checkpoint names."""
    row = np.arange(48)
    frame = pd.DataFrame(
        {"mass": 1 + row * 7 % 48 / 12, "speed": 0.5 + row * 11 % 48 / 16, "kind": np.array(list("abc"))[row % 3]}
    )
    return frame.assign(depth=np.where(row % 13 == 5, np.nan, row * 5 % 48 / 8))


def targets():
    X = inputs()
    energy = 0.5 * X.mass * X.speed**2 + 3 * (X.kind == "b") + X.depth.fillna(3) + np.arange(48) * 29 % 17 / 32
    return {
        "number": energy.rename("energy"),
        "numbers": pd.DataFrame({"energy": energy, "momentum": X.mass * X.speed}),
        "labels": pd.Series(np.where(energy > 12, "high", np.where(energy > 7, "middle", "low")), name="band"),
        "flags": (energy > 9).astype(int).rename("flag"),
    }


def cases():
    """For each name, a new estimator and its target."""
    y, small = targets(), {"pop_size": 12, "n_gen": STORED_GENERATIONS, "random_state": 0}
    knowing = {
        "space": pt.ModularTrees(n_trees=6, functions=["add", "mul", pt.Primitive.parse("hill(x) = x/(1 + x^2)")]),
        "constraints": [pt.Monotonic("mass"), pt.NoNesting("hill")],
        "algorithm_params": {"mutation": pt.ScreenedMutation(10)},
        "start": "0.4*mass*speed^2 + hill(depth)",
        "loss": "huber",
    }
    return {
        "regressor": (pt.ModularTreeRegressor(**small), y["number"]),
        "regressor-knowing": (pt.ModularTreeRegressor(**knowing, **small), y["number"]),
        "regressor-targets": (pt.ModularTreeRegressor(algorithm="nsga2", select="validation", **small), y["numbers"]),
        "regressor-paper": (pt.ModularTreeRegressor("paper", space={"n_trees": 4}, **small), y["number"]),
        "modular-classifier": (pt.ModularTreeClassifier(**small), y["flags"]),
        "neural-classifier": (pt.NeuralTreeClassifier(**small), y["labels"]),
        "neural-paper": (pt.NeuralTreeClassifier("paper", space={"max_depth": 3}, **small), y["labels"]),
    }


def study():
    methods = {
        "default": pt.ModularTreeRegressor(pop_size=8, n_gen=2),
        "spaced": pt.ModularTreeRegressor(space=pt.ModularTrees(n_trees=3), pop_size=8, n_gen=2),
        "nsga2": {"algorithm": "nsga2", "params": {"pop_size": 8}},
    }
    return pt.Study(methods=methods, data={"energy": (inputs(), targets()["number"])}, n_evals=24, seeds=1)


def facts(model):
    X = inputs()
    values = model.predict(X) if model.classes is None else model.predict_proba(X)
    return {"values": values[::6].tolist(), "error": model.error, "size": model.size, "objectives": model.objectives}


def parameters(function):
    found = inspect.signature(function).parameters.values()
    return [f"{each.name}:{each.kind.name.lower()}{'' if each.default is each.empty else '='}" for each in found]


def surface():
    """The parameters of each public name and of its public members, and each command's flags."""
    names = {}
    for name in pt.__all__:
        value = getattr(pt, name)
        names[name] = [] if name == "InputError" else parameters(value)
        for base in getattr(value, "__mro__", ())[::-1]:
            for member in vars(base) if base.__module__.startswith("pymoo_trees") else ():
                if not member.startswith(("_", "set_fit_", "set_score_")):
                    found = getattr(value, member)
                    names[f"{name}.{member}"] = parameters(found) if callable(found) else []
    commands = typer.main.get_command(app).commands
    flags = {
        name: [flag for one in each.params for flag in one.opts + one.secondary_opts] for name, each in commands.items()
    }
    return {"names": names, "flags": flags}


def write(folder):
    folder.mkdir()
    expected = {}
    for name, (estimator, y) in cases().items():
        estimator.set_params(checkpoint=folder / f"{name}.checkpoint").fit(inputs(), y).set_params(checkpoint=None)
        estimator.model_.save(folder / f"{name}.model.json")
        estimator.front_.save(folder / f"{name}.front.json")
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(estimator))
        expected[name] = {"model": facts(estimator.model_), "front": [facts(model) for model in estimator.front_]}
    results = study().run(folder / "study", jobs=0, report=False)
    expected["study"] = results.runs.set_index("method").test_hv.to_dict()
    (folder / "expected.json").write_text(json.dumps(expected) + "\n")
    (folder / "surface.json").write_text(json.dumps(surface(), indent=0) + "\n")


if __name__ == "__main__":
    write(Path(sys.argv[1]))
