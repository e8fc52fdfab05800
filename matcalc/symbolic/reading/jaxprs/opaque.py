"""The parts of a function that have no formula, as functions that JAX runs and differentiates."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.extend.core import ClosedJaxpr, JaxprEqn, Literal

from matcalc.symbolic.reading.jaxprs.graph import Step, Value, run
from matcalc.symbolic.reading.jaxprs.library import fingerprint, linearised, types_of
from matcalc.symbolic.reading.jaxprs.rules import ENTRYWISE

_ON_ENTRIES = {
    *ENTRYWISE,
    *("integer_pow", "select_n", "is_finite", "clamp", "round", "floor", "ceil", "rem", "cbrt"),
    *("exp2", "log2", "erf_inv", "bessel_i0e", "bessel_i1e", "igamma", "igammac", "polygamma"),
}
# These move or add up entries, at positions that their integer operands give.
_AFFINE = {
    *("gather", "scatter", "scatter-add", "scatter-sub", "pad", "reduce_window_sum"),
    *("dynamic_slice", "dynamic_update_slice"),
}
_DEEPEST_RULE = 3  # A rule may call a function with a rule of its own, and so on without end.


class Part(NamedTuple):
    """The function from `arguments` to `results`, which leaves out axes of length 1.

    Several results are packed into one vector.
    """

    arguments: Sequence[Value]
    results: Sequence[Value]
    constants: Mapping[Value, Any]

    def __call__(self, *arrays: Any) -> Any:
        given = dict(self.constants)
        for value, array in zip(self.arguments, arrays, strict=True):
            array = array if value.has_slope else jax.lax.stop_gradient(array)
            given[value] = jnp.asarray(array).astype(value.dtype).reshape(value.shape)
        dtype = jnp.result_type(*arrays, 1.0)
        results = [x.astype(dtype) for x in run(self.results, given)]
        if len(results) == 1:
            return results[0].squeeze()
        return jnp.concatenate([x.ravel() for x in results])


def is_affine(step: Step) -> bool:
    """Whether the step is affine in the operands that have slopes, all taken together."""
    if step.primitive == "conv_general_dilated":
        return sum(x.has_slope for x in step.operands) == 1
    return step.primitive in _AFFINE


def is_entrywise(step: Step) -> bool:
    """Whether each entry of the result depends on that entry of the moving operands alone."""
    return _acts_on_entries(step.eqn, [k for k, x in enumerate(step.operands) if x.moves], ())


def _acts_on_entries(eqn: JaxprEqn, moving: list[int], rules: tuple[Hashable, ...]) -> bool:
    """`rules` has the bodies of the functions whose custom rules are being looked into."""
    if len({x.shape for x in types_of([*eqn.outvars, *(eqn.invars[k] for k in moving)])}) > 1:
        return False
    if eqn.primitive.name == "jit":
        return _all_on_entries(eqn.params["jaxpr"], moving, rules)
    if eqn.primitive.name != "custom_jvp_call":
        return eqn.primitive.name in _ON_ENTRIES
    if (body := fingerprint(eqn.params["call_jaxpr"])) in rules:
        return True
    if len(rules) == _DEEPEST_RULE or len(eqn.outvars) > 1 or eqn.params["num_consts"]:
        return False
    real = [k for k in moving if jnp.issubdtype(types_of(eqn.invars)[k].dtype, jnp.floating)]
    rule = linearised(eqn, real)
    tangents = range(len(eqn.invars), len(rule.in_avals))
    return (
        _calls_itself(rule, body, len(eqn.invars))
        and _all_on_entries(eqn.params["call_jaxpr"], moving, (*rules, body))
        and _all_on_entries(rule, [*moving, *tangents], (*rules, body))
    )


def _calls_itself(rule: ClosedJaxpr, body: Hashable, arity: int) -> bool:
    """Whether a rule takes its value from the function. Else a Hessian would not use the rule."""
    return any(
        eqn.primitive.name == "custom_jvp_call"
        and (eqn.invars, eqn.outvars) == (rule.jaxpr.invars[:arity], rule.jaxpr.outvars[:1])
        and fingerprint(eqn.params["call_jaxpr"]) == body
        for eqn in rule.jaxpr.eqns
    )


def _all_on_entries(closed: ClosedJaxpr, moving: list[int], rules: tuple[Hashable, ...]) -> bool:
    moved = {closed.jaxpr.invars[k] for k in moving}
    for eqn in closed.jaxpr.eqns:
        own = [k for k, x in enumerate(eqn.invars) if not isinstance(x, Literal) and x in moved]
        if own and not _acts_on_entries(eqn, own, rules):
            return False
        moved.update(eqn.outvars if own else ())
    return True
