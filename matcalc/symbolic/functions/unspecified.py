"""Calls of a function that is a symbol, such as f(A*x + b), and of its derivatives.

The function is the first operand of a call. Operands with more axes than it takes are a stack,
and it is applied to each item. A function from numbers to numbers is thus entrywise.
"""

from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp

from matcalc.errors import FormulaError, ShapeError
from matcalc.symbolic.expression.letters import name_latex
from matcalc.symbolic.expression.nodes import Node, Symbol
from matcalc.symbolic.expression.operators import broadcast, column, describe, first_difference, mul
from matcalc.symbolic.expression.sizes import Shape
from matcalc.symbolic.expression.text import Printed
from matcalc.symbolic.functions.arrays.contractions import product
from matcalc.symbolic.functions.table import constant, define


def partial(function: Node, position: int = 0) -> Node:
    """The derivative of a function by one argument, whose axes come last."""
    return Node("partial", (function,), detail=position)


def is_function(node: Node) -> bool:
    return node.op == "partial" or (node.op == "symbol" and node.detail.kind == "function")


def origin(function: Node) -> tuple[Symbol, tuple[int, ...]]:
    """The declared function, and the arguments by which this is its derivative."""
    if function.op == "symbol":
        return function.detail, ()
    declared, by = origin(function.args[0])
    return declared, (*by, function.detail)


def _value_shape(function: Node) -> Shape:
    declared, by = origin(function)
    return sum((declared.takes[position] for position in by), declared.shape)


def called(function: Node, *arguments: Node) -> Node:
    """The value of a function symbol, or of one of its `partial` derivatives."""
    declared, _ = origin(function)
    if len(arguments) != len(declared.takes):
        raise FormulaError(
            f"{declared.name} is declared {declared.declaration}, but is given {len(arguments)} "
            f"argument{'s' * (len(arguments) > 1)}."
        )
    if not any(declared.shapes):
        operands, widest = broadcast(f"apply {declared.name} to", function, *arguments)
        return Node("call_on_entries", operands, widest.shape, widest.row)
    stack = arguments[0].shape[: max(arguments[0].ndim - len(declared.takes[0]), 0)]
    for argument, shape in zip(arguments, declared.takes, strict=True):
        if argument.shape != (wanted := stack + shape):
            sizes = (
                first_difference(wanted, argument.shape) if argument.ndim == len(wanted) else None
            )
            message = (
                f"{declared.name} is declared {declared.declaration}, but {describe(argument)}."
            )
            raise ShapeError(message, sizes)
    operands = (function, *map(column, arguments))
    return Node("call", operands, stack + _value_shape(function), detail=len(stack))


def _differential(y: Node, position: int, dx: Node) -> Node:
    slope = called(partial(y.args[0], position - 1), *y.args[1:])
    if y.op == "call_on_entries":
        return mul(slope, dx)
    dx_labels = [*range(y.detail), *range(y.ndim, slope.ndim)]  # The stack's, then the argument's.
    return product(range(y.ndim), y.shape, (slope, range(slope.ndim)), (dx, dx_labels))


def derivative_name(function: Node, identifier: bool = False) -> str:
    """f', grad_f, hess_f or J_f, and D12_f for any other. With `identifier`, f' is df."""
    declared, by = origin(function)
    name = declared.name
    if declared.takes == ((),) or not by:
        return "d" * len(by) + name if identifier else name + "'" * len(by)
    if len(declared.takes) == 1 and len(by) <= 2:
        return f"{'hess' if len(by) == 2 else 'J' if declared.shape else 'grad'}_{name}"
    return f"D{''.join(str(position + 1) for position in by)}_{name}"


def _partial_latex(y: Node, args: list[Printed]) -> Printed:
    declared, by = origin(y)
    name, prefix = name_latex(declared.name), derivative_name(y).partition("_")[0]
    if declared.takes == ((),):
        return Printed(name + "'" * len(by))
    usual = {"grad": rf"\nabla {name}", "hess": rf"\nabla^2 {name}", "J": f"J_{{{name}}}"}
    return Printed(usual.get(prefix, rf"\partial_{{{prefix[1:]}}} {name}"))


