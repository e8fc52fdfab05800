"""The centred and scaled coordinates in which every model is solved.

Columns are divided by powers of two, which rounds nothing, and weights are scaled to a total
near 1. So no solver sees the data's units, and nothing overflows when it is squared.
"""

import math
from dataclasses import dataclass, field, replace
from typing import Any, Self

import jax
import numpy as np

from matcalc.arrays import Array, epsilon, is_jax, namespace
from matcalc.optimize.control import Flag, known_true
from matcalc.optimize.dense import absolute
from matcalc.optimize.steps import ROUNDINGS
from matcalc.regression.drivers.products import product
from matcalc.regression.drivers.rows import Block, Rows, are_unit, shares_of
from matcalc.regression.numerics.huge_rows import Shear

# A power of 1/eps. A penalty this many times a column's sum of squares holds its coefficient at
# zero to all digits, and a heavier one might overflow.
STIFFEST = 4
# NumPy's inner loops are slow when short, so a table of fewer columns than these is laid out by
# column. Transposing has its own cost, which only many passes over the table repay.
_COLUMN_MAJOR_BELOW = 12
COLUMN_MAJOR_BELOW_IF_REREAD = 48


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Scaling:
    """The centre and the unit of each column of [X y], after any `shear` for huge rows.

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
    shear: Shear | None = None

    @classmethod
    def of(
        cls,
        count: Array,
        weight: Array,
        centre: Array,
        spread: Array,
        features: int,
        leading: int,
        shear: Shear | None = None,
    ) -> Self:
        """The scaling whose units suit this spread and this total weight."""
        unit = power_of_two(namespace(centre).maximum(spread, epsilon(centre) * absolute(centre)))
        weight_unit = power_of_two(weight**0.5) ** 2  # Its root rounds nothing either.
        return cls(count, weight, weight_unit, centre, spread, unit, features, leading, shear)

    @classmethod
    def restored(cls, stored: dict[str, Any]) -> Self:
        """The scaling from the plain values of a pickle."""
        return replace(cls(**stored), shear=stored["shear"] and Shear(**stored["shear"]))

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
    def scaled_centre(self) -> Array:
        """The centre of each column of X, in its unit."""
        return self.centre[: self.features] / self.x_unit

    @property
    def sheared(self) -> Flag:
        """Whether there are huge rows."""
        return np.False_ if self.shear is None else self.shear.active

    def scaled(self, X: Array, y: Array | None = None, labels: Array | None = None) -> Array:
        """The scaled design, followed by the targets if `y` is given."""
        table = centred(*_sheared(self.shear, X, y), labels, self.centre, self.leading)
        table *= 1 / self.padded(self.unit, 1)[: table.shape[1]]
        return table

    def table(self, block: Block) -> Array:
        """The design and the targets of a block, each row times the root of its weight."""
        table = self.scaled(block.X, block.targets, block.response)
        return times_root_weights(table, block.weights / self.weight_unit)

    def padded(self, values: Array, fill: float = 0) -> Array:
        """An entry or a row for each leading column, and then the `values`."""
        if is_jax(values):
            widths = [(self.leading, 0, 0)] + [(0, 0, 0)] * (values.ndim - 1)
            return jax.lax.pad(values, values.dtype.type(fill), widths)
        padded = np.empty((self.leading + len(values), *values.shape[1:]), values.dtype)
        padded[: self.leading], padded[self.leading :] = fill, values
        return padded

    def slopes(self, theta: Array, gain: Array | float = 1.0) -> Array:
        """`gain` times the change in X's coefficients that each column of parameters makes."""
        slopes = theta[self.leading :] * (gain / self.x_unit[:, None])
        return slopes if self.shear is None else self.shear.slopes(slopes)

    @property
    def base(self) -> Array | float:
        """The coefficients where the parameters are zero. Only a huge target gives any."""
        if self.shear is None or not len(self.y_unit):
            return 0.0
        return self.shear.at_pivots(self.shear.multipliers[:, self.features :], self.features)

    def unscaled(self, theta: Array, gain: Array | float = 1.0) -> Array:
        """`slopes`, after the change in any intercept."""
        level = (theta[: self.leading] - self.scaled_centre @ theta[self.leading :]) * gain
        return namespace(theta).concatenate([level, self.slopes(theta, gain)])

    def in_data_units(self, theta: Array) -> Array:
        """Scaled parameters, along the first axis, for any targets along the last."""
        if not len(self.y_unit):
            return self.unscaled(theta)
        flat, targets = theta.reshape(len(theta), -1), len(self.y_unit)
        repeats = flat.shape[1] // targets
        y_unit = self.y_unit if repeats == 1 else namespace(theta).tile(self.y_unit, repeats)
        found = self.unscaled(flat, y_unit).reshape(len(theta), -1, targets)
        level, slopes = found[: self.leading] + self.centre[self.features :], found[self.leading :]
        slopes = (
            slopes if self.shear is None else (slopes.swapaxes(0, 1) + self.base).swapaxes(0, 1)
        )
        return namespace(theta).concatenate([level, slopes]).reshape(theta.shape)

    def penalty_rows(self, alpha: Array | float, theta: Array) -> Array:
        """The rows Dθ, for which the penalty alpha |b|² is |Dθ − `penalty_targets`|²."""
        return self.slopes(theta, (alpha / self.weight_unit) ** 0.5)

    def penalty_targets(self, alpha: Array | float) -> Array:
        zeros = namespace(self.unit).zeros((self.features, len(self.y_unit)), self.unit.dtype)
        return zeros - (alpha / self.weight_unit) ** 0.5 * self.base / self.y_unit

    def penalties(self, alpha: Array | float) -> Array:
        """The diagonal of D'D, which without a shear is all of it."""
        return self.padded(alpha / self.weight_unit / self.x_unit / self.x_unit)

    def penalised(self, alpha: Array | None) -> Self:
        """This scaling with units large enough that the penalty does not overflow."""
        if alpha is None:
            return self
        xp = namespace(self.unit, alpha)
        least = (alpha / self.weight_unit) ** 0.5 * epsilon(alpha) ** (STIFFEST // 2)
        if known_true(least <= self.x_unit.min()):
            return self
        x_unit = power_of_two(xp.maximum(self.x_unit, least))
        return replace(self, unit=xp.concatenate([x_unit, self.y_unit]))

    def identity(self, features: int) -> "Scaling":
        """The scaling that changes only the weights, for host rows that are already scaled."""
        ones = np.ones(features)
        return Scaling(self.count, self.weight, self.weight_unit, 0 * ones, ones, ones, features, 0)

    def noise(self, sizes: Array, resolution: Array | float) -> Array:
        """The error in each column of X, of these scaled norms, from the data's own rounding."""
        terms = absolute(self.scaled_centre) * self.mass**0.5
        if (shear := self.shear) is not None:
            xp, split = namespace(sizes), self.features
            gain = (self.count / self.weight_unit) ** 0.5 / self.x_unit
            removed = xp.nan_to_num(shear.typical[shear.pivots], posinf=0) @ absolute(
                shear.multipliers
            )
            # A heavy row's rounding shifts every centred row alike, so it does not count as noise.
            ordinary = xp.minimum(terms, shear.typical[:split] * gain)
            terms = xp.where(shear.active, ordinary + ROUNDINGS * removed[:split] * gain, terms)
        return (resolution / 2 * (sizes + terms)).astype(sizes.dtype)


def _sheared(shear: Shear | None, X: Array, y: Array | None) -> tuple[Array, Array | None]:
    if shear is None:
        return X, y
    return shear.applied(X if y is None else namespace(X).concatenate([X, y], axis=1)), None


def centred(
    X: Array,
    y: Array | None,
    labels: Array | None,
    centre: Array,
    leading: int,
    dtype: np.dtype | None = None,
) -> Array:
    """A new table of the `leading` columns, X and any y, less their centres."""
    xp, split, dtype = namespace(X, centre), X.shape[1], dtype or centre.dtype
    constants = True if labels is None or leading < 2 else (labels == np.arange(leading)[:, None]).T
    if xp is not np:
        parts = [X - centre[:split]] + ([] if y is None else [y - centre[split:]])
        return xp.concatenate(
            [xp.full((len(X), leading), constants, dtype), *parts], 1, dtype=dtype
        )
    # NumPy fuses nothing, so each part is written straight to its place.
    size, order = leading + split, layout(X)
    table = np.empty((len(X), size + (0 if y is None else y.shape[1])), dtype, order)
    table[:, :leading] = constants
    np.subtract(X, centre[:split], out=table[:, leading:size], order=order)
    if y is not None:
        np.subtract(y, centre[split:], out=table[:, size:])
    return table


def times_root_weights(table: Array, weights: Array) -> Array:
    """Each row of a new table times the root of its weight. An absent row may have overflowed."""
    if are_unit(weights):
        return table
    if not is_jax(table) and weights[0] and (weights == weights[0]).all():
        if weights[0] != 1:
            table *= weights[0] ** 0.5
        return table
    roots = weights[:, None] ** 0.5
    return namespace(table).where(roots != 0, table * roots.astype(table.dtype), 0)


def layout(X: Any, narrow: int = _COLUMN_MAJOR_BELOW) -> Any:
    """The order, "C" or "F", for a table that is made from a NumPy matrix."""
    return "F" if X.shape[1] < narrow or X.strides[0] < X.strides[1] else "C"


def power_of_two(size: Array) -> Array:
    """The largest normal power of two that is at most `size`, or 1 if that is zero."""
    if type(size) is np.float64 and 2.0**-1022 <= size < np.inf:  # Five times as fast.
        return np.float64(math.ldexp(0.5, math.frexp(size)[1]))
    xp, double = namespace(size), size.dtype.itemsize == 8
    bits, exponent, tiny = (
        ("int64", 0x7FF << 52, 2.0**-1022) if double else ("int32", 0xFF << 23, 2.0**-126)
    )
    return (xp.maximum(size + (size == 0), tiny).view(bits) & exponent).view(size.dtype)


def whole_table(rows: Rows, scaling: Scaling) -> Array:
    """All the scaled rows in one array. For wide data it is no larger than a triangular factor."""
    return rows.fold(_table, scaling, merge=_stack)


def _table(block: Block, scaling: Scaling) -> Array:
    return scaling.table(block)


def _stack(upper: Array, lower: Array) -> Array:
    return namespace(upper).concatenate([upper, lower])


def scaling_of(rows: Rows, leading: int, shear: Shear | None = None) -> Scaling:
    """The scaling of these rows."""
    found = rows.fold(_Measure(leading), shear, merge=merge_scalings)
    return found if shear is None else replace(found, shear=shear)


@dataclass(frozen=True)
class _Measure:
    """The scaling of one block."""

    leading: int

    def __call__(self, block: Block, shear: Shear | None) -> Scaling:
        (weight, shares), features = shares_of(block.weights), block.X.shape[1]
        parts = [part for part in _sheared(shear, *block[:2]) if part is not None]
        columns = namespace(shares).concatenate(parts, axis=1)
        centre = (
            mean_of(shares, columns) if self.leading else namespace(shares).zeros_like(columns[0])
        )
        columns -= centre
        count, spread = (block.weights > 0).sum(), shares @ absolute(columns)
        return Scaling.of(count, weight, centre, spread, features, self.leading)


def mean_of(shares: Array, columns: Array) -> Array:
    """The weighted mean of each column. Its second pass finds that of a constant exactly."""
    mean = product(shares, columns)
    return mean + product(shares, columns - mean)


def merge_scalings(left: Scaling, right: Scaling) -> Scaling:
    """The scaling of two sets of rows together."""
    xp, weight = namespace(left.centre), left.weight + right.weight
    share, gap = right.weight / (weight + (weight == 0)), right.centre - left.centre
    centre = xp.where(share > 0.5, right.centre - (1 - share) * gap, left.centre + share * gap)
    spread = (1 - share) * (left.spread + absolute(left.centre - centre))
    spread += share * (right.spread + absolute(right.centre - centre))
    count = left.count + right.count
    return Scaling.of(count, weight, centre, spread, left.features, left.leading, left.shear)
