import numpy as np
import pytest
from model_helpers import model_of

import pymoo_trees as pt
from pymoo_trees.plots.style import new_axes

F = [[9, 1, 2, 1], [4, 2, 3, 2], [3, 6, 1, 2], [1, 7, 2, 3]]


def front_of(n_obj):
    names = ("error", "size", "cost in $ and $", "depth")[:n_obj]
    return pt.Front([model_of("x", objectives=dict(zip(names, row, strict=False))) for row in F])


def marked(ax, label):
    (line,) = (line for line in ax.lines if line.get_label() == label)
    return line.get_xydata().tolist()


def test_two_objectives_with_the_chosen_model_and_the_rest_of_the_population():
    front = front_of(2)
    ax = front.plot(new_axes(), chosen=front[1], others=[[5, 5], [1e30, 3]])
    assert [line.get_xydata()[0].tolist() for line in ax.lines if line.get_gid()] == [[1, 9], [2, 4], [6, 3], [7, 1]]
    assert (marked(ax, "chosen"), marked(ax, "other solutions")) == ([[2, 4]], [[5, 5]])
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("size", "error")
    assert marked(front.plot(new_axes(), chosen="error"), "chosen") == [[7, 1]]


def test_the_hypervolume_plot_marks_the_greatest_contribution():
    front = front_of(2)
    ax = front.plot(new_axes(), ref_point=[10, 8])
    assert (marked(ax, "greatest contribution"), marked(ax, "reference point")) == ([[2, 4]], [[8, 10]])
    assert "hypervolume 41" in ax.get_legend_handles_labels()[1]  # 1*1 + 4*6 + 1*7 + 1*9
    assert marked(front.plot(new_axes(), ref_point=[10, 20]), "greatest contribution") == [[7, 1]]
    error, size = front.best("hypervolume").objectives.values()
    assert marked(front.plot(new_axes(), hypervolume=True), "greatest contribution") == [[size, error]]


def test_a_third_objective_is_a_colour_or_a_depth():
    flat, deep = front_of(3).plot(new_axes()), front_of(3).plot(new_axes(projection="3d"))
    assert flat.collections[0].get_array().tolist() == [2, 3, 1, 2]
    assert (deep.get_ylabel(), deep.get_zlabel()) == (r"cost in \$ and \$", "error")


def test_four_objectives_are_parallel_coordinates():
    ax = front_of(4).plot(new_axes(), chosen="error")
    assert np.array(marked(ax, "chosen"))[:, 1].tolist() == [0, 1, 0.5, 1]


@pytest.mark.parametrize(
    ("n_obj", "options", "message"),
    [
        (3, {"hypervolume": True}, "needs two objectives"),
        (2, {"others": [1, 2, 3]}, "a column for each"),
        (2, {"chosen": model_of("y")}, "not a member"),
        (2, {"ax": new_axes(projection="3d")}, "three objectives"),
    ],
)
def test_what_cannot_be_drawn_is_refused(n_obj, options, message):
    with pytest.raises(pt.InputError, match=message):
        front_of(n_obj).plot(**options)
