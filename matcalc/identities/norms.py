"""Euclidean, Frobenius and 1-norms."""

from matcalc.identities.identity import Sides, gradient, hessian, jacobian
from matcalc.symbolic.builders import (
    abs,
    eye,
    matrix,
    norm,
    norm1,
    outer,
    scalar,
    sign,
    sum,
    vector,
)

x, a, y = vector("x", "n"), vector("a", "n"), vector("y", "m")
A, X, p = matrix("A", "m", "n"), matrix("X", "m", "n"), scalar("p")
M, U, V = matrix("M", "m", "n"), matrix("U", "m", "k"), matrix("V", "n", "k")
NONZERO, NO_ZERO_ENTRY = "x is not zero", "no entry of x is zero"


@gradient(x, wrt=x)
def d_squared_norm() -> Sides:
    """The gradient of the squared Euclidean norm."""
    return norm(x) ** 2, 2 * x


@gradient(x, wrt=x, where=NONZERO)
def d_norm() -> Sides:
    """The gradient of the Euclidean norm is the unit vector."""
    return norm(x), x / norm(x)


@hessian(x, wrt=x, where=NONZERO)
def d2_norm() -> Sides:
    """The Hessian of the Euclidean norm."""
    return norm(x), eye("n") / norm(x) - outer(x, x) / norm(x) ** 3


@gradient(x, a, wrt=x, where="x is not a")
def d_distance() -> Sides:
    """The gradient of the Euclidean distance from a point."""
    return norm(x - a), (x - a) / norm(x - a)


@jacobian(x, wrt=x, where=NONZERO)
def d_normalize() -> Sides:
    """The Jacobian of scaling a vector to unit length."""
    return x / norm(x), (eye("n") - outer(x, x) / norm(x) ** 2) / norm(x)


@gradient(x, a, wrt=x, where="x and a are not zero")
def d_cosine_similarity() -> Sides:
    """The gradient of the cosine of the angle between two vectors."""
    lengths = norm(x) * norm(a)
    return x.T @ a / lengths, (a - (x.T @ a) * x / norm(x) ** 2) / lengths


@gradient(A, y, x, wrt=x)
def d_squared_residual() -> Sides:
    """The gradient of the sum of squared residuals of least squares."""
    return norm(A @ x - y) ** 2, 2 * A.T @ (A @ x - y)


@gradient(A, y, x, wrt=x, where="the residual is not zero")
def d_residual_norm() -> Sides:
    """The gradient of the unsquared norm of a residual."""
    return norm(A @ x - y), A.T @ (A @ x - y) / norm(A @ x - y)


@gradient(x, wrt=x, where=NO_ZERO_ENTRY)
def d_norm1() -> Sides:
    """The gradient of the 1-norm, the penalty of the lasso."""
    return norm1(x), sign(x)


@gradient(x, p, wrt=x, where=NO_ZERO_ENTRY)
def d_p_norm_power() -> Sides:
    """The gradient of the p-th power of the p-norm."""
    return sum(abs(x) ** p), p * sign(x) * abs(x) ** (p - 1)


@gradient(X, wrt=X)
def d_squared_frobenius_norm() -> Sides:
    """The gradient of the squared Frobenius norm."""
    return norm(X) ** 2, 2 * X


@gradient(X, wrt=X, where="X is not zero")
def d_frobenius_norm() -> Sides:
    """The gradient of the Frobenius norm."""
    return norm(X), X / norm(X)


@gradient(M, U, V, wrt=U)
def d_factorization_left() -> Sides:
    """The gradient of the error of a matrix factorisation by its left factor."""
    return norm(M - U @ V.T) ** 2, 2 * (U @ V.T - M) @ V


@gradient(M, U, V, wrt=V)
def d_factorization_right() -> Sides:
    """The gradient of the error of a matrix factorisation by its right factor."""
    return norm(M - U @ V.T) ** 2, 2 * (U @ V.T - M).T @ U


@gradient(X, wrt=X)
def d_orthogonality_penalty() -> Sides:
    """The gradient of the squared distance of a Gram matrix from the identity."""
    return norm(X.T @ X - eye("n")) ** 2, 4 * X @ (X.T @ X - eye("n"))
