"""Tell whether a step with no formula acts on each entry alone. Its Jacobian is then diagonal."""

from collections.abc import Hashable

import jax.numpy as jnp
from jax.extend.core import ClosedJaxpr, JaxprEqn, Literal

from matcalc.symbolic.reading.jaxprs.equations import linearised, types_of
from matcalc.symbolic.reading.jaxprs.fingerprints import equation_fingerprint
from matcalc.symbolic.reading.jaxprs.graph import Step
from matcalc.symbolic.reading.jaxprs.rules import ENTRYWISE

_ON_ENTRIES = {
    *ENTRYWISE,
    *("integer_pow", "select_n", "is_finite", "clamp", "round", "floor", "ceil", "rem", "cbrt"),
    *("exp2", "log2", "erf_inv", "bessel_i0e", "bessel_i1e", "igamma", "igammac", "polygamma"),
}
_DEEPEST_RULE = 3  # A custom JVP rule may call a function that has one too, without end.


def is_entrywise(step: Step) -> bool:
    """Whether each entry of the result depends on that entry of the active operands alone."""
    return _acts_on_entries(step.eqn, [k for k, x in enumerate(step.operands) if x.is_active], ())


def _acts_on_entries(eqn: JaxprEqn, active: list[int], visited: tuple[Hashable, ...]) -> bool:
    """`visited` has the fingerprints of the functions whose custom rules are being looked into."""
    if len({x.shape for x in types_of([*eqn.outvars, *(eqn.invars[k] for k in active)])}) > 1:
        return False
    if eqn.primitive.name == "jit":
        return _all_on_entries(eqn.params["jaxpr"], active, visited)
    if eqn.primitive.name != "custom_jvp_call":
        return eqn.primitive.name in _ON_ENTRIES
    if (own := equation_fingerprint(eqn, with_jvp_rules=True)) in visited:
        return True
    if len(visited) == _DEEPEST_RULE or len(eqn.outvars) > 1 or eqn.params["num_consts"]:
        return False
    real = [k for k in active if jnp.issubdtype(types_of(eqn.invars)[k].dtype, jnp.floating)]
    rule = linearised(eqn, real)
    tangents = range(len(eqn.invars), len(rule.in_avals))
    return (
        _calls_itself(rule, own, len(eqn.invars))
        and _all_on_entries(eqn.params["call_jaxpr"], active, (*visited, own))
        and _all_on_entries(rule, [*active, *tangents], (*visited, own))
    )


def _calls_itself(rule: ClosedJaxpr, function: Hashable, arity: int) -> bool:
    """Whether a JVP rule gets its primal by calling the custom function.

    If not, JAX's second derivative bypasses the rule, while ours would apply it again.
    """
    return any(
        eqn.primitive.name == "custom_jvp_call"
        and (eqn.invars, eqn.outvars) == (rule.jaxpr.invars[:arity], rule.jaxpr.outvars[:1])
        and equation_fingerprint(eqn, with_jvp_rules=True) == function
        for eqn in rule.jaxpr.eqns
    )


def _all_on_entries(closed: ClosedJaxpr, active: list[int], visited: tuple[Hashable, ...]) -> bool:
    """Whether each equation that depends on the `active` inputs acts on each entry alone."""
    dependent = {closed.jaxpr.invars[k] for k in active}
    for eqn in closed.jaxpr.eqns:
        own = [k for k, x in enumerate(eqn.invars) if not isinstance(x, Literal) and x in dependent]
        if own and not _acts_on_entries(eqn, own, visited):
            return False
        dependent.update(eqn.outvars if own else ())
    return True
