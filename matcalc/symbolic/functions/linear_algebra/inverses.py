"""The inverse, linear solves and the Cholesky factor."""

import jax.numpy as jnp
import numpy as np

from matcalc.errors import ShapeError
from matcalc.symbolic.expression.nodes import ONE, TWO, Node, eye, ones
from matcalc.symbolic.expression.operators import (
    add,
    chain,
    describe,
    div,
    matmul,
    mul,
    neg,
    require_square,
    sub,
)
from matcalc.symbolic.functions.complex_numbers import adjoint
from matcalc.symbolic.functions.linear_algebra.factorisations import why_not_finite
from matcalc.symbolic.functions.table import Layout, apply, define, same_square

# The compiler knows this entry: it turns a product into a solve, and in JAX factorises once.
define(
    name="inv",
    summary="The inverse of a square matrix.",
    operands=("matrix(n,n)",),
    layout=same_square,
    of_scalar=lambda x: div(ONE, x),
    stacks=True,
    evaluate=jnp.linalg.inv,
    on_complex="holomorphic",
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
    on_complex="holomorphic",
    differential=lambda y, k, dx: apply("solve", y.args[0], dx if k else neg(matmul(dx, y))),
    definition=lambda y: matmul(apply("inv", y.args[0]), y.args[1]),
)


def _d_chol(y: Node, position: int, dx: Node) -> Node:
    """dL = L*Φ(inv(L)*dA*inv(L)'), where Φ keeps the lower triangle and halves the diagonal.

    This holds as dA = dL*L' + L*dL', so Φ is applied to the triangle inv(L)*dL plus its transpose.
    """
    mask = sub(apply("tril", ones(*y.shape)), div(eye(y.shape[0]), TWO))
    inverse = apply("inv", y)
    symmetric = div(add(dx, adjoint(dx)), TWO)
    return matmul(y, mul(mask, chain(matmul, inverse, symmetric, adjoint(inverse))))


def _why_not_definite(matrix: np.ndarray) -> str | None:
    if reason := why_not_finite(matrix):
        return reason
    symmetric = matrix / 2 + matrix.conj().T / 2
    try:
        np.linalg.cholesky(symmetric)
    except np.linalg.LinAlgError:
        smallest = np.linalg.eigvalsh(symmetric)[0]
        return f"the matrix is not positive definite: its smallest eigenvalue is {smallest:.3g}"
    return None


define(
    name="chol",
    summary="The lower Cholesky factor L of A = L*L'. As in JAX, A is first made symmetric.",
    operands=("spd(n)",),
    layout=same_square,
    evaluate=jnp.linalg.cholesky,
    on_complex="other",
    differential=_d_chol,
    domain=_why_not_definite,
    source={"": "_chol({0})", "jax": "jnp.linalg.cholesky({0})"},
    helpers={
        "": "def _chol(A):\n    return {xp}.linalg.cholesky(A / 2 + A.conj().T / 2)",
        "jax": "",
    },
    spellings=("cholesky",),
    differs_in={
        "matlab": "It is the upper factor there. Write cholesky(A)' for that, or cholesky(A).",
        "scipy": "It is the upper factor there. Write np.linalg.cholesky(A) for the lower one.",
    },
)
