"""The one record that a kernel works in. Each thread has its own, and only the pages that it touches take memory."""

import numpy as np

from pymoo_trees.trees.nodes import MAX_FUNCTIONS, MAX_NODES, MAX_TREES, NODE, PRIMITIVE
from pymoo_trees.trees.primitive import MAX_BODY_SIZE

BLOCK = 2048  # rows evaluated at once
ROW_MULTIPLE = 32
MAX_CASES = 5 * BLOCK
SLOTS = 1024  # columns of intermediate values
MAX_STEPS = 2 * MAX_NODES
MAX_SLOPES = 192  # constants tuned at once
N_ALPHAS = 3
SIDE = 2 * MAX_TREES + MAX_SLOPES + 24  # of every matrix
JOBS = 32  # genomes in one call
FAILED = 1e30

SQUARED, HUBER, QUANTILE, ERROR_RATE, LOG_LOSS = range(5)
ERROR, TRAIN_ERROR, SIZE, FORMULA_SIZE, FEATURES, DEPTH, WILDNESS, N_MEASURES = range(8)

_INT, _REAL, _COLUMN = np.int64, np.float64, BLOCK + 8


def _record(*fields: tuple) -> np.dtype:
    return np.dtype(list(fields), align=True)


def _each(kind: type, names: str) -> list[tuple[str, type]]:
    return [(name, kind) for name in names.split()]


DRAFT = _record(("nodes", NODE, MAX_NODES), ("roots", _INT, MAX_TREES + 1), *_each(_INT, "length n_trees"))
"""A genome that is being edited. `roots` ends with `length`."""

STEP = _record(
    *_each(_INT, "code a b slot"),  # a and b are earlier steps; for an input, a is its column
    *_each(_INT, "weight_node offset_node weight_param offset_param"),  # -1 for none
    *_each(_INT, "out wanted reached shape"),  # out is the address of the values
    *_each(_REAL, "weight offset unit low high size"),  # a node's constant is the step's times `unit`
)
"""One instruction: ``out = weight * code(a, b) + offset``."""

PARAM = _record(*_each(_INT, "step is_weight"), *_each(_REAL, "saved pivot centre"))

WORK = _record(
    # Columns and matrices come first, to stay aligned to cache lines.
    ("values", _REAL, SLOTS * _COLUMN),
    ("adjoints", _REAL, SLOTS * _COLUMN),
    ("design", _REAL, SIDE * _COLUMN),
    ("chances", _REAL, MAX_TREES * _COLUMN),
    *((name, _REAL, _COLUMN) for name in ("zeros", "ones", "probe", "residual", "leverage", "carrier", "spare")),
    ("cases", _REAL, (N_ALPHAS, MAX_CASES + 8)),
    ("lanes", _REAL, SIDE * ROW_MULTIPLE),
    *((name, _REAL, (SIDE, SIDE)) for name in ("gram", "factor", "hessian")),
    ("ridges", _REAL, (N_ALPHAS, SIDE, SIDE)),
    ("solutions", _REAL, (N_ALPHAS, MAX_TREES, SIDE)),
    ("beta", _REAL, (MAX_TREES, SIDE)),  # for each target: the intercept, then a coefficient for each output
    *((name, _REAL, SIDE) for name in ("shifts", "variances", "gradient", "change", "dots", "floors")),
    # The space.
    *_each(_INT, "n_inputs n_trees max_depth min_arity max_arity first_layer n_functions init_low init_high"),
    *_each(_INT, "gates fitted neural bias"),
    *((name, _INT, MAX_FUNCTIONS) for name in ("function_ops", "function_indices", "function_arities")),
    *((name, _INT, MAX_TREES) for name in ("first_module", "end_module")),
    ("allowed", _INT, PRIMITIVE + 1),
    ("bodies", NODE, (MAX_FUNCTIONS, MAX_BODY_SIZE)),
    *((name, _INT, MAX_FUNCTIONS) for name in ("body_sizes", "body_arities")),
    # The table. Its columns are the inputs, the targets or the class, and the root of each row's weight.
    *_each(_INT, "table table_stride near far columns_of n_targets n_classes first_row n_rows stride"),
    *_each(_INT, "loss guarded rescaled reweightings"),
    *_each(_REAL, "quantile huber_delta target_range decay"),
    ("alphas", _REAL, N_ALPHAS),
    ("target_variances", _REAL, MAX_TREES),
    # The genomes in hand, and those finished.
    *((name, DRAFT) for name in ("child", "mate", "piece", "best")),
    ("seed", np.uint64),
    ("finished", NODE, JOBS * MAX_NODES),
    ("ends", _INT, JOBS + 1),
    *_each(_INT, "n_finished misfit"),
    # The child as instructions.
    ("steps", STEP, MAX_STEPS),
    *((name, _INT, MAX_STEPS) for name in ("stack", "step_of", "depths", "twins")),
    *((name, _INT, MAX_TREES + 1) for name in ("live", "is_read", "outputs", "root_steps")),
    *_each(_INT, "n_steps height n_outputs keeps_values block_in_slots"),
    ("params", PARAM, MAX_SLOPES),
    *((name, _INT, MAX_SLOPES) for name in ("slope_params", "slope_outputs")),
    *_each(_INT, "n_params n_slopes best_position"),
    ("best_score", _REAL),
)


def aligned_zeros(n_bytes: int) -> np.ndarray:
    raw = np.zeros(n_bytes + 64, np.uint8)
    start = -raw.ctypes.data % 64
    return raw[start : start + n_bytes]
