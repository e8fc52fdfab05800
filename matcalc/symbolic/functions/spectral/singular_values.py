"""The thin singular value decomposition X = U*diag(σ)*V', and the norms that it gives."""

from functools import partial
from typing import Any

import jax.numpy as jnp

from matcalc.errors import ShapeError
from matcalc.symbolic.expression.nodes import TWO, Node, number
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
from matcalc.symbolic.functions.complex_numbers import adjoint, real_change
from matcalc.symbolic.functions.linear_algebra.factorisations import at_end, svd, why_not_finite
from matcalc.symbolic.functions.spectral.divided_differences import gaps_from, over_gaps
from matcalc.symbolic.functions.spectral.perturbation import SINGULAR, as_extreme, change_in_values
from matcalc.symbolic.functions.table import Layout, apply, define


def of_matrix(axes: str, **fields: Any) -> None:
    """Define a function of an m×n matrix whose result has these axes; k is min(m, n)."""

    def layout(name: str, x: Node, axis: None) -> Layout:
        if x.ndim != 2:
            raise ShapeError(f"{name} needs a matrix, but {describe(x)}.")
        sizes = {"m": x.shape[0], "n": x.shape[1], "k": smaller_size(*x.shape)}
        return tuple(sizes[letter] for letter in axes), False

    define(operands=("matrix(m,n)",), layout=layout, domain=why_not_finite, **fields)


def _literal_vectors(side: str, x: Any) -> Any:
    left, _, right = jnp.linalg.svd(x, full_matrices=False)
    return left if side == "left" else right.conj().T


def _seen_from(side: str, matrix: Node, dx: Node) -> tuple[Node, Node, Node, Node]:
    """U, σ, V and dX. For the right side they are those of X', whose left vectors are V."""
    left, values, right = SINGULAR.of(matrix)
    return (left, values, right, dx) if side == "left" else (right, values, left, adjoint(dx))


def _outside_span(own: Node, change: Node) -> Node:
    """(I − U*U')*change, the part that is orthogonal to all the vectors U."""
    return sub(change, matmul(own, matmul(adjoint(own), change)))


def _d_vectors(side: str, y: Node, position: int, dx: Node) -> Node:
    """For P = U'*dX*V, the part of duⱼ along uᵢ is (Pᵢⱼσⱼ + σᵢPⱼᵢ)/(σⱼ² − σᵢ²)."""
    own, values, other, dx = _seen_from(side, y.args[0], dx)
    image = matmul(dx, other)
    rotated = matmul(adjoint(own), image)
    scaled = mul(rotated, transpose(values))
    coefficients = over_gaps(add(scaled, adjoint(scaled)), power(values, TWO), is_hermitian=True)
    in_span = neg(matmul(own, coefficients))
    if y.is_complex:  # uⱼ and vⱼ share the change of phase that Im Pⱼⱼ makes.
        phases = apply("diag", sub(rotated, adjoint(rotated)))
        in_span = add(in_span, mul(own, transpose(div(phases, mul(number(4), values)))))
    if own.shape[0] == own.shape[1]:
        return in_span
    return add(in_span, div(_outside_span(own, image), transpose(values)))


of_matrix(
    "k",
    name="svals",
    on_complex="real",
    summary="The min(m, n) singular values of an m×n matrix, in descending order.",
    evaluate=jnp.linalg.svdvals,
    differential=lambda y, _, dx: change_in_values(dx, y.args[0], SINGULAR),
    computed_as=lambda y: svd(*y.args).values,
)
for _side, _axes, _letter in (("left", "mk", "U"), ("right", "nk", "V")):
    of_matrix(
        _axes,
        name=f"{_side}_svecs",
        on_complex="other",
        has_phase=True,
        summary=f"{_letter} in the thin decomposition X = U*diag(svals(X))*V'.",
        evaluate=partial(_literal_vectors, _side),
        differential=partial(_d_vectors, _side),
        computed_as=lambda y, side=_side: getattr(svd(*y.args), side),
    )


def _extreme(end: str, word: str, index: int) -> None:
    """Define the singular value at one end and its vectors. Ties among the others do not matter."""
    value, left, right = f"sigma_{end}", f"left_svec_{end}", f"right_svec_{end}"

    def d_value(y: Node, position: int, dx: Node) -> Node:
        u, v = apply(left, *y.args), apply(right, *y.args)
        return real_change(y, chain(matmul, adjoint(u), dx, v))

    def d_vector(side: str, y: Node, position: int, dx: Node) -> Node:
        """One column of the change in all the vectors."""
        own, values, other, dx = _seen_from(side, y.args[0], dx)
        sigma = apply(value, *y.args)
        partner = apply(right if side == "left" else left, *y.args)
        image = matmul(dx, partner)
        # (σp + σᵢq)/(σ² − σᵢ²) = ((p + q)/(σ − σᵢ) + (p − q)/(σ + σᵢ))/2.
        p, q = matmul(adjoint(own), image), matmul(adjoint(other), matmul(adjoint(dx), y))
        near = apply("pseudo_reciprocal", gaps_from(sigma, values))
        far = apply("pseudo_reciprocal", add(sigma, values))
        in_span = matmul(own, div(add(mul(add(near, far), p), mul(sub(near, far), q)), TWO))
        if own.shape[0] == own.shape[1]:
            return in_span
        return add(in_span, div(_outside_span(own, image), sigma))

    of_matrix(
        "",
        name=value,
        on_complex="real",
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
        of_matrix(
            axes,
            name=name,
            on_complex="other",
            has_phase=True,
            summary=f"The {side} singular vector for the {word} singular value.",
            evaluate=lambda x, side=side: _literal_vectors(side, x)[:, index],
            differential=partial(d_vector, side),
            computed_as=lambda y, side=side: at_end(getattr(svd(*y.args), side), index),
            latex=rf"{letter}_{{\sigma\{end}}}({{0}})",
        )


_extreme("max", "largest", 0)
_extreme("min", "smallest", -1)


of_matrix(
    "",
    name="nuclear_norm",
    on_complex="real",
    summary="The sum of the singular values. Where one is zero, the gradient is the subgradient "
    "U*V' over all min(m, n) pairs of singular vectors.",
    evaluate=lambda x: jnp.sum(jnp.linalg.svdvals(x)),
    differential=lambda y, _, dx: apply("sum", change_in_values(dx, y.args[0], SINGULAR)),
    computed_as=lambda y: apply("sum", apply("svals", *y.args)),
    piecewise=True,
    latex=r"\lVert {0}\rVert_*",
)
