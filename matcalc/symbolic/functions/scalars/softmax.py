"""Softmax, its logarithm and logsumexp, along an axis."""

from typing import Any

import jax

from matcalc.symbolic.expression.nodes import Node
from matcalc.symbolic.expression.operators import mul, spread, sub
from matcalc.symbolic.functions.arrays.reductions import inner_along, reduced
from matcalc.symbolic.functions.scalars import stable_forms
from matcalc.symbolic.functions.table import along_one_axis, apply, define


def _d_logsumexp(y: Node, position: int, dx: Node) -> Node:
    return inner_along(stable_forms.softmax(y.args[0], y.detail), dx, y.detail)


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
    recognised={"div": stable_forms.softmax_in_quotient, "softmax": stable_forms.without_shift},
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
    recognised={"log_softmax": stable_forms.without_shift},
    spellings=("logsoftmax",),
)
