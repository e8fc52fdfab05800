"""Logistic regression as a model: Newton's method, and the proof of separation when it has no end.

Newton's method runs in a basis that makes the design orthonormal. So neither units nor
correlation slow it, dependent columns get the minimum-norm answer, and a small eigenvalue of the
Hessian always means that the likelihood is flat.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np

from matcalc.optimize.control import epsilon, known_true, loop, namespace, when
from matcalc.optimize.dense import cholesky, invert_triangle, norms
from matcalc.optimize.newton import Point, newton
from matcalc.optimize.secant import approach
from matcalc.regression import kernels
from matcalc.regression.frame import Frame
from matcalc.regression.implicit import Solution
from matcalc.regression.log_loss import LogLoss, Statistics, contrasts
from matcalc.regression.reduction import Reduction, reduce_rows
from matcalc.regression.rows import Block, Rows

_MOST_ROUNDS = 50
_WELL_CONDITIONED = 300.0  # Up to here the Hessian is rotated, rather than every row.
_CHIEF_SHARE = 0.1  # Of the largest entry of a separating direction, for a column to be named.
_MANY_PARAMETERS = 48  # From here on, BLAS forms the Hessian faster than XLA.
_COSTLY_HESSIAN = 200  # From here on, one Hessian costs as much as many gradients.
_SAMPLE_SHARE = 16
_SAMPLED_PER_PARAMETER = 20


class Status(NamedTuple):
    """How a fit ended."""

    converged: Any
    iterations: Any
    dependent: Any
    separating: Any  # For each feature, whether it is part of a direction that separates.
    separated: Any


class _Round(NamedTuple):
    """The state after a run of Newton's method. The parameters are root @ turn @ z."""

    turn: Any
    z: Any
    hessian: Any  # By z.
    statistics: Statistics
    converged: Any
    separation: Any  # A direction in θ that separates the classes, or zeros.
    iterations: Any
    rounds: Any


