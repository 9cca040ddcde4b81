"""Mutation of fitted neural trees: new inputs and neurons are scored on the gradient, and weak ones are removed."""

import math
from typing import Any

from pymoo_trees.kernels.genomes.buffer import append, extend, finish, graft, load, measure_depths, splice, tree_at
from pymoo_trees.kernels.genomes.variation import draw_position
from pymoo_trees.kernels.papers.neural_variation import parent_of, remove_child
from pymoo_trees.kernels.runtime.chance import below, log_uniform, normal, sign, uniform
from pymoo_trees.kernels.runtime.jit import inner, kernel
from pymoo_trees.kernels.runtime.simd import pointer, rowwise
from pymoo_trees.kernels.search.pruning import force, jitter
from pymoo_trees.kernels.solve import linear, softmax
from pymoo_trees.kernels.solve.descent import factor_hessian, inverse_column, set_value, value_of
from pymoo_trees.kernels.solve.linear import design_column
from pymoo_trees.kernels.solve.neural_tuning import decay_of, linearise
from pymoo_trees.kernels.tape.slopes import find_params, set_pivots, write_slope
from pymoo_trees.kernels.tape.steps import (
    adjoint_of,
    backward,
    has_room,
    lower,
    lower_range,
    root_weights,
    run,
    table_column,
    values_of,
)
from pymoo_trees.trees import nodes as op

_GROWS = 0.7  # the share of the mutations that add nodes; the rest remove them
_MOST_GROWTH, _MOST_PRUNING = 0.25, 0.075  # edits for each of the parent's nodes
_BEND, _NEURON = 0.1, 0.25  # shares of the edits that grow; the rest add an input
_root_curvature = rowwise(lambda s, chance: s * (chance * (1.0 - chance) + 1e-9).call("sqrt"))
_working_residual = rowwise(
    lambda s, chance, labels, label: (
        s * (softmax.is_label(labels, label) - chance) / (chance * (1.0 - chance) + 1e-9).call("sqrt")
    )
)


@inner
def _prepare(work: Any, label: int) -> None:
    """Make one class's cross-entropy a least-squares problem: its slopes, factored, and then its residual.

    `work.change` becomes the part of the residual that the slopes explain.
    """
    rows, seed, root = softmax.compute_chances(work, 0), pointer(work.residual, 0), work.root_steps[label]
    first = work.root_steps[label - 1] + 1 if label else 0
    s, chances = root_weights(work, 0), softmax.chances_of(work, label)
    find_params(work, first, root + 1)
    set_pivots(work, False)
    for at in range(first, root + 1):
        work.steps[at].wanted = 1
    _root_curvature(rows, seed, s, chances)
    backward(work, rows, root, seed)
    size = work.n_params
    for at in range(size):
        write_slope(work, rows, design_column(work, at), at)
    _working_residual(rows, design_column(work, size), s, chances, table_column(work, work.n_inputs, 0), float(label))
    linear.clear(work.hessian, size)
    linear.add_products(work, rows, work.hessian, size)
    for at in range(size):
        work.hessian[at, at] += decay_of(work, at)
    factor_hessian(work, 1e-9)
    linear.products_of(work, rows, design_column(work, size), 0, size)
    for at in range(size):
        work.change[at] = work.dots[at]
    linear.solve_lower(work.factor, size, work.change)


@inner
def _draw_input(work: Any) -> int:
    """Inputs that the child reads already are favoured."""
    node = work.child.nodes[below(work, work.child.length)]
    return int(node.index) if node.op == op.INPUT and uniform(work) < 0.6 else below(work, work.n_inputs)


@inner
def _draw_neuron(work: Any) -> None:
    """A neuron that bends at a random row."""
    arity = min(max(work.min_arity, 1 + below(work, 2) + (uniform(work) < 0.2)), work.max_arity)
    neuron = append(work.piece, work.function_ops[below(work, work.n_functions)], arity, 0)
    row = below(work, work.n_rows)
    for _ in range(arity):
        leaf = append(work.piece, op.INPUT, 0, _draw_input(work))
        leaf.weight = sign(work) * log_uniform(work, 0.6, 2.5)
        if work.bias or neuron.op == op.GAUSSIAN_NEURON:
            neuron.offset -= leaf.weight * (table_column(work, int(leaf.index), 0)[row] + 0.01)


@inner
def _attach_best(work: Any, position: int) -> None:
    """The class's other weights give up what the new piece repeats, which `work.gradient` holds."""
    linear.solve_upper(work.factor, work.n_params, work.gradient)
    for at in range(work.n_params):
        set_value(work, at, value_of(work, at) - work.best.nodes[0].weight * work.gradient[at])
    if splice(work.child, position + 1, position + 1, work.best, 0, work.best.length):
        work.child.nodes[position].arity += 1


