"""Differentiate the expressions of a call, plan the result, and run it."""

from collections.abc import Sequence
from contextlib import nullcontext
from functools import lru_cache
from typing import Any

import jax
import numpy as np

from matcalc.arrays import full_precision
from matcalc.jax.tracing import Traced
from matcalc.symbolic.calculus import autodiff
from matcalc.symbolic.compiling.kernel import Compiled, compile_program
from matcalc.symbolic.expression.nodes import (
    ONE,
    Node,
    Symbol,
    rewritten,
    substitute,
    symbol,
    symbols_in,
    walk,
)
from matcalc.symbolic.expression.operators import mul
from matcalc.symbolic.functions import apply
from matcalc.symbolic.functions.jax_code.affine_calls import as_affine
from matcalc.symbolic.functions.jax_code.pullbacks import with_pullback
from matcalc.symbolic.reading.jaxprs.graph import Unreadable, Value

MAX_BLOCK_OPERATIONS = 2000
"""A bound on the function's operations times the blocks of a Jacobian or Hessian: each block is
derived on its own."""

_KERNELS_KEPT = 64
_STRUCTURAL = (0, 0.5, 1, 2)  # Rewrites look for these numbers, as in (A + A')/2.


def gradient(traced: Traced, with_value: bool) -> tuple[Any, Any, Any]:
    """The value if it is wanted, the gradient, and the auxiliary data."""
    if not jax.tree_util.treedef_is_leaf(traced.recording.value_tree) or traced.roots[0].shape:
        raise Unreadable("A gradient needs a function whose value is a scalar.")
    root, *for_aux = _as_in_jax(traced, order=1)
    gradients = autodiff.gradients(root, traced.variables)
    results = _computed(traced, [*gradients, *[root] * with_value, *for_aux])
    found, rest = results[: len(gradients)], results[len(gradients) :]
    found = [*map(_typed_as, traced.graph.inputs, found)]
    value = _typed_as(traced.graph.outputs[0], rest[0]) if with_value else None
    return value, traced.recording.input_tree.unflatten(found), traced.aux(rest[with_value:])


def derivative(traced: Traced, order: int) -> tuple[Any, Any]:
    """The Jacobian or Hessian, as a tree of blocks, and the auxiliary data."""
    if traced.parts_needing_jacobian:
        raise Unreadable("A part that is left to JAX would need its whole Jacobian.")
    count = len(traced.roots) * len(traced.variables) ** order
    if count > 1 and count * traced.graph.steps > MAX_BLOCK_OPERATIONS:
        raise Unreadable(f"The derivative has too many blocks: {count}.")
    expressions = _as_in_jax(traced, order)
    blocks, for_aux = expressions[: len(traced.roots)], expressions[len(traced.roots) :]
    tree = traced.recording.value_tree
    for _ in range(order):
        blocks = [autodiff.derivative(block, x) for block in blocks for x in traced.variables]
        tree = tree.compose(traced.recording.input_tree)
    results = _computed(traced, [*blocks, *for_aux])
    return tree.unflatten(results[:count]), traced.aux(results[count:])


def _typed_as(value: Value, result: Any) -> Any:
    """A Python float has a weakly typed gradient, which widens no array that it meets."""
    return jax.lax.full_like(0.0, result) if value.is_weak and not value.shape else result


def _as_in_jax(traced: Traced, order: int) -> list[Node]:
    """The value's expressions and those for the auxiliary data, as they are differentiated."""
    reader = traced.reader

    def convention(node: Node) -> Node | None:
        match node:
            case Node("abs", [x]) if x.op != "det":  # log|det(A)| is to be recognised as logdet.
                return apply("_abs_from_right", x)  # JAX gives |x| the slope 1 at zero.
            case Node("max" | "min", [Node("eigvals" | "svals") as values]) if order == 1:
                # JAX shares the slope among ties. The factor keeps this from becoming lambda_max.
                return node.with_args((mul(ONE, values),))
            case Node("call" | "call_on_entries", [function, *_]):
                if (part := function.detail) in reader.affine:
                    return as_affine(node)
                if part in reader.differentiated:
                    arguments = enumerate(reader.parts[part][0])
                    return with_pullback(
                        node, tuple(k for k, x in arguments if x.is_differentiable)
                    )
        return None

    return list(rewritten(Node("results", (*traced.roots, *traced.for_aux)), convention).args)


def _computed(traced: Traced, programs: Sequence[Node]) -> list[Any]:
    program = Node("results", tuple(programs), detail="{}, " * len(programs))
    program, numbers = _with_numbers_as_symbols(program)
    steps, kernel = _compiled(program, traced.dtype, traced.asks_for_precision)
    symbols = symbols_in(steps)
    known = numbers | traced.values([found for found in symbols if found not in numbers])
    return list(kernel(*(known[found] for found in symbols)))


def _with_numbers_as_symbols(program: Node) -> tuple[Node, dict[Symbol, Any]]:
    """One program for all values of a penalty or a temperature, so that it is compiled once."""
    nodes = list(walk(program))
    exponents = {x for node in nodes if node.op == "pow" for x in walk(node.args[1])}
    numbers = [
        node
        for node in nodes
        if node.op == "number" and node.value not in _STRUCTURAL and node not in exponents
    ]
    # No name that the reader gives starts with an underscore.
    symbols = {node: Symbol(f"_c{k}", "scalar", ()) for k, node in enumerate(numbers)}
    general = substitute(program, {node: symbol(found) for node, found in symbols.items()})
    return general, {found: float(node.detail) for node, found in symbols.items()}


@lru_cache(maxsize=_KERNELS_KEPT)
def _compiled(program: Node, dtype: np.dtype, asks_for_precision: bool) -> Compiled:
    return compile_program(
        program, {}, dtype, full_precision if asks_for_precision else nullcontext
    )
