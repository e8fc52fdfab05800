"""Reduce a design with more columns than rows, through the Gram matrix of its rows.

Minimum-norm and ridge solutions lie in the row space of the design A. If AA' = R'R, the columns of
V = A' inv(R) are an orthonormal basis of it, and in that basis the design is the square R'.
"""

import numpy as np

from matcalc.arrays import Array, epsilon
from matcalc.optimize.dense import cholesky, invert_triangle, norms, plus_diagonal
from matcalc.regression.drivers.rows import Rows
from matcalc.regression.numerics import kernels
from matcalc.regression.numerics.factorisation import (
    FACTOR_ROUNDINGS,
    SAFE_NOISE,
    Reduction,
    estimated_norm,
)
from matcalc.regression.numerics.scaling import STIFFEST, power_of_two, whole_table
from matcalc.regression.numerics.triangles import finite_scaling


def from_row_gram(rows: Rows, leading: int, alpha: Array | None, limit: float) -> Reduction | None:
    """The reduction of wide host rows, or None if the condition number of AA' exceeds `limit`.

    It is also None for a penalty so heavy that it might overflow.
    """
    scaling = finite_scaling(rows, leading, None).penalised(alpha)
    size, table = scaling.parameters, whole_table(rows, scaling)
    if leading:
        _reflect_first_column(table)
    # The norm to minimise is that of the data's own units, so the columns get one common unit.
    unit = power_of_two(scaling.spread[: rows.features].max())
    ratios = scaling.x_unit / unit
    A, targets = table[leading:, leading:size] * ratios, table[leading:, size:]
    triangle = cholesky(kernels.gram(A.T))
    inverse = invert_triangle(triangle)
    reduced_gram = kernels.gram(triangle.T)
    inverse_norm = estimated_norm(inverse)
    condition = inverse_norm * reduced_gram.diagonal().max() ** 0.5  # That of A itself.
    noise = scaling.noise(norms(table[:, leading:size]), rows.resolution) * ratios
    if not (condition**2 <= limit and np.linalg.norm(noise) * inverse_norm < SAFE_NOISE):
        return None

    if alpha is None:
        reduced_inverse = inverse.T
    else:
        penalty = np.full(len(reduced_gram), alpha / scaling.weight_unit / unit / unit)
        if not penalty[0] < epsilon(table) ** -STIFFEST:
            return None
        reduced_inverse = invert_triangle(cholesky(plus_diagonal(reduced_gram, penalty)))
    fitted = triangle.T @ reduced_inverse  # The design times the columns of the inverse factor.
    coordinates = np.concatenate([table[:leading, size:], fitted.T @ targets])
    factor = np.zeros((size, len(table)))
    np.multiply(A.T @ (inverse @ reduced_inverse), ratios[:, None], out=factor[leading:, leading:])
    if leading:  # The intercept's row, by back substitution.
        factor[0] = (np.eye(1, len(table))[0] - table[0, :size] @ factor) / table[0, 0]
    curvature = None
    if alpha is not None:
        curvature = np.eye(len(table))
        curvature[leading:, leading:] = kernels.gram(fitted)
    return Reduction(
        scaling=scaling,
        design=table[:, :size],
        targets=table[:, size:],
        inverse_factor=factor,
        coordinates=coordinates,
        theta=factor @ coordinates,
        residual=((targets - fitted @ coordinates[leading:]) ** 2).sum(axis=0),
        curvature=curvature,
        rank=np.array(len(table), np.int32)[()],
        dependent=np.ones(rows.features, bool),  # Only a warning reads it, and nearly all are.
        condition=condition,
        contraction=FACTOR_ROUNDINGS * epsilon(table) * condition**2,
    )


def _reflect_first_column(table: Array) -> None:
    """Zero the intercept's column below the first row, by a Householder reflection in place."""
    reflector = table[:, 0] / np.linalg.norm(table[:, 0])
    reflector[0] += 1
    table -= np.outer(reflector, reflector @ table / reflector[0])
    table[1:, 0] = 0
