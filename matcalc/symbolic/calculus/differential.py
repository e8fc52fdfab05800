"""The differential of an expression: its first-order change when one symbol changes by dx."""

from collections.abc import Mapping
from typing import NamedTuple

from matcalc.symbolic.calculus.batching import Batch
from matcalc.symbolic.expression.indices import Subscript, pick
from matcalc.symbolic.expression.nodes import TWO, Node, placeholder, walk
from matcalc.symbolic.expression.operators import (
    add,
    chain,
    div,
    filled,
    matmul,
    matrix_power,
    mul,
    neg,
    sub,
)
from matcalc.symbolic.functions import FUNCTIONS, apply, inner
from matcalc.symbolic.functions.complex_numbers import conj, real_change
from matcalc.symbolic.functions.table import multilinear, power_rule
from matcalc.symbolic.functions.unspecified import derivative_name, is_function


class Change(NamedTuple):
    """The differential of one subexpression, and the rule that gave it."""

    node: Node
    rule: str


def differentials(root: Node, moves: Mapping[Node, Node]) -> dict[Node, Change]:
    """The differential of each subexpression that depends on the variables, innermost first.

    `moves` maps each variable to its differential, such as x to dx.
    """
    changes = {variable: Change(dx, "definition") for variable, dx in moves.items()}
    for node in walk(root, moves):
        moving = {k: changes[arg].node for k, arg in enumerate(node.args) if arg in changes}
        match node:
            case Node("pow", [Node("norm", [inside], ()), two]) if two == TWO and moving:
                product = real_change(node.args[0], inner(conj(inside), changes[inside].node))
                changes[node] = Change(mul(TWO, product), "squared norm")
            case _ if moving and (change := _differential_of(node, moving)):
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
    return Change(filled(total, node), _rule(node, moving))


def _partial(node: Node, position: int, dx: Node) -> Node | None:
    """The change that one operand causes, without the minus sign of a − b or a/b."""
    if function := FUNCTIONS.get(node.op):
        is_stack = function.stacks and dx.ndim > 2
        return _of_stack(node, dx) if is_stack else function.differential(node, position, dx)
    match node.op, node.args:
        case "add" | "sub", _:
            return dx
        case "div", (_, below) if position:
            return div(mul(node, dx), below)  # Unlike a*dx/b², this squares nothing.
        case "pow", (base, _) if position:
            return chain(mul, node, apply("log" if base.value else "_log_of_base", base), dx)
        case "pow", (base, exponent):
            return power_rule(base, exponent, dx)
        case "matpow", (base, exponent):
            count = int(exponent.detail)
            products = [_sandwich(base, before, dx, count - 1 - before) for before in range(count)]
            return chain(add, *products) if products else None
    return multilinear(node, position, dx)


def _of_stack(node: Node, dx: Node) -> Node | None:
    """The differential of a matrix function that is applied to each matrix of a stack."""
    item = placeholder("<item>", pick(node.args[0], [Subscript("i")]))
    change = placeholder("<change>", pick(dx, [Subscript("i")]))
    one = _partial(apply(node.op, item), 0, change)
    return one and Batch(dx.shape[0], {item: node.args[0], change: dx}).stack(one)


def _sandwich(base: Node, before: int, dx: Node, after: int) -> Node:
    """base^before * dx * base^after."""
    left, right = ([matrix_power(base, count)] if count else [] for count in (before, after))
    return chain(matmul, *left, dx, *right)


def _rule(node: Node, moving: dict[int, Node]) -> str:
    """The name of the rule, for a derivation."""
    if (function := FUNCTIONS.get(node.op)) and not function.is_linear:
        chained = "" if node.args[min(moving)].op == "symbol" else "chain rule, "
        name = derivative_name(node.args[0]) if is_function(node.args[0]) else node.op
        name = "a" + name.replace("_", " ") if function.is_internal else name
        return f"{chained}derivative of {name}"
    match node.op:
        case "add" | "sub":
            return "sum rule" if len(moving) > 1 else "a constant does not change"
        case "div" if 1 in moving:
            return "quotient rule"
        case "pow":
            return "exponent rule" if 1 in moving else "power rule"
    if len(moving) > 1 or node.op == "matpow":
        return "product rule"
    return "constant factor" if len(node.args) == 2 or node.op == "einsum" else "linearity"
