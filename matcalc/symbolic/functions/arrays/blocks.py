"""Arrays that are joined from blocks, such as [A, B; C, D]."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import accumulate
from typing import Any, NamedTuple

import jax.numpy as jnp

from matcalc.errors import ShapeError
from matcalc.symbolic.expression.nodes import ONE, Node, eye, is_zeros, ones, zeros
from matcalc.symbolic.expression.operators import (
    add,
    chain,
    column,
    describe,
    first_difference,
    flipped,
    matmul,
    mul,
    neg,
    sub,
    transpose,
)
from matcalc.symbolic.expression.sizes import Shape, Size, is_at_most
from matcalc.symbolic.expression.spans import Item, Part, Span, span_of, whole_axes
from matcalc.symbolic.expression.text import Printed
from matcalc.symbolic.functions.arrays.linear import rows_and_columns
from matcalc.symbolic.functions.arrays.slices import padded, selected, sliced_along
from matcalc.symbolic.functions.table import define


def joined(blocks: Sequence[Node], axis: int, ndim: int) -> Node:
    """The blocks one after another along `axis`, in an array of `ndim` axes.

    A block that lacks that axis takes one position on it.
    """
    if ndim == 2:  # A vector lies across the axis.
        blocks = [flipped(x) if x.ndim == 1 and x.row == bool(axis) else x for x in blocks]
    across = [_across(block, axis, ndim) for block in blocks]
    for block, shape in zip(blocks, across, strict=True):
        if len(shape) != ndim - 1 or shape != across[0]:
            sizes = first_difference(across[0], shape) if len(shape) == len(across[0]) else None
            message = f"These blocks do not line up: {describe(blocks[0])} and {describe(block)}."
            raise ShapeError(message, sizes)
    length = sum(_length(block, axis, ndim) for block in blocks)
    shape = (*across[0][:axis], length, *across[0][axis:])
    is_row = ndim == 1 and any(block.row for block in blocks)
    return Node("block", tuple(blocks), shape, is_row, axis)


def in_line(axis: int, *cells: Node) -> Node:
    """Cells joined along one axis. The result is a vector if none has the other axis."""
    if len(cells) == 1:
        return cells[0]
    if any(rows_and_columns(cell)[1 - axis] is not None for cell in cells):
        return joined(cells, axis, 2)
    line = joined(cells, 0, 1)
    return replace(line, row=True) if axis else line


def _across(block: Node, axis: int, ndim: int) -> Shape:
    """A block's shape without the axis of joining, which all blocks must share."""
    return block.shape[:axis] + block.shape[axis + 1 :] if block.ndim == ndim else block.shape


def _length(block: Node, axis: int, ndim: int) -> Size:
    return block.shape[axis] if block.ndim == ndim else 1


def _places(y: Node) -> list[Item]:
    """Where each block lies along the axis."""
    lengths = [_length(block, y.detail, y.ndim) for block in y.args]
    starts = accumulate(lengths, initial=0)
    return [
        Span(start, length) if block.ndim == y.ndim else start
        for block, start, length in zip(y.args, starts, lengths, strict=False)
    ]


def partition(x: Node, axis: int) -> list[Size]:
    """The lengths of the blocks along an axis, counted from the last if negative."""
    axis %= x.ndim
    if x.op == "transpose":
        return partition(x.args[0], x.ndim - 1 - axis)
    if x.op != "block":
        return [x.shape[axis]]
    if x.detail == axis:
        return [_length(block, axis, x.ndim) for block in x.args]
    return partition(x.args[0], axis if x.args[0].ndim == x.ndim else axis - (axis > x.detail))


def _as_one_block(y: Node) -> Node | None:
    """[A, B](:, 1:n) is A."""
    (x,) = y.args
    for item, block in zip(_places(x), x.args, strict=True) if x.op == "block" else ():
        if block.ndim == x.ndim and not x.row and y == sliced_along(x, x.detail, item):
            return block
    return None


def _in_place(y: Node, position: int, x: Node) -> Node:
    """Zeros of y's shape, with x in the place of block `position`."""
    items: list[Item] = list(whole_axes(y.shape))
    items[y.detail] = _places(y)[position]
    placed = padded(x, Part(tuple(items)), y.shape)
    return transpose(placed) if y.row else placed


def _evaluate(y: Node, blocks: list[Any], sizes: Mapping[str, int]) -> Any:
    full = [x if x.ndim == y.ndim else jnp.expand_dims(x, y.detail) for x in blocks]
    return jnp.concatenate(full, y.detail)


