"""What the fits of all classifiers share."""

from collections.abc import Hashable
from dataclasses import field

import jax
import jax.numpy as jnp
import numpy as np

from matcalc.arrays import Array, ArrayLike, is_jax, is_traced, namespace
from matcalc.errors import InputError
from matcalc.optimize.control import known_true
from matcalc.regression.data.labels import fits_device
from matcalc.regression.results.fit import STATIC, Fit, fit_class


@fit_class
class ClassifierFit(Fit):
    """A fit that predicts classes. With two, `coef` scores the second against the first.

    One that has not `converged` predicts no class, and its scores and probabilities are NaN.
    """

    _classes: tuple[Hashable, ...] = field(default=(), metadata=STATIC)

    @property
    def classes(self) -> np.ndarray:
        """The labels, in the order of the columns of `predict_proba`."""
        texts = {isinstance(label, str) for label in self._classes}
        return np.array(self._classes, object if len(texts) > 1 else None)

    def decision_function(self, X: ArrayLike) -> Array:
        """The log-odds of each row, or with more than two classes a score for each class."""
        return self._per_row(ClassifierFit._decisions, X)

    def predict_log_proba(self, X: ArrayLike) -> Array:
        """The logarithm of `predict_proba`, accurate even where that underflows."""
        return self._per_row(ClassifierFit._log_probabilities, X)

    def predict_proba(self, X: ArrayLike) -> Array:
        """The probability of each class, in a column for each of `classes`."""
        return self._per_row(lambda fit, X: namespace(X).exp(fit._log_probabilities(X)), X)

    def predict(self, X: ArrayLike) -> Array:
        """The most probable class of each row. Labels that JAX cannot hold come as NumPy's.

        A failed fit raises an error. In a trace or a batch it predicts NaN instead, or the least
        int32 if the labels are integers or booleans.
        """
        failed, classes = ~namespace(self.converged).all(self.converged), self.classes
        as_jax = is_jax(chosen := self._chosen(X)) and fits_device(classes)
        if known_true(failed) and not (as_jax and self._batch_axes):
            raise InputError("This fit failed to converge, so it predicts no class.")
        if not as_jax:
            if is_traced(chosen):
                raise InputError("JAX cannot hold these labels in a trace. Use predict_proba.")
            return classes[np.asarray(chosen)]
        if is_traced(failed) or known_true(failed):
            floating = classes.dtype.kind == "f"
            classes = np.append(classes, np.nan if floating else np.iinfo(np.int32).min)
        # Unlike indexing, selecting keeps the sharding of the rows.
        options = (jnp.full_like(chosen, label, jnp.result_type(classes)) for label in classes)
        return jax.lax.select_n(chosen, *options)

    def _chosen(self, X: ArrayLike) -> Array:
        """The position of each row's class. A failed fit gives the number of classes."""

        def position(fit: ClassifierFit, X: Array) -> Array:
            xp, best = namespace(X), fit._scores(X).argmax(axis=1)
            best = xp.where(fit.converged, best, len(fit._classes))
            return fit._like_y(best.astype("int32"))

        return self._per_row(position, X)

    def _decisions(self, X: Array) -> Array:
        scores = self._linear(X)
        return namespace(scores).where(self.converged, scores, np.nan)

    def _scores(self, X: Array) -> Array:
        scores = self._decisions(X)
        xp = namespace(scores)
        return xp.stack([xp.zeros_like(scores), scores], axis=1) if scores.ndim == 1 else scores

    def _log_probabilities(self, X: Array) -> Array:
        xp, scores = namespace(X), self._scores(X)
        if xp is np:  # NumPy reduces a short contiguous axis slowly.
            scores = np.asfortranarray(scores)
        scores = scores - scores.max(axis=1, keepdims=True)
        return scores - xp.log(xp.exp(scores).sum(axis=1, keepdims=True))

    @property
    def _captions(self) -> list[str]:
        if len(self._classes) == 2:
            return [f"{self._classes[1]} against {self._classes[0]}"]
        return [f"class {label}" for label in self._classes]
