"""Write what has no matrix form entry by entry, with sums over indices, for printing."""

from collections.abc import Collection, Iterator, Sequence
from itertools import chain, count

from matcalc.symbolic.expression.indices import (
    ENTRYWISE_OPERATIONS,
    Binder,
    Subscript,
    free_indices,
    index,
    pick,
)
from matcalc.symbolic.expression.nodes import ONE, ZERO, Node, ones, size_names_in, symbols_in, walk
from matcalc.symbolic.expression.sizes import Size

_LETTERS = "ijklpqrsabcuvw"
_LONGEST_OPENED = 200  # In nodes. A larger operand prints as (...)[i], and not entry by entry.


def in_index_notation(root: Node, taken: Collection[str]) -> Node:
    """Rewrite each einsum in index notation, with the sums and entrywise operations on it.

    Those operations are rewritten only where an array has more than two axes.
    """
    if all(node.op != "einsum" for node in walk(root)):
        return root
    writer = _Writer({*taken, *(found.name for found in symbols_in(root)), *size_names_in(root)})
    for node in walk(root):
        writer.visit(node)
    return writer.written[root]


class _Writer:
    def __init__(self, taken: set[str]) -> None:
        self._taken = taken
        self._opened: set[Node] = set()  # The nodes that are written by their entries.
        self.written: dict[Node, Node] = {}

    def visit(self, node: Node) -> None:
        is_wide = max(part.ndim for part in (node, *node.args)) > 2
        follows_einsum = node.op in (*ENTRYWISE_OPERATIONS, "sum") and self._opened & {*node.args}
        if node.op == "einsum" or (is_wide and follows_einsum):
            self._opened.add(node)
            names = self._fresh(node.ndim, ())
            body = _with_ranges(self._entry(node, names, names), names, node.shape)
            binder = Binder("array", names)
            self.written[node] = Node("over", (body,), node.shape, False, binder) if names else body
        else:
            self.written[node] = node.with_args(tuple(self.written[arg] for arg in node.args))

    def _fresh(self, wanted: int, in_use: Collection[str]) -> tuple[str, ...]:
        letters: Iterator[str] = chain(_LETTERS, map("i{}".format, count(1)))
        free = (name for name in letters if name not in self._taken and name not in in_use)
        return tuple(next(free) for _ in range(wanted))

    def _operand(self, node: Node, at: Sequence[str], in_use: tuple[str, ...]) -> Node:
        """An operand's entry at the indices `at`: written out, or else as a subscript."""
        if node.op == "transpose":
            return self._operand(node.args[0], at[::-1], in_use)
        if node.op == "ones":
            return ONE
        if condition := _as_condition(node, at):
            return condition
        is_open = node in self._opened or (node.ndim and node.op in ENTRYWISE_OPERATIONS)
        if is_open and node.length <= _LONGEST_OPENED:
            return self._entry(node, at, in_use)
        return pick(self.written[node], [*map(Subscript, at)])

    def _entry(self, node: Node, at: Sequence[str], in_use: tuple[str, ...]) -> Node:
        """The entry of `node` at the indices `at`."""
        if node.op in ENTRYWISE_OPERATIONS:
            entries = (self._operand(x, at[len(at) - x.ndim :], in_use) for x in node.args)
            return Node(node.op, tuple(entries), detail=node.detail)
        inputs, output = _labels(node)
        sizes = {
            label: size
            for operand, own in zip(node.args, inputs, strict=True)
            for label, size in zip(own, operand.shape, strict=True)
        }
        summed = [label for label in sizes if label not in output]
        fresh = self._fresh(len(summed), in_use)
        names = dict(zip([*output, *summed], [*at, *fresh], strict=True))
        body = ONE
        for operand, own in zip(node.args, inputs, strict=True):
            factor = self._operand(operand, [names[label] for label in own], in_use + fresh)
            body = _times(body, factor)
        if not fresh:
            return body
        body = _with_ranges(body, fresh, [sizes[label] for label in summed])
        return Node("over", (body,), detail=Binder("sum", fresh))


def _times(left: Node, right: Node) -> Node:
    return right if left == ONE else left if right == ONE else Node("mul", (left, right))


def _with_ranges(body: Node, names: Sequence[str], sizes: Sequence[Size]) -> Node:
    """The body, times ones(n)[i] for each index i that it lacks, to show the range of i."""
    picks = (node for node in walk(body) if node.op == "pick")
    used = {subscript.name for node in picks for subscript in node.detail if subscript}
    used &= free_indices(body)[body]
    for name, size in zip(names, sizes, strict=True):
        if name not in used:
            body = _times(body, pick(ones(size), [Subscript(name)]))
    return body


def _as_condition(pattern: Node, at: Sequence[str]) -> Node | None:
    """The entry of a 0/1 matrix as a comparison of its indices, such as (i < j)."""
    match pattern:
        case Node("equal", [Node("eye"), zero]) if zero == ZERO:
            return Node("not_equal", tuple(map(index, at)))
        case Node("tril" | "triu", [Node("ones")]):
            signs = {("triu", None): "less_equal", ("triu", 1): "less"}
            signs |= {("tril", None): "greater_equal", ("tril", -1): "greater"}
            sign = signs.get((pattern.op, pattern.detail))
            return Node(sign, tuple(map(index, at))) if sign else None
    return None


def _labels(node: Node) -> tuple[list[Sequence], Sequence]:
    """The labels of the operands' axes and of the result's, for an einsum or a sum."""
    if node.op == "einsum":
        inputs, output = node.detail.split("->")
        return inputs.split(","), output
    axes = range(node.args[0].ndim)
    return [axes], [axis for axis in axes if node.detail not in (None, axis)]
