"""Functions of an inverse. Each matrix that is inverted must be invertible."""

from matcalc.identities.identity import Sides, gradient, jacobian
from matcalc.symbolic.builders import (
    einsum,
    eye,
    inv,
    matrix,
    norm,
    outer,
    scalar,
    solve,
    spd,
    symmetric,
    tr,
    vector,
)

X, A, B = (matrix(name, "n", "n") for name in "XAB")
a, b, t = vector("a", "n"), vector("b", "n"), scalar("t")
left, right = matrix("A", "m", "n"), matrix("B", "n", "m")
tall, C, S = matrix("X", "m", "n"), spd("C", "m"), symmetric("S", "n")


@jacobian(A, B, t, wrt=t)
def d_inverse_along_line() -> Sides:
    """The derivative of an inverse along a line."""
    return inv(A + t * B), -(inv(A + t * B) @ B @ inv(A + t * B))


@jacobian(X, wrt=X)
def d_inverse() -> Sides:
    """The Jacobian of the inverse, with four indices."""
    return inv(X), -einsum("ik,lj->ijkl", inv(X), inv(X))


@gradient(a, X, b, wrt=X)
def d_inverse_form() -> Sides:
    """The gradient of a bilinear form in an inverse."""
    return a.T @ inv(X) @ b, -outer(inv(X).T @ a, inv(X) @ b)


@gradient(X, wrt=X)
def d_trace_inverse() -> Sides:
    """The gradient of the trace of an inverse."""
    return tr(inv(X)), -(inv(X) @ inv(X)).T


@gradient(left, X, right, wrt=X)
def d_trace_inverse_sandwich() -> Sides:
    """The gradient of the trace of an inverse with a factor on each side."""
    return tr(left @ inv(X) @ right), -(inv(X) @ right @ left @ inv(X)).T


@gradient(X, A, wrt=X)
def d_trace_shifted_inverse() -> Sides:
    """The gradient of the trace of the inverse of a sum."""
    return tr(inv(X + A)), -(inv(X + A) @ inv(X + A)).T


@gradient(tall, C, A, wrt=tall, where="X has independent columns")
def d_trace_inverse_quadratic() -> Sides:
    """The gradient of the trace of an inverted quadratic form times a matrix."""
    inverse = inv(tall.T @ C @ tall)
    return tr(inverse @ A), -(C @ tall @ inverse @ (A + A.T) @ inverse)


@jacobian(A, b, wrt=b)
def d_solve() -> Sides:
    """The Jacobian of the solution of a linear system by its right side."""
    return solve(A, b), inv(A)


@gradient(X, b, wrt=X)
def d_solution_norm() -> Sides:
    """The gradient of the squared norm of a linear system's solution by its matrix."""
    return norm(inv(X) @ b) ** 2, -2 * outer(inv(X).T @ inv(X) @ b, inv(X) @ b)


@gradient(S, b, t, wrt=t)
def d_resolvent_form() -> Sides:
    """The derivative of a quadratic form in a resolvent by the shift."""
    resolvent = inv(S + t * eye("n"))
    return b.T @ resolvent @ b, -(norm(resolvent @ b) ** 2)
