"""What a derivative is taken by: a symbol, a named part of the formula, σ² or Σ⁻¹."""

import re
from collections.abc import Mapping
from dataclasses import replace
from itertools import count
from typing import NamedTuple

from matcalc.errors import FormulaError
from matcalc.symbolic.calculus import autodiff
from matcalc.symbolic.expression import nodes
from matcalc.symbolic.expression.nodes import TWO, Node, Symbol, placeholder, substitute
from matcalc.symbolic.expression.operators import column, div, flipped, mul
from matcalc.symbolic.formula import Display, Formula, merge_symbols
from matcalc.symbolic.functions import apply
from matcalc.symbolic.identifiers import canonical_name
from matcalc.symbolic.index import derivation
from matcalc.symbolic.reading import parse_together, read


class Question(NamedTuple):
    """A formula, and the variable to differentiate it by.

    For a derivative by a named part, σ² or Σ⁻¹, the formula is rewritten in terms of a new symbol,
    and `meaning` is what that stands for.
    """

    formula: Formula
    variable: Symbol
    meaning: Node | None = None
    replaced: Mapping[Node, Node] = {}  # The substitutions that rewrote the formula.

    def restated(self, text: Formula | str) -> Formula | str:
        """A claim in terms of the variable. Its text may use the names of the formula's parts."""
        formula = self.formula
        parts = {
            placeholder(name, column(node)): node
            for node, name in formula.names.items()
            if node.args
        }
        if not (parts or self.replaced):
            return text
        known = [*formula.declared, *(part.detail for part in parts)]
        try:
            claim = parse_together([text], {}, known)[0]
        except FormulaError:  # Whoever reads the text next will say what is wrong with it.
            return text
        node = substitute(substitute(claim.node, parts), dict(self.replaced))
        declared = tuple(s for s in claim.declared if nodes.symbol(s) not in parts)
        return text if node == claim.node else Formula(node, declared, names=formula.names)

    def answer(self, result: Formula) -> Formula:
        """A result in terms of the user's own symbols."""
        variable, meaning = self.variable, self.meaning
        if meaning is None:
            return result
        values, shown = {nodes.symbol(variable): meaning}, result.display
        is_part = variable.name in self.formula.names.values()
        names = {substitute(node, values): name for node, name in result.names.items()}

        def shortest() -> Node:
            node = substitute(shown.node if shown else result.program, values)
            return node if is_part else derivation.simplified(node)

        return replace(
            result,
            program=autodiff.at(result.program, variable, meaning),
            declared=tuple(found for found in result.declared if found != variable),
            display=Display(shortest),
            names=names,
        )


def question(
    f: Formula | str, wrt: Formula | str, declarations: Mapping[str, Formula | str]
) -> Question:
    """Read the leading arguments that all derivatives share."""
    if isinstance(f, str) and isinstance(wrt, Formula) and wrt.node.op == "symbol":
        declarations = {wrt.node.detail.name: wrt, **declarations}
    formula = read(f, declarations, [wrt] if isinstance(wrt, str) else [])
    if isinstance(wrt, str) and (name := canonical_name(wrt)) not in formula.symbols:
        if parts := [node for node, own in formula.names.items() if own == name]:
            stand_in = placeholder(name, column(parts[0]))
            same = {part: flipped(stand_in) if part.row else stand_in for part in parts}
            return _changed(formula, stand_in.detail, column(parts[0]), same)
        if re.search(r"[\^²⁻(]|\*\*", wrt):
            return _by_function_of_symbol(formula, parse_together([formula, wrt], {})[1].node)
        array, _, subscript = name.partition("_")
        wholes = [x for x in (array, array.capitalize()) if x in formula.symbols]
        if wholes and re.fullmatch(r"\{?[i-l,]+\}?", subscript):
            raise FormulaError(f"Differentiate by {wholes[0]}. That gives every {wrt} at once.")
    variable = formula.symbol(wrt)
    if variable.takes:
        raise FormulaError(f"{variable.name} is a function. Differentiate by one of the arrays.")
    if formula.complete and variable.name in formula.complete.discrete:
        raise FormulaError(
            f"The function was read with integers or booleans for {variable.name}, which have no "
            "derivative. Give an example of floats."
        )
    declared = merge_symbols(formula.declared, [variable])
    return Question(replace(formula, declared=declared), variable)


def _by_function_of_symbol(formula: Formula, meaning: Node) -> Question:
    """The question of a derivative by s² or inv(S), with s or S written in terms of that."""
    is_square = meaning.op == "pow" and meaning.args[1] == TWO
    if not (is_square or meaning.op == "inv") or meaning.args[0].op != "symbol":
        raise FormulaError(
            "A derivative is by a symbol, its square, its inverse, or a part that the formula "
            f"names, as in r'*r where r = X*w - y; not by {Formula(meaning)}."
        )
    original = meaning.args[0]
    stem = original.detail.name + ("2" if is_square else "_inv")
    name = next(name for k in count() if (name := stem + "_" * k) not in formula.taken)
    variable = formula.symbol(original.detail.name)._replace(name=name)
    new = nodes.symbol(variable)
    if not is_square:
        back = apply("inv", new)
    elif original.is_complex:  # The root of 1 is far from the branch cut, whatever the phase.
        back = mul(original, apply("sqrt", div(new, meaning)))
    else:
        back = mul(apply("sign", original), apply("sqrt", new))
    return _changed(formula, variable, meaning, {meaning: new, original: back})


def _changed(
    formula: Formula, variable: Symbol, meaning: Node, parts: dict[Node, Node]
) -> Question:
    if formula.display:
        raise FormulaError(f"Take the derivative by {Formula(meaning)} of the formula itself.")
    root, *named = substitute(Node("results", (formula.program, *formula.names)), parts).args
    names = dict(zip(named, formula.names.values(), strict=True))
    changed = replace(formula, program=root, declared=(*formula.declared, variable), names=names)
    return Question(changed, variable, meaning, parts)
