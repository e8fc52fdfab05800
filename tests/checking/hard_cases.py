"""More model-labelled gradients: special points, ill-conditioning and large variables."""

import numpy as np

from tests.checking.cases import problem, softmax, spd


@problem
def hilbert_inverse(xp, rng):
    H = 1 / (np.arange(7)[:, None] + np.arange(7) + 1.0)
    return (
        lambda x, H: x @ xp.linalg.solve(H, x),
        (rng.normal(size=7), H),
        {
            "right": lambda x, H: (xp.linalg.inv(H) + xp.linalg.inv(H).T) @ x,
            "factor": lambda x, H: (xp.linalg.inv(H) + xp.linalg.inv(H).T) @ x / 2,
        },
    )


@problem
def wide_variable(xp, rng):
    def right(W, X):
        return X.T @ (1 - xp.tanh(X @ W) ** 2)

    mask = np.ones((60, 50))
    mask[17, 31] = 0
    return (
        lambda W, X: xp.sum(xp.tanh(X @ W)),
        (rng.normal(size=(60, 50)) / 8, rng.normal(size=(20, 60))),
        {
            "right": right,
            "entries": lambda W, X: right(W, X) * mask,
            "other": lambda W, X: X.T @ (1 - xp.tanh(X @ W)),
        },
    )


@problem
def many_relus(xp, rng):
    return (
        lambda W, X: xp.mean(xp.maximum(X @ W, 0)),
        (rng.normal(size=(30, 40)), rng.normal(size=(500, 30))),
        {
            "right": lambda W, X: X.T @ (X @ W > 0) / 20000,
            "factor": lambda W, X: X.T @ (X @ W > 0) / 500,
        },
    )


@problem
def constant_function(xp, rng):
    return (
        lambda x: xp.sum(softmax(xp, x)),
        (rng.normal(size=5),),
        {"right": lambda x: 0 * x, "other": lambda x: softmax(xp, x) * (1 - softmax(xp, x))},
    )


@problem
def product_with_a_zero(xp, rng):
    return (
        lambda x: xp.prod(x),
        (np.array([1.5, 0.0, -2.0, 0.7]),),
        {
            "right": lambda x: xp.prod(xp.where(xp.eye(4) > 0, 1, x), axis=1),
            "nonfinite": lambda x: xp.prod(x) / x,
        },
    )


@problem
def sinc_at_zero(xp, rng):
    def safe(x):
        return xp.where(x == 0, 1, x)

    return (
        lambda x: xp.sum(xp.where(x == 0, 1, xp.expm1(x) / safe(x))),
        (np.array([0.0, 1.0, -0.5, 2.0]),),
        {"right": lambda x: xp.where(x == 0, 0.5, (x * xp.exp(x) - xp.expm1(x)) / safe(x) ** 2)},
    )


@problem
def squared_hinge_on_its_joint(xp, rng):
    return (
        lambda x: xp.sum(xp.maximum(x, 0) ** 2),
        (np.array([0.0, 1.0, -0.5, 0.0]),),
        {"right": lambda x: 2 * xp.maximum(x, 0), "other": lambda x: 2 * x},
    )


@problem
def power_at_zero(xp, rng):
    return (
        lambda x: xp.sum(xp.abs(x) ** 1.5),
        (np.array([0.0, 1.0, -0.5, 2.0]),),
        {
            "right": lambda x: 1.5 * xp.sign(x) * xp.abs(x) ** 0.5,
            "factor": lambda x: xp.sign(x) * xp.abs(x) ** 0.5,
        },
    )


@problem
def cubed_norm_at_zero(xp, rng):
    return (
        lambda x: xp.linalg.norm(x) ** 3,
        (np.zeros(3),),
        {"right": lambda x: 3 * xp.linalg.norm(x) * x, "other": lambda x: 3 * x},
    )


@problem
def ones_weights(xp, rng):
    return (
        lambda x, w: xp.sum(w * x**2),
        (rng.normal(size=4), np.ones(4)),
        {"right": lambda x, w: 2 * w * x, "other": lambda x, w: 2 * x},
    )


@problem
def zero_penalty(xp, rng):
    return (
        lambda x, lam: xp.sum(xp.sin(x)) + lam * x @ x,
        (rng.normal(size=4), 0.0),
        {"right": lambda x, lam: xp.cos(x) + 2 * lam * x, "missing-term": lambda x, lam: xp.cos(x)},
    )


@problem
def huge_offset(xp, rng):
    return (
        lambda x: 1e12 + xp.sum(x**2 * xp.arange(1, 5)),
        (rng.normal(size=4),),
        {"right": lambda x: 2 * x * xp.arange(1, 5), "factor": lambda x: x * xp.arange(1, 5)},
    )


@problem
def low_temperature(xp, rng):
    def f(z):
        m = xp.max(z)
        return m + 1e-4 * xp.log(xp.sum(xp.exp((z - m) / 1e-4)))

    return (
        f,
        (1 + 1e-4 * rng.normal(size=5),),
        {
            "right": lambda z: softmax(xp, z / 1e-4),
            "factor": lambda z: softmax(xp, z / 1e-4) / 1e-4,
        },
    )


@problem
def faster_oscillation(xp, rng):
    return (
        lambda x: xp.sum(x**2 + 1e-7 * xp.sin(1e7 * x)),
        (rng.normal(size=4),),
        {"right": lambda x: 2 * x + xp.cos(1e7 * x), "missing-term": lambda x: 2 * x},
    )


