"""When `minimize` has found a minimum.

A small gradient proves nothing: it is small at saddles, in narrow valleys and far out on exp(x).
A point is certified when Newton's step would gain no more than rounding, the curvature is nowhere
negative, and where the curvature cannot tell, the values nearby show no way further down.
"""

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from matcalc.arrays import Array, epsilon, namespace
from matcalc.optimize.control import known_false, when
from matcalc.optimize.newton import Move, Point, Previous
from matcalc.optimize.steps import ROUNDINGS, Step

# How far to look, as shares of the size of x. The first is far enough for x³ to show in float64,
# yet within most basins. Along a curved direction, a lower point beyond it is another basin.
_DISTANCES = np.outer([2.0**-10, 2.0**-5, 1.0], [1, -1]).ravel()
_CLEAR = 2.0**10  # A rise this many times the rounding error is no accident.

# Powers of eps.
_ZERO = 0.5  # Of the start. It lends a size to an entry whose optimum is zero.
_LAST_STEP = 0.6  # Of an entry. After so short a step its error is that squared: far below eps.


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
    generic, distances = _generic(len(x), x.dtype), _DISTANCES.astype(x.dtype)
    step = find_step(point, size, x - start + distances[0] * reach * generic[0])

    decrement = -point.gradient @ step.direction
    settled = (decrement <= ROUNDINGS * eps * (point.magnitude + step.energy)) & ~step.saddle
    moving = abs(step.direction) > ROUNDINGS * eps * size
    last = step.definite & (abs(step.direction) <= eps**_LAST_STEP * size).all()
    stationary = settled & (~moving.any() | last | previous.stalled_at(point, decrement))
    # Far out on a tail such as exp(x)'s the slope underflows, and would then pass for zero.
    faint = (abs(point.gradient) < np.finfo(x.dtype).tiny / eps) & (point.gradient != 0)
    underflowing = (faint & moving).any()

    def from_values() -> Move:
        """Look along the step, along its entries that still move, where it is flat, and onwards."""
        onwards = (x - start) * (point.gradient == 0)
        directions = xp.stack(
            [step.direction, step.direction * (moving & ~last), step.flat, onwards]
        )
        lengths = xp.abs(directions).max(axis=1, keepdims=True)
        directions = directions / xp.where(lengths > 0, lengths, 1) * reach
        offsets = (directions[:, None] * distances[:, None]).reshape(-1, len(x))
        # What the value does as x moves by its own rounding measures the error in it.
        jitters = ROUNDINGS * eps * size * generic
        rises = values_at(point, xp.concatenate([jitters, offsets])) - point.value
        noise = ROUNDINGS * (eps * point.magnitude + xp.abs(rises[: len(jitters)]).max())
        rises = xp.where(xp.isnan(rises), np.inf, rises)[len(jitters) :].reshape(
            len(directions), -1
        )

        in_basin = (abs(distances) == distances[0]) | (np.arange(4) == 2)[:, None]
        lower = xp.where(in_basin, rises, 0).ravel()
        improves = lower.min() < -noise
        # Having run away, the objective rises behind and never ahead, yet still has a slope.
        far = rises[:, -2:]
        one_sided = (far.min(axis=1) <= noise) & (far.max(axis=1) > _CLEAR * noise)
        sloping = abs(directions) @ (point.gradient != 0).astype(x.dtype) > 0
        on_plateau = onwards.any() & (rises[3, distances > 0] <= noise).all()
        if not known_false(on_plateau) and is_piecewise():
            on_plateau = np.False_
        ran_away = (one_sided & sloping)[1:].any() | on_plateau
        finished = (stationary & ~improves) | (underflowing & ran_away)
        better = xp.where(improves, offsets[lower.argmin()], step.direction)
        better *= ~finished | last  # At the end, only a step that is not noise is still taken.
        certified = finished & ~ran_away & ~step.blurred & xp.isfinite(noise)
        return Move(better, settled | improves, finished, certified)

    going_on = Move(step.direction, settled, np.False_, np.False_)
    return when(stationary | underflowing, from_values, going_on)


@lru_cache(maxsize=4)
def _generic(size: int, dtype: np.dtype) -> np.ndarray:
    """A few directions that no problem is likely to single out."""
    return np.random.default_rng(0).normal(size=(4, size)).astype(dtype)
