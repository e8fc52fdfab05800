"""The estimators keep scikit-learn's contract, and agree with its own."""

import importlib
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import discriminant_analysis, linear_model
from sklearn.datasets import load_diabetes, load_wine
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from matcalc import sklearn as estimators


@pytest.mark.filterwarnings("ignore::matcalc.errors.RankWarning")
@pytest.mark.parametrize("name", estimators.__all__)
def test_check_estimator(name):
    results = check_estimator(getattr(estimators, name)(), on_skip=None, on_fail=None)
    assert len(results) > 40
    assert not {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"}


def test_a_grid_search_finds_what_scikit_learns_does():
    X, y = load_diabetes(return_X_y=True, as_frame=True)
    searches = [
        GridSearchCV(make_pipeline(StandardScaler(), lasso), {"lasso__alpha": [0.01, 1, 9]}).fit(
            X, y
        )
        for lasso in (estimators.Lasso(), linear_model.Lasso(tol=1e-12, max_iter=100_000))
    ]
    assert_allclose(*(search.cv_results_["mean_test_score"] for search in searches))


def test_classifiers_in_a_pipeline():
    X, y = load_wine(return_X_y=True, as_frame=True)
    ours = make_pipeline(estimators.LinearDiscriminantAnalysis(), estimators.LogisticRegression())
    theirs = make_pipeline(
        discriminant_analysis.LinearDiscriminantAnalysis("eigen"),
        linear_model.LogisticRegression(solver="newton-cholesky", tol=1e-12),
    )
    assert_allclose(ours.fit(X, y).predict_proba(X), theirs.fit(X, y).predict_proba(X), atol=1e-8)
    assert "alcohol" in str(ours[0].fit_.summary())


def test_the_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "sklearn.base", None)
    monkeypatch.delitem(sys.modules, "matcalc.sklearn")
    with pytest.raises(ImportError, match=r"\[sklearn\]"):
        importlib.import_module("matcalc.sklearn")


@pytest.mark.parametrize("name", ["PoissonRegressor", "GammaRegressor"])
def test_families_agree_with_scikit_learn(name):
    X, y = load_diabetes(return_X_y=True)
    ours = getattr(estimators, name)(0.01).fit(X, y, sample_weight=2.0)
    theirs = getattr(linear_model, name)(alpha=0.01, solver="newton-cholesky", tol=1e-12).fit(X, y)
    assert_allclose(ours.coef_, theirs.coef_, rtol=1e-7)
    assert_allclose(ours.score(X, y), theirs.score(X, y))


@pytest.mark.parametrize("class_weight", ["balanced", {0: 3.0}])
def test_class_weights(class_weight):
    X, y = load_wine(return_X_y=True)
    weights = 1.0 + y
    # Before version 1.7, scikit-learn balanced the classes without their sample weights.
    balanced = dict(enumerate(weights.sum() / 3 / np.bincount(y, weights)))
    shares = balanced if class_weight == "balanced" else class_weight
    theirs = linear_model.LogisticRegression(solver="newton-cholesky", tol=1e-12)
    models = estimators.LogisticRegression(class_weight=class_weight), theirs
    theirs.set_params(class_weight=shares)
    assert_allclose(*(m.fit(X, y, weights).predict_proba(X) for m in models), atol=1e-8)


@pytest.mark.parametrize("absent", [[0], [0, 2]])
def test_a_class_of_weight_zero_keeps_its_column(absent):
    X, y = load_wine(return_X_y=True)
    model = estimators.LogisticRegression().fit(X, y, sample_weight=~np.isin(y, absent))
    assert model.classes_.tolist() == [0, 1, 2] and model.predict_proba(X)[:, absent].max() < 1e-15
    if absent == [0]:
        rest = estimators.LogisticRegression().fit(X[y > 0], y[y > 0])
        assert_allclose(model.predict_proba(X)[:, 1:], rest.predict_proba(X))
