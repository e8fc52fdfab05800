"""NumPy's reshape, which takes the entries row after row."""

from matcalc.symbolic.expression.nodes import Node
from matcalc.symbolic.expression.primitives import merge_axes, split_axis
from matcalc.symbolic.expression.sizes import Shape, size_product, size_value
from matcalc.symbolic.expression.text import Printed
from matcalc.symbolic.functions.table import define, multilinear


def reshaped(x: Node, shape: Shape) -> Node:
    """The entries of x, row after row, in another shape."""
    x = x.args[0] if x.op == "reshaped" else x
    return x if x.shape == shape else Node("reshaped", (x,), shape)


def _by_primitives(y: Node) -> Node:
    (x,) = y.args
    while x.ndim > 1:
        x = merge_axes(x, 0)
    for axis, size in enumerate(y.shape[:-1]):
        x = split_axis(x, axis, size, size_product(*y.shape[axis + 1 :]))
    return x


def _carry_reshape(y: Node, change: Node, forwards: bool) -> Node:
    start, end = (y.args[0], y) if forwards else (y, y.args[0])
    return reshaped(change, end.shape + change.shape[start.ndim :])


define(
    name="reshaped",
    summary="An array in another shape, as NumPy's `reshape` gives it.",
    has_own_syntax=True,
    evaluate=lambda y, args, sizes: args[0].reshape([size_value(n, sizes) for n in y.shape]),
    differential=multilinear,
    carry=_carry_reshape,
    definition=_by_primitives,
    source={"": "{xp}.reshape({0}, {shape})"},
    text=lambda y, args: Printed(f"reshape({args[0].text}, {', '.join(map(str, y.shape))})"),
)
