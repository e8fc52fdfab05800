"""Match the values in a call to a formula's symbols, and find the sizes that they imply."""

import difflib
import operator
from bisect import bisect_left
from collections.abc import Collection, Iterable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from matcalc.arrays import Array, as_complex_or_real, rounding_allowance
from matcalc.errors import InputError
from matcalc.symbolic.expression.nodes import (
    Node,
    Symbol,
    kind_of,
    names_in,
    size_names_in,
    symbols_in,
)
from matcalc.symbolic.expression.sizes import Size, size_names, size_value
from matcalc.symbolic.expression.spans import open_limits
from matcalc.symbolic.expression.text import brief
from matcalc.symbolic.identifiers import canonical_name


def refuse_unknown(name: str, known: Collection[str]) -> InputError:
    """The error for a name that is no symbol, with the closest one as a hint."""
    close = difflib.get_close_matches(name, known, n=1)
    hint = f" Did you mean {close[0]}?" if close else ""
    return InputError(f"{name!r} is not among the symbols ({', '.join(known) or 'none'}).{hint}")


def given_size(name: str, value: Any) -> int:
    """The value of a size that is passed by name."""
    try:
        if (length := operator.index(int(value) if float(value).is_integer() else value)) > 0:
            return length
    except (TypeError, ValueError, OverflowError):
        pass
    raise InputError(f"The size {name} must be a positive integer, not {value!r}.")


def as_float(value: float, name: str) -> float:
    try:
        return float(value)
    except OverflowError:
        raise InputError(f"{name} is an integer beyond the range of float64.") from None


def bound_sizes(
    symbols: Mapping[str, Symbol], sizes: Collection[str], values: Mapping[str, Any]
) -> dict[str, int]:
    """The sizes that a call's values imply. Unknown or ill-shaped values are errors."""
    given, shapes, functions = {}, {}, {}
    for spelling, value in values.items():
        name = canonical_name(spelling)
        if name in given or name in shapes or name in functions:
            raise InputError(f"{name} is passed twice, once as {spelling}.")
        if name in sizes:
            given[name] = given_size(name, value)
        elif name in symbols and symbols[name].takes:
            functions[name] = value
        elif name in symbols:
            shapes[name] = np.shape(value)
        else:
            raise refuse_unknown(spelling, symbols)
    known = infer_sizes(symbols, shapes, given)
    # The value of one function may give the size of the next one's argument.
    while ready := [name for name in functions if names_in(*symbols[name].takes) <= {*known}]:
        for name in ready:
            takes = (tuple(size_value(n, known) for n in shape) for shape in symbols[name].takes)
            shapes[name] = value_shape(functions.pop(name), name, takes)
        known = infer_sizes(symbols, shapes, given)
    return known


def value_shape(function: Any, name: str, shapes: Iterable[tuple[int, ...]]) -> tuple[int, ...]:
    """The shape that a user's function gives for arguments of `shapes`."""
    if not callable(function):
        raise InputError(f"{name} must be a function, not {type(function).__name__}.")
    try:
        # A new lambda bypasses JAX's trace cache, since the function's closure may have changed.
        value = jax.eval_shape(lambda: jnp.asarray(function(*map(jnp.zeros, shapes))))
    except jax.errors.JAXTypeError as error:
        raise InputError(f"JAX cannot differentiate {name}. Write it with jax.numpy.") from error
    return value.shape


def as_declared(declared: Symbol | None, value: Any, name: str) -> Array:
    """The value as an array. It may be complex only if its symbol is."""
    array = as_complex_or_real(value, name)
    if array.dtype.kind == "c" and declared and not declared.is_complex:
        raise InputError(
            f"{name} is complex ({array.dtype}), but is read as a real {declared.kind}. Declare "
            f'{name}="complex {kind_of(declared.shape)}", or pass {name}.real.'
        )
    return array


def dtype_of(declared: Symbol, working: np.dtype) -> np.dtype:
    """The dtype of a symbol's value, where real numbers have the dtype `working`."""
    return np.result_type(working, np.complex64) if declared.is_complex else working


def require_in_range(root: Node, sizes: Mapping[str, int]) -> None:
    """Refuse sizes at which a slice reaches beyond its array. JAX would cut it short."""
    for low, high, node in open_limits(root):
        names = sorted(names_in((low, high)))
        if {*names} <= {*sizes} and size_value(low, sizes) > size_value(high, sizes):
            values = " and ".join(f"{name} = {sizes[name]}" for name in names)
            raise InputError(f"{brief(node)} is out of range, since {values}.")


