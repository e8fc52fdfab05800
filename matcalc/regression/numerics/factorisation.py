"""Solve least squares from a small factorisation of the rows: Cholesky's, or a triangle of QR."""

from typing import Any, NamedTuple

import numpy as np

from matcalc.arrays import Array, epsilon, is_jax, namespace
from matcalc.optimize.control import Flag, each, when
from matcalc.optimize.dense import cholesky, invert_triangle, norms, triangularise
from matcalc.regression.numerics import kernels
from matcalc.regression.numerics.row_space import RowSpace, cut_off, row_space
from matcalc.regression.numerics.scaling import Scaling
from matcalc.regression.numerics.triangles import Triangle

_MILD_PENALTY = 1e3  # Times a column's sum of squares. Subtracting it then costs three digits.
_SAFE_NOISE = 0.25  # Of the smallest singular value. The data's rounding then leaves the rank full.


class Reduction(NamedTuple):
    """All that a solver needs of a design A, its targets y and a penalty matrix Λ.

    `inverse_factor` is an S with SS' = inv(A'A + Λ) on the minimum-norm solutions, whose first
    column moves only the intercept. Without a penalty, |y − Aθ|² is |targets − design θ|² plus a
    constant.
    """

    scaling: Scaling
    design: Array
    targets: Array
    inverse_factor: Array
    coordinates: Array  # The z for which the solution is Sz.
    theta: Array  # The solution, after Newton's first step.
    residual: Array  # The sum of squares there. A Gram matrix gives it only roughly.
    curvature: Any  # S'A'AS. None without a penalty, where it is the identity on the rank.
    rank: Array
    dependent: Array
    condition: Array  # Of the design with columns of unit norm, roughly.
    contraction: Array  # The factor by which a step of refinement shrinks the error, roughly.
    graded: Flag = np.False_  # Whether huge rows were set apart. `design` is then no triangle.
    swamped: Flag = np.False_  # Whether huge rows have rounded the others away.


def _newton_step(design: Array, targets: Array, inverse: Array, theta: Array, pull: Any) -> Array:
    """Newton's step on the reduced rows, whose gradient is that of all the rows."""
    if not theta.size:  # Other losses reduce the design alone.
        return theta
    gradient = each(lambda y, beta: kernels.half_gradient(design, y, beta), targets, theta)
    return theta - inverse @ (inverse.T @ (gradient + pull))


def from_gram(
    gram: Array, scaling: Scaling, alpha: Array | None, resolution: Array | float, dtype: np.dtype
) -> Reduction:
    """Cholesky's factorisation of a Gram matrix formed in `dtype`.

    Its `condition` is infinite or NaN if it cannot be trusted.
    """
    xp, size = namespace(gram), scaling.parameters
    normal = gram[:size, :size]
    design = cholesky(normal if alpha is None else normal + xp.diag(scaling.penalties(alpha)))
    inverse = invert_triangle(design)
    targets = inverse.T @ gram[:size, size:]

    sizes, limits = norms(design), np.finfo(dtype)
    condition = largest_singular_value(inverse, sizes)
    noise = _noise(scaling, sizes, resolution) / sizes[scaling.leading :]
    # A sample chose the units, so other rows may have overflowed or underflowed in them.
    in_range = (sizes.min() > float(limits.tiny) ** 0.25) & xp.isfinite(gram.trace())
    return Reduction(
        scaling,
        design,
        targets,
        inverse,
        targets,
        _newton_step(design, targets, inverse, xp.zeros_like(targets), 0),
        xp.maximum(gram.diagonal()[size:] - (targets * targets).sum(axis=0), 0),
        None if alpha is None else _curvature(normal, inverse, scaling.penalty_roots(alpha)),
        xp.int32(size),
        xp.zeros(scaling.features, bool),
        xp.where(in_range & (noise.max() * condition < _SAFE_NOISE), condition, np.inf),
        4 * float(limits.eps) * condition**2,
    )


def _curvature(normal: Array, inverse: Array, penalty_roots: Array) -> Array:
    """S'A'AS. It is also I − S'ΛS, which costs a quarter but cancels under a heavy penalty."""
    if not is_jax(inverse) and (penalty_roots**2 <= _MILD_PENALTY * normal.diagonal()).all():
        return np.eye(len(inverse)) - kernels.gram(penalty_roots[:, None] * inverse)
    return inverse.T @ normal @ inverse


def largest_singular_value(inverse: Array, sizes: Array) -> Array:
    """Of diag(sizes) inverse, by power iteration from its largest row."""
    xp, matrix = namespace(inverse), sizes[:, None] * inverse
    vector = matrix[xp.argmax(norms(matrix, axis=1))]
    for _ in range(3):
        vector = (matrix @ (vector / xp.sqrt(vector @ vector))) @ matrix
    return xp.sqrt(xp.sqrt(vector @ vector))


