"""The symbols of one or several texts: those declared, and those read by convention."""

import difflib
import re
from collections.abc import Iterable, Mapping

from matcalc.errors import FormulaError
from matcalc.symbolic.expression import nodes
from matcalc.symbolic.expression.nodes import Kind, Node, Symbol
from matcalc.symbolic.expression.sizes import Shape, named_size
from matcalc.symbolic.formula import Formula, merge_symbols
from matcalc.symbolic.identifiers import checked_name, checked_size
from matcalc.symbolic.reading.unknowns import Unknowns, unknowns_in
from matcalc.symbolic.reading.vocabulary import conventional_kind

_SIZE_COUNTS: dict[Kind, int] = {"scalar": 0, "vector": 1, "matrix": 2, "symmetric": 1, "spd": 1}
_FORMS = "scalar, vector(n), matrix(m,n), symmetric(n) or spd(n); the sizes may be left off"


class Scope:
    """What each name stands for, and the sizes inferred so far."""

    def __init__(self, declarations: Mapping[str, object], known: Iterable[Symbol]) -> None:
        self.unknowns = Unknowns()
        self._symbols = {found.name: found for found in merge_symbols(known)}
        for name, declaration in declarations.items():
            self._declare(checked_name(name), declaration)
        merge_symbols(self._symbols.values())
        self.declared = frozenset(self._symbols)
        shapes = [found.shape for found in self._symbols.values()]
        self.sizes = {name for name in nodes.names_in(*shapes) if not unknowns_in(named_size(name))}
        self.has_unit_size = any(1 in shape for shape in shapes)

    def _declare(self, name: str, declaration: object) -> None:
        kind, sizes = _read_declaration(name, declaration)
        earlier = self._symbols.get(name)
        if earlier and earlier.kind == kind and not sizes:
            return
        symbol = self._new_symbol(name, kind, sizes)
        if earlier and earlier != symbol:
            raise FormulaError(f"{name} is declared both {earlier.declaration} and {declaration}.")
        self._symbols[name] = symbol

    def _new_symbol(self, name: str, kind: Kind, sizes: Shape = ()) -> Symbol:
        sizes = sizes or tuple(self.unknowns.of((name, axis)) for axis in range(_SIZE_COUNTS[kind]))
        return Symbol(name, kind, sizes * 2 if kind in ("symmetric", "spd") else sizes)

    @property
    def scalars(self) -> set[str]:
        """The names that are known to be numbers."""
        return self.sizes | {name for name, found in self._symbols.items() if not found.shape}

    def __contains__(self, name: str) -> bool:
        return name in self._symbols

    def add_size(self, name: str) -> None:
        """Take an undeclared name as a size, since the text uses it as one."""
        if name not in self.declared:
            self.sizes.add(checked_name(name, "size"))

    def add_symbol(self, name: str, bold: bool) -> None:
        """Give an undeclared name its conventional kind."""
        if name not in self._symbols and name not in self.sizes:
            self._symbols[name] = self._new_symbol(
                checked_name(name), conventional_kind(name, bold)
            )

    def node(self, name: str) -> Node:
        if name in self.sizes:
            return nodes.size_number(named_size(name))
        return nodes.symbol(self._resolved(self._symbols[name]))

    def symbols(self) -> tuple[Symbol, ...]:
        return tuple(map(self._resolved, self._symbols.values()))

    def _resolved(self, symbol: Symbol) -> Symbol:
        return symbol._replace(shape=tuple(map(self.unknowns.resolve, symbol.shape)))

    @property
    def follows_convention(self) -> bool:
        """Whether any symbol was not declared."""
        return len(self._symbols) > len(self.declared)

    def name_sizes(self, taken: Iterable[str], others: Shape = ()) -> None:
        """Name the sizes of the symbols, so that a first matrix is m×n, and then `others`."""
        by_rank = sorted(self._symbols.values(), key=lambda symbol: -len(symbol.shape))
        sizes = [size for symbol in by_rank for size in reversed(symbol.shape)]
        used = nodes.names_in(*(symbol.shape for symbol in self.symbols()))
        self.unknowns.name([*sizes, *others], {*taken, *self._symbols, *self.sizes, *used})


def _read_declaration(name: str, declaration: object) -> tuple[Kind, Shape]:
    if isinstance(declaration, Formula) and declaration.node.op == "symbol":
        symbol = declaration.node.detail
        return symbol.kind, symbol.shape[: _SIZE_COUNTS[symbol.kind]]
    if not isinstance(declaration, str):
        raise FormulaError(
            f"{name}= takes a declaration, not a value of type {type(declaration).__name__}. "
            f"Write {_FORMS}. Values go in the call to the formula."
        )
    parts = re.fullmatch(r"\s*(\w+)\s*(?:\((.*)\))?\s*", declaration)
    word = parts[1].lower() if parts else declaration
    kind = next((kind for kind in _SIZE_COUNTS if kind == word), None)
    sizes = re.split("[,×]", parts[2]) if parts and (parts[2] or "").strip() else []
    if kind is None or len(sizes) not in (0, _SIZE_COUNTS[kind]):
        close = [] if kind else difflib.get_close_matches(word[:20], _SIZE_COUNTS, n=1, cutoff=0.5)
        hint = f" Did you mean {close[0]}?" if close else ""
        raise FormulaError(
            f"Cannot read the declaration {name}={declaration[:60]!r}.{hint} Write {_FORMS}."
        )
    return kind, tuple(checked_size(size.strip()) for size in sizes)
