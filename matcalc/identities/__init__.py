"""The catalogue of matrix calculus identities. Each is an attribute of this package.

Examples:
    >>> from matcalc import identities as ids
    >>> print(ids.d_quadratic_form)
    grad(x'*A*x, x) = (A + A')*x
"""

from importlib import import_module
from typing import Any

from matcalc.identities.catalogue import TOPICS, Catalog, by_name, catalog, unknown_name
from matcalc.identities.identity import Identity

__all__ = ["Catalog", "Identity", "catalog"]


def __getattr__(name: str) -> Any:
    if name.startswith("_"):
        raise AttributeError(name)
    if name in TOPICS:  # The solvers need one topic, and should not wait for the others.
        return import_module(f"{__name__}.{name}")
    if name not in by_name():
        raise AttributeError(unknown_name(name, by_name()))
    return by_name()[name]


def __dir__() -> list[str]:
    return sorted([*__all__, *by_name()])
