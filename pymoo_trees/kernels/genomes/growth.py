"""Random trees of both kinds."""

from typing import Any

from pymoo_trees.kernels.genomes.buffer import append, finish
from pymoo_trees.kernels.runtime.chance import below, normal, uniform
from pymoo_trees.kernels.runtime.jit import inner, kernel
from pymoo_trees.trees import nodes as op
from pymoo_trees.trees.nodes import MAX_NODES

_RESERVE = 2048  # nodes kept free, so that every open branch and later tree can still end in leaves
_LEAF_SHARE = 0.5  # of a neuron's children


@inner
def n_terminals(work: Any, tree: int) -> int:
    return work.end_module[tree] - work.first_module[tree] + (work.n_inputs + 1) * (tree < work.first_layer)


@inner
def append_terminal(work: Any, draft: Any, terminal: int) -> None:
    """Terminals are numbered: the inputs, one for all constants, then the modules."""
    if terminal < work.n_inputs:
        append(draft, op.INPUT, 0, terminal)
    elif terminal > work.n_inputs:
        append(draft, op.MODULE, 0, terminal - work.n_inputs - 1)
    else:
        append(draft, op.CONSTANT, 0, 0).offset = normal(work) if work.fitted else below(work, 3) - 1.0


@inner
def draw_terminal(work: Any, tree: int) -> int:
    choice = below(work, n_terminals(work, tree)) - (work.end_module[tree] - work.first_module[tree])
    return choice if choice >= 0 else work.n_inputs + 1 + work.end_module[tree] + choice


@inner
def grow(work: Any, draft: Any, tree: int, depth: int, is_full: bool, cumulative: Any) -> None:
    """Append a tree by the full or the grow method. `cumulative`, unless it is empty, gives the terminals' chances."""
    leaf_share = 0.0 if is_full else n_terminals(work, tree) / (n_terminals(work, tree) + work.n_functions)
    work.stack[0], pending = 0, 1
    while pending:
        pending -= 1
        level = work.stack[pending]
        if level >= depth or (level and uniform(work) < leaf_share) or draft.length > MAX_NODES - _RESERVE:
            terminal = draw_terminal(work, tree)
            if len(cumulative) and cumulative[tree, -1] > 0:
                terminal, high, point = 0, cumulative.shape[1] - 1, uniform(work) * cumulative[tree, -1]
                while terminal < high:
                    middle = (terminal + high) // 2
                    terminal, high = (terminal, middle) if cumulative[tree, middle] > point else (middle + 1, high)
            append_terminal(work, draft, terminal)
        else:
            function = below(work, work.n_functions)
            append(draft, work.function_ops[function], work.function_arities[function], work.function_indices[function])
            for _ in range(work.function_arities[function]):
                work.stack[pending] = level + 1
                pending += 1


@inner
def append_blank(work: Any, draft: Any, tree: int) -> None:
    """What stands in a tree that is not in use."""
    if tree < work.first_layer:
        append(draft, op.CONSTANT, 0, 0).closed = 1
    else:
        append(draft, op.MODULE, 0, work.first_module[tree]).closed = 1


@inner
def draw_weight(work: Any) -> float:
    return 0.5 * normal(work) if work.fitted else uniform(work)


@inner
def append_neural_leaf(work: Any, draft: Any) -> None:
    append(draft, op.INPUT, 0, below(work, work.n_inputs)).weight = draw_weight(work)


@inner
def grow_neuron(work: Any, draft: Any, depth: int, is_class: bool) -> None:
    """Append a neuron with at most `depth` edges down to any leaf."""
    most = max(work.min_arity, min(work.max_arity, 4))  # MONT's code never draws 5, and its trees are huge even so
    room = min(MAX_NODES - _RESERVE, draft.length + (MAX_NODES - _RESERVE) // work.n_trees)
    work.stack[0], pending = 0, 1
    while pending:
        pending -= 1
        level = work.stack[pending]
        if level and (level >= depth or uniform(work) < _LEAF_SHARE or draft.length + pending > room):
            append_neural_leaf(work, draft)
            continue
        arity = work.min_arity + below(work, most - work.min_arity + 1)
        node = append(draft, work.function_ops[below(work, work.n_functions)], arity, 0)
        node.weight, node.offset = draw_weight(work), draw_weight(work) * work.bias
        if is_class and not level:
            node.weight, node.op = 1.0, op.LINEAR_NEURON if work.fitted else node.op
        if node.op == op.GAUSSIAN_NEURON and not work.fitted:
            node.offset, node.width = -uniform(work), 0.1 + 0.9 * uniform(work)
        for _ in range(arity):
            work.stack[pending] = level + 1
            pending += 1


@kernel
def sample_modular(works: Any, nodes: Any, starts: Any, first: int, last: int, seeds: Any, no_guide: Any) -> None:
    work = works[0]
    for job in range(first, last):
        work.seed, work.child.length = seeds[job], 0
        n_open = 1 + below(work, work.n_trees) if work.gates else work.n_trees
        n_open = 1 + below(work, min(n_open, 4)) if work.gates and work.fitted else n_open
        for tree in range(work.n_trees):
            root, is_open = work.child.length, below(work, work.n_trees - tree) < n_open
            n_open -= is_open
            if is_open or not work.fitted:
                depth = work.init_low + below(work, work.init_high - work.init_low + 1)
                grow(work, work.child, tree, depth, uniform(work) < 0.5, no_guide)
                work.child.nodes[root].closed = not is_open
            else:
                append_blank(work, work.child, tree)
        finish(work, work.child)


@kernel
def sample_neural(works: Any, nodes: Any, starts: Any, first: int, last: int, seeds: Any) -> None:
    work = works[0]
    for job in range(first, last):
        work.seed, work.child.length = seeds[job], 0
        depth = 1 + below(work, work.init_high) if work.fitted else work.init_high
        for _ in range(work.n_trees):
            grow_neuron(work, work.child, depth, True)
        finish(work, work.child)
