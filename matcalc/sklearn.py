"""scikit-learn estimators for the five models, for pipelines and grid searches.

Each holds matcalc's own fit as `fit_`, so `estimator.fit_.summary()` works.
"""

from dataclasses import replace
from typing import Any, Self

import numpy as np

from matcalc.errors import missing_extra
from matcalc.regression import lasso, lda, least_squares, logistic, ridge

try:
    from sklearn.base import (
        BaseEstimator,
        ClassifierMixin,
        ClassNamePrefixFeaturesOutMixin,
        RegressorMixin,
        TransformerMixin,
    )
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import check_is_fitted, validate_data
except ImportError as error:
    raise missing_extra("matcalc.sklearn", "scikit-learn 1.6 or later", "sklearn") from error

__all__ = [
    "Lasso",
    "LinearDiscriminantAnalysis",
    "LinearRegression",
    "LogisticRegression",
    "Ridge",
]


class _Estimator(BaseEstimator):
    fit_: Any

    def _keep(self, fit: Any) -> Self:
        names = getattr(self, "feature_names_in_", None)
        self.fit_ = fit if names is None else replace(fit, names=tuple(names))
        self.coef_, self.intercept_ = fit.coef, fit.intercept
        return self

    def _apply(self, method: str, X: Any, *arguments: Any) -> np.ndarray:
        check_is_fitted(self)
        return getattr(self.fit_, method)(validate_data(self, X, reset=False), *arguments)


class _Regressor(RegressorMixin, _Estimator):
    fit_intercept: bool

    def _fit_with(self, model: Any, X: Any, y: Any, weights: Any, **options: Any) -> Self:
        X, y = validate_data(self, X, y, multi_output=True, y_numeric=True)
        self._keep(model(X, y, intercept=self.fit_intercept, weights=weights, **options))
        if y.ndim == 2:
            self.coef_, self.intercept_ = np.atleast_2d(self.coef_), np.atleast_1d(self.intercept_)
        return self

    def predict(self, X: Any) -> np.ndarray:
        """The predicted targets."""
        predicted = self._apply("predict", X)
        return predicted.reshape(len(predicted), *self.coef_.shape[:-1])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


class LinearRegression(_Regressor):
    """`matcalc.least_squares` as an estimator."""

    def __init__(self, *, fit_intercept: bool = True, method: str = "auto") -> None:
        self.fit_intercept, self.method = fit_intercept, method

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit by least squares."""
        return self._fit_with(least_squares, X, y, sample_weight, method=self.method)


class Ridge(_Regressor):
    """`matcalc.ridge` as an estimator."""

    def __init__(self, alpha: float = 1.0, *, fit_intercept: bool = True) -> None:
        self.alpha, self.fit_intercept = alpha, fit_intercept

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit by ridge regression."""
        return self._fit_with(ridge, X, y, sample_weight, alpha=self.alpha)


class Lasso(_Regressor):
    """`matcalc.lasso` as an estimator. An `l1_ratio` below 1 gives the elastic net."""

    def __init__(
        self, alpha: float = 1.0, *, l1_ratio: float = 1.0, fit_intercept: bool = True
    ) -> None:
        self.alpha, self.l1_ratio, self.fit_intercept = alpha, l1_ratio, fit_intercept

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the lasso."""
        return self._fit_with(lasso, X, y, sample_weight, alpha=self.alpha, l1_ratio=self.l1_ratio)


class _Classifier(ClassifierMixin, _Estimator):
    def _fit_with(self, model: Any, X: Any, y: Any, **options: Any) -> Self:
        X, y = validate_data(self, X, y)
        check_classification_targets(y)
        self._keep(model(X, y, **options))
        self.classes_ = self.fit_.classes.astype(y.dtype)
        self.coef_, self.intercept_ = np.atleast_2d(self.coef_), np.atleast_1d(self.intercept_)
        return self

    def predict(self, X: Any) -> np.ndarray:
        """The most probable class of each row."""
        return self._apply("predict", X).astype(self.classes_.dtype)

    def predict_proba(self, X: Any) -> np.ndarray:
        """The probability of each of `classes_`."""
        return self._apply("predict_proba", X)

    def predict_log_proba(self, X: Any) -> np.ndarray:
        """The logarithm of `predict_proba`."""
        return self._apply("predict_log_proba", X)

    def decision_function(self, X: Any) -> np.ndarray:
        """The log-odds, or with more than two classes a score for each."""
        return self._apply("decision_function", X)


class LogisticRegression(_Classifier):
    """`matcalc.logistic` as an estimator. `alpha` is scikit-learn's 1/C, with the same default."""

    def __init__(self, alpha: float = 1.0, *, fit_intercept: bool = True) -> None:
        self.alpha, self.fit_intercept = alpha, fit_intercept

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit by Newton's method."""
        options = {"alpha": self.alpha, "intercept": self.fit_intercept, "weights": sample_weight}
        return self._fit_with(logistic, X, y, **options)


class LinearDiscriminantAnalysis(ClassNamePrefixFeaturesOutMixin, TransformerMixin, _Classifier):
    """`matcalc.lda` as a classifier, and as a transformer to `n_components` directions."""

    def __init__(
        self, *, priors: Any = None, shrinkage: float = 0.0, n_components: int | None = None
    ) -> None:
        self.priors, self.shrinkage, self.n_components = priors, shrinkage, n_components

    def fit(self, X: Any, y: Any) -> Self:
        """Fit the classes' means and their shared covariance."""
        self._fit_with(lda, X, y, priors=self.priors, shrinkage=self.shrinkage)
        self._n_features_out = self.fit_.transform(self.fit_.means, self.n_components).shape[1]
        return self

    def transform(self, X: Any) -> np.ndarray:
        """Project on the discriminant directions."""
        return self._apply("transform", X, self.n_components)
