"""Finding the edits that the linearised fit foresees most from.

The derivative by a part of the formula, times an atom, is what an edit there would add to the Jacobian. With the
present Jacobian projected out, one pass over the rows gives its gain, as in orthogonal matching pursuit.
"""

import math
from typing import Any

from pymoo_trees.kernels.edits import bank
from pymoo_trees.kernels.edits.evaluation import (
    add,
    add_multiple,
    by_base,
    column,
    differentiate,
    loss_of,
    multiply,
    write,
)
from pymoo_trees.kernels.edits.fitting import linearise
from pymoo_trees.kernels.edits.records import CALL, COLUMN, FORBIDDEN, MOST_FACTORS, MOST_FREE, NO_PARENT, TERM
from pymoo_trees.kernels.edits.structure import append, children, copy, is_natural, n_children
from pymoo_trees.kernels.runtime import chance
from pymoo_trees.kernels.runtime.jit import inner
from pymoo_trees.kernels.runtime.linear import dot, shifted_products, total
from pymoo_trees.kernels.runtime.simd import pointer, rowwise
from pymoo_trees.kernels.tape import elementary
from pymoo_trees.trees.nodes import SIN

ADD, MULTIPLY, RAISE, BEND = range(4)
_N_WAVES, _N_BENDS, _N_SIBLINGS, _N_POWERS = 6, 14, 6, 8
_N_DRAWS = 10  # of a shape's scale and place
_MOST_CHAINS = 40
_CYCLES_STEP, _FEW_CYCLES = 0.3, 12.0

_sine = rowwise(lambda a, rate, phase: elementary.sin(a * rate + phase))


@inner
def span_parent(work: Any) -> None:
    """The design becomes unit axes that span the parent's Jacobian, and then what they leave of the residuals."""
    loss_of(work, work.parent)
    differentiate(work, work.parent, True)
    work.n_axes = 0
    count = linearise(work, work.parent)
    for place in range(count):
        write(work.rows, column(work, work.design, work.n_axes), column(work, work.design, place))
        _add_axis(work)
    _lay_residuals(work)
    write(work.rows, pointer(work.misses, 0), pointer(work.residuals, 0))


@inner
def _add_axis(work: Any) -> None:
    """By Gram-Schmidt, twice, of the column that follows the axes."""
    rows, new, residuals = work.rows, column(work, work.design, work.n_axes), pointer(work.residuals, 0)
    before = dot(rows, new, new)
    for turn in range(2 * work.n_axes):
        axis = column(work, work.design, turn % work.n_axes)
        add_multiple(rows, new, new, axis, -dot(rows, new, axis))
    after = dot(rows, new, new)
    if after > 1e-20 * before:
        multiply(rows, new, new, after**-0.5)
        add_multiple(rows, residuals, residuals, new, -dot(rows, residuals, new))
        work.n_axes += 1
    work.spent += 0.3 * rows * work.n_axes


@inner
def _lay_residuals(work: Any) -> None:
    residuals = pointer(work.residuals, 0)
    write(work.rows, column(work, work.design, work.n_axes), residuals)
    work.residual_squares = dot(work.rows, residuals, residuals)


@inner
def accept(work: Any) -> None:
    """Later screens take it that the last edit has been made."""
    multiply(work.rows, column(work, work.design, work.n_axes), pointer(work.carrier, 0), pointer(work.product, 0))
    _add_axis(work)
    _lay_residuals(work)


@inner
def _explained(work: Any, values: Any) -> float:
    """The share of the residuals that `weighted` times these values would explain, and sets its `coefficient`."""
    novel = shifted_products(work, work.rows, pointer(work.weighted, 0), values, 0.0, work.n_axes + 1) * (1 + 1e-13)
    for axis in range(work.n_axes):
        novel -= work.dots[axis] ** 2
    overlap = work.dots[work.n_axes]
    work.coefficient = overlap / novel
    work.spent += (0.06 * work.rows + 2) * (work.n_axes + 4)
    share = overlap * work.coefficient / work.residual_squares
    return min(share, 1 - 1e-6) if share > 0 else 0.0


@inner
def _offer(work: Any, edit: Any, share: float, price: float) -> bool:
    """Whether an atom makes the edit worth more for its price. If so, the edit takes that worth."""
    cost = work.thrift + edit.price + price
    if share <= edit.worth * cost * (1 - share):  # the logarithm is smaller still
        return False
    worth = -math.log1p(-share) / cost
    if worth <= edit.worth * 1.001:
        return False
    edit.worth = worth
    edit.coefficient = work.coefficient
    return True


