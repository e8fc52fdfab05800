"""Checks of the options that solvers take."""

import numbers
from typing import Any

from matcalc.errors import InputError


def read_choice(value: Any, name: str, *choices: str) -> str:
    """One of `choices`."""
    if not isinstance(value, str) or value not in choices:
        listed = ", ".join(map(repr, choices[:-1]))
        raise InputError(f"{name} must be {listed} or {choices[-1]!r}, not {value!r:.60}.")
    return value


def read_count(value: Any, name: str) -> int:
    """A positive integer that fits 32 bits."""
    if not isinstance(value, numbers.Integral) or isinstance(value, bool) or int(value) < 1:
        raise InputError(f"{name} must be a positive integer, not {value!r:.60}.")
    return min(int(value), 2**31 - 1)


def read_fraction(value: Any, name: str, *, ends: bool = True) -> float:
    """A number from 0 to 1, which may be 0 or 1 itself only with `ends`."""
    real = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if not real or not (0 <= value <= 1 if ends else 0 < value < 1):
        span = "from 0 to 1" if ends else "strictly between 0 and 1"
        raise InputError(f"{name} must be a number {span}, not {value!r:.60}.")
    return float(value)


def read_flag(value: Any, name: str) -> bool:
    """True or False."""
    if getattr(value, "ndim", 0) or value not in (True, False):
        raise InputError(f"{name} must be True or False, not {value!r:.60}.")
    return bool(value)
