"""Random trees of both kinds."""

from typing import Any

from pymoo_trees.kernels.genomes.outer_form import free_scales, restore_outer_form
from pymoo_trees.kernels.runtime.buffer import append, finish
from pymoo_trees.kernels.runtime.chance import below, normal, uniform
from pymoo_trees.kernels.runtime.jit import inner, kernel
from pymoo_trees.kernels.runtime.simd import pointer
from pymoo_trees.trees import nodes as op
from pymoo_trees.trees.nodes import MAX_NODES

_RESERVE = 2048  # nodes kept free, so that every open branch and later tree can still end in leaves
_LEAF_SHARE = 0.5  # of a neuron's children


@inner
def drawable_input(space: Any, rng: Any, group: int) -> int:
    entry = pointer(space.drawable, 2 * group)
    return int(entry[0]) + (below(rng, int(entry[1])) if entry[1] > 1 else 0)


@inner
def draw_input(space: Any, rng: Any) -> int:
    return drawable_input(space, rng, below(rng, space.n_drawable))


@inner
def _n_groups(space: Any, tree: int) -> int:
    return space.end_drawable[tree] - space.first_drawable[tree]


@inner
def draw_own_input(space: Any, rng: Any, tree: int) -> int:
    return drawable_input(space, rng, space.first_drawable[tree] + below(rng, _n_groups(space, tree)))


@inner
def may_read(space: Any, tree: int, index: int) -> bool:
    """A template's function reads only its arguments."""
    if tree >= space.n_unknowns:
        return 0 <= index < space.n_inputs
    for group in range(space.first_drawable[tree], space.end_drawable[tree]):
        entry = pointer(space.drawable, 2 * group)
        if entry[0] <= index < entry[0] + entry[1]:
            return True
    return False


@inner
def n_terminals(space: Any, tree: int) -> int:
    n_modules = space.end_module[tree] - space.first_module[tree]
    return n_modules + (_n_groups(space, tree) + 1) * (tree < space.first_layer)


@inner
def append_terminal(space: Any, rng: Any, buffer: Any, terminal: int) -> None:
    """Terminals are numbered: the inputs, one for all constants, then the modules."""
    if terminal < space.n_inputs:
        append(buffer, op.INPUT, 0, terminal)
    elif terminal > space.n_inputs:
        append(buffer, op.MODULE, 0, terminal - space.n_inputs - 1)
    else:
        append(buffer, op.CONSTANT, 0, 0).offset = normal(rng) if space.fitted else below(rng, 3) - 1.0


@inner
def draw_terminal(space: Any, rng: Any, tree: int) -> int:
    choice = below(rng, n_terminals(space, tree)) - (space.end_module[tree] - space.first_module[tree])
    if choice < 0:
        return space.n_inputs + 1 + space.end_module[tree] + choice
    if choice == _n_groups(space, tree):
        return space.n_inputs
    return drawable_input(space, rng, space.first_drawable[tree] + choice)


@inner
def _guided_terminal(work: Any, tree: int, cumulative: Any) -> int:
    terminal = draw_terminal(work.space, work.rng, tree)
    if len(cumulative) and cumulative[tree, -1] > 0:
        terminal, high, point = 0, cumulative.shape[1] - 1, uniform(work.rng) * cumulative[tree, -1]
        while terminal < high:
            middle = (terminal + high) // 2
            terminal, high = (terminal, middle) if cumulative[tree, middle] > point else (middle + 1, high)
    return terminal


@inner
def grow(work: Any, buffer: Any, tree: int, depth: int, is_full: bool, cumulative: Any, is_condition: bool) -> None:
    """Append a tree by the full or the grow method. `cumulative`, unless it is empty, gives the terminals' chances.

    In a space with comparisons, a condition is one, or logic on them (Montana, 1995). It may take one level more.
    """
    space, rng, editing = work.space, work.rng, work.editing
    leaf_share = 0.0 if is_full else n_terminals(space, tree) / (n_terminals(space, tree) + space.n_functions)
    editing.open_depths[0], editing.open_conditions[0], pending = 0, is_condition, 1
    while pending:
        pending -= 1
        level, function = editing.open_depths[pending], -1
        has_room = buffer.length <= MAX_NODES - _RESERVE
        is_last = level >= depth or (level > 0 and uniform(rng) < leaf_share)
        if editing.open_conditions[pending] and space.n_comparisons and level < space.max_depth and has_room:
            function = space.truth_functions[below(rng, space.n_comparisons if is_last else space.n_truth_functions)]
        elif has_room and not is_last:
            function = below(rng, space.n_functions)
        if function < 0:
            append_terminal(space, rng, buffer, _guided_terminal(work, tree, cumulative))
            continue
        code, arity = space.function_ops[function], space.function_arities[function]
        append(buffer, code, arity, space.function_indices[function])
        for place in range(arity - 1, -1, -1):
            editing.open_depths[pending], editing.open_conditions[pending] = level + 1, op.CONDITIONS[code] >> place & 1
            pending += 1


