"""Accelerated proximal gradient descent on a sum of squares, and the lasso's proximal maps."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from matcalc.arrays import Array, epsilon, is_jax, namespace
from matcalc.optimize.control import loop, when
from matcalc.optimize.dense import norms
from matcalc.progress import Progress
from matcalc.regression.numerics import kernels
from matcalc.regression.numerics.active_set import ElasticNet, Solved, solve_exactly

# A power of eps: the relative error, six digits in float64, at which descent hands over to Newton's
# method. Descent would need as many steps again for the other digits, and would stall on rounding.
HANDOVER = 0.375
_LONGEST_HISTORY = 1024  # On a device, where its length is fixed.


class Descent(NamedTuple):
    """The state of a descent, with a column for each target."""

    theta: Array
    ahead: Array  # Where the momentum leads.
    streak: Array  # Steps since the momentum restarted.
    iterations: Array
    remaining: Array  # The error, as a multiple of what is allowed.
    history: Array | list[Array]  # Of `remaining`. On a device it is NaN beyond the last step.


def safe_steps(design: Array) -> Array:
    """A step for each column, in its own units, that is short enough for any gradient."""
    xp, sizes = namespace(design), norms(design)
    sizes += sizes == 0
    columns = design / sizes
    gram = kernels.gram(columns if len(columns) >= len(sizes) else columns.T)
    return 1 / (xp.maximum(xp.linalg.eigvalsh(xp.nan_to_num(gram))[-1], 1) * sizes**2)


def descend(
    step_from: Callable[[Array], tuple[Array, Array]], start: Array, max_iter: int
) -> Descent:
    """FISTA, whose momentum restarts whenever it points uphill (O'Donoghue and Candès).

    `step_from(θ)` gives the point after one step, and the error at θ as `remaining`.
    """
    xp = namespace(start)

    def advance(state: Descent) -> Descent:
        before, ahead, streak, count, _, history = state
        theta, remaining = step_from(ahead)
        move = theta - before
        streak = (streak + 1) * (xp.vdot(theta - ahead, move) >= 0)
        if isinstance(history, list):
            history.append(remaining)
            progress.advance()
        else:
            history = history.at[xp.minimum(count, _LONGEST_HISTORY)].set(remaining)  # type: ignore[union-attr]
        ahead = theta + streak / (streak + 3) * move
        return Descent(theta, ahead, streak, count + 1, remaining, history)

    zero = start.dtype.type(0)
    history = xp.full(_LONGEST_HISTORY + 1, np.nan, start.dtype) if is_jax(start) else []
    first = Descent(start, start, zero, xp.int32(0), zero + np.inf, history)
    with Progress("gradient descent", "steps") as progress:
        return loop(lambda s: (s.remaining > 1) & (s.iterations < max_iter), advance, first)


def soft_threshold(values: Array, thresholds: Array) -> Array:
    """Each value moved towards zero by its threshold, and no further."""
    xp = namespace(values)
    return values - xp.minimum(xp.maximum(values, -thresholds), thresholds)


def solve_by_descent(problem: ElasticNet, start: Array, max_iter: int, steps: Array) -> Solved:
    """As `solve_exactly`, by soft thresholding with `safe_steps`."""
    design, target, l1, l2, sizes, _ = problem
    steps = steps if l2 is None else 1 / (1 / steps + l2)
    thresholds, allowed = steps * l1, epsilon(start) ** (2 * HANDOVER) * (target @ target)

    def step_from(theta: Array) -> tuple[Array, Array]:
        gradient = kernels.half_gradient(design, target, theta)
        free = theta - steps * (gradient if l2 is None else gradient + l2 * theta)
        shrunk = soft_threshold(free, thresholds)
        move = (shrunk - theta) * sizes
        return shrunk, move @ move / (allowed + (allowed == 0))

    run = descend(step_from, start, max_iter)
    reached = Solved(run.theta, np.False_, 0 * run.iterations)
    found = when(run.remaining <= 1, lambda: solve_exactly(problem, run.theta, max_iter), reached)
    return found._replace(iterations=run.iterations + found.iterations)


def prox_of_norm(target: Array, weights: Array, max_iter: int) -> Solved:
    """The z that minimises |z − target|²/2 + |weights z|.

    It is target s/(s + d²) for d = weights, where s = |d z| solves |u(s)| = 1 for
    u = d target/(s + d²). As 1/|u| is concave, Newton's method on it climbs to s from 0.
    """
    xp, free = namespace(target), weights == 0
    d = xp.where(free, 1, weights)

    def climb(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        s, _, steps = state
        u = xp.where(free, 0, target / (s / d + d))
        length = xp.linalg.norm(u)
        gain = (length - 1) / xp.sum((u / length) ** 2 / (s + d * d))
        return xp.where(length > 1, s + gain, s), s, steps + 1

    def climbing(state: tuple[Array, Array, Array]) -> Array:
        return (state[0] > state[1]) & (state[2] < max_iter)

    zero = xp.zeros((), target.dtype)
    s, before, steps = loop(climbing, climb, (zero, zero - np.inf, xp.int32(0)))
    return Solved(xp.where(free, target, target * s / (s + d * d)), s <= before, steps)
