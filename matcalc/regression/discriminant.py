"""Linear discriminant analysis.

Factorising the design behind the classes' indicators gives their means in the first rows, and
the scatter within the classes in the rest. So this is the reduction of least squares again.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from matcalc.arrays import as_real, is_jax
from matcalc.errors import InputError
from matcalc.optimize.control import epsilon, known_true, namespace
from matcalc.optimize.dense import cholesky, invert_triangle, norms, thin_svd
from matcalc.optimize.options import read_count, read_fraction
from matcalc.optimize.result import warn
from matcalc.regression import kernels
from matcalc.regression.fits import failed, fit_class, unless_failed, warn_of_dependence
from matcalc.regression.frame import Frame
from matcalc.regression.implicit import differentiated_as
from matcalc.regression.labels import ClassifierFit, read_labelled
from matcalc.regression.reduction import reduce_rows
from matcalc.regression.report import Summary
from matcalc.regression.rows import Block, Rows
from matcalc.regression.tables import describe_columns, require_finite


@fit_class
class DiscriminantFit(ClassifierFit):
    """A fit of Gaussian classes that share a covariance.

    `means` has a row for each class. The columns of `scalings` are the discriminant directions,
    and `explained_variance_ratio` their shares of the variance between the classes.
    """

    means: Any
    priors: Any
    scalings: Any
    explained_variance_ratio: Any
    rows: Any

    def transform(self, X: Any, components: int | None = None) -> Any:
        """Project rows on the first discriminant directions. Within a class the variance is 1."""
        available = self.scalings.shape[1]
        count = available if components is None else read_count(components, "components")
        if count > available:
            raise InputError(f"components is {count}, but this fit has only {available}.")
        return self._per_row(lambda X: (X - self.priors @ self.means) @ self.scalings[:, :count], X)

    def summary(self) -> Summary:
        """The priors, and the coefficients of the classes' scores."""
        facts = {
            "rows": self.rows,
            "priors": self.priors,
            "shares of the variance between classes": self.explained_variance_ratio,
        }
        return self._plain_summary("Linear discriminant analysis", facts)


def lda(
    X: Any,
    y: Any,
    priors: Any = None,
    shrinkage: float = 0.0,
    *,
    weights: Any = None,
    classes: Any = None,
) -> DiscriminantFit:
    """Fit Gaussian classes with one covariance, by maximum likelihood.

    `priors` are the classes' probabilities, by default their shares of the rows. `shrinkage`,
    from 0 to 1, replaces the covariance S by (1 − shrinkage) S + shrinkage tr(S)/p I. It is
    needed when columns outnumber rows, or when one is constant within each class: that is an
    error, since the classes would be infinitely far apart. `weights` and `classes` are as for
    `logistic`.
    """
    shrinkage = read_fraction(0.0 if shrinkage is None else shrinkage, "shrinkage")
    data, labels = read_labelled(X, y, weights, classes, priors)
    model = _Discriminant(labels, tuple(map(type, labels)), shrinkage)
    fit, _, status = data.run(model, _read_priors(priors, len(labels)))
    fit = fit._delivered(data)
    if known_true(status.perfect.any()):
        columns = describe_columns(np.flatnonzero(jax.device_get(status.perfect)), data.names)
        remedy = "Use logistic with a penalty" if shrinkage else "Pass shrinkage, such as 0.1"
        raise InputError(
            f"The classes are separated perfectly by {columns}: a combination of those does not "
            f"vary within the classes, so the covariance is singular. {remedy}, or drop a column."
        )
    if failed(fit):
        warn("The fit did not converge, because the data overflow their floating-point type.")
    elif not shrinkage:
        warn_of_dependence(status.rank, status.dependent, 1, data.names)
    return fit


def _read_priors(priors: Any, classes: int) -> Any:
    if priors is None:
        return None
    values = as_real(priors, "priors")
    if values.shape != (classes,):
        raise InputError(f"priors has shape {values.shape}, but there are {classes} classes.")
    require_finite(values, "priors")
    if known_true((values.min() <= 0) | (abs(values.sum() - 1) > 1e-5)):
        raise InputError(f"priors are {values}, and must be positive and sum to 1.")
    return values if is_jax(values) else values.astype(float)


class _Status(NamedTuple):
    rank: Any
    dependent: Any
    perfect: Any  # For each column, whether the means differ where the classes do not vary.


class _Whitening(NamedTuple):
    """Rows times S and times S', where SS' is the inverse covariance in the frame."""

    forward: Callable[[Any], Any]
    back: Callable[[Any], Any]

    @staticmethod
    def by(root: Any) -> "_Whitening":
        return _Whitening(lambda rows: rows @ root, lambda rows: rows @ root.T)


