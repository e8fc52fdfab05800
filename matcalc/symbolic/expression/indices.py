"""Index notation: entries such as x[i+1], and sums over an index. Indices count from 1.

These nodes exist only during parsing and printing. The parser turns them into array operations, and
the printer uses them for results that have no matrix form.
"""

from collections.abc import Sequence
from typing import NamedTuple

from matcalc.symbolic.expression.nodes import Node, walk
from matcalc.symbolic.expression.sizes import Size

ENTRYWISE_OPERATIONS = {"add", "sub", "neg", "mul", "div", "pow"}  # The function table adds more.


class Subscript(NamedTuple):
    """The position step*index + offset."""

    name: str
    offset: Size = 0
    step: int = 1

    def __str__(self) -> str:
        scaled = self.name if self.step == 1 else f"{self.step}*{self.name}"
        return f"{scaled}+{self.offset}".replace("+-", "-").removesuffix("+0")


class Binder(NamedTuple):
    """An operation over a range of indices: "sum", "prod", "max", "min" or "array".

    The parser binds one index, which takes `length` values starting at `first`. Only the printer
    binds several at once.
    """

    operation: str
    names: tuple[str, ...]
    first: Size = 1
    length: Size = 1


def index(name: str) -> Node:
    """An index, used as a number."""
    return Node("index", detail=name)


def pick(array: Node, subscripts: Sequence[Subscript | None]) -> Node:
    """An entry of `array`. An axis with None, or beyond the subscripts, is kept."""
    padded = (*subscripts, *[None] * (array.ndim - len(subscripts)))
    shape = tuple(size for size, at in zip(array.shape, padded, strict=True) if at is None)
    return Node("pick", (array,), shape, False, padded) if any(padded) else array


def free_indices(root: Node) -> dict[Node, frozenset[str]]:
    """The indices that each part depends on."""
    free: dict[Node, frozenset[str]] = {}
    for node in walk(root):
        names = frozenset[str]().union(*(free[arg] for arg in node.args))
        if node.op == "over":
            names -= {*node.detail.names}
        elif node.op == "pick":
            names |= {subscript.name for subscript in node.detail if subscript}
        free[node] = names | {node.detail} if node.op == "index" else names
    return free
