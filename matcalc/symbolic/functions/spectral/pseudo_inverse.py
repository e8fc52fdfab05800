"""The Moore–Penrose pseudo-inverse."""

import jax.numpy as jnp

from matcalc.symbolic.expression.nodes import Node
from matcalc.symbolic.expression.operators import add, chain, matmul, neg, sub
from matcalc.symbolic.expression.text import ATOM, POWER, Printed, within
from matcalc.symbolic.functions.complex_numbers import adjoint
from matcalc.symbolic.functions.linear_algebra.factorisations import svd
from matcalc.symbolic.functions.linear_algebra.factors import is_symmetric
from matcalc.symbolic.functions.spectral.perturbation import weighted
from matcalc.symbolic.functions.spectral.singular_values import of_matrix
from matcalc.symbolic.functions.table import constant, define


def _d_pinv(y: Node, position: int, dx: Node) -> Node:
    """Golub and Pereyra's formula for constant rank. Neither projector is formed."""
    (x,) = y.args
    from_rows = chain(matmul, y, adjoint(y), adjoint(dx))
    from_columns = matmul(adjoint(dx), matmul(adjoint(y), y))
    return chain(
        add,
        neg(chain(matmul, y, dx, y)),
        sub(from_rows, chain(matmul, from_rows, x, y)),
        sub(from_columns, matmul(y, matmul(x, from_columns))),
    )


def _pinv_by_svd(y: Node) -> Node:
    left, values, right = svd(*y.args)
    weights = Node("_inverted_above_noise", (values, *y.args), values.shape)
    return weighted(right, weights, left)


of_matrix(
    "nm",
    name="pinv",
    on_complex="other",
    summary="The Moore–Penrose pseudo-inverse. Singular values up to max(m, n) machine epsilons "
    "of the largest count as zero, and derivatives hold where the rank stays the same.",
    evaluate=lambda x: jnp.linalg.pinv(x, rtol=max(x.shape) * jnp.finfo(x.dtype).eps),
    differential=_d_pinv,
    computed_as=_pinv_by_svd,
    is_symmetric=lambda y: is_symmetric(*y.args),
    latex=lambda y, args: Printed(f"{within(args[0], ATOM)}^{{+}}", POWER),
)
define(
    name="_inverted_above_noise",
    summary="The singular values of a pseudo-inverse, with SciPy's and MATLAB's cut-off.",
    differential=constant,
    source={"": "_inverted_above_noise({args})"},
    helpers={
        "": """
def _inverted_above_noise(s, X):
    negligible = s <= max(X.shape) * {xp}.finfo(s.dtype).eps * s[0]
    return {xp}.where(negligible, 0, 1 / {xp}.where(negligible, 1, s))"""
    },
)
