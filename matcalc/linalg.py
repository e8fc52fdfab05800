"""The linear algebra around least squares.

NumPy input gives NumPy results, and JAX input JAX results. A default tolerance is relative to
the data's scale and to their floating-point type.
"""

import numbers
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from matcalc.arrays import (
    Array,
    ArrayLike,
    as_real,
    describe_position,
    float_dtype,
    full_precision,
    is_traced,
    namespace,
    rounding_allowance,
    rounding_tolerance,
)
from matcalc.errors import InputError
from matcalc.optimize.implicit import solve_implicitly
from matcalc.regression.data.tables import read_table, require_aligned
from matcalc.regression.models.least_squares import fit_linear

__all__ = [
    "CompletedSquare",
    "LevelSet",
    "Projection",
    "are_orthogonal",
    "complete_square",
    "design_matrix",
    "is_diagonal",
    "is_linear",
    "is_orthogonal",
    "is_positive_definite",
    "is_symmetric",
    "left_inverse",
    "level_set",
    "norm",
    "project",
]

_NOUNS = {0: "a number", 1: "a vector", 2: "a matrix"}
_LINEARITY_SCALES = (1e-6, 1e-2, 1.0, 1.0, 1.0, 1e2, 1e6)
_LINEARITY_MARGIN = 16  # On the usual tolerance, since the terms inside f may cancel.


class Projection(NamedTuple):
    """y = `fitted` + `residual`, where the residual is orthogonal to every column."""

    fitted: Array
    residual: Array


class CompletedSquare(NamedTuple):
    """The form (x − `centre`)' `matrix` (x − `centre`) + `value`, with a symmetric matrix."""

    matrix: Array
    centre: Array
    value: Array


class LevelSet(NamedTuple):
    """The points with x'Mx = level, in the coordinates along the columns of `axes`.

    `kind` names the shape. `eigenvalues` are those of M's symmetric part, ascending. `semi_axes`
    are the distances from the centre to the set along each axis, and infinite where the axis
    never meets it.
    """

    kind: str
    axes: Array
    semi_axes: Array
    eigenvalues: Array


def norm(x: ArrayLike, p: float = 2) -> Array:
    """The p-norm of a vector, for any p from 1 to infinity. It never rises with p."""
    if not isinstance(p, numbers.Real) or not p >= 1:
        raise InputError(
            f"p must be a number from 1 to infinity, not {p!r}. Below 1 the triangle inequality "
            "fails, so the result is not a norm."
        )
    xp, (x,) = _read(x=(x, 1))
    largest = abs(x).max()
    # Dividing by the largest entry keeps the powers from overflowing.
    return largest * xp.linalg.norm(x / xp.where(largest > 0, largest, 1), p)


def are_orthogonal(x: ArrayLike, y: ArrayLike, tolerance: float | None = None) -> Array | bool:
    """Whether the cosine of the angle between two vectors is zero, to within `tolerance`."""
    xp, (x, y) = _read(x=(x, 1), y=(y, 1))
    _require_equal("x", len(x), "y", len(y))
    x, y = (v / xp.where(v.any(), norm(v), 1) for v in (x, y))
    return _truth(abs((x * y).sum()) <= _tolerance(tolerance, x))


def is_diagonal(A: ArrayLike, tolerance: float | None = None) -> Array | bool:
    """Whether A is square, and zero off its diagonal but for rounding.

    `tolerance` is relative to the largest entries in the two rows that an entry links.
    """
    xp, (A,) = _read(A=(A, 2))
    if A.shape[0] != A.shape[1]:
        return False
    noise = 0 if tolerance is not None else _noise(A) * abs(A).max()
    off_diagonal = abs(A - xp.diag(xp.diag(A)))
    return _truth((off_diagonal <= rounding_allowance(A, tolerance) + noise).all())


def is_symmetric(A: ArrayLike, tolerance: float | None = None) -> Array | bool:
    """Whether A = A' but for rounding. `tolerance` is as for `is_diagonal`."""
    _, (A,) = _read(A=(A, 2))
    if A.shape[0] != A.shape[1]:
        return False
    return _truth((abs(A - A.T) <= rounding_allowance(A, tolerance)).all())


def is_orthogonal(Q: ArrayLike, tolerance: float | None = None) -> Array | bool:
    """Whether Q is square with Q'Q = I: its columns are orthogonal and also of length one."""
    xp, (Q,) = _read(Q=(Q, 2))
    if Q.shape[0] != Q.shape[1]:
        return False
    with full_precision(), np.errstate(over="ignore", invalid="ignore"):
        return _truth((abs(Q.T @ Q - xp.eye(len(Q))) <= _tolerance(tolerance, Q)).all())


