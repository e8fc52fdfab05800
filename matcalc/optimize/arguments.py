"""Read what `minimize` was given."""

from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

import jax
import numpy as np

from matcalc.arrays import (
    Array,
    as_complex_or_real,
    float_dtype,
    host_precision,
    is_jax,
    is_traced,
    to_device,
)
from matcalc.errors import FormulaError, InputError
from matcalc.optimize.objectives import FormulaKernels, FunctionKernels, Values
from matcalc.optimize.problem import Problem
from matcalc.symbolic.derivatives import require_scalar
from matcalc.symbolic.expression.nodes import kind_of
from matcalc.symbolic.formula import Formula
from matcalc.symbolic.identifiers import canonical_name
from matcalc.symbolic.reading import read

Declarations = Mapping[str, Formula | str]

_POSITIONAL = ""  # The name of a start that was passed without one.


class Request(NamedTuple):
    """A problem, and the form in which the caller expects its solution."""

    problem: Problem
    on_host: bool
    names: list[str]
    listed: bool  # Whether the variables came as a list, and so go back as a dict.

    def as_passed(self, x: Values) -> Any:
        """The variables as the caller named them."""
        return {name: x[name] for name in self.names} if self.listed else x[self.names[0]]


def read_request(f: Any, wrt: Any, declarations: Declarations, values: Values) -> Request:
    """The arguments of `minimize`. Host arrays are still on the host."""
    listed = isinstance(wrt, list | tuple) and all(isinstance(w, str | Formula) for w in wrt)
    named = list(wrt) if listed else [wrt]
    if isinstance(f, str | Formula):
        return Request(*_read_formula(f, named, declarations, values), listed)
    if not callable(f) or declarations:
        raise InputError("minimize takes a formula or its text, or a JAX function undeclared.")
    if not listed and not isinstance(wrt, str):
        named, values = [_POSITIONAL], {_POSITIONAL: wrt, **values}
    return Request(*_read_function(f, named, values), named, listed)


def _read_function(
    f: Callable[..., Array], names: list[str], values: Values
) -> tuple[Problem, bool]:
    options = {k: v for k, v in values.items() if k not in names and _is_static(v)}
    arrays = {k: _read_tree(v, k or "The start") for k, v in values.items() if k not in options}

    def call(x: Values, others: Values) -> Array:
        positional, named = ([x[_POSITIONAL]], {}) if _POSITIONAL in x else ([], x)
        return f(*positional, **named, **others, **options)

    def traced(arrays: Values, on_host: bool) -> Problem:
        start, others = _in_one_precision(arrays, names, keep_integers=True)
        with host_precision() if on_host else nullcontext():
            kernels, others = FunctionKernels.traced(f, call, start, others)
        return Problem(start, others, kernels)

    on_host = not is_jax(*jax.tree.leaves(arrays))
    problem = traced(arrays, on_host)
    if on_host and is_traced(*jax.tree.leaves(problem)):  # It closes over a caller's tracer.
        start = _in_one_precision(arrays, names, keep_integers=True)[0]
        return traced(arrays | to_device(start, None), False), False
    return problem, on_host


def _in_one_precision(
    arrays: Values, names: list[str], keep_integers: bool
) -> tuple[Values, Values]:
    """The start and the other arrays, as floats of one precision.

    With `keep_integers`, other arrays of integers are not cast, since they may be indices.
    """
    if not names or len(set(names)) < len(names):
        raise InputError(f"wrt is {names!r}, and must name each variable once.")
    for name in names:
        if name not in arrays:
            raise InputError(f"A starting point is needed. Pass it as {name}=.")
    real = float_dtype(*jax.tree.leaves(arrays))

    def cast(leaf: Any) -> Array:
        dtype = np.result_type(real, np.complex64) if np.iscomplexobj(leaf) else real
        return leaf.astype(dtype) if is_jax(leaf) else np.asarray(leaf, dtype)

    others = {k: v for k, v in arrays.items() if k not in names}
    others = jax.tree.map(lambda v: v if keep_integers and _fits_int32(v) else cast(v), others)
    return {name: jax.tree.map(cast, arrays[name]) for name in names}, others


