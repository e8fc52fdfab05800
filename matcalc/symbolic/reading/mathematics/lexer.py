"""Cut respelled text into tokens: numbers, signs and paired brackets, and the `words` between."""

import re
import unicodedata

from matcalc.errors import FormulaError, ParseError
from matcalc.symbolic.expression.text import COMPARISONS
from matcalc.symbolic.reading import vocabulary
from matcalc.symbolic.reading.dialect import MODULE, Dialect
from matcalc.symbolic.reading.markers import (
    BREAK,
    CLOSE,
    CLOSE_BAR,
    CLOSE_NORM,
    FRACTION,
    MATLAB_SUBSCRIPT,
    ONES,
    OPEN_BAR,
    OPEN_MATRIX,
    OPEN_NORM,
    PREFIX,
    SUBSCRIPT,
)
from matcalc.symbolic.reading.mathematics.syntax import SPACED, number_term
from matcalc.symbolic.reading.mathematics.tokens import ENDS_OPERAND, LIST_BRACKET, Token
from matcalc.symbolic.reading.mathematics.words import WordLexer

_CLOSING = {"(": ")", "[": "]", "{": "}", "⟨": "⟩", "<": ">", "|": "|", "‖": "‖", FRACTION: "}"}
_CLOSING |= dict.fromkeys((SUBSCRIPT, MATLAB_SUBSCRIPT, PREFIX), CLOSE)
_CLOSING |= dict.fromkeys((LIST_BRACKET, OPEN_MATRIX), "]")
_SIDED = {OPEN_BAR: "|", OPEN_NORM: "‖", CLOSE_BAR: "|", CLOSE_NORM: "‖"}
_SIGN = re.compile(
    rf"""(?P<space>[\s{BREAK}]+|{MODULE})
    |(?P<number>(?:\d+(?:\.(?![*/^'T])\d*)?|\.\d+)(?:[eE][-+]?\d+)?)
    |(?P<word>{vocabulary.LETTER})
    |(?P<TRANSPOSE>\.?'|\.m?T(?![a-z]))
    |(?P<POWER>\*\*|\.?\^)
    |(?P<TIMES>\.?[*/]|[@·•×⊙⊘⊗\\])
    |(?P<SIGN>[-+])
    |(?P<COMMA>,)
    |(?P<SUBSCRIPT>[{SUBSCRIPT}{MATLAB_SUBSCRIPT}])
    |(?P<PREFIX>{PREFIX}\w+)
    |(?P<bar>\|\|?|‖)
    |(?P<opening>[(\[{{⟨<{OPEN_BAR}{OPEN_NORM}{OPEN_MATRIX}])
    |(?P<closing>[)\]}}⟩>{CLOSE_BAR}{CLOSE_NORM}{CLOSE}])""",
    re.VERBOSE,
)
_STRING = re.compile(r"""(['"])([\w\s,>.-]*)\1""")
_KEYWORD = re.compile(r"([a-z]+)\s*=(?!=)")
_SUBSCRIPT = re.compile(r"\s*_\s*(?:\{((?:[^{}]|\{[^{}]*\})*)\}|(\d+|fro|inf|\S))")
_MARKS_OF_ONES = re.compile(r"_|\s*(\.?'|\.T|⊤|\^[\s{(]*[T⊤])")
_ODD_SUPERSCRIPT = re.compile(r"\s*(?:[*⋆]|\+(?!\d)|\{\s*[*⋆+]\s*\})")
_CONJUGATE = re.compile(rf"\s*(?:\{{[\s{BREAK}]*(-?H|[†*])[\s{BREAK}]*\}}|(H|[†*]))")
_NUMBERS = re.compile(r"\s*-?[\d.]+(?:\s+-?[\d.]+)+\s*\]")  # The rest of [1 -1].
_COMPARISON = re.compile(r"[<>=!~]=|[<>≤≥≠]")
_COMPARISONS = {sign: name for name, sign in COMPARISONS.items()}
_COMPARISONS |= {"≤": "less_equal", "≥": "greater_equal", "≠": "not_equal", "~=": "not_equal"}
_PUNCTUATION = re.compile(r"[()\[\]{}⟨⟩,<>]")
_BRACKET_OR_SEPARATOR = re.compile(
    rf"[(\[{{{SUBSCRIPT}{MATLAB_SUBSCRIPT}{PREFIX}]|(?P<close>[)\]}}{CLOSE}])|(?P<separator>[,;])"
)

