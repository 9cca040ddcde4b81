"""Mutation of fitted neural trees: new inputs and neurons are scored on the gradient, and weak ones are removed."""

import math
from typing import Any

from pymoo_trees.kernels.genomes.growth import draw_input, drawable_input
from pymoo_trees.kernels.genomes.variation import draw_position
from pymoo_trees.kernels.papers.neural_variation import parent_of, remove_child
from pymoo_trees.kernels.runtime import linear
from pymoo_trees.kernels.runtime.buffer import append, extend, finish, graft, load, measure_depths, splice, tree_at
from pymoo_trees.kernels.runtime.chance import below, log_uniform, normal, sign, uniform
from pymoo_trees.kernels.runtime.jit import inner, kernel
from pymoo_trees.kernels.runtime.linear import design_column
from pymoo_trees.kernels.runtime.simd import pointer
from pymoo_trees.kernels.runtime.table import input_value, root_weights, target_column
from pymoo_trees.kernels.search.pruning import force, jitter
from pymoo_trees.kernels.solve import likelihood, softmax
from pymoo_trees.kernels.solve.descent import factor_hessian, inverse_column, set_value, value_of
from pymoo_trees.kernels.solve.neural_tuning import decay_of, linearise
from pymoo_trees.kernels.tape.jacobian import find_params, set_pivots, write_derivative
from pymoo_trees.kernels.tape.steps import (
    adjoint_of,
    backward,
    has_room,
    lower,
    lower_range,
    run,
    values_of,
)
from pymoo_trees.trees import nodes as op


@inner
def _prepare(work: Any, label: int) -> None:
    """Make one class's cross-entropy a least-squares problem: its slopes, factored, and then its residual.

    `screening.explained` becomes the part of the residual that the slopes explain.
    """
    table, tape, constants, solver = work.table, work.tape, work.constants, work.solver
    rows, seed, root = softmax.compute_chances(work, 0), pointer(work.classes.root_curvature, 0), tape.root_steps[label]
    first = tape.root_steps[label - 1] + 1 if label else 0
    s, chances = root_weights(table, 0), softmax.chances_of(work.classes, label)
    find_params(work, first, root + 1)
    set_pivots(tape, constants, False)
    for at in range(first, root + 1):
        tape.steps[at].wanted = 1
    likelihood.class_root_curvatures(rows, seed, s, chances)
    backward(table, tape, rows, root, seed)
    size = constants.n_params
    for at in range(size):
        write_derivative(work, rows, design_column(solver, at), at)
    likelihood.class_working_residuals(
        rows, design_column(solver, size), s, chances, target_column(table, 0, 0), float(label)
    )
    linear.clear(solver.hessian, size)
    linear.add_products(solver, rows, solver.hessian, size)
    for at in range(size):
        solver.hessian[at, at] += decay_of(work, at)
    factor_hessian(constants, solver, 1e-9)
    linear.products_of(solver, rows, design_column(solver, size), 0, size)
    for at in range(size):
        work.screening.explained[at] = solver.dots[at]
    linear.solve_lower(solver.factor, size, work.screening.explained)


@inner
def _favoured_input(work: Any) -> int:
    """Inputs that the child reads already are favoured."""
    node = work.child.nodes[below(work.rng, work.child.length)]
    return int(node.index) if node.op == op.INPUT and uniform(work.rng) < 0.6 else draw_input(work.space, work.rng)


@inner
def _draw_neuron(work: Any) -> None:
    """A neuron that bends at a random row."""
    space, rng = work.space, work.rng
    arity = min(max(space.min_arity, 1 + below(rng, 2) + (uniform(rng) < 0.2)), space.max_arity)
    neuron = append(work.subtree, space.function_ops[below(rng, space.n_functions)], arity, 0)
    row = below(rng, work.table.n_rows)
    for _ in range(arity):
        leaf = append(work.subtree, op.INPUT, 0, _favoured_input(work))
        leaf.weight = sign(rng) * log_uniform(rng, 0.6, 2.5)
        if space.bias or neuron.op == op.GAUSSIAN_NEURON:
            neuron.offset -= leaf.weight * (input_value(work.table, int(leaf.index), row) + 0.01)


@inner
def _attach_best(work: Any, position: int) -> None:
    """The class's other weights give up what the new subtree repeats, which `screening.overlap` holds."""
    best, constants = work.best, work.constants
    linear.solve_upper(work.solver.factor, constants.n_params, work.screening.overlap)
    for at in range(constants.n_params):
        set_value(work, at, value_of(work.tape, constants, at) - best.nodes[0].weight * work.screening.overlap[at])
    if splice(work.child, position + 1, position + 1, best, 0, best.length):
        work.child.nodes[position].arity += 1


