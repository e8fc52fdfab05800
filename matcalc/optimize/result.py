"""What a minimisation returns."""

from typing import Any, NamedTuple

import numpy as np

from matcalc.arrays import Array, namespace
from matcalc.optimize.control import Flag

_MOST_ENTRIES_RECORDED = 32


class Result(NamedTuple):
    """The point `x` where a minimisation stopped, and the objective's `value` there.

    `converged` certifies a local minimum. `x` has the structure of the start: an array, or
    several by name. `history` is the objective at the start and after each of the `iterations`.
    `iterates` are the points themselves, stacked, if they have at most 32 entries, and otherwise
    None. Under `jit` their length is fixed, and the entries that were not reached are NaN.
    """

    x: Any
    value: Array
    history: Array
    converged: Flag | bool
    iterations: Array | int
    iterates: Any

    def __repr__(self) -> str:
        with np.printoptions(threshold=20, precision=6):
            return (
                f"Result(x={self.x}, value={self.value}, converged={self.converged}, "
                f"iterations={self.iterations})"
            )


class Run(NamedTuple):
    """Where a solver stopped. `log` has a `record` of the start and of each step."""

    x: Array
    value: Array
    log: Array
    converged: Flag
    iterations: Array


def record(x: Array, value: Array) -> Array:
    """A row of a run's log: the value, followed by the point if it is small."""
    kept = x.size if x.size <= _MOST_ENTRIES_RECORDED else 0
    return namespace(x, value).concatenate([value[None], x.ravel()[:kept]])
