"""Sums, means and extremes, of all entries or along an axis."""

import jax.numpy as jnp

from matcalc.symbolic.expression.nodes import Node, size_number
from matcalc.symbolic.expression.operators import div, mul, spread
from matcalc.symbolic.expression.primitives import contract, gate
from matcalc.symbolic.expression.sizes import size_product
from matcalc.symbolic.functions.arrays.linear import inner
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


def _d_extreme(y: Node, position: int, dx: Node) -> Node:
    """The change in the largest or smallest entry. As in JAX, it is the mean over any that tie."""
    (x,), axis = y.args, y.detail
    chosen = apply("equal", x, spread(y, x.shape, axis))
    return div(apply("sum", gate(chosen, dx), axis=axis), apply("sum", chosen, axis=axis))


for _name, _word in (("max", "largest"), ("min", "smallest")):
    define(
        name=_name,
        summary=f"The {_word} of all entries, or along `axis`.",
        family="reduction",
        operands=("matrix(m,n)",),
        layout=reduced,
        works_in_stages=True,
        of_scalar=lambda x: x,
        evaluate=getattr(jnp, _name),
        differential=_d_extreme,
        piecewise=True,
        source={"": f"{{xp}}.a{_name}({{0}}, {{axes}})"},
        latex=rf"\{_name}({{0}})",
        spellings=(f"a{_name}",),
    )