_ADVICE = {
    "∇∂": "Name the variable, as in ∇_x or ∂/∂x; or write ∇f(x) for a function f.",
    "=": "This is an equation, and a formula is one expression. Give one side; to compare two, "
    "use equivalent.",
    "≤≥≠∈≈": "Conditions are not read. Give the expression alone, and declare what each symbol "
    "is. A comparison in brackets, such as (x ≥ 0), is 1 where it holds and 0 elsewhere.",
    ";": "A semicolon parts the rows of [A, B; C, D], or assignments such as r = X*w - y.",
    ":": "A colon goes in a slice, such as x(2:n). Write A:B as tr(A'*B).",
    "†": "† could be a transpose, X', or a pseudo-inverse, inv(X'*X)*X'. Write the one you mean.",
    "𝔼∫": "Expectations and integrals are not read. mean(x) averages the entries of x.",
    "_": "A subscript goes on a letter, as in W_1, on a bracket or on a norm.",
    ".": "A dot goes in a number or in .* ./ .^ and .T. Write a product with *.",
    '"': "A transpose is written with one prime, as in A'.",
}


class Lexer(WordLexer):
    """Reads one expression."""

    def tokens(self) -> list[Token]:
        """All tokens. Every bracket among them is closed."""
        try:
            while self._end < len(self._text):
                self._start = self._end
                self._read_next()
            if self._open:
                bracket, self._start = self._open[-1]
                opening = {FRACTION: "{", LIST_BRACKET: "[", OPEN_MATRIX: "["}.get(bracket, bracket)
                raise ParseError(
                    f"The bracket {opening} is never closed. Add the missing {_CLOSING[bracket]}."
                )
        except FormulaError as error:
            raise self._source.error(self._start, str(error)) from None
        return self._tokens

    def _read_next(self) -> None:
        if self._last in ("CALL", "COMMA", "KEYWORD"):
            if string := self._take(_STRING):
                return self._atom("string", string[2])
            may_be_named = self._last == "COMMA" or self._text.startswith("axis=", self._start)
            if may_be_named and (keyword := self._take(_KEYWORD)):
                return self._emit("KEYWORD", keyword[1])
        if (sign := _COMPARISON.match(self._text, self._start)) and self._compares(sign[0]):
            self._end = sign.end()
            return self._emit("COMPARE", _COMPARISONS[sign[0]])
        if self._read_derivative():
            return None
        if not (match := self._take(_SIGN)):
            return self._read_rare_sign()
        text = match[0]
        match match.lastgroup:
            case "space":
                self._gap += re.sub(r"\S", "", text)
            case "number":
                self._read_number(text)
            case "word":
                self._read_word()
            case "bar":
                self._read_bar(text)
            case "SUBSCRIPT":
                self._push("SUBSCRIPT", text)
            case "PREFIX":
                self._push("PREFIX", PREFIX, text[1:])
            case "opening" if text == OPEN_MATRIX or (text == "[" and self._opens_list()):
                self._push("OPEN", text if text == OPEN_MATRIX else LIST_BRACKET, "[")
            case "opening":
                self._push("OPEN", _SIDED.get(text, text))
            case "closing":
                self._close(_SIDED.get(text, text))
            case "TIMES":
                self._emit("TIMES", self._dialect.operator(text))
            case "POWER" if text == "^" and (mark := self._take_conjugate()):
                self._emit("TRANSPOSE", mark)
            case "POWER" if _ODD_SUPERSCRIPT.match(self._text, self._end):
                raise ParseError(
                    "A star or plus as a superscript has several meanings. Write A' for the "
                    "transpose, inv(A'*A)*A' for the pseudo-inverse, relu(x) for the positive "
                    "part, or x_star for another symbol."
                )
            case kind:
                self._emit(str(kind), text)
        return None

    def _take_conjugate(self) -> str | None:
        """The superscript H, -H, † or *, if one is here."""
        match = _CONJUGATE.match(self._text, self._end)
        mark = match and (match[1] or match[2])
        is_complex = self._scope.has_conjugates or self._scope.has_complex_symbols
        if not match or ("H" in self._scalars if "H" in str(mark) else not is_complex):
            return None
        self._end = match.end()
        return mark

    def _compares(self, sign: str) -> bool:
        """Whether `sign` is a comparison, and not an angle bracket or a transpose from a PDF."""
        if not self._open or self._last not in ENDS_OPERAND or self._open[-1][0] in "<⟨":
            return False
        if sign == ">":
            return bool(self._gap or re.match(r"[\s\d.-]", self._text[self._start + 1 :][:1]))
        return sign != "<" or not self._opens_inner_product()

    def _opens_inner_product(self) -> bool:
        """Whether one comma and then a > follow, outside other brackets."""
        depth, seen = 0, ""
        for mark in _PUNCTUATION.finditer(self._text, self._start + 1):
            depth += (mark[0] in "([{⟨") - (mark[0] in ")]}⟩")
            seen += mark[0] if not depth and mark[0] in ",<>" else ""
            if depth < 0 or len(seen) == 2:
                break
        return seen == ",>"

    def _opens_list(self) -> bool:
        """Whether spaces separate blocks in this square bracket, as they do in MATLAB."""
        if _NUMBERS.match(self._text, self._end):
            return True
        depth = 0
        for mark in _BRACKET_OR_SEPARATOR.finditer(self._text, self._end):
            depth += 0 if mark["separator"] else -1 if mark["close"] else 1
            if depth < 0 or (mark["separator"] and not depth):
                return self._dialect is Dialect.MATLAB or (
                    not depth and self._dialect is not Dialect.LATEX
                )
        return False

    def _read_rare_sign(self) -> None:
        sign = self._text[self._start]
        self._end += 1
        if sign == ":" and self._innermost in (SUBSCRIPT, MATLAB_SUBSCRIPT):
            self._emit("COLON", sign)
        elif sign == ";" and _CLOSING.get(self._innermost) == "]":
            self._emit("SEMICOLON", sign)
        elif sign == FRACTION:
            if not self._take(re.compile(r"\s*\{")):
                raise ParseError(r"A fraction needs two parts, as in \frac{a}{b}.")
            self._push("CALL", FRACTION, ("frac", None))
        elif sign == "⊤":
            if not self._in_superscript():
                self._emit("POWER", "^")
            self._atom("top")
        elif sign == "†" and self._scope.has_complex_symbols:
            self._emit("TRANSPOSE", sign)
        elif sign == ONES:
            self._read_ones()
        elif sign == "√":
            self._read_function("sqrt")
        else:
            advice = next((text for signs, text in _ADVICE.items() if sign in signs), None)
            name = unicodedata.name(sign, "unnamed").lower()
            raise ParseError(
                advice or f"The character {sign} ({name}) has no meaning in a formula."
            )

    def _read_number(self, digits: str) -> None:
        """A 1 with a transpose or a subscript is a vector of ones, and 11' is two of them."""
        may_be_unit = digits == "1" and self._may_be_imaginary_unit(self._text[self._end :][:1])
        if may_be_unit and self._take(re.compile(r"[ij](?!\w)")):
            return self._atom("imaginary_unit")
        if digits in ("1", "11") and self._before_sign()[-1:] != ["^"]:
            marks = _MARKS_OF_ONES.match(self._text, self._end)
            if marks and not ("T" in marks[0] and "T" in self._scalars):
                if digits == "11":
                    self._atom("ones")
                return self._read_ones()
        return self._emit("ATOM", number_term(digits, self._at))

    def _read_ones(self) -> None:
        subscript = self._take(_SUBSCRIPT)
        self._atom("ones", None, *self._sizes(subscript[1] or subscript[2]) if subscript else ())

    def _read_bar(self, sign: str) -> None:
        """A bar closes the innermost bracket if it can, and otherwise opens one."""
        innermost = self._innermost if self._last in ENDS_OPERAND else ""
        if sign == "||" and innermost == "|":
            sign, self._end = "|", self._end - 1
        sign = "‖" if sign == "||" else sign
        if sign == innermost:
            self._close(sign)
        else:
            self._push("OPEN", sign)

    def _close(self, sign: str) -> None:
        bracket = self._open.pop()[0] if self._open else ""
        if sign == ">" and bracket not in ("<", "⟨"):
            raise ParseError(
                "Write a comparison in brackets and with spaces, as in (x > y). If this > is a "
                "transpose pasted from a PDF, write ^T."
            )
        if sign != _CLOSING.get(bracket) and sign != ">":
            wanted = (
                f" Expected {_CLOSING[bracket]} first." if bracket else " Remove it, or open it."
            )
            raise ParseError(f"The bracket {sign} closes nothing here.{wanted}")
        if bracket == FRACTION:  # The numerator ends, and the denominator is the second argument.
            self._emit("COMMA", ",")
            if not (below := self._take(re.compile(r"\s*(?:(\{)|(\d)|(\w))"))):
                raise ParseError(r"A fraction needs two parts, as in \frac{a}{b}.")
            self._start = below.end() - 1
            if below[1]:
                self._open.append(("{", self._start))
                return
            if below[2]:
                self._emit("ATOM", number_term(below[2], self._at))
            else:
                self._read_name(below[3], is_last=True)
        subscript = self._take(_SUBSCRIPT) if sign in "‖⟩>" else None
        self._emit("CLOSE", subscript and (subscript[1] or subscript[2] or "").strip())
        if bracket == PREFIX:
            self._emit("TIMES", SPACED)
