"""Recognise a call of one of JAX's own functions, such as `solve`, and say what it means.

A name only proposes candidates. JAX's function is then traced at the same shapes, and must give
the same program, with the same custom rules.
"""

from collections.abc import Callable, Hashable, Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import jax.scipy as jsp
import numpy as np
from jax.extend.core import ClosedJaxpr, Jaxpr, JaxprEqn, Literal

_REFERENCES_KEPT = 256


class Known(NamedTuple):
    """A function of the table by its name, with the axis along which it runs."""

    name: str
    axis: int | None = None


Candidate = tuple[Known, Callable[..., Any]]


def _candidates(name: str, ndim: int) -> list[Candidate]:
    """What a call of this name might be, where its first operand has `ndim` axes."""

    def along_axes(name: str, function: Callable[..., Any]) -> list[Candidate]:
        axes = (*range(ndim - 1, -1, -1), -1, None)
        return [(Known(name, k and k % ndim), partial(function, axis=k)) for k in axes if ndim]

    match name:
        case "inv" | "solve" | "det" | "slogdet" if ndim == 2:
            return [(Known(name), getattr(jnp.linalg, name))]
        case "diagonal" if ndim == 2:
            pairs = ((0, 1), (1, 0), (-1, -2), (-2, -1))
            return [(Known(name), partial(jnp.diagonal, axis1=i, axis2=j)) for i, j in pairs]
        case "_solve" if ndim == 2:
            definite = partial(jsp.linalg.solve, assume_a="pos")
            return [
                (Known("solve"), jsp.linalg.solve),
                (Known("solve_by_upper"), definite),
                (Known("solve_by_lower"), partial(definite, lower=True)),
            ]
        case "expm" if ndim == 2:
            return [(Known(name), jsp.linalg.expm)]
        case "kron" if ndim == 2:
            return [(Known(name), jnp.kron)]
        case "relu":
            return [(Known(name), jax.nn.relu)]
        case "logaddexp":
            return [(Known(name), jnp.logaddexp)]
        case "_softmax":
            return along_axes("softmax", jax.nn.softmax)
        case "_logsumexp_impl":
            plain = along_axes("logsumexp", jax.nn.logsumexp)
            return plain + along_axes("logsumexp", partial(jax.nn.logsumexp, keepdims=True))
    return []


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


def recognised(eqn: JaxprEqn) -> Known | None:
    """The function of JAX's that an equation is a call of, if any."""
    if eqn.primitive.name not in ("jit", "custom_jvp_call") or not eqn.invars:
        return None
    types = tuple(_type(x.aval) for x in eqn.invars)
    for known, reference in _references(called_name(eqn), types, jax.enable_x64.value):
        if eqn.primitive is not reference.primitive:
            continue
        if eqn.primitive.name == "jit" and eqn.params["jaxpr"] is reference.params["jaxpr"]:
            return known
        if all(_equation(eqn, rules) == _equation(reference, rules) for rules in (False, True)):
            return known
    return None


def types_of(atoms: Sequence[Any]) -> list[Any]:
    """The shapes and dtypes of an equation's operands or results."""
    return [atom.aval for atom in atoms]


def _type(aval: Any) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct(aval.shape, aval.dtype, weak_type=aval.weak_type)


@lru_cache(maxsize=_REFERENCES_KEPT)
def _references(
    name: str, types: tuple[jax.ShapeDtypeStruct, ...], x64: bool
) -> list[tuple[Known, JaxprEqn]]:
    """The candidates that trace to one equation, of just these operands."""
    found = []
    for known, function in _candidates(name, types[0].ndim):
        try:
            jaxpr = jax.make_jaxpr(function)(*types).jaxpr
        except (TypeError, ValueError):  # It does not take such operands.
            continue
        eqns = jaxpr.eqns
        if len(eqns) == 1 and (eqns[0].invars, eqns[0].outvars) == (jaxpr.invars, jaxpr.outvars):
            found.append((known, eqns[0]))
    return found


def linearised(eqn: JaxprEqn, positions: Sequence[int]) -> ClosedJaxpr:
    """The jaxpr from all operands, and the tangents of those at `positions`, to the results and
    their tangents."""

    def with_tangents(operands: list[Any], tangents: list[Any]) -> Any:
        def results(*moved: Any) -> list[Any]:
            replaced = dict(zip(positions, moved, strict=True))
            return bind(eqn, *(replaced.get(k, x) for k, x in enumerate(operands)))

        return jax.jvp(results, [operands[k] for k in positions], tangents)

    types = [_type(x.aval) for x in eqn.invars]
    return jax.make_jaxpr(with_tangents)(types, [types[k] for k in positions])


def _equation(eqn: JaxprEqn, with_rules: bool) -> Hashable:
    """What an equation does to its operands. A custom rule is a function, so it is traced."""
    if eqn.primitive.name != "custom_jvp_call":
        return eqn.primitive, fingerprint(sorted(eqn.params.items()), with_rules)
    body = fingerprint(eqn.params["call_jaxpr"], with_rules)
    if not with_rules:
        return called_name(eqn), body
    real = [k for k, x in enumerate(types_of(eqn.invars)) if jnp.issubdtype(x.dtype, jnp.inexact)]
    return body, fingerprint(linearised(eqn, real[eqn.params["num_consts"] :]))


def fingerprint(part: Any, with_rules: bool = False) -> Hashable:
    """Data that are equal only if two jaxprs, or two of their parameters, are."""
    if isinstance(part, ClosedJaxpr):
        return fingerprint(part.consts), _program(part.jaxpr, with_rules)
    if isinstance(part, Jaxpr):
        return _program(part, with_rules)
    if isinstance(part, list | tuple):
        return tuple(fingerprint(item, with_rules) for item in part)
    if isinstance(part, np.ndarray | np.generic | float):
        return np.shape(part), np.result_type(part), np.asarray(part).tobytes()
    return id(part) if isinstance(part, jax.Array) or not isinstance(part, Hashable) else part


def _program(jaxpr: Jaxpr, with_rules: bool) -> Hashable:
    places = {var: place for place, var in enumerate([*jaxpr.constvars, *jaxpr.invars])}

    def atoms(found: Sequence[Any]) -> tuple:
        return tuple(
            (x.aval, fingerprint(x.val) if isinstance(x, Literal) else (places[x],)) for x in found
        )

    lines = []
    for eqn in jaxpr.eqns:
        lines.append((_equation(eqn, with_rules), atoms(eqn.invars)))
        for var in eqn.outvars:
            places[var] = len(places)
    return tuple(lines), atoms(jaxpr.outvars)
