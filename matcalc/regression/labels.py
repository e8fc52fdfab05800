"""Class labels of any type, and what all classifiers' fits share."""

from dataclasses import field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from matcalc.arrays import as_real, is_jax, is_traced
from matcalc.errors import InputError
from matcalc.optimize.control import known_true, namespace
from matcalc.regression.fits import STATIC, Fit, fit_class
from matcalc.regression.inputs import Data, read_data, read_design, read_weights, require_length
from matcalc.regression.tables import require_aligned, require_finite

_MOST_CLASSES = 1000
_FEW_CLASSES = 16  # Up to here, comparing with each class is faster than sorting.


def read_labelled(X: Any, y: Any, weights: Any, classes: Any, *others: Any) -> tuple[Data, tuple]:
    """Checked rows whose labels are positions in the classes, and the classes.

    A class that only rows of weight zero have is absent. A traced label that is not among the
    classes gets the position −1.
    """
    labels = _read_labels(y, "y")
    count = len(read_design(X)[0])
    require_length(labels, "y", count)
    require_aligned(X, y=y, weights=weights)
    weights = read_weights(weights, count)
    present = None if weights is None or is_traced(weights) else weights > 0
    if classes is not None:
        classes = _read_classes(classes)
    elif is_traced(labels):
        raise InputError(
            "y is traced, so its classes cannot be read. Pass classes=, such as (0, 1)."
        )
    else:
        classes = _distinct(labels, present)
    codes = _positions(labels, classes)
    data = read_data(X, None, weights, *others, labels=codes)
    if len(classes) < 2:
        raise InputError(f"y has only one class, {classes[0]!r}, and needs at least two classes.")
    if not is_traced(codes, weights):
        _require_classes(labels, codes, present, classes)
    return data, classes


def _read_labels(y: Any, name: str) -> Any:
    if y is None:
        raise InputError("y is None, and must hold a label for each row of X.")
    labels = y if is_jax(y) else np.asarray(y)
    if labels.dtype.kind in "US" and isinstance(y, list | tuple):
        labels = np.array(y, object)  # NumPy would turn a NaN among texts into "nan".
    if labels.dtype.kind in "mM":  # Listing dates as they are would turn some into integers.
        labels = np.fromiter(labels.flat, object).reshape(labels.shape)
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = labels[:, 0]
    if labels.ndim != 1:
        raise InputError(f"{name} has shape {labels.shape}, and must be a vector of class labels.")
    if labels.dtype.kind in "fc" or np.ma.is_masked(y):
        require_finite(as_real(y if np.ma.is_masked(y) else labels, name), name)
    elif labels.dtype.kind == "O":
        for row, label in enumerate(labels):
            if label is None or type(label).__name__ == "NAType" or label != label:
                raise InputError(f"{name} has a missing label at row {row}. Drop or fill it.")
    return labels


def _read_classes(classes: Any) -> tuple:
    if is_traced(classes):
        raise InputError("classes is traced, and must be concrete, such as (0, 1).")
    listed = tuple(_read_labels(classes, "classes").tolist())
    if len(set(listed)) < max(len(listed), 2):
        raise InputError(f"classes is {listed!r:.60}, and must list at least two distinct labels.")
    return listed


def _distinct(labels: Any, present: Any) -> tuple:
    """The sorted labels of the rows that are present."""
    found: list = []
    if is_jax(labels, present) and labels.dtype.kind in "fiub":
        # One reduction for each class leaves sharded labels where they are.
        waiting = jnp.ones_like(labels, bool) if present is None else present
        while len(found) <= _MOST_CLASSES and waiting.any():
            found.append(jnp.where(waiting, labels, labels.max()).min().item())
            waiting = waiting & (labels > found[-1])
    else:
        kept = labels if present is None else labels[np.asarray(present)]
        try:
            found = sorted(set(kept) if kept.dtype.kind == "O" else np.unique(kept).tolist())
        except TypeError:
            kinds = " and ".join(sorted({type(label).__name__ for label in kept}))
            raise InputError(f"y mixes labels of type {kinds}. Convert them to one type.") from None
    fractional = any(isinstance(label, float) and label % 1 for label in found)
    if len(found) > (max(2, len(labels) // 4) if fractional else _MOST_CLASSES):
        raise InputError(
            f"y has {len(found)} or more distinct values, so it looks continuous rather than like "
            "class labels. Use least_squares, or pass classes=."
        )
    return tuple(found)


def _positions(labels: Any, classes: tuple) -> Any:
    if is_jax(labels) or (labels.dtype.kind in "fiub" and len(classes) <= _FEW_CLASSES):
        codes = namespace(labels).full_like(labels, -1, dtype="int32")
        for index, label in enumerate(classes):
            codes = codes + (labels == label) * np.int32(index + 1)
        return codes
    position = {label: index for index, label in enumerate(classes)}
    return np.array([position.get(label, -1) for label in labels.tolist()], np.int32)


def _require_classes(labels: Any, codes: Any, present: Any, classes: tuple) -> None:
    """Refuse a label that is not a class, and a class that has no rows."""
    counted = codes if present is None else namespace(codes, present).where(present, codes, -2)
    if known_true((counted == -1).any()):
        row = int((counted == -1).argmax())
        raise InputError(f"y has {labels[row]} at row {row}, which is not in classes={classes}.")
    for index, label in enumerate(classes):
        if not (counted == index).any():
            raise InputError(f"The class {label!r} has no rows in y. Leave it out of classes.")


@fit_class
class ClassifierFit(Fit):
    """A fit that predicts classes. With two, `coef` scores the second against the first."""

    _classes: tuple = field(metadata=STATIC)

    @property
    def classes(self) -> np.ndarray:
        """The labels, in the order of the columns of `predict_proba`."""
        return np.array(self._classes)

    def decision_function(self, X: Any) -> Any:
        """The log-odds of each row, or with more than two classes a score for each class."""
        return self._per_row(self._linear, X)

    def predict_log_proba(self, X: Any) -> Any:
        """The logarithm of `predict_proba`, accurate even where that underflows."""
        return self._per_row(self._log_probabilities, X)

    def predict_proba(self, X: Any) -> Any:
        """The probability of each class, in a column for each of `classes`."""
        return self._per_row(lambda X: namespace(X).exp(self._log_probabilities(X)), X)

    def predict(self, X: Any) -> Any:
        """The most probable class of each row. Labels that are not numbers come as NumPy's."""
        chosen, classes = self._per_row(lambda X: self._scores(X).argmax(axis=1), X), self.classes
        if is_jax(chosen) and classes.dtype.kind in "fiub":
            # Unlike indexing, selecting keeps the sharding of the rows.
            return jax.lax.select_n(
                chosen.astype("int32"),
                *(jnp.full_like(chosen, label, jnp.asarray(classes).dtype) for label in classes),
            )
        if is_traced(chosen):
            raise InputError("JAX cannot trace labels that are not numbers. Use predict_proba.")
        return classes[np.asarray(chosen)]

    def _scores(self, X: Any) -> Any:
        scores = self._linear(X)
        xp = namespace(scores)
        return xp.stack([xp.zeros_like(scores), scores], axis=1) if scores.ndim == 1 else scores

    def _log_probabilities(self, X: Any) -> Any:
        scores = self._scores(X)
        xp = namespace(scores)
        scores = scores - scores.max(axis=1, keepdims=True)
        return scores - xp.log(xp.exp(scores).sum(axis=1, keepdims=True))

    @property
    def _captions(self) -> list[str]:
        if len(self._classes) == 2:
            return [f"{self._classes[1]} against {self._classes[0]}"]
        return [f"class {label}" for label in self._classes]
