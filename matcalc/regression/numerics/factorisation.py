"""Solve least squares from a small factorisation of the rows: Cholesky's, or a triangle of QR."""

from typing import Any, NamedTuple

import numpy as np

from matcalc.arrays import Array, epsilon, is_jax, namespace
from matcalc.optimize.control import Flag, each, known_true, when
from matcalc.optimize.dense import (
    cholesky,
    graded_svd,
    invert_triangle,
    norms,
    plus_diagonal,
    triangularise,
)
from matcalc.regression.numerics import kernels
from matcalc.regression.numerics.row_space import cut_off, row_space
from matcalc.regression.numerics.scaling import Scaling
from matcalc.regression.numerics.triangles import Triangle

_MILD_PENALTY = 1e3  # Times a column's sum of squares. Up to here I − S'ΛS loses three digits.
_MOST_COLUMNS_SQUARED = 4096  # A square factor then takes 130 MB.
SAFE_NOISE = 0.25  # Of the smallest singular value. The data's rounding then leaves the rank full.
FACTOR_ROUNDINGS = 4  # The backward error of a factorisation of unit columns, in eps.
# A power of eps. A residual below this share of the targets' squares is lost in a Gram matrix, as
# it is when a huge row has a huge target.
_LOST_RESIDUAL = 0.75


class Spectrum(NamedTuple):
    """Coordinates z in which the design is orthonormal and a ridge penalty is diagonal.

    The scaled parameters are basis @ z, and |b|² is |values z|² + 2 shift'z plus a constant.
    """

    basis: Array
    values: Array  # Zero for the intercept, and beyond the rank.
    targets: Array  # The least-squares z, with a column per target.
    shift: Array  # Zero, unless a huge row has a huge target.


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
    unsolved: Flag = np.False_  # Whether huge rows or dependent columns are yet to be dealt with.

    def loses_residual(self, eps: float | None = None) -> Array:
        """Whether the fit is perfect to a precision `eps`, or huge targets make it look so."""
        explained = (self.targets**2).sum(axis=0)
        return (self.residual < (eps or epsilon(explained)) ** _LOST_RESIDUAL * explained).any()

    def spectrum(self) -> Spectrum:
        """Diagonalise the penalty, on the coefficients that have the minimum norm."""
        scaling, inverse, z = self.scaling, self.inverse_factor, self.coordinates
        xp, leading = namespace(inverse), scaling.leading
        columns, targets = inverse[:, leading:], z[leading:]
        if not is_jax(columns) and (kept := columns.any(axis=0)).any():
            columns, targets = columns[:, kept], targets[kept]
        values, rotation = graded_svd(scaling.slopes(columns))
        basis = xp.concatenate([inverse[:, :leading], columns @ rotation], axis=1)
        targets = rotation.T @ (targets * xp.any(columns, axis=0)[:, None])
        shift = scaling.slopes(basis).T @ -scaling.penalty_targets(scaling.weight_unit)
        return Spectrum(
            basis, scaling.padded(values), xp.concatenate([z[:leading], targets]), shift
        )


def gradient_of(design: Array, targets: Array, theta: Array) -> Array:
    """The gradient of half the sum of squares, from the reduced rows."""
    if not theta.size:  # Other losses reduce the design alone.
        return theta
    return each(lambda y, beta: kernels.half_gradient(design, y, beta), targets, theta)


def from_gram(
    gram: Array, scaling: Scaling, alpha: Array | None, resolution: Array | float, eps: float
) -> Reduction:
    """Cholesky's factorisation of a Gram matrix that was formed at the precision `eps`.

    Its `condition` is NaN if that fails, and infinite if the data's rounding could lower the rank.
    """
    xp, size, leading = namespace(gram), scaling.parameters, scaling.leading
    normal, curvature = gram[:size, :size], None
    penalties = None if alpha is None else scaling.penalties(alpha)
    penalised = normal if penalties is None else plus_diagonal(normal, penalties)
    design, sizes = cholesky(penalised), xp.sqrt(penalised.diagonal())
    inverse = invert_triangle(design)
    targets = inverse.T @ gram[:size, size:]
    gradient = kernels.half_gradients(design, targets, 0 * targets)
    theta = inverse @ -(inverse.T @ gradient)  # Newton's step from zero.
    residual = gram.diagonal()[size:] - (targets * targets).sum(axis=0)
    if penalties is not None:
        residual = residual - penalties @ theta**2
        curvature = _curvature(normal, inverse, penalties)
    condition = estimated_norm(sizes[:, None] * inverse)
    noise = (scaling.noise(sizes[leading:], resolution) / sizes[leading:]).max()
    return Reduction(
        scaling=scaling,
        design=design,
        targets=targets,
        inverse_factor=inverse,
        coordinates=targets,
        theta=theta,
        residual=xp.maximum(residual, 0),
        curvature=curvature,
        rank=xp.int32(size),
        dependent=xp.zeros(scaling.features, bool),
        condition=condition / (noise * condition < SAFE_NOISE),
        contraction=FACTOR_ROUNDINGS * eps * condition**2,
    )


def _curvature(normal: Array, inverse: Array, penalties: Array) -> Array:
    """S'A'AS. It is also I − S'ΛS, which costs a quarter but cancels under a heavy penalty."""
    if not is_jax(inverse) and (penalties <= _MILD_PENALTY * normal.diagonal()).all():
        return np.eye(len(inverse)) - kernels.gram(penalties[:, None] ** 0.5 * inverse)
    return inverse.T @ normal @ inverse


