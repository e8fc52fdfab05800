"""Softmax, log-sum-exp, entropy, and elementwise functions within a layer."""

from matcalc.identities.identity import Sides, gradient, hessian, jacobian
from matcalc.symbolic.builders import (
    diag,
    eye,
    log,
    logsumexp,
    matrix,
    ones,
    outer,
    relu,
    sigmoid,
    sign,
    softmax,
    softplus,
    sum,
    tanh,
    vector,
)

x, y, q = vector("x", "n"), vector("y", "n"), vector("q", "n")
W, b, v = matrix("W", "m", "n"), vector("b", "m"), vector("v", "m")
softmax_jacobian = diag(softmax(x)) - outer(softmax(x), softmax(x))


@gradient(x, wrt=x)
def d_logsumexp() -> Sides:
    """The gradient of log-sum-exp is the softmax."""
    return logsumexp(x), softmax(x)


@hessian(x, wrt=x)
def d2_logsumexp() -> Sides:
    """The Hessian of log-sum-exp."""
    return logsumexp(x), softmax_jacobian


@jacobian(x, wrt=x)
def d_softmax() -> Sides:
    """The Jacobian of the softmax."""
    return softmax(x), softmax_jacobian


@jacobian(x, wrt=x)
def d_log_softmax() -> Sides:
    """The Jacobian of the logarithm of the softmax."""
    return x - logsumexp(x), eye("n") - outer(ones("n"), softmax(x))


@gradient(y, x, wrt=x)
def d_cross_entropy() -> Sides:
    """The gradient of softmax cross-entropy by the logits. The sum of one-hot labels is 1."""
    return -(y.T @ log(softmax(x))), sum(y) * softmax(x) - y


@gradient(x, wrt=x, where="x is positive")
def d_entropy() -> Sides:
    """The gradient of the entropy."""
    return -(x.T @ log(x)), -log(x) - 1


@gradient(x, q, wrt=x, where="x and q are positive")
def d_kl_divergence() -> Sides:
    """The gradient of the Kullback-Leibler divergence by its first distribution."""
    return x.T @ log(x / q), log(x / q) + 1


@jacobian(x, wrt=x)
def d_sigmoid() -> Sides:
    """The Jacobian of the logistic sigmoid."""
    return sigmoid(x), diag(sigmoid(x) * (1 - sigmoid(x)))


@gradient(x, wrt=x)
def d_softplus() -> Sides:
    """The gradient of the summed softplus is the sigmoid."""
    return sum(softplus(x)), sigmoid(x)


@jacobian(y, x, wrt=x)
def d_hadamard_product() -> Sides:
    """The Jacobian of an elementwise product."""
    return y * x, diag(y)


@jacobian(W, b, x, wrt=x)
def d_tanh_layer() -> Sides:
    """The Jacobian of a tanh layer by its input."""
    return tanh(W @ x + b), diag(1 - tanh(W @ x + b) ** 2) @ W


@gradient(v, W, b, x, wrt=W)
def d_tanh_layer_weights() -> Sides:
    """Backpropagation of v through a tanh layer to its weights."""
    return v.T @ tanh(W @ x + b), outer(v * (1 - tanh(W @ x + b) ** 2), x)


@gradient(v, W, x, wrt=x, where="no entry of Wx is zero")
def d_relu_layer() -> Sides:
    """Backpropagation of v through a ReLU layer to its input."""
    return v.T @ relu(W @ x), W.T @ (v * sign(relu(W @ x)))
