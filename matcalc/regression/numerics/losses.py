"""A loss of each row's linear score eta, with the derivatives that the engine gives it.

`Derivatives` sums them over a block of rows. That one summary serves Newton's method, implicit
differentiation and the sandwich, for every smooth model.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import jax
import numpy as np

from matcalc.arrays import Array, is_jax, namespace
from matcalc.identities import losses
from matcalc.optimize.control import known_true
from matcalc.optimize.dense import absolute
from matcalc.regression.drivers.products import product
from matcalc.regression.drivers.rows import Block, are_unit
from matcalc.regression.numerics import kernels
from matcalc.regression.numerics.kernels import Kernel
from matcalc.regression.numerics.scaling import Scaling
from matcalc.symbolic.derivatives import grad, hessian
from matcalc.symbolic.formula import Formula

Constants: TypeAlias = dict[str, Array]

# How far to look along a direction, as multiples of a row's own size. The first is where exp
# does not yet overflow, and the last is beyond any kink.
_HORIZONS = (1.0, 2.0**5, 2.0**30)
# A power of eps. A typed loss may cancel terms far larger than itself, so allow it half the digits.
_VISIBLE_RISE = 0.5


class RowLoss:
    """A scalar formula of `eta`, `y` and constants. Several columns are independent targets."""

    width = 1

    def __init__(self, formula: Formula) -> None:
        self.formula = formula

    @cached_property
    def kernels(self) -> dict[str, Kernel]:
        """The formula and its two derivatives."""
        derived = self.formula, grad(self.formula, "eta"), hessian(self.formula, "eta")
        return dict(zip(("value", "slope", "curvature"), map(Kernel, derived), strict=True))

    def evaluate(self, which: str, eta: Array, y: Array, constants: Constants) -> Array:
        """One of the `kernels`, at each entry of eta."""
        kernel = self.kernels[which]
        if not is_jax(eta):
            found = kernel(eta=eta, y=y, **constants)
            return found if found.shape == eta.shape else np.broadcast_to(found, eta.shape)
        entries = eta.ravel(), namespace(eta).broadcast_to(y, eta.shape).ravel()
        return jax.vmap(lambda e, y: kernel(eta=e, y=y, **constants))(*entries).reshape(eta.shape)

    def values(self, eta: Array, y: Array, constants: Constants) -> Array:
        """Each row's loss."""
        return self.evaluate("value", eta, y, constants)

    def slopes(self, eta: Array, y: Array, constants: Constants) -> Array:
        """Each row's slope by eta."""
        return self.evaluate("slope", eta, y, constants)

    def hessian(
        self, design: Array, weights: Array, eta: Array, y: Array, constants: Constants
    ) -> tuple[Array, Array]:
        """The Hessian of the weighted sum of the losses, and the rows' total curvature."""
        curvatures = weighted(weights, self.evaluate("curvature", eta, y, constants))[:, 0]
        return kernels.weighted_gram(design, curvatures), absolute(curvatures).sum()

    def rises(
        self, eta: Array, y: Array, constants: Constants, change: Array, rounding: Array
    ) -> Array:
        """For each row, whether its loss ever rises as eta goes on in the direction `change`."""
        xp, here = namespace(eta), self.values(eta, y, constants)
        size = 1 + xp.abs(eta) + xp.abs(y)
        ahead = eta + xp.sign(change) * size * xp.asarray(_HORIZONS, eta.dtype)
        rise = self.values(ahead, y, constants) - here
        visible = np.finfo(eta.dtype).eps ** _VISIBLE_RISE * size
        # A NaN nearby is the edge of the loss's domain. One far off is only an overflow.
        risen = (rise > visible).any(axis=1) | xp.isnan(rise[:, 0])
        return risen & (xp.abs(change) > rounding)[:, 0]


SQUARED = RowLoss(losses.squared_error)


