"""The few linear operations that all others reduce to. They are never printed.

Differentiation, the simplifier and the compiler need rules for these alone.
"""

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

from matcalc.symbolic.expression.nodes import Node
from matcalc.symbolic.expression.operators import broadcast
from matcalc.symbolic.expression.sizes import Shape, Size

Labels: TypeAlias = tuple[int, ...]


class Subscripts(NamedTuple):
    """The index along each axis of each operand, and of the result, as in `einsum`.

    Beyond `einsum`, the result may repeat an index, to fill a diagonal, and may have one that no
    operand has, to broadcast. The transpose of a contraction is then a contraction too.
    """

    inputs: tuple[Labels, ...]
    output: Labels


def contract(
    output: Sequence[int], shape: Shape, *operands: tuple[Node, Sequence[int]], row: bool = False
) -> Node:
    """The product of the operands, each with its indices, summed over those not in `output`."""
    names: dict[int, int] = {}  # Indices are numbered in order of appearance.
    result, *inputs = (
        tuple(names.setdefault(label, len(names)) for label in labels)
        for labels in (output, *(labels for _, labels in operands))
    )
    subscripts = Subscripts(tuple(inputs), result)
    return Node("contract", tuple(node for node, _ in operands), shape, row, subscripts)


def subscripts_of(node: Node) -> Subscripts | None:
    """The subscripts of a product or transpose; None for any other operation."""
    axes = tuple(range(node.ndim))
    match node.op:
        case "contract":
            return node.detail
        case "mul":
            return Subscripts(tuple(trailing(arg, node) for arg in node.args), axes)
        case "transpose":
            return Subscripts((axes[::-1],), axes)
        case "matmul" if node.args[1].row:
            return Subscripts(((0,), (1,)), axes)
        case "matmul":
            rows = node.args[0].ndim - 1
            return Subscripts(((*axes[:rows], 2), (2, *axes[rows:])), axes)
        case "einsum":
            inputs, output = node.detail.split("->")
            letters = list(dict.fromkeys(output + inputs.replace(",", "")))
            return Subscripts(tuple(tuple(map(letters.index, s)) for s in inputs.split(",")), axes)
    return None


def trailing(operand: Node, result: Node) -> Labels:
    """The axes of an entrywise result along which an operand runs: the last ones."""
    return tuple(range(result.ndim - operand.ndim, result.ndim))


def gate(slope: Node, change: Node) -> Node:
    """`slope .* change`, but zero where the slope is, even if the change is infinite there.

    So a flat branch, such as that of relu(x) at x < 0, gives 0 and never 0 * inf = NaN.
    """
    operands, widest = broadcast("multiply elementwise", slope, change)
    return Node("gate", operands, widest.shape, widest.row)


def merge_axes(x: Node, axis: int) -> Node:
    """Flatten `axis` and the next into one, along which the second varies faster."""
    shape = (*x.shape[:axis], x.shape[axis] * x.shape[axis + 1], *x.shape[axis + 2 :])
    return Node("merge", (x,), shape, detail=axis)


def split_axis(x: Node, axis: int, slow: Size, fast: Size) -> Node:
    """The inverse of `merge_axes`."""
    return Node("split", (x,), (*x.shape[:axis], slow, fast, *x.shape[axis + 1 :]), detail=axis)
