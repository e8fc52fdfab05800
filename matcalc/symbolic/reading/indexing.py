"""What a subscript means, in every dialect. Positions count from 1."""

from collections.abc import Sequence
from typing import NamedTuple

from matcalc.errors import ParseError
from matcalc.symbolic.expression import nodes
from matcalc.symbolic.expression.indices import Subscript, pick
from matcalc.symbolic.expression.nodes import Node
from matcalc.symbolic.expression.operators import column, describe, flipped
from matcalc.symbolic.expression.sizes import (
    Size,
    monomials,
    named_size,
    size_product,
    smaller_size,
    with_sizes,
)
from matcalc.symbolic.expression.spans import Item, Span
from matcalc.symbolic.expression.text import brief
from matcalc.symbolic.functions import apply
from matcalc.symbolic.functions.arrays.slices import sliced

END = nodes.size_number(named_size("<end>"))
"""The last position along the axis that a subscript is for."""

_LONGEST_POSITION = 40  # In nodes. It bounds the recursion of `affine`.


class Range(NamedTuple):
    """first:step:last, with both ends included."""

    first: Node
    last: Node
    step: int = 1


class Affine(NamedTuple):
    """An integer that is affine in the indices: 2i + n − 1 has steps {i: 2} and offset n − 1."""

    steps: dict[str, int]
    offset: Size

    def plus(self, other: "Affine", times: int = 1) -> "Affine":
        names = {*self.steps, *other.steps}
        steps = {i: self.steps.get(i, 0) + times * other.steps.get(i, 0) for i in sorted(names)}
        return Affine({i: k for i, k in steps.items() if k}, self.offset + times * other.offset)


def affine(node: Node) -> Affine | None:
    """The value of arithmetic on indices, sizes and integers; None for anything else."""
    if node.value is not None:
        return Affine({}, int(node.value)) if node.value.denominator == 1 else None
    if node.op in ("index", "size"):
        return Affine({node.detail: 1}, 0) if node.op == "index" else Affine({}, node.detail)
    if node.op not in ("add", "sub", "neg", "mul", "minimum") or node.length > _LONGEST_POSITION:
        return None
    parts = [part for part in map(affine, node.args) if part]
    if len(parts) < len(node.args):
        return None
    if node.op == "minimum":
        is_fixed = not any(part.steps for part in parts)
        return Affine({}, smaller_size(*(part.offset for part in parts))) if is_fixed else None
    if node.op != "mul":
        left = parts[0] if parts[1:] else Affine({}, 0)
        return left.plus(parts[-1], 1 if node.op == "add" else -1)
    scale, other = sorted(parts, key=lambda part: len(part.steps))
    if not other.steps:
        return Affine({}, scale.offset * other.offset)
    if scale.steps or not isinstance(scale.offset, int):
        return None
    return Affine({}, 0).plus(other, scale.offset)


def subscripted(array: Node, items: Sequence[Node | Range]) -> Node:
    """An entry or a part of `array`. With one subscript, a matrix gives its row as a column."""
    if len(items) > array.ndim:
        raise ParseError(f"There are too many indices, since {describe(array)}.")
    is_row = array.row or (array.ndim == len(items) == 2 and not isinstance(items[0], Range))
    array = column(array)
    fixed: list[Item] = []  # Constant positions and ranges, which are sliced first.
    moving: list[Subscript | None] = []  # Positions with an index, picked from that slice.
    for axis, (item, size) in enumerate(zip(items, array.shape, strict=False)):
        if isinstance(item, Range):
            if item.step < 0:
                array, item = apply("flip", array, axis=axis), _mirrored(item)
            fixed.append(_span(item, size))
            moving.append(None)
            continue
        steps, offset = _position(item, size)
        fixed.append(Span(0, size) if steps else offset - 1)
        moving += [Subscript(name, offset, step) for name, step in steps.items()]
    part = pick(column(sliced(array, fixed)), moving)
    return flipped(part) if is_row and part.ndim == 1 else part


def _position(node: Node, size: Size) -> Affine:
    found = affine(node)
    if found is None or len(found.steps) > 1:
        raise ParseError(
            f"{brief(node)} cannot be a position. One is made of whole numbers, sizes and at most "
            "one index, as i+1 is. To pick entries by labels, multiply by a one-hot matrix."
        )
    return found._replace(offset=with_sizes(found.offset, {END.detail.spelling: size}))


def _mirrored(item: Range) -> Range:
    """The same positions, counted from the other end."""
    first, last = (Node("sub", (Node("add", (END, nodes.ONE)), end)) for end in item[:2])
    return Range(first, last, -item.step)


def _span(item: Range, size: Size) -> Span:
    first, last = _position(item.first, size), _position(item.last, size)
    if first.steps or last.steps or not item.step:
        raise ParseError("A slice has fixed ends and a step. For one that moves, sum over entries.")
    width = monomials(last.offset - first.offset)
    length: Size = 1
    if any(names and count % item.step for names, count in width):
        raise ParseError(
            f"Declare the size as a multiple of the step, as in vector({item.step}*n)."
        )
    for names, count in width:
        length += size_product(count // item.step, *map(named_size, names))
    return Span(first.offset - 1, length, item.step)
