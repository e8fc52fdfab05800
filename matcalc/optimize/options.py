"""Checks of the options that solvers take."""

import numbers

import jax

from matcalc.arrays import is_traced
from matcalc.errors import InputError


def read_choice(value: object, name: str, *choices: str) -> str:
    """One of `choices`."""
    if not isinstance(value, str) or value not in choices:
        listed = ", ".join(map(repr, choices[:-1]))
        raise InputError(f"{name} must be {listed} or {choices[-1]!r}, not {value!r:.60}.")
    return value


def read_count(value: object, name: str) -> int:
    """A positive integer that fits 32 bits."""
    if not isinstance(value, numbers.Integral) or isinstance(value, bool) or int(value) < 1:
        raise InputError(f"{name} must be a positive integer, not {value!r:.60}.")
    return min(int(value), 2**31 - 1)


def read_fraction(value: object, name: str, *, ends: bool = True) -> float:
    """A number from 0 to 1, which may be 0 or 1 itself only with `ends`."""
    if isinstance(value, jax.Array) and not value.ndim and not is_traced(value):
        value = value.item()
    number = float(value) if isinstance(value, numbers.Real) and type(value) is not bool else -1
    if not (0 <= number <= 1 if ends else 0 < number < 1):
        span = "from 0 to 1" if ends else "strictly between 0 and 1"
        raise InputError(f"{name} must be a number {span}, not {value!r:.60}.")
    return number


def read_flag(value: object, name: str) -> bool:
    """True or False."""
    if getattr(value, "ndim", 0) or value not in (True, False):
        raise InputError(f"{name} must be True or False, not {value!r:.60}.")
    return bool(value)
