"""Keep XLA from regrouping a plan by the algebra of real numbers.

It folds (1 − p) + 1e-8 into (1 + 1e-8) − p, which loses the guard, and turns (x/t)/t into x/(t*t),
which can overflow. It can do neither with a scalar that it must treat as unknown.
"""

from matcalc.symbolic.compiling.steps import step
from matcalc.symbolic.expression.nodes import ONE, Node, rewritten

_LARGEST_HARMLESS = 1024  # Small multiples of 1/1024 combine exactly, even in float32.


def with_barriers(plan: Node) -> Node:
    """The same steps for JAX, with the scalars that XLA could fold hidden from it."""

    def guarded(node: Node) -> Node | None:
        if node.op not in ("add", "sub", "mul", "div"):
            return None
        operands = tuple(_guarded(node, operand) for operand in node.args)
        return None if operands == node.args else node.with_args(operands)

    return rewritten(plan, guarded)


def _guarded(node: Node, operand: Node) -> Node:
    if operand.value is not None:
        scaled = abs(operand.value) * _LARGEST_HARMLESS
        is_harmless = scaled.denominator == 1 and scaled <= _LARGEST_HARMLESS**2
        return operand if is_harmless else step("barrier", operand)
    if node.op in ("add", "sub") and operand.op == "symbol" and not operand.shape:
        return step("barrier", operand)  # Inside a caller's jit, this may be a constant too.
    inner = operand
    while inner.op in ("transpose", "permute", "align", "reshape"):
        inner = inner.args[0]
    if node.op == inner.op == "div":
        return step("mul", operand, step("barrier", ONE), shape=operand.shape)
    return operand
