"""Seeded random JAX programs. Their sizes are small, and often 1 or equal by chance."""

import jax
import jax.numpy as jnp
import jax.scipy as jsp
import numpy as np
from jax import lax
from jax.numpy import linalg as la


@jax.custom_jvp
def surrogate(x):
    return jnp.round(x)


surrogate.defjvps(lambda dx, _, x: dx * jnp.cos(x))


@jax.custom_vjp
def reversed_gradient(x):
    return x


reversed_gradient.defvjp(lambda x: (x, None), lambda _, g: (-2 * g,))


def _axis(r, x):
    return int(r.integers(-x.ndim, x.ndim))


def _matrix(x):
    return x.reshape(x.shape[0], -1) if x.ndim else x.reshape(1, 1)


def _definite(x):
    m = _matrix(jnp.tanh(x))
    return m @ m.T + jnp.diag(1.0 + jnp.arange(len(m)))


def _square(x):
    m = _matrix(jnp.tanh(x))
    return m @ jnp.cos(m).T / m.shape[1] + (len(m) + 1) * jnp.eye(len(m))


def _sliced(r, x):
    def item(n):
        start = int(r.integers(n))
        options = [start, -1, slice(None), slice(start, None), slice(None, None, 2)]
        return [*options, slice(None, None, -1)][r.integers(6)]

    return x[tuple(map(item, x.shape))]


def _recomposed(x):
    values, vectors = la.eigh(_definite(x))
    return (vectors * jnp.log(values)) @ vectors.T


def _triangular(r, x):
    a, b = _square(x), _matrix(x)
    left, lower, turned, unit = map(bool, r.integers(2, size=4))
    return lax.linalg.triangular_solve(
        a, b if left else b.T, left_side=left, lower=lower, transpose_a=turned, unit_diagonal=unit
    )


def _reduced(function):
    return lambda r, x: function(
        x, axis=[None, _axis(r, x)][r.integers(2)], keepdims=bool(r.integers(2))
    )


