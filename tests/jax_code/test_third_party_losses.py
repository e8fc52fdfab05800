"""Losses and densities that other people wrote, against JAX's derivatives of them."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.scipy import stats

from matcalc import jax as ours
from tests.jax_code.comparing import assert_same, draw

pytestmark = pytest.mark.slow

LABELS = np.array([0, 2, 1, 2])
ONE_HOT = np.eye(3)[LABELS]
SHARES = 0.1 + 0.7 * ONE_HOT
COUNTS = 3 * ONE_HOT + 1

# Each name in optax.losses, with the arguments that follow the predictions.
LOSSES = {
    "l2_loss": [SHARES],
    "huber_loss": [SHARES],
    "log_cosh": [SHARES],
    "hinge_loss": [2 * ONE_HOT - 1],
    "cosine_distance": [SHARES],
    "kl_divergence": [SHARES],
    "sigmoid_binary_cross_entropy": [ONE_HOT],
    "sigmoid_focal_loss": [ONE_HOT],
    "softmax_cross_entropy": [SHARES],
    "safe_softmax_cross_entropy": [ONE_HOT],
    "softmax_cross_entropy_with_integer_labels": [LABELS],
    "poly_loss_cross_entropy": [ONE_HOT],
    "multiclass_hinge_loss": [LABELS],
    "multiclass_sparsemax_loss": [LABELS],
    "ntxent": [LABELS],
}
DENSITIES = {
    "norm": lambda z: stats.norm.logpdf(SHARES, z, jnp.exp(z[0])),
    "probit": lambda z: stats.norm.logcdf(z),
    "t": lambda z: stats.t.logpdf(SHARES, 2 + jnp.exp(z[0]), z),
    "gamma": lambda z: stats.gamma.logpdf(SHARES, jnp.exp(z), scale=2.0),
    "beta": lambda z: stats.beta.logpdf(SHARES, jnp.exp(z), 2.0),
    "laplace": lambda z: stats.laplace.logpdf(SHARES, z),
    "logistic": lambda z: stats.logistic.logpdf(SHARES, z),
    "poisson": lambda z: stats.poisson.logpmf(COUNTS, jnp.exp(z)),
    "bernoulli": lambda z: stats.bernoulli.logpmf(ONE_HOT, jax.nn.sigmoid(z)),
    "dirichlet": lambda z: stats.dirichlet.logpdf(SHARES[0], jnp.exp(z[0])),
    "multivariate_normal": lambda z: stats.multivariate_normal.logpdf(SHARES, z[0], z.T @ z),
}


def assert_agrees(of_predictions):
    def f(W, X):
        return jnp.mean(of_predictions(X @ W))

    def derivatives(library):
        return jax.jit(lambda *args: (library.value_and_grad(f)(*args), library.hessian(f)(*args)))

    args = draw((3, 3), (4, 3))
    assert ours.reading(f)(*args).reason is None
    assert_same(derivatives(ours)(*args), derivatives(jax)(*args), 1e-8)


@pytest.mark.parametrize("name", LOSSES)
def test_optax(name):
    loss = getattr(pytest.importorskip("optax").losses, name)
    assert_agrees(lambda z: loss(z, *map(jnp.asarray, LOSSES[name])))


@pytest.mark.parametrize("name", DENSITIES)
def test_densities(name):
    assert_agrees(DENSITIES[name])
