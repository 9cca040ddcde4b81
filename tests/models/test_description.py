"""The description length ranks forms as a careful reader would."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from pymoo_trees.formula.description import describe
from pymoo_trees.formula.formula import Formula
from pymoo_trees.formula.inputs import Inputs
from pymoo_trees.formula.sample import Sample
from pymoo_trees.formula.structure import form_length
from pymoo_trees.statistics.likelihood import for_numbers
from pymoo_trees.statistics.noise import Noise, Observations
from pymoo_trees.trees.parser import parse_open_formula

RANDOM = np.random.default_rng(0)
TABLE = pd.DataFrame(RANDOM.uniform(1, 4, (40, 4)), columns=["x", "y", "z", "w"])
INPUTS, NOISE = Inputs.fit(TABLE), RANDOM.normal(0, 0.3, 40)
LINE = (2 + 3 * TABLE.x + NOISE).to_numpy()


def written(text, inputs=INPUTS):
    return Formula.written(parse_open_formula(text, inputs.names), inputs)


def described(text, y, loss="squared", sigma=None):
    observations = Observations(
        y, Noise(for_numbers(loss, y), None if sigma is None else sigma**-2.0, sigma is not None)
    )
    sample = Sample(INPUTS, INPUTS.compact(TABLE), observations)
    formula = sample.fit(written(text)).formula
    return describe(formula, sample), sample.predictions(formula)


def test_the_residuals_cost_their_negative_log_likelihood():
    found, mean = described("a + b*x", LINE)
    assert found.residuals == pytest.approx(-stats.norm.logpdf(LINE, mean, np.std(LINE - mean)).sum())
    found, mean = described("a + b*x", LINE, sigma=(sigma := np.linspace(0.2, 0.5, 40)))
    assert found.residuals == pytest.approx(-stats.norm.logpdf(LINE, mean, sigma).sum())
    found, mean = described("exp(a + b*x)", counts := LINE.round(), "poisson")
    assert found.residuals == pytest.approx(-stats.poisson.logpmf(counts, mean).sum())


def test_the_true_form_is_shorter_than_poorer_and_richer_ones():
    others = ["a", "a + b*y", "a + b*x + c*y", "a + b*x^c", "a + b*x + c*sin(d*z)"]
    assert described("a + b*x", LINE)[0].length < min(described(text, LINE)[0].length for text in others)


def test_a_constant_costs_one_nat_more_for_each_factor_of_e_in_its_precision():
    rough, fine = (described("a*x", (3 * TABLE.x + NOISE * scale).to_numpy())[0] for scale in (1e-2, 1e-2 / np.e))
    assert fine.constants - rough.constants == pytest.approx(1, abs=0.01)


def test_rare_functions_nesting_and_many_columns_cost_more():
    assert form_length(written("a*x")) < form_length(written("a*log(x)")) < form_length(written("a*sin(x)"))
    assert form_length(written("a*sin(x)*tanh(y)")) < form_length(written("a*sin(x*tanh(y))"))
    wide = Inputs.named(["x", *(f"other{at}" for at in range(399))])
    assert form_length(written("a*x", wide)) - form_length(written("a*x")) == pytest.approx(np.log(100))
