"""References in rational arithmetic, and data that several tests share."""

from fractions import Fraction
from itertools import product

import numpy as np


def rational(array):
    return np.vectorize(Fraction, otypes=[object])(np.asarray(array, float))


def solved(matrix, vector):
    """By Gauss and Jordan's elimination, of a positive definite matrix."""
    system = np.column_stack([matrix, vector])
    for j in range(len(system)):
        pivot = system[j] / system[j, j]
        system = system - np.outer(system[:, j], pivot)
        system[j] = pivot
    return system[:, -1]


def exact_fit(X, y, intercept=True, weights=None, alpha=0.0):
    """The ridge solution of these very floats, intercept first, rounded once."""
    design = rational(with_ones(X) if intercept else X)
    weighted = design.T if weights is None else design.T * rational(weights)
    penalty = np.diag([0] * intercept + [Fraction(alpha)] * (design.shape[1] - intercept))
    return solved(weighted @ design + penalty, weighted @ rational(y)).astype(float)


def exact_lasso(X, y, alpha):
    """The best of the exact solutions for each pattern of signs, intercept first."""
    X, y, alpha = rational(X), rational(y), Fraction(alpha)
    centred = X - X.sum(0) / len(X)
    gram, moments = centred.T @ centred / len(y), centred.T @ y / len(y)
    candidates = []
    for signs in map(np.array, product((-1, 0, 1), repeat=X.shape[1])):
        if len(on := np.flatnonzero(signs)) < len(X):
            candidates.append(np.zeros(len(signs), object))
            candidates[-1][on] = solved(gram[on][:, on], moments[on] - alpha * signs[on])
    best = min(candidates, key=lambda b: b @ (gram @ b / 2 - moments) + alpha * sum(abs(b)))
    return np.r_[(y - X @ best).sum() / len(y), best].astype(float)


def exact_lda(X, second):
    """The intercept and the coefficients for two classes of equal priors."""
    X = rational(X)
    means = np.array([X[rows].sum(0) / int(rows.sum()) for rows in (~second, second)])
    within = X - means[1 * second]
    coef = solved(within.T @ within / len(X), means[1] - means[0])
    return np.r_[-coef @ means.sum(0) / 2, coef].astype(float)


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
