"""Solve the fits of a large `vmap` a few hundred at a time, so that they stay in a CPU's cache."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from matcalc.optimize.control import on_cpu

_CHUNK_ENTRIES = 2**17


def in_chunks(solve: Callable[[Any, Any], Any], arguments: Any, entries: int) -> Any:
    """`solve(arguments, fits)` for a design of so many `entries`. `fits` is the batch's size."""
    once = jax.jit(solve)  # Its trace is kept for the batch.
    batchable = jax.custom_batching.custom_vmap(once)

    @batchable.def_vmap
    def over_batch(size: int, batched: list, arguments: Any, fits: Any) -> tuple[Any, Any]:
        leaves, tree = jax.tree.flatten(arguments)
        axes = [0 if flag else None for flag in jax.tree.leaves(batched[0])]
        together = jax.vmap(lambda *parts: once(jax.tree.unflatten(tree, parts), fits * size), axes)
        chunks = min(size, size * entries // _CHUNK_ENTRIES) if on_cpu() else 1
        if chunks < 4 or any(map(_is_split, leaves)):
            answers = together(*leaves)
        else:
            answers = _by_chunks(together, leaves, axes, size, -(-size // chunks))
        return answers, jax.tree.map(lambda _: True, answers)

    return batchable(arguments, np.float32(1))


def _is_split(array: Any) -> bool:
    return jax.typeof(array).sharding.mesh.size > 1


def _by_chunks(solve: Callable[..., Any], leaves: list, axes: list, size: int, length: int) -> Any:
    # The last chunk slides back to fit, and the answers that it repeats are dropped.
    starts = np.minimum(np.arange(0, size, length), size - length).astype(np.int32)
    repeated = len(starts) * length - size

    def chunk(start: Any) -> Any:
        parts = (
            leaf if axis is None else jax.lax.dynamic_slice_in_dim(leaf, start, length)
            for leaf, axis in zip(leaves, axes, strict=True)
        )
        return solve(*parts)

    def joined(pieces: Any) -> Any:
        whole = pieces[:-1].reshape((len(starts) - 1) * length, *pieces.shape[2:])
        return jnp.concatenate([whole, pieces[-1, repeated:]])

    return jax.tree.map(joined, jax.lax.map(chunk, starts))
