"""exp and log, and the functions that compute their usual combinations without overflow."""

import jax
import jax.numpy as jnp

from matcalc.symbolic.expression.nodes import ONE
from matcalc.symbolic.expression.operators import add, div, mul, neg, sub
from matcalc.symbolic.functions.scalars import stable_forms
from matcalc.symbolic.functions.scalars.elementary import complement, entrywise
from matcalc.symbolic.functions.table import apply, define

entrywise(
    "exp",
    "The exponential of each entry.",
    lambda y, x: y,
    evaluate=jnp.exp,
    on_complex="holomorphic",
    has_matrix_form=True,
    safe_point=0,
    logarithm=lambda y: y.args[0],
    latex=r"\exp({0})",
)
entrywise(
    "expm1",
    "exp(x) − 1 for each entry, accurate near zero.",
    lambda y, x: apply("exp", x),
    evaluate=jnp.expm1,
    on_complex="holomorphic",
    safe_point=0,
)
entrywise(
    "log",
    "The natural logarithm of each entry.",
    lambda y, x: div(ONE, x),
    evaluate=jnp.log,
    on_complex="holomorphic",
    safe_point=1,
    has_matrix_form=True,
    recognised={"log": stable_forms.logarithm},
    latex=r"\log({0})",
    spellings=("ln",),
)
entrywise(
    "log1p",
    "log(1 + x) for each entry, accurate near zero.",
    lambda y, x: div(ONE, add(ONE, x)),
    evaluate=jnp.log1p,
    on_complex="holomorphic",
    safe_point=0,
)


entrywise(
    "sigmoid",
    "1/(1 + exp(−x)), for each entry.",
    lambda y, x: mul(y, apply("sigmoid", neg(x))),
    evaluate=jax.nn.sigmoid,
    recognised={"div": stable_forms.sigmoid_in_quotient, "pow": stable_forms.sigmoid_in_power},
    kernel_rewrites={"sub": complement("sigmoid")},
    logarithm=lambda y: neg(apply("softplus", neg(y.args[0]))),
    source={"numpy": "_sigmoid({0})", "jax": "jax.nn.sigmoid({0})", "torch": "torch.sigmoid({0})"},
    helpers={
        "numpy": """
def _sigmoid(z):
    return np.exp(np.minimum(z, 0)) / (1 + np.exp(-np.abs(z)))"""
    },
    latex=r"\sigma({0})",
    spellings=("expit", "logistic", "sigm"),
)
entrywise(
    "softplus",
    "log(1 + exp(x)), for each entry.",
    lambda y, x: apply("sigmoid", x),
    evaluate=jax.nn.softplus,
    recognised={"log1p": lambda y: stable_forms.logarithm_of_sum(add(ONE, y.args[0]))},
    source={
        "numpy": "np.logaddexp(0, {0})",
        "jax": "jax.nn.softplus({0})",
        "torch": "(-torch.nn.functional.logsigmoid(-{atom}))",
    },
)
define(
    name="logaddexp",
    summary="log(exp(a) + exp(b)), entry by entry.",
    family="entrywise",
    operands=("vector(n)", "vector(n)"),
    evaluate=jnp.logaddexp,
    differential=lambda y, k, dx: mul(apply("sigmoid", sub(y.args[k], y.args[1 - k])), dx),
    source={"": "{xp}.logaddexp({0}, {1})", "torch": "torch.logaddexp({arrays})"},
)
