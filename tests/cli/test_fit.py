import io
import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import typer
from browser import Page
from cli_helpers import run, write_decay
from sklearn.datasets import load_diabetes
from sklearn.metrics import r2_score

import pymoo_trees as pt
from pymoo_trees.cli import app, held_out
from pymoo_trees.datasets.loading import load_dataset
from pymoo_trees.tables import split_table

SHORT = ("--n-gen", 3, "--pop-size", 20)
MANUAL = (Path(__file__).parents[2] / "docs/command.md").read_text("utf-8")


def plants():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"plot": rng.permutation(80), "water (l)": rng.uniform(1, 5, 80).round(2)})
    table = table.assign(light=rng.uniform(1, 2, 80).round(2), soil=rng.choice(["clay", "peat", "sand"], 80))
    table["height"] = (4 * table["water (l)"] * table["light"] + 9 * (table["soil"] == "peat")).round(3)
    table.loc[[4, 9], "light"] = np.nan
    return table


PLANTS = plants()

pytestmark = pytest.mark.usefixtures("brief_law_search")


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    PLANTS.to_csv("plants.csv", index=False)


def fitted(arguments="", data="plants.csv --target height --ignore plot", report="--no-report"):
    outcome = run("fit", *SHORT, *shlex.split(f"{data} {report} {arguments}"))
    assert outcome.status == 0, outcome.err
    return outcome


def formulas(folder="results"):
    return [model.to_text() for model in pt.load(f"{folder}/front.json")]


def test_a_fit_prints_the_front_and_saves_what_it_printed():
    _, out, err = fitted(report="")
    model, front, table = pt.load("results/model.json"), pt.load("results/front.json"), pd.read_csv("results/front.csv")
    assert f"height = {model}" in out
    assert ("where x is missing" in out) == ("fill(" in str(model))
    assert "The error is the leave-one-out mean squared error." in out
    assert re.search(rf"^ *> {formulas().index(model.to_text())} ", out, re.MULTILINE)
    assert table["train R²"].tolist() == pytest.approx([r2_score(PLANTS.height, one.predict(PLANTS)) for one in front])
    assert table["formula"].str.removeprefix("'").tolist() == formulas()
    assert "Models of height" in Page(Path("results/report.html").read_text("utf-8")).text
    for message in "Task: regression", "80 rows of 3 inputs", "Categories: 3 in 'soil'", "2 in 'light'", "Generation 3":
        assert message in err
    predicted = pd.read_csv(io.StringIO(run("predict", "results/model.json", "plants.csv").out))
    assert r2_score(PLANTS.height, predicted["predicted_height"]) > 0.9


def test_a_regression_imports_neither_scikit_learn_nor_what_draws_until_it_is_needed():
    script = "import atexit, sys, pymoo_trees.cli as cli; atexit.register(lambda: print(*sys.modules)); cli.main()"
    command = [sys.executable, "-c", script, "fit", "--example", "diabetes", "--no-report", *map(str, SHORT)]
    modules = set(subprocess.run(command, capture_output=True, encoding="utf-8", check=True).stdout.split())
    assert "numba" in modules and not modules & {"sklearn", "matplotlib", "scipy.stats"}
    X, y, _ = load_dataset("diabetes")
    pd.testing.assert_frame_equal(X.assign(target=y), load_diabetes(as_frame=True, scaled=False).frame)


def test_the_command_is_the_estimator():
    fitted("--seed 4 --loss huber --objectives error,size")
    estimator = pt.ModularTreeRegressor(
        n_gen=3, pop_size=20, random_state=4, loss="huber", objectives=["error", "size"]
    )
    estimator.fit(PLANTS[["water (l)", "light", "soil"]], PLANTS.height)
    assert formulas() == [model.to_text() for model in estimator.front_]


