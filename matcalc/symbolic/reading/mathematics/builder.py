"""Give a syntax tree its meaning, now that the kind of each symbol is known."""

import re
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice
from typing import Any

from matcalc.errors import ParseError, ShapeError
from matcalc.symbolic.expression import nodes, operators as ops
from matcalc.symbolic.expression.ambiguity import matrix_functions_in_traces
from matcalc.symbolic.expression.indices import index
from matcalc.symbolic.expression.nodes import Node, postorder
from matcalc.symbolic.expression.sizes import Size
from matcalc.symbolic.expression.text import brief
from matcalc.symbolic.functions import apply
from matcalc.symbolic.functions.complex_numbers import conj
from matcalc.symbolic.reading import calls
from matcalc.symbolic.reading.calls import Value
from matcalc.symbolic.reading.dialect import Dialect
from matcalc.symbolic.reading.indexing import END, Range
from matcalc.symbolic.reading.markers import MATLAB_SUBSCRIPT
from matcalc.symbolic.reading.mathematics import ambiguities, derivatives, entries
from matcalc.symbolic.reading.mathematics.block_matrices import grid
from matcalc.symbolic.reading.mathematics.lexer import Lexer
from matcalc.symbolic.reading.mathematics.products import multiply
from matcalc.symbolic.reading.mathematics.reader import TermReader
from matcalc.symbolic.reading.mathematics.subscripts import marked
from matcalc.symbolic.reading.mathematics.syntax import SPACED, Application, Factor, Term
from matcalc.symbolic.reading.reader import Mention
from matcalc.symbolic.reading.scope import Scope
from matcalc.symbolic.reading.source import Source
from matcalc.symbolic.reading.statement import Statement