def _written(opening: str, closing: str) -> Callable[[Node, list[Printed]], Printed]:
    def write(y: Node, args: list[Printed]) -> Printed:
        return Printed(args[0].text + opening + ", ".join(x.text for x in args[1:]) + closing)

    return write


def _evaluate(y: Node, args: list[Any], sizes: Mapping[str, int]) -> Any:
    function, *arguments = args
    arguments = [jnp.asarray(x, jnp.result_type(x, 1.0)) for x in arguments]
    if y.op == "call_on_entries":
        return jnp.vectorize(function)(*arguments)
    for _ in range(y.detail):
        function = jax.vmap(function)
    return function(*arguments)


def _is_hessian(y: Node) -> bool:
    """Whether the call is a scalar function's second derivative by one argument, with no stack."""
    declared, by = origin(y.args[0])
    return not y.detail and not declared.shape and len(by) == 2 and by[0] == by[1]


# A product with a Jacobian never forms it: see `compiling.steps.through_derivative`.
_DERIVATIVE = '''
class _Derivative:
    """The derivative of f by one argument."""

    def __init__(self, f, position):
        self.f, self.position = f, position

    def __call__(self, *args):
        mode = {module}.jacfwd if isinstance(self.f, _Derivative) else {module}.jacrev
        return mode(self.f, self.position)(*args)

    def _of_one(self, args):
        return lambda x: self.f(*args[: self.position], x, *args[self.position + 1 :])

    def forward(self, v, *args):
        return {module}.jvp(self._of_one(args), (args[self.position],), (v,))[1]

    def backward(self, v, *args):
        return {module}.vjp(self._of_one(args), args[self.position])[1](v)[0]'''

_CALL = """
def _call(stacked, f, *args):
    for _ in range(stacked):
        f = {module}.vmap(f)
    return f(*args)"""

define(
    name="partial",
    summary="The derivative of a function symbol.",
    has_own_syntax=True,
    evaluate=lambda y, args, sizes: jax.jacrev(args[0], y.detail),
    differential=constant,
    source={"": "_Derivative({0}, {detail})"},
    helpers={
        "jax": _DERIVATIVE.format(module="jax"),
        "torch": _DERIVATIVE.format(module="torch.func"),
    },
    text=lambda y, args: Printed(derivative_name(y)),
    latex=_partial_latex,
)
define(
    name="call",
    summary="The value of a function symbol, for each item of a stack with `detail` axes.",
    has_own_syntax=True,
    over_batch=lambda y, function, *arguments: called(function, *arguments),
    evaluate=_evaluate,
    differential=_differential,
    is_symmetric=_is_hessian,
    source={"": "_call({detail}, {arrays})"},
    helpers={
        "jax": _CALL.format(module="jax"),
        "torch": _CALL.format(module="torch"),
        "numpy": """
def _call(stacked, f, *args):
    if not stacked:
        return np.asarray(f(*args))
    return np.stack([_call(stacked - 1, f, *items) for items in zip(*args)])""",
    },
    text=_written("(", ")"),
    latex=_written(r"\!\left(", r"\right)"),
)
define(
    name="call_on_entries",
    summary="The value of a function symbol from numbers to numbers, for each entry.",
    family="entrywise",
    has_own_syntax=True,
    safe_point=1,
    evaluate=_evaluate,
    differential=_differential,
    source={"": "_on_entries({arrays})"},
    helpers={
        "jax": "def _on_entries(f, *args):\n    return jnp.vectorize(f)(*args)",
        "numpy": """
def _on_entries(f, *args):
    args = np.broadcast_arrays(*args)
    return f(*args) + np.zeros_like(args[0])""",
        "torch": """
def _on_entries(f, *args):
    args = torch.broadcast_tensors(*args)
    return torch.vmap(f)(*(x.reshape(-1) for x in args)).reshape(args[0].shape)""",
    },
    text=_written("(", ")"),
    latex=_written(r"\!\left(", r"\right)"),
)
