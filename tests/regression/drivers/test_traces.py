"""What fits report under a trace and in a batch, and how they fail there."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import matcalc as mc
from matcalc.errors import InputError
from tests.regression.compiling import quick_jit
from tests.regression.exact import labelled

X, LABELS = labelled(50, 2)
Y = X @ [0.3, 0] + LABELS


def batch_of(*fits):
    return jax.tree.map(lambda *leaves: jnp.stack(leaves), *fits)


@pytest.mark.slow
def test_each_fit_of_a_batch_answers_for_itself():
    for model, y, members in [
        (mc.logistic, LABELS, ["predict_proba", "predict", "decision_function"]),
        (mc.least_squares, Y, ["predict", "predict_interval", "leverage"]),
    ]:
        fits = [model(X, y, weights=1 + np.arange(50) % k) for k in (1, 2, 3)]
        batch = batch_of(*fits)
        for name in members:
            results = quick_jit(lambda batch, name=name: getattr(batch, name)(X[:3]))(batch)
            last = jax.tree.map(lambda result: result[2], results)
            assert_allclose(last, getattr(fits[2], name)(X[:3]), rtol=1e-4)
        for name in ("covariance", "p_values"):
            assert_allclose(getattr(batch, name)[2], getattr(fits[2], name), rtol=1e-3)


def test_tests_and_intervals_of_a_traced_fit():
    def report(fit):
        return fit.p_values, *fit.confidence_interval(0.9)

    for fit in (mc.ridge(X, Y, 2.0), mc.logistic(X, LABELS)):
        assert_allclose(quick_jit(report)(fit), report(fit), rtol=1e-4)


@pytest.mark.slow
def test_a_p_value_has_a_gradient():
    def p_value(alpha):
        return mc.ridge(X, Y, alpha).p_values[1]

    with jax.enable_x64(True):
        slope = quick_jit(jax.grad(p_value))(2.0)
    assert_allclose(slope, (p_value(2.0001) - p_value(1.9999)) / 2e-4, rtol=1e-5)


@pytest.mark.slow
def test_a_label_outside_the_classes_fails_and_predicts_no_class():
    fit = quick_jit(lambda y: mc.lda(X, y, classes=(0, 1)))
    good, bad = fit(LABELS), fit(np.r_[2, LABELS[1:]])
    assert good.converged and not bad.converged
    with pytest.raises(InputError, match="failed"):
        bad.predict(X)
    predicted = batch_of(good, bad).predict(X)
    assert (predicted[0] == good.predict(X)).all() and not np.isin(predicted[1], (0, 1)).any()
    assert (quick_jit(lambda fit: fit.predict(X))(bad) == predicted[1]).all()


@pytest.mark.slow
def test_a_batch_of_poisson_fits_marks_its_failures():
    counts = np.arange(50) % 4
    ys = jnp.asarray(np.stack([counts, counts - 1, 0 * counts]))
    fits = quick_jit(jax.vmap(lambda y: mc.glm(X + 1e9, y, "poisson")))(ys)
    assert fits.converged.tolist() == [True, False, False] and np.isnan(fits.coef[1:]).all()
    assert_allclose(fits.predict(X + 1e9)[0], mc.glm(X, counts, "poisson").predict(X), rtol=1e-4)


def test_robust_errors_of_other_rows_are_nan():
    fit, groups = mc.least_squares(X, Y), np.arange(50) % 7
    errors = quick_jit(lambda y, groups: fit.robust_stderr(X, y, groups=groups)[0])
    assert_allclose(errors(Y, groups), fit.robust_stderr(X, Y, groups=groups)[0], rtol=1e-4)
    assert np.isnan(errors(Y[::-1], groups)).all()


@pytest.mark.slow
@pytest.mark.parametrize(
    "function",
    [
        lambda X: mc.least_squares(X, Y).condition_number,
        lambda X: mc.logistic(X, LABELS).covariance,
        jax.grad(lambda X: mc.linalg.left_inverse(X).sum()),
    ],
)
def test_no_product_allows_tf32(function):
    products = re.findall(r"stablehlo.dot_general.*", jax.jit(function).lower(X).as_text())
    assert products and all("HIGHEST, HIGHEST" in line for line in products)


@pytest.mark.slow
def test_the_gradient_of_a_left_inverse():
    def total(inverse):
        return quick_jit(jax.grad(lambda X: (inverse(X) ** 3).sum()))(X)

    assert_allclose(total(mc.linalg.left_inverse), total(jnp.linalg.pinv), atol=1e-8)
