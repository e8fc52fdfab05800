"""The functions and methods of NumPy, JAX and PyTorch, each with its own library's meaning."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import partial
from typing import Any, TypeAlias

from matcalc.errors import ParseError, ShapeError
from matcalc.symbolic.expression import nodes, operators as ops
from matcalc.symbolic.expression.nodes import TWO, size_number
from matcalc.symbolic.expression.parts import Span
from matcalc.symbolic.expression.sizes import size_product
from matcalc.symbolic.functions import FUNCTIONS, apply, inner
from matcalc.symbolic.functions.blocks import joined
from matcalc.symbolic.functions.complex_numbers import conj, squared_modulus
from matcalc.symbolic.functions.products import reduced_over
from matcalc.symbolic.functions.slices import sliced_along
from matcalc.symbolic.functions.spectra import SINGULAR
from matcalc.symbolic.reading import calls, vocabulary
from matcalc.symbolic.reading.python import arrays
from matcalc.symbolic.reading.python.arrays import Array, checked_axis, of_node

Value: TypeAlias = Array | str | bool | tuple | None

FLOAT_TYPES = ("float", "float32", "float64", "double")
KEEP_DTYPE = ("abs", "copy", "diag", "flatten", "ravel", "squeeze", "transpose")
"""Calls of one argument that leave booleans as booleans."""

_DEFAULT = "default"  # For an argument to which None means something else.
_KEYWORDS = {"dim": "axis", "keepdim": "keepdims", "p": "ord", "correction": "ddof"}
_KEYWORDS |= {"a_min": "min", "a_max": "max"}


@dataclass(frozen=True)
class Call:
    """How a function was called. `library` is "" for a bare name or a method of unknown origin."""

    word: str
    library: str
    is_method: bool


def function_for(call: Call) -> Callable[..., Value] | None:
    """The function that a call names, taking values as NumPy's does; None if there is none."""
    if call.word == "gamma" and call.library:
        return partial(_entrywise, call, "tgamma")
    if call.word in _OWN:
        return partial(_OWN[call.word], call)
    if (name := vocabulary.function_named(call.word)) is None:
        return None
    if name in _OWN:
        return partial(_OWN[name], call)
    if name in calls.ENTRYWISE:
        return partial(_entrywise, call, name)
    if name in FUNCTIONS and FUNCTIONS[name].takes_axis:
        return partial(_along_axis, call, name)
    return partial(_on_whole_arrays, call, name)


def called(function: Callable[..., Value], word: str, args: list, keywords: dict) -> Value:
    """Call `function`, refusing arguments that do not suit its signature."""
    signature = inspect.signature(function)
    try:
        bound = signature.bind(*args, **{_KEYWORDS.get(k, k): v for k, v in keywords.items()})
    except TypeError:
        raise ParseError(calls.usage(word, signature)) from None
    for name, value in bound.arguments.items():
        if signature.parameters[name].annotation is Array:
            for operand in value if name == "operands" else [value] * (name != "keywords"):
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


def _items(value: Value) -> tuple:
    return value if isinstance(value, tuple) and not isinstance(value, Array) else (value,)


def _axes(x: Array, axis: Value) -> list[int]:
    if axis is None:
        return list(range(x.ndim))
    axes = [checked_axis(x, integer(item)) for item in _items(axis)]
    if not axes or len(set(axes)) < len(axes):
        raise ParseError("Name each axis once.")
    return axes


def _flag(value: Value) -> bool:
    if not isinstance(value, bool):
        raise ParseError("keepdims is True or False.")
    return value


def _plain(value: Value) -> calls.Value:
    """A value as the functions that all dialects share take it."""
    if isinstance(value, Array):
        return value.whole()
    return (
        tuple(as_array(item).whole() for item in value) if isinstance(value, tuple) else str(value)
    )


def _entrywise(call: Call, name: str, *operands: Array, **keywords: Array) -> Array:
    if name == "where" and call.is_method:  # x.where(condition, other)
        operands = (*operands[1::-1], *operands[2:])
    options: dict[str, calls.Value] = {word: as_array(x).node for word, x in keywords.items()}
    build, bound = calls.bind(name, [operand.node for operand in operands], options)
    given = {x.node: x for x in keywords.values()}
    others = (given.get(node, of_node(node)) for node in bound[len(operands) :])
    return arrays.entrywise(build, *operands, *others)


def _along_axis(
    call: Call, name: str, x: Array, axis: Value = None, *, keepdims: Value = False
) -> Array:
    if FUNCTIONS[name].family == "along_axis":
        if axis is None and name == "cumsum":
            x = arrays.flattened(x)
        if axis is None and call.library == "jax" and x.ndim and name.endswith("softmax"):
            return arrays.along(name, x, x.ndim - 1)
        return arrays.along(name, x, None if axis is None else checked_axis(x, integer(axis)))
    if call.word == "sum" and not (call.library or call.is_method) and axis is None and x.ndim > 2:
        raise ParseError("Python's own sum adds along the first axis only. Write np.sum.")
    return arrays.reduced(partial(reduced_over, name), x, _axes(x, axis), _flag(keepdims))


