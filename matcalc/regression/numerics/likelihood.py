"""Newton's method for any smooth loss of linear scores.

It runs in a basis that makes the design orthonormal. So neither units nor correlation slow it,
dependent columns get the minimum-norm answer, and a small curvature always means that the loss
is flat. Where it turns flat, either there is no minimum or a new basis restores the digits: each
such run of Newton's method is a round.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from matcalc.arrays import Array, epsilon, is_jax, namespace
from matcalc.optimize.control import Flag, known_true, loop, negated, varying_alike, when
from matcalc.optimize.dense import cholesky, invert_triangle, norms
from matcalc.optimize.newton import Move, Point, Previous, Search, newton
from matcalc.optimize.secant import approach
from matcalc.optimize.steps import ROUNDINGS, dense_step
from matcalc.regression.drivers.rows import Block, Rows
from matcalc.regression.numerics import kernels
from matcalc.regression.numerics.factorisation import Reduction
from matcalc.regression.numerics.losses import (
    Constants,
    Derivatives,
    RowLoss,
    Totals,
    scores,
    weighted,
)
from matcalc.regression.numerics.moments import moments_of
from matcalc.regression.numerics.recession import receding_direction
from matcalc.regression.numerics.reduction import reduce_rows
from matcalc.regression.numerics.scaling import Scaling
from matcalc.regression.numerics.smooth import Smooth, Solution, Status

_MOST_ROUNDS = 50
_WELL_CONDITIONED = 300.0  # Up to here the Hessian is rotated, rather than every row.
_COSTLY_HESSIAN = 200  # Parameters. From here on, one Hessian costs as much as many gradients.
_SAMPLE_SHARE = 16
_SAMPLED_PER_PARAMETER = 20

# Tolerances, as powers of eps. The last step leaves its square as the error of the coefficients,
# and its length as that of the standard errors.
_SHORT_STEP = 0.5  # So the coefficients have all their digits.
_SHORT_STEP_LARGE = 0.42  # Seven digits of the errors, as for least squares. It saves a pass.
_NOISY_STEP = 0.2  # Three digits, along a direction so flat that rounding allows no more.
# A round ends once the curvature along the step has fallen to this share of its value at the
# round's start. Ending costs a pass over the rows, to test for a direction with no minimum. So the
# first round goes on for as long as the step has six digits in float64, and later ones end sooner.
_FIRST_COLLAPSE, _LATER_COLLAPSE = 0.57, 0.2
_WHITENING_FLOOR = 0.75  # A curvature below this has too few digits to set a unit by.


class _Round(NamedTuple):
    """The state after a run of Newton's method. The parameters are S @ turn @ z."""

    turn: Array
    z: Array
    hessian: Array  # By z.
    totals: Totals
    converged: Flag
    hopeful: Flag  # Whether another round could help.
    receding: Array  # A direction in θ along which there is no minimum, or zeros.
    iterations: Array
    rounds: Array