@inner
def _take(work: Any, edit: Any, atom: int) -> None:
    edit.atoms[edit.n_atoms] = atom
    edit.n_atoms += 1
    edit.price += work.atoms[atom].price
    values = column(work, work.atom_logs, atom) if edit.kind == RAISE else column(work, work.atom_values, atom)
    multiply(work.rows, pointer(work.product, 0), pointer(work.product, 0), values)
    multiply(work.rows, pointer(work.weighted, 0), pointer(work.weighted, 0), values)


@inner
def _extend(work: Any, edit: Any, first: int, last: int) -> bool:
    """Multiply the edit's product by the best of a range of atoms, if any helps."""
    best = -1
    for atom in range(first, last if edit.n_atoms < MOST_FACTORS else 0):
        values = column(work, work.atom_logs, atom) if edit.kind == RAISE else column(work, work.atom_values, atom)
        if _offer(work, edit, _explained(work, values), work.atoms[atom].price):
            best = atom
    if best >= 0:
        _take(work, edit, best)
    return best >= 0


@inner
def _begin(work: Any, kind: int, site: int, terms: int) -> Any:
    """A new edit, with the derivative by its place as the `carrier`."""
    edit, carrier = work.edits[work.n_edits], pointer(work.carrier, 0)
    edit.kind = kind
    edit.site = site
    edit.terms = terms
    edit.n_atoms = 0
    edit.worth = edit.price = 0.0
    is_product = kind in (MULTIPLY, RAISE)
    multiply(work.rows, carrier, column(work, work.adjoints, site), 0.0 if is_product else 1.0)
    for at in children(work.parent.nodes[site]):
        if is_product and terms >> (at - work.parent.nodes[site].first) & 1:
            add(work.rows, carrier, carrier, column(work, work.adjoints, at))
    write(work.rows, pointer(work.product, 0), 1.0)
    write(work.rows, pointer(work.weighted, 0), carrier)
    return edit


@inner
def _end(work: Any, edit: Any) -> None:
    """List an edit, unless it is idle or listed already, with what its variants need to know of the new factor."""
    for other in range(work.n_edits):
        if abs(work.edits[other].worth - edit.worth) < 1e-6 * edit.worth and work.edits[other].kind == edit.kind:
            return
    rows, carrier, weighted = work.rows, pointer(work.carrier, 0), pointer(work.weighted, 0)
    overlap = dot(rows, carrier, weighted)
    edit.centre = overlap / dot(rows, carrier, carrier)
    edit.ratio = overlap / dot(rows, weighted, weighted)
    edit.reach = 0.0
    for row in range(work.n_rows):
        edit.reach = max(edit.reach, abs(work.product[row] - edit.centre))
    work.n_edits += edit.worth > 0


@inner
def _draw_terms(work: Any, site: int) -> int:
    """All the terms of a sum, all that vary, or a random few."""
    node, draw, terms = work.parent.nodes[site], chance.uniform(work), 0
    for at in children(node):
        if draw < 0.3 or (n_children(work.parent.nodes[at]) and (draw < 0.6 or chance.uniform(work) < 0.5)):
            terms |= 1 << (at - node.first)
    return terms


@inner
def _begin_at(work: Any, at: int, kind: int) -> Any:
    """A term is multiplied. A sum or a column is added to, unless some of the sum's terms are to be multiplied."""
    node = work.parent.nodes[at]
    if node.kind == TERM:
        return _begin(work, max(kind, MULTIPLY), node.parent, 1 << (at - work.parent.nodes[node.parent].first))
    if kind != ADD and n_children(node) > 1:
        return _begin(work, kind, at, _draw_terms(work, at))
    return _begin(work, ADD, at, 0)


@inner
def _take_at_random(work: Any, edit: Any, count: int) -> None:
    """Some products, such as those of columns of both signs, are unlike their parts. No greedy path finds them."""
    for _ in range(count):
        _take(
            work,
            edit,
            bank.draw_cheap(work, 0 if chance.uniform(work) < 0.25 else work.first_simple + 1, work.first_drawn, 3),
        )


