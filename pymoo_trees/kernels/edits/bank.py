"""The bank of factors that edits choose from, each called an atom, with its values on the rows.

A part is the same for every parent: powers of a column, and each shape of a column. Then come the parent's own factors,
and atoms that are drawn afresh: a shape of a random argument, at a random scale and place.
"""

import math
from typing import Any

from pymoo_trees.kernels.edits.evaluation import appraise, column, compute, log_size, write
from pymoo_trees.kernels.edits.records import BRACKET, CALL, COLUMN, FORBIDDEN, MOST_ATOMS, NO_PARENT, TERM
from pymoo_trees.kernels.edits.structure import (
    add_term,
    append,
    children,
    clear,
    copy,
    graft,
    is_natural,
    n_children,
    normalise,
)
from pymoo_trees.kernels.runtime import chance
from pymoo_trees.kernels.runtime.jit import inner
from pymoo_trees.kernels.runtime.linear import dot
from pymoo_trees.kernels.runtime.simd import pointer
from pymoo_trees.trees.nodes import COS, SIN

_POWERS = (1.0, -1.0, 2.0, -2.0, 0.5, 3.0, -0.5, 4.0, 1 / 3, 1.5, -3.0)
_N_SIMPLE_POWERS = 7  # those from which products are built
_INNER_POWERS = (1.0, 1.0, 1.0, 1.0, 1.0, -1.0, -1.0, 2.0, 2.0, -2.0, 0.5)
_SHAPED_POWERS = (1.0, 1.0, 2.0, 0.5)  # the second with a minus, and the last two only where columns are few
_PAIR_POWERS = (1.0, -1.0, 2.0)
_LIKE_SIZES = 30.0  # only quantities within this ratio are added without a coefficient
_MOST_FIXED = 1100
_MOST_LATE = 320  # atoms that screens draw for themselves
_N_DRAWN = 160
_N_PLACED, _N_LOCAL_SHAPES = 60, 3  # the last shapes are peaks and steps, whose place matters as much as their scale
_LARGEST_ATOM = 30  # nodes


@inner
def new_atom(work: Any) -> Any:
    atom = work.atoms[work.n_atoms]
    atom.length = 0
    return atom


@inner
def measure_atom(work: Any) -> bool:
    """Fill in the values and the price of the atom that was built last. False if it is of no use."""
    atom, result = work.atoms[work.n_atoms], pointer(work.result, 0)
    if atom.length > _LARGEST_ATOM:
        return False
    compute(work, atom)
    if not 1e-200 < dot(work.rows, result, result) < 1e200:
        return False
    write(work.rows, column(work, work.atom_values, work.n_atoms), result)
    log_size(work.rows, column(work, work.atom_logs, work.n_atoms), result)
    appraise(work, atom)
    return atom.price < FORBIDDEN


@inner
def _add_atom(work: Any, most: int) -> None:
    if work.n_atoms < most and measure_atom(work):
        work.n_atoms += 1


@inner
def _add_power(work: Any, at: int, power: float, is_odd: bool) -> None:
    atom = new_atom(work)
    atom.nodes[append(atom, NO_PARENT, COLUMN, at, power, False)].is_odd = is_odd
    _add_atom(work, MOST_ATOMS)


@inner
def _add_column(tree: Any, site: int, coefficient: float, at: int, power: float) -> int:
    term = add_term(tree, site, coefficient, False)
    append(tree, term, COLUMN, at, power, False)
    return term


@inner
def _hole_of(shape: Any) -> int:
    """Its last sum, which takes the argument."""
    last = shape.nodes[shape.length - 1]
    return last.parent if last.kind == TERM else shape.length - 1


@inner
def _size_of(work: Any, at: int) -> float:
    values = column(work, work.columns, at)
    return math.sqrt(dot(work.rows, values, values) / work.rows)


@inner
def _is_near_one(size: float) -> bool:
    return 1 / _LIKE_SIZES < size < _LIKE_SIZES


@inner
def _are_alike(work: Any, first: int, second: int) -> bool:
    return _is_near_one(_size_of(work, first) / _size_of(work, second))


