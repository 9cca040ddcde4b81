"""Placing a graph's boxes and lines on a page, in points from its top left corner."""

import unicodedata
from dataclasses import dataclass, field

from pymoo_trees.plots.graph_data import Graph
from pymoo_trees.plots.graph_panels import Branch, panels_of
from pymoo_trees.plots.style import shortened

FONT, EDGE_FONT = 9.0, 7.5
LINE = 1.25  # of the font size
STROKE = "#718096"
FILLS = {
    "input": "#fbd5d5",
    "module": "#e0d4fb",
    "function": "#cfe4fa",
    "neuron": "#cbd5e0",
    "constant": "#ffffff",
    "output": "#cdeed6",
}
_PAGE, _MARGIN, _GAP = 760.0, 12.0, 5.0
_WIDEST_TREE = 1.3 * _PAGE  # still legible when it is shrunk to the page


@dataclass
class Box:
    """Centred on x and y."""

    x: float
    y: float
    width: float
    height: float
    lines: list[str]
    fill: str
    lead: float = 0.0  # in a sideways tree, from the start of its level to its centre


@dataclass
class Link:
    parent: Box
    child: Box
    label: str
    sideways: bool

    @property
    def ends(self) -> tuple[float, float, float, float]:
        a, b = self.parent, self.child
        if self.sideways:
            return a.x + a.width / 2, a.y, b.x - b.width / 2 - _edge_width(self.label) / 2, b.y
        return a.x, a.y + a.height / 2, b.x, b.y - b.height / 2 - (EDGE_FONT if self.label else 0)

    @property
    def points(self) -> list[tuple[float, float]]:
        """From the parent, through the label, to the child's centre."""
        x0, y0, x1, y1 = self.ends
        return [(x0, y0), (self.child.x - self.child.lead if self.sideways else x1, y1), (self.child.x, self.child.y)]


@dataclass
class Layout:
    width: float = 0.0
    height: float = 0.0
    boxes: list[Box] = field(default_factory=list)
    links: list[Link] = field(default_factory=list)


def arrange(graph: Graph) -> Layout:
    """Each tree grows downwards, or sideways if that is too wide, and the trees fill the page row by row."""
    pieces = [piece for panel in panels_of(graph) for piece in _fitted(panel)]
    page, x, top = Layout(), _MARGIN, _MARGIN
    for piece in pieces:
        if x > _MARGIN and x + piece.width > _PAGE:
            x, top = _MARGIN, page.height + _MARGIN
        for box in piece.boxes:
            box.x, box.y = box.x + x, box.y + top
        x += piece.width + _MARGIN
        page.width, page.height = max(page.width, x), max(page.height, top + piece.height + _MARGIN)
        page.boxes += piece.boxes
        page.links += piece.links
    return page


def _fitted(panel: Branch) -> list[Layout]:
    if (upright := _tree(panel, sideways=False)).width <= _WIDEST_TREE:
        return [upright]
    if len(panel.children) > 1 and all(child.kind == "output" for child in panel.children):
        return [piece for child in panel.children for piece in _fitted(Branch(child.label, child.kind, child.children))]
    return [_tree(panel, sideways=True)]


def _tree(root: Branch, sideways: bool) -> Layout:
    """Leaves lie side by side ("across"), and each level has its own band ("along")."""
    layout = Layout()
    bands: dict[int, float] = {}
    placed: list[tuple[Box, int, float]] = []

    def place(branch: Branch, level: int, start: float) -> tuple[Box, float, float]:
        lines = [shortened(line, 26 if branch.kind == "input" else 48) for line in branch.label.split("\n")[:3]]
        width = max(max(_text_width(line, FONT) for line in lines) + 8, 18)
        box = Box(0, 0, width, LINE * FONT * len(lines) + 4, lines, FILLS[branch.kind])
        first, end, centres = len(placed), start, []
        for child in branch.children:
            below, centre, end = place(child, level + 1, end)
            centres.append(centre)
            layout.links.append(Link(box, below, child.edge, sideways))
        own = _GAP + (box.height if sideways else max(box.width, _edge_width(branch.edge)))
        centre = (centres[0] + centres[-1]) / 2 if centres else start + own / 2
        if (shift := start + own / 2 - centre) > 0:
            placed[first:] = [(other, depth, across + shift) for other, depth, across in placed[first:]]
            centre, end = centre + shift, end + shift * bool(centres)
        placed.append((box, level, centre))
        if sideways:
            band = box.width + _edge_width(branch.edge)
        else:
            band = box.height + (1.5 * EDGE_FONT if branch.edge else 0)
        bands[level] = max(bands.get(level, 0.0), band)
        return box, centre, max(end, centre + own / 2)

    _, _, breadth = place(root, 0, 0.0)
    # Long fans of lines need more room between two levels to be told apart.
    spacing = min(14 + breadth / 30, 40) * (1.6 if sideways else 1)
    starts = [0.0]
    for level in range(len(bands)):
        starts.append(starts[-1] + bands[level] + spacing)
    for box, level, across in placed:
        along = starts[level] + bands[level] - (box.width if sideways else box.height) / 2
        box.x, box.y = (along, across) if sideways else (across, along)
        box.lead = along - starts[level]
        layout.boxes.append(box)
    length = starts[-1] - spacing
    layout.width, layout.height = (length, breadth) if sideways else (breadth, length)
    return layout


def _edge_width(label: str) -> float:
    return _text_width(label, EDGE_FONT) + 6 if label else 0.0


def _text_width(text: str, size: float) -> float:
    """An estimate, since a browser picks its own font."""
    wide = sum(letter in "mwMW" or letter.isupper() or unicodedata.east_asian_width(letter) in "WF" for letter in text)
    return size * (0.6 * len(text) + 0.35 * wide)
