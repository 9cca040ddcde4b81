"""Building formulas, and their normal form. An edit appends nodes and changes parents, and `normalise` tidies up."""

import math
from typing import Any

from pymoo_trees.kernels.edits.records import BRACKET, CALL, COLUMN, DELETED, MOST_NODES, NO_PARENT, TERM
from pymoo_trees.kernels.runtime.jit import inner
from pymoo_trees.trees.nodes import EXP, LOG

_PRIME = 2**31 - 1
_LARGEST_EXPONENT = 200.0  # that a coefficient takes over


@inner
def children(node: Any) -> range:
    return range(node.first, node.last)


@inner
def n_children(node: Any) -> int:
    return node.last - node.first


@inner
def is_call(node: Any, code: int) -> bool:
    return node.kind == CALL and node.code == code


@inner
def is_natural(factor: Any) -> bool:
    """Whether a power is whole, and has the sign that arithmetic gives it."""
    return not factor.is_free and factor.value % 2 == factor.is_odd


@inner
def _new_place(tree: Any) -> int:
    """A full formula goes on overwriting its last node, and `normalise` refuses it."""
    tree.length = min(tree.length + 1, MOST_NODES)
    return tree.length - 1


@inner
def append(tree: Any, parent: int, kind: int, code: int, value: float, is_free: bool) -> int:
    at = _new_place(tree)
    node = tree.nodes[at]
    node.parent = parent
    node.kind = kind
    node.code = code
    node.value = value
    node.is_free = is_free
    node.is_odd = value % 2 == 1
    node.is_held = False
    node.size = 0.0
    node.first = node.last = 0
    return at


@inner
def add_term(tree: Any, site: int, coefficient: float, is_free: bool) -> int:
    return append(tree, site, TERM, 0, coefficient, is_free)


@inner
def add_bracket(tree: Any, term: int, power: float) -> int:
    return append(tree, term, BRACKET, 0, power, False)


@inner
def clear(tree: Any) -> None:
    tree.length = 0
    add_bracket(tree, NO_PARENT, 1.0)


@inner
def copy(tree: Any, source: Any) -> None:
    for at in range(source.length):
        tree.nodes[at] = source.nodes[at]
    tree.length = source.length
    tree.n_free = source.n_free
    tree.loss = source.loss
    tree.price = source.price


@inner
def graft(tree: Any, parent: int, source: Any, top: int) -> int:
    """Copy a node of another formula, with all below it."""
    for at in range(top, source.length):
        node = source.nodes[at]
        node.copy = -1
        if at == top or (node.parent >= top and source.nodes[node.parent].copy >= 0):
            node.copy = _new_place(tree)
            tree.nodes[node.copy] = node
            tree.nodes[node.copy].parent = parent if at == top else source.nodes[node.parent].copy
    return source.nodes[top].copy


@inner
def enclose(tree: Any, site: int, terms: int) -> int:
    """Put some terms of a sum, given by their bits, in a bracket. Returns the new term that holds it."""
    whole = add_term(tree, site, 1.0, False)
    bracket = add_bracket(tree, whole, 1.0)
    for at in children(tree.nodes[site]):
        if terms >> (at - tree.nodes[site].first) & 1:
            tree.nodes[at].parent = bracket
    return whole


@inner
def raised(number: float, factor: Any) -> float:
    size = abs(number) ** factor.value
    return -size if factor.is_odd and number < 0 else size


@inner
def normalise(work: Any, tree: Any) -> bool:
    """No idle bracket, no two like parts, and no two numbers that do one job. False if nothing usable is left."""
    while tree.length < MOST_NODES:
        _arrange(tree, work.spare)
        work.spent += 20 * tree.length + tree.length**2
        for at in range(tree.length - 1, 0, -1):
            if _tidy_term(tree, at) if tree.nodes[at].kind == TERM else _tidy_factor(tree, at):
                break
        else:
            return tree.length > 1
    return False


