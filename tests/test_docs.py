"""The manual's examples print what it shows, and its reference is complete."""

import inspect
import re
from pathlib import Path

import pytest
from manual import EXAMPLE, agrees, refresh, run_examples

import pymoo_trees as pt

ROOT = Path(__file__).parents[1]
PAGES = [
    page for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))) if EXAMPLE.search(page.read_text("utf-8"))
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_print_what_the_page_shows(page):
    for example, printed in run_examples(page):
        advice = f"If that is right, run: python tests/manual.py {page.relative_to(ROOT)}"
        is_shown = agrees(example["shown"] or "", printed, bool(example["varies"]))
        assert is_shown, f"{example[0]}\nprinted\n{printed}\n{advice}"


@pytest.mark.parametrize(
    ("shown", "printed", "varies", "expected"),
    [
        ("a  1.000\n", "a 1.001", False, True),
        ("a 1.0", "a 1.1", False, False),
        ("2*x1", "2*x2", False, False),
        ("a ... 3 z", "a 1 2\n3 z", False, True),
        ("", "something", False, False),
        ("2*x\nR² 0.5", "exp(x)/3\nx^2\nR² 0.45", True, True),
        ("2*x\nR² 0.5", "2*x\nR² 0.1", True, False),
        ("2*x\nR² 0.5", "R² 0.5", True, False),
        ("2*x", "nan*x", True, False),
        ("2*x", "<Model object>", True, False),
    ],
)
def test_the_comparison_of_outputs(shown, printed, varies, expected):
    assert agrees(shown, printed, varies) == expected


def test_refreshing_a_page(tmp_path):
    (page := tmp_path / "page.md").write_text("```python\nprint(1)\n```\n\n```python\n2\n```\n\n```text\n2\n```\nEnd\n")
    refresh(page)
    assert page.read_text() == "```python\nprint(1)\n```\n\n```text\n1\n```\n\n```python\n2\n```\nEnd\n"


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
