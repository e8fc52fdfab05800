"""The added terms of a function, so that a diagnosis can ask which one a claim leaves out."""

from collections.abc import Callable, Iterator
from contextlib import nullcontext
from functools import partial
from itertools import islice
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Literal

from matcalc.checking.arguments import Arguments, Point
from matcalc.checking.problem import Term
from matcalc.checking.reference import Reference
from matcalc.symbolic import nodes
from matcalc.symbolic.nodes import Node
from matcalc.symbolic.operators import mul

MOST_TERMS = 8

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


def traced_terms(reference: Reference, arguments: Arguments) -> Iterator[Term]:
    """The added terms of a function that JAX can differentiate, read from its trace."""
    objective = reference.objective
    if not reference.modes:
        return
    loops = any(
        equation.primitive.name in ("scan", "while", "cond") for equation in objective.equations
    )
    # Without jit the trace is flat, but loops would be unrolled.
    with nullcontext() if loops else jax.disable_jit():
        traced = jax.make_jaxpr(lambda *operands: objective.traced(*operands))(
            *objective.operands(arguments.example)
        )
    jaxpr = traced.jaxpr
    places = sorted(islice(_added_operands(jaxpr), MOST_TERMS), key=lambda place: place[0])

    def without(index: int, position: int, x: Any, others: dict) -> Any:
        equation = jaxpr.eqns[index]
        operands, dtype = list(equation.invars), equation.outvars[0].aval.dtype
        operands[position] = Literal(np.zeros((), dtype), jax.core.ShapedArray((), dtype))
        equations = [
            *jaxpr.eqns[:index],
            equation.replace(invars=operands),
            *jaxpr.eqns[index + 1 :],
        ]
        edited = jaxpr.replace(eqns=equations)
        return jnp.ravel(jax.core.eval_jaxpr(edited, traced.consts, x, *jax.tree.leaves(others))[0])

    def matrix(program: Callable, point: Point) -> np.ndarray:
        return reference.run(program, arguments, point)[0]

    for number, (_, index, position) in enumerate(places, 1):
        program = reference.program(partial(without, index, position))
        description = f"term {number} of the {len(places)} that f adds up"
        yield Term(description, partial(matrix, program))


def _added_operands(jaxpr: Any) -> Iterator[tuple[int, int, int]]:
    """For each term: the equation that makes it, the one that adds it, and which operand it is."""
    makers, varying = {}, {jaxpr.invars[0]}

    def moving(equation: Any) -> list[int]:
        operands = enumerate(equation.invars)
        return [
            k for k, operand in operands if not isinstance(operand, Literal) and operand in varying
        ]

    for index, equation in enumerate(jaxpr.eqns):
        if moving(equation):
            varying.update(equation.outvars)
            makers.update(dict.fromkeys(equation.outvars, index))

    def split(value: Any) -> Iterator[tuple[int, int, int]]:
        if isinstance(value, Literal) or value not in makers:
            return
        equation = jaxpr.eqns[index := makers[value]]
        name, positions = equation.primitive.name, moving(equation)
        is_sum = name in ("add", "sub")
        scaled = len(positions) == 1 and (name == "mul" or (name, positions) == ("div", [0]))
        for k in positions if is_sum or scaled or name in _LINEAR else ():
            inner = list(islice(split(equation.invars[k]), MOST_TERMS))
            if not inner and is_sum and len(positions) == 2:
                inner = [(makers.get(equation.invars[k], -1), index, k)]
            yield from inner

    return split(jaxpr.outvars[0])
