"""Check a model's numeric parameters.

A concrete JAX value counts as a Python one, so it never moves float64 rows to float32.
"""

import math

import jax
import numpy as np

from matcalc.arrays import Array, ArrayLike, as_real, is_jax, is_traced
from matcalc.errors import InputError
from matcalc.optimize.control import known_true


def read_parameter(value: ArrayLike, name: str, ndim: int, wanted: str) -> Array:
    """Finite floats with `ndim` axes, on the host unless they are traced."""
    if isinstance(value, float) and not ndim and math.isfinite(value):
        return np.float64(value)
    array = as_real(value, name)
    if array.ndim != ndim or not array.size:
        raise InputError(f"{name} has shape {array.shape}, and must be {wanted}.")
    if is_traced(array):
        return array * 1.0
    array = np.array(jax.device_get(array) if is_jax(array) else array, float)
    if not np.isfinite(array).all():
        raise InputError(f"{name} is {array}, and must be finite.")
    return array[()]


def read_penalty(alpha: ArrayLike) -> Array | None:
    """A penalty that is not negative; or None if it is known to be zero."""
    value = read_parameter(
        alpha, "alpha", 0, "one number. For several, use ridge_path or lasso_path"
    )
    if known_true(value < 0):
        raise InputError(f"alpha is {value}, and must be finite and not negative.")
    return None if known_true(value == 0) else value


def read_penalties(alphas: ArrayLike | None) -> Array | None:
    """A vector of positive penalties, or None for the default ones."""
    if alphas is None:
        return None
    values = read_parameter(alphas, "alphas", 1, "a vector of penalties")
    if known_true(values.min() <= 0):
        raise InputError(f"alphas holds {values.min()}, and must all be positive.")
    return values
