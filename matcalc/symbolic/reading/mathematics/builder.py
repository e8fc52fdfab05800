"""Give a syntax tree its meaning, now that the kind of each symbol is known."""

import re
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice
from typing import Any

from matcalc.errors import ParseError
from matcalc.symbolic.expression import nodes, operators as ops
from matcalc.symbolic.expression.ambiguity import matrix_functions_in_traces
from matcalc.symbolic.expression.indices import index
from matcalc.symbolic.expression.nodes import Node, postorder
from matcalc.symbolic.expression.sizes import Size
from matcalc.symbolic.expression.text import brief
from matcalc.symbolic.functions import apply
from matcalc.symbolic.reading import calls
from matcalc.symbolic.reading.calls import Value
from matcalc.symbolic.reading.dialect import Dialect
from matcalc.symbolic.reading.indexing import END, Range
from matcalc.symbolic.reading.markers import MATLAB_SUBSCRIPT
from matcalc.symbolic.reading.mathematics import ambiguities, derivatives, entries, superscripts
from matcalc.symbolic.reading.mathematics.block_matrices import grid
from matcalc.symbolic.reading.mathematics.lexer import Lexer
from matcalc.symbolic.reading.mathematics.products import multiply
from matcalc.symbolic.reading.mathematics.reader import TermReader
from matcalc.symbolic.reading.mathematics.roles import likely_scalars, names_of_sizes
from matcalc.symbolic.reading.mathematics.subscripts import marked
from matcalc.symbolic.reading.mathematics.syntax import SPACED, Application, Factor, Term
from matcalc.symbolic.reading.reader import Mention
from matcalc.symbolic.reading.scope import Scope
from matcalc.symbolic.reading.source import Source
from matcalc.symbolic.reading.statement import Statement


