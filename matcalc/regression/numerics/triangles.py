"""The triangular factor of the rows, by Householder's QR factorisation: the summary that merges."""

from typing import NamedTuple

import numpy as np

from matcalc.arrays import Array, is_jax, namespace
from matcalc.optimize.control import known_false
from matcalc.optimize.dense import absolute, merge_triangles, triangularise
from matcalc.regression.drivers.rows import Block, Rows
from matcalc.regression.numerics.huge_rows import Shear
from matcalc.regression.numerics.scaling import Scaling, merge_scalings, scaling_of


class Triangle(NamedTuple):
    """The R of the QR factorisation of a scaled table [A y]. Pickles hold its field names."""

    scaling: Scaling
    factor: Array

    def rescaled(self, new: Scaling) -> Array:
        """The factor of the same rows in another scaling."""
        xp, old = namespace(self.factor), self.scaling
        constants, columns = self.factor[:, : old.leading], self.factor[:, old.leading :]
        # The leading columns sum to the column of ones, so a new centre changes only their rows.
        shift = constants.sum(axis=1, keepdims=True) * ((old.centre - new.centre) / new.unit)
        moved = xp.concatenate([constants, columns * (old.unit / new.unit) + shift], axis=1)
        return xp.where(old.weight == 0, 0, moved * xp.sqrt(old.weight_unit / new.weight_unit))

    def in_data_units(self) -> tuple[Array, Array]:
        """The factor's leading columns, and the others as they would be with units of 1."""
        leading = self.scaling.leading
        return self.factor[:, :leading], self.factor[:, leading:] * self.scaling.unit

    def sheared(self, shear: Shear) -> "Triangle":
        """The triangle of the same rows after a shear."""
        old, (constants, columns) = self.scaling, self.in_data_units()
        centre, columns = shear.applied(old.centre[None])[0], shear.deviations(columns)
        spread = absolute(columns).sum(axis=0) / old.mass**0.5
        new = Scaling.of(old.count, old.weight, centre, spread, old.features, old.leading, shear)
        table = namespace(columns).concatenate([constants, columns / new.unit], axis=1)
        return Triangle(new, triangularise(table))


def finite_scaling(rows: Rows, leading: int, shear: Shear | None) -> Scaling:
    """`scaling_of`. NaN or infinity in X shows in it, and is then refused."""
    scaling = scaling_of(rows, leading, shear)
    if known_false(scaling.spread.max() < np.inf):
        rows.require_finite()
    return scaling


def triangle_of(rows: Rows, leading: int, shear: Shear | None = None) -> Triangle:
    """The triangular factor of the rows."""
    scaling = finite_scaling(rows, leading, shear)
    factor = rows.fold(_factor, scaling, merge=merge_triangles)
    return Triangle(scaling, factor if is_jax(factor) else triangularise(factor))


def _factor(block: Block, scaling: Scaling) -> Array:
    """A block's triangle. A short block stays as it is, since LAPACK merges it faster so."""
    table = scaling.table(block)
    squat = not is_jax(table) and len(table) <= 4 * table.shape[1]
    return table if squat else triangularise(table)


def merge(left: Triangle, right: Triangle) -> Triangle:
    """The triangular factor of two sets of rows together."""
    scaling = merge_scalings(left.scaling, right.scaling)
    return Triangle(scaling, merge_triangles(left.rescaled(scaling), right.rescaled(scaling)))