@dataclass(frozen=True)
class _Discriminant:
    labels: tuple
    kinds: tuple  # Of the labels, since a compiled program would take False for 0.
    shrinkage: float

    def __call__(self, rows: Rows, priors: Any) -> tuple[DiscriminantFit, Frame, _Status]:
        return differentiated_as(self._nearby, self._solve, rows, priors)

    def _solve(self, rows: Rows, priors: Any) -> tuple[DiscriminantFit, Frame, _Status]:
        classes = len(self.labels)
        reduction = reduce_rows(rows, classes)
        frame, design, root = reduction.frame, reduction.design, reduction.root[classes:, classes:]
        xp, roots = namespace(design), design.diagonal()[:classes]
        totals, means = roots**2, design[:classes, classes:] / roots[:, None]
        within, sizes = design[classes:, classes:], norms(design)[classes:]
        gaps = (means - totals @ means / totals.sum()) * roots[:, None]
        if self.shrinkage:
            whitening = self._shrunk(frame, within / xp.sqrt(totals.sum()))
            unexplained = xp.where((reduction.rank > classes), 0, gaps)
        else:
            whitening = _Whitening.by(root * xp.sqrt(totals.sum()))
            unexplained = (gaps - gaps @ root @ (within @ root).T @ within) * reduction.dependent
        floor = epsilon(design) ** 0.4 * sizes + rows.resolution * abs(frame.offset) * 16
        perfect = norms(unexplained) > floor
        fit = self._fit(frame, totals, means, whitening, priors, ~perfect.any())
        return fit, frame, _Status(reduction.rank - classes + 1, reduction.dependent, perfect)

    def _shrunk(self, frame: Frame, deviations: Any) -> _Whitening:
        """The shrunk covariance is a multiple of I outside the span of the few `deviations`."""
        unit = frame.x_unit / frame.x_unit.max()
        _, values, vectors = thin_svd(deviations * unit)
        level = self.shrinkage * (values @ values) / frame.features
        level = namespace(level).where(level > 0, level, 1)
        gains = ((1 - self.shrinkage) * values**2 + level) ** -0.5 - level**-0.5

        def whiten(rows: Any) -> Any:
            return rows * level**-0.5 + (rows @ vectors * gains) @ vectors.T

        return _Whitening(lambda rows: whiten(rows * unit), lambda rows: whiten(rows) * unit)

    def _fit(
        self, frame: Frame, totals: Any, means: Any, whitening: _Whitening, priors: Any, valid: Any
    ) -> DiscriminantFit:
        xp = namespace(means)
        priors = totals / totals.sum() if priors is None else priors / priors.sum()
        centre = priors @ means
        white = whitening.forward(means - centre)
        coef = whitening.back(white)
        intercept = xp.log(priors) - (white * white).sum(1) / 2 - coef @ (centre + frame.offset)
        if len(means) == 2:
            coef, intercept = coef[1] - coef[0], intercept[1] - intercept[0]

        count = min(len(means) - 1, white.shape[1])
        _, values, vectors = thin_svd(white * xp.sqrt(priors)[:, None])
        vectors = vectors[:, :count] * xp.where(white[-1] @ vectors[:, :count] < 0, -1, 1)
        converged = valid & xp.isfinite(coef).all() & xp.isfinite(intercept).all()
        return DiscriminantFit(
            coef=unless_failed(converged, coef / frame.x_unit),
            intercept=unless_failed(converged, intercept),
            converged=converged,
            has_intercept=True,
            _classes=self.labels,
            means=means * frame.x_unit + frame.centre,
            priors=priors,
            scalings=(whitening.back(vectors.T) / frame.x_unit).T,
            explained_variance_ratio=values[:count] ** 2 / (values @ values),
            rows=frame.count,
        )

    def _nearby(self, rows: Rows, found: tuple, priors: Any) -> tuple:
        """The textbook's formulas, which JAX can differentiate."""
        fit, frame, status = found
        gram, classes = rows.fold(_moments, frame), frame.leading
        totals = gram.diagonal()[:classes]
        means = gram[:classes, classes:] / totals[:, None]
        covariance = (gram[classes:, classes:] - means.T * totals @ means) / totals.sum()
        if self.shrinkage:
            unit = frame.x_unit / frame.x_unit.max()
            level = self.shrinkage * (covariance.diagonal() @ unit**2) / frame.features
            covariance = (1 - self.shrinkage) * covariance + jnp.diag(level / unit**2)
        whitening = _Whitening.by(invert_triangle(cholesky(covariance)))
        return self._fit(frame, totals, means, whitening, priors, fit.converged), frame, status


def _moments(block: Block, frame: Frame) -> Any:
    design = frame.scaled(block.X, None, block.labels)
    return kernels.weighted_gram(design, block.weights / frame.weight_unit)
