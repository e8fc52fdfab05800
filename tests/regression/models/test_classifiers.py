"""Logistic regression and LDA against statsmodels, scikit-learn and linear programming."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy.optimize import linprog
from sklearn.datasets import load_breast_cancer, load_iris, load_wine
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression

import matcalc as mc
from matcalc import sklearn as estimators
from matcalc.errors import ConvergenceWarning, InputError, RankWarning, SeparationError
from tests.regression.exact import conditioned, labelled, parameters, with_ones

CANCER, WINE = load_breast_cancer(return_X_y=True), load_wine(return_X_y=True)


def newton_cholesky(alpha, **options):
    penalty = {"alpha": alpha} if hasattr(LogisticRegression(), "alpha") else {"C": 1 / alpha}
    return LogisticRegression(solver="newton-cholesky", tol=1e-13, **penalty, **options)


def test_binary_inference_agrees_with_statsmodels():
    data = sm.datasets.spector.load_pandas()
    fit, peer = mc.logistic(data.exog, data.endog), sm.Logit(data.endog, with_ones(data.exog))
    peer = peer.fit(disp=False)
    expected = [peer.params, peer.bse, peer.tvalues, peer.pvalues, *peer.conf_int().to_numpy().T]
    assert_allclose(list(fit.summary().tables[0].columns.values()), expected, rtol=1e-7)
    assert_allclose(parameters(fit), peer.params, rtol=1e-12)
    assert_allclose([fit.log_likelihood, fit.null_log_likelihood], [peer.llf, peer.llnull])
    assert_allclose(fit.confidence_interval(), np.array(expected)[4:, 1:], rtol=1e-7)
    assert_allclose(fit.p_values, expected[3][1:], rtol=1e-7)


def test_multinomial_inference_agrees_with_statsmodels():
    data = sm.datasets.anes96.load_pandas()
    X, y = data.exog.to_numpy(), data.endog.to_numpy()
    fit, peer = mc.logistic(X, y), sm.MNLogit(y, with_ones(X)).fit(disp=False)
    assert_allclose(fit.coef[1:] - fit.coef[0], peer.params[1:].T, rtol=1e-9)
    assert_allclose(fit.predict_proba(X), peer.predict(), rtol=1e-9)
    centring = np.kron((np.eye(7) - 1 / 7)[:, 1:], np.eye(6))
    variances = np.diag(centring @ peer.cov_params() @ centring.T).reshape(7, 6)
    assert_allclose(np.c_[fit.intercept_stderr, fit.stderr], variances**0.5, rtol=1e-6)


@pytest.mark.parametrize("data", [CANCER, WINE, labelled(15, 40), labelled(20, 30, 3)])
@pytest.mark.parametrize("intercept", [True, False])
def test_penalised_fits_agree_with_scikit_learn(data, intercept):
    weights = np.arange(len(data[0])) % 3
    fit = mc.logistic(*data, 0.5, intercept, weights)
    peer = newton_cholesky(0.5, fit_intercept=intercept).fit(*data, sample_weight=weights)
    assert_allclose(fit.coef, peer.coef_.squeeze(), atol=1e-7)
    assert_allclose(fit.predict_proba(data[0]), peer.predict_proba(data[0]), atol=1e-8)


@pytest.mark.parametrize(
    ("shape", "classes"), [((100_000, 4), 2), ((70_000, 4), 3), ((3000, 210), 2), ((3000, 70), 4)]
)
def test_large_data_that_start_from_a_sample_or_from_gradients(shape, classes):
    X, y = labelled(*shape, classes)
    fit = mc.logistic(X, y, 2.0)
    assert_allclose(fit.coef, newton_cholesky(2.0).fit(X, y).coef_.squeeze(), atol=1e-9)
    assert fit.rows == len(X)


@pytest.mark.parametrize("model", [mc.logistic, mc.lda])
@pytest.mark.parametrize("classes", [2, 3])
def test_units_offsets_and_correlation_change_nothing(model, classes):
    X, y = labelled(200, 4, classes)
    expected = model(X, y).predict_proba(X)
    for moved in (X * [1e-200, 1, 1e200, 1e9], X + 1e8, X @ conditioned(4, 4, 1e8)[0]):
        assert_allclose(model(moved, y).predict_proba(moved), expected, atol=1e-6)


@pytest.mark.parametrize("model", [mc.logistic, mc.lda])
def test_dependent_columns_share_their_coefficient(model):
    X, y = labelled(100, 2)
    with pytest.warns(RankWarning, match="columns 0, 2 and 3"):
        fit = model(np.c_[X, X[:, 0], np.full(100, 0.1)], y)
    first, second = model(X, y).coef
    assert_allclose(fit.coef, [first / 2, second, first / 2, 0], atol=1e-12)


@pytest.mark.parametrize("model", [mc.logistic, mc.lda])
def test_labels_of_any_type(model):
    X, y = labelled(60, 2)
    expected, words = model(X, y).predict(X), np.array(["no", "yes"])
    for labels in (list(words[y]), pd.Categorical(words[y]), pl.Series(words[y]), words[y, None]):
        assert (model(X, labels).predict(X).ravel() == words[expected]).all()
    dates = np.array(["2020", "2021"], "datetime64[ns]")
    assert (model(X, dates[y]).predict(X) == dates[expected]).all()
    assert model(X, y > 0).predict(X).dtype == bool
    assert (model(X, 2.0 * y - 1).predict(X) == 2 * expected - 1).all()
    assert_allclose(model(X, y, classes=(1, 0)).coef, -model(X, y).coef)


@pytest.mark.parametrize("model", [mc.logistic, mc.lda])
def test_weights_are_frequencies(model):
    X, y = labelled(90, 2, 4)
    counts = np.where(y == 3, 0, np.arange(90) % 3)
    repeated = model(X.repeat(counts, 0), y.repeat(counts))
    assert_allclose(model(X, y, weights=counts).predict_proba(X), repeated.predict_proba(X))


def separable(X, y):
    """Whether some direction lowers no row's margin over another class, and raises one."""
    classes = np.eye(y.max() + 1)
    margins = np.concatenate(
        [
            ((classes[y] - other)[:, :, None] * with_ones(X)[:, None]).reshape(len(y), -1)
            for other in classes
        ]
    )
    return linprog(-margins.sum(0), -margins, np.zeros(len(margins)), bounds=(-1, 1)).fun < -1e-6


