"""What a call means in every dialect: the table's functions, and those written with them."""

import inspect
from collections.abc import Callable
from fractions import Fraction
from functools import cache, partial
from typing import Any, NoReturn, TypeAlias

from matcalc.errors import ParseError, ShapeError
from matcalc.symbolic.expression import nodes, operators as ops
from matcalc.symbolic.expression.nodes import ONE, ZERO, Node, number
from matcalc.symbolic.expression.sizes import Size, size_product
from matcalc.symbolic.expression.text import brief
from matcalc.symbolic.functions import FUNCTIONS, Function, apply, inner, rows_and_columns
from matcalc.symbolic.identifiers import checked_size

Value: TypeAlias = Node | str | tuple[Node, ...]

SIZE_ARGUMENTS = {"eye": 0, "ones": 0, "zeros": 0} | {
    name: function.operands.index("size")
    for name, function in FUNCTIONS.items()
    if "size" in function.operands
}
"""The position from which each function's arguments are sizes."""

_OPTIONS = {"dim": "axis", "p": "ord"}


def size_of(node: Node) -> Size:
    """The size that an argument such as n, 3 or m*n stands for."""
    factors = [part for part in nodes.walk(node) if part.op not in ("mul", "add")]
    for part in factors:
        if part.op == "symbol":
            raise ParseError(
                f"A size is needed, but {brief(part)} is a symbol. Drop its declaration: a size "
                "is already a number in a formula."
            )
        whole = part.op == "number" and part.detail.denominator == 1 and part.detail > 0
        if not (whole or part.op == "size") or node.length > 40:
            raise ParseError(
                f"A size is made of names and positive integers, as m*n is; not {brief(node)}."
            )
    if not node.args:
        return node.detail if node.op == "size" else checked_size(node.detail)
    left, right = map(size_of, node.args)
    return left + right if node.op == "add" else left * right


def integer(node: Value, what: str) -> int:
    value = node.value if isinstance(node, Node) else None
    if value is None or value.denominator != 1:
        raise ParseError(f"{what} must be a whole number.")
    return int(value)


def _axis(axis: Value) -> int | None:
    return None if axis == "None" else integer(axis, "An axis")


def refuse_matrix_norm(x: Node) -> NoReturn:
    shown = brief(x)
    raise ParseError(
        f"This norm of a matrix could be an operator norm (for 2, the spectral norm), which "
        f"is not supported, or one over all entries. Write norm({shown}) or ‖{shown}‖_F for "
        f"the Frobenius norm, or norm1({shown}) for the sum of absolute values."
    )


def refuse_kron_of_vector() -> NoReturn:
    raise ParseError(
        "In kron, NumPy takes a vector beside a matrix as a row, and a textbook as a column. "
        "Write np.kron(A, x[None, :]) or np.kron(A, x[:, None])."
    )


def refuse_vector_times_its_transpose() -> NoReturn:
    raise ParseError(
        "On 1-D arrays .T does nothing, so u @ v.T is a number in NumPy but a matrix on paper. "
        "Write outer(u, v) for the matrix, or u @ v for the number."
    )


def norm(x: Node, ord: Value = "None", axis: Value = "None") -> Node:
    along = _axis(axis)
    if isinstance(ord, str):
        if ord.lower() in ("none", "f", "fro", "frob"):
            return apply("norm", x, axis=along)
        digits = ord.removeprefix("l_").removeprefix("L_")
        ord = number(Fraction(digits)) if digits.replace(".", "", 1).isdecimal() else ord
    if x.ndim > 1 and along is None:
        refuse_matrix_norm(x)
    order = ord.value if isinstance(ord, Node) else None
    if not isinstance(ord, Node) or ord.ndim or (order is not None and order < 1):
        raise ParseError(
            "The norms are the 1-, 2- and Frobenius norms, and norm(x, p) for a finite scalar "
            "p ≥ 1; the infinity norm is not supported. Write a weighted norm as sqrt(x'*A*x)."
        )
    if order in (1, 2):
        return apply("norm" if order == 2 else "norm1", x, axis=along)
    return ops.power(apply("sum", ops.power(apply("abs", x), ord), axis=along), ops.div(ONE, ord))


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
    if len(shape := _shape(sizes)) > 2:
        raise ParseError("ones and zeros give a vector or a matrix, as in ones(n) or ones(m, n).")
    return nodes.ones(*shape)


def _ones_like(x: Node) -> Node:
    return ops.transpose(nodes.ones(*x.shape)) if x.row else nodes.ones(*x.shape)


def _size(x: Node, dimension: Node) -> Node:
    """MATLAB's, which counts from 1 and sees a vector as a matrix."""
    if (index := integer(dimension, "A dimension")) not in (1, 2):
        raise ParseError("size(X, 1) counts rows, and size(X, 2) columns.")
    return nodes.size_number(rows_and_columns(x)[index - 1] or 1)