def missing_value(
    root: Node, symbols: Mapping[str, Symbol], passed: Collection[str], sizes: Collection[str]
) -> InputError | None:
    """The error for a call that lacks a symbol or size of `root`; None if it has them all."""
    if missing := [found for found in symbols_in(root) if found.name not in passed]:
        wanted = ", ".join(f"{found.name} ({found.declaration})" for found in missing)
        return InputError(f"A value is needed for {wanted}.")
    for name in sorted(size_names_in(root).difference(sizes)):
        carriers = [s.name for s in symbols.values() if name in names_in(s.shape)]
        absent = [carrier for carrier in carriers if carrier not in passed]
        hint = f", or pass {absent[0]}" if absent else ""
        return InputError(f"The size {name} is unknown. Pass {name}= as an integer{hint}.")
    return None


def infer_sizes(
    symbols: Mapping[str, Symbol],
    shapes: Mapping[str, tuple[int, ...]],
    given: Mapping[str, int],
) -> dict[str, int]:
    """The value of each size that `shapes` and `given` determine. Disagreement is an error."""
    sizes = dict(given)
    origins = {name: f"{name}={value} was passed" for name, value in given.items()}
    axes = []
    for name, shape in shapes.items():
        declared = symbols[name]
        if len(shape) != len(declared.shape):
            flat = len(declared.shape) == 1 and len(shape) == 2 and 1 in shape
            raise InputError(
                f"{name} is declared {declared.declaration} and needs "
                f"{f'a {len(declared.shape)}-D array' if declared.shape else 'a number'}, but "
                f"{'returns' if declared.takes else 'has'} shape {shape}."
                + (f" Pass {name}.ravel()." if flat else "")
            )
        if 0 in shape:
            raise InputError(f"{name} is empty: it has shape {shape}.")
        axes += [(name, *pair) for pair in zip(declared.shape, shape, strict=True)]
    # Plain names come first, so that a size such as m*n has at most one unknown left.
    for name, size, length in sorted(axes, key=lambda axis: len(size_names(axis[1]))):
        parts = size_names(size)
        unknown = [part for part in parts if part not in sizes]
        if len(set(unknown)) > 1:
            continue
        for part in unknown[:1]:
            sizes[part] = _solved(size, part, sizes, length)
            origins[part] = f"{name} makes {part} = {sizes[part]}"
        if size_value(size, sizes) != length:
            reasons = "".join(f", and {origins[part]}" for part in parts)
            raise InputError(
                f"Sizes disagree: {name} is declared {symbols[name].declaration} but has shape "
                f"{shapes[name]}{reasons}."
            )
    return sizes


def _solved(size: Size, name: str, others: Mapping[str, int], length: int) -> int:
    """The least value of `name` at which `size` reaches `length`. Sizes grow with each name."""

    def value(n: int) -> int:
        return size_value(size, {**others, name: n})

    return 1 + bisect_left(range(1, length + abs(value(0)) + 1), length, key=value)


def require_declared_structure(declared: Symbol, value: Array) -> None:
    """Refuse a concrete matrix that is not symmetric, or positive definite, as declared."""
    matrix = np.asarray(value)
    if not np.isfinite(matrix).all():
        raise InputError(f"{declared.name} is declared {declared.kind} but holds NaN or infinity.")
    if not np.array_equal(matrix, mirror := matrix.conj().T):
        # Products and inverses of symmetric matrices are symmetric only up to rounding.
        excess = np.abs(matrix - np.float64(1) * mirror) - rounding_allowance(np.abs(matrix))
        if excess.max() > 0:
            i, j = np.unravel_index(excess.argmax(), excess.shape)
            name = declared.name
            word, turned = ("Hermitian", "conj().T") if declared.is_complex else ("symmetric", "T")
            raise InputError(
                f"{name} is declared {declared.kind} but is not {word}: {name}[{i}, {j}] = "
                f"{matrix[i, j]:.9g} and {name}[{j}, {i}] = {matrix[j, i]:.9g}. Pass "
                f"({name} + {name}.{turned})/2, or declare it a general matrix."
            )
    if declared.kind == "spd":
        try:
            np.linalg.cholesky(matrix.astype(float))
        except np.linalg.LinAlgError:
            smallest = np.linalg.eigvalsh(matrix.astype(float))[0]
            raise InputError(
                f"{declared.name} is declared spd but is not positive definite: its smallest "
                f"eigenvalue is {smallest:.3g}. Declare it symmetric if that is intended."
            ) from None
