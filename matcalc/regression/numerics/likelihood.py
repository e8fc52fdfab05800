"""Newton's method for any smooth loss of linear scores.

It runs in a basis where the design is orthonormal, so scale and correlation do not matter, and
dependent columns get the minimum-norm answer. If the Hessian becomes nearly singular, it tests for
a direction with no minimum, whitens the Hessian and restarts. Each restart is a round.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from matcalc.arrays import Array, epsilon, is_jax, namespace
from matcalc.optimize.control import Flag, loop, select, varying_alike, when
from matcalc.optimize.dense import absolute, cholesky, invert_triangle, norms, peak
from matcalc.optimize.newton import Move, Point, Previous, Search, newton
from matcalc.optimize.secant import approach
from matcalc.optimize.steps import ROUNDINGS, dense_step
from matcalc.regression.drivers.rows import Block, Rows
from matcalc.regression.numerics.factorisation import Reduction
from matcalc.regression.numerics.losses import (
    Constants,
    Derivatives,
    RoughGradient,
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

_MOST_ROUNDS = 200
_STEADY = 0.5  # A whitened curvature above this has not shrunk. On exp(−eta) a step leaves 1/e.
_WELL_CONDITIONED = 300.0  # Up to here the Hessian is rotated, rather than every row.
_ROW_ROUNDINGS = 4  # The error in a gradient of rotated rows, as a multiple of `ROUNDINGS`.
_DATA_SHARE = 0.5  # Of a direction's curvature. With less, the penalty decides it.
_ROWS_PER_SAMPLED = 16  # For the start. A sample of over twice that share would not pay.
_SAMPLED_PER_PARAMETER = 40
_FEWEST_SAMPLED = 2**16  # Entries. A fit of fewer costs only its overheads.
_MARGIN = 4  # BFGS stops at steps this many times shorter than Newton's tolerance.

# Tolerances, as powers of eps. The search ends at a relative step below the first. Convergence is
# quadratic, so the coefficients then err by step², and the standard errors, which come from the
# Hessian before that step, by the step itself.
_SHORT_STEP = 0.5  # So the coefficients have all their digits.
_SHORT_STEP_LARGE = 0.42  # 3e-7, the accuracy of a large fit's standard errors. It saves a pass.
_NOISY_STEP = 0.2  # Three digits, along a direction so flat that rounding allows no more.
# A round ends once the curvature along the step has fallen to this share of its value at the
# round's start. Ending costs a pass over the rows, to test for a direction with no minimum. So the
# first round goes on for as long as the step has six digits in float64, and later ones end sooner.
_FIRST_COLLAPSE, _LATER_COLLAPSE = 0.57, 0.2
_WHITENING_FLOOR = 0.75  # A curvature below this has too few digits to set a unit by.


class _Round(NamedTuple):
    """The state after a run of Newton's method. The parameters are basis @ z."""

    transform: Array  # basis = S @ transform. Later rounds correct its rounding.
    basis: Array
    z: Array
    hessian: Array  # By z.
    totals: Totals
    converged: Flag
    can_improve: Flag  # By another round.
    receding: Array  # A direction in θ along which there is no minimum, or zeros.
    iterations: Array
    rounds: Array