@inner
def pursue(work: Any, edit: Any, is_wide: bool) -> None:
    """A greedy product of atoms. One of them may come from the whole bank, and the others are simple."""
    _extend(work, edit, 0 if is_wide else work.first_simple, work.n_atoms if is_wide else work.first_drawn)
    while edit.kind != RAISE and _extend(work, edit, work.first_simple + 1, work.first_drawn):
        pass


@inner
def pursue_term(work: Any, site: int, is_wide: bool) -> Any:
    edit = _begin(work, ADD, site, 0)
    _take_at_random(work, edit, chance.below(work, 2))
    pursue(work, edit, is_wide)
    return edit


@inner
def screen(work: Any) -> None:
    """List edits of the parent: one for each node, and more from random starts."""
    parent = work.parent
    work.n_edits = 0
    for turn in range(min(_MOST_CHAINS, 2 * parent.length + 14)):
        at, kind, is_wide = turn, ADD, True
        if turn >= parent.length:
            at = 0 if chance.uniform(work) < 0.5 else chance.below(work, parent.length)
            kind = max(chance.below(work, 5) - 2, ADD)
            is_wide = chance.uniform(work) < 0.4
        edit = _begin_at(work, at, kind)
        if turn >= parent.length and edit.kind != RAISE:
            _take_at_random(work, edit, chance.below(work, 2 if is_wide else 3))
        pursue(work, edit, edit.kind == RAISE or (is_wide and parent.nodes[at].kind != COLUMN))
        _end(work, edit)
    for _ in range(_N_WAVES if work.prices.calls[SIN] < FORBIDDEN else 0):
        _screen_wave(work)


@inner
def _screen_wave(work: Any) -> None:
    """A periodogram of the residuals, against a random argument."""
    rows, values, wave = work.rows, pointer(work.scratch, 0), pointer(work.slopes, 0)
    edit = _begin_at(work, 0 if chance.uniform(work) < 0.6 else chance.below(work, work.parent.length), ADD)
    _take_at_random(work, edit, chance.uniform(work) < 0.3)
    bank.draw_argument(work)
    add(rows, wave, values, -total(rows, values) / rows)
    per_cycle = 2 * math.pi / math.sqrt(12 * dot(rows, wave, wave) / rows)
    most = min(work.n_rows / 2, 64.0 if work.argument.length == 3 and chance.uniform(work) < 0.5 else _FEW_CYCLES)
    best = rate = phase = 0.0
    cycles = 0.2 + _CYCLES_STEP * chance.uniform(work)
    while cycles < most:
        _sine(rows, wave, values, cycles * per_cycle, 0.0)
        share = _explained(work, wave)
        sine = work.coefficient
        _sine(rows, wave, values, cycles * per_cycle, math.pi / 2)
        share += _explained(work, wave)
        if share > best * 1.01:  # of equal fits, the lowest frequency
            best = share
            rate = cycles * per_cycle
            phase = math.atan2(work.coefficient, sine)
        cycles += _CYCLES_STEP
    atom = bank.new_atom(work)
    append(atom, NO_PARENT, CALL, SIN, 1.0, False)
    bank.fill_shape(work, atom, rate, phase, True)
    if best and bank.measure_atom(work):
        atom.price *= 0.5
        work.n_atoms += 1
        if _extend(work, edit, work.n_atoms - 1, work.n_atoms):
            pursue(work, edit, False)
            _end(work, edit)


@inner
def _extend_by_shape(work: Any, edit: Any) -> bool:
    """By one shape of the argument, at the best of some scales."""
    shape, first = bank.draw_shape(work), work.n_atoms
    for _ in range(_N_DRAWS):
        bank.draw_atom(work, shape, chance.uniform(work))
        if bank.measure_atom(work):
            work.n_atoms += 1
    return _extend(work, edit, first, work.n_atoms)


@inner
def screen_shapes(work: Any) -> None:
    """List edits that are all to be tried. At a wrong scale, the right shape would lose to others in any screen."""
    _screen_siblings(work)
    if chance.uniform(work) * work.parent.length < 10:
        _screen_powers(work)
    for _ in range(_N_BENDS):
        _screen_bend(work)


