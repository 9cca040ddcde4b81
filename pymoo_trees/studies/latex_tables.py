"""A table as LaTeX. pandas' own escaping leaves <, > and a row that starts with [ or * to be misread."""

import math
import re
from collections.abc import Callable
from operator import call
from typing import Any

import pandas as pd

_ESCAPES = str.maketrans(
    {letter: "\\" + letter for letter in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "[": "{[}", "*": "{*}", "\n": " ", "\r": " "}
)
_RESULT = re.compile(r"(?P<numbers>[-+\d.einf ±]+?)(?P<star>\*?)(?: \((?P<verdict>[-+=])\))?")


def latex_table(table: pd.DataFrame, holds_results: bool = False) -> str:
    flat = table.reset_index(allow_duplicates=True)
    writers: list[Callable[[Any], str]] = [_cell] * table.index.nlevels + [
        _result_cell if holds_results else _cell
    ] * table.shape[1]
    head = " & ".join(map(_cell, flat.columns)) + r" \\"
    rows = [" & ".join(map(call, writers, row)) + r" \\" for row in flat.itertuples(False, None)]
    alignment = "l" * table.index.nlevels + "r" * table.shape[1]
    lines = [rf"\begin{{tabular}}{{{alignment}}}", r"\toprule", head, r"\midrule", *rows, r"\bottomrule"]
    return "\n".join([*lines, r"\end{tabular}", ""])


def _cell(value: object) -> str:
    if isinstance(value, float):
        return "--" if math.isnan(value) else f"${_number(f'{value:.4g}')}$"
    return str(value).translate(_ESCAPES)


def _result_cell(text: str) -> str:
    """A cell of `Comparison.paper_table`. The best is in bold, and a verdict is a superscript."""
    match = _RESULT.fullmatch(text)
    if match is None:
        return _cell(text or math.nan)
    numbers = _number(match["numbers"]).replace("±", r"\pm")
    numbers = rf"\mathbf{{{numbers}}}" if match["star"] else numbers
    return f"${numbers}\\,^{{{match['verdict']}}}$" if match["verdict"] else f"${numbers}$"


def _number(text: str) -> str:
    return re.sub(r"e\+?(-?)0*(\d+)", r" \\times 10^{\1\2}", text).replace("inf", r"\infty")