@dataclass(frozen=True)
class Logistic:
    """The model, for labels that are positions among `classes`."""

    leading: int
    classes: int
    max_iter: int

    def solve(self, rows: Rows, alpha: Any) -> Solution:
        """Tall data start from the fit of a sample, which saves most passes over them."""
        parameters = (self.leading + rows.features) * (self.classes - 1)
        wanted = max(rows.count // _SAMPLE_SHARE, _SAMPLED_PER_PARAMETER * parameters)
        if (sample := rows.sample(wanted)) is not rows:
            weaker = None if alpha is None else alpha * sample.count / rows.count
            reduction = _uncentred(reduce_rows(sample, self.leading, weaker))
            # The sample's own rows, not the penalty, must determine every direction.
            seen = alpha is None or reduction.curvature.diagonal().min() > 0.5
            if seen and reduction.rank == reduction.frame.parameters:
                rough = self._minimise(sample, weaker, reduction, None)
                if rough.converged:
                    found = self._minimise(rows, alpha, reduction, rough.turn @ rough.z)
                    if found.converged:
                        return _solution(reduction, found, alpha)
        reduction = _uncentred(reduce_rows(rows, self.leading, alpha))
        return _solution(reduction, self._minimise(rows, alpha, reduction, None), alpha)

    def _minimise(self, rows: Rows, alpha: Any, reduction: Reduction, start: Any) -> _Round:
        """Where the likelihood turns flat, either the classes separate or a new basis helps."""
        root, width = reduction.root, self.classes - 1
        xp, size = namespace(root), root.shape[1]
        zero, no = xp.int32(0), np.False_
        first = _Round(
            xp.eye(size, dtype=root.dtype),
            xp.zeros((size, width), root.dtype) if start is None else start,
            xp.eye(size * width, dtype=root.dtype),
            Statistics(xp.zeros((), root.dtype), xp.zeros(self.classes, root.dtype), zero),
            no,
            xp.zeros((len(root), width), root.dtype),
            zero,
            zero,
        )

        def unfinished(state: _Round) -> Any:
            hopeful = xp.isfinite(state.hessian).all() & ~state.separation.any()
            in_time = (state.rounds < _MOST_ROUNDS) & (state.iterations < self.max_iter)
            return ~state.converged & hopeful & in_time

        return loop(unfinished, partial(self._round, rows, alpha, reduction), first)

    def _round(self, rows: Rows, alpha: Any, reduction: Reduction, state: _Round) -> _Round:
        frame, root, shape = reduction.frame, reduction.root, state.z.shape
        xp, eps = namespace(root), epsilon(root)
        undo, start = when(state.rounds > 0, partial(_whitened, state), (state.turn, state.z))
        turn, share = state.turn @ undo, xp.where(state.rounds > 0, eps**0.2, eps**0.57)
        basis = root @ turn
        # A unit penalty holds the coordinates beyond the rank at zero.
        held = turn * ~root.any(axis=0)[:, None]
        penalty = kernels.gram(held)
        if alpha is not None:
            penalty += kernels.gram(frame.penalty_roots(alpha)[:, None] * basis)
        penalty = xp.kron(penalty, xp.eye(shape[1], dtype=root.dtype))
        plain = known_true(state.rounds == 0) and len(root) == shape[0] and xp is np
        by_rows = not (plain and reduction.condition <= _WELL_CONDITIONED)

        unscaled, factors = frame.unscaled(weighted=False)
        axes = factors * basis
        fused = len(penalty) < _MANY_PARAMETERS
        # The last step leaves its square as the error, and its length as the standard errors'.
        short = eps**0.5 if rows.small else eps**0.42

        def derivatives(flat: Any, curved: bool = True) -> tuple[Any, Any, Any, Statistics]:
            z, summarise = flat.reshape(shape), LogLoss(self.classes, curved)
            where = (axes, z) if by_rows else (None, axes @ z)
            gradient, hessian, statistics = rows.fold(summarise, unscaled, *where, fused=fused)
            if not by_rows:
                gradient = axes.T @ gradient
            if curved and not by_rows:
                hessian = (axes.T @ hessian.transpose(1, 3, 0, 2) @ axes).transpose(2, 0, 3, 1)
            pull = penalty @ flat
            # The constant tells the line search how coarsely the loss is rounded.
            value = 1 + statistics.loss + flat @ pull / 2
            hessian = _flat(hessian) + penalty if curved else None
            return value, gradient.ravel() + pull, hessian, statistics

        if not by_rows and len(penalty) >= _COSTLY_HESSIAN:
            start = approach(lambda flat: derivatives(flat, False)[:2], start.ravel())

        def is_close(point: Point) -> Any:
            """Whether the step is short in this basis, in the first, and in the Hessian's norm."""
            step, z = point.step.reshape(shape), point.x.reshape(shape)
            tolerance = xp.where(is_noise(point), eps**0.2, short)
            reach = tolerance * xp.maximum(abs(z).max(), 1)
            return (
                (abs(step).max() <= reach)
                & (abs(turn @ step).max() <= tolerance * xp.maximum(abs(turn @ z).max(), 1))
                & (-point.gradient @ point.step <= _SAMPLE_SHARE * reach**2)
                & ~is_flat(point)
            )

        def is_noise(point: Point) -> Any:
            """Whether the gradient is the rounding error of p − y, which two classes avoid."""
            floor = 16 * eps * norms(turn)[:, None] * (self.classes > 2)
            return (abs(point.gradient.reshape(shape)) < floor).all()

        def is_flat(point: Point) -> Any:
            """Whether the curvature along the step has all but vanished since the round began."""
            earlier = (undo @ point.step.reshape(shape)).ravel()
            return -point.gradient @ point.step < share * (earlier @ state.hessian @ earlier)

        result, last = newton(
            derivatives,
            lambda point: is_close(point) | is_flat(point) | is_noise(point),
            start.ravel(),
            self.max_iter,
        )
        converged = is_close(last) & last.extra.totals.all()
        z = xp.where(converged, last.x + last.step, last.x).reshape(shape)
        unpenalised = True if alpha is None else alpha == 0
        separation = when(
            (~converged | (state.rounds > 0) | is_noise(last))
            & unpenalised
            & xp.isfinite(last.hessian).all(),
            lambda: self._separation(rows, frame, basis, last, is_noise(last) & ~converged),
            state.separation,
        )
        converged, iterations = converged & ~separation.any(), state.iterations + result.iterations
        return _Round(
            turn, z, last.hessian, last.extra, converged, separation, iterations, state.rounds + 1
        )

    def _separation(self, rows: Rows, frame: Frame, basis: Any, point: Point, endless: Any) -> Any:
        """A direction that no row's likelihood falls along and some row's rises, or zeros.

        A search is `endless` if its step stays long once the gradient is mere rounding error.
        That step is then such a direction, as far as this precision can tell.
        """
        xp, eps = namespace(basis), epsilon(basis)
        values, vectors = xp.linalg.eigh(point.hessian)
        flat = vectors * (values < eps**0.3)
        candidates = xp.stack([flat @ (point.x @ flat), point.step, point.x])
        directions = basis @ candidates.reshape(3, basis.shape[1], -1)
        # Entries that are mere noise would make rows lose that the direction leaves alone.
        chief = abs(directions) > eps**0.5 * abs(directions).max(axis=(1, 2), keepdims=True)
        directions = xp.concatenate([directions * chief, directions])
        loss, gain = rows.fold(self._margins, frame, directions, merge=_largest)
        separates = (gain > 0) & (loss <= 0)
        return xp.where(separates.any(), directions[separates.argmax()], endless * directions[1])

    def _margins(self, block: Block, frame: Frame, directions: Any) -> tuple[Any, Any]:
        """For each direction, the most that a row's own class loses and gains on another.

        A loss is reduced by the error in that row's own terms, so no huge row excuses another.
        """
        xp = namespace(block.X)
        design = xp.where(block.weights[:, None] > 0, frame.scaled(block.X), 0)
        slopes = directions @ contrasts(self.classes).astype(design.dtype)
        scores = design @ slopes
        own = (scores * (block.labels[:, None] == xp.arange(self.classes))).sum(-1, keepdims=True)
        rounding = epsilon(design) ** 0.65 * abs(design) @ abs(slopes).max(-1, keepdims=True)
        return (scores - own - rounding).max(axis=(1, 2)), (own - scores).max(axis=(1, 2))

    def derivatives(self, rows: Rows, frame: Frame, theta: Any) -> tuple[Any, Any, Statistics]:
        z = theta.reshape(frame.parameters, -1)
        gradient, hessian, statistics = rows.fold(LogLoss(self.classes), frame, None, z)
        return gradient.reshape(-1, 1), _flat(hessian), statistics


def _uncentred(reduction: Reduction) -> Reduction:
    """Leave alone a column whose mean is within its spread, as one huge entry makes it.

    Subtracting that mean would round the other entries away, and they decide the fit.
    """
    frame, root = reduction.frame, reduction.root
    if not frame.leading:
        return reduction
    xp = namespace(root)
    shift = xp.where(abs(frame.centre) <= frame.spread, frame.centre, 0)
    top = root[:1] - shift / frame.unit @ root[1:]
    frame = replace(frame, centre=frame.centre - shift)
    return reduction._replace(frame=frame, root=xp.concatenate([top, root[1:]]))


def _flat(hessian: Any) -> Any:
    return hessian.reshape(hessian.shape[0] * hessian.shape[1], -1)


def _largest(left: Any, right: Any) -> Any:
    return jax.tree.map(namespace(*left).maximum, left, right)


def _whitened(state: _Round) -> tuple[Any, Any]:
    """The further turn that makes the Hessian, summed over classes, the identity; and z."""
    xp, (size, width) = namespace(state.z), state.z.shape
    summed = xp.einsum("akbk->ab", state.hessian.reshape(size, width, size, width))
    floor = epsilon(summed) ** 0.75 * summed.diagonal().max()
    triangle = cholesky(summed + floor * xp.eye(size, dtype=summed.dtype))
    return invert_triangle(triangle), triangle @ state.z


def _solution(reduction: Reduction, found: _Round, alpha: Any) -> Solution:
    frame, basis = reduction.frame, reduction.root @ found.turn
    xp, size = namespace(basis), len(found.hessian)
    inverse = invert_triangle(cholesky(found.hessian))
    root = (basis @ inverse.reshape(basis.shape[1], -1)).reshape(-1, size)
    curvature = None
    if alpha is not None:
        roots = xp.repeat(frame.penalty_roots(alpha), found.z.shape[1])
        curvature = xp.diag(root.any(axis=0)) - kernels.gram(roots[:, None] * root)
    lengths = norms(found.separation, axis=1)[frame.leading :]
    separating = lengths > _CHIEF_SHARE * lengths.max()
    status = Status(
        found.converged, found.iterations, reduction.dependent, separating, found.separation.any()
    )
    theta = (basis @ found.z).reshape(-1, 1)
    return Solution(frame, theta, root, curvature, found.statistics, reduction.rank, status)