@inner
def _screen_powers(work: Any) -> None:
    """A term times a power of a shape, where the columns' powers may change too."""
    edit = _begin_at(work, chance.below(work, work.parent.nodes[0].last), MULTIPLY)
    site, terms = edit.site, edit.terms
    for at in range(work.n_plain if terms else 0):
        if not work.has_zero[at] and work.n_axes < MOST_FREE:
            write(work.rows, pointer(work.product, 0), column(work, work.column_logs, at))
            accept(work)
    bank.take_from_pool(work)
    bank.compute_argument(work)
    for turn in range(_N_POWERS if terms else 0):
        edit = _begin(work, RAISE, site, terms)
        if _extend_by_shape(work, edit) if turn else _extend(work, edit, 0, work.first_drawn):
            _end(work, edit)


@inner
def _screen_siblings(work: Any) -> None:
    """Good edits with another shape in place of some of their atoms."""
    n_edits = work.n_edits
    for _ in range(_N_SIBLINGS if n_edits else 0):
        best, most = work.edits[0], 0.0
        for at in range(n_edits):
            other = work.edits[at]
            worth = other.worth * chance.log_uniform(work, 0.5, 1.0) * (other.kind <= MULTIPLY)
            if worth > most:
                best, most = other, worth
        edit = _begin(work, best.kind, best.site, best.terms)
        changed = chance.below(work, best.n_atoms)
        is_within = chance.uniform(work) < 0.6
        if is_within:
            copy(work.child, work.atoms[best.atoms[changed]])
            bank.take_within(work, work.child)
        else:
            bank.take_from_pool(work)
        share = 1.0 if is_within else chance.uniform(work)
        for place in range(best.n_atoms):
            if place != changed and chance.uniform(work) < share:
                _take(work, edit, best.atoms[place])
        bank.compute_argument(work)
        if most and work.argument.length > 2 and _extend_by_shape(work, edit):
            _end(work, edit)


@inner
def _screen_bend(work: Any) -> None:
    """A shape takes the place of a factor, or of some terms: a shape of those terms, or of something within them.

    It is the one that comes nearest to what that part should be, times the edit's `coefficient`, plus its `centre`.
    """
    parent, rows, carrier = work.parent, work.rows, pointer(work.carrier, 0)
    site = chance.below(work, parent.length) if chance.uniform(work) < 0.7 else 0
    node = parent.nodes[site]
    if node.kind == TERM:
        edit = _begin(work, BEND, node.parent, _imitating(parent, site))
    elif site and (node.kind == COLUMN or chance.uniform(work) < 0.5):
        edit = _begin(work, BEND, site, 0)
    else:
        edit = _begin(work, BEND, site, _draw_terms(work, site) or 1)
    bank.take_part(work, parent, edit.site, edit.terms)
    bank.compute_argument(work)
    if not edit.terms:
        by_base(rows, carrier, column(work, work.adjoints, node.parent), pointer(work.scratch, 0), 1.0)
        write(rows, pointer(work.weighted, 0), carrier)
    wanted = pointer(work.residuals, 0)
    multiply(rows, wanted, carrier, pointer(work.scratch, 0))
    add(rows, wanted, wanted, pointer(work.misses, 0))
    level = dot(rows, wanted, carrier) / dot(rows, carrier, carrier)
    work.n_axes = 0
    accept(work)
    if chance.uniform(work) < 0.65:
        copy(work.child, work.argument)
        bank.take_within(work, work.child)
        bank.compute_argument(work)
    if work.argument.length > 2 and _extend_by_shape(work, edit):
        _end(work, edit)
        edit.centre = level - edit.coefficient * edit.centre


@inner
def _imitating(tree: Any, term: int) -> int:
    """A bit for a term, and for each other of its sum that holds a column of its own in more than a plain way."""
    site, terms = tree.nodes[tree.nodes[term].parent], 0
    for at in children(site):
        if at == term or bent_columns(tree, at) & bent_columns(tree, term):
            terms |= 1 << (at - site.first)
    return terms


@inner
def bent_columns(tree: Any, top: int) -> int:
    """A bit for each column that a part holds other than as a small whole power."""
    columns = 0
    for at in range(top, tree.length):
        node = tree.nodes[at]
        node.copy = at == top or (node.parent >= top and tree.nodes[node.parent].copy)
        is_plain = (at == top) | (node.parent == top) and is_natural(node) and 0 < node.value < 3
        if node.copy and node.kind == COLUMN and not is_plain:
            columns |= 1 << node.code % 60
    return columns
