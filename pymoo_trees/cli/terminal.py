"""Messages for the person at the terminal."""

import re
import sys

# What the command has said that its report must say too.
warnings_shown: list[str] = []
notes_shown: list[str] = []


def printable(text: object) -> str:
    """Without the control characters by which a cell of a file could steer the terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "?", str(text))


def tell(message: str) -> None:
    """Write to standard error, which keeps standard output for results."""
    print(printable(message), file=sys.stderr)


def note(message: str) -> None:
    notes_shown.append(message)
    tell(message)


def show_warning(message: Warning | str, *_: object, **__: object) -> None:
    """In place of `warnings.showwarning`."""
    if str(message) not in warnings_shown:
        warnings_shown.append(str(message))
        tell(f"Warning: {message}")


def counted(count: int, one: str, many: str | None = None) -> str:
    return f"{count:,} {one if count == 1 else many or one + 's'}"
