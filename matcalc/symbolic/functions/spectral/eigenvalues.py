"""Eigenvalues and eigenvectors of a symmetric matrix."""

from functools import partial
from typing import Any

from matcalc.symbolic.expression.nodes import Node
from matcalc.symbolic.expression.operators import chain, matmul, neg, require_square
from matcalc.symbolic.functions.complex_numbers import adjoint, real_change
from matcalc.symbolic.functions.linear_algebra.factorisations import (
    at_end,
    eigh,
    literal_eigh,
    why_not_symmetric,
)
from matcalc.symbolic.functions.linear_algebra.factors import symmetric_change, with_known_symmetry
from matcalc.symbolic.functions.spectral.divided_differences import gaps_from, over_gaps
from matcalc.symbolic.functions.spectral.perturbation import (
    EIGEN,
    as_extreme,
    change_in_values,
    recomposed,
)
from matcalc.symbolic.functions.table import Layout, apply, define, same_square, scalar_of_square


def _of_symmetric(name: str, **fields: Any) -> None:
    define(
        name=name,
        operands=("symmetric(n)",),
        domain=why_not_symmetric,
        kernel_rewrites={name: with_known_symmetry},
        **fields,
    )


def _vector_of_square(name: str, x: Node, axis: None) -> Layout:
    require_square(name, x)
    return x.shape[:1], False


def _d_eigvecs(y: Node, position: int, dx: Node) -> Node:
    """First-order perturbation: dvⱼ is the sum over i ≠ j of vᵢ (vᵢ'*dA*vⱼ)/(λⱼ − λᵢ)."""
    (matrix,) = y.args
    rotated = chain(matmul, adjoint(y), symmetric_change(matrix, dx), y)
    return neg(matmul(y, over_gaps(rotated, apply("eigvals", matrix), is_hermitian=True)))


_of_symmetric(
    name="eigvals",
    on_complex="real",
    summary="The eigenvalues of a symmetric matrix, in ascending order.",
    layout=_vector_of_square,
    evaluate=lambda x: literal_eigh(x)[0],
    differential=lambda y, _, dx: change_in_values(dx, y.args[0], EIGEN),
    computed_as=lambda y: eigh(*y.args).values,
)
_of_symmetric(
    name="eigvecs",
    on_complex="other",
    has_phase=True,
    summary="Orthonormal eigenvectors of a symmetric matrix, as columns in the order of `eigvals`.",
    layout=same_square,
    evaluate=lambda x: literal_eigh(x)[1],
    differential=_d_eigvecs,
    computed_as=lambda y: eigh(*y.args).vectors,
)


def _extreme(end: str, word: str, index: int) -> None:
    """Define the eigenvalue at one end and its vector. Ties among the others do not matter."""
    value, vector = f"lambda_{end}", f"eigvec_{end}"

    def d_value(y: Node, position: int, dx: Node) -> Node:
        v = apply(vector, *y.args)
        return real_change(y, chain(matmul, adjoint(v), dx, v))

    def d_vector(y: Node, position: int, dx: Node) -> Node:
        """dv = pinv(λ*I − A)*dA*v."""
        (matrix,) = y.args
        values = apply("eigvals", matrix)
        weights = apply("pseudo_reciprocal", gaps_from(apply(value, matrix), values))
        return matmul(recomposed(weights, matrix, EIGEN), matmul(symmetric_change(matrix, dx), y))

    _of_symmetric(
        name=value,
        on_complex="real",
        summary=f"The {word} eigenvalue of a symmetric matrix. Where it is repeated, the gradient "
        f"is the subgradient v*v' for v = `{vector}`.",
        layout=scalar_of_square,
        of_scalar=lambda x: x,
        evaluate=lambda x: literal_eigh(x)[0][index],
        differential=d_value,
        computed_as=lambda y: at_end(eigh(*y.args).values, index),
        piecewise=True,
        recognised=dict.fromkeys((end, "slice"), partial(as_extreme, "eigvals", value, index, end)),
        latex=rf"\lambda_{{\{end}}}({{0}})",
    )
    _of_symmetric(
        name=vector,
        on_complex="other",
        has_phase=True,
        summary=f"A unit eigenvector for the {word} eigenvalue of a symmetric matrix.",
        layout=_vector_of_square,
        evaluate=lambda x: literal_eigh(x)[1][:, index],
        differential=d_vector,
        computed_as=lambda y: at_end(eigh(*y.args).vectors, index),
        latex=rf"v_{{\{end}}}({{0}})",
    )


_extreme("max", "largest", -1)
_extreme("min", "smallest", 0)
