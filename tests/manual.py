"""Runs a page's examples, and compares what they print with what the page shows.

An example's output stands in a ```text block right after it. There, spacing is free, numbers may be off by 1%, and
`...` stands for anything. Under the line `<!-- varies -->`, the output is a search's, which differs between machines.
Then any formulas or rows of figures stand for any others, and a lone figure may be off by a quarter.

`python tests/manual.py PAGE...` writes the outputs into the pages. It keeps a block that holds `...` and still matches.
"""

import contextlib
import io
import math
import re
import sys
import tempfile
from itertools import groupby
from pathlib import Path

import matplotlib
import matplotlib.pyplot as plt

EXAMPLE = re.compile(
    r"^```python\n(?P<code>.*?)^```$(?P<block>\n\n(?P<varies><!-- varies -->\n)?```text\n(?P<shown>.*?)^```$)?",
    re.DOTALL | re.MULTILINE,
)
NUMBER = re.compile(r"(?<![\w.])-?\d+(?:\.\d*)?(?:e[+-]?\d+)?(?![\w.])")


def run_examples(page):
    """Each example's match in the page, with what it printed. They share their names, and a scratch folder."""
    matplotlib.use("agg")
    text, names, results = page.read_text("utf-8"), {"__name__": "__main__"}, []
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for example in EXAMPLE.finditer(text):
            # The blank lines make a traceback point at the page's own line.
            code = compile("\n" * text.count("\n", 0, example.start("code")) + example["code"], str(page), "exec")
            with contextlib.redirect_stdout(io.StringIO()) as printed:
                exec(code, names)
            results.append((example, printed.getvalue()))
    plt.close("all")
    return results


def agrees(shown, printed, varies=False):
    shown, printed = (outline(text) if varies else " ".join(text.split()) for text in (shown, printed))
    parts = (f"({NUMBER.pattern})".join(map(re.escape, NUMBER.split(part))) for part in shown.split("..."))
    found = re.fullmatch(".*?".join(parts), printed)
    expected = [number for part in shown.split("...") for number in NUMBER.findall(part)]
    return bool(found) and all(
        math.isclose(float(a), float(b), rel_tol=0.25 if varies else 0.01, abs_tol=1e-9)
        for a, b in zip(expected, found.groups(), strict=True)
    )


def outline(text):
    """The text with one word in place of each run of formulas and rows, unless they are not finite."""

    def is_result(line):
        return (re.search(r"[*/^\\]", line) or len(NUMBER.findall(line)) > 1) and not re.search(r"\b(nan|inf)\b", line)

    runs = groupby(filter(str.strip, text.splitlines()), lambda line: bool(is_result(line)))
    return " ".join(" ".join("RESULTS" if results else " ".join(lines) for results, lines in runs).split())


def refresh(page):
    text = page.read_text("utf-8")
    for example, printed in reversed(run_examples(page)):
        shown, marker = example["shown"] or "", example["varies"] or ""
        if "..." in shown and not marker and agrees(shown, printed):
            continue
        lines = "".join(line.rstrip() + "\n" for line in printed.splitlines())
        block = f"\n\n{marker}```text\n{lines}```" if printed.strip() else ""
        text = text[: example.end("code") + 3] + block + text[example.end() :]
    page.write_text(text, "utf-8", newline="\n")


if __name__ == "__main__":
    for name in sys.argv[1:] or sys.exit(__doc__):
        refresh(Path(name).resolve())
