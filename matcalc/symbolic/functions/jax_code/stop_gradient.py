"""Expressions that a derivative treats as constants."""

import jax

from matcalc.symbolic.expression.nodes import Node
from matcalc.symbolic.functions.table import constant, define


def stop_gradient(x: Node) -> Node:
    """x, as a constant for all derivatives, also those that JAX takes of a kernel."""
    if x.value is not None or x.op == "stop_gradient":
        return x
    return Node("stop_gradient", (x,), x.shape, x.row)


def without_derivative(x: Node) -> Node:
    """x, whose derivative is known to be zero or unused, as for y[argmax(x)] by x.

    JAX can still differentiate the kernel through it, by y in that example.
    """
    return Node("without_derivative", (x,), x.shape, x.row)


define(
    name="stop_gradient",
    summary="The operand, with no derivative.",
    family="entrywise",
    has_own_syntax=True,
    evaluate=lambda y, args, sizes: jax.lax.stop_gradient(args[0]),
    differential=constant,
    source={"numpy": "{0}", "jax": "jax.lax.stop_gradient({0})", "torch": "torch.detach({arrays})"},
)
define(
    name="without_derivative",
    summary="The operand, whose derivative need not be computed.",
    family="entrywise",
    has_own_syntax=True,
    evaluate=lambda y, args, sizes: args[0],
    differential=constant,
    source={"": "{0}"},
    text=lambda y, args: args[0],
    latex=lambda y, args: args[0],
)
