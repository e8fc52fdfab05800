"""Sums and products to twice the working precision, as pairs (high, low).

Factors are split with integer operations so that each partial product is exact. A compiler that
fuses a multiplication into an addition then changes nothing.
"""

from matcalc.arrays import Array, namespace


def two_sum(a: Array, b: Array) -> tuple[Array, Array]:
    """a + b rounded, and its rounding error (Knuth)."""
    total = a + b
    part = total - a
    return total, (a - (total - part)) + (b - part)


def two_product(a: Array, b: Array) -> tuple[Array, Array]:
    """a b nearly rounded, and the rest (Dekker)."""
    head, middle, tail = _partial_products(a, b)
    product = head + middle
    return product, (head - product) + middle + tail


def dot(matrix: Array, vector: Array, axis: int) -> tuple[Array, Array]:
    """`matrix @ vector` for `axis=1`, or `vector @ matrix` for `axis=0`.

    Adding and subtracting a bound on the sum rounds every term to one grid, on which they add
    exactly in any order (Rump, Ogita and Oishi). What is rounded off is summed separately.
    """
    xp = namespace(matrix, vector)
    head, middle, tail = _partial_products(matrix, vector if axis else vector[:, None])
    product = head + middle
    bound = 4 * xp.abs(product).sum(axis, keepdims=True)
    coarse = (bound + product) - bound
    return coarse.sum(axis), ((head - coarse) + middle + tail).sum(axis)


def _partial_products(a: Array, b: Array) -> tuple[Array, Array, Array]:
    (a_high, a_low), (b_high, b_low) = _split(a), _split(b)
    return a_high * b_high, a_high * b_low + a_low * b_high, a_low * b_low


def _split(value: Array) -> tuple[Array, Array]:
    """Two numbers of half the digits whose sum is `value`."""
    bits = 8 * value.dtype.itemsize
    dropped = {32: 12, 64: 27}[bits]
    rounded = (value.view(f"int{bits}") + (1 << dropped - 1)) & -(1 << dropped)
    high = rounded.view(value.dtype)
    return high, value - high
