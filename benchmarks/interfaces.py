"""Time the other ways into and out of a fit: frames, wide data, predictions, errors, estimators.

Usage: python -m benchmarks.interfaces. It needs scikit-learn, statsmodels and pandas.
"""

import warnings
from collections.abc import Iterator

import numpy as np

import matcalc as mc
from benchmarks import problems
from benchmarks.peers import optional
from benchmarks.regression import TIGHT, Contest, report

SHAPES = [(300, 6), (120_000, 35)]
WIDE_SHAPES = [(40, 300), (400, 4_000)]
NEWTON = {"solver": "newton-cholesky", **TIGHT}
AGREEMENT = 1e-4  # The peers' iterative solvers stop at about five digits.


def _contests(pairs: dict[str, tuple]) -> Iterator[Contest]:
    for name, (ours, peer) in pairs.items():
        yield Contest(name, ours, {"peer": peer}, AGREEMENT)


def _inputs(X: np.ndarray) -> dict[str, tuple]:
    import pandas as pd
    from sklearn import linear_model as peer

    rng = np.random.default_rng(0)
    y, weights = problems.target(X, 5), rng.uniform(0.5, 2, len(X))
    targets = np.column_stack([problems.target(X, seed=seed) for seed in range(8)])
    frame, texts = pd.DataFrame(X), np.array(list("abcde"))[problems.labels(X, 5)]
    dummies = np.column_stack([X, np.eye(4)[rng.integers(4, size=len(X))]])
    alphas = np.geomspace(0.01, 100, 30)

    def streamed() -> np.ndarray:
        running = mc.RunningLeastSquares()
        for rows, values in zip(np.array_split(X, 4), np.array_split(y, 4), strict=True):
            running.update(rows, values)
        return running.fit().coef

    return {
        "weighted least squares": (
            lambda: mc.least_squares(X, y, weights=weights).coef,
            lambda: peer.LinearRegression().fit(X, y, weights).coef_,
        ),
        "least squares of a data frame": (
            lambda: mc.least_squares(frame, y).coef,
            lambda: peer.LinearRegression().fit(frame, y).coef_,
        ),
        "ridge of eight targets": (
            lambda: mc.ridge(X, targets, 1.0).coef,
            lambda: peer.Ridge().fit(X, targets).coef_,
        ),
        "five classes, named by text": (
            lambda: mc.logistic(X, texts, 1.0).coef,
            lambda: peer.LogisticRegression(**NEWTON).fit(X, texts).coef_,
        ),
        "lasso with every level of a dummy": (
            lambda: mc.lasso(dummies, y, 0.05).coef,
            lambda: peer.Lasso(0.05, precompute=True, tol=1e-8).fit(dummies, y).coef_,
        ),
        "ridge by leave-one-out": (
            lambda: mc.ridge_path(X, y, alphas).coef,
            lambda: peer.RidgeCV(alphas).fit(X, y).coef_,
        ),
        "a stream of four chunks": (streamed, lambda: peer.LinearRegression().fit(X, y).coef_),
        "the Ridge estimator": (
            lambda: mc.sklearn.Ridge().fit(X, y).coef_,
            lambda: peer.Ridge().fit(X, y).coef_,
        ),
    }


def _outputs(X: np.ndarray) -> dict[str, tuple]:
    """Robust errors include the fit, since statsmodels keeps much of their work from it."""
    import statsmodels.api as sm
    from sklearn import linear_model as peer

    y, classes, A = problems.target(X), problems.labels(X), sm.add_constant(X)
    groups = np.arange(len(X)) // 20
    linear, their_linear = mc.least_squares(X, y), sm.OLS(y, A).fit()
    logistic = mc.logistic(X, classes, 1.0)
    their_logistic = peer.LogisticRegression(**NEWTON).fit(X, classes)
    return {
        "predict_proba": (
            lambda: logistic.predict_proba(X),
            lambda: their_logistic.predict_proba(X),
        ),
        "predict_interval": (
            lambda: linear.predict_interval(X)[0],
            lambda: their_linear.get_prediction(A).conf_int(obs=True)[:, 0],
        ),
        "HC3 errors": (
            lambda: mc.least_squares(X, y).robust_stderr(X, y)[0],
            lambda: sm.OLS(y, A).fit(cov_type="HC3").bse[1:],
        ),
        "clustered errors": (
            lambda: mc.least_squares(X, y).robust_stderr(X, y, groups=groups)[0],
            lambda: sm.OLS(y, A).fit(cov_type="cluster", cov_kwds={"groups": groups}).bse[1:],
        ),
        "linalg.project": (
            lambda: mc.linalg.project(X, y).fitted,
            lambda: X @ np.linalg.lstsq(X, y)[0],
        ),
        "linalg.left_inverse": (lambda: mc.linalg.left_inverse(X), lambda: np.linalg.pinv(X)),
    }


def _wide(X: np.ndarray) -> dict[str, tuple]:
    from sklearn import linear_model as peer

    y, classes = problems.target(X, 5), problems.labels(X)
    return {
        "least squares": (
            lambda: mc.least_squares(X, y).coef,
            lambda: peer.LinearRegression().fit(X, y).coef_,
        ),
        "ridge": (lambda: mc.ridge(X, y, 1.0).coef, lambda: peer.Ridge().fit(X, y).coef_),
        "lasso": (
            lambda: mc.lasso(X, y, 0.1).coef,
            lambda: peer.Lasso(0.1, **TIGHT).fit(X, y).coef_,
        ),
        "logistic": (
            lambda: mc.logistic(X, classes, 1.0).coef,
            lambda: peer.LogisticRegression(solver="newton-cg", **TIGHT).fit(X, classes).coef_[0],
        ),
    }


def main() -> None:
    if not all(map(optional, ("sklearn", "statsmodels", "pandas"))):
        print("Skipped: these timings need scikit-learn, statsmodels and pandas.")
        return
    warnings.simplefilter("ignore", mc.errors.RankWarning)
    for shapes, parts in ((SHAPES, (_inputs, _outputs)), (WIDE_SHAPES, (_wide,))):
        for rows, columns in shapes:
            X = problems.design(rows, columns, seed=3)
            contests = (contest for part in parts for contest in _contests(part(X)))
            report(f"{rows:,} × {columns:,}", contests)


if __name__ == "__main__":
    main()