def _extreme(call: Call, x: Array, axis: Value = None, *, keepdims: Value = False) -> Array:
    """NumPy's max(x, 0) runs along an axis, and Python's own compares two numbers."""
    name = call.word.removeprefix("a")
    if isinstance(axis, Array) and call.word == name:
        is_axis = axis.node.value is not None and (call.library or call.is_method)
        if not is_axis and call.library not in ("numpy", "jax"):
            return arrays.entrywise(partial(apply, f"{name}imum"), x, axis)
        if call.library == "torch":
            raise ParseError(f"torch.{name} along an axis gives a pair. Write torch.a{name}.")
    return _along_axis(call, name, x, axis, keepdims=keepdims)


def _gelu(call: Call, x: Array, approximate: Value = None) -> Array:
    """JAX takes the approximation by tanh unless it is told not to."""
    if approximate not in (True, "tanh") and (approximate is not None or call.library != "jax"):
        return x._replace(node=apply("gelu", x.node))
    z, number = x.node, nodes.number
    cubic = ops.add(z, ops.mul(number(Fraction("0.044715")), ops.power(z, number(3))))
    turn = apply("tanh", ops.mul(apply("sqrt", ops.div(TWO, nodes.PI)), cubic))
    return x._replace(node=ops.div(ops.mul(z, ops.add(nodes.ONE, turn)), TWO))


def _difference(call: Call, x: Array, *, axis: Value = None) -> Array:
    whole, along = x.whole(), checked_axis(x, -1 if axis is None else integer(axis))
    later, earlier = (sliced_along(whole, along, Span(k, x.shape[along] - 1)) for k in (1, 0))
    return of_node(ops.sub(later, earlier))


def _joined(call: Call, blocks: Value, axis: Value = _DEFAULT) -> Array:
    if type(blocks) is not tuple or not blocks:
        return as_array(blocks) if call.word == "block" else as_array(None)
    if call.word == "block":
        is_nested = type(blocks[0]) is tuple
        rows = [
            [_at_least(x, 1 + is_nested) for x in _items(row)]
            for row in (blocks if is_nested else [blocks])
        ]
        lines = tuple(
            _joined(replace(call, word="concatenate"), tuple(row), of_node(nodes.number(-1)))
            for row in rows
        )
        return _joined(replace(call, word="vstack"), lines) if is_nested else lines[0]
    parts = [as_array(_array(call, x)) for x in blocks]
    if call.word == "column_stack":
        parts = [arrays.with_new_axis(x, 1) if x.ndim == 1 else x for x in parts]
    elif call.word in ("vstack", "hstack"):
        parts = [_at_least(x, 2 if call.word == "vstack" else 1) for x in parts]
    along = int(call.word in ("hstack", "column_stack") and parts[0].ndim > 1)
    along = along if axis is _DEFAULT else integer(axis)
    if call.word == "stack":
        along = checked_axis(arrays.with_new_axis(parts[0], 0), along)
        parts = [arrays.with_new_axis(x, along) for x in parts]
    along, ndim = checked_axis(parts[0], along), parts[0].ndim
    if any(x.ndim != ndim for x in parts):
        raise ShapeError(f"{call.word} needs arrays with the same number of axes.")
    cells = [(x if x.kept[along] else arrays.squeezed(x, [along])).whole() for x in parts]
    return of_node(joined(cells, along, ndim) if cells[1:] else parts[0].whole())


def _at_least(value: Value, ndim: int) -> Array:
    x = as_array(value)
    return Array(x.node, (False,) * (ndim - x.ndim) + x.kept)


def _array(call: Call, x: Value, dtype: Value = None) -> Array:
    """An array as it is, or one from a list of its entries or rows."""
    loses_part = isinstance(x, Array) and x.node.is_complex and (dtype or call.word in FLOAT_TYPES)
    if dtype not in (None, *FLOAT_TYPES) or loses_part:
        raise ParseError("Only a conversion of real numbers to floating point is read.")
    return _joined(replace(call, word="stack"), x) if type(x) is tuple else as_array(x)


def _on_whole_arrays(call: Call, name: str, *args: Value, **keywords: Value) -> Array:
    differences = FUNCTIONS[name].differs_in if name in FUNCTIONS else {}
    for library, advice in differences.items():
        unknown_origin = not call.library and call.word != name and library != "matlab"
        if (library == call.library or unknown_origin) and not keywords:
            raise ParseError(f"{call.word} means something else in {library}. {advice}")
    build, operands = calls.bind(
        name, [*map(_plain, args)], {k: _plain(v) for k, v in keywords.items()}
    )
    return of_node(build(*operands))


