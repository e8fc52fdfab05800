"""Linear discriminant analysis.

In the triangular factor of [class indicators, X], the first rows hold the classes' means and the
rest the scatter within the classes. So LDA uses the same reduction as least squares.
"""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from matcalc.arrays import Array, ArrayLike, epsilon, is_traced, namespace
from matcalc.errors import InputError
from matcalc.optimize.control import Flag, known_true, select, when
from matcalc.optimize.dense import cholesky, invert_triangle, norms, thin_svd
from matcalc.optimize.options import read_count, read_fraction
from matcalc.optimize.steps import ROUNDINGS
from matcalc.regression.data.gate import read_data
from matcalc.regression.data.labels import with_classes
from matcalc.regression.data.parameters import read_parameter
from matcalc.regression.data.tables import by_label, describe_columns
from matcalc.regression.drivers.rows import Block, Rows
from matcalc.regression.numerics.losses import table_gram
from matcalc.regression.numerics.reduction import reduce_rows
from matcalc.regression.numerics.scaling import Scaling
from matcalc.regression.results.classifier import ClassifierFit
from matcalc.regression.results.fit import coefficients, finalised, fit_class, warn_of_dependence
from matcalc.regression.results.summary import Summary

_PRIORS_ROUNDING = 1e-5  # Priors typed to six digits, or held in float32, sum to 1 within this.
_VISIBLE_GAP = 0.4  # A power of eps. A smaller relative gap between means may be rounding error.


@fit_class
class DiscriminantFit(ClassifierFit):
    """A fit of Gaussian classes that share a covariance.

    `means` has a row for each class. The columns of `scalings` are the discriminant directions,
    and `explained_variance_ratio` their shares of the variance between the classes.
    """

    means: Array
    priors: Array
    scalings: Array
    explained_variance_ratio: Array
    rows: Array
    _centre: Array  # An ordinary row, relative to any origin.
    _projected: Array  # What `transform` gives for that row.

    def transform(self, X: ArrayLike, components: int | None = None) -> Array:
        """Project rows on the first discriminant directions. Within a class the variance is 1."""
        available = self.scalings.shape[-1]
        count = available if components is None else read_count(components, "components")
        if count > available:
            raise InputError(f"components is {count}, but this fit has only {available}.")
        return self._per_row(
            lambda fit, X: ((X - fit._centre) @ fit.scalings + fit._projected)[:, :count], X
        )

    def summary(self) -> Summary:
        """The priors, and the coefficients of the classes' scores."""
        facts: dict[str, object] = {
            "rows": self.rows,
            "priors": self.priors,
            "shares of the variance between classes": self.explained_variance_ratio,
        }
        return self._plain_summary("Linear discriminant analysis", facts)


def lda(
    X: ArrayLike,
    y: ArrayLike,
    priors: ArrayLike | None = None,
    shrinkage: float = 0.0,
    *,
    weights: ArrayLike | None = None,
    classes: ArrayLike | None = None,
) -> DiscriminantFit:
    """Fit Gaussian classes with one covariance, by maximum likelihood.

    `priors` are the classes' probabilities, by default their shares of the rows. A dict or a
    Series is matched by label. `weights` and `classes` are as for `logistic`.

    `shrinkage`, from 0 to 1, replaces the covariance S by (1 − shrinkage) S + shrinkage tr(S)/p I.
    Without it, more columns than rows are an error, as is a column that is constant within each
    class: the classes would be infinitely far apart.
    """
    shrinkage = read_fraction(0.0 if shrinkage is None else shrinkage, "shrinkage")
    traced = priors if is_traced(priors) else None
    data, labels = with_classes(read_data(X, y, weights, traced, read_y=False), y, classes)
    solver, shares = _Discriminant(len(labels), shrinkage), _read_priors(priors, labels)
    fit, status = data.centred(True).fit(solver, shares)
    if known_true(status.perfect.any()):
        columns = describe_columns(
            np.flatnonzero(jax.device_get(status.perfect)), data.schema.names
        )
        remedy = "Use logistic with a penalty" if shrinkage else "Pass shrinkage, such as 0.1"
        raise InputError(
            f"The classes are separated perfectly by {columns}: a combination of those does not "
            f"vary within the classes, so the covariance is singular. {remedy}, or drop a column."
        )
    fit = finalised(replace(fit, _classes=labels), data, status.unsolved)
    if not shrinkage:
        warn_of_dependence(fit, status.rank, status.dependent)
    return fit


