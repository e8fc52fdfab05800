"""Calls of a function symbol in a gradient, where one `jax.vjp` gives value and pullback."""

from matcalc.symbolic.expression.nodes import Node
from matcalc.symbolic.functions.table import constant, define


def with_pullback(call: Node, positions: tuple[int, ...]) -> Node:
    """The same call, to be differentiated in reverse mode by the arguments at `positions`."""
    arguments = (call.args[1 + k] for k in positions)
    return Node("_vjp_primal", (Node("_vjp", call.args, detail=positions), *arguments), call.shape)


def _pull_back(y: Node, adjoint: Node, forwards: bool) -> Node:
    assert not forwards and adjoint.shape == y.shape, "reverse mode only, with a scalar output"
    adjoints = Node("_vjp_cotangents", (y.args[1], adjoint))
    return Node("_part", (adjoints,), y.args[0].shape, detail=y.detail)


define(
    name="_vjp",
    summary="The value of a function symbol and its pullback, as a tuple.",
    differential=constant,
    source={"jax": "_vjp({detail}, {arrays})"},
    helpers={
        "jax": """
def _vjp(positions, f, *args):
    moved = lambda new: f(*(new.get(k, x) for k, x in enumerate(args)))
    return jax.vjp(lambda *new: moved(dict(zip(positions, new))), *(args[k] for k in positions))"""
    },
)
define(
    name="_vjp_primal",
    summary="The value in a `_vjp`, as a function of the arguments that follow it.",
    differential=lambda y, k, dx: Node("_vjp_tangent", (dx, y.args[0]), y.shape, detail=k - 1),
    computed_as=lambda y: Node("_part", y.args[:1], y.shape, detail=0),
)
define(
    name="_vjp_tangent",
    summary="The change in that value as one argument changes.",
    differential=constant,
    carry=_pull_back,
)
define(
    name="_vjp_cotangents",
    summary="The adjoints of the arguments, as a tuple.",
    differential=constant,
    source={"jax": "{atom}[1]({1})"},
)
