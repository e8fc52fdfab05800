"""Run readers over their texts: once to infer the sizes, and again with those sizes named."""

from collections.abc import Callable, Sequence
from operator import methodcaller
from typing import TypeVar

from matcalc.errors import FormulaError, ParseError, ShapeError, UnknownSizeError
from matcalc.symbolic.calculus.summation import without_indices
from matcalc.symbolic.expression.nodes import Node, names_in
from matcalc.symbolic.expression.sizes import named_size
from matcalc.symbolic.reading.reader import Reader
from matcalc.symbolic.reading.scope import Scope
from matcalc.symbolic.reading.size_inference import is_unknown, unknowns_in
from matcalc.symbolic.reading.source import point

Result = TypeVar("Result")


def built(readers: Sequence[Reader], scope: Scope) -> list[Node]:
    """Each text's expression, with all its sizes named."""
    for step in (methodcaller("find_sizes"), methodcaller("find_symbols")):
        for reader in readers:
            _with_caret(step, reader)
    roots = [_with_caret(methodcaller("build"), reader) for reader in readers]
    if not scope.unknowns.owners:
        return roots
    _settle_sizes(scope, readers, roots)
    return [_with_caret(methodcaller("build"), reader) for reader in readers]


def finished(reader: Reader, root: Node) -> tuple[Node, dict[Node, str]]:
    """The expression in matrix notation, and the names that the text gave to its parts."""
    names = reader.named_parts()
    if not reader.binders and not reader.indexed:
        return root, names

    def vectorised(reader: Reader) -> tuple[Node, ...]:
        reader.require_bound(root)
        reader.at = min(reader.binders, default=0)
        return without_indices(Node("results", (root, *names))).args

    root, *parts = _with_caret(vectorised, reader)
    return root, dict(zip(parts, names.values(), strict=True))


def _with_caret(step: Callable[[Reader], Result], reader: Reader) -> Result:
    """Run a step, adding to any error a caret and the names of the sizes that it mentions."""
    try:
        return step(reader)
    except FormulaError as error:
        scope = reader.scope
        scope.name_sizes(reader.definitions, tuple(scope.unknowns.owners.values()))
        message = scope.unknowns.spell(str(error))
        if isinstance(error, ShapeError) and scope.follows_convention:
            message += " If a symbol is of another kind, declare it."
        kind = ShapeError if isinstance(error, ShapeError) else ParseError
        raise kind(point(reader.source.typed, reader.at, message)) from None


def _settle_sizes(scope: Scope, readers: Sequence[Reader], roots: list[Node]) -> None:
    """Name the inferred sizes. An I or 1 that touches no symbol takes the only size there is."""
    unknowns = scope.unknowns
    unknowns.settle_products()
    defined = {name for reader in readers for name in reader.definitions}
    shapes = [shape for symbol in scope.symbols() for shape in symbol.shapes]
    open_sizes = set(unknowns_in(*(size for shape in shapes for size in shape)))
    # The sizes that a text names, as eye(n) does, but that no symbol has yet.
    untied = (scope.sizes & names_in(*(root.shape for root in roots))) - names_in(*shapes)
    if len(readers) > 1 and len(open_sizes) == len(untied) == 1:
        unknowns.assign(open_sizes.pop(), named_size(untied.pop()))  # As in the claim 2*eye(n).
    scope.name_sizes(defined)
    candidates = {size for symbol in scope.symbols() for size in symbol.shape}
    for size in (size for root in roots for size in root.shape):
        if is_unknown(free := unknowns.resolve(size)):
            if not candidates:
                scope.name_sizes(defined, (free,))
            elif len(candidates) == 1:
                unknowns.assign(str(free), *candidates)
    for reader in readers:
        for owner, at in reader.unsized.items():
            if unknowns_in(unknowns.of(owner)):
                message = "Nothing settles the size of this. Write it as eye(n) or ones(n)."
                raise UnknownSizeError(point(reader.source.typed, at, message))
