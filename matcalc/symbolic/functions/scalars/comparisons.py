"""Comparisons, which are 1 where they hold and 0 elsewhere, and `where`."""

import operator
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp

from matcalc.symbolic.expression.nodes import ONE, ZERO, Node, symbols_in
from matcalc.symbolic.expression.operators import mul, sub
from matcalc.symbolic.expression.primitives import gate, subscripts_of
from matcalc.symbolic.expression.text import COMPARISONS
from matcalc.symbolic.functions.arrays.triangles import is_triangle_of_ones
from matcalc.symbolic.functions.scalars.piecewise import piecewise
from matcalc.symbolic.functions.table import apply, constant

_LONGEST_MASK = 100  # In nodes. Longer products are not examined, to bound the work.


def is_indicator(x: Node) -> bool:
    """Whether every entry is 0 or 1, whatever the symbols are."""
    if subscripts := subscripts_of(x):
        sums_nothing = {i for own in subscripts.inputs for i in own} <= {*subscripts.output}
        return sums_nothing and x.length <= _LONGEST_MASK and all(map(is_indicator, x.args))
    return x.op in (*COMPARISONS, "ones", "eye") or is_triangle_of_ones(x)


def _as_mask(y: Node) -> Node | None:
    """where(M, a, 0) = M .* a, for a fixed pattern M such as a triangle."""
    mask, value, otherwise = y.args
    is_fixed = is_indicator(mask) and otherwise == ZERO and not symbols_in(mask)
    return mul(mask, value) if is_fixed else None


def _d_where(y: Node, position: int, dx: Node) -> Node | None:
    condition = y.args[0]
    if not is_indicator(condition):
        condition = apply("not_equal", condition, ZERO)
    return gate(condition if position == 1 else sub(ONE, condition), dx) if position else None


piecewise(
    "where",
    "`where(condition, a, b)` is a where the condition holds and b elsewhere, entry by entry.",
    arity=3,
    evaluate=lambda condition, a, b: jnp.where(condition != 0, a, b),
    on_complex="holomorphic",
    differential=_d_where,
    definition=_as_mask,
    source={"": "{xp}.where({0}, {1}, {2})"},
    takes_condition=True,
)


def _comparison(name: str, opposite: str, test: Callable[[Any, Any], Any], latex: str) -> None:
    def as_opposite(y: Node) -> Node | None:
        """1 − (a < b) = (a ≥ b)."""
        left, right = y.args
        return apply(opposite, *right.args) if left == ONE and right.op == name else None

    piecewise(
        name,
        f"1 where a {COMPARISONS[name]} b and 0 elsewhere, entry by entry.",
        arity=2,
        evaluate=lambda a, b: test(a, b).astype(jnp.result_type(a, b, 1.0)),
        differential=constant,
        on_complex="real" if name in ("equal", "not_equal") else "refused",
        shown_as={"sub": as_opposite},
        latex=f"[{{0}} {latex} {{1}}]",
    )


_comparison("less", "greater_equal", operator.lt, r"\lt")
_comparison("less_equal", "greater", operator.le, r"\le")
_comparison("greater", "less_equal", operator.gt, r"\gt")
_comparison("greater_equal", "less", operator.ge, r"\ge")
_comparison("equal", "not_equal", operator.eq, "=")
_comparison("not_equal", "equal", operator.ne, r"\ne")
