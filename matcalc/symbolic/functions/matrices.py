"""Inverses and factorisations of a square matrix."""

import jax.numpy as jnp

from matcalc.errors import ShapeError
from matcalc.symbolic.expression.nodes import ONE, Node
from matcalc.symbolic.expression.operators import chain, describe, div, matmul, neg, require_square
from matcalc.symbolic.functions.table import Layout, apply, define, same_square

# The compiler knows this entry: it shares the factorisation, and turns a product into a solve.
define(
    name="inv",
    summary="The inverse of a square matrix.",
    operands=("matrix(n,n)",),
    layout=same_square,
    of_scalar=lambda x: div(ONE, x),
    evaluate=jnp.linalg.inv,
    differential=lambda y, _, dx: neg(chain(matmul, y, dx, y)),
    spellings=("inverse",),
)


def _solve_layout(name: str, matrix: Node, right: Node, axis: None) -> Layout:
    require_square(name, matrix)
    if not right.ndim or right.row:
        raise ShapeError(f"solve needs a column or matrix on the right, but {describe(right)}.")
    if right.shape[0] != matrix.shape[1] or right.ndim > 2:
        message = f"Cannot solve: {describe(matrix)} and {describe(right)}."
        raise ShapeError(message, (matrix.shape[1], right.shape[0]))
    return right.shape, False


define(
    name="solve",
    summary="`solve(A, b)` is `inv(A) @ b`.",
    operands=("matrix(n,n)", "vector(n)"),
    layout=_solve_layout,
    evaluate=jnp.linalg.solve,
    differential=lambda y, k, dx: apply("solve", y.args[0], dx if k else neg(matmul(dx, y))),
    definition=lambda y: matmul(apply("inv", y.args[0]), y.args[1]),
)
