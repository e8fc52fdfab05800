"""The small table on which the lasso is solved, and the way back from it to the parameters."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from matcalc.arrays import Array, namespace
from matcalc.optimize.control import Flag, when
from matcalc.optimize.dense import (
    cholesky,
    cholesky_solve,
    norms,
    peak,
    plus_diagonal,
    triangularise,
)
from matcalc.regression.drivers.rows import Rows
from matcalc.regression.numerics.factorisation import Reduction
from matcalc.regression.numerics.huge_rows import Shear, huge_ratio, occur, shear_of
from matcalc.regression.numerics.reduction import reduce_rows
from matcalc.regression.numerics.refinement import squares_and_gradient
from matcalc.regression.numerics.scaling import Scaling, power_of_two, whole_table
from matcalc.regression.numerics.triangles import finite_scaling

# Beyond this condition number, least-squares slopes are too large to be a useful start.
_SAFE_START = 16


class LassoTable(NamedTuple):
    """A `table` with the Gram matrix of the centred and scaled [X y], and their `means`.

    It is a triangular factor for tall data, and the rows themselves for wide data. `start` holds
    the least-squares slopes if they are a safe start, and otherwise zeros.
    """

    scaling: Scaling
    means: Array
    table: Array
    unsolved: Flag
    start: Array
    variances: Array | float  # Of those slopes, for a unit variance of y.

    @staticmethod
    def of(rows: Rows, leading: int) -> "LassoTable":
        if rows.count >= leading + rows.features:
            return LassoTable.from_reduction(reduce_rows(rows, leading))
        scaling = finite_scaling(rows, leading, shear_of(rows, leading) if rows.thorough else None)
        table = whole_table(rows, scaling)[:, leading:]
        unsolved = np.False_ if rows.thorough else occur(rows)
        zeros = namespace(table).zeros((rows.features, len(scaling.y_unit)), table.dtype)
        return LassoTable(scaling, 0 * table[:leading], table, unsolved, zeros, 0.0)

    @staticmethod
    def from_reduction(found: Reduction) -> "LassoTable":
        xp, leading = namespace(found.design), found.scaling.leading
        factor = xp.concatenate([found.design, found.targets], axis=1)
        means = factor[:leading, leading:] / factor[0, 0]
        safe = (found.condition <= _SAFE_START) & ~found.scaling.sheared
        parts = found.theta[leading:], norms(found.inverse_factor[leading:], axis=1) ** 2
        start, variances = (xp.where(safe, part, 0) for part in parts)
        table = factor[leading:, leading:]
        return LassoTable(found.scaling, means, table, found.unsolved, start, variances)

    @staticmethod
    def corrected_at(rows: Rows, rough: Reduction, theta: Array) -> "LassoTable":
        """A step of iterative refinement: shift the targets so that the gradient at θ is the rows'.

        The table's solution then errs only by the error of `rough` times its distance from θ.
        """
        gradient = squares_and_gradient(rows, rough.scaling, rough.condition, theta)[1]
        targets = rough.design @ theta - rough.inverse_factor.T @ gradient
        table = LassoTable.from_reduction(rough._replace(targets=targets))
        return table._replace(start=theta[rough.scaling.leading :], variances=0.0)

    def unsheared(self, alpha: Array | None, l1_ratio: float) -> tuple[Scaling, Array]:
        """The scaling and the table in X's own columns, for penalties up to `alpha`.

        None stands for the default penalties, which are as strong as any row.
        """
        if (shear := self.scaling.shear) is None:
            return self.scaling, self.table
        unsheared = replace(self.scaling, shear=None), self.table
        return when(shear.active, lambda: self._scaled_down(shear, alpha, l1_ratio), unsheared)

    def parameters(self, unsheared: Scaling, solved: Array, slopes: Array) -> Array:
        """Any intercept and then the `slopes`, which are indexed by feature, penalty and target.

        `unsheared` and `solved` are the scaling and the table that they were found on.
        """
        theta = self._with_intercept(slopes)
        if (shear := self.scaling.shear) is None:
            return theta
        return when(
            shear.active, lambda: self._through_shear(shear, unsheared, solved, slopes), theta
        )

    def _with_intercept(self, slopes: Array) -> Array:
        means, split = self.means, len(slopes)
        fitted = (means[:, :split] @ slopes.reshape(split, -1)).reshape(-1, *slopes.shape[1:])
        return namespace(slopes).concatenate([means[:, None, split:] - fitted, slopes])

    def _scaled_down(
        self, shear: Shear, alpha: Array | None, l1_ratio: float
    ) -> tuple[Scaling, Array]:
        """Scale each huge row of R down to `huge_ratio` times the other rows, or the penalty.

        It still acts as an equality constraint, and the other rows keep two thirds of the digits.
        """
        scaling, table = self.scaling, self.table
        xp, split = namespace(table), scaling.features
        ordinary = self._ordinary_sizes(shear, alpha, l1_ratio)
        is_pivot = shear.at_pivots(shear.sizes, split) > 0
        sizes = xp.where(is_pivot, norms(table[:, :split]) * scaling.x_unit / ordinary, 0)
        order = xp.argsort(-xp.pad(sizes, (0, table.shape[1] - split)), stable=True)
        rows = shear.undone(triangularise(table[:, order])[:, xp.argsort(order)] * scaling.unit)
        excess = peak(rows[:, :split] / ordinary, axis=1) / huge_ratio(rows)
        rows = xp.pad(rows / xp.maximum(excess, 1)[:, None], ((0, len(table) - len(rows)), (0, 0)))
        unit = power_of_two(peak(rows, axis=0))
        return replace(scaling, centre=0 * unit, unit=unit, shear=None), rows / unit

    def _ordinary_sizes(self, shear: Shear, alpha: Array | None, l1_ratio: float) -> Array:
        """For each column, its norm without huge rows, or the penalty's root curvature if larger.

        The L1 penalty's strength depends on a slope's size: the least that a column calls for.
        """
        scaling, xp = self.scaling, namespace(self.table)
        x_typical, y_typical = shear.typical[: scaling.features], shear.typical[scaling.features :]
        per_slope = xp.nan_to_num(x_typical, posinf=0).max() / y_typical.min()
        stiffness = scaling.mass * (l1_ratio * per_slope + 1 - l1_ratio)
        penalty = np.inf if alpha is None else (alpha * stiffness) ** 0.5
        return xp.fmax(x_typical * (scaling.count / scaling.weight_unit) ** 0.5, penalty)

    def _through_shear(
        self, shear: Shear, unsheared: Scaling, solved: Array, slopes: Array
    ) -> Array:
        """Recompute the intercept and the pivots' slopes in the sheared columns, so none cancel."""
        scaling, table = self.scaling, self.table
        xp, split, used = namespace(table), scaling.features, shear.sizes > 0
        is_pivot = shear.at_pivots(shear.sizes, split)[:, None, None] > 0
        gains = (scaling.x_unit / unsheared.x_unit)[:, None, None] * (
            unsheared.y_unit / scaling.y_unit
        )
        theta = xp.where(is_pivot, 0, slopes * gains)
        # At the solution, the penalty's gradient is minus that of the squares.
        penalty_gradient = xp.tensordot(solved[:, :split].T, _residuals(solved, slopes), 1)
        penalty_gradient = (penalty_gradient * (unsheared.y_unit / scaling.y_unit)).reshape(
            split, -1
        )
        by_pivot = scaling.slopes(
            scaling.padded(shear.at_pivots(xp.diag(used.astype(table.dtype)), split))
        )
        columns, residuals = table[:, shear.pivots] * used, _residuals(table, theta)
        right_side = columns.T @ residuals.reshape(len(table), -1)
        right_side -= (by_pivot * unsheared.x_unit[:, None]).T @ penalty_gradient
        pivots = cholesky_solve(cholesky(plus_diagonal(columns.T @ columns, ~used)), right_side)
        theta += shear.at_pivots(pivots, split).reshape(theta.shape)
        found = scaling.in_data_units(self._with_intercept(theta)) / unsheared.y_unit
        found *= unsheared.padded(unsheared.x_unit, 1)[:, None, None]
        return xp.where(
            unsheared.padded(is_pivot & (slopes != 0), True), found, unsheared.padded(slopes)
        )


def _residuals(table: Array, slopes: Array) -> Array:
    """By row of the table, penalty and target."""
    split = len(slopes)
    return table[:, None, split:] - namespace(table).tensordot(table[:, :split], slopes, 1)
