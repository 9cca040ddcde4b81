"""A table as LaTeX. pandas' own escaping leaves <, > and a row that starts with [ or * to be misread."""

import math
import re

import pandas as pd

_ESCAPES = str.maketrans(
    {letter: "\\" + letter for letter in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "[": "{[}", "*": "{*}", "\n": " ", "\r": " "}
)


def latex_table(table: pd.DataFrame) -> str:
    flat = table.reset_index(allow_duplicates=True)
    head, *rows = (" & ".join(map(_cell, row)) + r" \\" for row in [flat.columns, *flat.itertuples(False, None)])
    alignment = "l" * table.index.nlevels + "r" * table.shape[1]
    lines = [rf"\begin{{tabular}}{{{alignment}}}", r"\toprule", head, r"\midrule", *rows, r"\bottomrule"]
    return "\n".join([*lines, r"\end{tabular}", ""])


def _cell(value: object) -> str:
    if not isinstance(value, float):
        return str(value).translate(_ESCAPES)
    if math.isnan(value):
        return "--"
    text = re.sub(r"e\+?(-?)0*(\d+)", r" \\times 10^{\1\2}", f"{value:.4g}")
    return f"${text}$".replace("inf", r"\infty")
