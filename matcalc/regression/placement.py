"""Rows that are sharded over devices and hosts."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.sharding import AxisType, NamedSharding, PartitionSpec

from matcalc.arrays import is_jax, is_traced


class Placement(NamedTuple):
    """A mesh, and the axes of it that the rows are split over."""

    mesh: Any
    axes: tuple[str, ...]


def placement_of(*arrays: Any) -> Placement | None:
    """How to split the rows of these arrays: as the first that lies on a mesh is split."""
    for array in filter(is_jax, arrays):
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


def place(
    solve: Callable[[Any, Any], Any], placement: Placement | None, rows: Any, shared: Any
) -> Any:
    """Run `solve(rows, shared)` on each shard. It must give the same answer on all of them."""
    if placement is None:
        return solve(rows, shared)
    mesh, axes = placement
    kinds = dict(zip(mesh.axis_names, mesh.axis_types, strict=True))
    if AxisType.Explicit in mesh.axis_types:
        explicit = tuple(name for name in axes if kinds[name] == AxisType.Explicit)
        rows = jax.sharding.reshard(rows, NamedSharding(mesh, PartitionSpec(explicit or None)))
    specs = (PartitionSpec(axes or None), PartitionSpec())
    on_shards = jax.shard_map(
        solve, mesh=mesh, in_specs=specs, out_specs=PartitionSpec(), check_vma=False
    )
    return on_shards(rows, shared)


def largest_of_processes(count: int) -> int:
    """The largest of the counts that the processes pass."""
    if jax.process_count() == 1:
        return count
    from jax.experimental.multihost_utils import process_allgather

    return int(process_allgather(np.int32(count)).max())
