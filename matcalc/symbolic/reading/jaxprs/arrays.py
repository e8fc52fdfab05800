"""A JAX array as an expression, which leaves out the axes along which it is constant."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from matcalc.symbolic.expression.nodes import Node
from matcalc.symbolic.expression.operators import column, flipped
from matcalc.symbolic.expression.spans import Item, Span
from matcalc.symbolic.functions import apply
from matcalc.symbolic.functions.arrays.contractions import broadcasting, product, reduced_over
from matcalc.symbolic.functions.arrays.reshape import reshaped
from matcalc.symbolic.functions.arrays.slices import sliced

Lengths = tuple[int, ...]


class Array(NamedTuple):
    """An array of `shape`, which is `node` along `axes` and is broadcast along the others.

    `axes` has no axis of length 1. So x[:, None] + zeros((3, 4)) is the vector x with axes (0,).
    """

    node: Node
    axes: tuple[int, ...]
    shape: Lengths

    def along(self, axes: Iterable[int]) -> "Array":
        """The same array, with its node repeated along those of `axes` that it lacks."""
        wanted = tuple(k for k in sorted({*self.axes, *axes}) if self.shape[k] != 1)
        lengths = tuple(self.shape[k] for k in wanted)
        return Array(product(wanted, lengths, (self.node, self.axes)), wanted, self.shape)

    @property
    def squeezed(self) -> Node:
        """The node with all axes but those of length 1."""
        return self.along(range(len(self.shape))).node

    @property
    def full(self) -> Node:
        """The node with all axes."""
        return product(range(len(self.shape)), self.shape, (self.node, self.axes))


def long_axes(shape: Sequence[int]) -> tuple[int, ...]:
    """The axes that `squeeze` keeps."""
    return tuple(axis for axis, length in enumerate(shape) if length != 1)


def long_lengths(shape: Sequence[int]) -> Lengths:
    return tuple(length for length in shape if length != 1)


def of_squeezed(node: Node, shape: Lengths) -> Array:
    """The inverse of `Array.squeezed`."""
    return Array(column(node), long_axes(shape), shape)


def of_full(node: Node, shape: Lengths) -> Array:
    """The inverse of `Array.full`."""
    axes = long_axes(shape)
    return of_squeezed(
        product(axes, tuple(shape[k] for k in axes), (node, range(len(shape)))), shape
    )


def entrywise(build: Callable[..., Node], operands: Sequence[Array], shape: Lengths) -> Array:
    """An operation on each entry. An operand is a scalar, or has as many axes as the result."""
    axes = tuple(sorted({axis for x in operands for axis in x.axes}))
    lengths = tuple(shape[axis] for axis in axes)
    nodes = (broadcasting(x.node, [*map(axes.index, x.axes)], lengths) for x in operands)
    return Array(build(*nodes), axes, shape)


def moved(x: Array, places: Sequence[int | None], shape: Lengths) -> Array:
    """The array with axis k at `places[k]` of a new shape, and repeated along the others."""
    own = [place for axis in x.axes if (place := places[axis]) is not None]
    axes = tuple(sorted(own))
    return Array(product(axes, tuple(shape[k] for k in axes), (x.node, own)), axes, shape)


def without_axes(x: Array, axes: Sequence[int]) -> Array:
    """The array without some axes that its node lacks."""
    kept = [axis for axis in range(len(x.shape)) if axis not in axes]
    return Array(x.node, tuple(map(kept.index, x.axes)), tuple(x.shape[axis] for axis in kept))


def reduced(name: str, x: Array, axes: Sequence[int]) -> Array:
    """A reduction such as sum or max over some axes."""
    x = x.along(axes)
    own = [place for place, axis in enumerate(x.axes) if axis in axes]
    node = reduced_over(name, x.node, own) if own else x.node
    return without_axes(Array(node, tuple(k for k in x.axes if k not in axes), x.shape), axes)


def along_axis(name: str, x: Array, axis: int) -> Array:
    """A function such as cumsum along one axis. On an axis of length 1 it must be the identity."""
    x = x.along([axis])
    return x._replace(node=apply(name, x.node, axis=x.axes.index(axis))) if axis in x.axes else x


def subarray(x: Array, spans: Sequence[Span], shape: Lengths) -> Array:
    """A slice of each axis."""
    items: list[Item] = [spans[k] if shape[k] != 1 else spans[k].start for k in x.axes]
    return Array(column(sliced(x.node, items)), tuple(k for k in x.axes if shape[k] != 1), shape)


def with_shape(x: Array, shape: Lengths) -> Array:
    """The same entries, row after row, in another shape."""
    old, new = long_axes(x.shape), long_axes(shape)
    lengths = long_lengths(shape)
    if not x.axes or lengths == long_lengths(x.shape):
        return Array(x.node, tuple(new[old.index(axis)] for axis in x.axes), shape)
    if (len(old), len(new)) == (2, 1):
        return of_squeezed(apply("vec", flipped(x.squeezed)), shape)
    return of_squeezed(reshaped(x.squeezed, lengths), shape)
