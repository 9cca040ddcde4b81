"""Small problems, populations written by hand, and short runs."""

import numpy as np
from pymoo.core.evaluator import Evaluator
from pymoo.core.population import Population
from pymoo.core.problem import Problem
from pymoo.core.selection import Selection
from pymoo.optimize import minimize

import pymoo_trees as pt
from pymoo_trees.trees.parser import parse_formula

X = np.random.default_rng(0).uniform(1, 2, (60, 3))
Y = X[:, 0] * X[:, 1] + X[:, 2] + np.random.default_rng(1).normal(0, 0.05, 60)
LABELS = np.array(["low", "middle", "high"])[np.digitize(Y, [3.4, 4.0])]
NO_TREES = Problem(n_obj=2)


def regression(space=None, **options):
    return pt.RegressionProblem(X, Y, space, **options)


def classification(space=None, **options):
    return pt.ClassificationProblem(X, LABELS, space, **options)


def independent_trees(n_trees, **changes):
    """The paper's space, with every tree free to read the inputs and none to read another."""
    return pt.ModularTrees.paper(n_trees=n_trees, scope=0, layer=None, **changes)


class Steering(pt.TreeProblem):
    """No table: the model should give 1.7 times its first input."""

    def __init__(self, space=None, **options):
        space = space or pt.ModularTrees(n_trees=3, max_depth=3)
        super().__init__(space, ["x0", "x1", "x2"], **{"n_obj": 2, **options})

    def evaluate_model(self, model, out):
        function = model.function()
        out["cases"] = [abs(np.ravel(function(*row))[0] - 1.7 * row[0]) for row in X[:6].tolist()]
        out["F"] = [np.mean(out["cases"]), model.size][: self.n_obj]


def genome(*trees):
    return pt.Genome(parse_formula(tree, ["x0", "x1", "x2"]) if isinstance(tree, str) else tree for tree in trees)


def population(members):
    return Population.new(X=np.array(members, object)[:, None])


def genomes(pop):
    return [member.X[0] for member in np.ravel(pop)]


def evaluated(problem, members):
    return Evaluator().eval(problem, population(members))


def scored(errors, sizes, **columns):
    """Individuals with no trees, for operators that read only scores."""
    errors, sizes = np.array(errors, float), np.array(sizes, float)
    columns = {name: np.array(values, float) for name, values in columns.items()}
    return Population.new(**{"F": np.column_stack([errors, sizes]), "error": errors, "size": sizes, **columns})


def seeded(seed=0):
    return {"random_state": np.random.default_rng(seed)}


def sample(problem, count, seed=0):
    return pt.TreeSampling()(problem, count, **seeded(seed))


def mutants(mutation, problem, parent, count, **context):
    return genomes(mutation(problem, population([parent] * count), **seeded(), **context))


def crossed(crossover, problem, first, second, count):
    """`count` pairs of children."""
    parents = population([first, second])[np.tile([0, 1], (count, 1))]
    children = genomes(crossover(problem, parents, **seeded()))
    return list(zip(children[:count], children[count:], strict=True))


def shares(selection, pop, count=20_000, problem=NO_TREES):
    """How often each individual is picked."""
    picks = selection(problem, pop, count // 2, 2, to_pop=False, **seeded())
    return np.bincount(picks.ravel(), minlength=len(pop)) / count


class FirstTwo(Selection):
    def _do(self, problem, pop, n_select, n_parents, **kwargs):
        return np.tile([0, 1], (n_select, 1))


def run(problem, algorithm, n_gen=4, seed=1, **options):
    return minimize(problem, algorithm, ("n_gen", n_gen), seed=seed, **options)


def outcome(result):
    """All that two runs must share to be the same run."""
    front = pt.Front.from_result(result)
    return genomes(result.pop), result.pop.get("F").tolist(), front.F.tolist(), [model.genome for model in front]


def check_run(problem, result):
    """Every genome is within the space, and the front's scores are those of its predictions."""
    for member in genomes(result.pop):
        problem.space.validate(member, len(problem.inputs))
    for model in pt.Front.from_result(result):
        if isinstance(problem, pt.ClassificationProblem):
            np.testing.assert_allclose(model.train_error, np.mean(model.predict(X) != LABELS))
        elif isinstance(problem, pt.RegressionProblem):
            np.testing.assert_allclose(model.train_error, np.mean((model.predict(X) - Y) ** 2), rtol=1e-6)
