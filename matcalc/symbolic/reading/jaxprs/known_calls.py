"""Recognise a call of one of JAX's own functions, such as `solve`, and give its rule.

A name only proposes candidates. JAX's function is then traced at the same shapes, and must give
the same program, with the same custom rules.
"""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import jax.scipy as jsp
from jax.extend.core import JaxprEqn

from matcalc.symbolic.expression.nodes import ZERO, Node
from matcalc.symbolic.functions import apply
from matcalc.symbolic.reading.jaxprs import arrays, linear_algebra
from matcalc.symbolic.reading.jaxprs.arrays import Array
from matcalc.symbolic.reading.jaxprs.equations import as_argument, called_name
from matcalc.symbolic.reading.jaxprs.fingerprints import equation_fingerprint
from matcalc.symbolic.reading.jaxprs.rules import Call, Rule, on_entries

_REFERENCES_KEPT = 256


class Known(NamedTuple):
    """One of JAX's functions with its options set, and the rule that reads a call of it."""

    function: Callable[..., Any]
    rule: Rule


def _logaddexp(call: Call) -> Array:
    """Unlike a primitive, it takes operands with fewer axes than the result, as NumPy does."""

    def build(a: Node, b: Node) -> Node:
        return (
            apply("softplus", b if a == ZERO else a) if ZERO in (a, b) else apply("logaddexp", a, b)
        )

    ndim = len(call.shape)
    operands = [
        arrays.moved(x, range(ndim - len(x.shape), ndim), call.shape) for x in call.operands
    ]
    return arrays.entrywise(build, operands, call.shape)


def _softmax(axis: int | None, call: Call) -> Array | None:
    if axis is None and len(call.shape) > 1:
        return None
    axis = (axis or 0) % len(call.shape)
    return None if call.shape[axis] == 1 else arrays.along_axis("softmax", call.x, axis)


def _logsumexp(axis: int | None, call: Call) -> Array:
    ndim = len(call.x.shape)
    axes = range(ndim) if axis is None else [axis % ndim]
    return arrays.with_shape(arrays.reduced("logsumexp", call.x, axes), call.shape)


def _candidates(name: str, ndim: int) -> list[Known]:
    """What a call of this name might be, where its first operand has `ndim` axes."""

    def along_axes(function: Callable[..., Any], rule: Callable[..., Any]) -> list[Known]:
        axes = (*range(ndim - 1, -1, -1), -1, None) if ndim else ()
        return [Known(partial(function, axis=k), partial(rule, k)) for k in axes]

    definite = partial(jsp.linalg.solve, assume_a="pos")
    on_arrays = {
        "relu": [Known(jax.nn.relu, on_entries(partial(apply, "relu")))],
        "logaddexp": [Known(jnp.logaddexp, _logaddexp)],
        "_softmax": along_axes(jax.nn.softmax, _softmax),
        "_logsumexp_impl": along_axes(jax.nn.logsumexp, _logsumexp)
        + along_axes(partial(jax.nn.logsumexp, keepdims=True), _logsumexp),
    }
    on_matrices = {
        "inv": [Known(jnp.linalg.inv, linear_algebra.function("inv"))],
        "det": [Known(jnp.linalg.det, linear_algebra.function("det"))],
        "expm": [Known(jsp.linalg.expm, linear_algebra.function("expm"))],
        "slogdet": [Known(jnp.linalg.slogdet, linear_algebra.slogdet)],
        "kron": [Known(jnp.kron, linear_algebra.kron)],
        "solve": [Known(jnp.linalg.solve, linear_algebra.solve)],
        "_solve": [
            Known(jsp.linalg.solve, linear_algebra.solve),
            Known(definite, linear_algebra.definite_solve(is_lower=False)),
            Known(partial(definite, lower=True), linear_algebra.definite_solve(is_lower=True)),
        ],
        "diagonal": [
            Known(partial(jnp.diagonal, axis1=i, axis2=j), linear_algebra.diagonal)
            for i, j in ((0, 1), (1, 0), (-1, -2), (-2, -1))
        ],
    }
    return (on_arrays | (on_matrices if ndim == 2 else {})).get(name, [])


def rule_for(eqn: JaxprEqn) -> Rule | None:
    """The rule for an equation that calls one of these functions; None for any other."""
    if eqn.primitive.name not in ("jit", "custom_jvp_call") or not eqn.invars:
        return None
    types = tuple(as_argument(x.aval) for x in eqn.invars)
    for rule, reference in _references(called_name(eqn), types, jax.enable_x64.value):
        if eqn.primitive is reference.primitive and _is_same_call(eqn, reference):
            return rule
    return None


def _is_same_call(eqn: JaxprEqn, reference: JaxprEqn) -> bool:
    if eqn.primitive.name == "jit" and eqn.params["jaxpr"] is reference.params["jaxpr"]:
        return True
    return all(  # Compare the bodies first, since a user's JVP rule may fail to trace.
        equation_fingerprint(eqn, with_jvp_rules) == equation_fingerprint(reference, with_jvp_rules)
        for with_jvp_rules in (False, True)
    )


@lru_cache(maxsize=_REFERENCES_KEPT)
def _references(
    name: str, types: tuple[jax.ShapeDtypeStruct, ...], x64: bool
) -> list[tuple[Rule, JaxprEqn]]:
    """Each candidate's rule, and the one equation that it traces to. `x64` is only a cache key."""
    found = []
    for function, rule in _candidates(name, types[0].ndim):
        try:
            jaxpr = jax.make_jaxpr(function)(*types).jaxpr
        except (TypeError, ValueError):  # It does not take such operands.
            continue
        eqns = jaxpr.eqns
        if len(eqns) == 1 and (eqns[0].invars, eqns[0].outvars) == (jaxpr.invars, jaxpr.outvars):
            found.append((rule, eqns[0]))
    return found
