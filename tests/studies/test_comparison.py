"""The statistics, against SciPy called directly and against worked cases."""

from itertools import combinations, product

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import pymoo_trees as pt
from pymoo_trees.plots.style import new_axes


def runs_of(values, measure="test_score"):
    """From an array by data set, method and seed."""
    rows = [(f"d{d}", "ABCD"[m], seed, value) for (d, m, seed), value in np.ndenumerate(np.asarray(values, float))]
    return pd.DataFrame(rows, columns=["dataset", "method", "seed", measure])


def compare(values, measure="test_score", **options):
    return pt.Comparison(runs_of(values, measure), measure, **options)


@pytest.fixture
def values():
    return np.random.default_rng(1).normal(size=(12, 3, 9)) + np.array([1.2, 0, 0.3])[:, None]


def test_a_table_for_a_paper(tmp_path):
    steps = np.arange(8)
    comparison = compare([[0.5 + steps / 100, 0.9 + steps / 250, 0.1 + steps / 50], [steps, steps[::-1] / 1e6, steps]])
    assert comparison.paper_table().to_numpy().tolist() == [
        ["0.535 ± 0.024", "0.914 ± 0.010* (+)", "0.170 ± 0.049 (-)"],
        ["3.50 ± 2.45*", "3.50e-06 ± 2.4e-06 (-)", "3.50 ± 2.45* (=)"],
        ["", "1/0/1", "0/1/1"],
    ]
    comparison.write(tmp_path)
    latex = (tmp_path / "test_score-paper.tex").read_text()
    assert r"d0 & $0.535 \pm 0.024$ & $\mathbf{0.914 \pm 0.010}\,^{+}$ &" in latex
    assert r"$3.50 \times 10^{-6} \pm 2.4 \times 10^{-6}\,^{-}$" in latex
    assert compare([[[2.0], [np.inf], [np.nan]]], "test_igd_plus").paper_table().iloc[0].tolist() == ["2*", "inf (=)"]


def test_means_and_variances(values):
    means = compare(values).means()
    assert list(means.index[:3]) == [("d0", "mean"), ("d0", "variance"), ("d1", "mean")]
    np.testing.assert_allclose(means.xs("mean", level=1), values.mean(axis=2))
    np.testing.assert_allclose(means.xs("variance", level=1), values.var(axis=2, ddof=1))


@pytest.mark.parametrize("digits", [9, 0], ids=["distinct", "tied"])
def test_wins_ties_and_losses_are_scipys(values, digits):
    values = values[:4, :, :8].round(digits)
    table = compare(values).win_tie_loss(alpha=0.1)
    for i, j in combinations(range(3), 2):
        gaps = [(one[i] - one[j])[one[i] != one[j]] for one in values]
        tests = [(stats.wilcoxon(gap, method=stats.PermutationMethod()).pvalue, gap.mean()) for gap in gaps]
        wins, losses = (sum(p < 0.1 and sign * gap > 0 for p, gap in tests) for sign in (1, -1))
        assert table.iloc[i, j] == f"{wins}/{4 - wins - losses}/{losses}"
        assert table.iloc[j, i] == f"{losses}/{4 - wins - losses}/{wins}"
    assert table.iloc[0, 1] != "0/4/0"


def test_six_seeds_are_the_fewest_that_can_win_and_less_size_is_better():
    ahead = np.array([[np.arange(1, 7), np.zeros(6)]])  # p = 2 / 2**n
    assert compare(ahead).pairwise().loc["A", "B"] == 2 / 64
    assert compare(ahead).win_tie_loss().loc["A", "B"] == "1/0/0"
    assert compare(ahead[:, :, :5]).win_tie_loss().loc["A", "B"] == "0/1/0"
    assert compare(ahead, "size").win_tie_loss().loc["A", "B"] == "0/0/1"
    assert list(compare(ahead, "size").ranks().index) == ["B", "A"]


def test_pairwise_corrections(values):
    medians, comparison = np.median(values, axis=2), compare(values)
    pairs = list(combinations(range(3), 2))
    raw = np.array([stats.wilcoxon(medians[:, i], medians[:, j]).pvalue for i, j in pairs])
    holm = [max((3 - sum(raw < other)) * other for other in raw[raw <= p]) for p in raw]
    for correction, expected in (None, raw), ("bonferroni", 3 * raw), ("holm", holm):
        table = comparison.pairwise(correction)
        np.testing.assert_allclose([table.iloc[j, i] for i, j in pairs], np.minimum(expected, 1))
    over_runs = compare(values, over="runs").pairwise(None).loc["B", "C"]
    assert over_runs == pytest.approx(stats.wilcoxon(values[:, 1].ravel(), values[:, 2].ravel()).pvalue)


def test_friedman_is_scipys(values):
    medians = np.median(values, axis=2)
    found = compare(values).friedman()
    np.testing.assert_allclose(found[["statistic", "p"]], stats.friedmanchisquare(*medians.T))
    np.testing.assert_allclose(compare(values).ranks()[list("ABC")], stats.rankdata(-medians, axis=1).mean(axis=0))


def test_a_worked_friedman_test():
    # One order on all 14 sets: the statistic is n (k - 1), and Nemenyi's q for four methods is 2.569.
    comparison = compare(np.tile(np.array([4, 3, 2, 1])[:, None], (14, 1, 1)))
    assert comparison.ranks().to_dict() == {"A": 1, "B": 2, "C": 3, "D": 4}
    assert comparison.friedman()["statistic"] == pytest.approx(42)
    assert comparison.friedman()["critical_difference"] == pytest.approx(2.569 * (20 / 84) ** 0.5, abs=1e-3)