def _with_full_blocks(y: Node) -> Node:
    """The call as a concatenation, for which every block needs the axis of joining."""

    def full(block: Node) -> Node:
        shape = (*block.shape[: y.detail], 1, *block.shape[y.detail :])
        return block if block.ndim == y.ndim else Node("_unit_axis", (block,), shape)

    return Node("_concatenate", tuple(map(full, y.args)), y.shape, y.row, y.detail)


def _times_vector(y: Node) -> Node | None:
    """[A, B]*x = A*x₁ + B*x₂ and [A; B]*x = [A*x; B*x], which never copy A and B."""
    left, right = y.args
    if left.row and right.op == "block" and right.ndim == 2:
        return flipped(matmul(_transposed(right), flipped(left)))
    if left.op != "block" or (left.ndim, right.ndim) != (2, 1):
        return None
    if left.detail == 0:
        return joined([matmul(block, right) for block in left.args], 0, 1)
    pieces = (sliced_along(right, 0, item) for item in _places(left))
    return chain(add, *map(matmul, left.args, pieces))


def _transposed(y: Node) -> Node:
    blocks = [_transposed(x) if x.op == "block" and x.ndim == 2 else flipped(x) for x in y.args]
    return joined(blocks, 1 - y.detail, 2)


# The simplifier writes [u; v] as S₁'*u + S₂'*v, where each selection S is some rows of the
# identity. The rules below turn such sums back into blocks, for printing.


class _Placed(NamedTuple):
    """An array that is zero but for `blocks`, each with its place along `axis`."""

    axis: int
    blocks: list[tuple[Item, Node]]


def _placed(x: Node) -> _Placed | None:
    """The nonzero blocks of a block array, selection or unit vector, or of a multiple of one."""
    if x.op == "block" and not x.row:
        pairs = zip(_places(x), x.args, strict=True)
        return _Placed(x.detail, [pair for pair in pairs if not is_zeros(column(pair[1]))])
    if x.ndim == 2 and isinstance(item := selected(flipped(x)), Span):
        return _Placed(0, [(item, eye(item.length))])
    if x.op == "matmul" and x.args[1].row and (unit := _placed_unit(x.args[0])):
        return _Placed(0, [(unit[0], x.args[1] if unit[1] == ONE else mul(unit[1], x.args[1]))])
    if unit := _placed_unit(x):
        return _Placed(0, [unit])
    is_scaled = x.op == "neg" or (x.op == "mul" and not x.args[0].ndim)
    if is_scaled and (found := _placed(x.args[-1])):
        blocks = found.blocks
        scaled = [(at, neg(b) if x.op == "neg" else mul(x.args[0], b)) for at, b in blocks]
        return found._replace(blocks=scaled)
    return None


def _placed_unit(x: Node) -> tuple[Item, Node] | None:
    """The position of a unit vector's 1, and the number that the vector is scaled by."""
    scale, vector = x.args if x.op == "mul" and not x.args[0].ndim else (ONE, x)
    position = selected(vector) if vector.ndim == 1 else None
    return None if position is None else (position, scale)


def _assembled(placed: _Placed, like: Node) -> Node | None:
    """The blocks with zeros between them; None if they overlap, or their order is not known."""
    axis, waiting = placed.axis, list(placed.blocks)
    blocks: list[Node] = []
    end: Size = 0

    def gap(length: Size) -> list[Node]:
        if length == 0:
            return []
        along = () if length == 1 else (length,)
        return [zeros(*like.shape[:axis], *along, *like.shape[axis + 1 :])]

    while waiting:
        starts = [span_of(item).start for item, _ in waiting]
        first = next((k for k, s in enumerate(starts) if all(is_at_most(s, t) for t in starts)), 0)
        item, block = waiting.pop(first)
        span = span_of(item)
        if span.step != 1 or not is_at_most(end, span.start):
            return None
        blocks += [*gap(span.start - end), block]
        end = span.start + span.length
    if not is_at_most(end, like.shape[axis]) or like.row:
        return None
    return joined([*blocks, *gap(like.shape[axis] - end)], axis, like.ndim)


