"""Linear, bilinear and quadratic forms, by a vector and by a matrix."""

from matcalc.identities.identity import Sides, gradient, hessian, jacobian
from matcalc.symbolic.builders import (
    einsum,
    eye,
    matrix,
    mean,
    ones,
    outer,
    size,
    sum,
    symmetric,
    vector,
)

x, w, b, c = (vector(name, "n") for name in "xwbc")
y, a, d = (vector(name, "m") for name in "yad")
A, X, C = (matrix(name, "m", "n") for name in "AXC")
D, W = matrix("D", "m", "m"), symmetric("W", "m")
square, same, square_X = matrix("A", "n", "n"), symmetric("A", "n"), matrix("X", "n", "n")


@gradient(w, x, wrt=x)
def d_linear_form() -> Sides:
    """The gradient of a dot product."""
    return w.T @ x, w


@jacobian(A, x, wrt=x)
def d_linear_map() -> Sides:
    """The Jacobian of a linear map is its matrix."""
    return A @ x, A


@gradient(y, A, x, wrt=x)
def d_bilinear_form() -> Sides:
    """The gradient of a bilinear form by its right vector."""
    return y.T @ A @ x, A.T @ y


@gradient(square, x, wrt=x)
def d_quadratic_form() -> Sides:
    """The gradient of a quadratic form, for any square matrix."""
    return x.T @ square @ x, (square + square.T) @ x


@gradient(same, x, wrt=x)
def d_symmetric_quadratic_form() -> Sides:
    """The gradient of a quadratic form with a symmetric matrix. Any other matrix is refused."""
    return x.T @ same @ x, 2 * same @ x


@hessian(square, wrt=x)
def d2_quadratic_form() -> Sides:
    """The Hessian of a quadratic form."""
    return x.T @ square @ x, square + square.T


@gradient(y, A, x, wrt=y)
def d_bilinear_form_left() -> Sides:
    """The gradient of a bilinear form by its left vector."""
    return y.T @ A @ x, A @ x


@gradient(x, wrt=x)
def d_sum() -> Sides:
    """The gradient of the sum of a vector's entries."""
    return sum(x), ones("n")


@gradient(x, wrt=x)
def d_variance() -> Sides:
    """The gradient of the variance of a vector's entries."""
    return mean((x - mean(x)) ** 2), 2 * (x - mean(x)) / size("n")


@gradient(square, b, x, wrt=x)
def d_quadratic_function() -> Sides:
    """The gradient of a quadratic function with a linear term."""
    return x.T @ square @ x / 2 + b.T @ x, (square + square.T) @ x / 2 + b


@gradient(A, a, D, C, d, x, wrt=x)
def d_affine_bilinear_form() -> Sides:
    """The gradient of a bilinear form in two affine functions of one vector."""
    return (A @ x + a).T @ D @ (C @ x + d), A.T @ D @ (C @ x + d) + C.T @ D.T @ (A @ x + a)


@gradient(A, W, y, x, wrt=x)
def d_generalized_least_squares() -> Sides:
    """The gradient of a quadratic form in a residual, as in generalised least squares."""
    return (y - A @ x).T @ W @ (y - A @ x), 2 * A.T @ W @ (A @ x - y)


@hessian(A, W, wrt=x)
def d2_generalized_least_squares() -> Sides:
    """The Hessian of a quadratic form in a residual."""
    return (y - A @ x).T @ W @ (y - A @ x), 2 * A.T @ W @ A


@gradient(same, x, wrt=x)
def d_rayleigh_quotient() -> Sides:
    """The gradient of the Rayleigh quotient, which vanishes at eigenvectors."""
    quotient = x.T @ same @ x / (x.T @ x)
    return quotient, 2 * (same @ x - quotient * x) / (x.T @ x)


@gradient(a, X, b, wrt=X)
def d_bilinear_form_by_matrix() -> Sides:
    """The gradient of a bilinear form by its matrix is an outer product."""
    return a.T @ X @ b, outer(a, b)


@gradient(b, X, a, wrt=X)
def d_transposed_bilinear_form_by_matrix() -> Sides:
    """The gradient of a bilinear form by the transpose of its matrix."""
    return b.T @ X.T @ a, outer(a, b)


@gradient(x, square_X, wrt=square_X)
def d_quadratic_form_by_matrix() -> Sides:
    """The gradient of a quadratic form by its matrix."""
    return x.T @ square_X @ x, outer(x, x)


@gradient(a, W, d, wrt=W)
def d_bilinear_form_by_symmetric_matrix() -> Sides:
    """The symmetric gradient of a bilinear form by its matrix."""
    return a.T @ W @ d, (outer(a, d) + outer(d, a)) / 2


@gradient(b, X, c, wrt=X)
def d_gram_form() -> Sides:
    """The gradient of a bilinear form in a Gram matrix."""
    return b.T @ X.T @ X @ c, X @ (outer(b, c) + outer(c, b))


@gradient(b, X, D, c, wrt=X)
def d_weighted_gram_form() -> Sides:
    """The gradient of a bilinear form that is quadratic in a matrix."""
    return b.T @ X.T @ D @ X @ c, D.T @ X @ outer(b, c) + D @ X @ outer(c, b)


@gradient(X, b, a, D, wrt=X)
def d_affine_quadratic_form_by_matrix() -> Sides:
    """The gradient of a quadratic form in an affine function, by that function's matrix."""
    return (X @ b + a).T @ D @ (X @ b + a), (D + D.T) @ outer(X @ b + a, b)


@gradient(b, square_X, c, wrt=square_X)
def d_matrix_square_form() -> Sides:
    """The gradient of a bilinear form in the square of a matrix."""
    X = square_X
    return b.T @ X @ X @ c, outer(b, X @ c) + outer(X.T @ b, c)


@jacobian(X, b, wrt=X)
def d_linear_map_by_matrix() -> Sides:
    """The Jacobian of a matrix-vector product by the matrix, with three indices."""
    return X @ b, einsum("ij,k->ijk", eye("m"), b)