def test_t_tests_are_scipys(values):
    paired, welch = compare(values).t_tests("B"), compare(values).t_tests("B", paired=False)
    np.testing.assert_allclose(paired.loc["d3", "C"], stats.ttest_rel(values[3, 1], values[3, 2]))
    np.testing.assert_allclose(welch.loc["d3", "A"], stats.ttest_ind(values[3, 1], values[3, 0], equal_var=False))


@pytest.mark.filterwarnings("error")
def test_equal_missing_and_infinite_values_upset_nothing(values):
    level = compare(np.ones((2, 3, 8)))
    assert (level.win_tie_loss().loc["A", "B"], level.pairwise().loc["A", "B"]) == ("0/2/0", 1)
    assert (level.friedman()["p"], level.t_tests().loc[("d0", "p"), "B"]) == (1, 1)

    values = values[:1]
    values[0, 0, 2], values[0, 1, 5] = np.nan, -np.inf
    kept = np.delete(np.nan_to_num(values[0], neginf=-1e9), 2, axis=1)
    assert compare(values).pairwise(None).loc["A", "B"] == pytest.approx(stats.wilcoxon(kept[0], kept[1]).pvalue)
    assert compare(values).friedman()["n"] == 8
    assert len(compare(values).tables) == 6


def test_normalising_maps_each_data_set_to_the_unit_interval():
    table = compare([[[1], [2], [5]], [[7], [7], [7]], [[-np.inf], [2], [4]]]).table(normalize=True)
    np.testing.assert_allclose(table, [[0, 0.25, 1], [1, 1, 1], [0, 0, 1]])


def test_names_stay_text_in_latex_and_csv(tmp_path):
    runs = runs_of([[[1, 2], [3e-7, 3e-7]]]).replace({"A": r"[a_b] & \input{x} <1%", "B": "=1+1"})
    pt.Comparison(runs, "test_score").write(tmp_path)
    latex = (tmp_path / "test_score-means.tex").read_text()
    assert r"{[}a\_b] \& \textbackslash{}input\{x\} \textless{}1\%" in latex
    assert r"d0 & mean & $1.5$ & $3 \times 10^{-7}$ \\" in latex
    assert list(pd.read_csv(tmp_path / "test_score-means.csv").iloc[0]) == ["d0", "mean", 1.5, 3e-7]
    assert (tmp_path / "test_score-ranks.csv").read_text().splitlines()[-1] == "'=1+1,2.0"


def test_mistakes_are_named(values):
    with pytest.raises(pt.InputError, match="Did you mean 'test_score'"):
        pt.Comparison(runs_of(values), "test_scor")
    with pytest.raises(pt.InputError, match="more than once"):
        pt.Comparison(pd.concat([runs_of(values)] * 2), "test_score")
    with pytest.raises(pt.InputError, match="Unknown correction"):
        compare(values).pairwise("sidak")


def test_a_users_own_measure_needs_its_direction(values):
    with pytest.raises(pt.InputError, match="higher_is_better"):
        compare(values, "r2")
    assert compare(values, "r2", higher_is_better=True).ranks().index[0] == "A"
    assert compare(values, "r2", higher_is_better=False).ranks().index[-1] == "A"


@pytest.mark.parametrize(("n_seeds", "says_so"), [(6, True), (7, False)])
def test_a_rank_diagram_says_when_no_test_could_separate_methods(values, n_seeds, says_so):
    # Three tests: the least corrected p-value is 3 * 2 / 2**n.
    ax = compare(values[:1, :, :n_seeds]).plot_ranks(ax=new_axes())
    assert any("can separate none" in text.get_text() for text in ax.texts) == says_so


@pytest.mark.parametrize(
    ("a", "b", "p"),
    [
        ([1.0] * 30, [1.0] * 26 + [0.9] * 4, 0.125),  # four tosses of a coin
        ([1.0] * 60, [0.9] * 38 + [1.1] * 22, stats.binomtest(38, 60).pvalue),  # gaps that tie but for rounding
        ([0.1 + 0.2] * 30, [0.3] * 30, 1),
        ([np.inf] * 3 + [1.0] * 27, [np.inf] + [1.0] * 29, 0.5),
    ],
)
def test_ties_make_no_false_wins(a, b, p):
    comparison = compare([[a, b]])
    assert comparison.pairwise().loc["A", "B"] == pytest.approx(p)
    assert comparison.win_tie_loss().loc["A", "B"] == "0/1/0"


def test_rounding_decides_no_rank_and_no_t_test():
    comparison = compare([[[0.1 + 0.2] * 9, [0.3] * 9, [0.3] * 9]])
    assert comparison.ranks().tolist() == [2, 2, 2] and comparison.friedman()["p"] == 1
    assert [comparison.t_tests(paired=paired).loc[("d0", "p"), "B"] for paired in (True, False)] == [1, 1]


@pytest.mark.parametrize("seed", range(5))
def test_tied_p_values_are_those_of_trying_every_sign(seed):
    gaps = np.random.default_rng(seed).integers(-2, 4, 14)
    ranks = stats.rankdata(abs(gaps[gaps != 0]))
    sums = np.array(list(product([-1, 1], repeat=len(ranks)))) @ ranks
    expected = np.mean(abs(sums) >= abs(ranks @ np.sign(gaps[gaps != 0])))
    assert compare([[gaps, np.zeros(14)]]).pairwise().loc["A", "B"] == pytest.approx(expected)
