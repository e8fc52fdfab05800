"""The product of all entries, with derivatives that hold where some are zero."""

import jax.numpy as jnp

from matcalc.symbolic.expression.nodes import Node
from matcalc.symbolic.expression.operators import add, div, mul, spread
from matcalc.symbolic.expression.primitives import contract
from matcalc.symbolic.functions.arrays.contractions import moved
from matcalc.symbolic.functions.arrays.reductions import reduced
from matcalc.symbolic.functions.table import FUNCTIONS, apply, define


def omitted_products(x: Node, order: int) -> Node:
    """The derivative of some order of the product along the last axis, without division."""
    return Node("_omitted_products", (x,), x.shape + x.shape[-1:] * (order - 1), detail=order)


def _d_omitted_products(y: Node, position: int, dx: Node) -> Node:
    higher, labels = omitted_products(y.args[0], y.detail + 1), list(range(y.ndim + 1))
    return contract(labels[:-1], y.shape, (higher, labels), (dx, [*range(dx.ndim - 1), y.ndim]))


def _by_dividing(y: Node) -> Node:
    """prod(x) ./ x, the printed form. Unlike the kernel, it is NaN where an entry is zero."""
    assert y.detail == 1, "a printed form is differentiated one order at a time"
    (x,) = y.args
    total = apply("prod", x, axis=-1)
    return div(spread(total, x.shape, total.detail), x)


def _d_prod(y: Node, position: int, dx: Node) -> Node:
    (x,) = y.args
    last = dx.ndim - 1
    if y.detail is None and last:  # The product of all entries is that of the rows' products.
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

# The products before and after an entry can be out of range although the result is not. So powers
# of four are taken out of the entries, which is exact, and put back into the result.
_HELPERS = '''
def _omitting(x, order, neutral):
    """x without each choice of order - 1 entries, and whether those and one more all differ."""
    ones = {xp}.ones_like(abs(x.reshape(-1, x.shape[-1])[0]))
    omitted = 0 * ones  # How often each entry is chosen.
    for _ in range(order - 1):
        omitted, x = omitted[..., None, :] + {xp}.diag(ones), x[..., None, :]
    differ = (omitted == 0) & {xp}.all(omitted < 2, -1)[..., None]
    return {xp}.where(omitted > 0, neutral, x), differ


def _unscaled_products(x, order):
    def before(x):
        return {xp}.cumprod({xp}.concatenate([{xp}.ones_like(x[..., :1]), x[..., :-1]], -1), -1)

    x, differ = _omitting(x, order, 1)
    return {xp}.where(differ, before(x) * {xp}.flip(before({xp}.flip(x, (-1,))), (-1,)), 0)


def _times_power_of_four(x, exponent):
    """x * 4**exponent, by two finite factors, since the power alone may be out of range."""
    limits = {xp}.finfo(x.dtype)
    factor = {xp}.clip(2**exponent, limits.tiny, limits.max)
    return x * factor * factor


def _omitted_products(x, order):
    """The products without each choice of `order` entries along the last axis."""
    is_normal = {xp}.isfinite(x) & (abs(x) >= {xp}.finfo(x.dtype).tiny)
    logs = {xp}.log2({xp}.where(is_normal, abs(x), 1)) / 2
    exponents = {xp}.round(logs)
    # With the fractions carried along, every running product of the scaled entries is near 1.
    carried = {xp}.round({xp}.cumsum(logs - exponents, -1%s))
    exponents += {xp}.diff(carried, 1, -1, 0 * carried[..., :1])
    products = _unscaled_products(_times_power_of_four(x, -exponents), order)
    exponents = _omitting(exponents, order, 0)[0]
    return _times_power_of_four(products, exponents.sum(-1)[..., None] - exponents)'''

_JAX_HELPER = '''


def _products_without(x, order):
    """Scaling takes ten times as long, so it is skipped if no product can leave the range."""
    least, most = (bound(abs(x)) ** x.shape[-1] for bound in (jnp.min, jnp.max))
    is_safe = (least > jnp.finfo(x.dtype).tiny) & (most < jnp.inf)
    branches = lambda: _unscaled_products(x, order), lambda: _omitted_products(x, order)
    return jax.lax.cond(is_safe, *branches)'''

define(
    name="_omitted_products",
    summary="The product along the last axis without entries i, j, ...; 0 unless those differ.",
    differential=_d_omitted_products,
    definition=_by_dividing,
    source={"": "_omitted_products({0}, {detail})", "jax": "_products_without({0}, {detail})"},
    helpers={
        "torch": _HELPERS % "",
        "jax": _HELPERS % "" + _JAX_HELPER,
        "numpy": _HELPERS % ", dtype=float",  # Its running sum would drift in float32.
    },
)
