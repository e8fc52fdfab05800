"""Equations that hold for all values. Calling one evaluates its right side."""

from matcalc.identities.identity import Sides, equation
from matcalc.symbolic.builders import (
    det,
    eye,
    inv,
    kron,
    matrix,
    norm,
    outer,
    size,
    spd,
    tr,
    vec,
    vector,
)

A, B, same_shape = matrix("A", "m", "n"), matrix("B", "n", "p"), matrix("B", "m", "n")
M, N, S = matrix("M", "n", "n"), matrix("N", "n", "n"), spd("S", "n")
U, C, V = matrix("U", "n", "k"), matrix("C", "k", "k"), matrix("V", "k", "n")
X, Z = matrix("X", "p", "q"), matrix("Z", "p", "m")
x, y, b, u, v, w = (vector(name, "n") for name in "xybuvw")
target, left = vector("y", "m"), vector("x", "m")


@equation(A, B)
def transpose_of_product() -> Sides:
    """The transpose of a product reverses its factors."""
    return (A @ B).T, B.T @ A.T


@equation(A, same_shape)
def transpose_of_sum() -> Sides:
    """The transpose of a sum is the sum of the transposes."""
    return (A + same_shape).T, A.T + same_shape.T


@equation(A)
def transpose_of_transpose() -> Sides:
    """Transposing twice changes nothing."""
    return A.T.T, A


@equation(M)
def transpose_of_inverse() -> Sides:
    """Transposing and inverting commute."""
    return inv(M).T, inv(M.T)


@equation(M)
def inverse_of_inverse() -> Sides:
    """Inverting twice changes nothing."""
    return inv(inv(M)), M


@equation(M, N)
def inverse_of_product() -> Sides:
    """The inverse of a product reverses its factors."""
    return inv(M @ N), inv(N) @ inv(M)


@equation(x, y)
def dot_product_commutes() -> Sides:
    """The dot product does not depend on the order."""
    return x.T @ y, y.T @ x


@equation(left, A, y)
def adjoint() -> Sides:
    """A matrix crosses a dot product as its transpose."""
    return left.T @ (A @ y), y.T @ (A.T @ left)


@equation(A, target, w)
def expanded_mse() -> Sides:
    """The mean squared error is a quadratic function of the weights."""
    expanded = w.T @ A.T @ A @ w - 2 * target.T @ A @ w + target.T @ target
    return norm(target - A @ w) ** 2 / size("m"), expanded / size("m")


@equation(S, b, x)
def completing_the_square() -> Sides:
    """A quadratic function is a quadratic form about its minimum, plus a constant."""
    offset = x - inv(S) @ b
    return x.T @ S @ x - 2 * b.T @ x, offset.T @ S @ offset - b.T @ inv(S) @ b


@equation(A, target, w, where="A has independent columns")
def excess_risk() -> Sides:
    """The squared error exceeds its least squares minimum by a quadratic form."""
    best = inv(A.T @ A) @ A.T @ target
    excess = norm(target - A @ w) ** 2 - norm(target - A @ best) ** 2
    return excess, (w - best).T @ A.T @ A @ (w - best)


@equation(M, U, C, V)
def woodbury() -> Sides:
    """The Woodbury identity: the inverse after an update of low rank."""
    return inv(M + U @ C @ V), inv(M) - inv(M) @ U @ inv(inv(C) + V @ inv(M) @ U) @ V @ inv(M)


@equation(M, u, v)
def sherman_morrison() -> Sides:
    """The Sherman-Morrison formula: the inverse after an update of rank one."""
    return inv(M + outer(u, v)), inv(M) - inv(M) @ outer(u, v) @ inv(M) / (1 + v.T @ inv(M) @ u)


@equation(M, u, v)
def determinant_lemma() -> Sides:
    """The matrix determinant lemma: the determinant after an update of rank one."""
    return det(M + outer(u, v)), (1 + v.T @ inv(M) @ u) * det(M)


@equation(U, V)
def push_through() -> Sides:
    """The push-through identity, which turns ridge regression into its kernel form."""
    return inv(eye("n") + U @ V) @ U, U @ inv(eye("k") + V @ U)


@equation(A, B, Z)
def cyclic_trace() -> Sides:
    """The trace of a product is unchanged when its factors rotate."""
    return tr(A @ B @ Z), tr(Z @ A @ B)


@equation(A, B, X)
def vec_of_product() -> Sides:
    """A product of three matrices is a Kronecker product times the middle one's vec."""
    return vec(A @ B @ X), kron(X.T, A) @ vec(B)
