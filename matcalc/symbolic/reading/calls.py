"""What each function call means: the table's functions, and those that are written with them."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from functools import cache, partial
from typing import Any, TypeAlias

from matcalc.errors import ParseError, ShapeError
from matcalc.symbolic.expression import nodes, operators as ops
from matcalc.symbolic.expression.nodes import ONE, ZERO, Node, number, rational_value
from matcalc.symbolic.expression.sizes import Size, size_product
from matcalc.symbolic.expression.text import brief
from matcalc.symbolic.functions import FUNCTIONS, apply, inner


@dataclass(frozen=True)
class Column:
    """NumPy's `x[:, None]`, which unlike a vector broadcasts over a matrix's columns."""

    vector: Node


Value: TypeAlias = Node | Column | str | tuple[Node, ...]

SIZE_ARGUMENTS = {"eye": 0, "ones": 0, "zeros": 0, "commutation": 0, "stacking": 0, "unvec": 1}
"""The position from which each function's arguments are sizes."""

_OPTIONS = {"dim": "axis", "p": "ord"}


def size_of(node: Node) -> Size:
    """The size that an argument such as n, 3 or m*n stands for."""
    factors = [part for part in nodes.walk(node) if part.op != "mul"]
    for part in factors:
        if part.op == "symbol":
            raise ParseError(
                f"A size is needed, but {brief(part)} is a symbol. Drop its declaration: a size "
                "is already a number in a formula."
            )
        whole = part.op == "number" and part.detail.denominator == 1 and part.detail > 0
        if not (whole or part.op == "size") or node.length > 40:
            raise ParseError(
                f"A size is a name, a positive integer or a product, not {brief(node)}."
            )
    return size_product(*map(size_of, node.args)) if node.args else size_product(str(node.detail))


def _integer(node: Value, what: str) -> int:
    value = rational_value(node) if isinstance(node, Node) else None
    if value is None or value.denominator != 1:
        raise ParseError(f"{what} must be a whole number.")
    return int(value)


def _axis(axis: Value) -> int | None:
    return None if axis == "None" else _integer(axis, "An axis")


def _reduction(name: str) -> Callable[..., Node]:
    def reduce(x: Node, axis: Value = "None") -> Node:
        return apply(name, x, axis=_axis(axis))

    return reduce


def _norm(x: Node, ord: Value = "None", axis: Value = "None") -> Node:
    if axis != "None":
        if ord not in ("None", number(2)):
            raise ParseError("Along an axis, write a norm out: sum(abs(X), axis=1) is the 1-norm.")
        return apply("sqrt", apply("sum", ops.power(x, number(2)), axis=_axis(axis)))
    if isinstance(ord, str):
        if ord.lower() in ("none", "f", "fro", "frob"):
            return apply("norm", x)
        digits = ord.removeprefix("l_").removeprefix("L_")
        ord = number(Fraction(digits)) if digits.replace(".", "", 1).isdecimal() else ord
    if x.ndim > 1:
        shown = brief(x)
        raise ParseError(
            f"This norm of a matrix could be an operator norm (for 2, the spectral norm), which "
            f"is not supported, or one over all entries. Write norm({shown}) or ‖{shown}‖_F for "
            f"the Frobenius norm, or norm1({shown}) for the sum of absolute values."
        )
    order = rational_value(ord) if isinstance(ord, Node) else None
    if not isinstance(ord, Node) or ord.ndim or (order is not None and order < 1):
        raise ParseError(
            "The norms are the 1-, 2- and Frobenius norms, and norm(x, p) for a finite scalar "
            "p ≥ 1; the infinity norm is not supported. Write a weighted norm as sqrt(x'*A*x)."
        )
    if order in (1, 2):
        return apply("norm" if order == 2 else "norm1", x)
    return ops.power(apply("sum", ops.power(apply("abs", x), ord)), ops.div(ONE, ord))


def _shape(sizes: tuple[Value, ...]) -> tuple[Size, ...]:
    flat = sizes[0] if len(sizes) == 1 and isinstance(sizes[0], tuple) else sizes
    if not flat or not all(isinstance(size, Node) for size in flat):
        raise ParseError("Sizes are needed here, as in ones(n) or ones(m, n).")
    return tuple(size_of(size) for size in flat if isinstance(size, Node))


