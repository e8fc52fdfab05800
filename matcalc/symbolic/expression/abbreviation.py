"""Name the repeated parts of a long expression, so that it prints as "... where r = X*w - y"."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import count

from matcalc.symbolic.expression.nodes import (
    Kind,
    Node,
    Symbol,
    size_names_in,
    symbol,
    symbols_in,
    walk,
)

_KINDS: tuple[Kind, ...] = ("scalar", "vector", "matrix")
_LETTERS = ("csqa", "uvzh", "MGHZ")  # For scalars, vectors and matrices.
_SHORTEST_PART = 5


def name_parts(
    root: Node, longest: int, taken: Iterable[str] = ()
) -> tuple[Node, list[tuple[Node, Node]]]:
    """Return the expression in terms of new symbols, and their definitions, innermost first.

    An expression of at most `longest` nodes is left whole. No new name is in `taken`.
    """
    if root.length <= longest:
        return root, []
    nodes = list(walk(root))
    uses = Counter(arg for node in nodes for arg in node.args)
    used_names = {*taken, *(found.name for found in symbols_in(root)), *size_names_in(root)}
    short: dict[Node, Node] = {}
    definitions = []
    for node in nodes:
        part = node.with_args(tuple(short[arg] for arg in node.args))
        if uses[node] > 1 and part.length >= _SHORTEST_PART and node.ndim <= 2 and not node.row:
            name = next(name for name in _candidates(node) if name not in used_names)
            used_names.add(name)
            named = symbol(Symbol(name, _KINDS[node.ndim], node.shape))
            definitions.append((named, part))
            part = named
        short[node] = part
    return short[root], definitions


def _candidates(node: Node) -> Iterator[str]:
    if node.op == "sub" and node.ndim:
        yield "r" if node.ndim == 1 else "R"
    if node.op in ("sigmoid", "softmax") and node.ndim:
        yield "p" if node.ndim == 1 else "P"
    letters = _LETTERS[node.ndim]
    yield from letters
    yield from (f"{letters[0]}{index}" for index in count(1))
