"""All rows pass one gate: labels are honoured, and nothing is narrowed before it is centred."""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import matcalc as mc
from matcalc.errors import InputError
from tests.regression.exact import labelled

X, LABELS = labelled(40, 3)
Y, FRAME = X @ [1, 2, 3] + LABELS, pd.DataFrame(X, columns=["a", "b", "c"])
MODELS = {
    "least_squares": mc.least_squares,
    "ridge_path": mc.ridge_path,
    "lasso": lambda X, y, **options: mc.lasso(X, y, 0.01, **options),
    "glm": lambda X, y, **options: mc.glm(X, y, "poisson", **options),
    "logistic": mc.logistic,
    "lda": mc.lda,
    "running": lambda X, y, **options: mc.RunningLeastSquares().update(X, y, **options).fit(),
}
each_model = pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)


@each_model
def test_rows_with_other_labels_are_refused(model):
    y = pd.Series(LABELS)
    with pytest.raises(InputError, match="different row labels"):
        model(FRAME.drop(index=3), y.drop(index=30))
    with pytest.raises(InputError, match="X and y have the same row labels in different orders"):
        model(FRAME, y[::-1])
    with pytest.raises(InputError, match="y and weights have the same row labels"):
        model(X, y, weights=(1 + y)[::-1])


@each_model
def test_a_row_is_matched_by_name(model):
    fit = model(FRAME, LABELS)
    assert_allclose(fit.predict(FRAME.iloc[4][["c", "a", "b"]]), fit.predict(X)[4])
    assert_allclose(fit.predict({"b": X[4, 1], "a": X[4, 0], "c": X[4, 2]}), fit.predict(X)[4])
    with pytest.raises(InputError, match="lacks 'c'"):
        fit.predict(pd.Series(X[4], ["a", "b", "d"]))


@each_model
def test_categories_are_refused(model):
    codes = pd.Series(pd.Categorical(np.arange(40) % 3))
    for design in (FRAME.assign(region=codes), codes):
        with pytest.raises(InputError, match="get_dummies"):
            model(design, LABELS)


@each_model
def test_nan_in_a_row_of_weight_zero_is_nothing(model):
    design, y, weights = X.copy(), LABELS * 1.0, np.arange(40) > 1
    design[0, 1], y[1] = np.nan, np.inf
    assert_allclose(model(design, y, weights=weights).coef, model(X[2:], LABELS[2:]).coef, 1e-9)


@each_model
def test_a_column_y_gets_a_column_of_predictions(model):
    assert_allclose(model(X, LABELS[:, None]).predict(X), model(X, LABELS).predict(X)[:, None])


def test_residuals_and_errors_honour_labels():
    targets = pd.DataFrame({"u": Y, "v": Y**2})
    fit = mc.least_squares(FRAME, targets)
    assert_allclose(fit.residuals(FRAME, targets[["v", "u"]]), targets - fit.predict(X))
    assert_allclose(fit.robust_stderr(X, targets[["v", "u"]])[0], fit.robust_stderr(X, targets)[0])
    for method in (fit.residuals, fit.robust_stderr):
        with pytest.raises(InputError, match="different orders"):
            method(FRAME, targets[::-1])
    with pytest.raises(InputError, match="different orders"):
        fit.leverage(FRAME, targets.v[::-1])


def test_priors_are_matched_by_label():
    words = np.array(["no", "yes"])[LABELS]
    for priors in ({"yes": 0.9, "no": 0.1}, pd.Series({"yes": 0.9, "no": 0.1})):
        assert_allclose(mc.lda(X, words, priors).priors, [0.1, 0.9])


def test_concrete_jax_parameters_count_as_python_ones():
    far = X + 1.7e9
    for model in (mc.ridge, mc.lasso, lambda X, y, alpha: mc.ridge_path(X, y, alpha[None])):
        assert (model(far, Y, jnp.float32(0.5)).coef == model(far, Y, np.float64(0.5)).coef).all()


def test_int64_data_beside_a_jax_array():
    times = 1_700_000_000_000 + 1000 * (X * 100).astype(np.int64)
    y, weights = 5_000_000_000 + (Y * 1000).astype(np.int64), np.arange(40.0)
    host = mc.least_squares(times, y, weights=weights)
    spoilt = np.where(weights[:, None] > 0, times, np.nan)
    for design in (times, spoilt):
        fit = mc.least_squares(design, y, weights=jnp.asarray(weights))
        assert_allclose([fit.coef, fit.stderr], [host.coef, host.stderr], rtol=1e-4)
    assert_allclose(fit.intercept_stderr, host.intercept_stderr, rtol=1e-4)
    for predicted in (fit.predict(times), jax.jit(lambda fit: fit.predict(times))(fit)):
        assert_allclose(predicted, host.predict(times), rtol=2e-7)
    robust = (f.robust_stderr(times, y, weights=weights)[0] for f in (fit, host))
    assert_allclose(*robust, rtol=1e-3)


def test_int64_labels_beside_a_jax_array():
    labels = 2**40 + LABELS
    predicted = mc.lda(X, labels).predict(jnp.asarray(X))
    assert (predicted == mc.lda(X, labels).predict(X)).all()


def test_shards_convert_on_the_host_or_refuse():
    revenues = (np.abs(X) * 1e10).astype(np.int64)
    rows = mc.shard_rows(revenues, revenues[:, 0])
    assert_allclose(np.c_[rows.X, rows.y], revenues[:, [0, 1, 2, 0]], rtol=1e-7)
    with pytest.raises(InputError, match="variation in column 1"):
        mc.shard_rows(X + np.array([0, 1.7e9, 0]), Y)
    with pytest.raises(InputError, match="labels beyond 32 bits"):
        mc.shard_rows(X, 2**40 + LABELS)
