"""The eigendecomposition and the SVD that all spectral functions of one matrix share."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from matcalc.symbolic.expression.nodes import Node
from matcalc.symbolic.expression.sizes import Shape, smaller_size
from matcalc.symbolic.functions.complex_numbers import real
from matcalc.symbolic.functions.table import constant, define


class Eigh(NamedTuple):
    values: Node
    vectors: Node


class Svd(NamedTuple):
    left: Node
    values: Node
    right: Node


def eigh(matrix: Node) -> Eigh:
    """λ and V in A = V*diag(λ)*V', as a kernel computes them."""
    whole = Node("_eigh", (matrix,))
    return Eigh(real(item_of(whole, 0, matrix.shape[:1])), item_of(whole, 1, matrix.shape))


def svd(matrix: Node) -> Svd:
    """U, σ and V in the thin X = U*diag(σ)*V', as a kernel computes them."""
    whole = Node("_svd", (matrix,))
    m, n = matrix.shape
    k = smaller_size(m, n)
    return Svd(item_of(whole, 0, (m, k)), real(item_of(whole, 1, (k,))), item_of(whole, 2, (n, k)))


def item_of(whole: Node, position: int, shape: Shape) -> Node:
    """One of the arrays that a factorisation returns as a tuple."""
    return Node("_part", (whole,), shape, detail=position)


def at_end(array: Node, index: int) -> Node:
    """The first (0) or last (−1) value or vector of a factorisation."""
    return Node("_last_axis_entry", (array,), array.shape[:-1], detail=index)


def _is_nearly_symmetric(matrix: Any) -> Any:
    """Whether A = A' to half its digits, which allows for rounding in a product or an inverse."""
    tolerance = jnp.finfo(matrix.dtype).eps ** 0.5
    return abs(matrix - matrix.conj().T).max() <= tolerance * abs(matrix).max()


def literal_eigh(matrix: Any) -> tuple[Any, Any]:
    """JAX's eigendecomposition. It and its derivatives are NaN for an unsymmetric matrix."""
    validity = jnp.where(_is_nearly_symmetric(matrix), 1.0, jnp.nan)
    values, vectors = jnp.linalg.eigh(matrix)
    return values * validity, vectors * validity


def why_not_finite(matrix: np.ndarray) -> str | None:
    return None if np.isfinite(matrix).all() else "the matrix holds NaN or infinity"


def why_not_symmetric(matrix: np.ndarray) -> str | None:
    if (reason := why_not_finite(matrix)) or _is_nearly_symmetric(matrix):
        return reason
    i, j = np.unravel_index(abs(matrix - matrix.conj().T).argmax(), matrix.shape)
    wanted = "Hermitian" if np.iscomplexobj(matrix) else "symmetric"
    return (
        f"the matrix is not {wanted}: entry [{i}, {j}] is {matrix[i, j]:.9g} and entry "
        f"[{j}, {i}] is {matrix[j, i]:.9g}"
    )


define(
    name="_eigh",
    summary="The eigenvalues and eigenvectors of a symmetric matrix, as a tuple.",
    differential=constant,
    source={"": "_eigh({0})"},
    helpers={
        "": '''
def _eigh(A):
    """Ascending eigenvalues and their vectors; NaN unless A is symmetric to half its digits."""
    tolerance = {xp}.finfo(A.dtype).eps ** 0.5 * {xp}.amax(abs(A))
    valid = {xp}.isfinite(tolerance) & ({xp}.amax(abs(A - A.conj().T)) <= tolerance)
    values, vectors = {xp}.linalg.eigh({xp}.where(valid, A, 0))
    validity = {xp}.where(valid, {xp}.ones_like(tolerance), {xp}.nan)
    return values * validity, vectors * validity'''
    },
)
define(
    name="_svd",
    summary="The thin singular value decomposition, as a tuple.",
    differential=constant,
    source={"": "_svd({0})"},
    helpers={
        "": '''
def _svd(X):
    """U, s and V such that X = U @ diag(s) @ V.T; NaN unless X is finite."""
    valid = {xp}.all({xp}.isfinite(X))
    U, s, Vt = {xp}.linalg.svd({xp}.where(valid, X, 0), full_matrices=False)
    validity = {xp}.where(valid, {xp}.ones_like(s[0]), {xp}.nan)
    return U * validity, s * validity, Vt.conj().T * validity'''
    },
)
define(
    name="_last_axis_entry",
    summary="One entry of a vector, or one column of a matrix.",
    differential=constant,
    source={"": "{atom}[..., {detail}]"},
)
define(
    name="_part",
    summary="One array of a tuple.",
    operands=("matrix(n,n)",),
    differential=constant,
    source={"": "{atom}[{detail}]"},
)
