"""The table of functions: one entry holds a function's shape, derivative, value and spellings."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp

from matcalc.errors import FormulaError, ShapeError
from matcalc.symbolic.expression.nodes import ONE, Node, number, ones
from matcalc.symbolic.expression.operators import (
    chain,
    column,
    describe,
    div,
    flipped,
    matmul,
    mul,
    neg,
    power,
    require_square,
    sub,
    transpose,
)
from matcalc.symbolic.expression.sizes import Shape, Size, size_product

Layout = tuple[Shape, bool]  # A shape, and whether it is a row.


@dataclass(frozen=True)
class Function:
    """What matcalc knows of one function.

    `layout(name, *args, axis)` gives the result's shape or refuses the operands.
    `differential(y, x, dx)` is the change in `y = f(x)`, or None where that is zero. For a
    function of several operands, `x` is the position of the one that changes.
    `evaluate` is the literal meaning in JAX, and `latex` a template over the operands.
    `source` spells the call for each array library that lacks a function of the same name.
    """

    summary: str
    layout: Callable[..., Layout]
    differential: Callable[[Node, Any, Node], Node | None]
    evaluate: Callable[..., Any]
    latex: str = ""
    source: dict[str, str] = field(default_factory=dict)
    arity: int = 1
    takes_axis: bool = False
    elementwise: bool = False


def apply(name: str, *args: Node, axis: int | None = None) -> Node:
    """Call the table's function `name`."""
    function = FUNCTIONS[name]
    if len(args) != function.arity:
        wanted = "1 argument" if function.arity == 1 else f"{function.arity} arguments"
        hint = " Write an axis as axis=0 or axis=1." if function.takes_axis else ""
        raise FormulaError(f"{name} takes {wanted}, not {len(args)}.{hint}")
    if axis is not None:
        axis = _checked_axis(name, args[0], axis)
    shape, row = function.layout(name, *args, axis)
    return Node(name, args, shape, row, axis)


def _checked_axis(name: str, x: Node, axis: int) -> int | None:
    if not FUNCTIONS[name].takes_axis:
        raise FormulaError(f"{name} takes no axis; sum, mean, softmax and logsumexp do.")
    if not isinstance(axis, int) or not -x.ndim <= axis < x.ndim or x.ndim > 2:
        raise ShapeError(f"{name} cannot run along axis {axis!r}: {describe(x)}.")
    return axis % 2 if x.ndim == 2 else None


# Shape rules ------------------------------------------------------------------------------


def _same(name: str, x: Node, axis: None) -> Layout:
    return x.shape, x.row


def _reduced(name: str, x: Node, axis: int | None) -> Layout:
    return (() if axis is None else (x.shape[1 - axis],)), False


def _scalar_of_square(name: str, x: Node, axis: None) -> Layout:
    if x.ndim:
        require_square(name, x)
    return (), False


def _square(name: str, x: Node, axis: None) -> Layout:
    _scalar_of_square(name, x, axis)
    return x.shape, False


def _solve_layout(name: str, matrix: Node, right: Node, axis: None) -> Layout:
    require_square(name, matrix)
    if not right.ndim:
        raise ShapeError(f"solve needs a vector or matrix on the right, but {describe(right)}.")
    matmul(matrix, right)
    return right.shape, False


def _diag_layout(name: str, x: Node, axis: None) -> Layout:
    if x.ndim == 1:
        return x.shape * 2, False
    require_square("diag needs a vector, or else it", x)
    return x.shape[:1], False


def _outer_layout(name: str, left: Node, right: Node, axis: None) -> Layout:
    for operand in (left, right):
        if operand.ndim != 1:
            raise ShapeError(f"outer needs two vectors, but {describe(operand)}.")
    return left.shape + right.shape, False


def rows_and_columns(x: Node) -> tuple[Size | None, Size | None]:
    """The sizes of an operand seen as a matrix, with None for an axis that it lacks."""
    if x.ndim > 2:
        raise ShapeError(f"A vector or matrix is needed, but {describe(x)}.")
    return (x.shape[0] if x.ndim and not x.row else None), (
        x.shape[-1] if x.ndim == 2 or x.row else None
    )


def _kron_layout(name: str, left: Node, right: Node, axis: None) -> Layout:
    axes = [
        [size for size in pair if size is not None]
        for pair in zip(rows_and_columns(left), rows_and_columns(right), strict=True)
    ]
    return tuple(size_product(*sizes) for sizes in axes if sizes), bool(axes[1] and not axes[0])


def _vec_layout(name: str, x: Node, axis: None) -> Layout:
    if x.ndim not in (1, 2):
        raise ShapeError(f"vec needs a vector or matrix, but {describe(x)}.")
    return (size_product(*x.shape),), False


def _size_of(name: str, node: Node) -> Size:
    if node.op == "size" or (node.op == "number" and node.detail.denominator == 1 and node.detail):
        return node.detail if node.op == "size" else int(node.detail)
    raise FormulaError(f"{name} needs a size's name or a positive integer, but {describe(node)}.")


