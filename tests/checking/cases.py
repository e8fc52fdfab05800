"""Model-labelled right and wrong gradients, each written once for NumPy and for JAX.

A problem takes the array library `xp` and a generator. It returns f, an example, and claims by
label: "right", or a mistake with any suffix after a space. The variable is the first argument.
"""

from collections.abc import Callable

import numpy as np

PROBLEMS: dict[str, Callable] = {}


def problem(build):
    PROBLEMS[build.__name__] = build
    return build


def spd(rng, n):
    root = rng.normal(size=(n, n))
    return root @ root.T / n + np.eye(n)


def sigmoid(xp, z):
    return xp.exp(-xp.logaddexp(0, -z))


def softmax(xp, z):
    shifted = xp.exp(z - z.max(axis=-1, keepdims=True))
    return shifted / shifted.sum(axis=-1, keepdims=True)


@problem
def poisson_regression(xp, rng):
    args = (0.3 * rng.normal(size=4), rng.normal(size=(30, 4)), 1.0 * rng.poisson(2, 30))
    return (
        lambda w, X, y: xp.mean(xp.exp(X @ w) - y * (X @ w)),
        args,
        {
            "right": lambda w, X, y: X.T @ (xp.exp(X @ w) - y) / len(y),
            "factor": lambda w, X, y: X.T @ (xp.exp(X @ w) - y),
            "missing-term": lambda w, X, y: X.T @ xp.exp(X @ w) / len(y),
            "shape": lambda w, X, y: xp.exp(X @ w) - y,
        },
    )


@problem
def unusual_penalty(xp, rng):
    def fit(w, X, y):
        return 2 * X.T @ (X @ w - y)

    return (
        lambda w, X, y: xp.sum((X @ w - y) ** 2) + 0.3 * xp.sum(xp.log(xp.cosh(w))) + w @ w,
        (rng.normal(size=6), rng.normal(size=(9, 6)), rng.normal(size=9)),
        {
            "right": lambda w, X, y: fit(w, X, y) + 0.3 * xp.tanh(w) + 2 * w,
            "missing-term": lambda w, X, y: fit(w, X, y) + 2 * w,
            "missing-term of the data": lambda w, X, y: 0.3 * xp.tanh(w) + 2 * w,
            "other coefficient": lambda w, X, y: fit(w, X, y) + 0.3 * xp.tanh(w) + w,
        },
    )


@problem
def gaussian_covariance(xp, rng):
    def f(S, r):
        L = xp.linalg.cholesky(S)
        return xp.sum(xp.log(xp.diag(L))) + 0.5 * xp.sum(xp.linalg.solve(L, r) ** 2)

    def score(S, r):
        return xp.outer(xp.linalg.solve(S, r), xp.linalg.solve(S, r))

    return (
        f,
        (spd(rng, 4), rng.normal(size=4)),
        {
            "right": lambda S, r: (xp.linalg.inv(S) - score(S, r)) / 2,
            "missing-term": lambda S, r: -score(S, r) / 2,
            "sign": lambda S, r: (score(S, r) - xp.linalg.inv(S)) / 2,
        },
    )


@problem
def largest_eigenvalue(xp, rng):
    def projector(S):
        vector = xp.linalg.eigh(S)[1][:, -1]
        return xp.outer(vector, vector)

    return (
        lambda S: xp.linalg.eigvalsh(S)[-1],
        (spd(rng, 5),),
        {"right": projector, "factor": lambda S: 2 * projector(S)},
    )


@problem
def nuclear_norm(xp, rng):
    def polar(X):
        U, _, Vt = xp.linalg.svd(X, full_matrices=False)
        return U @ Vt

    return (
        lambda X: xp.linalg.svd(X, compute_uv=False).sum(),
        (rng.normal(size=(4, 4)),),
        {"right": polar, "transpose": lambda X: polar(X).T},
    )


@problem
def symmetric_example_of_a_general_matrix(xp, rng):
    return (
        lambda X, A: xp.trace(X.T @ A @ X),
        (rng.normal(size=(4, 3)), np.eye(4)),
        {"right": lambda X, A: (A + A.T) @ X, "symmetry": lambda X, A: 2 * A @ X},
    )


