"""What the readers of all dialects share: the symbols of a text, and the place being read."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, NoReturn, TypeVar

from matcalc.errors import FormulaError, ParseError, ShapeError
from matcalc.symbolic.expression import operators as ops
from matcalc.symbolic.expression.ambiguity import doubtful_total
from matcalc.symbolic.expression.indices import free_indices
from matcalc.symbolic.expression.nodes import Node, postorder, walk
from matcalc.symbolic.expression.sizes import Size
from matcalc.symbolic.expression.text import brief
from matcalc.symbolic.functions import unspecified
from matcalc.symbolic.identifiers import is_valid_name
from matcalc.symbolic.reading import calls
from matcalc.symbolic.reading.dialect import Dialect
from matcalc.symbolic.reading.index_ranges import bind_index
from matcalc.symbolic.reading.indexing import Range, subscripted
from matcalc.symbolic.reading.scope import Scope
from matcalc.symbolic.reading.source import Source
from matcalc.symbolic.reading.statement import Statement

Result = TypeVar("Result")
Tree = TypeVar("Tree", bound=Hashable)


class Mention(NamedTuple):
    """One use of a name, and its place as typed."""

    name: str
    at: int
    as_size: bool = False
    subscripts: int = 0
    is_called: bool = False


class Reader(ABC):
    """Builds one text's expression. `at` is the place that an error raised now is about.

    `targets` has the name that each statement defines, or "".
    """

    def __init__(
        self,
        source: Source,
        dialect: Dialect,
        scope: Scope,
        statements: Sequence[Statement],
        targets: Sequence[str],
    ) -> None:
        self.source, self.dialect, self.scope = source, dialect, scope
        self._statements, self._targets = statements, targets
        self.definitions: set[str] = {name for name in targets if name and len(targets) > 1}
        self.links: dict[Any, Any] = {}  # The tree that defines each use of a name.
        self._defined: dict[Any, str] = {}  # The name of each tree that is used.
        self.values: dict[Any, Any] = {}  # The value of each tree that has been built.
        self.at = 0
        # Builds a stand-in where operands' shapes disagree. Only `parse_leniently` sets it.
        self.misfit: Callable[[Callable, Sequence[Node]], Any] | None = None
        self.unsized: dict[Hashable, int] = {}  # Each I or 1 whose size is inferred, and its place.
        self.plain_totals: dict[Node, int] = {}  # Each bare sum(X) or mean(X), and its place.
        self.indexed: dict[Node, int] = {}  # Each use of an index, and its place.
        self.binders: set[int] = set()  # The place of each sum over an index.
        self.likely_scalars: set[str] = set()  # Letters such as the d of A/√d.
        self.doubts = 0  # How often a function of arrays was given a number.

    def link(self, trees: Sequence[Tree], uses: Sequence[Mapping[Tree, str]]) -> Tree:
        """Tie each use of a name to its definition, and return the tree of the formula's value.

        That is the last statement, unless the first uses names that later ones define, as in
        `J = r'r, r = Xw - y`.
        """
        targets = self._targets
        is_code = self.dialect is Dialect.PYTHON
        main = sum(not line.hoisted for line in self._statements) - 1
        first_is_used = any(targets[0] in names.values() for names in uses[1:])
        if not is_code and not first_is_used and {*targets[1:]} & {*uses[0].values()}:
            main = 0
        lines = list(zip(self._statements, targets, trees, strict=True))
        hoisted: dict[str, Tree] = {}  # The definitions after the main line, which all lines see.
        for line, name, tree in lines[main + 1 :]:
            if hoisted.setdefault(name, tree) is not tree:
                message = f"{name} is defined twice. Give each part its own name."
                raise (line.target or line.expression).error(0, message)
        visible = dict(hoisted)
        for place, (name, tree, names) in enumerate(zip(targets, trees, uses, strict=True)):
            self.links |= {use: visible[word] for use, word in names.items() if word in visible}
            if place < main:
                visible[name] = tree
            elif place == main:
                visible |= hoisted
        self._defined = dict(zip(trees, targets, strict=True))
        used = {trees[main], *self.links.values()}
        for line, name, tree in lines:
            if tree not in used and (line.hoisted or not is_code):
                message = (
                    f"{name or 'This'} is defined but never used. Check its spelling, or drop it."
                )
                raise (line.target or line.expression).error(0, message)
        del self._defined[trees[main]]
        return trees[main]

    @abstractmethod
    def node_of(self, value: Any) -> Node | None:
        """The expression in one of `values`, if it has one."""

    @property
    def parts(self) -> list[Node]:
        """The expressions that were built, also if the reading failed."""
        return [node for node in map(self.node_of, self.values.values()) if node]

    def named_parts(self) -> dict[Node, str]:
        """The names that the text gave to its parts, for printing and for derivatives by them.

        A reassigned name keeps its last value. A part that is also written out elsewhere loses its
        name, since equal expressions are one node.
        """
        last = {name: tree for tree, name in self._defined.items() if tree in self.values}
        parts = {name: self.node_of(self.values[tree]) for name, tree in last.items()}
        whole = Node("results", tuple(node for node in parts.values() if node))
        free = free_indices(whole) if self.indexed else {}
        repeated = self._written_twice() if parts else set()
        for name in self.scope.variables:
            if parts.get(name) in repeated:
                raise FormulaError(
                    f"What {name} stands for is also written out elsewhere, so a derivative by "
                    f"{name} is unclear. Write {name} there too, or make {name} a symbol."
                )
        return {
            node: name
            for name, node in parts.items()
            if node and node.args and not free.get(node) and is_valid_name(name)
            if name not in self.scope and name not in self.scope.sizes and node not in repeated
        }

    def _written_twice(self) -> set[Node]:
        """The expressions that two places in the text spell out."""
        counts: Counter[Node] = Counter()
        for tree, value in self.values.items():
            found = (self.node_of(self.values[part]) for part in self.subtrees(tree))
            operands = set(filter(None, found))
            if node := self.node_of(value):
                counts.update(part for part in walk(node, operands) if part.args)
        return {node for node, count in counts.items() if count > 1}

    @abstractmethod
    def subtrees(self, tree: Any) -> Sequence[Any]:
        """The parts of a syntax tree whose values it needs."""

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
        """Whether the shapes in `attempt` could agree. No size is inferred from it."""
        misfit, self.misfit = self.misfit, None
        try:
            return self.scope.unknowns.fits(attempt)
        finally:
            self.misfit = misfit

    @property
    def known_names(self) -> Collection[str]:
        scope = self.scope
        return {*scope.declared, *scope.sizes, *scope.indices, *self.definitions}

    def is_undeclared(self, name: str) -> bool:
        """Whether only convention gives `name` a meaning."""
        known = (self.scope.declared, self.scope.sizes, self.scope.indices, self.definitions)
        return not any(name in names for names in known)

    def refuse(self, at: int, message: str) -> NoReturn:
        self.at = at
        raise ParseError(message)

    def find_sizes(self) -> None:
        """Take the names that are used as sizes, as in eye(n), to be sizes everywhere."""
        for mention in self.mentions():
            self.at = mention.at
            if mention.as_size and self.is_undeclared(mention.name):
                self.scope.add_size(mention.name)

    def find_symbols(self) -> None:
        """Give the remaining names their conventional kinds, in order of appearance."""
        scope = self.scope
        mentions = [m for m in self.mentions() if m.name != "I" or not self.is_undeclared("I")]
        styles: dict[str, str] = {}
        # Names without subscripts go first: if x is a vector, x_i is its entry.
        for name, self.at, _, subscripts, is_called in sorted(mentions, key=lambda m: m.subscripts):
            style = self.source.styles.get(self.at, "")
            if subscripts:
                scope.add_indexed(
                    name, subscripts, "bold" in style, self.dialect is not Dialect.PYTHON
                )
                continue
            if styles.setdefault(name, style) != style:
                raise ParseError(
                    f"{name} is written in two styles, which may be two symbols. Write them "
                    f"alike if they are one, or give one a subscript, as in {name}_2."
                )
            if is_called:
                scope.add_function(name)
            else:
                scope.add_symbol(name, "bold" in style)
            if is_called != scope.is_function(name):
                raise ParseError(
                    f"{name} is used both as a function and as a symbol. Give a function its "
                    f"argument, as in {name}(x), and write a product as {name}*(...)."
                )
        self._refuse_unbound_entries(mentions)

    def _refuse_unbound_entries(self, mentions: Sequence[Mention]) -> None:
        """Refuse a name such as x_i or A_ij, whose sum was probably left out."""
        indexed = {mention.name for mention in mentions if mention.subscripts}
        for name, self.at, *_ in mentions:
            array, _, index = name.partition("_")
            is_entry = index in ("ij", "i_j", "ji", "ii")
            is_entry |= index in ("i", "j") and array in self.scope
            is_entry |= index in ("n", "N") and array in indexed
            if is_entry and self.is_undeclared(name):
                raise ParseError(
                    f"{name} looks like an entry of {array}, but no sum binds its index. Add the "
                    f"sum, or declare {name} if it is a symbol of its own."
                )

    def subscripted(self, array: Node, items: Sequence[Node | Range]) -> Node:
        with_known_sizes = self.apply(lambda x: x, array)
        part = subscripted(with_known_sizes, items)
        self.indexed.setdefault(ops.column(part), self.at)
        return part

    def bind_index(self, operation: str, name: str, body: Node, conditions: Sequence[Node]) -> Node:
        self.binders.add(self.at)
        return bind_index(operation, name, body, conditions, self.scope.unknowns)

    def require_bound(self, root: Node) -> None:
        """Refuse an index that is used outside its sum."""
        free = free_indices(root)
        for name in sorted(free[root]):
            outside = postorder(root, lambda x: [a for a in x.args if name in free[a]])  # noqa: B023
            self.refuse(
                next((self.indexed[node] for node in outside if node in self.indexed), 0),
                f"No sum binds the index {name} here. Add one, or bracket all that a sum covers. "
                "If the subscript is part of a name, declare that name.",
            )

    def unspecified(
        self, name: str, by: Sequence[int], arguments: Sequence[Node], gives: str | None = None
    ) -> Node:
        """A call of a function symbol, or of its derivative by the arguments at `by`."""
        function = self.scope.function(name, arguments, gives)
        for position in by:
            if not 0 <= position < len(arguments):
                raise ParseError(f"{name} has no argument number {position + 1}.")
            function = unspecified.partial(function, position)
        return self.apply(unspecified.called, function, *arguments)

    def values_of(self, parts: Sequence[Hashable]) -> list[Any]:
        """The values of an expression's parts, which are built before it."""
        if not all(part in self.values for part in parts):
            raise ParseError("This definition goes in a circle: a name cannot depend on itself.")
        return [self.values[part] for part in parts]

    def inferred_size(self, owner: Hashable, at: int) -> Size:
        """The size of an I or a vector of ones, which the rest of the text must settle."""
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
        self.doubts += calls.is_for_arrays(name) and not all(x.ndim for x in operands[:1])
        return self.apply(build, *operands)

    def refuse_doubtful_total(self, root: Node, down_columns: str, at_root: bool = False) -> None:
        """Refuse a bare sum(X) that may mean the column sums, as it does in MATLAB.

        `down_columns` is the template with which this dialect writes those sums.
        """
        if total := doubtful_total(root, self.plain_totals, at_root):
            name = total.op
            matrix = brief(total.args[0], 30)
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
