"""The estimators keep scikit-learn's contract, and agree with its own."""

import importlib
import sys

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
