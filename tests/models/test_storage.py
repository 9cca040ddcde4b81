import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from model_helpers import model_of, random_model
from scipy.special import softmax
from scipy.stats import norm

import pymoo_trees as pt
from pymoo_trees.files import write_text
from pymoo_trees.results.loading import from_document
from pymoo_trees.results.storage.json_files import MAX_BYTES, to_document
from pymoo_trees.trees.nodes import NAMES

MODEL, FRONT = (Path(__file__).parent / "samples" / f"{kind}-v1.json" for kind in ("model", "front"))
TABLE = pd.DataFrame({"age": [2, None], "colour": ["red", "blue"]})
X = np.random.default_rng(0).uniform(-2, 2, (10, 3))

pytestmark = pytest.mark.filterwarnings("ignore:The formula is not finite", "ignore:.*not seen in training")


def test_the_version_1_model():
    model = pt.load(MODEL)
    assert model.predict(TABLE) == pytest.approx([(3 + 2 * 2) * 1 / 5 + 0.5, (3 + 2) * 4 / 8 + 0.5])
    assert (model.error, model.train_error, model.size, model.targets) == (0.25, 0.2, 6, ("growth",))


def test_the_version_1_front():
    front = pt.load(FRONT)
    assert front.F.tolist() == [[0.25, 5], [0, 6]] and front[0].predict(TABLE).tolist() == ["yes", "no"]
    scores = np.column_stack([[0, 1], 3 * norm.pdf([2, 4], 4, 2) - 0.25])
    np.testing.assert_allclose(front[1].predict_proba(TABLE), softmax(scores, axis=1))


@pytest.mark.parametrize("sample", [MODEL, FRONT])
def test_saving_what_was_loaded_changes_nothing(sample, tmp_path):
    pt.load(sample).save(tmp_path / "again.json")
    again, stored = (json.loads(path.read_text()) for path in (tmp_path / "again.json", sample))
    for model in stored["models"]:
        model.update(expected_error="nan", description_length="nan")
    assert again == stored | {"version": 3}


def test_every_digit_comes_back(tmp_path):
    for model in map(random_model, range(15)):
        model.save(tmp_path / "model.json")
        np.testing.assert_array_equal(pt.load(tmp_path / "model.json").predict(X), model.predict(X))


@pytest.mark.parametrize("classes", [[False, True], [3, 7], [0.5, 2.0], ["1", "é"]])
def test_labels_keep_their_type(classes, tmp_path):
    model_of("x", "y", outputs=[0, 1], classes=classes).save(tmp_path / "model.json")
    assert repr(pt.load(tmp_path / "model.json").predict([[1, 0, 0], [0, 1, 0]]).tolist()) == repr(classes)


