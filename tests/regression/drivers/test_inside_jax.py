"""Fits on JAX arrays, and under jit, vmap and grad."""

import re
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import matcalc as mc
from matcalc.errors import RankWarning
from matcalc.regression.drivers import host
from tests.regression.compiling import quick_jit
from tests.regression.exact import conditioned, correlated, exact_fit, labelled, parameters

X, LABELS = labelled(40, 3, classes=3)
Y = X @ [1, 0, -2] + LABELS
WEIGHTS = 1.0 + np.arange(40) % 3

MODELS = {
    "ridge": lambda X, w, alpha: mc.ridge(X, Y, alpha, weights=w),
    "lasso": lambda X, w, alpha: mc.lasso(X, Y, alpha, weights=w, l1_ratio=0.9),
    "length": lambda X, w, alpha: mc.lasso(X, Y, alpha, weights=w, penalty="l2"),
    "multinomial": lambda X, w, alpha: mc.logistic(X, LABELS, alpha, weights=w),
    "typed": lambda X, w, alpha: mc.glm(
        X, Y, "sqrt(c + (y - eta)^2)", alpha, w, offset=w / 9, c=1 + alpha
    ),
    "lda": lambda X, w, alpha: mc.lda(X, LABELS, weights=w),
}


def finite_difference(function, arguments, directions, step=1e-6):
    ahead, behind = (
        function(*(a + sign * step * d for a, d in zip(arguments, directions, strict=True)))
        for sign in (1, -1)
    )
    return (ahead - behind) / (2 * step)


@pytest.mark.parametrize(
    "model",
    [
        pytest.param(model, id=name, marks=() if name == "ridge" else pytest.mark.slow)
        for name, model in MODELS.items()
    ],
)
def test_values_and_gradients_are_those_of_the_host_fit(model):
    def score(*arguments):
        fit = model(*arguments)
        return (
            (fit.coef**2).sum() + (fit.intercept**2).sum() + (getattr(fit, "stderr", X) ** 2).sum()
        )

    arguments = X, WEIGHTS, 0.3
    directions = [np.random.default_rng(1).normal(size=np.shape(a)) for a in arguments]
    with jax.enable_x64(True):
        value, gradients = quick_jit(jax.value_and_grad(score, (0, 1, 2)))(*arguments)
    assert_allclose(value, score(*arguments), rtol=1e-7)
    slope = sum(np.vdot(g, d) for g, d in zip(gradients, directions, strict=True))
    assert_allclose(slope, finite_difference(score, arguments, directions), rtol=1e-5)


@pytest.mark.slow
def test_second_derivatives_on_wide_data():
    design, y = correlated(5, 8)

    def textbook(X, alpha):
        X = X - X.mean(0)
        return jnp.linalg.solve(X.T @ X + alpha * jnp.eye(8), y @ X).sum()

    with jax.enable_x64(True):
        ours, expected = (
            quick_jit(jax.jacfwd(jax.grad(f), 1))(design, 0.5)
            for f in (lambda X, alpha: mc.ridge(X, y, alpha).coef.sum(), textbook)
        )
    assert_allclose(ours, expected, atol=1e-10)


@pytest.mark.slow
def test_a_batch_mixes_both_paths_and_failure():
    designs = np.stack(
        [X, conditioned(40, 3, 1e4)[0], X[:, [0, 0, 1]], X * np.nan], dtype="float32"
    )
    y = Y.astype(np.float32)
    fits = jax.vmap(mc.least_squares, (0, None))(designs, y)
    assert fits.converged.tolist() == [True, True, True, False]
    assert fits.rank[:3].tolist() == [4, 4, 3] and np.isnan(fits.coef[3]).all()
    for index in range(2):
        assert_allclose(fits.coef[index], exact_fit(designs[index], y)[1:], rtol=3e-7)
    with pytest.warns(RankWarning):
        assert_allclose(fits.coef[2], mc.least_squares(designs[2], y).coef, rtol=1e-5)


