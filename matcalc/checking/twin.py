"""Rebuild a NumPy function on JAX, so that a diagnosis can read its terms. No verdict uses this."""

import functools
import sys
import types
from importlib import import_module
from typing import Any

import jax.numpy as jnp

from matcalc.checking.captures import is_library, names_used

_MODULES = {
    "numpy": "jax.numpy",
    "numpy.linalg": "jax.numpy.linalg",
    "scipy.special": "jax.scipy.special",
    "scipy.linalg": "jax.scipy.linalg",
    "scipy": "jax.scipy",
    "math": "jax.numpy",
}


def jax_twin(value: Any, made: dict[int, Any] | None = None) -> Any:
    """A copy of a function that finds JAX's routines wherever it names NumPy's or SciPy's."""
    made = {} if made is None else made
    if id(value) in made:
        return made[id(value)]
    if isinstance(value, types.ModuleType):
        return import_module(_MODULES[value.__name__]) if value.__name__ in _MODULES else value
    if isinstance(value, functools.partial):
        return functools.partial(jax_twin(value.func, made), *value.args, **value.keywords)
    if isinstance(value, types.MethodType):
        return types.MethodType(jax_twin(value.__func__, made), value.__self__)
    if isinstance(value, types.FunctionType) and not is_library(value.__globals__.get("__name__")):
        return _copy(value, made)
    if callable(value) and isinstance(name := getattr(value, "__name__", None), str):
        for module, counterpart in _MODULES.items():
            if module in sys.modules and vars(sys.modules[module]).get(name) is value:
                return getattr(import_module(counterpart), name, value)
    return value


def _copy(function: types.FunctionType, made: dict[int, Any]) -> types.FunctionType:
    # As a cast and as a dtype, jnp.float64 does for tracers what float does for numbers.
    scope = {"float": jnp.float64, **function.__globals__}
    cells = tuple(types.CellType() for _ in function.__closure__ or ())
    copy = types.FunctionType(function.__code__, scope, None, function.__defaults__, cells)
    copy.__kwdefaults__, made[id(function)] = function.__kwdefaults__, copy
    for name in set(names_used(function.__code__)) & function.__globals__.keys():
        scope[name] = jax_twin(scope[name], made)
    for cell, original in zip(cells, function.__closure__ or (), strict=True):
        cell.cell_contents = jax_twin(original.cell_contents, made)
    return copy
