"""Options that several subcommands share."""

from pathlib import Path
from types import SimpleNamespace
from typing import Annotated, Any

import typer

from pymoo_trees.errors import InputError

TABLES_ONLY = "compare quantile groups exposure noise sigma template no_intercept units target_units"


class Given(SimpleNamespace):
    """A command's options by name, with its `context`."""

    def refuse(self, names: str, message: str) -> None:
        """Raise if any of these options was typed, even with its default value."""
        typed = [name for name in names.split() if self.context.get_parameter_source(name).name == "COMMANDLINE"]
        if typed:
            raise InputError(message.format(" or ".join(f"--{name.replace('_', '-')}" for name in typed)))

    def chosen(self, names: str) -> dict[str, Any]:
        """Those of these options that have a value."""
        return {name: getattr(self, name) for name in names.split() if getattr(self, name) is not None}

    @property
    def reading(self) -> dict[str, Any]:
        return self.chosen("sep decimal header_row data_rows date_order sheet encoding missing")


def option(panel: str, metavar: str | None, text: str, default: Any = None, *names: str, **limits: Any) -> Any:
    return typer.Option(
        default, *names, metavar=metavar, help=text, rich_help_panel=panel, show_default=False, **limits
    )


def repeated(panel: str, metavar: str, text: str) -> Any:
    return option(panel, metavar, text, [])


def flag(panel: str, text: str, name: str) -> Any:
    return option(panel, None, text, False, name)


def in_panel(panel: str, metavar: str | None, text: str, *names: str, **limits: Any) -> Any:
    return typer.Option(*names, metavar=metavar, help=text, rich_help_panel=panel, show_default=False, **limits)


def check_out(out: Path | None, *sources: Path | None) -> None:
    if out and out.exists() and any(source and source.exists() and out.samefile(source) for source in sources):
        raise InputError(f"--out would replace {out}, which this command reads. Choose another place.")


def assignments(option: str, given: list[str] | None, example: str) -> dict[str, str]:
    """Each NAME=VALUE of a repeatable option. A name may hold = too."""
    pairs: dict[str, str] = {}
    for text in given or []:
        name, _, value = map(str.strip, text.rpartition("="))
        if not (name and value):
            raise InputError(f"{option} takes a name and a value, as in {option} {example}, not {text!r}.")
        if name in pairs:
            raise InputError(f"{option} is given twice for {name!r}.")
        pairs[name] = value
    return pairs


def number(option: str, name: str, text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise InputError(f"{option} needs a number for {name}, not {text!r}. Repeat the option for each.") from None


Saved = Annotated[Path, typer.Argument(help="model.json, front.json, or the folder of a fit.", show_default=False)]
OutFile = Annotated[Path | None, typer.Option(metavar="FILE", help="Write here, not to standard output.")]

_FILE, _MEMBER = "Reading the table (found unless given)", "Choosing from a front"

Separator = Annotated[str | None, in_panel(_FILE, "CHAR", "The character between cells, or tab or space.")]
Decimal = Annotated[str | None, in_panel(_FILE, "MARK", "The decimal mark: a point or a comma.")]
HeaderRow = Annotated[int | None, in_panel(_FILE, "N", "The row of column names, from 1. 0 if none.", min=0)]
DataRows = Annotated[str | None, in_panel(_FILE, "FIRST:LAST", "The rows that hold data. Either end may be left out.")]
DateOrder = Annotated[str | None, in_panel(_FILE, "ORDER", "dmy, mdy or ymd, for dates such as 01/02/2024.")]
Sheet = Annotated[str | None, in_panel(_FILE, "NAME", "A workbook's sheet, by name or by number from 1.")]
Encoding = Annotated[str, in_panel(_FILE, "NAME", "The encoding, if not UTF-8: cp1252, utf-16, ...")]
Missing = Annotated[list[str] | None, in_panel(_FILE, "WORD", "A word or number that means no value. Repeatable.")]

RULES = "description_length, penalized, error, knee, hypervolume, box or validation"
Select = Annotated[str | None, in_panel(_MEMBER, "RULE", f"Choose by a rule: {RULES}.")]
Index = Annotated[int | None, in_panel(_MEMBER, "N", "Choose by the number in the front's table.", min=0)]