def test_a_messy_file_gives_the_front_of_the_clean_one():
    fitted("--out clean")
    messy = pd.concat([PLANTS, PLANTS[:2].assign(height=np.nan)]).assign(notes=np.nan)
    text = "\ufeffTrial 7\n\n" + messy.to_csv(index=False, sep=";", decimal=",", na_rep="n/a").replace(";", " ; ")
    Path("messy.csv").write_text(text, "utf-8", newline="\r\n")
    messy.to_excel("messy.xlsx", index=False, startrow=2)
    for name in "messy.csv", "messy.xlsx":
        assert "Dropped 2 of 82 rows" in fitted(data=f"{name} --target HEIGHT --ignore Plot").err
        assert formulas() == formulas("clean")


@pytest.mark.parametrize(
    ("data", "classes"),
    [
        ("--example iris", ["setosa", "versicolor", "virginica"]),
        ("plants.csv --target soil --space modular", ["clay", "peat", "sand"]),
        ("plants.csv --target grade --task classification", [1, 2]),
        ("plants.csv --target tall", [False, True]),
    ],
)
def test_labels_are_classified(data, classes):
    PLANTS.assign(grade=1 + (PLANTS.height > 20), tall=PLANTS.height > 25).to_csv("plants.csv", index=False)
    assert "Task: classification" in fitted(data=data, report="").err
    assert pt.load("results/model.json").classes.tolist() == classes
    assert "confusion matrix" in Path("results/report.html").read_text("utf-8")


def test_several_targets_have_a_formula_each():
    out = fitted(data="--example linnerud", report="").out
    assert re.findall(r"^(\w+) = ", out, re.MULTILINE) == ["Weight", "Waist", "Pulse"] * 2  # in numbers, and by name


def test_test_rows_steer_nothing():
    table = PLANTS.dropna().drop(columns="soil")
    table.to_csv("plants.csv", index=False)
    assert "62 rows of 2 inputs, and testing on 16 more" in fitted("--test-size 0.2 --out first").err
    test = held_out.split(split_table(table[["water (l)", "light", "height"]], "height"), 0.2, None, 0, False)[1]
    scores = [r2_score(test.y, model.predict(test.X)) for model in pt.load("first/front.json")]
    assert pd.read_csv("first/front.csv")["test R²"].tolist() == pytest.approx(scores)
    table.loc[test.X.index, ["light", "height"]] *= 3
    table.to_csv("plants.csv", index=False)
    fitted("--test-size 0.2")
    for name in "model.json", "front.json":
        assert Path("results", name).read_bytes() == Path("first", name).read_bytes()


def test_rows_of_no_weight_count_for_nothing():
    fitted("--out clean")
    pd.concat([PLANTS.assign(w=1), PLANTS[:9].assign(w=0, height=-50)]).to_csv("weighted.csv", index=False)
    fitted("--weights w", data="weighted.csv --target height --ignore plot")
    assert formulas() == formulas("clean")


def test_the_front_leads_with_the_expected_error_and_the_constants_follow():
    out = fitted("--test-size 0.2", report="").out
    model, front, table = pt.load("results/model.json"), pt.load("results/front.json"), pd.read_csv("results/front.csv")
    assert re.search(r"^model +expected_error ", out, re.MULTILINE) and model.summary() in out
    assert table.iloc[:, 1].tolist() == pytest.approx([each.expected_error for each in front])
    page = Page(Path("results/report.html").read_text("utf-8")).text
    assert all(part in page for part in ("std. error", "linear regression on", "on the test rows", "clay, peat, sand"))


def test_noise_that_was_found_to_be_relative_gets_a_sentence():
    x = np.geomspace(1, 1000, 80)
    pd.DataFrame({"x": x, "y": 3 * x * np.random.default_rng(0).normal(1, 0.1, 80)}).to_csv("y.csv", index=False)
    found, given = (fitted(option, "y.csv --target y").out for option in ("", "--loss relative"))
    assert (found.count("The noise grows"), given.count("The noise grows")) == (1, 0)


