"""Dense factorisations: LAPACK's for float64 NumPy arrays, XLA's for JAX arrays.

None of them raises. A factorisation that fails returns NaN, as XLA's do. NumPy and SciPy each
have a pool of BLAS threads, and the two compete, so large matrices go to NumPy where it has the
routine. Small ones use no threads, and go to SciPy, whose wrappers take a quarter of the time.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, cast

import jax
import jax.numpy as jnp
import numpy as np

from matcalc.arrays import Array, is_jax, namespace

_SMALL = 64  # Columns.
_GRADED = 1e-4  # Below this ratio of singular values, the ordinary SVD loses four of their digits.

# Type checkers lose track of what the built-in returns for either kind of array.
absolute = cast("Callable[[Array], Array]", abs)


@cache
def _lapack() -> Any:
    from scipy.linalg import lapack

    return lapack


def _panel(columns: int) -> int:
    """The width of the panels of a blocked QR factorisation."""
    return min(columns, 32 if columns > 200 else 16 if columns > 40 else 8)


def cholesky(matrix: Array) -> Array:
    """The upper triangular R with R'R = matrix."""
    if is_jax(matrix):
        return jax.lax.linalg.cholesky(jnp.asarray(matrix), symmetrize_input=False).T
    if len(matrix) < _SMALL:
        triangle, failed = _lapack().dpotrf(matrix)
        return triangle * np.nan if failed else triangle
    try:
        return np.linalg.cholesky(matrix.T).T
    except np.linalg.LinAlgError:
        return np.full_like(matrix, np.nan)


def cholesky_solve(triangle: Array, vector: Array) -> Array:
    """The x with R'Rx = vector."""
    if is_jax(triangle, vector):
        return jax.scipy.linalg.cho_solve((triangle, False), vector)
    return _lapack().dpotrs(triangle.T, vector, lower=True)[0]


def invert_triangle(triangle: Array) -> Array:
    """The inverse of an upper triangular matrix."""
    if is_jax(triangle):
        identity = jnp.eye(len(triangle), dtype=triangle.dtype)
        return jax.scipy.linalg.solve_triangular(triangle, identity)
    if len(triangle) < _SMALL:
        inverse, failed = _lapack().dtrtri(triangle)
        return np.full_like(inverse, np.nan) if failed else inverse
    half, inverse = len(triangle) // 2, np.zeros(triangle.shape)
    inverse[:half, :half] = upper = invert_triangle(triangle[:half, :half])
    inverse[half:, half:] = lower = invert_triangle(triangle[half:, half:])
    inverse[:half, half:] = upper @ (triangle[:half, half:] @ -lower)
    return inverse


def triangularise(matrix: Array) -> Array:
    """The R of Householder's QR factorisation, with no more rows than columns."""
    if is_jax(matrix):
        return jnp.linalg.qr(matrix, mode="r")
    if _is_triangular(matrix):
        return matrix
    rows = min(matrix.shape)
    if len(matrix) > 8 * matrix.shape[1]:  # The routine for stacked matrices is faster when tall.
        return _lapack().dtpqrt(0, _panel(rows), np.zeros((rows, rows)), matrix)[0]
    return np.triu(_lapack().dgeqrt(_panel(rows), matrix)[0][:rows])


def merge_triangles(upper: Array, lower: Array) -> Array:
    """The R of two matrices, one above the other. It costs less if they are triangular."""
    columns = upper.shape[1]
    if is_jax(upper, lower) or len(upper) < columns:
        return triangularise(namespace(upper, lower).concatenate([upper, lower]))
    triangular_rows = len(lower) if _is_triangular(lower) else 0
    return _lapack().dtpqrt(triangular_rows, _panel(columns), triangularise(upper), lower)[0]


def _is_triangular(matrix: Array) -> bool:
    from scipy.linalg import bandwidth

    return len(matrix) <= matrix.shape[1] and bandwidth(matrix)[0] == 0


def thin_svd(matrix: Array) -> tuple[Array, Array, Array]:
    """U, the singular values in decreasing order, and V."""
    xp = namespace(matrix)
    finite = xp.isfinite(matrix).all()
    # LAPACK is faster on the tall one of a matrix and its transpose.
    right, values, left = xp.linalg.svd(xp.where(finite, matrix.T, 0), full_matrices=False)
    return left.T, xp.where(finite, values, np.nan), right


def graded_svd(matrix: Array) -> tuple[Array, Array]:
    """The singular values and V of a tall matrix whose rows may differ greatly in size.

    Jacobi's method keeps the small values accurate. It is slower, and so used only if needed.
    """
    right, values, _ = thin_svd(matrix.T)
    if is_jax(matrix) or not values[-1] < _GRADED * values[0]:
        return values, right
    values, _, right, scaling, _, _ = _lapack().dgejsv(matrix, joba=2, jobu=3, jobr=0, jobp=1)
    return values * (scaling[0] / scaling[1]), right


def plus_diagonal(matrix: Array, diagonal: Array) -> Array:
    """A square matrix with a vector added to its diagonal."""
    if is_jax(matrix, diagonal):
        return matrix + jnp.eye(len(matrix), dtype=matrix.dtype) * diagonal
    total = matrix.copy()
    total.ravel()[:: len(total) + 1] += diagonal
    return total


def scatter(indices: Array, values: Array, size: int) -> Array:
    """A vector of zeros but for `values` at `indices`."""
    vector = namespace(values).zeros(size, values.dtype)
    if is_jax(vector):
        return vector.at[indices].set(values)
    vector[indices] = values
    return vector


def peak(array: Array, axis: int | None = None) -> Array:
    """The largest magnitude among the entries, or along an axis."""
    return absolute(array).max(axis=axis)


def safe_root(squares: Array) -> Array:
    """The square root, with a derivative of zero and not infinity at zero."""
    return (squares + (squares == 0)) ** 0.5 * (squares > 0)


def norms(matrix: Array, axis: int = 0) -> Array:
    """The Euclidean norm of each column, or with `axis=1` of each row."""
    if is_jax(matrix):  # XLA fuses this form with its neighbours.
        return jnp.sqrt((matrix * matrix).sum(axis))
    return np.sqrt(np.einsum("ij,ij->" + "ji"[axis], matrix, matrix))