def _unvec_layout(name: str, x: Node, rows: Node, columns: Node, axis: None) -> Layout:
    shape = (_size_of(name, rows), _size_of(name, columns))
    if x.shape != (entries := size_product(*shape),):
        sizes = (x.shape[0], entries) if x.ndim == 1 else None
        raise ShapeError(f"unvec needs a vector of {entries} entries, but {describe(x)}.", sizes)
    return shape, False


def _commutation_layout(name: str, rows: Node, columns: Node, axis: None) -> Layout:
    return (size_product(_size_of(name, rows), _size_of(name, columns)),) * 2, False


def _stacking_layout(name: str, rows: Node, columns: Node, axis: None) -> Layout:
    shape = (_size_of(name, rows), _size_of(name, columns))
    return (size_product(*shape), *shape), False


def _softmax_layout(name: str, x: Node, axis: int | None) -> Layout:
    if x.ndim != 1 and axis is None:
        hint = " Give axis=1 to normalise each row, or axis=0 for each column." * (x.ndim == 2)
        raise ShapeError(f"softmax needs a vector, but {describe(x)}.{hint}")
    return x.shape, x.row


# Differentials ----------------------------------------------------------------------------


def inner(left: Node, right: Node) -> Node:
    """The sum of the entries of `left .* right`, written as usual for their kind."""
    if left.ndim == 1:
        return matmul(flipped(column(left)), column(right))
    if left.ndim == 2:
        return apply("tr", matmul(flipped(left), right))
    return apply("sum", mul(left, right)) if left.ndim else mul(left, right)


def _linear(y: Node, x: Node, dx: Node) -> Node:
    return y.with_args((dx,))


def _multilinear(y: Node, position: int, dx: Node) -> Node:
    return y.with_args((*y.args[:position], dx, *y.args[position + 1 :]))


def _d_solve(y: Node, position: int, dx: Node) -> Node:
    return apply("solve", y.args[0], dx if position else neg(matmul(dx, y)))


def _d_logdet(y: Node, x: Node, dx: Node) -> Node:
    return apply("tr", matmul(apply("inv", x), dx))


def _d_logsumexp(y: Node, x: Node, dx: Node) -> Node:
    if y.detail is not None:
        return apply("sum", mul(apply("softmax", x, axis=y.detail), dx), axis=y.detail)
    return inner(apply("softmax", x) if x.ndim == 1 else apply("exp", sub(x, y)), dx)


def _d_softmax(y: Node, x: Node, dx: Node) -> Node:
    expected = _d_logsumexp(y, x, dx)
    if y.detail is not None:
        by_rows = y.detail == 1
        expected = matmul(expected, transpose(ones(x.shape[1]))) if by_rows else transpose(expected)
    return mul(y, sub(dx, expected))


def _kron(left: Any, right: Any, rows: tuple[bool, bool]) -> Any:
    matrices = [
        jnp.atleast_2d(operand) if operand.ndim != 1 or row else operand[:, None]
        for operand, row in zip((left, right), rows, strict=True)
    ]
    return jnp.kron(*matrices)


def _stacking(rows: int, columns: int) -> Any:
    return jnp.eye(rows * columns).reshape(-1, columns, rows).transpose(0, 2, 1)


def _elementwise(
    summary: str,
    slope: Callable[[Node, Node], Node] | None,
    evaluate: Callable[..., Any],
    latex: str,
    **source: str,
) -> Function:
    """An entry for a function applied to each entry, with derivative `slope(y, x)`."""

    def differential(y: Node, x: Node, dx: Node) -> Node | None:
        return None if slope is None else mul(slope(y, x), dx)

    return Function(summary, _same, differential, evaluate, latex, source, elementwise=True)