@problem
def log_determinant_at_identity(xp, rng):
    return (
        lambda X: xp.log(xp.linalg.det(X)),
        (np.eye(3),),
        {"right": lambda X: xp.linalg.inv(X).T, "transpose": xp.linalg.inv, "other": lambda X: X},
    )


@problem
def mixed_units(xp, rng):
    unit = np.geomspace(1e-8, 1e8, 9)
    off = np.where(np.arange(9) == 8, 1.001, 1)

    def right(x, A, y):
        return A.T @ xp.tanh(A @ x - y)

    return (
        lambda x, A, y: xp.sum(xp.logaddexp(A @ x - y, y - A @ x)),
        (unit * rng.normal(size=9), rng.normal(size=(12, 9)) / unit, rng.normal(size=12)),
        {"right": right, "entries": lambda *args: right(*args) * off},
    )


@problem
def far_from_the_origin(xp, rng):
    times = 1.7e9 + rng.normal(size=5)
    return (
        lambda t, c: xp.sum(xp.exp(-((t - c) ** 2))),
        (times, times + rng.normal(size=5)),
        {
            "right": lambda t, c: -2 * (t - c) * xp.exp(-((t - c) ** 2)),
            "factor": lambda t, c: -(t - c) * xp.exp(-((t - c) ** 2)),
        },
    )


@problem
def cancelling_offset(xp, rng):
    return (
        lambda x: (1e8 + xp.sum(x**4)) - 1e8,
        (rng.normal(size=5),),
        {"right": lambda x: 4 * x**3, "factor": lambda x: 4.04 * x**3},
    )


@problem
def one_pass_variance(xp, rng):
    return (
        lambda x: xp.mean(x**2) - xp.mean(x) ** 2,
        (1e4 + rng.normal(size=20),),
        {
            "right": lambda x: 2 * (x - x.mean()) / 20,
            "factor": lambda x: 2 * (x - x.mean()) / 19,
        },
    )


@problem
def minute_values(xp, rng):
    return (
        lambda x: xp.exp(-xp.sum(x**2)),
        (7 + rng.normal(size=6),),
        {
            "right": lambda x: -2 * x * xp.exp(-xp.sum(x**2)),
            "sign": lambda x: 2 * x * xp.exp(-xp.sum(x**2)),
        },
    )


@problem
def saturated_logistic(xp, rng):
    args = (30 * rng.normal(size=3), rng.normal(size=(12, 3)), rng.choice([-1.0, 1.0], 12))
    return (
        lambda w, X, y: xp.sum(xp.logaddexp(0, -y * (X @ w))),
        args,
        {
            "right": lambda w, X, y: X.T @ (sigmoid(xp, X @ w) - (y + 1) / 2),
            "other": lambda w, X, y: X.T @ (sigmoid(xp, X @ w) - y),
        },
    )


@problem
def soft_labels(xp, rng):
    return (
        lambda Z, Y: -xp.sum(Y * xp.log(softmax(xp, Z))),
        (rng.normal(size=(5, 3)), rng.dirichlet(np.ones(3), 5)),
        {
            "right": lambda Z, Y: Y.sum(1, keepdims=True) * softmax(xp, Z) - Y,
            "other unless rows sum to one": lambda Z, Y: softmax(xp, Z) - Y,
        },
    )


@problem
def tiny_error(xp, rng):
    return (
        lambda x, A: xp.sum(xp.sin(A @ x)) + 1e-6 * xp.sum(x**2),
        (rng.normal(size=5), rng.normal(size=(7, 5))),
        {
            "right": lambda x, A: A.T @ xp.cos(A @ x) + 2e-6 * x,
            "missing-term": lambda x, A: A.T @ xp.cos(A @ x),
            "factor": lambda x, A: 1.00001 * (A.T @ xp.cos(A @ x) + 2e-6 * x),
        },
    )


