"""How to read a formula, in the same words on the screen and in the report."""

import math
from collections.abc import Iterator

from pymoo_trees.results.model import Model


def legend(model: Model, indicator: str = "`column=label`") -> Iterator[str]:
    inputs = model.inputs
    used = model.expression.inputs
    if model.classes is not None and len(model.classes) == 2:
        margin = model.head.margin
        odds = f", which is a probability of {1 / (1 + math.exp(-margin)):.4g}" if margin else ""
        yield f"Where this is above {margin:.4g}{odds}, the class {model.classes[1]} is predicted."
    elif model.classes is not None:
        yield "The class with the highest score is predicted."
    yield from inputs.legend(used)
    if any(inputs.fill_of(index) is not None for index in used):
        yield "fill(x, v) is x, or v where x is missing."
    if any(inputs.category_of[index] is not None for index in used):
        yield f"{indicator} is 1 in the rows with that label, and 0 in the others."
