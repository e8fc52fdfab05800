"""The values of Python text, and how a call's arguments are checked."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

from matcalc.errors import ParseError
from matcalc.symbolic.reading import calls
from matcalc.symbolic.reading.python.arrays import Array, checked_axis

Value: TypeAlias = Array | str | bool | tuple | None

FLOAT_TYPES = ("float", "float32", "float64", "double")

DEFAULT = "default"  # For an argument to which None means something else.
_KEYWORDS = {"dim": "axis", "keepdim": "keepdims", "p": "ord", "correction": "ddof"}
_KEYWORDS |= {"a_min": "min", "a_max": "max"}


@dataclass(frozen=True)
class Call:
    """How a function was called. `library` is "" for a bare name or a method of unknown origin."""

    word: str
    library: str
    is_method: bool


def checked_call(function: Callable[..., Value], word: str, args: list, keywords: dict) -> Value:
    """Call `function`, refusing arguments that do not suit its signature."""
    signature = inspect.signature(function)
    try:
        bound = signature.bind(*args, **{_KEYWORDS.get(k, k): v for k, v in keywords.items()})
    except TypeError:
        raise ParseError(calls.usage(word, signature)) from None
    for name, value in bound.arguments.items():
        if signature.parameters[name].annotation is Array and name != "keywords":
            for operand in value if name == "operands" else [value]:
                as_array(operand)
    return function(*bound.args, **bound.kwargs)


class Unavailable(str):
    """An item of a result that has no formula. The text says why."""


def as_array(value: Value) -> Array:
    if isinstance(value, Unavailable):
        raise ParseError(value)
    if not isinstance(value, Array):
        raise ParseError("A symbol, a number or an expression is needed here.")
    return value


def integer(value: Value, what: str = "An axis") -> int:
    return calls.integer(value.node if isinstance(value, Array) else "", what)


def items_of(value: Value) -> tuple:
    return value if isinstance(value, tuple) and not isinstance(value, Array) else (value,)


def checked_axes(x: Array, axis: Value) -> list[int]:
    if axis is None:
        return list(range(x.ndim))
    axes = [checked_axis(x, integer(item)) for item in items_of(axis)]
    if not axes or len(set(axes)) < len(axes):
        raise ParseError("Name each axis once.")
    return axes


def checked_flag(value: Value) -> bool:
    if not isinstance(value, bool):
        raise ParseError("keepdims is True or False.")
    return value


def shared_value(value: Value) -> calls.Value:
    """A value in the form that `calls` takes."""
    if isinstance(value, Array):
        return value.whole()
    return (
        tuple(as_array(item).whole() for item in value) if isinstance(value, tuple) else str(value)
    )