def _eye(*sizes: Value) -> Node:
    shape = _shape(sizes)
    if len(set(shape)) > 1:
        raise ShapeError("The identity is square. Write eye(n).", (shape[0], shape[1]))
    return nodes.eye(shape[0])


def _ones(*sizes: Value) -> Node:
    return nodes.ones(*_shape(sizes))


def _ones_like(x: Node) -> Node:
    return ops.transpose(nodes.ones(*x.shape)) if x.row else nodes.ones(*x.shape)


def _sized(node: Node) -> Node:
    return nodes.size_number(size_of(node))


def _extent(x: Node, axis: Node) -> Node:
    if not -x.ndim <= (index := _integer(axis, "An axis")) < x.ndim:
        raise ShapeError(f"There is no such axis: {ops.describe(x)}.")
    return nodes.size_number(x.shape[index])


def _size(x: Node, dimension: Node) -> Node:
    """MATLAB's, which counts from 1."""
    if (index := _integer(dimension, "A dimension")) < 1:
        raise ParseError("size(X, 1) counts rows, and size(X, 2) columns.")
    return _extent(x, number(index - 1))


def _maximum(a: Node, b: Node) -> Node:
    if ZERO in (a, b):
        return apply("relu", a if b == ZERO else b)
    return ops.add(b, apply("relu", ops.sub(a, b)))


def _logaddexp(a: Node, b: Node) -> Node:
    if ZERO in (a, b):
        return apply("softplus", a if b == ZERO else b)
    return ops.add(b, apply("softplus", ops.sub(a, b)))


def _log_softmax(x: Node, axis: Value = "None") -> Node:
    return apply("log", apply("softmax", x, axis=_axis(axis)))


def _frobenius(a: Node, b: Node) -> Node:
    if a.ndim != b.ndim:
        raise ShapeError(f"No inner product of these: {ops.describe(a)} and {ops.describe(b)}.")
    return inner(a, b)


def _inner(a: Node, b: Node) -> Node:
    if a.ndim > 1 or b.ndim > 1:
        raise ShapeError("For matrices, write sum(A .* B), or A*B' for NumPy's inner.")
    return _frobenius(a, b)


def dot(a: Node, b: Node) -> Node:
    """Python's `@`, for text in which a vector may be meant as a 1-D array or as a column."""
    if a.ndim == 1 and not a.row and b.row:
        left, right = brief(a), brief(ops.flipped(b))
        raise ParseError(
            "On 1-D arrays .T does nothing, so this is a number in NumPy but a matrix on paper. "
            f"Write outer({left}, {right}) for the matrix, or {left} @ {right} for the number."
        )
    return ops.dot(a, b)


def divide(a: Node, b: Node, stacked: bool = False) -> Node:
    """The `/` of mathematical text, or with `stacked` a fraction."""
    if b.ndim > 1 or (b.ndim and a.ndim and not stacked):
        above, below = brief(a), brief(b)
        inverse = f", or {above}*inv({below}) for the inverse" * (b.ndim == 2)
        raise ShapeError(
            f"Cannot divide with /, since {ops.describe(b)}. Write {brief(Node('div', (a, b)))} "
            f"to divide elementwise{inverse}."
        )
    return ops.div(a, b)


def _einsum(subscripts: str, *operands: Node) -> Node:
    if "->" not in subscripts:  # NumPy then keeps the letters that occur once, in order.
        once = (
            letter for letter in subscripts if letter.isalpha() and subscripts.count(letter) == 1
        )
        subscripts += "->" + "".join(sorted(once))
    return ops.einsum(subscripts, *operands)


def _as_vector(x: Node, row: bool) -> Node:
    if x.ndim > 1:
        raise ShapeError(f"Only a vector can be given a new axis, but {ops.describe(x)}.")
    return x if x.row == row else ops.flipped(x)


def _slogdet(x: Node) -> Node:
    raise ParseError("slogdet gives a pair. Write slogdet(A)[1] or logdet(A).")


def _half_sum(combine: Callable[[Node, Node], Node], x: Node) -> Node:
    return ops.div(combine(apply("exp", x), apply("exp", ops.neg(x))), number(2))


def _from_table(name: str) -> Callable[..., Node]:
    if FUNCTIONS[name].takes_axis:
        return _reduction(name)
    return (
        (lambda a, b: apply(name, a, b)) if FUNCTIONS[name].arity == 2 else lambda x: apply(name, x)
    )


