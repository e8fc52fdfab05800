"""What the readers of all dialects share: the symbols of a text, and the place being read."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, NoReturn, TypeVar

from matcalc.errors import ParseError, ShapeError
from matcalc.symbolic.expression import operators as ops
from matcalc.symbolic.expression.ambiguity import doubtful_total
from matcalc.symbolic.expression.nodes import Node
from matcalc.symbolic.expression.sizes import Size
from matcalc.symbolic.expression.text import brief
from matcalc.symbolic.reading import calls
from matcalc.symbolic.reading.dialect import Dialect
from matcalc.symbolic.reading.scope import Scope
from matcalc.symbolic.reading.source import Source

Result = TypeVar("Result")


class Mention(NamedTuple):
    """One use of a name, and its place as typed."""

    name: str
    at: int
    as_size: bool


class Reader(ABC):
    """Builds one text's expression. `at` is the place that an error raised now is about.

    `definitions` has the place of each part that the text names after `where`.
    """

    def __init__(
        self, source: Source, dialect: Dialect, scope: Scope, definitions: dict[str, int]
    ) -> None:
        self.source, self.dialect, self.scope = source, dialect, scope
        self.definitions = definitions
        self.at = 0
        self.misfit: Callable[[Callable, Sequence[Node]], Any] | None = None
        self.unsized: dict[Hashable, int] = {}  # Each I or 1 whose size is inferred, and its place.
        self.plain_totals: dict[Node, int] = {}  # Each bare sum(X) or mean(X), and its place.

    @abstractmethod
    def mentions(self) -> Iterable[Mention]:
        """The names that the expression uses, from left to right."""

    @abstractmethod
    def build(self) -> Node:
        """The expression, with placeholders for the sizes that are still unknown."""

    def apply(self, build: Callable[..., Result], *operands: Node) -> Result:
        """Build a node. Operands that do not fit go to `misfit`, if there is one."""
        try:
            return self.scope.unknowns.apply(build, *operands)
        except ShapeError:
            if self.misfit is None:
                raise
            return self.misfit(build, operands)

    def fits(self, attempt: Callable[[], object]) -> bool:
        """Whether `attempt` could succeed with no misfit."""
        misfit, self.misfit = self.misfit, None
        try:
            return self.scope.unknowns.fits(attempt)
        finally:
            self.misfit = misfit

    @property
    def known_names(self) -> Collection[str]:
        return {*self.scope.declared, *self.scope.sizes, *self.definitions}

    def is_undeclared(self, name: str) -> bool:
        """Whether only convention gives `name` a meaning."""
        known = (self.scope.declared, self.scope.sizes, self.definitions)
        return not any(name in names for names in known)

    def refuse(self, at: int, message: str) -> NoReturn:
        self.at = at
        raise ParseError(message)

    def find_sizes(self) -> None:
        """Take the names that are used as sizes, as in eye(n), to be sizes everywhere."""
        for name, at, as_size in self.mentions():
            self.at = at
            if as_size and self.is_undeclared(name):
                self.scope.add_size(name)

    def find_symbols(self) -> None:
        """Give the remaining names their conventional kinds, in order of appearance."""
        mentions = [m for m in self.mentions() if m.name != "I" or not self.is_undeclared("I")]
        styles: dict[str, str] = {}
        for name, self.at, _ in mentions:
            style = self.source.styles.get(self.at, "")
            if styles.setdefault(name, style) != style:
                raise ParseError(
                    f"{name} is written in two styles, which may be two symbols. Write them "
                    f"alike if they are one, or give one a subscript, as in {name}_2."
                )
            if self.is_undeclared(name):
                self.scope.add_symbol(name, "bold" in style)
        for name, self.at, _ in mentions:
            array, _, index = name.partition("_")
            is_entry = index in ("ij", "i_j", "ji", "ii") or (
                index in ("i", "j") and array in self.scope
            )
            if is_entry and self.is_undeclared(name):
                raise ParseError(
                    f"{name} looks like an entry of {array}, and indices are not read. Use "
                    f"matrix notation, or declare {name} if it is a symbol of its own."
                )
        for name, at in self.definitions.items():
            if name not in styles:
                self.refuse(
                    at, f"{name} is defined but never used. Check its spelling, or drop it."
                )

    def values_of(self, parts: Sequence[Hashable], done: Mapping[Any, Any]) -> list[Any]:
        """The values of an expression's parts, which are built before it."""
        if not all(part in done for part in parts):
            raise ParseError("This definition goes in a circle: a name cannot depend on itself.")
        return [done[part] for part in parts]

    def inferred_size(self, owner: Hashable, at: int) -> Size:
        self.unsized[owner] = at
        return self.scope.unknowns.of(owner)

    def could_be_square(self, node: Node) -> bool:
        """Whether `node` is a matrix whose sizes are not declared to differ."""

        def square(matrix: Node) -> Node:
            ops.require_square("", matrix)
            return matrix

        if node.ndim != 2 or ops.has_one_entry(node):
            return False
        return self.fits(lambda: self.apply(square, Node("ones", shape=node.shape)))

    def call(self, name: str, args: list[calls.Value], keywords: dict[str, calls.Value]) -> Node:
        build, operands = calls.bind(name, args, keywords)
        return self.apply(build, *operands)

    def refuse_doubtful_total(self, root: Node, down_columns: str, at_root: bool = False) -> None:
        """Refuse a bare sum(X) that may mean the column sums. `down_columns` spells those."""
        if total := doubtful_total(root, self.plain_totals, at_root):
            name, matrix = total.op, brief(total.args[0], 30)
            whole = (
                f"np.{name}({matrix})"
                if self.dialect is Dialect.PYTHON
                else f"{name}({matrix}, 'all')"
            )
            self.refuse(
                self.plain_totals[total],
                f"{name} of a matrix could cover all entries or, as in MATLAB and plain Python, "
                f"run down each column. Write {whole} or {down_columns.format(name, matrix)}.",
            )

    def refuse_power_of_e(self, at: int) -> NoReturn:
        self.refuse(
            at,
            "e could be Euler's number or a symbol, such as a residual. Write exp(...) for the "
            'exponential, or declare the symbol, as in e="vector".',
        )