@inner
def _arrange(tree: Any, old: Any) -> None:
    """Breadth first, without what was deleted, and with each node's `content`."""
    copy(old, tree)
    tree.length = 1
    tree.nodes[0].copy = 0
    at = 0
    while at < tree.length:
        node = tree.nodes[at]
        node.first = tree.length
        node.content = 1 + node.kind + 4 * node.code
        for child in range(old.length if node.kind != COLUMN else 0):
            if old.nodes[child].parent == node.copy:
                new = _new_place(tree)
                tree.nodes[new] = old.nodes[child]
                tree.nodes[new].parent = at
                tree.nodes[new].copy = child
        node.last = tree.length
        at += 1
    for at in range(tree.length - 1, 0, -1):
        node = tree.nodes[at]
        digits = round(math.asinh(node.value * 1e30) * 1e6) if abs(node.value) < 1e200 else 0
        mixed = (node.content * 48271 + digits * 2 + (node.is_odd and node.kind != TERM)) % _PRIME
        mixed = (mixed * mixed + 12345) % _PRIME * mixed % _PRIME
        tree.nodes[node.parent].content = (tree.nodes[node.parent].content + mixed) % _PRIME


@inner
def _twin(tree: Any, at: int) -> int:
    """An earlier node of the same parent that differs only in its number, or 0. Exponentials are all alike."""
    node = tree.nodes[at]
    for other in range(tree.nodes[node.parent].first, at):
        if tree.nodes[other].content == node.content or (is_call(node, EXP) and is_call(tree.nodes[other], EXP)):
            return other
    return 0


@inner
def _tidy_term(tree: Any, at: int) -> bool:
    term = tree.nodes[at]
    site = tree.nodes[term.parent]
    twin = _twin(tree, at)
    if twin:
        total = tree.nodes[twin].value + term.value
        tree.nodes[twin].value = total if abs(total) > 1e-12 * abs(term.value) else 0.0
        tree.nodes[twin].is_free |= term.is_free
    elif term.value == 0:
        pass
    elif is_call(site, EXP) and not n_children(term) and abs(term.value * site.value) < _LARGEST_EXPONENT:
        tree.nodes[site.parent].value *= math.exp(term.value * site.value)
        tree.nodes[site.parent].is_free = True
    elif n_children(term) != 1 or tree.nodes[term.first].value != 1 or not is_natural(tree.nodes[term.first]):
        return False
    elif is_call(site, EXP) and is_call(tree.nodes[term.first], LOG):
        power = tree.nodes[term.first]
        power.parent = site.parent
        power.kind = BRACKET
        power.code = 0
        power.value = term.value * site.value
        power.is_free = term.is_free
        power.is_odd = False
    elif not _multiply_out(tree, term):
        return False
    term.parent = DELETED
    return True


@inner
def _multiply_out(tree: Any, term: Any) -> bool:
    """A number times a bracket, unless the bracket's terms share that number."""
    bracket = tree.nodes[term.first]
    if bracket.kind != BRACKET or (term.is_free and _n_fixed(tree, bracket) > 1):
        return False
    for at in children(bracket):
        tree.nodes[at].parent = term.parent
        tree.nodes[at].value *= term.value
        tree.nodes[at].is_free |= term.is_free
    return True


@inner
def _n_fixed(tree: Any, site: Any) -> int:
    count = 0
    for at in children(site):
        count += not tree.nodes[at].is_free
    return count


@inner
def _tidy_factor(tree: Any, at: int) -> bool:
    factor = tree.nodes[at]
    owner = tree.nodes[factor.parent]
    twin = _twin(tree, at)
    is_constant = factor.kind != COLUMN
    for term in children(factor):
        is_constant &= not n_children(tree.nodes[term])
    if abs(factor.value) < 1e-9:
        pass
    elif factor.kind == BRACKET and n_children(factor) == 1:
        _dissolve(tree, factor)
    elif is_constant:
        owner.value *= n_children(factor) > 0 or factor.kind == CALL
    elif is_call(factor, EXP) and (twin or factor.value != 1):
        _join_exponents(tree, at, twin)
        return True
    elif twin:
        tree.nodes[twin].value += factor.value
        tree.nodes[twin].is_free |= factor.is_free
        tree.nodes[twin].is_odd ^= factor.is_odd
    elif is_call(factor, LOG) and n_children(factor) == 1:
        return _anchor_powers(tree, factor)
    else:
        return factor.kind == BRACKET and not _n_fixed(tree, factor) and _anchor(tree, factor)
    factor.parent = DELETED
    return True


