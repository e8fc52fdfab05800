"""Explain a gradient layer by layer, as backpropagation finds it."""

from collections.abc import Iterator

from matcalc.symbolic.calculus.differential import differentials
from matcalc.symbolic.calculus.rewriting import polished, printable, recognised
from matcalc.symbolic.derivatives import derivative
from matcalc.symbolic.explaining.reordering import reordering_rule, with_dx_last
from matcalc.symbolic.explaining.steps import Label, Relation, Step
from matcalc.symbolic.expression import nodes
from matcalc.symbolic.expression.letters import name_latex
from matcalc.symbolic.expression.nodes import Node, Symbol, placeholder, substitute, walk
from matcalc.symbolic.expression.operators import add
from matcalc.symbolic.formula import Formula
from matcalc.symbolic.functions import inner
from matcalc.symbolic.index import derivation


class Layers:
    """The named parts of a formula that change with the variable, for a derivation part by part.

    Each part's definition is held in terms of symbols for the parts before it.
    """

    def __init__(self, formula: Formula, variable: Symbol, dx: Symbol) -> None:
        self._formula, self._variable, self._dx = formula, variable, dx
        root, *parts = recognised(Node("results", (formula.node, *formula.names))).args
        names = dict(zip(parts, formula.names.values(), strict=True))
        self._meanings: dict[Node, Node] = {}  # What each new symbol stands for.
        self._definitions: dict[Node, Node] = {}
        short: dict[Node, Node] = {}
        for node in walk(root):
            short[node] = node.with_args(tuple(short[arg] for arg in node.args))
            if node in names and node != root and not node.row:
                part = placeholder(names[node], node)
                self._meanings[part] = node
                self._definitions[part] = short[node]
                short[node] = part
        self._root = short[root]
        # The symbol for each differential: dx for the variable, and dh for a part h that varies.
        self._changes = {nodes.symbol(variable): nodes.symbol(dx)}
        self._differentials: dict[Node, Node] = {}
        for part, definition in self._definitions.items():
            if change := differentials(definition, self._changes).get(definition):
                self._differentials[part] = substitute(change.node, {definition: part})
                self._changes[part] = self._new_symbol(f"d{part.detail.name}", change.node)

    def __bool__(self) -> bool:
        """Whether to explain by layers: the formula is real, and some named part varies."""
        is_real = not any(node.is_complex for node in walk(self._formula.node))
        return (
            bool(self._differentials)
            and is_real
            and self._root in differentials(self._root, self._changes)
        )

    def _new_symbol(self, name: str, meaning: Node) -> Node:
        taken = {*self._formula.taken, *(part.detail.name for part in self._meanings)}
        while name in taken:
            name += "_"
        symbol = placeholder(name, meaning)
        self._meanings[symbol] = substitute(printable(meaning), self._meanings)
        return symbol

    def _step(self, relation: Relation, subject: Node, shown: Node, rule: str, left: Label) -> Step:
        def formula(node: Node) -> Formula:
            written_out = polished(substitute(node, self._meanings))
            return Formula(written_out, (*self._formula.declared, self._dx))

        return Step(relation, formula(subject), formula(shown), rule, *left, polished(shown))

    def steps(self, name: Label, gradient: Label) -> Iterator[Step]:
        """The forward pass, then each part's adjoint from last to first, then the gradient."""
        root = self._root
        yield Step("value", self._formula, self._formula, "given", *name, polished(root))
        for part, definition in self._definitions.items():
            yield self._step("value", part, definition, "given", _label(part))
        change = differentials(root, self._changes)[root].node
        whole = f"d{name[0]}", rf"\mathrm{{d}}{name[1]}"
        yield self._step("differential", root, derivation.tidied(change), "chain rule", whole)
        for part in reversed(self._differentials):
            step = self._changes[part]
            if step not in set(walk(change)):
                continue
            slope = self._slope(change, step)
            adjoint = self._new_symbol(f"G_{part.detail.name}", slope)
            rule = f"the gradient by {part.detail.name}: the coefficient of {step.detail.name}"
            yield self._step("adjoint", part, slope, rule, _label(adjoint))
            own = derivation.tidied(self._differentials[part])
            yield self._step("differential", part, own, "chain rule", _label(step))
            rest = derivation.tidied(substitute(change, {step: nodes.zeros(*step.shape)}))
            change = inner(adjoint, own) if rest.value == 0 else add(rest, inner(adjoint, own))
            yield self._step("differential", root, change, f"substitute {step.detail.name}", whole)
            moving = [x for x in self._changes.values() if x in set(walk(change))]
            if len(moving) == 1 and (turned := with_dx_last(change, moving[0].detail)):
                rule = reordering_rule(moving[0].detail)
                yield self._step("differential", root, turned, rule, whole)
        result = derivative(self._formula, self._variable)
        slope = self._slope(change, nodes.symbol(self._dx))
        rule = f"read off the coefficient of {self._dx.name}"
        yield Step("derivative", self._formula, result, rule, *gradient, slope)

    def _slope(self, change: Node, step: Node) -> Node:
        """The coefficient of one differential, `step`, in `change`."""
        others = {x: nodes.zeros(*x.shape) for x in self._changes.values() if x != step}
        term = substitute(change, others)
        return derivation.slope(printable(term), term, step.detail)


def _label(symbol: Node) -> Label:
    return symbol.detail.name, name_latex(symbol.detail.name)