@dataclass(frozen=True)
class CrossEntropy:
    """The loss of softmax regression. eta holds orthonormal contrasts of the classes' scores."""

    classes: int

    @property
    def width(self) -> int:
        return self.classes - 1

    @cached_property
    def contrasts(self) -> np.ndarray:
        """The scores that each column of eta gives the classes: Helmert's rows."""
        sizes, classes = np.arange(1, self.classes)[:, None], np.arange(self.classes)
        return ((classes < sizes) - sizes * (classes == sizes)) / np.sqrt(sizes * (sizes + 1))

    def _scores(self, eta: Array) -> Array:
        """Laid out by class, since NumPy reduces a short last axis slowly."""
        return (self.contrasts.T.astype(eta.dtype) @ eta.T).T

    def _margins(self, eta: Array, y: Array) -> tuple[Array, Array]:
        """Each class's score less that of the row's own class, and a mask of the own class."""
        scores, own = self._scores(eta), (np.arange(self.classes)[:, None] == y.T).T
        return scores - (scores * own).sum(axis=1, keepdims=True), own

    def values(self, eta: Array, y: Array, constants: Constants) -> Array:
        return cross_entropies(M=self._margins(eta, y)[0])[:, None]

    def slopes(self, eta: Array, y: Array, constants: Constants) -> Array:
        # By the chain rule the own class gets minus the others' sum, so p − 1 never cancels.
        margins, own = self._margins(eta, y)
        others = probabilities(M=margins) * ~own
        slopes = others - own * others.sum(axis=1, keepdims=True)
        return slopes @ self.contrasts.T.astype(eta.dtype)

    def hessian(
        self, design: Array, weights: Array, eta: Array, y: Array, constants: Constants
    ) -> tuple[Array, Array]:
        """The block of two classes is −X' diag(w p q) X, and the blocks in a row sum to zero."""
        xp, size, contrasts = namespace(design), design.shape[1], self.contrasts.astype(eta.dtype)
        shares = probabilities(M=self._scores(eta))
        by_class = (shares[:, :, None] * design[:, None, :]).reshape(len(design), -1)
        pairs = kernels.weighted_gram(by_class, weights).reshape(self.classes, size, -1, size)
        pairs, same = pairs.transpose(1, 3, 0, 2), np.eye(self.classes, dtype=bool)
        blocks = xp.where(same, xp.where(same, 0, pairs).sum(axis=3, keepdims=True), -pairs)
        by_contrast = (contrasts @ blocks @ contrasts.T).transpose(0, 2, 1, 3)
        return by_contrast.reshape(size * self.width, -1), weights @ (1 - (shares**2).sum(axis=1))

    def rises(
        self, eta: Array, y: Array, constants: Constants, change: Array, rounding: Array
    ) -> Array:
        return namespace(eta).any(self._margins(change, y)[0] > rounding, axis=1)


Loss: TypeAlias = RowLoss | CrossEntropy
"""A loss of the scores eta, which have a row per observation and `width` columns."""

cross_entropies = Kernel(losses.cross_entropies)
probabilities = Kernel(losses.d_margin_cross_entropy.result)


def weighted(weights: Array, terms: Array) -> Array:
    """Each row's terms times its weight. An absent row gives zero even if its terms overflow."""
    if are_unit(weights):
        return terms
    column = weights[:, None]
    if known_true(weights.all()):
        return column * terms
    xp = namespace(terms)
    return column * xp.where((column != 0) | xp.isfinite(terms), terms, 0)


def scores(
    block: Block, scaling: Scaling, theta: Array, basis: Array | None = None
) -> tuple[Array, Array, Array]:
    """A block's design, in a `basis` if one is given; its scores; and the y of its loss."""
    table, size = scaling.scaled(block.X, block.targets), scaling.parameters
    design = table[:, :size] if basis is None else table[:, :size] @ basis
    eta = design @ theta if block.offset is None else design @ theta + block.offset[:, None]
    y = table[:, size:] if block.response is None else block.response[:, None]
    return design, eta, y.astype(eta.dtype, copy=False)


def table_gram(block: Block, scaling: Scaling) -> Array:
    """The Gram matrix of a block's scaled table, in a form that JAX can differentiate."""
    table = scaling.scaled(block.X, block.targets, block.response)
    return kernels.weighted_gram(table, block.weights / scaling.weight_unit)


class Totals(NamedTuple):
    """Sums over the rows, with the weights in their unit. Some have an entry per target."""

    rows: Array  # Of the rows with a positive weight.
    weight: Array
    loss: Array
    magnitude: Array  # Σ w |loss|
    slope_squares: Array  # Σ w slope²
    curvature: Array  # Σ w |curvature|
    meat: Any = None  # Σ gg' over the rows' gradients g, for a fit with the sandwich's errors.


@dataclass(frozen=True)
class Derivatives:
    """The block summary of a loss: its gradient, its Hessian and its `Totals`."""

    loss: Loss
    robust: bool = False  # Whether to sum the `meat`.

    def __call__(
        self, block: Block, scaling: Scaling, basis: Array | None, z: Array, constants: Constants
    ) -> tuple[Array, Array, Totals]:
        weights = block.weights / scaling.weight_unit
        design, eta, y = scores(block, scaling, z, basis)
        values = weighted(weights, self.loss.values(eta, y, constants))
        slopes = self.loss.slopes(eta, y, constants)
        hessian, curvature = self.loss.hessian(design, weights, eta, y, constants)
        weighted_slopes = weighted(weights, slopes)
        squares = weighted(weights, slopes**2).sum()
        meat = kernels.weighted_gram(design, weighted_slopes[:, 0] ** 2) if self.robust else None
        count, magnitude = (weights > 0).sum(dtype="int32"), absolute(values).sum()
        totals = Totals(count, weights.sum(), values.sum(0), magnitude, squares, curvature, meat)
        return product(design.T, weighted_slopes), hessian, totals


@dataclass(frozen=True)
class RoughGradient:
    """The gradient by the intercept and by the coefficients, from X as it is.

    It copies nothing, and so takes a fraction of the time. Large offsets cost it digits.
    """

    loss: Loss

    def __call__(
        self, block: Block, intercept: Array, coef: Array, constants: Constants
    ) -> tuple[Array, Array]:
        eta = product(block.X, coef)
        eta += intercept if block.offset is None else intercept + block.offset[:, None]
        y = block.response[:, None].astype(eta.dtype, copy=False)
        slopes = weighted(block.weights, self.loss.slopes(eta, y, constants))
        return slopes.sum(axis=0), product(block.X.T, slopes)
