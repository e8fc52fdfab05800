"""The elastic net, solved exactly by Newton's method on a changing set of signs.

With the signs of θ fixed the objective is quadratic. Each step solves that problem, goes as far
towards its answer as the signs allow, and admits the coefficients that most violate optimality.
All the work is dense products and Cholesky factorisations, so it is parallel on any device.
"""

from typing import Any, NamedTuple

import jax
import numpy as np

from matcalc.arrays import is_traced
from matcalc.optimize.control import epsilon, loop, namespace, when
from matcalc.optimize.dense import cholesky, cholesky_solve
from matcalc.optimize.progress import Progress
from matcalc.regression import kernels
from matcalc.regression.threads import one_blas_thread

_FEWEST_ADMITTED = 8
_FEWEST_SCREENED = 128
_SLACK = 16  # Rounding errors allowed in the test of optimality.


class ElasticNet(NamedTuple):
    """Minimise |Aθ − b|²/2 + Σ l1 |θ| + Σ l2 θ²/2, with a weight for each entry of θ."""

    design: Any
    target: Any
    l1: Any
    l2: Any  # None for the lasso.
    sizes: Any  # The norm of each column of the design.
    gram: Any  # A'A, unless the design is wide.

    def gradient(self, theta: Any) -> Any:
        """Of the smooth part."""
        gradient = kernels.half_gradient(self.design, self.target, theta)
        return gradient if self.l2 is None else gradient + self.l2 * theta

    def violations(self, theta: Any, gradient: Any) -> Any:
        """How far each entry is from optimal, in units of its gradient's rounding error."""
        xp = namespace(theta)
        excess = xp.where(
            theta == 0, abs(gradient) - self.l1, abs(gradient + xp.copysign(self.l1, theta))
        )
        reach = xp.sqrt(self.target @ self.target) + xp.sqrt(((self.sizes * theta) ** 2).sum())
        return excess / xp.where(excess > 0, _SLACK * epsilon(theta) * reach * self.sizes, 1)

    def newton_step(self, support: Any, slope: Any) -> Any:
        """−inv(H) slope, on the support.

        H is damped a little. Where it is singular the step is then long, along a direction that
        leaves the fit as it is, and so ends by dropping a coefficient.
        """
        xp, (count, size) = namespace(slope), self.design.shape
        damping = _SLACK * epsilon(slope) * self.sizes**2
        diagonal = damping if self.l2 is None else damping + self.l2
        if xp is np:
            chosen = np.flatnonzero(support)
        elif self.gram is not None:
            chosen = xp.arange(size)
        else:  # Shapes are fixed on a device. The lasso's support is kept within this length.
            chosen = xp.argsort(~support)[: self.capacity]
        present = support[chosen]
        pull, diagonal = xp.where(present, slope[chosen], 0), diagonal[chosen]
        if self.gram is not None:
            hessian = self.gram[chosen][:, chosen]
        elif self.l2 is None or len(chosen) <= 2 * count:
            hessian = kernels.gram(self.design[:, chosen])
        else:  # Woodbury's identity solves with as many unknowns as rows.
            gain = xp.where(present, diagonal**-0.5, 0)
            scaled = self.design[:, chosen] * gain
            dual = _solve(
                kernels.gram(scaled.T), xp.ones(count, slope.dtype), scaled @ (gain * pull)
            )
            return _scatter(chosen, gain * (dual @ scaled - gain * pull), size)
        if xp is not np:
            hessian = xp.where(present & present[:, None], hessian, 0)
        return _scatter(chosen, -_solve(hessian, xp.where(present, diagonal, 1), pull), size)

    @property
    def capacity(self) -> int:
        """The most coefficients at once. The lasso needs no more than there are rows."""
        count, size = self.design.shape
        return min(size, count + _FEWEST_ADMITTED) if self.l2 is None else size


def _solve(matrix: Any, diagonal: Any, vector: Any) -> Any:
    """Solve (matrix + diagonal) x = vector, damping more if rounding has made it indefinite."""
    xp, eps = namespace(matrix), epsilon(matrix)

    def damp(state: tuple[Any, Any]) -> tuple[Any, Any]:
        extra = xp.maximum(16 * state[1], 16 * _SLACK * eps)
        return cholesky(matrix + xp.diag(diagonal + extra * matrix.diagonal())), extra

    first = cholesky(matrix + xp.diag(diagonal)), xp.zeros((), matrix.dtype)
    triangle, _ = loop(lambda state: ~(state[0][-1, -1] > 0) & (state[1] < 1), damp, first)
    return cholesky_solve(triangle, vector)


def _scatter(indices: Any, values: Any, size: int) -> Any:
    vector = namespace(values).zeros(size, values.dtype)
    if isinstance(vector, jax.Array):
        return vector.at[indices].set(values)
    vector[indices] = values
    return vector


class _State(NamedTuple):
    theta: Any
    gradient: Any
    violations: Any
    settled: Any  # Whether the last step reached the optimum for its signs.
    iterations: Any