def _fits_int32(leaf: Any) -> bool:
    """Whether these are integers that would not wrap around on their way into JAX."""
    if not hasattr(leaf, "dtype") or leaf.dtype.kind not in "iub":
        return False
    return is_jax(leaf) or bool((leaf == leaf.astype(np.int32)).all())


def _is_static(value: object) -> bool:
    return value is None or isinstance(value, int | np.integer | np.bool_ | str) or callable(value)


def _read_tree(value: Any, name: str) -> Any:
    """An array, or a pytree of them. A list of numbers is one array."""

    def is_array(part: object) -> bool:
        numbers = (int, float, complex, np.number)
        return isinstance(part, list) and all(isinstance(x, numbers) for x in jax.tree.leaves(part))

    return jax.tree.map(lambda leaf: _read_array(leaf, name), value, is_leaf=is_array)


def _read_array(value: Any, name: str) -> Array | complex:
    """A concrete scalar counts as a Python one: it decides neither the precision nor the device."""
    array = as_complex_or_real(value, name)
    return array if array.ndim or is_traced(array) else array.item() * 1.0


def _read_formula(
    f: Formula | str, named: list, declarations: Declarations, values: Values
) -> tuple[Problem, bool, list[str]]:
    if not all(isinstance(w, str | Formula) for w in named):
        raise InputError("wrt must name the variable, whose start is then passed by keyword.")
    if isinstance(f, Formula) and declarations:
        raise InputError("declarations= applies to text. This formula has its own.")
    if isinstance(f, Formula) and f.complete:  # It supplies some of its own values.
        values, f = f.complete(values), replace(f, complete=None)
    declared: dict[str, Formula | str] = {k: v for k, v in values.items() if isinstance(v, str)}
    functions = {k: v for k, v in values.items() if callable(v)}
    arrays = {k: _read_array(v, k) for k, v in values.items() if k not in declared | functions}
    if isinstance(f, str):
        declared |= {str(w): w for w in named if isinstance(w, Formula)} | dict(declarations)
        kinds = {k: _kind(v) for k, v in arrays.items()} | declared
        keyed = tuple((canonical_name(name), kind, repr(kind)) for name, kind in kinds.items())
        f = _parsed(f, keyed, tuple(w for w in named if isinstance(w, str)))
    formula = _as_real_scalar(f, f.reading())
    sizes = {name: values[name] for name in arrays if name in formula.sizes}
    arrays = {canonical_name(k): v for k, v in arrays.items() if k not in sizes}
    names = [formula.symbol(w).name for w in named]
    for name in arrays.keys() & names:
        if formula.symbols[name].is_complex:
            arrays[name] = arrays[name] + 0j
    start, others = _in_one_precision(arrays, names, keep_integers=False)
    fixed = tuple((sizes | functions).items())
    problem = Problem(
        start, others, FormulaKernels(formula, formula.reading(), tuple(names), fixed)
    )
    return problem, not is_jax(*arrays.values()), names


def _kind(value: Any) -> str:
    """The declaration that a value implies."""
    shape = np.shape(value)
    sizes = f"({','.join(map(str, shape))})" if len(shape) > 3 else ""
    return "complex " * np.iscomplexobj(value) + kind_of(shape) + sizes


@lru_cache(maxsize=128)
def _as_real_scalar(formula: Formula, _reading: str) -> Formula:
    """`_reading` is only a key for the cache: formulas compare equal whatever they declare."""
    try:
        return require_scalar("minimize", formula)
    except FormulaError:
        if formula.shape:
            raise FormulaError(
                f"minimize needs a scalar formula, but {formula} is not one."
            ) from None
        raise


@lru_cache(maxsize=128)
def _parsed(
    text: str, kinds: tuple[tuple[str, Formula | str, str], ...], variables: tuple[str, ...]
) -> Formula:
    """The formula. A value that it does not use is most likely a misspelt name or option."""
    declarations = {name: kind for name, kind, _ in kinds}
    formula = read(text, declarations, variables)
    used = {name for name, p in formula.__signature__.parameters.items() if p.default is p.empty}
    if unused := [name for name in declarations if name in formula.symbols and name not in used]:
        raise InputError(
            f"The formula has no symbol {unused[0]!r}. It has {', '.join(sorted(used))}."
        )
    return formula
