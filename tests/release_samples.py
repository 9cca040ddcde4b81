"""What a user can store, as cases. `python tests/release_samples.py FOLDER` writes them with the installed release."""

import inspect
import json
import pickle
import re
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import typer

import pymoo_trees as pt
from pymoo_trees.cli import app

STORED_GENERATIONS = 3
ROOT = Path(__file__).parents[1]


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
    scatter = 1 + (np.arange(48) * 29 % 17 - 8) / 400
    rates = X.kind.map({"a": 0.2, "b": 0.5, "c": 0.9}).astype(float)
    return {
        "number": energy.rename("energy"),
        "law": (0.5 * X.mass * X.speed**2 * scatter).rename("energy"),
        "by level": (7 * np.exp(-rates * X.mass) * scatter).rename("amount"),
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
    units = {"units": {"mass": "kg", "speed": "m/s", "depth": "m"}, "target_units": "J"}
    return {
        "regressor": (pt.ModularTreeRegressor(**small), y["number"]),
        "regressor-knowing": (pt.ModularTreeRegressor(**knowing, **small), y["number"]),
        "regressor-targets": (pt.ModularTreeRegressor(algorithm="nsga2", select="validation", **small), y["numbers"]),
        "regressor-paper": (pt.ModularTreeRegressor("paper", space={"n_trees": 4}, **small), y["number"]),
        "regressor-levels": (pt.ModularTreeRegressor(**small), y["by level"]),
        "regressor-units": (pt.ModularTreeRegressor("laws", **units, **small), y["law"]),
        "regressor-template": (pt.ModularTreeRegressor(template="f(mass)*g(speed) + c", **small), y["number"]),
        "modular-classifier": (pt.ModularTreeClassifier(**small), y["flags"]),
        "neural-classifier": (pt.NeuralTreeClassifier(**small), y["labels"]),
        "neural-paper": (pt.NeuralTreeClassifier("paper", space={"max_depth": 3}, **small), y["labels"]),
    }


def known_formulas():
    X, y = inputs(), targets()
    return {
        "known": pt.fit_formula("k*mass*speed^n", X, y["law"], bounds={"k": (0, None)}, loss="relative"),
        "known-levels": pt.fit_formula("A*exp(-k[kind]*mass)", X, y["by level"], sigma=0.05),
        "known-groups": pt.fit_formula("a*log10(mass) + b*where(speed > 2, speed, 0)", X, y["number"], groups=X.kind),
    }


def trajectory():
    t = np.arange(40) / 4
    scatter = (np.arange(40) * 29 % 17 - 8) / 2000
    return t, pd.DataFrame(
        {"mass": np.exp(-t / 5) * np.cos(t) + scatter, "speed": np.exp(-t / 5) * np.sin(t) - scatter}
    )


def dynamics():
    return pt.DynamicsRegressor(pop_size=12, n_gen=STORED_GENERATIONS, random_state=0)


def study():
    methods = {
        "default": pt.ModularTreeRegressor(pop_size=8, n_gen=2),
        "spaced": pt.ModularTreeRegressor(space=pt.ModularTrees(n_trees=3), pop_size=8, n_gen=2),
        "nsga2": {"algorithm": "nsga2", "params": {"pop_size": 8}},
    }
    return pt.Study(methods=methods, data={"energy": (inputs(), targets()["number"])}, n_evals=24, seeds=1)


def facts(model):
    X = inputs()
    if isinstance(model, pt.DynamicsModel):
        X = X[["mass", "speed"]]
    numbers = {"values": (model.predict(X) if model.classes is None else model.predict_proba(X))[::6]}
    if model.classes is None and np.isfinite(model.constants.stderr).all() and np.isfinite(model.expected_error):
        numbers |= {"constants": model.constants.select_dtypes(float), "expected_error": model.expected_error}
        if isinstance(model, pt.DynamicsModel):
            numbers["starts"] = model.starts
        else:
            numbers["intervals"] = model.predict_interval(X[::6])
    numbers = {name: np.asarray(value, float).tolist() for name, value in numbers.items()}
    return numbers | {"error": model.error, "size": model.size, "objectives": model.objectives}


def parameters(function):
    found = inspect.signature(function).parameters.values()
    return [f"{each.name}:{each.kind.name.lower()}{'' if each.default is each.empty else '='}" for each in found]


def documented(names):
    """Those of the `surface` that the user docs show. They are the promise, and all else may change."""
    pages = [ROOT / "README.md", *(page for page in (ROOT / "docs").glob("*.md") if page.stem != "architecture")]
    code = re.findall(r"```.*?```|`[^`]*`", "".join(page.read_text() for page in pages), re.DOTALL)
    words = set(re.findall(r"\w+", " ".join(code)))
    return {name: found for name, found in names.items() if words.issuperset(name.split("."))}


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


def write_estimator(estimator, folder, name):
    estimator.model_.save(folder / f"{name}.model.json")
    estimator.front_.save(folder / f"{name}.front.json")
    (folder / f"{name}.pickle").write_bytes(pickle.dumps(estimator))
    return {"model": facts(estimator.model_), "front": [facts(model) for model in estimator.front_]}


def write(folder):
    folder.mkdir()
    expected = {}
    for name, (estimator, y) in cases().items():
        estimator.set_params(checkpoint=folder / f"{name}.checkpoint").fit(inputs(), y).set_params(checkpoint=None)
        expected[name] = write_estimator(estimator, folder, name)
    expected["dynamics"] = write_estimator(dynamics().fit(*trajectory()), folder, "dynamics")
    for name, model in known_formulas().items():
        model.save(folder / f"{name}.model.json")
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(model))
        expected[name] = {"model": facts(model)}
    results = study().run(folder / "study", jobs=0, report=False)
    expected["study"] = results.runs.set_index("method").test_hv.to_dict()
    (folder / "expected.json").write_text(json.dumps(expected) + "\n")
    promised = surface()
    promised["names"] = documented(promised["names"])
    (folder / "surface.json").write_text(json.dumps(promised, indent=0) + "\n")


if __name__ == "__main__":
    write(Path(sys.argv[1]))
