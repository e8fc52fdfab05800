"""The loops of a comprehension, which are sums over an index."""

import ast
from collections.abc import Iterator
from typing import NamedTuple

from matcalc.errors import ParseError


class Loop(NamedTuple):
    """One `for` of a comprehension.

    `counter` is its variable if it runs over a range, with `limits`. Each of `rows` is a variable
    that runs over an array, with that array.
    """

    name: str
    counter: str | None
    limits: list[ast.expr]
    rows: dict[str, ast.expr]
    conditions: list[ast.expr]

    @classmethod
    def of(cls, clause: ast.comprehension) -> "Loop":
        match clause.target, clause.iter:
            case ast.Name(name), ast.Call(ast.Name("range"), limits) if len(limits) in (1, 2):
                return cls(name, name, limits, {}, clause.ifs)
            case ast.Tuple([ast.Name(name), target]), ast.Call(ast.Name("enumerate"), [array], []):
                return cls(name, name, [], dict(_rows(target, array)), clause.ifs)
        hidden = f"i{clause.target.col_offset}"  # The text names no index for this loop.
        return cls(hidden, None, [], dict(_rows(clause.target, clause.iter)), clause.ifs)


def _rows(target: ast.expr, source: ast.expr) -> Iterator[tuple[str, ast.expr]]:
    """Pair each variable with the array that it runs over, looking inside zip."""
    called = getattr(getattr(source, "func", None), "id", "")
    match target, source:
        case ast.Tuple(targets), ast.Call(ast.Name("zip"), sources) if len(targets) == len(sources):
            for pair in zip(targets, sources, strict=True):
                yield from _rows(*pair)
        case ast.Name(name), _ if called not in ("range", "zip"):
            yield name, source
        case _:
            raise ParseError(
                "A loop is read over range(n), range(a, b), an array, zip or enumerate."
            )