def test_rows_of_noise_get_a_sentence():
    x, y = np.random.default_rng(1).normal(size=(2, 15))
    pd.DataFrame({"x": [*x, *x], "y": 3 + np.r_[y, -y]}).to_csv("noise.csv", index=False)
    sentence = "nothing but a constant"
    assert sentence in fitted(data="noise.csv --target y", report="").out
    assert sentence in Path("results/report.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("flags", "parameters"),
    [
        ("--sigma sd --no-intercept", {"fit_intercept": False}),
        ("--loss relative", {"loss": "relative"}),
        ("--template f(light)*g(water)", {"template": "f(light)*g(water)"}),
    ],
)
def test_the_noise_and_the_form_reach_the_estimator(flags, parameters):
    table = PLANTS.dropna().rename(columns={"water (l)": "water"}).drop(columns=["plot", "soil"])
    sigma = (table.height / 10).round(2) if "--sigma" in flags else None
    (table if sigma is None else table.assign(sd=sigma)).to_csv("plants.csv", index=False)
    fitted(flags, data="plants.csv --target height")
    estimator = pt.ModularTreeRegressor(n_gen=3, pop_size=20, random_state=0, **parameters)
    estimator.fit(table[["water", "light"]], table.height, sigma=sigma)
    assert formulas() == [model.to_text() for model in estimator.front_]


def test_a_constant_shows_its_unit():
    seconds = np.linspace(1, 3, 20)
    pd.DataFrame({"t": seconds, "s": 4.9 * seconds**2}).to_csv("fall.csv", index=False)
    out = fitted("--units T=s --target-units m", data="fall.csv --target s", report="").out
    assert re.search(r"^c1 .* m/s\*\*2$", out, re.MULTILINE)
    assert "<th>units</th>" in Path("results/report.html").read_text("utf-8")


def test_a_primitive_a_start_and_a_rival():
    table = PLANTS.dropna().assign(height=lambda rows: 20 * rows["water (l)"] / (rows["water (l)"] + 1.5 * rows.light))
    table.to_csv("plants.csv", index=False)
    out = fitted("--primitive 'hill(x,k)=x/(x+k)' --start '15*hill(`water (l)`, 2*light)' --compare 10*light").out
    np.testing.assert_allclose(pt.load("results/model.json").predict(table), table.height, rtol=1e-4)
    size, loss, score = re.search(r"(\S+) +(\S+) +(\S+) +10\*light$", out, re.MULTILINE).groups()
    assert (size, float(loss)) == ("3", pytest.approx(np.mean((10 * table.light - table.height) ** 2), rel=1e-3))
    assert float(score) == pytest.approx(r2_score(table.height, 10 * table.light), abs=1e-4)


def test_every_model_keeps_the_limits():
    fitted("--max-size 12 --max-inputs 2 --decreasing light --functions add,mul,exp --no-nesting exp --n-gen 8")
    for model in pt.load("results/front.json"):
        assert model.formula_size <= 12
        assert len(model.features) <= 2
        assert set(re.findall(r"(\w+)\(", model.to_text())) <= {"exp", "fill"}
        assert (model.predict(PLANTS.assign(light=1.9)) <= model.predict(PLANTS.assign(light=1.1))).all()


def test_a_checkpoint_goes_on_to_the_unbroken_result():
    fitted("--n-gen 6 --out unbroken")
    fitted("--checkpoint results/search")
    fitted("--checkpoint results/search --n-gen 6")
    assert formulas() == formulas("unbroken")
    status, _, err = run("fit", "--example", "diabetes", "--checkpoint", "results/search")
    assert (status, "other data" in err) == (1, True)


@pytest.mark.parametrize("option", ["--max-time 0.2", "--patience 1"])
def test_a_search_that_stops_early_says_so(option):
    assert "ended early" in fitted(f"--n-gen 1000000 {option}").err


def test_ctrl_c_saves_the_front_so_far(monkeypatch):
    update = pt.History.update

    def interrupted(history, algorithm):
        update(history, algorithm)
        if len(history) == 3:
            raise KeyboardInterrupt

    monkeypatch.setattr(pt.History, "update", interrupted)
    status, out, err = run("fit", "--example", "diabetes", "--pop-size", 20, "--no-report")
    assert (status, "Ctrl-C" in err) == (130, True)
    assert str(pt.load("results/model.json")) in out


