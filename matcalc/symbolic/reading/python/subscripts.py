"""Python's subscripts, in terms of positions that count from 1."""

import ast
from collections.abc import Callable, Sequence

from matcalc.errors import ParseError
from matcalc.symbolic.expression import operators as ops
from matcalc.symbolic.expression.nodes import ONE, Node
from matcalc.symbolic.expression.sizes import is_at_most
from matcalc.symbolic.expression.text import brief
from matcalc.symbolic.reading import calls
from matcalc.symbolic.reading.indexing import END, Range, affine
from matcalc.symbolic.reading.python import arrays
from matcalc.symbolic.reading.python.arguments import Value, as_array
from matcalc.symbolic.reading.python.arrays import of_node


def _items(subscript: ast.Subscript) -> list[ast.expr]:
    return subscript.slice.elts if isinstance(subscript.slice, ast.Tuple) else [subscript.slice]


def _is_new_axis(item: ast.expr) -> bool:
    match item:
        case ast.Constant(None) | ast.Attribute(attr="newaxis") | ast.Name("newaxis"):
            return True
    return False


def _is_ellipsis(item: ast.expr) -> bool:
    return isinstance(item, ast.Constant) and item.value is Ellipsis


def positions_in(subscript: ast.Subscript) -> list[ast.expr]:
    """The expressions within a subscript that have a value."""
    parts = (
        part
        for item in _items(subscript)
        for part in ((item.lower, item.upper, item.step) if isinstance(item, ast.Slice) else [item])
    )
    return [part for part in parts if part and not _is_new_axis(part) and not _is_ellipsis(part)]


def axes_taken(subscript: ast.Subscript) -> int:
    """The least number of axes that the subscripted array must have."""
    return sum(not _is_new_axis(item) and not _is_ellipsis(item) for item in _items(subscript))


def subscripted(
    subscript: ast.Subscript,
    value: Value,
    positions: Sequence[Value],
    take: Callable[[Node, Sequence[Node | Range]], Node],
) -> Value:
    """An item of a tuple such as a shape, or a part of an array with perhaps axes added."""
    if type(value) is tuple and len(positions) == 1 and not isinstance(subscript.slice, ast.Slice):
        place = calls.integer(as_array(positions[0]).node, "A position in a tuple")
        if not -len(value) <= place < len(value):
            raise ParseError(f"There is no item {place}, since this has {len(value)}.")
        return value[place]
    array, items = as_array(value), _items(subscript)
    spare = array.ndim - axes_taken(subscript)
    if spare < 0 or sum(map(_is_ellipsis, items)) > 1:
        raise ParseError(f"There are too many indices for {brief(array.node)}.")
    values = (as_array(position).node for position in positions)
    taken: list[Node | Range] = []
    added: list[int] = []
    for item in items:
        if _is_new_axis(item):
            added.append(len(added) + sum(isinstance(each, Range) for each in taken))
        elif isinstance(item, ast.Slice):
            limits = (item.lower, item.upper, item.step)
            taken.append(_range(*(next(values) if limit else None for limit in limits)))
        else:
            taken += [Range(ONE, END)] * spare if _is_ellipsis(item) else [_from_one(next(values))]
    if any(item != Range(ONE, END) for item in taken):
        array = of_node(take(array.whole(), taken))
    for axis in added:
        array = arrays.with_new_axis(array, axis)
    return array


def _from_one(position: Node) -> Node:
    """A position as counted from 1. In Python, a negative one counts from the end."""
    found = affine(position)
    is_negative = found and not found.steps and is_at_most(found.offset, -1)
    return ops.add(ops.add(END, position) if is_negative else position, ONE)


def _range(start: Node | None, stop: Node | None, step: Node | None) -> Range:
    stride = calls.integer(step, "A step") if step else 1
    first, last = (ONE, END) if stride > 0 else (END, ONE)
    before = ops.sub if stride > 0 else ops.add
    return Range(
        _from_one(start) if start else first, before(_from_one(stop), ONE) if stop else last, stride
    )
