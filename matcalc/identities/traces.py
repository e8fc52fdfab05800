"""Traces of products, by a matrix. A symbol's suffix in Python gives its sizes."""

from matcalc.identities.identity import Sides, gradient, hessian
from matcalc.symbolic.builders import einsum, eye, kron, matrix, matrix_power, symmetric, tr

X, X_nn, S = matrix("X", "m", "n"), matrix("X", "n", "n"), symmetric("S", "n")
A_mn, A_nm, A_nn = matrix("A", "m", "n"), matrix("A", "n", "m"), matrix("A", "n", "n")
A_mm, A_pm, B_np = matrix("A", "m", "m"), matrix("A", "p", "m"), matrix("B", "n", "p")
B_nn, B_nm, B_nq = matrix("B", "n", "n"), matrix("B", "n", "m"), matrix("B", "n", "q")
A_pn, B_mp, C_pq = matrix("A", "p", "n"), matrix("B", "m", "p"), matrix("C", "p", "q")


@gradient(X_nn, wrt=X_nn)
def d_trace() -> Sides:
    """The gradient of the trace."""
    return tr(X_nn), eye("n")


@gradient(A_nm, X, wrt=X)
def d_trace_product() -> Sides:
    """The gradient of the trace of a product."""
    return tr(A_nm @ X), A_nm.T


@gradient(A_mn, X, wrt=X)
def d_trace_inner_product() -> Sides:
    """The gradient of the Frobenius inner product of two matrices."""
    return tr(X.T @ A_mn), A_mn


@gradient(A_pm, X, B_np, wrt=X)
def d_trace_sandwich() -> Sides:
    """The gradient of the trace of a product with a factor on each side."""
    return tr(A_pm @ X @ B_np), A_pm.T @ B_np.T


@gradient(A_pn, X, B_mp, wrt=X)
def d_trace_transposed_sandwich() -> Sides:
    """The gradient of the trace of a product with the transposed variable in the middle."""
    return tr(A_pn @ X.T @ B_mp), B_mp @ A_pn


@gradient(A_nn, S, wrt=S)
def d_trace_product_symmetric() -> Sides:
    """The symmetric gradient of the trace of a product."""
    return tr(A_nn @ S), (A_nn + A_nn.T) / 2


@gradient(X_nn, wrt=X_nn)
def d_trace_square() -> Sides:
    """The gradient of the trace of a matrix's square."""
    return tr(X_nn @ X_nn), 2 * X_nn.T


@gradient(X_nn, B_nn, wrt=X_nn)
def d_trace_square_product() -> Sides:
    """The gradient of the trace of a square times a matrix."""
    return tr(X_nn @ X_nn @ B_nn), (X_nn @ B_nn + B_nn @ X_nn).T


@gradient(X_nn, wrt=X_nn)
def d_trace_cube() -> Sides:
    """The gradient of the trace of a third power."""
    return tr(matrix_power(X_nn, 3)), 3 * matrix_power(X_nn, 2).T


@gradient(X, wrt=X)
def d_trace_gram() -> Sides:
    """The gradient of the trace of a Gram matrix."""
    return tr(X.T @ X), 2 * X


@gradient(A_mm, X, wrt=X)
def d_trace_quadratic() -> Sides:
    """The gradient of the trace of a quadratic form in the columns."""
    return tr(X.T @ A_mm @ X), (A_mm + A_mm.T) @ X


@gradient(X, B_nn, wrt=X)
def d_trace_quadratic_rows() -> Sides:
    """The gradient of the trace of a quadratic form in the rows."""
    return tr(X @ B_nn @ X.T), X @ (B_nn + B_nn.T)


@gradient(A_nm, X, B_nm, wrt=X)
def d_trace_repeated() -> Sides:
    """The gradient of the trace of a product in which the variable occurs twice."""
    return tr(A_nm @ X @ B_nm @ X), (A_nm @ X @ B_nm + B_nm @ X @ A_nm).T


@gradient(A_mm, X, B_nn, wrt=X)
def d_trace_weighted_quadratic() -> Sides:
    """The gradient of the trace of a quadratic form with weights on both sides."""
    return tr(A_mm @ X @ B_nn @ X.T), A_mm.T @ X @ B_nn.T + A_mm @ X @ B_nn


@gradient(A_pm, X, B_nq, C_pq, wrt=X)
def d_trace_affine_square() -> Sides:
    """The gradient of the trace of an affine function times its transpose."""
    affine = A_pm @ X @ B_nq + C_pq
    return tr(affine @ affine.T), 2 * A_pm.T @ affine @ B_nq.T


@gradient(X, wrt=X)
def d_trace_gram_square() -> Sides:
    """The gradient of the trace of a Gram matrix's square."""
    return tr(X.T @ X @ X.T @ X), 4 * X @ X.T @ X


@gradient(X_nn, wrt=X_nn)
def d_trace_kron() -> Sides:
    """The gradient of the trace of a Kronecker square."""
    return tr(kron(X_nn, X_nn)), 2 * tr(X_nn) * eye("n")


@hessian(A_mm, X, wrt=X)
def d2_trace_quadratic() -> Sides:
    """The Hessian of the trace of a quadratic form, with four indices."""
    return tr(X.T @ A_mm @ X), einsum("ik,jl->ijkl", A_mm + A_mm.T, eye("n"))
