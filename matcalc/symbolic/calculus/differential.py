"""The differential of an expression: its first-order change when one symbol changes by dx."""

from typing import NamedTuple

from matcalc.symbolic.expression import nodes
from matcalc.symbolic.expression.nodes import ONE, Node, number, rational_value, walk
from matcalc.symbolic.expression.operators import (
    add,
    chain,
    div,
    matmul,
    matrix_power,
    mul,
    neg,
    power,
    sub,
    transpose,
)
from matcalc.symbolic.functions import FUNCTIONS, apply, inner

TWO = number(2)


class Change(NamedTuple):
    """The differential of one subexpression, and the rule that gave it."""

    node: Node
    rule: str


def differentials(root: Node, variable: Node, dx: Node) -> dict[Node, Change]:
    """The differential of each subexpression that changes with `variable`, innermost first."""
    changes = {variable: Change(dx, "definition")}
    for node in walk(root):
        moving = {k: changes[arg].node for k, arg in enumerate(node.args) if arg in changes}
        if node.op == "pow" and node.args[0].op == "norm" and node.args[1] == TWO and moving:
            (inside,) = node.args[0].args
            changes[node] = Change(mul(TWO, inner(inside, changes[inside].node)), "squared norm")
        elif moving and (change := _differential_of(node, moving)):
            changes[node] = change
    return changes


def _differential_of(node: Node, moving: dict[int, Node]) -> Change | None:
    """The differential of one operation, given those of its operands by position."""
    parts = [(k, part) for k, dx in moving.items() if (part := _partial(node, k, dx))]
    if not parts:
        return None
    subtracted = node.op in ("sub", "div")
    total = neg(parts[0][1]) if subtracted and parts[0][0] else parts[0][1]
    for _, part in parts[1:]:
        total = sub(total, part) if subtracted else add(total, part)
    if total.shape != node.shape:
        # A scalar or a row that was broadcast changes every entry.
        filler = nodes.ones(*node.shape)
        total = mul(total, transpose(filler) if node.row else filler)
    return Change(total, _rule(node, moving))


def _partial(node: Node, position: int, dx: Node) -> Node | None:
    """The change that one operand causes, without the minus sign of a − b or a/b."""
    if node.op in FUNCTIONS:
        function = FUNCTIONS[node.op]
        return function.differential(node, position if function.arity > 1 else node.args[0], dx)
    match node.op, node.args:
        case "add" | "sub", _:
            return dx
        case "div", (above, below) if position:
            return div(mul(above, dx), power(below, TWO))
        case "pow", (base, _) if position:
            return chain(mul, node, apply("log", base), dx)
        case "pow", (base, exponent):
            return _power_rule(base, exponent, dx)
        case "matpow", (base, exponent):
            count = int(exponent.detail)
            products = [_sandwich(base, before, dx, count - 1 - before) for before in range(count)]
            return chain(add, *products) if products else None
        case "neg" | "transpose" | "mul" | "div" | "matmul" | "einsum", args:
            return node.with_args((*args[:position], dx, *args[position + 1 :]))
    raise NotImplementedError(f"{node.op} has no differentiation rule")


def _power_rule(base: Node, exponent: Node, dx: Node) -> Node | None:
    value = rational_value(exponent)
    if value in (0, 1):
        return dx if value else None
    lowered = sub(exponent, ONE) if value is None else number(value - 1)
    return chain(mul, exponent, base if value == 2 else power(base, lowered), dx)


def _sandwich(base: Node, before: int, dx: Node, after: int) -> Node:
    left, right = ([matrix_power(base, count)] if count else [] for count in (before, after))
    return chain(matmul, *left, dx, *right)


def _rule(node: Node, moving: dict[int, Node]) -> str:
    match node.op:
        case "add" | "sub":
            return "sum rule" if len(moving) > 1 else "a constant does not change"
        case "div" if 1 in moving:
            return "quotient rule"
        case "mul" | "div" | "matmul" | "einsum" | "outer" | "kron":
            return "product rule" if len(moving) > 1 else "constant factor"
        case "pow":
            return "exponent rule" if 1 in moving else "power rule"
        case "matpow":
            return "product rule"
        case "neg" | "transpose" | "tr" | "diag" | "sum" | "mean" | "vec" | "unvec":
            return "linearity"
    inner = "" if node.args[min(moving)].op == "symbol" else "chain rule, "
    return f"{inner}derivative of {node.op}"
