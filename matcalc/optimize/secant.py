"""A start for Newton's method from gradients alone, by limited-memory BFGS."""

from collections.abc import Callable
from typing import Any

import numpy as np

from matcalc.optimize.progress import Progress

_MOST_STEPS = 40
_TOLERANCE = 2e-9  # Newton's method then usually needs one Hessian, to confirm it.


def approach(evaluate: Callable[[np.ndarray], tuple[Any, Any]], start: np.ndarray) -> np.ndarray:
    """The minimum of a convex, well-scaled function; or `start`, if it is not soon found."""
    x, (value, gradient), fraction = start, evaluate(start), 1.0
    pairs: list[tuple[np.ndarray, np.ndarray]] = []
    with Progress("first approach", "steps") as progress:
        for _ in range(_MOST_STEPS):
            step = -_inverse_hessian_times(gradient, pairs)
            if not np.isfinite(step).all():
                break
            if pairs and abs(step).max() <= _TOLERANCE * max(abs(x).max(), 1):
                return x + step
            move = fraction * step
            next_value, next_gradient = evaluate(x + move)
            progress.advance()
            if not next_value <= value + 1e-14 * abs(value):
                fraction /= 4
                continue
            if not move @ (next_gradient - gradient) > 0:
                break
            pairs.append((move, next_gradient - gradient))
            x, value, gradient, fraction = x + move, next_value, next_gradient, 1.0
    return start


def _inverse_hessian_times(vector: np.ndarray, pairs: list) -> np.ndarray:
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
