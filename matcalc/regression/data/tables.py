"""Read arrays and data frames without copying them, and honour their labels."""

import math
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias, cast

import jax
import jax.numpy as jnp
import numpy as np

from matcalc.arrays import Array, as_real, full_precision, is_jax, is_traced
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


def read_table(value: Any, name: str, wanted: Names = None) -> tuple[Array, Names]:
    """`value` as an array, and its column names if it has any.

    Of a data frame, only the `wanted` columns are read, in their order. It comes as `Columns`,
    which stand in for an array until a block of rows is converted.
    """
    if isinstance(value, np.ndarray | jax.Array):
        return as_real(value, name), None
    if not hasattr(type(value), "columns"):
        refuse_categories(value, name)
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
    return cast(Array, Columns([_numbers(series[label], name) for label in names])), names


def refuse_categories(value: Any, where: str) -> None:
    """Refuse a pandas Categorical. Its categories may be numbers, but they are not quantities."""
    if getattr(getattr(value, "dtype", None), "name", None) == "category":
        raise InputError(
            f"{where} is categorical, so one slope would be wrong for it. Expand it with "
            "pandas.get_dummies(X, drop_first=True), or if it is a quantity use .astype(float)."
        )


def _numbers(series: Any, name: str) -> np.ndarray:
    where = f"Column {series.name!r} of {name}"
    refuse_categories(series.to_native(), where)
    values = series.to_numpy()
    if values.dtype.kind in "OUT":
        values = np.where(series.is_null().to_numpy(), np.nan, values.astype(object))
        # One stray word makes a whole column text, so report that entry and not the first.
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


def row_labels(value: object) -> Any:
    """The index of a pandas object, or None."""
    index = getattr(value, "index", None)
    return index if hasattr(index, "equals") else None


def require_aligned(**arguments: object) -> None:
    """Refuse pandas indexes that differ, since pairing by position and by label would disagree."""
    labelled = [(k, index) for k, v in arguments.items() if (index := row_labels(v)) is not None]
    for name, own in labelled[1:]:
        first, rows = labelled[0]
        if len(own) == len(rows) and not rows.equals(own):
            if rows.isin(own).all():
                problem = "the same row labels in different orders"
                remedy = f"Pass {name}.loc[{first}.index] to pair by label"
            else:
                problem = "different row labels, as after separate calls of dropna()"
                remedy = f'Use {first}.align({name}, join="inner", axis=0) to pair by label'
            raise InputError(
                f"{first} and {name} have {problem}. {remedy}, or {name}.to_numpy() by position."
            )


def entry_labels(value: Any) -> Any:
    """The index of a Series, the keys of a dict, or None."""
    if isinstance(value, Mapping):
        return value.keys()
    return row_labels(value) if getattr(value, "ndim", 1) == 1 else None


def by_label(value: Any, name: str, labels: Names) -> Any:
    """The entries of a Series or a dict in the order of `labels`. Anything else is left alone."""
    if (index := entry_labels(value)) is None or labels is None:
        return value
    missing = [label for label in labels if label not in index]
    if not missing:
        entries = dict(value.items())
        return [entries[label] for label in labels]
    if not isinstance(value, Mapping) and list(index) == list(range(len(index))):
        return value  # These are the labels that pandas gives when there are none.
    raise InputError(f"{name} has the labels {list(index)!r:.80}, and lacks {missing[0]!r}.")


def describe_columns(indices: Iterable[int], names: Names) -> str:
    """Return "columns 'age' and 'sex'", "column 3" or the like."""
    labels = [repr(names[index]) if names else str(index) for index in indices]
    if len(labels) > _NAMES_LISTED:
        labels[_NAMES_LISTED:] = [f"{len(labels) - _NAMES_LISTED} more"]
    if len(labels) < 2:
        return f"column {labels[0]}" if labels else "no columns"
    return f"columns {', '.join(labels[:-1])} and {labels[-1]}"


def require_finite(
    values: Array, name: str, names: Names = None, present: Array | None = None
) -> None:
    """Refuse NaN and infinity in the `present` rows, saying where the first is. Tracers pass."""
    if values.dtype.kind in "iub" or is_traced(values, present):
        return
    if is_jax(values):
        spoilt = ~jnp.isfinite(values).T
        if not known_true((spoilt if present is None else spoilt & present).any()):
            return
        if not cast(jax.Array, values).is_fully_addressable:
            raise InputError(f"{name} has NaN or infinity in the rows of some process.")
    elif (
        type(values) is np.ndarray and values.size < _ENTRIES_AT_ONCE and np.isfinite(values).all()
    ):
        return
    for start, piece in _pieces(np.asarray(values) if is_jax(values) else values):
        if (finite := np.isfinite(piece)).all():
            continue
        spoilt = ~finite
        if present is not None:
            spoilt = (spoilt.T & np.asarray(present)[start : start + len(piece)]).T
        for row, *column in np.argwhere(spoilt)[:1]:
            found = "NaN (a missing value)" if np.isnan(piece[(row, *column)]) else "infinity"
            where = f", {describe_columns(column, names)}" if column else ""
            raise InputError(
                f"{name} has {found} at row {start + row}{where}. Drop that row or fill the value."
            )


def map_rows(function: Callable[[Array], Array], X: Array) -> Array:
    """`function(X)` for a function that treats each row alone. Host rows go a few at a time."""
    if is_jax(X):
        with full_precision():
            return function(X)
    pieces = [function(piece) for _, piece in _pieces(X)] or [function(np.asarray(X))]
    return pieces[0] if len(pieces) == 1 else np.concatenate(pieces)


def _pieces(values: Array) -> Iterator[tuple[int, np.ndarray]]:
    length = max(_ENTRIES_AT_ONCE // max(math.prod(values.shape[1:]), 1), 1024)
    for start in range(0, len(values), length):
        yield start, np.asarray(values[start : start + length])
