"""Products with a long, narrow matrix, arranged so that BLAS computes each on one thread.

BLAS gains little from its threads there. Waking them takes longer than a small fit, and they then
spin beside the threads that read other blocks. Their number belongs to the whole process and is
never changed, so each call is kept too small for BLAS to multithread.
"""

import numpy as np

from matcalc.arrays import Array

NARROW = 48  # Columns. Up to here a Gram matrix loses little by being formed in pieces.
# OpenBLAS multithreads a Gram matrix or a matrix-vector product from about 440,000 multiplications.
SERIAL_MULTIPLICATIONS = 400_000
_SERIAL_DOT = 10_000  # And a dot product beyond this length.


def product(left: Array, right: Array) -> Array:
    """`left @ right`, for vectors and matrices."""
    if type(left) is not np.ndarray or type(right) is not np.ndarray:
        return left @ right
    if left.size > _SERIAL_DOT or right.size > _SERIAL_DOT:
        rows, columns = left.size // len(right), right.size // len(right)
        if 0 < rows <= NARROW and 0 < columns <= NARROW:
            longest = (
                SERIAL_MULTIPLICATIONS // (rows * columns) if rows * columns > 1 else _SERIAL_DOT
            )
            if len(right) > longest:
                found = _in_pieces(left.reshape(rows, -1), right.reshape(-1, columns), longest)
                return found.reshape(left.shape[:-1] + right.shape[1:])[()]
    # Only `dot` releases the GIL when the result is small, but it would copy a strided operand.
    return left.dot(right) if left.flags.forc and right.flags.forc else left @ right


def _in_pieces(left: np.ndarray, right: np.ndarray, length: int) -> np.ndarray:
    """The sum of the products of pieces of this length, which one call of NumPy computes."""
    count = len(right) // length
    end = count * length
    lefts = left[:, :end].reshape(len(left), count, length).swapaxes(0, 1)
    pieces = lefts @ right[:end].reshape(count, length, -1)
    return pieces.sum(axis=0) + left[:, end:] @ right[end:]
