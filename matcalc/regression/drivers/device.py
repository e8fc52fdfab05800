"""Rows on a device, or sharded over several: the whole fit is one traced program."""

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import AxisType, NamedSharding, PartitionSpec

from matcalc.arrays import Array, full_precision, is_traced
from matcalc.optimize.control import varying_alike
from matcalc.optimize.implicit import solve_implicitly
from matcalc.regression.drivers.batches import in_chunks
from matcalc.regression.drivers.rows import Block, Rows, Summary, add, block_rows


class DeviceRows(Rows):
    """Rows inside a traced program. With `axes`, this shard's rows inside `shard_map`."""

    def __init__(
        self, data: Block, resolution: Array | float, axes: tuple[str, ...], thorough: bool
    ) -> None:
        self.thorough = thorough
        self.data, self.resolution, self.axes, self.dtype = data, resolution, axes, data.X.dtype

    @property
    def count(self) -> int:
        return len(self.data.X) * (jax.lax.axis_size(self.axes) if self.axes else 1)

    def fold(
        self,
        summarise: Callable[..., Summary],
        *parameters: Any,
        merge: Callable[[Summary, Summary], Summary] = add,
    ) -> Summary:
        local = self._fold_locally(lambda block: summarise(block, *parameters), merge)
        if not self.axes:
            return local
        if merge is add:
            return jax.lax.psum(local, self.axes)
        gathered, shards = jax.lax.all_gather(local, self.axes), jax.lax.axis_size(self.axes)
        summaries = [jax.tree.map(operator.itemgetter(i), gathered) for i in range(shards)]
        while len(summaries) > 1:
            summaries = [*summaries[2:], merge(*summaries[:2])]
        return summaries[0]

    def _fold_locally(
        self, summarise: Callable[[Block], Summary], merge: Callable[[Summary, Summary], Summary]
    ) -> Summary:
        count, columns = len(self.data.X), self.features + self.data.targets.shape[1]
        length = max(block_rows(columns), 4 * columns)
        if count < 2 * length:
            return summarise(self.data)

        def summarise_block(index: Array) -> Summary:
            # The last block slides back to fit, and the rows that it repeats are made absent.
            start = jnp.minimum(index * length, count - length)
            cut = partial(jax.lax.dynamic_slice_in_dim, start_index=start, slice_size=length)
            fresh = start + jnp.arange(length) >= index * length
            return summarise(jax.tree.map(cut, self.data).only(fresh))

        shapes = jax.eval_shape(summarise_block, 0)
        empty = jax.tree.map(lambda leaf: jnp.zeros(leaf.shape, leaf.dtype), shapes)
        return jax.lax.fori_loop(
            0,
            -(-count // length),
            lambda index, total: merge(total, summarise_block(index)),
            varying_alike(empty, self.data),
        )

    def solve(
        self, solver: Callable[..., Summary], update: Callable[..., Summary], *parameters: Any
    ) -> Summary:
        # JAX may trace these functions after this trace has ended, so they must capture no tracer.
        rows_of = partial(
            DeviceRows, resolution=self.resolution, axes=self.axes, thorough=self.thorough
        )

        def in_batch(arguments: tuple, batch_size: int) -> Summary:
            rows = rows_of(arguments[0])
            rows.batch_size = batch_size
            with full_precision():
                return solver(rows, *arguments[1:])

        return solve_implicitly(
            lambda *arguments: in_chunks(in_batch, arguments, arguments[0].X.size),
            lambda found, data, *near: update(rows_of(data), found, *near),
            self.data,
            *parameters,
        )


class Placement(NamedTuple):
    """A mesh, and the axes of it that the rows are split over."""

    mesh: Any
    axes: tuple[str, ...]


def placement_of(block: Block) -> Placement | None:
    """How to split the rows: as the first of their arrays that lies on a mesh is split."""
    for array in (part for part in block if isinstance(part, jax.Array)):
        sharding = jax.typeof(array).sharding if is_traced(array) else array.sharding
        if not isinstance(sharding, NamedSharding) or sharding.mesh.size <= 1:
            continue
        mesh, (axes, *_) = sharding.mesh, (*sharding.spec, None)
        if AxisType.Manual in mesh.axis_types:
            return None  # The caller's own `shard_map` wants a fit on each shard.
        if axes is None:
            # A tracer does not show how automatic axes split it, so take it that they do.
            kinds = zip(mesh.axis_names, mesh.axis_types, strict=True)
            axes = tuple(name for name, kind in kinds if kind == AxisType.Auto and is_traced(array))
            if len(array) % math.prod(mesh.shape[name] for name in axes):
                axes = ()
        return Placement(mesh, (axes,) if isinstance(axes, str) else tuple(axes))
    return None


@partial(jax.jit, static_argnums=(0, 1, 2, 3, 4))
def run_on_device(
    solver: Callable[..., Summary],
    dtype: np.dtype,
    resolution: float,
    thorough: bool,
    placement: Placement | None,
    block: Block,
    origin: Array | None,
    parameters: tuple,
) -> Summary:
    """`solver(rows, *parameters)` in `dtype`, on each shard if there is a `placement`."""

    def cast(leaf: Array) -> Array:
        return leaf.astype(dtype) if jnp.issubdtype(leaf.dtype, jnp.floating) else leaf

    def on_shard(block: Block, shared: tuple) -> Summary:
        weights = jnp.ones(len(block.X)) if block.weights is None else block.weights
        X, targets, weights = (part.astype(dtype) for part in (block.X, block.targets, weights))
        data = varying_alike(jax.tree.map(cast, Block(X, targets, weights, *block[3:])), shared)
        data = data if block.weights is None else data.cleaned()
        rows = DeviceRows(data, resolution, placement.axes if placement else (), thorough)
        rows.origin, parameters = jax.tree.map(cast, shared)
        return solver(rows, *parameters)

    with full_precision():
        if placement is None:
            return on_shard(block, (origin, parameters))
        mesh, axes = placement
        if AxisType.Explicit in mesh.axis_types:
            kinds = dict(zip(mesh.axis_names, mesh.axis_types, strict=True))
            explicit = tuple(name for name in axes if kinds[name] == AxisType.Explicit)
            block = jax.sharding.reshard(
                block, NamedSharding(mesh, PartitionSpec(explicit or None))
            )
        specs = (PartitionSpec(axes or None), PartitionSpec())
        on_shards = jax.shard_map(
            on_shard, mesh=mesh, in_specs=specs, out_specs=PartitionSpec(), check_vma=False
        )
        return on_shards(block, (origin, parameters))
