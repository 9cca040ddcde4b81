import hashlib
import json
import shutil
from dataclasses import make_dataclass, replace
from pathlib import Path

import numpy as np
import pytest
from estimator_helpers import Interrupter, outcome, table, tiny

import pymoo_trees as pt
from pymoo_trees.algorithms.presets import MODULAR_PRESETS, NEURAL_PRESETS
from pymoo_trees.estimators import checkpoint
from pymoo_trees.estimators.checkpoint import Checkpoint
from pymoo_trees.estimators.snapshot import describe_job, differences

X, y = table(noise=0.1)
REGRESSOR, NEURAL = "ModularTreeRegressor", "NeuralTreeClassifier"

pytestmark = pytest.mark.usefixtures("brief_law_search")


def size_within(limit):
    return lambda model: model.size - limit


@pytest.fixture
def path(tmp_path):
    return tmp_path / "search.checkpoint"


@pytest.fixture
def crash_after_three(monkeypatch):
    """The first fit with a checkpoint saves its third generation and then dies."""
    write = Checkpoint.write

    def write_and_crash(self, algorithm, job):
        while algorithm.n_gen < 5:
            algorithm.next()
        write(self, algorithm, job)
        monkeypatch.undo()
        raise SystemExit

    monkeypatch.setattr(Checkpoint, "write", write_and_crash)


@pytest.mark.parametrize(
    ("kind", "params"),
    [
        *((REGRESSOR, {"preset": name}) for name in MODULAR_PRESETS),
        *((NEURAL, {"preset": name}) for name in NEURAL_PRESETS),
        *((kind, {"algorithm": name}) for kind in (REGRESSOR, NEURAL) for name in ("nsga2", "nsga3")),
        ("ModularTreeClassifier", {}),
        (REGRESSOR, {"algorithm": "nsga3", "objectives": ("error", "size", "features"), "constraints": {"size": 25}}),
        (REGRESSOR, {"start": "x0*x1", "loss": "huber", "select": "validation", "patience": 4}),
        (REGRESSOR, {"preset": "paper", "algorithm_params": {"diagnostics": True}}),
    ],
    ids=str,
)
def test_resuming_gives_the_unbroken_result(kind, params, path, crash_after_three):
    rows = table(kind, noise=0.1)
    with pytest.raises(SystemExit):
        tiny(kind, n_gen=6, checkpoint=path, **params).fit(*rows)
    resumed, unbroken = (tiny(kind, n_gen=6, checkpoint=file, **params).fit(*rows) for file in (path, None))
    assert outcome(resumed) == outcome(unbroken)
    assert resumed.history_.diagnostics == unbroken.history_.diagnostics


@pytest.mark.parametrize("kind", [REGRESSOR, NEURAL])
def test_resuming_on_a_table_large_enough_for_batches(kind, path, crash_after_three):
    rows = table(kind, n_rows=6_200, noise=0.1)
    with pytest.raises(SystemExit):
        tiny(kind, pop_size=6, n_gen=12, checkpoint=path).fit(*rows)
    resumed, unbroken = (tiny(kind, pop_size=6, n_gen=12, checkpoint=file).fit(*rows) for file in (path, None))
    assert outcome(resumed) == outcome(unbroken)


def test_resuming_after_an_interrupt(path):
    with pytest.raises(KeyboardInterrupt):
        tiny(n_gen=6, checkpoint=path, constraints=Interrupter(at=40)).fit(X, y)
    resumed, unbroken = (tiny(n_gen=6, checkpoint=file, constraints=Interrupter()).fit(X, y) for file in (path, None))
    assert outcome(resumed) == outcome(unbroken)


def test_a_finished_search_is_not_run_again_and_keeps_its_seed(path):
    first, again = (tiny(checkpoint=path, random_state=None, select="validation").fit(X, y) for _ in range(2))
    assert outcome(again) == outcome(first)
    assert [file.name for file in path.parent.iterdir()] == [path.name]


@pytest.mark.parametrize(
    ("params", "rows", "message"),
    [
        ({}, (X, y + np.eye(60)[59] * 1e-9), "other data"),
        ({}, (X[::-1], y[::-1]), "other data"),
        ({}, (X, y, 1 + np.arange(60)), "other data"),
        ({"random_state": 1}, (X, y), r"other settings \(random_state\)"),
        ({"space": {"n_trees": 4}, "pop_size": 8}, (X, y), r"other settings \(pop_size, space\)"),
        ({"constraints": size_within(300)}, (X, y), "score differently"),
    ],
)
def test_other_data_or_settings_are_refused_and_the_file_is_kept(path, params, rows, message):
    estimator = tiny(checkpoint=path, n_gen=1, constraints=size_within(500)).fit(X, y)
    saved = path.read_bytes()
    with pytest.raises(pt.InputError, match=message):
        estimator.set_params(**params).fit(*rows)
    assert path.read_bytes() == saved


def test_a_warm_start_spares_another_search_s_checkpoint(path):
    tiny(checkpoint=path, random_state=1).fit(X, y)
    with pytest.raises(pt.InputError, match="other settings"):
        tiny().fit(X, y).set_params(warm_start=True, checkpoint=path).fit(X, y)


