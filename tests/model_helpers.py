"""Trees written by hand or at random, and evaluators that share no code with the package."""

import ctypes
import operator
import shutil
import subprocess
from functools import cache, reduce

import numpy as np
import pandas as pd
import pytest
import sympy
from scipy import special

from pymoo_trees.formula.columns import Table
from pymoo_trees.formula.inputs import Inputs
from pymoo_trees.results.model import Model
from pymoo_trees.trees.genome import Genome, Tree
from pymoo_trees.trees.nodes import FUNCTION_ARITIES, NEURONS
from pymoo_trees.trees.parser import parse_formula

FUNCTIONS = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "aq": lambda a, b: a / np.sqrt(1 + b * b),
    "max": np.maximum,
    "min": np.minimum,
    "pow": np.power,
    "neg": np.negative,
    "sqrt_abs": lambda a: np.sqrt(np.abs(a)),
    "sigmoid": lambda a: 1 / (1 + np.exp(-a)),
    "linear": lambda a: a,
    "erf": special.erf,
    "lgamma": special.gammaln,
    "mod": np.mod,
    "where": lambda c, a, b: np.where(np.isnan(c), c, np.where(c > 0, a, b)),
    "and": lambda a, b: 1.0 * ((a > 0) & (b > 0)),
    "or": lambda a, b: 1.0 * ((a > 0) | (b > 0)),
    "xor": lambda a, b: 1.0 * ((a > 0) ^ (b > 0)),
    "not": lambda a: 1.0 * (a <= 0),
    **{
        name: lambda a, b, name=name: 1.0 * getattr(operator, name)(a, b)
        for name in ("lt", "le", "gt", "ge", "eq", "ne")
    },
    **{name: getattr(np, name) for name in ("log10", "log2", "tan", "atan", "atan2", "asin", "acos")},
    **{name: getattr(np, name) for name in ("sinh", "cosh", "asinh", "sign", "floor")},
    **{name: getattr(np, name) for name in ("abs", "sqrt", "square", "exp", "log", "sin", "cos", "tanh")},
}
COMMON = tuple(FUNCTION_ARITIES)[: tuple(FUNCTION_ARITIES).index("sigmoid") + 1]  # continuous, and in every export
NAMES = ("x", "y", "z")


def leaf(index, weight=1.0, offset=0.0):
    return Tree("input", index=index, weight=weight, offset=offset)


def module(index):
    return Tree("module", index=index)


def node(name, *children, **numbers):
    return Tree(name, children, **numbers)


def model_of(*trees, inputs=None, outputs=None, **options):
    """A model of trees or formula texts in x, y and z. The last tree is the output unless others are given."""
    inputs = Inputs.named(NAMES) if inputs is None else inputs
    trees = [parse_formula(tree, inputs.names) if isinstance(tree, str) else tree for tree in trees]
    return Model(Genome(trees), inputs, outputs=[len(trees) - 1] if outputs is None else outputs, **options)


def random_tree(rng, depth, n_modules, functions):
    weight = rng.choice([1.0, 1.0, 1.0, -1.0, 2.0, rng.normal()])
    offset = rng.choice([0.0, 0.0, 0.0, 0.0, 1.0, rng.normal()])
    if depth == 0 or rng.random() < 0.15:
        if rng.random() < 0.1:
            return Tree("constant", offset=offset)
        if n_modules and rng.random() < 0.4:
            return Tree("module", (), rng.integers(n_modules), weight, offset)
        return leaf(rng.integers(3), weight, offset)
    name = str(rng.choice(functions))
    children = [random_tree(rng, depth - 1, n_modules, functions) for _ in range(FUNCTION_ARITIES.get(name, 3))]
    return Tree(name, children, 0, weight, offset, rng.uniform(0.5, 2) if name == "gaussian_neuron" else 1.0)


def random_model(seed, functions=(*COMMON, *NEURONS, "add", "mul", "mul"), n_trees=4, depth=2):
    rng = np.random.default_rng(seed)
    trees = [random_tree(rng, depth, at, functions) for at in range(n_trees)]
    weights = rng.choice([1.0, -1.0, 0.7, *rng.normal(size=4)], (n_trees, 1))
    return model_of(*trees, outputs=range(n_trees), coefficients=weights, intercepts=[rng.normal()])


def tree_values(model, X):
    """Each result straight from the unfolded trees, and the rows in which no node is huge or undefined."""
    modules, is_tame = [], np.ones(len(X), bool)

    def value(tree, arguments):
        children = [value(child, arguments) for child in tree.children]
        if tree.name in NEURONS:
            total, kind = (sum(children) + tree.offset) / tree.width, tree.name.removesuffix("_neuron")
            bell = np.exp(-(total**2) / 2) / (tree.width * np.sqrt(2 * np.pi))
            return tree.weight * (bell if kind == "gaussian" else FUNCTIONS[kind](total))
        if tree.name == "primitive":
            primitive = model.primitives[tree.index]
            inner = value(primitive.body, children) if primitive.body else primitive.function(*children)
        elif children:
            inner = FUNCTIONS[tree.name](*children)
        else:
            inner = {"input": arguments, "module": modules, "constant": [np.zeros(len(X))]}[tree.name][tree.index]
        is_tame[~(np.abs(inner) < 1e4)] = False
        return tree.weight * inner + tree.offset

    with np.errstate(all="ignore"):
        for tree in model.genome.trees:
            modules.append(value(tree, X.T))
        outputs = np.column_stack([modules[at] for at in model.outputs])
        return outputs if model.coefficients is None else outputs @ model.coefficients + model.intercepts, is_tame