CALLS: dict[str, Callable[..., Any]] = {name: _from_table(name) for name in FUNCTIONS} | {
    "norm": _norm,
    "einsum": _einsum,
    "eye": _eye,
    "ones": _ones,
    "zeros": lambda *sizes: ops.mul(ZERO, _ones(*sizes)),
    "ones_like": _ones_like,
    "zeros_like": lambda x: ops.mul(ZERO, _ones_like(x)),
    "unvec": lambda x, m, n: apply("unvec", x, _sized(m), _sized(n)),
    "commutation": lambda m, n: apply("commutation", _sized(m), _sized(n)),
    "stacking": lambda m, n: apply("stacking", _sized(m), _sized(n)),
    "len": lambda x: _extent(x, ZERO),
    "numel": lambda x: nodes.size_number(size_product(*x.shape)),
    "size": _size,
    "transpose": ops.transpose,
    "add": ops.add,
    "subtract": ops.sub,
    "multiply": ops.mul,
    "divide": ops.div,
    "negative": ops.neg,
    "power": ops.power,
    "square": lambda x: ops.power(x, number(2)),
    "reciprocal": lambda x: ops.div(ONE, x),
    "matrix_power": lambda x, n: ops.matrix_power(x, _integer(n, "A matrix's exponent")),
    "dot": lambda a, b: dot(a, b) if a.ndim and b.ndim else ops.mul(a, b),
    "inner": _inner,
    "maximum": _maximum,
    "minimum": lambda a, b: ops.neg(_maximum(*(x if x == ZERO else ops.neg(x) for x in (a, b)))),
    "log1p": lambda x: apply("log", ops.add(ONE, x)),
    "expm1": lambda x: ops.sub(apply("exp", x), ONE),
    "log2": lambda x: ops.div(apply("log", x), apply("log", number(2))),
    "log10": lambda x: ops.div(apply("log", x), apply("log", number(10))),
    "logaddexp": _logaddexp,
    "logsigmoid": lambda x: apply("log", apply("sigmoid", x)),
    "log_softmax": _log_softmax,
    "slogdet": _slogdet,
    "tan": lambda x: ops.div(apply("sin", x), apply("cos", x)),
    "cosh": lambda x: _half_sum(ops.add, x),
    "sinh": lambda x: _half_sum(ops.sub, x),
}
"""Every function that text may call by name."""

_NOTATIONS: dict[str, Callable[..., Any]] = {
    "frac": lambda a, b: divide(a, b, stacked=True),
    "frobenius": _frobenius,
    "extent": _extent,
    "as_column": lambda x: _as_vector(x, row=False),
    "as_row": lambda x: _as_vector(x, row=True),
}


@cache
def _signature(name: str) -> inspect.Signature:
    return inspect.signature((_NOTATIONS | CALLS)[name])


def bind(
    name: str, args: list[Value], keywords: dict[str, Value]
) -> tuple[Callable[..., Node], list[Node]]:
    """Check a call's arguments. Return a function of its operands, and those operands."""
    signature = _signature(name)
    options = {_OPTIONS.get(option, option): value for option, value in keywords.items()}
    try:
        bound = signature.bind(*args, **options)
    except TypeError:
        raise ParseError(_usage(name, signature)) from None
    for parameter, value in bound.arguments.items():
        wanted = str if parameter == "subscripts" else Node
        values = value if parameter == "operands" else [value]
        if parameter not in ("axis", "ord", "sizes") and not all(
            isinstance(v, wanted) for v in values
        ):
            raise ParseError(_usage(name, signature))
    bound.apply_defaults()
    return partial(_with_operands, name, bound.args), [a for a in bound.args if isinstance(a, Node)]


def _with_operands(name: str, args: tuple[Value, ...], *operands: Node) -> Node:
    fresh = iter(operands)
    function = CALLS.get(name) or _NOTATIONS[name]
    return function(*(next(fresh) if isinstance(arg, Node) else arg for arg in args))


def _usage(name: str, signature: inspect.Signature) -> str:
    if name in ("maximum", "minimum"):
        return (
            "max and min compare two arguments entry by entry, as in max(0, x). The largest "
            "entry is not supported; logsumexp is its smooth form."
        )
    parameters = [
        parameter.name if parameter.default is parameter.empty else f"{parameter.name}=..."
        for parameter in signature.parameters.values()
    ]
    return f"These arguments do not suit {name}. Write {name}({', '.join(parameters)})."
