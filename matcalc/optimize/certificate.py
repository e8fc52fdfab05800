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
from matcalc.optimize.dense import absolute, peak
from matcalc.optimize.newton import Move, Point, Previous
from matcalc.optimize.steps import ROUNDINGS, Step

# How far to look each way, as shares of the size of x. The first is far enough for x³ to show in
# float64, yet within most basins.
_DISTANCES = np.outer([2.0**-10, 2.0**-5, 1.0], [1, -1]).ravel()
_CLEAR = 2.0**10  # A rise this many times the rounding error is no accident.

# Powers of eps.
_ZERO = 0.5  # An entry that converges to zero is measured against this share of its start.
_LAST_STEP = 0.6  # After a relative step this short, the error is its square: far below eps.


class _Directions(NamedTuple):
    """A row for each direction along which the objective is sampled."""

    step: Array  # Newton's.
    moving: Array  # Its entries that have not converged.
    flat: Array  # Where the Hessian has no curvature.
    valley: Array  # The same, but its samples are bent to follow a curved valley.
    linear: Array  # Downhill, in the entries that have a slope and no curvature at all.
    onwards: Array  # The way that x has come, in the entries whose slope is exactly zero.


class _Samples(NamedTuple):
    """How far the objective `rises` at `offsets`, by direction and then by distance."""

    directions: Array
    offsets: Array
    rises: Array
    noise: Array  # The rounding error of a rise.


class Objective(NamedTuple):
    """What the certificate asks of an objective. Offsets are rows, measured from the point."""

    find_step: Callable[[Point, Array, Array], Step]  # Takes `size` and `probe`, as `dense_step`.
    values_at: Callable[[Point, Array], Array]
    bend: Callable[[Point, Array], Array]  # Moves offsets downhill in the curved directions only.
    is_piecewise: Callable[[], bool]


def examine(objective: Objective, start: Array, point: Point, previous: Previous) -> Move:
    """Newton's step at `point`, and whether that point is a minimum."""
    xp, eps, x = namespace(point.x), epsilon(point.x), point.x
    size = xp.maximum(abs(x), eps**_ZERO * abs(start))
    reach = xp.maximum(abs(x), abs(start)).max()
    reach = xp.where(reach > 0, reach, 1)
    nudge = _DISTANCES.astype(x.dtype)[0] * reach * _generic(len(x), x.dtype)[0]
    step = objective.find_step(point, size, x - start + nudge)

    decrement = -point.gradient @ step.direction
    settled = (decrement <= ROUNDINGS * eps * (point.magnitude + step.energy)) & ~step.saddle
    moving = abs(step.direction) > ROUNDINGS * eps * size
    last = step.definite & (abs(step.direction) <= eps**_LAST_STEP * size).all()
    stationary = settled & (~moving.any() | last | previous.stalled_at(point, decrement))
    # Far out on a tail such as exp(x)'s the slope underflows, and would then pass for zero.
    faint = (abs(point.gradient) < np.finfo(x.dtype).tiny / eps) & (point.gradient != 0)
    underflowing = (faint & moving).any()

    def from_values() -> Move:
        directions = _Directions(
            step=step.direction,
            moving=step.direction * (moving & ~last),
            flat=step.flat,
            valley=step.flat,
            linear=step.linear,
            onwards=(x - start) * (point.gradient == 0),
        )
        samples = _sampled(objective, point, directions, reach, size)
        improves, offset = _way_down(samples)
        ran_away = _ran_away(point, samples, objective.is_piecewise)
        ran_away |= _fell_into_noise(point, start, samples.noise)
        finished = (stationary & ~improves) | (underflowing & ran_away)
        better = xp.where(improves, offset, step.direction)
        better *= ~finished | last  # A final step that is only rounding error is dropped.
        certified = finished & ~ran_away & ~step.blurred & xp.isfinite(samples.noise)
        return Move(better, settled | improves, finished, certified)

    going_on = Move(step.direction, settled, np.False_, np.False_)
    return when(stationary | underflowing, from_values, going_on)


