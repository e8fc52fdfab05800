"""Check a fit's arguments, and run a solver on them with the driver that suits them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from matcalc.arrays import (
    FLOAT64,
    as_real,
    float_dtype,
    full_precision,
    host_precision,
    is_jax,
    is_traced,
)
from matcalc.errors import InputError
from matcalc.optimize.control import epsilon, known_true
from matcalc.regression.placement import Placement, place, placement_of
from matcalc.regression.rows import Block, DeviceRows, HostRows
from matcalc.regression.tables import Columns, Names, read_table, require_aligned, require_finite

Answer = TypeVar("Answer")


@dataclass(frozen=True)
class Data:
    """Checked rows. Entries of X are checked for NaN only when a solver meets one."""

    block: Block
    names: Names
    dtype: np.dtype  # Of the results.
    on_host: bool
    mapped: bool

    def run(self, solver: Callable[..., Answer], *parameters: Any) -> Answer:
        """`solver(rows, *parameters)`. A solver is hashable, since devices compile it."""
        X = self.block.X
        if self.on_host:
            with host_precision(), np.errstate(all="ignore"):
                rows = HostRows(self.block, _resolution(X), self.names, mapped=self.mapped)
                return solver(rows, *parameters)
        block = self.block._replace(X=np.asarray(X)) if isinstance(X, Columns) else self.block
        resolution = max(float(np.max(_resolution(X))), float(np.finfo(self.dtype).eps))
        placement = placement_of(*block)
        return _on_device(block, parameters, solver, self.dtype, resolution, placement)

    def explain_failure(self) -> None:
        """Raise the error that a device could not."""
        require_finite(self.block.X, "X", self.names)


@partial(jax.jit, static_argnums=(2, 3, 4, 5))
def _on_device(
    block: Block,
    parameters: tuple,
    solver: Callable[..., Answer],
    dtype: np.dtype,
    resolution: float,
    placement: Placement | None,
) -> Answer:
    def on_shard(block: Block, parameters: tuple) -> Answer:
        weights = jnp.ones(len(block.X)) if block.weights is None else block.weights
        X, y, weights = (jnp.asarray(part, dtype) for part in (block.X, block.y, weights))
        rows = DeviceRows(
            Block(X, y, weights, block.labels), resolution, placement.axes if placement else ()
        )
        return solver(rows, *jax.tree.map(lambda x: _cast(x, dtype), parameters))

    with full_precision():
        return place(on_shard, placement, block, parameters)


def _cast(value: Any, dtype: np.dtype) -> Any:
    return value.astype(dtype) if jnp.issubdtype(value.dtype, jnp.floating) else value


def _resolution(X: Any) -> Any:
    """The relative spacing of the numbers in X, for each column if they differ."""
    if isinstance(X, Columns):
        return np.array([_resolution(column) for column in X.columns])
    return epsilon(X) if X.dtype.kind == "f" else float(np.finfo(FLOAT64).eps)


def read_design(X: Any, wanted: Names = None) -> tuple[Any, Names]:
    """X as a matrix, and its column names. A vector is one column."""
    design, names = read_table(X, "X", wanted)
    if design.ndim not in (1, 2):
        raise InputError(
            f"X has shape {design.shape}, and must be a matrix with a row per observation. "
            "For a batch of fits, use jax.vmap."
        )
    return (design[:, None] if design.ndim == 1 else design), names


def read_targets(y: Any, count: int) -> Any:
    """y as a matrix with a column per target."""
    if y is None:
        raise InputError("y is None, and must hold a target for each row of X.")
    targets, names = read_table(y, "y")
    if targets.ndim not in (1, 2) or 0 in targets.shape[1:]:
        raise InputError(
            f"y has shape {targets.shape}, and must be a vector, or a matrix with a column "
            "per target."
        )
    require_length(targets, "y", count)
    require_finite(targets, "y", names)
    if isinstance(targets, Columns):
        return np.asarray(targets)
    return targets[:, None] if targets.ndim == 1 else targets


def require_length(values: Any, name: str, count: int) -> None:
    """Refuse a vector or matrix that does not have `count` rows."""
    if len(values) != count:
        raise InputError(
            f"X has {count} rows but {name} has {len(values)}. Their lengths must match."
        )


def read_weights(weights: Any, count: int, *, may_vanish: bool = False) -> Any:
    """Finite weights that are not negative, and unless they `may_vanish`, not all zero."""
    if weights is None:
        return None
    weights = as_real(weights, "weights")
    if weights.ndim != 1:
        raise InputError(f"weights has shape {weights.shape}, and must have one entry per row.")
    require_length(weights, "weights", count)
    require_finite(weights, "weights")
    if count and known_true(weights.min() < 0):
        row = int((weights < 0).argmax())
        raise InputError(f"weights has a negative value at row {row}. Weights must be at least 0.")
    if count and not may_vanish and known_true(weights.max() == 0):
        raise InputError("weights are all zero. At least one row needs a positive weight.")
    return weights


def read_penalty(alpha: Any, name: str = "alpha") -> Any:
    """One number that is finite and not negative: a float, or a JAX scalar."""
    value = alpha if type(alpha) is float else as_real(alpha, name)
    if np.ndim(value):
        raise InputError(
            f"{name} has shape {np.shape(value)}, and must be one number. "
            "For several, use ridge_path or lasso_path."
        )
    if not is_traced(value) and not 0 <= (number := float(jax.device_get(value))) < np.inf:
        raise InputError(f"{name} is {number}, and must be finite and not negative.")
    return value if is_jax(value) else np.float64(value)


def read_penalties(alphas: Any) -> Any:
    """A vector of penalties that are finite and positive."""
    values = as_real(alphas, "alphas")
    if values.ndim != 1 or not len(values):
        raise InputError(f"alphas has shape {values.shape}, and must be a vector of penalties.")
    require_finite(values, "alphas")
    if known_true(values.min() <= 0):
        raise InputError(f"alphas holds {values.min()}, and must all be positive.")
    return values * 1.0 if is_jax(values) else np.array(values, float)


def active_penalty(alpha: Any) -> Any:
    """A penalty as solvers take it: None if it is known to be zero."""
    return None if known_true(alpha == 0) else alpha


def read_data(
    X: Any,
    y: Any,
    weights: Any,
    *others: Any,
    labels: Any = None,
    wanted: Names = None,
    may_be_empty: bool = False,
) -> Data:
    """Check X, y or a classifier's `labels`, and weights. `others` may be JAX arrays too."""
    design, names = read_design(X, wanted)
    require_aligned(X, y=y, weights=weights)
    count, features = design.shape
    if not features or not (count or may_be_empty):
        raise InputError(
            f"X is empty, with shape {design.shape}. It needs at least one row and one column."
        )
    if labels is None:
        targets = read_targets(y, count)
    else:
        require_length(labels, "y", count)
        targets = np.empty((count, 0), bool)
    weights = read_weights(weights, count, may_vanish=may_be_empty)

    arrays = [*design.columns] if isinstance(design, Columns) else [design]
    arrays += [targets] if weights is None else [targets, weights]
    on_host = not is_jax(*arrays, labels, *others)
    dtype = float_dtype(*arrays)
    if not on_host:
        dtype = np.dtype(jax.dtypes.canonicalize_dtype(dtype))
    # A solver never looks at a row of weight zero, and a traced one cannot raise.
    if not is_jax(design) and (not on_host or (weights is not None and not weights.all())):
        require_finite(design, "X", names)
    block = Block(design, targets, weights, labels)
    return Data(block, names, dtype, on_host, isinstance(X, np.memmap))