def _read_priors(priors: ArrayLike | None, classes: tuple[Hashable, ...]) -> Array | None:
    if priors is None:
        return None
    wanted = f"a vector with an entry for each of the {len(classes)} classes"
    values = read_parameter(by_label(priors, "priors", classes), "priors", 1, wanted)
    if len(values) != len(classes):
        raise InputError(f"priors has shape {values.shape}, and must be {wanted}.")
    if known_true((values.min() <= 0) | (abs(values.sum() - 1) > _PRIORS_ROUNDING)):
        raise InputError(f"priors are {values}, and must be positive and sum to 1.")
    return values


class _Status(NamedTuple):
    scaling: Scaling
    rank: Array
    dependent: Array
    perfect: Array  # For each column, whether the means differ where the classes do not vary.
    unsolved: Flag


class _Scores(NamedTuple):
    """The model of the rows as the solver saw them, relative to any origin."""

    parameters: Array
    centre: Array
    projected: Array
    means: Array
    priors: Array
    scalings: Array
    explained_variance_ratio: Array


class _Whitening(NamedTuple):
    """Rows times S and times S', where SS' is the inverse of the scaled covariance."""

    forward: Callable[[Array], Array]
    back: Callable[[Array], Array]

    @staticmethod
    def by(inverse: Array) -> "_Whitening":
        return _Whitening(lambda rows: rows @ inverse, lambda rows: rows @ inverse.T)


