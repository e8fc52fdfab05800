"""Eigenvalues, singular values, factorisations and functions of a matrix."""

from matcalc.identities.identity import Sides, gradient, jacobian
from matcalc.symbolic.builders import (
    chol,
    diag,
    eigvec_max,
    expm,
    expm_frechet,
    eye,
    inv,
    lambda_max,
    left_svec_max,
    left_svecs,
    matrix,
    nuclear_norm,
    pinv,
    right_svec_max,
    right_svecs,
    scalar,
    sigma_max,
    spd,
    symmetric,
    tr,
    tril,
)

A, G, X, Y = matrix("A", "n", "n"), matrix("G", "n", "n"), matrix("X"), matrix("Y")
S, P, t = symmetric("S"), spd("P"), scalar("t")


@gradient(S, wrt=S, where="the largest eigenvalue is simple")
def d_largest_eigenvalue() -> Sides:
    """The gradient of a simple eigenvalue is the projector on its eigenvector."""
    return lambda_max(S), eigvec_max(S) @ eigvec_max(S).T


@gradient(X, wrt=X, where="the largest singular value is simple")
def d_largest_singular_value() -> Sides:
    """The gradient of a simple singular value, here the spectral norm."""
    return sigma_max(X), left_svec_max(X) @ right_svec_max(X).T


@gradient(X, wrt=X, where="X has full rank")
def d_nuclear_norm() -> Sides:
    """The gradient of the nuclear norm is the orthogonal polar factor."""
    return nuclear_norm(X), left_svecs(X) @ right_svecs(X).T


@jacobian(A, t, wrt=t)
def d_expm_by_time() -> Sides:
    """The matrix exponential solves a linear differential equation."""
    return expm(t * A), A @ expm(t * A)


@gradient(G, A, wrt=A)
def d_expm() -> Sides:
    """The backward pass of the matrix exponential is its Fréchet derivative at the transpose."""
    return tr(G.T @ expm(A)), expm_frechet(A.T, G)


@gradient(G, P, wrt=P)
def d_cholesky() -> Sides:
    """The backward pass of the Cholesky factorisation."""
    factor = chol(P)
    lower = tril(factor.T @ G)
    mirrored = lower + lower.T - diag(diag(lower))
    return tr(G.T @ factor), inv(factor).T @ mirrored @ inv(factor) / 2


@jacobian(X, Y, t, wrt=t, where="the rank does not change")
def d_pseudo_inverse() -> Sides:
    """The derivative of the pseudo-inverse along a line."""
    moved = X + t * Y
    inverse = pinv(moved)
    from_rows = inverse @ inverse.T @ Y.T @ (eye("m") - moved @ inverse)
    from_columns = (eye("n") - inverse @ moved) @ Y.T @ inverse.T @ inverse
    return inverse, from_rows + from_columns - inverse @ Y @ inverse