def _as_blocks(y: Node) -> Node | None:
    """For a selection S, S'*X = [0; X; 0] and X*S = [0, X, 0]. Also [A; 0]*X = [A*X; 0]."""
    left, right = y.args
    if left.ndim == 2 and (item := selected(flipped(left))) is not None:
        return _assembled(_Placed(0, [(item, right)]), y)
    if y.ndim == right.ndim == 2 and (item := selected(right)) is not None:
        return _assembled(_Placed(1, [(item, left)]), y)
    found = _placed(left) if left.op == "block" and left.ndim == 2 else None
    if not found or len(found.blocks) != 1:
        return None
    ((item, block),) = found.blocks
    if found.axis:
        return matmul(block, sliced_along(right, 0, item))
    return _assembled(_Placed(0, [(item, matmul(block, right))]), y)


def _ones_in_place(y: Node) -> Node | None:
    """The sum of a selection's rows has ones in the positions that it takes."""
    item = selected(y.args[0]) if (y.args[0].ndim, y.detail) == (2, 0) else None
    return (
        _assembled(_Placed(0, [(item, ones(item.length))]), y) if isinstance(item, Span) else None
    )


def _sum_as_blocks(y: Node) -> Node | None:
    """[u; 0] + [0; v] = [u; v]."""
    first, second = y.args
    left, right = _placed(first), _placed(neg(second) if y.op == "sub" else second)
    if all(part.op != "block" for x in y.args for part in (x, *x.args)):
        return None
    if not left or not right or left.axis != right.axis or first.shape != second.shape:
        return None
    blocks = dict(left.blocks)
    for item, block in right.blocks:
        if earlier := blocks.get(item):
            block = sub(earlier, neg(block)) if block.op == "neg" else add(earlier, block)
        blocks[item] = block
    return _assembled(_Placed(left.axis, list(blocks.items())), y)


def _cells(y: Node, args: list[Printed], zero: str, unbracketed: slice) -> list[str]:
    """The text of each block. A row of blocks loses its brackets: [A, B; C], not [[A, B]; C]."""
    is_stack_of_rows = y.ndim == 2 and not _is_horizontal(y)

    def cell(block: Node, written: Printed) -> str:
        if is_zeros(column(block)) and block.ndim:
            sizes = (1, *block.shape) if block.row else block.shape
            return zero.format(",".join(map(str, sizes)))
        is_row = block.op == "block" and _is_horizontal(block)
        return written.text[unbracketed] if is_row and is_stack_of_rows else written.text

    return list(map(cell, y.args, args))


def _is_horizontal(y: Node) -> bool:
    return y.row or y.detail == 1


def _text(y: Node, args: list[Printed]) -> Printed:
    if y.ndim > 2:
        name = "concatenate" if any(block.ndim == y.ndim for block in y.args) else "stack"
        return Printed(f"{name}({', '.join(arg.text for arg in args)}, axis={y.detail})")
    separator = ", " if _is_horizontal(y) else "; "
    return Printed(f"[{separator.join(_cells(y, args, 'zeros({})', slice(1, -1)))}]")


def _latex(y: Node, args: list[Printed]) -> Printed:
    if y.ndim > 2:
        blocks = ", ".join(arg.text for arg in args)
        return Printed(rf"\operatorname{{join}}_{{\text{{axis }} {y.detail}}}({blocks})")
    begin, end = r"\begin{bmatrix} ", r" \end{bmatrix}"
    cells = _cells(y, args, r"\mathbf{{0}}", slice(len(begin), -len(end)))
    return Printed(begin + (" & " if _is_horizontal(y) else r" \\ ").join(cells) + end)


define(
    name="block",
    summary="Arrays joined along an axis.",
    has_own_syntax=True,
    over_batch=lambda y, *blocks: joined(blocks, y.detail + 1, y.ndim + 1),
    evaluate=_evaluate,
    on_complex="holomorphic",
    differential=_in_place,
    definition=lambda y: chain(add, *(_in_place(y, k, x) for k, x in enumerate(y.args))),
    kernel_rewrites={"matmul": _times_vector},
    shown_as={
        "matmul": _as_blocks,
        "add": _sum_as_blocks,
        "sub": _sum_as_blocks,
        "sum": _ones_in_place,
        "slice": _as_one_block,
    },
    computed_as=_with_full_blocks,
    text=_text,
    latex=_latex,
)
define(
    name="_concatenate",
    summary="Blocks that all have the axis along which they are joined.",
    differential=_in_place,
    source={"": "{xp}.concatenate([{args}], {detail})"},
)
define(
    name="_unit_axis",
    summary="An array with one more axis, of length 1.",
    differential=lambda y, _, dx: y.with_args((dx,)),
    source={"": "{xp}.reshape({0}, {shape})"},
)
