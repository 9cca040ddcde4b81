import re

import numpy as np
import pytest
from browser import Page
from fit_helpers import MARKUP, classification_front, regression_front, rows_of_classes, rows_of_numbers
from model_helpers import model_of, random_model

from pymoo_trees.exports import html
from pymoo_trees.formula.inputs import Inputs


@pytest.mark.filterwarnings("ignore:The formula is not finite")
@pytest.mark.parametrize("seed", range(25))
def test_the_typeset_formula_reads_back_as_the_model(seed):
    model = random_model(seed)
    text = Page(html.formula(model.reading, ["result"], digits=17)).text
    X = np.random.default_rng(seed).uniform(1, 2, (20, 3))
    again = model_of(text.removeprefix("result = ").replace("√", "sqrt"))
    np.testing.assert_allclose(again.predict(X), model.predict(X), rtol=1e-7)


def test_small_numbers_and_awkward_names():
    model = model_of("1.5e-7*`a-b $`/`c $`", inputs=Inputs.named(["a-b $", "c $"]))
    assert "y = (1.5·10^(−7)·a-b $)/(c $)" in " ".join(Page(model._repr_html_()).text.split())
    assert not re.search(r"\$[^<]", model._repr_html_().partition("<details>")[0])


def test_notebooks_show_names_as_text():
    for front in regression_front(rows_of_numbers()), classification_front(rows_of_classes()):
        model, table = Page(front[-1]._repr_html_()), Page(front._repr_html_())
        assert "svg" in model.tags
        assert table.tags.count("tr") == len(front) + 1
        for page in model, table:
            assert MARKUP in " ".join(page.text.split())
            assert "b" not in page.tags
