"""A block's centred design, held so that its products with vectors round far below the last digit.

Both forms have `times` and `transposed_times`, which take and give a pair (high, low).
"""

import math

import numpy as np

from matcalc.arrays import Array, namespace
from matcalc.regression.numerics.compensated import dot, two_sum
from matcalc.regression.numerics.scaling import layout

_DIGITS = 53


class Pairs:
    """Each entry as a sum of two numbers. This is elementwise work, which XLA fuses."""

    def __init__(self, X: Array, centre: Array, unit: Array, leading: int) -> None:
        xp, ones = namespace(X), namespace(X).ones((len(X), leading), X.dtype)
        high, low = (part * (1 / unit) for part in two_sum(X, -centre))
        self._high = xp.concatenate([ones, high], axis=1)
        self._low = xp.concatenate([0 * ones, low], axis=1)

    def times(self, high: Array, low: Array) -> tuple[Array, Array]:
        product, rest = dot(self._high, high, axis=1)
        return product, rest + (self._high @ low + self._low @ high)

    def transposed_times(self, high: Array, low: Array) -> tuple[Array, Array]:
        product, rest = dot(self._high, high, axis=0)
        return product, rest + (low @ self._high + high @ self._low)


class Slices:
    """A sum of scaled matrices of short integers, and a remainder (Ozaki, Ogita, Oishi and Rump).

    BLAS multiplies such integers without rounding, so NumPy makes few passes. Slices are cut
    until products have `extra` more bits than float64.
    """

    def __init__(self, X: Array, centre: Array, unit: Array, leading: int, extra: int) -> None:
        self._bits = (_DIGITS - 1 - max(X.shape).bit_length()) // 2
        self._count = -(-extra // self._bits)
        reach = (np.maximum(X.max(0) - centre, centre - X.min(0)) / unit).max()
        self._step = _step(max(reach, 1.0) if leading else reach, self._bits)

        # The centre is cut as one more row, so that subtracting it rounds nothing.
        table = np.empty((len(X) + 1, leading + X.shape[1]), order=layout(X))
        table[:-1, :leading], table[-1, :leading] = 1 / self._step, 0
        np.divide(X, unit * self._step, out=table[:-1, leading:])
        table[-1, leading:] = centre / (unit * self._step)
        self._parts = []
        for part in self._cut(table)[0]:
            part[:-1] -= part[-1].copy()
            self._parts.append(part[:-1])

    def _cut(self, values: Array) -> tuple[list[Array], list[Array]]:
        """Parts that sum to `values`, each on a finer grid than the last but for the remainder."""
        parts, tails = [], [values]
        for level in range(self._count):
            grid = 2.0 ** (-level * self._bits)
            parts.append(np.rint(tails[-1] / grid) * grid if level else np.rint(values))
            tails.append(tails[-1] - parts[-1])
        return [*parts, tails[-1]], tails

    def times(self, high: Array, low: Array) -> tuple[Array, Array]:
        return self._product([part.T for part in self._parts], high, low)

    def transposed_times(self, high: Array, low: Array) -> tuple[Array, Array]:
        return self._product(self._parts, high, low)

    def _product(self, matrices: list[Array], high: Array, low: Array) -> tuple[Array, Array]:
        """(high + low) @ sum(matrices). Only the products of two fine parts are rounded."""
        step = _step(np.abs(high).max(), self._bits)
        (parts, tails), low = self._cut(high / step), low / step
        exact, rest = [], np.zeros(())
        for level, matrix in enumerate(matrices):
            coarse = self._count - level
            exact += [part @ matrix for part in parts[:coarse]]
            rest = rest + (tails[coarse] + low) @ matrix
        total = exact[0]
        for product in exact[1:]:
            total, error = two_sum(total, product)
            rest = rest + error
        return total * (step * self._step), rest * (step * self._step)


def _step(largest: float, bits: int) -> float:
    """The power of two that makes numbers up to `largest` integers of `bits` bits."""
    return math.ldexp(1.0, max(math.frexp(largest)[1] - bits, -1000))
