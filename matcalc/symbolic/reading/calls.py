"""What a call means in every dialect: the table's functions, and those written with them."""

import inspect
from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import cache, partial
from typing import Any, NoReturn, TypeAlias, TypeVar

from matcalc.errors import ParseError, ShapeError
from matcalc.symbolic.expression import nodes, operators as ops
from matcalc.symbolic.expression.nodes import ONE, ZERO, Node, number
from matcalc.symbolic.expression.sizes import Size, is_at_most, size_product
from matcalc.symbolic.expression.text import brief
from matcalc.symbolic.functions import FUNCTIONS, Function, apply, inner, rows_and_columns
from matcalc.symbolic.functions.arrays.blocks import in_line, joined
from matcalc.symbolic.functions.arrays.triangles import triangle
from matcalc.symbolic.functions.complex_numbers import adjoint, conj, imag, real
from matcalc.symbolic.identifiers import checked_size
from matcalc.symbolic.reading.composites import (
    block_diagonal,
    cases,
    elu,
    leaky_relu,
    normal_density,
)
from matcalc.symbolic.reading.indexing import affine

Value: TypeAlias = Node | str | tuple[Node, ...]
Argument = TypeVar("Argument")

_MOST_AXES = 32  # As in NumPy 1.
_OPERAND_KINDS = dict.fromkeys(("eye", "ones", "zeros"), ("size",) * _MOST_AXES) | {
    name: function.operands for name, function in FUNCTIONS.items()
}
_SPECTRAL_NORMS = dict.fromkeys(("*", "⋆", "nuc", "tr"), "nuclear_norm") | {"op": "sigma_max"}
_KEYWORD_SYNONYMS = {"dim": "axis", "p": "ord", "diagonal": "k"}


def size_arguments(name: str, arguments: Sequence[Argument]) -> list[Argument]:
    """Those of a call's arguments that are sizes."""
    kinds = _OPERAND_KINDS.get(name, ())
    return [argument for argument, kind in zip(arguments, kinds, strict=False) if kind == "size"]


def size_of(node: Node) -> Size:
    """The size that an argument such as n, 3 or m*n-1 stands for."""
    if symbols := nodes.symbols_in(node):
        raise ParseError(
            f"A size is needed, but {symbols[0].name} is a symbol. Drop its declaration: a size "
            "is already a number in a formula."
        )
    found = affine(node)
    if found is None or found.steps or is_at_most(found.offset, 0):
        raise ParseError(
            f"A size is made of names and positive integers, as m*n is; not {brief(node)}."
        )
    return checked_size(found.offset) if isinstance(found.offset, int) else found.offset


