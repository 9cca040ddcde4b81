"""Small blind edits for modular trees with no table. Each changes a node that the results read."""

from typing import Any

from pymoo_trees.kernels.genomes.growth import append_terminal, draw_terminal, grow
from pymoo_trees.kernels.genomes.variation import draw_position
from pymoo_trees.kernels.runtime.buffer import append, extend, finish, graft, is_condition, load, subtree_end, tree_at
from pymoo_trees.kernels.runtime.chance import below, log_uniform, sign, uniform
from pymoo_trees.kernels.runtime.jit import inner, kernel
from pymoo_trees.trees import nodes as op

REGROW, POINT, INSERT, SHRINK, NUDGE = range(5)
_DESCENT = 0.8  # the chance of editing the tree that a module reads, and not the module
_ATTEMPTS = 8  # at a place that suits the edit


@inner
def _used_position(work: Any, n_outputs: int) -> int:
    child = work.child
    tree = child.n_trees - 1 - below(work.rng, n_outputs)
    while True:
        position = draw_position(work.rng, child, tree)
        node = child.nodes[position]
        if node.op != op.MODULE or not 0 <= node.index < tree or uniform(work.rng) >= _DESCENT:
            return position
        tree = int(node.index)


@inner
def _replace_node(work: Any, position: int, tree: int) -> bool:
    """By another of the same arity."""
    space = work.space
    node = work.child.nodes[position]
    if not node.arity:
        append_terminal(space, work.rng, work.subtree, draw_terminal(space, work.rng, tree))
        return graft(work.child, position, work.subtree, 0)
    function = below(work.rng, space.n_functions)
    is_same = space.function_ops[function] == node.op and space.function_indices[function] == node.index
    if is_same or space.function_arities[function] != node.arity:
        return False
    node.op = space.function_ops[function]
    node.index = space.function_indices[function]
    return True


@inner
def _insert_function(work: Any, position: int, tree: int, no_guide: Any) -> bool:
    """The subtree becomes one of its arguments. Another may take a weight like its own, or it would hardly count."""
    space = work.space
    function = below(work.rng, space.n_functions)
    code = space.function_ops[function]
    arity = space.function_arities[function]
    append(work.subtree, code, arity, space.function_indices[function])
    own_place = below(work.rng, arity)
    for place in range(arity):
        start = work.subtree.length
        if place == own_place:
            extend(work.subtree, work.child, position)
            continue
        grow(work, work.subtree, tree, below(work.rng, 3) // 2, True, no_guide, op.CONDITIONS[code] >> place & 1 > 0)
        root = work.subtree.nodes[start]
        if space.fitted and code != op.MUL and code != op.DIV and root.op != op.CONSTANT and uniform(work.rng) < 0.5:
            root.weight = sign(work.rng) * log_uniform(work.rng, 0.3, 3.0) * abs(work.child.nodes[position].weight)
    return graft(work.child, position, work.subtree, 0)


@inner
def _hoist_descendant(work: Any, position: int) -> bool:
    n_below = subtree_end(work.child, position) - position - 1
    if not n_below:
        return False
    extend(work.subtree, work.child, position + 1 + below(work.rng, n_below))
    return graft(work.child, position, work.subtree, 0)


@inner
def _nudge_constant(work: Any, position: int) -> bool:
    """A leaf's, by a step of any size. Now and then it goes back to being no constant at all."""
    rng = work.rng
    node = work.child.nodes[position]
    if node.arity and node.weight == 1 and node.offset == 0:
        return False
    step = log_uniform(rng, 0.05, 2.0) * sign(rng)
    if node.op != op.CONSTANT and (node.weight != 1 or node.offset != 0) and uniform(rng) < 0.1:
        node.weight = 1.0
        node.offset = 0.0
    elif node.op == op.CONSTANT or uniform(rng) < (0.5 if node.offset else 0.15):
        node.offset += step * (abs(node.offset) + 0.5)
    else:
        node.weight += step * (abs(node.weight) + 0.1)
    return True


@kernel
def edit_locally(works: Any, nodes: Any, starts: Any, first: int, last: int, *arguments: Any) -> None:
    seeds, edits, n_outputs, no_guide = arguments
    work = works[0]
    for job in range(first, last):
        work.rng.seed = seeds[job]
        load(work, work.child, nodes, starts, job)
        for _ in range(_ATTEMPTS):
            work.subtree.length = 0
            position = _used_position(work, n_outputs)
            tree = tree_at(work.child, position)
            if edits[job] == REGROW:
                wants_truth = is_condition(work.child, work.child.roots[tree], position)
                grow(work, work.subtree, tree, 1 + below(work.rng, 2), False, no_guide, wants_truth)
                is_done = graft(work.child, position, work.subtree, 0)
            elif edits[job] == POINT:
                is_done = _replace_node(work, position, tree)
            elif edits[job] == INSERT:
                is_done = _insert_function(work, position, tree, no_guide)
            elif edits[job] == SHRINK:
                is_done = _hoist_descendant(work, position)
            else:
                is_done = _nudge_constant(work, position)
            if is_done:
                break
        finish(work.output, work.child)
