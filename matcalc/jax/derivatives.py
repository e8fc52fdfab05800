"""Differentiate the expressions of a call, plan the result, and run it."""

from collections.abc import Sequence
from contextlib import nullcontext
from functools import lru_cache
from typing import Any

import jax
import numpy as np

from matcalc.arrays import full_precision
from matcalc.jax.call_formula import CallFormula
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
_KEPT_AS_NUMBERS = (0, 0.5, 1, 2)  # Rewrite rules match these, as in (A + A')/2.


def grad(formula: CallFormula) -> Any:
    """What `jax.grad` returns for this call."""
    gradient, shared = _gradient(formula, with_value=False)
    return formula.with_aux(gradient, shared)


def value_and_grad(formula: CallFormula) -> tuple[Any, Any]:
    """What `jax.value_and_grad` returns for this call."""
    gradient, (value, *shared) = _gradient(formula, with_value=True)
    return formula.with_aux(_typed_as(formula.graph.outputs[0], value), shared), gradient


def _gradient(formula: CallFormula, with_value: bool) -> tuple[Any, list[Any]]:
    """The gradient, and a list of the value, if it is wanted, and the values of `for_aux`."""
    if not jax.tree_util.treedef_is_leaf(formula.recording.value_tree) or formula.roots[0].shape:
        raise Unreadable("A gradient needs a function whose value is a scalar.")
    root, *for_aux = _as_in_jax(formula, order=1)
    gradients = autodiff.gradients(root, formula.variables)
    results = _computed(formula, [*gradients, *[root] * with_value, *for_aux])
    leaves = map(_typed_as, formula.graph.inputs, results[: len(gradients)])
    return formula.recording.input_tree.unflatten(leaves), results[len(gradients) :]


def derivative(formula: CallFormula, order: int) -> Any:
    """What `jax.jacobian` (order 1) or `jax.hessian` (order 2) returns for this call."""
    if formula.parts_needing_jacobian:
        raise Unreadable("A part that is left to JAX would need its whole Jacobian.")
    count = len(formula.roots) * len(formula.variables) ** order
    if count > 1 and count * formula.graph.step_count > MAX_BLOCK_OPERATIONS:
        raise Unreadable(f"The derivative has too many blocks: {count}.")
    expressions = _as_in_jax(formula, order)
    blocks, for_aux = expressions[: len(formula.roots)], expressions[len(formula.roots) :]
    tree = formula.recording.value_tree
    for _ in range(order):
        blocks = [autodiff.derivative(block, x) for block in blocks for x in formula.variables]
        tree = tree.compose(formula.recording.input_tree)
    results = _computed(formula, [*blocks, *for_aux])
    return formula.with_aux(tree.unflatten(results[:count]), results[count:])


def _typed_as(value: Value, result: Any) -> Any:
    """Make the result weakly typed if `value` is, as JAX does for a Python float."""
    return jax.lax.full_like(0.0, result) if value.is_weak and not value.shape else result


def _as_in_jax(formula: CallFormula, order: int) -> list[Node]:
    """`roots` and then `for_aux`, rewritten so that their derivatives follow JAX's conventions."""
    reader = formula.reader

    def convention(node: Node) -> Node | None:
        match node:
            case Node("abs", [x]) if x.op != "det":  # log|det(A)| is to be recognised as logdet.
                return apply("_abs_from_right", x)  # JAX gives |x| the slope 1 at zero.
            case Node("max" | "min", [Node("eigvals" | "svals") as values]) if order == 1:
                # JAX shares the slope among ties, and lambda_max does not. The factor 1 keeps the
                # expression from being rewritten to that.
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

    return list(rewritten(Node("results", (*formula.roots, *formula.for_aux)), convention).args)


def _computed(formula: CallFormula, programs: Sequence[Node]) -> list[Any]:
    program = Node("results", tuple(programs), detail="{}, " * len(programs))
    program, numbers = _with_numbers_as_symbols(program)
    steps, kernel = _compiled(program, formula.dtype, formula.asks_for_precision)
    symbols = symbols_in(steps)
    known = numbers | formula.values([found for found in symbols if found not in numbers])
    return list(kernel(*(known[found] for found in symbols)))


def _with_numbers_as_symbols(program: Node) -> tuple[Node, dict[Symbol, Any]]:
    """Turn numbers into arguments, so that a new penalty or temperature compiles nothing new."""
    nodes = list(walk(program))
    exponents = {x for node in nodes if node.op == "pow" for x in walk(node.args[1])}
    numbers = [
        node
        for node in nodes
        if node.op == "number" and node.value not in _KEPT_AS_NUMBERS and node not in exponents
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
