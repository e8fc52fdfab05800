"""Name the repeated parts of a long expression, so that it prints as "... where r = X*w - y"."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, count

from matcalc.symbolic.expression.nodes import (
    Kind,
    Node,
    Symbol,
    size_names_in,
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
    numbered = [map(f"{letters[0]}{{}}".format, count(1)) for letters in _LETTERS]
    for node in nodes:
        part = node.with_args(tuple(short[arg] for arg in node.args))
        if uses[node] > 1 and part.length >= _SHORTEST_PART:
            rank = min(node.ndim, 2)
            candidates = chain(_usual_names(node), _LETTERS[rank], numbered[rank])
            name = next(name for name in candidates if name not in used_names)
            used_names.add(name)
            named = Node("symbol", (), node.shape, node.row, Symbol(name, _KINDS[rank], node.shape))
            definitions.append((named, part))
            part = named
        short[node] = part
    return short[root], definitions


def _usual_names(node: Node) -> Iterator[str]:
    if node.op == "sub" and node.ndim:
        yield "r" if node.ndim == 1 else "R"
    if node.op in ("sigmoid", "softmax") and node.ndim:
        yield "p" if node.ndim == 1 else "P"
