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


def namespace(*arrays: object) -> Any:
    """`jax.numpy` if any array is JAX's, otherwise `numpy`."""
    return jnp if is_jax(*arrays) else np


def loop(unfinished: Callable[[State], Any], step: Callable[[State], State], state: State) -> State:
    """Apply `step` while `unfinished` holds."""
    while not is_traced(going := unfinished(state)):
        if not going:
            return state
        state = step(state)
    return jax.lax.while_loop(unfinished, step, state)


def when(needed: Any, compute: Callable[[], State], otherwise: State) -> State:
    """`compute()` if `needed`, and `otherwise` if not.

    Under `vmap`, `lax.cond` always runs both branches. A loop of at most one turn is skipped
    unless some member of the batch needs it.
    """
    if not is_traced(needed):
        return compute() if needed else otherwise

    def run(state: tuple[Any, State]) -> tuple[Any, State]:
        return jnp.zeros_like(state[0]), compute()

    return jax.lax.while_loop(lambda state: state[0], run, (needed, otherwise))[1]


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