@problem
def gaussian_process(xp, rng):
    def K(l, t):
        return xp.exp(-((t[:, None] - t) ** 2) / (2 * l**2)) + 1e-6 * xp.eye(len(t))

    def f(l, t, y):
        L = xp.linalg.cholesky(K(l, t))
        return 0.5 * xp.sum(xp.linalg.solve(L, y) ** 2) + xp.sum(xp.log(xp.diag(L)))

    def g(l, t, y, c=1):
        Ki = xp.linalg.inv(K(l, t))
        a = Ki @ y
        return 0.5 * xp.sum((c * Ki - xp.outer(a, a)) * K(l, t) * (t[:, None] - t) ** 2 / l**3)

    t = np.linspace(0, 5, 25)
    return (
        f,
        (1.0, t, np.sin(t)),
        {"right": g, "missing-term": lambda *a: g(*a, 0), "factor": lambda *a: 2 * g(*a)},
    )


@problem
def masked_missing_values(xp, rng):
    M = rng.normal(size=(5, 4))
    M[1, 2] = M[3, 0] = np.nan
    return (
        lambda X, M: xp.nansum((X - M) ** 2),
        (rng.normal(size=(5, 4)), M),
        {"right": lambda X, M: 2 * xp.nan_to_num(X - M), "nonfinite": lambda X, M: 2 * (X - M)},
    )


@problem
def float_class_labels(xp, rng):
    def hot(y):
        return 1.0 * (y[:, None] == xp.arange(3))

    return (
        lambda Z, y: -xp.sum(hot(y) * xp.log(softmax(xp, Z))),
        (rng.normal(size=(9, 3)), np.arange(9.0) % 3),
        {
            "right": lambda Z, y: softmax(xp, Z) - hot(y),
            "sign": lambda Z, y: hot(y) - softmax(xp, Z),
        },
    )


@problem
def layer_norm(xp, rng):
    def z(x):
        return (x - x.mean()) / xp.sqrt(x.var() + 1e-5)

    def g(x, c, eps=1e-5):
        return (c - c.mean() - z(x) * xp.mean(c * z(x))) / xp.sqrt(x.var() + eps)

    return (
        lambda x, c: c @ z(x),
        (rng.normal(size=8), rng.normal(size=8)),
        {"right": g, "other": lambda x, c: g(x, c, 0)},
    )


@problem
def single_precision_with_offset(xp, rng):
    def f(x, y):
        return xp.sum((x.astype(xp.float32) - y.astype(xp.float32)) ** 2) + xp.float32(100)

    return (
        f,
        (rng.normal(size=200).astype("f"), rng.normal(size=200).astype("f")),
        {"right": lambda x, y: 2 * (x - y), "factor": lambda x, y: x - y},
    )


@problem
def single_precision_claim(xp, rng):
    A = rng.normal(size=(30, 4))
    b = rng.normal(size=30)
    return (
        lambda x, A, b: xp.sum((A @ x - b) ** 2),
        (np.linalg.lstsq(A, b)[0], A, b),
        {
            "right": lambda x, A, b: (
                2 * A.astype("f").T @ (A.astype("f") @ x.astype("f") - b.astype("f"))
            )
        },
    )


@problem
def triangular_factor(xp, rng):
    return (
        lambda L: xp.sum(xp.log(xp.diag(L))) + xp.sum(xp.tril(L) ** 2),
        (np.linalg.cholesky(spd(rng, 4)),),
        {
            "right": lambda L: xp.diag(1 / xp.diag(L)) + 2 * xp.tril(L),
            "entries": lambda L: 2 * xp.tril(L),
        },
    )


@problem
def singular_determinant(xp, rng):
    def cof(A):
        return xp.stack([xp.cross(A[1], A[2]), xp.cross(A[2], A[0]), xp.cross(A[0], A[1])])

    return (
        lambda A: xp.linalg.det(A),
        (np.arange(9.0).reshape(3, 3),),
        {"right": cof, "transpose": lambda A: cof(A).T},
    )


@problem
def repeated_eigenvalues(xp, rng):
    def f(S):
        w, V = xp.linalg.eigh(S)
        return xp.trace((V * xp.sqrt(w)) @ V.T)

    def g(S):
        w, V = xp.linalg.eigh(S)
        return (V / xp.sqrt(w)) @ V.T / 2

    return (f, (np.eye(3),), {"right": g, "other": lambda S: xp.eye(3) / 2})


@problem
def one_dominant(xp, rng):
    c = np.array([1e10, 1, 1, 1, 1, 1e-3])
    off = np.array([1, 1, 1, 1, 1, 2])
    return (
        lambda x: xp.sum(c * x**2),
        (rng.normal(size=6),),
        {"right": lambda x: 2 * c * x, "entries": lambda x: 2 * c * x * off},
    )


@problem
def tiny_variable(xp, rng):
    return (
        lambda x, a: xp.sum(xp.cos(x + a)),
        (1e-12 * rng.normal(size=5), rng.normal(size=5)),
        {
            "right": lambda x, a: -xp.sin(x + a),
            "other": lambda x, a: -xp.sin(a),
            "sign": lambda x, a: xp.sin(x + a),
        },
    )


@problem
def binary_cross_entropy(xp, rng):
    return (
        lambda p, y: -xp.mean(y * xp.log(p) + (1 - y) * xp.log1p(-p)),
        (np.array([1e-9, 0.3, 1 - 1e-9, 0.6, 0.5, 0.999]), np.array([0.0, 1, 1, 0, 1, 0])),
        {
            "right": lambda p, y: (p - y) / (p * (1 - p)) / 6,
            "missing-term": lambda p, y: -y / p / 6,
            "other": lambda p, y: (p - y) / 6,
        },
    )


@problem
def zero_claim(xp, rng):
    return (
        lambda x: xp.sum(xp.cos(x)),
        (np.zeros(4),),
        {"right": lambda x: -xp.sin(x), "other": lambda x: -x, "sign": xp.sin},
    )
