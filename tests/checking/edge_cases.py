"""Model-labelled gradients at the limits of floating point, of a domain or of smoothness."""

import numpy as np

from tests.checking.cases import problem


@problem
def square_roots_of_weights(xp, rng):
    return (
        lambda x, c: xp.sum(c * x**2),
        (rng.normal(size=30), rng.uniform(0, 1, 30)),
        {"right": lambda x, c: 2 * xp.sqrt(c) ** 2 * x},
    )


@problem
def logarithm_of_a_magnitude(xp, rng):
    return (
        lambda x: xp.sum(x * xp.log(xp.abs(x))),
        (rng.uniform(0.01, 2, 20),),
        {
            "right": lambda x: xp.log(xp.abs(x)) + 1,
            "sign": lambda x: -xp.log(x) - 1,
            "nonfinite": lambda x: xp.log(x) + 1,
        },
    )


@problem
def single_precision_at_the_minimum(xp, rng):
    F = xp.float32
    A = rng.normal(size=(30, 4)).astype("f")
    b = rng.normal(size=30).astype("f")

    def r(x, A, b):
        return A.astype(F) @ x.astype(F) - b.astype(F)

    return (
        lambda *a: xp.sum(r(*a) ** 2),
        (np.linalg.lstsq(A, b)[0], A, b),
        {
            "right": lambda x, A, b: 2 * A.astype(F).T @ r(x, A, b),
            "factor": lambda x, A, b: A.astype(F).T @ r(x, A, b),
        },
    )


@problem
def nearly_singular_covariance(xp, rng):
    Q = np.linalg.qr(rng.normal(size=(6, 6)))[0]
    S = (Q * np.geomspace(1, 1e-8, 6)) @ Q.T
    return (
        lambda S: 2 * xp.log(xp.diag(xp.linalg.cholesky(S))).sum(),
        ((S + S.T) / 2,),
        {
            "right": xp.linalg.inv,
            "other": lambda S: 2 * xp.linalg.inv(S) - xp.diag(xp.diag(xp.linalg.inv(S))),
        },
    )


@problem
def kinks_within_rounding(xp, rng):
    y = rng.normal(size=6)
    return (
        lambda x, y: xp.sum(xp.abs(x - y)),
        (y + np.array([1e-10, -1e-11, 1, 1e-9, -1, 1e-12]), y),
        {"right": lambda x, y: xp.sign(x - y), "factor": lambda x, y: xp.sign(x - y) / 6},
    )


@problem
def kinks_under_an_offset(xp, rng):
    return (
        lambda x: 1e6 + xp.sum(xp.abs(x - 1)),
        (1 + np.array([1e-8, -1e-7, 1, 0.5, -0.7]),),
        {"right": lambda x: xp.sign(x - 1), "sign": lambda x: xp.sign(1 - x)},
    )


@problem
def group_norm_near_zero(xp, rng):
    W = rng.normal(size=(5, 3))
    W[2] *= 1e-9

    def n(W):
        return xp.sqrt(xp.sum(W * W, axis=1, keepdims=True))

    return (
        lambda W, T: xp.sum(n(W)) + xp.sum(W * T),
        (W, rng.normal(size=(5, 3))),
        {"right": lambda W, T: W / n(W) + T, "other": lambda W, T: W / xp.linalg.norm(W) + T},
    )


@problem
def near_a_jump(xp, rng):
    return (
        lambda x: xp.sum(xp.floor(x) * x),
        (np.array([1 + 1e-7, 2 - 1e-7, 0.5, 3.3]),),
        {"right": xp.floor, "other": lambda x: xp.floor(x) + x},
    )


@problem
def mixed_units_at_zero(xp, rng):
    u = np.geomspace(1e-6, 1e6, 5)
    return (
        lambda x: xp.sum(xp.sin(x / u + 1)),
        (np.zeros(5),),
        {"right": lambda x: xp.cos(x / u + 1) / u, "other": lambda x: np.cos(1) / u + 0 * x},
    )


@problem
def polynomial_fit_at_the_minimum(xp, rng):
    t = np.linspace(0, 10, 30)
    V = np.vander(t, 9)
    y = np.sin(t)
    return (
        lambda w, V, y: xp.sum((V @ w - y) ** 2),
        (np.linalg.lstsq(V, y)[0], V, y),
        {
            "right": lambda w, V, y: 2 * (V.T @ V @ w - V.T @ y),
            "factor": lambda w, V, y: V.T @ (V @ w - y),
        },
    )


@problem
def absorbed_by_one(xp, rng):
    return (
        lambda x: xp.sum(xp.log(1 + x * x)),
        (1e-9 * rng.normal(size=4),),
        {"right": lambda x: 2 * x / (1 + x * x), "factor": lambda x: x / (1 + x * x)},
    )


@problem
def catastrophic_cancellation(xp, rng):
    return (
        lambda x: xp.sum((1 - xp.cos(x)) / x**2),
        (1e-4 * rng.uniform(1, 2, 4),),
        {"right": lambda x: xp.sin(x) / x**2 - 2 * (1 - xp.cos(x)) / x**3},
    )


@problem
def saturated_tanh(xp, rng):
    return (
        lambda x: xp.sum(xp.tanh(x)),
        (25 + rng.normal(size=4),),
        {
            "right": lambda x: 1 / xp.cosh(x) ** 2,
            "right b": lambda x: 1 - xp.tanh(x) ** 2,
            "sign": lambda x: -1 / xp.cosh(x) ** 2,
        },
    )


@problem
def flat_at_the_example(xp, rng):
    return (
        lambda x: xp.sum(xp.maximum(x - 1, 0) ** 2),
        (rng.uniform(0.3, 0.9, 20),),
        {"right": lambda x: 2 * xp.maximum(x - 1, 0), "factor": lambda x: xp.maximum(x - 1, 0)},
    )
