"""Accelerated proximal gradient descent that finds its own step.

This is FISTA with backtracking, whose momentum restarts whenever it points uphill.
"""

import time
from abc import ABC, abstractmethod
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from matcalc.arrays import Array, epsilon, full_precision, is_jax, is_traced, namespace
from matcalc.optimize.control import Flag, loop, select, when
from matcalc.optimize.newton import value_rounding
from matcalc.optimize.result import Run, record
from matcalc.progress import Progress

_CHUNK = 1024  # The most iterations in one compiled run, and the history kept under a trace.
_CHUNK_SECONDS = 0.2  # Runs stay about this short, so that Ctrl-C is heard.
_TEST_EVERY = 4
_MOST_REJECTIONS = 100
_FIRST_MOVE = 1 / 16  # Of the size of the start.
_FIRST_GROWTH, _GROWTH = 4, 1.05  # Of the step, before and after one has proved too long.
_LEAP = 0.5  # A power of eps. A rise in the leading half of a value's digits is no rounding.


class Objective(ABC):
    """A smooth function plus an optional penalty. Subclasses are registered as pytrees."""

    @abstractmethod
    def evaluate(self, x: Array) -> tuple[Array, Array]:
        """The value and the gradient of the smooth part."""

    @abstractmethod
    def is_optimal(self, x: Array, gradient: Array) -> Array:
        """Whether to stop at `x`. The test should not depend on units."""

    def penalty(self, x: Array) -> Array | float:
        """The value of the part that is not smooth."""
        return 0.0

    def shrink(self, x: Array, step: Array) -> Array:
        """The z that minimises penalty(z) + |z − x|²/(2 step)."""
        return x


class _State(NamedTuple):
    x: Array
    previous: Array
    value: Array
    first_value: Array
    step: Array
    growth: Array
    streak: Array  # Steps since the momentum restarted.
    rejections: Array  # In a row.
    iterations: Array
    converged: Flag


def descend(objective: Objective, start: Array, max_iter: int) -> Run:
    """Minimise `objective` from `start`. Concrete runs show progress and stop on Ctrl-C."""
    if is_traced(*jax.tree.leaves((objective, start))):
        first = _begin_compiled(objective, start)
        state, log = _advance_compiled(objective, first, max_iter)
        log = jnp.concatenate([record(start, first.value)[None], log])
        return Run(state.x, state.value, log, jnp.asarray(state.converged), state.iterations)
    begin, advance = (_begin_compiled, _advance_compiled) if is_jax(start) else (_begin, _advance)
    state = begin(objective, start)
    pieces, done, length = [record(*jax.device_get((start, state.value)))[None]], 0, _CHUNK // 8
    with Progress("gradient descent", "steps") as progress:
        while True:
            began, goal = time.monotonic(), min(done + length, max_iter)
            state, log = advance(objective, state, goal)
            reached, converged, log = jax.device_get((state.iterations, state.converged, log))
            pieces.append(log[: reached - done])
            progress.advance(int(reached) - done)
            done = int(reached)
            if converged or done < goal or done == max_iter:
                return Run(state.x, state.value, np.concatenate(pieces), converged, reached)
            affordable = length * _CHUNK_SECONDS / (time.monotonic() - began)
            length = int(np.clip(affordable, 1, _CHUNK))


def _begin(objective: Objective, x: Array) -> _State:
    xp, (value, gradient) = namespace(x), objective.evaluate(x)
    value += objective.penalty(x)
    reach, slope, zero = xp.abs(x).max(), xp.abs(gradient).max(), xp.int32(0)
    step = _FIRST_MOVE * xp.where(reach > 0, reach, 1) / xp.where(slope > 0, slope, 1)
    growth = xp.full_like(step, _FIRST_GROWTH)
    return _State(x, x, value, value, step, growth, zero, zero, zero, (slope == 0) & (reach == 0))


def _unfinished(state: _State, goal: int) -> Array:
    hopeful = (state.rejections < _MOST_REJECTIONS) & namespace(state.x).isfinite(state.value)
    return (state.iterations < goal) & ~state.converged & hopeful


def _advance(objective: Objective, state: _State, goal: int) -> tuple[_State, Array]:
    """Iterate on NumPy arrays until `goal` steps are taken, and return the log of them."""
    log = [record(state.x, state.value)]
    while _unfinished(state, goal):
        state = _attempt(objective, state)
        if not state.rejections:
            log.append(record(state.x, state.value))
    return state, np.array(log)[1:]


@jax.jit
def _begin_compiled(objective: Objective, x: Array) -> _State:
    with full_precision():
        return _begin(objective, x)


@jax.jit
def _advance_compiled(objective: Objective, state: _State, goal: int) -> tuple[_State, Array]:
    """`_advance` in one program, whose log has a fixed length."""
    first = state.iterations

    def iterate(carry: tuple[_State, jax.Array]) -> tuple[_State, jax.Array]:
        state, log = carry
        slot, state = jnp.minimum(state.iterations - first, _CHUNK - 1), _attempt(objective, state)
        row = jnp.where(state.rejections == 0, record(state.x, state.value), jnp.nan)
        return state, log.at[slot].set(row)

    with full_precision():
        log = jnp.full((_CHUNK, len(record(state.x, state.value))), jnp.nan, state.value.dtype)
        return loop(lambda carry: _unfinished(carry[0], goal), iterate, (state, log))


def _attempt(objective: Objective, state: _State) -> _State:
    """Take one step, or reject it and restart the momentum or shorten the step."""
    xp, eps, streak = namespace(state.x), epsilon(state.x), state.streak.astype(state.x.dtype)
    ahead = state.x + streak / (streak + 3) * (state.x - state.previous)
    value_ahead, gradient_ahead = objective.evaluate(ahead)
    x = objective.shrink(ahead - state.step * gradient_ahead, state.step)
    smooth, gradient = objective.evaluate(x)
    value, move = smooth + objective.penalty(x), x - ahead

    # Near a minimum, rounding hides changes of the value but not those of the gradient. So the
    # gradient tests the step against the curvature, and the value only guards against a leap.
    stiffness, slope = xp.vdot(move / state.step, move), xp.vdot(gradient_ahead, move)
    magnitude = xp.abs(value_ahead)
    leap = eps**_LEAP * magnitude + value_rounding(magnitude, xp.abs(state.first_value))
    ceiling = value_ahead + slope + stiffness / 2 + leap
    short_enough = (xp.vdot(gradient - gradient_ahead, move) <= stiffness) & (smooth <= ceiling)
    rose = value > state.value + value_rounding(xp.abs(state.value))
    overshot = (state.streak > 0) & (~xp.isfinite(value_ahead + slope) | (short_enough & rose))
    accepted = short_enough & ~overshot

    due = accepted & (state.iterations % _TEST_EVERY == 0)
    taken = state._replace(
        x=x,
        previous=state.x,
        value=value,
        step=state.step * state.growth,
        streak=(state.streak + 1) * (xp.vdot(move, x - state.x) >= 0),
        rejections=0 * state.rejections,
        iterations=state.iterations + 1,
        converged=when(due, partial(objective.is_optimal, x, gradient), state.converged),
    )
    rejected = state._replace(
        step=state.step / (1 + ~overshot * (1 + state.rejections)).astype(x.dtype),
        growth=0 * state.growth + _GROWTH,
        streak=state.streak * ~overshot,
        rejections=state.rejections + 1,
    )
    return select(accepted, taken, rejected)
