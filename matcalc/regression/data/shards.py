"""Split host data by rows over devices."""

from typing import Any, NamedTuple

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from matcalc.arrays import Array, ArrayLike
from matcalc.errors import InputError
from matcalc.regression.data.gate import read_data, require_variation
from matcalc.regression.data.labels import MOST_CLASSES, fits_device
from matcalc.regression.data.tables import Names


class ShardedRows(NamedTuple):
    """Arrays sharded by rows. The rows that pad them have weight zero."""

    X: jax.Array
    y: jax.Array
    weights: jax.Array


def shard_rows(
    X: ArrayLike, y: ArrayLike, weights: ArrayLike | None = None, *, mesh: Mesh | None = None
) -> ShardedRows:
    """Split host data by rows over all axes of `mesh`, which by default spans every device.

    Any row count will do: the rows are padded with rows of weight zero, so pass the returned
    weights to the fit. With several processes, each passes only its own rows. Class labels must
    be numbers. The arrays take JAX's current precision, and data that this would ruin are refused.

        X, y, weights = shard_rows(X, y)
        fit = least_squares(X, y, weights=weights)
    """
    if mesh is None:
        mesh = Mesh(np.array(jax.devices()), ("rows",))
    if not isinstance(mesh, Mesh):
        raise InputError(f"mesh is a {type(mesh).__name__}, and must come from jax.make_mesh.")
    data = read_data(X, y, weights)
    data.require_finite()
    design, targets = (np.asarray(part) for part in data.block[:2])
    count, devices = len(design), len(mesh.local_devices)
    weights = np.ones(count) if weights is None else np.asarray(data.block.weights)
    dtype = jax.dtypes.canonicalize_dtype(data.dtype)
    design = _narrowed(design, "X", data.schema.names, dtype, weights > 0)
    if targets.dtype.kind == "f" or not fits_device(targets):
        if targets.dtype.kind != "f" and len(np.unique(targets)) <= min(MOST_CLASSES, count // 4):
            raise InputError("y holds labels beyond 32 bits. Number them from 0, or enable x64.")
        targets = _narrowed(targets, "y", data.schema.target_names, dtype, weights > 0)
    padding = -(-_largest_of_processes(count) // devices) * devices - count
    sharding = NamedSharding(mesh, PartitionSpec(mesh.axis_names))

    def sharded(values: Array, mode: Any) -> jax.Array:
        widths = [(0, padding)] + [(0, 0)] * (values.ndim - 1)
        return jax.make_array_from_process_local_data(sharding, np.pad(values, widths, mode))

    # Repeating the last row adds no new label.
    return ShardedRows(
        sharded(design, "edge"),
        sharded(targets[:, 0] if np.ndim(y) == 1 else targets, "edge"),
        sharded(weights.astype(dtype), "constant"),
    )


def _narrowed(
    values: np.ndarray, name: str, names: Names, dtype: np.dtype, present: np.ndarray
) -> np.ndarray:
    require_variation(values, name, names, dtype, present)
    with np.errstate(all="ignore"):
        return values.astype(dtype, copy=False)


def _largest_of_processes(count: int) -> int:
    if jax.process_count() == 1:
        return count
    from jax.experimental.multihost_utils import process_allgather

    return int(process_allgather(np.int32(count)).max())
