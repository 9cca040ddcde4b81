"""Which cells count as a category, so that every export reads a column as `predict` does."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from decimal import Decimal
from typing import NamedTuple

from pymoo_trees.formula.columns import meaning_of
from pymoo_trees.formula.inputs import Inputs


class Level(NamedTuple):
    """A category. If another of its column has the same meaning, it `is_exact`: only its own spelling counts."""

    label: str
    is_exact: bool
    refuses_gaps: bool

    @property
    def spellings(self) -> list[str]:
        """The usual ways to write it, for engines that can only compare text."""
        if self.is_exact:
            return [self.label]
        meaning = meaning_of(self.label)
        if isinstance(meaning, Decimal):
            plain = f"{meaning.normalize():f}"
            others = [plain, repr(float(meaning)), f"{meaning:.2f}", plain.replace(".", ",")] if len(plain) < 40 else []
        elif (text := str(meaning)) in ("true", "false"):
            others = [text, text.title(), text.upper()]
        else:
            others = [text, unicodedata.normalize("NFD", text)]
            others += [f"{text} 00:00:00"] if re.fullmatch(r"\d{4}-\d\d-\d\d", text) else []
        return [each for each in dict.fromkeys([self.label, *others]) if meaning_of(each) == meaning]


def levels_of(inputs: Inputs, indices: Iterable[int]) -> dict[int, Level]:
    """The category of each of these inputs that is an indicator."""
    labels = {index: label for index in indices if (label := inputs.category_of[index]) is not None}
    columns = {inputs.column_of[index] for index in labels}
    counts = {at: Counter(map(meaning_of, inputs.schema[at].categories)) for at in columns}
    levels = {}
    for index, label in labels.items():
        at = inputs.column_of[index]
        levels[index] = Level(label, counts[at][meaning_of(label)] > 1, inputs.schema[at].is_complete)
    return levels
