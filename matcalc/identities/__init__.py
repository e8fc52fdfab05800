"""The catalogue of matrix calculus identities. Each is an attribute of this package."""

from difflib import get_close_matches
from typing import Any

from matcalc.identities.catalogue import by_name
from matcalc.identities.identity import Identity

__all__ = ["Identity"]


def __getattr__(name: str) -> Any:
    if name.startswith("_"):
        raise AttributeError(name)
    if name not in by_name():
        hint = "".join(f" Did you mean {close}?" for close in get_close_matches(name, by_name(), 1))
        raise AttributeError(f"There is no identity named {name!r}.{hint}")
    return by_name()[name]


def __dir__() -> list[str]:
    return sorted([*__all__, *by_name()])
