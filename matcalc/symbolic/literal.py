"""Evaluate an expression exactly as written: the reference that autodiff checks start from.

Nothing here passes through the simplifier or the compiler.
"""

import math
import operator
from collections.abc import Callable, Mapping
from typing import Any

import jax.numpy as jnp

from matcalc.arrays import full_precision
from matcalc.symbolic.expression.nodes import Node, walk
from matcalc.symbolic.expression.sizes import size_value
from matcalc.symbolic.functions import FUNCTIONS

_OPERATORS: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "sub": operator.sub,
    "neg": operator.neg,
    "mul": operator.mul,
    "div": operator.truediv,
    "transpose": operator.attrgetter("T"),
}


def evaluate(root: Node, values: Mapping[str, Any], sizes: Mapping[str, int]) -> Any:
    """The value of `root` as a traceable JAX computation."""
    done: dict[Node, Any] = {}
    with full_precision():
        for node in walk(root):
            args = [done[arg] for arg in node.args]
            value = values[node.detail.name] if node.op == "symbol" else value_of(node, args, sizes)
            done[node] = value if callable(value) else jnp.asarray(value)
    return done[root]


def value_of(node: Node, args: list[Any], sizes: Mapping[str, int]) -> Any:
    """One operation on the values of its operands. Arithmetic on NumPy arrays stays in NumPy."""
    shape = tuple(size_value(size, sizes) for size in node.shape)
    match node.op:
        case "number":
            return float(node.detail)
        case "size":
            return float(size_value(node.detail, sizes))
        case "pi":
            return math.pi
        case "eye":
            return jnp.eye(shape[0])
        case "ones":
            return jnp.ones(shape)
        case "matmul":
            return jnp.outer(*args) if node.args[1].row else args[0] @ args[1]
        case "matpow":
            return jnp.linalg.matrix_power(args[0], int(node.args[1].detail))
        case "pow":
            exponent = node.args[1].value
            if exponent is not None and exponent.denominator == 1 and abs(exponent) < 2**31:
                return args[0] ** int(exponent)  # An int32 power is smooth at 0 and below.
            return args[0] ** args[1]
        case "einsum":
            return jnp.einsum(node.detail, *args)
    if node.op in _OPERATORS:
        return _OPERATORS[node.op](*args)
    function = FUNCTIONS[node.op]
    assert function.evaluate, f"{node.op} is internal"
    if function.has_own_syntax:
        return function.evaluate(node, args, sizes)
    for position, (operand, kind) in enumerate(zip(node.args, function.operands, strict=True)):
        if kind == "size":
            args[position] = int(operand.value or size_value(operand.detail, sizes))
        elif function.family == "reshaping" and operand.ndim < 2:
            args[position] = args[position].reshape((1, -1) if operand.row else (-1, 1))
    axis = [] if node.detail is None else [node.detail]
    return function.evaluate(*args, *axis).reshape(shape)