ON_ENTRIES = [
    *(jnp.sin, jnp.tanh, jnp.abs, jnp.square, jnp.negative, jnp.arctan, jnp.sign, jnp.floor),
    *(jax.nn.relu, jax.nn.sigmoid, jax.nn.softplus, jax.nn.gelu, jax.nn.elu, jax.nn.log_sigmoid),
    *(jsp.special.erf, jsp.special.i0e, lax.stop_gradient, surrogate, reversed_gradient),
    lambda x: jnp.exp(jnp.cos(x)),
    lambda x: jnp.log(1 + x * x),
    lambda x: lax.rsqrt(2 + x**2),
    lambda x: (1.5 + jnp.sin(x)) ** -1.3,
    lambda x: jnp.clip(x, -0.5, 1),
    lambda x: x / max(x.size, 2),
    lambda x: x * ((x > 0) & ~(x > 1)),
    lambda x: jnp.where(x < 0, -jnp.inf, x).clip(-1),
    lambda x: x * x.astype(jnp.int32),
    lambda x: x * x.astype(bool),
    lambda x: jnp.exp(1j * x).real,
    lambda x: jsp.special.xlogy(x, 1 + x**2),
    jnp.ones_like,
    jax.checkpoint(jnp.sin),
]
ON_ARRAYS = [
    *map(_reduced, (jnp.sum, jnp.mean, jnp.max, jnp.min, jnp.var, jax.nn.logsumexp)),
    _reduced(lambda x, **options: jnp.prod(jnp.tanh(x), **options)),
    _reduced(lambda x, **options: la.norm(2 + jnp.sin(x), **options)),
    _sliced,
    _sliced,
    _triangular,
    lambda r, x: jax.nn.softmax(x, _axis(r, x)),
    lambda r, x: jax.nn.log_softmax(x, _axis(r, x)),
    lambda r, x: jnp.cumsum(x, _axis(r, x)),
    lambda r, x: jnp.sort(x, _axis(r, x)),
    lambda r, x: jnp.roll(x, 1, _axis(r, x)),
    lambda r, x: x.transpose(r.permutation(x.ndim)),
    lambda r, x: jnp.expand_dims(x, _axis(r, x)),
    lambda r, x: x.reshape(r.permutation(x.shape)),
    lambda r, x: x.ravel(),
    lambda r, x: jnp.broadcast_to(x, (2, *x.shape)),
    lambda r, x: jnp.concatenate([x, jnp.cos(x)], _axis(r, x)),
    lambda r, x: jnp.stack([x, jnp.zeros_like(x), x * x], _axis(r, x)),
    lambda r, x: sum(jnp.unstack(x, axis=_axis(r, x))),
    lambda r, x: jnp.array_split(x, min(2, len(x)))[-1],
    lambda r, x: x.at[0].multiply(2.0),
    lambda r, x: x.ravel()[jnp.argmax(jnp.round(x, 6))] * x,
    lambda r, x: jnp.any(x > 0, _axis(r, x), keepdims=True) * x,
    lambda r, x: jax.vmap(lambda row: jnp.sum(row**2) * row)(x),
    lambda r, x: sum(map(jnp.sum, lax.scan(lambda c, y: (jnp.sin(c + y), c * y), x[0], x))),
    lambda r, x: jnp.tril(_matrix(x), int(r.integers(-1, 2))),
    lambda r, x: jnp.triu(_matrix(x), int(r.integers(-1, 2))),
    lambda r, x: jnp.trace(_square(x), int(r.integers(-1, 2))),
    lambda r, x: jnp.trace(_matrix(x)),
    lambda r, x: jnp.diag(_matrix(x)[:, 0], int(r.integers(2))),
    lambda r, x: jnp.diag(_square(x)),
    lambda r, x: la.inv(_square(x)),
    lambda r, x: la.det(_square(x) / len(x)),
    lambda r, x: jnp.multiply(*la.slogdet(-_square(x))),
    lambda r, x: la.solve(_square(x), _matrix(x)),
    lambda r, x: la.cholesky(_square(x)),
    lambda r, x: jsp.linalg.cholesky(_square(x)),
    lambda r, x: jsp.linalg.cho_solve(jsp.linalg.cho_factor(_definite(x)), _matrix(x)[:, 0]),
    lambda r, x: jnp.log(jnp.diag(la.cholesky(_square(x)))).sum(),
    lambda r, x: la.eigvalsh(_definite(x)),
    lambda r, x: la.svd(_definite(x), compute_uv=False),
    lambda r, x: _recomposed(x),
]
ON_PAIRS = [
    *(jnp.add, jnp.subtract, jnp.multiply, jnp.maximum, jnp.minimum, jnp.logaddexp, jnp.vdot),
    *(jnp.matmul, jnp.matmul, jnp.dot, jnp.inner, jnp.outer, jnp.kron),
    lambda x, y: x / (2 + jnp.sin(y)),
    lambda x, y: jnp.where(x > 0.25, x, y),
    lambda x, y: (2 + jnp.cos(x)) ** jnp.sin(y),
    lambda x, y: jnp.tensordot(x, y, ((0,), (0,))),
    lambda x, y: jnp.einsum("i...,i...->i", x, y),
    lambda x, y: x[..., None] - y,
]
MOST_ENTRIES = 200


def random_program(seed, length=7):
    """A scalar function of three arrays, and such arrays."""
    rng = np.random.default_rng(seed)
    sizes = rng.integers(1, 5, size=2)
    args = [jnp.asarray(rng.normal(size=rng.choice(sizes, rng.integers(4)))) for _ in range(3)]
    steps, types = [], list(args)

    def result(step, values):
        operation, operands, own_seed = step
        first = [np.random.default_rng(own_seed)] * (operation in ON_ARRAYS)
        return operation(*first, *(values[k] for k in operands))

    while len(steps) < length:
        group = (ON_ENTRIES, ON_ARRAYS, ON_ARRAYS, ON_PAIRS, ON_PAIRS)[rng.integers(5)]
        operands = [max(rng.integers(len(types), size=2)), rng.integers(len(types))]
        step = (
            group[rng.integers(len(group))],
            operands[: 1 + (group is ON_PAIRS)],
            len(steps) + seed,
        )
        try:
            found = jax.eval_shape(lambda values, step=step: result(step, values), types)
        except (TypeError, ValueError, IndexError):  # The operation does not take these shapes.
            continue
        if 0 < found.size <= MOST_ENTRIES and found.ndim <= 4 and found.dtype == args[0].dtype:
            steps.append(step)
            types.append(found)

    def f(x, y, z):
        values = [x, y, z]
        for step in steps:
            values.append(result(step, values))
        weights = [np.cos(np.arange(v.size)).reshape(v.shape) for v in values]
        return sum(jnp.sum(jnp.sin(v) * w) for v, w in zip(values[3:], weights[3:], strict=True))

    return f, args