@dataclass(frozen=True)
class Likelihood(Smooth):
    """The model. Unless it starts `from_zero`, it starts from the best of a few constant scores."""

    max_iter: int
    from_zero: bool = False
    robust: bool = False  # Whether its errors are the sandwich's.

    def minimise(self, rows: Rows, alpha: Array | None, constants: Constants) -> Solution:
        if (solution := self._from_sample(rows, alpha, constants)) is not None:
            return solution
        problem = _Problem(self, rows, alpha, constants, self._reduce(rows, alpha))
        return problem.solution(problem.run(problem.start()))

    def _from_sample(
        self, rows: Rows, alpha: Array | None, constants: Constants
    ) -> Solution | None:
        """Start tall host data from the fit and the Hessian of a sample, if that works."""
        parameters = (self.leading + rows.features) * self.loss.width
        fewest = max(_SAMPLED_PER_PARAMETER * parameters, _FEWEST_SAMPLED // rows.features)
        wanted = max(rows.count // _ROWS_PER_SAMPLED, fewest)
        if is_jax(rows.data.X) or rows.count < _ROWS_PER_SAMPLED // 2 * wanted:
            return None
        sample = rows.sample(wanted).contiguous()
        share = sample.count / rows.count
        weaker = None if alpha is None else alpha * share
        part = _Problem(self, sample, weaker, constants, self._reduce(sample, weaker))
        if not part.determines_all() or not (rough := part.run(part.start())).converged:
            return None
        whole = replace(part, rows=rows, alpha=alpha)
        root = _in_basis(rough.transform, invert_triangle(cholesky(rough.hessian)))
        found = whole.run(rough.transform @ rough.z, share * root @ root.T)
        return whole.solution(found) if found.converged else None

    def _reduce(self, rows: Rows, alpha: Array | None) -> Reduction:
        """The reduced design, with each column left uncentred if its mean is within its spread.

        One huge entry gives such a mean, and subtracting it would round the other entries away.
        """
        reduction = reduce_rows(rows, self.leading, alpha, refined=True)
        scaling, inverse = reduction.scaling, reduction.inverse_factor
        if len(inverse) > inverse.shape[1]:  # This basis rounds away what moves only a huge row.
            reduction = reduction._replace(unsolved=reduction.unsolved | scaling.sheared)
        if not self.leading:
            return reduction
        xp = namespace(inverse)
        shift = scaling.centre * (absolute(scaling.centre) <= scaling.spread)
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
        seen = self.alpha is None or self.reduction.curvature.diagonal().min() > _DATA_SHARE
        scaling = self.reduction.scaling
        return bool(seen and self.reduction.rank == scaling.parameters and not scaling.sheared)

    def start(self) -> Array:
        """The best constant score: 0, 1, or the identity, log or ±inverse link of y's mean."""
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

    @property
    def short(self) -> float:
        """The relative length of a step that ends the search."""
        return epsilon(self.reduction.design) ** (
            _SHORT_STEP if self.rows.small else _SHORT_STEP_LARGE
        )

    @property
    def can_rotate_sums(self) -> bool:
        """Whether derivatives may be summed in X's columns, and rotated afterwards.

        That is cheaper than rotating each row, but squares the condition number.
        """
        inverse, condition = self.reduction.inverse_factor, self.reduction.condition
        is_tall = len(inverse) == inverse.shape[1]
        return is_tall and not is_jax(inverse) and bool(condition <= _WELL_CONDITIONED)

    def run(self, z: Array, inverse_hessian: Array | None = None) -> _Round:
        """Rounds of Newton's method from z, until one ends in a verdict.

        On the host, gradients alone usually get so near that one Hessian confirms the minimum.
        """
        xp, (size, width), steps = namespace(z), z.shape, 0
        transform, basis = xp.eye(size, dtype=z.dtype), self.reduction.inverse_factor
        if self.can_rotate_sums and not self.reduction.scaling.sheared:
            gradient_at = _Objective(self, transform, basis, first=True).rough_gradient()
            limits = self.short / _MARGIN, self.model.max_iter - 1
            x, steps = approach(gradient_at, z.ravel(), inverse_hessian, *limits)
            z = x.reshape(z.shape)
        zero, nothing = xp.int32(0), xp.zeros((), z.dtype)
        meat = 0 * transform if self.model.robust else None
        first = _Round(
            transform=transform,
            basis=basis,
            z=z,
            hessian=xp.eye(size * width, dtype=z.dtype),
            totals=Totals(zero, nothing, nothing[None], nothing, nothing, nothing, meat),
            converged=np.False_,
            can_improve=np.True_,
            receding=xp.zeros((len(basis), width), z.dtype),
            iterations=zero + steps,
            rounds=zero,
        )

        def unfinished(state: _Round) -> Array:
            in_time = (state.rounds < _MOST_ROUNDS) & (state.iterations < self.model.max_iter)
            return ~state.converged & state.can_improve & in_time

        return loop(unfinished, self._round, varying_alike(first, self.reduction))

    def _round(self, state: _Round) -> _Round:
        """Whiten the last round's Hessian, run Newton's method, and judge where it ended."""
        xp, eps, later = namespace(state.z), epsilon(state.z), state.rounds > 0
        objective, whitening, z = self._rebased(state)
        first = objective.evaluate(z.ravel())
        negligible = eps**_FIRST_COLLAPSE * first.extra.curvature / first.extra.weight
        floor = select(later, eps**_LATER_COLLAPSE, negligible) * state.hessian
        examine = partial(objective.examine, whitening, floor, later)
        search = newton(objective.evaluate, examine, first, self.model.max_iter - state.iterations)

        point, move = search.point, search.move
        suspect = _may_recede(search, later, negligible)
        receding = when(suspect, partial(objective.recession, search), state.receding)
        can_whiten = xp.isfinite(point.hessian).all() & point.hessian.any()
        return _Round(
            transform=objective.transform,
            basis=objective.basis,
            z=xp.where(move.certified, point.x + move.step, point.x).reshape(z.shape),
            hessian=point.hessian,
            totals=point.extra,
            converged=move.certified & ~receding.any(),
            can_improve=can_whiten & ~receding.any() & (~later | (search.iterations > 0)),
            receding=receding,
            iterations=state.iterations + search.iterations,
            rounds=state.rounds + 1,
        )

    def _rebased(self, state: _Round) -> tuple["_Objective", Array, Array]:
        """The objective in a round's basis, the change from the last basis, and the new z."""
        later = state.rounds > 0
        identity = namespace(state.z).eye(len(state.z), dtype=state.z.dtype)
        whitening, z = when(later, partial(_whitened, state), (identity, state.z))
        if not is_jax(z) and not later:
            return _Objective(self, state.transform, state.basis, first=True), whitening, z
        transforms = state.transform @ whitening, state.basis @ whitening
        return _Objective(self, *transforms, first=False), whitening, z

    def solution(self, found: _Round) -> Solution:
        reduction, theta = self.reduction, found.basis @ found.z
        converged, receding = found.converged & ~reduction.unsolved, norms(found.receding, axis=1)
        status = Status(converged, reduction.rank, reduction.dependent, reduction.unsolved)
        status = status._replace(iterations=found.iterations, receding=receding)
        scaling, root = reduction.scaling, invert_triangle(cholesky(found.hessian))
        meat = None if found.totals.meat is None else root.T @ found.totals.meat @ root
        inverse = _in_basis(found.basis, root)
        parameters = scaling.in_data_units(theta)
        return Solution(scaling, theta, parameters, inverse, meat, found.totals, status)


class _Objective:
    """The penalised loss as a function of z, for the parameters basis @ z."""

    def __init__(self, problem: _Problem, transform: Array, basis: Array, first: bool) -> None:
        reduction, width, xp = problem.reduction, problem.model.loss.width, namespace(transform)
        self.problem, self.transform, self.basis = problem, transform, basis
        self.shape = len(transform), width
        # A unit penalty holds the coordinates beyond the rank at zero.
        roots = transform * ~xp.any(reduction.inverse_factor, axis=0)[:, None]
        if problem.alpha is not None:
            roots = xp.concatenate([roots, reduction.scaling.penalty_rows(problem.alpha, basis)])
        penalty = roots.T @ roots
        self.penalty = penalty if width == 1 else xp.kron(penalty, xp.eye(width, dtype=roots.dtype))
        self.rotates_sums = first and problem.can_rotate_sums
        self._rows, self._scaling = problem.rows, reduction.scaling
        self._rotation: Array | None = None if self.rotates_sums else basis
        if len(basis) > len(transform) and not is_jax(basis):
            self._rotate_rows()

    def _rotate_rows(self) -> None:
        """A wide design has few columns in the basis, so rotate it once and not at every step."""
        rotated = self._scaling.scaled(np.asarray(self._rows.data.X, float)) @ self.basis
        self._rows = self._rows.holding(self._rows.data._replace(X=rotated))
        self._scaling, self._rotation = self._scaling.identity(len(self.transform)), None

    def rough_gradient(self) -> Callable[[Array], Array]:
        """The gradient as a function of z, with the rounding of `RoughGradient`."""
        problem, scaling = self.problem, self.problem.reduction.scaling
        summarise, axes = RoughGradient(problem.model.loss), scaling.unscaled(self.basis)
        level, coef = axes[: scaling.leading].sum(axis=0), axes[scaling.leading :]

        def gradient_at(x: Array) -> Array:
            z = x.reshape(self.shape)
            total, pulls = problem.rows.fold(summarise, level @ z, coef @ z, problem.constants)
            gradient = (level[:, None] * total + coef.T @ pulls).ravel()
            return gradient / scaling.weight_unit + self.penalty @ x

        return gradient_at

    def evaluate(self, x: Array) -> Point:
        problem, basis, z = self.problem, self.basis, x.reshape(self.shape)
        gradient, hessian, totals = self._rows.fold(
            Derivatives(problem.model.loss, problem.model.robust),
            self._scaling,
            self._rotation,
            basis @ z if self.rotates_sums else z,
            problem.constants,
        )
        if self.rotates_sums:
            blocks = hessian.reshape(self.shape * 2).transpose(1, 3, 0, 2)
            hessian = (basis.T @ blocks @ basis).transpose(2, 0, 3, 1).reshape(len(x), -1)
            gradient = basis.T @ gradient
            if totals.meat is not None:
                totals = totals._replace(meat=basis.T @ totals.meat @ basis)
        pull = self.penalty @ x
        value, magnitude = totals.loss[0] + x @ pull / 2, totals.magnitude + x @ pull / 2
        return Point(x, value, magnitude, gradient.ravel() + pull, hessian + self.penalty, totals)

    def examine(
        self, whitening: Array, floor: Array, later: Flag, point: Point, previous: Previous
    ) -> Move:
        """Newton's step, and whether to stop: at the minimum, or because the loss has turned flat.

        `floor` is the least curvature that is not flat, in the basis that `whitening` leads to.
        """
        found = dense_step(point, absolute(point.x), 0 * point.x)
        step, decrement = found.direction.reshape(self.shape), -point.gradient @ found.direction
        settled = (decrement <= self._decrement_rounding(point, found.energy)) & ~found.saddle
        stalled = settled & previous.stalled_at(point, decrement)
        before = (whitening @ step).ravel()
        collapsed = found.definite & (decrement < before @ floor @ before)
        is_short = self._is_short(point, step, stalled & later)
        certified = settled & is_short & found.definite & ~collapsed
        finished = certified | collapsed | stalled | (settled & ~found.definite)
        return Move(found.direction, settled, finished, certified)

    def _decrement_rounding(self, point: Point, energy: Array) -> Array:
        """The decrease that a short step promises, or one along the gradient's rounding error."""
        roundings = ROUNDINGS * (_WELL_CONDITIONED if self.rotates_sums else _ROW_ROUNDINGS)
        return (
            self.problem.short**2 * point.magnitude + (roundings * epsilon(point.x)) ** 2 * energy
        )

    def _is_short(self, point: Point, step: Array, stalled: Flag) -> Array:
        """Whether the step barely changes eta. On an exponential tail, steps always stay long."""
        xp, totals, z = namespace(step), point.extra, point.x.reshape(self.shape)
        # A curvature that one step has halved means such a tail, and not the limit of rounding.
        curvatures = point.hessian.diagonal().reshape(self.shape).sum(axis=1)
        noisy = stalled & (curvatures.min() > _STEADY)
        tolerance = select(noisy, epsilon(z) ** _NOISY_STEP, self.problem.short)
        scatter = xp.sqrt(totals.slope_squares * totals.weight) / totals.curvature
        length, position = peak(self.transform @ step), peak(self.transform @ z)
        is_short = length <= tolerance * xp.fmax(position, scatter)
        scaling = self.problem.reduction.scaling
        if (shear := scaling.shear) is None:
            return is_short
        # Heavy rows hide the others from that measure, so take a typical row's terms too.
        typical = xp.nan_to_num(shear.typical, posinf=0)[:, None]
        change, size = (peak(typical * scaling.slopes(self.basis @ v)) for v in (step, z))
        return is_short & (change <= tolerance * size)

    def recession(self, search: Search) -> Array:
        problem, scaling = self.problem, self.problem.reduction.scaling
        free = np.arange(scaling.parameters) < scaling.leading
        free = free | (True if problem.alpha is None else problem.alpha == 0)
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
        values = self.loss.values(eta, y, constants)
        return weighted(block.weights / scaling.weight_unit, values).sum(axis=0)


def _may_recede(search: Search, later: Flag, negligible: Array) -> Array:
    """Whether to test for a direction with no minimum.

    One long step can make the slope and the curvature both underflow, as on exp(−eta). That passes
    for a minimum, so a nearly singular Hessian calls for the test too.
    """
    point = search.point
    vanished = ~(cholesky(point.hessian).diagonal().min() ** 2 > negligible)
    return (~search.move.certified | later | vanished) & namespace(point.x).isfinite(point.value)


def _in_basis(basis: Array, root: Array) -> Array:
    """A root of the inverse Hessian by z, in the coordinates basis @ z."""
    return (basis @ root.reshape(basis.shape[1], -1)).reshape(-1, len(root))


def _whitened(state: _Round) -> tuple[Array, Array]:
    """The further transform that makes the Hessian, summed over the scores, the identity; and z."""
    xp, (size, width) = namespace(state.z), state.z.shape
    summed = xp.einsum("akbk->ab", state.hessian.reshape(size, width, size, width))
    floor = epsilon(summed) ** _WHITENING_FLOOR * summed.diagonal().max()
    triangle = cholesky(summed + floor * xp.eye(size, dtype=summed.dtype))
    return invert_triangle(triangle), triangle @ state.z
