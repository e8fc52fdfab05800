"""Newton's method on the sum of squares: refine a solution with the gradient of the data.

The factorisation stands in for the Hessian, and no line search is needed. Each pass shrinks the
error by the factorisation's own relative error, down to the accuracy of the gradient.
"""

from functools import partial
from typing import NamedTuple

import jax
import numpy as np

from matcalc.arrays import Array, epsilon, namespace
from matcalc.optimize.control import Flag, each, known_true, loop
from matcalc.optimize.dense import norms
from matcalc.regression.drivers.rows import SMALL, Block, Rows
from matcalc.regression.numerics import kernels
from matcalc.regression.numerics.compensated import two_product, two_sum
from matcalc.regression.numerics.exact_design import Pairs, Slices
from matcalc.regression.numerics.factorisation import Reduction
from matcalc.regression.numerics.scaling import Scaling

_MOST_PASSES = 12
_SPARE_BITS = 10
# A power of eps. With half as many digits again, even a small coefficient rounds correctly.
_EXACT_GOAL = 1.5


class Refined(NamedTuple):
    """A vector as high + low for each target, and the sum of squared residuals."""

    high: Array
    low: Array
    residual: Array


def _gradient(block: Block, scaling: Scaling, theta: Array) -> tuple[Array, Array]:
    """Half a block's sum of squares, and its gradient."""
    table, size = scaling.table(block), scaling.parameters
    return each(partial(kernels.half_squares, table[:, :size]), table[:, size:], theta)


def _exact_gradient(
    block: Block, scaling: Scaling, condition: Array, high: Array, low: Array
) -> Refined:
    """That gradient at θ = high + low, with too little rounding to reach θ's last digit."""
    xp = namespace(block.X)
    if xp is not np:  # XLA would reassociate the sums below if any operand were a constant.
        block, scaling = jax.lax.optimization_barrier((block, scaling))
    weights, split = block.weights / scaling.weight_unit, scaling.features
    X, y, x_centre, y_centre = *block[:2], scaling.centre[:split], scaling.centre[split:]
    if not known_true(weights.all()):
        present = weights[:, None] != 0
        X, y = xp.where(present, X, x_centre), xp.where(present, y, y_centre)
    columns = X, x_centre, scaling.x_unit, scaling.leading
    design = Slices(*columns, _extra_bits(condition)) if xp is np else Pairs(*columns)
    is_even = xp is np and (block.weights == 1).all()  # Then the weights are a power of two.

    def for_target(y: Array, y_low: Array, beta: Array, beta_low: Array) -> Refined:
        fitted, fitted_low = design.times(beta, beta_low)
        error, error_low = two_sum(fitted, -y)
        error, error_low = two_sum(error, error_low + fitted_low - y_low)
        weighted, weighted_low = (weights * error, 0) if is_even else two_product(weights, error)
        gradient = design.transposed_times(weighted, weighted_low + weights * error_low)
        return Refined(*gradient, weighted @ error)

    targets = (part * (1 / scaling.y_unit) for part in two_sum(y, -y_centre))
    return each(for_target, *targets, high, low)


def _extra_bits(condition: Array) -> int:
    """An error in the gradient reaches θ magnified by up to the square of the condition number."""
    return int(np.fmin(_SPARE_BITS + 2 * np.log2(np.maximum(condition, 1)), 53))


def _merge_exactly(left: Refined, right: Refined) -> Refined:
    high, error = two_sum(left.high, right.high)
    return Refined(high, error + left.low + right.low, left.residual + right.residual)


class _State(NamedTuple):
    refined: Refined
    change: Array  # Of the fitted values in the last pass, relative to the targets.
    passes: Array
    finished: Flag


def refine(rows: Rows, reduction: Reduction, alpha: Array | None) -> Refined:
    """Refine the reduction's solution: to the last digit if the rows are few enough.

    The fits of a large batch count as one large problem.
    """
    exactly = rows.fits * rows.count * rows.features <= SMALL
    scaling, inverse, theta = reduction.scaling, reduction.inverse_factor, reduction.theta
    xp, eps = namespace(theta), epsilon(theta)
    goal = eps**_EXACT_GOAL / reduction.condition if exactly else eps
    size = xp.sqrt(norms(reduction.coordinates) ** 2 + reduction.residual)
    size = xp.where(size > 0, size, 1)

    def gradient_at(high: Array, low: Array) -> tuple[Array, Array]:
        if exactly:
            arguments = scaling, reduction.condition, high, low
            found = rows.fold(_exact_gradient, *arguments, merge=_merge_exactly)
            return found.high + found.low, found.residual
        plain, factors = scaling.unscaled()
        half, gradient = rows.fold(_gradient, plain, high * factors[: len(high)])
        return gradient * factors[: len(high)], 2 * half

    def refine_once(state: _State) -> _State:
        high, low, _ = state.refined
        gradient, residual = gradient_at(high, low)
        pull = 0 if alpha is None else scaling.penalties(alpha)[:, None] * high
        rotated = inverse.T @ (gradient + pull)
        step = -inverse @ rotated
        bent = rotated if alpha is None else reduction.curvature @ rotated
        residual = xp.maximum(residual + (2 * gradient * step).sum(0) + (rotated * bent).sum(0), 0)

        change = (norms(rotated) / size).max()
        remaining = change * xp.maximum(reduction.contraction, change / state.change)
        finished = ~(remaining > goal) | ((state.passes > 0) & (change > state.change / 2))
        refined = Refined(*two_sum(high, low + step if exactly else step), residual)
        return _State(refined, change, state.passes + 1, finished)

    # A huge row's residual is below the rounding of its own terms, so it has no gradient to give.
    state = _State(unrefined(reduction), xp.ones((), theta.dtype), xp.int32(0), reduction.graded)
    return loop(lambda s: ~s.finished & (s.passes < _MOST_PASSES), refine_once, state).refined


def unrefined(reduction: Reduction) -> Refined:
    """The solution from the factorisation alone, with no more passes."""
    theta = reduction.theta
    return Refined(theta, namespace(theta).zeros_like(theta), reduction.residual)
