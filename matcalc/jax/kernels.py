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
from matcalc.symbolic.expression.nodes import Node, Symbol, rewritten, symbols_in
from matcalc.symbolic.functions import apply
from matcalc.symbolic.functions.traced import with_pullback
from matcalc.symbolic.reading.jaxprs.graph import Unreadable

MAX_BLOCK_OPERATIONS = 2000
"""A bound on the function's operations times the blocks of a Jacobian or Hessian: each block is
derived on its own."""

_KERNELS_KEPT = 64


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
        is_call = node.op in ("call", "call_on_entries")
        is_opaque = is_call and node.args[0].detail in traced.reader.differentiated
        return with_pullback(node) if is_opaque else None

    return list(rewritten(Node("results", (*traced.roots, *traced.for_aux)), convention).args)


def _computed(traced: Traced, programs: Sequence[Node]) -> list[Any]:
    program = Node("results", tuple(programs), detail="{}, " * len(programs))
    symbols, kernel = _kernel(program, traced.dtype)
    values = traced.values(symbols)
    with full_precision() if traced.asks_for_precision else nullcontext():
        return list(kernel(*values))


def planned(program: Node) -> Node:
    """The steps that compute a program of fixed sizes."""
    return plan(autodiff.expanded(program, {}), {})


@lru_cache(maxsize=_KERNELS_KEPT)
def _kernel(program: Node, dtype: np.dtype) -> tuple[list[Symbol], Callable[..., Any]]:
    steps = planned(program)
    module: dict[str, Any] = {}
    exec(kernel_source(steps, {}), module)  # Only checked names reach the source.

    def kernel(*operands: Any) -> Any:
        arrays = (x if callable(x) else jnp.asarray(x, dtype) for x in operands)
        return module["kernel"]({"dtype": dtype}, *arrays)

    symbols = symbols_in(steps)
    return symbols, kernel if any(found.takes for found in symbols) else jax.jit(kernel)
