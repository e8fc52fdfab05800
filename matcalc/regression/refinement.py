"""Newton's method on the mean squared error: refine a solution with the gradient of the data.

The factorisation stands in for the Hessian. Each pass shrinks the error by the factorisation's
own relative error, down to the accuracy of the gradient.
"""

from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np

from matcalc.arrays import is_traced
from matcalc.optimize.control import each, epsilon, known_true, loop, namespace
from matcalc.optimize.dense import norms
from matcalc.regression import kernels
from matcalc.regression.compensated import two_product, two_sum
from matcalc.regression.exact_design import Pairs, Slices
from matcalc.regression.frame import Frame
from matcalc.regression.reduction import Reduction
from matcalc.regression.rows import SMALL, Block, Rows, add

_MOST_PASSES = 12
_SPARE_BITS = 10


class Squares(NamedTuple):
    """For each target, weighted sums over the rows in a frame."""

    residual: Any  # Σ w r²
    target: Any  # Σ w y²
    target_sum: Any  # Σ w y


class Residuals(NamedTuple):
    """The block summary of refinement. Half the gradient of Σ w r² is `high + low`."""

    high: Any
    low: Any
    squares: Squares


def summarise_residuals(block: Block, frame: Frame, theta: Any) -> tuple[Any, Squares]:
    """Half the gradient of a block's sum of squares, and the sums of squares."""
    table = frame.table(block)
    design, targets = table[:, : frame.parameters], table[:, frame.parameters :]

    def for_target(y: Any, beta: Any) -> tuple[Any, Any]:
        return kernels.half_gradient(design, y, beta), kernels.mse(design, y, beta) * len(y)

    gradient, residual = each(for_target, targets, theta)
    return gradient, sums_of_squares(block, frame, residual)


def sums_of_squares(block: Block, frame: Frame, residual: Any) -> Squares:
    """A block's `Squares`, given that of its residuals."""
    xp, weights = namespace(residual), block.weights / frame.weight_unit
    y = block.y - frame.centre[frame.features :]
    y = (y if known_true(weights.all()) else xp.where(weights[:, None] != 0, y, 0)) / frame.y_unit
    return Squares(residual, weights @ (y * y), weights @ y)


def summarise_residuals_exactly(
    block: Block, frame: Frame, condition: Any, high: Any, low: Any
) -> Residuals:
    """`summarise_residuals` at θ = high + low, with too little rounding to reach θ's last digit."""
    xp = namespace(block.X)
    if xp is not np:  # XLA would reassociate the sums below if any operand were a constant.
        block, frame = jax.lax.optimization_barrier((block, frame))
    weights, split = block.weights / frame.weight_unit, frame.features
    X, y, x_centre, y_centre = block.X, block.y, frame.centre[:split], frame.centre[split:]
    if not known_true(weights.all()):
        present = weights[:, None] != 0
        X, y = xp.where(present, X, x_centre), xp.where(present, y, y_centre)
    columns = X, x_centre, frame.x_unit, frame.leading
    design = Slices(*columns, _extra_bits(condition)) if xp is np else Pairs(*columns)
    is_even = xp is np and (block.weights == 1).all()  # Then the weights are a power of two.

    def for_target(y: Any, y_low: Any, beta: Any, beta_low: Any) -> tuple[Any, Any, Any]:
        fitted, fitted_low = design.times(beta, beta_low)
        error, error_low = two_sum(fitted, -y)
        error, error_low = two_sum(error, error_low + fitted_low - y_low)
        weighted, weighted_low = (weights * error, 0) if is_even else two_product(weights, error)
        gradient = design.transposed_times(weighted, weighted_low + weights * error_low)
        return *gradient, weighted @ error

    targets = (part * (1 / frame.y_unit) for part in two_sum(y, -y_centre))
    gradient, gradient_low, residual = each(for_target, *targets, high, low)
    return Residuals(gradient, gradient_low, sums_of_squares(block, frame, residual))


def _extra_bits(condition: float) -> int:
    """An error in the gradient reaches θ magnified by up to the square of the condition number."""
    return int(np.fmin(_SPARE_BITS + 2 * np.log2(max(condition, 1)), 53))


def _merge_exactly(left: Residuals, right: Residuals) -> Residuals:
    high, error = two_sum(left.high, right.high)
    return Residuals(high, error + left.low + right.low, add(left.squares, right.squares))


class Refined(NamedTuple):
    """The solution θ = high + low, and the sums of squares there."""

    high: Any
    low: Any
    squares: Squares


class _State(NamedTuple):
    refined: Refined
    change: Any  # Of the fitted values in the last pass, relative to the targets.
    passes: Any
    finished: Any


def refine(rows: Rows, reduction: Reduction, alpha: Any) -> Refined:
    """Refine the reduction's solution: to the last digit if the rows are few enough.

    The fits of a large batch count as one large problem.
    """
    by_passes = partial(_refine, rows, reduction, alpha)
    if not rows.small or not is_traced(rows.fits):
        return by_passes(rows.small)
    return jax.lax.cond(
        (rows.fits * (rows.count * rows.features) <= SMALL) | (rows.fits == 1),
        partial(by_passes, True),
        partial(by_passes, False),
    )


def _refine(rows: Rows, reduction: Reduction, alpha: Any, exactly: bool) -> Refined:
    frame, root, theta = reduction.frame, reduction.root, reduction.theta
    xp, eps = namespace(theta), epsilon(theta)
    goal = eps**1.5 / reduction.condition if exactly else eps

    def refine_once(state: _State) -> _State:
        high, low, _ = state.refined
        if exactly:
            gradient, rest, squares = rows.fold(
                summarise_residuals_exactly,
                frame,
                reduction.condition,
                high,
                low,
                merge=_merge_exactly,
            )
            gradient = gradient + rest
        else:
            plain, factors = frame.unscaled()
            gradient, squares = rows.fold(summarise_residuals, plain, high * factors[: len(high)])
            gradient, low = gradient * factors[: len(high)], xp.zeros_like(low)
        pull = 0 if alpha is None else frame.penalties(alpha)[:, None] * high
        rotated = root.T @ (gradient + pull)
        step = -root @ rotated
        bent = rotated if alpha is None else reduction.curvature @ rotated
        residual = squares.residual + (2 * gradient * step).sum(0) + (rotated * bent).sum(0)
        squares = squares._replace(residual=xp.maximum(residual, 0))

        change = (norms(rotated) / xp.sqrt(xp.where(squares.target > 0, squares.target, 1))).max()
        remaining = change * xp.maximum(reduction.contraction, change / state.change)
        finished = ~(remaining > goal) | ((state.passes > 0) & (change > state.change / 2))
        return _State(
            Refined(*two_sum(high, low + step), squares), change, state.passes + 1, finished
        )

    zeros = xp.zeros_like(reduction.leftover)
    first = Refined(theta, xp.zeros_like(theta), Squares(zeros, zeros, zeros))
    state = _State(first, xp.ones((), theta.dtype), xp.int32(0), np.False_)
    return loop(lambda s: ~s.finished & (s.passes < _MOST_PASSES), refine_once, state).refined


def unrefined(reduction: Reduction, theta: Any) -> Refined:
    """A solution and its sums of squares from the factorisation alone, with no more passes."""
    xp, targets = namespace(theta), reduction.targets
    residual = norms(targets - reduction.design @ theta) ** 2 + reduction.leftover
    total = norms(targets) ** 2 + reduction.leftover
    squares = Squares(residual, total, reduction.design[0, 0] * targets[0])
    return Refined(theta, xp.zeros_like(theta), squares)
