"""Array operations as NumPy understands them, on values whose axes carry index labels."""

from collections.abc import Sequence
from fractions import Fraction
from string import ascii_lowercase
from typing import Any, NamedTuple

from matcalc.symbolic.expression.nodes import Node
from matcalc.symbolic.expression.sizes import Shape, Size
from matcalc.symbolic.index.tensors import Indices, Rational


def step(op: str, *args: Node, shape: Shape = (), detail: Any = None) -> Node:
    return Node(op, args, shape, detail=detail)


def literal(value: Rational) -> Node:
    return step("number", detail=Fraction(value))


class Value(NamedTuple):
    """A step, and the index that runs along each of its axes."""

    node: Node
    labels: Indices = ()
    symmetric: bool = False

    @property
    def sizes(self) -> dict[int, Size]:
        return dict(zip(self.labels, self.node.shape, strict=True))

    def relabelled(self, names: Sequence[int]) -> "Value":
        """Label k becomes `names[k]`. Axes that then share a label reduce to their diagonal."""
        labels = tuple(names[label] for label in self.labels)
        distinct = tuple(dict.fromkeys(labels))
        if distinct == labels:
            return self._replace(labels=labels)
        if len(labels) == 2:
            return Value(step("diagonal", self.node, shape=self.node.shape[:1]), distinct)
        return einsum(distinct, self._replace(labels=labels))

    def mapped(self, op: str, detail: Any = None) -> "Value":
        """Apply an operation that keeps the shape."""
        return self._replace(node=step(op, self.node, shape=self.node.shape, detail=detail))

    def arranged(self, labels: Indices) -> Node:
        """The step with its axes in the order of `labels`, ready to broadcast along the others."""
        own = tuple(label for label in labels if label in self.labels)
        node = self.node
        if own != self.labels and not self.symmetric:
            order = tuple(self.labels.index(label) for label in own)
            shape = tuple(node.shape[axis] for axis in order)
            node = (
                transposed(node)
                if len(own) == 2
                else step("permute", node, shape=shape, detail=order)
            )
        if own and own != labels[-len(own) :]:
            present = tuple(label in own for label in labels[labels.index(own[0]) :])
            node = step("align", node, detail=present)
        return node


def transposed(node: Node) -> Node:
    if node.op == "transpose":
        return node.args[0]
    if node.op == "matmul" and any(arg.op == "transpose" for arg in node.args):
        return step("matmul", *map(transposed, node.args[::-1]), shape=node.shape[::-1])
    return step("transpose", node, shape=node.shape[::-1])


def entrywise(op: str, left: Value, right: Value, order: Indices = ()) -> Value:
    """A broadcasting binary operation. New axes are laid out in `order` as far as that says."""
    sizes = left.sizes | right.sizes
    # The operand that would cost most to rearrange decides the layout.
    leader = max(
        (left, right), key=lambda v: (len(v.labels), not v.symmetric, v.node.op != "matmul")
    )
    labels = leader.labels
    if len(labels) < len(sizes):
        labels = tuple(sorted(sizes, key=lambda i: order.index(i) if i in order else len(order)))
    shape = tuple(sizes[label] for label in labels)
    symmetric = len(labels) == 2 and all(v.symmetric or not v.labels for v in (left, right))
    return Value(
        step(op, left.arranged(labels), right.arranged(labels), shape=shape), labels, symmetric
    )


def summed(value: Value, keep: set[int]) -> Value:
    """Sum along the axes whose labels are not in `keep`."""
    labels = tuple(label for label in value.labels if label in keep)
    if labels == value.labels:
        return value
    axes = tuple(axis for axis, label in enumerate(value.labels) if label not in keep)
    shape = tuple(value.sizes[label] for label in labels)
    detail = None if not labels else axes[0] if len(axes) == 1 else axes
    return Value(step("sum", value.node, shape=shape, detail=detail), labels)


def matmul(left: Value, right: Value, shared: int) -> Value:
    """Contract vectors or matrices over their one shared label, with the fewest transposes."""

    def product(first: Value, second: Value) -> tuple[int, Value]:
        before, after = (tuple(i for i in v.labels if i != shared) for v in (first, second))
        nodes = first.arranged((*before, shared)), second.arranged((shared, *after))
        shape = tuple((first.sizes | second.sizes)[label] for label in before + after)
        turns = (nodes[0] != first.node) + (nodes[1] != second.node)
        return turns, Value(step("matmul", *nodes, shape=shape), before + after)

    # The tie-break depends on the steps alone, so that equal products become one step.
    options = (product(left, right), product(right, left))
    return min(options, key=lambda o: (o[0], -o[1].node.args[0].ndim, o[1].node.key))[1]


def einsum(labels: Indices, *values: Value) -> Value:
    sizes = {label: size for value in values for label, size in value.sizes.items()}
    letters = dict(zip(sizes, ascii_lowercase[8:] + ascii_lowercase[:8], strict=False))
    *inputs, output = (
        "".join(map(letters.__getitem__, each)) for each in (*(v.labels for v in values), labels)
    )
    shape = tuple(sizes[label] for label in labels)
    subscripts = f"{','.join(inputs)}->{output}"
    return Value(step("einsum", *(v.node for v in values), shape=shape, detail=subscripts), labels)
