"""A preset names everything that an estimator leaves unsaid."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from pymoo_trees.algorithms import default, mmtgp, mont
from pymoo_trees.results.rules import Rule
from pymoo_trees.trees.modular import ModularTrees


@dataclass(frozen=True)
class Preset:
    """`algorithm` makes our algorithm, and `operators` the keywords for a stock one in its place."""

    space: Any
    objectives: Sequence[Any]
    algorithm: Callable[..., Any]
    operators: Callable[[], dict[str, Any]]
    select: Rule
    classification_loss: str

    def generations(self, problem: Any) -> int:
        return self.algorithm().default_generations(problem)


MODULAR_PRESETS = {
    **{
        name: Preset(
            ModularTrees(),
            ("error", "formula_size"),
            partial(mmtgp.MMTGP, name),
            partial(default.stock_operators, depth),
            "description_length",
            "squared",
        )
        for name, depth in default.DEPTHS.items()
    },
    **{
        name: Preset(
            variant.space,
            ("error",),
            partial(mmtgp.MMTGP, name),
            variant.operators,
            "error",
            "squared",
        )
        for name, variant in mmtgp.VARIANTS.items()
    },
}
MODULAR_CLASSIFIER_PRESETS = {name: preset for name, preset in MODULAR_PRESETS.items() if name != "laws"} | {
    "default": replace(
        MODULAR_PRESETS["default"],
        space=ModularTrees(n_trees=40),
        operators=default.class_operators,
        classification_loss="log_loss",
    )
}
NEURAL_PRESETS = {
    name: Preset(space, ("error", "size"), mont.MONT, default.class_operators, "description_length", "log_loss")
    if name == "default"
    else Preset(
        space,
        ("error",) if name == "gp" else ("error", "size"),
        partial(mont.MONT, name),
        mont.paper_operators,
        "error",
        "error_rate",
    )
    for name, space in mont.SPACES.items()
}