_COUNTS = ("D", "K", "M", "T")  # The capitals that often count dimensions, classes or steps.
_DOWN_COLUMNS = "{}({}, axis=0)'"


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
        self._subscripts = {t.args[0]: len(t.args) - 1 for t in self._terms if t.op == "subscript"}
        self._numbered = {term: parts for lexer in lexers for term, parts in lexer.numbered.items()}
        self._entries: dict[Term, tuple[str, list[Size]]] = {}
        self._determinants: dict[Term, Term] = {}  # The |A| within each term, for a caret.
        self.transposes_a_vector = False  # x.T does nothing in NumPy, so it signals algebra.
        self.likely_scalars = {name for term in self._terms for name in _likely_scalars(term)}
        self._from_zero = entries.axes_from_zero(self._terms, self.subtrees)

    def subtrees(self, term: Term) -> tuple[Term, ...]:
        if term in self.links:
            return (self.links[term],)
        return term.args[1:] if self.is_exponential(term) else term.args

    def mentions(self) -> Iterator[Mention]:
        sizes = {name for term in self._terms for name in _names_of_sizes(term)}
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
        done = self.values = {}
        for term in self._terms:
            self.at = term.at
            parts = self.subtrees(term)
            args = self.values_of(parts, done)
            if term.op not in ("call", "keyword"):
                self._require_operands(*(part for part in parts if part.op != "range"))
            done[term] = self._value(term, args)
            self._follow_determinants(term, parts)
        self._require_operands(self._body)
        root = done[self._body]
        if self.dialect is not Dialect.PYTHON:
            for call in matrix_functions_in_traces(root):
                if call in self.plain_calls:
                    at = self.plain_calls[call]
                    ambiguities.refuse_matrix_function(self, call.op, call.args[0], at)
        is_matlab = self.dialect is Dialect.MATLAB
        self.refuse_doubtful_total(root, _DOWN_COLUMNS, at_root=is_matlab)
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
                return self._transpose(term, args[0])
            case "power":
                return self._power(term, args)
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
        """Whether spaces part the content of a square bracket in MATLAB, as in [A B] or [1 -1]."""

        def summands(term: Term) -> tuple[Term, ...]:
            return term.args if term.op in ("add", "sub", "neg") else ()

        for term in postorder(inside, summands):
            if term.op == "product" and any(link.operator == SPACED for link in term.detail):
                return True
            if term.op in ("add", "sub") and re.match(
                r"\s.\S", self.source.typed[term.at - 1 :][:3]
            ):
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
        """|A| is a determinant only where the absolute values of the entries would not fit."""
        carried = [self._determinants[part] for part in parts if part in self._determinants]
        if not carried or term.op in ("power", "over", "derivative"):
            return
        meets_array = any(getattr(self.values[part], "ndim", 0) for part in parts)
        names = [part.detail for part in parts if part.op == "function"]
        if meets_array or any(
            map(calls.is_for_arrays, [term.detail] if term.op == "call" else names)
        ):
            self.at = carried[0].at
            ambiguities.refuse_bars(self.values[carried[0].args[0]])
        self._determinants[term] = carried[0]

    def _product(self, term: Term, args: list[Node]) -> Node:
        parts = zip(term.detail, term.args, args, strict=True)
        return multiply(self, [Factor(sign, at, part, node) for (sign, at), part, node in parts])

    def _transpose(self, term: Term, operand: Node) -> Node:
        written, mark = term.args[0].ungrouped(), term.detail
        if mark in ("*", "†") and (not operand.is_complex or (mark == "*" and operand.ndim > 1)):
            shown = brief(operand)
            raise ParseError(
                f"A superscript {mark} has several meanings here. Write ({shown})^H for the "
                f"conjugate transpose, conj({shown}) for the conjugate, or pinv({shown}) for the "
                "pseudo-inverse."
            )
        if mark in ("'", "H", "-H", "†", "*") and operand.is_complex:
            operand = conj(self.call("inv", [operand], {}) if mark == "-H" else operand)
            return operand if mark == "*" else ops.transpose(operand)
        operand = self.call("inv", [operand], {}) if mark == "-H" else operand
        if not operand.ndim and (self.is_conventional(written) or written.op in ("pi", "number")):
            name = brief(operand)
            advice = f'declare {name}="vector"' if written.op == "name" else "use another letter"
            raise ParseError(
                f"{name} is read as a scalar, so its transpose would do nothing. If it is a "
                f"vector, {advice}."
            )
        if not operand.ndim and written.op in ("subscript", "apply"):
            raise ParseError(
                f"{brief(operand)} is read as a scalar, so its transpose would do nothing. Declare "
                "a vector's matrix, or write (A')_ij for an entry of a transpose."
            )
        if written.op == "call" and written.detail == "tr":
            raise ParseError(
                "This transposes the trace itself. Bracket all of the trace's argument."
            )
        if operand in self.plain_totals:  # MATLAB's sum(A)' is a column of sums.
            self.refuse_doubtful_total(operand, _DOWN_COLUMNS, at_root=True)
        self.transposes_a_vector |= operand.ndim == 1
        return ops.transpose(operand)

    def _power(self, term: Term, args: list[Node]) -> Node:
        if self.is_exponential(term):
            if args[0].value == 2 or ("e" in self.scope and self.is_undeclared("e")):
                self.refuse_power_of_e(term.at)
            ambiguities.refuse_matrix_function(self, "exp", args[0], term.at)
            return apply("exp", args[0])
        base, exponent = args
        value = exponent.value
        if term.args[0].detail == "e" and self.is_conventional(term.args[0]) and value is None:
            self.refuse_power_of_e(term.at)
        if (
            value == -1
            and term.args[0].op == "subscript"
            and len(term.args[0].args) == 3
            and not base.ndim
        ):
            raise ParseError("This has two readings. Write (A^-1)_ij, or 1/A_ij.")
        if (
            base.op == "pow"
            and base.args[1] == Node("div", (nodes.ONE, exponent))
            and term.args[0].detail == "norm"
        ):
            return base.args[0]  # ‖x‖_p^p has no root.
        is_stacked = term.args[0].op == "power" and term.args[0].detail == term.detail == "^"
        if is_stacked and self.dialect is not Dialect.MATLAB:
            letter = "e" if self.is_exponential(term.args[0]) else "x"
            raise ParseError(f"This has two readings. Write {letter}^(a^b) or ({letter}^a)^b.")
        if term.detail == "**" and base.ndim == 2:
            self.matrix_powers[self.apply(ops.power, base, exponent)] = term.at
        if term.detail != "^" or not (base.ndim or exponent.ndim > 1):
            return self.apply(ops.power, base, exponent)
        if brief(exponent) in ("T", "-T") and not exponent.ndim:  # A scalar T is declared.
            return ops.transpose(self.call("inv", [base], {}) if exponent.op == "neg" else base)
        if base.ndim == 2 and value == 1:
            raise ParseError("A superscript 1 is usually a label. Write it as a subscript: W_1.")
        if base.ndim == 2 and value is not None and value.denominator == 1:
            return self.apply(lambda matrix: ops.matrix_power(matrix, int(value)), base)
        is_letter = brief(exponent) == "t" and term.args[1].detail != "("  # A^t may transpose.
        if (
            self.could_be_square(base)
            and not exponent.ndim
            and not (is_letter and self.is_undeclared("t"))
        ):
            return self.call("powm", [base, exponent], {})
        elementwise = brief(Node("pow", (base, exponent), base.shape or exponent.shape))
        advice = f"Write {elementwise} for the power of each entry"
        if base.ndim == 1 and value == 2:
            advice += f", or norm({brief(base)})^2 for the squared length"
        if brief(exponent) in ("t", "H"):
            advice += f", or {brief(ops.transpose(base))} for the transpose"
        found = (
            ops.describe(base if base.ndim == 1 else exponent)
            if value is None or base.ndim == 1
            else f"the exponent is {value}"
        )
        raise ShapeError(
            f"^ takes a scalar to any power, or a square matrix to a scalar one, but {found}. "
            f"{advice}."
        )


