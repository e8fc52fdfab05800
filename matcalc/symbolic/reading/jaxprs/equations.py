"""Run, name and differentiate one equation of a jaxpr."""

from collections.abc import Sequence
from typing import Any

import jax
from jax.extend.core import ClosedJaxpr, JaxprEqn, jaxprs_in_params


def bind(eqn: JaxprEqn, *operands: Any) -> list[Any]:
    """The results of one equation, as JAX computes them."""
    with eqn.ctx.manager:
        results = eqn.primitive.bind(*operands, **eqn.primitive.get_bind_params(eqn.params))
    return list(results) if eqn.primitive.multiple_results else [results]


def called_name(eqn: JaxprEqn) -> str:
    """The name of the function that an equation calls, or else of its primitive."""
    if "call_jaxpr" in eqn.params:
        return eqn.params["call_jaxpr"].jaxpr.debug_info.func_name
    return eqn.params["name"] if eqn.primitive.name == "jit" else eqn.primitive.name


def draws_random_numbers(eqn: JaxprEqn) -> bool:
    inner = (own for jaxpr in jaxprs_in_params(eqn.params) for own in jaxpr.eqns)
    return eqn.primitive.name.startswith("random_") or any(map(draws_random_numbers, inner))


def types_of(atoms: Sequence[Any]) -> list[Any]:
    """The shapes and dtypes of an equation's operands or results."""
    return [atom.aval for atom in atoms]


def as_argument(aval: Any) -> jax.ShapeDtypeStruct:
    """What to pass to a trace for a value of this type."""
    return jax.ShapeDtypeStruct(aval.shape, aval.dtype, weak_type=aval.weak_type)


def linearised(eqn: JaxprEqn, positions: Sequence[int]) -> ClosedJaxpr:
    """The equation's JVP: a jaxpr of all operands, then the tangents of those at `positions`."""

    def with_tangents(operands: list[Any], tangents: list[Any]) -> Any:
        def results(*moved: Any) -> list[Any]:
            replaced = dict(zip(positions, moved, strict=True))
            return bind(eqn, *(replaced.get(k, x) for k, x in enumerate(operands)))

        return jax.jvp(results, [operands[k] for k in positions], tangents)

    types = [as_argument(x.aval) for x in eqn.invars]
    return jax.make_jaxpr(with_tangents)(types, [types[k] for k in positions])
