"""Control flow that is Python's on concrete values and XLA's on traced ones.

A solver written with these runs on NumPy arrays with nothing to compile, and unchanged under
`jit`, `vmap` and `shard_map`.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from matcalc.arrays import Array, is_jax, is_traced

State = TypeVar("State")
Flag: TypeAlias = Array | np.bool_


def map_arrays(function: Callable[..., Array], *trees: Any) -> Any:
    """`jax.tree.map` for arrays in nested tuples, which takes a fraction of its time."""
    if not isinstance(trees[0], tuple):
        return None if trees[0] is None else function(*trees)
    parts = map(partial(map_arrays, function), *trees)
    return tuple.__new__(type(trees[0]), parts)


def each(function: Callable[..., State], *matrices: Array) -> State:
    """`function` of each column of the matrices, with the results stacked along a last axis."""
    if matrices[0].shape[-1] == 1:  # XLA multiplies by a vector faster than by one column.
        results = function(*[matrix[..., 0] for matrix in matrices])
        return map_arrays(lambda result: result[..., None], results)
    if is_jax(*matrices):
        return jax.vmap(function, -1, -1)(*matrices)
    columns = zip(*(np.moveaxis(np.asarray(matrix), -1, 0) for matrix in matrices), strict=True)
    return map_arrays(lambda *parts: np.stack(parts, -1), *(function(*c) for c in columns))


def loop(
    unfinished: Callable[[State], Flag], step: Callable[[State], State], state: State
) -> State:
    """Apply `step` while `unfinished` holds."""
    while not is_traced(going := unfinished(state)):
        if not going:
            return state
        state = step(state)
    state = varying_alike(state, going)
    return jax.lax.while_loop(unfinished, lambda last: varying_alike(step(last), last), state)


def scan(step: Callable[[Array, Array], tuple[Array, Any]], state: Array, items: Array) -> Any:
    """The stacked outputs of `step(state, item)`, which also returns the next state."""
    if is_jax(items, state):
        return jax.lax.scan(step, varying_alike(state, items), items)[1]
    outputs = []
    for item in items:
        state, output = step(state, item)
        outputs.append(output)
    return map_arrays(lambda *parts: np.array(parts), *outputs)


def when(needed: Flag, compute: Callable[[], State], otherwise: State) -> State:
    """`compute()` if `needed`, and `otherwise` if not.

    Under `vmap`, `lax.cond` always runs both branches. This skips `compute` unless some member
    of the batch needs it.
    """
    if type(needed) is np.bool_ or not is_traced(needed):
        return compute() if needed else otherwise
    otherwise = varying_alike(otherwise, needed)
    return jax.lax.cond(
        _any_in_batch(needed),
        lambda: select(_in_this_member(needed), compute(), otherwise),
        lambda: otherwise,
    )


def varying_alike(tree: State, *others: object) -> State:
    """Inside a caller's `shard_map`, mark all arrays as differing between shards if any one does.

    JAX wants the two sides of a loop or a branch marked alike, and a constant starts unmarked.
    """
    if not jax.sharding.get_abstract_mesh().manual_axes:
        return tree
    axes = frozenset().union(*map(_varying_axes, jax.tree.leaves((tree, others))))

    def marked(leaf: Array) -> Array:
        missing = axes - _varying_axes(leaf)
        return jax.lax.pcast(leaf, tuple(missing), to="varying") if missing else leaf

    return jax.tree.map(marked, tree)


def _varying_axes(array: Array) -> frozenset[str]:
    return jax.typeof(array).manual_axis_type.varying


@jax.custom_batching.custom_vmap
def _any_in_batch(flag: Array) -> Array:
    return flag


@_any_in_batch.def_vmap
def _over_batch(_size: int, _batched: list[bool], flags: Array) -> tuple[Array, bool]:
    return _any_in_batch(flags.any()), False


@jax.custom_batching.custom_vmap
def _in_this_member(flag: Array) -> Array:
    """`flag` inside the branch that it guards: a constant True, unless there is a batch."""
    return jnp.ones_like(flag)


_in_this_member.def_vmap(lambda _size, _batched, flags: (flags, True))


def select(condition: Flag, chosen: State, otherwise: State) -> State:
    """One of two pytrees of the same structure."""
    if not is_traced(condition):
        return chosen if condition else otherwise
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), chosen, otherwise)


def known_true(flag: Flag | bool) -> bool:
    """Whether `flag` is concrete and true. Nothing is known of a traced one."""
    if type(flag) is not np.bool_ and is_jax(flag):
        return not is_traced(flag) and bool(jax.device_get(flag))
    return bool(flag)


def known_false(flag: Flag | bool) -> bool:
    """Whether `flag` is concrete and false."""
    return not flag if type(flag) is np.bool_ else not is_traced(flag) and not known_true(flag)
