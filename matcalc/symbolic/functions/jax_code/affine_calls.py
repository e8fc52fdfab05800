"""Calls of an affine function symbol, such as a gather. JAX applies its linear part."""

from matcalc.symbolic.expression.nodes import Node
from matcalc.symbolic.functions.jax_code.stop_gradient import without_derivative
from matcalc.symbolic.functions.table import define, multilinear


def as_affine(call: Node) -> Node:
    """A call of a function symbol whose derivative is constant, so that it adds no curvature."""
    return Node("_affine_value", call.args, call.shape)


def _d_affine(y: Node, position: int, dx: Node) -> Node:
    """The linear part keeps the arguments, since indices may depend on them, as in x[argmax(x)]."""
    function, *arguments = y.args
    operands = (dx, function, *map(without_derivative, arguments))
    return Node("_linear_part", operands, y.shape, detail=(position - 1, True, 0))


def _carry_linear_part(y: Node, change: Node, forwards: bool) -> Node:
    """Apply the linear part, or its transpose, to a change with any trailing batch axes."""
    start, end = (y.args[0], y) if forwards else (y, y.args[0])
    position, is_forward, stacked = y.detail
    batch = change.shape[start.ndim :]
    detail = (position, is_forward == forwards, stacked + len(batch))
    return Node(y.op, (change, *y.args[1:]), end.shape + batch, detail=detail)


define(
    name="_affine_value",
    summary="The value of an affine function symbol.",
    differential=_d_affine,
    source={"jax": "{0}({others})"},
)
define(
    name="_linear_part",
    summary="Its derivative by one argument, or the transpose, applied to a stack of changes.",
    differential=lambda y, k, dx: None if k else multilinear(y, k, dx),
    carry=_carry_linear_part,
    source={"jax": "_linear_part(*{detail}, {arrays})"},
    helpers={
        "jax": """
def _linear_part(k, is_forward, stacked, change, f, *args):
    moved = lambda x: f(*args[:k], x, *args[k + 1 :])
    if is_forward:
        carried = lambda v: jax.jvp(moved, (args[k],), (v,))[1]
    else:
        carried = lambda v: jax.vjp(f, *args)[1](v)[k]
    for _ in range(stacked):
        carried = jax.vmap(carried, -1, -1)
    return carried(change)"""
    },
)
