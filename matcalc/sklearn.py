"""scikit-learn estimators for the models, for pipelines and grid searches.

Each holds matcalc's own fit as `fit_`, so `estimator.fit_.summary()` works.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

import numpy as np
from scipy.special import log_softmax

from matcalc.arrays import ArrayLike
from matcalc.errors import InputError, missing_extra
from matcalc.regression import glm, lasso, lda, least_squares, logistic, ridge
from matcalc.regression.data.gate import read_weights
from matcalc.regression.data.tables import refuse_categories

try:
    from sklearn.base import (
        BaseEstimator,
        ClassifierMixin,
        ClassNamePrefixFeaturesOutMixin,
        RegressorMixin,
        TransformerMixin,
    )
    from sklearn.metrics import d2_tweedie_score
    from sklearn.utils.class_weight import compute_class_weight
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import check_is_fitted, validate_data
except ImportError as error:
    raise missing_extra("matcalc.sklearn", "scikit-learn 1.6 or later", "sklearn") from error

__all__ = [
    "GammaRegressor",
    "Lasso",
    "LinearDiscriminantAnalysis",
    "LinearRegression",
    "LogisticRegression",
    "PoissonRegressor",
    "Ridge",
]

_ABSENT = np.log(np.finfo(float).eps)  # The log-odds of a class whose rows all have weight zero.


class _Estimator(BaseEstimator):
    fit_: Any

    def _read(self, X: Any, y: ArrayLike, sample_weight: Any, **options: bool) -> tuple:
        """X, y and the weights as arrays. As everywhere in scikit-learn, rows pair by position."""
        for name, column in X.items() if hasattr(X, "iloc") and X.ndim == 2 else ():
            refuse_categories(column, f"Column {name!r} of X")
        X, y = validate_data(self, X, y, **options)
        if sample_weight is not None and not np.ndim(sample_weight := np.asarray(sample_weight)):
            sample_weight = np.full(len(X), sample_weight)
        return X, y, read_weights(sample_weight, len(X))

    def _keep(self, fit: Any) -> Self:
        names = getattr(self, "feature_names_in_", None)
        self.fit_ = fit if names is None else replace(fit, names=tuple(names))
        self.coef_, self.intercept_ = fit.coef, fit.intercept
        return self

    def _rows(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self)
        return validate_data(self, X, reset=False)


class _Regressor(RegressorMixin, _Estimator):
    fit_intercept: bool

    def _fit_with(
        self, model: Callable[..., Any], X: ArrayLike, y: ArrayLike, weights: Any, **options: Any
    ) -> Self:
        rows, targets, weights = self._read(X, y, weights, multi_output=True, y_numeric=True)
        self._keep(model(rows, targets, intercept=self.fit_intercept, weights=weights, **options))
        if targets.ndim == 2:
            self.coef_, self.intercept_ = np.atleast_2d(self.coef_), np.atleast_1d(self.intercept_)
        return self

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The predicted targets."""
        rows = self._rows(X)
        return self.fit_.predict(rows).reshape(len(rows), *self.coef_.shape[:-1])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


class LinearRegression(_Regressor):
    """`matcalc.least_squares` as an estimator."""

    def __init__(self, *, fit_intercept: bool = True, method: str = "auto") -> None:
        self.fit_intercept, self.method = fit_intercept, method

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit by least squares."""
        return self._fit_with(least_squares, X, y, sample_weight, method=self.method)


class Ridge(_Regressor):
    """`matcalc.ridge` as an estimator."""

    def __init__(self, alpha: float = 1.0, *, fit_intercept: bool = True) -> None:
        self.alpha, self.fit_intercept = alpha, fit_intercept

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit by ridge regression."""
        return self._fit_with(ridge, X, y, sample_weight, alpha=self.alpha)


