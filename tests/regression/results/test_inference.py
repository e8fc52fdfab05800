"""Covariances and the sandwich, against statsmodels."""

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy.linalg import null_space
from sklearn import linear_model

import matcalc as mc
from matcalc.errors import InputError
from matcalc.regression.data.gate import Data
from matcalc.sklearn import GammaRegressor
from tests.regression.exact import correlated, exact_fit, labelled, with_ones

X, LABELS = labelled(120, 3, 3)
Y, DESIGN = correlated(120, 3)[1], with_ones(X)
WEIGHTS, FIRMS = 1.0 + np.arange(120) % 5, np.arange(120) % 11
MODELS = {
    "least squares": (mc.least_squares, Y, sm.OLS(Y, DESIGN)),
    "logistic": (mc.logistic, LABELS > 0, sm.GLM(LABELS > 0, DESIGN, sm.families.Binomial())),
    "poisson": (
        lambda X, y, **options: mc.glm(X, y, "poisson", **options),
        LABELS,
        sm.GLM(LABELS, DESIGN, sm.families.Poisson()),
    ),
}
each_model = pytest.mark.parametrize(("model", "y", "peer"), MODELS.values(), ids=MODELS)


@each_model
def test_covariance_and_clustered_errors(model, y, peer):
    fit = model(X, y)
    assert_allclose(fit.covariance, peer.fit(tol=1e-13).cov_params(), rtol=1e-6)
    clustered = peer.fit(tol=1e-13, cov_type="cluster", cov_kwds={"groups": FIRMS})
    slopes, intercept = fit.robust_stderr(X, y, groups=[f"firm {k}" for k in FIRMS])
    assert_allclose(np.r_[intercept, slopes], clustered.bse, rtol=1e-6)
    summary = fit.summary(X, y, groups=FIRMS)
    assert_allclose(summary.tables[0].columns["p"], clustered.pvalues, rtol=1e-4)
    assert "HC1, clustered" in str(summary)


@each_model
def test_other_data_than_were_fitted_are_refused(model, y, peer):
    fit, one_changed = model(X, y, weights=WEIGHTS), np.r_[X[:1] + 0.1, X[1:]]
    for design, weights in ((X, None), (X, WEIGHTS[::-1]), (one_changed, WEIGHTS)):
        with pytest.raises(InputError, match="same rows"):
            fit.robust_stderr(design, y, weights=weights)
    shuffled = fit.robust_stderr(X[::-1], y[::-1], weights=WEIGHTS[::-1])[0]
    assert_allclose(shuffled, fit.robust_stderr(X, y, weights=WEIGHTS)[0])


@pytest.mark.parametrize("kind", ["HC0", "HC1", "HC2", "HC3"])
def test_frequencies_are_repeated_rows(kind):
    rows, y = np.arange(120).repeat(WEIGHTS.astype(int)), LABELS > 0
    weighted = mc.logistic(X, y, weights=WEIGHTS).robust_stderr(X, y, kind, weights=WEIGHTS)[0]
    assert_allclose(
        weighted, mc.logistic(X[rows], y[rows]).robust_stderr(X[rows], y[rows], kind)[0]
    )


def test_the_multinomial_sandwich():
    fit, peer = mc.logistic(X, LABELS), sm.MNLogit(LABELS, DESIGN).fit(disp=False)
    centring = np.kron((np.eye(3) - 1 / 3)[:, 1:], np.eye(4))
    assert_allclose(fit.covariance, centring @ peer.cov_params() @ centring.T, rtol=1e-6)
    changes = peer.model.score_obs(peer.params.ravel("F")) @ peer.cov_params() @ centring.T
    expected = np.linalg.norm(changes, axis=0).reshape(3, 4)
    assert_allclose(fit.robust_stderr(X, LABELS)[0], expected[:, 1:], rtol=1e-6)


def test_each_target_has_a_covariance():
    both = mc.ridge(X, np.c_[Y, 1e3 * Y**2], 3.0)
    assert_allclose(both.covariance[1], mc.ridge(X, 1e3 * Y**2, 3.0).covariance)


def test_what_clusters_cannot_give():
    with pytest.raises(InputError, match="HC1"):
        mc.least_squares(X, Y).robust_stderr(X, Y, "HC3", groups=FIRMS)
    with pytest.raises(InputError, match="one cluster"):
        mc.least_squares(X, Y).robust_stderr(X, Y, groups=0 * FIRMS)