def is_positive_definite(M: ArrayLike) -> Array | bool:
    """Whether x'Mx > 0 for every x ≠ 0, by more than rounding.

    That depends on M's symmetric part, not on the eigenvalues of M itself.
    """
    xp, (M,) = _read(M=(M, 2))
    return M.shape[0] == M.shape[1] and _truth((_signs(xp, _symmetric_part(M)) > 0).all())


def is_linear(f: Callable[[Any], Any], example: ArrayLike) -> bool:
    """Whether f(ax + by) = a f(x) + b f(y), tried at zero and at seeded points of many scales.

    `example` gives the argument's shape. An affine function such as Ax + b is not linear.
    """
    shape, rng = as_real(example, "example").shape, np.random.default_rng(0)

    def value(x: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            return np.array(as_real(f(np.array(x)), "f's result"))

    if value(np.zeros(shape)).any():
        return False
    for scale in _LINEARITY_SCALES:
        (x, y), (a, b) = scale * rng.normal(size=(2, *shape)), (-0.7, 1.9)
        whole, first, second = value(a * x + b * y), value(x), value(y)
        if not all(np.isfinite(result).all() for result in (whole, first, second)):
            return False
        allowance = _LINEARITY_MARGIN * rounding_tolerance(whole) * np.max(abs(first) + abs(second))
        if np.max(abs(whole - a * first - b * second)) > allowance:
            return False
    return True


def project(X: ArrayLike, y: ArrayLike) -> Projection:
    """Split y into its projection onto X's column space and the rest. X may have any rank."""
    _, (X, y) = _read(X=(X, 1, 2), y=(y, 1, 2))
    X = X.reshape(len(X), -1)
    fitted = fit_linear(X, y, None, intercept=False)[0].predict(X).reshape(y.shape)
    return Projection(fitted, y - fitted)


def left_inverse(A: ArrayLike) -> Array:
    """inv(A'A)A', computed by QR. It exists when A's columns are independent."""
    xp, (A,) = _read(A=(A, 2))
    rank = fit_linear(A, A[:, 0], None, intercept=False)[0].rank
    if not is_traced(rank) and rank < A.shape[1]:
        raise InputError(
            f"A has no left inverse: its {A.shape[1]} columns have rank {int(rank)}. "
            "least_squares gives the minimum-norm solution instead."
        )
    if xp is np:
        return _left_inverse(A)
    return xp.where(rank < A.shape[1], xp.nan, solve_implicitly(_left_inverse, _nearby_inverse, A))


def _left_inverse(A: Array) -> Array:
    xp = namespace(A)
    order = xp.argsort(-xp.abs(A).max(axis=1))  # QR keeps small rows accurate if large ones lead.
    Q, R = xp.linalg.qr(A[order])
    return xp.linalg.inv(R) @ Q[xp.argsort(order)].T


def _nearby_inverse(L: Array, A: Array) -> Array:
    """The left inverse of A, to first order, from that of a matrix near it (Golub and Pereyra)."""
    term = L @ L.T @ A.T
    return L + term - (term @ A) @ L


def design_matrix(X: ArrayLike, degree: int = 1, intercept: bool = True) -> Array:
    """A column of ones, then the columns of X, then their squares, and so on up to `degree`."""
    if not isinstance(degree, numbers.Integral) or degree < 1:
        raise InputError(f"degree must be an integer from 1 up, not {degree!r}.")
    xp, (X,) = _read(X=(X, 1, 2))
    X = X.reshape(len(X), -1)
    ones = [xp.ones_like(X[:, :1])] if intercept else []
    return xp.concatenate(ones + [X**power for power in range(1, degree + 1)], axis=1)


def complete_square(M: ArrayLike, b: ArrayLike, c: ArrayLike = 0.0) -> CompletedSquare:
    """Rewrite x'Mx + b'x + c around its stationary point, −inv(M + M')b.

    `value` is the minimum if M is positive definite.
    """
    xp, (M, b, c) = _read(M=(M, 2), b=(b, 1), c=(c, 0))
    S = _symmetric_part(M)
    _require_equal("M", len(M), "b", len(b))
    singular = (_signs(xp, S) == 0).any()
    if not is_traced(singular) and singular:
        raise InputError("M's symmetric part is singular, so the square has no single centre.")
    centre = xp.where(singular, xp.nan, xp.linalg.solve(S, -b / 2))
    return CompletedSquare(S, centre, c + (b * centre).sum() / 2)


def level_set(M: ArrayLike, level: float = 1.0) -> LevelSet:
    """The set x'Mx = level: an ellipse or ellipsoid if M is positive definite and level > 0.

    Only M's symmetric part matters. [[1, 4], [0, 1]] has the eigenvalues 1 and 1, and yet its
    level sets are hyperbolas.
    """
    xp, (M, height) = _read(M=(M, 2), level=(level, 0))
    S = _symmetric_part(M)
    signs, side = _signs(xp, S), float(xp.sign(height))
    eigenvalues, axes = xp.linalg.eigh(S)
    meets = signs * side > 0
    lengths = xp.sqrt(abs(height / xp.where(meets, eigenvalues, 1)))
    along, against, flat = (int((signs * (side or 1) == sign).sum()) for sign in (1, -1, 0))
    return LevelSet(
        _quadric(along, against, flat, through_origin=not side),
        axes,
        xp.where(meets | (not side), lengths, xp.inf),
        xp.where(signs == 0, 0, eigenvalues),
    )


def _quadric(along: int, against: int, flat: int, through_origin: bool) -> str:
    """Name a level set by how many eigenvalues have the level's sign, the other one and none."""
    plane = along + against + flat == 2
    if through_origin:
        if along and against:
            return "crossing lines" if plane else "cone"
        if not (along or against):
            return "whole space"
        return {0: "point", 1: "line"}.get(flat, "subspace")
    if not along:
        return "empty"
    if against:
        return "hyperbola" if plane else "hyperbolic cylinder" if flat else "hyperboloid"
    if along == 1:
        return {0: "two points", 1: "parallel lines"}.get(flat, "parallel planes")
    return "ellipse" if plane else "elliptic cylinder" if flat else "ellipsoid"


def _read(**wanted: tuple) -> tuple[Any, list[Any]]:
    """The array module, and each value as finite floats. `X=(X, 1, 2)` allows one axis or two."""
    given = {name: value for name, (value, *_) in wanted.items()}
    require_aligned(**given)
    arrays = {name: as_real(read_table(value, name)[0], name) for name, value in given.items()}
    for name, array in arrays.items():
        if array.ndim not in (ranks := wanted[name][1:]) or not array.size:
            needed = " or ".join(_NOUNS[rank] for rank in ranks)
            raise InputError(f"{name} must be {needed}, not empty, but has shape {array.shape}.")
        if not is_traced(array) and not np.isfinite(array).all():
            where = describe_position(np.argwhere(~np.isfinite(array))[0])
            raise InputError(f"{name} has NaN or infinity{where}.")
    xp = namespace(*arrays.values())
    dtype = float_dtype(*(array for array in arrays.values() if array.ndim))
    return xp, [xp.asarray(array, dtype) for array in arrays.values()]


def _require_equal(first: str, count: int, second: str, other: int) -> None:
    if count != other:
        raise InputError(f"{first} has length {count} and {second} {other}; they must agree.")


def _truth(value: Array | np.bool_) -> Array | bool:
    return value if isinstance(value, jax.Array) else bool(value)


def _tolerance(given: float | None, array: Array) -> float:
    return rounding_tolerance(array) if given is None else given


def _noise(matrix: Array) -> float:
    """The backward error of factorising the matrix, relative to its norm: a few times n eps."""
    return 4 * len(matrix) * float(np.finfo(matrix.dtype).eps)


def _symmetric_part(M: Array) -> Array:
    if M.shape[0] != M.shape[1]:
        raise InputError(f"M must be square, but has shape {M.shape}.")
    return M / 2 + M.T / 2


def _signs(xp: Any, S: Array) -> Array:
    """The signs of a symmetric matrix's eigenvalues, ascending, with 0 for those lost in rounding.

    Scaling rows and columns alike keeps the signs (Sylvester) and removes the effect of units.
    """
    diagonal = abs(xp.diag(S))
    scale = xp.sqrt(xp.where(diagonal > 0, diagonal, xp.where(S.any(), xp.abs(S).max(), 1)))
    values = xp.linalg.eigvalsh(S / scale / scale[:, None])
    return xp.sign(values) * (abs(values) > _noise(S) * abs(values).max())
