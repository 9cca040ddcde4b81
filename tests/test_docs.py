"""The manual's examples run, and its reference is complete."""

import inspect
import re
from pathlib import Path

import matplotlib
import matplotlib.pyplot as plt
import pytest

import pymoo_trees as pt

ROOT = Path(__file__).parents[1]
EXAMPLE = re.compile(r"^```python\n(.*?)^```$", re.DOTALL | re.MULTILINE)
PAGES = [
    page for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))) if EXAMPLE.search(page.read_text("utf-8"))
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    matplotlib.use("agg")
    monkeypatch.chdir(tmp_path)
    text, names = page.read_text("utf-8"), {"__name__": "__main__"}
    for example in EXAMPLE.finditer(text):
        # The blank lines make a traceback point at the page's own line.
        exec(compile("\n" * text.count("\n", 0, example.start(1)) + example[1], str(page), "exec"), names)
    plt.close("all")


def words_in_code(page):
    return set(re.findall(r"\w+", " ".join(re.findall(r"`([^`\n]+)`", (ROOT / "docs" / page).read_text("utf-8")))))


def test_the_reference_has_every_public_name_and_no_other():
    rows = re.findall(r"^\| `pt\.(\w+)", (ROOT / "docs/api.md").read_text("utf-8"), re.MULTILINE)
    assert sorted(rows) == sorted(pt.__all__)


@pytest.mark.parametrize(
    "name", ["Model", "Front", "History", "Genome", "Tree", "Primitive", "ModularTrees", "NeuralTrees"]
)
def test_the_reference_has_every_public_member(name):
    assert {member for member in vars(getattr(pt, name)) if not member.startswith("_")} - words_in_code(
        "api.md"
    ) == set()


@pytest.mark.parametrize("name", ["ModularTreeRegressor", "ModularTreeClassifier", "NeuralTreeClassifier"])
def test_every_parameter_of_an_estimator_is_described(name):
    assert set(inspect.signature(getattr(pt, name)).parameters) - words_in_code("estimators.md") == set()
