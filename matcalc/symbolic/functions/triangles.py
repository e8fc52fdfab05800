"""Triangles of a matrix, and running sums, which are products with a triangle of ones."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from matcalc.errors import ShapeError
from matcalc.symbolic.expression.nodes import Node, eye, ones
from matcalc.symbolic.expression.operators import describe, flipped, matmul, mul, transpose
from matcalc.symbolic.expression.primitives import contract, gate
from matcalc.symbolic.expression.sizes import Size
from matcalc.symbolic.expression.text import Printed
from matcalc.symbolic.functions.table import Layout, along_one_axis, apply, define, multilinear

_MIRROR = {"tril": "triu", "triu": "tril"}


def triangle(name: str, x: Node, diagonal: int = 0) -> Node:
    """`tril` or `triu`, from the diagonal that lies `diagonal` places above the main one."""
    return Node(name, (x,), *_matrix_layout(name, x, None), diagonal or None)


def is_triangle_of_ones(x: Node) -> bool:
    return x.op in _MIRROR and x.args[0].op == "ones"


def _matrix_layout(name: str, x: Node, axis: None) -> Layout:
    if x.ndim != 2:
        raise ShapeError(f"{name} needs a matrix, but {describe(x)}.")
    return x.shape, False


def _mirrored(y: Node) -> Node:
    """The transpose of a triangle of ones."""
    return triangle(_MIRROR[y.op], ones(*y.shape[::-1]), -(y.detail or 0))


def _mask(y: Node) -> Node:
    mask = y.with_args((ones(*y.shape),))
    return mask if y.op == "tril" else transpose(_mirrored(mask))


def _by_mask(y: Node) -> Node | None:
    if is_triangle_of_ones(y):
        return None if y.op == "tril" else _mask(y)
    return mul(_mask(y), y.args[0])


def _masked(y: Node) -> Node | None:
    """tril(ones(n,n)) .* A = tril(A)."""
    for mask, other in (y.args, y.args[::-1]):
        if is_triangle_of_ones(mask) and other.ndim == 2:
            return mask.with_args((other,))
    return None


def _turned(y: Node) -> Node | None:
    return _mirrored(y.args[0]) if is_triangle_of_ones(y.args[0]) else None


def _written(template: str) -> Callable[[Node, list[Printed]], Printed]:
    def write(y: Node, args: list[Printed]) -> Printed:
        return Printed(template % (y.op, args[0].text + (f", {y.detail}" if y.detail else "")))

    return write


for _name, _side, _other in (("tril", "lower", "above"), ("triu", "upper", "below")):
    define(
        name=_name,
        summary=f"The {_side} triangle of a matrix, with zeros {_other} the diagonal.",
        operands=("matrix(m,n)",),
        layout=_matrix_layout,
        evaluate=getattr(jnp, _name),
        differential=lambda y, _, dx: gate(_mask(y), dx),
        on_complex="holomorphic",
        definition=_by_mask,
        shown_as={"mul": _masked, "transpose": _turned},
        source={"": f"{{xp}}.{_name}({{0}}, {{detail_or_0}})"},
        text=_written("%s(%s)"),
        latex=_written(r"\operatorname{%s}\left(%s\right)"),
    )


def _along_axis(name: str, transposed: str, matrix: Callable[[Size], Node], **fields: Any) -> None:
    """Define the product with `matrix(n)` along one axis. `transposed` names its transpose."""

    def definition(y: Node) -> Node | None:
        axis, labels = y.detail or 0, list(range(y.ndim))
        if y == (factor := matrix(y.shape[axis])):
            return None
        own = [*labels[:axis], y.ndim, *labels[axis + 1 :]]
        return contract(labels, y.shape, (factor, (axis, y.ndim)), (y.args[0], own), row=y.row)

    def from_product(y: Node) -> Node | None:
        left, right = y.args
        if is_triangle_of_ones(left) and is_triangle_of_ones(right):
            return None  # They are better applied one at a time, to what follows them.
        if (
            left.op == "matmul"
            and left.args[1].ndim == 2
            and left.args[1] == matrix(right.shape[0])
            and not right.row
        ):
            return matmul(left.args[0], apply(name, right, axis=0))
        if left.ndim == 2 and left == matrix(left.shape[0]):
            return apply(name, right, axis=0)
        if right.ndim == 2 and matrix(right.shape[0]) in (
            flipped(right),
            _turned(transpose(right)),
        ):
            return apply(name, left, axis=-1)
        return None

    define(
        name=name,
        family="along_axis",
        layout=along_one_axis,
        differential=multilinear,
        carry=lambda y, x, forwards: apply(name if forwards else transposed, x, axis=y.detail or 0),
        definition=definition,
        kernel_rewrites={"matmul": from_product},
        shown_as={"matmul": from_product},
        **fields,
    )


_along_axis(
    "cumsum",
    "reverse_cumsum",
    lambda n: triangle("tril", ones(n, n)),
    summary="The running sum, from the first entry to each. A matrix needs `axis`.",
    evaluate=lambda x, axis=0: jnp.cumsum(x, axis),
    source={"": "{xp}.cumsum({0}, {axes})"},
)
_along_axis(
    "reverse_cumsum",
    "cumsum",
    lambda n: triangle("triu", ones(n, n)),
    summary="The running sum, from each entry to the last. A matrix needs `axis`.",
    evaluate=lambda x, axis=0: jax.lax.cumsum(x, axis, reverse=True),
    source={"": "_reverse_cumsum({0}, {axes})", "jax": "jax.lax.cumsum({0}, {axes}, reverse=True)"},
    helpers={
        "": """
def _reverse_cumsum(x, axis):
    return {xp}.flip({xp}.cumsum({xp}.flip(x, (axis,)), axis), (axis,))""",
        "jax": "",
    },
)
_along_axis(
    "flip",
    "flip",
    lambda n: apply("flip", eye(n), axis=0),
    summary="The entries in reverse order. A matrix needs `axis`.",
    evaluate=lambda x, axis=0: jnp.flip(x, axis),
    source={"": "{xp}.flip({0}, ({axes},))"},
)
