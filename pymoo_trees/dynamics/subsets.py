"""Which few of many columns explain a target: a best-first search that adds, drops and swaps columns."""

from __future__ import annotations

import heapq
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from pymoo_trees.statistics import coding

_DIGITS = 3.5  # nats; about what a coefficient will cost
_OFFERS = 6  # neighbours of a subset that are queued, for each kind of move
_RIDGE = 1e-13


class Subset(NamedTuple):
    length: float
    columns: tuple[int, ...]
    coefficients: np.ndarray


def best_subsets(
    columns: np.ndarray,
    target: np.ndarray,
    costs: np.ndarray,
    nats: Callable[[Any], Any],
    seeds: Iterable[Iterable[int]],
    largest: int,
    n_turns: int,
) -> list[Subset]:
    """The subsets that were visited, shortest description first. `nats` is the cost of a sum of squared residuals.

    In each turn, the most promising subset of each size is visited, so that a good one need not have good parts.
    """
    norms = np.maximum(np.linalg.norm(columns, axis=0), 1e-300)
    columns = columns / norms
    gram, links, total = columns.T @ columns + _RIDGE * np.eye(len(norms)), target @ columns, target @ target
    queues: list[list[tuple[float, tuple[int, ...]]]] = [[] for _ in range(largest + 1)]
    found: dict[tuple[int, ...], Subset] = {}

    def offer(length: float, chosen: Iterable[int]) -> None:
        if len(key := tuple(sorted(chosen))) <= largest and key not in found:
            heapq.heappush(queues[len(key)], (length, key))

    def visit(key: tuple[int, ...]) -> tuple[int, ...]:
        """Gives the best subset with one column fewer."""
        chosen = np.array(key, int)
        rows = gram[chosen]
        inverse = np.linalg.inv(rows[:, chosen])
        weights, shares, own = inverse @ links[chosen], inverse @ rows, inverse.diagonal()
        left, cost = max(total - weights @ links[chosen], 1e-14 * total, 1e-300), costs[chosen].sum()
        length = cost + nats(left) + coding.digits(weights**2 * len(target) / left)
        found[key] = Subset(float(length), key, weights / norms[chosen])
        # Row 0 is for adding a column, and each other row for putting it in the place of a chosen one.
        pulls, rooms = links - weights @ rows, 1 - (rows * shares).sum(axis=0)
        pulls = np.vstack([pulls, pulls + shares * (weights / own)[:, None]])
        rooms = np.vstack([rooms, rooms + shares**2 / own[:, None]])
        lefts, bases = left + np.append(0, weights**2 / own), cost + _DIGITS * len(key) - np.append(0, costs[chosen])
        gains = np.where(rooms > 1e-11, pulls**2 / rooms, 0)
        lengths = bases[:, None] + costs + nats(np.maximum(lefts[:, None] - gains, 1e-14 * total))
        lengths[:, chosen] = np.inf
        for at in np.argsort(lengths[0])[:_OFFERS].tolist():
            if at not in key:
                offer(lengths[0, at] + _DIGITS, (*key, at))
        swaps = lengths[1:].ravel()
        for at in np.argpartition(swaps, min(_OFFERS, len(swaps) - 1))[:_OFFERS].tolist() if key else ():
            out, new = divmod(at, len(costs))
            if new not in key:
                offer(swaps[at], (*key[:out], *key[out + 1 :], new))
        drops = bases[1:] - _DIGITS + nats(lefts[1:])
        for out, length in enumerate(drops.tolist()):
            offer(length, key[:out] + key[out + 1 :])
        return tuple(column for column in key if column != key[np.argmin(drops)])

    visit(())
    for seed in seeds:
        key = tuple(sorted(set(seed)))
        while key not in found:
            key = visit(key)
    for _ in range(n_turns):
        for queue in queues:
            while queue and queue[0][1] in found:
                heapq.heappop(queue)
            if queue:
                visit(heapq.heappop(queue)[1])
    return sorted((one for one in found.values() if np.isfinite(one.length)), key=lambda subset: subset.length)
