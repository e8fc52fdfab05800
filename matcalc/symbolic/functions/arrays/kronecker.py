"""Kronecker products, and `vec` with its relatives."""

from typing import Any

import jax.numpy as jnp

from matcalc.errors import FormulaError, ShapeError
from matcalc.symbolic.expression.nodes import Node, eye, size_number
from matcalc.symbolic.expression.operators import chain, column, describe, matmul, transpose
from matcalc.symbolic.expression.primitives import contract, merge_axes, split_axis
from matcalc.symbolic.expression.sizes import Size, size_product
from matcalc.symbolic.functions.arrays.linear import rows_and_columns
from matcalc.symbolic.functions.table import Layout, apply, constant, define, multilinear


def _kron_layout(name: str, left: Node, right: Node, axis: None) -> Layout:
    pairs = zip(rows_and_columns(left), rows_and_columns(right), strict=True)
    rows, columns = ([size for size in pair if size is not None] for pair in pairs)
    shape = tuple(size_product(*sizes) for sizes in (rows, columns) if sizes)
    return shape, bool(columns) and not rows


def _kron_definition(y: Node) -> Node:
    """Multiply all pairs of entries, then merge the two row axes and the two column axes."""
    # Labels 0 and 1 are the operands' rows, and 2 and 3 their columns.
    sizes = {
        2 * side + position: size
        for position, operand in enumerate(y.args)
        for side, size in enumerate(rows_and_columns(operand))
        if size is not None
    }
    labels = sorted(sizes)
    operands = [(x, [i for i in labels if i % 2 == k]) for k, x in enumerate(y.args)]
    product = contract(labels, tuple(sizes[label] for label in labels), *operands)
    for first in (2, 0):
        if first in sizes and first + 1 in sizes:
            product = merge_axes(product, labels.index(first))
    return transpose(product) if y.row else product


def _kron_times_vector(y: Node) -> Node | None:
    """kron(A, B)*vec(X) = vec(B*X*A'), which never forms the Kronecker product."""
    product, vector = y.args
    if product.op != "kron" or [x.ndim for x in (*product.args, vector)] != [2, 2, 1]:
        return None
    left, right = product.args
    matrix = apply("unvec", vector, size_number(right.shape[1]), size_number(left.shape[1]))
    return apply("vec", chain(matmul, right, matrix, transpose(left)))


define(
    name="kron",
    summary="The Kronecker product.",
    family="reshaping",
    operands=("matrix(m,n)", "matrix(n,m)"),
    layout=_kron_layout,
    evaluate=jnp.kron,
    differential=multilinear,
    definition=_kron_definition,
    kernel_rewrites={"matmul": _kron_times_vector},
)


def _vec_layout(name: str, x: Node, axis: None) -> Layout:
    if x.ndim not in (1, 2):
        raise ShapeError(f"vec needs a vector or matrix, but {describe(x)}.")
    return (size_product(*x.shape),), False


def _vec_definition(y: Node) -> Node:
    (x,) = y.args
    return merge_axes(transpose(x), 0) if x.ndim == 2 else column(x)


define(
    name="vec",
    summary="The columns of a matrix, stacked into one vector.",
    family="reshaping",
    operands=("matrix(m,n)",),
    layout=_vec_layout,
    evaluate=lambda x: x.T.reshape(-1),
    differential=multilinear,
    definition=_vec_definition,
)


def _sizes(name: str, *operands: Node) -> list[Size]:
    for x in operands:
        if x.op != "size" and not (x.value and x.value.denominator == 1 and x.value > 0):
            raise FormulaError(f"{name} needs a size's name or a positive integer: {describe(x)}.")
    return [int(x.value) if x.value else x.detail for x in operands]


def _unvec_layout(name: str, x: Node, rows: Node, columns: Node, axis: None) -> Layout:
    shape = tuple(_sizes(name, rows, columns))
    if x.shape != (entries := size_product(*shape),):
        sizes = (x.shape[0], entries) if x.ndim == 1 else None
        raise ShapeError(f"unvec needs a vector of {entries} entries, but {describe(x)}.", sizes)
    return shape, False


define(
    name="unvec",
    summary="`unvec(v, m, n)` is the m×n matrix whose `vec` is v.",
    family="reshaping",
    operands=("vector(m*n)", "size", "size"),
    layout=_unvec_layout,
    evaluate=lambda x, rows, columns: x.reshape(columns, rows).T,
    differential=multilinear,
    definition=lambda y: transpose(split_axis(y.args[0], 0, *y.shape[::-1])),
)


def _stacking(rows: int, columns: int) -> Any:
    return jnp.eye(rows * columns).reshape(-1, columns, rows).transpose(0, 2, 1)


def _stacking_layout(name: str, rows: Node, columns: Node, axis: None) -> Layout:
    shape = _sizes(name, rows, columns)
    return (size_product(*shape), *shape), False


def _stacking_definition(y: Node) -> Node:
    entries, rows, columns = y.shape
    return contract((0, 2, 1), y.shape, (split_axis(eye(entries), 1, columns, rows), (0, 1, 2)))


define(
    name="stacking",
    summary="`stacking(m, n)[p, i, j]` is 1 where `vec` puts entry (i, j) in place p, and else 0.",
    operands=("size", "size"),
    layout=_stacking_layout,
    evaluate=_stacking,
    differential=constant,
    definition=_stacking_definition,
)

define(
    name="commutation",
    summary="`commutation(m, n)` is the permutation that takes `vec(X)` to `vec(X')`, for X m×n.",
    operands=("size", "size"),
    layout=lambda name, m, n, axis: ((size_product(*_sizes(name, m, n)),) * 2, False),
    evaluate=lambda rows, columns: _stacking(rows, columns).reshape(rows * columns, -1).T,
    differential=constant,
    definition=lambda y: transpose(merge_axes(apply("stacking", *y.args), 1)),
    latex=r"K_{{{0},{1}}}",
)
