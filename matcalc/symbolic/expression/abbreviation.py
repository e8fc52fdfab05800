"""Name parts of an expression, so that it prints as "... where r = X*w - y"."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, count
from types import MappingProxyType
from typing import TypeAlias

from matcalc.symbolic.expression.nodes import Node, placeholder, size_names_in, symbols_in, walk

Names: TypeAlias = Mapping[Node, str]
"""What the user called some parts of a formula."""

NO_NAMES: Names = MappingProxyType({})

_LETTERS = ("csqa", "uvzh", "MGHZ")  # For scalars, vectors and matrices.
_ACTIVATIONS = {"softmax": "p", "sigmoid": "p", "tanh": "h"}
_SHORTEST_PART = 5  # In nodes.
_LEAST_SAVING = 4  # In nodes. softmax(x) is named at its third use, and tanh(W*x) at its second.


def name_parts(
    roots: Sequence[Node], longest: int, taken: Iterable[str] = (), names: Names = NO_NAMES
) -> tuple[tuple[Node, ...], list[tuple[Node, Node]]]:
    """Return the expressions in terms of new symbols, and their definitions, innermost first.

    Parts in `names` get those names, and a repeated activation or unit vector gets its usual one.
    Other repeated parts are named only if the whole has more than `longest` nodes. New names avoid
    those in `taken`.
    """
    top = Node("results", tuple(roots))
    nodes = list(walk(top))[:-1]
    if any(node.op == "einsum" for node in nodes):
        longest //= 3  # Index notation takes more room for each node.
    if top.length <= longest and not any(x in names or _short_name(x) for x in nodes):
        return top.args, []
    uses = Counter(arg for node in (*nodes, top) for arg in node.args)
    used_names = {*taken, *names.values(), *(s.name for s in symbols_in(top)), *size_names_in(top)}
    numbered = [map(f"{letters[0]}{{}}".format, count(1)) for letters in _LETTERS]
    is_long = _length_with_names(nodes, roots, names) > longest
    short: dict[Node, Node] = {}
    definitions = []
    for node in nodes:
        part = node.with_args(tuple(short[arg] for arg in node.args))
        name = names.get(node) if node.args and top.args != (node,) else None
        saving = (uses[node] - 1) * (part.length + 2 * (node.op == "slice"))
        shortens = is_long and saving and part.length >= _SHORTEST_PART
        is_customary = _short_name(node) and saving >= _LEAST_SAVING
        if not name and (shortens or is_customary):
            rank = min(node.ndim, 2)
            candidates = chain(_usual_names(node), _LETTERS[rank], numbered[rank])
            name = next(name for name in candidates if name not in used_names)
            used_names.add(name)
        short[node] = placeholder(name, node) if name else part
        if name:
            definitions.append((short[node], part))
    return tuple(short[root] for root in roots), definitions


def _length_with_names(nodes: Sequence[Node], roots: Sequence[Node], names: Names) -> int:
    """The number of nodes that are printed if each of `names` is written out once."""
    lengths: dict[Node, int] = {}
    for node in nodes:
        lengths[node] = 1 + sum(1 if arg in names else lengths[arg] for arg in node.args)
    return sum(lengths[node] for node in nodes if node in names or node in roots)


def _short_name(node: Node) -> str | None:
    """The usual name of a part that is named even in a short formula."""
    if node.op == "slice" and node.ndim == 1 and node.args[0].op == "eye":  # A unit vector.
        position = node.detail.items[1]
        return f"e{position + 1}" if isinstance(position, int) else "e0"
    return _ACTIVATIONS.get(node.op)


def _usual_names(node: Node) -> Iterator[str]:
    letter = "r" if node.op == "sub" and node.ndim else _short_name(node)
    if letter:
        yield letter if node.ndim < 2 else letter.upper()
