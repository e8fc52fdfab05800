"""The literal meanings of expm, logm and sqrtm, for JAX to differentiate.

They share nothing with the kernels, and use no eigenvectors, so autodiff of them is finite at
equal eigenvalues. Each is a short loop of fixed length: quick to compile, not to run.
"""

from typing import Any

import jax
import jax.numpy as jnp

_MOST_SQUARINGS = 50
_TAYLOR_TERMS = 22  # At norm 1, 1/19! is below rounding. Each derivative needs one term more.
# Far from the root, a Newton step only halves the error. These suffice at a condition of 1e20.
_NEWTON_STEPS = 40
_ROOTS = 7  # Each square root halves the logarithm: 50/2⁷ < 0.4.
_SERIES_TERMS = 40  # (1 − exp(−0.4))⁴⁰ is below rounding.


def _identity(matrix: Any) -> Any:
    return jnp.eye(len(matrix), dtype=matrix.dtype)


def _norm(matrix: Any) -> Any:
    """The 1-norm. It only chooses a scaling or tests convergence, so it needs no derivative."""
    return abs(jax.lax.stop_gradient(matrix)).sum(0).max()


@jax.custom_jvp
def _inverse(matrices: Any) -> Any:
    """With this rule, JAX's higher derivatives compile one factorisation and no solves."""
    return jnp.linalg.inv(matrices)


_inverse.defjvps(lambda change, inverse, _: -inverse @ change @ inverse)


@jax.jit
def expm(matrix: Any) -> Any:
    """Taylor's series at A/2ˢ, squared s times."""
    squarings = jnp.ceil(jnp.log2(jnp.maximum(_norm(matrix), 1)))
    small, identity = matrix / 2**squarings, _identity(matrix)
    result = jax.lax.fori_loop(
        0, _TAYLOR_TERMS, lambda k, y: identity + small @ y / (_TAYLOR_TERMS - k), identity
    )
    result = jax.lax.fori_loop(
        0, _MOST_SQUARINGS, lambda k, y: y @ jnp.where(k < squarings, y, identity), result
    )
    return result * jnp.where(squarings <= _MOST_SQUARINGS, 1.0, jnp.nan)


@jax.jit
def sqrtm(matrix: Any) -> Any:
    """Newton's iteration, coupled with that for the inverse root so that it is stable."""
    scale = _norm(matrix)
    start = jnp.stack([matrix / scale, _identity(matrix)])
    root, inverse = jax.lax.fori_loop(
        0, _NEWTON_STEPS, lambda _, pair: (pair + _inverse(pair)[::-1]) / 2, start
    )
    has_converged = _norm(root @ inverse - start[1]) <= jnp.finfo(matrix.dtype).eps ** (1 / 3)
    return root * (jnp.sqrt(scale) * jnp.where(has_converged, 1.0, jnp.nan))


@jax.jit
def logm(matrix: Any) -> Any:
    """The series of log(I − X), after repeated square roots."""
    scale, identity = _norm(matrix), _identity(matrix)
    x = identity - jax.lax.fori_loop(0, _ROOTS, lambda _, y: sqrtm(y), matrix / scale)
    series = jax.lax.fori_loop(
        0, _SERIES_TERMS, lambda k, y: x @ (identity / (_SERIES_TERMS - k) + y), 0 * x
    )
    has_converged = _norm(jnp.linalg.matrix_power(x, _SERIES_TERMS)) <= jnp.finfo(x.dtype).eps
    return jnp.log(scale) * identity - series * jnp.where(has_converged, 2.0**_ROOTS, jnp.nan)


def powm(matrix: Any, exponent: Any) -> Any:
    return expm(exponent * logm(matrix))
