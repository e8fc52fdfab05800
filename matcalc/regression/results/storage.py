"""Pickles that outlive the layout of the package.

One holds a format version, the public name of its class, and plain values by name. `restore` is
the only function that it refers to.
"""

from dataclasses import fields, is_dataclass
from importlib import import_module
from typing import Any

import jax
import numpy as np

from matcalc.arrays import is_jax
from matcalc.errors import InputError

FORMAT = 2  # Release 0.1.0 wrote format 1, which `format1` opens.
_PACKAGE = "matcalc.regression"


def reduced(instance: object, state: dict[str, Any]) -> tuple:
    """What `__reduce__` returns. The class's `_restored(state)` builds the instance again."""
    public = import_module(_PACKAGE).__all__
    name = next(cls.__name__ for cls in type(instance).__mro__ if cls.__name__ in public)
    return restore, (FORMAT, name, plain(state))


def restore(version: int, name: str, state: dict[str, Any]) -> Any:
    """Rebuild a pickled fit or stream. `pickle.load` calls this."""
    if version > FORMAT:
        raise InputError(
            f"This {name} was pickled in format {version}, and this version of matcalc reads "
            f"formats up to {FORMAT}. Upgrade matcalc to open it."
        )
    return getattr(import_module(_PACKAGE), name)._restored(state)


restore.__module__ = _PACKAGE


def plain(value: Any) -> Any:
    """A value with dicts for its records, and NumPy's arrays for JAX's."""
    if is_jax(value):
        return np.asarray(jax.device_get(value))
    if is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in fields(value)}
    elif isinstance(value, tuple) and type(value).__module__.startswith(_PACKAGE):
        value = value._asdict()  # type: ignore[attr-defined]
    if isinstance(value, list):
        return [plain(item) for item in value]
    return {k: plain(v) for k, v in value.items()} if isinstance(value, dict) else value