def _norm(
    call: Call, x: Array, ord: Value = None, axis: Value = None, keepdims: Value = False
) -> Array:
    axes, order = _axes(x, axis), _plain(ord)
    if len(axes) > 1 and order not in ("None", "fro"):
        # torch.norm takes the entries as one vector, where torch.linalg.norm does not.
        if (
            x.ndim > 2
            or call.library not in ("numpy", "jax", "scipy")
            or _flag(keepdims)
            or axis is not None
        ):
            calls.refuse_matrix_norm(x.node)
        return of_node(_operator_norm(x.whole(), order))

    def norm(node: nodes.Node, own: Sequence[int]) -> nodes.Node:
        return (
            calls.norm(node, order, nodes.number(own[0]))
            if len(own) == 1
            else reduced_over("norm", node, own)
        )

    return arrays.reduced(norm, x, axes, _flag(keepdims))


def _operator_norm(x: nodes.Node, order: calls.Value) -> nodes.Node:
    if order in (nodes.ONE, "inf"):
        return apply("max", apply("norm1", x, axis=int(order == "inf")))
    if order not in (TWO, "nuc", nodes.number(-2)):
        calls.refuse_matrix_norm(x)
    return apply(
        "sigma_max" if order == TWO else "nuclear_norm" if order == "nuc" else "sigma_min", x
    )


def _eigenvalues(call: Call, x: Array) -> Value:
    if call.word == "eig" or (call.word == "eigvals" and call.library):
        raise ParseError(
            f"{call.word} gives the eigenvalues in no fixed order. Write eigvalsh or eigh."
        )
    values = of_node(apply("eigvals", x.whole()))
    return (values, of_node(apply("eigvecs", x.whole()))) if call.word == "eigh" else values


def _svd(call: Call, x: Array, full_matrices: Value = True, compute_uv: Value = True) -> Value:
    matrix = x.whole()
    if call.word != "svd" or not compute_uv:
        return of_node(apply("svals", matrix))
    if (full_matrices and matrix.shape[0] != matrix.shape[1]) or call.library == "torch":
        advice = "Only thin singular vectors are read. Write np.linalg.svd(X, full_matrices=False)."
        return Unavailable(advice), of_node(apply("svals", matrix)), Unavailable(advice)
    left, values, right = SINGULAR.of(matrix)
    return of_node(left), of_node(values), of_node(ops.transpose(right))


def _variance(
    call: Call, x: Array, axis: Value = None, *, ddof: Value = None, keepdims: Value = False
) -> Array:
    if ddof is None and call.library not in ("numpy", "jax", "torch"):
        raise ParseError(
            f"{call.word} divides by n in NumPy, and by n − 1 in PyTorch and pandas. Write "
            f"np.{call.word}(x), or give ddof=0 or ddof=1."
        )
    lost = int(call.library == "torch") if ddof is None else integer(ddof, "ddof")
    centred = arrays.entrywise(ops.sub, x, _along_axis(call, "mean", x, axis, keepdims=True))
    squares = centred._replace(node=squared_modulus(centred.node))
    result = _along_axis(call, "sum" if lost else "mean", squares, axis, keepdims=keepdims)
    count = size_number(size_product(*(x.shape[k] for k in _axes(x, axis))))
    node = ops.div(result.node, ops.sub(count, nodes.number(lost))) if lost else result.node
    return result._replace(node=apply("sqrt", node) if call.word == "std" else node)


def _clip(call: Call, x: Array, min: Value = None, max: Value = None) -> Array:
    for name, bound in (("maximum", min), ("minimum", max)):
        x = x if bound is None else arrays.entrywise(partial(apply, name), x, as_array(bound))
    return x


def _dot(call: Call, a: Array, b: Array) -> Array:
    if call.word == "dot" and not (a.ndim and b.ndim):
        return arrays.entrywise(ops.mul, a, b)
    if call.word == "dot" and b.ndim > 2:
        raise ParseError("dot does not multiply batches of matrices. Write @ or np.einsum.")
    return arrays.matmul(a, b)


def _inner(call: Call, a: Array, b: Array) -> Array:
    if call.word == "inner":
        return _dot(Call("dot", "", False), a, _reversed(b) if a.ndim else b)
    if a.shape != b.shape:  # vdot flattens its operands.
        a, b = arrays.flattened(a), arrays.flattened(b)
    return of_node(inner(conj(a.whole()), b.whole()))


def _kron(call: Call, a: Array, b: Array) -> Array:
    if {a.ndim, b.ndim} == {1, 2} and call.library not in ("numpy", "jax", "torch"):
        calls.refuse_kron_of_vector()
    return arrays.kron(a, b)


