"""Join the cells of [A, B; C, D] into one array. A 0 stands for a block of zeros of any size."""

from collections.abc import Sequence
from functools import partial

from matcalc.symbolic.expression import nodes
from matcalc.symbolic.expression.nodes import ZERO, Node
from matcalc.symbolic.expression.operators import transpose
from matcalc.symbolic.expression.sizes import Size
from matcalc.symbolic.functions import rows_and_columns
from matcalc.symbolic.functions.arrays.blocks import in_line
from matcalc.symbolic.reading.reader import Reader


def grid(reader: Reader, rows: Sequence[Sequence[Node]]) -> Node:
    """The rows one below another, each with its cells side by side."""
    is_regular = len({len(row) for row in rows}) == 1
    columns = list(zip(*rows, strict=True)) if is_regular else []
    for column in columns:
        widths = [width for cell in column if (width := rows_and_columns(cell)[1]) is not None]
        for width in widths[1:]:
            reader.scope.unknowns.equate(widths[0], width)
    if is_regular:
        rows = [[_stretched(*cell, row) for cell in zip(row, columns, strict=True)] for row in rows]
    lines = [reader.apply(partial(in_line, 1), *row) for row in rows]
    return reader.apply(partial(in_line, 0), *lines)


def _stretched(cell: Node, column: Sequence[Node], row: Sequence[Node]) -> Node:
    """A 0 as a block with its row's height and its column's width; any other cell as it is."""

    def size(cells: Sequence[Node], axis: int) -> list[Size]:
        return [n for other in cells if (n := rows_and_columns(other)[axis]) is not None][:1]

    if cell != ZERO:
        return cell
    height, width = size(row, 0), size(column, 1)
    block = nodes.zeros(*height, *width)
    return transpose(block) if width and not height else block
