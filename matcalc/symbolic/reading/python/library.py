"""The functions and methods of NumPy, JAX and PyTorch, each with its own library's meaning."""

from collections.abc import Callable
from fractions import Fraction
from functools import partial
from typing import Any

from matcalc.errors import ParseError
from matcalc.symbolic.expression import nodes, operators as ops
from matcalc.symbolic.expression.nodes import TWO, size_number
from matcalc.symbolic.expression.sizes import size_product
from matcalc.symbolic.expression.spans import Span
from matcalc.symbolic.functions import FUNCTIONS, apply
from matcalc.symbolic.functions.arrays.contractions import reduced_over
from matcalc.symbolic.functions.arrays.slices import sliced_along
from matcalc.symbolic.functions.complex_numbers import squared_modulus
from matcalc.symbolic.reading import calls, vocabulary
from matcalc.symbolic.reading.python import arrays
from matcalc.symbolic.reading.python.arguments import (
    Call,
    Value,
    as_array,
    checked_axes,
    checked_flag,
    integer,
    shared_value,
)
from matcalc.symbolic.reading.python.arrays import Array, checked_axis, of_node
from matcalc.symbolic.reading.python.linalg import (
    dot,
    eigenvalues,
    inner_product,
    kron,
    outer,
    slogdet,
    svd,
    vector_or_matrix_norm,
)
from matcalc.symbolic.reading.python.shapes import (
    array_from,
    constant_array,
    expand_dims,
    join_arrays,
    ravel,
    reshape,
    size_of,
    squeeze,
    transpose,
)

KEEP_DTYPE = ("abs", "copy", "diag", "flatten", "ravel", "squeeze", "transpose")
"""Calls of one argument that leave booleans as booleans."""


def function_for(call: Call) -> Callable[..., Value] | None:
    """The function that a call names, taking values as NumPy's does; None if there is none."""
    if call.word == "gamma" and call.library:
        return partial(_entrywise, call, "tgamma")
    if call.word in _HANDLERS:
        return partial(_HANDLERS[call.word], call)
    if (name := vocabulary.function_named(call.word)) is None:
        return None
    if name in _HANDLERS:
        return partial(_HANDLERS[name], call)
    if name in calls.ENTRYWISE:
        return partial(_entrywise, call, name)
    if name in FUNCTIONS and FUNCTIONS[name].takes_axis:
        return partial(_along_axis, call, name)
    return partial(_on_whole_arrays, call, name)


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
    return arrays.reduced(
        partial(reduced_over, name), x, checked_axes(x, axis), checked_flag(keepdims)
    )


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
    """GELU, or its approximation by tanh, which is the default in JAX but not in PyTorch."""
    if isinstance(approximate, Array):
        raise ParseError("gelu takes one array.")
    if approximate not in (True, "tanh") and (approximate is not None or call.library != "jax"):
        return x._replace(node=apply("gelu", x.node))
    z, number = x.node, nodes.number
    cubic = ops.add(z, ops.mul(number(Fraction("0.044715")), ops.power(z, number(3))))
    tanh = apply("tanh", ops.mul(apply("sqrt", ops.div(TWO, nodes.PI)), cubic))
    return x._replace(node=ops.div(ops.mul(z, ops.add(nodes.ONE, tanh)), TWO))


def _difference(call: Call, x: Array, *, axis: Value = None) -> Array:
    whole = x.whole()
    along = checked_axis(x, -1 if axis is None else integer(axis))
    later, earlier = (sliced_along(whole, along, Span(k, x.shape[along] - 1)) for k in (1, 0))
    return of_node(ops.sub(later, earlier))


def _on_whole_arrays(call: Call, name: str, *args: Value, **keywords: Value) -> Array:
    differences = FUNCTIONS[name].differs_in if name in FUNCTIONS else {}
    for library, advice in differences.items():
        unknown_origin = not call.library and call.word != name and library != "matlab"
        if (library == call.library or unknown_origin) and not keywords:
            raise ParseError(f"{call.word} means something else in {library}. {advice}")
    build, operands = calls.bind(
        name, [*map(shared_value, args)], {k: shared_value(v) for k, v in keywords.items()}
    )
    return of_node(build(*operands))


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
    count = size_number(size_product(*(x.shape[k] for k in checked_axes(x, axis))))
    node = ops.div(result.node, ops.sub(count, nodes.number(lost))) if lost else result.node
    return result._replace(node=apply("sqrt", node) if call.word == "std" else node)


def _clip(call: Call, x: Array, min: Value = None, max: Value = None) -> Array:
    for name, bound in (("maximum", min), ("minimum", max)):
        x = x if bound is None else arrays.entrywise(partial(apply, name), x, as_array(bound))
    return x


# The calls whose arguments or meaning in Python differ from those in `calls`.
_NAMES: dict[Callable[..., Any], str] = {
    vector_or_matrix_norm: "norm",
    _variance: "var std",
    _clip: "clip clamp",
    dot: "dot",
    inner_product: "inner",
    kron: "kron",
    outer: "outer",
    transpose: "transpose permute swapaxes t T mT",
    reshape: "reshape view",
    ravel: "ravel flatten",
    expand_dims: "expand_dims unsqueeze",
    squeeze: "squeeze",
    constant_array: "ones zeros ones_like zeros_like",
    size_of: "len size numel shape",
    slogdet: "slogdet",
    array_from: "array asarray tensor copy clone astype float double",
    _extreme: "max min",
    _gelu: "gelu",
    eigenvalues: "eigvals eigh",
    svd: "svals",
    _difference: "diff",
    join_arrays: "concatenate concat cat stack vstack hstack column_stack block",
}
_HANDLERS = {name: function for function, names in _NAMES.items() for name in names.split()}
