"""The regression losses, with their gradients and Hessians. The solvers run these kernels."""

from matcalc.identities.identity import Sides, gradient, hessian
from matcalc.symbolic.builders import (
    diag,
    einsum,
    exp,
    eye,
    logsumexp,
    matrix,
    norm,
    scalar,
    sigmoid,
    size,
    softmax,
    softplus,
    sum,
    vector,
)

X, y, w, beta = matrix("X", "n", "p"), vector("y", "n"), vector("w", "n"), vector("beta", "p")
Y, B = matrix("Y", "n", "k"), matrix("B", "p", "k")
alpha, n = scalar("alpha"), size("n")

mse = norm(y - X @ beta) ** 2 / n
weighted_mse = sum(w * (y - X @ beta) ** 2) / n
half_squares = norm(y - X @ beta) ** 2 / 2
ridge_loss = norm(y - X @ beta) ** 2 + alpha * norm(beta) ** 2
log_losses = softplus(X @ beta) - y * (X @ beta)
softmax_loss = sum(logsumexp(X @ B, axis=1)) - sum(Y * (X @ B))
probability, probabilities = sigmoid(X @ beta), softmax(X @ B, axis=1)

# The loss of one row, at the linear score eta. The engine derives the kernels of these for `glm`.
eta, response = scalar("eta"), scalar("y")
squared_error = (response - eta) ** 2 / 2
log_loss = softplus((1 - 2 * response) * eta)  # For labels 0 and 1. Its slope never cancels.
binomial_loss = response * softplus(-eta) + (1 - response) * softplus(eta)
poisson_loss = exp(eta) - response * eta
gamma_loss = response * exp(-eta) + eta

M = matrix("M", "n", "k")  # In each row, every class's score less that of the true class.
cross_entropies = logsumexp(M, axis=1)


@gradient(X, y, beta, wrt=beta)
def d_mse() -> Sides:
    """The gradient of the mean squared error of least squares regression."""
    return mse, 2 * (X.T @ (X @ beta - y)) / n


@hessian(X, wrt=beta)
def d2_mse() -> Sides:
    """The Hessian of the mean squared error: the matrix of the normal equations."""
    return mse, 2 * (X.T @ X) / n


@gradient(X, y, w, beta, wrt=beta)
def d_weighted_mse() -> Sides:
    """The gradient of the mean squared error with a weight for each row."""
    return weighted_mse, 2 * (X.T @ (w * (X @ beta - y))) / n


@hessian(X, w, wrt=beta)
def d2_weighted_mse() -> Sides:
    """The Hessian of the mean squared error with a weight for each row."""
    return weighted_mse, 2 * (X.T @ diag(w) @ X) / n


@gradient(X, y, beta, wrt=beta)
def d_half_squares() -> Sides:
    """The gradient of half the sum of squared residuals, which the normal equations set to zero."""
    return half_squares, X.T @ (X @ beta - y)


@hessian(X, wrt=beta)
def d2_half_squares() -> Sides:
    """The Hessian of half the sum of squared residuals: the Gram matrix."""
    return half_squares, X.T @ X


@gradient(X, w, wrt=beta)
def d_fitted() -> Sides:
    """The gradient of weighted fitted values: with the residuals as weights, of least squares."""
    return sum(w * (X @ beta)), X.T @ w


@gradient(X, Y, B, wrt=B)
def d_squares() -> Sides:
    """The gradient of the sum of squared residuals of several targets at once."""
    return norm(Y - X @ B) ** 2, 2 * (X.T @ (X @ B - Y))


@gradient(X, y, alpha, beta, wrt=beta)
def d_ridge() -> Sides:
    """The gradient of the ridge regression loss."""
    return ridge_loss, 2 * (X.T @ (X @ beta - y) + alpha * beta)


@hessian(X, alpha, wrt=beta)
def d2_ridge() -> Sides:
    """The Hessian of the ridge regression loss."""
    return ridge_loss, 2 * (X.T @ X + alpha * eye("p"))


@gradient(X, y, beta, wrt=beta)
def d_logistic() -> Sides:
    """The gradient of the summed log loss of logistic regression, for labels 0 and 1."""
    return sum(log_losses), X.T @ (probability - y)


@hessian(X, beta, wrt=beta)
def d2_logistic() -> Sides:
    """The Hessian of the summed log loss of logistic regression."""
    return sum(log_losses), X.T @ diag(probability * (1 - probability)) @ X


@gradient(X, y, w, beta, wrt=beta)
def d_weighted_logistic() -> Sides:
    """The gradient of the log loss of logistic regression with a weight for each row."""
    return sum(w * log_losses), X.T @ (w * (probability - y))


@hessian(X, w, beta, wrt=beta)
def d2_weighted_logistic() -> Sides:
    """The Hessian of the log loss of logistic regression with a weight for each row."""
    return sum(w * log_losses), X.T @ diag(w * probability * (1 - probability)) @ X


@gradient(X, Y, B, wrt=B)
def d_softmax_regression() -> Sides:
    """The gradient of the summed cross-entropy of softmax regression, for one-hot rows of Y."""
    return softmax_loss, X.T @ (probabilities - Y)


@hessian(X, B, wrt=B)
def d2_softmax_regression() -> Sides:
    """The Hessian of the summed cross-entropy of softmax regression, with four indices."""
    same_class = einsum("ia,ib,ik,kl->akbl", X, X, probabilities, eye("k"))
    return softmax_loss, same_class - einsum("ia,ik,ib,il->akbl", *(X, probabilities) * 2)


@gradient(X, Y, w, B, wrt=B)
def d_weighted_softmax_regression() -> Sides:
    """The gradient of the cross-entropy of softmax regression with a weight for each row."""
    by_row = logsumexp(X @ B, axis=1) - sum(Y * (X @ B), axis=1)
    return sum(w * by_row), X.T @ (diag(w) @ (probabilities - Y))


@gradient(M, wrt=M)
def d_margin_cross_entropy() -> Sides:
    """The gradient of the summed cross-entropy by each class's margin over the true class."""
    return sum(cross_entropies), softmax(M, axis=1)