def _length(x: Node) -> Node:
    """MATLAB's, which is the larger of a matrix's sizes."""
    if len(sizes := set(x.shape) - {1}) > 1:
        shown = brief(x)
        raise ParseError(
            f"MATLAB's length of a matrix is its larger size. Write size({shown}, 1) for the rows, "
            f"size({shown}, 2) for the columns, or numel({shown}) for all entries."
        )
    return nodes.size_number(size_product(*sizes))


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
        refuse_vector_times_its_transpose()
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


def _slogdet(x: Node) -> Node:
    raise ParseError("slogdet gives a pair. Write slogdet(A)[1] or logdet(A).")


def _from_table(function: Function) -> Callable[..., Node]:
    def reduce(x: Node, axis: Value = "None") -> Node:
        return apply(function.name, x, axis=_axis(axis))

    def plain(*operands: Node) -> Node:
        pairs = zip(operands, function.operands, strict=True)
        args = (nodes.size_number(size_of(x)) if kind == "size" else x for x, kind in pairs)
        return apply(function.name, *args)

    builder: Any = reduce if function.takes_axis else plain
    if not function.takes_axis:
        builder.__signature__ = function.signature
    return builder


_TABLE = {name: _from_table(f) for name, f in FUNCTIONS.items() if not f.is_internal}

ENTRYWISE: dict[str, Callable[..., Node]] = {
    **{name: call for name, call in _TABLE.items() if FUNCTIONS[name].family == "entrywise"},
    "add": ops.add,
    "subtract": ops.sub,
    "multiply": ops.mul,
    "divide": ops.div,
    "negative": ops.neg,
    "power": ops.power,
    "square": lambda x: ops.power(x, number(2)),
    "reciprocal": lambda x: ops.div(ONE, x),
    "log2": lambda x: ops.div(apply("log", x), apply("log", number(2))),
    "log10": lambda x: ops.div(apply("log", x), apply("log", number(10))),
    "logsigmoid": lambda x: apply("log", apply("sigmoid", x)),
    "clip": lambda x, low, high: apply("minimum", apply("maximum", x, low), high),
}
"""The functions of each entry, whose operands broadcast."""

CALLS: dict[str, Callable[..., Any]] = {
    **_TABLE,
    **ENTRYWISE,
    "norm": norm,
    "einsum": _einsum,
    "eye": _eye,
    "ones": _ones,
    "zeros": lambda *sizes: ops.mul(ZERO, _ones(*sizes)),
    "ones_like": _ones_like,
    "zeros_like": lambda x: ops.mul(ZERO, _ones_like(x)),
    "len": lambda x: _size(ops.column(x), ONE),
    "length": _length,
    "numel": lambda x: nodes.size_number(size_product(*x.shape)),
    "size": _size,
    "transpose": ops.transpose,
    "matrix_power": lambda x, n: ops.matrix_power(x, integer(n, "A matrix's exponent")),
    "dot": lambda a, b: dot(a, b) if a.ndim and b.ndim else ops.mul(a, b),
    "inner": _inner,
    "slogdet": _slogdet,
}
"""Every function that text may call by name."""

SYNONYMS = {
    "logsigmoid": "log_sigmoid log_expit",
    "eye": "identity",
    "power": "pow float_power",
    "multiply": "mul hadamard",
    "divide": "div true_divide",
    "subtract": "sub",
    "negative": "neg",
    "dot": "matmul mm mv",
    "inner": "vdot",
    "matrix_power": "mpower",
}
"""Other names of the calls above. A function of the table lists its own."""

_NOTATIONS: dict[str, Callable[..., Any]] = {
    "frac": lambda a, b: divide(a, b, stacked=True),
    "frobenius": _frobenius,
}


@cache
def _signature(name: str) -> inspect.Signature:
    return inspect.signature(CALLS.get(name) or _NOTATIONS[name])


def bind(
    name: str, args: list[Value], keywords: dict[str, Value]
) -> tuple[Callable[..., Node], list[Node]]:
    """Check a call's arguments. Return a function of its operands, and those operands."""
    signature = _signature(name)
    options = {_OPTIONS.get(option, option): value for option, value in keywords.items()}
    try:
        bound = signature.bind(*args, **options)
    except TypeError:
        raise ParseError(usage(name, signature)) from None
    for parameter, value in bound.arguments.items():
        wanted = str if parameter == "subscripts" else Node
        values = value if parameter == "operands" else [value]
        if parameter not in ("axis", "ord", "sizes") and not all(
            isinstance(v, wanted) for v in values
        ):
            raise ParseError(usage(name, signature))
    bound.apply_defaults()
    return partial(_with_operands, name, bound.args), [a for a in bound.args if isinstance(a, Node)]


def _with_operands(name: str, args: tuple[Value, ...], *operands: Node) -> Node:
    fresh = iter(operands)
    function = CALLS.get(name) or _NOTATIONS[name]
    return function(*(next(fresh) if isinstance(arg, Node) else arg for arg in args))


def usage(name: str, signature: inspect.Signature) -> str:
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
