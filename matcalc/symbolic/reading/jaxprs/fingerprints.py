"""Tell whether two jaxprs are the same program."""

from collections.abc import Hashable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import ClosedJaxpr, Jaxpr, JaxprEqn, Literal

from matcalc.symbolic.reading.jaxprs.equations import called_name, linearised, types_of


def equation_fingerprint(eqn: JaxprEqn, with_jvp_rules: bool) -> Hashable:
    """A key for an equation's operation. A custom JVP rule is compared by tracing it."""
    if eqn.primitive.name != "custom_jvp_call":
        return eqn.primitive, fingerprint(sorted(eqn.params.items()), with_jvp_rules)
    body = fingerprint(eqn.params["call_jaxpr"], with_jvp_rules)
    if not with_jvp_rules:
        return called_name(eqn), body
    real = [k for k, x in enumerate(types_of(eqn.invars)) if jnp.issubdtype(x.dtype, jnp.inexact)]
    return body, fingerprint(linearised(eqn, real[eqn.params["num_consts"] :]))


def fingerprint(part: Any, with_jvp_rules: bool = False) -> Hashable:
    """A key for a jaxpr or a primitive's parameter. Equal keys mean equal programs."""
    if isinstance(part, ClosedJaxpr):
        return fingerprint(part.consts), _jaxpr_fingerprint(part.jaxpr, with_jvp_rules)
    if isinstance(part, Jaxpr):
        return _jaxpr_fingerprint(part, with_jvp_rules)
    if isinstance(part, list | tuple):
        return tuple(fingerprint(item, with_jvp_rules) for item in part)
    if isinstance(part, np.ndarray | np.generic | float):
        return np.shape(part), np.result_type(part), np.asarray(part).tobytes()
    return id(part) if isinstance(part, jax.Array) or not isinstance(part, Hashable) else part


def _jaxpr_fingerprint(jaxpr: Jaxpr, with_jvp_rules: bool) -> Hashable:
    places = {var: place for place, var in enumerate([*jaxpr.constvars, *jaxpr.invars])}

    def atoms(found: Sequence[Any]) -> tuple:
        return tuple(
            (x.aval, fingerprint(x.val) if isinstance(x, Literal) else (places[x],)) for x in found
        )

    lines = []
    for eqn in jaxpr.eqns:
        lines.append((equation_fingerprint(eqn, with_jvp_rules), atoms(eqn.invars)))
        for var in eqn.outvars:
            places[var] = len(places)
    return tuple(lines), atoms(jaxpr.outvars)
