"""Sums, means and norms, of all entries or along an axis."""

import jax.numpy as jnp

from matcalc.symbolic.expression.nodes import TWO, Node, number, size_number
from matcalc.symbolic.expression.operators import column, div, flipped, mul, power
from matcalc.symbolic.expression.primitives import contract
from matcalc.symbolic.expression.sizes import size_product
from matcalc.symbolic.functions.linear import inner
from matcalc.symbolic.functions.table import Layout, apply, define, multilinear


def reduced(name: str, x: Node, axis: int | None) -> Layout:
    """The layout of a function that takes away one axis, or all."""
    return (() if axis is None else x.shape[:axis] + x.shape[axis + 1 :]), False


def inner_along(left: Node, right: Node, axis: int | None) -> Node:
    """The inner product of two arrays, or of their slices along `axis`."""
    return inner(left, right) if axis is None else apply("sum", mul(left, right), axis=axis)


def _sum_definition(y: Node) -> Node:
    (x,) = y.args
    kept = [axis for axis in range(x.ndim) if y.detail not in (None, axis)]
    return contract(kept, y.shape, (x, range(x.ndim)))


define(
    name="sum",
    summary="The sum of all entries, or along `axis`.",
    family="reduction",
    operands=("matrix(m,n)",),
    layout=reduced,
    works_in_stages=True,
    evaluate=jnp.sum,
    differential=multilinear,
    definition=_sum_definition,
)


def _mean_definition(y: Node) -> Node:
    (x,) = y.args
    count = size_product(*x.shape) if y.detail is None else x.shape[y.detail]
    return div(apply("sum", x, axis=y.detail), size_number(count))


define(
    name="mean",
    summary="The mean of all entries, or along `axis`.",
    family="reduction",
    operands=("matrix(m,n)",),
    layout=reduced,
    works_in_stages=True,
    evaluate=jnp.mean,
    differential=multilinear,
    definition=_mean_definition,
    spellings=("average", "avg"),
)


def _squared(root: Node) -> Node | None:
    """The square of a norm, or of the root of a sum of squares, without the root."""
    if root.op == "norm":
        return apply("sum", power(root.args[0], TWO), axis=root.detail)
    match root:
        case Node("sqrt", [Node("sum", [Node("pow", [_, exponent])]) as total]) if exponent == TWO:
            return total
        case Node("sqrt", [Node("matmul", [left, right], ()) as total]):
            return total if flipped(left) == column(right) else None
    return None


def _power_of_norm(y: Node) -> Node | None:
    """‖x‖ᵖ = (Σ x²)^(p/2). For p ≥ 2 its gradient at zero is then zero, and not 0/0."""
    base, exponent = y.args[0], y.args[1].value
    if exponent is None or exponent < 2 or (square := _squared(base)) is None:
        return None
    return square if exponent == 2 else power(square, number(exponent / 2))


define(
    name="norm",
    summary="The Euclidean norm of a vector or along `axis`, or the Frobenius norm of a matrix.",
    family="reduction",
    operands=("matrix(m,n)",),
    layout=reduced,
    works_in_stages=True,
    evaluate=lambda x, axis=None: jnp.sqrt(jnp.sum(x**2, axis)),
    differential=lambda y, _, dx: div(inner_along(y.args[0], dx, y.detail), y),
    definition=lambda y: apply("sqrt", apply("sum", power(y.args[0], TWO), axis=y.detail)),
    kernel_rewrites={
        "pow": _power_of_norm,
        "mul": lambda y: _squared(y.args[0]) if y.args[0] == y.args[1] else None,
    },
    runs_down_columns=False,
    latex=r"\lVert {0}\rVert",
    differs_in={"matlab": "It is the spectral norm there. Write norm(A, 'fro') for the Frobenius."},
)


def _norm1_definition(y: Node) -> Node:
    return apply("sum", apply("abs", y.args[0]), axis=y.detail)


define(
    name="norm1",
    summary="The sum of the absolute values of all entries, or along `axis`.",
    family="reduction",
    operands=("matrix(m,n)",),
    layout=reduced,
    works_in_stages=True,
    evaluate=lambda x, axis=None: jnp.sum(jnp.abs(x), axis),
    differential=lambda y, _, dx: inner_along(apply("sign", y.args[0]), dx, y.detail),
    piecewise=True,
    for_higher_orders=_norm1_definition,
    definition=_norm1_definition,
    runs_down_columns=False,
    latex=r"\lVert {0}\rVert_1",
)
