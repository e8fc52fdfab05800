"""When `minimize` has found a minimum.

A small gradient proves nothing: it is small at saddles, in narrow valleys and far out on exp(x).
A point is certified when Newton's step would gain no more than rounding, the curvature is nowhere
negative, and where the curvature cannot tell, the values nearby show no way further down.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from matcalc.arrays import Array, epsilon, namespace
from matcalc.optimize.control import known_false, when
from matcalc.optimize.dense import absolute
from matcalc.optimize.newton import Move, Point, Previous
from matcalc.optimize.steps import ROUNDINGS, Step

# How far to look, as shares of the size of x. The first is far enough for x³ to show in float64,
# yet within most basins. Along a curved direction, a lower point beyond it is another basin.
_DISTANCES = np.outer([2.0**-10, 2.0**-5, 1.0], [1, -1]).ravel()
_CLEAR = 2.0**10  # A rise this many times the rounding error is no accident.

# Powers of eps.
_ZERO = 0.5  # Of an entry's start: the floor on its scale, for when it converges to zero.
_LAST_STEP = 0.6  # Of an entry. After so short a step its error is that squared: far below eps.


class _Directions(NamedTuple):
    """A row for each direction along which the objective is sampled."""

    step: Array  # Newton's.
    moving: Array  # Its entries that have not converged.
    flat: Array  # Where the Hessian has no curvature.
    onwards: Array  # The way that x has come, in the entries whose slope is exactly zero.


class _Samples(NamedTuple):
    """How far the objective `rises` at `offsets`, by direction and then by distance."""

    directions: Array
    offsets: Array
    rises: Array
    noise: Array  # The rounding error of a rise.


def examine(
    find_step: Callable[[Point, Array, Array], Step],
    values_at: Callable[[Point, Array], Array],
    start: Array,
    is_piecewise: Callable[[], bool],
    point: Point,
    previous: Previous,
) -> Move:
    """Newton's step at `point`, and whether it is a minimum. `values_at` takes offsets from it.

    Only an objective that `is_piecewise` can end in a plateau. A smooth one has then underflowed.
    """
    xp, eps, x = namespace(point.x), epsilon(point.x), point.x
    size = xp.maximum(abs(x), eps**_ZERO * abs(start))
    reach = xp.maximum(abs(x), abs(start)).max()
    reach = xp.where(reach > 0, reach, 1)
    nudge = _DISTANCES.astype(x.dtype)[0] * reach * _generic(len(x), x.dtype)[0]
    step = find_step(point, size, x - start + nudge)

    decrement = -point.gradient @ step.direction
    settled = (decrement <= ROUNDINGS * eps * (point.magnitude + step.energy)) & ~step.saddle
    moving = abs(step.direction) > ROUNDINGS * eps * size
    last = step.definite & (abs(step.direction) <= eps**_LAST_STEP * size).all()
    stationary = settled & (~moving.any() | last | previous.stalled_at(point, decrement))
    # Far out on a tail such as exp(x)'s the slope underflows, and would then pass for zero.
    faint = (abs(point.gradient) < np.finfo(x.dtype).tiny / eps) & (point.gradient != 0)
    underflowing = (faint & moving).any()

    def from_values() -> Move:
        unconverged, onwards = (
            step.direction * (moving & ~last),
            (x - start) * (point.gradient == 0),
        )
        directions = _Directions(step.direction, unconverged, step.flat, onwards)
        samples = _sampled(values_at, point, directions, reach, size)
        improves, offset = _way_down(samples)
        ran_away = _ran_away(point, samples, is_piecewise)
        finished = (stationary & ~improves) | (underflowing & ran_away)
        better = xp.where(improves, offset, step.direction)
        better *= ~finished | last  # At the end, only a step that is not noise is still taken.
        certified = finished & ~ran_away & ~step.blurred & xp.isfinite(samples.noise)
        return Move(better, settled | improves, finished, certified)

    going_on = Move(step.direction, settled, np.False_, np.False_)
    return when(stationary | underflowing, from_values, going_on)


def _sampled(
    values_at: Callable[[Point, Array], Array],
    point: Point,
    along: _Directions,
    reach: Array,
    size: Array,
) -> _Samples:
    xp, eps, x = namespace(point.x), epsilon(point.x), point.x
    directions = xp.stack(along)
    lengths = xp.abs(directions).max(axis=1, keepdims=True)
    directions = directions / xp.where(lengths > 0, lengths, 1) * reach
    offsets = (directions[:, None] * _DISTANCES.astype(x.dtype)[:, None]).reshape(-1, len(x))
    # What the value does as x moves by its own rounding measures the error in it.
    jitters = ROUNDINGS * eps * size * _generic(len(x), x.dtype)
    rises = values_at(point, xp.concatenate([jitters, offsets])) - point.value
    noise = ROUNDINGS * (eps * point.magnitude + xp.abs(rises[: len(jitters)]).max())
    rises = xp.where(xp.isnan(rises), np.inf, rises)[len(jitters) :].reshape(len(along), -1)
    return _Samples(directions, offsets, rises, noise)


def _way_down(samples: _Samples) -> tuple[Array, Array]:
    """Whether a sample in this basin is lower than the point, and the offset of the lowest."""
    is_flat = np.array(_Directions._fields) == "flat"
    in_basin = (abs(_DISTANCES) == _DISTANCES[0]) | is_flat[:, None]
    rises = namespace(samples.rises).where(in_basin, samples.rises, 0).ravel()
    return rises.min() < -samples.noise, samples.offsets[rises.argmin()]


def _ran_away(point: Point, samples: _Samples, is_piecewise: Callable[[], bool]) -> Array:
    """Whether the objective only levels off here: it rises far behind, and never ahead."""
    far, noise = samples.rises[:, -2:], samples.noise
    one_sided = (far.min(axis=1) <= noise) & (far.max(axis=1) > _CLEAR * noise)
    sloping = absolute(samples.directions) @ (point.gradient != 0).astype(far.dtype) > 0
    tails = _Directions(*(one_sided & sloping))
    # With no slope left, x has walked onto a plateau, started at its edge, or sees nothing else.
    level = _Directions(*namespace(far).all(samples.rises[:, _DISTANCES > 0] <= noise, axis=1))
    walked = level.onwards & _Directions(*samples.directions).onwards.any()
    featureless = (samples.rises == 0).all() & _Directions(*samples.directions).flat.all()
    on_plateau = walked | _Directions(*one_sided).flat | featureless
    if not known_false(on_plateau) and is_piecewise():
        on_plateau = np.False_
    return tails.moving | tails.flat | tails.onwards | on_plateau


@lru_cache(maxsize=4)
def _generic(size: int, dtype: np.dtype) -> np.ndarray:
    """A few directions that no problem is likely to single out."""
    return np.random.default_rng(0).normal(size=(4, size)).astype(dtype)
