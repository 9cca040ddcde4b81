"""What proposers hand to the search and to the choice."""

from __future__ import annotations

from typing import NamedTuple

from pymoo_trees.formula.formula import Formula


class Candidate(NamedTuple):
    """A fitted formula, its description length in nats, and the name of what proposed it."""

    formula: Formula
    length: float
    proposer: str = ""
