"""A known formula reads as it was typed, and many levels read as a table."""

import json

import numpy as np
import pandas as pd
import pytest
from model_helpers import model_of

import pymoo_trees as pt
from pymoo_trees.formula.inputs import Inputs
from pymoo_trees.results.display import formula_html

ROWS = pd.DataFrame({"conc": np.linspace(0.5, 9, 24), "A": np.arange(24) % 5 + 1.0, "site": list("abcdefgh") * 3})


def fitted(text, **values):
    """The formula, fitted to its own values at these constants."""
    truth = text
    for name, value in values.items():
        truth = truth.replace(name, f"({value})")
    y = pd.Series(model_of(truth, inputs=Inputs.fit(ROWS)).predict(ROWS), name="y")
    return pt.fit_formula(text, ROWS, y, guess=values)


@pytest.mark.parametrize(
    ("text", "values", "printed", "latex"),
    [
        ("k + m*log10(conc)", {"k": 2, "m": -3}, "2 - 3*log10(conc)", r"\log_{10}"),
        ("2*pi*sqrt(conc/g)", {"g": 9.81}, "2*pi*sqrt(conc/9.81)", r"2 \, \pi"),
        ("k*A^(2/3)", {"k": 4.5}, "4.5*A**(2/3)", r"A^{\frac{2}{3}}"),
        ("8/(1 + (conc/EC50)^b)", {"EC50": 3, "b": 2.5}, "8/(1 + (conc/3)**2.5)", r"\frac{\mathrm{conc}}{3}"),
        ("4/3*pi*k*A^3", {"k": 2}, "(4/3)*pi*2*A**3", r"\frac{4}{3}"),
        ("e^(-k*(conc + 273.15)/8.314462)", {"k": -0.01}, "e**(0.01*(conc + 273.15)/8.314462)", "8.314462"),
        ("A - (conc - k) + where(A < 3, ln(A), -k)", {"k": 2}, "A - (conc - 2) + where(A < 3, log(A), -2)", "<"),
    ],
)
def test_a_known_formula_keeps_its_spelling(text, values, printed, latex, tmp_path):
    fitted(text, **values).save(tmp_path / "model.json")
    model = pt.load(tmp_path / "model.json")
    assert str(model) == printed and latex in model.to_latex(4)
    assert model.summary().startswith(f"y = {text}\n")
    assert str(model.refit(ROWS, model.predict(ROWS))) == printed
    np.testing.assert_allclose(model_of(model.to_text(), inputs=model.inputs).predict(ROWS), model.predict(ROWS))
    assert all(f"<i>{name}</i>" in formula_html(model) for name in values)


def test_a_text_that_no_longer_says_what_the_formula_does_is_not_shown(tmp_path):
    model = fitted("k*conc/2", k=3)
    assert "min(" in str(model.clamped()) and "min(" in model.clamped().summary()
    model.save(path := tmp_path / "model.json")
    document = json.loads(path.read_text())
    document["models"][0]["form"]["texts"] = ["k*conc/4"]
    path.write_text(json.dumps(document))
    assert pt.load(path).to_text(4) == "1.5*conc"


def test_many_levels_print_as_one_term_and_a_table():
    y = 3 * ROWS.conc + np.tile(np.arange(8) + 0.25, 3)
    known = pt.fit_formula("base[site] + b*conc", ROWS, y)
    assert str(known).splitlines()[:4] == ["base[site] + 3*conc", "", "site  base", "a     0.25"]
    assert repr(known).endswith("base[site] + 3*conc>")
    assert r"\mathrm{base}[\mathrm{site}] &= \begin{cases} 0.25 & a \\ 1.25 & b" in known.to_latex(4)
    assert "<dt><i>h</i></dt><dd>7.25</dd>" in formula_html(known)
    np.testing.assert_allclose(model_of(known.to_text(), inputs=known.inputs).predict(ROWS), y)

    levels = " + ".join(f"{at + 2}*`site={level}`" for at, level in enumerate("abcdef"))
    lines = str(model_of(f"conc*({levels} + A)", inputs=Inputs.fit(ROWS))).splitlines()
    assert lines[0] == "conc*(A + k1[site])"
    assert [line.split() for line in lines[-3:]] == [["f", "7"], ["g", "0"], ["h", "0"]]
