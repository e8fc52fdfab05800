"""A formula, evaluated exactly as written, so that no check rests on the simplifier."""

from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

import jax
import jax.numpy as jnp

from matcalc.checking.arguments import Arguments, Point
from matcalc.checking.layout import Side
from matcalc.checking.subjects.program import Program, operands, point_of
from matcalc.checking.subjects.subject import FlatFunction, Subject, Term
from matcalc.checking.subjects.terms import MOST_TERMS
from matcalc.checking.trees import Part, flatten
from matcalc.symbolic import literal
from matcalc.symbolic.expression import nodes
from matcalc.symbolic.expression.nodes import Node
from matcalc.symbolic.expression.operators import mul
from matcalc.symbolic.expression.text import brief


class FormulaSubject(Subject):
    """An expression at fixed sizes. `arguments` has a leaf for each symbol."""

    program: Program
    trusts_autodiff = True

    def __init__(self, root: Node, arguments: Arguments, sizes: Mapping[str, int]) -> None:
        self._root, self.arguments, self._sizes = root, arguments, sizes
        self.program = self._program_of(root)
        value = jax.eval_shape(
            lambda *x: self._value(root, *x), *operands(arguments, arguments.example)
        )
        self.outputs = Side(
            jax.tree.structure(0), [Part("f", value.shape, value.dtype.kind == "c")]
        )

    def _value(self, root: Node, x: Any, others: dict[int, Any]) -> Any:
        values = dict(zip(self.arguments.names, point_of(self.arguments, x, others), strict=True))
        return literal.evaluate(root, values, self._sizes)

    def _program_of(self, root: Node) -> Program:
        return Program(lambda *x: flatten([self._value(root, *x)], jnp), self.arguments)

    def flat_function(self, point: Point) -> FlatFunction:
        return self.program.flat_function(point)

    def terms(self) -> Iterator[Term]:
        (variable,) = self.arguments.named(self.arguments.variable)
        for term, rest in islice(_split(self._root, variable), MOST_TERMS):
            yield Term(f"the term {brief(term)}", self._program_of(rest))


def _split(node: Node, variable: str) -> Iterator[tuple[Node, Node]]:
    """Each added term that depends on the variable, and the expression without it."""
    moving = [
        k
        for k, arg in enumerate(node.args)
        if any(symbol.name == variable for symbol in nodes.symbols_in(arg))
    ]
    is_sum = node.op in ("add", "sub")
    scaled = len(moving) == 1 and (node.op == "mul" or (node.op, moving) == ("div", [0]))
    for k in moving if is_sum or scaled or node.op in ("neg", "sum", "mean", "tr") else ():
        operand = node.args[k]
        parts = list(islice(_split(operand, variable), MOST_TERMS))
        if is_sum and len(moving) == 2 and operand.op not in ("add", "sub"):
            parts.insert(0, (operand, mul(nodes.ZERO, operand)))
        for term, rest in parts:
            yield term, node.with_args((*node.args[:k], rest, *node.args[k + 1 :]))
