"""Running sums and `flip`, which are products with a fixed matrix of zeros and ones."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from matcalc.symbolic.expression.nodes import Node, eye, ones
from matcalc.symbolic.expression.operators import flipped, matmul, transpose
from matcalc.symbolic.expression.primitives import contract
from matcalc.symbolic.expression.sizes import Size
from matcalc.symbolic.functions.arrays.triangles import (
    is_triangle_of_ones,
    transposed_triangle,
    triangle,
)
from matcalc.symbolic.functions.table import along_one_axis, apply, define, multilinear


def _along_axis(name: str, transposed: str, matrix: Callable[[Size], Node], **fields: Any) -> None:
    """Define the product with `matrix(n)` along one axis. `transposed` names its transpose."""

    def definition(y: Node) -> Node | None:
        axis, labels = y.detail or 0, list(range(y.ndim))
        if y == (factor := matrix(y.shape[axis])):  # flip(eye(n)) is flip's own matrix.
            return None
        summed = [*labels[:axis], y.ndim, *labels[axis + 1 :]]
        return contract(labels, y.shape, (factor, (axis, y.ndim)), (y.args[0], summed), row=y.row)

    def from_product(y: Node) -> Node | None:
        """With M = matrix(n), M*X is the function down each column, and X*M' along each row."""
        left, right = y.args
        if is_triangle_of_ones(left) and is_triangle_of_ones(right):
            return None  # Leave M*M*x to become cumsum(cumsum(x)), not cumsum(M)*x.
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
            transposed_triangle(transpose(right)),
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
