"""Column names as people type them."""

import re
import unicodedata
from collections.abc import Sequence

from pymoo_trees.errors import InputError, unknown


def tidy(name: object) -> str:
    """A heading on one line, with single spaces and one spelling of each accent."""
    return " ".join(unicodedata.normalize("NFC", str(name)).split())


def matching(names: Sequence[str], wanted: str) -> list[int]:
    """Where `wanted` stands among the names: spelled exactly or, failing that, but for case, spacing and a first #."""
    for key in (tidy, lambda name: tidy(name).casefold(), loose, lambda name: loose(name).lstrip("# ") or name):
        if found := [at for at, name in enumerate(names) if key(name) == key(wanted)]:
            return found
    return []


def find_column(names: Sequence[str], wanted: str) -> str:
    """The one name that `wanted` means."""
    found = list(dict.fromkeys(names[at] for at in matching(names, wanted)))
    if not found and "," in wanted and all(matching(names, part) for part in wanted.split(",")):
        raise InputError(f"{wanted!r} lists several columns. Repeat the option for each.")
    if not found:
        raise unknown("column", wanted, names)
    if len(found) > 1:
        raise InputError(f"The column {wanted!r} could be {' or '.join(map(repr, found))}. Spell it exactly.")
    return found[0]


def loose(name: str) -> str:
    return re.sub(r"[\s_]+", " ", unicodedata.normalize("NFKC", name)).strip().casefold()
