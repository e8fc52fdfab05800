"""A start for Newton's method from gradients alone, by the method of BFGS."""

from collections.abc import Callable

import numpy as np

from matcalc.arrays import Array
from matcalc.progress import Progress

_FEWEST_STEPS = 24  # Newton's method costs about as much as this many gradients.
_STEPS_PER_ENTRY = 1 / 8  # And this many more for each entry of x, for its Hessians.
_SLOW_START = 16  # Give up once the gradient is this many times too large to finish in time.


def approach(
    gradient_at: Callable[[Array], Array],
    x: Array,
    inverse: Array | None,
    tolerance: float,
    max_iter: int,
) -> tuple[Array, int]:
    """The minimum of a convex function of variables scaled to about 1, and the steps that it took.

    `inverse` approximates the inverse Hessian, if anything is known of it. As soon as it is clear
    that Newton's method would be quicker, the answer is the start, and no steps.
    """
    start, gradient = x, gradient_at(x)
    last_length: Array = np.zeros(())
    budget = min(_FEWEST_STEPS + int(_STEPS_PER_ENTRY * len(x)), max_iter)
    allowed = _SLOW_START**2 * (gradient @ gradient)
    with Progress("first approach", "steps") as progress:
        step: Array
        for count in range(1, budget + 1):
            if inverse is None:
                step = gradient / -((gradient @ gradient) ** 0.5)
            else:
                step = -(inverse @ gradient)
            # The error after a step is about its length times the rate of convergence.
            length = (step @ step) ** 0.5
            if length * min(1, length / last_length) <= tolerance * max(np.abs(x).max(), 1):
                return x + step, count
            trial = gradient_at(x + step)
            change, allowed = trial - gradient, allowed * tolerance ** (2 / budget)
            if not (0 < step @ change < np.inf and gradient @ gradient <= allowed):
                break
            inverse = _updated(inverse, step, change)
            if trial @ step < -(gradient @ step):  # By the trapezoid rule, the value has fallen.
                x, gradient, last_length = x + step, trial, length
            progress.advance()
    return start, 0


def _updated(inverse: Array | None, step: Array, change: Array) -> Array:
    """The inverse Hessian that takes this `change` of the gradient to its `step`."""
    curvature = step @ change
    if inverse is None:
        inverse = np.eye(len(step)) * (curvature / (change @ change))
    image, along = inverse @ change, step / curvature
    pair = np.array([along, along * ((curvature + change @ image) / 2) - image])
    return inverse + pair.T @ pair[::-1].copy()
