"""Accelerated proximal gradient descent that finds its own step.

This is FISTA with backtracking, whose momentum restarts whenever it points uphill.
"""

import time
from abc import ABC, abstractmethod
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from matcalc.arrays import full_precision, is_traced
from matcalc.optimize.control import epsilon, select, when
from matcalc.optimize.progress import Progress
from matcalc.optimize.result import Result, record, result_of

_CHUNK = 1024  # The most iterations in one compiled run, and the history kept under a trace.
_CHUNK_SECONDS = 0.2  # Runs stay about this short, so that Ctrl-C is heard.
_TEST_EVERY = 4
_MOST_REJECTIONS = 100


class Objective(ABC):
    """A smooth function plus an optional penalty. Subclasses are registered as pytrees."""

    @abstractmethod
    def evaluate(self, x: Any) -> tuple[Any, Any]:
        """The value and the gradient of the smooth part."""

    @abstractmethod
    def is_optimal(self, x: Any, gradient: Any) -> Any:
        """Whether to stop at `x`. The test should not depend on units."""

    def penalty(self, x: Any) -> Any:
        """The value of the part that is not smooth."""
        return 0.0

    def shrink(self, x: Any, step: Any) -> Any:
        """The z that minimises penalty(z) + |z − x|²/(2 step)."""
        return x


class _State(NamedTuple):
    x: Any
    previous: Any
    value: Any
    first_value: Any
    step: Any
    growth: Any  # Of the step, after a success. It is large until a step has proved too long.
    streak: Any  # Steps since the momentum restarted.
    rejections: Any  # In a row.
    iterations: Any
    converged: Any


def descend(objective: Objective, start: Any, max_iter: int) -> Result:
    """Minimise `objective` from `start`. Concrete runs show progress and stop on Ctrl-C."""
    if is_traced(*jax.tree.leaves((objective, start))):
        state = _begin(objective, start)
        first = record(start, state.value)[None]
        state, log = _advance(objective, state, max_iter)
        log = jnp.concatenate([first, log])
        return result_of(state.x, state.value, log, state.converged, state.iterations)
    objective = jax.device_put(objective)
    state = _begin(objective, start)
    pieces, done, length = [record(*jax.device_get((start, state.value)))[None]], 0, 32
    with Progress("gradient descent", "steps") as progress:
        while True:
            began, goal = time.monotonic(), min(done + length, max_iter)
            state, log = _advance(objective, state, goal)
            reached, converged, log = jax.device_get((state.iterations, state.converged, log))
            pieces.append(log[: reached - done])
            progress.advance(int(reached) - done)
            done = int(reached)
            if converged or done < goal or done == max_iter:
                log = np.concatenate(pieces)
                return result_of(state.x, state.value, log, np.bool_(converged), done)
            affordable = length * _CHUNK_SECONDS / (time.monotonic() - began)
            length = int(np.clip(affordable, 1, _CHUNK))


@jax.jit
def _begin(objective: Objective, x: Any) -> _State:
    with full_precision():
        value, gradient = objective.evaluate(x)
        value += objective.penalty(x)
        reach, slope = jnp.abs(x).max(), jnp.abs(gradient).max()
    step = jnp.where(reach > 0, reach, 1) / jnp.where(slope > 0, slope, 1) / 16
    zero = jnp.zeros((), jnp.int32)
    growth = jnp.full_like(step, 4)
    return _State(x, x, value, value, step, growth, zero, zero, zero, (slope == 0) & (reach == 0))


@jax.jit
def _advance(objective: Objective, state: _State, goal: Any) -> tuple[_State, Any]:
    """Iterate until `goal` steps are taken, and return the log of them."""
    first = state.iterations

    def unfinished(carry: tuple[_State, Any]) -> Any:
        state = carry[0]
        stuck = (state.rejections >= _MOST_REJECTIONS) | ~jnp.isfinite(state.value)
        return (state.iterations < goal) & ~state.converged & ~stuck

    def iterate(carry: tuple[_State, Any]) -> tuple[_State, Any]:
        state, log = carry
        following = _attempt(objective, state)
        slot = jnp.minimum(state.iterations - first, _CHUNK - 1)
        taken = following.iterations > state.iterations
        row = jnp.where(taken, record(following.x, following.value), jnp.nan)
        return following, log.at[slot].set(row)

    with full_precision():
        log = jnp.full((_CHUNK, len(record(state.x, state.value))), jnp.nan, state.value.dtype)
        return jax.lax.while_loop(unfinished, iterate, (state, log))


def _attempt(objective: Objective, state: _State) -> _State:
    """Take one step, or reject it and restart the momentum or shorten the step."""
    eps, streak = epsilon(state.x), state.streak.astype(state.x.dtype)
    ahead = state.x + streak / (streak + 3) * (state.x - state.previous)
    value_ahead, gradient_ahead = objective.evaluate(ahead)
    x = objective.shrink(ahead - state.step * gradient_ahead, state.step)
    smooth, gradient = objective.evaluate(x)
    value, move = smooth + objective.penalty(x), x - ahead

    # Near a minimum, rounding hides changes of the value but not those of the gradient. So the
    # gradient tests the step against the curvature, and the value only guards against a leap.
    stiffness = jnp.vdot(move / state.step, move)
    slack = eps**0.5 * jnp.abs(value_ahead) + 64 * eps * jnp.abs(state.first_value)
    ceiling = value_ahead + jnp.vdot(gradient_ahead, move) + stiffness / 2 + slack
    short_enough = (jnp.vdot(gradient - gradient_ahead, move) <= stiffness) & (smooth <= ceiling)
    stranded = ~jnp.isfinite(value_ahead + jnp.abs(gradient_ahead).max())
    rose = value > state.value + eps**0.75 * jnp.abs(state.value)
    overshot = (state.streak > 0) & (stranded | (short_enough & rose))
    accepted = short_enough & ~overshot

    due = accepted & (state.iterations % _TEST_EVERY == 0)
    uphill = jnp.vdot(move, x - state.x) < 0
    taken = state._replace(
        x=x,
        previous=state.x,
        value=value,
        step=state.step * state.growth,
        streak=jnp.where(uphill, 0, state.streak + 1),
        rejections=jnp.zeros_like(state.rejections),
        iterations=state.iterations + 1,
        converged=when(due, partial(objective.is_optimal, x, gradient), state.converged),
    )
    rejected = state._replace(
        step=jnp.where(overshot, state.step, state.step / (2 + state.rejections)),
        growth=jnp.full_like(state.growth, 1.05),
        streak=jnp.where(overshot, 0, state.streak),
        rejections=state.rejections + 1,
    )
    return select(accepted, taken, rejected)