@inner
def _dissolve(tree: Any, bracket: Any) -> None:
    term = tree.nodes[bracket.first]
    owner = tree.nodes[bracket.parent]
    owner.value *= raised(term.value, bracket)
    owner.is_free |= term.is_free
    for at in children(term):
        factor = tree.nodes[at]
        factor.parent = bracket.parent
        factor.value *= bracket.value
        factor.is_free |= bracket.is_free and not is_call(factor, EXP)
        factor.is_odd &= bracket.is_odd


@inner
def _join_exponents(tree: Any, at: int, twin: int) -> None:
    factor = tree.nodes[at]
    home = twin if twin else at
    for term in children(factor):
        tree.nodes[term].value *= factor.value / tree.nodes[twin].value if twin else factor.value
        tree.nodes[term].is_free |= factor.is_free
        tree.nodes[term].parent = home
    factor.value = 1.0
    factor.is_free = False
    if twin:
        factor.parent = DELETED


@inner
def _anchor(tree: Any, bracket: Any) -> bool:
    """The largest term of a bracket gives its coefficient to the term outside."""
    anchor = tree.nodes[bracket.first]
    for at in children(bracket):
        if tree.nodes[at].size > anchor.size:
            anchor = tree.nodes[at]
    size = abs(anchor.value)
    for at in children(bracket):
        tree.nodes[at].value /= size
    anchor.is_free = False
    tree.nodes[bracket.parent].value *= size**bracket.value
    tree.nodes[bracket.parent].is_free = True
    return True


@inner
def _anchor_powers(tree: Any, logarithm: Any) -> bool:
    """The logarithm of a product gives its largest power to the term outside, if all are free."""
    term = tree.nodes[logarithm.first]
    anchor = tree.nodes[term.first]
    for at in children(term):
        factor = tree.nodes[at]
        factor.is_odd = factor.value % 2 == 1
        if abs(factor.value) > abs(anchor.value):
            anchor = factor
    if _n_fixed(tree, term) or not term.is_free:
        return False
    size = abs(anchor.value)
    for at in children(term):
        tree.nodes[at].value /= size
    anchor.is_free = False
    term.value = abs(term.value) ** (1 / size)
    tree.nodes[logarithm.parent].value *= size**logarithm.value
    return True


@inner
def loosen(work: Any, tree: Any, frees_powers: bool, adds_columns: bool) -> bool:
    """Set every coefficient free, and perhaps the powers. Each term may also get every column."""
    for at in range(tree.length):
        tree.nodes[at].is_free |= tree.nodes[at].kind == TERM
    if not normalise(work, tree):
        return False
    for at in range(1, tree.length if frees_powers else 0):
        node = tree.nodes[at]
        if node.kind != TERM:
            node.is_free = not is_call(node, EXP) and (tree.nodes[node.parent].is_free or not adds_columns)
        elif adds_columns and node.is_free:
            add_columns(work, tree, at)
    return normalise(work, tree)


@inner
def add_columns(work: Any, tree: Any, term: int) -> None:
    """Every column that a term lacks, at a free power near 0."""
    for column in range(work.n_plain):
        is_wanted = not work.has_zero[column]
        for at in children(tree.nodes[term]):
            is_wanted &= tree.nodes[at].kind != COLUMN or tree.nodes[at].code != column
        if is_wanted:
            append(tree, term, COLUMN, column, 1e-6, True)
