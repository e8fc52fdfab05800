"""Logistic regression as a model: Newton's method, and the proof of separation when it has no end.

Newton's method runs in a basis that makes the design orthonormal. So neither units nor
correlation slow it, dependent columns get the minimum-norm answer, and a small eigenvalue of the
Hessian always means that the likelihood is flat. With k classes each column of the design has
k − 1 parameters: the log-odds, or orthonormal contrasts of the scores.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np

from matcalc.optimize.control import epsilon, known_true, loop, namespace, when
from matcalc.optimize.dense import cholesky, invert_triangle, norms
from matcalc.optimize.newton import Point, newton
from matcalc.regression import kernels
from matcalc.regression.frame import Frame
from matcalc.regression.implicit import Solution
from matcalc.regression.reduction import MANY_COLUMNS, Reduction, reduce_rows
from matcalc.regression.rows import Block, Rows

_MOST_ROUNDS = 50
_WELL_CONDITIONED = 300.0  # Up to here the Hessian is rotated, rather than every row.
_CHIEF_SHARE = 0.1  # Of the largest entry of a separating direction, for a column to be named.
_SAMPLE_SHARE = 16
_SAMPLED_PER_PARAMETER = 20


def contrasts(classes: int) -> np.ndarray:
    """The scores that each parameter gives the classes. Beyond two they are Helmert's rows."""
    if classes == 2:
        return np.array([[0.0, 1.0]])
    sizes = np.arange(1, classes)[:, None]
    rows = (np.arange(classes) < sizes) - sizes * (np.arange(classes) == sizes)
    return rows / np.sqrt(sizes * (sizes + 1))


class Status(NamedTuple):
    """How a fit ended."""

    converged: Any
    iterations: Any
    dependent: Any
    separating: Any  # For each feature, whether it is part of a direction that separates.
    separated: Any


class Statistics(NamedTuple):
    """What a fit reports that depends smoothly on the data, in the frame's weights."""

    loss: Any
    totals: Any  # The weight of each class.
    count: Any  # Of the rows with a positive weight.


class _Sums(NamedTuple):
    gradient: Any
    hessian: Any
    statistics: Statistics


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
            reduction = reduce_rows(sample, self.leading, weaker)
            # The sample's own rows, not the penalty, must determine every direction.
            seen = alpha is None or reduction.curvature.diagonal().min() > 0.5
            if seen and reduction.rank == reduction.frame.parameters:
                rough = self._minimise(sample, weaker, reduction, None)
                if rough.converged:
                    found = self._minimise(rows, alpha, reduction, rough.turn @ rough.z)
                    if found.converged:
                        return _solution(reduction, found, alpha)
        reduction = reduce_rows(rows, self.leading, alpha)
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
        blas = len(root) * shape[1] >= MANY_COLUMNS

        def derivatives(flat: Any) -> tuple[Any, Any, Any, Statistics]:
            z = flat.reshape(shape)
            where = (basis, z) if by_rows else (None, basis @ z)
            gradient, hessian, statistics = rows.fold(self._summarise, frame, *where, blas=blas)
            if not by_rows:
                gradient = basis.T @ gradient
                hessian = (basis.T @ hessian.transpose(1, 3, 0, 2) @ basis).transpose(2, 0, 3, 1)
            pull = penalty @ flat
            # The constant tells the line search how coarsely the loss is rounded.
            value = 1 + statistics.loss + flat @ pull / 2
            return value, gradient.ravel() + pull, _flat(hessian) + penalty, statistics

        def is_close(point: Point) -> Any:
            """Whether the step is short in this basis, in the first, and in the Hessian's norm."""
            step, z = point.step.reshape(shape), point.x.reshape(shape)
            tolerance = xp.where(is_noise(point), eps**0.2, eps**0.5)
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
        loss, gain = rows.fold(self._margins, frame, directions, merge=_largest)
        separates = (gain > 0) & (loss <= eps**0.68 * gain)
        return xp.where(separates.any(), directions[separates.argmax()], endless * directions[1])

    def _margins(self, block: Block, frame: Frame, directions: Any) -> tuple[Any, Any]:
        """For each direction, the most that a row's own class loses and gains on another."""
        xp = namespace(block.X)
        design = xp.where(block.weights[:, None] > 0, frame.scaled(block.X), 0)
        slopes = directions @ contrasts(self.classes).astype(design.dtype)
        scores = design @ slopes
        own = (scores * (block.labels[:, None] == xp.arange(self.classes))).sum(-1, keepdims=True)
        rounding = 16 * epsilon(design) * abs(design) @ abs(slopes).max(-1, keepdims=True)
        return (scores - own - rounding).max(axis=(1, 2)), (own - scores).max(axis=(1, 2))

    def derivatives(self, rows: Rows, frame: Frame, theta: Any) -> tuple[Any, Any, Statistics]:
        sums = rows.fold(self._summarise, frame, None, theta.reshape(frame.parameters, -1))
        return sums.gradient.reshape(-1, 1), _flat(sums.hessian), sums.statistics

    def _summarise(self, block: Block, frame: Frame, basis: Any, z: Any) -> _Sums:
        """The loss of a block and its derivatives by z, for θ = basis @ z or without one θ = z."""
        xp, dtype = namespace(block.X), block.X.dtype
        design, weights = frame.scaled(block.X), block.weights / frame.weight_unit
        if basis is not None:
            design = design @ basis
        indicators = (block.labels[:, None] == xp.arange(self.classes)).astype(dtype)
        count = (weights > 0).sum(dtype="int32")
        weights = xp.where((block.labels < 0) & (weights > 0), np.nan, weights)
        if self.classes == 2:
            # With the rows of the second class negated every label is 0, and p − y never cancels.
            design *= (1 - 2 * indicators[:, 1])[:, None]
            arguments = design, xp.zeros_like(weights), weights, z[:, 0]
            loss, gradient = kernels.log_loss(*arguments), kernels.d_log_loss(*arguments)[:, None]
            hessian = kernels.d2_log_loss(design, weights, z[:, 0])[:, None, :, None]
        else:
            scoring = contrasts(self.classes).astype(dtype)
            arguments = design, indicators, weights, z @ scoring
            loss = kernels.cross_entropy(*arguments)
            gradient = kernels.d_cross_entropy(*arguments) @ scoring.T
            hessian = softmax_hessian(design, weights, z @ scoring)
            hessian = xp.einsum("akbl,mk,nl->ambn", hessian, scoring, scoring, optimize=True)
        return _Sums(gradient, hessian, Statistics(loss, weights @ indicators, count))


def softmax_hessian(design: Any, weights: Any, B: Any) -> Any:
    """The catalogue's Hessian of softmax regression, weighted, from one symmetric product.

    The block of two classes is −X' diag(w p q) X, and the blocks in a row sum to zero. So
    p (1 − p) is never formed by subtraction.
    """
    xp, (size, classes) = namespace(design), B.shape
    spread = kernels.probabilities(design, B)[:, :, None] * design[:, None, :]
    pairs = kernels.weighted_gram(spread.reshape(len(design), -1), weights)
    pairs = pairs.reshape(classes, size, classes, size).transpose(1, 0, 3, 2)
    same = xp.eye(classes, dtype=bool)[:, None, :]
    return xp.where(same, xp.where(same, 0, pairs).sum(axis=3, keepdims=True), -pairs)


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
