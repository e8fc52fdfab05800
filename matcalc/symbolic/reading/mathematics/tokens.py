"""Tokens, and the stream that collects them and inserts the implied product in `A x`."""

import re
from collections.abc import Collection
from typing import Any, NamedTuple

from matcalc.errors import ParseError
from matcalc.symbolic.reading.dialect import Dialect
from matcalc.symbolic.reading.mathematics.syntax import GLUED, SPACED, Term
from matcalc.symbolic.reading.scope import Scope
from matcalc.symbolic.reading.source import Source

MAX_NESTING = 1000


class Token(NamedTuple):
    """A terminal of the grammar. `at` is its place as typed."""

    kind: str
    value: Any
    at: int


LIST_BRACKET = "[;"  # A square bracket within which, as in MATLAB, spaces separate blocks.
ENDS_OPERAND = ("ATOM", "CLOSE", "TRANSPOSE")


class TokenStream:
    """The text, the place reached in it, and the tokens so far. `names` are declared or defined."""

    def __init__(
        self, source: Source, dialect: Dialect, names: Collection[str], scope: Scope
    ) -> None:
        self._source, self._text = source, source.text
        self._dialect, self._scope = dialect, scope
        self._names = {*names, *scope.aliases}
        self._scalars = scope.scalars
        self.numbered: dict[Term, tuple[str, str]] = {}  # Each name such as x_1, in its two parts.
        self._tokens: list[Token] = []
        self._open: list[tuple[str, int]] = []  # Each open bracket, and its place.
        self._start = self._end = 0  # Of the token that is being read.
        self._gap = ""  # The spaces since the last token.

    @property
    def _at(self) -> int:
        return self._source.origins[self._start]

    @property
    def _last(self) -> str:
        return self._tokens[-1].kind if self._tokens else ""

    @property
    def _innermost(self) -> str:
        return self._open[-1][0] if self._open else ""

    def _take(self, pattern: re.Pattern[str]) -> Any:
        if match := pattern.match(self._text, self._end):
            self._end = match.end()
        return match

    def _emit(self, kind: str, value: Any) -> None:
        starts_operand = kind in ("ATOM", "OPEN", "CALL", "FUNCTION", "PREFIX")
        # Within MATLAB's brackets, [a -b] has two blocks and [a - b] has one.
        is_signed = kind == "SIGN" and not self._text[self._end :][:1].isspace()
        follows_block = self._innermost == LIST_BRACKET and self._last in ENDS_OPERAND
        if follows_block and self._gap and (starts_operand or is_signed):
            self._tokens.append(Token("SEMICOLON" if "\n" in self._gap else "COMMA", ",", self._at))
        if starts_operand and self._last in (*ENDS_OPERAND, "FUNCTION"):
            if "\n" in self._gap and not self._open:
                raise ParseError(
                    "This line does not continue the one before. Join them with an operator, or "
                    "name parts as in r'*r where r = X*w - y."
                )
            self._tokens.append(Token("TIMES", SPACED if self._gap else GLUED, self._at))
        self._tokens.append(Token(kind, value, self._at))
        self._gap = ""

    def _atom(self, op: str, detail: Any = None, *args: Term) -> None:
        self._emit("ATOM", Term(op, self._at, args, detail))

    def _before_sign(self) -> list[Any]:
        """The last few tokens, apart from a final minus sign."""
        recent = [token.value for token in self._tokens[-3:]]
        return recent[:-1] if recent[-1:] == ["-"] else recent

    def _push(self, kind: str, bracket: str, value: Any = None) -> None:
        if len(self._open) == MAX_NESTING:
            raise ParseError(f"Brackets may be nested {MAX_NESTING:,} deep, and these go deeper.")
        self._emit(kind, value or bracket)
        self._open.append((bracket, self._start))
