"""What a minimisation returns."""

import inspect
import os
import warnings
from typing import Any, NamedTuple

import numpy as np

from matcalc.errors import ConvergenceWarning
from matcalc.optimize.control import namespace

_MOST_ENTRIES_RECORDED = 32
_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep


class Result(NamedTuple):
    """The point `x` where a minimisation stopped, and the objective's `value` there.

    `history` is the objective at the start and after each of the `iterations`. `iterates` are
    the points themselves, stacked, if the variable has at most 32 entries, and otherwise None.
    Under `jit` their length is fixed, and the entries that were not reached are NaN.
    """

    x: Any
    value: Any
    history: Any
    converged: Any
    iterations: Any
    iterates: Any

    def __repr__(self) -> str:
        with np.printoptions(threshold=20, precision=6):
            return (
                f"Result(x={self.x}, value={self.value}, converged={self.converged}, "
                f"iterations={self.iterations})"
            )


def record(x: Any, value: Any) -> Any:
    """A row of a run's log: the value, followed by the point if it is small."""
    kept = x.size if x.size <= _MOST_ENTRIES_RECORDED else 0
    return namespace(x, value).concatenate([value[None], x.ravel()[:kept]])


def result_of(x: Any, value: Any, log: Any, converged: Any, iterations: Any) -> Result:
    """The result of a run that logged a `record` at the start and after each step."""
    iterates = log[:, 1:].reshape(len(log), *x.shape) if log.shape[1] > 1 else None
    return Result(x, value, log[:, 0], converged, iterations, iterates)


def warn(message: str, category: type[Warning] = ConvergenceWarning) -> None:
    """Warn at the caller's line: the first one outside this package."""
    frame, level = inspect.currentframe(), 1
    while frame is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
