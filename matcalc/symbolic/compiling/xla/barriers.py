"""Keep XLA from regrouping a plan by the algebra of real numbers.

It folds (1 − p) + 1e-8 into (1 + 1e-8) − p, which loses the 1e-8. It turns (x/t)/t into x/(t*t),
and (t/1000)^13 into t^13/1000^13, which can overflow. An optimization barrier hides a scalar's
value from it, and so prevents all three.
"""

from matcalc.symbolic.compiling.steps import step
from matcalc.symbolic.expression.nodes import ONE, Node, rewritten

# Folding these into a sum or a product is exact, so they need no barrier.
_HARMLESS = (0, 1, 2)


def with_barriers(plan: Node) -> Node:
    """The same steps for JAX, with the scalars that XLA could fold hidden from it."""

    def protected(node: Node) -> Node | None:
        if node.op == "pow":
            operands = (_protected_base(node.args[0]), node.args[1])
        elif node.op in ("add", "sub", "mul", "div"):
            operands = (_protected(node, node.args[0]), _protected(node, node.args[1]))
        else:
            return None
        return None if operands == node.args else node.with_args(operands)

    return rewritten(plan, protected)


def _protected_base(base: Node) -> Node:
    """In the base of a power even a 2 needs a barrier: (t/2)^140 must not become t^140/2^140."""
    if base.op not in ("mul", "div"):
        return base
    return base.with_args(tuple(step("barrier", x) if x.value else x for x in base.args))


def _protected(node: Node, operand: Node) -> Node:
    """An operand of an arithmetic step, behind a barrier if XLA could fold it into the step."""
    if operand.value is not None:
        return operand if abs(operand.value) in _HARMLESS else step("barrier", operand)
    if operand.op == "symbol" and not operand.shape:
        return step("barrier", operand)  # Inside a caller's jit, this may be a constant too.
    inner = operand
    while inner.op in ("transpose", "permute", "align", "reshape"):
        inner = inner.args[0]
    if node.op == inner.op == "div":  # A hidden factor of 1 keeps the two divisions apart.
        return step("mul", operand, step("barrier", ONE), shape=operand.shape)
    return operand
