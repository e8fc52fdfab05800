"""The Euclidean and Frobenius norms, and the sum of absolute values."""

import jax.numpy as jnp

from matcalc.symbolic.expression.nodes import TWO, Node, number
from matcalc.symbolic.expression.operators import column, div, flipped, power
from matcalc.symbolic.functions.arrays.reductions import inner_along, reduced
from matcalc.symbolic.functions.complex_numbers import conj, real_change, squared_modulus
from matcalc.symbolic.functions.table import apply, define


def _squared(root: Node) -> Node | None:
    """The square of a norm, or of the root of a sum of squares, without the root."""
    if root.op == "norm":
        return apply("sum", squared_modulus(root.args[0]), axis=root.detail)
    if root.is_complex:
        return None
    match root:
        case Node("sqrt", [Node("sum", [Node("pow", [_, exponent])]) as total]) if exponent == TWO:
            return total
        case Node("sqrt", [Node("matmul", [left, right], ()) as total]):
            return total if flipped(left) == column(right) else None
    return None


def _as_norm(y: Node) -> Node | None:
    """sqrt(sum(x.^2)) = norm(x)."""
    total = _squared(y)
    if total is None or total.op != "sum":
        return None
    return apply("norm", total.args[0].args[0], axis=total.detail)


def _as_one_power(y: Node) -> Node | None:
    """(‖x‖²)ᵖ = ‖x‖²ᵖ."""
    match y.args:
        case (Node("pow", [Node("norm") as norm, two]), exponent) if two == TWO and exponent.value:
            return power(norm, number(2 * exponent.value))
    return None


def _power_of_norm(y: Node) -> Node | None:
    """‖x‖ᵖ = (Σ x²)^(p/2). For p ≥ 2 its gradient at zero is then zero, and not 0/0."""
    base, exponent = y.args[0], y.args[1].value
    if exponent is None or exponent < 2 or (square := _squared(base)) is None:
        return None
    return square if exponent == 2 else power(square, number(exponent / 2))


define(
    name="norm",
    summary="The Euclidean norm of a vector or along `axis`, or the Frobenius norm of a matrix.",
    family="reduction",
    operands=("matrix(m,n)",),
    layout=reduced,
    works_in_stages=True,
    evaluate=lambda x, axis=None: jnp.sqrt(jnp.sum(jnp.real(x * jnp.conj(x)), axis)),
    on_complex="real",
    differential=lambda y, _, dx: div(
        real_change(y, inner_along(conj(y.args[0]), dx, y.detail)), y
    ),
    definition=lambda y: apply("sqrt", apply("sum", squared_modulus(y.args[0]), axis=y.detail)),
    kernel_rewrites={
        "pow": _power_of_norm,
        "mul": lambda y: _squared(y.args[0]) if y.args[0] == y.args[1] else None,
    },
    shown_as={"sqrt": _as_norm, "pow": _as_one_power},
    safe_point=1,
    runs_down_columns=False,
    latex=r"\lVert {0}\rVert",
    differs_in={"matlab": "It is the spectral norm there. Write sigma_max(A), or norm(A, 'fro')."},
)


def _norm1_definition(y: Node) -> Node:
    return apply("sum", apply("abs", y.args[0]), axis=y.detail)


define(
    name="norm1",
    summary="The sum of the absolute values of all entries, or along `axis`.",
    family="reduction",
    operands=("matrix(m,n)",),
    layout=reduced,
    works_in_stages=True,
    evaluate=lambda x, axis=None: jnp.sum(jnp.abs(x), axis),
    on_complex="real",
    differential=lambda y, _, dx: real_change(
        y, inner_along(conj(apply("sign", *y.args)), dx, y.detail)
    ),
    piecewise=True,
    for_higher_orders=_norm1_definition,
    definition=_norm1_definition,
    runs_down_columns=False,
    latex=r"\lVert {0}\rVert_1",
)