class Builder(TermReader):
    """Reads the statements of a text that is not Python code."""

    def __init__(
        self, source: Source, statements: Sequence[Statement], dialect: Dialect, scope: Scope
    ) -> None:
        # Lark is slow to import.
        from matcalc.symbolic.reading.mathematics.grammar import parse_tokens

        expressions, targets = marked(statements, scope)
        super().__init__(source, dialect, scope, statements, targets)
        lexers = [Lexer(part, dialect, self.known_names, scope) for part in expressions]
        trees = [
            parse_tokens(lexer.tokens(), part)
            for lexer, part in zip(lexers, expressions, strict=True)
        ]
        uses = [
            {t: t.detail for t in postorder(tree, lambda t: t.args) if t.op == "name"}
            for tree in trees
        ]
        self._body = self.link(trees, uses)
        self._terms = list(postorder(self._body, self.subtrees))
        # The number of subscripts on each term that has any.
        self._subscripts = {t.args[0]: len(t.args) - 1 for t in self._terms if t.op == "subscript"}
        self._numbered = {term: parts for lexer in lexers for term, parts in lexer.numbered.items()}
        self._entries: dict[Term, tuple[str, list[Size]]] = {}  # Each x_1 that is an entry of x.
        self._determinants: dict[Term, Term] = {}  # The |A| within each term, for a caret.
        self.likely_scalars = {name for term in self._terms for name in likely_scalars(term)}
        self._from_zero = entries.axes_from_zero(self._terms, self.subtrees)

    def subtrees(self, term: Term) -> tuple[Term, ...]:
        if term in self.links:
            return (self.links[term],)
        return term.args[1:] if self.is_exponential(term) else term.args

    def mentions(self) -> Iterator[Mention]:
        sizes = {name for term in self._terms for name in names_of_sizes(term)}
        for term in self._terms:
            if term in self._entries:
                array, positions = self._entries[term]
                if array not in self.definitions:
                    yield Mention(array, term.at, subscripts=len(positions))
            elif term.op == "name" and term not in self.links:
                yield Mention(term.detail, term.at, term in sizes, self._subscripts.get(term, 0))
            elif term.op == "apply":
                yield Mention(term.detail.name, term.at, is_called=True)

    def find_symbols(self) -> None:
        """Also decide which numbered names, such as x_1, are entries of an array."""
        mentions = list(self.mentions())
        for term, (array, subscript) in self._numbered.items():
            if term not in self._subscripts and term.detail not in self.scope.variables:
                has_only_numbers = all(mention.name != array for mention in mentions)
                starts_at_zero = has_only_numbers and (array, "0") in self._numbered.values()
                first = 0 if starts_at_zero or (array.lower(), 0) in self._from_zero else 1
                if positions := entries.positions(self.scope, mentions, array, subscript, first):
                    self._entries[term] = array, positions
        super().find_symbols()
        for array, positions in self._entries.values():  # x_T is the last of the x_t.
            if array not in self.definitions:
                for size, position in zip(
                    self.scope.node(array, len(positions)).shape, positions, strict=False
                ):
                    if not isinstance(position, int):
                        self.scope.unknowns.equate(size, position)

    def build(self) -> Node:
        self.values = {}
        for term in self._terms:
            self.at = term.at
            parts = self.subtrees(term)
            args = self.values_of(parts)
            if term.op not in ("call", "keyword"):
                self._require_operands(*(part for part in parts if part.op != "range"))
            self.values[term] = self._value(term, args)
            self._follow_determinants(term, parts)
        self._require_operands(self._body)
        root = self.values[self._body]
        if self.dialect is not Dialect.PYTHON:
            for call in matrix_functions_in_traces(root):
                if call in self.plain_calls:
                    at = self.plain_calls[call]
                    ambiguities.refuse_matrix_function(self, call.op, call.args[0], at)
        is_matlab = self.dialect is Dialect.MATLAB
        self.refuse_doubtful_total(root, ambiguities.DOWN_COLUMNS, at_root=is_matlab)
        return root

    def _require_operands(self, *terms: Term) -> None:
        for term in terms:
            if not isinstance(self.values[term], Node) or term.op == "keyword":
                self.refuse(term.at, "A symbol, a number or an expression is needed here.")

    def _value(self, term: Term, args: list[Any]) -> Value | Range:
        match term.op:
            case "number":
                return nodes.number(term.detail)
            case "pi" | "imaginary_unit":
                return Node(term.op)
            case "string":
                return term.detail
            case "name" | "keyword" if args:
                return args[0]
            case "name" if term.detail == "I" and self.is_conventional(term):
                return nodes.eye(self.inferred_size(term, term.at))
            case "name" if term in self._entries:
                array, positions = self._entries[term]
                whole = self.scope.node(array, len(positions))
                return self.subscripted(whole, [*map(nodes.size_number, positions)])
            case "name":
                return self.scope.node(term.detail, self._subscripts.get(term, 0))
            case "index":
                self.indexed.setdefault(index(term.detail), term.at)
                return index(term.detail)
            case "end":
                return END
            case "range" if len(args) <= 3:
                return Range(args[0], args[-1], calls.integer(args[1], "A step") if args[2:] else 1)
            case "subscript":
                return self._subscript(term, args[0], args[1:])
            case "over":
                return self.bind_index(term.detail[0], term.detail[1], args[0], args[1:])
            case "derivative":
                return self.apply(partial(derivatives.pasted, term.detail), *args)
            case "apply":
                return self._application(term.detail, args)
            case "blocks":
                ambiguities.refuse_commutator(self, term, args)
                cells = iter(args)
                return grid(self, [list(islice(cells, length)) for length in term.detail])
            case "ones" | "eye":
                return self.call(term.op, args, {}) if args else self.ones(term)
            case "function":
                return nodes.ONE  # The product that holds it supplies its argument.
            case "group":
                return self._group(term, args[0])
            case "bars":
                return self._bars(term, args[0])
            case "neg":
                return ops.neg(args[0])
            case "add":
                return self.apply(ops.add, *args)
            case "sub":
                last = term.args[0]
                while last.op in ("add", "sub", "neg", "product"):
                    last = last.args[-1]
                ambiguities.refuse_flattened_power(self, term, last, self.values[last])
                return self.apply(ops.sub, *args)
            case "transpose":
                return superscripts.transposed(self, term, args[0])
            case "power":
                return superscripts.power(self, term, args)
            case "product":
                return self._product(term, args)
            case "call":
                return self._call(term, args)
        raise ParseError("A transpose sign goes by itself in a superscript, as in A^T or A^{-T}.")

    def _call(self, term: Term, values: list[Any]) -> Value:
        pairs = list(zip(term.args, values, strict=True))
        args = [value for arg, value in pairs if arg.op != "keyword"]
        keywords = {arg.detail: value for arg, value in pairs if arg.op == "keyword"}
        if term.detail == "size" and len(args) == 1:
            self._require_operands(*term.args)
            return tuple(map(nodes.size_number, args[0].shape))
        return self.function(term.detail, args, keywords, term.at)

    def _subscript(self, term: Term, array: Node, items: list[Node | Range]) -> Node:
        if term.detail == MATLAB_SUBSCRIPT and len(items) < array.ndim:
            if items == [Range(nodes.ONE, END)]:
                return self.call("vec", [array], {})
            raise ParseError(f"Give a position along each axis, since {ops.describe(array)}.")
        for axis, item in enumerate(items):
            if entries.axis_of(term, axis) in self._from_zero and term.detail != MATLAB_SUBSCRIPT:
                items[axis] = _from_one(item)
                self.scope.notes[f"{brief(array)} counts from 0"] = None
        return self.subscripted(array, items)

    def _application(self, application: Application, args: list[Node]) -> Node:
        name, by, sign = application
        result = self.unspecified(name, by, args, gives={"J": "array", "'": "entries"}.get(sign))
        declared = self.scope.node(name).detail
        is_scalar_field = len(declared.takes) == 1 and not declared.shape
        if (sign == "'" and any(declared.takes)) or (sign in ("∇", "g") and not is_scalar_field):
            raise ParseError(
                f"{name} is declared {declared.declaration}, so this derivative has several "
                f"layouts. Write grad_{name} if it gives a scalar, and else J_{name}; with several "
                f"arguments, D1_{name} or D2_{name}."
            )
        return ops.transpose(result) if sign == "J" and is_scalar_field else result

    def _group(self, term: Term, content: Node) -> Node:
        if term.detail == "[" and self.dialect is not Dialect.LATEX and self._is_list(term.args[0]):
            raise ParseError("[A B] could be a block matrix or a product. Write [A, B] or (A*B).")
        return content

    def _is_list(self, inside: Term) -> bool:
        """Whether MATLAB would split a square bracket's content at spaces, as in [A B], [1 -1]."""

        def summands(term: Term) -> tuple[Term, ...]:
            return term.args if term.op in ("add", "sub", "neg") else ()

        for term in postorder(inside, summands):
            if term.op == "product" and any(link.operator == SPACED for link in term.detail):
                return True
            around_sign = self.source.typed[term.at - 1 :][:3]
            if term.op in ("add", "sub") and re.match(r"\s.\S", around_sign):
                return True
        return False

    def _bars(self, term: Term, content: Node) -> Node:
        if not content.ndim:
            return apply("abs", content)
        if not self.could_be_square(content):
            ambiguities.refuse_bars(content)
        self._determinants[term] = term
        return self.call("det", [content], {})

    def _follow_determinants(self, term: Term, parts: Sequence[Term]) -> None:
        """Refuse a determinant |A| that meets an array, as in |A|*x or sum(|A|): abs fits too."""
        carried = [self._determinants[part] for part in parts if part in self._determinants]
        if not carried or term.op in ("power", "over", "derivative"):
            return
        meets_array = any(getattr(self.values[part], "ndim", 0) for part in parts)
        unbracketed = [part.detail for part in parts if part.op == "function"]
        functions = [term.detail] if term.op == "call" else unbracketed
        if meets_array or any(map(calls.is_for_arrays, functions)):
            self.at = carried[0].at
            ambiguities.refuse_bars(self.values[carried[0].args[0]])
        self._determinants[term] = carried[0]

    def _product(self, term: Term, args: list[Node]) -> Node:
        parts = zip(term.detail, term.args, args, strict=True)
        return multiply(self, [Factor(sign, at, part, node) for (sign, at), part, node in parts])


def _from_one(item: Node | Range) -> Node | Range:
    """A position or range that the text counts from 0."""
    if not isinstance(item, Range):
        return ops.add(item, nodes.ONE)
    if item.last == END:  # A bare colon.
        return item
    return Range(ops.add(item.first, nodes.ONE), ops.add(item.last, nodes.ONE), item.step)
