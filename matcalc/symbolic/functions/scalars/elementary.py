"""Smooth functions of each entry."""

from collections.abc import Callable
from fractions import Fraction
from typing import Any

import jax.numpy as jnp
import jax.scipy.special

from matcalc.symbolic.expression.nodes import ONE, PI, TWO, ZERO, Node, number
from matcalc.symbolic.expression.operators import add, div, filled, mul, neg, power, sub
from matcalc.symbolic.expression.primitives import gate
from matcalc.symbolic.functions.table import Rewrite, apply, define


def entrywise(name: str, summary: str, slope: Callable[[Node, Node], Node], **fields: Any) -> None:
    """Define a function of each entry, with the derivative `slope(y, x)` at y = f(x).

    Unless `fields` say otherwise, it has the same name in NumPy, JAX and PyTorch.
    """

    def differential(y: Node, position: int, dx: Node) -> Node:
        factor = slope(y, y.args[0])
        # dx/x is finite where 1/x, for a tiny x, is not.
        is_reciprocal = factor.op == "div" and factor.args[0] == ONE
        return div(dx, factor.args[1]) if is_reciprocal else mul(factor, dx)

    defaults = {"source": {"": f"{{xp}}.{name}({{0}})"}}
    define(
        name=name,
        summary=summary,
        family="entrywise",
        **(defaults | {"differential": differential} | fields),
    )


def special(name: str, operands: str = "{0}") -> dict[str, dict[str, str]]:
    """The fields for a function that all three libraries keep in a module called `special`."""
    modules = {"numpy": "scipy", "jax": "jax.scipy", "torch": "torch"}
    source = {
        library: f"{module}.special.{name}({operands})" for library, module in modules.items()
    }
    return {"source": source, "helpers": {"numpy": "import scipy.special"}}


def complement(name: str) -> Rewrite:
    """The rule 1 − f(z) = f(−z) of a symmetric distribution, which keeps its digits at large z."""

    def rule(y: Node) -> Node | None:
        is_complement = y.op == "sub" and y.args[0] == ONE and y.args[1].op == name
        return apply(name, neg(y.args[1].args[0])) if is_complement else None

    return rule


def _as_tangent(y: Node) -> Node | None:
    """sin(x)/cos(x) = tan(x), and likewise for tanh."""
    above, below = y.args
    name = {("sin", "cos"): "tan", ("sinh", "cosh"): "tanh"}.get((above.op, below.op))
    return apply(name, *above.args) if name and above.args == below.args else None


entrywise(
    "sqrt",
    "The square root of each entry.",
    lambda y, x: div(ONE, mul(TWO, y)),
    evaluate=jnp.sqrt,
    on_complex="holomorphic",
    safe_point=1,
    has_matrix_form=True,
    definition=lambda y: power(y.args[0], number(Fraction(1, 2))),
    latex=r"\sqrt{{{0}}}",
)
entrywise(
    "sin",
    "The sine of each entry.",
    lambda y, x: apply("cos", x),
    evaluate=jnp.sin,
    on_complex="holomorphic",
    latex=r"\sin({0})",
)
entrywise(
    "cos",
    "The cosine of each entry.",
    lambda y, x: neg(apply("sin", x)),
    evaluate=jnp.cos,
    on_complex="holomorphic",
    latex=r"\cos({0})",
)
entrywise(
    "tan",
    "The tangent of each entry.",
    lambda y, x: add(ONE, power(y, TWO)),
    evaluate=jnp.tan,
    on_complex="holomorphic",
    latex=r"\tan({0})",
)
entrywise(
    "sinh",
    "The hyperbolic sine of each entry.",
    lambda y, x: apply("cosh", x),
    evaluate=jnp.sinh,
    on_complex="holomorphic",
    safe_point=0,
    latex=r"\sinh({0})",
)
entrywise(
    "cosh",
    "The hyperbolic cosine of each entry.",
    lambda y, x: apply("sinh", x),
    evaluate=jnp.cosh,
    on_complex="holomorphic",
    safe_point=0,
    latex=r"\cosh({0})",
)
entrywise(
    "tanh",
    "The hyperbolic tangent of each entry.",
    lambda y, x: sub(ONE, power(y, TWO)),
    evaluate=jnp.tanh,
    on_complex="holomorphic",
    shown_as={"div": _as_tangent},
    latex=r"\tanh({0})",
)
entrywise(
    "erf",
    "The error function of each entry.",
    lambda y, x: mul(div(TWO, apply("sqrt", PI)), apply("exp", neg(power(x, TWO)))),
    evaluate=jax.scipy.special.erf,
    **special("erf"),
)