def sympy_values(formula, columns):
    """A SymPy formula on a dict of arrays by symbol name, exactly as it stands."""
    folds = {"Add": np.add, "Mul": np.multiply, "Pow": np.power, "Max": np.maximum, "Min": np.minimum}

    @cache
    def value(part):
        if part.is_Atom:
            return columns[part.name] if part.is_Symbol else np.float64(part)
        if isinstance(part, sympy.Piecewise):
            (given, _), (fill, _) = part.args
            return np.where(np.isnan(value(given)), value(fill), value(given))
        name, arguments = type(part).__name__, [value(argument) for argument in part.args]
        return reduce(folds[name], arguments) if name in folds else getattr(np, name.lower())(*arguments)

    with np.errstate(all="ignore"):
        return value(formula)


def sympy_size(formula):
    return sum(1 for _ in sympy.preorder_traversal(formula))


def compiled(source, folder):
    if not shutil.which("cc"):
        pytest.skip("needs a C compiler")
    library = folder / f"model{len(list(folder.iterdir()))}.so"  # a path is loaded only once
    flags = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror", "-shared", "-fPIC", "-x", "c", "-", "-lm"]
    subprocess.run(["cc", *flags, "-o", library], input=source, text=True, check=True)
    return ctypes.CDLL(str(library))


def check_exports(model, X, c_folder=None, with_sympy=True):
    """SymPy, the steps, `function`, Python and, given a folder to build in, C all give `predict`'s values."""
    table = X if isinstance(X, pd.DataFrame) else pd.DataFrame(X, columns=model.inputs.columns)
    is_classifier, predicted = model.classes is not None, model.predict(X)
    expected = model.predict_proba(X) if is_classifier else predicted.reshape(len(X), -1)

    def check(results):
        values = np.column_stack([np.broadcast_to(result, len(X)) for result in results])
        if is_classifier:
            values = np.exp(values - values.max(axis=1, keepdims=True))
            values /= values.sum(axis=1, keepdims=True)
        np.testing.assert_allclose(values, expected, rtol=1e-7, atol=1e-9)

    if with_sympy:
        _check_sympy(model, table, check)

    function, program = model.function(), {}
    by_row = np.array([function(*row) for row in table.to_numpy(object)])
    exec(model.to_python(), program)
    columns = [table[name] for name in program["COLUMNS"]]
    by_column = np.broadcast_to(program["predict"](*columns), predicted.shape)
    if is_classifier:
        assert by_row.tolist() == by_column.tolist() == predicted.tolist()
        np.testing.assert_allclose(np.broadcast_to(program["predict_proba"](*columns), expected.shape), expected)
    else:
        check(by_row.reshape(len(X), -1).T)
        check(by_column.reshape(len(X), -1).T)
    if c_folder is not None:
        np.testing.assert_allclose(_c_values(model, table, predicted, expected, c_folder), expected, 1e-7, 1e-9)


def _check_sympy(model, table, check):
    """SymPy's user supplies the indicators."""
    inputs = model.inputs
    symbols = dict(zip(inputs.names, inputs.read(Table(table), range(len(inputs))), strict=True))
    symbols = {name: values.astype(float) for name, values in symbols.items()}
    formulas = model.to_sympy()
    formulas = list(formulas.values()) if isinstance(formulas, dict) else [formulas]
    check(sympy_values(formula, symbols) for formula in formulas)
    steps = model.to_steps()
    for symbol, step in steps:
        symbols[symbol.name] = sympy_values(step, symbols)
    check(symbols[symbol.name] for symbol, _ in steps[-len(formulas) :])


def _c_values(model, table, predicted, expected, folder):
    library, values = compiled(model.to_c(), folder), np.empty(expected.shape)
    texts = {column.name for column in model.inputs.schema if column.categories}
    for at, out in enumerate(values):
        row = {name: table[name].iloc[at] for name in model.features}
        arguments = [
            (None if pd.isna(cell) else cell.encode()) if name in texts else ctypes.c_double(cell)
            for name, cell in row.items()
        ]
        if model.classes is not None:
            assert [*model.classes, None][library.predict(*arguments)] == predicted[at]
            library.predict_proba(*arguments, out.ctypes)
        elif len(out) > 1:
            library.predict(*arguments, out.ctypes)
        else:
            library.predict.restype = ctypes.c_double
            out[0] = library.predict(*arguments)
    return values