@pytest.mark.slow
def test_a_bootstrap_of_logistic_regression_in_float32():
    y = (LABELS > 0) * 1
    labels = jnp.stack([y, X[:, 0] > np.median(X[:, 0]), 0 * y, 2 * y])
    fits = quick_jit(jax.vmap(lambda y: mc.logistic(X, y, classes=(0, 1))))(labels)
    assert fits.converged.tolist() == [True, False, False, False]
    assert np.isnan(fits.coef[1:]).all()
    assert_allclose(fits.coef[0], mc.logistic(X, y).coef, rtol=1e-4)
    first = jax.tree.map(lambda leaf: leaf[0], fits)
    assert (quick_jit(type(first).predict)(first, X) == mc.logistic(X, y).predict(X)).all()


@pytest.mark.slow
def test_many_float32_rows_stay_on_the_device():
    design = np.random.default_rng(0).integers(2000, 4000, (300_001, 8)).astype(np.float32)
    y = 7 + design @ np.arange(8, dtype=np.float32)
    on_device = jax.device_put((design, y))
    with jax.transfer_guard_device_to_host("disallow"):
        fit = mc.least_squares(*on_device)
    assert isinstance(fit.coef, jax.Array) and fit.rows == len(y)
    assert_allclose(parameters(fit), [7, *range(8)], atol=1e-3)
    assert "300,001" in str(fit.summary())


@pytest.mark.slow
@pytest.mark.parametrize("l1_ratio", [1.0, 0.5])
def test_a_wide_lasso_path_on_the_device(l1_ratio):
    design, y = correlated(15, 60)
    path = quick_jit(partial(mc.lasso_path, l1_ratio=l1_ratio))(design, y)
    assert_allclose(path.coefs, mc.lasso_path(design, y, l1_ratio=l1_ratio).coefs, atol=2e-2)


@pytest.mark.slow
def test_what_a_fit_reports_on_the_device():
    host, device = mc.least_squares(X, Y), quick_jit(partial(mc.least_squares, method="gd"))(X, Y)
    assert_allclose(device.robust_stderr(X, Y)[0], host.robust_stderr(X, Y)[0], rtol=1e-3)
    assert_allclose(device.predict_interval(X), host.predict_interval(X), atol=1e-3)
    assert_allclose(device.leverage(X), host.leverage(X), rtol=1e-4)
    assert_allclose(
        quick_jit(mc.ridge_path)(X, Y).loo_errors, mc.ridge_path(X, Y).loo_errors, rtol=1e-4
    )


def test_a_host_fit_inside_jit_is_still_float64():
    found = []
    quick_jit(lambda x: found.append(mc.least_squares(X, Y, method="gd").coef) or x)(1.0)
    assert_allclose(found[0], exact_fit(X, Y)[1:], rtol=1e-9)


@pytest.mark.slow
@pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)
def test_every_float32_product_asks_for_full_precision(model):
    def predictions(*arguments):
        fit = model(*arguments)
        offset = {"offset": 0} if isinstance(fit, mc.GLMFit) else {}
        return getattr(fit, "predict_proba", fit.predict)(arguments[0], **offset).sum()

    text = jax.jit(jax.grad(predictions)).lower(X, WEIGHTS, 0.3).as_text()
    products = re.findall(r"stablehlo.dot_general.*", text)
    assert len(products) > 10 and all("HIGHEST, HIGHEST" in line for line in products)
    assert "geqp3" not in text  # Pivoted QR runs only on the host.


@pytest.mark.slow
@pytest.mark.parametrize("model", [MODELS[name] for name in ("ridge", "multinomial")])
def test_host_arrays_take_the_route_of_an_accelerator(model, monkeypatch):
    design = X @ conditioned(3, 3, 1e4)[0]
    expected = model(design, WEIGHTS, 1e-6).coef
    monkeypatch.setattr(host, "on_cpu", lambda: False)
    monkeypatch.setattr(host, "FEW_ENTRIES", 0)
    assert_allclose(model(design, WEIGHTS, 1e-6).coef, expected, rtol=1e-8)


@pytest.mark.slow
def test_a_large_batch_solved_in_chunks_keeps_each_fit_in_its_place():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(300, 4)), rng.normal(size=(1001, 300))
    with jax.enable_x64(True):
        coefs = quick_jit(jax.vmap(lambda y: mc.least_squares(X, y, intercept=False).coef))(y)
    assert_allclose(coefs, np.linalg.lstsq(X, y.T)[0].T, atol=1e-14)
