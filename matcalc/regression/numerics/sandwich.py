"""The meat of the sandwich: the scatter of the rows' gradients, or of the clusters'.

With SS' the inverse Hessian, the robust covariance is S (Σ uu') S' for u = S'(gradient of a row).
"""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import numpy as np

from matcalc.arrays import Array, epsilon, is_jax, namespace
from matcalc.regression.drivers.rows import Block, Rows
from matcalc.regression.numerics import huge_rows
from matcalc.regression.numerics.losses import Constants, Loss, RowLoss, scores, weighted
from matcalc.regression.numerics.scaling import Scaling

# A power of eps: the relative error of a leverage or a score, in a design whose conditioning
# costs up to a quarter of the digits.
_FITTED_ERROR = 0.75


def is_high_leverage(one_minus_leverage: Array) -> Array:
    """Whether 1 − leverage is so small that the subtraction has lost a third of its digits."""
    return one_minus_leverage < 1 / huge_rows.huge_ratio(one_minus_leverage)


def is_rounding(one_minus_leverage: Array) -> Array:
    """Whether 1 − leverage is no more than its error, in a design that may cost a few digits."""
    return one_minus_leverage < epsilon(one_minus_leverage) ** _FITTED_ERROR


class Scatter(NamedTuple):
    """Σ uu' for each target, and checksums to confirm that these are the rows that were fitted."""

    meat: Array
    clusters: Array  # How many rows each has; and after `Sandwich`, how many have any.
    rows: Array
    weight: Array
    loss: Array
    rounding: Array  # A bound on the error of `loss`, in units of eps.
    doubtful: Array  # How many rows have a leverage near 1.


@dataclass(frozen=True)
class Sandwich:
    """The `Scatter` of the rows, each divided by (1 − leverage)^power.

    If weights are `frequencies`, a row counts as so many independent ones. With `clusters`, the
    rows of each are summed first. A caller that `refits` the rows of doubtful leverage gets
    them left out.
    """

    loss: Loss
    power: int = 0
    frequencies: bool = False
    clusters: int = 0
    refits: bool = False

    def __call__(
        self, rows: Rows, scaling: Scaling, theta: Array, inverse: Array, constants: Constants
    ) -> Scatter:
        limits = huge_rows.entry_limits(rows) if self.power and not self.refits else None
        found = rows.fold(self._summarise, scaling, theta, inverse, constants, limits)
        meat = found.meat.mT @ found.meat if self.clusters else found.meat
        return found._replace(meat=meat, clusters=(found.clusters > 0).sum())

    def _summarise(
        self,
        block: Block,
        scaling: Scaling,
        theta: Array,
        inverse: Array,
        constants: Constants,
        limits: Array | None,
    ) -> Scatter:
        xp, weights = namespace(block.X), block.weights / scaling.weight_unit
        design, eta, y = scores(block, scaling, theta)
        values, slopes = self.loss.values(eta, y, constants), self.loss.slopes(eta, y, constants)
        weighted_slopes, present = weighted(weights, slopes), weights > 0
        # An error e in eta moves a loss by |slope| e, and near a perfect fit by e² as well.
        terms = xp.abs(design) @ xp.abs(theta) + xp.abs(eta)
        error = epsilon(eta) ** _FITTED_ERROR * terms
        rounding = weighted(weights, terms * (abs(slopes) + error)).sum()
        rotated = design @ inverse.reshape(design.shape[1], -1)
        rotated = xp.where(present[:, None], rotated, 0)
        copies = xp.where(present, block.weights, 1) if self.frequencies else xp.ones_like(weights)
        doubtful = xp.zeros_like(present)
        if isinstance(self.loss, RowLoss) and (self.power or self.refits):
            curvatures = weighted(weights, self.loss.evaluate("curvature", eta, y, constants))[:, 0]
            leverage = curvatures * (rotated * rotated).sum(axis=1) / xp.maximum(copies, 1)
            doubtful = is_high_leverage(1 - leverage)
            gain = self._correction(1 - leverage, block, limits)
            weighted_slopes = weighted_slopes * gain[:, None].astype(weighted_slopes.dtype)

        # The gradients by target, row and coordinate. The scores of softmax are one target.
        shape = len(design), self.loss.width, -1
        gradients = xp.einsum(
            "nst,nsc->tnc", weighted_slopes.reshape(shape), rotated.reshape(shape)
        )
        if self.clusters:
            sums = _cluster_sums(gradients.swapaxes(0, 1), block.groups, self.clusters)
            meat = sums.swapaxes(0, 1)
            members = _cluster_sums(present * xp.ones_like(weights), block.groups, self.clusters)
        else:
            meat, members = (gradients.mT / copies) @ gradients, weights[:0]
        losses = weighted(weights, values).sum(axis=0)
        return Scatter(
            meat, members, present.sum(), weights.sum(), losses, rounding, doubtful.sum()
        )

    def _correction(self, one_minus_leverage: Array, block: Block, limits: Array | None) -> Array:
        """The factor on each row's gradient.

        A row of leverage 1, such as a dummy's only row, has no residual and adds zero. The
        leverage of a huge row may merely round to 1, so what it adds is unknown: NaN.
        """
        xp = namespace(one_minus_leverage)
        unknown = 0 if limits is None else xp.where(huge_rows.is_huge(block, limits), np.nan, 0)
        left_out = (is_high_leverage if self.refits else is_rounding)(one_minus_leverage)
        gain = xp.where(left_out, 1, one_minus_leverage) ** (-self.power / 2)
        return xp.where(left_out, unknown, gain)


def _cluster_sums(values: Array, groups: Array, count: int) -> Array:
    if is_jax(values):
        return jax.ops.segment_sum(values, groups, count)
    sums = np.zeros((count, *values.shape[1:]))
    np.add.at(sums, groups, values)
    return sums
