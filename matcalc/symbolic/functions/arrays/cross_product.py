"""The cross product of vectors with three entries."""

from typing import Any

import jax.numpy as jnp
import numpy as np

from matcalc.errors import ShapeError
from matcalc.symbolic.expression.nodes import Node
from matcalc.symbolic.expression.operators import column, describe, matmul, neg, transpose
from matcalc.symbolic.expression.primitives import contract
from matcalc.symbolic.expression.text import POWER, SUM, Printed, within
from matcalc.symbolic.functions.arrays.contractions import product
from matcalc.symbolic.functions.table import Layout, apply, constant, define

_EPSILON = Node("levi_civita", shape=(3, 3, 3))
_SIGNS = np.cross(np.eye(3)[:, None], np.eye(3))  # εᵢⱼₖ = (eᵢ × eⱼ)ₖ


def _require_three(name: str, *operands: Node) -> None:
    for x in operands:
        if x.shape != (3,):
            sizes = (x.shape[0], 3) if x.ndim == 1 else None
            raise ShapeError(f"{name} needs vectors of 3 entries, but {describe(x)}.", sizes)


def _cross_layout(name: str, left: Node, right: Node, axis: None) -> Layout:
    _require_three(name, left, right)
    return (3,), left.row and right.row


def _skew_layout(name: str, x: Node, axis: None) -> Layout:
    _require_three(name, x)
    return (3, 3), False


def _d_cross(y: Node, position: int, dx: Node) -> Node:
    """d(a × b) = a × db − b × da."""
    change = matmul(apply("skew", y.args[1 - position]), column(dx))
    change = change if position else neg(change)
    return transpose(change) if y.row else change


def _by_epsilon(y: Node) -> Node:
    """skew(a)ᵢₖ = Σⱼ εᵢⱼₖ aⱼ."""
    return contract((0, 1), y.shape, (_EPSILON, (0, 2, 1)), (y.args[0], (2,)))


def _as_cross(y: Node) -> Node | None:
    match y.args:
        case (Node("skew", [left]), right) if right.ndim == 1:
            return apply("cross", column(left), right)
        case (Node("transpose", [Node("skew", [right])]), left) if left.ndim == 1:
            return apply("cross", left, column(right))
    return None


def _skew(x: Any) -> Any:
    return jnp.cross(jnp.eye(3, dtype=x.dtype), x)


def _latex(y: Node, args: list[Printed]) -> Printed:
    return Printed(r" \times ".join(within(arg, POWER) for arg in args), SUM)


define(
    name="cross",
    summary="The cross product of two vectors with three entries.",
    operands=("vector(3)", "vector(3)"),
    layout=_cross_layout,
    over_batch=lambda y, a, b: product("ni", a.shape, (_EPSILON, "ijk"), (a, "nj"), (b, "nk")),
    evaluate=jnp.cross,
    on_complex="holomorphic",
    differential=_d_cross,
    shown_as={"matmul": _as_cross},
    source={"": "{xp}.linalg.cross({0}, {1})"},
    latex=_latex,
)
define(
    name="skew",
    summary="The matrix for which `skew(a) @ b` is `cross(a, b)`.",
    operands=("vector(3)",),
    layout=_skew_layout,
    over_batch=lambda y, x: product("nik", (*x.shape, 3), (_EPSILON, "ijk"), (x, "nj")),
    evaluate=_skew,
    on_complex="holomorphic",
    differential=lambda y, _, dx: _by_epsilon(y.with_args((dx,))),
    computed_as=_by_epsilon,
    latex=r"[{0}]_\times",
)
define(
    name="levi_civita",
    summary="`levi_civita()[i, j, k]` is the sign of the permutation i, j, k, and else 0.",
    operands=(),
    layout=lambda name, axis: ((3, 3, 3), False),
    evaluate=lambda: jnp.asarray(_SIGNS),
    differential=constant,
    source={"": f"{{xp}}.asarray({_SIGNS.astype(int).tolist()}{{like}})"},
    latex=r"\varepsilon",
)
