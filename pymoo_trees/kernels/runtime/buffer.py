"""Editing a genome in place."""

from typing import Any

from llvmlite import ir

from pymoo_trees.kernels.runtime.jit import generated, inner
from pymoo_trees.trees.nodes import CONDITIONS, MAX_NODES, MAX_TREES, MODULE, NODE


@generated()
def move(builder: ir.IRBuilder, target: Any, to: Any, source: Any, start: Any, count: Any) -> None:
    """Copy nodes. The two ranges may overlap."""
    places = builder.gep(target, [to]), builder.gep(source, [start])
    operands = [builder.bitcast(place, ir.IntType(8).as_pointer()) for place in places]
    operands.append(builder.mul(count, count.type(NODE.itemsize)))
    memmove = builder.module.declare_intrinsic("llvm.memmove", [operand.type for operand in operands])
    builder.call(memmove, [*operands, ir.IntType(1)(0)])


@inner
def subtree_end(buffer: Any, start: int) -> int:
    pending = 1
    while pending:
        pending += buffer.nodes[start].arity - 1
        start += 1
    return start


@inner
def load(work: Any, buffer: Any, nodes: Any, starts: Any, job: int) -> None:
    """Take up one genome of a packed batch."""
    buffer.length = starts[job + 1] - starts[job]
    move(buffer.nodes, 0, nodes, starts[job], buffer.length)
    count = 0
    while buffer.roots[count] < buffer.length and count < MAX_TREES:
        buffer.roots[count + 1] = subtree_end(buffer, buffer.roots[count])
        count += 1
    buffer.n_trees = work.space.n_trees
    if count != work.space.n_trees or buffer.roots[count] != buffer.length:
        work.output.misfit = 1  # the caller raises; until then, the kernel needs something harmless
        buffer.length = 0
        for tree in range(work.space.n_trees):
            append(buffer, 0, 0, 0)
            buffer.roots[tree + 1] = buffer.length


@inner
def copy_genome(buffer: Any, source: Any) -> None:
    move(buffer.nodes, 0, source.nodes, 0, source.length)
    buffer.length, buffer.n_trees = source.length, source.n_trees
    for tree in range(source.n_trees + 1):
        buffer.roots[tree] = source.roots[tree]


@inner
def finish(output: Any, buffer: Any) -> None:
    """Hand a genome back."""
    start = output.ends[output.n_finished]
    if start + buffer.length > len(output.finished):
        output.overflowed = 1  # the caller tries again, with fewer jobs
        return
    move(output.finished, start, buffer.nodes, 0, buffer.length)
    output.n_finished += 1
    output.ends[output.n_finished] = start + buffer.length


@inner
def finish_if(child: Any, output: Any, has_changed: bool) -> None:
    """Hand the child back, or else nothing, which stands for the genome whose index is the job's."""
    child.length *= has_changed
    finish(output, child)


@inner
def append(buffer: Any, op: int, arity: int, index: int) -> Any:
    node = buffer.nodes[buffer.length]
    buffer.length += 1
    node.op, node.closed, node.arity, node.index = op, 0, arity, index
    node.weight, node.offset, node.width = 1.0, 0.0, 1.0
    return node


@inner
def extend(buffer: Any, source: Any, start: int) -> Any:
    """Append a subtree of another buffer, and return its root."""
    count = subtree_end(source, start) - start
    move(buffer.nodes, buffer.length, source.nodes, start, count)
    root = buffer.nodes[buffer.length]
    root.closed = 0
    buffer.length += count
    return root


@inner
def splice(buffer: Any, start: int, end: int, source: Any, first: int, last: int) -> bool:
    """Put a range of another buffer's nodes in place of a range within one tree, if there is room. Gates stay."""
    growth = (last - first) - (end - start)
    if buffer.length + growth > MAX_NODES:
        return False
    closed = buffer.nodes[start].closed if end > start else 0
    if growth:
        move(buffer.nodes, end + growth, buffer.nodes, end, buffer.length - end)
        buffer.length += growth
        for tree in range(1, buffer.n_trees + 1):
            buffer.roots[tree] += growth * (buffer.roots[tree] >= end)
    if last > first:
        move(buffer.nodes, start, source.nodes, first, last - first)
        buffer.nodes[start].closed = closed
    return True


@inner
def graft(buffer: Any, position: int, source: Any, start: int) -> bool:
    """Put a subtree of another buffer in place of the subtree at this position."""
    return splice(buffer, position, subtree_end(buffer, position), source, start, subtree_end(source, start))


@inner
def exchange(work: Any, first: int, second: int) -> None:
    """Swap a subtree of the child with one of the mate."""
    work.subtree.length = 0
    extend(work.subtree, work.child, first)
    graft(work.child, first, work.mate, second)
    graft(work.mate, second, work.subtree, 0)


@inner
def copy_tree(buffer: Any, tree: int, source: Any, source_tree: int) -> None:
    """Take a whole tree, with its gate."""
    root = source.roots[source_tree]
    if graft(buffer, buffer.roots[tree], source, root):
        buffer.nodes[buffer.roots[tree]].closed = source.nodes[root].closed


@inner
def tree_at(buffer: Any, position: int) -> int:
    tree = 0
    while buffer.roots[tree + 1] <= position:
        tree += 1
    return tree


@inner
def is_condition(buffer: Any, root: int, position: int) -> bool:
    """Whether the node above this position reads it as true or false."""
    place = 0
    for at in range(position - 1, root - 1, -1):
        if buffer.nodes[at].arity > place:
            return CONDITIONS[buffer.nodes[at].op] >> place & 1 > 0
        place += 1 - buffer.nodes[at].arity
    return False


@inner
def measure_depths(editing: Any, buffer: Any, start: int) -> int:
    """Fill `editing.depths` for the subtree that starts here, and return the largest."""
    editing.open_depths[0], pending, deepest = 0, 1, 0
    while pending:
        pending -= 1
        depth = editing.depths[start] = editing.open_depths[pending]
        deepest = max(deepest, depth)
        for _ in range(buffer.nodes[start].arity):
            editing.open_depths[pending] = depth + 1
            pending += 1
        start += 1
    return deepest


@inner
def mark_live(child: Any, tape: Any) -> None:
    """List the child's open trees as outputs, and flag the trees that they reach."""
    tape.n_outputs = 0
    for tree in range(child.n_trees):
        tape.is_read[tree] = 0
        if not child.nodes[child.roots[tree]].closed:
            tape.outputs[tape.n_outputs] = tree
            tape.n_outputs += 1
    for tree in range(child.n_trees - 1, -1, -1):
        tape.live[tree] = tape.is_read[tree] or not child.nodes[child.roots[tree]].closed
        if tape.live[tree]:
            for at in range(child.roots[tree], child.roots[tree + 1]):
                if child.nodes[at].op == MODULE and 0 <= child.nodes[at].index < tree:
                    tape.is_read[child.nodes[at].index] = 1
