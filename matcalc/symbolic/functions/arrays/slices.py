"""Slices and entries. To the simplifier, a slice is a product with some rows of the identity."""

from collections.abc import Callable, Mapping, Sequence
from numbers import Integral
from typing import Any

from matcalc.errors import FormulaError, ShapeError
from matcalc.symbolic.expression.letters import size_latex
from matcalc.symbolic.expression.nodes import Node, eye
from matcalc.symbolic.expression.operators import column, describe, flipped, matmul
from matcalc.symbolic.expression.primitives import contract
from matcalc.symbolic.expression.sizes import Shape, Size, is_at_most, size_value
from matcalc.symbolic.expression.spans import Item, Part, Span, limits_of, span_of, whole_axes
from matcalc.symbolic.expression.text import ATOM, Printed, brief, within
from matcalc.symbolic.functions.table import define, multilinear


def sliced(x: Node, items: Sequence[Item]) -> Node:
    """The part of x with these items along its first axes. As in MATLAB, X(1,:) is a row."""
    if len(items) > x.ndim:
        raise ShapeError(f"There are too many indices: {describe(x)}.")
    part = Part((*items, *whole_axes(x.shape[len(items) :])))
    if part.items == whole_axes(x.shape):
        return x
    if x.op == "transpose":
        return flipped(sliced(x.args[0], part.items[::-1]))
    is_row = x.row or (x.ndim == 2 and not isinstance(part.items[0], Span))
    node = Node("slice", (x,), part.shape, is_row and len(part.shape) == 1, part)
    if any(is_at_most(high + 1, low) for low, high, _ in limits_of(node)):
        raise ShapeError(f"{brief(node)} is out of range: {describe(x)}.")
    return _merged(node) if x.op == "slice" else node


def sliced_along(x: Node, axis: int, item: Item) -> Node:
    return sliced(x, (*whole_axes(x.shape[:axis]), item))


def by_python_index(x: Node, positions: Sequence[int | slice]) -> Node:
    """x[i, a:b], for integers that count from 0, or if negative from the end."""

    def place(position: object, size: Size, default: Size = 0) -> Size:
        if position is not None and not isinstance(position, Integral):
            raise FormulaError(f"A position is an integer, and not {position!r}.")
        return default if position is None else int(position) + size * (int(position) < 0)

    def item(position: int | slice, size: Size) -> Item:
        if not isinstance(position, slice):
            return place(position, size)
        if position.step not in (None, 1):
            raise FormulaError("A slice with a step is read from text, as in parse('x[::2]').")
        start = place(position.start, size)
        return Span(start, place(position.stop, size, size) - start)

    sizes = (*x.shape, *[1] * len(positions))  # Too many positions are refused below.
    return column(sliced(x, [*map(item, positions, sizes)]))


def _within_span(outer: Span, inner: Item) -> Item:
    """The positions that `inner` takes from among those of `outer`."""
    if not isinstance(inner, Span):
        return outer.start + outer.step * inner
    return Span(outer.start + outer.step * inner.start, inner.length, outer.step * inner.step)


def _merged(node: Node) -> Node:
    """A slice of a slice as one, unless its bounds can be checked only once sizes are known."""
    (inner,) = node.args
    if not all(is_at_most(low, high) for low, high, _ in limits_of(node)):
        return node
    own = iter(node.detail.items)
    items = [_within_span(i, next(own)) if isinstance(i, Span) else i for i in inner.detail.items]
    whole = sliced(inner.args[0], items)
    return whole if whole.row == node.row else flipped(whole)


def selection(size: Size, item: Item) -> Node:
    """The rows of the identity that `item` takes; for a single position, a unit vector."""
    items = (item, Span(0, size)) if isinstance(item, Span) else (Span(0, size), item)
    return Node("slice", (eye(size),), Part(items).shape, False, Part(items))


def selected(node: Node) -> Item | None:
    """The item of a `selection`; None for any other node."""
    if node.op != "slice" or node.args[0].op != "eye":
        return None
    item = node.detail.items[node.ndim == 1]
    return item if node == selection(node.args[0].shape[0], item) else None


def padded(x: Node, part: Part, shape: Shape) -> Node:
    """Zeros of `shape`, with x in `part`: the transpose of a slice."""
    return Node("_padded", (x,), shape, False, part)


