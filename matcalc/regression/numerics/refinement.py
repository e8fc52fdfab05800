"""Newton's method on the sum of squares: refine a solution with the gradient of the data.

The factorisation stands in for the Hessian, and no line search is needed. Each pass shrinks the
error by the factorisation's own relative error, down to the accuracy of the gradient.
"""

import math
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import jax
import numpy as np

from matcalc.arrays import FLOAT64, Array, epsilon, namespace
from matcalc.optimize.control import Flag, each, known_true, loop
from matcalc.optimize.dense import peak
from matcalc.regression.drivers.products import product
from matcalc.regression.drivers.rows import SMALL, Block, Rows, are_unit
from matcalc.regression.numerics import kernels
from matcalc.regression.numerics.compensated import (
    Pairs,
    Slices,
    add_pairs,
    summed,
    two_product,
    two_sum,
)
from matcalc.regression.numerics.factorisation import FACTOR_ROUNDINGS, Reduction
from matcalc.regression.numerics.losses import weighted
from matcalc.regression.numerics.scaling import Scaling

_MOST_PASSES = 12
_SPARE_BITS = 10
# A power of eps. With half as many digits again, even a small coefficient rounds correctly.
_EXACT_GOAL = 1.5
# A factorisation needs no pass if its error bound is at most so many eps and twice QR's, and if
# the residual is a large enough share of the targets' squares to keep twelve digits.
_HARMLESS_ERROR, _SMALLEST_RESIDUAL = 256, 1e-3
# Up to this product of the condition number and the columns' offsets, X need not be centred.
_HARMLESS_OFFSET = 32


class Refined(NamedTuple):
    """A vector as high + low for each target, and the sum of squared residuals."""

    high: Array
    low: Array
    residual: Array


def _gradient(block: Block, scaling: Scaling, theta: Array) -> tuple[Array, Array]:
    """Half a block's sum of squares, and its gradient."""
    table, size = scaling.table(block), scaling.parameters
    return each(partial(kernels.half_squares_and_gradient, table[:, :size]), table[:, size:], theta)


def _uncentred_gradient(block: Block, scaling: Scaling, theta: Array) -> tuple[Array, Array]:
    """`_gradient` from X as it is. NumPy then copies nothing, and takes a third of the time."""
    leading, parameters = scaling.leading, scaling.unscaled(theta)
    targets = (block.targets - scaling.centre[scaling.features :]) / scaling.y_unit
    residual = product(block.X, parameters[leading:]) + parameters[:leading].sum(axis=0) - targets
    pulls = weighted(block.weights, residual) / scaling.weight_unit
    level, slopes = pulls.sum(axis=0), each(partial(kernels.half_gradient_at, block.X), pulls)
    slopes = slopes / scaling.x_unit[:, None] - scaling.scaled_centre[:, None] * level
    squares = weighted(block.weights, residual**2).sum(axis=0) / scaling.weight_unit
    return squares / 2, namespace(slopes).concatenate([level[None][:leading], slopes])


def squares_and_gradient(
    rows: Rows, scaling: Scaling, condition: Array, theta: Array
) -> tuple[Array, Array]:
    """Half the sum of squares at θ, and its gradient, for a design of this condition number."""
    near = known_true(condition * (1 + peak(scaling.scaled_centre)) <= _HARMLESS_OFFSET)
    return rows.fold(_uncentred_gradient if near else _gradient, scaling, theta)


def _exact_gradient(
    block: Block, scaling: Scaling, condition: Array, high: Array, low: Array
) -> Refined:
    """That gradient at θ = high + low, with too little rounding to reach θ's last digit."""
    xp = namespace(block.X)
    if xp is not np:  # XLA would reassociate the sums below if any operand were a constant.
        block, scaling = jax.lax.optimization_barrier((block, scaling))
    (X, y), weights, split = block[:2], block.weights / scaling.weight_unit, scaling.features
    unweighted = are_unit(block.weights)  # Then the weights are a power of two.
    if not unweighted:
        present = weights[:, None] != 0
        X, y = (
            xp.where(present, X, scaling.centre[:split]),
            xp.where(present, y, scaling.centre[split:]),
        )
    table = Slices(X, y, scaling, _extra_bits(condition)) if xp is np else Pairs(X, y, scaling)

    def for_target(beta: Array, beta_low: Array, own: Array) -> Refined:
        vectors = xp.concatenate([beta, -own]), xp.concatenate([beta_low, 0 * own])
        error, error_low = two_sum(*table.times(*vectors, axis=1))
        pull, pull_low = (weights * error, 0) if unweighted else two_product(weights, error)
        gradient, rest = table.times(pull, pull_low + weights * error_low, axis=0)
        return Refined(gradient[: len(beta)], rest[: len(beta)], product(pull, error))

    return each(for_target, high, low, xp.eye(y.shape[1], dtype=high.dtype))