@inner
def _add_child(work: Any, label: int, n_trials: int, is_leaf: bool) -> None:
    space, table, tape, solver, screening = work.space, work.table, work.tape, work.solver, work.screening
    child, subtree, column, base = work.child, work.subtree, pointer(screening.candidate, 0), tape.n_steps
    _prepare(work, label)
    measure_depths(work.editing, child, child.roots[label])
    size, best_gain, best_position, start = work.constants.n_params, 0.0, -1, below(work.rng, space.n_drawable)
    for trial in range(n_trials):
        position = (
            child.roots[label] if not is_leaf and uniform(work.rng) < 0.8 else draw_position(work.rng, child, label)
        )
        if not child.nodes[position].arity and position > child.roots[label]:
            position = parent_of(child, position)
        if (
            not 0 < child.nodes[position].arity < space.max_arity
            or work.editing.depths[position] + 2 - is_leaf > space.max_depth
        ):
            continue
        subtree.length, tape.n_steps, tape.height, total = 0, base, 0, tape.step_of[position] - 1
        if is_leaf:
            index = (
                drawable_input(space, work.rng, (start + trial) % space.n_drawable)
                if space.n_drawable <= n_trials
                else _favoured_input(work)
            )
            append(subtree, op.INPUT, 0, index)
        else:
            _draw_neuron(work)
        for at in range(subtree.length):
            screening.saved_steps[at] = tape.step_of[at]
        lower_range(space, tape, subtree, 0, subtree.length, 0)
        for at in range(subtree.length):
            tape.step_of[at] = screening.saved_steps[at]
        run(table, tape, 0, base, tape.n_steps)
        linear.shifted(table.n_rows, column, adjoint_of(tape, total), values_of(tape, tape.n_steps - 1), 0.0)
        linear.products_of(solver, table.n_rows, column, 0, size + 1)
        linear.solve_lower(solver.factor, size, solver.dots)
        novelty, pull = linear.dot(table.n_rows, column, column) + work.search.weight_decay, solver.dots[size]
        for j in range(size):
            novelty -= solver.dots[j] * solver.dots[j]
            pull -= solver.dots[j] * screening.explained[j]
        gain = pull * pull / novelty * log_uniform(work.rng, 1.0, 2.0)
        if gain > best_gain:
            best_gain, best_position, work.best.length = gain, position, 0
            most = 1.5 if position == child.roots[label] else 0.4  # the quadratic model holds only so far
            extend(work.best, subtree, 0).weight = max(-most, min(0.6 * pull / novelty, most))
            for j in range(size):
                screening.overlap[j] = solver.dots[j]
    if best_position >= 0:
        _attach_best(work, best_position)


@inner
def _remove_weakest(work: Any) -> None:
    tape, constants = work.tape, work.constants
    find_params(work, 0, tape.n_steps)
    linearise(work)
    factor_hessian(constants, work.solver, 1e-9)
    child, weakest, least = work.child, -1, math.inf
    for at in range(constants.n_params):
        position = tape.steps[constants.params[at].step].weight_node
        is_edge = constants.params[at].is_weight and position != child.roots[tree_at(child, position)]
        if is_edge and child.nodes[parent_of(child, position)].arity > work.space.min_arity:
            cost = (
                jitter(work.rng)
                * value_of(tape, constants, at) ** 2
                / inverse_column(work.solver, constants.n_params, at)
            )
            if cost < least:
                weakest, least = at, cost
    if weakest >= 0:
        force(work, weakest, 0.0)
        remove_child(work.space, child, tape.steps[constants.params[weakest].step].weight_node)


@inner
def _bend_or_straighten(work: Any, label: int) -> None:
    """Put a neuron above a leaf, or the first child of a neuron in its place."""
    space, rng, subtree = work.space, work.rng, work.subtree
    child, position = work.child, draw_position(rng, work.child, label)
    node, subtree.length = child.nodes[position], 0
    if not node.arity:
        neuron = append(subtree, space.function_ops[below(rng, space.n_functions)], 1, 0)
        neuron.weight = 1.3 * node.weight
        neuron.offset = space.bias * 0.5 * normal(rng) - (neuron.op == op.GAUSSIAN_NEURON)
        extend(subtree, child, position).weight = 0.9
    elif position > child.roots[label]:
        extend(subtree, child, position + 1).weight *= 0.5 * node.weight
    if subtree.length:
        graft(child, position, subtree, 0)


@kernel
def mutate_screened_neural(
    works: Any, nodes: Any, starts: Any, first: int, last: int, seeds: Any, n_trials: int
) -> None:
    work = works[0]
    search, rng, child = work.search, work.rng, work.child
    for job in range(first, last):
        rng.seed = seeds[job]
        load(work, child, nodes, starts, job)
        grows = uniform(rng) < search.growth_share
        most_edits = 2 + child.length * (search.most_growth if grows else search.most_pruning)
        for _ in range(int(log_uniform(rng, 1.0, most_edits))):
            if (
                lower(work, True)
                and has_room(work.tape, 64)
                and work.tape.n_outputs == work.table.n_classes
                and not work.output.misfit
            ):
                choice, label = uniform(rng), below(rng, work.table.n_classes)
                if not grows:
                    _remove_weakest(work)
                elif choice < search.bend_share:
                    _bend_or_straighten(work, label)
                else:
                    _add_child(work, label, n_trials, choice >= search.bend_share + search.neuron_share)
        finish(work.output, child)
