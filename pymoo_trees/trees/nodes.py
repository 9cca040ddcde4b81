"""The node record and the operation codes that genomes, kernels and models share.

A leaf or function node gives ``weight * f(children) + offset``, where f is 0 for a constant. A neuron gives
``weight * activation(sum(children) + offset)``. A weight other than 1, or an offset other than 0, is a constant that
tuning may change.
"""

from collections.abc import Callable

import numpy as np

from pymoo_trees.functions.op import Op
from pymoo_trees.functions.table import ACTIVATIONS, OPS

NODE = np.dtype(
    [
        ("op", np.uint8),
        ("closed", np.uint8),  # 1 on the root of a tree whose output gate is closed
        ("arity", np.uint16),
        ("index", np.int32),  # which input, earlier tree or user's primitive
        ("weight", np.float64),
        ("offset", np.float64),
        ("width", np.float64),  # sigma of a Gaussian neuron; otherwise 1
    ],
    align=True,
)

FUNCTION_ARITIES = {name: op.arity for name, op in OPS.items()}
NEURONS = tuple(f"{name}_neuron" for name in ACTIVATIONS)
# Files store the names, so the codes are free to change.
NAMES = ("constant", "input", "module", *OPS, *NEURONS, "primitive")
CODES = {name: code for code, name in enumerate(NAMES)}
FUNCTIONS = {CODES[name]: op for name, op in OPS.items()}
ACTIVATION_OF = {CODES[f"{name}_neuron"]: op for name, op in ACTIVATIONS.items()}

# Those that kernels treat in a way of their own.
CONSTANT, INPUT, MODULE, PRIMITIVE = map(CODES.__getitem__, ("constant", "input", "module", "primitive"))
ADD, SUB, MUL, DIV, AQ = map(CODES.__getitem__, ("add", "sub", "mul", "div", "aq"))
MAX, MIN, POW, NEG, ABS = map(CODES.__getitem__, ("max", "min", "pow", "neg", "abs"))
SQRT, SQRT_ABS, SQUARE = map(CODES.__getitem__, ("sqrt", "sqrt_abs", "square"))
EXP, LOG, SIN, COS, SIGMOID, WHERE = map(CODES.__getitem__, ("exp", "log", "sin", "cos", "sigmoid", "where"))
LINEAR_NEURON, GAUSSIAN_NEURON = CODES["linear_neuron"], CODES["gaussian_neuron"]


def _by_code(fact: Callable[[Op], float], dtype: type = np.int64) -> np.ndarray:
    """For kernels to look up. It is 0 for what is no built-in function."""
    return np.array([fact(FUNCTIONS[code]) if code in FUNCTIONS else 0 for code in range(256)], dtype)


ARITIES = _by_code(lambda op: op.arity)
PERIODS = _by_code(lambda op: op.period, float)
GIVES_TRUTH = _by_code(lambda op: op.gives_truth)
CONDITIONS = _by_code(lambda op: sum(1 << place for place in op.conditions))  # a bit for each argument
HAS_THRESHOLD = _by_code(lambda op: op.has_threshold)
DOMAINS = _by_code(lambda op: op.arity == 1 and sum(not abs(op.at(x)) < np.inf for x in (-2.0, 2.0)))
ANYWHERE, POSITIVE, WITHIN_ONE = range(3)  # by how many of -2 and 2 a function of one argument has no value at

MAX_ARITY = 4  # of a function
MAX_DEPTH = 64
MAX_NODES = 16_384  # in one genome
MAX_TREES = 128  # also the most classes or targets
MAX_FUNCTIONS = 64
MAX_BODY_SIZE = 64  # nodes in a primitive