@pytest.mark.parametrize("constant", [np.full((120, 1), 3.0), np.eye(3)[LABELS]])
@pytest.mark.parametrize("alpha", [0.0, 1e-3])
def test_r_squared_is_centred_if_the_columns_hold_a_constant(constant, alpha):
    design, y = np.c_[X, constant], Y + 100
    running = mc.RunningLeastSquares(False).update(design[:50], y[:50]).update(design[50:], y[50:])
    for fit in (mc.ridge(design, y, alpha, intercept=False), running.fit(alpha)):
        assert_allclose(fit.r_squared, 1 - np.mean(fit.residuals(design, y) ** 2) / y.var())
        assert "uncentred" not in str(fit.summary())


def test_descent_gives_the_residual_of_precise_data():
    y = X @ [1e5, 0, 3e4] + 1e-6 * Y
    residuals = y - DESIGN @ exact_fit(X, y)
    fit = mc.least_squares(X, y, method="gd")
    assert_allclose(fit.residual_std, np.linalg.norm(residuals) / 116**0.5, rtol=1e-4)


def test_weights_that_sum_to_one_are_no_frequencies():
    shares = WEIGHTS / WEIGHTS.sum()
    for model, y, _ in (MODELS["logistic"], MODELS["poisson"]):
        for options in ({"groups": FIRMS}, {"kind": "HC1"}, {}):
            with pytest.raises(InputError, match="weights sum to 1"):
                model(X, y, weights=shares).robust_stderr(X, y, weights=shares, **options)
    with pytest.raises(InputError, match="weights sum to 1"):
        mc.glm(X, LABELS + 1, "gamma", weights=shares)
    peer = sm.WLS(Y, DESIGN, shares).fit(cov_type="cluster", cov_kwds={"groups": FIRMS})
    fit = mc.least_squares(X, Y, weights=shares)
    assert_allclose(fit.robust_stderr(X, Y, weights=shares, groups=FIRMS)[0], peer.bse[1:])


def test_hc1_needs_more_rows_than_parameters():
    with pytest.raises(InputError, match="leave none"):
        mc.glm(X[:4], LABELS[:4] + 1, "poisson", 1.0).robust_stderr(X[:4], LABELS[:4] + 1, "HC1")


def test_the_gamma_estimator_takes_weights_that_sum_to_one():
    shares = WEIGHTS / WEIGHTS.sum()
    peer = linear_model.GammaRegressor(solver="newton-cholesky", tol=1e-12)
    ours = GammaRegressor().fit(X, LABELS + 1, shares)
    assert_allclose(ours.coef_, peer.fit(X, LABELS + 1, shares).coef_, rtol=1e-6)


def test_summary_swallows_no_argument():
    fit = mc.least_squares(X, Y)
    with pytest.raises(TypeError, match="kind"):
        fit.summary(kind="HC3")
    for options in ({"weights": WEIGHTS}, {"X": X}, {"X": X, "y": Y, "groups": None}):
        with pytest.raises(InputError, match="only robust errors"):
            fit.summary(**options)
    summary = fit.summary(X, Y, robust="HC1", groups=None)
    assert "clustered" not in str(summary)
    assert_allclose(summary.tables[0].columns["std err"], sm.OLS(Y, DESIGN).fit().HC1_se)


@pytest.mark.parametrize(("kind", "power"), [("HC0", 0), ("HC2", 1), ("HC3", 2)])
@pytest.mark.parametrize("alpha", [1e-5, 1e-12])
@pytest.mark.parametrize("intercept", [True, False])
def test_wide_ridge_is_not_fitted_again_for_each_row(kind, power, alpha, intercept, monkeypatch):
    rng, weights = np.random.default_rng(2), np.r_[WEIGHTS[:20], 0]
    wide, y, roots = rng.normal(size=(21, 50)) + 1, rng.normal(size=(21, 2)), weights[:20] ** 0.5
    fit = mc.ridge(wide, y, alpha, intercept, weights)
    monkeypatch.delattr(Data, "without")
    # In the dual, on the space that the intercept leaves, I − H is alpha inv(AA' + alpha I).
    space = null_space(roots[None]) if intercept else np.eye(20)
    design = space.T @ (roots[:, None] * wide[:20])
    inverse = np.linalg.inv(design @ design.T + alpha * np.eye(len(design)))
    rest, influence = alpha * space @ inverse @ space.T, design.T @ inverse @ space.T
    squares = (rest @ (roots[:, None] * y[:20])).T ** 2 / rest.diagonal() ** power
    errors = fit.robust_stderr(wide, y, kind, weights=weights)[0]
    assert_allclose(errors, np.sqrt(squares @ influence.T**2), rtol=1e-8)