def is_for_arrays(name: str) -> bool:
    """Whether the function expects an array, as tr and norm do."""
    return name in ("frobenius", "inner") or (name in FUNCTIONS and name not in ENTRYWISE)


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
        f"This norm of a matrix could be an operator norm or one over all entries. Write "
        f"sigma_max({shown}) for the spectral norm, norm({shown}) or ‖{shown}‖_F for the "
        f"Frobenius norm, or norm1({shown}) for the sum of absolute values."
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
    """A norm whose `ord` is a number, or a word or subscript such as fro, nuc, inf or l_1."""
    along = _axis(axis)
    if isinstance(ord, str):
        if ord.lower() in ("none", "f", "fro", "frob"):
            return apply("norm", x, axis=along)
        if ord in _SPECTRAL_NORMS and along is None:
            return apply(_SPECTRAL_NORMS[ord], x)
        if ord.lower() == "inf" and (x.ndim < 2 or along is not None):
            return apply("max", apply("abs", x), axis=along)
        digits = ord.removeprefix("l_").removeprefix("L_")
        ord = number(Fraction(digits)) if digits.replace(".", "", 1).isdecimal() else ord
    if x.ndim > 1 and along is None:
        refuse_matrix_norm(x)
    order = ord.value if isinstance(ord, Node) else None
    if isinstance(ord, Node) and ord.ndim:
        raise ShapeError(f"The p of a norm is a scalar, but {ops.describe(ord)}.")
    if not isinstance(ord, Node) or (order is not None and order < 1):
        raise ParseError(
            "The norms are the Frobenius norm, and norm(x, p) for a scalar p ≥ 1 or inf. Write a "
            "weighted norm as sqrt(x'*A*x)."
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
    return nodes.ones(*_shape(sizes))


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


def frobenius(a: Node, b: Node) -> Node:
    """The inner product <a, b>."""
    if a.is_complex or b.is_complex:
        raise ParseError(
            "Authors differ on which side of an inner product is conjugated. Write x^H*y."
        )
    if a.ndim != b.ndim:
        raise ShapeError(f"No inner product of these: {ops.describe(a)} and {ops.describe(b)}.")
    return inner(a, b)


def _inner(a: Node, b: Node) -> Node:
    if a.ndim > 1 or b.ndim > 1:
        raise ShapeError("For matrices, write sum(A .* B), or A*B' for NumPy's inner.")
    return inner(conj(a), b) if a.ndim == b.ndim else frobenius(a, b)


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


def _extreme(name: str) -> Callable[..., Node]:
    """max(x) is the largest entry, and max(a, b) the larger of two, entry by entry."""

    def extreme(x: Node, *operands: Node, axis: Value = "None") -> Node:
        if operands and axis == "None":
            return ops.chain(partial(apply, f"{name}imum"), x, *operands)
        return apply(name, x, *operands, axis=_axis(axis))

    return extreme


def _concatenate(*operands: Node, axis: Value = ZERO) -> Node:
    return _joined_along(operands, axis, max(1, *(block.ndim for block in operands)))


def _stack(*operands: Node, axis: Value = ZERO) -> Node:
    return _joined_along(operands, axis, operands[0].ndim + 1)


def _joined_along(blocks: Sequence[Node], axis: Value, ndim: int) -> Node:
    if not -ndim <= (along := integer(axis, "An axis")) < ndim:
        raise ShapeError(f"There is no axis {along}, since {ops.describe(blocks[0])}.")
    return joined(blocks, along % ndim, ndim)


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


_TABLE = {name: _from_table(f) for name, f in FUNCTIONS.items() if f.is_named}

ENTRYWISE: dict[str, Callable[..., Node]] = {
    **{name: call for name, call in _TABLE.items() if FUNCTIONS[name].family == "entrywise"},
    "conj": conj,
    "real": real,
    "imag": imag,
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
    "silu": lambda x: ops.mul(x, apply("sigmoid", x)),
    "elu": elu,
    "leaky_relu": leaky_relu,
    "logit": lambda p: ops.sub(apply("log", p), apply("log1p", ops.neg(p))),
    "rsqrt": lambda x: ops.div(ONE, apply("sqrt", x)),
    "trigamma": lambda x: apply("polygamma", ONE, x),
    "clip": lambda x, low, high: apply("minimum", apply("maximum", x, low), high),
}
"""The functions of each entry, whose operands broadcast."""

CALLS: dict[str, Callable[..., Any]] = {
    **_TABLE,
    **ENTRYWISE,
    "norm": norm,
    "max": _extreme("max"),
    "min": _extreme("min"),
    "tril": lambda x, k=ZERO: triangle("tril", x, integer(k, "A diagonal's number")),
    "triu": lambda x, k=ZERO: triangle("triu", x, integer(k, "A diagonal's number")),
    "concatenate": _concatenate,
    "stack": _stack,
    "vertcat": lambda *operands: in_line(0, *operands),
    "horzcat": lambda *operands: in_line(1, *operands),
    "blkdiag": block_diagonal,
    "factorial": lambda x: apply("tgamma", ops.add(x, ONE)),
    "cond": lambda x: ops.div(apply("sigma_max", x), apply("sigma_min", x)),
    "normal_density": normal_density,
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
    "ctranspose": adjoint,
    "matrix_power": lambda x, n: ops.matrix_power(x, integer(n, "A matrix's exponent")),
    "dot": lambda a, b: dot(a, b) if a.ndim and b.ndim else ops.mul(a, b),
    "inner": _inner,
    "slogdet": _slogdet,
    "cases": cases,
}
"""Every function that text may call by name."""

SYNONYMS = {
    "logsigmoid": "log_sigmoid log_expit",
    "silu": "swish",
    "blkdiag": "block_diag",
    "eigvals": "eig eigvalsh",
    "svals": "svd svdvals",
    "lambda_max": "lam_max",
    "lambda_min": "lam_min",
    "expm": "matrix_exp",
    "powm": "fractional_matrix_power",
    "leaky_relu": "leakyrelu",
    "eye": "identity",
    "power": "pow float_power",
    "multiply": "mul hadamard",
    "divide": "div true_divide",
    "subtract": "sub",
    "negative": "neg",
    "dot": "matmul mm mv bmm",
    "inner": "vdot",
    "matrix_power": "mpower",
}
"""Other names of the calls above. A function of the table lists its own."""

# The grammar writes \frac{a}{b} and <a, b> as calls, which text cannot make by name.
_CALLS_AND_NOTATIONS: dict[str, Callable[..., Any]] = {
    **CALLS,
    "frac": lambda a, b: divide(a, b, stacked=True),
    "frobenius": frobenius,
}


@cache
def _signature(name: str) -> inspect.Signature:
    return inspect.signature(_CALLS_AND_NOTATIONS[name])


def bind(
    name: str, args: list[Value], keywords: dict[str, Value]
) -> tuple[Callable[..., Node], list[Node]]:
    """Check a call's arguments, and return a function that builds it, with its operands.

    The two are kept apart so that size inference can retry the call on operands of other sizes.
    """
    signature = _signature(name)
    options = {_KEYWORD_SYNONYMS.get(option, option): value for option, value in keywords.items()}
    try:
        bound = signature.bind(*args, **options)
    except TypeError:
        raise ParseError(usage(name, signature)) from None
    for parameter, value in bound.arguments.items():
        if parameter in ("axis", "ord", "sizes"):  # The function checks these itself.
            continue
        wanted = str if parameter == "subscripts" else Node
        values = value if parameter == "operands" else [value]
        if not all(isinstance(each, wanted) for each in values):
            raise ParseError(usage(name, signature))
    bound.apply_defaults()
    return partial(_with_operands, name, bound), [a for a in bound.args if isinstance(a, Node)]


def _with_operands(name: str, bound: inspect.BoundArguments, *operands: Node) -> Node:
    fresh = iter(operands)
    args = (next(fresh) if isinstance(arg, Node) else arg for arg in bound.args)
    return _CALLS_AND_NOTATIONS[name](*args, **bound.kwargs)


def usage(name: str, signature: inspect.Signature) -> str:
    parameters = [
        parameter.name if parameter.default is parameter.empty else f"{parameter.name}=..."
        for parameter in signature.parameters.values()
    ]
    return f"These arguments do not suit {name}. Write {name}({', '.join(parameters)})."