@inner
def append_blank(space: Any, buffer: Any, tree: int) -> None:
    """What stands in a tree that is not in use."""
    if tree < space.first_layer:
        append(buffer, op.CONSTANT, 0, 0).closed = 1
    else:
        append(buffer, op.MODULE, 0, space.first_module[tree]).closed = 1


@inner
def draw_weight(space: Any, rng: Any) -> float:
    return 0.5 * normal(rng) if space.fitted else uniform(rng)


@inner
def append_neural_leaf(space: Any, rng: Any, buffer: Any) -> None:
    append(buffer, op.INPUT, 0, draw_input(space, rng)).weight = draw_weight(space, rng)


@inner
def grow_neuron(work: Any, buffer: Any, depth: int, is_class: bool) -> None:
    """Append a neuron with at most `depth` edges down to any leaf."""
    space, rng, editing = work.space, work.rng, work.editing
    most = max(space.min_arity, min(space.max_arity, 4))  # MONT's code never draws 5, and its trees are huge even so
    room = min(MAX_NODES - _RESERVE, buffer.length + (MAX_NODES - _RESERVE) // space.n_trees)
    editing.open_depths[0], pending = 0, 1
    while pending:
        pending -= 1
        level = editing.open_depths[pending]
        if level and (level >= depth or uniform(rng) < _LEAF_SHARE or buffer.length + pending > room):
            append_neural_leaf(space, rng, buffer)
            continue
        arity = space.min_arity + below(rng, most - space.min_arity + 1)
        node = append(buffer, space.function_ops[below(rng, space.n_functions)], arity, 0)
        node.weight, node.offset = draw_weight(space, rng), draw_weight(space, rng) * space.bias
        if is_class and not level:
            node.weight, node.op = 1.0, op.LINEAR_NEURON if space.fitted else node.op
        if node.op == op.GAUSSIAN_NEURON and not space.fitted:
            node.offset, node.width = -uniform(rng), 0.1 + 0.9 * uniform(rng)
        for _ in range(arity):
            editing.open_depths[pending] = level + 1
            pending += 1


@kernel
def sample_modular(works: Any, nodes: Any, starts: Any, first: int, last: int, seeds: Any, no_guide: Any) -> None:
    work = works[0]
    space, rng, child = work.space, work.rng, work.child
    for job in range(first, last):
        rng.seed, child.length = seeds[job], 0
        n_open = 1 + below(rng, space.n_trees) if space.gates else space.n_trees
        n_open = 1 + below(rng, min(n_open, 4)) if space.gates and space.fitted else n_open
        for tree in range(space.n_trees):
            root, is_open = child.length, below(rng, space.n_trees - tree) < n_open
            n_open -= is_open
            if is_open or not space.fitted or space.n_unknowns:
                depth = space.init_low + below(rng, space.init_high - space.init_low + 1)
                grow(work, child, tree, depth, uniform(rng) < 0.5, no_guide, False)
                child.nodes[root].closed = not is_open
            else:
                append_blank(space, child, tree)
            child.roots[tree + 1], child.n_trees = child.length, tree + 1
        if space.n_unknowns:
            restore_outer_form(work)
            free_scales(work)
        finish(work.output, child)


@kernel
def sample_neural(works: Any, nodes: Any, starts: Any, first: int, last: int, seeds: Any) -> None:
    work = works[0]
    space, child = work.space, work.child
    for job in range(first, last):
        work.rng.seed, child.length = seeds[job], 0
        depth = 1 + below(work.rng, space.init_high) if space.fitted else space.init_high
        for _ in range(space.n_trees):
            grow_neuron(work, child, depth, True)
        finish(work.output, child)
