"""The elastic net, solved exactly by Newton's method on a changing set of signs.

With the signs of θ fixed the objective is quadratic. Each step solves that problem, goes as far
towards its answer as the signs allow, and admits the coefficients that most violate optimality.
All the work is dense products and factorisations, so it is parallel on any device.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from matcalc.arrays import Array, epsilon, is_traced, namespace
from matcalc.optimize.control import Flag, loop, when
from matcalc.optimize.dense import cholesky, cholesky_solve, plus_diagonal, scatter, triangularise
from matcalc.progress import Progress
from matcalc.regression.numerics import kernels

_FEWEST_ADMITTED = 8
_FEWEST_SCREENED = 128
_SLACK = 16  # Rounding errors allowed in the test of optimality.
# A power of eps. A pivot that keeps half its digits gives a step that the next one can correct.
_TRUSTED_PIVOT = 0.5


class Solved(NamedTuple):
    """A solution, whether it meets the optimality conditions, and the steps that it took."""

    theta: Array
    converged: Flag
    iterations: Array | int


class ElasticNet(NamedTuple):
    """Minimise |Aθ − b|²/2 + Σ l1 |θ| + Σ l2 θ²/2, with a weight for each entry of θ."""

    design: Array
    target: Array
    l1: Array
    l2: Array | None  # None for the lasso.
    sizes: Array  # The norm of each column of the design.
    gram: Array | None  # A'A, unless the design is wide.

    def gradient(self, theta: Array, residual: Array) -> Array:
        """Of the smooth part, given the residual Aθ − b."""
        gradient = kernels.half_gradient_at(self.design, residual)
        return gradient if self.l2 is None else gradient + self.l2 * theta

    def violations(self, theta: Array, gradient: Array, residual_norm: Array) -> Array:
        """Each entry's distance from optimality, as a multiple of its rounding error."""
        xp = namespace(theta)
        excess = xp.abs(gradient + xp.sign(theta) * self.l1) - (theta == 0) * self.l1
        return excess / xp.where(
            excess > 0, _SLACK * epsilon(theta) * residual_norm * self.sizes, 1
        )

    def newton_step(self, support: Array, slope: Array) -> Array:
        """−inv(H) slope, on the support.

        H is damped a little. Where it is singular the step is then long, along a direction that
        leaves the fit as it is, and so ends by dropping a coefficient.
        """
        xp, (count, size) = namespace(slope), self.design.shape
        damping = (_SLACK * epsilon(slope) * self.sizes) ** 2
        diagonal = damping if self.l2 is None else damping + self.l2
        if xp is np:
            chosen = support.nonzero()[0]
        elif self.gram is not None:
            chosen = xp.arange(size)
        else:  # Shapes are fixed on a device. The lasso's support is kept within this length.
            chosen = xp.argsort(~support)[: self.capacity]
        present = support[chosen]
        gradient, diagonal = slope[chosen] * present, diagonal[chosen]
        if self.gram is not None:
            hessian = self.gram.take(chosen, 0).take(chosen, 1)
        elif self.l2 is None or len(chosen) <= 2 * count:
            hessian = kernels.gram(self.design[:, chosen])
        else:  # Woodbury's identity solves with as many unknowns as rows.
            gain = xp.where(present, diagonal**-0.5, 0)
            scaled = self.design[:, chosen] * gain
            ones = xp.ones(count, slope.dtype)
            dual = _solve(
                kernels.gram(scaled.T), lambda: scaled.T, ones, scaled @ (gain * gradient)
            )
            return scatter(chosen, gain * (dual @ scaled - gain * gradient), size)
        if xp is not np:
            hessian = xp.where(present & present[:, None], hessian, 0)
            diagonal = xp.where(present, diagonal, 1)
        step = -_solve(hessian, lambda: self.design[:, chosen] * present, diagonal, gradient)
        return scatter(chosen, step, size)

    @property
    def capacity(self) -> int:
        """The most coefficients at once. The lasso needs no more than there are rows."""
        count, size = self.design.shape
        return min(size, count + _FEWEST_ADMITTED) if self.l2 is None else size


def _solve(gram: Array, columns: Callable[[], Array], diagonal: Array, vector: Array) -> Array:
    """Solve (gram + diagonal) x = vector. If a pivot is too small, use QR of the `columns`."""
    xp = namespace(gram)
    triangle = cholesky(plus_diagonal(gram, diagonal))
    trusted = (triangle.diagonal() ** 2 > epsilon(gram) ** _TRUSTED_PIVOT * gram.diagonal()).all()

    def by_qr() -> Array:
        return triangularise(xp.concatenate([columns(), xp.diag(xp.sqrt(diagonal))]))

    return cholesky_solve(when(~trusted, by_qr, triangle), vector)


class _State(NamedTuple):
    theta: Array
    residual: Array
    gradient: Array
    violations: Array
    settled: Flag  # Whether the last step reached the optimum for its signs.
    iterations: Array


def _state(problem: ElasticNet, theta: Array, residual: Array, settled: Flag, steps: Any) -> _State:
    gradient, target = problem.gradient(theta, residual), problem.target
    residual_norm = (residual @ residual + epsilon(theta) ** 2 * (target @ target)) ** 0.5
    violations = problem.violations(theta, gradient, residual_norm)
    return _State(theta, residual, gradient, violations, settled, steps)


def solve_exactly(problem: ElasticNet, start: Array, max_iter: int) -> Solved:
    """The solution, from `start`."""
    last = _last_state(problem, start, problem.design @ start - problem.target, max_iter)
    return Solved(last.theta, last.violations.max() <= 1, last.iterations)


