"""Which entries a slice takes. Positions count from 0 here, and from 1 in print."""

from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeAlias

from matcalc.symbolic.expression.nodes import Node, walk
from matcalc.symbolic.expression.sizes import Shape, Size, is_at_most


class Span(NamedTuple):
    """`length` positions along one axis, from `start`, and `step` apart."""

    start: Size
    length: Size
    step: int = 1

    @property
    def last(self) -> Size:
        return self.start + self.step * (self.length - 1)


Item: TypeAlias = Span | Size
"""The subscript for one axis. A single position drops the axis, as in NumPy."""


def span_of(item: Item) -> Span:
    return item if isinstance(item, Span) else Span(item, 1)


def whole_axes(shape: Shape) -> tuple[Span, ...]:
    return tuple(Span(0, size) for size in shape)


class Part(NamedTuple):
    """A part of an array: an item for each axis."""

    items: tuple[Item, ...]

    @property
    def shape(self) -> Shape:
        return tuple(item.length for item in self.items if isinstance(item, Span))

    @property
    def sizes(self) -> Shape:
        """The sizes that must be known to take the part."""
        return tuple(size for item in self.items for size in span_of(item)[:2])

    def source(self, spelled: Callable[[Size], str]) -> str:
        """The part as a Python subscript."""

        def text(item: Item) -> str:
            if not isinstance(item, Span):
                return spelled(item)
            start = "" if item.start == 0 else spelled(item.start)
            stop = spelled(item.start + item.step * item.length)
            return f"{start}:{stop}" + f":{item.step}" * (item.step != 1)

        return ", ".join(map(text, self.items))


class Limit(NamedTuple):
    """A condition on the sizes, low ≤ high, without which the slice `node` is out of range."""

    low: Size
    high: Size
    node: Node


def limits_of(node: Node) -> Iterator[Limit]:
    """The conditions that one slice sets."""
    for item, size in zip(node.detail.items, node.args[0].shape, strict=True):
        span = span_of(item)
        for low, high in ((0, span.start), (0, span.length), (span.last + 1, size)):
            yield Limit(low, high, node)


def open_limits(root: Node) -> list[Limit]:
    """The slices' range conditions that cannot be checked until the sizes are known."""
    found = (limit for node in walk(root) if node.op == "slice" for limit in limits_of(node))
    return list({limit[:2]: limit for limit in found if not is_at_most(*limit[:2])}.values())
