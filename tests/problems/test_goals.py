"""Objectives and constraints as the search sees them, on genomes counted by hand."""

import pytest
from model_helpers import leaf, module, node
from search_helpers import Y, evaluated, regression

import pymoo_trees as pt

SPACE = pt.ModularTrees(n_trees=4)
SHARED = node("mul", leaf(0), leaf(1))
GENOME = pt.Genome([SHARED, leaf(2), node("sin", module(0)), module(0)], [False, False, True, True])
COUNTS = {"size": 6, "formula_size": 12, "features": 2, "depth": 1}  # of a*sin(x0*x1) + b*x0*x1 + c


@pytest.mark.parametrize(
    "names",
    [("error",), ("error", "size"), ("depth", "error", "features"), ("error", "formula_size", "features", "size")],
)
def test_one_to_four_objectives_in_the_order_given(names):
    problem = regression(SPACE, objectives=names)
    expected = COUNTS | {"error": problem.to_model(GENOME).error}
    assert (problem.n_obj, problem.objective_names) == (len(names), names)
    assert evaluated(problem, [GENOME])[0].F.tolist() == [expected[name] for name in names]


def test_constraints_are_the_excess_over_each_limit():
    problem = regression(SPACE, constraints=[dict.fromkeys(COUNTS, 6), lambda model: model.train_predictions.mean()])
    (individual,) = evaluated(problem, [GENOME])
    assert pytest.approx([*(count - 6 for count in COUNTS.values()), Y.mean()]) == individual.G
    assert not individual.feas


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"objectives": ()}, "at least one"),
        ({"objectives": ("error", "sise")}, "Did you mean 'size'"),
        ({"objectives": ("size", "size")}, "twice"),
        ({"constraints": {"dept": 3}}, "Did you mean 'depth'"),
        ({"constraints": {"size": "small"}}, "must be a number"),
        ({"constraints": 30}, "must be a dict"),
    ],
)
def test_bad_goals_are_named(options, message):
    with pytest.raises(pt.InputError, match=message):
        regression(**options)