def _sampled(
    objective: Objective, point: Point, along: _Directions, reach: Array, size: Array
) -> _Samples:
    xp, eps, x = namespace(point.x), epsilon(point.x), point.x
    directions = xp.stack(along)
    lengths = xp.abs(directions).max(axis=1, keepdims=True)
    directions = directions / xp.where(lengths > 0, lengths, 1) * reach
    lines = _Directions(*(directions[:, None] * _DISTANCES.astype(x.dtype)[:, None]))
    # Peano's (y − x²)(y − 2x²) rises from 0 along every line, but falls along y = 3x²/2.
    bent = when(along.valley.any(), lambda: objective.bend(point, lines.valley), lines.valley)
    offsets = xp.concatenate(lines._replace(valley=bent))
    # Moving x by its own rounding error shows how noisy the value is.
    jitters = ROUNDINGS * eps * size * _generic(len(x), x.dtype)
    rises = objective.values_at(point, xp.concatenate([jitters, offsets])) - point.value
    noise = ROUNDINGS * (eps * point.magnitude + xp.abs(rises[: len(jitters)]).max())
    rises = xp.where(xp.isnan(rises), np.inf, rises)[len(jitters) :].reshape(len(along), -1)
    return _Samples(directions, offsets, rises, noise)


def _way_down(samples: _Samples) -> tuple[Array, Array]:
    """Whether a sample in this basin is lower than the point, and the offset of the lowest.

    Along a direction with curvature only the nearest samples count. The others may be in another
    basin.
    """
    is_flat = np.isin(_Directions._fields, ["flat", "valley"])
    in_basin = (abs(_DISTANCES) == _DISTANCES[0]) | is_flat[:, None]
    rises = namespace(samples.rises).where(in_basin, samples.rises, 0).ravel()
    return rises.min() < -samples.noise, samples.offsets[rises.argmin()]


def _ran_away(point: Point, samples: _Samples, is_piecewise: Callable[[], bool]) -> Array:
    """Whether the objective only levels off here, on a tail like exp(x)'s or on a plateau.

    A plateau is a minimum only if the objective is piecewise. A smooth one has underflowed there,
    or falls too slowly for its values to show.
    """
    xp, noise, along = namespace(samples.rises), samples.noise, _Directions(*samples.directions)
    far = samples.rises[:, -2:]
    one_sided = (far.min(axis=1) <= noise) & (far.max(axis=1) > _CLEAR * noise)
    sloping = absolute(samples.directions) @ (point.gradient != 0).astype(far.dtype) > 0
    tails = _Directions(*(one_sided & sloping))

    level_ahead = xp.all(samples.rises[:, _DISTANCES > 0] <= noise, axis=1)
    endless = _Directions(*(level_ahead & samples.directions.any(axis=1)))
    at_edge = _Directions(*one_sided).flat
    featureless = (samples.rises == 0).all() & along.flat.all()
    on_plateau = endless.onwards | endless.linear | at_edge | featureless
    if not known_false(on_plateau) and is_piecewise():
        on_plateau = np.False_
    return tails.moving | tails.flat | tails.onwards | on_plateau


def _fell_into_noise(point: Point, start: Array, noise: Array) -> Array:
    """Whether x has followed a falling valley so far that rounding swamps the value."""
    outgrown = peak(point.x) * epsilon(point.x) > namespace(start).maximum(peak(start), 1)
    return outgrown & (point.value < 0) & (ROUNDINGS * noise > -point.value)


@lru_cache(maxsize=4)
def _generic(size: int, dtype: np.dtype) -> np.ndarray:
    """A few fixed random directions, which no problem is likely to be aligned with."""
    return np.random.default_rng(0).normal(size=(4, size)).astype(dtype)
