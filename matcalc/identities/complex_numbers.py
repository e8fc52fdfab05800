"""Real functions of complex variables. The gradient is ∂f/∂Re z + i ∂f/∂Im z."""

from matcalc.identities.identity import Sides, gradient
from matcalc.symbolic.builders import complex_symbol, hermitian, norm, real

z, y, A = complex_symbol("z", "n"), complex_symbol("y", "m"), complex_symbol("A", "m", "n")
R = hermitian("R", "n")


@gradient(A, y, z, wrt=z)
def d_complex_least_squares() -> Sides:
    """The gradient of a complex residual's squared norm."""
    return norm(A @ z - y) ** 2, 2 * A.H @ (A @ z - y)


@gradient(R, z, wrt=z)
def d_hermitian_form() -> Sides:
    """The gradient of a Hermitian form, which is real."""
    return real(z.H @ R @ z), 2 * R @ z