@dataclass(frozen=True)
class Likelihood(Smooth):
    """The model. Unless it starts `from_zero`, it starts from the best of a few constant scores."""

    max_iter: int
    from_zero: bool = False

    def minimise(self, rows: Rows, alpha: Array | None, constants: Constants) -> Solution:
        """Tall data start from the fit of a sample, which saves most passes over them."""
        parameters = (self.leading + rows.features) * self.loss.width
        wanted = max(rows.count // _SAMPLE_SHARE, _SAMPLED_PER_PARAMETER * parameters)
        if (sample := rows.sample(wanted)) is not rows:
            weaker = None if alpha is None else alpha * sample.count / rows.count
            part = _Problem(self, sample, weaker, constants, self._reduce(sample, weaker))
            if part.determines_all() and (rough := part.run(part.start())).converged:
                whole = replace(part, rows=rows, alpha=alpha)
                if (found := whole.run(rough.turn @ rough.z)).converged:
                    return whole.solution(found)
        whole = _Problem(self, rows, alpha, constants, self._reduce(rows, alpha))
        return whole.solution(whole.run(whole.start()))

    def _reduce(self, rows: Rows, alpha: Array | None) -> Reduction:
        """Leave uncentred a column whose mean is within its spread, as one huge entry makes it.

        Subtracting that mean would round the other entries away, and they decide the fit.
        """
        reduction = reduce_rows(rows, self.leading, alpha)
        scaling, inverse = reduction.scaling, reduction.inverse_factor
        if not self.leading:
            return reduction
        xp = namespace(inverse)
        shift = xp.where(xp.abs(scaling.centre) <= scaling.spread, scaling.centre, 0)
        inverse = xp.concatenate([inverse[:1] - shift / scaling.unit @ inverse[1:], inverse[1:]])
        scaling = replace(scaling, centre=scaling.centre - shift)
        return reduction._replace(scaling=scaling, inverse_factor=inverse)


@dataclass(frozen=True)
class _Problem:
    """A model on some rows, whose design has been reduced."""

    model: Likelihood
    rows: Rows
    alpha: Array | None
    constants: Constants
    reduction: Reduction

    def determines_all(self) -> bool:
        """Whether the rows, rather than the penalty, determine every direction."""
        seen = self.alpha is None or self.reduction.curvature.diagonal().min() > 0.5
        return bool(seen and self.reduction.rank == self.reduction.scaling.parameters)

    def start(self) -> Array:
        """The z of the best constant score among those that the usual links give the mean of y."""
        scaling, inverse, rows = self.reduction.scaling, self.reduction.inverse_factor, self.rows
        xp, size = namespace(inverse), inverse.shape[1]
        if self.model.from_zero or not isinstance(self.model.loss, RowLoss):
            return xp.zeros((size, self.model.loss.width), inverse.dtype)
        y, offset = rows.data.response, rows.data.offset
        columns = namespace(y).stack([y, 0 * y if offset is None else offset], axis=1)
        moments = moments_of(rows.holding(rows.data._replace(targets=columns)), scaling.leading)
        mean, shift = moments.mean
        if scaling.leading:
            ones = (xp.arange(size) == 0) / inverse[0, 0]
        else:  # The least-squares fit of a constant.
            ones = moments.x_mean / scaling.unit * (moments.weight / scaling.weight_unit) @ inverse
        levels = xp.stack([shift, mean, xp.log(mean), 1 / mean, 1 + 0 * mean, -1 / mean]) - shift
        levels = xp.where(xp.isfinite(levels), levels, 0)
        candidates = xp.outer(inverse @ ones, levels)
        values = rows.fold(_Values(self.model.loss), scaling, candidates, self.constants)
        return ones[:, None] * levels[xp.where(xp.isfinite(values), values, np.inf).argmin()]

    def run(self, z: Array) -> _Round:
        """Rounds of Newton's method from z, until one ends in a verdict."""
        xp, (size, width) = namespace(z), z.shape
        zero, nothing = xp.int32(0), xp.zeros((), z.dtype)
        first = _Round(
            turn=xp.eye(size, dtype=z.dtype),
            z=z,
            hessian=xp.eye(size * width, dtype=z.dtype),
            totals=Totals(zero, nothing, nothing[None], nothing, nothing, nothing),
            converged=np.False_,
            hopeful=np.True_,
            receding=xp.zeros((len(self.reduction.inverse_factor), width), z.dtype),
            iterations=zero,
            rounds=zero,
        )

        def unfinished(state: _Round) -> Array:
            in_time = (state.rounds < _MOST_ROUNDS) & (state.iterations < self.model.max_iter)
            return ~state.converged & state.hopeful & in_time

        return loop(unfinished, self._round, varying_alike(first, self.reduction))

    def _round(self, state: _Round) -> _Round:
        later = state.rounds > 0
        undo, z = when(later, partial(_whitened, state), (state.turn, state.z))
        objective = _Objective(self, state.turn @ undo, plain=not is_jax(z) and not later)
        xp, eps = namespace(z), epsilon(z)
        first = objective.evaluate(objective.approached(z.ravel()))
        # The curvature below which the loss has turned flat, by the z of the last round.
        typical = eps**_FIRST_COLLAPSE * first.extra.curvature / first.extra.weight
        floor = xp.where(later, eps**_LATER_COLLAPSE, typical) * state.hessian
        steps = self.model.max_iter - state.iterations
        search = newton(objective.evaluate, partial(objective.examine, undo, floor), first, steps)

        point, move = search[:2]
        # One long step can make the slope and the curvature both underflow, as on exp(−eta). That
        # passes for a minimum, so a nearly singular Hessian also calls for the test of recession.
        vanished = ~(cholesky(point.hessian).diagonal().min() ** 2 > typical)
        receding = when(
            (~move.certified | later | vanished) & xp.isfinite(point.value),
            partial(objective.recession, search),
            state.receding,
        )
        return _Round(
            turn=objective.turn,
            z=xp.where(move.certified, point.x + move.step, point.x).reshape(z.shape),
            hessian=point.hessian,
            totals=point.extra,
            converged=move.certified & ~receding.any(),
            hopeful=xp.isfinite(point.hessian).all()
            & ~receding.any()
            & (~later | (search.iterations > 0)),
            receding=receding,
            iterations=state.iterations + search.iterations,
            rounds=state.rounds + 1,
        )

    def solution(self, found: _Round) -> Solution:
        scaling, reduction = self.reduction.scaling, self.reduction
        basis, size = reduction.inverse_factor @ found.turn, len(found.hessian)
        inverse = invert_triangle(cholesky(found.hessian)).reshape(basis.shape[1], -1)
        theta, converged = basis @ found.z, found.converged & negated(reduction.swamped)
        status = Status(converged, reduction.rank, reduction.dependent, reduction.swamped)
        status = status._replace(
            iterations=found.iterations, receding=norms(found.receding, axis=1)
        )
        inverse = (basis @ inverse).reshape(-1, size)
        return Solution(
            scaling, theta, scaling.in_data_units(theta), inverse, None, found.totals, status
        )


class _Objective:
    """The penalised loss as a function of z, for the parameters S @ turn @ z."""

    def __init__(self, problem: _Problem, turn: Array, plain: bool) -> None:
        scaling, inverse = problem.reduction.scaling, problem.reduction.inverse_factor
        xp, width = namespace(inverse), problem.model.loss.width
        self.problem, self.turn, self.shape = problem, turn, (len(turn), width)
        self.basis = inverse @ turn
        # A unit penalty holds the coordinates beyond the rank at zero.
        penalty = kernels.gram(turn * ~xp.any(inverse, axis=0)[:, None])
        if problem.alpha is not None:
            penalty += kernels.gram(scaling.penalty_roots(problem.alpha)[:, None] * self.basis)
        self.penalty = penalty if width == 1 else xp.kron(penalty, xp.eye(width, dtype=turn.dtype))
        # Rotating the sums is cheaper than rotating each row, but squares the condition number.
        mild = plain and known_true(problem.reduction.condition <= _WELL_CONDITIONED)
        self.rotates_sums = mild and len(inverse) == len(turn)
        self.unscaled, factors = scaling.unscaled(weighted=False)
        self.axes = factors * self.basis

    def evaluate(self, x: Array, curved: bool = True) -> Point:
        problem, axes, z = self.problem, self.axes, x.reshape(self.shape)
        where = (None, axes @ z) if self.rotates_sums else (axes, z)
        summarise = Derivatives(problem.model.loss, curved)
        gradient, hessian, totals = problem.rows.fold(
            summarise, self.unscaled, *where, problem.constants
        )
        if self.rotates_sums:
            gradient = axes.T @ gradient
            if hessian is not None:
                blocks = hessian.reshape(self.shape * 2).transpose(1, 3, 0, 2)
                hessian = (axes.T @ blocks @ axes).transpose(2, 0, 3, 1).reshape(len(x), -1)
        pull = self.penalty @ x
        value, magnitude = totals.loss[0] + x @ pull / 2, totals.magnitude + x @ pull / 2
        hessian = None if hessian is None else hessian + self.penalty
        return Point(x, value, magnitude, gradient.ravel() + pull, hessian, totals)

    def approached(self, x: Array) -> Array:
        """A better start from gradients alone, where Hessians are costly."""
        if not self.rotates_sums or len(x) < _COSTLY_HESSIAN:
            return x
        return approach(lambda x: self.evaluate(x, curved=False), x)

    def examine(self, undo: Array, floor: Array, point: Point, previous: Previous) -> Move:
        """Newton's step, and whether to stop: at the minimum, or because the loss has turned flat.

        `floor` is the least curvature that is not flat, in the basis that `undo` leads to.
        """
        xp, eps, totals = namespace(point.x), epsilon(point.x), point.extra
        found = dense_step(point, xp.abs(point.x), 0 * point.x)
        step, decrement = found.direction.reshape(self.shape), -point.gradient @ found.direction
        short = eps ** (_SHORT_STEP if self.problem.rows.small else _SHORT_STEP_LARGE)
        rounding = (ROUNDINGS * eps * (_WELL_CONDITIONED if self.rotates_sums else 4)) ** 2
        settled = (
            decrement <= short**2 * point.magnitude + rounding * found.energy
        ) & ~found.saddle
        stalled = settled & previous.stalled_at(point, decrement)

        # On a tail such as exp(−eta)'s the decrement vanishes, but the step in eta stays long.
        scatter = xp.sqrt(totals.slope_squares * totals.weight) / totals.curvature
        size = xp.fmax(xp.abs(self.turn @ point.x.reshape(self.shape)).max(), scatter)
        is_short = (
            xp.abs(self.turn @ step).max() <= xp.where(stalled, eps**_NOISY_STEP, short) * size
        )

        before = (undo @ step).ravel()
        collapsed = found.definite & (decrement < before @ floor @ before)
        certified = settled & is_short & found.definite & ~collapsed
        finished = certified | collapsed | stalled | (settled & ~found.definite)
        return Move(found.direction, settled & is_short, finished, certified)

    def recession(self, search: Search) -> Array:
        problem, scaling = self.problem, self.problem.reduction.scaling
        free = scaling.penalties(0.0 if problem.alpha is None else problem.alpha) == 0
        arguments = problem.rows, problem.model.loss, problem.constants, scaling
        return receding_direction(*arguments, self.basis, free, search)


@dataclass(frozen=True)
class _Values:
    """A block's loss at each of several columns of parameters."""

    loss: RowLoss

    def __call__(
        self, block: Block, scaling: Scaling, thetas: Array, constants: Constants
    ) -> Array:
        _, eta, y = scores(block, scaling, thetas)
        values = self.loss.evaluate("value", eta, y, constants)
        return weighted(block.weights / scaling.weight_unit, values).sum(axis=0)


def _whitened(state: _Round) -> tuple[Array, Array]:
    """The further turn that makes the Hessian, summed over the scores, the identity; and z."""
    xp, (size, width) = namespace(state.z), state.z.shape
    summed = xp.einsum("akbk->ab", state.hessian.reshape(size, width, size, width))
    floor = epsilon(summed) ** _WHITENING_FLOOR * summed.diagonal().max()
    triangle = cholesky(summed + floor * xp.eye(size, dtype=summed.dtype))
    return invert_triangle(triangle), triangle @ state.z
