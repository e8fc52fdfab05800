"""Seeded data for the regression benchmarks: correlated columns with non-zero means."""

import numpy as np


def design(rows: int, columns: int, seed: int = 0) -> np.ndarray:
    """Columns of variance 1 whose neighbours have correlation 0.5."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((rows, columns))
    for column in range(1, columns):
        X[:, column] = 0.5 * X[:, column - 1] + 0.75**0.5 * X[:, column]
    X += rng.uniform(1, 3, columns)
    return X


def target(X: np.ndarray, active: int | None = None, seed: int = 1) -> np.ndarray:
    """A noisy linear function of `active` columns, or of all."""
    rng = np.random.default_rng(seed)
    beta = rng.standard_normal(X.shape[1])
    beta[rng.permutation(len(beta))[active or len(beta) :]] = 0
    return 2 + X @ beta + rng.standard_normal(len(X))


def labels(X: np.ndarray, classes: int = 2, seed: int = 1) -> np.ndarray:
    """Classes drawn from a softmax model of the columns."""
    rng = np.random.default_rng(seed)
    scores = X @ rng.standard_normal((X.shape[1], classes)) / X.shape[1] ** 0.5
    return (scores - scores.mean(axis=0) + rng.gumbel(size=scores.shape)).argmax(axis=1)


def ill_conditioned(rows: int, columns: int) -> np.ndarray:
    """A design whose second column is its first to seven digits, which forces QR."""
    X = design(rows, columns)
    X[:, 1] = X[:, 0] + 1e-7 * X[:, 1]
    return X
