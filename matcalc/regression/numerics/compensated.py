"""Sums and products to twice the working precision, as pairs (high, low).

Factors are split with integer operations so that each partial product is exact. A compiler that
fuses a multiplication into an addition then changes nothing. `Pairs` and `Slices` both hold a
block's centred table, so that its products with vectors round far below the last digit.
"""

import math

import jax
import numpy as np

from matcalc.arrays import Array, is_jax, namespace
from matcalc.optimize.control import varying_alike
from matcalc.optimize.dense import absolute
from matcalc.regression.numerics.scaling import COLUMN_MAJOR_BELOW_IF_REREAD, Scaling, layout

Pair = tuple[Array, Array]

_DIGITS = 53


def two_sum(a: Array, b: Array) -> Pair:
    """a + b rounded, and its rounding error (Knuth)."""
    total = a + b
    part = total - a
    return total, (a - (total - part)) + (b - part)


def two_product(a: Array, b: Array) -> Pair:
    """a b nearly rounded, and the rest (Dekker)."""
    (a_high, a_low), (b_high, b_low) = _split(a), _split(b)
    head, middle, tail = a_high * b_high, a_high * b_low + a_low * b_high, a_low * b_low
    product = head + middle
    return product, (head - product) + middle + tail


def add_pairs(left: Pair, right: Pair) -> Pair:
    """The sum of two pairs."""
    high, error = two_sum(left[0], right[0])
    return high, error + (left[1] + right[1])


def summed(high: Array, low: Array, axis: int) -> Pair:
    """The sum of the pairs along an axis. XLA fuses their making into its one loop.

    For NumPy, adding and subtracting a bound on the sum rounds every term to one grid, on which
    they add exactly in any order (Rump, Ogita and Oishi). What is rounded off is summed separately.
    """
    if is_jax(high):
        zeros = varying_alike((high.dtype.type(0),) * 2, high)
        return jax.lax.reduce((high, low), zeros, add_pairs, (axis,))
    bound = 4 * absolute(high).sum(axis, keepdims=True)
    coarse = (bound + high) - bound
    return coarse.sum(axis), ((high - coarse) + low).sum(axis)


def _split(value: Array) -> Pair:
    """Two numbers of half the digits whose sum is `value`."""
    bits, dropped = ("int64", 27) if value.dtype.itemsize == 8 else ("int32", 12)
    high = ((value.view(bits) + (1 << dropped - 1)) & -(1 << dropped)).view(value.dtype)
    return high, value - high


class Pairs:
    """Each entry as a sum of two numbers. This is elementwise work, which XLA fuses."""

    def __init__(self, X: Array, y: Array, scaling: Scaling) -> None:
        xp = namespace(X)
        table = xp.concatenate([xp.ones((len(X), scaling.leading), X.dtype), X, y], axis=1)
        gains = 1 / scaling.padded(scaling.unit, 1)
        self._high, self._low = (v * gains for v in two_sum(table, -scaling.padded(scaling.centre)))

    def times(self, high: Array, low: Array, axis: int) -> Pair:
        """The table times the vector high + low for `axis=1`, or that times it for `axis=0`."""
        high, low = (high, low) if axis else (high[:, None], low[:, None])
        product, rest = two_product(self._high, high)
        return summed(product, rest + (self._high * low + self._low * high), axis)


class Slices:
    """A sum of scaled matrices of short integers, and a remainder (Ozaki, Ogita, Oishi and Rump).

    BLAS multiplies such integers without rounding, so NumPy makes few passes. Slices are cut
    until products have `extra` more bits than float64.
    """

    def __init__(self, X: Array, y: Array, scaling: Scaling, extra: int) -> None:
        leading, size = scaling.leading, scaling.parameters
        # The centre is cut as one more row, so that subtracting it rounds nothing.
        order = layout(X, COLUMN_MAJOR_BELOW_IF_REREAD)
        table = np.empty((len(X) + 1, leading + len(scaling.unit)), order=order)
        table[:-1, :leading], table[:-1, leading:size], table[:-1, size:] = 1, X, y
        table[-1, :leading], table[-1, leading:] = 0, scaling.centre
        unit = scaling.padded(scaling.unit, 1)
        self._bits = (_DIGITS - 1 - max(table.shape).bit_length()) // 2
        self._count = -(-extra // self._bits)
        self._step = self._grid((table.max(axis=0) - table.min(axis=0)) / unit)
        table /= unit * self._step
        self._parts = []
        for level in range(self._count):
            self._parts.append(self._rounded(table, level))
            table -= self._parts[-1]
        self._parts.append(table)
        for part in self._parts:
            part -= part[-1].copy()

    def _grid(self, values: Array) -> float:
        """The power of two that makes numbers up to the largest of these short integers."""
        return math.ldexp(1.0, max(math.frexp(values.max())[1] - self._bits, -1000))

    def _rounded(self, values: Array, level: int) -> Array:
        grid = 2.0 ** (-level * self._bits)
        return np.rint(values / grid) * grid if level else np.rint(values)

    def times(self, high: Array, low: Array, axis: int) -> Pair:
        """As `Pairs.times`. Only two fine parts round their product."""
        step = self._grid(absolute(high))
        parts, tails, low = [], [high / step], low / step
        for level in range(self._count):
            parts.append(self._rounded(tails[-1], level))
            tails.append(tails[-1] - parts[-1])
        exact, rest = [], np.zeros(())
        for level, part in enumerate(self._parts):
            matrix, coarse = part[:-1].T if axis else part[:-1], self._count - level
            exact += [vector @ matrix for vector in parts[:coarse]]
            rest = rest + (tails[coarse] + low) @ matrix
        total = exact[0]
        for product in exact[1:]:
            total, error = two_sum(total, product)
            rest = rest + error
        return total * (step * self._step), rest * (step * self._step)
