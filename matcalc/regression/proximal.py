"""Penalties that are not smooth, for the proximal form of gradient descent."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp

from matcalc.optimize.control import epsilon, namespace
from matcalc.optimize.descent import Objective, descend
from matcalc.regression.active_set import ElasticNet

_SECULAR_STEPS = 60


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class _SumOfMagnitudes(Objective):
    problem: ElasticNet

    def evaluate(self, x: Any) -> tuple[Any, Any]:
        design, target, _, l2, *_ = self.problem
        ridge, residual = 0 if l2 is None else l2 @ x**2, design @ x - target
        return (residual @ residual + ridge) / 2, self.problem.gradient(x, residual)

    def is_optimal(self, x: Any, gradient: Any) -> Any:
        reach = jnp.linalg.norm(self.problem.target) + jnp.linalg.norm(self.problem.sizes * x)
        return self.problem.violations(x, gradient, reach).max() <= epsilon(x) ** -0.125

    def penalty(self, x: Any) -> Any:
        return self.problem.l1 @ jnp.abs(x)

    def shrink(self, x: Any, step: Any) -> Any:
        return jnp.sign(x) * jnp.maximum(jnp.abs(x) - step * self.problem.l1, 0)


def solve_by_descent(problem: ElasticNet, start: Any, max_iter: int) -> tuple[Any, Any, Any]:
    """As `solve_exactly`, by soft thresholding."""
    result = descend(_SumOfMagnitudes(problem), start, max_iter)
    return namespace(start).asarray(result.x), result.converged, result.iterations


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class _Length(Objective):
    """|z − target|²/2 + |weights z|."""

    target: Any
    weights: Any

    def evaluate(self, x: Any) -> tuple[Any, Any]:
        return jnp.sum((x - self.target) ** 2) / 2, x - self.target

    def is_optimal(self, x: Any, gradient: Any) -> Any:
        """Whether x is a fixed point of the proximal step."""
        fixed = self.shrink(x - gradient, 1.0)
        return (jnp.abs(x - fixed) <= epsilon(x) ** 0.8 * jnp.abs(self.target)).all()

    def penalty(self, x: Any) -> Any:
        return jnp.linalg.norm(self.weights * x)

    def shrink(self, x: Any, step: Any) -> Any:
        """The answer is x s/(s + d²) for d = step weights, where s = |d z| solves |u(s)| = 1.

        Here u = d x/(s + d²). As 1/|u| is concave, Newton's method on it climbs to s from 0.
        """
        free = self.weights == 0
        d = jnp.where(free, 1, step * self.weights)

        def climb(_: Any, s: Any) -> Any:
            u = jnp.where(free, 0, x / (s / d + d))
            length = jnp.linalg.norm(u)
            gain = (length - 1) / jnp.sum((u / length) ** 2 / (s + d * d))
            return jnp.where(length > 1, s + gain, s)

        s = jax.lax.fori_loop(0, _SECULAR_STEPS, climb, jnp.zeros((), x.dtype))
        return jnp.where(free, x, x * s / (s + d * d))


def shrink_length(target: Any, weights: Any, max_iter: int) -> tuple[Any, Any, Any]:
    """The z that minimises |z − target|²/2 + |weights z|, whether it is optimal, and the steps."""
    xp = namespace(target)
    result = descend(_Length(target, weights), xp.zeros_like(target), max_iter)
    return xp.asarray(result.x), result.converged, result.iterations
