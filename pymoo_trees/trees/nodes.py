"""The node record and the operation codes that genomes, kernels and models share.

A leaf or function node gives ``weight * f(children) + offset``, where f is 0 for a constant. A neuron gives
``weight * activation(sum(children) + offset)``. A weight other than 1, or an offset other than 0, is a constant that
tuning may change.
"""

import numpy as np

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

# Files store the names, so the codes are free to change.
NAMES = (
    *("constant", "input", "module"),
    *("add", "sub", "mul", "div", "aq", "max", "min", "pow"),
    *("neg", "abs", "sqrt", "sqrt_abs", "square", "exp", "log", "sin", "cos", "tanh", "sigmoid"),
    *("linear_neuron", "sigmoid_neuron", "tanh_neuron", "gaussian_neuron"),
    "primitive",
)
CONSTANT, INPUT, MODULE = range(3)
ADD, SUB, MUL, DIV, AQ, MAX, MIN, POW = range(3, 11)
NEG, ABS, SQRT, SQRT_ABS, SQUARE, EXP, LOG, SIN, COS, TANH, SIGMOID = range(11, 22)
LINEAR_NEURON, SIGMOID_NEURON, TANH_NEURON, GAUSSIAN_NEURON = range(22, 26)
PRIMITIVE = 26

CODES = {name: code for code, name in enumerate(NAMES)}
FUNCTION_ARITIES = {NAMES[code]: 2 if code <= POW else 1 for code in range(ADD, LINEAR_NEURON)}
NEURONS = NAMES[LINEAR_NEURON:PRIMITIVE]

MAX_DEPTH = 64
MAX_NODES = 16_384  # in one genome
MAX_TREES = 128  # also the most classes or targets
MAX_FUNCTIONS = 64
MAX_BODY_SIZE = 64  # nodes in a primitive
