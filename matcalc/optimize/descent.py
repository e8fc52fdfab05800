"""Compiled methods that need only gradients, and find their own step.

One is accelerated gradient descent: Nesterov's, with backtracking, whose momentum restarts whenever
it points uphill. The other is limited-memory BFGS. Newton's method finishes what they begin.
"""

import time
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from matcalc.arrays import Array, epsilon, full_precision, is_traced
from matcalc.optimize.control import loop, select
from matcalc.optimize.newton import FLATTENED, SUFFICIENT_DECREASE, value_rounding
from matcalc.optimize.problem import Problem, flattened
from matcalc.optimize.result import Run, record
from matcalc.progress import Progress

_CHUNK = 1024  # The most iterations in one compiled run, and the history kept under a trace.
_CHUNK_SECONDS = 0.2  # Runs stay about this short, so that Ctrl-C acts promptly.
_MOST_REJECTIONS = 100
_MOST_IDLE = 8  # After so many trials in a row without gain, the gradient is only noise.
_FIRST_MOVE = 1 / 16  # Of the size of the start.
_FIRST_GROWTH, _GROWTH = 4, 1.05  # Of the step, before and after one has proved too long.
_SHORTEST_RETRY = 1 / 64  # Of a rejected step.
_PAIRS = 10  # The memory of L-BFGS.

# Powers of eps.
_CLEAR_RISE = 0.5  # A relative rise in the value beyond this is not rounding error.
# Newton's method takes over once the gradient has shrunk by this factor. Gradient descent gains
# digits slowly, so it stops sooner and leaves two Newton steps; L-BFGS leaves one.
_HANDOVER = {"gd": 0.5, "auto": 0.8}


class State(NamedTuple):
    """The state of either method. `memory` is a `_Momentum` or an `_Lbfgs`."""

    x: Array
    value: Array
    gradient: Array
    first_value: Array
    goal: Array  # It ends when no entry of the gradient is larger.
    step: Array  # The multiple of the gradient to move by.
    rejections: Array  # In a row.
    iterations: Array
    finished: Array
    memory: Any


class _Momentum(NamedTuple):
    previous: Array
    growth: Array
    streak: Array  # Steps since the momentum restarted.


class _Lbfgs(NamedTuple):
    """The memory of L-BFGS, in the compact form of Byrd, Nocedal and Schnabel.

    It has ring buffers of the moves S and the gradient's changes Y, and the inverse of the upper
    triangle of SY'.
    """

    moves: Array
    changes: Array
    curvatures: Array  # The diagonal of SY'.
    inverse: Array
    stored: Array  # How many pairs so far, counting those since overwritten.
    length: Array  # The multiple of the step to try.
    least_slope: Array  # The smallest gradient so far, by its largest entry.
    idle: Array  # Trials in a row that have gained nothing.


@partial(jax.jit, static_argnums=0)
def begin(method: str, problem: Problem) -> State:
    """The state at the problem's start."""
    with full_precision():
        x = flattened(problem.start)
        value, gradient = problem.evaluate(x)
    reach, slope, zero = jnp.abs(x).max(), jnp.abs(gradient).max(), jnp.int32(0)
    step = _FIRST_MOVE * jnp.where(reach > 0, reach, 1) / jnp.where(slope > 0, slope, 1)
    memory: _Momentum | _Lbfgs = _Momentum(x, jnp.full_like(step, _FIRST_GROWTH), zero)
    if method == "auto":
        rows, square = jnp.zeros((_PAIRS, len(x)), x.dtype), jnp.zeros((_PAIRS, _PAIRS), x.dtype)
        memory = _Lbfgs(rows, rows, square[0], square, zero, jnp.ones_like(step), slope, zero)
    goal = epsilon(x) ** _HANDOVER[method] * slope
    return State(x, value, gradient, value, goal, step, zero, zero, slope == 0, memory)


def descend(problem: Problem, state: State, max_iter: int) -> Run:
    """Go on from the state at the start. Concrete runs show progress and stop on Ctrl-C."""
    if is_traced(*jax.tree.leaves(state)):
        last, log = _advance(problem, state, max_iter)
        log = jnp.concatenate([record(state.x, state.value)[None], log])
        return Run(last.x, last.value, log, last.finished, last.iterations)
    pieces = [record(np.asarray(state.x), np.asarray(state.value))[None]]
    done, length = 0, _CHUNK // 8
    with Progress("descent", "steps") as progress:
        while True:
            began, goal = time.perf_counter(), min(done + length, max_iter)
            state, log = _advance(problem, state, goal)
            reached = int(state.iterations)
            pieces.append(np.asarray(log)[: reached - done])
            progress.advance(reached - done)
            done = reached
            if done < goal or done == max_iter:
                iterations = np.array(done, np.int32)
                return Run(state.x, state.value, np.concatenate(pieces), np.False_, iterations)
            affordable = length * _CHUNK_SECONDS / (time.perf_counter() - began)
            length = int(min(max(affordable, 1), _CHUNK))


@jax.jit
def _advance(problem: Problem, state: State, goal: int) -> tuple[State, Array]:
    """Iterate until `goal` steps are taken. The log of them has a fixed length."""
    first = state.iterations
    attempt = _lbfgs_step if isinstance(state.memory, _Lbfgs) else _momentum_step

    def unfinished(carry: tuple[State, jax.Array]) -> Array:
        state = carry[0]
        hopeful = (state.rejections < _MOST_REJECTIONS) & jnp.isfinite(state.value)
        return (state.iterations < goal) & ~state.finished & hopeful

    def iterate(carry: tuple[State, jax.Array]) -> tuple[State, jax.Array]:
        state, log = carry
        slot = jnp.minimum(state.iterations - first, _CHUNK - 1)
        state = attempt(problem.evaluate, state)
        row = jnp.where(state.rejections == 0, record(state.x, state.value), jnp.nan)
        return state, log.at[slot].set(row)

    with full_precision():
        log = jnp.full((_CHUNK, len(record(state.x, state.value))), jnp.nan, state.value.dtype)
        return loop(unfinished, iterate, (state, log))