class Lasso(_Regressor):
    """`matcalc.lasso` as an estimator. An `l1_ratio` below 1 gives the elastic net."""

    def __init__(
        self, alpha: float = 1.0, *, l1_ratio: float = 1.0, fit_intercept: bool = True
    ) -> None:
        self.alpha, self.l1_ratio, self.fit_intercept = alpha, l1_ratio, fit_intercept

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the lasso."""
        return self._fit_with(lasso, X, y, sample_weight, alpha=self.alpha, l1_ratio=self.l1_ratio)


class _Family(RegressorMixin, _Estimator):
    _family: str
    _power: int  # Of the mean, to which the variance is proportional.

    def __init__(self, alpha: float = 1.0, *, fit_intercept: bool = True) -> None:
        self.alpha, self.fit_intercept = alpha, fit_intercept

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit by Newton's method."""
        X, y, weights = self._read(X, y, sample_weight, y_numeric=True)
        if weights is not None and 0 < weights.sum() < self.n_features_in_ + 2:
            # glm counts weights as frequencies, and would refuse these. Only their ratios matter.
            weights = weights / weights[weights > 0].mean()
        alpha = self.alpha * (np.size(y) if weights is None else weights.sum())
        return self._keep(glm(X, y, self._family, alpha, weights, intercept=self.fit_intercept))

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The mean of y for each row."""
        rows = self._rows(X)
        return self.fit_.predict(rows)

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """D², the share of the deviance that the fit explains."""
        return d2_tweedie_score(y, self.predict(X), sample_weight=sample_weight, power=self._power)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = True
        return tags


class PoissonRegressor(_Family):
    """`matcalc.glm` for counts. As in scikit-learn, `alpha` penalises the mean of the loss."""

    _family, _power = "poisson", 1


class GammaRegressor(_Family):
    """`matcalc.glm` for amounts. As in scikit-learn, `alpha` penalises the mean of the loss."""

    _family, _power = "gamma", 2


class _Classifier(ClassifierMixin, _Estimator):
    def _read_labelled(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> tuple:
        X, y, weights = self._read(X, y, sample_weight)
        check_classification_targets(y)
        self.classes_, positions = np.unique(y, return_inverse=True)
        return X, y, positions, weights

    def _keep(self, fit: Any) -> Self:
        super()._keep(fit)
        self.coef_, self.intercept_ = np.atleast_2d(self.coef_), np.atleast_1d(self.intercept_)
        return self

    def decision_function(self, X: ArrayLike) -> np.ndarray:
        """The log-odds, or with more than two classes a score for each."""
        scores = self._rows(X) @ self.coef_.T + self.intercept_
        if self.fit_ is not None and not self.fit_.converged:
            raise InputError("This fit failed to converge, so it predicts no class.")
        return scores[:, 0] if len(self.classes_) == 2 else scores

    def predict_log_proba(self, X: ArrayLike) -> np.ndarray:
        """The logarithm of `predict_proba`."""
        scores = self.decision_function(X)
        return log_softmax(np.c_[0 * scores, scores] if scores.ndim == 1 else scores, axis=1)

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """The probability of each of `classes_`."""
        return np.exp(self.predict_log_proba(X))

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The most probable class of each row."""
        scores = self.decision_function(X)
        best = (scores > 0).astype(int) if scores.ndim == 1 else scores.argmax(axis=1)
        return self.classes_[best]


class LogisticRegression(_Classifier):
    """`matcalc.logistic` as an estimator. `alpha` is scikit-learn's 1/C, with the same default.

    `class_weight` is "balanced" or a dict. A class whose rows all have weight zero stays in
    `classes_`, with a probability below eps; `fit_` leaves it out, and is None if only one class
    remains.
    """

    def __init__(
        self, alpha: float = 1.0, *, fit_intercept: bool = True, class_weight: Any = None
    ) -> None:
        self.alpha, self.fit_intercept, self.class_weight = alpha, fit_intercept, class_weight

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__({"class_weight": None} | state)  # Release 0.1.0 had none.

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit by Newton's method."""
        X, y, positions, weights = self._read_labelled(X, y, sample_weight)
        totals = np.bincount(positions, weights)
        if self.class_weight == "balanced":
            shares = totals.sum() / np.count_nonzero(totals) / np.where(totals > 0, totals, 1)
        else:
            shares = compute_class_weight(self.class_weight, classes=self.classes_, y=y)
        if self.class_weight is not None:
            weights = shares[positions] * (1 if weights is None else weights)
        present = totals * shares > 0
        if present.sum() == 1 < len(present):
            self.fit_ = None
            self.coef_, self.intercept_ = np.zeros((1, self.n_features_in_)), np.zeros(1)
        else:
            self._keep(logistic(X, y, self.alpha, self.fit_intercept, weights))
        return self if present.all() else self._with_absent(present)

    def _with_absent(self, present: np.ndarray) -> Self:
        """Give each absent class the mean of the others' scores, plus `_ABSENT`."""
        scores = np.c_[self.intercept_, self.coef_]
        scores = np.r_[-scores, scores] / 2 if present.sum() == 2 else scores
        every = np.tile(scores.mean(axis=0), (len(present), 1))
        every[:, 0] += _ABSENT
        every[present] = scores
        every = every[1:] - every[:1] if len(present) == 2 else every
        self.intercept_, self.coef_ = every[:, 0], every[:, 1:]
        return self


class LinearDiscriminantAnalysis(ClassNamePrefixFeaturesOutMixin, TransformerMixin, _Classifier):
    """`matcalc.lda` as a classifier, and as a transformer to `n_components` directions."""

    def __init__(
        self, *, priors: Any = None, shrinkage: float = 0.0, n_components: int | None = None
    ) -> None:
        self.priors, self.shrinkage, self.n_components = priors, shrinkage, n_components

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Fit the classes' means and their shared covariance."""
        X, y, *_ = self._read_labelled(X, y)
        self._keep(lda(X, y, self.priors, self.shrinkage))
        self._n_features_out = self.fit_.transform(self.fit_.means, self.n_components).shape[1]
        return self

    def transform(self, X: ArrayLike) -> np.ndarray:
        """Project on the discriminant directions."""
        rows = self._rows(X)
        return self.fit_.transform(rows, self.n_components)
