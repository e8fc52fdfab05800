"""Give a syntax tree its meaning, now that the kind of each symbol is known."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from matcalc.errors import ParseError, ShapeError
from matcalc.symbolic.expression import nodes, operators as ops
from matcalc.symbolic.expression.nodes import Node, postorder, rational_value
from matcalc.symbolic.expression.text import brief
from matcalc.symbolic.functions import FUNCTIONS, apply
from matcalc.symbolic.reading import calls
from matcalc.symbolic.reading.calls import Value
from matcalc.symbolic.reading.dialect import Dialect
from matcalc.symbolic.reading.products import Factor, multiply
from matcalc.symbolic.reading.scope import Scope
from matcalc.symbolic.reading.source import Source
from matcalc.symbolic.reading.syntax import SPACED, Term


@dataclass(frozen=True)
class Syntax:
    """One text as a tree, with the trees of the parts that it names after `where`."""

    source: Source
    dialect: Dialect
    body: Term
    definitions: dict[str, Term]


class Builder:
    """Builds one text's expression. `at` is the place that an error raised now is about."""

    def __init__(self, syntax: Syntax, scope: Scope) -> None:
        self.syntax, self._scope = syntax, scope
        self.at = 0
        self.suggests_matrix_algebra = False
        self._entrywise_powers: list[Term] = []  # Matrices raised with **.
        self.apply: Callable[..., Node] = scope.unknowns.apply
        self.fits = scope.unknowns.fits

    def _parts(self, term: Term) -> tuple[Term, ...]:
        if term.op == "name" and term.detail in self.syntax.definitions:
            return (self.syntax.definitions[term.detail],)
        return term.args[1:] if term.op == "power" and self.is_euler(term.args[0]) else term.args

    def terms(self) -> Iterator[Term]:
        """Each term that has a value, after its parts."""
        return postorder(self.syntax.body, self._parts)

    def is_undeclared(self, term: Term) -> bool:
        """Whether `term` is a name that only convention gives a meaning."""
        known = (self._scope.declared, self._scope.sizes, self.syntax.definitions)
        return term.op == "name" and not any(term.detail in names for names in known)

    def is_euler(self, base: Term) -> bool:
        return base.detail == "e" and self.is_undeclared(base)

    def find_sizes(self) -> None:
        """Take the names that are used as sizes, as in eye(n), to be sizes everywhere."""
        for term in self.terms():
            name = term.detail if term.op == "call" else term.op
            for size in term.args[calls.SIZE_ARGUMENTS.get(name, len(term.args)) :]:
                for part in postorder(
                    size, lambda t: () if t.op in ("call", "keyword") else t.args
                ):
                    if self.is_undeclared(part):
                        self.at = part.at
                        self._scope.add_size(part.detail)

    def find_symbols(self) -> None:
        """Give the remaining names their conventional kinds, in order of appearance."""
        terms = list(self.terms())
        names = [term for term in terms if self.is_undeclared(term) and term.detail != "I"]
        bold = {term.detail for term in names if term.at in self.syntax.source.bold}
        for term in names:
            self.at = term.at
            self._scope.add_symbol(term.detail, term.detail in bold)
        for term in names:
            array, _, index = term.detail.partition("_")
            if index in ("ij", "i_j", "ji", "ii") or (index in ("i", "j") and array in self._scope):
                self.at = term.at
                raise ParseError(
                    f"{term.detail} looks like an entry of {array}, and indices are not read. Use "
                    f"matrix notation, or declare {term.detail} if it is a symbol of its own."
                )
        used = {term.detail for term in terms if term.op == "name"}
        for name, definition in self.syntax.definitions.items():
            if name not in used:
                self.at = definition.at
                raise ParseError(
                    f"{name} is defined but never used. Check its spelling, or drop it."
                )

    def build(self) -> Node:
        """The expression, with placeholders for the sizes that are still unknown."""
        done: dict[Term, Any] = {}
        for term in self.terms():
            self.at = term.at
            parts = self._parts(term)
            if not all(part in done for part in parts):
                raise ParseError(
                    "This definition goes in a circle: a name cannot depend on itself."
                )
            values = [done[part] for part in parts]
            if len(parts) == 2 and term.op in ("add", "sub", "product"):
                values = _broadcast(term, *values)
            if term.op not in ("call", "keyword"):
                self._require_operands(*zip(parts, values, strict=True))
            done[term] = self._value(term, values)
        if self.suggests_matrix_algebra and self._entrywise_powers:
            self.at = self._entrywise_powers[0].at
            raise ParseError(
                "In this text ** could be a matrix power or, as in NumPy, elementwise. "
                "Write ^ for the matrix power, or .^ for the elementwise one."
            )
        self._require_operands((self.syntax.body, done[self.syntax.body]))
        return done[self.syntax.body]

    def _require_operands(self, *pairs: tuple[Term, Value]) -> None:
        for term, value in pairs:
            if isinstance(value, calls.Column):
                self.at = term.at
                raise ParseError(
                    "An added axis is read only where it meets a matrix or another vector, as in "
                    "w[:, None] * X. Vectors are already columns, so drop it here."
                )
            if not isinstance(value, Node) or term.op == "keyword":
                self.at = term.at
                raise ParseError("A symbol, a number or an expression is needed here.")

    def _value(self, term: Term, args: list[Any]) -> Value:
        match term.op:
            case "number":
                return nodes.number(term.detail)
            case "pi":
                return nodes.PI
            case "string":
                return term.detail
            case "tuple":
                return tuple(args)
            case "name" if args:
                return args[0]
            case "name" if term.detail == "I" and self.is_undeclared(term):
                return nodes.eye(self._scope.unknowns.of(term))
            case "name":
                return self._scope.node(term.detail)
            case "ones" | "eye":
                return self.call(term.op, args, {}) if args else self.ones(term)
            case "keyword":
                return args[0]
            case "function":
                return nodes.ONE  # The product that holds it supplies its argument.
            case "group":
                return self._group(term, args[0])
            case "bars":
                return self._bars(args[0])
            case "neg":
                return ops.neg(args[0])
            case "add" | "sub":
                return self.apply(ops.add if term.op == "add" else ops.sub, *args)
            case "transpose":
                return self._transpose(term, args[0])
            case "power":
                return self._power(term, args)
            case "product":
                return self._product(term, args)
            case "call":
                return self._call(term, args)
        raise ParseError("A transpose sign goes by itself in a superscript, as in A^T or A^{-T}.")

    def ones(self, term: Term) -> Node:
        """A vector of ones whose size is to be inferred."""
        return nodes.ones(self._scope.unknowns.of(term))

    def call(self, name: str, args: list[Value], keywords: dict[str, Value]) -> Node:
        build, operands = calls.bind(name, args, keywords)
        return self.apply(build, *operands)

    def _call(self, term: Term, values: list[Any]) -> Value:
        name = term.detail
        pairs = list(zip(term.args, values, strict=True))
        self._require_operands(*(pair for pair in pairs if isinstance(pair[1], calls.Column)))
        args = [value for arg, value in pairs if arg.op != "keyword"]
        keywords = {arg.detail: value for arg, value in pairs if arg.op == "keyword"}
        if name == "shape" or (name == "size" and len(args) == 1):
            self._require_operands(*pairs)
            return tuple(map(nodes.size_number, args[0].shape))
        if name == "as_column":
            vector = self.call(name, args, keywords)
            return calls.Column(vector) if vector.ndim else vector
        if name == "dot" and self.syntax.dialect is Dialect.MATHEMATICS:
            name = "inner"  # MATLAB's dot is no matrix product.
        takes_axis = name in FUNCTIONS and FUNCTIONS[name].takes_axis
        if takes_axis and len(args) == 2 and self.syntax.dialect is Dialect.MATHEMATICS:
            raise ParseError(
                f"MATLAB counts dimensions from 1 and NumPy from 0. Write {name}(X, axis=0) to "
                f"run down each column, or {name}(X, axis=1) along each row."
            )
        is_flat = len(args) == 2 and nodes.ONE in args and not self._scope.has_unit_size
        if name in ("ones", "zeros") and is_flat:  # MATLAB's ones(n, 1) and ones(1, n).
            is_row = args[0] == nodes.ONE
            vector = self.call(name, [args[is_row]], keywords)
            return ops.transpose(vector) if is_row else vector
        return self.call(name, args, keywords)

    def _group(self, term: Term, content: Node) -> Node:
        inside = term.args[0]
        side_by_side = inside.op == "product" and all(
            link.operator == SPACED for link in inside.detail[1:]
        )
        if term.detail == "[" and side_by_side and "\\" not in self.syntax.source.typed:
            raise ParseError(
                "[A B] could be a block matrix, which is not supported, or a product. Write (A*B) "
                "for the product."
            )
        return content

    def _bars(self, content: Node) -> Node:
        if content.ndim:
            shown = brief(content)
            determinant = f"det({shown}) or logdet({shown}) for the determinant or its logarithm, "
            raise ParseError(
                f"|{shown}| has several meanings, since {ops.describe(content)}. Write "
                f"{determinant * (content.ndim == 2)}norm({shown}) for the norm, or abs({shown}) "
                "for the absolute value of each entry."
            )
        return apply("abs", content)

    def _product(self, term: Term, args: list[Node]) -> Node:
        if term.args[0].detail == "as_column" and term.detail[1].operator == "@":
            return self.apply(ops.matmul, *args)
        parts = zip(term.detail, term.args, args, strict=True)
        return multiply(self, [Factor(sign, at, part, node) for (sign, at), part, node in parts])

    def _transpose(self, term: Term, operand: Node) -> Node:
        written = term.args[0].ungrouped()
        if not operand.ndim and (self.is_undeclared(written) or written.op in ("pi", "number")):
            name = brief(operand)
            advice = f'declare {name}="vector"' if written.op == "name" else "use another letter"
            raise ParseError(
                f"{name} is read as a scalar, so its transpose would do nothing. If it is a "
                f"vector, {advice}."
            )
        if written.op == "call" and written.detail == "tr":
            raise ParseError(
                "This transposes the trace itself. Bracket all of the trace's argument."
            )
        return ops.transpose(operand)

    def _power(self, term: Term, args: list[Node]) -> Node:
        if len(args) == 1:
            return apply("exp", args[0])
        base, exponent = args
        if term.args[0].op == "power" and self.is_euler(term.args[0].args[0]):
            raise ParseError("This has two readings. Write e^(a^b) or (e^a)^b.")
        value = rational_value(exponent)
        if term.detail == "**" and base.ndim == 2 and self.syntax.dialect is Dialect.MIXED:
            self._entrywise_powers.append(term)
            self.suggests_matrix_algebra |= value == -1
        if term.detail != "^" or not (base.ndim or exponent.ndim > 1):
            return self.apply(ops.power, base, exponent)
        if brief(exponent) in ("T", "-T") and not exponent.ndim:  # A scalar T is declared.
            return ops.transpose(self.call("inv", [base], {}) if exponent.op == "neg" else base)
        if base.ndim == 2 and value == 1:
            raise ParseError("A superscript 1 is usually a label. Write it as a subscript: W_1.")
        if base.ndim == 2 and value is not None and value.denominator == 1:
            return self.apply(lambda matrix: ops.matrix_power(matrix, int(value)), base)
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
            f"^ takes a scalar to any power, or a square matrix to a whole number, but {found}. "
            f"{advice}."
        )


def _broadcast(term: Term, left: Value, right: Value) -> list[Value]:
    """Spread NumPy's `x[:, None]` over the columns of the other operand."""
    if isinstance(right, calls.Column) and isinstance(left, Node):
        is_product = term.op == "product" and term.detail[1].operator == "@"
        return [left, right] if is_product else _broadcast(term, right, left)[::-1]
    if not (isinstance(left, calls.Column) and isinstance(right, Node) and right.ndim):
        return [left, right]
    if term.op == "product" and term.detail[1].operator == "@":
        return [left.vector if right.row else left, right]
    spread = ops.matmul(left.vector, ops.transpose(nodes.ones(right.shape[-1])))
    return [spread, ops.transpose(right) if right.ndim == 1 and not right.row else right]
