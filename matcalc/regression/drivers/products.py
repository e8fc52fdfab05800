"""Products with a long, narrow matrix, arranged so that BLAS computes each on one thread.

BLAS gains little from its threads there. Waking them takes longer than a small fit, and they then
spin beside the threads that read other blocks. Their number belongs to the whole process and is
never changed, so each call is kept too small for BLAS to spread.
"""

import numpy as np

from matcalc.arrays import Array

NARROW = 48  # Columns. Up to here a Gram matrix loses little by being formed in pieces.
# OpenBLAS spreads a dot product of over 10,000 multiplications, and a Gram matrix or a product
# with a vector of over about 440,000.
_UNTHREADED_DOT, UNTHREADED = 10_000, 400_000


def product(left: Array, right: Array) -> Array:
    """`left @ right`, for vectors and matrices."""
    if type(left) is not np.ndarray or type(right) is not np.ndarray:
        return left @ right
    if left.size > _UNTHREADED_DOT or right.size > _UNTHREADED_DOT:
        rows, columns = left.size // len(right), right.size // len(right)
        if 0 < rows <= NARROW and 0 < columns <= NARROW:
            longest = UNTHREADED // (rows * columns) if rows * columns > 1 else _UNTHREADED_DOT
            if len(right) > longest:
                found = _in_pieces(left.reshape(rows, -1), right.reshape(-1, columns), longest)
                return found.reshape(left.shape[:-1] + right.shape[1:])[()]
    # `@` keeps the interpreter's lock if its result is small, but `dot` copies a strided operand.
    return left.dot(right) if left.flags.forc and right.flags.forc else left @ right


def _in_pieces(left: np.ndarray, right: np.ndarray, length: int) -> np.ndarray:
    """The sum of the products of pieces of this length, which one call of NumPy computes."""
    count = len(right) // length
    end = count * length
    lefts = left[:, :end].reshape(len(left), count, length).swapaxes(0, 1)
    pieces = lefts @ right[:end].reshape(count, length, -1)
    return pieces.sum(axis=0) + left[:, end:] @ right[end:]
