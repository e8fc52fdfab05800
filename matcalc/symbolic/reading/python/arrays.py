"""NumPy's array operations on expressions: broadcast, reduce, contract and add axes."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from matcalc.errors import ShapeError
from matcalc.symbolic.expression import operators as ops
from matcalc.symbolic.expression.nodes import Node
from matcalc.symbolic.expression.sizes import Shape, Size
from matcalc.symbolic.expression.text import brief
from matcalc.symbolic.functions import apply
from matcalc.symbolic.functions.arrays.contractions import broadcasting, product


class Array(NamedTuple):
    """An expression with NumPy's shape, which may have axes of length 1 that the node lacks.

    `kept` says which axes the node has: `x[:, None]` is the vector x with (True, False). The node
    is never a row vector.
    """

    node: Node
    kept: tuple[bool, ...]

    @property
    def ndim(self) -> int:
        return len(self.kept)

    @property
    def shape(self) -> Shape:
        sizes = iter(self.node.shape)
        return tuple(next(sizes) if is_kept else 1 for is_kept in self.kept)

    def whole(self) -> Node:
        """The expression with all its axes."""
        return _repeated(self, self.shape)

    def describe(self) -> str:
        sizes = ", ".join(map(str, self.shape)) + "," * (self.ndim == 1)
        return f"{brief(self.node)} has shape ({sizes})"


def of_node(node: Node) -> Array:
    return Array(ops.column(node), (True,) * node.ndim)


def _repeated(array: Array, shape: Shape) -> Node:
    """The node, repeated along the axes that it lacks."""
    return product(range(len(shape)), shape, (array.node, _axes(array)))


def _axes(array: Array) -> list[int]:
    return [axis for axis, is_kept in enumerate(array.kept) if is_kept]


def _own_axis(array: Array, axis: int) -> int:
    """The node's number for one of the array's axes."""
    return sum(array.kept[:axis])


def _without_unit_axis(array: Array, axis: int) -> Array:
    """The same array, with an axis whose declared size is 1 taken out of its node."""
    node = apply("sum", array.node, axis=_own_axis(array, axis))
    return Array(node, tuple(is_kept and k != axis for k, is_kept in enumerate(array.kept)))


def entrywise(build: Callable[..., Node], *operands: Array) -> Array:
    """An operation on each entry. Shapes align at their last axes, and a size of 1 stretches."""
    ndim = max(operand.ndim for operand in operands)
    arrays = [at_least(operand, ndim) for operand in operands]
    sizes = []
    for axis in range(ndim):
        size, *others = [x.shape[axis] for x in arrays if x.shape[axis] != 1] or [1]
        if other := next((other for other in others if other != size), None):
            described = " and ".join(x.describe() for x in operands if x.ndim)
            raise ShapeError(f"These do not broadcast: {described}.", (size, other))
        sizes.append(size)
        arrays = [
            _without_unit_axis(x, axis) if x.kept[axis] and x.shape[axis] != size else x
            for x in arrays
        ]
    kept = tuple(any(x.kept[axis] for x in arrays) for axis in range(ndim))
    axes = [axis for axis in range(ndim) if kept[axis]]
    shape = tuple(sizes[axis] for axis in axes)
    compact = (Array(x.node, tuple(x.kept[axis] for axis in axes)) for x in arrays)
    return Array(build(*(broadcasting(x.node, _axes(x), shape) for x in compact)), kept)


def checked_axis(array: Array, axis: int) -> int:
    if not -array.ndim <= axis < array.ndim:
        raise ShapeError(f"There is no axis {axis}: {array.describe()}.")
    return axis % array.ndim


def reduced(
    build: Callable[[Node, Sequence[int]], Node], array: Array, axes: Sequence[int], keepdims: bool
) -> Array:
    """A reduction over `axes`."""
    if axes and not any(array.kept[axis] for axis in axes):
        array = of_node(array.whole())
    node = build(array.node, sorted(_own_axis(array, axis) for axis in axes if array.kept[axis]))
    kept = [is_kept and axis not in axes for axis, is_kept in enumerate(array.kept)]
    return Array(node, tuple(k for axis, k in enumerate(kept) if keepdims or axis not in axes))


def along(name: str, array: Array, axis: int | None) -> Array:
    """A function such as softmax, which runs along an axis and keeps the shape."""
    if axis is not None and not array.kept[axis]:
        array = of_node(array.whole())
    own = None if axis is None else _own_axis(array, axis)
    return array._replace(node=apply(name, array.node, axis=own))


def at_least(array: Array, ndim: int) -> Array:
    """The array with axes of length 1 in front, until it has `ndim`."""
    return Array(array.node, (False,) * (ndim - array.ndim) + array.kept)


def with_new_axis(array: Array, axis: int) -> Array:
    return Array(array.node, (*array.kept[:axis], False, *array.kept[axis:]))


def squeezed(array: Array, axes: Sequence[int]) -> Array:
    """The array without some axes of length 1."""
    for axis in axes:
        if array.shape[axis] != 1:
            raise ShapeError(f"Axis {axis} cannot be squeezed out: {array.describe()}.")
        array = _without_unit_axis(array, axis) if array.kept[axis] else array
    return Array(array.node, tuple(k for axis, k in enumerate(array.kept) if axis not in axes))


def permuted(array: Array, order: Sequence[int]) -> Array:
    own = [_own_axis(array, axis) for axis in order if array.kept[axis]]
    node = product(own, tuple(array.node.shape[k] for k in own), (array.node, sorted(own)))
    return Array(node, tuple(array.kept[axis] for axis in order))


def flattened(array: Array) -> Array:
    """All entries in one vector, row after row."""
    if array.node.ndim == 2:
        return of_node(apply("vec", ops.flipped(array.node)))
    if array.node.ndim > 2:
        raise ShapeError(f"Only a vector or matrix can be flattened, but {array.describe()}.")
    return Array(array.node, (bool(array.node.ndim),))


def matmul(left: Array, right: Array) -> Array:
    """`left @ right`. Axes before the last two are a batch."""
    for operand in (left, right):
        if not operand.ndim:
            raise ShapeError(
                f"@ needs vectors or matrices, but {operand.describe()}. Scale with *."
            )
    if left.shape[-1] != (inner := right.shape[max(right.ndim - 2, 0)]):
        message = f"Cannot multiply: {left.describe()} and {right.describe()}."
        if left.shape[0] == right.shape[0] or left.shape[-1] == right.shape[-1]:
            message += " Is a transpose missing?"
        raise ShapeError(message, (left.shape[-1], inner))
    if max(left.ndim, right.ndim) > 2:
        return _batched_matmul(left, right)
    if left.kept[-1] != right.kept[0]:
        left, right = of_node(left.whole()), of_node(right.whole())
    if left.kept[-1]:
        node = ops.dot(left.node, right.node)
    else:  # A column times a row.
        node = ops.matmul(left.node, ops.transpose(right.node) if left.node.ndim else right.node)
    return Array(ops.column(node), left.kept[:-1] + right.kept[1:])


def _batched_matmul(left: Array, right: Array) -> Array:
    sizes: dict[object, Size] = {}
    operands = []
    for x, own in ((left, ["row", "inner"]), (right, ["inner", "column"])):
        labels = [*range(2 - x.ndim, 0), *own] if x.ndim > 1 else ["inner"]
        for axis in reversed([k for k in range(x.ndim - 2) if x.shape[k] == 1]):  # It broadcasts.
            x = squeezed(x, [axis])
            sizes.setdefault(labels.pop(axis), 1)
        for label, size in zip(labels, x.shape, strict=True):
            if sizes.get(label, 1) not in (1, size):
                described = f"{left.describe()} and {right.describe()}"
                raise ShapeError(f"The batches differ: {described}.", (sizes[label], size))
            sizes[label] = size
        operands.append((x.whole(), labels))
    output = [i for i in (*range(2 - max(left.ndim, right.ndim), 0), "row", "column") if i in sizes]
    return of_node(product(output, tuple(sizes[label] for label in output), *operands))


def kron(left: Array, right: Array) -> Array:
    """NumPy's Kronecker product, which takes a vector beside a matrix as a row."""
    operands = [x.whole() for x in (left, right)]
    if {left.ndim, right.ndim} == {1, 2}:
        operands = [ops.transpose(x) if x.ndim == 1 else x for x in operands]
    return of_node(apply("kron", *operands))
