"""The exceptions and warnings that matcalc raises."""

import inspect
import os
import warnings
from collections.abc import Hashable

_PACKAGE = os.path.dirname(__file__) + os.sep


class MatcalcError(ValueError):
    """Base class of every error that bad input causes."""


class InputError(MatcalcError):
    """An array or option is not what the call needs."""


class FormulaError(MatcalcError):
    """A formula cannot be built, or does not support what was asked of it."""


class ShapeError(FormulaError):
    """The operands of a formula do not fit.

    `sizes` is a pair of sizes that would have to be equal for the operands to fit, or None.
    """

    def __init__(self, message: str, sizes: tuple[Hashable, Hashable] | None = None) -> None:
        super().__init__(message)
        self.sizes = sizes


class UnknownSizeError(ShapeError):
    """Nothing in a text settles the size of an identity matrix or a vector of ones."""


class ParseError(FormulaError):
    """Text cannot be read as one formula."""


class NoMinimumError(InputError):
    """A fit's loss never rises along some direction, so its coefficients would be infinite."""


class SeparationError(NoMinimumError):
    """A hyperplane separates the classes, so the unpenalised likelihood has no maximum."""


class ConvergenceWarning(UserWarning):
    """An iteration stopped before it met its optimality test."""


class RankWarning(UserWarning):
    """Columns of a design are linearly dependent."""


def warn(message: str, category: type[Warning] = ConvergenceWarning) -> None:
    """Warn at the caller's line: the first one outside this package."""
    frame, level = inspect.currentframe(), 1
    while frame is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def missing_extra(module: str, library: str, extra: str) -> ImportError:
    """The error for an optional part whose library is not installed."""
    return ImportError(
        f"{module} needs {library}. Install matcalc with its {extra} extra: "
        f'pip install ".[{extra}]" in a clone.'
    )