def _last_state(problem: ElasticNet, start: Array, residual: Array, max_iter: int) -> _State:
    """Run the active-set iteration.

    The residual is updated rather than recomputed: fresh rounding at each step would swamp the
    small gradient that separates correlated columns.
    """

    def advance(state: _State) -> _State:
        if not is_traced(state.theta):
            progress.advance()
        move, whole = _projected(problem, state, *_direction(problem, state))
        residual = state.residual + problem.design @ move
        return _state(problem, state.theta + move, residual, whole, state.iterations + 1)

    def unfinished(state: _State) -> Array:
        return (state.violations.max() > 1) & (state.iterations < max_iter)

    first = _state(problem, start, residual, ~start.any(), namespace(start).int32(0))
    with Progress("lasso", "steps") as progress:
        return loop(unfinished, advance, first)


class Screened:
    """`solve_exactly` for the successive penalties of one wide host problem.

    It solves on the columns nearest to entering, then verifies on all. The last gradient is kept
    to choose the columns for the next penalty, so most penalties read the design once.
    """

    def __init__(self) -> None:
        self._last: _State | None = None

    def __call__(self, problem: ElasticNet, theta: Array, max_iter: int) -> Solved:
        design, target, l1, l2, sizes, _ = problem
        last = self._last or _state(problem, theta, design @ theta - target, np.False_, 0)
        steps, solved, optimal = 0, True, False
        while solved and not optimal:
            nearness = np.where(theta != 0, np.inf, (np.abs(last.gradient) - l1) / sizes)
            chosen = np.argsort(-nearness)[: 2 * np.count_nonzero(theta) + _FEWEST_SCREENED]
            weights = l1[chosen], None if l2 is None else l2[chosen]
            part = ElasticNet(design[:, chosen], target, *weights, sizes[chosen], None)
            found = _last_state(part, theta[chosen], last.residual, max_iter - steps)
            theta = scatter(chosen, found.theta, len(theta))
            steps += max(int(found.iterations), 1)
            self._last = last = _state(problem, theta, found.residual, np.False_, steps)
            optimal = np.delete(last.violations, chosen).max(initial=0) <= 1
            solved = bool(found.violations.max() <= 1)
            if steps >= max_iter:
                break
        return Solved(theta, np.bool_(solved and optimal), steps)


def _admitted(problem: ElasticNet, state: _State) -> Array:
    """Of the zeros that violate optimality, the worst, as far as there is room for them."""
    xp, size = namespace(state.theta), len(state.theta)
    count, waiting = xp.count_nonzero(state.theta), xp.where(state.theta != 0, 0, state.violations)
    room = xp.minimum(xp.maximum(count, _FEWEST_ADMITTED), problem.capacity - count)
    if problem.l2 is None:
        room = xp.minimum(room, xp.maximum((len(problem.design) - count) // 2, 1))
    admitted = waiting > 1

    def worst() -> Array:
        return admitted & (scatter(xp.argsort(-waiting), xp.arange(size), size) < room)

    return when(xp.count_nonzero(admitted) > room, worst, admitted)


def _direction(problem: ElasticNet, state: _State) -> tuple[Array, Array]:
    """The signs to work with, and Newton's step for them."""
    xp, theta = namespace(state.theta), state.theta
    nonzero, violated = theta != 0, state.violations > 1
    solved = state.settled | (xp.count_nonzero(nonzero & violated) == 0)
    signs = xp.sign(theta)
    signs = when(solved, lambda: signs - xp.sign(state.gradient) * _admitted(problem, state), signs)

    def step_for(signs: Array) -> tuple[Array, Array]:
        return signs, problem.newton_step(signs != 0, state.gradient + problem.l1 * signs)

    def wrong_sign(trial: tuple[Array, Array]) -> Array:
        return ~nonzero & (trial[0] * trial[1] < 0)

    def without_wrong_signs(trial: tuple[Array, Array]) -> tuple[Array, Array]:
        return step_for(xp.where(wrong_sign(trial), 0, trial[0]))

    return loop(lambda trial: wrong_sign(trial).any(), without_wrong_signs, step_for(signs))


def _projected(problem: ElasticNet, state: _State, signs: Array, step: Array) -> tuple[Array, Flag]:
    """The move to make, and whether it is the whole step.

    Stopping where the first coefficient reaches zero always gains. Going further, and zeroing
    all that cross, often gains more.
    """
    xp, theta = namespace(step), state.theta
    crossing = signs * (theta + step) < 0

    def best_of_several() -> Array:
        fractions = xp.where(crossing, -theta / xp.where(crossing, step, 1), np.inf)
        slope = state.gradient + problem.l1 * signs
        # Try the first crossing, and those 1/8, 1/4, 1/2 and all of the way through them.
        ordered = xp.sort(fractions)[(crossing.sum() - 1) // xp.array([len(theta), 8, 4, 2, 1])]
        lengths = xp.concatenate([ordered, xp.ones(1, step.dtype)])[:, None]
        moves = xp.where(fractions <= lengths, -theta, lengths * step)
        images = moves @ problem.design.T
        changes = moves @ slope + (images * images).sum(axis=1) / 2
        if problem.l2 is not None:
            changes += moves**2 @ problem.l2 / 2
        return moves[xp.argmin(changes)]

    whole = ~crossing.any()
    return when(~whole, best_of_several, step), whole
