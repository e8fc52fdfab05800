"""What JAX code has and mathematical notation lacks: stop_gradient, reshape and custom rules."""

from collections.abc import Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp

from matcalc.symbolic.expression.nodes import Node
from matcalc.symbolic.expression.operators import mul
from matcalc.symbolic.expression.primitives import merge_axes, split_axis
from matcalc.symbolic.expression.sizes import Shape, size_product, size_value
from matcalc.symbolic.expression.text import Printed
from matcalc.symbolic.functions.table import constant, define, multilinear


def held(x: Node) -> Node:
    """x, as a constant for all derivatives."""
    if x.value is not None or x.op == "stop_gradient":
        return x
    return Node("stop_gradient", (x,), x.shape, x.row)


define(
    name="stop_gradient",
    summary="The operand, with no derivative.",
    family="entrywise",
    has_own_syntax=True,
    evaluate=lambda y, args, sizes: jax.lax.stop_gradient(args[0]),
    differential=constant,
    source={"numpy": "{0}", "jax": "jax.lax.stop_gradient({0})", "torch": "torch.detach({arrays})"},
)
define(
    name="det_sign",
    summary="The sign of the determinant.",
    has_own_syntax=True,
    evaluate=lambda y, args, sizes: jnp.linalg.slogdet(args[0])[0],
    differential=constant,
    piecewise=True,
    source={"": "{xp}.linalg.slogdet({0})[0]"},
)


def reshaped(x: Node, shape: Shape) -> Node:
    """The entries of x, row after row, in another shape."""
    x = x.args[0] if x.op == "reshaped" else x
    return x if x.shape == shape else Node("reshaped", (x,), shape)


def _by_primitives(y: Node) -> Node:
    (x,) = y.args
    while x.ndim > 1:
        x = merge_axes(x, 0)
    for axis, size in enumerate(y.shape[:-1]):
        x = split_axis(x, axis, size, size_product(*y.shape[axis + 1 :]))
    return x


def _carry_reshape(y: Node, change: Node, forwards: bool) -> Node:
    start, end = (y.args[0], y) if forwards else (y, y.args[0])
    return reshaped(change, end.shape + change.shape[start.ndim :])


define(
    name="reshaped",
    summary="An array in another shape, as NumPy's `reshape` gives it.",
    has_own_syntax=True,
    evaluate=lambda y, args, sizes: args[0].reshape([size_value(n, sizes) for n in y.shape]),
    differential=multilinear,
    carry=_carry_reshape,
    definition=_by_primitives,
    source={"": "{xp}.reshape({0}, {shape})"},
    text=lambda y, args: Printed(f"reshape({args[0].text}, {', '.join(map(str, y.shape))})"),
)


def on_each_entry(function: Node, operands: Sequence[Node], by: tuple[int, ...] = ()) -> Node:
    """A function symbol that takes whole arrays but acts on each entry; or its slope `by` some."""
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
    def slopes(by: tuple[int, ...], *operands: Any) -> Any:
        if not by:
            return args[0](*operands)
        tangents = [jnp.full_like(x, k == by[0]) for k, x in enumerate(operands)]
        return jax.jvp(lambda *moved: slopes(by[1:], *moved), list(operands), tangents)[1]

    return slopes(y.detail, *args[1:])


def _call_text(y: Node, args: list[Printed]) -> Printed:
    name, by = args[0].text, "".join(str(position + 1) for position in y.detail)
    name = name + "'" * len(by) if len(args) == 2 or not by else f"D{by}_{name}"
    return Printed(f"{name}({', '.join(x.text for x in args[1:])})")


def _call_latex(y: Node, args: list[Printed]) -> Printed:
    name, by = args[0].text, "".join(str(position + 1) for position in y.detail)
    name = name + "'" * len(by) if len(args) == 2 or not by else rf"\partial_{{{by}}} {name}"
    return Printed(rf"{name}\!\left({', '.join(x.text for x in args[1:])}\right)")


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
    text=_call_text,
    latex=_call_latex,
)


def with_pullback(call: Node) -> Node:
    """A call of a function symbol for one gradient in JAX, which runs the function only once.

    Its value and the adjoints of all its arguments come from one `jax.vjp`.
    """
    return Node("_pulled_value", (Node("_vjp", call.args), *call.args[1:]), call.shape)


def _pull_back(y: Node, adjoint: Node, forwards: bool) -> Node:
    assert not forwards and adjoint.shape == y.shape, "only a scalar's gradient is taken so"
    adjoints = Node("_pulled_back", (y.args[1], adjoint))
    return Node("_part", (adjoints,), y.args[0].shape, detail=y.detail)


define(
    name="_vjp",
    summary="The value of a function symbol and its pullback, as a tuple.",
    differential=constant,
    source={"jax": "jax.vjp({arrays})"},
)
define(
    name="_pulled_value",
    summary="The value in such a tuple, as a function of the arguments that follow it.",
    differential=lambda y, k, dx: Node("_pushed", (dx, y.args[0]), y.shape, detail=k - 1),
    computed_as=lambda y: Node("_part", y.args[:1], y.shape, detail=0),
)
define(
    name="_pushed",
    summary="The change in that value as one argument changes.",
    differential=constant,
    carry=_pull_back,
)
define(
    name="_pulled_back",
    summary="The adjoints of all arguments, as a tuple.",
    differential=constant,
    source={"jax": "{atom}[1]({1})"},
)


def as_affine(call: Node) -> Node:
    """A call of a function symbol whose derivative is constant, so that it adds no curvature."""
    return Node("_affine_value", call.args, call.shape)


def _d_affine(y: Node, position: int, dx: Node) -> Node:
    """The arguments still give positions, such as that of a largest entry."""
    function, *arguments = y.args
    operands = (dx, function, *map(held, arguments))
    return Node("_linear_part", operands, y.shape, detail=(position - 1, True, 0))


def _carry_linear_part(y: Node, change: Node, forwards: bool) -> Node:
    start, end = (y.args[0], y) if forwards else (y, y.args[0])
    batch, (position, is_forward, stacked) = change.shape[start.ndim :], y.detail
    detail = (position, is_forward == forwards, stacked + len(batch))
    return Node(y.op, (change, *y.args[1:]), end.shape + batch, detail=detail)


define(
    name="_affine_value",
    summary="The value of an affine function symbol.",
    differential=_d_affine,
    source={"jax": "{0}({others})"},
)
define(
    name="_linear_part",
    summary="Its derivative by one argument, or the transpose, applied to a stack of changes.",
    differential=lambda y, k, dx: None if k else multilinear(y, k, dx),
    carry=_carry_linear_part,
    source={"jax": "_linear_part(*{detail}, {arrays})"},
    helpers={
        "jax": """
def _linear_part(k, is_forward, stacked, change, f, *args):
    moved = lambda x: f(*args[:k], x, *args[k + 1 :])
    if is_forward:
        carried = lambda v: jax.jvp(moved, (args[k],), (v,))[1]
    else:
        carried = lambda v: jax.vjp(f, *args)[1](v)[k]
    for _ in range(stacked):
        carried = jax.vmap(carried, -1, -1)
    return carried(change)"""
    },
)