def _tried(state: State, accepted: Array, x: Array, value: Array, gradient: Array) -> State:
    """The state after a trial at x."""
    x, value, gradient = select(accepted, (x, value, gradient), state[:3])
    return state._replace(
        x=x,
        value=value,
        gradient=gradient,
        rejections=(state.rejections + 1) * ~accepted,
        iterations=state.iterations + accepted,
        finished=jnp.abs(gradient).max() <= state.goal,
    )


def _momentum_step(evaluate: Callable[[Array], tuple[Array, Array]], state: State) -> State:
    """Take one step, or reject it and restart the momentum or shorten the step."""
    (previous, growth, streak), eps = state.memory, epsilon(state.x)
    ahead = state.x + (streak / (streak + 3)).astype(state.x.dtype) * (state.x - previous)
    value_ahead, gradient_ahead = evaluate(ahead)
    x = ahead - state.step * gradient_ahead
    (value, gradient), move = evaluate(x), x - ahead

    # Backtracking tests that the step is at most 1/curvature. Near a minimum, rounding hides
    # changes of the value, so the gradient's change decides and the value only vetoes a clear rise.
    stiffness, slope = move / state.step @ move, gradient_ahead @ move
    magnitude = jnp.abs(value_ahead)
    slack = eps**_CLEAR_RISE * magnitude + value_rounding(magnitude, jnp.abs(state.first_value))
    ceiling = value_ahead + slope + stiffness / 2 + slack
    short_enough = ((gradient - gradient_ahead) @ move <= stiffness) & (value <= ceiling)
    rose = value > state.value + value_rounding(jnp.abs(state.value))
    overshot = (streak > 0) & (~jnp.isfinite(value_ahead + slope) | (short_enough & rose))
    accepted = short_enough & ~overshot

    downhill = move @ (x - state.x) >= 0
    taken = state.step * growth, _Momentum(state.x, growth, (streak + 1) * downhill)
    shorter = state.step / (1 + ~overshot * (1 + state.rejections)).astype(x.dtype)
    rejected = shorter, _Momentum(previous, jnp.full_like(growth, _GROWTH), streak * ~overshot)
    step, memory = select(accepted, taken, rejected)
    return _tried(state, accepted, x, value, gradient)._replace(step=step, memory=memory)


def _lbfgs_step(evaluate: Callable[[Array], tuple[Array, Array]], state: State) -> State:
    """Take one step of BFGS and remember it, or reject it and shorten it."""
    pairs: _Lbfgs = state.memory
    coefficients = pairs.inverse @ (pairs.moves @ state.gradient)
    initial = state.step * (state.gradient - coefficients @ pairs.changes)
    correction = pairs.curvatures * coefficients - pairs.changes @ initial
    direction = initial + correction @ pairs.inverse @ pairs.moves
    x = state.x - pairs.length * direction
    (value, gradient), move = evaluate(x), x - state.x

    before, after, rise = state.gradient @ move, gradient @ move, value - state.value
    rounding = value_rounding(jnp.abs(state.value))
    # Where rounding hides the decrease, a slope that has not turned steeply upwards shows it.
    hidden = (rise <= rounding) & (after <= -FLATTENED * before)
    accepted = ((rise < SUFFICIENT_DECREASE * before) | hidden) & jnp.isfinite(rise + after)
    # A rejected step shrinks to the minimum of the parabola through the values and the slope.
    retry = jnp.clip(jnp.nan_to_num(before / (2 * (before - rise))), _SHORTEST_RETRY, 0.5)
    slope, change, curvature = jnp.abs(gradient).max(), gradient - state.gradient, after - before
    step = curvature / (change @ change)
    storable = accepted & (step > 0) & jnp.isfinite(step + 1 / curvature)

    gained = (jnp.abs(rise) > rounding) | ~jnp.isfinite(rise) | (slope < pairs.least_slope)
    pairs = _with_pair(pairs, storable, move, change, curvature)._replace(
        length=jnp.where(storable, 1, pairs.length * jnp.where(accepted, _FIRST_GROWTH, retry)),
        least_slope=jnp.fmin(slope, pairs.least_slope),
        idle=(pairs.idle + 1) * ~gained,
    )
    state = _tried(state, accepted, x, value, gradient)
    finished = state.finished | (pairs.idle >= _MOST_IDLE)
    step = jnp.where(storable, step, state.step)
    return state._replace(step=step, finished=finished, memory=pairs)


def _with_pair(
    pairs: _Lbfgs, wanted: Array, move: Array, change: Array, curvature: Array
) -> _Lbfgs:
    """The pairs with this one in place of the oldest, if it is `wanted`."""
    slot = pairs.stored % _PAIRS
    new = jnp.arange(_PAIRS) == slot
    inverse = jnp.where(new | new[:, None], 0, pairs.inverse)
    moves, changes = (
        jnp.asarray(rows).at[slot].set(jnp.where(wanted, row, rows[slot]))
        for rows, row in ((pairs.moves, move), (pairs.changes, change))
    )
    column = (new - inverse @ (moves @ change)) / curvature
    return pairs._replace(
        moves=moves,
        changes=changes,
        curvatures=jnp.where(new & wanted, curvature, pairs.curvatures),
        inverse=jnp.where(wanted, jnp.where(new, column[:, None], inverse), pairs.inverse),
        stored=pairs.stored + wanted,
    )
