"""Split host data by rows over devices."""

from typing import Any, NamedTuple

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from matcalc.errors import InputError
from matcalc.regression.inputs import read_data
from matcalc.regression.placement import largest_of_processes


class ShardedRows(NamedTuple):
    """Arrays sharded by rows. The rows that pad them have weight zero."""

    X: jax.Array
    y: jax.Array
    weights: jax.Array


def shard_rows(X: Any, y: Any, weights: Any = None, *, mesh: Mesh | None = None) -> ShardedRows:
    """Split host data by rows over all axes of `mesh`, which by default spans every device.

    Any row count will do: the rows are padded with rows of weight zero, so pass the returned
    weights to the fit. With several processes, each passes only its own rows. Class labels must
    be numbers, and the arrays take JAX's current precision.

        X, y, weights = shard_rows(X, y)
        fit = least_squares(X, y, weights=weights)
    """
    if mesh is None:
        mesh = Mesh(np.array(jax.devices()), ("rows",))
    if not isinstance(mesh, Mesh):
        raise InputError(f"mesh is a {type(mesh).__name__}, and must come from jax.make_mesh.")
    data = read_data(X, y, weights)
    data.explain_failure()
    design, targets, weights, _ = data.block
    count, devices = len(design), len(mesh.local_devices)
    padding = -(-largest_of_processes(count) // devices) * devices - count
    sharding = NamedSharding(mesh, PartitionSpec(mesh.axis_names))

    def sharded(values: Any, mode: Any) -> jax.Array:
        widths = [(0, padding)] + [(0, 0)] * (values.ndim - 1)
        return jax.make_array_from_process_local_data(sharding, np.pad(values, widths, mode))

    # Repeating the last row adds no new label.
    return ShardedRows(
        sharded(np.asarray(design), "edge"),
        sharded(targets[:, 0] if targets.shape[1] == 1 else targets, "edge"),
        sharded(np.ones(count, data.dtype) if weights is None else weights, "constant"),
    )