FUNCTIONS: dict[str, Function] = {
    "tr": Function(
        "The trace of a square matrix.",
        _scalar_of_square,
        _linear,
        lambda x: jnp.trace(jnp.atleast_2d(x)),
    ),
    "det": Function(
        "The determinant of a square matrix.",
        _scalar_of_square,
        lambda y, x, dx: mul(y, _d_logdet(y, x, dx)),
        lambda x: jnp.linalg.det(jnp.atleast_2d(x)),
        r"\det({0})",
    ),
    "logdet": Function(
        "The logarithm of the determinant's absolute value.",
        _scalar_of_square,
        _d_logdet,
        lambda x: jnp.linalg.slogdet(jnp.atleast_2d(x))[1],
        r"\log\lvert\det({0})\rvert",
    ),
    "inv": Function(
        "The inverse of a square matrix.",
        _square,
        lambda y, x, dx: neg(chain(matmul, y, dx, y)),
        lambda x: jnp.linalg.inv(x) if x.ndim else 1 / x,
    ),
    "solve": Function(
        "`solve(A, b)` is `inv(A) @ b`.", _solve_layout, _d_solve, jnp.linalg.solve, arity=2
    ),
    "diag": Function(
        "The diagonal matrix of a vector, or the diagonal of a square matrix.",
        _diag_layout,
        _linear,
        jnp.diag,
    ),
    "sum": Function(
        "The sum of all entries, or along `axis`.", _reduced, _linear, jnp.sum, takes_axis=True
    ),
    "mean": Function(
        "The mean of all entries, or along `axis`.", _reduced, _linear, jnp.mean, takes_axis=True
    ),
    "norm": Function(
        "The Euclidean norm of a vector, or the Frobenius norm of a matrix.",
        _reduced,
        lambda y, x, dx: div(inner(x, dx), y),
        lambda x: jnp.sqrt(jnp.sum(x**2)),
        r"\lVert {0}\rVert",
    ),
    "norm1": Function(
        "The sum of the absolute values of all entries.",
        _reduced,
        lambda y, x, dx: inner(apply("sign", x), dx),
        lambda x: jnp.sum(jnp.abs(x)),
        r"\lVert {0}\rVert_1",
    ),
    "outer": Function(
        "The outer product of two vectors.", _outer_layout, _multilinear, jnp.outer, arity=2
    ),
    "kron": Function("The Kronecker product.", _kron_layout, _multilinear, _kron, arity=2),
    "vec": Function(
        "The columns of a matrix, stacked into one vector.",
        _vec_layout,
        _linear,
        lambda x: x.T.reshape(-1),
    ),
    "unvec": Function(
        "`unvec(v, m, n)` is the m×n matrix whose `vec` is v.",
        _unvec_layout,
        _multilinear,
        lambda x, rows, columns: x.reshape(columns, rows).T,
        arity=3,
    ),
    "commutation": Function(
        "`commutation(m, n)` is the permutation that takes `vec(X)` to `vec(X')`, for X m×n.",
        _commutation_layout,
        lambda y, x, dx: None,
        lambda rows, columns: _stacking(rows, columns).reshape(rows * columns, -1).T,
        r"K_{{{0},{1}}}",
        arity=2,
    ),
    "stacking": Function(
        "`stacking(m, n)[p, i, j]` is 1 where `vec` puts entry (i, j) in place p, and else 0.",
        _stacking_layout,
        lambda y, x, dx: None,
        _stacking,
        arity=2,
    ),
    "softmax": Function(
        "The exponentials, scaled to sum to one. A matrix needs `axis`.",
        _softmax_layout,
        _d_softmax,
        jax.nn.softmax,
        source={
            "numpy": "softmax({0}{axis})",
            "jax": "jax.nn.softmax({0}{axis})",
            "torch": "torch.softmax({0}, {detail})",
        },
        takes_axis=True,
    ),
    "logsumexp": Function(
        "The logarithm of the sum of exponentials, of all entries or along `axis`.",
        _reduced,
        _d_logsumexp,
        jax.nn.logsumexp,
        source={
            "numpy": "np.logaddexp.reduce({0}, axis={detail})",
            "jax": "jax.nn.logsumexp({0}{axis})",
            "torch": "torch.logsumexp({0}, {all})",
        },
        takes_axis=True,
    ),
    "exp": _elementwise("The exponential of each entry.", lambda y, x: y, jnp.exp, r"\exp({0})"),
    "log": _elementwise(
        "The natural logarithm of each entry.", lambda y, x: div(ONE, x), jnp.log, r"\log({0})"
    ),
    "sqrt": _elementwise(
        "The square root of each entry.",
        lambda y, x: div(ONE, mul(number(2), y)),
        jnp.sqrt,
        r"\sqrt{{{0}}}",
    ),
    "abs": _elementwise(
        "The absolute value of each entry.",
        lambda y, x: apply("sign", x),
        jnp.abs,
        r"\lvert {0}\rvert",
    ),
    "sign": _elementwise("The sign of each entry: −1, 0 or 1.", None, jnp.sign, ""),
    "sin": _elementwise(
        "The sine of each entry.", lambda y, x: apply("cos", x), jnp.sin, r"\sin({0})"
    ),
    "cos": _elementwise(
        "The cosine of each entry.", lambda y, x: neg(apply("sin", x)), jnp.cos, r"\cos({0})"
    ),
    "tanh": _elementwise(
        "The hyperbolic tangent of each entry.",
        lambda y, x: sub(ONE, power(y, number(2))),
        jnp.tanh,
        r"\tanh({0})",
    ),
    "sigmoid": _elementwise(
        "1/(1 + exp(−x)), for each entry.",
        lambda y, x: mul(y, sub(ONE, y)),
        jax.nn.sigmoid,
        r"\sigma({0})",
        numpy="sigmoid({0})",
        jax="jax.nn.sigmoid({0})",
    ),
    "softplus": _elementwise(
        "log(1 + exp(x)), for each entry.",
        lambda y, x: apply("sigmoid", x),
        jax.nn.softplus,
        "",
        numpy="np.logaddexp(0, {0})",
        jax="jax.nn.softplus({0})",
        torch="-torch.nn.functional.logsigmoid(-{atom})",
    ),
    "relu": _elementwise(
        "max(x, 0), for each entry.",
        lambda y, x: apply("sign", y),
        jax.nn.relu,
        "",
        numpy="np.maximum({0}, 0)",
        jax="jax.nn.relu({0})",
    ),
}
