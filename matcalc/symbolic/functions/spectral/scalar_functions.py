"""The scalar function h in V*diag(h(λ))*V', as an expression that can be differentiated alone.

Divided differences need several derivatives of h at each eigenvalue, whatever the formula is
differentiated by. So h is lifted out of the formula, and differentiated here.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

from matcalc.symbolic.expression.nodes import ONE, ZERO, Node, postorder, substitute, walk
from matcalc.symbolic.expression.operators import add, div, filled, mul, neg
from matcalc.symbolic.functions.table import FUNCTIONS, apply, power_rule

ARGUMENT = Node("argument")
_OPERATORS = ("add", "sub", "neg", "mul", "div", "pow", "gate")


def parameter(position: int) -> Node:
    return Node("parameter", detail=position)


@dataclass(frozen=True, repr=False)
class ScalarFunction:
    """A scalar expression in `ARGUMENT` and in parameters, whose values are operands of a call."""

    body: Node

    def __repr__(self) -> str:
        return f"ScalarFunction({self.body.key})"  # A node's fingerprint is made from this.

    def __call__(self, x: Node, parameters: Sequence[Node]) -> Node:
        """The function of each entry of x."""
        done = {ARGUMENT: x} | {parameter(k): value for k, value in enumerate(parameters)}
        for node in walk(self.body, set(done)):
            args = tuple(done[arg] for arg in node.args)
            shape = x.shape if any(arg.ndim for arg in args) else ()
            done[node] = Node(node.op, args, shape, detail=node.detail)
        return filled(done[self.body], x)

    def derivative(self, by: Node = ARGUMENT) -> "ScalarFunction":
        """The derivative by the argument, or by a parameter."""
        return ScalarFunction(_slope(self.body, by))

    def rounding(self) -> "ScalarFunction":
        """A running error bound, in units of the machine epsilon.

        It exceeds |h| where h cancels, as log(1 + x) does at a small x.
        """
        bounds = {ARGUMENT: apply("abs", ARGUMENT)}
        for node in walk(self.body):
            if passed := [*_changes(node, bounds)]:
                bounds[node] = apply("abs", node)
                for change in passed:
                    bounds[node] = add(bounds[node], apply("abs", change))
        return ScalarFunction(bounds.get(self.body, ZERO))


def is_entrywise(node: Node) -> bool:
    function = FUNCTIONS.get(node.op)
    return node.op in _OPERATORS or (function is not None and function.family == "entrywise")


def entrywise_leaves(vector: Node) -> list[Node]:
    """The vectors that `vector` combines entry by entry, but for `ones`: x and y in x .* exp(y)."""
    parts = postorder(vector, _entrywise_operands)
    return [x for x in parts if x.ndim and not _entrywise_operands(x) and x.op != "ones"]


def _entrywise_operands(node: Node) -> tuple[Node, ...]:
    return node.args if node.ndim and (is_entrywise(node) or node.op == "transpose") else ()


def entry_of(vector: Node, x: Node) -> Node | None:
    """h at `ARGUMENT`, if `vector` is h(x) entry by entry; None if it needs another vector."""
    if set(entrywise_leaves(vector)) - {x}:
        return None
    done = {x: ARGUMENT}
    for node in postorder(vector, _entrywise_operands, {x}):
        if not node.ndim or node.op == "ones":
            done[node] = ONE if node.ndim else node
        elif node.op == "transpose":
            done[node] = done[node.args[0]]
        else:
            done[node] = Node(node.op, tuple(done[arg] for arg in node.args), detail=node.detail)
    return done[vector]


def varying_parts(entry: Node) -> set[Node]:
    """The parts of a scalar expression that hold `ARGUMENT`."""
    varying = {ARGUMENT}
    for node in walk(entry):
        if not varying.isdisjoint(node.args):
            varying.add(node)
    return varying


def lifted(entry: Node) -> tuple[ScalarFunction, tuple[Node, ...]]:
    """h and its parameters' values, from h at `ARGUMENT`. In exp(t*λ), t becomes a parameter."""
    varying = varying_parts(entry)
    parts = postorder(entry, lambda node: node.args if node in varying else ())
    values = tuple(part for part in parts if part not in varying and part.value is None)
    names = {value: parameter(position) for position, value in enumerate(values)}
    return ScalarFunction(substitute(entry, names)), values


@lru_cache(maxsize=256)
def _slope(body: Node, by: Node) -> Node:
    slopes = {by: ONE}
    for node in walk(body):
        for change in _changes(node, slopes):
            slopes[node] = add(slopes[node], change) if node in slopes else change
    return slopes.get(body, ZERO)


def _changes(y: Node, known: dict[Node, Node]) -> Iterator[Node]:
    """The change in y that each operand with a `known` change causes."""
    for position, operand in enumerate(y.args):
        if operand in known and (change := _partial(y, position, known[operand])):
            yield change


def _partial(y: Node, position: int, dx: Node) -> Node | None:
    if y.op in FUNCTIONS:
        return FUNCTIONS[y.op].differential(y, position, dx)
    match y.op, position:
        case ("add", _) | ("sub", 0):
            return dx
        case ("neg", 0) | ("sub", 1):
            return neg(dx)
        case "mul", _:
            return y.args[1 - position] if dx == ONE else mul(y.args[1 - position], dx)
        case "div", _:
            return div(neg(mul(y, dx)) if position else dx, y.args[1])
        case "gate", _:
            return y.with_args((y.args[0], dx)) if position else None
        case "pow", 1:
            return mul(mul(y, apply("_log_of_base", y.args[0])), dx)
    return power_rule(y.args[0], y.args[1], dx)
