"""Lay out a sum over a tensor that XLA never forms, such as Σⱼ wᵢⱼ (xᵢₖ − zⱼₖ).

XLA's loop is about three times as fast when the summed axis is the last. If the tensor is made
entry by entry from smaller arrays, only those have to be transposed for that.
"""

from collections.abc import Mapping

from matcalc.symbolic.compiling.steps import Labelled, step
from matcalc.symbolic.expression.indices import ENTRYWISE_OPERATIONS
from matcalc.symbolic.expression.nodes import Node, postorder, rewritten
from matcalc.symbolic.expression.sizes import size_value

_SHORTEST_SUM = 64  # A shorter loop gains nothing from vector instructions.


def with_sums_last(plan: Node, sizes: Mapping[str, int]) -> Node:
    """The same steps, with such tensors laid out for their sums."""

    def turned(node: Node) -> Node | None:
        if node.op != "sum" or node.ndim < 2 or node.detail not in range(node.ndim):
            return None
        (tensor,), axis = node.args, node.detail
        length, last = (size_value(tensor.shape[k], sizes) for k in (axis, -1))
        order = (*(k for k in range(tensor.ndim) if k != axis), axis)
        found = _laid_out(tensor, order) if length >= max(last, _SHORTEST_SUM) else None
        return found and step("sum", found, shape=node.shape, detail=node.ndim)

    return rewritten(plan, turned)


def _laid_out(tensor: Node, order: tuple[int, ...]) -> Node | None:
    """The tensor with its axes in `order`; None if that would transpose one of its own size."""

    def is_whole(node: Node) -> bool:
        return node.ndim == tensor.ndim and node.op != "align"

    done: dict[Node, Node] = {}
    for node in postorder(tensor, lambda node: node.args if is_whole(node) else ()):
        if not is_whole(node):
            axes = range(tensor.ndim - node.ndim, tensor.ndim)
            inner, present = (node.args[0], node.detail) if node.op == "align" else (node, None)
            labels = tuple(k for place, k in enumerate(axes) if not present or present[place])
            done[node] = Labelled(inner, labels).arranged(order)
        elif node.op in (*ENTRYWISE_OPERATIONS, "compare", "array"):
            shape = tuple(node.shape[k] for k in order)
            done[node] = step(
                node.op, *(done[x] for x in node.args), shape=shape, detail=node.detail
            )
        else:
            return None
    return done[tensor]