def _extra_bits(condition: Array) -> int:
    """An error in the gradient reaches θ magnified by up to the square of the condition number."""
    return int(min(53, _SPARE_BITS + 2 * math.log2(max(float(condition), 1))))


def _merge_exactly(left: Refined, right: Refined) -> Refined:
    return Refined(*add_pairs(left[:2], right[:2]), left.residual + right.residual)


class _State(NamedTuple):
    refined: Refined
    change: Array  # Of the fitted values in the last pass, relative to the targets.
    passes: Array
    finished: Flag


def _is_accurate(reduction: Reduction, share: Array) -> Array:
    """Whether the factorisation needs no pass, if the residual is this `share` of the squares."""
    condition = reduction.condition
    by_qr = FACTOR_ROUNDINGS * condition * (1 + condition * share**0.5)  # Wedin's bound, in eps.
    bound = namespace(share).minimum(2 * by_qr, _HARMLESS_ERROR) * epsilon(share)
    return (reduction.contraction <= bound) & (share >= _SMALLEST_RESIDUAL)


def refine(rows: Rows, reduction: Reduction, alpha: Array | None) -> tuple[Array, Array, Array]:
    """The refined solution, the same in the data's units, and the sum of squared residuals.

    Least squares gets the last digit if the rows are few enough, counting all the fits of a batch.
    Otherwise the rows are read again only if the factorisation's error bound calls for it.
    """
    exactly = rows.batch_size * rows.count * rows.features <= SMALL
    inverse, theta, condition = reduction.inverse_factor, reduction.theta, reduction.condition
    scaling = reduction.scaling
    scaling = scaling if scaling.shear is None else replace(scaling, shear=None)
    xp, eps = namespace(theta), epsilon(theta)
    goal = eps**_EXACT_GOAL / condition if exactly else eps
    squares = (reduction.coordinates**2).sum(axis=0) + reduction.residual
    squares += squares == 0

    def gradient_at(high: Array, low: Array) -> tuple[Array, Array]:
        if exactly:
            found = rows.fold(_exact_gradient, scaling, condition, high, low, merge=_merge_exactly)
            return found.high + found.low, found.residual
        half, gradient = squares_and_gradient(rows, scaling, condition, high)
        return gradient, 2 * half

    def refine_once(state: _State) -> _State:
        high, low, _ = state.refined
        gradient, residual = gradient_at(high, low)
        pulled = gradient if alpha is None else gradient + scaling.penalties(alpha)[:, None] * high
        rotated = inverse.T @ pulled
        step, decrement = -(inverse @ rotated), (rotated * rotated).sum(axis=0)
        decrease = decrement
        if alpha is not None:
            curvature = (rotated * (reduction.curvature @ rotated)).sum(axis=0)
            decrease = -2 * (gradient * step).sum(axis=0) - curvature
        change = (decrement / squares).max() ** 0.5
        remaining = change * xp.maximum(reduction.contraction, change / state.change)
        finished = ~(remaining > goal) | ((state.passes > 0) & (change > state.change / 2))
        refined = Refined(
            *two_sum(high, low + step if exactly else step), xp.maximum(residual - decrease, 0)
        )
        return _State(refined, change, state.passes + 1, finished | (state.passes == _MOST_PASSES))

    # Skip refinement after a shear: a huge row's computed residual is only rounding error.
    finished = reduction.scaling.sheared
    if theta.dtype == FLOAT64 and (alpha is not None or not exactly):
        finished |= _is_accurate(reduction, (reduction.residual / squares).min())
    first = Refined(theta, 0 * theta, reduction.residual)
    state = _State(first, xp.ones((), theta.dtype), xp.int32(0), finished)
    (high, low, residual), *_ = loop(lambda state: ~state.finished, refine_once, state)
    if known_true(finished) or not scaling.leading:
        return high, reduction.scaling.in_data_units(high), residual
    slopes = reduction.scaling.slopes(high, scaling.y_unit) + reduction.scaling.base
    return high, xp.concatenate([_intercept(scaling, high, low)[None], slopes]), residual


def _intercept(scaling: Scaling, high: Array, low: Array) -> Array:
    """The intercept, which large offsets in the data do not round."""
    origin, y_unit = scaling.padded(-scaling.scaled_centre, 1), scaling.y_unit
    level, rest = summed(*two_product(high, origin[:, None]), axis=0)
    level, error = two_sum(level, scaling.centre[scaling.features :] / y_unit)
    return (level + (error + rest + origin @ low)) * y_unit
