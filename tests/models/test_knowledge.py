import pickle

import numpy as np
import pytest

import pymoo_trees as pt
from pymoo_trees.formula.inputs import Inputs
from pymoo_trees.trees.nodes import FUNCTION_ARITIES, NEURONS
from pymoo_trees.trees.parser import parse_formula

INPUTS = Inputs.fit(np.array([[1.0, -2.0], [5.0, 2.0]]))  # x0 on [1, 5], x1 on [-2, 2]
PRIMITIVES = pt.Primitive.parse("decay(a) = exp(-a)"), pt.Primitive.parse("twice(a) = 2*a")
X0, X1 = pt.Tree("input", index=0), pt.Tree("input", index=1)


def model(*trees, **keywords):
    trees = [parse_formula(tree, INPUTS.names, PRIMITIVES) if isinstance(tree, str) else tree for tree in trees]
    return pt.Model(pt.Genome(trees), INPUTS, **{"outputs": [len(trees) - 1], "primitives": PRIMITIVES, **keywords})


@pytest.mark.parametrize(
    ("formula", "rises", "falls"),
    [
        ("2*x0 + sin(x1)", True, False),
        ("x0 * x1", False, False),
        ("x0 * x1^2", True, False),
        ("sqrt(x0) + log(x0) + tanh(x0) + x0^3 + x0^0.7", True, False),
        ("3 / x0", False, True),
        ("x0 / (2 + x0)", True, False),  # only parts of the range prove it
        ("1 / (x0 - 3)", False, False),  # falls on both sides of its pole
        ("(x0 - 3)^3", True, False),
        ("(x0 - 3)^2", False, False),
        ("x0 + sin(x0)", True, False),
        ("sin(0.3*x0)", True, False),
        ("sin(0.4*x0)", False, False),  # peaks at 3.9
        ("max(x0, 3) + x1", True, False),
        ("1 - decay(x0)", True, False),
        ("1 / x1", True, True),
        ("4", True, True),
    ],
)
def test_monotonic_on_cases_worked_by_hand(formula, rises, falls):
    assert (pt.Monotonic("x0")(model(formula)) <= 0) == rises
    assert (pt.Monotonic("x0", increasing=False)(model(formula)) <= 0) == falls


def test_the_violation_is_graded():
    slight, gross = (pt.Monotonic("x0")(model(f"(x0 - {turn})^2")) for turn in (1.5, 4))
    assert (slight, gross) == pytest.approx((1 / 8, 3 / 4))


def test_monotonic_reads_coefficients_modules_and_classes():
    trees = "exp(x0)", pt.Tree("module", index=0, weight=-1.0)

    def violation(coefficients, **keywords):
        mixing = {"coefficients": np.array([coefficients]), "intercepts": np.zeros(len(coefficients))}
        return pt.Monotonic("x0")(model(*trees, **mixing, **keywords))

    assert violation([-2.0]) == 0
    assert violation([-2.0, 1.0], targets=("a", "b")) == 1
    assert violation([3.0, 2.0, 1.0], classes=np.arange(3)) == 0  # all scores fall, the later ones more slowly
    assert violation([-3.0, -2.0], classes=np.arange(2)) == 1


def random_tree(rng, depth):
    if depth == 0:
        return pt.Tree("input", index=int(rng.integers(2)), weight=rng.normal(), offset=rng.normal())
    name = rng.choice([*FUNCTION_ARITIES, *NEURONS])
    children = [random_tree(rng, rng.integers(depth)) for _ in range(FUNCTION_ARITIES.get(name, 2))]
    if name == "pow":
        children[1] = pt.Tree("constant", offset=rng.choice([-2, -1, 0, 1.5, 3, 4]))
    return pt.Tree(str(name), children, weight=rng.normal(), offset=rng.normal())


@pytest.mark.filterwarnings("ignore")
def test_what_is_proven_holds_on_a_grid():
    rng = np.random.default_rng(0)
    grid = np.stack(np.meshgrid(np.linspace(1, 5, 60), np.linspace(-2, 2, 9)), axis=-1).reshape(-1, 2)
    proven = 0
    for _ in range(1000):
        tree = random_tree(rng, 3)
        candidate = model(tree)
        if any(node.name == "input" and node.index == 0 for node in tree.walk()) and pt.Monotonic("x0")(candidate) <= 0:
            values = candidate.predict(grid).reshape(9, 60)
            assert not (np.diff(values) < -1e-9 * (1 + np.abs(values[:, 1:]))).any(), tree
            proven += 1
    assert proven > 100


@pytest.mark.parametrize(
    ("constraint", "formula", "count"),
    [
        (pt.NoNesting("exp"), "exp(x0) * exp(x1)", 0),
        (pt.NoNesting("exp"), "exp(1 + x0*exp(exp(x1)))", 2),
        (pt.NoNesting("exp", "sin"), "sin(exp(x0))", 0),
        (pt.NoNesting(["sin", "cos"]), "sin(cos(x0))", 1),
        (pt.NoNesting("exp"), "decay(exp(x0))", 1),
        (pt.NoNesting("exp"), "exp(decay(x0))", 1),
        (pt.NoNesting("twice"), "twice(sin(twice(x0)))", 1),
        (pt.NoNesting("twice"), "twice(decay(x0))", 0),
    ],
)
def test_nesting(constraint, formula, count):
    assert constraint(model(formula)) == count


def test_nesting_follows_modules_in_use_and_neurons():
    trees = "exp(x0)", pt.Tree("exp", [pt.Tree("module", index=0)])
    assert pt.NoNesting("exp")(model(*trees)) == 1
    assert pt.NoNesting("exp")(model(*trees, outputs=[0])) == 0
    neural = model(pt.Tree("tanh_neuron", [X0, pt.Tree("gaussian_neuron", [X0, X1])]))
    assert [pt.NoNesting("tanh", inner)(neural) for inner in ("gaussian", "tanh")] == [1, 0]


def test_misspelt_names():
    with pytest.raises(pt.InputError, match="Unknown numeric column 'x00'"):
        pt.Monotonic("x00")(model("4"))
    with pytest.raises(pt.InputError, match="Did you mean 'exp'"):
        pt.NoNesting("expp")(model("4"))
    with pytest.raises(pt.InputError, match="True or False"):
        pt.Monotonic("x0", "decreasing")


def test_constraints_pickle():
    constraints = [pt.Monotonic("x0", False), pt.NoNesting("exp", "log")]
    assert pickle.loads(pickle.dumps(constraints)) == constraints
