"""References in rational arithmetic, and data that several tests share."""

from fractions import Fraction

import numpy as np


def exact_fit(X, y, intercept=True, weights=None, alpha=0.0):
    """The ridge solution of these very floats, intercept first, rounded once."""
    rows = [[Fraction(1)] * intercept + [Fraction(float(x)) for x in row] for row in X]
    rows = np.array([[*row, Fraction(float(t))] for row, t in zip(rows, y, strict=True)])
    weights = np.ones(len(X)) if weights is None else weights
    system = (rows[:, :-1].T * [Fraction(float(w)) for w in weights]) @ rows
    for j in range(intercept, len(system)):
        system[j, j] += Fraction(alpha)
    for j in range(len(system)):
        pivot = system[j] / system[j, j]
        system = system - np.outer(system[:, j], pivot)
        system[j] = pivot
    return system[:, -1].astype(float)


def parameters(fit):
    """The intercept, if there is one, and the coefficients."""
    return np.r_[fit.intercept, fit.coef] if fit.has_intercept else np.asarray(fit.coef)


def correlated(rows, columns, seed=0):
    """Correlated columns with non-zero means, and a noisy linear target."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, columns)) + rng.normal(size=(rows, 1)) + rng.normal(size=columns)
    return X, 2 + X @ rng.normal(size=columns) + rng.normal(size=rows)


def conditioned(rows, columns, condition, seed=0):
    """A design with this condition number, and a noisy linear target."""
    rng = np.random.default_rng(seed)
    left, right = (np.linalg.qr(rng.normal(size=(n, columns)))[0] for n in (rows, columns))
    X = left * np.geomspace(1, 1 / condition, columns) @ right
    return X, X @ rng.normal(size=columns) + 1e-3 * rng.normal(size=rows)


def labelled(rows, columns, classes=2, seed=0):
    """Correlated columns, and labels drawn from a softmax model of them."""
    rng = np.random.default_rng(seed + 1)
    X, _ = correlated(rows, columns, seed)
    scores = (X - X.mean(0)) @ rng.normal(size=(columns, classes)) / columns**0.5
    return X, (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)


def with_ones(X):
    return np.column_stack([np.ones(len(X)), X])
