"""Functions of each entry that have kinks or jumps."""

from typing import Any

import jax
import jax.numpy as jnp

from matcalc.symbolic.expression.nodes import IMAGINARY_UNIT, ONE, TWO, ZERO, Node
from matcalc.symbolic.expression.operators import add, div, mul, neg, power, sub
from matcalc.symbolic.expression.primitives import gate
from matcalc.symbolic.functions.complex_numbers import conj, imag, real_change, squared_modulus
from matcalc.symbolic.functions.scalars.stable_forms import difference
from matcalc.symbolic.functions.table import apply, constant, define


def piecewise(name: str, summary: str, arity: int = 1, **fields: Any) -> None:
    operands = ("vector(n)",) * arity
    define(
        name=name, summary=summary, family="entrywise", operands=operands, piecewise=True, **fields
    )


def _even_power(y: Node) -> Node | None:
    """|x|² = x², whose second derivative at zero is 2 and not 2 sign(0)²."""
    base, exponent = y.args
    is_even = exponent.value is not None and exponent.value % 2 == 0
    if base.op != "abs" or not is_even:
        return None
    (x,) = base.args
    return power(squared_modulus(x), div(exponent, TWO)) if x.is_complex else power(x, exponent)


def _d_sign(y: Node, position: int, dx: Node) -> Node | None:
    """d(z/|z|) = i (z/|z|) Im(dz/z). A real sign is constant between its jumps."""
    return mul(mul(IMAGINARY_UNIT, y), imag(div(dx, y.args[0]))) if y.is_complex else None


piecewise(
    "abs",
    "The absolute value of each entry.",
    evaluate=jnp.abs,
    on_complex="real",
    differential=lambda y, _, dx: real_change(y, mul(conj(apply("sign", y.args[0])), dx)),
    for_higher_orders=lambda y: None if y.args[0].is_complex else apply("_abs_from_right", *y.args),
    definition=lambda y: apply("sqrt", squared_modulus(*y.args)) if y.args[0].is_complex else None,
    kernel_rewrites={"pow": _even_power},
    source={"": "{xp}.abs({0})"},
    latex=r"\lvert {0}\rvert",
    spellings=("absolute", "fabs"),
)
piecewise(
    "_abs_from_right",
    "|x| with the slope 1 at zero. A smooth f(|x|) then has its true curvature there.",
    differential=lambda y, _, dx: mul(
        sub(mul(TWO, apply("greater_equal", y.args[0], ZERO)), ONE), dx
    ),
    source={"": "{xp}.abs({0})"},
)
piecewise(
    "sign",
    "The sign of each entry: −1, 0 or 1, and z/|z| for a complex one.",
    evaluate=jnp.sign,
    on_complex="other",
    differential=_d_sign,
    definition=lambda y: div(y.args[0], apply("abs", *y.args)) if y.is_complex else None,
    source={"": "{xp}.sign({0})", "torch": "torch.sgn({0})"},
    spellings=("sgn",),
)
piecewise(
    "heaviside",
    "The unit step of each entry: 0 below zero, 1 above, and 1/2 at zero.",
    evaluate=lambda x: (jnp.sign(x) + 1) / 2,
    differential=constant,
    source={"": "(({xp}.sign({0}) + 1) / 2)"},
)
piecewise(
    "relu",
    "max(x, 0), for each entry.",
    evaluate=jax.nn.relu,
    differential=lambda y, _, dx: gate(apply("greater", y.args[0], ZERO), dx),
    source={"numpy": "np.maximum({0}, 0)", "jax": "jax.nn.relu({0})", "torch": "torch.relu({0})"},
)


def _d_extremum(y: Node, position: int, dx: Node) -> Node:
    """The slope is 1 for the operand that is chosen, 0 for the other, and 1/2 for each at a tie."""
    own, other = y.args[position], y.args[1 - position]
    larger, smaller = (own, other) if y.op == "maximum" else (other, own)
    return gate(apply("_share", larger, smaller), dx)


piecewise(
    "_share",
    "heaviside(a − b), also where a and b are the same infinity.",
    arity=2,
    differential=constant,
    definition=lambda y: apply("heaviside", difference(*y.args)),
    computed_as=lambda y: add(apply("greater", *y.args), div(apply("equal", *y.args), TWO)),
)


def _as_relu(y: Node) -> Node | None:
    others = [operand for operand in y.args if operand != ZERO]
    if len(others) != 1:
        return None
    return apply("relu", others[0]) if y.op == "maximum" else neg(apply("relu", neg(others[0])))


for _name, _word in (("maximum", "larger"), ("minimum", "smaller")):
    piecewise(
        _name,
        f"The {_word} of two operands, entry by entry.",
        arity=2,
        evaluate=getattr(jnp, _name),
        differential=_d_extremum,
        definition=_as_relu,
        source={"": f"{{xp}}.{_name}({{0}}, {{1}})", "torch": f"torch.{_name}({{arrays}})"},
        latex=rf"\{_name[:3]}({{0}}, {{1}})",
    )