def test_separation_is_found_exactly_when_a_linear_program_finds_it():
    verdicts = []
    for seed in range(120):
        rng = np.random.default_rng(seed)
        X, y = labelled(rng.integers(12, 45), rng.integers(1, 5), rng.integers(2, 4), seed)
        X, y = X.round() if seed % 2 else X, np.unique(y, return_inverse=True)[1]
        if seed % 3 == 0:
            X = np.c_[X, rng.permutation(len(X)) < 3]
        verdicts.append(separable(X, y))
        if verdicts[-1]:
            with pytest.raises(SeparationError):
                mc.logistic(X, y)
        else:
            errors = mc.logistic(X, y).predict_proba(X) - np.eye(y.max() + 1)[y]
            assert_allclose(errors.T @ with_ones(X), 0, atol=1e-11)
    assert 20 < sum(verdicts) < 100


@pytest.mark.parametrize("rows", [200, 100_000])
def test_quasi_separation_names_its_column(rows):
    X, y = labelled(rows, 2)
    frame = pd.DataFrame({"a": X[:, 0], "rare": np.arange(rows) == y.argmax(), "b": X[:, 1]})
    with pytest.raises(SeparationError, match=r"by column 'rare'.*alpha"):
        mc.logistic(frame, y)
    fit = mc.logistic(frame, y, 1e-12)
    missed = fit.predict_proba(frame)[y.argmax(), 0]
    assert_allclose(missed, 1e-12 * fit.coef[1], rtol=1e-6)


@pytest.mark.parametrize("far", [1e4, 1e9])
def test_a_far_row_on_its_own_side_is_not_separation(far):
    X, y = labelled(200, 1)
    fit = mc.logistic(X, y)
    assert_allclose(mc.logistic(np.r_[X, [far * fit.coef]], np.r_[y, 1]).coef, fit.coef, rtol=1e-7)


@pytest.mark.parametrize("alpha", [1e-4, 1e-8, 1e-12])
def test_a_tiny_penalty_holds_a_separated_class(alpha):
    X, y = load_iris(return_X_y=True)
    fit = mc.logistic(X, y, alpha)
    assert_allclose((np.eye(3)[y] - fit.predict_proba(X)).T @ X, alpha * fit.coef, atol=1e-12)


def test_a_narrow_overlap_is_not_separation():
    X, y = np.r_[-np.arange(1, 9), 1e-7, -1e-7, np.arange(1, 9)], np.arange(18) > 8
    errors = mc.logistic(X, y).predict_proba(X[:, None])
    assert_allclose(np.where(y, -errors[:, 0], errors[:, 1]) @ X, 0, atol=1e-15)


def test_too_few_steps_warn():
    with pytest.warns(ConvergenceWarning):
        assert not mc.logistic(*CANCER, 1.0, max_iter=2).converged


