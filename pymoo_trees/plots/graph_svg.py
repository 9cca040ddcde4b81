"""Drawing a laid-out graph as SVG, which is quick enough for every model of a front."""

from html import escape

from pymoo_trees.plots.graph_layout import EDGE_FONT, FONT, LINE, STROKE, Layout
from pymoo_trees.plots.style import INK


def graph_svg(layout: Layout) -> str:
    lines = " ".join("M" + "L".join(f"{x:.1f} {y:.1f}" for x, y in link.points) for link in layout.links)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" role="img" width="{layout.width:.0f}pt" '
        f'height="{layout.height:.0f}pt" viewBox="0 0 {layout.width:.0f} {layout.height:.0f}" '
        f'font-family="sans-serif" text-anchor="middle" fill="{INK}">',
        '<rect width="100%" height="100%" fill="white"/>',
        f'<g stroke="{STROKE}" stroke-width="0.6"><path d="{lines}" fill="none"/>',
    ]
    for box in layout.boxes:
        parts.append(
            f'<rect x="{box.x - box.width / 2:.1f}" y="{box.y - box.height / 2:.1f}" width="{box.width:.1f}" '
            f'height="{box.height:.1f}" rx="5" fill="{box.fill}"/>'
        )
    parts.append(f'</g><g font-size="{FONT}">')
    for box in layout.boxes:
        for at, line in enumerate(box.lines):
            parts.append(_text(box.x, box.y + LINE * FONT * (at - (len(box.lines) - 1) / 2), line))
    parts.append(f'</g><g font-size="{EDGE_FONT}" stroke="white" stroke-width="3" paint-order="stroke">')
    parts += [_text(*link.ends[2:], link.label) for link in layout.links if link.label]
    return "\n".join([*parts, "</g></svg>"])


def _text(x: float, y: float, text: str) -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" dy="0.35em">{escape(text)}</text>'
