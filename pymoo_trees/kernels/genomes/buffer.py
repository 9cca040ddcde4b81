"""Editing a genome in place."""

from typing import Any

from numba import types
from numba.core import cgutils

from pymoo_trees.kernels.runtime.jit import inner, intrinsic
from pymoo_trees.trees.nodes import MAX_NODES, MAX_TREES, MODULE, NODE


@intrinsic
def move(_: Any, target: Any, to: Any, source: Any, start: Any, count: Any) -> Any:
    """Copy nodes. The two ranges may overlap."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def place(at: int) -> Any:
            array = context.make_array(signature.args[at])(context, builder, arguments[at])
            return builder.gep(array.data, [arguments[at + 1]])

        cgutils.raw_memmove(builder, place(0), place(2), arguments[4], NODE.itemsize)
        return context.get_dummy_value()

    return types.void(target, types.int64, source, types.int64, types.int64), generate


@inner
def subtree_end(draft: Any, start: int) -> int:
    pending = 1
    while pending:
        pending += draft.nodes[start].arity - 1
        start += 1
    return start


@inner
def load(work: Any, draft: Any, nodes: Any, starts: Any, job: int) -> None:
    """Take up one genome of a packed batch."""
    draft.length = starts[job + 1] - starts[job]
    move(draft.nodes, 0, nodes, starts[job], draft.length)
    count = 0
    while draft.roots[count] < draft.length and count < MAX_TREES:
        draft.roots[count + 1] = subtree_end(draft, draft.roots[count])
        count += 1
    draft.n_trees = work.n_trees
    if count != work.n_trees or draft.roots[count] != draft.length:
        work.misfit = 1  # the caller raises; until then, the kernel needs something harmless
        draft.length = 0
        for tree in range(work.n_trees):
            append(draft, 0, 0, 0)
            draft.roots[tree + 1] = draft.length


@inner
def finish(work: Any, draft: Any) -> None:
    """Hand a genome back."""
    start = work.ends[work.n_finished]
    move(work.finished, start, draft.nodes, 0, draft.length)
    work.n_finished += 1
    work.ends[work.n_finished] = start + draft.length


@inner
def finish_if(work: Any, has_changed: bool) -> None:
    """Hand the child back, or else nothing, which stands for the genome whose index is the job's."""
    work.child.length *= has_changed
    finish(work, work.child)


@inner
def append(draft: Any, op: int, arity: int, index: int) -> Any:
    node = draft.nodes[draft.length]
    draft.length += 1
    node.op, node.closed, node.arity, node.index = op, 0, arity, index
    node.weight, node.offset, node.width = 1.0, 0.0, 1.0
    return node


@inner
def extend(draft: Any, source: Any, start: int) -> Any:
    """Append a subtree of another draft, and return its root."""
    count = subtree_end(source, start) - start
    move(draft.nodes, draft.length, source.nodes, start, count)
    root = draft.nodes[draft.length]
    root.closed = 0
    draft.length += count
    return root


@inner
def splice(draft: Any, start: int, end: int, source: Any, first: int, last: int) -> bool:
    """Put a range of another draft's nodes in place of a range within one tree, if there is room. Gates stay."""
    growth = (last - first) - (end - start)
    if draft.length + growth > MAX_NODES:
        return False
    closed = draft.nodes[start].closed if end > start else 0
    if growth:
        move(draft.nodes, end + growth, draft.nodes, end, draft.length - end)
        draft.length += growth
        for tree in range(1, draft.n_trees + 1):
            draft.roots[tree] += growth * (draft.roots[tree] >= end)
    if last > first:
        move(draft.nodes, start, source.nodes, first, last - first)
        draft.nodes[start].closed = closed
    return True


@inner
def graft(draft: Any, position: int, source: Any, start: int) -> bool:
    """Put a subtree of another draft in place of the subtree at this position."""
    return splice(draft, position, subtree_end(draft, position), source, start, subtree_end(source, start))


@inner
def exchange(work: Any, first: int, second: int) -> None:
    """Swap a subtree of the child with one of the mate."""
    work.piece.length = 0
    extend(work.piece, work.child, first)
    graft(work.child, first, work.mate, second)
    graft(work.mate, second, work.piece, 0)


@inner
def copy_tree(draft: Any, tree: int, source: Any, source_tree: int) -> None:
    """Take a whole tree, with its gate."""
    root = source.roots[source_tree]
    if graft(draft, draft.roots[tree], source, root):
        draft.nodes[draft.roots[tree]].closed = source.nodes[root].closed


@inner
def tree_at(draft: Any, position: int) -> int:
    tree = 0
    while draft.roots[tree + 1] <= position:
        tree += 1
    return tree


@inner
def measure_depths(work: Any, draft: Any, start: int) -> int:
    """Fill `work.depths` for the subtree that starts here, and return the largest."""
    work.stack[0], pending, deepest = 0, 1, 0
    while pending:
        pending -= 1
        depth = work.depths[start] = work.stack[pending]
        deepest = max(deepest, depth)
        for _ in range(draft.nodes[start].arity):
            work.stack[pending] = depth + 1
            pending += 1
        start += 1
    return deepest


@inner
def mark_live(work: Any) -> None:
    """List the child's open trees as outputs, and flag the trees that they reach."""
    child = work.child
    work.n_outputs = 0
    for tree in range(child.n_trees):
        work.is_read[tree] = 0
        if not child.nodes[child.roots[tree]].closed:
            work.outputs[work.n_outputs] = tree
            work.n_outputs += 1
    for tree in range(child.n_trees - 1, -1, -1):
        work.live[tree] = work.is_read[tree] or not child.nodes[child.roots[tree]].closed
        if work.live[tree]:
            for at in range(child.roots[tree], child.roots[tree + 1]):
                if child.nodes[at].op == MODULE and 0 <= child.nodes[at].index < tree:
                    work.is_read[child.nodes[at].index] = 1
