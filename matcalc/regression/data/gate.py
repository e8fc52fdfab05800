"""The gate that all rows pass, for fits, predictions, errors, streams and shards alike.

It matches pandas labels or refuses them, and converts on the host before JAX can narrow anything.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from matcalc.arrays import (
    FLOAT32,
    Array,
    ArrayLike,
    as_real,
    float_dtype,
    is_jax,
    is_traced,
    namespace,
)
from matcalc.errors import InputError
from matcalc.optimize.control import known_false, known_true
from matcalc.regression.data.tables import (
    Columns,
    Names,
    by_label,
    describe_columns,
    read_table,
    require_aligned,
    require_finite,
    row_labels,
)
from matcalc.regression.drivers.device import placement_of, run_on_device
from matcalc.regression.drivers.host import HostRows
from matcalc.regression.drivers.rows import Block, Summary

_ROWS_FOR_ORIGIN = 1024
_LARGEST_ROUNDING = 0.01  # The rounding error allowed in a column, over its standard deviation.


class Schema(NamedTuple):
    """The columns that were fitted, which later data must match. Pickles hold its field names."""

    features: int
    targets: int
    names: Names = None
    target_names: Names = None
    column: bool = False  # Whether the one target came as a column, as its predictions then do.


@dataclass(frozen=True)
class Data:
    """Checked rows. To save a pass, X is searched for NaN only once a solver's sums show one."""

    block: Block
    schema: Schema
    dtype: np.dtype  # Of the results.
    on_host: bool
    mapped: bool = False  # Whether X is a memory-mapped file.
    origin: Array | None = None  # A row to subtract from [X targets] before rounding to float32.

    def fit(self, solver: Callable[..., tuple], *parameters: Any) -> tuple:
        """`run` a solver that returns a fit and its status.

        A device first runs it without the code for huge rows and dependent columns, which compiles
        in half the time, and again in full if it meets either. A caller's trace cannot branch so,
        and always gets it in full.
        """
        thorough = self.on_host or is_traced(*jax.tree.leaves((self.block, parameters)))
        fit, status = self.run(solver, *parameters, thorough=thorough)
        if not thorough and not known_false(status.unsolved):
            return self.run(solver, *parameters)
        return fit, status

    def run(
        self, solver: Callable[..., Summary], *parameters: Any, thorough: bool = True
    ) -> Summary:
        """`solver(rows, *parameters)`. A solver is hashable, since devices compile it."""
        resolution = _resolution(self.block.X)
        if self.on_host:
            with np.errstate(all="ignore"):
                rows = HostRows(self.block, resolution, self.require_finite, self.mapped)
                return solver(rows, *parameters)
        coarsest = max(float(np.max(resolution)), float(np.finfo(self.dtype).eps))
        block, placement = self.converted(), placement_of(self.block)
        return run_on_device(
            solver, self.dtype, coarsest, thorough, placement, block, self.origin, parameters
        )

    def converted(self) -> Block:
        """The rows less the origin, in a form that JAX takes without wrapping or rounding it."""
        X, targets, weights, *others = self.block
        x_origin = y_origin = None
        if self.origin is not None:
            split = self.schema.features
            x_origin, y_origin = self.origin[:split], self.origin[split:]
        X, targets = relative(X, x_origin, self.dtype), relative(targets, y_origin, self.dtype)
        weights = None if weights is None else relative(weights, None, self.dtype)
        return Block(X, targets, weights, *others)

    def centred(self, intercept: bool) -> "Data":
        """These data with an origin, if host data would otherwise lose digits to float32."""
        if self.on_host or self.dtype != FLOAT32 or not intercept:
            return self
        parts = self.block.X, self.block.targets
        narrowed = [not is_jax(v) and v.dtype != FLOAT32 and v.shape[1] > 0 for v in parts]
        if not any(narrowed):
            return self
        medians = [
            _median(part, self.present) if needed else np.zeros(part.shape[1])
            for part, needed in zip(parts, narrowed, strict=True)
        ]
        return replace(self, origin=np.concatenate(medians).astype(FLOAT32))

    @property
    def present(self) -> Array | None:
        """For each row, whether its weight is positive. None stands for all."""
        return None if self.block.weights is None else self.block.weights > 0

    def holding(self, **parts: Any) -> "Data":
        """These data with other parts in their block."""
        return replace(self, block=self.block._replace(**parts))

    def requiring(self, valid: Array, complaint: Callable[[int], str]) -> "Data":
        """Refuse a present row that is not `valid`. Under a trace it gets a NaN weight."""
        invalid = ~valid if self.present is None else ~valid & self.present
        if is_traced(invalid):
            weights = 1.0 if self.block.weights is None else self.converted().weights
            return self.holding(weights=namespace(invalid).where(invalid, np.nan, weights))
        if known_true(invalid.any()):
            raise InputError(complaint(int(invalid.argmax())))
        return self

    def without(self, rows: np.ndarray | list[int]) -> "Data":
        """These data with the rows at some positions made absent."""
        weights = self.block.weights
        kept = np.isin(np.arange(len(self.block.X)), rows, invert=True)
        return self.holding(weights=kept if weights is None else weights * kept)

    def require_finite(self) -> None:
        """Refuse NaN and infinity in the present rows of X."""
        require_finite(self.block.X, "X", self.schema.names, self.present)


