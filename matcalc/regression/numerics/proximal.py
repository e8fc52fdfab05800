"""Penalties that are not smooth, by their proximal maps."""

from dataclasses import dataclass

import jax
import numpy as np

from matcalc.arrays import Array, epsilon, namespace
from matcalc.optimize.control import loop
from matcalc.optimize.descent import Objective, descend
from matcalc.regression.numerics import kernels
from matcalc.regression.numerics.active_set import ElasticNet, Solved

_LOST_DIGITS = 1 / 8  # The share of them that descent cannot reach, since its steps round away.


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class _SumOfMagnitudes(Objective):
    problem: ElasticNet

    def evaluate(self, x: Array) -> tuple[Array, Array]:
        design, target, _, l2, *_ = self.problem
        value, gradient = kernels.half_squares(design, target, x)
        return (value, gradient) if l2 is None else (value + l2 @ x**2 / 2, gradient + l2 * x)

    def is_optimal(self, x: Array, gradient: Array) -> Array:
        length = namespace(x).linalg.norm
        reach = length(self.problem.target) + length(self.problem.sizes * x)
        return self.problem.violations(x, gradient, reach).max() <= epsilon(x) ** -_LOST_DIGITS

    def penalty(self, x: Array) -> Array:
        return self.problem.l1 @ namespace(x).abs(x)

    def shrink(self, x: Array, step: Array) -> Array:
        return x - namespace(x).clip(x, -step * self.problem.l1, step * self.problem.l1)


def solve_by_descent(problem: ElasticNet, start: Array, max_iter: int) -> Solved:
    """As `solve_exactly`, by soft thresholding."""
    run = descend(_SumOfMagnitudes(problem), start, max_iter)
    return Solved(run.x, run.converged, run.iterations)


def shrink_length(target: Array, weights: Array, max_iter: int) -> Solved:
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
