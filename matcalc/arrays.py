"""The one place for dtype, precision and device rules.

Host data (NumPy arrays, lists, data frames) is computed at its own precision and comes back
as NumPy. A call with any JAX argument runs at JAX's current precision and returns JAX arrays.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib.metadata import entry_points
from importlib.util import find_spec
from types import ModuleType
from typing import Any, TypeAlias, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
import numpy.typing as npt

from matcalc.errors import InputError

Array: TypeAlias = np.ndarray | jax.Array
ArrayLike: TypeAlias = npt.ArrayLike | jax.Array
"""What a caller may pass for an array: a list, a pandas or Polars object, or an array itself."""

Tree = TypeVar("Tree")

FLOAT32, FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)
# Looking a type up here is several times faster than asking JAX about it.
_HOST_TYPES = frozenset({np.ndarray, np.float64, np.bool_, np.int32, float, type(None)})


def is_jax(*values: object) -> bool:
    """Whether any value is a JAX array or a tracer."""
    for value in values:  # noqa: SIM110 - any() with a generator would slow small fits.
        if type(value) not in _HOST_TYPES and isinstance(value, jax.Array):
            return True
    return False


def is_traced(*values: object) -> bool:
    """Whether any value is a JAX tracer, whose entries cannot be inspected or validated."""
    for value in values:
        if type(value) not in _HOST_TYPES and isinstance(value, jax.core.Tracer):
            return True
    return False


def namespace(*arrays: object) -> ModuleType:
    """`jax.numpy` if any array is JAX's, otherwise `numpy`."""
    return jnp if is_jax(*arrays) else np


def epsilon(array: Array) -> float:
    """The spacing of the array's floating-point numbers just above 1."""
    return 2.0**-52 if array.dtype.char in "dD" else 2.0**-23


def on_cpu() -> bool:
    """Whether JAX's default device is the CPU, where NumPy can do the work instead.

    Querying JAX's backend starts threads, after which a forked process hangs. So the backend is
    queried only if an accelerator plugin is installed.
    """
    chosen = jax.default_device.value
    if chosen is None and not _has_plugin():
        return True
    return (getattr(chosen, "platform", chosen) or jax.default_backend()) == "cpu"


@cache
def _has_plugin() -> bool:
    return bool(
        find_spec("jax_plugins") or find_spec("libtpu") or entry_points(group="jax_plugins")
    )


def device_of(*values: object) -> Any:
    """The device of the first JAX array among the values that is committed to one, or None."""
    for value in values:
        concrete = isinstance(value, jax.Array) and not is_traced(value)
        if concrete and value.committed and len(devices := value.devices()) == 1:  # type: ignore[attr-defined]
            return next(iter(devices))
    return None


def to_device(tree: Tree, device: Any) -> Tree:
    """A pytree's arrays as JAX's, on `device` unless that is None."""
    return jax.tree.map(lambda leaf: jax.device_put(jnp.asarray(leaf), device), tree)


def as_real(value: Any, name: str) -> Array:
    """Return `value` as an array of real numbers, without copying one that already is."""
    array = as_complex_or_real(value, name)
    if array.dtype.kind == "c":
        raise InputError(
            f"{name} is complex ({array.dtype}), and real numbers are needed. "
            f"Pass {name}.real, or the real and imaginary parts side by side."
        )
    return array


def as_complex_or_real(value: Any, name: str) -> Array:
    """Return `value` as an array of numbers, without copying one that already is."""
    array = value if isinstance(value, jax.Array) else _as_numpy(value, name)
    # JAX would read the bytes of a big-endian array, as FITS files hold them, as native ones.
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))


def with_dtype(value: Any, dtype: np.dtype) -> Any:
    """Cast host data on the host. On its way into JAX, int64 would wrap around at 2³¹."""
    return value.astype(dtype, copy=False) if isinstance(value, np.ndarray | np.generic) else value


