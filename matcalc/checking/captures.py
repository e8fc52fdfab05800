"""Find the arrays that a function closes over, and the scopes in which a check calls it."""

import functools
import gc
import sys
import time
import types
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import jax
import numpy as np

from matcalc.arrays import full_precision

_LIBRARIES = frozenset({"jax", "jaxlib", "matcalc", "numpy", "scipy", *sys.stdlib_module_names})
_MOST_OBJECTS = 20_000


def captured_arrays(*functions: Any) -> list[Any]:
    """The arrays within reach of the functions through closures, globals and attributes."""
    found, pending = [], list(functions)
    seen: dict[int, Any] = {}  # Holding each object keeps its id from being reused.
    while pending and len(seen) < _MOST_OBJECTS:
        value = pending.pop()
        if id(value) in seen:
            continue
        seen[id(value)] = value
        if isinstance(value, np.ndarray | np.floating | jax.Array):
            found.append(value)
        else:
            pending += _referents(value)
    return found


def is_library(module: object) -> bool:
    return str(module).partition(".")[0] in _LIBRARIES


def _referents(value: Any) -> list[Any]:
    match value:
        case dict():
            return list(value.values())
        case list() | tuple():
            return list(value)
        case functools.partial():
            return [value.func, value.args, value.keywords]
        case types.MethodType():
            return [value.__func__, value.__self__]
        case types.FunctionType():
            return _function_referents(value)
        case types.ModuleType() | str() | int() | float() | None:
            return []
        case type():
            return [] if is_library(value.__module__) else [dict(vars(value)), value.__bases__]
    return [getattr(value, "__dict__", None), type(value)]


def _function_referents(function: types.FunctionType) -> list[Any]:
    found = [function.__defaults__, function.__kwdefaults__, function.__dict__]
    for cell in function.__closure__ or ():
        try:
            found.append(cell.cell_contents)
        except ValueError:  # The variable is not assigned yet.
            continue
    if is_library(function.__globals__.get("__name__")):
        return found
    names = set(names_used(function.__code__))
    found += [function.__globals__.get(name) for name in names]
    modules = [m for m in found if isinstance(m, types.ModuleType) and not is_library(m.__name__)]
    return found + [vars(module).get(name) for module in modules for name in names]


def names_used(code: types.CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from names_used(constant)


@contextmanager
def checking_scope(captured: list[Any], *, x64: bool = True) -> Iterator[None]:
    """Run at full precision, and quietly, since many trial points lie outside a domain."""
    try:
        with (
            jax.core.eval_context(),  # Eager, even inside a caller's jit.
            jax.enable_x64(x64),
            full_precision(),
            jax.debug_nans(False),
            jax.debug_infs(False),
            np.errstate(all="ignore"),
            warnings.catch_warnings(action="ignore"),
        ):
            _release(captured)
            yield
    finally:
        _release(captured)


@contextmanager
def time_limit(seconds: float) -> Iterator[None]:
    """Raise TimeoutError within the user's Python code once it has run for this long."""
    deadline, tracer = time.perf_counter() + seconds, sys.gettrace()

    def watch(frame: types.FrameType, event: str, _: object) -> Any:
        if event == "call" and is_library(frame.f_globals.get("__name__")):
            return None
        if time.perf_counter() > deadline:
            raise TimeoutError
        return watch

    sys.settrace(watch)
    try:
        yield
    finally:
        sys.settrace(tracer)


def _release(captured: list[Any]) -> None:
    """Make JAX forget any of these arrays that it holds at another precision than the current.

    While a compiled closure holds a 64-bit NumPy array, every trace gets that array at the
    closure's precision, and then fails or rounds. Clearing the caches costs the caller
    recompilation, so it is the last resort.
    """
    wide = [
        array
        for array in captured
        if type(array) is np.ndarray and array.dtype in (np.float64, np.int64, np.uint64)
    ]
    wanted = [jax.dtypes.canonicalize_dtype(array.dtype) for array in wide]
    for remedy in (gc.collect, jax.clear_caches) if wide else ():
        if [held.dtype for held in jax.eval_shape(lambda: wide)] == wanted:
            return
        remedy()
