"""Control flow that is Python's on concrete values and XLA's on traced ones.

A solver written with these runs on NumPy arrays with nothing to compile, and unchanged under
`jit` and `vmap`.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from matcalc.arrays import is_jax, is_traced

State = TypeVar("State")


def on_device(*arrays: object) -> bool:
    """`is_jax`, but quick to pass over the NumPy arrays of a small fit."""
    for array in arrays:  # noqa: SIM110 - A generator costs more than the test.
        if type(array) is not np.ndarray and isinstance(array, jax.Array):
            return True
    return False


def on_cpu() -> bool:
    """Whether JAX's default device is the CPU, where NumPy can do a part of the work."""
    chosen = jax.default_device.value
    return (getattr(chosen, "platform", chosen) or jax.default_backend()) == "cpu"


def namespace(*arrays: object) -> Any:
    """`jax.numpy` if any array is JAX's, otherwise `numpy`."""
    return jnp if on_device(*arrays) else np


def each(function: Callable[..., Any], *matrices: Any) -> Any:
    """`function` of each column of the matrices, with the results stacked along a last axis."""
    if matrices[0].shape[-1] == 1:  # XLA multiplies by a vector faster than by one column.
        results = function(*(matrix[..., 0] for matrix in matrices))
        return jax.tree.map(lambda result: result[..., None], results)
    if on_device(*matrices):
        return jax.vmap(function, -1, -1)(*matrices)
    columns = zip(*(np.moveaxis(matrix, -1, 0) for matrix in matrices), strict=True)
    return jax.tree.map(lambda *parts: np.stack(parts, -1), *(function(*c) for c in columns))


def loop(unfinished: Callable[[State], Any], step: Callable[[State], State], state: State) -> State:
    """Apply `step` while `unfinished` holds."""
    while not is_traced(going := unfinished(state)):
        if not going:
            return state
        state = step(state)
    return jax.lax.while_loop(unfinished, step, state)


def when(needed: Any, compute: Callable[[], State], otherwise: State) -> State:
    """`compute()` if `needed`, and `otherwise` if not.

    Under `vmap`, `lax.cond` always runs both branches. This skips `compute` unless some member
    of the batch needs it.
    """
    if not is_traced(needed):
        return compute() if needed else otherwise
    return jax.lax.cond(
        _any_in_batch(needed), lambda: select(needed, compute(), otherwise), lambda: otherwise
    )


@jax.custom_batching.custom_vmap
def _any_in_batch(flag: Any) -> Any:
    return flag


@_any_in_batch.def_vmap
def _over_batch(_size: int, _batched: list[bool], flags: Any) -> tuple[Any, bool]:
    return _any_in_batch(flags.any()), False


def select(condition: Any, chosen: State, otherwise: State) -> State:
    """One of two pytrees of the same structure."""
    if not is_traced(condition):
        return chosen if condition else otherwise
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), chosen, otherwise)


def known_true(flag: Any) -> bool:
    """Whether `flag` is concrete and true. Nothing is known of a traced one."""
    if is_jax(flag):
        return not is_traced(flag) and bool(jax.device_get(flag))
    return bool(flag)


def epsilon(array: Any) -> float:
    """The spacing of the array's floating-point numbers just above 1."""
    return 2.0**-52 if array.dtype.itemsize == 8 else 2.0**-23
