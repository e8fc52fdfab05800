"""Tests and intervals from Student's distribution, or without `dof` from the normal one."""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from matcalc.arrays import Array, is_traced, namespace

_STEP = 1e-5  # Of a central difference in float64, whose error is then about 1e-10.


def quantile(level: float, dof: Array | None = None) -> Array:
    """The half-width of an interval, in standard errors."""
    from scipy import special

    tail = (1 - level) / 2
    return -(special.ndtri(tail) if dof is None else _on_host(special.stdtrit, dof, tail))


def p_values(ratios: Array, dof: Array | None = None) -> Array:
    """Two-sided p-values of estimates over their errors."""
    from scipy import special

    lower = -namespace(ratios).abs(ratios)
    if dof is not None:
        return 2 * _on_host(special.stdtr, dof, lower)
    if is_traced(ratios):
        return 2 * jax.scipy.special.ndtr(lower)
    return 2 * special.ndtr(np.asarray(lower, float))


def _on_host(function: Callable[..., Array], dof: Array, x: Array | float) -> Array:
    """One of SciPy's functions of Student's distribution, which JAX lacks."""
    if not is_traced(dof, x):
        return function(np.asarray(dof, float), np.asarray(x, float))
    return _called_back(function, *jnp.broadcast_arrays(*(1.0 * v for v in (dof, x))))


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def _called_back(function: Callable[..., Array], dof: Array, x: Array) -> Array:
    """`function(dof, x)` on the host, from inside a trace.

    The arrays travel as bytes: the callback's thread may lack x64, and would narrow them.
    """
    dtype = x.dtype

    def run(*arguments: Array) -> Array:
        numbers = (np.array(v, order="C").view(dtype).astype(float) for v in arguments)
        return np.asarray(function(*numbers), dtype).view(np.uint8)

    packed = [jax.lax.bitcast_convert_type(v.astype(dtype), np.uint8) for v in (dof, x)]
    result = jax.ShapeDtypeStruct(packed[1].shape, np.uint8)
    answer = jax.pure_callback(run, result, *packed, vmap_method="broadcast_all")
    return jax.lax.bitcast_convert_type(answer, dtype)


@_called_back.defjvp
def _by_differences(function: Callable[..., Array], primals: tuple, tangents: tuple) -> tuple:
    def by_dof(dof: Array, x: Array) -> Array:
        return (function(dof * (1 + _STEP), x) - function(dof * (1 - _STEP), x)) / (2 * _STEP * dof)

    def by_x(dof: Array, x: Array) -> Array:
        step = _STEP * np.where(x == 0, 1, x)
        return (function(dof, x + step) - function(dof, x - step)) / (2 * step)

    slopes = (_called_back(slope, *primals) for slope in (by_dof, by_x))
    change = sum(slope * tangent for slope, tangent in zip(slopes, tangents, strict=True))
    return _called_back(function, *primals), change