@inner
def _add_child(work: Any, label: int, n_trials: int, is_leaf: bool) -> None:
    child, piece, column, base = work.child, work.piece, pointer(work.spare, 0), work.n_steps
    _prepare(work, label)
    measure_depths(work, child, child.roots[label])
    size, best_gain, best_position, start = work.n_params, 0.0, -1, below(work, work.n_inputs)
    for trial in range(n_trials):
        position = child.roots[label] if not is_leaf and uniform(work) < 0.8 else draw_position(work, child, label)
        if not child.nodes[position].arity and position > child.roots[label]:
            position = parent_of(child, position)
        if not 0 < child.nodes[position].arity < work.max_arity or work.depths[position] + 2 - is_leaf > work.max_depth:
            continue
        piece.length, work.n_steps, work.height, total = 0, base, 0, work.step_of[position] - 1
        if is_leaf:
            index = (start + trial) % work.n_inputs if work.n_inputs <= n_trials else _draw_input(work)
            append(piece, op.INPUT, 0, index)
        else:
            _draw_neuron(work)
        for at in range(piece.length):
            work.twins[at] = work.step_of[at]
        lower_range(work, piece, 0, piece.length, 0)
        for at in range(piece.length):
            work.step_of[at] = work.twins[at]
        run(work, 0, base, work.n_steps)
        linear.shifted(work.n_rows, column, adjoint_of(work, total), values_of(work, work.n_steps - 1), 0.0)
        linear.products_of(work, work.n_rows, column, 0, size + 1)
        linear.solve_lower(work.factor, size, work.dots)
        novelty, pull = linear.dot(work.n_rows, column, column) + work.decay, work.dots[size]
        for j in range(size):
            novelty -= work.dots[j] * work.dots[j]
            pull -= work.dots[j] * work.change[j]
        gain = pull * pull / novelty * log_uniform(work, 1.0, 2.0)
        if gain > best_gain:
            best_gain, best_position, work.best.length = gain, position, 0
            most = 1.5 if position == child.roots[label] else 0.4  # the quadratic model holds only so far
            extend(work.best, piece, 0).weight = max(-most, min(0.6 * pull / novelty, most))
            for j in range(size):
                work.gradient[j] = work.dots[j]
    if best_position >= 0:
        _attach_best(work, best_position)


@inner
def _remove_weakest(work: Any) -> None:
    find_params(work, 0, work.n_steps)
    linearise(work)
    factor_hessian(work, 1e-9)
    child, weakest, least = work.child, -1, math.inf
    for at in range(work.n_params):
        position = work.steps[work.params[at].step].weight_node
        is_edge = work.params[at].is_weight and position != child.roots[tree_at(child, position)]
        if is_edge and child.nodes[parent_of(child, position)].arity > work.min_arity:
            cost = jitter(work) * value_of(work, at) ** 2 / inverse_column(work, work.n_params, at)
            if cost < least:
                weakest, least = at, cost
    if weakest >= 0:
        force(work, weakest, 0.0)
        remove_child(work, child, work.steps[work.params[weakest].step].weight_node)


@inner
def _bend_or_straighten(work: Any, label: int) -> None:
    """Put a neuron above a leaf, or the first child of a neuron in its place."""
    child, position = work.child, draw_position(work, work.child, label)
    node, work.piece.length = child.nodes[position], 0
    if not node.arity:
        neuron = append(work.piece, work.function_ops[below(work, work.n_functions)], 1, 0)
        neuron.weight = 1.3 * node.weight
        neuron.offset = work.bias * 0.5 * normal(work) - (neuron.op == op.GAUSSIAN_NEURON)
        extend(work.piece, child, position).weight = 0.9
    elif position > child.roots[label]:
        extend(work.piece, child, position + 1).weight *= 0.5 * node.weight
    if work.piece.length:
        graft(child, position, work.piece, 0)


@kernel
def mutate_screened_neural(
    works: Any, nodes: Any, starts: Any, first: int, last: int, seeds: Any, n_trials: int
) -> None:
    work = works[0]
    for job in range(first, last):
        work.seed = seeds[job]
        load(work, work.child, nodes, starts, job)
        grows = uniform(work) < _GROWS
        most_edits = 2 + work.child.length * (_MOST_GROWTH if grows else _MOST_PRUNING)
        for _ in range(int(log_uniform(work, 1.0, most_edits))):
            if lower(work, True) and has_room(work, 64) and work.n_outputs == work.n_classes and not work.misfit:
                choice, label = uniform(work), below(work, work.n_classes)
                if not grows:
                    _remove_weakest(work)
                elif choice < _BEND:
                    _bend_or_straighten(work, label)
                else:
                    _add_child(work, label, n_trials, choice >= _BEND + _NEURON)
        finish(work, work.child)
