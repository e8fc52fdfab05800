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


entrywise(
    "sqrt",
    "The square root of each entry.",
    lambda y, x: div(ONE, mul(TWO, y)),
    evaluate=jnp.sqrt,
    has_matrix_form=True,
    definition=lambda y: power(y.args[0], number(Fraction(1, 2))),
    latex=r"\sqrt{{{0}}}",
)
entrywise(
    "sin",
    "The sine of each entry.",
    lambda y, x: apply("cos", x),
    evaluate=jnp.sin,
    latex=r"\sin({0})",
)
entrywise(
    "cos",
    "The cosine of each entry.",
    lambda y, x: neg(apply("sin", x)),
    evaluate=jnp.cos,
    latex=r"\cos({0})",
)
entrywise(
    "tan",
    "The tangent of each entry.",
    lambda y, x: add(ONE, power(y, TWO)),
    evaluate=jnp.tan,
    latex=r"\tan({0})",
)
entrywise(
    "sinh",
    "The hyperbolic sine of each entry.",
    lambda y, x: apply("cosh", x),
    evaluate=jnp.sinh,
    latex=r"\sinh({0})",
)
entrywise(
    "cosh",
    "The hyperbolic cosine of each entry.",
    lambda y, x: apply("sinh", x),
    evaluate=jnp.cosh,
    latex=r"\cosh({0})",
)
entrywise(
    "tanh",
    "The hyperbolic tangent of each entry.",
    lambda y, x: sub(ONE, power(y, TWO)),
    evaluate=jnp.tanh,
    latex=r"\tanh({0})",
)
entrywise(
    "erf",
    "The error function of each entry.",
    lambda y, x: mul(div(TWO, apply("sqrt", PI)), apply("exp", neg(power(x, TWO)))),
    evaluate=jax.scipy.special.erf,
    **special("erf"),
)


# The two slopes of x^p, which are y*log(x) and p*x^(p − 1), need care where x is zero.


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
