import math

import pytest
from model_helpers import model_of

import pymoo_trees as pt

FORMULAS = {1: "x", 2: "sin(x)", 3: "x*y", 4: "x*y*z", 6: "x*y/z**2", 9: "sqrt(x**2 + y**2)"}


def scored(error, size, **options):
    return model_of(FORMULAS[size], error=error, objectives={"error": error, "formula_size": size}, **options)


def staircase(**options):
    """Four steps, given out of order, with a repeat and a dominated model."""
    points = [(0.2, 4), (1.0, 1), (0.19, 9), (0.5, 2), (0.5, 2), (1.9, 6)]
    return pt.Front(scored(*point, **options) for point in points)


def test_only_the_best_are_kept_smallest_first():
    front = staircase()
    assert front.F.tolist() == [[1.0, 1], [0.5, 2], [0.2, 4], [0.19, 9]]
    assert [model.formula_size for model in front] == [1, 2, 4, 9]
    assert front.objective_names == ("error", "formula_size")


def test_overflowed_models_neither_stay_nor_move_the_reference_point():
    front = pt.Front([scored(1.0, 1), scored(1e30, 9), scored(math.nan, 2), scored(0.5, 3)])
    assert len(front) == 2 and front.ref_point == pytest.approx([1.1, 3.1])


def test_hypervolume():
    front = staircase()
    assert front.ref_point == pytest.approx([2.0, 9.1])
    assert front.hypervolume() == pytest.approx(1 * 1 + 1.5 * 2 + 1.8 * 5 + 1.81 * 0.1)
    assert front.hypervolume((1, 5)) == pytest.approx(0.5 * 2 + 0.8 * 1)
    assert front.hypervolume((0.1, 5)) == 0
    with pytest.raises(pt.InputError, match="a number for each"):
        front.hypervolume((1, 2, 3))


@pytest.mark.parametrize(
    ("rule", "size"),
    [
        ("error", 9),
        ("knee", 4),  # scaled sums: 1, 0.508, 0.387, 1
        ("hypervolume", 4),  # exclusive areas: 1, 1, 1.5, 0.001
        ("box", 2),  # areas: 8.1, 10.65, 9.18, 0.181
        (lambda front: front[0], 1),
    ],
)
def test_rules(rule, size):
    assert staircase().best(rule).formula_size == size


def test_more_rows_justify_a_larger_formula():
    sizes = [staircase(n_rows=n).best().formula_size for n in (2, 50, 100_000)]
    assert sizes == [1, 4, 9]


def test_among_exact_fits_the_smallest_wins():
    front = pt.Front(scored(*point, n_rows=1000) for point in [(1.0, 1), (1e-25, 3), (1e-31, 6), (0.0, 9)])
    assert front.best().formula_size == 3


def test_the_default_choice_does_not_depend_on_the_targets_unit():
    front = staircase(n_rows=50)
    rescaled = pt.Front(scored(1e-40 * error, size, n_rows=50) for error, size in front.F)
    assert rescaled.best().formula_size == front.best().formula_size


def test_validation_needs_its_errors():
    front = staircase()
    with pytest.raises(pt.InputError, match="rows set aside"):
        front.best("validation")
    for model, error in zip(front, [0.9, 0.3, 0.3, math.nan], strict=True):
        model.validation_error = error
    assert front.best("validation") is front[1]


@pytest.mark.parametrize("rule", ["penalized", "error", "knee", "hypervolume", "box"])
def test_every_rule_takes_one_model_or_four_objectives(rule):
    assert pt.Front([scored(0.0, 1, n_rows=5)]).best(rule).formula_size == 1
    points = (0, 0, 0, 1), (0.9, 0.9, 0.9, 0.9)
    front = pt.Front(model_of("x", objectives=dict(zip("abcd", point, strict=True))) for point in points)
    assert front.best(rule) is front[0]


def test_refusals():
    for make, message in [
        (lambda: staircase().best("kne"), "Did you mean 'knee'"),
        (lambda: staircase().best(len), "must return a model"),
        (lambda: pt.Front([]), "at least one"),
        (lambda: pt.Front([scored(math.inf, 1)]), "finite"),
        (lambda: pt.Front([scored(1, 1), model_of("x", objectives={"cost": 1})]), "share their objectives"),
        (lambda: pt.Front.from_result(None), "minimize"),
    ]:
        with pytest.raises(pt.InputError, match=message):
            make()


def test_tables():
    front = staircase()
    frame = front.to_frame()
    assert list(frame) == ["error", "formula_size", "size", "formula"]
    assert frame.iloc[1].tolist() == [0.5, 2, 2, "sin(x)"]
    assert r"$0.5$ & $2$ & $\sin\left(x\right)$ \\" in front.to_latex()
    assert repr(front).splitlines()[2].split() == ["1", "0.5", "2", "sin(x)"]


def judged(text, error, length, train_error=None):
    model = model_of(text)
    model.objectives = {"error": error, "formula_size": model.formula_size}
    model.error, model.train_error, model.description_length = error, train_error or error, length
    return model


def test_the_shortest_description_is_chosen_though_a_smaller_model_has_a_lower_error():
    lucky, shortest = judged("sin(x)", 1.0, 30.0), judged("2*x + 3", 1.1, 20.0)
    assert pt.Front([lucky, shortest]).best() is shortest


def test_each_size_is_stood_for_by_its_shortest_description():
    lucky, plain = judged("2*sin(x)", 1.0, 30.0), judged("2*log(x)", 1.1, 25.0)
    assert list(pt.Front([lucky, plain])) == [plain]


def test_a_model_gives_way_only_to_one_that_is_no_worse_in_any_way():
    small = judged("2*x", 1.0, 20.0, train_error=0.9)
    beaten, closer = judged("2*x + 3", 1.1, 21.0, train_error=0.95), judged("2*x + 3", 1.1, 21.0, train_error=0.8)
    assert list(pt.Front([small, beaten])) == [small] and list(pt.Front([small, closer])) == [small, closer]


def test_without_description_lengths_the_front_is_paretos():
    models = [
        judged("2*x", 1.0, math.nan, 0.9),
        judged("2*x + 3", 1.1, math.nan, 0.8),
        judged("2*x + y*x", 0.5, math.nan),
    ]
    assert list(pt.Front(models)) == [models[0], models[2]]
