"""Block matrices, by way of the Schur complement A − B*inv(D)*C."""

from matcalc.identities.identity import Sides, equation, gradient
from matcalc.symbolic.builders import block, det, inv, logdet, matrix

A, B = matrix("A", "n", "n"), matrix("B", "n", "m")
C, D = matrix("C", "m", "n"), matrix("D", "m", "m")
WHOLE, COMPLEMENT = block([[A, B], [C, D]]), A - B @ inv(D) @ C


@equation(A, B, C, D, where="D is invertible")
def block_determinant() -> Sides:
    """The determinant of a block matrix, from its Schur complement."""
    return det(WHOLE), det(D) * det(COMPLEMENT)


@equation(A, B, C, D, where="D and the whole are invertible")
def block_inverse() -> Sides:
    """The inverse of a block matrix, from its Schur complement."""
    corner, left, right = inv(COMPLEMENT), inv(D) @ C, B @ inv(D)
    rows = [[corner, -corner @ right], [-left @ corner, inv(D) + left @ corner @ right]]
    return inv(WHOLE), block(rows)


@gradient(A, B, C, D, wrt=B, where="D and the whole are invertible")
def d_block_logdet() -> Sides:
    """The gradient of a log-determinant by a block is that block of the transposed inverse."""
    return logdet(WHOLE), -(inv(D) @ C @ inv(COMPLEMENT)).T