def _as_numpy(value: Any, name: str) -> np.ndarray:
    if type(value) is np.ndarray and value.dtype.kind in "fiub":
        return value
    sparse = sys.modules.get("scipy.sparse")
    if sparse and sparse.issparse(value):
        raise InputError(f"{name} is sparse, and must be dense. Pass {name}.toarray().")
    if np.ma.is_masked(value):
        where = describe_position(np.argwhere(np.ma.getmaskarray(value))[0])
        raise InputError(f"{name} has a masked value{where}. Drop or fill masked values.")
    try:
        array = np.asarray(value)
    except (ValueError, TypeError) as error:
        raise InputError(f"{name} is not a rectangular array of numbers: {error}") from None
    if array.dtype.kind in "mM":
        raise InputError(f"{name} holds dates or durations. Convert them to a number of days.")
    if array.dtype.kind in "OSUT":
        return _from_objects(np.asarray(value, dtype=object), name)
    return array


def _from_objects(entries: np.ndarray, name: str) -> np.ndarray:
    numbers = np.empty(entries.shape)
    for position, entry in np.ndenumerate(entries):
        if not isinstance(entry, str | bytes | complex):
            try:
                numbers[position] = float(entry)
                continue
            except (TypeError, ValueError, OverflowError):
                pass
        found = f"the text {entry!r}" if isinstance(entry, str | bytes) else repr(entry)
        raise InputError(
            f"{name} has {found[:60]}{describe_position(position)}, where a real number is "
            "needed. Convert text to numbers, and drop or fill missing values."
        )
    return numbers


def describe_position(position: Any) -> str:
    """Return " at row 3, column 1" or the like; nothing for a scalar."""
    match [int(index) for index in position]:
        case []:
            return ""
        case [row]:
            return f" at row {row}"
        case [row, column]:
            return f" at row {row}, column {column}"
        case indices:
            return f" at index {tuple(indices)}"


def float_dtype(*values: Any) -> np.dtype:
    """The dtype to compute in, for arrays from `as_real` and Python scalars.

    Integer data counts as float64. Python scalars and booleans never raise the precision. If any
    value is a JAX array, the result is float32 unless JAX has float64 enabled.
    """
    dtypes = [
        np.finfo(value.dtype).dtype if value.dtype.kind == "c" else value.dtype
        for value in values
        if hasattr(value, "dtype") and value.dtype.kind != "b"
        if not getattr(value, "weak_type", False)
    ]
    single = dtypes and all(dtype.kind not in "iu" and dtype.itemsize <= 4 for dtype in dtypes)
    if single:
        return FLOAT32
    return np.dtype(jax.dtypes.canonicalize_dtype(FLOAT64)) if is_jax(*values) else FLOAT64


def rounding_tolerance(array: Array) -> float:
    """A relative difference that rounding explains: a third of the digits may have been lost."""
    return 4 * float(np.finfo(array.dtype if array.dtype.kind == "f" else float).eps) ** (2 / 3)


def rounding_allowance(matrix: Any, tolerance: float | None = None) -> Array:
    """The rounding error allowed in each entry (i, j) of a square matrix.

    It is the tolerance times the geometric mean of the largest magnitudes in rows i and j.
    """
    scale = abs(1.0 * matrix).max(axis=1) ** 0.5
    return (rounding_tolerance(matrix) if tolerance is None else tolerance) * scale[:, None] * scale


@contextmanager
def host_precision() -> Iterator[None]:
    """Compute on host data eagerly and with float64, even inside a caller's `jit` or `grad`."""
    with jax.core.eval_context(), jax.enable_x64(True):
        yield


def full_precision() -> Any:
    """A scope in which float32 products are traced at full precision, never as TF32."""
    return jax.default_matmul_precision("highest")


def to_host(result: Any) -> Any:
    """Copy a JAX array to a writable NumPy array, or to a NumPy scalar if it has no axes."""
    array = np.array(result)
    return array if array.ndim else array[()]
