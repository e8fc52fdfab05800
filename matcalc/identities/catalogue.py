"""Collect the identities that the topic modules state."""

from functools import cache
from importlib import import_module

from matcalc.identities.identity import Identity

TOPICS = ("losses",)


@cache
def by_name() -> dict[str, Identity]:
    """Every identity. The topics are imported on first use, to keep `import matcalc` quick."""
    modules = [import_module(f"matcalc.identities.{topic}") for topic in TOPICS]
    stated = [value for module in modules for value in vars(module).values()]
    return {value.name: value for value in stated if isinstance(value, Identity)}
