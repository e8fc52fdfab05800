"""Call a formula on arrays: check the values once per signature, then run a jitted program."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from functools import lru_cache
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from matcalc.arrays import (
    float_dtype,
    full_precision,
    host_precision,
    is_jax,
    to_host,
    with_dtype,
)
from matcalc.errors import InputError
from matcalc.symbolic.calculus.autodiff import expanded
from matcalc.symbolic.compiling.binding import (
    as_declared,
    as_float,
    bound_sizes,
    dtype_of,
    given_size,
    missing_value,
    require_declared_structure,
    require_in_range,
)
from matcalc.symbolic.compiling.planning import TYPICAL_SIZE, plan
from matcalc.symbolic.compiling.source import kernel_source
from matcalc.symbolic.expression.nodes import Node, Symbol, size_names_in, symbols_in, walk
from matcalc.symbolic.expression.sizes import entry_count
from matcalc.symbolic.identifiers import canonical_name

_SIGNATURES_KEPT = 256
_MOST_ENTRIES = 2**48  # No memory holds more, and XLA ends the process when a count overflows.
# Each formula holds its own compiled programs. The last few are also cached, so that a loop which
# parses or derives the same formula each time compiles it once.
_RECENT_PROGRAMS = 8


class _Call(NamedTuple):
    """How to run a call with given names, shapes and dtypes. Positions index the call's values."""

    program: Callable[..., Any]
    positions: tuple[tuple[int, np.dtype], ...]  # The program's operands.
    structured: tuple[tuple[int, Symbol], ...]  # The matrices to test for symmetry.
    on_host: bool


class Kernel:
    """The compiled form of a program whose arguments are `symbols` and `sizes`.

    `printed` gives an equal expression. It is run in place of the program if a call leaves out a
    symbol that cancels, as the labels do in the Hessian of a cross-entropy.
    """

    def __init__(
        self,
        program: Node,
        printed: Callable[[], Node],
        symbols: Mapping[str, Symbol],
        sizes: frozenset[str],
    ) -> None:
        self._program, self._printed = program, printed
        self._symbols, self._size_names = symbols, sizes
        self._functions = {name for name, declared in symbols.items() if declared.takes}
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
        plain = {name for name, declared in self._symbols.items() if not declared.self_adjoint}
        return plain.issuperset(map(canonical_name, values))

    def _symbol_for(self, name: str) -> Symbol | None:
        return self._symbols.get(name) or self._symbols.get(canonical_name(name))

    def _is_function(self, name: str) -> bool:
        return bool(self._functions) and canonical_name(name) in self._functions

    def _checked_call(self, values: Mapping[str, Any]) -> Any:
        arrays = []
        signature: list[tuple] = []
        for name, value in values.items():
            if name in self._size_names:
                signature.append((name, given_size(name, value)))
            elif self._is_function(name):
                signature.append((name, object()))  # Its result's shape is checked at each call.
            elif type(value) in (float, int):
                signature.append((name, type(value)))
                value = as_float(value, name)
            else:
                value = as_declared(self._symbol_for(name), value, name)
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
        operands = [with_dtype(arrays[position], dtype) for position, dtype in call.positions]
        if not call.on_host:
            return call.program(*operands)
        with host_precision():
            return jax.tree.map(to_host, call.program(*operands))

    def _prepare(self, values: dict[str, Any]) -> _Call:
        sizes = bound_sizes(self._symbols, self._size_names, values)
        require_in_range(self._program, sizes)
        positions = {canonical_name(name): index for index, name in enumerate(values)}
        arrays = (value for name, value in values.items() if name not in self._size_names)
        data = [value for value in arrays if not callable(value)]
        dtype = float_dtype(*data)
        known = tuple(sorted(sizes.items()))
        compiled = _compiled(self._program, known, dtype)
        if missing_value(compiled.steps, self._symbols, positions, sizes):
            compiled = _compiled(self._printed(), known, dtype)
        if error := missing_value(compiled.steps, self._symbols, positions, sizes):
            raise error
        return _Call(
            compiled.function,
            tuple((positions[s.name], dtype_of(s, dtype)) for s in symbols_in(compiled.steps)),
            tuple(
                (positions[name], declared)
                for name, declared in self._symbols.items()
                if declared.self_adjoint and name in positions
            ),
            not is_jax(*data),
        )


class Compiled(NamedTuple):
    """A plan, and the function of its symbols that computes it."""

    steps: Node
    function: Callable[..., Any]


@lru_cache(maxsize=_RECENT_PROGRAMS)
def _compiled(program: Node, known: tuple[tuple[str, int], ...], dtype: np.dtype) -> Compiled:
    """Unknown sizes get a typical value. The caller refuses the plan if it needs one of them."""
    sizes = dict.fromkeys(size_names_in(program), TYPICAL_SIZE) | dict(known)
    return compile_program(program, sizes, dtype, full_precision)


def compile_program(
    program: Node,
    sizes: Mapping[str, int],
    dtype: np.dtype,
    precision: Callable[[], AbstractContextManager],
) -> Compiled:
    """The plan, and its jitted function of the plan's symbols, which runs within `precision()`."""
    steps = plan(expanded(program, sizes), sizes)
    if (entries := max(entry_count(node.shape, sizes) for node in walk(steps))) > _MOST_ENTRIES:
        raise InputError(f"At these sizes the formula needs an array of {entries:,} entries.")
    symbols = symbols_in(steps)
    module: dict[str, Any] = {}
    exec(kernel_source(steps, sizes), module)  # Only checked names reach the source.

    def kernel(*operands: Any) -> Any:
        with precision(), jax.numpy_rank_promotion("allow"):
            pairs = zip(operands, symbols, strict=True)
            arrays = (x if s.takes else jnp.asarray(x, dtype_of(s, dtype)) for x, s in pairs)
            return module["kernel"]({"dtype": dtype}, *arrays)

    # Under jit, a user's function would keep the values that its closure had at the first call.
    takes_functions = any(found.takes for found in symbols)
    return Compiled(steps, kernel if takes_functions else jax.jit(kernel))
