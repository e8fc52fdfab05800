"""Means and standard deviations, for R² and for the start of an iteration."""

from typing import NamedTuple

import numpy as np

from matcalc.arrays import Array, is_jax, namespace
from matcalc.optimize.dense import peak, safe_root
from matcalc.regression.drivers.products import product
from matcalc.regression.drivers.rows import Block, Rows, are_unit, shares_of
from matcalc.regression.numerics.scaling import mean_of


class Moments(NamedTuple):
    """The weighted mean of each column of X and of the targets, and the targets' deviation.

    Pickles hold its field names.
    """

    weight: Array
    x_mean: Array
    mean: Array
    deviation: Array


def moments_of(rows: Rows, leading: int) -> Moments:
    """The moments of the rows. With an intercept X's are not needed, so X is not read."""
    return (rows.without_design() if leading else rows).fold(_measure, merge=merge_moments)


def _measure(block: Block) -> Moments:
    weight, shares = shares_of(block.weights)
    # NumPy's loops are slow along a short last axis.
    targets = block.targets if is_jax(block.targets) else np.asfortranarray(block.targets)
    gaps = targets - (mean := mean_of(shares, targets))
    gaps = gaps if are_unit(block.weights) else gaps * (shares[:, None] > 0)
    return Moments(weight, shares @ block.X, mean, _root_mean_square(shares, gaps))


def merge_moments(left: Moments, right: Moments) -> Moments:
    """The moments of two sets of rows together (Chan, Golub and LeVeque)."""
    xp, weight = namespace(left.mean), left.weight + right.weight
    share, gap = right.weight / (weight + (weight == 0)), right.mean - left.mean
    shares = xp.array([1 - share, share, share * (1 - share)])
    deviation = _root_mean_square(shares, xp.array([left.deviation, right.deviation, gap]))
    x_mean = left.x_mean + share * (right.x_mean - left.x_mean)
    return Moments(weight, x_mean, left.mean + share * gap, deviation)


def _root_mean_square(shares: Array, values: Array) -> Array:
    """Of each column, without overflow, and with a finite derivative at zero."""
    largest = peak(values, axis=0)
    square = product(shares, (values / (largest + (largest == 0))) ** 2)
    return largest * safe_root(square)
