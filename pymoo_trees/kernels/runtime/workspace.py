"""What a kernel works in: a sub-record for each job. Each thread has its own, and untouched pages take no memory."""

import mmap

import numpy as np

from pymoo_trees.trees.nodes import MAX_ARITY, MAX_BODY_SIZE, MAX_FUNCTIONS, MAX_NODES, MAX_TREES, NAMES, NODE

BLOCK = 2048  # rows evaluated at once
TILE = 256  # rows that go through all instructions together, so that they stay in the first cache
ROW_MULTIPLE = 32
MAX_CASES = 5 * BLOCK
SLOTS = 1024  # columns of intermediate values
MAX_STEPS = 2 * MAX_NODES
MAX_DERIVATIVES = 192  # constants tuned at once
N_ALPHAS = 3
SIDE = 2 * MAX_TREES + MAX_DERIVATIVES + 24  # of every matrix
JOBS = 512  # in one call; each may finish two genomes
SAFE_JOBS = 16  # so few that their genomes fit in the output, however large
FAILED = 1e30
VALUE = -1  # what a callable is asked for, in place of a derivative

ERROR, TRAIN_ERROR, SIZE, FORMULA_SIZE, FEATURES, DEPTH, EXTRAPOLATION = range(7)
NODE_COST, N_FREE, N_LEAVES, N_MEASURES = range(7, 11)  # what describing the genome takes; leaves count if inputs
# An input's source: its column of the table and, for an indicator, the code that it marks and its two values.
COLUMN, LEVEL, OFF, ON, FEATURE, SOURCE_WIDTH = range(6)
LOW, HIGH, GAP, BOX_WIDTH = range(4)  # an input's bounds, and how near it comes to zero

_INT, _REAL, _COLUMN, _CACHE_LINE = np.int64, np.float64, BLOCK + 8, 64


def _record(*groups: list[tuple]) -> np.dtype:
    return np.dtype([field for group in groups for field in group], align=True)


def _each(kind: object, names: str, *shape: int) -> list[tuple]:
    return [(name, kind, shape) for name in names.split()]


