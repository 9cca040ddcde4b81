"""`pymoo-trees export`: a saved model in another language."""

from typing import Annotated, Any, Literal

import typer

from pymoo_trees.cli import options
from pymoo_trees.cli.saved import load_saved
from pymoo_trees.errors import InputError
from pymoo_trees.files import write_text

Format = Literal["text", "latex", "python", "c", "sympy", "steps", "dot", "svg"]
_APPLIES_TO = {"--digits": ("text", "latex"), "--name": ("python", "c"), "--simplify": ("sympy",)}
_BY_SUFFIX: dict[str, Format] = {".tex": "latex", ".py": "python", ".c": "c", ".dot": "dot", ".svg": "svg"}


def export(
    model: options.Saved,
    format: Annotated[
        Format | None, typer.Option(help="By default, what the name of --out suggests, or text.", show_default=False)
    ] = None,
    out: options.OutFile = None,
    digits: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Round text or LaTeX. By default, nothing is rounded.")
    ] = None,
    name: Annotated[str | None, typer.Option(metavar="WORD", help="The name of the Python or C function.")] = None,
    simplify: Annotated[bool, typer.Option("--simplify", help="Let SymPy shorten the formula.")] = False,
    select: options.Select = None,
    index: options.Index = None,
) -> None:
    """Write a saved model as a formula, a program or a drawing. A whole front becomes a LaTeX table."""
    format = format or _BY_SUFFIX.get(out.suffix.lower() if out else "", "text")
    for option, value in ("--digits", digits), ("--name", name), ("--simplify", simplify):
        if value and format not in _APPLIES_TO[option]:
            raise InputError(f"{option} applies to --format {' and '.join(_APPLIES_TO[option])}, not to {format}.")
    options.check_out(out, model)
    saved = load_saved(model, select, index, whole_front=format == "latex")
    text = _written(saved, format, digits, name or "predict", simplify).rstrip("\n") + "\n"
    if out:
        write_text(out, text)
    else:
        print(text, end="")


def _written(model: Any, format: Format, digits: int | None, name: str, simplify: bool) -> str:
    from pymoo_trees.models.exports.text import one_line

    match format:
        case "text":
            return model.to_text(digits)
        case "latex":
            return model.to_latex(digits)
        case "python":
            return model.to_python(name)
        case "c":
            return model.to_c(name)
        case "dot":
            return model.to_dot()
        case "svg":
            from pymoo_trees.models.display import drawing_svg

            return drawing_svg(model)
        case "steps":
            return "\n".join(one_line(f"{symbol} = {value}") for symbol, value in model.to_steps())
    formula = model.to_sympy(simplify)
    lines = [f"{key}: {value}" for key, value in formula.items()] if isinstance(formula, dict) else [formula]
    return "\n".join(map(one_line, lines))