def test_a_new_process_predicts_without_numba_or_sympy():
    script = (
        "import sys, pymoo_trees as pt\n"
        "print(pt.load(sys.argv[1]).predict([[2, 'red']]), pt.load(sys.argv[2]).best('error').predict([[4, 'red']]))\n"
        "assert not {'numba', 'sympy', 'matplotlib', 'sklearn'} & set(sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script, MODEL, FRONT], text=True) == "[1.9] ['yes']\n"


def test_a_file_cut_anywhere_says_so(tmp_path):
    text = MODEL.read_text().rstrip()
    for end in range(0, len(text), 3):
        (tmp_path / "cut.json").write_text(text[:end])
        with pytest.raises(pt.InputError, match="cut short"):
            pt.load(tmp_path / "cut.json")


def changed(**fields):
    document = json.loads(MODEL.read_text())
    document["models"][0].update(fields)
    return json.dumps(document)


LEAF = {"op": "input", "index": 0}
BAD_FILES = {
    "newer version": MODEL.read_text().replace('"version": 1', '"version": 4'),
    "not valid JSON": "a,b\n1,2\n",
    "not a pymoo-trees model": "{}",
    "nested too deeply": "[" * 100_000,
    "limit of 200 levels": changed(trees=[[{"op": "sin"}] * 201 + [LEAF]]),
    "limit of 100,000 nodes": changed(trees=[[{"op": "linear_neuron", "arity": 60_000}] + [LEAF] * 60_000] * 2),
    "trees number 129": changed(trees=[[LEAF]] * 129),
    "outputs number 129": changed(outputs=[0] * 129),
    "module's index": changed(trees=[[{"op": "module", "index": 0}]]),
    "lacks some": changed(trees=[[{"op": "add"}, LEAF]]),
}


@pytest.mark.parametrize("message", BAD_FILES)
def test_bad_files_are_refused_by_cause(message, tmp_path):
    (tmp_path / "bad.json").write_text(BAD_FILES[message])
    with pytest.raises(pt.InputError, match=f"bad.json: .*{message}"):
        pt.load(tmp_path / "bad.json")


def test_a_huge_file_and_a_pickle_are_refused(tmp_path):
    with (tmp_path / "huge.json").open("wb") as stream:
        stream.truncate(MAX_BYTES + 1)
    with pytest.raises(pt.InputError, match="64 MB"):
        pt.load(tmp_path / "huge.json")
    TABLE.to_pickle(tmp_path / "model.pkl")
    with pytest.raises(pt.InputError, match="not a model file"):
        pt.load(tmp_path / "model.pkl")


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


SCALARS = st.none() | st.booleans() | st.integers(-1, 3) | st.integers() | st.floats() | st.text(max_size=3)
VALUES = SCALARS | st.sampled_from([*NAMES, "nan", "inf", 10**400, [], {}, [[]], [{}], LEAF]) | st.lists(SCALARS)


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.sampled_from([MODEL, FRONT]), st.integers(0, 10_000), VALUES, st.booleans())
def test_a_damaged_file_loads_and_works_or_is_refused(sample, place, value, delete):
    document = json.loads(sample.read_text())
    container, key = (found := list(places(document)))[place % len(found)]
    container[key] = value
    if delete:
        del container[key]
    try:
        loaded = from_document(document)
        model = loaded.best() if isinstance(loaded, pt.Front) else loaded
        assert repr(loaded) and model.to_c() and model.to_dot() and model.to_latex() and to_document(loaded)
        assert len(model.predict(TABLE.to_numpy()[:1])) == 1
    except pt.InputError:
        pass


def test_a_failed_write_keeps_the_old_file(tmp_path, monkeypatch):
    def disk_full(_):
        raise OSError(28, "No space left on device")

    write_text(tmp_path / "model.json", "old")
    monkeypatch.setattr("os.fsync", disk_full)
    with pytest.raises(OSError, match=r"No space.*model\.json"):
        write_text(tmp_path / "model.json", "new")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_the_manuals_example_file(tmp_path):
    page = (Path(__file__).parents[2] / "docs/formats.md").read_text("utf-8")
    (tmp_path / "model.json").write_text(page.split("```json")[1].split("```")[0])
    predicted = pt.load(tmp_path / "model.json").predict([[2, "red"], [4, "blue"]])
    assert predicted == pytest.approx([3 * np.sin(1) * 2 + 0.5, 3 * np.sin(2) + 0.5])


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_again_on_windows(encoding, tmp_path):
    (tmp_path / "model.json").write_text(MODEL.read_text(), encoding, newline="\r\n")
    assert pt.load(tmp_path / "model.json").to_text() == pt.load(MODEL).to_text()


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.integers(0, 1500), st.integers(0, 5), st.binary(max_size=4))
def test_damaged_bytes_load_or_are_refused(tmp_path_factory, start, length, new):
    data, path = MODEL.read_bytes(), tmp_path_factory.getbasetemp() / "damaged.json"
    path.write_bytes(data[:start] + new + data[start + length :])
    try:
        assert isinstance(pt.load(path), pt.Model)
    except pt.InputError as error:
        assert "damaged.json" in str(error)
