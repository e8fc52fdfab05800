"""Differentiate the expressions of a call, plan the result, and run it."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import lru_cache
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from matcalc.arrays import full_precision
from matcalc.jax.tracing import Traced
from matcalc.symbolic.calculus import autodiff
from matcalc.symbolic.compiling.planning import plan
from matcalc.symbolic.compiling.source import kernel_source
from matcalc.symbolic.expression.nodes import (
    Node,
    Symbol,
    rewritten,
    substitute,
    symbol,
    symbols_in,
    walk,
)
from matcalc.symbolic.functions import apply
from matcalc.symbolic.functions.traced import as_affine, with_pullback
from matcalc.symbolic.reading.jaxprs.graph import Unreadable

MAX_BLOCK_OPERATIONS = 2000
"""A bound on the function's operations times the blocks of a Jacobian or Hessian: each block is
derived on its own."""

_KERNELS_KEPT = 64
_STRUCTURAL = (0, 0.5, 1, 2)  # Rewrites look for these numbers, as in (A + A')/2.


def gradient(traced: Traced, with_value: bool) -> tuple[Any, Any, Any]:
    """The value if it is wanted, the gradient, and the auxiliary data."""
    if not jax.tree_util.treedef_is_leaf(traced.value_tree) or traced.roots[0].shape:
        raise Unreadable("A gradient needs a function whose value is a scalar.")
    root, *for_aux = _as_in_jax(traced)
    slopes = autodiff.gradients(root, traced.variables)
    results = _computed(traced, [*slopes, *[root] * with_value, *for_aux])
    found, rest = results[: len(slopes)], results[len(slopes) :]
    value = rest[0] if with_value else None
    return value, traced.input_tree.unflatten(found), traced.aux(rest[with_value:])


def derivative(traced: Traced, order: int) -> tuple[Any, Any]:
    """The Jacobian or Hessian, as a tree of blocks, and the auxiliary data."""
    if traced.opaque:
        raise Unreadable("A part that is left to JAX would need its whole Jacobian.")
    count = len(traced.roots) * len(traced.variables) ** order
    if count > 1 and count * traced.graph.steps > MAX_BLOCK_OPERATIONS:
        raise Unreadable(f"The derivative has too many blocks: {count}.")
    expressions = _as_in_jax(traced)
    blocks, for_aux = expressions[: len(traced.roots)], expressions[len(traced.roots) :]
    tree = traced.value_tree
    for _ in range(order):
        blocks = [autodiff.derivative(block, x) for block in blocks for x in traced.variables]
        tree = tree.compose(traced.input_tree)
    results = _computed(traced, [*blocks, *for_aux])
    return tree.unflatten(results[:count]), traced.aux(results[count:])


def _as_in_jax(traced: Traced) -> list[Node]:
    """The value's expressions and those for the auxiliary data, as they are differentiated."""

    def convention(node: Node) -> Node | None:
        if node.op == "abs" and node.args[0].op != "det":
            return apply("_abs_from_right", *node.args)  # JAX gives |x| the slope 1 at zero.
        part = node.args[0].detail if node.op in ("call", "call_on_entries") else None
        if part in traced.reader.affine:
            return as_affine(node)
        return with_pullback(node) if part in traced.reader.differentiated else None

    return list(rewritten(Node("results", (*traced.roots, *traced.for_aux)), convention).args)


def _computed(traced: Traced, programs: Sequence[Node]) -> list[Any]:
    program = Node("results", tuple(programs), detail="{}, " * len(programs))
    program, numbers = _with_numbers_as_symbols(program)
    symbols, kernel = _kernel(program, traced.dtype)
    known = numbers | traced.values([found for found in symbols if found not in numbers])
    values = [known[found] for found in symbols]
    with full_precision() if traced.asks_for_precision else nullcontext():
        return list(kernel(*values))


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
def _kernel(program: Node, dtype: np.dtype) -> tuple[list[Symbol], Callable[..., Any]]:
    steps = plan(autodiff.expanded(program, {}), {})
    module: dict[str, Any] = {}
    exec(kernel_source(steps, {}), module)  # Only checked names reach the source.

    def kernel(*operands: Any) -> Any:
        arrays = (x if callable(x) else jnp.asarray(x, dtype) for x in operands)
        return module["kernel"]({"dtype": dtype}, *arrays)

    symbols = symbols_in(steps)
    return symbols, kernel if any(found.takes for found in symbols) else jax.jit(kernel)
