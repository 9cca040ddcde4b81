"""A fixed outer form, such as ``f(T)*g(P) + c``, around functions that are searched for."""

from __future__ import annotations

from dataclasses import replace
from itertools import count

from pymoo_trees.errors import InputError, unknown
from pymoo_trees.formula.expression.dag import Expression
from pymoo_trees.formula.expression.folding import fold, input_node, trees_in_use
from pymoo_trees.formula.expression.literal import LiteralWriter
from pymoo_trees.formula.formula import Formula
from pymoo_trees.formula.inputs import Inputs
from pymoo_trees.formula.outputs import Outputs
from pymoo_trees.formula.parameters import Parameter, Parameters
from pymoo_trees.formula.template_formula import TemplateFormula
from pymoo_trees.scoring.training_rows import input_groups
from pymoo_trees.trees.genome import Genome, Tree
from pymoo_trees.trees.modular import ModularTrees
from pymoo_trees.trees.nodes import MAX_TREES
from pymoo_trees.trees.parser import parse_open_formula


class Template:
    """Its genomes have a tree for each function, one for each named constant, and last the `outer` tree.

    Under a link the outer tree is the template's logarithm or logit, so that the formula is still the template.
    """

    def __init__(self, text: str, inputs: Inputs, space: ModularTrees, link: str) -> None:
        self._inputs, self._primitives = inputs, space.primitives
        self._tree, constants, functions = parse_open_formula(text, inputs.names, space.primitives, True)
        if not functions:
            raise InputError(f"The template {text!r} has no unknown function, such as f(x0). Use fit_formula for it.")
        for name, column in constants:
            if column is not None:
                raise InputError(f"A template cannot fit {name}[{column}]. Write a function of it: {name}({column}).")
            if name in dict(functions):
                raise InputError(f"In the template, {name} is both a function and a constant.")
            if name.casefold() in map(str.casefold, inputs.columns):
                raise InputError(f"{unknown('numeric column', name, inputs.columns)} Give a constant another name.")
        if len(functions) + len(constants) >= MAX_TREES:
            raise InputError(f"A template may have at most {MAX_TREES - 1} unknown functions and constants.")
        self._constants, self._names = [name for name, _ in constants], [name for name, _ in functions]
        groups = dict(zip(inputs.columns, input_groups(inputs), strict=True))
        for column in (column for _, arguments in functions for column in arguments if column not in groups):
            raise unknown("column", column, inputs.columns)
        self.arguments = [[groups[column] for column in arguments] for _, arguments in functions]
        outer = self._with_modules(self._tree)
        if link == "logit":
            against = Tree("div", (Tree("constant", offset=1.0), outer), offset=-1.0)
            outer = Tree("log", (against,), weight=-1.0)
        self.outer = Tree("log", (outer,)) if link == "log" else outer
        n_trees = len(functions) + len(constants) + 1
        self.space = replace(space, n_trees=n_trees, scope=None, layer=None, sliding=True, gates=True)

    def formula(self, genome: Genome) -> TemplateFormula:
        """The outer part as it was written. The functions' fitted numbers are c1, c2 and so on."""
        inputs, writer, unknowns = self._inputs, LiteralWriter(), range(len(self._names))
        folded = fold(trees_in_use(genome, unknowns), Outputs(tuple(unknowns)).results, inputs, self._primitives)
        inner = Formula.of_numbers(folded, inputs)

        def moved(at: int) -> int | None:
            kind, _, index = inner.expression.nodes[at]
            return writer.node(kind, (), int(index) + len(self._constants)) if kind == "parameter" else None

        def leaf(tree: Tree) -> int:
            return roots[tree.index] if tree.name == "module" else input_node(writer, inputs, tree.index)

        roots = writer.copy(inner.expression, moved)
        whole = Expression(writer, [writer.tree(self._tree, leaf, self._primitives)])
        named = zip(self._constants, genome.trees[len(unknowns) : -1], strict=True)
        spare = (name for number in count(1) if (name := f"c{number}") not in (*inputs.columns, *self._constants))
        pairs: list = [(Parameter(name), tree.offset) for name, tree in named]
        pairs += [(replace(constant, name=next(spare)), values) for constant, values in inner.parameters.items()]
        functions = {name: Expression(writer, [root]) for name, root in zip(self._names, roots, strict=True)}
        return TemplateFormula(whole, inputs, Parameters.of(pairs), functions)

    def validate(self, genome: Genome) -> None:
        *others, outer = genome.trees
        constants = others[len(self._names) :]
        if outer != self.outer or [tree.name for tree in constants] != ["constant"] * len(self._constants):
            raise InputError("The genome does not have the template's outer form. `TreeRepair` restores it.")
        for name, groups, tree in zip(self._names, self.arguments, others, strict=False):
            for node in tree.walk():
                if node.name == "module" or (node.name == "input" and not any(node.index in each for each in groups)):
                    raise InputError(f"The template's function {name} may read only its own arguments.")

    def _with_modules(self, tree: Tree) -> Tree:
        if tree.name == "input" and tree.index >= len(self._inputs):
            return replace(tree, name="module", index=tree.index - len(self._inputs) + len(self._names))
        return replace(tree, children=tuple(map(self._with_modules, tree.children)))
