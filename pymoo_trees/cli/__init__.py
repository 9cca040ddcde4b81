"""The command `pymoo-trees`. Each subcommand imports the heavy libraries only when it runs."""

import atexit
import gc
import os
import sys
import warnings
from collections.abc import Sequence
from typing import Annotated

import typer

from pymoo_trees import __version__
from pymoo_trees.cli.export import export
from pymoo_trees.cli.fit import fit
from pymoo_trees.cli.predict import predict
from pymoo_trees.cli.run_study import study
from pymoo_trees.cli.terminal import notes_shown, show_warning, tell, warnings_shown
from pymoo_trees.errors import InputError

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
for command in (fit, predict, export, study):
    app.command()(command)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"pymoo-trees {__version__}")
        raise typer.Exit


@app.callback()
def _common(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Find small, accurate formulas in a table."""


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the command, and exit with its status."""
    if arguments is None:  # the process is ours, and a fifth of a short fit would go on sweeping the libraries' objects
        gc.set_threshold(200_000, 20, 20)
        atexit.register(gc.freeze)
    # Programs and tables are UTF-8 wherever they are sent, whatever the locale. Windows would double a CSV's \r.
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(encoding="utf-8", newline="\n")
    warnings_shown.clear()
    notes_shown.clear()
    with warnings.catch_warnings():
        warnings.showwarning = show_warning
        try:
            app(arguments, prog_name="pymoo-trees")
        except InputError as error:
            tell(f"Error: {error}")
            sys.exit(1)
        except MemoryError:
            tell("Error: out of memory. Try fewer rows or columns, or a smaller population.")
            sys.exit(1)
        except OSError as error:
            tell(f"Error: {os.fsdecode(error.filename)}: {error.strerror}." if error.filename else f"Error: {error}")
            sys.exit(1)
