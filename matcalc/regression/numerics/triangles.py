"""The triangular factor of the rows, by Householder's QR factorisation: the summary that merges."""

from typing import NamedTuple

from matcalc.arrays import Array, is_jax, namespace
from matcalc.optimize.dense import merge_triangles, norms, triangularise
from matcalc.regression.drivers.rows import Block, Rows
from matcalc.regression.numerics.moments import Moments
from matcalc.regression.numerics.scaling import Scaling, finite_scaling, merge_scalings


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

    def moments(self) -> Moments:
        """The targets' moments. Without an intercept they are taken about zero."""
        scaling, targets = self.scaling, self.factor[:, self.scaling.parameters :]
        mean = targets[: scaling.leading].sum(axis=0) * scaling.y_unit
        mean = (
            mean / self.factor[0, 0] + scaling.centre[scaling.features :]
            if scaling.leading
            else mean
        )
        deviation = norms(targets[scaling.leading :]) / scaling.mass**0.5 * scaling.y_unit
        return Moments(
            scaling.weight, 0 * scaling.x_unit[: 0 if scaling.leading else None], mean, deviation
        )


def triangle_of(rows: Rows, leading: int) -> Triangle:
    """The triangular factor of the rows."""
    scaling = finite_scaling(rows, leading)
    factor = rows.fold(_factor, scaling, merge=merge_triangles)
    return Triangle(scaling, factor if is_jax(factor) else triangularise(factor))


def _factor(block: Block, scaling: Scaling) -> Array:
    """LAPACK takes a squat block into a triangle faster than it factorises and merges it."""
    table = scaling.table(block)
    squat = not is_jax(table) and len(table) <= 4 * table.shape[1]
    return table if squat else triangularise(table)


def merge(left: Triangle, right: Triangle) -> Triangle:
    """The triangular factor of two sets of rows together."""
    scaling = merge_scalings(left.scaling, right.scaling)
    return Triangle(scaling, merge_triangles(left.rescaled(scaling), right.rescaled(scaling)))
