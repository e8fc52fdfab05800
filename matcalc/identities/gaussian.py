"""The log-density of a multivariate normal distribution, and the divergence between two."""

import math

from matcalc.identities.identity import Sides, gradient, hessian
from matcalc.symbolic.builders import eye, inv, log, logdet, outer, size, spd, tr, vector
from matcalc.symbolic.formula import as_formula

x, mu, Sigma, P = vector("x", "n"), vector("mu", "n"), spd("Sigma", "n"), spd("P", "n")
constant = size("n") * log(2 * as_formula(math.pi))
log_density = -(constant + logdet(Sigma) + (x - mu).T @ inv(Sigma) @ (x - mu)) / 2


@gradient(x, mu, Sigma, wrt=x)
def d_gaussian_point() -> Sides:
    """The score: the gradient of the Gaussian log-density by the point."""
    return log_density, inv(Sigma) @ (mu - x)


@gradient(x, mu, Sigma, wrt=mu)
def d_gaussian_mean() -> Sides:
    """The gradient of the Gaussian log-density by the mean."""
    return log_density, inv(Sigma) @ (x - mu)


@hessian(Sigma, wrt=mu)
def d2_gaussian_mean() -> Sides:
    """The Hessian of the Gaussian log-density by the mean."""
    return log_density, -inv(Sigma)


@gradient(x, mu, Sigma, wrt=Sigma)
def d_gaussian_covariance() -> Sides:
    """The symmetric gradient of the Gaussian log-density by the covariance."""
    score = inv(Sigma) @ (x - mu)
    return log_density, (outer(score, score) - inv(Sigma)) / 2


@gradient(x, mu, P, wrt=P)
def d_gaussian_precision() -> Sides:
    """The symmetric gradient of the Gaussian log-density by the precision matrix."""
    density = (logdet(P) - constant - (x - mu).T @ P @ (x - mu)) / 2
    return density, (inv(P) - outer(x - mu, x - mu)) / 2


@gradient(mu, Sigma, wrt=Sigma)
def d_gaussian_kl_covariance() -> Sides:
    """The gradient of the KL divergence from the standard normal, by the covariance."""
    return (tr(Sigma) + mu.T @ mu - size("n") - logdet(Sigma)) / 2, (eye("n") - inv(Sigma)) / 2
