"""Determinants and their logarithms. `logdet` is the logarithm of the absolute value."""

from matcalc.identities.identity import Sides, gradient, hessian
from matcalc.symbolic.builders import (
    det,
    diag,
    einsum,
    eye,
    inv,
    logdet,
    matrix,
    scalar,
    spd,
    tr,
    vector,
)

X, A, B = (matrix(name, "n", "n") for name in "XAB")
tall, D = matrix("X", "m", "n"), matrix("D", "m", "m")
S, w, t = spd("S", "n"), vector("w", "m"), scalar("t")
design = matrix("A", "m", "n")
FULL_RANK = "X has independent columns"


@gradient(X, wrt=X, where="X is invertible")
def d_det() -> Sides:
    """The gradient of the determinant: Jacobi's formula."""
    return det(X), det(X) * inv(X).T


@gradient(X, wrt=X)
def d_logdet() -> Sides:
    """The gradient of the log-determinant."""
    return logdet(X), inv(X).T


@gradient(S, wrt=S)
def d_logdet_spd() -> Sides:
    """The gradient of the log-determinant of a positive definite matrix."""
    return logdet(S), inv(S)


@hessian(X, wrt=X)
def d2_logdet() -> Sides:
    """The Hessian of the log-determinant, with four indices."""
    return logdet(X), -einsum("li,jk->ijkl", inv(X), inv(X))


@gradient(A, X, B, wrt=X, where="X is invertible")
def d_det_sandwich() -> Sides:
    """The gradient of the determinant of a product of square matrices."""
    return det(A @ X @ B), det(A @ X @ B) * inv(X).T


@gradient(X, wrt=X)
def d_det_inverse() -> Sides:
    """The gradient of the determinant of an inverse."""
    return det(inv(X)), -inv(X).T / det(X)


@gradient(X, wrt=X, where="X is invertible")
def d_det_square() -> Sides:
    """The gradient of the determinant of a matrix's square."""
    return det(X @ X), 2 * det(X) ** 2 * inv(X).T


@gradient(tall, wrt=tall, where=FULL_RANK)
def d_det_gram() -> Sides:
    """The gradient of the determinant of a Gram matrix."""
    return det(tall.T @ tall), 2 * det(tall.T @ tall) * tall @ inv(tall.T @ tall)


@gradient(tall, wrt=tall, where=FULL_RANK)
def d_logdet_gram() -> Sides:
    """The gradient of the log-determinant of a Gram matrix: twice the transposed pseudoinverse."""
    return logdet(tall.T @ tall), 2 * tall @ inv(tall.T @ tall)


@gradient(tall, D, wrt=tall, where=FULL_RANK)
def d_logdet_quadratic() -> Sides:
    """The gradient of the log-determinant of a quadratic form in a matrix."""
    form = tall.T @ D @ tall
    return logdet(form), D @ tall @ inv(form) + D.T @ tall @ inv(form).T


@gradient(tall, wrt=tall)
def d_logdet_identity_plus_gram() -> Sides:
    """The gradient of the log-determinant of the identity plus a Gram matrix."""
    shifted = eye("n") + tall.T @ tall
    return logdet(shifted), 2 * tall @ inv(shifted)


@gradient(A, B, t, wrt=t)
def d_logdet_along_line() -> Sides:
    """The derivative of the log-determinant along a line."""
    return logdet(A + t * B), tr(inv(A + t * B) @ B)


@gradient(design, w, wrt=w, where="A has independent columns")
def d_logdet_design() -> Sides:
    """The gradient of the D-optimal design criterion by the weights of the rows."""
    information = design.T @ diag(w) @ design
    return logdet(information), diag(design @ inv(information) @ design.T)


@hessian(design, w, wrt=w, where="A has independent columns")
def d2_logdet_design() -> Sides:
    """The Hessian of the D-optimal design criterion."""
    information = design.T @ diag(w) @ design
    return logdet(information), -((design @ inv(information) @ design.T) ** 2)