@problem
def near_the_upper_edge(xp, rng):
    return (
        lambda x: -xp.sum(xp.log(1 - x**2)),
        (np.array([1 - 1e-8, 0.3, -1 + 1e-6, 0.9, -0.2]),),
        {"right": lambda x: 2 * x / (1 - x**2), "other": lambda x: 2 * x / (1 - x)},
    )


@problem
def log_barrier(xp, rng):
    A, x = rng.normal(size=(9, 3)), rng.normal(size=3)
    return (
        lambda x, A, b: -xp.sum(xp.log(b - A @ x)),
        (x, A, A @ x + np.geomspace(1e-6, 1, 9)),
        {
            "right": lambda x, A, b: A.T @ (1 / (b - A @ x)),
            "sign": lambda x, A, b: A.T @ (1 / (A @ x - b)),
        },
    )


@problem
def entropy_on_the_simplex(xp, rng):
    return (
        lambda p: -xp.sum(p * xp.log(p)),
        (rng.dirichlet(np.full(6, 0.2)),),
        {"right": lambda p: -xp.log(p) - 1, "other": lambda p: -xp.log(p)},
    )


@problem
def total_variation(xp, rng):
    x = rng.normal(size=12)
    x[4] = x[3] + 1e-9

    def right(x):
        return -xp.diff(xp.pad(xp.sign(xp.diff(x)), 1))

    return (
        lambda x: xp.sum(xp.abs(xp.diff(x))),
        (x,),
        {"right": right, "entries": lambda x: xp.pad(right(x)[1:], (1, 0))},
    )


@problem
def positive_example_of_an_absolute_value(xp, rng):
    return (
        lambda x: xp.sum(xp.abs(x) ** 3),
        (rng.uniform(0.5, 2, 6),),
        {"right": lambda x: 3 * x * xp.abs(x), "other": lambda x: 3 * x**2},
    )


@problem
def clipped_far_from_the_example(xp, rng):
    return (
        lambda x: xp.sum(xp.clip(x, -1, 1) ** 2),
        (rng.uniform(-0.9, 0.9, 12),),
        {"right": lambda x: 2 * x * (xp.abs(x) < 1), "sign": lambda x: -2 * x * (xp.abs(x) < 1)},
    )


@problem
def pair_potential(xp, rng):
    def squares(P):
        return xp.sum((P[:, None] - P) ** 2, axis=-1) + xp.eye(len(P))

    def right(P):
        weights = -12 * squares(P) ** -7 + 6 * squares(P) ** -4
        return 2 * xp.sum(weights[..., None] * (P[:, None] - P), axis=1)

    return (
        lambda P: xp.sum(squares(P) ** -6 - squares(P) ** -3),
        (rng.normal(size=(7, 3)),),
        {"right": right, "factor": lambda P: right(P) / 2},
    )


@problem
def half_precision_data(xp, rng):
    return (
        lambda w, X: xp.mean(xp.tanh(X @ w) ** 2),
        (rng.normal(size=6).astype(np.float32), rng.normal(size=(40, 6)).astype(np.float16)),
        {
            "right": lambda w, X: X.T @ (xp.tanh(X @ w) / xp.cosh(X @ w) ** 2) / 20,
            "factor": lambda w, X: X.T @ (xp.tanh(X @ w) / xp.cosh(X @ w) ** 2) / 19.99,
        },
    )


@problem
def single_precision_hidden_inside(xp, rng):
    def hidden(x, A):
        return xp.tanh(A.astype(xp.float32) @ x.astype(xp.float32)).astype(x.dtype)

    return (
        lambda x, A: xp.sum(hidden(x, A)) + x @ x,
        (rng.normal(size=5) / 2, rng.normal(size=(8, 5))),
        {
            "right": lambda x, A: A.T @ (1 - xp.tanh(A @ x) ** 2) + 2 * x,
            "right in single": lambda x, A: A.T @ (1 - hidden(x, A) ** 2) + 2 * x,
            "missing-term": lambda x, A: A.T @ (1 - hidden(x, A) ** 2),
        },
    )
