"""Read a design matrix from an array or a data frame, without copying it."""

import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np

from matcalc.arrays import as_real, full_precision, is_jax, is_traced
from matcalc.errors import InputError
from matcalc.optimize.control import known_true

Names: TypeAlias = tuple[Hashable, ...] | None
"""The column names of a data frame."""

_ENTRIES_AT_ONCE = 2**18
_NAMES_LISTED = 10


class Columns:
    """A matrix kept as the separate columns of a data frame. Slicing selects rows."""

    ndim = 2

    def __init__(self, columns: Sequence[np.ndarray]) -> None:
        self.columns = columns
        self.shape = (len(columns[0]), len(columns))
        self.dtype = np.result_type(*{column.dtype for column in columns})

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: slice) -> "Columns":
        return Columns([column[rows] for column in self.columns])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.columns, dtype or self.dtype).T


def read_table(value: Any, name: str, wanted: Names = None) -> tuple[Any, Names]:
    """`value` as an array or as `Columns`, and its column names if it has any.

    Of a data frame, only the `wanted` columns are read, in their order.
    """
    if isinstance(value, np.ndarray | jax.Array) or not hasattr(type(value), "columns"):
        return as_real(value, name), None
    import narwhals

    try:
        frame = narwhals.from_native(value, eager_only=True)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"{name} must be a data frame in memory with distinct column names: {error}"
        ) from None
    series = {column.name: column for column in frame.iter_columns()}
    if missing := [index for index, label in enumerate(wanted or ()) if label not in series]:
        raise InputError(
            f"{name} lacks {describe_columns(missing, wanted)} of the fit. It has "
            f"{describe_columns(range(len(series)), tuple(series))}."
        )
    names = wanted or tuple(series)
    if not names:
        return np.empty((len(frame), 0)), None
    return Columns([_numbers(series[label], name) for label in names]), names


def _numbers(series: Any, name: str) -> np.ndarray:
    values = series.to_numpy()
    if values.dtype.kind in "fiub":
        return values
    where = f"Column {series.name!r} of {name}"
    if values.dtype.kind in "OUT" and (absent := series.is_null().to_numpy()).any():
        raise InputError(f"{where} has a missing value at row {absent.argmax()}. Drop or fill it.")
    if values.dtype.kind in "OUT":
        # In a column read as text, the entry to mend is the one that is not a number.
        for row, entry in enumerate(values):
            if isinstance(entry, str) and not _is_number(entry):
                raise InputError(
                    f"{where} has the text {entry[:60]!r} at row {row}. Convert the column to "
                    "numbers, or encode its categories as dummy columns."
                )
    return np.asarray(as_real(values, where))


def _is_number(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True


def require_aligned(X: Any, **others: Any) -> None:
    """Refuse pandas objects with the same row labels in another order: they pair in two ways."""
    rows: Any = getattr(X, "index", None)
    if not hasattr(rows, "equals"):
        return
    for name, other in others.items():
        own: Any = getattr(other, "index", None)
        comparable = hasattr(own, "equals") and len(own) == len(rows)
        if comparable and not rows.equals(own) and rows.isin(own).all():
            raise InputError(
                f"X and {name} have the same row labels in different orders. Pass "
                f"{name}.loc[X.index] to pair by label, or {name}.to_numpy() by position."
            )


def describe_columns(indices: Any, names: Names) -> str:
    """Return "columns 'age' and 'sex'", "column 3" or the like."""
    labels = [repr(names[index]) if names else str(index) for index in indices]
    if len(labels) > _NAMES_LISTED:
        labels[_NAMES_LISTED:] = [f"{len(labels) - _NAMES_LISTED} more"]
    if len(labels) < 2:
        return f"column {labels[0]}" if labels else "no columns"
    return f"columns {', '.join(labels[:-1])} and {labels[-1]}"


def require_finite(values: Any, name: str, names: Names = None) -> None:
    """Refuse NaN and infinity, saying where the first is. Traced values pass."""
    if values.dtype.kind in "iub":
        return
    if not is_jax(values):
        _scan(values, name, names, 0)
    elif not is_traced(values) and known_true(~jnp.isfinite(values).all()):
        for shard in values.addressable_shards:
            _scan(np.asarray(shard.data), name, names, shard.index[0].start or 0)
        raise InputError(f"{name} has NaN or infinity in the rows of another process.")


def _scan(values: Any, name: str, names: Names, first_row: int) -> None:
    for start, piece in _pieces(values):
        if (finite := np.isfinite(piece)).all():
            continue
        row, *column = position = tuple(np.argwhere(~finite)[0])
        found = "NaN (a missing value)" if np.isnan(piece[position]) else "infinity"
        where = f", {describe_columns(column, names)}" if column else ""
        raise InputError(
            f"{name} has {found} at row {first_row + start + row}{where}. "
            "Drop that row or fill the value."
        )


def map_rows(function: Callable[[Any], Any], X: Any) -> Any:
    """`function(X)` for a function that treats each row alone. Host rows go a few at a time."""
    if is_jax(X):
        with full_precision():
            return function(X)
    pieces = [function(piece) for _, piece in _pieces(X)] or [function(np.asarray(X))]
    return pieces[0] if len(pieces) == 1 else np.concatenate(pieces)


def _pieces(values: Any) -> Iterator[tuple[int, np.ndarray]]:
    length = max(_ENTRIES_AT_ONCE // max(math.prod(values.shape[1:]), 1), 1024)
    for start in range(0, len(values), length):
        yield start, np.asarray(values[start : start + length])
