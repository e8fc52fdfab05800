"""exp and log, and the functions that compute their usual combinations without overflow."""

from typing import Any

import jax
import jax.numpy as jnp

from matcalc.symbolic.expression.nodes import ONE, Node
from matcalc.symbolic.expression.operators import add, div, mul, neg, spread, sub
from matcalc.symbolic.functions import overflow
from matcalc.symbolic.functions.entrywise import complement, entrywise
from matcalc.symbolic.functions.reductions import inner_along, reduced
from matcalc.symbolic.functions.table import along_one_axis, apply, define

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
    recognised={"log": overflow.logarithm},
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
    recognised={"div": overflow.sigmoid_in_quotient, "pow": overflow.sigmoid_in_power},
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
    recognised={"log1p": lambda y: overflow.logarithm_of_sum(add(ONE, y.args[0]))},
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


def _d_logsumexp(y: Node, position: int, dx: Node) -> Node:
    return inner_along(overflow.softmax(y.args[0], y.detail), dx, y.detail)


def _d_log_softmax(y: Node, position: int, dx: Node) -> Node:
    return sub(dx, spread(_d_logsumexp(y, position, dx), y.shape, y.detail))


def _log_softmax_definition(y: Node) -> Node:
    (x,) = y.args
    return sub(x, spread(apply("logsumexp", x, axis=y.detail), x.shape, y.detail))


def _along_axis(name: str, summary: str, numpy: str, **fields: Any) -> None:
    define(
        name=name,
        summary=summary,
        evaluate=lambda x, axis=None: getattr(jax.nn, name)(x, axis),
        source={
            "numpy": f"_{name}({{0}}, {{detail}})",
            "jax": f"jax.nn.{name}({{0}}, axis={{detail}})",
            "torch": f"torch.{name}({{0}}, {{axes}})",
        },
        helpers={"numpy": f"\ndef _{name}(z, axis):{numpy}"},
        **fields,
    )


_along_axis(
    "logsumexp",
    "The logarithm of the sum of exponentials, of all entries or along `axis`.",
    numpy="""
    shift = np.max(z, axis, keepdims=True)
    shift = np.where(np.isfinite(shift), shift, 0)
    return np.log(np.sum(np.exp(z - shift), axis)) + np.squeeze(shift, axis)""",
    family="reduction",
    layout=reduced,
    works_in_stages=True,
    runs_down_columns=False,
    of_scalar=lambda x: x,
    differential=_d_logsumexp,
    spellings=("lse",),
)
_along_axis(
    "softmax",
    "The exponentials, scaled to sum to one. A matrix needs `axis`.",
    numpy="""
    weights = np.exp(z - np.max(z, axis, keepdims=True))
    return weights / np.sum(weights, axis, keepdims=True)""",
    family="along_axis",
    layout=along_one_axis,
    differential=lambda y, k, dx: mul(y, _d_log_softmax(y, k, dx)),
    recognised={"div": overflow.softmax_in_quotient, "softmax": overflow.without_shift},
    logarithm=lambda y: apply("log_softmax", y.args[0], axis=y.detail),
)
_along_axis(
    "log_softmax",
    "The logarithm of `softmax`, finite where that underflows. A matrix needs `axis`.",
    numpy="""
    z = z - np.max(z, axis, keepdims=True)
    return z - np.log(np.sum(np.exp(z), axis, keepdims=True))""",
    family="along_axis",
    layout=along_one_axis,
    differential=_d_log_softmax,
    definition=_log_softmax_definition,
    recognised={"log_softmax": overflow.without_shift},
    spellings=("logsoftmax",),
)
