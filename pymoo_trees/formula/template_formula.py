"""A formula that knows its division into a template's functions."""

from __future__ import annotations

from dataclasses import dataclass

from pymoo_trees.formula.expression.dag import Expression
from pymoo_trees.formula.formula import Formula


@dataclass(frozen=True, eq=False)
class TemplateFormula(Formula):
    """`functions` has each unknown function by name, over the same constants as the whole."""

    functions: dict[str, Expression]
