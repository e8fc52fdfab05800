"""Newton's method, safeguarded by a line search and by making the Hessian positive definite."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from matcalc.arrays import is_traced
from matcalc.optimize.control import epsilon, loop, namespace, select, when
from matcalc.optimize.dense import cholesky, cholesky_solve
from matcalc.optimize.progress import Progress
from matcalc.optimize.result import Result, record, result_of

_SUFFICIENT_DECREASE = 1e-4
_SHORTEST_FRACTION = 1e-30
_LONGEST_LOG = 1024


class Point(NamedTuple):
    """A vector `x`, the objective's derivatives there, and the Newton step from it."""

    x: Any
    value: Any
    gradient: Any
    hessian: Any
    step: Any
    saddle: Any  # Whether the objective curves downwards in some direction.
    extra: Any  # Whatever else came with the derivatives.


class _Search(NamedTuple):
    point: Point
    fraction: Any  # Of the step, to try next.
    iterations: Any
    log: Any
    finished: Any


def newton(
    derivatives: Callable[[Any], tuple[Any, Any, Any, Any]],
    is_finished: Callable[[Point], Any],
    start: Any,
    max_iter: int,
) -> tuple[Result, Point]:
    """Minimise from the vector `start`, given a function for the value, gradient and Hessian.

    That returns anything else as a fourth item, which the last point carries back.
    Concrete runs show progress and stop on Ctrl-C.
    """
    first = _point(start, *derivatives(start))
    xp, eps = namespace(first.value), epsilon(start)
    slots = xp.arange(min(max_iter, _LONGEST_LOG) + 1)[:, None]

    def unfinished(search: _Search) -> Any:
        hopeful = (search.fraction > _SHORTEST_FRACTION) & xp.isfinite(search.point.step).all()
        return ~search.finished & (search.iterations < max_iter) & hopeful

    def attempt(search: _Search) -> _Search:
        here, fraction = search.point, search.fraction
        x = here.x + fraction * here.step
        value, gradient, hessian, extra = derivatives(x)
        slope = here.gradient @ here.step
        fell = value <= here.value + _SUFFICIENT_DECREASE * fraction * slope
        # Where rounding hides the decrease, a slope that has flattened shows it.
        slack = eps**0.75 * xp.abs(here.value) + 64 * eps * xp.abs(first.value)
        level = (value <= here.value + slack) & (xp.abs(gradient @ here.step) <= -0.9 * slope)

        def accept() -> _Search:
            point, iterations = _point(x, value, gradient, hessian, extra), search.iterations + 1
            log = xp.where(
                slots == xp.minimum(iterations, _LONGEST_LOG), record(x, value), search.log
            )
            return _Search(point, xp.ones_like(fraction), iterations, log, is_finished(point))

        if not is_traced(value):
            progress.advance()
        shorter = search._replace(fraction=fraction * xp.minimum(0.5, xp.sqrt(fraction)))
        return when((fell | level) & xp.isfinite(gradient).all(), accept, shorter)

    log = xp.where(slots == 0, record(start, first.value), np.nan)
    search = _Search(first, xp.ones_like(first.value), xp.int32(0), log, is_finished(first))
    with Progress("Newton's method", "steps") as progress:
        last, _, iterations, log, finished = loop(unfinished, attempt, search)
    if not is_traced(iterations):
        log = log[: int(iterations) + 1]
    return result_of(last.x, last.value, log, finished, iterations), last


def _point(x: Any, value: Any, gradient: Any, hessian: Any, extra: Any) -> Point:
    xp, eps = namespace(hessian), epsilon(hessian)
    diagonal = xp.abs(hessian.diagonal())
    scale = xp.sqrt(xp.where(diagonal > 0, diagonal, 1))  # This makes the step free of units.
    curvature, slope = hessian / scale / scale[:, None], gradient / scale

    def convexified() -> tuple[Any, Any]:
        """Use the eigenvalues' magnitudes, and leave a saddle along its steepest curve."""
        finite = xp.isfinite(curvature).all()
        values, vectors = xp.linalg.eigh(xp.where(finite, curvature, 0))
        largest = xp.maximum(xp.abs(values).max(), 1)
        along = slope @ vectors
        lengths = -along / xp.maximum(xp.abs(values), 16 * eps * largest)
        saddle = values[0] < -(eps**0.5) * largest
        escape = xp.copysign(xp.sqrt(xp.abs(value)) + (value == 0), -along[0]) * vectors[:, 0]
        step = vectors @ lengths + select(saddle, escape, xp.zeros_like(escape))
        return xp.where(finite, step, np.nan), saddle

    triangle = cholesky(curvature)
    definite = triangle.diagonal().min() ** 2 > 16 * eps
    plain = -cholesky_solve(triangle, slope), xp.zeros_like(definite)
    step, saddle = when(~definite, convexified, plain)
    return Point(x, value, gradient, hessian, step / scale, saddle, extra)