def _reversed(x: Array) -> Array:
    return arrays.permuted(x, range(x.ndim)[::-1])


def _transpose(call: Call, x: Array, *axes: Value) -> Array:
    order = [checked_axis(x, integer(item)) for axis in axes for item in _items(axis)]
    if call.word in ("swapaxes", "mT") or (call.library == "torch" and call.word == "transpose"):
        if len(order := order or [checked_axis(x, -2), x.ndim - 1]) != 2:
            raise ParseError(f"{call.word} takes two axes.")
        swap = dict(zip(order, order[::-1], strict=True))
        return arrays.permuted(x, [swap.get(axis, axis) for axis in range(x.ndim)])
    if order == [0, 1] and call.word == "transpose" and not call.library:
        raise ParseError("This transposes in PyTorch and does nothing in NumPy. Write .T.")
    if order and sorted(order) != list(range(x.ndim)):
        raise ShapeError(f"{call.word} needs each axis once, but {x.describe()}.")
    return arrays.permuted(x, order) if order else _reversed(x)


def _reshape(call: Call, x: Array, *shape: Value) -> Array:
    """Only a reshape that flattens, or that adds or drops axes of length 1."""
    sizes = [as_array(item).node for size in shape for item in _items(size)]
    kept = tuple(size.value != 1 for size in sizes)
    flat = arrays.flattened(x).whole()
    for size in (size for size in sizes if size.value not in (1, -1)):
        if (length := calls.size_of(size)) != flat.shape[0] and sum(kept) == 1:
            raise ShapeError(
                f"Cannot reshape to {length}: {x.describe()}.", (length, flat.shape[0])
            )
    if sum(kept) != 1:
        raise ParseError(
            "A reshape is read only if it gives a vector, as reshape(-1, 1) does. vec(X) stacks "
            "the columns of X, and unvec(v, m, n) undoes that."
        )
    return Array(flat, kept)


def _expand_dims(call: Call, x: Array, axis: Value) -> Array:
    return arrays.with_new_axis(x, checked_axis(arrays.with_new_axis(x, 0), integer(axis)))


def _squeeze(call: Call, x: Array, axis: Value = None) -> Array:
    return arrays.squeezed(x, [k for k in _axes(x, axis) if axis is not None or x.shape[k] == 1])


def _filled(call: Call, *shape: Value) -> Array:
    items = [as_array(item) for size in shape for item in _items(size)]
    is_like = call.word.endswith("_like") and len(items) == 1
    sizes = items[0].shape if is_like else [calls.size_of(item.node) for item in items]
    own = [size for size in sizes if size != 1]
    node = nodes.zeros(*own) if call.word.startswith("zeros") else nodes.ones(*own)
    return Array(node, tuple(size != 1 for size in sizes))


def shape_of(x: Array) -> tuple[Array, ...]:
    return tuple(of_node(size_number(size)) for size in x.shape)


def _size(call: Call, x: Array, axis: Value = None) -> Value:
    if call.word == "len" or (axis is not None and (call.library or call.is_method)):
        return shape_of(x)[checked_axis(x, 0 if axis is None else integer(axis))]
    if axis is not None:
        raise ParseError("MATLAB counts dimensions from 1 and NumPy from 0. Write X.shape[0].")
    if call.word == "shape" or (call.word == "size" and call.is_method):
        return shape_of(x)
    return of_node(size_number(size_product(*x.shape)))


def _slogdet(call: Call, x: Array) -> tuple:
    sign = Unavailable("The sign from slogdet is not read. Write np.sign(np.linalg.det(A)).")
    return sign, of_node(apply("logdet", x.whole()))


def _ravel(call: Call, x: Array) -> Array:
    return arrays.flattened(x)


def _outer(call: Call, a: Array, b: Array) -> Array:
    return of_node(apply("outer", arrays.flattened(a).whole(), arrays.flattened(b).whole()))


_NAMES: dict[Callable[..., Any], str] = {
    _norm: "norm",
    _variance: "var std",
    _clip: "clip clamp",
    _dot: "dot",
    _inner: "inner",
    _kron: "kron",
    _outer: "outer",
    _transpose: "transpose permute swapaxes t T mT",
    _reshape: "reshape view",
    _ravel: "ravel flatten",
    _expand_dims: "expand_dims unsqueeze",
    _squeeze: "squeeze",
    _filled: "ones zeros ones_like zeros_like",
    _size: "len size numel shape",
    _slogdet: "slogdet",
    _array: "array asarray tensor copy clone astype float double",
    _extreme: "max min",
    _gelu: "gelu",
    _eigenvalues: "eigvals eigh",
    _svd: "svals",
    _difference: "diff",
    _joined: "concatenate concat cat stack vstack hstack column_stack block",
}
_OWN = {name: function for function, names in _NAMES.items() for name in names.split()}