@pytest.mark.parametrize("data", [CANCER, WINE, labelled(100_000, 3, 3)])
@pytest.mark.parametrize("shrinkage", [0.0, 0.3, 1.0])
def test_lda_agrees_with_scikit_learn(data, shrinkage):
    fit = mc.lda(*data, shrinkage=shrinkage)
    peer = LinearDiscriminantAnalysis("eigen", shrinkage).fit(*data)
    assert_allclose(fit.predict_proba(data[0]), peer.predict_proba(data[0]), atol=1e-7)
    assert_allclose(fit.means, peer.means_)


def test_lda_projection_and_priors():
    X, y = load_iris(return_X_y=True)
    fit, peer = mc.lda(X, y), LinearDiscriminantAnalysis("eigen").fit(X, y)
    projected = fit.transform(X)
    within = projected - fit.transform(fit.means)[y]
    assert_allclose(within.T @ within / len(X), np.eye(2), atol=1e-12)
    assert_allclose(np.abs(fit.scalings), np.abs(peer.scalings_[:, :2]))
    assert_allclose(fit.explained_variance_ratio, peer.explained_variance_ratio_)
    odds = fit.predict_proba(X) * [0.1, 0.2, 0.7]
    assert_allclose(mc.lda(X, y, [0.1, 0.2, 0.7]).predict_proba(X), odds / odds.sum(1)[:, None])


def test_lda_of_constant_columns_predicts_the_priors():
    fit = mc.lda(np.ones((4, 2)), [0, 1, 1, 1], shrinkage=0.1)
    assert_allclose(fit.predict_proba([1.0, 1.0]), [0.25, 0.75])


def test_lda_refuses_a_singular_covariance_that_separates():
    X, y = labelled(30, 2)
    with pytest.raises(InputError, match=r"by column 2.*shrinkage"):
        mc.lda(np.c_[X, 0.1 * y], y)
    with pytest.raises(InputError, match="by columns 0 and 2"):
        mc.lda(np.c_[X, X[:, 0] + y], y)
    X, y = labelled(12, 50)
    with pytest.raises(InputError, match="shrinkage"):
        mc.lda(X, y)
    peer = LinearDiscriminantAnalysis("lsqr", 0.2).fit(X, y)
    assert_allclose(mc.lda(X, y, shrinkage=0.2).coef, peer.coef_[0])


@pytest.mark.parametrize(
    ("convert", "size", "rtol", "alpha"),
    [
        *((np.asarray, size, 1e-8, alpha) for size in (1e11, 1e18) for alpha in (0.0, 1.0)),
        pytest.param(jnp.float32, 999_999, 1e-3, 0.0, marks=pytest.mark.slow),
    ],
)
def test_a_huge_entry_on_the_right_side_changes_nothing(convert, size, rtol, alpha):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 3))
    y = X @ [1, -1, 0.5] + rng.logistic(size=200) > 0
    X[0, 0], y[0] = size, True
    expected = parameters(mc.logistic(X[1:], y[1:], alpha))
    assert_allclose(parameters(mc.logistic(convert(X), y, alpha)), expected, rtol=rtol)
    if not alpha:  # A device has the program for these shapes already.
        with pytest.raises(SeparationError, match=r"columns? 1"):
            mc.logistic(convert(rows := rng.normal(size=X.shape)), np.array(rows[:, 1] > 0))


@pytest.mark.parametrize("array", [np.asarray, jnp.asarray])
def test_a_failed_classifier_predicts_nothing(array):
    X, labels = labelled(80, 3, 2)
    with pytest.warns(ConvergenceWarning):
        fit = jax.tree.map(array, mc.logistic(X, labels, max_iter=1))
    with pytest.raises(InputError, match="failed"):
        fit.predict(X)
    assert np.isnan(fit.predict_proba(X)).all() and np.isnan(fit.decision_function(X)).all()


def test_a_failed_estimator_predicts_nothing(monkeypatch):
    X, labels = labelled(80, 3, 2)
    monkeypatch.setattr(estimators, "logistic", partial(mc.logistic, max_iter=1))
    with pytest.warns(ConvergenceWarning):
        estimator = estimators.LogisticRegression().fit(X, labels)
    with pytest.raises(InputError, match="failed"):
        estimator.predict(X)


def test_labels_come_back_as_they_were_given():
    X, codes = labelled(60, 2)
    mixed, column = [[1, "no"][code] for code in codes], codes[:, None].tolist()
    expected = mc.logistic(X, codes).predict(X)
    predicted = mc.logistic(X, mixed, classes=[1, "no"]).predict(X)
    assert predicted.tolist() == [[1, "no"][code] for code in expected]
    assert mc.logistic(X, column).predict(X).tolist() == expected[:, None].tolist()
    with pytest.raises(InputError, match="lacks 2"):
        mc.lda(X, codes + 1, priors={0: 0.5, 1: 0.5})