def solve_exactly(problem: ElasticNet, start: Any, max_iter: int) -> tuple[Any, Any, Any]:
    """The solution from `start`, whether it meets the optimality conditions, and the steps."""
    xp = namespace(start)

    def state_at(theta: Any, settled: Any, iterations: Any) -> _State:
        gradient = problem.gradient(theta)
        return _State(theta, gradient, problem.violations(theta, gradient), settled, iterations)

    def advance(state: _State) -> _State:
        if not is_traced(state.theta):
            progress.advance()
        signs, step = _direction(problem, state)
        return state_at(*_projected(problem, state, signs, step), state.iterations + 1)

    def unfinished(state: _State) -> Any:
        return (state.violations.max() > 1) & (state.iterations < max_iter)

    with Progress("lasso", "steps") as progress:
        last = loop(unfinished, advance, state_at(start, ~start.any(), xp.int32(0)))
    return last.theta, last.violations.max() <= 1, last.iterations


class Screened:
    """`solve_exactly` for the successive penalties of one wide host problem.

    It solves on the columns nearest to entering, then verifies on all. The last gradient is kept
    to choose the columns for the next penalty, so most penalties read the design once.
    """

    def __init__(self) -> None:
        self._gradient: Any = None

    def __call__(self, problem: ElasticNet, theta: Any, max_iter: int) -> tuple[Any, Any, Any]:
        gradient = problem.gradient(theta) if self._gradient is None else self._gradient
        design, target, l1, l2, sizes, _ = problem
        steps, solved, optimal = 0, True, False
        while solved and not optimal:
            nearness = np.where(theta != 0, np.inf, (abs(gradient) - l1) / sizes)
            chosen = np.argsort(-nearness)[: 2 * np.count_nonzero(theta) + _FEWEST_SCREENED]
            weights = l1[chosen], None if l2 is None else l2[chosen]
            part = ElasticNet(design[:, chosen], target, *weights, sizes[chosen], None)
            with one_blas_thread():  # Waking its threads costs more than these small products.
                values, solved, taken = solve_exactly(part, theta[chosen], max_iter - steps)
            theta, steps = _scatter(chosen, values, len(theta)), steps + max(taken, 1)
            # The chosen columns give the residual, which saves one of two passes over all.
            gradient = (part.design @ values - target) @ design
            self._gradient = gradient = gradient if l2 is None else gradient + l2 * theta
            optimal = problem.violations(theta, gradient).max() <= 1
            solved &= steps < max_iter
        return theta, optimal, steps


def _direction(problem: ElasticNet, state: _State) -> tuple[Any, Any]:
    """The signs to work with, and Newton's step for them."""
    xp, theta = namespace(state.theta), state.theta
    held = theta != 0
    count, waiting = held.sum(), xp.where(held, 0, state.violations)
    solved = state.settled | ~(xp.where(held, state.violations, 0).max() > 1)
    room = xp.minimum(xp.maximum(count, _FEWEST_ADMITTED), problem.capacity - count)
    if problem.l2 is None:
        room = xp.minimum(room, xp.maximum((len(problem.design) - count) // 2, 1))
    admitted = solved & (waiting > 1)

    def worst() -> Any:
        places = _scatter(xp.argsort(-waiting), xp.arange(len(theta)), len(theta))
        return admitted & (places < room)

    admitted = when(admitted.sum() > room, worst, admitted)
    signs = xp.where(admitted, -xp.sign(state.gradient), xp.sign(theta))

    def step_for(signs: Any) -> tuple[Any, Any]:
        return signs, problem.newton_step(signs != 0, state.gradient + problem.l1 * signs)

    def backwards(trial: tuple[Any, Any]) -> Any:
        return ~held & (trial[0] * trial[1] < 0)

    def without_backwards(trial: tuple[Any, Any]) -> tuple[Any, Any]:
        return step_for(xp.where(backwards(trial), 0, trial[0]))

    return loop(lambda trial: backwards(trial).any(), without_backwards, step_for(signs))


def _projected(problem: ElasticNet, state: _State, signs: Any, step: Any) -> tuple[Any, Any]:
    """The next point, and whether it is the whole step.

    Stopping where the first coefficient reaches zero always gains. Going further, and zeroing
    all that cross, often gains more.
    """
    xp, theta = namespace(step), state.theta
    crossing = signs * (theta + step) < 0
    fractions = xp.where(crossing, -theta / xp.where(crossing, step, 1), np.inf)
    slope = state.gradient + problem.l1 * signs

    def best_of_several() -> Any:
        ordered = xp.sort(fractions)[(crossing.sum() - 1) // xp.array([len(theta), 8, 4, 2, 1])]
        lengths = xp.concatenate([ordered, xp.ones(1, step.dtype)])[:, None]
        moves = xp.where(fractions <= lengths, -theta, lengths * step)
        images = moves @ problem.design.T
        changes = moves @ slope + (images * images).sum(axis=1) / 2
        if problem.l2 is not None:
            changes += moves**2 @ problem.l2 / 2
        return theta + moves[xp.argmin(changes)]

    whole = ~crossing.any()
    return when(~whole, best_of_several, theta + step), whole
