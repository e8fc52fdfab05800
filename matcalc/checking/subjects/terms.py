"""The added terms of a JAX program, so that a diagnosis can ask which one a claim leaves out."""

from collections.abc import Iterator
from functools import cache, partial
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.extend.core import Literal

from matcalc.checking.subjects.program import Program, traced
from matcalc.checking.subjects.subject import Term

MOST_TERMS = 10

_PRODUCTS = ("mul", "dot_general")
_LINEAR = frozenset(
    {"neg", "reduce_sum", "convert_element_type", "reshape", "squeeze", "broadcast_in_dim"}
)


class _Place(NamedTuple):
    """An operand of an addition. `makers` are the equations that compute the terms in it."""

    equation: int
    position: int
    makers: tuple[int, ...]


def program_terms(program: Program) -> Iterator[Term]:
    """Each added term that depends on the variable, and each scaled sum of such terms."""
    closed = traced(partial(_inlined, program.trace), *program.trace.in_avals)
    jaxpr = closed.jaxpr
    places = sorted(_added_operands(jaxpr), key=lambda place: (len(place.makers), place.makers))
    order = [place.makers[0] for place in places if len(place.makers) == 1]

    def without(place: _Place, x: Any, others: dict) -> Any:
        equations = list(jaxpr.eqns)
        adding = equations[place.equation]
        operands, result = list(adding.invars), adding.outvars[0].aval
        zeros = np.zeros(result.shape, result.dtype)
        operands[place.position] = Literal(zeros, jax.core.ShapedArray(zeros.shape, zeros.dtype))
        equations[place.equation] = adding.replace(invars=operands)
        edited = jaxpr.replace(eqns=equations)
        return jax.core.eval_jaxpr(edited, closed.consts, x, *jax.tree.leaves(others))[0]

    for place in places[:MOST_TERMS]:
        numbers = " and ".join(str(order.index(maker) + 1) for maker in sorted(place.makers))
        description = f"term{'s' * (len(place.makers) > 1)} {numbers} of the {len(order)} in f"
        yield Term(description, Program(partial(without, place), program.arguments))


def _inlined(closed: Any, *args: Any) -> list[Any]:
    """Evaluate a jaxpr with the body of each jitted call in its place, so that its sums show."""
    jaxpr = closed.jaxpr
    values = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*closed.consts, *args], strict=True))

    def read(variables: Any) -> list[Any]:
        return [v.val if isinstance(v, Literal) else values[v] for v in variables]

    for equation in jaxpr.eqns:
        if equation.primitive.name == "jit":
            results = _inlined(equation.params["jaxpr"], *read(equation.invars))
        else:
            primitive = equation.primitive
            found = primitive.bind(
                *read(equation.invars), **primitive.get_bind_params(equation.params)
            )
            results = found if primitive.multiple_results else [found]
        values.update(zip(equation.outvars, results, strict=True))
    return read(jaxpr.outvars)


def _added_operands(jaxpr: Any) -> list[_Place]:
    """The terms that depend on the variable and reach the output through linear operations."""
    makers = {}  # For each value that depends on the variable, the equation that computes it.
    varying = {jaxpr.invars[0]}

    def moving(equation: Any) -> list[int]:
        operands = enumerate(equation.invars)
        return [k for k, value in operands if not isinstance(value, Literal) and value in varying]

    for index, equation in enumerate(jaxpr.eqns):
        if moving(equation):
            varying.update(equation.outvars)
            makers.update(dict.fromkeys(equation.outvars, index))

    @cache
    def split(index: int) -> list[_Place]:
        equation, places = jaxpr.eqns[index], []
        name, positions = equation.primitive.name, moving(equation)
        is_sum = name in ("add", "sub")
        scaled = len(positions) == 1 and (name in _PRODUCTS or (name, positions) == ("div", [0]))
        for k in positions if is_sum or scaled or name in _LINEAR else ():
            maker = makers.get(equation.invars[k], -1)
            inner = split(maker) if maker >= 0 else []
            within = tuple(p.makers[0] for p in inner if len(p.makers) == 1)
            chained = inner and jaxpr.eqns[maker].primitive.name in ("add", "sub")
            places += inner
            if is_sum and len(positions) == 2 and not chained:
                places.append(_Place(index, k, within or (maker,)))
        return list(dict.fromkeys(places))

    output = jaxpr.outvars[0]
    return [] if isinstance(output, Literal) or output not in makers else split(makers[output])
