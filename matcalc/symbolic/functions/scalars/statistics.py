"""The normal distribution and the gamma function, of which log-likelihoods are made."""

import math

import jax.scipy.special
import jax.scipy.stats

from matcalc.errors import FormulaError
from matcalc.symbolic.expression.nodes import ONE, PI, TWO, Node, number
from matcalc.symbolic.expression.operators import add, div, mul, neg, power
from matcalc.symbolic.functions.scalars import stable_forms
from matcalc.symbolic.functions.scalars.elementary import complement, entrywise, special
from matcalc.symbolic.functions.table import Layout, apply, constant, define

_HIGHEST_POLYGAMMA = 30  # The k-th has a factor k!, which overflows float32 from k = 35.


def _gamma_part(x: Node) -> stable_forms.LogForm | None:
    """Γ(x) = exp(lgamma(x)) .* sign(Γ(x))."""
    if x.op != "tgamma":
        return None
    return stable_forms.LogForm(apply("lgamma", *x.args), apply("_gamma_sign", *x.args))


def _half_square(x: Node) -> Node:
    return div(power(x, TWO), TWO)


entrywise(
    "normpdf",
    "The standard normal density of each entry.",
    lambda y, x: neg(mul(x, y)),
    evaluate=jax.scipy.stats.norm.pdf,
    logarithm=lambda y: neg(add(_half_square(*y.args), div(apply("log", mul(TWO, PI)), TWO))),
    computed_as=lambda y: div(
        apply("exp", neg(_half_square(*y.args))), apply("sqrt", mul(TWO, PI))
    ),
)
entrywise(
    "normcdf",
    "The standard normal distribution function Φ of each entry.",
    lambda y, x: apply("normpdf", x),
    evaluate=jax.scipy.special.ndtr,
    logarithm=lambda y: apply("log_normcdf", *y.args),
    kernel_rewrites={"sub": complement("normcdf")},
    source={
        "numpy": "scipy.special.ndtr({0})",
        "jax": "jax.scipy.special.ndtr({0})",
        "torch": "_normcdf({0})",
    },
    helpers={
        "numpy": "import scipy.special",
        "torch": "def _normcdf(z):\n    return torch.erfc(-z * 0.5**0.5) / 2",
    },
    latex=r"\Phi({0})",
    spellings=("ndtr",),
)
entrywise(
    "log_normcdf",
    "log Φ(x) for each entry, finite where Φ underflows.",
    lambda y, x: apply("_inverse_mills", x),
    evaluate=jax.scipy.special.log_ndtr,
    source=special("log_ndtr")["source"] | {"jax": "_log_normcdf({0})"},
    helpers={
        "numpy": "import scipy.special",
        "jax": """
def _log_normcdf(z):
    upper = jnp.log1p(-jax.scipy.special.ndtr(-jnp.maximum(z, 0)))  # log_ndtr loses digits here.
    return jnp.where(z > 0, upper, jax.scipy.special.log_ndtr(z, series_order=7))""",
    },
    latex=r"\log\Phi({0})",
    spellings=("log_ndtr", "lognormcdf"),
)
entrywise(
    "_inverse_mills",
    "φ(x)/Φ(x), which is about −x where both underflow.",
    lambda y, x: neg(mul(y, add(x, y))),
    definition=lambda y: div(apply("normpdf", *y.args), apply("normcdf", *y.args)),
    source={"": "_inverse_mills({0})"},
    helpers={
        library: f"""{imports}
def _inverse_mills(z):
    lower, upper = {{xp}}.where(z < 0, z, 0), {{xp}}.where(z < 0, 0, z)
    density = {{xp}}.exp(-(upper**2) / 2) / (2 - {special}.erfc(upper * 0.5**0.5))
    ratio = {{xp}}.where(z < 0, 1 / {special}.erfcx(-lower * 0.5**0.5), density)
    return (2 / {{xp}}.pi) ** 0.5 * ratio"""
        for library, imports, special in (
            ("numpy", "import scipy.special\n\n", "scipy.special"),
            ("jax", "", "jax.scipy.special"),
            ("torch", "", "torch.special"),
        )
    },
)
entrywise(
    "gelu",
    "x Φ(x), for each entry.",
    lambda y, x: add(apply("normcdf", x), mul(x, apply("normpdf", x))),
    evaluate=lambda x: jax.nn.gelu(x, approximate=False),
    computed_as=lambda y: mul(y.args[0], apply("normcdf", *y.args)),
)
entrywise(
    "tgamma",
    "The gamma function Γ of each entry.",
    lambda y, x: mul(y, apply("digamma", x)),
    evaluate=jax.scipy.special.gamma,
    safe_point=1,
    recognised={"log": lambda y: stable_forms.logarithm(y, _gamma_part)},
    computed_as=lambda y: mul(
        apply("_gamma_sign", *y.args), apply("exp", apply("lgamma", *y.args))
    ),
    latex=r"\Gamma({0})",
)
define(
    name="_gamma_sign",
    summary="The sign of Γ, which alternates between its poles at the negative integers.",
    family="entrywise",
    differential=constant,
    definition=lambda y: apply("sign", apply("tgamma", *y.args)),
    source={"": "(1 - 2 * ({xp}.floor({atom} * ({atom} < 0)) % 2))"},
)
entrywise(
    "lgamma",
    "log |Γ(x)|, for each entry.",
    lambda y, x: apply("digamma", x),
    evaluate=jax.scipy.special.gammaln,
    safe_point=1,
    **special("gammaln"),
    latex=r"\log\Gamma({0})",
    spellings=("gammaln", "loggamma"),
)
entrywise(
    "digamma",
    "The derivative of `lgamma`, for each entry.",
    lambda y, x: apply("polygamma", ONE, x),
    evaluate=jax.scipy.special.digamma,
    safe_point=1,
    **special("digamma"),
    latex=r"\psi({0})",
)


def _polygamma_layout(name: str, order: Node, x: Node, axis: None) -> Layout:
    if order.value not in range(1, _HIGHEST_POLYGAMMA + 1):
        raise FormulaError(f"polygamma's order is a whole number from 1 to {_HIGHEST_POLYGAMMA}.")
    return x.shape, x.row


def _order(y: Node) -> int:
    return int(y.args[0].value or 0)


def _from_zeta(y: Node) -> Node:
    """ψ⁽ᵏ⁾(x) = (−1)ᵏ⁺¹ k! ζ(k + 1, x)."""
    k = _order(y)
    return mul(
        number((-1) ** (k + 1) * math.factorial(k)), apply("_zeta", number(k + 1), y.args[1])
    )


define(
    name="polygamma",
    summary="`polygamma(k, x)` is the k-th derivative of `digamma`, for each entry.",
    family="entrywise",
    operands=("size", "vector(n)"),
    layout=_polygamma_layout,
    evaluate=jax.scipy.special.polygamma,
    differential=lambda y, _, dx: mul(apply("polygamma", number(_order(y) + 1), y.args[1]), dx),
    computed_as=_from_zeta,
    latex=r"\psi^{{({0})}}({1})",
)
define(
    name="_zeta",
    summary="Hurwitz's zeta function.",
    family="entrywise",
    operands=("scalar", "vector(n)"),
    differential=constant,
    **special("zeta", "{arrays}"),
)
