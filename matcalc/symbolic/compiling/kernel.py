"""Call a formula on arrays: check the values once per signature, then run a jitted program."""

from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from matcalc.arrays import as_real, float_dtype, full_precision, host_precision, is_jax, to_host
from matcalc.errors import InputError
from matcalc.symbolic.compiling.binding import (
    given_size,
    infer_sizes,
    refuse_unknown,
    require_declared_structure,
)
from matcalc.symbolic.compiling.source import kernel_source
from matcalc.symbolic.expression.nodes import Node, Symbol, names_in, size_names_in, symbols_in
from matcalc.symbolic.identifiers import canonical_name

_SIGNATURES_KEPT = 256


class _Call(NamedTuple):
    """How to run one signature: the program, and the positions of the values that it reads."""

    program: Callable[..., Any]
    positions: tuple[int, ...]
    structured: tuple[tuple[int, Symbol], ...]
    on_host: bool


class Kernel:
    """The compiled form of an expression whose arguments are `symbols`."""

    def __init__(self, root: Node, symbols: Mapping[str, Symbol]) -> None:
        self._root, self._symbols = root, symbols
        self._needed = symbols_in(root)
        self._needed_sizes = size_names_in(root)
        self._size_names = self._needed_sizes | names_in(*(s.shape for s in symbols.values()))
        self._calls: dict[tuple, _Call] = {}
        self._shortcuts: dict[tuple, Callable[..., Any]] = {}

    def __call__(self, values: Mapping[str, Any]) -> Any:
        kinds = (*values, *map(type, values.values()))
        if (shortcut := self._shortcuts.get(kinds)) is None:
            if not self._needs_only_shapes(values):
                return self._checked_call(values)
            # The checks then run as JAX traces, and its own dispatch, in C++, finds the program.
            names = tuple(values)
            shortcut = self._shortcuts[kinds] = jax.jit(
                lambda *arrays: self._checked_call(dict(zip(names, arrays, strict=True)))
            )
        return shortcut(*values.values())

    def _needs_only_shapes(self, values: Mapping[str, Any]) -> bool:
        """Whether these are JAX arrays and floats, with no declared structure to inspect."""
        arrays = [value for value in values.values() if type(value) is not float]
        if not arrays or not all(map(is_jax, arrays)):
            return False
        plain = {name for name, declared in self._symbols.items() if not declared.symmetric}
        return plain.issuperset(map(canonical_name, values))

    def _checked_call(self, values: Mapping[str, Any]) -> Any:
        arrays = []
        signature: list[tuple] = []
        for name, value in values.items():
            if name in self._size_names:
                signature.append((name, given_size(name, value)))
            elif type(value) in (float, int):
                signature.append((name, type(value)))
                value = float(value)
            else:
                value = as_real(value, name)
                signature.append((name, type(value), value.shape, value.dtype))
            arrays.append(value)
        key = (*signature, jax.enable_x64.value)
        call = self._calls.get(key)
        if call is None:
            if len(self._calls) >= _SIGNATURES_KEPT:
                self._calls.clear()
            call = self._calls[key] = self._prepare(dict(zip(values, arrays, strict=True)))
        for position, declared in call.structured:
            if not isinstance(arrays[position], jax.core.Tracer):
                require_declared_structure(declared, arrays[position])
        operands = [arrays[position] for position in call.positions]
        if not call.on_host:
            return call.program(*operands)
        with host_precision():
            return to_host(call.program(*operands))

    def sizes(self, values: Mapping[str, Any]) -> dict[str, int]:
        """The sizes that the values imply. Unknown, missing or ill-shaped values are errors."""
        given, shapes = {}, {}
        for spelling, value in values.items():
            name = canonical_name(spelling)
            if name in given or name in shapes:
                raise InputError(f"{name} is passed twice, once as {spelling}.")
            if name in self._size_names:
                given[name] = given_size(name, value)
            elif name in self._symbols:
                shapes[name] = np.shape(value)
            else:
                raise refuse_unknown(spelling, self._symbols)
        if missing := [found for found in self._needed if found.name not in shapes]:
            wanted = ", ".join(f"{found.name} ({found.declaration})" for found in missing)
            raise InputError(f"A value is needed for {wanted}.")
        sizes = infer_sizes(self._symbols, shapes, given)
        for name in sorted(self._needed_sizes - sizes.keys()):
            carriers = [s.name for s in self._symbols.values() if name in names_in(s.shape)]
            hint = f", or pass {carriers[0]}" if carriers else ""
            raise InputError(f"The size {name} is unknown. Pass {name}= as an integer{hint}.")
        return sizes

    def _prepare(self, values: dict[str, Any]) -> _Call:
        sizes = self.sizes(values)
        positions = {canonical_name(name): index for index, name in enumerate(values)}
        data = [value for name, value in values.items() if name not in self._size_names]
        needed_sizes = tuple((name, sizes[name]) for name in sorted(self._needed_sizes))
        return _Call(
            _program(self._root, needed_sizes, float_dtype(*data)),
            tuple(positions[found.name] for found in self._needed),
            tuple(
                (positions[name], declared)
                for name, declared in self._symbols.items()
                if declared.symmetric and name in positions
            ),
            not is_jax(*data),
        )


@lru_cache(maxsize=1024)
def _program(root: Node, sizes: tuple[tuple[str, int], ...], dtype: np.dtype) -> Callable[..., Any]:
    module: dict[str, Any] = {}
    exec(kernel_source(root, dict(sizes)), module)  # Only checked names reach the source.

    def kernel(*operands: Any) -> Any:
        with full_precision():
            return jnp.asarray(module["kernel"](*(jnp.asarray(x, dtype) for x in operands)), dtype)

    return jax.jit(kernel)