@inner
def stock(work: Any) -> None:
    """The part of the bank that no parent changes. It ends with the simple atoms, of which the first is 1."""
    work.n_atoms = 0
    for at in range(work.n_simple, work.n_columns):
        _add_power(work, at, 1.0, True)
    for at in range(work.n_simple):
        for place in range(_N_SIMPLE_POWERS, len(_POWERS)):
            _add_power(work, at, _POWERS[place], _POWERS[place] % 2 == 1)
        if not work.column_signs[at]:
            _add_power(work, at, 1.0, False)
            _add_power(work, at, 1 / 3, True)
        for turn in range(work.n_shapes * (4 if work.n_simple < 3 else 2) if _is_near_one(_size_of(work, at)) else 0):
            atom, kind = new_atom(work), turn // work.n_shapes
            copy(atom, work.shapes[turn % work.n_shapes])
            _add_column(atom, _hole_of(atom), -1.0 if kind == 1 else 1.0, at, _SHAPED_POWERS[kind])
            _add_atom(work, _MOST_FIXED // 2)
    for first in range(work.n_plain):
        for second in range(first):
            _add_pairs(work, first, second)
    work.first_simple = work.n_atoms
    one = new_atom(work)
    clear(one)
    add_term(one, 0, 1.0, False)
    _add_atom(work, MOST_ATOMS)
    one.price = 0.0
    for at in range(work.n_simple):
        for place in range(_N_SIMPLE_POWERS):
            _add_power(work, at, _POWERS[place], _POWERS[place] % 2 == 1)
    work.first_own = work.n_atoms


@inner
def _add_pairs(work: Any, first: int, second: int) -> None:
    """Powers of two columns' sum and difference, and waves of their difference and product."""
    most = _MOST_FIXED - _N_SIMPLE_POWERS * work.n_simple
    for turn in range(2 * len(_PAIR_POWERS) if _are_alike(work, first, second) else 0):
        atom = new_atom(work)
        append(atom, NO_PARENT, BRACKET, 0, _PAIR_POWERS[turn // 2], False)
        _add_column(atom, 0, 1.0, second, 1.0)
        _add_column(atom, 0, 1.0 if turn % 2 else -1.0, first, 1.0)
        _add_atom(work, most)
    for turn in range(4 if _is_near_one(_size_of(work, first)) and _is_near_one(_size_of(work, second)) else 0):
        atom = new_atom(work)
        append(atom, NO_PARENT, CALL, SIN if turn < 2 else COS, 1.0, False)
        term = _add_column(atom, 0, 1.0, second, 1.0)
        append(atom, term if turn % 2 else add_term(atom, 0, -1.0, False), COLUMN, first, 1.0, False)
        _add_atom(work, most)


@inner
def restock(work: Any, worst_row: int) -> None:
    """For a new parent, whose largest residual is in the `worst_row`."""
    parent, most = work.parent, MOST_ATOMS - _MOST_LATE
    work.n_atoms = work.first_own
    for at in range(1, parent.length):
        node = parent.nodes[at]
        for turn in range(3 if n_children(node) and node.kind != TERM else 0):
            atom = new_atom(work)
            top = atom.nodes[graft(atom, NO_PARENT, parent, at)]
            if turn:
                top.value = 1.0 if turn == 1 else -1.0
                top.is_odd = True
                top.is_free = False
            if turn == 1 and node.value == 1:
                top.kind = BRACKET
                top.code = 0
            _add_atom(work, most)
            atom.price *= 0.5  # what a law has once, it often has twice
    work.first_drawn = work.n_atoms
    for _ in range(_N_DRAWN // 4):
        draw_argument(work)
        for _ in range(4):
            if chance.uniform(work) < 0.05:
                _draw_pole(work, worst_row)
            else:
                draw_atom(work, draw_shape(work), chance.uniform(work))
            _add_atom(work, most)
    clear(work.argument)
    _add_column(work.argument, 0, 1.0, chance.below(work, work.n_simple), 1.0)
    compute_argument(work)
    for _ in range(_N_PLACED):
        draw_atom(work, work.n_shapes - 1 - chance.below(work, min(work.n_shapes, _N_LOCAL_SHAPES)), 1.0)
        _add_atom(work, most)


@inner
def take_part(work: Any, source: Any, site: int, terms: int) -> None:
    """The argument becomes some terms of a sum or, with none, the whole factor."""
    clear(work.argument)
    if not terms:
        graft(work.argument, add_term(work.argument, 0, 1.0, False), source, site)
    for at in children(source.nodes[site]):
        if terms >> (at - source.nodes[site].first) & 1:
            graft(work.argument, 0, source, at)


@inner
def take_from_pool(work: Any) -> None:
    """The argument becomes a part of a close fit. However contrived, that tends to hold the law's own products."""
    source = work.parent
    for _ in range(6):
        member = work.pool[chance.below(work, len(work.pool))]
        if member.loss < source.loss:
            source = member
    at = chance.below(work, source.length)
    node = source.nodes[at]
    if node.kind != TERM and node.kind != COLUMN:
        take_part(work, source, at, -1)
    else:
        _take_product(work, source, node if node.kind == TERM else source.nodes[node.parent])


@inner
def _take_product(work: Any, source: Any, term: Any) -> None:
    """The argument becomes a term's columns, perhaps over another term's, at their lowest round powers."""
    argument = work.argument
    site = source.nodes[term.parent]
    other = source.nodes[site.first + chance.below(work, n_children(site))]
    clear(argument)
    add_term(argument, 0, 1.0, False)
    _take_columns(work, source, term, 1.0)
    if other.first != term.first and chance.uniform(work) < 0.3:
        _take_columns(work, source, other, -1.0)
    normalise(work, argument)
    unit = math.inf
    for at in range(2, argument.length):
        unit = min(unit, max(abs(argument.nodes[at].value), 0.5))
    unit *= 1.0 if chance.uniform(work) < 0.6 else -1.0
    for at in range(2, argument.length):
        factor = argument.nodes[at]
        factor.value = round(2 * factor.value / unit) / 2
        factor.is_odd = factor.value % 2 == 1
        factor.is_free = False


@inner
def _take_columns(work: Any, source: Any, term: Any, power: float) -> None:
    share = 1.0 if chance.uniform(work) < 0.7 else 0.6
    for at in children(term):
        if source.nodes[at].kind == COLUMN and chance.uniform(work) < share:
            work.argument.nodes[graft(work.argument, 1, source, at)].value *= power


@inner
def take_within(work: Any, source: Any) -> None:
    """The argument becomes a power of a factor of a copied atom or formula, or one of its products."""
    if source.length > 1:
        normalise(work, source)
    at = chance.below(work, source.length)
    node = source.nodes[at]
    if node.kind == TERM:
        _take_product(work, source, node)
        return
    take_part(work, source, at, 0)
    factor = work.argument.nodes[2]
    factor.value = _INNER_POWERS[chance.below(work, len(_INNER_POWERS))] if node.kind == COLUMN else 1.0
    factor.is_odd = factor.value % 2 == 1 and (node.is_odd or is_natural(node))
    factor.is_free = False


@inner
def compute_argument(work: Any) -> None:
    """`scratch` becomes its values."""
    compute(work, work.argument)
    write(work.rows, pointer(work.scratch, 0), pointer(work.result, 0))


@inner
def draw_argument(work: Any) -> None:
    """A product or a sum of columns, an atom, or a part of a formula."""
    argument, draw = work.argument, chance.uniform(work)
    clear(argument)
    add_term(argument, 0, 1.0, False)
    first, second = chance.below(work, work.n_plain), chance.below(work, work.n_plain)
    if draw < 0.5:
        take_from_pool(work)
    elif draw < 0.6:
        graft(argument, 1, work.atoms[draw_cheap(work, 0, work.first_simple, 4)], 0)
    elif draw < 0.7 and first != second and _are_alike(work, first, second):
        append(argument, 1, COLUMN, first, 1.0, False)
        _add_column(argument, 0, chance.sign(work), second, 1.0)
    for _ in range(1 + int(chance.uniform(work) ** 2 * min(work.n_plain, 3)) if argument.length < 3 else 0):
        power = _INNER_POWERS[chance.below(work, len(_INNER_POWERS))]
        append(argument, 1, COLUMN, chance.below(work, work.n_simple), power, False)
    compute_argument(work)


@inner
def draw_cheap(work: Any, first: int, last: int, n_draws: int) -> int:
    """One of a range of atoms, by a tournament on price."""
    best, least = first, math.inf
    for _ in range(n_draws):
        at = first + chance.below(work, last - first)
        price = work.atoms[at].price + 3 * chance.uniform(work)
        if price < least:
            best, least = at, price
    return best


@inner
def fill_shape(work: Any, atom: Any, scale: float, shift: float, is_free: bool) -> None:
    """Put ``scale*argument + shift`` into a shape."""
    hole = _hole_of(atom)
    for at in range(1, work.argument.length):
        if work.argument.nodes[at].parent == 0:
            term = atom.nodes[graft(atom, hole, work.argument, at)]
            term.value *= scale
            term.is_free |= is_free
    if shift:
        add_term(atom, hole, shift, True)


@inner
def _draw_pole(work: Any, row: int) -> None:
    """Just beside a row."""
    gap = (_draw_value(work) - _draw_value(work)) * chance.log_uniform(work, 3e-4, 0.1)
    atom = new_atom(work)
    append(atom, NO_PARENT, BRACKET, 0, -1.0, False)
    fill_shape(work, atom, 1.0, gap - work.scratch[row], False)


@inner
def _draw_value(work: Any) -> float:
    return work.scratch[chance.below(work, work.n_rows)]


@inner
def draw_shape(work: Any) -> int:
    """The plainer of two."""
    first, second = chance.below(work, work.n_shapes), chance.below(work, work.n_shapes)
    return first if work.shapes[first].length <= work.shapes[second].length + 1 else second


@inner
def draw_atom(work: Any, shape: int, draw: float) -> None:
    """Build a shape of the argument: as it is, scaled, or centred on a row, as `draw` goes from 0 to 1."""
    atom = new_atom(work)
    first, second = _draw_value(work), _draw_value(work)
    size = max(abs(first), abs(second))
    sign = chance.sign(work)
    copy(atom, work.shapes[shape])
    if draw < 1 and chance.uniform(work) < 0.2:
        atom.nodes[0].value *= -1
    if draw < 0.3 and _is_near_one(size):
        fill_shape(work, atom, sign, 0.0, False)
    elif draw < 0.75:
        fill_shape(work, atom, sign * chance.log_uniform(work, 0.2, 20.0) / size, 0.0, True)
    else:
        scale = sign * chance.log_uniform(work, 0.3, 10.0) / abs(first - second)
        fill_shape(work, atom, scale, -scale * first, True)
