"""The lower and upper triangles of a matrix."""

from collections.abc import Callable

import jax.numpy as jnp

from matcalc.errors import ShapeError
from matcalc.symbolic.expression.nodes import Node, ones
from matcalc.symbolic.expression.operators import describe, mul, transpose
from matcalc.symbolic.expression.primitives import gate
from matcalc.symbolic.expression.text import Printed
from matcalc.symbolic.functions.table import Layout, define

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
    """Ones where y keeps an entry. It is written with `tril`, so the simplifier sees one form."""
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


def transposed_triangle(y: Node) -> Node | None:
    """tril(ones(n,n))' = triu(ones(n,n)), and the reverse."""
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
        shown_as={"mul": _masked, "transpose": transposed_triangle},
        source={"": f"{{xp}}.{_name}({{0}}, {{detail_or_0}})"},
        text=_written("%s(%s)"),
        latex=_written(r"\operatorname{%s}\left(%s\right)"),
    )
