"""Coordinates z in which the design is orthonormal and a ridge penalty is diagonal: |b| = |σ z|."""

from typing import NamedTuple

from matcalc.arrays import Array, is_jax, namespace
from matcalc.optimize.dense import graded_svd
from matcalc.regression.numerics.factorisation import Reduction


class Spectrum(NamedTuple):
    """The scaled parameters are basis @ z, and the slopes have the norm |values z|."""

    basis: Array
    values: Array  # Zero for the intercept, and beyond the rank.
    targets: Array  # The least-squares z, with a column per target.


def spectrum_of(reduction: Reduction) -> Spectrum:
    """Diagonalise the penalty, on the coefficients that have the minimum norm."""
    scaling, inverse, z = reduction.scaling, reduction.inverse_factor, reduction.coordinates
    xp, leading = namespace(inverse), scaling.leading
    columns, targets = inverse[:, leading:], z[leading:]
    if not is_jax(columns) and (kept := columns.any(axis=0)).any():
        columns, targets = columns[:, kept], targets[kept]
    values, rotation = graded_svd(columns[leading:] / scaling.x_unit[:, None])
    basis = xp.concatenate([inverse[:, :leading], columns @ rotation], axis=1)
    targets = rotation.T @ (targets * xp.any(columns, axis=0)[:, None])
    return Spectrum(basis, scaling.padded(values), xp.concatenate([z[:leading], targets]))
