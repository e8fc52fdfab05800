"""Solve the fits of a large `vmap` a few hundred at a time, so that they stay in a CPU's cache."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from matcalc.arrays import Array, on_cpu
from matcalc.regression.drivers.rows import SMALL

_CHUNK_ENTRIES = 2**17
_FEWEST_CHUNKS = 4  # Fewer do not repay their loop.


def in_chunks(solve: Callable[[tuple, int], Any], arguments: tuple, entries: int) -> Any:
    """`solve(arguments, batch_size)`, with a `vmap` rule that runs large batches in chunks.

    `entries` is the size of one design.
    """
    once = jax.jit(lambda arguments: solve(arguments, 1))  # Its trace is kept for the batch.
    batchable = jax.custom_batching.custom_vmap(once)

    @batchable.def_vmap
    def over_batch(size: int, batched: list, arguments: tuple) -> tuple[Any, Any]:
        leaves, tree = jax.tree.flatten(arguments)
        axes = [0 if flag else None for flag in jax.tree.leaves(batched[0])]

        def one(*parts: Array) -> Any:
            member = jax.tree.unflatten(tree, parts)
            # Trace again with the batch's size if the problem then no longer counts as small.
            return solve(member, size) if entries <= SMALL < size * entries else once(member)

        chunks = min(size, size * entries // _CHUNK_ENTRIES) if on_cpu() else 1
        if chunks < _FEWEST_CHUNKS or any(map(_is_split, leaves)):
            answers = jax.vmap(one, axes)(*leaves)
        else:
            answers = _by_chunks(jax.vmap(one, axes), leaves, axes, size, -(-size // chunks))
        return answers, jax.tree.map(lambda _: True, answers)

    return batchable(arguments)


def _is_split(array: Array) -> bool:
    return jax.typeof(array).sharding.mesh.size > 1


def _by_chunks(solve: Callable[..., Any], leaves: list, axes: list, size: int, length: int) -> Any:
    # The last chunk slides back to fit, and the answers that it repeats are dropped.
    starts = np.minimum(np.arange(0, size, length), size - length).astype(np.int32)
    repeated = len(starts) * length - size

    def chunk(start: Array) -> Any:
        parts = (
            leaf if axis is None else jax.lax.dynamic_slice_in_dim(leaf, start, length)
            for leaf, axis in zip(leaves, axes, strict=True)
        )
        return solve(*parts)

    def joined(pieces: Array) -> Array:
        whole = pieces[:-1].reshape((len(starts) - 1) * length, *pieces.shape[2:])
        return jnp.concatenate([whole, pieces[-1, repeated:]])

    return jax.tree.map(joined, jax.lax.map(chunk, starts))
