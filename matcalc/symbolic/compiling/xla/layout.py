"""Lay out a sum over a tensor that XLA never forms, such as Σⱼ wᵢⱼ (xᵢₖ − zⱼₖ).

XLA fuses such a sum into one loop. That is several times as fast when the last axis is long, and
fastest if that is the summed axis. If the tensor is computed entry by entry from smaller arrays,
only those have to be transposed to reorder its axes.
"""

from collections.abc import Mapping

from matcalc.symbolic.compiling.steps import Labelled, step
from matcalc.symbolic.expression.indices import ENTRYWISE_OPERATIONS
from matcalc.symbolic.expression.nodes import Node, postorder, rewritten, walk
from matcalc.symbolic.expression.sizes import size_value
from matcalc.symbolic.functions.table import constant, define

_ON_ENTRIES = {*ENTRYWISE_OPERATIONS, "compare", "array"}
_CHEAP = (
    "add",
    "sub",
    "neg",
    "mul",
    "pow",
)  # Recomputing these is faster than storing their results.
_SHORTEST_LOOP = 32  # A shorter one gains little from vector instructions.


def with_tensors_laid_out(plan: Node, sizes: Mapping[str, int]) -> Node:
    """The same results, with each sum over a tensor reordered, merged and fenced."""
    plan = rewritten(plan, lambda node: _with_long_axis_last(node, sizes))
    return _fenced(rewritten(plan, _as_one_sum))


def _is_tensor_sum(node: Node) -> bool:
    return node.op == "sum" and node.ndim >= 2 and type(node.detail) is int


def _with_long_axis_last(node: Node, sizes: Mapping[str, int]) -> Node | None:
    if not _is_tensor_sum(node):
        return None
    (tensor,), axis = node.args, node.detail
    lengths = [size_value(size, sizes) for size in tensor.shape]
    kept = [k for k in range(tensor.ndim) if k != axis]
    if axis != node.ndim and lengths[axis] >= max(lengths[-1], _SHORTEST_LOOP):
        order = (*kept, axis)
    elif axis == node.ndim and lengths[axis] < _SHORTEST_LOOP <= lengths[-2]:
        order = (*kept[:-1], axis, kept[-1])
    else:
        return None
    found = _laid_out(tensor, order)
    return found and step("sum", found, shape=node.shape, detail=order.index(axis))


def _parts(tensor: Node) -> tuple[list[Node], list[Node]]:
    """The smaller arrays that make up a tensor, and its full-size steps, operands first."""

    def is_whole(node: Node) -> bool:
        return node.ndim == tensor.ndim and node.op != "align"

    def operands(node: Node) -> tuple[Node, ...]:
        return node.args if is_whole(node) and node.op in _ON_ENTRIES else ()

    nodes = list(postorder(tensor, operands))
    return [x for x in nodes if not is_whole(x)], [x for x in nodes if is_whole(x)]


def _laid_out(tensor: Node, order: tuple[int, ...]) -> Node | None:
    """The tensor with its axes in `order`; None if that would transpose a full-size array."""
    small, whole = _parts(tensor)
    if any(node.op not in _ON_ENTRIES for node in whole):
        return None
    done: dict[Node, Node] = {}
    for node in small:
        axes = range(tensor.ndim - node.ndim, tensor.ndim)
        inner, present = (node.args[0], node.detail) if node.op == "align" else (node, None)
        labels = tuple(k for place, k in enumerate(axes) if not present or present[place])
        done[node] = Labelled(inner, labels).arranged(order)
    for node in whole:
        shape = tuple(node.shape[k] for k in order)
        done[node] = step(node.op, *(done[x] for x in node.args), shape=shape, detail=node.detail)
    return done[tensor]


def _as_one_sum(node: Node) -> Node | None:
    """Σ v (a − b) − Σ w (b − a) = Σ (v + w) (a − b), as in the forces between pairs of points."""
    match node:
        case Node(
            "add" | "sub",
            [
                Node("sum", [Node("mul", [Node("align") as v, Node("sub") as gaps])]) as left,
                Node("sum", [Node("mul", [Node("align") as w, Node("sub") as other])]) as right,
            ],
        ) if _is_tensor_sum(left) and (left.detail, v.detail) == (right.detail, w.detail):
            if gaps.args not in (other.args, other.args[::-1]):
                return None
            op = "add" if (node.op == "add") == (gaps == other) else "sub"
            weights = v.with_args((step(op, *v.args, *w.args, shape=v.args[0].shape),))
            return left.with_args((left.args[0].with_args((weights, gaps)),))
    return None


def _fenced(plan: Node) -> Node:
    """Keep each sum over a tensor in a loop of its own, which on a CPU can be ten times as fast.

    A fence after the sum keeps XLA from fusing later steps into it. Each sum also gets its own
    fenced copy of the small arrays, or XLA would store a tensor in order to share it among sums.
    """
    done: dict[Node, Node] = {}
    latest: dict[Node, Node] = {}  # The most recent copy of each small array.
    for node in walk(plan):
        done[node] = found = node.with_args(tuple(done[x] for x in node.args))
        if not _is_tensor_sum(node) or node.is_complex:
            continue
        small, whole = _parts(found.args[0])
        if all(x.op in _CHEAP for x in whole):
            copies = {x: _fence(latest[x]) if x in latest else x for x in small if x.ndim}
            latest |= copies
            own = {x: x for x in small} | copies
            for x in whole:
                own[x] = x.with_args(tuple(own[arg] for arg in x.args))
            found = found.with_args((own[found.args[0]],))
        done[node] = _fence(found)
    return done[plan]


def _fence(node: Node) -> Node:
    if node.op == "align":
        return node.with_args((_fence(*node.args),))
    return step("_fence", node, shape=node.shape)


define(
    name="_fence",
    summary="The identity, written as reduce_precision so that XLA fuses no sum across it.",
    differential=constant,
    source={"jax": "_fence({0})"},
    helpers={
        "jax": """
def _fence(x):
    return jax.lax.reduce_precision(x, jnp.finfo(x.dtype).nexp, jnp.finfo(x.dtype).nmant)"""
    },
)
