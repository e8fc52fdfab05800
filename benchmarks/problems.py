"""Seeded problems: designs of correlated columns with non-zero means, and smooth objectives."""

from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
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


def _rosenbrock(x: jax.Array) -> jax.Array:
    return jnp.sum(100 * (x[1::2] - x[::2] ** 2) ** 2 + (1 - x[::2]) ** 2)


def _denoising(x: jax.Array, signal: jax.Array) -> jax.Array:
    return jnp.sum((x - signal) ** 2) / 2 + jnp.sum(jnp.sqrt(0.01 + jnp.diff(x) ** 2))


def _log_loss(x: jax.Array, A: jax.Array) -> jax.Array:
    return jax.nn.softplus(A @ x).sum() + x @ x / 2


def objectives() -> Iterator[tuple[str, Callable[..., jax.Array], np.ndarray, dict[str, Any]]]:
    """A name, a function with one minimum, its start and its other arguments."""
    rng = np.random.default_rng(0)
    for size in (10, 200, 10_000):
        start = np.tile([-1.2, 1.0], size // 2) + rng.normal(size=size) / 20
        yield f"Rosenbrock, {size:,}", _rosenbrock, start, {}
    for size in (30, 5_000):
        signal = np.sign(np.sin(np.arange(size) / 7)) + rng.normal(size=size) / 3
        yield f"denoising, {size:,}", _denoising, np.zeros(size), {"signal": signal}
    for rows, size in ((500, 20), (2_000, 400)):
        A = design(rows, size)
        signs = 1 - 2 * labels(A)[:, None]
        yield f"log loss, {rows:,} × {size}", _log_loss, np.zeros(size), {"A": signs * A}