def test_earlier_results_are_kept_unless_told_otherwise():
    fitted("--seed 1")
    first = formulas()
    assert "earlier-1" in fitted("--seed 2").err
    assert formulas("results/earlier-1") == first != formulas()
    fitted("--seed 1 --overwrite")
    assert (formulas(), Path("results/earlier-2").exists()) == (first, False)


@pytest.mark.parametrize("name", ["front.csv", "report.html"])
@pytest.mark.parametrize("options", [[], ["--overwrite"]])
def test_the_results_never_take_the_place_of_the_table(name, options):
    PLANTS.to_csv(name, index=False)
    status, _, err = run("fit", name, "--target", "height", "--out", ".", *options)
    assert (status, "would replace" in err, len(pd.read_csv(name))) == (1, True, 80)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "either a file"),
        ("plants.csv", "--target. The columns are: plot, water (l)"),
        ("nothing.csv --target y", "no file nothing.csv"),
        ("plants.csv --target hieght", "Did you mean 'height'"),
        ("plants.csv --target height --ignore height", "--ignore"),
        ("plants.csv --target height --ignore plot,soil", "Repeat the option"),
        ("plants.csv --target soil --task regression", "holds labels"),
        ("plants.csv --target height --task classification", "continuous"),
        ("plants.csv --target soil --start light", "--start would apply to regression"),
        ("plants.csv --target soil --sigma height --no-intercept", "--sigma or --no-intercept would apply"),
        ("plants.csv --target height --sigma light", "column 'light', row 6, is missing"),
        ("plants.csv --target height --sigma height", "both a target"),
        ("plants.csv --target height --sigma light --weights plot", "not both"),
        ("plants.csv --target height --guess a=1", "--formula"),
        ("plants.csv --target height --formula a*plot --n-gen 5 --preset default", "with --preset or --n-gen"),
        ("plants.csv --target height --target light --formula a*plot", "one numeric target"),
        ("plants.csv --target soil --formula a*plot", "holds labels"),
        ("plants.csv --target height --formula a*plot --guess a", "--guess K=0.1"),
        ("plants.csv --target height --formula a*plot --guess a=x", "a number for a"),
        ("plants.csv --target height --formula a*plot --bounds a=0,1", "LOW:HIGH"),
        ("plants.csv --target height --formula a*light", "has a gap in row 6"),
        ("plants.csv --target height --formula b[soil]+plot --ignore plot", "not an input"),
        ("--example irs", "Did you mean 'iris'"),
        ("--example diabetes --preset papr", "Did you mean 'paper'"),
        ("--example diabetes --objectives error,sise", "Did you mean 'size'"),
        ("--example diabetes --functions add,tann", "'tann'"),
        ("--example diabetes --compare 2*bmii", "Did you mean 'bmi'"),
        ("--example diabetes --space neural", "only classify"),
        ("--example diabetes --quantile 0.9 --loss huber", "cannot go with"),
        ("--example diabetes --test-size 20", "share of the rows"),
        ("--example diabetes --out plants.csv", "Cannot write to plants.csv"),
    ],
)
def test_bad_input_gets_one_message_and_leaves_no_files(arguments, message):
    status, out, err = run("fit", *arguments.split())
    assert (status, out, err.count("Error:"), Path("results").exists()) == (1, "", 1, False)
    assert message in err.splitlines()[-1]


def test_the_manuals_commands_run():
    lines = re.findall(r"^pymoo-trees (.*)$", MANUAL, re.MULTILINE)
    assert len(lines) > 5
    write_decay("decay.csv")
    for line in lines:
        budget = SHORT if re.match("fit (?!.*--(formula|rate))", line) else ()
        report = ["--no-report"] if re.match("fit (?!.*--(formula|compare))", line) else []  # other tests draw these
        status, _, err = run(*shlex.split(line), *budget, *report)
        assert status == 0, f"{line}\n{err}"


def test_the_manual_has_every_option_and_no_other():
    commands = typer.main.get_command(app).commands
    options = {name for each in ("fit", "predict", "export") for one in commands[each].params for name in one.opts}
    assert set(re.findall(r"--[a-z][a-z0-9-]+", MANUAL)) == {name for name in options if name.startswith("--")}