def _by_selections(y: Node) -> Node | None:
    """A slice or its transpose, as a product with one selection for each axis that is cut."""
    if selected(y) is not None:
        return None
    (x,) = y.args
    whole = x.shape if y.op == "slice" else y.shape
    part_labels, factors = [], []
    for axis, (item, size) in enumerate(zip(y.detail.items, whole, strict=True)):
        if item == Span(0, size):
            part_labels.append(axis)
        else:
            kept = [~axis] if isinstance(item, Span) else []  # A new label for the shorter axis.
            part_labels += kept
            factors.append((selection(size, item), [*kept, axis]))
    whole_labels = list(range(len(whole)))
    if y.op == "slice":
        return contract(part_labels, y.shape, (x, whole_labels), *factors, row=y.row)
    return contract(whole_labels, y.shape, (x, part_labels), *factors, row=y.row)


def _carry(y: Node, change: Node, forwards: bool) -> Node:
    start, end = (y.args[0], y) if forwards else (y, y.args[0])
    batch = change.shape[start.ndim :]
    part = Part(y.detail.items + whole_axes(batch))
    if (y.op == "slice") == forwards:
        return Node("slice", (change,), part.shape, False, part)
    return padded(change, part, end.shape + batch)


def _evaluate(y: Node, args: list[Any], sizes: Mapping[str, int]) -> Any:
    def position(item: Item) -> Any:
        start, length = (size_value(size, sizes) for size in span_of(item)[:2])
        if not isinstance(item, Span):
            return start
        return slice(start, start + item.step * length, item.step)

    return args[0][tuple(map(position, y.detail.items))]


def _subscripts(y: Node, spelled: Callable[[Size], str]) -> str:
    def text(item: Item, size: Size) -> str:
        if not isinstance(item, Span):
            # x(n-1) would be a product, so the last entries of a vector count from its end.
            if spelled is str and y.args[0].ndim == 1 and not isinstance(item, int):
                return f"end+{item + 1 - size}".replace("+-", "-").removesuffix("+0")
            return spelled(item + 1)
        step = [item.step] * (item.step != 1)
        limits = map(spelled, (item.start + 1, *step, item.last + 1))
        return ":" if item == Span(0, size) else ":".join(limits)

    return ",".join(map(text, y.detail.items, y.args[0].shape))


def _latex(y: Node, args: list[Printed]) -> Printed:
    if y.ndim == 1 and (position := selected(y)) is not None:
        return Printed(rf"\mathbf{{e}}_{{{size_latex(span_of(position).start + 1)}}}")
    is_bare = y.args[0].op in ("symbol", "eye") and "_" not in args[0].text
    base = args[0].text if is_bare else rf"\left[{args[0].text}\right]"
    return Printed(f"{base}_{{{_subscripts(y, size_latex)}}}")


def _as_slice(y: Node) -> Node | None:
    """A selection times an array is a slice of it."""
    left, right = y.args
    if left.op == "matmul" and left.ndim and not right.row and selected(left.args[1]) is not None:
        inner = _as_slice(matmul(left.args[1], right)) if left.args[1].ndim == 2 else None
        return inner and matmul(left.args[0], inner)
    if right.row:  # An outer product sums over nothing.
        return None
    if (item := selected(column(left))) is not None:
        return sliced_along(right, 0, item)
    if (item := selected(flipped(right) if right.ndim == 2 else right)) is not None:
        return sliced_along(left, left.ndim - 1, item)
    return None


def _over_batch(y: Node, x: Node) -> Node:
    part = Part((Span(0, x.shape[0]), *y.detail.items))
    if y.op == "slice":
        return column(sliced(x, part.items))
    return padded(x, part, x.shape[:1] + y.shape)


define(
    name="slice",
    summary="A part of an array.",
    has_own_syntax=True,
    over_batch=_over_batch,
    evaluate=_evaluate,
    differential=multilinear,
    carry=_carry,
    definition=_by_selections,
    shown_as={"matmul": _as_slice},
    source={"": "{atom}[{detail}]"},
    text=lambda y, args: Printed(f"{within(args[0], ATOM)}({_subscripts(y, str)})"),
    latex=_latex,
)
define(
    name="_padded",
    summary="Zeros, with the operand in one part of them.",
    over_batch=_over_batch,
    differential=multilinear,
    carry=_carry,
    definition=_by_selections,
    source={"": "_padded({arrays}, {shape}, lambda z: z[{detail}])"},
    helpers={
        "numpy": """
def _padded(x, shape, part):
    result = np.zeros((*shape, 1), x.dtype)  # With one more axis, even an entry is a view.
    part(result)[..., 0] = x
    return result[..., 0]""",
        "torch": """
def _padded(x, shape, part):
    result = x.new_zeros(shape)
    part(result)[...] = x
    return result""",
        "jax": """
def _padded(x, shape, part):
    return jax.linear_transpose(part, jax.ShapeDtypeStruct(shape, x.dtype))(x)[0]""",
    },
)