def _in_cache_lines(**parts: np.dtype) -> np.dtype:
    """Each part starts a cache line. Its columns and matrices come first, and so stay aligned."""
    ends = np.cumsum([0, *(-(-part.itemsize // _CACHE_LINE) * _CACHE_LINE for part in parts.values())]).tolist()
    layout = {"names": list(parts), "formats": list(parts.values()), "offsets": ends[:-1], "itemsize": ends[-1]}
    return np.dtype(layout, align=True)  # type: ignore[call-overload]


BUFFER = _record(_each(NODE, "nodes", MAX_NODES), _each(_INT, "roots", MAX_TREES + 1), _each(_INT, "length n_trees"))
"""A genome or a subtree that is being edited. `roots` ends with `length`."""

OPERAND = _record(
    _each(_INT, "address moves"),  # unless it moves along with the tiles, it holds only one
    _each(_REAL, "scale shift"),
)
"""A column that stands for ``scale * column + shift``."""

INSTRUCTION = _record(_each(_INT, "code"), _each(OPERAND, "out a b c d"))
"""One pass over the rows. The scale and the shift of `out` are applied before it is written."""

STEP = _record(
    _each(_INT, "code arity slot"),
    _each(_INT, "a b c d"),  # earlier steps, of which the last argument's fills the rest; for an input, a is its index
    _each(_INT, "weight_node offset_node weight_param offset_param"),  # -1 for none
    _each(_INT, "is_named"),  # whether it is one of a template's constants
    _each(OPERAND, "value"),
    _each(_INT, "home"),  # the slot that holds its value's column, or -1
    _each(_INT, "out is_kept is_stale"),  # out is the address of the values as they are, or 0 until they are written
    _each(_INT, "wanted reached shape"),
    _each(_REAL, "weight offset unit size"),  # a node's constant is the step's times `unit`
    _each(_REAL, "low high least"),  # bounds on the values, and on how near they come to zero
    _each(_REAL, "least_derivative most_derivative"),  # bounds on the derivative by one input
    _each(_INT, "is_linear"),
)
"""One node, or a part of one: ``out = weight * code(a, b, ...) + offset``."""

PARAM = _record(_each(_INT, "step is_weight"), _each(_REAL, "saved pivot centre"))

WORK = _in_cache_lines(
    # Settings, which kernels only read.
    space=_record(
        _each(_INT, "n_inputs n_trees max_depth min_arity max_arity first_layer n_functions init_low init_high"),
        _each(_INT, "gates fitted neural bias"),
        _each(_INT, "n_drawable drawable"),  # the address of groups of inputs, each as its first and its length
        _each(_INT, "first_drawable end_drawable", MAX_TREES),  # the groups that each modular tree draws from
        _each(_INT, "n_unknowns"),  # the functions of a template, if there is one
        _each(_INT, "function_ops function_indices function_arities body_sizes body_arities", MAX_FUNCTIONS),
        _each(_INT, "truth_functions", MAX_FUNCTIONS),  # their places among the functions, with the comparisons first
        _each(_INT, "n_truth_functions n_comparisons"),
        _each(_INT, "first_module end_module", MAX_TREES),
        _each(_INT, "allowed", len(NAMES)),
        _each(NODE, "bodies", MAX_FUNCTIONS, MAX_BODY_SIZE),  # a callable's is empty
    ),
    table=_record(
        _each(_REAL, "zeros ones probe", _COLUMN),
        _each(_INT, "columns sources near far"),  # addresses of a `Table`'s arrays
        _each(_INT, "column_stride first_target weight_column n_targets n_classes first_row n_rows guarded rescaled"),
        _each(_REAL, "target_range ceiling"),  # under a log link, the most that the linear model may reach
        _each(_REAL, "target_variances", MAX_TREES),
    ),
    loss=_record(
        _each(_INT, "kind is_reweighted is_smooth judges_classes reweightings has_log_link lacks_intercept unshifted"),
        _each(_REAL, "parameter outer_coefficient"),  # the last is 1, in the units of the scaled target
    ),
    search=_record(  # `SearchSettings` explains these
        _each(_REAL, "further_edit term_nesting subtree_nesting widest_span calm_span calm_argument weight_decay"),
        _each(_REAL, "growth_share most_growth most_pruning bend_share neuron_share"),
        _each(_REAL, "edit_totals", 8),
        _each(_REAL, "preferences node_costs", len(NAMES)),
        _each(_REAL, "alphas", N_ALPHAS),
    ),
    outer=BUFFER,  # a template's outer tree
    # Editing genomes.
    rng=_record(_each(np.uint64, "seed")),
    child=BUFFER,
    mate=BUFFER,
    parent=BUFFER,
    other_parent=BUFFER,
    subtree=BUFFER,  # a new part for the child
    operand=BUFFER,  # another argument for a function above `subtree`
    best=BUFFER,  # the best subtree that screening has tried
    editing=_record(_each(_INT, "depths open_depths open_conditions", MAX_NODES + 1)),
    output=_record(
        _each(NODE, "finished", 2 * SAFE_JOBS * MAX_NODES),
        _each(_INT, "ends", 2 * JOBS + 1),
        _each(_INT, "n_finished misfit overflowed"),
    ),
    # The child as steps and instructions, and its free constants. `stride` is the distance between a part's columns.
    tape=_record(
        _each(_REAL, "values adjoints", SLOTS * _COLUMN),
        _each(_REAL, "tiles", SLOTS * TILE),
        _each(_REAL, "call_columns", MAX_ARITY + 1, BLOCK),  # a callable's arguments, and its answer
        _each(_REAL, "crossings", BLOCK),  # for each row, the threshold at which it changes sides
        _each(_INT, "request", 3),  # which callable, which derivative, and on how many rows
        _each(_INT, "callback"),  # the address of the C function that answers, if the space has callables
        _each(_INT, "call_arities has_derivatives", MAX_FUNCTIONS),
        _each(STEP, "steps", MAX_STEPS),
        _each(INSTRUCTION, "instructions", 2 * MAX_STEPS + MAX_TREES**2),
        _each(_INT, "stack step_of features", MAX_STEPS),
        _each(_INT, "live is_read outputs root_steps", MAX_TREES + 1),
        _each(_INT, "n_steps n_instructions height n_outputs keeps_values block_in_slots has_stale rows stride"),
    ),
    constants=_record(
        _each(PARAM, "params", MAX_DERIVATIVES),
        _each(_INT, "derivative_params derivative_outputs", MAX_DERIVATIVES),
        _each(_INT, "last_reader", MAX_STEPS),  # the latest output found to reach each step
        _each(_INT, "n_params n_derivatives"),
    ),
    # Least squares, for the linear model and for Newton steps.
    solver=_record(
        _each(_REAL, "design", SIDE * _COLUMN),
        _each(_REAL, "left_out", MAX_TREES * _COLUMN),
        _each(_REAL, "residual losses leverage", _COLUMN),
        _each(_REAL, "cases", N_ALPHAS, MAX_CASES + 8),
        _each(_REAL, "lanes", SIDE * ROW_MULTIPLE),
        _each(_REAL, "gram factor hessian", SIDE, SIDE),
        _each(_REAL, "ridges", N_ALPHAS, SIDE, SIDE),
        _each(_REAL, "solutions", N_ALPHAS, MAX_TREES, SIDE),
        _each(_REAL, "beta", MAX_TREES, SIDE),  # for each target: the intercept, then a coefficient for each output
        _each(_REAL, "shifts variances gradient change inverse dots floors", SIDE),
        _each(_REAL, "left_out_squares training_squares class_losses", N_ALPHAS),
        _each(_REAL, "total_weight"),  # of the rows, after a reweighted fit
        _each(_INT, "stride"),
    ),
    classes=_record(
        _each(_REAL, "chances", MAX_TREES * _COLUMN),
        _each(_REAL, "top_score leader odds miss root_curvature", _COLUMN),
        _each(_INT, "stride"),
    ),
    screening=_record(
        _each(_REAL, "candidate carrier centred by_exponent", _COLUMN),
        _each(_REAL, "explained overlap", SIDE),
        _each(_INT, "twins saved_steps", MAX_STEPS),
        _each(_INT, "arguments", MAX_BODY_SIZE),
        _each(_INT, "best_position n_columns"),
        _each(_REAL, "best_score"),
    ),
)


def aligned_zeros(n_bytes: int) -> np.ndarray:
    """NumPy would ask for huge pages, of which a single touch clears megabytes."""
    return np.frombuffer(mmap.mmap(-1, n_bytes, access=mmap.ACCESS_COPY), np.uint8)
