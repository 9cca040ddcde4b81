"""What a release stored still opens and goes on, and a program written against it still finds its names."""

import json
import pickle
import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import release_samples as samples

import pymoo_trees as pt

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/expected.json"))
each_release = pytest.mark.parametrize("folder", RELEASES, ids=lambda folder: folder.name)
pytestmark = pytest.mark.usefixtures("brief_law_search")


def each(pattern):
    stored = [(folder, path.name.partition(".")[0]) for folder in RELEASES for path in sorted(folder.glob(pattern))]
    return pytest.mark.parametrize(("folder", "name"), stored, ids=lambda part: getattr(part, "name", part))


def unpickled(folder, name):
    data = (folder / f"{name}.pickle").read_bytes()
    if b"StringDtype" in data and int(pd.__version__.partition(".")[0]) < 3:
        pytest.skip("It holds text of pandas 3, which an older pandas cannot read")
    return pickle.loads(data)


def read(folder, name):
    return json.loads((folder / f"{name}.json").read_text())


def assert_whole(models, expected):
    for model, wanted in zip(models, expected, strict=True):
        found = samples.facts(model)
        for key, value in wanted.items():
            if key in ("error", "size", "objectives"):
                assert found[key] == value, key
            else:
                np.testing.assert_allclose(found[key], value, rtol=1e-9, atol=1e-12, err_msg=key)


@each("*.front.json")
def test_models_and_fronts_open_and_save_again(folder, name, tmp_path):
    expected = read(folder, "expected")[name]
    if folder.name == "0.2.0":  # its files have no starting states, though its pickles do
        for facts in expected["model"], *expected["front"]:
            facts.pop("starts", None)
    front = pt.load(folder / f"{name}.front.json")
    front.save(tmp_path / "again.json")
    assert_whole([pt.load(folder / f"{name}.model.json")], [expected["model"]])
    assert_whole(front, expected["front"])
    assert_whole(pt.load(tmp_path / "again.json"), expected["front"])
    assert front.best() in front


@each("*.checkpoint")
def test_pickled_estimators_open_and_go_on(folder, name):
    expected, (_, y) = read(folder, "expected")[name], samples.cases()[name]
    estimator = pickle.loads((folder / f"{name}.pickle").read_bytes())
    assert_whole([estimator.model_, *estimator.front_], [expected["model"], *expected["front"]])
    assert estimator.choose("validation", samples.inputs(), y).score(samples.inputs(), y) > 0.3
    assert estimator.get_params().keys() == type(estimator)().get_params().keys()
    estimator.set_params(warm_start=True, n_gen=2).fit(samples.inputs(), y)
    assert estimator.n_gen_ == samples.STORED_GENERATIONS + 2


@each("*.checkpoint")
def test_checkpoints_go_on(folder, name, tmp_path):
    (estimator, y), path = samples.cases()[name], shutil.copy(folder / f"{name}.checkpoint", tmp_path)
    estimator.set_params(checkpoint=path, n_gen=0).fit(samples.inputs(), y)
    assert estimator.n_gen_ == samples.STORED_GENERATIONS  # only the file can have supplied those generations
    assert estimator.set_params(n_gen=5).fit(samples.inputs(), y).history_.generations == [1, 2, 3, 4, 5, 6]


@each("known*.pickle")
def test_known_formulas_open_with_their_errors_and_refit(folder, name):
    expected = read(folder, "expected")[name]["model"]
    models = [pt.load(folder / f"{name}.model.json"), pickle.loads((folder / f"{name}.pickle").read_bytes())]
    assert_whole(models, [expected, expected])
    for model in models:
        again = model.refit(samples.inputs(), model.predict(samples.inputs()))
        np.testing.assert_allclose(again.constants.value, model.constants.value, rtol=1e-6)


@each("dynamics.pickle")
def test_pickled_differential_equations_open_and_simulate(folder, name):
    expected, estimator = read(folder, "expected")[name], unpickled(folder, name)
    assert_whole([estimator.model_, *estimator.front_], [expected["model"], *expected["front"]])
    assert estimator.score(*samples.trajectory()) > 0.99


@each("*.pickle")
def test_pickles_pickle_again_with_no_private_class_of_a_model(folder, name):
    stored = unpickled(folder, name)
    models = [stored] if isinstance(stored, pt.Model) else [stored.model_, stored.front_]
    data = pickle.dumps(models)
    assert set(re.findall(rb"pymoo_trees\.(\w+)", data)) == {b"results"}
    again = pickle.loads(data)
    assert_whole(again[:1], [read(folder, "expected")[name]["model"]])
    assert again[0].genome == models[0].genome
    if len(again) > 1:
        assert any(model is again[0] for model in again[1])
        assert len({id(model.inputs) for model in again[1]}) == 1
    if name == "regressor-template":
        assert list(again[0].formula.functions) == ["f", "g"]


@each_release
def test_a_study_opens_and_keeps_its_runs(folder, tmp_path):
    copy = shutil.copytree(folder / "study", tmp_path / "study")
    runs = {path: path.read_bytes() for path in copy.glob("runs/*/*")}
    for results in pt.StudyResults(copy), samples.study().run(copy, jobs=0, report=False):
        assert results.runs.set_index("method").test_hv.to_dict() == read(folder, "expected")["study"]
        assert np.isfinite(results.front("energy", "default", 0).best().predict(samples.inputs())).all()
    assert {path: path.read_bytes() for path in copy.glob("runs/*/*")} == runs


@each_release
def test_released_names_parameters_and_flags_remain(folder):
    released, today = read(folder, "surface"), samples.surface()
    for command, flags in released["flags"].items():
        assert set(flags) <= set(today["flags"][command]), command
    for name, parameters in released["names"].items():
        assert name in today["names"]
        now = today["names"][name]
        positional = [each.split(":")[0] for each in parameters if "positional_or" in each]
        assert [each.split(":")[0] for each in now[: len(positional)]] == positional, name
        assert all(each in now or f"{each}=" in now for each in parameters), name
        assert all(each.endswith("=") or ":var_" in each for each in set(now) - set(parameters)), name