def estimated_norm(matrix: Array) -> Array:
    """A lower estimate of the 2-norm, by one step of power iteration from the longest row."""
    lengths = norms(matrix, axis=1)
    image = matrix @ matrix[lengths.argmax()] / lengths.max()
    return (image @ image) ** 0.5


class _Factored(NamedTuple):
    """The problem solved: the parameters are inverse @ coordinates."""

    inverse: Array
    coordinates: Array
    rank: Array
    dependent: Array


class _TriangularProblem(NamedTuple):
    """The problem |targets − design θ|² + alpha |b|², for a triangular design."""

    design: Array
    targets: Array
    scaling: Scaling
    alpha: Array | None

    def full_rank(self) -> _Factored:
        xp, size = namespace(self.design), self.scaling.parameters
        if self.alpha is None:
            found = invert_triangle(self.design), self.targets
        else:
            found = self._within(xp.eye(size, dtype=self.design.dtype), [])
        return _Factored(*found, xp.int32(size), xp.zeros(self.scaling.features, bool))

    def minimum_norm(self, sizes: Array, noise: Array) -> _Factored:
        basis, kept, dependent = row_space(self.design, sizes, noise, self.scaling)
        # A unit row for each column beyond the rank keeps the factor invertible.
        unit_rows = namespace(basis).diag(~kept).astype(basis.dtype)
        inverse, coordinates = self._within(basis, [unit_rows])
        return _Factored(basis @ inverse * kept, coordinates, kept.sum(dtype="int32"), dependent)

    def _within(self, basis: Array, rows: list[Array]) -> tuple[Array, Array]:
        """The inverse factor and its coordinates in a basis, with more `rows` of zero target."""
        xp, (design, targets, scaling, alpha) = namespace(basis), self
        rows = [xp.pad(part, ((0, 0), (0, targets.shape[1]))) for part in rows]
        if alpha is not None:  # Householder's QR is accurate if heavy rows, like these, lead.
            penalty = [scaling.penalty_rows(alpha, basis), scaling.penalty_targets(alpha)]
            rows.insert(0, scaling.padded(xp.concatenate(penalty, axis=1)))
        table, width = xp.concatenate([design @ basis, targets], axis=1), basis.shape[1]
        table = triangularise(xp.concatenate([*rows, table]))
        return invert_triangle(table[:width, :width]), table[:width, width:]

    def parameters(self, found: _Factored) -> Array:
        """A product with an explicit inverse leaves a residual, which one Newton step removes."""
        (design, targets, scaling, alpha), inverse = self, found.inverse
        theta = inverse @ found.coordinates
        rotated = inverse.T @ gradient_of(design, targets, theta)
        if alpha is not None:
            excess = scaling.penalty_rows(alpha, theta) - scaling.penalty_targets(alpha)
            rotated += scaling.penalty_rows(alpha, inverse).T @ excess
        return theta - inverse @ rotated


def from_triangle(
    triangle: Triangle, alpha: Array | None, resolution: Array | float, thorough: bool = True
) -> Reduction:
    """Solve from a QR factorisation, deciding the rank after centring and scaling.

    Unless it is `thorough`, a tall design whose rank is in doubt is left `unsolved`.
    """
    scaling = triangle.scaling.penalised(alpha)
    factor = triangle.factor if alpha is None else triangle.rescaled(scaling)
    xp, size, leading = namespace(factor), scaling.parameters, scaling.leading
    # A basis of the row space would mix the column of a huge row into the others. A penalty gives
    # a wide design full rank, so with rows of zeros it needs no such basis.
    squared = alpha is not None and known_true(scaling.sheared) and size <= _MOST_COLUMNS_SQUARED
    if len(factor) < (fewest := size if squared else leading + 1):
        factor = xp.pad(factor, ((0, fewest - len(factor)), (0, 0)))
    design, targets = factor[:size, :size], factor[:size, size:]
    problem, sizes = _TriangularProblem(design, targets, scaling, alpha), norms(design)
    noise = scaling.noise(sizes[leading:], resolution)

    if len(design) < size:
        found, doubtful = problem.minimum_norm(sizes, noise), np.False_
    else:
        found = problem.full_rank()
        floor = noise + cut_off(factor) * scaling.features**0.5 * sizes[leading:]
        doubtful = ~(((floor[:, None] * found.inverse[leading:]) ** 2).sum() < 1)
        if thorough:
            found = when(doubtful, lambda: problem.minimum_norm(sizes, noise), found)
            doubtful = np.False_

    theta, condition = problem.parameters(found), estimated_norm(sizes[:, None] * found.inverse)
    unexplained = (factor[size:, size:] ** 2).sum(axis=0)
    return Reduction(
        scaling=scaling,
        design=design,
        targets=targets,
        inverse_factor=found.inverse,
        coordinates=found.coordinates,
        theta=theta,
        residual=((targets - design @ theta) ** 2).sum(axis=0) + unexplained,
        curvature=None if alpha is None else kernels.gram(design @ found.inverse),
        rank=found.rank,
        dependent=found.dependent,
        condition=condition,
        contraction=FACTOR_ROUNDINGS * epsilon(factor) * condition,
        # The minimum norm would ignore the offset `Scaling.base` that a huge target adds.
        unsolved=doubtful | ((found.rank < size) & xp.any(scaling.base != 0)),
    )