def _noise(scaling: Scaling, sizes: Array, resolution: Array | float) -> Array:
    """The norm of the error in each feature's column from the rounding of the data itself."""
    xp, constants = namespace(sizes), sizes[: scaling.leading]
    uncentred = sizes[scaling.leading :] + xp.abs(scaling.offset) * xp.sqrt(constants @ constants)
    return resolution / 2 * uncentred


def from_triangle(triangle: Triangle, alpha: Array | None, resolution: Array | float) -> Reduction:
    """Solve from a QR factorisation, deciding the rank after centring and scaling."""
    scaling = triangle.scaling.penalised(alpha)
    factor = triangle.factor if alpha is None else triangle.rescaled(scaling)
    xp, size, leading = namespace(factor), scaling.parameters, scaling.leading
    if len(factor) <= leading:
        factor = xp.pad(factor, ((0, leading + 1 - len(factor)), (0, 0)))
    design, targets = factor[:size, :size], factor[:size, size:]
    sizes = norms(design)
    noise = _noise(scaling, sizes, resolution)
    penalty = None if alpha is None else scaling.penalty_roots(alpha)[leading:]
    centred, centred_targets = design[leading:, leading:], targets[leading:]

    def on_row_space() -> _Slopes:
        space = row_space(centred, sizes[leading:], noise, scaling.x_unit)
        return _slopes_within(space, centred, centred_targets, penalty)

    if len(centred) < scaling.features:
        slopes = on_row_space()
    else:
        slopes = _full_rank_slopes(centred, centred_targets, penalty)
        floor = noise + cut_off(factor) * scaling.features**0.5 * sizes[leading:]
        doubt = floor * norms(slopes.inverse, axis=1)
        slopes = when(~(doubt @ doubt < 1), on_row_space, slopes)

    # The leading columns are orthogonal to each other, so their block of R is diagonal.
    constants = xp.diag(1 / design.diagonal()[:leading])
    top = xp.concatenate([constants, -constants @ design[:leading, leading:] @ slopes.inverse], 1)
    inverse = xp.concatenate([top, xp.pad(slopes.inverse, ((0, 0), (leading, 0)))])
    coordinates = xp.concatenate([targets[:leading], slopes.targets])
    # A product with an explicit inverse leaves a residual that the first step removes.
    theta = inverse @ coordinates
    pull = 0 if alpha is None else scaling.penalties(alpha)[:, None] * theta
    theta = _newton_step(design, targets, inverse, theta, pull)
    condition = largest_singular_value(inverse, sizes)
    return Reduction(
        scaling,
        design,
        targets,
        inverse,
        coordinates,
        theta,
        norms(targets - design @ theta) ** 2 + norms(factor[size:, size:]) ** 2,
        None if alpha is None else kernels.gram(design @ inverse),
        (leading + slopes.rank).astype("int32"),
        slopes.dependent,
        condition,
        4 * epsilon(factor) * condition,
    )


class _Slopes(NamedTuple):
    """The centred problem solved: the slopes are inverse @ targets."""

    inverse: Array
    targets: Array
    rank: Array
    dependent: Array


def _full_rank_slopes(design: Array, targets: Array, penalty: Array | None) -> _Slopes:
    xp, size = namespace(design), len(design)
    if penalty is not None:
        design, targets = _with_rows(xp.diag(penalty), design, targets)
    return _Slopes(invert_triangle(design), targets, xp.int32(size), xp.zeros(size, bool))


def _slopes_within(
    space: RowSpace, design: Array, targets: Array, penalty: Array | None
) -> _Slopes:
    xp = namespace(design)
    # A unit row for each column beyond the rank keeps the factor invertible.
    rows = xp.diag(~space.kept).astype(design.dtype)
    if penalty is not None:
        rows = xp.concatenate([penalty[:, None] * space.basis, rows])
    design, targets = _with_rows(rows, design @ space.basis, targets)
    inverse = space.basis @ invert_triangle(design) * space.kept
    return _Slopes(inverse, targets, space.kept.sum(dtype="int32"), space.dependent)


def _with_rows(rows: Array, design: Array, targets: Array) -> tuple[Array, Array]:
    """The factors after adding rows whose targets are zero, as a ridge penalty does.

    Those rows come first, so that a heavy penalty does not round the targets away.
    """
    xp, size = namespace(design), design.shape[1]
    padded = xp.pad(rows, ((0, 0), (0, targets.shape[1])))
    factor = triangularise(xp.concatenate([padded, xp.concatenate([design, targets], axis=1)]))
    return factor[:size, :size], factor[:size, size:]
