"""Sums, products, extremes and norms, of all entries or along an axis."""

import jax.numpy as jnp

from matcalc.symbolic.expression.nodes import TWO, Node, number, size_number
from matcalc.symbolic.expression.operators import add, column, div, flipped, mul, power, spread
from matcalc.symbolic.expression.primitives import contract, gate
from matcalc.symbolic.expression.sizes import size_product
from matcalc.symbolic.functions.complex_numbers import conj, real_change, squared_modulus
from matcalc.symbolic.functions.linear import inner
from matcalc.symbolic.functions.products import moved
from matcalc.symbolic.functions.table import FUNCTIONS, Layout, apply, define, multilinear


def reduced(name: str, x: Node, axis: int | None) -> Layout:
    """The layout of a function that takes away one axis, or all."""
    return (() if axis is None else x.shape[:axis] + x.shape[axis + 1 :]), False


def inner_along(left: Node, right: Node, axis: int | None) -> Node:
    """The inner product of two arrays, or of their slices along `axis`."""
    return inner(left, right) if axis is None else apply("sum", mul(left, right), axis=axis)


def _sum_definition(y: Node) -> Node:
    (x,) = y.args
    kept = [axis for axis in range(x.ndim) if y.detail not in (None, axis)]
    return contract(kept, y.shape, (x, range(x.ndim)))


define(
    name="sum",
    summary="The sum of all entries, or along `axis`.",
    family="reduction",
    operands=("matrix(m,n)",),
    layout=reduced,
    works_in_stages=True,
    evaluate=jnp.sum,
    differential=multilinear,
    definition=_sum_definition,
)


def _mean_definition(y: Node) -> Node:
    (x,) = y.args
    count = size_product(*x.shape) if y.detail is None else x.shape[y.detail]
    return div(apply("sum", x, axis=y.detail), size_number(count))


define(
    name="mean",
    summary="The mean of all entries, or along `axis`.",
    family="reduction",
    operands=("matrix(m,n)",),
    layout=reduced,
    works_in_stages=True,
    evaluate=jnp.mean,
    differential=multilinear,
    definition=_mean_definition,
    spellings=("average", "avg"),
)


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
    total = _squared(y)
    return (
        apply("norm", total.args[0].args[0], axis=total.detail)
        if total and total.op == "sum"
        else None
    )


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


def _d_extreme(y: Node, position: int, dx: Node) -> Node:
    """The extreme entry passes on its change. As in JAX, entries that tie share alike."""
    (x,), axis = y.args, y.detail
    chosen = apply("equal", x, spread(y, x.shape, axis))
    return div(apply("sum", gate(chosen, dx), axis=axis), apply("sum", chosen, axis=axis))


for _name, _word in (("max", "largest"), ("min", "smallest")):
    define(
        name=_name,
        summary=f"The {_word} of all entries, or along `axis`.",
        family="reduction",
        operands=("matrix(m,n)",),
        layout=reduced,
        works_in_stages=True,
        of_scalar=lambda x: x,
        evaluate=getattr(jnp, _name),
        differential=_d_extreme,
        piecewise=True,
        source={"": f"{{xp}}.a{_name}({{0}}, {{axes}})"},
        latex=rf"\{_name}({{0}})",
        spellings=(f"a{_name}",),
    )


def omitted_products(x: Node, order: int) -> Node:
    """The derivative of the product along the last axis. It never divides by an entry."""
    return Node("_omitted_products", (x,), x.shape + x.shape[-1:] * (order - 1), detail=order)


def _d_omitted_products(y: Node, position: int, dx: Node) -> Node:
    higher, labels = omitted_products(y.args[0], y.detail + 1), list(range(y.ndim + 1))
    return contract(labels[:-1], y.shape, (higher, labels), (dx, [*range(dx.ndim - 1), y.ndim]))


def _by_dividing(y: Node) -> Node:
    assert y.detail == 1, "a printed form is differentiated one order at a time"
    (x,) = y.args
    total = apply("prod", x, axis=-1)
    return div(spread(total, x.shape, total.detail), x)


def _d_prod(y: Node, position: int, dx: Node) -> Node:
    (x,), last = y.args, dx.ndim - 1
    if y.detail is None and last:
        rows = apply("prod", x, axis=last)
        return _d_prod(apply("prod", rows), 0, _d_prod(rows, 0, dx))
    x, dx = (moved(part, y.detail or 0, last) for part in (x, dx))
    return apply("sum", mul(omitted_products(x, 1), dx), axis=last)


def _log_of_product(y: Node) -> Node | None:
    """log ∏ x = Σ log |x| + log ∏ sign(x), which neither underflows nor overflows."""
    if y.args[0].op != "prod" or y.args[0].args[0].op == "sign":
        return None
    (x,), axis = y.args[0].args, y.args[0].detail
    if x.op in FUNCTIONS and FUNCTIONS[x.op].logarithm:
        return apply("sum", apply("log", x), axis=axis)
    sign = apply("log", apply("prod", apply("sign", x), axis=axis))
    return add(apply("sum", apply("log", apply("abs", x)), axis=axis), sign)


define(
    name="prod",
    summary="The product of all entries, or along `axis`.",
    family="reduction",
    operands=("matrix(m,n)",),
    layout=reduced,
    works_in_stages=True,
    of_scalar=lambda x: x,
    evaluate=jnp.prod,
    on_complex="holomorphic",
    differential=_d_prod,
    recognised={"log": _log_of_product},
    source={"": "{xp}.prod({0}{axis})"},
    spellings=("product",),
)
define(
    name="_omitted_products",
    summary="The product along the last axis without entries i, j, ...; 0 unless those differ.",
    differential=_d_omitted_products,
    definition=_by_dividing,
    source={"": "_omitted_products({0}, {detail})"},
    helpers={
        "": """
def _omitted_products(x, order):
    ones = {xp}.ones_like(x.reshape(-1, x.shape[-1])[0])
    omitted = 0 * ones  # How often each entry is among all indices but the last.
    for _ in range(order - 1):
        omitted, x = omitted[..., None, :] + {xp}.diag(ones), x[..., None, :]
    kept = {xp}.where(omitted > 0, 1, x)

    def before(x):
        return {xp}.cumprod({xp}.concatenate([{xp}.ones_like(x[..., :1]), x[..., :-1]], -1), -1)

    products = before(kept) * {xp}.flip(before({xp}.flip(kept, (-1,))), (-1,))
    return {xp}.where((omitted == 0) & {xp}.all(omitted < 2, -1)[..., None], products, 0)"""
    },
)
