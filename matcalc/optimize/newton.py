"""Newton's method: the loop and its line search. A caller supplies the step and when to stop."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from matcalc.arrays import Array, epsilon, is_traced, namespace
from matcalc.optimize.control import Flag, loop, select, when
from matcalc.optimize.result import record
from matcalc.progress import Progress

# Wolfe's conditions, with the constants of Nocedal and Wright's Numerical Optimization, §3.1.
SUFFICIENT_DECREASE = 1e-4
FLATTENED = 0.9
_TIGHT_BRACKET = 1 + 2**-6  # At a kink the slope never flattens, so accept a bracket this tight.
_MOST_TRIALS = 60  # Enough to find any exponent, and then to bisect it down to rounding.
_STALLED = 0.9  # Of the last decrement. Even on x⁴, a step leaves only a fifth of it.
_LONGEST_LOG = 1024
_LEVEL = 4  # In eps. A relative fall in the value below this counts as none.
_VALUE_ROUNDINGS = 64  # In each term of a value, and as many again in the sum of its terms.
_LONGEST_STEP = 0.25  # A power of the largest number. Squaring a longer one twice would overflow.


class Point(NamedTuple):
    """A vector `x` and the objective there. `magnitude` is the size of the terms in `value`."""

    x: Array
    value: Array
    magnitude: Array
    gradient: Array
    hessian: Any
    extra: Any = None


class Move(NamedTuple):
    """What to do at a point."""

    step: Array
    settled: Flag  # Whether to take the step untested, as when rounding hides its gain.
    finished: Flag
    certified: Flag  # Whether the point is a minimum.


class Previous(NamedTuple):
    """The value, and the decrease that the step promised, at the point before."""

    value: Array
    decrement: Array

    def stalled_at(self, point: Point, decrement: Array) -> Array:
        """Whether the last step improved neither, as happens once the gradient is mere noise."""
        level = point.value >= self.value - _LEVEL * epsilon(point.x) * point.magnitude
        return level & (decrement >= _STALLED * self.decrement)


class _Bracket(NamedTuple):
    """The multiple of the step to try, between one that was too short and one too long."""

    length: Array
    short: Array
    long: Array
    trials: Array


class Search(NamedTuple):
    """The state of Newton's method."""

    point: Point
    move: Move
    bracket: _Bracket
    iterations: Array
    unbounded: Flag  # Whether the objective fell without end along a step.
    log: Any  # A `record` of each point, if asked for. Under a trace its length is fixed.


def newton(
    evaluate: Callable[[Array], Point],
    examine: Callable[[Point, Previous], Move],
    first: Point,
    max_iter: Array | int,
    *,
    logged: bool = False,
) -> Search:
    """Minimise from the point `first`. Concrete runs show progress and stop on Ctrl-C."""
    xp, longest = namespace(first.value), float(np.finfo(first.x.dtype).max) ** _LONGEST_STEP
    one = xp.ones_like(first.value)
    whole_step = _Bracket(one, 0 * one, np.inf * one, xp.int32(0))

    def arrive(point: Point, previous: Previous, steps: Array, log: Any) -> Search:
        if isinstance(log, list):
            log.append(record(*point[:2]))
        elif logged:
            log = log.at[xp.minimum(steps, _LONGEST_LOG)].set(record(*point[:2]))
        return Search(point, examine(point, previous), whole_step, steps, np.False_, log)

    def unfinished(search: Search) -> Array:
        in_time = (search.iterations < max_iter) & (search.bracket.trials < _MOST_TRIALS)
        ended = search.move.finished | search.unbounded
        return ~ended & in_time & xp.isfinite(search.move.step).all()

    def attempt(search: Search) -> Search:
        here, step = search.point, search.move.step
        trial = evaluate(here.x + search.bracket.length * step)
        if not is_traced(trial.value):
            progress.advance()
        acceptable, too_short = _judge(search, trial, first.magnitude)
        previous = Previous(here.value, -here.gradient @ step)
        unbounded = (trial.value == -np.inf) | (too_short & (search.bracket.length > longest))
        return when(
            acceptable,
            lambda: arrive(trial, previous, search.iterations + 1, search.log),
            search._replace(bracket=_narrowed(search.bracket, too_short), unbounded=unbounded),
        )

    nothing = Previous(np.inf * one, np.inf * one)
    with Progress("Newton's method", "steps") as progress:
        log: Any = [] if logged else None
        if logged and is_traced(first.value):
            log = xp.full((_LONGEST_LOG + 1, len(record(*first[:2]))), np.nan, one.dtype)
        search = arrive(first, nothing, xp.int32(0), log)
        return loop(unfinished, attempt, search)


def value_rounding(magnitude: Array, at_start: Array | float = 0.0) -> Array:
    """The error in a value of this magnitude: a sum of many terms, each of several operations.

    Terms may cancel near the minimum, so the magnitude `at_start` also bounds their size.
    """
    return _VALUE_ROUNDINGS * epsilon(magnitude) * (_VALUE_ROUNDINGS * magnitude + at_start)


def _judge(search: Search, trial: Point, first_magnitude: Array) -> tuple[Array, Array]:
    """Whether to move to the trial point, and whether the minimum along the step lies beyond it."""
    here, move, bracket = search.point, search.move, search.bracket
    xp = namespace(trial.value)
    first_slope, slope = here.gradient @ move.step, trial.gradient @ move.step
    fell = trial.value < here.value + SUFFICIENT_DECREASE * bracket.length * first_slope
    # Where rounding hides the decrease, a slope that has flattened shows it.
    rounding = value_rounding(here.magnitude, first_magnitude)
    finite = xp.isfinite(slope) & xp.isfinite(trial.value)
    no_rise = finite & (trial.value <= here.value + rounding)
    flattened = xp.abs(slope) <= -FLATTENED * first_slope
    overshot_at_once = (bracket.trials == 0) & (slope >= 0)
    good_enough = fell & (overshot_at_once | (bracket.long < _TIGHT_BRACKET * bracket.short))
    return no_rise & (flattened | move.settled | good_enough), no_rise & (slope < 0)


def _narrowed(bracket: _Bracket, too_short: Array) -> _Bracket:
    """Square the length until the minimum is bracketed, and then bisect its logarithm."""
    xp, length = namespace(too_short), bracket.length
    short, long = select(too_short, (length, bracket.long), (bracket.short, length))
    shorter = xp.maximum(length * xp.minimum(length, 0.5), np.finfo(length.dtype).tiny)
    between = xp.where(short > 0, xp.sqrt(short) * xp.sqrt(long), shorter)
    following = xp.where(long < np.inf, between, length * xp.maximum(length, 2))
    return _Bracket(following, short, long, bracket.trials + 1)
