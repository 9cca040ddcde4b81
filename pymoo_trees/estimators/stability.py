"""How often searches on other rows would choose each input and each term (Meinshausen and Bühlmann 2010)."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd

from pymoo_trees.errors import check_integer
from pymoo_trees.estimators.rows import Rows
from pymoo_trees.formula.expression.dag import Expression, NodeStore
from pymoo_trees.formula.formula import Formula
from pymoo_trees.formula.parameters import Parameter, Parameters
from pymoo_trees.results.inference.summary import named_results
from pymoo_trees.results.model import Model

_SHARE = 0.632  # of the rows: as many as a bootstrap holds, but with none twice


def stability(
    search: Callable[[Rows, int], Model], chosen: Model, rows: Rows, units: np.ndarray, n: int
) -> pd.DataFrame:
    """Rows with the same number in `units` are drawn together."""
    check_integer("n", n, 1)
    counts: Counter[tuple[str, str]] = Counter()
    distinct = np.unique(units)
    for draw in range(n):
        drawn = np.random.default_rng(draw).permutation(distinct)[: max(round(_SHARE * len(distinct)), 2)]
        counts.update(_parts(search(rows.take(np.isin(units, drawn)), draw)))
    own = _parts(chosen)
    parts = dict.fromkeys([*(("input", name) for name in chosen.inputs.given), *own, *counts])
    table = pd.DataFrame(
        [(kind, counts[kind, name] / n, (kind, name) in own) for kind, name in parts],
        pd.Index([name for _, name in parts], name="name"),
        ["kind", "share", "chosen"],
    )
    return table.sort_values(["kind", "share"], ascending=[True, False], kind="stable")


def _parts(model: Model) -> list[tuple[str, str]]:
    expression = model.formula.expression
    terms = [term for root in expression.roots for term in expression.terms(root)]
    texts = [_term_text(model.formula, term) for term in terms]
    return [
        *(("input", name) for name in model.features),
        *(("term", text) for text in dict.fromkeys(texts) if text != "c"),
    ]


def _term_text(formula: Formula, term: int) -> str:
    """With every constant called c, and without signs, so that equal shapes read the same."""
    nodes, constants = formula.expression.nodes, formula.parameters.constants
    store, made = NodeStore(), dict[int, int]()
    columns = list(dict.fromkeys(constant.column for constant in constants))
    for at in Expression(formula.expression, [term]).order:
        kind, children, value = nodes[at]
        if kind == "parameter":
            value = columns.index(constants[int(value)].column)
        if kind == "mul" and any(nodes[child][0] == "parameter" for child in children):
            children = tuple(child for child in children if nodes[child] != ("number", (), -1))
        is_lone = kind == "mul" and len(children) == 1
        made[at] = made[children[0]] if is_lone else store.node(kind, tuple(made[child] for child in children), value)
    parameters = Parameters.of((Parameter("c", column), 1.0) for column in columns)
    return named_results(replace(formula, expression=Expression(store, [made[term]]), parameters=parameters))[0]
