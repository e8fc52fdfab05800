"""The centred and scaled coordinates in which every model is solved.

Columns are divided by powers of two, which rounds nothing, and weights are scaled to a total
near 1. So no solver sees the data's units, and nothing overflows when it is squared.
"""

from dataclasses import dataclass, field, replace
from typing import Any

import jax
import numpy as np

from matcalc.arrays import Array, epsilon, is_jax, namespace
from matcalc.optimize.control import known_false
from matcalc.regression.drivers.rows import Block, Rows

_LARGEST_EXPONENT_DEFERRED = 40  # A block's sum of squares then fits even float32.
# A power of 1/eps. A penalty this many times a column's sum of squares holds its coefficient at
# zero to all digits, and a heavier one might overflow.
STIFFEST = 4


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Scaling:
    """The centre and the unit of each column of [X y].

    A scaled design starts with `leading` columns: none, the intercept's ones, or for
    discriminant analysis the indicator of each class. Pickles hold its field names.
    """

    count: Array  # Of the rows with a positive weight.
    weight: Array  # Their total weight.
    weight_unit: Array
    centre: Array
    spread: Array  # The mean absolute deviation from the centre, or a bound on it.
    unit: Array
    features: int = field(metadata={"static": True})
    leading: int = field(metadata={"static": True})

    @property
    def parameters(self) -> int:
        """The number of columns in the design."""
        return self.leading + self.features

    @property
    def mass(self) -> Array:
        """The total weight, in its unit."""
        return self.weight / self.weight_unit

    @property
    def x_unit(self) -> Array:
        return self.unit[: self.features]

    @property
    def y_unit(self) -> Array:
        return self.unit[self.features :]

    @property
    def offset(self) -> Array:
        """The centre of each column of X, in its unit."""
        return self.centre[: self.features] / self.x_unit

    def scaled(self, X: Array, y: Array | None = None, labels: Array | None = None) -> Array:
        """The scaled design, followed by the targets if `y` is given."""
        return self._joined(X, y, labels, 1.0, self.unit.dtype)

    def scaled_targets(self, y: Array) -> Array:
        return (y - self.centre[self.features :]) / self.y_unit

    def table(self, block: Block, dtype: np.dtype | None = None) -> Array:
        """The design and the targets of a block, each row times the root of its weight."""
        X, y, weights, labels = block[:4]
        dtype = dtype or X.dtype
        if not is_jax(X) and (weights == 1).all():
            return self._joined(X, y, labels, self.weight_unit**-0.5, dtype)
        xp, present = namespace(X), (weights != 0)[:, None]
        roots = xp.sqrt(xp.where(present, weights[:, None], 1) / self.weight_unit)
        return xp.where(present, self.scaled(X, y, labels) * roots, 0).astype(dtype, copy=False)

    def _joined(self, X: Array, y: Array | None, labels: Any, gain: Any, dtype: np.dtype) -> Array:
        xp, split = namespace(X, self.unit), self.features
        constants = labels[:, None] == xp.arange(self.leading) if self.leading > 1 else True
        parts = [(X, slice(split))] + ([] if y is None else [(y, slice(split, None))])
        if xp is not np:
            columns = [(values - self.centre[at]) * (gain / self.unit[at]) for values, at in parts]
            leading = xp.full((len(X), self.leading), constants, dtype) * gain
            return xp.concatenate([leading, *columns], axis=1)
        # NumPy fuses nothing, so each part is written straight to its place.
        width = self.parameters + (0 if y is None else y.shape[1])
        order = layout(X)
        joined = np.empty((len(X), width), dtype, order)
        joined[:, : self.leading] = constants * gain
        for values, at in parts:
            target = joined[:, self.leading :][:, at]
            np.subtract(values, self.centre[at], out=target, order=order)
            if ((factors := gain / self.unit[at]) != 1).any():
                target *= factors.astype(dtype)
        return joined

    def unscaled(self, weighted: bool = True) -> tuple["Scaling", Array]:
        """A scaling whose table is cheaper, and the factors that turn its columns into ours.

        Powers of two round nothing, so where nothing can overflow they may be applied afterwards.
        `weighted` says that the scaling will serve `table`, and not `scaled`.
        """
        unit = self.unit
        if not is_jax(unit):
            gain = self.weight_unit**-0.5 if weighted else 1.0
            if abs(np.log2(self.x_unit / gain)).max() <= _LARGEST_EXPONENT_DEFERRED:
                unit = np.concatenate([np.full(self.features, gain), self.y_unit])
        xp = namespace(unit)
        factors = xp.concatenate([xp.ones(self.leading, unit.dtype), unit / self.unit])
        return replace(self, unit=unit), factors[:, None]

    def penalty_roots(self, alpha: Array | float) -> Array:
        """The d for which the penalty alpha |b|² is |d θ|², entry by entry."""
        return self.padded(namespace(self.unit).sqrt(alpha / self.weight_unit) / self.x_unit)

    def penalties(self, alpha: Array | float) -> Array:
        """The squares of `penalty_roots`, differentiable at alpha = 0."""
        return self.padded(alpha / self.weight_unit / self.x_unit / self.x_unit)

    def padded(self, slopes: Array) -> Array:
        """A vector with an entry per feature, after a zero for each leading column."""
        xp = namespace(slopes)
        return xp.concatenate([xp.zeros(self.leading, slopes.dtype), slopes])

    def uncentred(self, theta: Array, origin: Array | None = None) -> Array:
        """Each column of parameters, for the scaled columns before centring and any `origin`."""
        if not self.leading:
            return theta
        offset = self.offset + (0 if origin is None else origin[: self.features] / self.x_unit)
        return namespace(theta).concatenate([theta[:1] - offset @ theta[1:], theta[1:]])

    def in_data_units(self, theta: Array) -> Array:
        """Scaled parameters, along the first axis, for any targets along the last."""
        flat = self.uncentred(theta.reshape(len(theta), -1)) / self.parameter_units()
        parameters = flat.reshape(theta.shape)
        if not len(self.y_unit):
            return parameters
        parameters = parameters * self.y_unit
        intercept = parameters[: self.leading] + self.centre[self.features :]
        return namespace(theta).concatenate([intercept, parameters[self.leading :]])

    def parameter_units(self) -> Array:
        """The unit of each column of the design, as a column."""
        xp = namespace(self.unit)
        return xp.concatenate([xp.ones(self.leading, self.unit.dtype), self.x_unit])[:, None]

    def penalised(self, alpha: Array | None) -> "Scaling":
        """This scaling with units large enough that the penalty does not overflow."""
        if alpha is None:
            return self
        xp = namespace(self.unit, alpha)
        least = xp.sqrt(alpha / self.weight_unit) * epsilon(self.unit) ** (STIFFEST // 2)
        x_unit = _power_of_two(xp.maximum(self.x_unit, least))
        return replace(self, unit=xp.concatenate([x_unit, self.y_unit]))


def layout(X: Any) -> Any:
    """The order, "C" or "F", that is nearer to that of a NumPy matrix."""
    return "F" if X.strides[0] < X.strides[1] else "C"


def _power_of_two(size: Array) -> Array:
    """The largest normal power of two that is at most `size`, or 1 if that is zero."""
    xp, bits = namespace(size), 8 * size.dtype.itemsize
    exponent_mask = {32: 0xFF << 23, 64: 0x7FF << 52}[bits]
    power = (xp.asarray(size).view(f"int{bits}") & exponent_mask).view(size.dtype)
    return xp.where(size > 0, xp.maximum(power, np.finfo(size.dtype).tiny), 1)


def _scaling(
    count: Array, weight: Array, centre: Array, spread: Array, features: int, leading: int
) -> Scaling:
    xp = namespace(centre)
    unit = _power_of_two(xp.maximum(spread, epsilon(centre) * xp.abs(centre)))
    weight_unit = _power_of_two(xp.sqrt(weight)) ** 2  # Its root rounds nothing either.
    return Scaling(count, weight, weight_unit, centre, spread, unit, features, leading)


def scaling_of(rows: Rows, leading: int) -> Scaling:
    """The scaling of these rows."""
    return rows.fold(Measure(leading), merge=merge_scalings)


def finite_scaling(rows: Rows, leading: int) -> Scaling:
    """`scaling_of`. NaN or infinity in X shows in it, and is then refused."""
    scaling = scaling_of(rows, leading)
    if known_false(namespace(scaling.spread).isfinite(scaling.spread).all()):
        rows.require_finite()
    return scaling


@dataclass(frozen=True)
class Measure:
    """The scaling of one block."""

    leading: int

    def __call__(self, block: Block) -> Scaling:
        xp, weight = namespace(block.X), block.weights.sum()
        shares = block.weights / xp.where(weight > 0, weight, 1)
        columns = xp.concatenate([block.X, block.targets], axis=1)
        centre = xp.zeros_like(columns[0])
        if self.leading:
            centre = shares @ columns
            columns -= centre
            centre += shares @ columns  # The second pass centres a constant exactly.
        count, spread = (block.weights > 0).sum(), shares @ xp.abs(columns)
        return _scaling(count, weight, centre, spread, block.X.shape[1], self.leading)


def merge_scalings(left: Scaling, right: Scaling) -> Scaling:
    """The scaling of two sets of rows together."""
    xp, weight = namespace(left.centre), left.weight + right.weight
    share = right.weight / xp.where(weight > 0, weight, 1)
    gap = right.centre - left.centre
    centre = xp.where(share > 0.5, right.centre - (1 - share) * gap, left.centre + share * gap)
    spread = (1 - share) * (left.spread + xp.abs(left.centre - centre))
    spread += share * (right.spread + xp.abs(right.centre - centre))
    return _scaling(left.count + right.count, weight, centre, spread, left.features, left.leading)
