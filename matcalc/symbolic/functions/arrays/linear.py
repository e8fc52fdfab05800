"""Functions that are linear in each operand: traces, diagonals and outer products.

Each is defined by primitives, from which its derivatives, simplification and code all follow.
"""

import jax.numpy as jnp

from matcalc.errors import ShapeError
from matcalc.symbolic.expression.nodes import Node
from matcalc.symbolic.expression.operators import (
    column,
    describe,
    flipped,
    matmul,
    mul,
    require_square,
    transpose,
)
from matcalc.symbolic.expression.primitives import contract
from matcalc.symbolic.expression.sizes import Size
from matcalc.symbolic.functions.table import Layout, apply, define, multilinear, scalar_of_square


def inner(left: Node, right: Node) -> Node:
    """The sum of the entries of `left .* right`, written as usual for their kind."""
    if left.ndim == 1:
        return matmul(flipped(column(left)), column(right))
    if left.ndim == 2:
        return apply("tr", matmul(flipped(left), right))
    return apply("sum", mul(left, right)) if left.ndim else mul(left, right)


def rows_and_columns(x: Node) -> tuple[Size | None, Size | None]:
    """The sizes of an operand seen as a matrix, with None for an axis that it lacks."""
    if x.ndim > 2:
        raise ShapeError(f"A vector or matrix is needed, but {describe(x)}.")
    rows = x.shape[0] if x.ndim and not x.row else None
    return rows, x.shape[-1] if x.ndim == 2 or x.row else None


define(
    name="tr",
    summary="The trace of a square matrix.",
    operands=("matrix(n,n)",),
    layout=scalar_of_square,
    of_scalar=lambda x: x,
    evaluate=jnp.trace,
    differential=multilinear,
    definition=lambda y: contract((), (), (y.args[0], (0, 0))),
    spellings=("trace",),
)


def _diag_layout(name: str, x: Node, axis: None) -> Layout:
    if x.ndim == 1:
        return x.shape * 2, False
    require_square("diag needs a vector, or else it", x)
    return x.shape[:1], False


define(
    name="diag",
    summary="The diagonal matrix of a vector, or the diagonal of a square matrix.",
    operands=("vector(n)",),
    layout=_diag_layout,
    evaluate=jnp.diag,
    differential=multilinear,
    definition=lambda y: contract([0] * y.ndim, y.shape, (y.args[0], [0] * y.args[0].ndim)),
    spellings=("diagonal",),
)


def _outer_layout(name: str, left: Node, right: Node, axis: None) -> Layout:
    for operand in (left, right):
        if operand.ndim != 1:
            raise ShapeError(f"outer needs two vectors, but {describe(operand)}.")
    return left.shape + right.shape, False


define(
    name="outer",
    summary="The outer product of two vectors.",
    operands=("vector(m)", "vector(n)"),
    layout=_outer_layout,
    evaluate=jnp.outer,
    differential=multilinear,
    definition=lambda y: matmul(column(y.args[0]), transpose(column(y.args[1]))),
)
