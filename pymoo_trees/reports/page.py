"""Rendering a template as one self-contained page."""

import io
import math
import os
import re
import warnings
from hashlib import sha1
from numbers import Integral, Real
from typing import Any

import jinja2
import matplotlib
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pymoo_trees import __version__
from pymoo_trees.files import write_text


def inline_svg(picture: Figure | Axes) -> Markup:
    """A figure as an ``<svg>`` element. Its labels stay text, which the browser sets in its own fonts."""
    figure = picture if isinstance(picture, Figure) else picture.figure
    assert isinstance(figure, Figure)
    stream = io.StringIO()
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "pymoo-trees"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")  # the browser supplies it
        if engine := figure.get_layout_engine():  # left to savefig, this would cost a second drawing
            engine.execute(figure)
            figure.set_layout_engine(None)
        figure.savefig(stream, format="svg", dpi=150, metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    svg = stream.getvalue()
    svg = re.sub(r"<style.*?</style>", "", svg[svg.index("<svg") :], count=1, flags=re.DOTALL)  # it styles the page too
    # Every figure numbers its groups from 1, and a page may hold each id only once.
    prefix = sha1(svg.encode()).hexdigest()[:6]
    return Markup(re.sub(r'<g id="(\w+_\d+|matplotlib\.axis_\d+)"', rf'<g id="{prefix}-\1"', svg))


def number(value: Any, digits: int = 4) -> str:
    """A cell for reading: numbers rounded, a dash for none, and anything else as it is."""
    if value is None or (isinstance(value, Real) and math.isnan(value)):
        return "–"
    if isinstance(value, Real) and not isinstance(value, Integral):
        text = f"{float(value):.{digits}g}"
        return f"{float(text):.0f}" if "e+" in text and abs(float(value)) < 1e7 else text
    return str(value)


def measure(value: float, name: str) -> str:
    """As `number`, but lengths and scores have fixed decimals, so that their columns line up."""
    if name == "description_length" and math.isfinite(value):
        return f"{value:.1f}"
    return f"{value:z.4f}" if name.startswith(("train ", "test ")) and abs(value) < 100 else number(value)


def render_page(template: str, **values: Any) -> str:
    """Fill a template from the templates folder. Every value is escaped unless it is `Markup`."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("pymoo_trees.reports"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"number": number, "measure": measure}
    return environment.get_template(template).render(version=__version__, **values)


def write_page(path: str | os.PathLike[str], template: str, **values: Any) -> None:
    write_text(path, render_page(template, **values))
