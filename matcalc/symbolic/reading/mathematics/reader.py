"""The base of `Builder`: what a call means in mathematical text, and the state of a reading."""

import re
from collections.abc import Sequence
from typing import Any

from matcalc.errors import ParseError
from matcalc.symbolic.expression import nodes, operators as ops
from matcalc.symbolic.expression.ambiguity import REDUCTIONS
from matcalc.symbolic.expression.nodes import Node
from matcalc.symbolic.functions import FUNCTIONS
from matcalc.symbolic.reading.calls import ENTRYWISE, Value
from matcalc.symbolic.reading.dialect import Dialect
from matcalc.symbolic.reading.mathematics import ambiguities
from matcalc.symbolic.reading.mathematics.syntax import Term
from matcalc.symbolic.reading.reader import Reader
from matcalc.symbolic.reading.scope import Scope
from matcalc.symbolic.reading.source import Source
from matcalc.symbolic.reading.statement import Statement


class TermReader(Reader):
    """Gives names and calls their meaning in this dialect. `Builder` walks the tree with it."""

    def __init__(
        self,
        source: Source,
        dialect: Dialect,
        scope: Scope,
        statements: Sequence[Statement],
        targets: Sequence[str],
    ) -> None:
        super().__init__(source, dialect, scope, statements, targets)
        # What may turn out to have another reading, each with its place as typed.
        self.plain_calls: dict[Node, int] = {}  # exp(A), as opposed to exp.(A).
        self.matrix_powers: dict[Node, int] = {}  # A**2.
        self.matrix_products: list[int] = []  # A * between two arrays.
        self.transposes_a_vector = False  # x.T does nothing in NumPy, so it signals algebra.

    def node_of(self, value: Any) -> Node | None:
        return value if isinstance(value, Node) else None

    def is_conventional(self, term: Term) -> bool:
        """Whether `term` is a name that only convention gives a meaning."""
        return term.op == "name" and self.is_undeclared(term.detail)

    def is_exponential(self, term: Term) -> bool:
        """Whether `term` is e^x with Euler's number."""
        is_power = (term.op, term.detail) == ("power", "^")
        return is_power and term.args[0].detail == "e" and self.is_conventional(term.args[0])

    def ones(self, term: Term) -> Node:
        """A vector of ones whose size is to be inferred."""
        return nodes.ones(self.inferred_size(term, term.at))

    def function(self, name: str, args: list[Value], keywords: dict[str, Value], at: int) -> Node:
        """A call as this dialect means it."""
        if name.endswith("."):
            if name[:-1] not in ENTRYWISE:
                raise ParseError(f"{name[:-1]} is not a function of each entry. Drop the dot.")
            return self.call(name[:-1], args, keywords)
        if not keywords:
            ambiguities.refuse_other_meaning(self, name, args, at)
        has_operand = bool(args) and isinstance(args[0], Node)
        if has_operand and (result := self._as_in_matlab(name, args)):
            return result
        result = self.call(name, args, keywords)
        is_typeset = self.dialect is Dialect.LATEX or self.source.typed[at] == "√"
        if is_typeset and args and isinstance(args[0], Node):
            ambiguities.refuse_matrix_function(self, name, args[0], at)
        self.plain_calls[result.args[0] if name in ambiguities.LOGARITHMS else result] = at
        has_library = self.source.typed[max(at - 1, 0)] == "."  # np.sum(X) has one meaning.
        if len(args) == 1 and not keywords and not has_library:
            self.plain_totals[result] = at
        return result

    def _as_in_matlab(self, name: str, args: list) -> Node | None:
        """A call with MATLAB's arguments, such as ones(n, 1) or sum(X, 2); None for any other."""
        if name == "dot" and self.dialect is not Dialect.PYTHON:
            return self.call("inner", args, {})  # MATLAB's dot is no matrix product.
        if len(args) != 2:
            return None
        if name in ("ones", "zeros") and nodes.ONE in args and not self.scope.has_unit_size:
            is_row = args[0] == nodes.ONE
            vector = self.call(name, [args[is_row]], {})
            return ops.transpose(vector) if is_row else vector
        is_spectral_norm = name == "norm" and (args[0].ndim, args[1]) == (2, nodes.TWO)
        if is_spectral_norm and self.dialect is Dialect.MATLAB:
            return self.call("sigma_max", args[:1], {})
        if name in ("max", "min") and args[1] == "all":
            return self.call(name, args[:1], {})
        if name in ("norm", "max", "min") or not (name in FUNCTIONS and FUNCTIONS[name].takes_axis):
            return None
        if args[1] == "all":
            return self.call(name, args[:1], {})
        is_matlab = self.dialect is Dialect.MATLAB or (
            self.dialect is Dialect.PLAIN and re.search(r"'|\.[*/^]", self.source.text)
        )
        if REDUCTIONS.get(name) and args[0].ndim == 2:
            if args[1] == nodes.TWO and self.dialect is not Dialect.PYTHON:
                return self.call(name, [args[0], nodes.ONE], {})
            if args[1] == nodes.ONE and is_matlab:
                return ops.transpose(self.call(name, [args[0], nodes.ZERO], {}))
        raise ParseError(
            f"MATLAB counts dimensions from 1 and NumPy from 0. Write {name}(X, axis=0) to run "
            f"down each column, or {name}(X, axis=1) along each row."
        )