def _root_of_one_minus_square(x: Node) -> Node:
    return apply("sqrt", sub(ONE, power(x, TWO)))


def _inverse(of: str, slope: Callable[[Node], Node], safe_point: int | None = None) -> None:
    is_hyperbolic = of.endswith("h")
    entrywise(
        f"arc{of}",
        f"The inverse of `{of}`, for each entry.",
        lambda y, x: slope(x),
        evaluate=getattr(jnp, f"arc{of}"),
        safe_point=safe_point,
        latex="" if is_hyperbolic else rf"\arc{of}({{0}})",
        spellings=(f"a{of}", f"ar{of}") if is_hyperbolic else (f"a{of}",),
    )


_inverse("sin", lambda x: div(ONE, _root_of_one_minus_square(x)), 0)
_inverse("cos", lambda x: neg(div(ONE, _root_of_one_minus_square(x))), 0)
_inverse("tan", lambda x: div(ONE, add(ONE, power(x, TWO))))
_inverse("sinh", lambda x: div(ONE, apply("sqrt", add(ONE, power(x, TWO)))))
_inverse("cosh", lambda x: div(ONE, apply("sqrt", sub(power(x, TWO), ONE))), 2)
_inverse("tanh", lambda x: div(ONE, mul(sub(ONE, x), add(ONE, x))), 0)


def _d_arctan2(y: Node, position: int, dx: Node) -> Node:
    rise, run = y.args
    factor = neg(rise) if position else run
    return mul(div(factor, add(power(rise, TWO), power(run, TWO))), dx)


define(
    name="arctan2",
    summary="`arctan2(y, x)` is the angle of the point (x, y), entry by entry.",
    family="entrywise",
    operands=("vector(n)", "vector(n)"),
    evaluate=jnp.arctan2,
    differential=_d_arctan2,
    safe_point=1,
    source={"": "{xp}.arctan2({arrays})"},
    spellings=("atan2",),
)
entrywise(
    "erfc",
    "1 − erf(x) for each entry, accurate at large x.",
    lambda y, x: neg(mul(div(TWO, apply("sqrt", PI)), apply("exp", neg(power(x, TWO))))),
    evaluate=jax.scipy.special.erfc,
    **special("erfc"),
)


# At x = 0, the derivatives of x^p can be 0*inf: x^p*log(x) by p, and p*x^(p − 1) by x if p = 0.
# These entries replace x by 1 there, which gives the true derivative, 0.


def _is_zero(x: Node) -> Node:
    return apply("equal", x, ZERO)


def _one_for_zero(x: Node) -> Node:
    return add(x, _is_zero(x))


define(
    name="_log_of_base",
    summary="log(x), but 0 at zero, where x^p does not change with p.",
    family="entrywise",
    operands=("vector(n)",),
    differential=lambda y, _, dx: gate(
        apply("not_equal", *y.args, ZERO), div(dx, _one_for_zero(*y.args))
    ),
    definition=lambda y: apply("log", *y.args),
    computed_as=lambda y: apply("log", _one_for_zero(*y.args)),
)
define(
    name="_base_of_slope",
    summary="x, but 1 where x and p are both zero, since x^0 does not change with x.",
    family="entrywise",
    operands=("vector(n)", "vector(n)"),
    differential=lambda y, position, dx: None if position else dx,
    definition=lambda y: filled(y.args[0], y),
    computed_as=lambda y: add(y.args[0], mul(*map(_is_zero, y.args))),
)