@dataclass(frozen=True)
class _Discriminant:
    """The solver, from rows to a fit."""

    classes: int
    shrinkage: float

    def __call__(self, rows: Rows, priors: Array | None) -> tuple[DiscriminantFit, _Status]:
        found, status = rows.solve(self._solve, self._differentiable, priors)
        valid = ~(status.perfect.any() | status.unsolved)
        means = when(status.scaling.sheared, lambda: self._means(rows), found.means)
        fit = DiscriminantFit(
            **coefficients(found.parameters, 1, valid, rows.origin),
            means=means if rows.origin is None else means + rows.origin,
            priors=found.priors,
            scalings=found.scalings,
            explained_variance_ratio=found.explained_variance_ratio,
            rows=status.scaling.count,
            _centre=found.centre,
            _projected=found.projected,
        )
        return fit, status

    def _means(self, rows: Rows) -> Array:
        """The classes' means from the raw rows. Centring on a huge row would round them away."""
        sums, totals = rows.fold(self._class_sums)
        return sums / totals[:, None]

    def _class_sums(self, block: Block) -> tuple[Array, Array]:
        members = (block.response == np.arange(self.classes)[:, None]) * block.weights
        return members @ block.X, members.sum(axis=1)

    def _solve(self, rows: Rows, priors: Array | None) -> tuple[_Scores, _Status]:
        classes = self.classes
        reduction = reduce_rows(rows, classes, shears=not self.shrinkage)
        scaling, design = reduction.scaling, reduction.design
        inverse = reduction.inverse_factor[classes:, classes:]
        xp, roots = namespace(design), design.diagonal()[:classes]  # Of each class's total weight.
        totals, means = roots**2, design[:classes, classes:] / roots[:, None]
        within, sizes = design[classes:, classes:], norms(design)[classes:]
        gaps = (means - totals @ means / totals.sum()) * roots[:, None]
        # A gap between means outside the span of the scatter separates the classes perfectly.
        if self.shrinkage:
            whitening = self._shrunk(scaling, within / xp.sqrt(totals.sum()))
            unexplained = xp.where(reduction.rank > classes, 0, gaps)
        else:
            whitening = _Whitening.by(inverse * xp.sqrt(totals.sum()))
            explained = gaps @ inverse @ (within @ inverse).T @ within
            unexplained = (gaps - explained) * reduction.dependent
        rounding = ROUNDINGS * rows.resolution * xp.abs(scaling.scaled_centre)
        floor = epsilon(design) ** _VISIBLE_GAP * sizes + rounding
        perfect = (norms(unexplained) > floor) & ~reduction.unsolved
        rank = reduction.rank - classes + 1
        status = _Status(scaling, rank, reduction.dependent, perfect, reduction.unsolved)
        return _scores(scaling, totals, means, whitening, priors), status

    def _shrunk(self, scaling: Scaling, deviations: Array) -> _Whitening:
        """The whitening of the shrunk covariance, with no p × p matrix for wide data.

        Outside the span of the rows of `deviations`, that covariance is a multiple of I.
        """
        unit = scaling.x_unit / scaling.x_unit.max()
        _, values, vectors = thin_svd(deviations * unit)
        level = self.shrinkage * (values @ values) / scaling.features
        level = namespace(level).where(level > 0, level, 1)
        gains = ((1 - self.shrinkage) * values**2 + level) ** -0.5 - level**-0.5

        def whiten(rows: Array) -> Array:
            return rows * level**-0.5 + (rows @ vectors * gains) @ vectors.T

        return _Whitening(lambda rows: whiten(rows * unit), lambda rows: whiten(rows) * unit)

    def _differentiable(
        self, rows: Rows, found: tuple, priors: Array | None
    ) -> tuple[_Scores, _Status]:
        """The same model by the textbook's formulas, which give `_solve` its derivative."""
        scaling = found[1].scaling
        gram, classes = rows.fold(table_gram, scaling), scaling.leading
        totals = gram.diagonal()[:classes]
        means = gram[:classes, classes:] / totals[:, None]
        covariance = (gram[classes:, classes:] - means.T * totals @ means) / totals.sum()
        if self.shrinkage:
            unit = scaling.x_unit / scaling.x_unit.max()
            level = self.shrinkage * (covariance.diagonal() @ unit**2) / scaling.features
            covariance = (1 - self.shrinkage) * covariance + jnp.diag(level / unit**2)
        whitening = _Whitening.by(invert_triangle(cholesky(covariance)))
        return _scores(scaling, totals, means, whitening, priors), found[1]


def _scores(
    scaling: Scaling, totals: Array, means: Array, whitening: _Whitening, priors: Array | None
) -> _Scores:
    xp = namespace(means)
    priors = totals / totals.sum() if priors is None else priors / priors.sum()
    centre = priors @ means
    white = whitening.forward(means - centre)
    coef = whitening.back(white)
    intercept = (
        xp.log(priors) - (white * white).sum(1) / 2 - coef @ (centre + scaling.scaled_centre)
    )
    parameters = xp.concatenate([intercept[None], scaling.slopes(scaling.padded(coef.T))])

    count = min(len(means) - 1, white.shape[1])
    _, values, vectors = thin_svd(white * xp.sqrt(priors)[:, None])
    vectors = vectors[:, :count] * xp.where(white[-1] @ vectors[:, :count] < 0, -1, 1)
    directions, row = whitening.back(vectors.T).T, centre * scaling.x_unit + scaling.centre
    projected = 0 * values[:count]
    if (shear := scaling.shear) is not None:  # The mean of the means may be huge.
        gap = (shear.linear(shear.centre[None])[0] - row) / scaling.x_unit
        row, projected = select(shear.active, (shear.centre, gap @ directions), (row, projected))
    return _Scores(
        parameters[:, 1:] - parameters[:, :1] if len(means) == 2 else parameters,
        row,
        projected,
        means * scaling.x_unit + scaling.centre,
        priors,
        scaling.slopes(scaling.padded(directions)),
        values[:count] ** 2 / (values @ values),
    )
