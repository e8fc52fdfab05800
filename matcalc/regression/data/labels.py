"""Labels of any type, for classes and for clusters, as positions among the distinct ones."""

from collections.abc import Hashable
from typing import Any

import jax.numpy as jnp
import numpy as np

from matcalc.arrays import Array, ArrayLike, as_real, is_jax, is_traced, namespace
from matcalc.errors import InputError
from matcalc.optimize.control import known_false
from matcalc.regression.data.gate import Data, require_length
from matcalc.regression.data.tables import require_finite

MOST_CLASSES = 1000
_FEW_CLASSES = 16  # Up to here, comparing with each class is faster than sorting.


def with_classes(
    data: Data, y: ArrayLike, classes: ArrayLike | None
) -> tuple[Data, tuple[Hashable, ...]]:
    """The data with each row's class number as its response, and the classes.

    A class that only rows of weight zero have is absent.
    """
    present = data.present
    labels = _read_labels(y, "y", len(data.block.X), present)
    if classes is not None:
        listed = _read_classes(classes)
    elif is_traced(labels):
        raise InputError(
            "y is traced, so its classes cannot be read. Pass classes=, such as (0, 1)."
        )
    else:
        listed = _classes_of(labels, None if is_traced(present) else present)
    codes = _positions(labels, listed)
    data = data.holding(response=codes).requiring(
        codes >= 0,
        lambda row: f"y has {labels[row]} at row {row}, which is not in classes={listed}.",
    )
    for index, label in enumerate(listed if classes is not None else ()):
        if known_false((codes == index if present is None else (codes == index) & present).any()):
            raise InputError(f"The class {label!r} has no rows in y. Leave it out of classes.")
    return data, listed


def with_groups(data: Data, groups: ArrayLike) -> tuple[Data, int]:
    """The data with each row's cluster, and a bound on the number of clusters."""
    labels = _read_labels(groups, "groups", len(data.block.X), data.present)
    if is_traced(labels):
        codes = jnp.unique(labels, return_inverse=True, size=len(labels))[1]
        return data.holding(groups=codes), len(labels)
    position: dict[Hashable, int] = {}
    numbered = [position.setdefault(label, len(position)) for label in labels.tolist()]
    return data.holding(groups=np.array(numbered, np.int32)), len(position)


def _read_labels(y: Any, name: str, count: int | None, present: Array | None = None) -> Array:
    if y is None:
        raise InputError("y is None, and must hold a label for each row of X.")
    labels = y if is_jax(y) else np.asarray(y)
    if labels.dtype.kind in "US" and isinstance(y, list | tuple):
        labels = np.array(y, object)  # NumPy would turn a NaN among texts into "nan".
    if labels.dtype.kind in "mM":  # `tolist` would turn some dates into integers.
        labels = np.fromiter(labels.flat, object).reshape(labels.shape)
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = labels[:, 0]
    if labels.ndim != 1:
        raise InputError(f"{name} has shape {labels.shape}, and must be a vector of labels.")
    require_length(labels, name, len(labels) if count is None else count)
    if labels.dtype.kind in "fc" or np.ma.is_masked(y):
        require_finite(as_real(y if np.ma.is_masked(y) else labels, name), name, None, present)
    elif labels.dtype.kind == "O":
        for row, label in enumerate(labels):
            missing = label is None or type(label).__name__ == "NAType" or label != label
            if missing and (present is None or not known_false(present[row])):
                raise InputError(f"{name} has a missing label at row {row}. Drop or fill it.")
    return labels


def _read_classes(classes: ArrayLike) -> tuple[Hashable, ...]:
    if is_traced(classes):
        raise InputError("classes is traced, and must be concrete, such as (0, 1).")
    listed = tuple(_read_labels(classes, "classes", None).tolist())
    if len(set(listed)) < max(len(listed), 2):
        raise InputError(f"classes is {listed!r:.60}, and must list at least two distinct labels.")
    return listed


def _classes_of(labels: Array, present: Array | None) -> tuple[Hashable, ...]:
    """The sorted labels of the rows that are present."""
    found: list = []
    if is_jax(labels):
        # One reduction for each class leaves sharded labels where they are.
        waiting = jnp.ones_like(labels, bool) if present is None else present
        while len(found) <= MOST_CLASSES and waiting.any():
            found.append(jnp.where(waiting, labels, jnp.nanmax(labels)).min().item())
            waiting = waiting & (labels > found[-1])
    else:
        kept = labels if present is None else labels[np.asarray(present)]
        try:
            found = sorted(set(kept) if kept.dtype.kind == "O" else _distinct(kept))
        except TypeError:
            kinds = " and ".join(sorted({type(label).__name__ for label in kept}))
            raise InputError(f"y mixes labels of type {kinds}. Convert them to one type.") from None
    if len(found) > MOST_CLASSES or any(isinstance(label, float) and label % 1 for label in found):
        raise InputError(
            f"y has {len(found)} or more distinct values, and looks continuous rather than like "
            'class labels. For proportions use glm(X, y, "binomial"), and for other numbers '
            "least_squares. If they are labels, list them in classes=."
        )
    if len(found) < 2:
        raise InputError(f"y has only one class, {found[0]!r}, and needs at least two classes.")
    return tuple(found)


def _distinct(labels: Array) -> list:
    """The distinct labels. If there are two, min and max find them ten times as fast as a sort."""
    ends = [labels.min(), labels.max()] if labels.dtype.kind in "fiub" else []
    if ends and ((labels == ends[0]) | (labels == ends[1])).all():
        return list({end.item() for end in ends})
    return np.unique(labels).tolist()


def _positions(labels: Array, classes: tuple[Hashable, ...]) -> Array:
    """Each label's position among the classes, or −1."""
    if is_jax(labels) or (labels.dtype.kind in "fiub" and len(classes) <= _FEW_CLASSES):
        codes = namespace(labels).full_like(labels, -1, dtype="int32")
        for index, label in enumerate(classes):
            if is_jax(labels) and not fits_device(np.array([label])):
                raise InputError(f"y is a JAX array, which cannot hold the class {label!r}.")
            codes = codes + (labels == label) * np.int32(index + 1)
        return codes
    position = {label: index for index, label in enumerate(classes)}
    return np.array([position.get(label, -1) for label in labels.tolist()], np.int32)


def fits_device(values: np.ndarray) -> bool:
    """Whether these are numbers, and any whole ones stay as they are at JAX's precision."""
    if values.dtype.kind not in "fiub":
        return False
    return bool(((values.astype(jnp.result_type(values)) == values) | (values % 1 != 0)).all())