def _from_one(item: Node | Range) -> Node | Range:
    """A position or range that the text counts from 0."""
    if not isinstance(item, Range):
        return ops.add(item, nodes.ONE)
    if item.last == END:  # A bare colon.
        return item
    return Range(ops.add(item.first, nodes.ONE), ops.add(item.last, nodes.ONE), item.step)


def _names_of_sizes(term: Term) -> Iterator[Term]:
    """The names that a term uses as sizes: in eye(n), as a position, or as a sum's limit."""

    def arithmetic(part: Term) -> tuple[Term, ...]:
        return part.args if part.op in ("add", "sub", "neg", "product", "group", "range") else ()

    sizes = tuple(calls.size_arguments(term.detail if term.op == "call" else term.op, term.args))
    if term.op == "subscript":
        sizes = term.args[1:]
    elif term.op == "over":
        conditions = [condition.ungrouped() for condition in term.args[1:]]
        sizes = tuple(x for c in conditions if any(x.op == "index" for x in c.args) for x in c.args)
    return (part for size in sizes for part in postorder(size, arithmetic))


def _likely_scalars(term: Term) -> Iterator[str]:
    """The letters in a term's exponent, in a root that it divides by, or as a block."""

    def arithmetic(part: Term) -> tuple[Term, ...]:
        is_open = part.op in ("group", "neg", "product") or part.detail in ("frac", "sqrt")
        return part.args if is_open else ()

    places: Sequence[Term] = ()
    if term.op == "blocks":
        places = term.args
    elif (term.op, term.detail) in (("power", "^"), ("call", "norm")):
        places = term.args[1:]
    elif term.op == "product" or term.detail == "frac":
        places = [part for part in term.args[1:] if part.ungrouped().detail == "sqrt"]
    parts = (part for place in places for part in postorder(place, arithmetic))
    names = (part.detail for part in parts if part.op == "name")
    return (name for name in names if name[0].islower() or name in _COUNTS)
