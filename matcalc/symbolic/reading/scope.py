"""The symbols of one or several texts: those declared, and those read by convention."""

from collections.abc import Container, Hashable, Iterable, Mapping, Sequence
from itertools import count
from typing import Literal, TypeAlias, TypeVar

from matcalc.errors import FormulaError, ParseError
from matcalc.symbolic.declarations import declared_symbol
from matcalc.symbolic.expression import nodes
from matcalc.symbolic.expression.nodes import Node, Symbol, kind_of
from matcalc.symbolic.expression.sizes import Shape, Size, named_size
from matcalc.symbolic.formula import merge_symbols
from matcalc.symbolic.identifiers import canonical_name, checked_name
from matcalc.symbolic.reading.size_inference import Unknowns, unknowns_in
from matcalc.symbolic.reading.vocabulary import (
    conventional_rank,
    function_named,
    is_usually_function,
    stem,
)

Option = TypeVar("Option")
Question: TypeAlias = tuple[Literal["letter", "indexed", "entry", "function"], str, int]
"""What is undecided, about which name, and that name's number of subscripts."""

_ANGLES = ("theta", "phi")  # These stay real among complex arrays.
_COVARIANCES = ("Sigma", "Lambda")  # With one subscript, each is still a matrix.


class Scope:
    """What each name stands for, and the sizes inferred so far.

    `variables` are the names that a derivative will be taken by. `choices` has the number of the
    option that `guess` takes for a question; any other question gets its first option.
    """

    def __init__(
        self,
        declarations: Mapping[str, object],
        known: Iterable[Symbol],
        variables: Iterable[str] = (),
        choices: Mapping[Question, int] = {},
    ) -> None:
        self.unknowns = Unknowns()
        self.variables = {canonical_name(name) for name in variables}
        self.aliases: dict[str, str] = {}  # Each letter that is declared to be a known function.
        self.indices: set[str] = set()
        self.notes: dict[str, None] = {}  # How indexed names were read.
        self.questions: dict[Question, int] = {}  # Each one asked, and its number of options.
        self.choices = choices
        self._indexed: dict[tuple[str, int], str] = {}  # Such as (x, 1): X, if x_i is a row of X.
        self._symbols = {found.name: found for found in merge_symbols(known)}
        for name, declaration in declarations.items():
            self._declare(checked_name(name), declaration)
        merge_symbols(self._symbols.values())  # Refuses a name that is both a symbol and a size.
        self.declared = frozenset(self._symbols)
        shapes = [shape for found in self._symbols.values() for shape in found.shapes]
        self.sizes = {name for name in nodes.names_in(*shapes) if not unknowns_in(named_size(name))}
        # Whether undeclared arrays are complex, and an undeclared i or j is the imaginary unit.
        self.has_conjugates = False
        self.has_complex_symbols = any(found.is_complex for found in self._symbols.values())
        self.has_unit_size = any(1 in shape for shape in shapes)

    def _declare(self, name: str, declaration: object) -> None:
        if isinstance(declaration, str) and (function := function_named(declaration.strip())):
            self.aliases[name] = function
            return
        earlier = self._symbols.get(name)
        places = count()
        given = [size for shape in (earlier.shapes if earlier else ()) for size in shape]

        def new_size() -> Size:
            place = next(places)
            return given[place] if place < len(given) else self.unknowns.of((name, place))

        self._symbols[name] = declared_symbol(name, declaration, new_size)
        if earlier and earlier != self._symbols[name]:
            raise FormulaError(f"{name} is declared both {earlier.declaration} and {declaration}.")

    def guess(self, question: Question, options: Sequence[Option]) -> Option:
        """The option to try in this reading. See `kind_inference`."""
        self.questions[question] = len(options)
        return options[min(self.choices.get(question, 0), len(options) - 1)]

    @property
    def scalars(self) -> set[str]:
        """The names that are known to be numbers."""
        return self.sizes | {name for name in self._symbols if self.rank(name) == 0}

    def rank(self, name: str) -> int | None:
        """The number of an array's axes; None for a function or an unknown name."""
        found = self._symbols.get(name)
        return len(found.shape) if found and found.kind != "function" else None

    def is_complex(self, name: str) -> bool:
        return name in self._symbols and self._symbols[name].is_complex

    def is_function(self, name: str) -> bool:
        return name in self._symbols and self._symbols[name].kind == "function"

    def is_called(self, name: str, named: Container[str]) -> bool:
        """Whether `name(...)` is a call. Convention decides for a name that is not in `named`."""
        return self.is_function(name) if name in named else is_usually_function(name)

    def __contains__(self, name: str) -> bool:
        return name in self._symbols

    def add_size(self, name: str) -> None:
        """Take an undeclared name as a size, since the text uses it as one."""
        if name not in self.declared:
            self.sizes.add(checked_name(name, "size"))

    def add_symbol(self, name: str, bold: bool) -> None:
        """Give an undeclared name its conventional kind, or else make it a scalar."""
        if name not in self._symbols and name not in self.sizes:
            rank = conventional_rank(name, bold)
            if rank and not bold:
                rank = self.guess(("letter", name, 0), [rank, 0])
            self._add(name, rank)

    def _add(self, name: str, rank: int) -> None:
        shape = self._new_shape(name, rank)
        is_complex = bool(rank) and self.has_conjugates and stem(name) not in _ANGLES
        self._symbols[name] = Symbol(checked_name(name), kind_of(shape), shape, (), is_complex)

    def _new_shape(self, owner: Hashable, rank: int) -> Shape:
        return tuple(self.unknowns.of((owner, axis)) for axis in range(rank))

    def add_indexed(self, name: str, subscripts: int, bold: bool, may_rename: bool) -> None:
        """Decide which array a name with subscripts is a part of: x_i may be row i of X."""
        if (name, subscripts) in self._indexed:
            return
        capital = name[0].upper() + name[1:]
        if not may_rename or (len(stem(name)) != 1 and capital not in self.declared):
            capital = name
        options = [  # Each is an array's name and its number of axes.
            (array, rank)
            for array in dict.fromkeys((name, capital))
            if (rank := self.rank(array) or 0) >= subscripts
        ]
        if name not in self.declared and not (options and capital in self.declared):
            most_added = 2 if name[0].isupper() and subscripts == 1 else 1  # A_i may be a matrix.
            lower = [(name if subscripts == 1 else capital, subscripts)]
            higher = [(capital, subscripts + extra) for extra in range(1, most_added + 1)]
            fresh = [pair for pair in lower + higher if pair[0] not in self]
            # A bold x_i is a vector, so prefer row i of X. In code, X[i] keeps X a matrix.
            least = (
                conventional_rank(name, bold) + subscripts * bold if bold or not may_rename else 0
            )
            least = 3 if name in _COVARIANCES and subscripts == 1 else least
            options = sorted(options + fresh, key=lambda pair: (pair[1] < least, pair[1]))
        if not options:
            found = self._symbols.get(name) or self._symbols[capital]
            raise ParseError(
                f"{found.name} is read as {found.declaration}, which has too few axes for these "
                "subscripts. Declare it, or give one of its uses another name."
            )
        array, rank = self.guess(("indexed", name, subscripts), options)
        if array not in self:
            self._add(array, rank)
        self._indexed[name, subscripts] = array
        part = f"{name}_{'ijkl'[:subscripts]}"
        if rank > subscripts and may_rename:
            self.notes[f"{array} has {'rows' if rank == 2 else 'slices'} {part}"] = None
        elif array != name:
            self.notes[f"{array} has entries {part}"] = None

    def add_function(self, name: str) -> None:
        """Take an undeclared name as a function. Its first call gives its declaration."""
        self._symbols.setdefault(checked_name(name), Symbol(name, "function", ()))

    def function(self, name: str, arguments: Sequence[Node], gives: str | None) -> Node:
        """A function symbol. An undeclared one `gives` a "scalar", an "array" or "entries"."""
        if not self._symbols[name].takes:
            ranks = [argument.ndim for argument in arguments]
            other = "entries" if max(ranks) > 1 else "array"
            gives = gives or self.guess(("function", name, 0), ["scalar", other])
            ranks = [0] * len(ranks) if gives == "entries" else ranks
            takes = tuple(self._new_shape((name, k), rank) for k, rank in enumerate(ranks))
            value = self._new_shape(name, int(gives == "array"))
            self._symbols[name] = Symbol(name, "function", value, takes)
        return self.node(name)

    def node(self, name: str, subscripts: int = 0) -> Node:
        name = self._indexed.get((name, subscripts), name)
        if name in self.sizes:
            return nodes.size_number(named_size(name))
        return nodes.symbol(self.unknowns.resolved(self._symbols[name]))

    def symbols(self) -> tuple[Symbol, ...]:
        return tuple(map(self.unknowns.resolved, self._symbols.values()))

    @property
    def follows_convention(self) -> bool:
        """Whether any symbol was not declared."""
        return len(self._symbols) > len(self.declared)

    def name_sizes(self, taken: Iterable[str], others: Shape = ()) -> None:
        """Name the sizes of the symbols, so that a first matrix is m×n, and then `others`."""
        shapes = [shape for symbol in self._symbols.values() for shape in symbol.shapes]
        sizes = [size for shape in sorted(shapes, key=len, reverse=True) for size in shape[::-1]]
        used = nodes.names_in(*(shape for symbol in self.symbols() for shape in symbol.shapes))
        taken = {*taken, *self._symbols, *self.sizes, *self.indices, *used}
        self.unknowns.name([*sizes, *others], taken)