def _resolution(X: Array) -> Array | float:
    """The relative spacing of the numbers in X, for each column if they differ."""
    if isinstance(X, Columns):
        return np.array([_resolution(column) for column in X.columns])
    return 2.0**-23 if X.dtype.kind == "f" and X.dtype.itemsize < 8 else 2.0**-52


def _median(values: Array, present: Array | None) -> np.ndarray:
    """The median of each column, from a sample. A mean would follow one huge entry."""
    sample = np.asarray(values)
    if present is not None and not is_jax(present):
        sample = sample[present]
    sample = sample[:: max(len(sample) // _ROWS_FOR_ORIGIN, 1)]
    return np.median(np.nan_to_num(sample.astype(float), posinf=0, neginf=0), axis=0)


def relative(values: Array, origin: Array | None, dtype: np.dtype) -> Array:
    """`values` less `origin`, for a device. Host data are rounded only after the subtraction."""
    if is_jax(values):
        return values if origin is None else values - origin
    with np.errstate(all="ignore"):
        if origin is None:
            return np.asarray(values, dtype)
        values = np.asarray(values, float)
        if not is_traced(origin):
            return (values - np.asarray(origin)).astype(dtype)
        # A traced origin is subtracted on the device, so send each value as high + low parts.
        high = values.astype(dtype)
        return jax.lax.optimization_barrier(high - origin) + (values - high).astype(dtype)


def require_variation(
    values: Array, name: str, names: Names, dtype: np.dtype, present: Array | None
) -> None:
    """Refuse a host vector or matrix whose variation would be swamped by rounding to `dtype`."""
    if is_jax(values) or values.dtype == dtype:
        return
    if is_traced(present):  # Any row may be present, unless it holds NaN.
        present = np.asarray(np.isfinite(values).reshape(len(values), -1).all(axis=1))
    kept = values if present is None else values[np.asarray(present)]
    if not len(kept):
        return
    with np.errstate(all="ignore"):
        spread = (kept - kept[0].astype(float)).std(axis=0)
        rounding = (kept.astype(dtype) - kept).std(axis=0)
        ruined = (spread > 0) & ~(rounding <= _LARGEST_ROUNDING * spread)
    if ruined.any():
        columns = f"{describe_columns(np.flatnonzero(ruined), names)} of " * (values.ndim == 2)
        raise InputError(
            f"{dtype} cannot hold the variation in {columns}{name}. Subtract a typical value, "
            "the same for all rows, or enable jax_enable_x64."
        )


def read_design(X: ArrayLike, fitted: Schema | None = None) -> tuple[Array, Names, bool]:
    """X as a matrix, its column names, and whether it was one row.

    A vector is a column, unless it can only be a row of the `fitted` columns.
    """
    wanted, index = fitted and fitted.names, row_labels(X)
    is_row = fitted is not None and fitted.features > 1
    if wanted and np.ndim(X) <= 1 and (is_row or (index is not None and wanted[0] in index)):
        X, is_row = by_label(X, "X", wanted), True
    design, names = read_table(X, "X", wanted)
    if design.ndim not in (1, 2):
        raise InputError(
            f"X has shape {design.shape}, and must be a matrix with a row per observation. "
            "For a batch of fits, use jax.vmap."
        )
    is_row = is_row and fitted is not None and design.shape == (fitted.features,)
    design = design if design.ndim == 2 else design[None] if is_row else design[:, None]
    if fitted and design.shape[1] != fitted.features:
        raise InputError(f"X has {design.shape[1]} columns, but the fit has {fitted.features}.")
    return design, names, is_row


def read_vector(values: ArrayLike, name: str, count: int, present: Array | None = None) -> Array:
    """A finite number for each of `count` rows."""
    vector = as_real(values, name)
    vector = vector[:, 0] if vector.shape[1:] == (1,) else vector
    if vector.ndim != 1:
        raise InputError(f"{name} has shape {vector.shape}, and must have one entry per row.")
    require_length(vector, name, count)
    require_finite(vector, name, None, present)
    return vector if is_jax(vector) or vector.dtype.kind in "fb" else vector.astype(float)


def require_length(values: Array, name: str, count: int) -> None:
    """Refuse a vector or matrix that does not have `count` rows."""
    if len(values) != count:
        raise InputError(
            f"X has {count} rows but {name} has {len(values)}. Their lengths must match."
        )


def read_weights(weights: ArrayLike | None, count: int) -> Array | None:
    """Finite weights that are not negative. A negative one that is traced becomes NaN."""
    if weights is None:
        return None
    values = read_vector(weights, "weights", count)
    if is_traced(values):
        return namespace(values).where(values < 0, np.nan, values)
    if known_true((negative := values < 0).any()):
        row = int(negative.argmax())
        raise InputError(f"weights has a negative value at row {row}. Weights must be at least 0.")
    return values


def _read_targets(
    y: ArrayLike | None, count: int, present: Array | None, fitted: Schema | None
) -> tuple[Array, Names]:
    if y is None:
        raise InputError("y is None, and must hold a target for each row of X.")
    targets, names = read_table(y, "y", fitted and fitted.target_names)
    if targets.ndim not in (1, 2) or 0 in targets.shape[1:]:
        raise InputError(
            f"y has shape {targets.shape}, and must be a vector, or a matrix with a column "
            "per target."
        )
    require_length(targets, "y", count)
    require_finite(targets, "y", names, present)
    targets = np.asarray(targets) if isinstance(targets, Columns) else targets
    if fitted and (found := targets.shape[1] if targets.ndim == 2 else 1) != fitted.targets:
        raise InputError(f"y has {found} targets, but the fit has {fitted.targets}.")
    return targets, names if names and len(names) > 1 else None


def read_data(
    X: ArrayLike,
    y: ArrayLike | None,
    weights: ArrayLike | None,
    *parameters: object,
    offset: ArrayLike | None = None,
    groups: object = None,
    read_y: bool = True,
    fitted: Schema | None = None,
    may_be_empty: bool = False,
) -> Data:
    """Check rows. Any JAX array among them or the `parameters` takes the fit to its device.

    Without `read_y`, only the row labels of y are checked, as those of `groups` always are. That
    serves class labels, which `labels.py` reads, and calls that have no y.
    """
    design, names, is_row = read_design(X, fitted)
    if not is_row:  # The labels of a single row are those of its columns.
        require_aligned(X=X, y=y, weights=weights, offset=offset, groups=groups)
    count, features = design.shape
    if not features or not (count or may_be_empty):
        raise InputError(
            f"X is empty, with shape {design.shape}. It needs at least one row and one column."
        )
    weights = read_weights(weights, count)
    present = None if weights is None else weights > 0
    if present is not None and not may_be_empty and known_true(~present.any()):
        raise InputError("weights are all zero. At least one row needs a positive weight.")
    targets: Array = np.empty((count, 0), bool)
    target_names = None
    if read_y:
        if is_row and not is_jax(y):
            y = np.array(by_label(y, "y", fitted and fitted.target_names), ndmin=1)[None]
        targets, target_names = _read_targets(y, count, present, fitted)
        y_shape = targets.shape
    else:
        y_shape = np.shape(y[:1]) if isinstance(y, list) else getattr(y, "shape", ())
    targets = targets[:, None] if targets.ndim == 1 else targets
    if offset is not None:
        if not np.ndim(offset):  # One number serves all rows.
            offset = (jnp if is_traced(offset) else np).full(count, as_real(offset, "offset") * 1.0)
        offset = read_vector(offset, "offset", count, present)

    arrays = [*design.columns] if isinstance(design, Columns) else [design]
    arrays += [targets] if weights is None else [targets, weights]
    on_host, dtype = not is_jax(*arrays, y, offset, groups, *parameters), float_dtype(*arrays)
    data = Data(
        Block(design, targets, weights, None, offset),
        Schema(features, max(targets.shape[1], 1), names, target_names, y_shape[1:] == (1,)),
        dtype if on_host else np.dtype(jax.dtypes.canonicalize_dtype(dtype)),
        on_host,
        isinstance(X, np.memmap),
    )
    if not on_host and not is_jax(design):
        data.require_finite()  # A traced solver cannot raise.
    return data
