"""Modular multi-tree genetic programming, its variants, and the baselines that its paper compares it with."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from pymoo_trees.algorithms import default
from pymoo_trees.algorithms.base import TreeAlgorithm
from pymoo_trees.algorithms.islands import Runner
from pymoo_trees.errors import InputError, check_share
from pymoo_trees.operators import bloat, tree_operators
from pymoo_trees.operators.base import engine_of
from pymoo_trees.operators.crossover import SubtreeCrossover
from pymoo_trees.operators.duplicates import TreeDuplicateElimination
from pymoo_trees.operators.mating import AdaptiveRates, TreeMating, diversity
from pymoo_trees.operators.mutation import GuidedMutation, SubtreeMutation
from pymoo_trees.operators.parent_repair import LEAST_IMPORTANCE, MacroParentRepair, judge_trees
from pymoo_trees.operators.selection import EpsilonLexicase
from pymoo_trees.operators.survival import GenerationalSurvival
from pymoo_trees.trees.modular import ModularTrees

PAPER_GENERATIONS = 100


@dataclass(frozen=True)
class Variant:
    """A method of the paper."""

    space: ModularTrees = field(default_factory=ModularTrees.paper)
    macro_rate: float = 0.0
    repair_redundant: bool = False
    repair_irrelevant: bool = False
    adaptive_rates: bool = False
    guided_mutation: bool = False
    selection: type = EpsilonLexicase
    mating: type = TreeMating
    survival: type = GenerationalSurvival

    def operators(self, selection: Any = None) -> dict[str, Any]:
        """Those that any genetic algorithm takes."""
        selection = selection or self.selection()
        if self.repair_redundant or self.repair_irrelevant:
            selection = MacroParentRepair(selection, self.repair_redundant, self.repair_irrelevant)
        return tree_operators(
            selection=selection,
            crossover=SubtreeCrossover(),
            mutation=GuidedMutation() if self.guided_mutation else SubtreeMutation(),
            eliminate_duplicates=TreeDuplicateElimination(remember=True),
        )


_DEEP = ModularTrees.paper(max_depth=10, scope=0, layer=None)
VARIANTS = {
    "paper": Variant(ModularTrees.paper(), 0.25, True, True, True, True),
    "mmtgp": Variant(),
    "mpr": Variant(repair_redundant=True, repair_irrelevant=True),
    "mcr": Variant(macro_rate=0.25),
    "acmr": Variant(adaptive_rates=True),
    "iagm": Variant(guided_mutation=True),
    "no-layer": Variant(ModularTrees.paper(layer=None)),
    "no-scope": Variant(ModularTrees.paper(scope=None)),
    "no-sliding": Variant(ModularTrees.paper(scope=5, layer=5, sliding=False)),
    "depth-limit": Variant(_DEEP),
    "double-tournament": Variant(_DEEP, selection=bloat.DoubleTournament),
    "tarpeian": Variant(_DEEP, mating=bloat.Tarpeian),
    "prune-and-plant": Variant(_DEEP, mating=bloat.PruneAndPlant),
    "alpha-mogp": Variant(_DEEP, survival=bloat.AlphaSurvival),
    "ts-s": Variant(_DEEP, selection=bloat.SemanticTournament),
    "dsa": Variant(_DEEP, mating=bloat.SubtreeApproximation),
}


class MMTGP(TreeAlgorithm):
    """A ready algorithm for modular trees. The space and the objectives are the problem's.

    Parameters
    ----------
    preset
        "default"; "laws", which solves harder for a law; "paper", with all four of the paper's techniques; or the name
        of a variant or a baseline.
    pop_size
        None is the preset's: for the paper's, 30 for each input, up to 300.
    macro_rate, repair_redundant, repair_irrelevant, adaptive_rates, guided_mutation
        The paper's techniques. None leaves one as the preset has it. "default" has none of them.
    effort, runner
        That many searches in all, whose fronts are merged; and one of pymoo's runners, to share them out.
    diagnostics
        Whether ``data["diagnostics"]`` records each generation's redundant and irrelevant trees, diversity and rates.
    keywords
        pymoo's own, such as `mutation`, `survival` or `callback`. An operator given here replaces the preset's.
    """

    def __init__(
        self,
        preset: str = "default",
        pop_size: int | None = None,
        *,
        effort: float = 1,
        runner: Runner | None = None,
        macro_rate: float | None = None,
        repair_redundant: bool | None = None,
        repair_irrelevant: bool | None = None,
        adaptive_rates: bool | None = None,
        guided_mutation: bool | None = None,
        diagnostics: bool = False,
        **keywords: Any,
    ) -> None:
        switches: dict[str, Any] = {
            "macro_rate": macro_rate,
            "repair_redundant": repair_redundant,
            "repair_irrelevant": repair_irrelevant,
            "adaptive_rates": adaptive_rates,
            "guided_mutation": guided_mutation,
        }
        super().__init__(
            preset, {**default.DEPTHS, **VARIANTS}, pop_size, keywords, effort, runner, [*switches, "diagnostics"]
        )
        changes = {name: value for name, value in switches.items() if value is not None}
        if changes and preset in default.DEPTHS:
            raise InputError(
                f"{next(iter(changes))} is a technique of the paper. Use it with preset='mmtgp' or 'paper'."
            )
        check_share("macro_rate", macro_rate or 0.0)
        self._variant = None if preset in default.DEPTHS else replace(VARIANTS[preset], **changes)
        if adaptive_rates and self._variant and self._variant.mating is not TreeMating:
            raise InputError(f"The preset {preset!r} has a mating of its own, so it cannot have adaptive rates.")
        self.diagnostics = diagnostics

    def default_generations(self, problem: Any) -> int:
        return PAPER_GENERATIONS if self._variant else default.generations(problem, self.preset)

    def _setup(self, problem: Any, **kwargs: Any) -> None:
        engine_of(problem, self, ModularTrees)
        variant = self._variant
        if variant is None:
            self._assemble(*default.default_parts(problem, default.DEPTHS[self.preset]))
            return
        parts = variant.operators(self._given.pop("selection", None)) | {"survival": variant.survival()}
        mating = partial(AdaptiveRates if variant.adaptive_rates else variant.mating, macro_rate=variant.macro_rate)
        self._assemble(parts, mating, min(30 * len(problem.inputs), 300))

    def _breed(self) -> Any:
        offspring = super()._breed()
        if self.diagnostics:
            pop = self.pop[-self.pop_size :]
            importances, is_redundant = judge_trees(pop, self)
            records = {
                "redundant": is_redundant.sum(axis=1).mean(),
                "irrelevant": (importances < LEAST_IMPORTANCE).sum(axis=1).mean(),
                "diversity": diversity(pop, self),
            }
            for name in "crossover", "mutation":
                rate = getattr(getattr(self.mating, name), "rate", None)
                if rate is not None:
                    records[f"{name}_rate"] = np.broadcast_to(rate, importances.shape[1])
            for name, value in records.items():
                self.data.setdefault("diagnostics", {}).setdefault(name, []).append(value.tolist())
        return offspring
