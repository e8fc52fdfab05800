"""Give a syntax tree its meaning, now that the kind of each symbol is known."""

import re
from collections.abc import Iterator
from typing import Any

from matcalc.errors import ParseError, ShapeError
from matcalc.symbolic.expression import nodes, operators as ops
from matcalc.symbolic.expression.ambiguity import matrix_functions_in_traces
from matcalc.symbolic.expression.nodes import Node, postorder
from matcalc.symbolic.expression.text import brief
from matcalc.symbolic.functions import apply
from matcalc.symbolic.reading import calls
from matcalc.symbolic.reading.calls import Value
from matcalc.symbolic.reading.dialect import Dialect
from matcalc.symbolic.reading.mathematics import ambiguities
from matcalc.symbolic.reading.mathematics.lexer import Lexer
from matcalc.symbolic.reading.mathematics.products import Factor, multiply
from matcalc.symbolic.reading.mathematics.reader import TermReader
from matcalc.symbolic.reading.mathematics.syntax import SPACED, Term
from matcalc.symbolic.reading.reader import Mention
from matcalc.symbolic.reading.scope import Scope
from matcalc.symbolic.reading.source import Source

_DOWN_COLUMNS = "{}({}, axis=0)'"


class Builder(TermReader):
    """Reads `body`, which is the formula within `source`, and the parts that it names."""

    def __init__(
        self,
        source: Source,
        body: Source,
        definitions: dict[str, Source],
        dialect: Dialect,
        scope: Scope,
    ) -> None:
        # Lark is slow to import.
        from matcalc.symbolic.reading.mathematics.grammar import parse_tokens

        super().__init__(source, dialect, scope, {k: v.origins[0] for k, v in definitions.items()})
        names, scalars = self.known_names, scope.scalars

        def tree(part: Source) -> Term:
            return parse_tokens(Lexer(part, dialect, names, scalars).tokens(), part)

        self._body = tree(body)
        self._trees = {name: tree(part) for name, part in definitions.items()}
        self._terms = list(postorder(self._body, self._parts))
        self._values: dict[Term, Any] = {}
        self.transposes_a_vector = False  # x.T does nothing in NumPy, so it signals algebra.

    def _parts(self, term: Term) -> tuple[Term, ...]:
        if term.op == "name" and term.detail in self._trees:
            return (self._trees[term.detail],)
        return term.args[1:] if self.is_exponential(term) else term.args

    def mentions(self) -> Iterator[Mention]:
        sizes: set[Term] = set()
        for term in self._terms:
            name = term.detail if term.op == "call" else term.op
            for size in term.args[calls.SIZE_ARGUMENTS.get(name, len(term.args)) :]:
                sizes.update(
                    postorder(size, lambda t: () if t.op in ("call", "keyword") else t.args)
                )
        return (Mention(t.detail, t.at, t in sizes) for t in self._terms if t.op == "name")

    def build(self) -> Node:
        done = self._values = {}
        for term in self._terms:
            self.at = term.at
            parts = self._parts(term)
            args = self.values_of(parts, done)
            if term.op not in ("call", "keyword"):
                self._require_operands(*parts)
            done[term] = self._value(term, args)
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
            if not isinstance(self._values[term], Node) or term.op == "keyword":
                self.refuse(term.at, "A symbol, a number or an expression is needed here.")

    def _value(self, term: Term, args: list[Any]) -> Value:
        match term.op:
            case "number":
                return nodes.number(term.detail)
            case "pi":
                return nodes.PI
            case "string":
                return term.detail
            case "name" | "keyword" if args:
                return args[0]
            case "name" if term.detail == "I" and self.is_conventional(term):
                return nodes.eye(self.inferred_size(term, term.at))
            case "name":
                return self.scope.node(term.detail)
            case "ones" | "eye":
                return self.call(term.op, args, {}) if args else self.ones(term)
            case "function":
                return nodes.ONE  # The product that holds it supplies its argument.
            case "group":
                return self._group(term, args[0])
            case "bars":
                return self._bars(args[0])
            case "neg":
                return ops.neg(args[0])
            case "add":
                return self.apply(ops.add, *args)
            case "sub":
                last = term.args[0]
                while last.op in ("add", "sub", "neg", "product"):
                    last = last.args[-1]
                ambiguities.refuse_flattened_power(self, term, last, self._values[last])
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

    def _group(self, term: Term, content: Node) -> Node:
        if term.detail == "[" and self.dialect is not Dialect.LATEX and self._is_list(term.args[0]):
            raise ParseError(
                "[A B] could be a block matrix, which is not supported, or a product. Write (A*B) "
                "for the product."
            )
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
        parts = zip(term.detail, term.args, args, strict=True)
        return multiply(self, [Factor(sign, at, part, node) for (sign, at), part, node in parts])

    def _transpose(self, term: Term, operand: Node) -> Node:
        written = term.args[0].ungrouped()
        if not operand.ndim and (self.is_conventional(written) or written.op in ("pi", "number")):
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
