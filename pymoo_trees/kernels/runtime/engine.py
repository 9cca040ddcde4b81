"""Runs a kernel over many genomes, in one thread or several."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from pymoo_trees.errors import InputError
from pymoo_trees.kernels.runtime.callbacks import PythonCalls
from pymoo_trees.kernels.runtime.table import Table, padded
from pymoo_trees.kernels.runtime.workspace import BLOCK, JOBS, SAFE_JOBS, WORK, aligned_zeros
from pymoo_trees.trees.genome import Genome, nodes_of, pack, unpack
from pymoo_trees.trees.modular import ModularTrees
from pymoo_trees.trees.neural import NeuralTrees
from pymoo_trees.trees.nodes import CODES, FUNCTION_ARITIES, FUNCTIONS, MAX_NODES, PRIMITIVE
from pymoo_trees.trees.primitive import Primitive

Space = ModularTrees | NeuralTrees

_ROWS_A_CALL = 2**18  # summed over its jobs; Ctrl-C waits for a call to end
_PARTS_WITH = {name: [part] for part in ("space", "table", "loss", "search") for name in WORK[part].names or ()}
_PARTS_WITH["stride"] = ["tape", "solver", "classes"]


class Engine:
    """A kernel is called as ``kernel(works, nodes, starts, first, last, *arguments)`` and does the jobs first to last.

    `settings` are fields of the workspace's parts. Kernels see only `rows` of the table.
    """

    def __init__(self, space: Space, n_inputs: int, n_trees: int, n_threads: int = 1) -> None:
        self.space, self.n_trees, self.n_threads = space, n_trees, n_threads
        self.settings: dict[str, Any] = {"n_inputs": n_inputs, "n_trees": n_trees}
        self.table: Table | None = None
        self.rows = range(0)
        self._extra_ops: list[int] = []
        self._groups = [range(index, index + 1) for index in range(n_inputs)]
        self._outer: Genome | None = None
        self._arguments: Sequence[Sequence[range]] = ()
        self._works: list[np.ndarray] = []
        self._callbacks: list[PythonCalls] = []  # of the workspaces, in order
        self._pool: ThreadPoolExecutor | None = None

    def configure(self, **settings: Any) -> None:
        self.settings.update(settings)
        for work in self._works:
            _assign(work, settings)

    def allow(self, ops: Iterable[int]) -> None:
        """Let genomes keep these functions, though no operator draws them. Call it before any kernel runs."""
        self._extra_ops = list(ops)

    def draw_from(self, inputs: Iterable[int | range]) -> None:
        """Make every random draw of an input one of these. A range, such as a category's levels, counts as one."""
        self._groups, self._works = [each if isinstance(each, range) else range(each, each + 1) for each in inputs], []

    def fix_outer_tree(self, outer: Genome, arguments: Sequence[Sequence[range]]) -> None:
        """Make this the last tree of every genome. The first trees are searched, each over its own `arguments`."""
        self._outer, self._arguments, self._works = outer, arguments, []

    def use_rows(self, rows: range) -> None:
        self.rows = rows
        n_rows = padded(len(rows))
        self.configure(first_row=rows.start, n_rows=n_rows, stride=min(n_rows, BLOCK) + 8)

    def run(
        self, kernel: Callable[..., None], genomes: Sequence[Genome], n_jobs: int, *arguments: Any, shared: bool = True
    ) -> list[Genome]:
        """The genomes that the jobs finish, in order. Unless `shared`, the work is too light for threads."""
        nodes, starts = pack(genomes)
        if starts[-1] > MAX_NODES and np.diff(starts).max() > MAX_NODES:
            raise InputError(f"A genome has more than {MAX_NODES} nodes.")
        n_threads = min(self.n_threads, n_jobs) if shared else 1
        while len(self._works) < max(n_threads, 1):
            self._works.append(self._new_work())
        most = min(max(_ROWS_A_CALL // max(len(self.rows), 1), SAFE_JOBS), JOBS)
        chunks = list(_chunks(n_jobs, n_threads, most))
        pending = enumerate(chunks)
        outputs = [works[0]["output"] for works in self._works]
        finished: list[list[Genome]] = [[] for _ in chunks]

        def call(thread: int, first: int, last: int) -> list[Genome]:
            works, output = self._works[thread], outputs[thread]
            output["n_finished"] = output["misfit"] = output["overflowed"] = 0
            with np.errstate(all="ignore"):  # for users' callables
                kernel(works, nodes, starts, first, last, *arguments)
            self._callbacks[thread].raise_failure()
            if output["misfit"]:
                raise InputError(f"Every genome of this problem must have {self.n_trees} trees.")
            count = 0 if output["overflowed"] else output["n_finished"]
            return unpack(output["finished"], output["ends"][: count + 1], genomes[first:last]) if count else []

        def drain(thread: int) -> None:
            for at, (first, last) in pending:
                finished[at] = call(thread, first, last)
                for start in range(first, last, SAFE_JOBS) if outputs[thread]["overflowed"] else ():
                    finished[at] += call(thread, start, min(start + SAFE_JOBS, last))

        if n_threads > 1 and self._pool is None:
            self._pool = ThreadPoolExecutor(self.n_threads - 1)
        others = [self._pool.submit(drain, thread) for thread in range(1, n_threads)] if self._pool else []
        try:
            drain(0)
        finally:
            for _ in pending:  # after Ctrl-C, the other threads take nothing new
                pass
            for other in others:
                other.result()
        return [genome for chunk in finished for genome in chunk]

    def vary(
        self,
        kernel: Callable[..., None],
        genomes: Sequence[Genome],
        n_jobs: int,
        random_state: np.random.Generator,
        *arguments: Any,
        shared: bool = False,
    ) -> list[Genome]:
        """`run`, with a seed for each job as the first argument."""
        return self.run(
            kernel, genomes, n_jobs, random_state.bit_generator.random_raw(n_jobs), *arguments, shared=shared
        )

    def _new_work(self) -> np.ndarray:
        works = aligned_zeros(WORK.itemsize).view(WORK)
        space = works[0]["space"]
        (_describe_modular if isinstance(self.space, ModularTrees) else _describe_neural)(space, self.space)
        space["allowed"][self._extra_ops] = 1
        self._describe_draws(works[0])
        self._callbacks[len(self._works) :] = [PythonCalls(works[0]["tape"], self.space.primitives)]
        probe = np.random.default_rng(0).uniform(1, 2, WORK["table"]["probe"].shape)
        _assign(works, {"ones": 1.0, "probe": probe, **(self.table.settings() if self.table else {}), **self.settings})
        return works

    def _describe_draws(self, work: Any) -> None:
        space, groups = work["space"], list(self._groups)
        space["n_drawable"] = space["end_drawable"] = len(groups)
        for tree, own in enumerate(self._arguments):
            space["first_drawable"][tree], space["end_drawable"][tree] = len(groups), len(groups) + len(own)
            space["end_module"][tree] = 0
            groups += own
        if not self._works:  # all threads share it
            self._drawable = np.array([(group.start, len(group)) for group in groups], float)
        space["drawable"], space["n_unknowns"] = self._drawable.ctypes.data, len(self._arguments)
        if self._outer is not None:
            nodes = nodes_of(self._outer)
            work["outer"]["nodes"][: len(nodes)], work["outer"]["length"] = nodes, len(nodes)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_works": [], "_callbacks": [], "_pool": None}  # they hold addresses and threads


def _assign(works: np.ndarray, settings: Mapping[str, Any]) -> None:
    for name, value in settings.items():
        for part in _PARTS_WITH[name]:
            works[part][name] = value


def _chunks(n_jobs: int, n_threads: int, most: int) -> Iterator[tuple[int, int]]:
    """With threads, chunks shrink towards the end, so that none is left waiting."""
    first = 0
    while first < n_jobs:
        size = min(most, n_jobs - first if n_threads == 1 else max(1, (n_jobs - first) // (n_threads + 1)))
        yield first, first + size
        first += size


def _list_functions(record: Any, functions: Sequence[tuple[int, int, int]]) -> None:
    record["n_functions"] = len(functions)
    for at, (op, index, arity) in enumerate(functions):
        record["function_ops"][at], record["function_indices"][at], record["function_arities"][at] = op, index, arity
        record["allowed"][op] = 1
    truths = [at for at, (op, _, _) in enumerate(functions) if op in FUNCTIONS and FUNCTIONS[op].gives_truth]
    comparisons = [at for at in truths if FUNCTIONS[functions[at][0]].is_comparison]
    record["truth_functions"][: len(truths)] = sorted(truths, key=lambda at: at not in comparisons)
    record["n_truth_functions"], record["n_comparisons"] = len(truths), len(comparisons)


def _describe_modular(record: Any, space: Any) -> None:
    functions = [
        (PRIMITIVE, space.primitives.index(f), f.arity)
        if isinstance(f, Primitive)
        else (CODES[f], 0, FUNCTION_ARITIES[f])
        for f in space.functions
    ]
    _list_functions(record, functions)
    for index, primitive in enumerate(space.primitives):
        body = nodes_of(Genome([primitive.body] if primitive.body else []))
        record["bodies"][index, : len(body)] = body
        record["body_sizes"][index], record["body_arities"][index] = len(body), primitive.arity
    for tree in range(space.n_trees):
        record["first_module"][tree], record["end_module"][tree] = space.modules(tree).start, space.modules(tree).stop
    record["init_low"], record["init_high"] = (min(depth, space.max_depth) for depth in space.init_depth)
    record["max_depth"], record["first_layer"] = space.max_depth, space.layer or space.n_trees
    record["gates"], record["fitted"] = space.gates, space.fit_constants


def _describe_neural(record: Any, space: Any) -> None:
    _list_functions(record, [(CODES[f"{name}_neuron"], 0, 0) for name in space.activations])
    record["min_arity"], record["max_arity"], record["max_depth"] = space.min_arity, space.max_arity, space.max_depth
    record["init_high"] = min(space.init_depth, space.max_depth)
    record["neural"], record["fitted"], record["bias"] = 1, space.fit_weights, space.bias
