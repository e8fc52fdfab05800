"""Let a float32 PyTorch module run on float64 inputs, without changing the module."""

from collections.abc import Callable
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

_DOUBLE = (torch.float64, torch.complex128)
# Operations that need the original tensors: they write to them, cast them or differentiate by them.
_AS_GIVEN = frozenset({"__setitem__", "__set__", "to", "type_as", "grad", "backward"})


class Promotion(TorchFunctionMode):
    """Within it, an operation with a float64 operand gets float64 copies of the others."""

    def __torch_function__(
        self, func: Callable, types: Any, args: tuple = (), kwargs: dict | None = None
    ) -> Any:
        kwargs, name = kwargs or {}, getattr(func, "__name__", "")
        operands = [item for value in (*args, *kwargs.values()) for item in _items(value)]
        has_double = any(isinstance(v, torch.Tensor) and v.dtype in _DOUBLE for v in operands)
        if not has_double or name in _AS_GIVEN or "out" in kwargs:
            return func(*args, **kwargs)
        in_place = name.startswith("__i") or (name.endswith("_") and not name.endswith("__"))
        args = (*args[:in_place], *map(_promoted, args[in_place:]))
        return func(*args, **{key: _promoted(value) for key, value in kwargs.items()})


def _items(value: Any) -> list[Any]:
    return list(value) if type(value) in (list, tuple) else [value]


def _promoted(value: Any) -> Any:
    if type(value) in (list, tuple):
        return type(value)(map(_promoted, value))
    if isinstance(value, torch.Tensor) and (value.is_floating_point() or value.is_complex()):
        return value.to(torch.promote_types(value.dtype, torch.float64))
    return value
