"""What the general edits work in.

They see a formula as a sum of products. A term is a coefficient times its factors. A factor is a power of a column, of
a bracket of terms, or of a function of terms. So each node holds one number, and the root is a factor too.
"""

import numpy as np

from pymoo_trees.kernels.runtime.workspace import SIDE

TERM, COLUMN, BRACKET, CALL = range(4)
NO_PARENT, DELETED = -1, -2

MOST_NODES = 96
MOST_FREE = 56  # numbers that are fitted at once
MOST_ROWS = 1024
MOST_COLUMNS = 128
MOST_ATOMS = 1800
MOST_SHAPES = 96
MOST_CODES = 128
MOST_EDITS = 80
MOST_FACTORS = 8  # that one edit brings
HIGHEST_POWER = 12
POWER_STEPS = 12  # a fixed power is a whole number of twelfths
N_BANDS, BAND_SIZE, BAND_WIDTH = 64, 4, 1.5  # the pool keeps so many formulas in each band of prices, so many nats wide
N_POLISHED = 3  # children of a parent
FORBIDDEN = 1e3  # the price of what the user's functions cannot write
EXACT = 1e-21  # a loss that is all rounding

_STRIDE = MOST_ROWS + 8


def _record(*groups: tuple) -> np.dtype:
    """Each group is a type, some names, and a shape."""
    return np.dtype(
        [(name, kind, tuple(shape)) for kind, names, *shape in groups for name in names.split()], align=True
    )


NODE = _record(
    (float, "value"),  # a term's coefficient, or a factor's power
    (float, "size price"),  # a term's sum of squares; the price with all that lies below
    (np.int32, "content"),  # a hash of all but the node's own number
    (np.int16, "parent first last copy"),  # its children are a range, once the formula is arranged
    (np.int8, "kind code depth"),  # the code is a column's or a function's
    (np.int8, "sign inner_sign"),  # of a factor's base, and of a logarithm's argument: 0 if it has both
    (bool, "is_free is_odd is_held"),  # an odd factor keeps its base's sign, so any power of it is real
)
TREE = _record((NODE, "nodes", MOST_NODES), (int, "length n_free visits"), (float, "loss price"))

EDIT = _record(
    (int, "kind site terms n_atoms"),  # `terms` has a bit for each term of the site that is edited
    (int, "atoms", MOST_FACTORS),
    (float, "worth price coefficient"),
    (float, "centre reach ratio"),  # of the new factor: its mean, its farthest from that, and the scale that suits it
)

PRICES = _record(
    (float, "term constant number reciprocal free_power kink nesting bracket"),
    (float, "powers", HIGHEST_POWER * POWER_STEPS + 1),
    (float, "columns", MOST_COLUMNS),
    (float, "calls", MOST_CODES),
)

WORK = _record(
    # Columns of rows come first, so that they start on cache lines. A residual is
    # weight*(target - asinh(scale*(prediction - offset))), which can be absolute, relative or robust.
    (float, "weights target scale offset result slopes residuals misses carrier product weighted scratch", MOST_ROWS),
    (float, "columns column_logs", MOST_COLUMNS * _STRIDE),
    (float, "values bases logs adjoints", MOST_NODES * _STRIDE),
    (float, "design", (MOST_FREE + 24) * _STRIDE),
    (float, "atom_values atom_logs", MOST_ATOMS * _STRIDE),
    (float, "normal factor", MOST_FREE + 8, SIDE),
    (float, "covariance", MOST_FREE, MOST_FREE),
    (float, "dots floors step lever centres saved", MOST_NODES),
    (int, "free owners", MOST_NODES),
    (np.int8, "column_signs has_zero", MOST_COLUMNS),
    (TREE, "parent child trial rewritten argument spare"),
    (TREE, "polished", N_POLISHED),
    (TREE, "shapes", MOST_SHAPES),
    (TREE, "pool", N_BANDS * BAND_SIZE),
    (TREE, "atoms", MOST_ATOMS),
    (EDIT, "edits", MOST_EDITS),
    (PRICES, "prices"),
    (np.uint64, "seed"),
    (int, "n_rows rows stride"),  # `rows` is `n_rows` and some copies of no weight
    (int, "n_columns n_simple n_plain"),  # the first columns are plain, then come shifted ones, then other functions'
    (int, "n_shapes n_atoms n_edits n_axes first_simple first_own first_drawn"),
    (bool, "is_relative"),
    (float, "evidence"),  # the nats that a factor of e in the loss is worth
    (float, "thrift coefficient residual_squares"),
    (float, "spent"),  # work, in about nanoseconds, but counted
)
