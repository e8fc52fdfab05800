"""Calls of a function symbol that acts on each entry, such as one with a custom rule."""

from collections.abc import Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp

from matcalc.symbolic.expression.nodes import Node
from matcalc.symbolic.expression.operators import mul
from matcalc.symbolic.expression.text import Printed
from matcalc.symbolic.functions.table import define


def on_each_entry(function: Node, operands: Sequence[Node], by: tuple[int, ...] = ()) -> Node:
    """The call of a function symbol that takes whole arrays but acts on each entry.

    `by` lists the arguments of a partial derivative: (0, 0) is the second one by the first.
    """
    return Node("call_on_arrays", (function, *operands), operands[0].shape, detail=by)


def _d_on_each_entry(y: Node, position: int, dx: Node) -> Node:
    return mul(on_each_entry(y.args[0], y.args[1:], tuple(sorted((*y.detail, position - 1)))), dx)


_SLOPES = """
def _slopes(by, f, *args):
    if not by:
        return f(*args)
    k = by[0]
    moved = lambda x: _slopes(by[1:], f, *args[:k], x, *args[k + 1 :])
    return {module}.jvp(moved, (args[k],), ({xp}.ones_like(args[k]),))[1]"""


def _evaluate_slopes(y: Node, args: list[Any], sizes: Mapping[str, int]) -> Any:
    """The checker compares kernels with this, so it shares no code with them."""

    def slopes(by: tuple[int, ...], *operands: Any) -> Any:
        if not by:
            return args[0](*operands)
        tangents = [jnp.full_like(x, k == by[0]) for k, x in enumerate(operands)]
        return jax.jvp(lambda *moved: slopes(by[1:], *moved), list(operands), tangents)[1]

    return slopes(y.detail, *args[1:])


def _printed(call: str, partial: str, y: Node, args: list[Printed]) -> Printed:
    """The derivatives of a function of one argument get primes, and others the form `partial`."""
    name, *operands = (x.text for x in args)
    by = "".join(str(position + 1) for position in y.detail)
    name = partial.format(by, name) if by and len(operands) > 1 else name + "'" * len(by)
    return Printed(call.format(name, ", ".join(operands)))


define(
    name="call_on_arrays",
    summary="The value or a slope of a function symbol that acts on each entry of whole arrays.",
    has_own_syntax=True,
    evaluate=_evaluate_slopes,
    differential=_d_on_each_entry,
    source={"": "_slopes({detail}, {arrays})"},
    helpers={
        "jax": _SLOPES.replace("{module}", "jax"),
        "torch": _SLOPES.replace("{module}", "torch.func"),
        "numpy": """
def _slopes(by, f, *args):
    if by:
        raise TypeError("NumPy cannot differentiate a function. Export to JAX or PyTorch.")
    return f(*args)""",
    },
    text=lambda y, args: _printed("{}({})", "D{}_{}", y, args),
    latex=lambda y, args: _printed(r"{}\!\left({}\right)", r"\partial_{{{}}} {}", y, args),
)