def test_what_cannot_work_is_refused_before_the_run(path):
    counter = Interrupter()
    with pytest.raises(pt.InputError, match="but not SMSEMOA"):
        tiny(checkpoint=path, algorithm="sms-emoa", constraints=counter).fit(X, y)
    with pytest.raises(pt.InputError, match="folder that exists"):
        tiny(checkpoint=path / "inside", constraints=counter).fit(X, y)
    assert counter.calls == 0 and not path.exists()


def edited(text):
    """A genome that reads a column which is not there, under a checksum that matches."""
    header, body = text.splitlines()
    body = body.replace('"op":"input","index":0', '"op":"input","index":77')
    return json.dumps(json.loads(header) | {"sha256": hashlib.sha256(body.encode()).hexdigest()}) + "\n" + body


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[:-50], "cut short"),
        (lambda text: text[:60], "cut short"),
        (lambda text: text.replace('"version": 3', '"version": 4'), "newer version"),
        (lambda text: "a,b\n1,2\n", "not a checkpoint"),
        (edited, "below 3, not 77"),
    ],
)
def test_a_bad_file_says_what_is_wrong(path, damage, message):
    estimator = tiny(checkpoint=path, n_gen=0).fit(X, y)
    path.write_text(damage(path.read_text()))
    with pytest.raises(pt.InputError, match=message):
        estimator.fit(X, y)


def test_a_file_past_the_limit_is_refused(path, monkeypatch):
    monkeypatch.setattr(checkpoint, "MAX_BYTES", 2**20)
    path.write_bytes(bytes(2**21))
    with pytest.raises(pt.InputError, match="limit of 1 MB"):
        tiny(checkpoint=path).fit(X, y)


def sample_fit(path, n_gen):
    """`sample_fit(path, 2)` wrote the sample."""
    rows = np.array([[a, b] for a in range(1, 5) for b in range(1, 5)], float)
    space = {"n_trees": 2, "functions": ["add", "mul"]}
    return tiny(preset="paper", space=space, pop_size=4, n_gen=n_gen, checkpoint=path).fit(
        rows, rows[:, 0] % rows[:, 1]
    )


def test_the_sample_of_version_1_resumes(path):
    shutil.copy(Path(__file__).with_name("version1.checkpoint"), path)
    assert sample_fit(path, 0).n_gen_ == 2  # only the file can have supplied those generations
    assert sample_fit(path, 4).history_.generations == [1, 2, 3, 4, 5]


@pytest.mark.parametrize(
    ("version", "constraints", "goes_on"),
    [(1, None, True), (2, None, True), (3, None, False), (1, size_within(500), False)],
)
def test_only_version_1_is_scored_afresh_and_not_with_a_user_s_function(path, version, constraints, goes_on):
    estimator = tiny(checkpoint=path, n_gen=2, constraints=constraints).fit(X, y)
    header, content = map(json.loads, path.read_text().splitlines())
    content["state"]["scores"]["$array"][0] += 1
    body = json.dumps(content)
    header |= {"version": version, "sha256": hashlib.sha256(body.encode()).hexdigest()}
    path.write_text(f"{json.dumps(header)}\n{body}")
    if goes_on:
        assert estimator.set_params(n_gen=0).fit(X, y).n_gen_ == 2
    else:
        with pytest.raises(pt.InputError, match="score differently"):
            estimator.fit(X, y)


class Later(pt.ModularTreeRegressor):
    """The estimator of a later release, with one more parameter."""

    def __init__(self, *, novelty=0, n_gen=None, pop_size=12, random_state=0, checkpoint=None, warm_start=False):
        super().__init__(
            n_gen=n_gen, pop_size=pop_size, random_state=random_state, checkpoint=checkpoint, warm_start=warm_start
        )
        self.novelty = novelty


def test_a_setting_that_the_file_does_not_name_must_be_at_its_default(path):
    Later(n_gen=2, checkpoint=path).fit(X, y)
    first, body = path.read_text().split("\n", 1)
    del (header := json.loads(first))["job"]["novelty"]
    path.write_text(f"{json.dumps(header)}\n{body}")
    with pytest.raises(pt.InputError, match=r"other settings \(novelty\)"):
        Later(novelty=1, n_gen=0, checkpoint=path).fit(X, y)
    assert Later(n_gen=0, checkpoint=path).fit(X, y).n_gen_ == 2


@pytest.mark.parametrize(("novelty", "n_gen"), [(0, 4), (1, 2)])
def test_a_warm_start_goes_on_if_a_new_setting_is_at_its_default(novelty, n_gen):
    estimator = Later(n_gen=2, warm_start=True).fit(X, y)
    del estimator._snapshot.job["novelty"]
    assert estimator.set_params(novelty=novelty).fit(X, y).n_gen_ == n_gen


def test_a_space_may_gain_a_field():
    def job_with(*fields, **values):
        space = make_dataclass("Space", [("depth", int, 3), *fields])(**values)
        preset = replace(MODULAR_PRESETS["default"], space=space)
        return describe_job(tiny(), preset, pt.RegressionProblem(X, y), None)

    stored = dict(job_with(depth=4))
    assert differences(stored, job_with(("novelty", int, 0), depth=4)) == []
    assert differences(stored, job_with(("novelty", int, 0), depth=4, novelty=1)) == ["space"]
    assert differences(stored, job_with(("novelty", int, 0))) == ["space"]
