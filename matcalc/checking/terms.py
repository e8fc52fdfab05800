"""The added terms of a function, so that a diagnosis can ask which one a claim leaves out."""

from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import replace
from functools import cache, partial
from itertools import islice
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Literal

from matcalc.checking.arguments import Arguments, Point
from matcalc.checking.function import Objective
from matcalc.checking.problem import Term
from matcalc.checking.reference import Reference
from matcalc.checking.twin import jax_twin
from matcalc.symbolic.expression import nodes
from matcalc.symbolic.expression.nodes import Node
from matcalc.symbolic.expression.operators import mul

MOST_TERMS = 10

_PRODUCTS = ("mul", "dot_general")
_LINEAR = frozenset(
    {"neg", "reduce_sum", "convert_element_type", "reshape", "squeeze", "broadcast_in_dim"}
)


def formula_terms(root: Node, variable: str) -> Iterator[tuple[Node, Node]]:
    """Each added term that holds the variable, and the formula without it."""

    def varies(node: Node) -> bool:
        return any(found.name == variable for found in nodes.symbols_in(node))

    def split(node: Node) -> Iterator[tuple[Node, Node]]:
        moving = [k for k, arg in enumerate(node.args) if varies(arg)]
        is_sum = node.op in ("add", "sub")
        scaled = len(moving) == 1 and (node.op == "mul" or (node.op, moving) == ("div", [0]))
        for k in moving if is_sum or scaled or node.op in ("neg", "sum", "mean", "tr") else ():
            operand = node.args[k]
            parts = list(islice(split(operand), MOST_TERMS))
            if is_sum and len(moving) == 2 and operand.op not in ("add", "sub"):
                parts.insert(0, (operand, mul(nodes.ZERO, operand)))
            for term, rest in parts:
                yield term, node.with_args((*node.args[:k], rest, *node.args[k + 1 :]))

    return islice(split(root), MOST_TERMS)


def function_terms(f: Callable, reference: Reference, arguments: Arguments) -> list[Term] | None:
    """The added terms of a function, from its trace or its twin's. None if there is neither."""
    try:
        if not reference.objective.traceable:
            twin = Objective(jax_twin(f), arguments)
            found, wanted = (g.value(arguments.example) for g in (twin, reference.objective))
            if not (twin.traceable and np.allclose(found, wanted, rtol=1e-4, atol=0)):
                return None
            reference = replace(reference, objective=twin)
        return list(_traced_terms(replace(reference, modes=("jacrev",)), arguments))
    except Exception:  # Code that was written for NumPy can fail on JAX in any way.
        return None


class _Place(NamedTuple):
    """An operand of an addition, and the equations that make the terms within it."""

    equation: int
    position: int
    makers: tuple[int, ...]


def _traced_terms(reference: Reference, arguments: Arguments) -> Iterator[Term]:
    objective = reference.objective
    loops = objective.uses("scan", "while", "cond")
    # Without jit the trace is flat, but loops would be unrolled.
    with nullcontext() if loops else jax.disable_jit():
        traced = jax.make_jaxpr(lambda *operands: objective.traced(*operands))(
            *objective.operands(arguments.example)
        )
    jaxpr = traced.jaxpr
    places = sorted(_added_operands(jaxpr), key=lambda place: (len(place.makers), place.makers))
    order = [place.makers[0] for place in places if len(place.makers) == 1]

    def without(place: _Place, x: Any, others: dict) -> Any:
        equations = list(jaxpr.eqns)
        adding = equations[place.equation]
        operands, dtype = list(adding.invars), adding.outvars[0].aval.dtype
        operands[place.position] = Literal(np.zeros((), dtype), jax.core.ShapedArray((), dtype))
        equations[place.equation] = adding.replace(invars=operands)
        edited = jaxpr.replace(eqns=equations)
        return jnp.ravel(jax.core.eval_jaxpr(edited, traced.consts, x, *jax.tree.leaves(others))[0])

    def matrix(program: Callable, point: Point) -> np.ndarray:
        return reference.run(program, arguments, point)[0]

    for place in places[:MOST_TERMS]:
        numbers = " and ".join(str(order.index(maker) + 1) for maker in sorted(place.makers))
        description = f"term{'s' * (len(place.makers) > 1)} {numbers} of the {len(order)} in f"
        yield Term(description, partial(matrix, reference.program(partial(without, place))))


def _added_operands(jaxpr: Any) -> list[_Place]:
    """The terms that depend on the variable and reach the output through linear operations."""
    makers, varying = {}, {jaxpr.invars[0]}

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
