import numpy as np
import pandas as pd
from scipy import stats

from pymoo_trees.plots.ranks import _groups
from pymoo_trees.plots.study_plots import attainment, plot_curves
from pymoo_trees.plots.style import method_labels, new_axes


def test_bars_join_the_longest_stretches_that_no_test_separates():
    separated = np.zeros((5, 5), bool)
    separated[0, 2:] = separated[1:4, 4] = True
    assert _groups(separated | separated.T) == [(0, 1), (1, 3)]


def test_attainment_of_three_fronts():
    fronts = [np.array(points, float) for points in ([[1, 9], [3, 2]], [[2, 5]], [[1, 7], [4, 1]])]
    grid, levels = attainment(fronts, [1 / 3, 0.5, 1])
    assert grid.tolist() == [1, 2, 3, 4]
    assert levels.tolist() == [[7, 5, 2, 1], [9, 7, 5, 2], [np.inf, 9, 7, 5]]


def test_a_curve_is_the_mean_in_students_band():
    finals = [1.0, 2.0, 6.0]
    rows = [("m", seed, n, value) for seed, final in enumerate(finals) for n, value in ((10, 8.0), (20, final))]
    ax = plot_curves(pd.DataFrame(rows, columns=["method", "seed", "n_evals", "e"]), "e", ["m"], new_axes())
    assert ax.lines[0].get_xydata().tolist() == [[10, 8], [20, 3]]
    band = ax.collections[0].get_paths()[0].vertices
    np.testing.assert_allclose(np.unique(band[band[:, 0] == 20, 1]), stats.t.interval(0.95, 2, 3, stats.sem(finals)))
    assert ax.get_ylim()[0] > band[:, 1].min()  # the values fill the picture, not their band


def test_labels_keep_what_tells_methods_apart():
    grid = [f"trees(preset=default, pop_size={size}, n_gen=100)" for size in (20, 50)]
    assert method_labels([*grid, "ridge(alpha=1)"]) == [
        "trees(default, 20, 100)",
        "trees(default, 50, 100)",
        "ridge(alpha=1)",
    ]
    alike = [f"{'a' * 20}{digit}{'z' * 20}" for digit in "12"]
    assert method_labels(alike) == alike
