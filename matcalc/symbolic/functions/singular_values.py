"""The thin singular value decomposition X = U*diag(σ)*V', its norms, and the pseudo-inverse."""

from functools import partial
from typing import Any

import jax.numpy as jnp

from matcalc.errors import ShapeError
from matcalc.symbolic.expression.nodes import TWO, Node
from matcalc.symbolic.expression.operators import (
    add,
    chain,
    describe,
    div,
    matmul,
    mul,
    neg,
    power,
    sub,
    transpose,
)
from matcalc.symbolic.expression.sizes import smaller_size
from matcalc.symbolic.expression.text import ATOM, POWER, Printed, within
from matcalc.symbolic.functions.chains import is_symmetric
from matcalc.symbolic.functions.divided_differences import over_gaps
from matcalc.symbolic.functions.factorisations import at_end, svd, why_not_finite
from matcalc.symbolic.functions.spectra import SINGULAR, as_extreme, change_in_values, weighted
from matcalc.symbolic.functions.table import Layout, apply, constant, define


def _of_matrix(axes: str, **fields: Any) -> None:
    """Define a function of an m×n matrix whose result has these axes; k is min(m, n)."""

    def layout(name: str, x: Node, axis: None) -> Layout:
        if x.ndim != 2:
            raise ShapeError(f"{name} needs a matrix, but {describe(x)}.")
        sizes = {"m": x.shape[0], "n": x.shape[1], "k": smaller_size(*x.shape)}
        return tuple(sizes[letter] for letter in axes), False

    define(operands=("matrix(m,n)",), layout=layout, domain=why_not_finite, **fields)


def _literal_vectors(side: str, x: Any) -> Any:
    left, _, right = jnp.linalg.svd(x, full_matrices=False)
    return left if side == "left" else right.T


def _facing(side: str, matrix: Node, dx: Node) -> tuple[Node, Node, Node, Node]:
    """U, σ, V and dX; for the right side, those of the transpose."""
    left, values, right = SINGULAR.of(matrix)
    return (left, values, right, dx) if side == "left" else (right, values, left, transpose(dx))


def _beyond_span(own: Node, change: Node) -> Node:
    return sub(change, matmul(own, matmul(transpose(own), change)))


def _d_vectors(side: str, y: Node, position: int, dx: Node) -> Node:
    """For P = U'*dX*V, vector j turns towards vector i by (Pᵢⱼσⱼ + σᵢPⱼᵢ)/(σⱼ² − σᵢ²)."""
    own, values, other, dx = _facing(side, y.args[0], dx)
    moved = matmul(dx, other)
    scaled = mul(matmul(transpose(own), moved), transpose(values))
    turn = neg(matmul(own, over_gaps(add(scaled, transpose(scaled)), power(values, TWO))))
    if own.shape[0] == own.shape[1]:
        return turn
    return add(turn, div(_beyond_span(own, moved), transpose(values)))


_of_matrix(
    "k",
    name="svals",
    summary="The min(m, n) singular values of an m×n matrix, in descending order.",
    evaluate=jnp.linalg.svdvals,
    differential=lambda y, _, dx: change_in_values(dx, y.args[0], SINGULAR),
    computed_as=lambda y: svd(*y.args).values,
)
for _side, _axes, _letter in (("left", "mk", "U"), ("right", "nk", "V")):
    _of_matrix(
        _axes,
        name=f"{_side}_svecs",
        summary=f"{_letter} in the thin decomposition X = U*diag(svals(X))*V'.",
        evaluate=partial(_literal_vectors, _side),
        differential=partial(_d_vectors, _side),
        computed_as=lambda y, side=_side: getattr(svd(*y.args), side),
    )


def _extreme(end: str, word: str, index: int) -> None:
    """Define the singular value at one end and its vectors. Ties among the others do not matter."""
    value, left, right = f"sigma_{end}", f"left_svec_{end}", f"right_svec_{end}"

    def d_value(y: Node, position: int, dx: Node) -> Node:
        return chain(matmul, transpose(apply(left, *y.args)), dx, apply(right, *y.args))

    def d_vector(side: str, y: Node, position: int, dx: Node) -> Node:
        """One column of the change in all the vectors."""
        own, values, other, dx = _facing(side, y.args[0], dx)
        sigma, partner = apply(value, *y.args), apply(right if side == "left" else left, *y.args)
        moved = matmul(dx, partner)
        # (σp + σᵢq)/(σ² − σᵢ²) = ((p + q)/(σ − σᵢ) + (p − q)/(σ + σᵢ))/2, and p = q at σ itself.
        p, q = matmul(transpose(own), moved), matmul(transpose(other), matmul(transpose(dx), y))
        near, far = (apply("pseudo_reciprocal", op(sigma, values)) for op in (sub, add))
        turn = matmul(own, div(add(mul(add(near, far), p), mul(sub(near, far), q)), TWO))
        if own.shape[0] == own.shape[1]:
            return turn
        return add(turn, div(_beyond_span(own, moved), sigma))

    _of_matrix(
        "",
        name=value,
        summary=f"The {word} singular value. Where it is repeated or zero, the gradient is the "
        f"subgradient u*v' for u = `{left}` and v = `{right}`.",
        evaluate=lambda x: jnp.linalg.svdvals(x)[index],
        differential=d_value,
        computed_as=lambda y: at_end(svd(*y.args).values, index),
        piecewise=True,
        recognised=dict.fromkeys((end, "slice"), partial(as_extreme, "svals", value, index, end)),
        latex=rf"\sigma_{{\{end}}}({{0}})",
    )
    for name, side, axes, letter in ((left, "left", "m", "u"), (right, "right", "n", "v")):
        _of_matrix(
            axes,
            name=name,
            summary=f"The {side} singular vector for the {word} singular value.",
            evaluate=lambda x, side=side: _literal_vectors(side, x)[:, index],
            differential=partial(d_vector, side),
            computed_as=lambda y, side=side: at_end(getattr(svd(*y.args), side), index),
            latex=rf"{letter}_{{\sigma\{end}}}({{0}})",
        )


_extreme("max", "largest", 0)
_extreme("min", "smallest", -1)


def _as_sum(y: Node) -> Node:
    return apply("sum", apply("svals", *y.args))


_of_matrix(
    "",
    name="nuclear_norm",
    summary="The sum of the singular values. Where one is zero, the gradient is the subgradient "
    "U*V' over all min(m, n) pairs of singular vectors.",
    evaluate=lambda x: jnp.sum(jnp.linalg.svdvals(x)),
    differential=lambda y, _, dx: apply("sum", change_in_values(dx, y.args[0], SINGULAR)),
    computed_as=_as_sum,
    piecewise=True,
    latex=r"\lVert {0}\rVert_*",
)


def _d_pinv(y: Node, position: int, dx: Node) -> Node:
    """Golub and Pereyra's formula for constant rank. Neither projector is formed."""
    (x,), turned = y.args, transpose(dx)
    from_rows = chain(matmul, y, transpose(y), turned)
    from_columns = matmul(turned, matmul(transpose(y), y))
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


_of_matrix(
    "nm",
    name="pinv",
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
