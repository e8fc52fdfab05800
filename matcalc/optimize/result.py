"""What a minimisation returns."""

import inspect
import os
import warnings
from typing import Any, NamedTuple

from matcalc.errors import ConvergenceWarning

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep


class Result(NamedTuple):
    """The point `x` where a minimisation stopped, and the objective's `value` there.

    `history` is the objective at the start and after each of the `iterations`. Under `jit` its
    length is fixed, and the entries that were not reached are NaN.
    """

    x: Any
    value: Any
    history: Any
    converged: Any
    iterations: Any


def warn(message: str, category: type[Warning] = ConvergenceWarning) -> None:
    """Warn at the caller's line: the first one outside this package."""
    frame, level = inspect.currentframe(), 1
    while frame is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
