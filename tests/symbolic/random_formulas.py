"""Random well-shaped formulas, each built beside a NumPy-style JAX function that means the same.

The function is written here from the definitions, so it shares nothing with matcalc.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

import matcalc as mc

SIZES = {"m": 2, "n": 3}
SYMBOLS = {
    "s": mc.scalar("s"),
    "t": mc.scalar("t"),
    "x": mc.vector("x", "n"),
    "z": mc.vector("z", "n"),
    "y": mc.vector("y", "m"),
    "A": mc.matrix("A", "n", "n"),
    "B": mc.matrix("B", "m", "m"),
    "X": mc.matrix("X", "m", "n"),
    "W": mc.matrix("W", "n", "m"),
    "S": mc.symmetric("S", "n"),
    "P": mc.spd("P", "n"),
}
SMOOTH = {
    "sin": jnp.sin,
    "cos": jnp.cos,
    "tanh": jnp.tanh,
    "arctan": jnp.arctan,
    "gelu": lambda v: v * jax.scipy.special.ndtr(v),
    "sigmoid": lambda v: 1 / (1 + jnp.exp(-v)),
    "softplus": lambda v: jnp.log1p(jnp.exp(v)),
}
KINKED = {"abs": jnp.abs, "sign": jnp.sign, "relu": lambda v: jnp.where(v > 0, v, 0.0)}


class Pair(NamedTuple):
    formula: mc.Formula
    function: Callable


def both(symbolic, numeric, *pairs):
    formula = symbolic(*(pair.formula for pair in pairs))
    return Pair(formula, lambda values: numeric(*(pair.function(values) for pair in pairs)))


def same(operation, *pairs):
    return both(operation, operation, *pairs)


def named(name, numeric, *pairs, **axis):
    return both(lambda *a: getattr(mc, name)(*a, **axis), lambda *a: numeric(*a, **axis), *pairs)


def draw_values(seed):
    rng = np.random.default_rng(seed)
    values = {
        name: 0.6 * rng.normal(size=[SIZES[size] for size in symbol.shape])
        for name, symbol in SYMBOLS.items()
    }
    values["S"] = values["S"] + values["S"].T
    values["P"] = values["P"] @ values["P"].T + np.eye(3)
    return {name: np.asarray(value) for name, value in values.items()}


class Builder:
    """Builds formulas from the choices of a `random.Random`, and often reuses a part."""

    def __init__(self, random):
        self.random = random
        self.built = {}

    def of(self, shape, depth):
        earlier = self.built.setdefault(shape, [])
        if earlier and self.random.random() < 0.2:
            return self.random.choice(earlier)
        if depth <= 0:
            return self.leaf(shape)
        options = self.any_shape(shape, depth - 1) + 2 * self.by_rank(shape, depth - 1)
        earlier.append(self.random.choice(options)())
        return earlier[-1]

    def leaf(self, shape):
        lengths = [SIZES[size] for size in shape]
        if self.random.random() < 0.1:
            if not shape:
                return Pair(mc.size("n"), lambda values: jnp.asarray(3.0))
            if shape == shape[:1] * 2 and self.random.random() < 0.7:
                return Pair(mc.eye(shape[0]), lambda values: jnp.eye(lengths[0]))
            return Pair(mc.ones(*shape), lambda values: jnp.ones(lengths))
        name = self.random.choice([name for name in SYMBOLS if SYMBOLS[name].shape == shape])
        return Pair(SYMBOLS[name], lambda values: values[name])

    def size(self):
        return self.random.choice("mn")

    def array(self, depth):
        return self.of(self.random.choice([(self.size(),), (self.size(), self.size())]), depth)

    def positive(self, shape, depth):
        inner = self.of(shape, depth)
        return self.random.choice(
            [
                lambda: same(lambda a: a**2 + 0.5, inner),
                lambda: named("exp", jnp.exp, inner),
                lambda: same(lambda a: 1 + a, named("exp", jnp.exp, inner)),
                lambda: named("sigmoid", SMOOTH["sigmoid"], inner),
                lambda: both(lambda a: 1 - mc.sigmoid(a), lambda a: SMOOTH["sigmoid"](-a), inner),
            ]
        )()

    def invertible(self, size, depth):
        square = self.of((size, size), depth)
        if self.random.random() < 0.3:
            return self.leaf((size, size))
        return both(lambda a: a + 4 * mc.eye(size), lambda a: a + 4 * jnp.eye(len(a)), square)

    def off_kink(self, shape, depth):
        return same(lambda a: a - 0.123, self.of(shape, depth))

    def any_shape(self, shape, depth):
        def of():
            return self.of(shape, depth)

        def positive():
            return self.positive(shape, depth)

        smooth, kinked = self.random.choice(list(SMOOTH)), self.random.choice(list(KINKED))
        exponent = self.random.choice([-2, -1, -0.5, 0.5, 1.5])
        scale = self.random.choice([-1, 2, 0.5, -3, 0.3])
        return [
            lambda: same(lambda a, b: a + b, of(), of()),
            lambda: same(lambda a, b: a - b, of(), of()),
            lambda: same(lambda a, b: a - b, self.of((), depth), of()),
            lambda: same(lambda a, b: a * b, of(), of()),
            lambda: same(lambda a, b: a * b, self.of((), depth), of()),
            lambda: same(lambda a, b: a / b, of(), positive()),
            lambda: same(lambda a, b: a / b, of(), self.positive((), depth)),
            lambda: same(lambda a: scale * a, of()),
            lambda: same(lambda a: a**2, of()),
            lambda: same(lambda a: a**3, of()),
            lambda: same(lambda a: a**exponent, positive()),
            lambda: same(
                lambda a, b: a**b, positive(), self.of(self.random.choice([(), shape]), 0)
            ),
            lambda: named("log", jnp.log, positive()),
            lambda: named("sqrt", jnp.sqrt, positive()),
            lambda: both(
                lambda a: mc.log(1 - mc.minimum(a, 1) + 1e-9),
                lambda a: jnp.log(jax.lax.optimization_barrier(1 - jnp.minimum(a, 1)) + 1e-9),
                self.off_kink(shape, depth),
            ),
            lambda: named("log1p", jnp.log1p, same(lambda a: a**2, of())),
            lambda: named("maximum", jnp.maximum, of(), self.off_kink((), depth)),
            lambda: both(
                lambda c, a, b: mc.where(mc.greater(c, 0), a, b),
                lambda c, a, b: jnp.where(c > 0, a, b),
                self.off_kink(shape, 0),
                of(),
                of(),
            ),
            lambda: named(smooth, SMOOTH[smooth], of()),
            lambda: named(kinked, KINKED[kinked], self.off_kink(shape, depth)),
        ]

    def by_rank(self, shape, depth):
        return (self.scalars, self.vectors, self.matrices)[len(shape)](*shape, depth)

    def scalars(self, depth):
        k, of = self.size(), self.of
        return [
            lambda: same(lambda a, b: a.T @ b, of((k,), depth), of((k,), depth)),
            lambda: named("tr", jnp.trace, of((k, k), depth)),
            lambda: named("det", jnp.linalg.det, self.invertible(k, depth)),
            lambda: named("logdet", lambda a: jnp.linalg.slogdet(a)[1], self.invertible(k, depth)),
            lambda: named("sum", jnp.sum, self.array(depth)),
            lambda: named("mean", jnp.mean, self.array(depth)),
            lambda: named("norm", jnp.linalg.norm, self.off_kink((k,), depth)),
            lambda: named("norm", jnp.linalg.norm, self.off_kink((k, self.size()), depth)),
            lambda: named("norm1", lambda a: jnp.abs(a).sum(), self.off_kink((k,), depth)),
            lambda: named("logsumexp", jax.nn.logsumexp, self.array(depth)),
            lambda: both(lambda a: mc.log(mc.sum(mc.exp(a))), jax.nn.logsumexp, self.array(depth)),
            lambda: self.through_kron(depth),
            lambda: named("prod", jnp.prod, self.array(depth)),
            lambda: named("max", jnp.max, self.of((k,), 0)),
            lambda: same(lambda a: a[1] * a[-1], of((k,), depth)),
            lambda: same(lambda a: a[0, -1], of((k, self.size()), depth)),
            lambda: same(lambda a, b: a[1:] @ b[:-1], of((k,), depth), of((k,), depth)),
            lambda: self.through_blocks(depth),
        ]

    def through_blocks(self, depth):
        p, q = self.size(), self.size()
        blocks = [self.of(shape, depth - 1) for shape in ((p, p), (p, q), (q, p), (q, q))]
        whole = both(
            lambda a, b, c, d: mc.block([[a, b], [c, d]]),
            lambda a, b, c, d: jnp.block([[a, b], [c, d]]),
            *blocks,
        )
        halves = self.of((p,), depth), self.of((q,), 0)
        long = both(lambda a, b: mc.block([[a], [b]]), lambda *v: jnp.concatenate(v), *halves)
        return same(lambda v, m: v.T @ m @ v, long, whole)

    def through_kron(self, depth):
        p, q, r, s = (self.size() for _ in range(4))

        def vec(a):
            return named("vec", lambda m: m.T.reshape(-1), a)

        left = vec(self.of((r, p), depth))
        if self.random.random() < 0.3:
            right = named("kron", jnp.kron, self.of((p,), 0), self.of((r,), depth))
            return same(lambda a, b: a @ b, left, named("sin", jnp.sin, right))
        product = named("kron", jnp.kron, self.of((p, q), depth), self.of((r, s), 0))
        return same(lambda a, b, c: a.T @ b @ c, left, product, vec(self.of((s, q), 0)))

    def vectors(self, n, depth):
        k, of = self.size(), self.of
        reduction = self.random.choice(["sum", "mean", "logsumexp"])
        along = getattr(jax.nn if reduction == "logsumexp" else jnp, reduction)
        return [
            lambda: same(lambda a, b: a @ b, of((n, k), depth), of((k,), depth)),
            lambda: same(lambda a, b: a @ b, of((k,), depth), of((k, n), depth)),
            lambda: named("solve", jnp.linalg.solve, self.invertible(n, depth), of((n,), depth)),
            lambda: named("diag", jnp.diag, of((n, n), depth)),
            lambda: named("softmax", jax.nn.softmax, of((n,), depth)),
            lambda: both(lambda a: mc.exp(a) / mc.sum(mc.exp(a)), jax.nn.softmax, of((n,), depth)),
            lambda: named("cumsum", jnp.cumsum, of((n,), depth)),
            lambda: named("flip", jnp.flip, of((n,), depth)),
            lambda: named("prod", jnp.prod, of((k, n), depth), axis=0),
            lambda: same(lambda a: a[:, 1], of((n, k), depth)),
            lambda: named(reduction, along, of((k, n), depth), axis=0),
            lambda: named(reduction, along, of((n, k), depth), axis=1),
        ]

    def matrices(self, m, n, depth):
        k, of = self.size(), self.of
        options = [
            lambda: same(lambda a, b: a @ b, of((m, k), depth), of((k, n), depth)),
            lambda: same(lambda a, b: a @ b, of((m, k), depth), of((k, n), depth)),
            lambda: same(lambda a: a.T, of((n, m), depth)),
            lambda: same(lambda a, b: a + b.T, of((m, n), depth), of((n,), depth)),
            lambda: same(lambda a, b: b.T * a, of((m, n), depth), of((n,), depth)),
            lambda: named("tril", jnp.tril, of((m, n), depth)),
            lambda: named("cumsum", jnp.cumsum, of((m, n), depth), axis=int(k == "n")),
            lambda: named("outer", jnp.outer, of((m,), depth), of((n,), depth)),
            lambda: named("solve", jnp.linalg.solve, self.invertible(m, depth), of((m, n), depth)),
            lambda: named("softmax", jax.nn.softmax, of((m, n), depth), axis=int(k == "n")),
        ]
        if m == n:
            options += [
                lambda: named("inv", jnp.linalg.inv, self.invertible(n, depth)),
                lambda: named("diag", jnp.diag, of((n,), depth)),
                lambda: both(lambda a: mc.matrix_power(a, 2), lambda a: a @ a, of((n, n), depth)),
            ]
        return options
