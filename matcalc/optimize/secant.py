"""A start for Newton's method from gradients alone, by limited-memory BFGS."""

from collections.abc import Callable

import numpy as np

from matcalc.arrays import Array
from matcalc.optimize.dense import peak
from matcalc.optimize.newton import Point, value_rounding
from matcalc.progress import Progress

_MOST_STEPS = 40
_TOLERANCE = 2e-9  # Newton's method then usually needs one Hessian, to confirm it.


def approach(evaluate: Callable[[Array], Point], start: Array) -> Array:
    """The minimum of a convex, well-scaled function; or `start`, if it is not soon found."""
    here, fraction = evaluate(start), 1.0
    pairs: list[tuple[Array, Array]] = []
    with Progress("first approach", "steps") as progress:
        for _ in range(_MOST_STEPS):
            step = -_inverse_hessian_times(here.gradient, pairs)
            if not np.isfinite(step).all():
                break
            if pairs and peak(step) <= _TOLERANCE * np.maximum(peak(here.x), 1):
                return here.x + step
            trial = evaluate(here.x + fraction * step)
            progress.advance()
            if not trial.value <= here.value + value_rounding(here.magnitude):
                fraction /= 4
                continue
            pairs.append((trial.x - here.x, trial.gradient - here.gradient))
            if not np.dot(*pairs[-1]) > 0:
                break
            here, fraction = trial, 1.0
    return start


def _inverse_hessian_times(vector: Array, pairs: list) -> Array:
    """Nocedal's two loops, over the moves and the changes of the gradient that they made."""
    shares = []
    for move, change in reversed(pairs):
        shares.append(move @ vector / (move @ change))
        vector = vector - shares[-1] * change
    if pairs:
        move, change = pairs[-1]
        vector = vector * (move @ change / (change @ change))
    for (move, change), share in zip(pairs, reversed(shares), strict=True):
        vector = vector + (share - change @ vector / (move @ change)) * move
    return vector
