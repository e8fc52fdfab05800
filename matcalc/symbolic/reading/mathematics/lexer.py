"""Cut respelled text into tokens, pairing brackets and marking where factors stand side by side."""

import re
import unicodedata
from collections.abc import Collection
from typing import Any, NamedTuple

from matcalc.errors import FormulaError, ParseError
from matcalc.symbolic.expression.text import COMPARISONS
from matcalc.symbolic.identifiers import canonical_name, is_also_symbol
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
from matcalc.symbolic.reading.mathematics.syntax import (
    GLUED,
    SPACED,
    Application,
    Term,
    number_term,
)
from matcalc.symbolic.reading.scope import Scope
from matcalc.symbolic.reading.source import Source
from matcalc.symbolic.reading.spelling import spelled_name

MAX_NESTING = 1000


class Token(NamedTuple):
    """A terminal of the grammar. `at` is its place as typed."""

    kind: str
    value: Any
    at: int


_LIST = "[;"  # A square bracket within which, as in MATLAB, spaces part the blocks.
_CLOSING = {"(": ")", "[": "]", "{": "}", "⟨": "⟩", "<": ">", "|": "|", "‖": "‖", FRACTION: "}"}
_CLOSING |= dict.fromkeys((SUBSCRIPT, MATLAB_SUBSCRIPT, PREFIX), CLOSE) | {
    _LIST: "]",
    OPEN_MATRIX: "]",
}
_SIDED = {OPEN_BAR: "|", OPEN_NORM: "‖", CLOSE_BAR: "|", CLOSE_NORM: "‖"}
_ENDS_OPERAND = ("ATOM", "CLOSE", "TRANSPOSE")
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
_IDENTIFIER = re.compile(r"[A-Za-z]\w*+(?![{\u0300-\u036f]|\s*_)")
_STRING = re.compile(r"""(['"])([\w\s,>.-]*)\1""")
_KEYWORD = re.compile(r"([a-z]+)\s*=(?!=)")
_SUBSCRIPT = re.compile(r"\s*_\s*(?:\{((?:[^{}]|\{[^{}]*\})*)\}|(\d+|fro|inf|\S))")
_FUNCTION_POWER = re.compile(r"\^\s*(?:\{\s*(-?\d+)\s*\}|(-?\d+))")
_MARKS_OF_ONES = re.compile(r"_|\s*(\.?'|\.T|⊤|\^[\s{(]*[T⊤])")
_ODD_SUPERSCRIPT = re.compile(r"\s*(?:[*⋆]|\+(?!\d)|\{\s*[*⋆+]\s*\})")
_CONJUGATE = re.compile(rf"\s*(?:\{{[\s{BREAK}]*(-?H|[†*])[\s{BREAK}]*\}}|(H|[†*]))")
_BRACKET = re.compile(r"\s*([(\[{])")
_CALL = re.compile(rf"{_BRACKET.pattern}|{_FUNCTION_POWER.pattern}\s*\(\s*[A-ZΑ-Ω]")
_NUMBERS = re.compile(r"\s*-?[\d.]+(?:\s+-?[\d.]+)+\s*\]")  # The rest of [1 -1].
_DOT = re.compile(r"\.(?=\()")
_COMPARISON = re.compile(r"[<>=!~]=|[<>≤≥≠]")
_COMPARISONS = {sign: name for name, sign in COMPARISONS.items()}
_COMPARISONS |= {"≤": "less_equal", "≥": "greater_equal", "≠": "not_equal", "~=": "not_equal"}
_ARGUMENTS = re.compile(r"('*)(\s*)\(")
_DERIVATIVE = re.compile(
    rf"(?P<sign>∇\^\{{?2\}}?|∇|grad_|hess_|J_|D\d+_)[\s{BREAK}]*(\{{)?(?P<name>\w+)(?(2)\}})\s*\("
)
_PUNCTUATION = re.compile(r"[()\[\]{}⟨⟩,<>]")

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


class Lexer:
    """Reads one expression. `names` are those declared or defined."""

    def __init__(
        self, source: Source, dialect: Dialect, names: Collection[str], scope: Scope
    ) -> None:
        self._source, self._text = source, source.text
        self._dialect, self._names, self._scope = dialect, {*names, *scope.aliases}, scope
        self._scalars = scope.scalars
        self.numbered: dict[Term, tuple[str, str]] = {}  # Each name such as x_1, in its two parts.
        self._tokens: list[Token] = []
        self._open: list[tuple[str, int]] = []
        self._start = self._end = 0  # Of the sign in hand.
        self._gap = ""  # The spaces since the last token.

    def tokens(self) -> list[Token]:
        """All tokens. Every bracket among them is closed."""
        try:
            while self._end < len(self._text):
                self._start = self._end
                self._read_next()
            if self._open:
                bracket, self._start = self._open[-1]
                opening = {FRACTION: "{", _LIST: "[", OPEN_MATRIX: "["}.get(bracket, bracket)
                raise ParseError(
                    f"The bracket {opening} is never closed. Add the missing {_CLOSING[bracket]}."
                )
        except FormulaError as error:
            raise self._source.error(self._start, str(error)) from None
        return self._tokens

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
        if (
            self._innermost == _LIST
            and self._gap
            and self._last in _ENDS_OPERAND
            and (starts_operand or is_signed)
        ):
            self._tokens.append(Token("SEMICOLON" if "\n" in self._gap else "COMMA", ",", self._at))
        if starts_operand and self._last in (*_ENDS_OPERAND, "FUNCTION"):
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

    def _read_next(self) -> None:
        if self._last in ("CALL", "COMMA", "KEYWORD"):
            if string := self._take(_STRING):
                return self._atom("string", string[2])
            if self._last == "COMMA" and (keyword := self._take(_KEYWORD)):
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
                self._push("OPEN", text if text == OPEN_MATRIX else _LIST, "[")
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
        if not self._open or self._last not in _ENDS_OPERAND or self._open[-1][0] in "<⟨":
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
        """Whether the square bracket in hand is MATLAB's, by the dialect or a separator within."""
        if _NUMBERS.match(self._text, self._end):
            return True
        depth = 0
        for mark in re.compile(
            rf"[(\[{{{SUBSCRIPT}{MATLAB_SUBSCRIPT}{PREFIX}]|([)\]}}{CLOSE}])|([,;])"
        ).finditer(self._text, self._end):
            depth += 0 if mark[2] else -1 if mark[1] else 1
            if depth < 0 or (mark[2] and not depth):
                return self._dialect is Dialect.MATLAB or (
                    not depth and self._dialect is not Dialect.LATEX
                )
        return False

    def _read_derivative(self) -> bool:
        """Read the start of ∇f(x), grad_f(x), hess_f(x), J_f(x) or D12_f(x, y), if it is here."""
        match = _DERIVATIVE.match(self._text, self._start)
        if not match or not self._scope.is_called(
            name := canonical_name(match["name"]), self._names
        ):
            return False
        sign = match["sign"]
        if canonical_name(sign + match["name"]) in self._names:
            return False
        by = (
            [int(digit) - 1 for digit in sign[1:-1]]
            if sign[0] == "D"
            else [0] * (1 + (sign == "hess_" or "2" in sign))
        )
        self._end = match.end()
        self._push("CALL", "(", (Application(name, tuple(by), sign[0]), None))
        return True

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
        if (
            digits == "1"
            and self._is_unit(self._text[self._end :][:1])
            and self._take(re.compile(r"[ij](?!\w)"))
        ):
            return self._atom("imaginary_unit")
        if digits in ("1", "11") and self._before_sign()[-1:] != ["^"]:
            marks = _MARKS_OF_ONES.match(self._text, self._end)
            if marks and not ("T" in marks[0] and "T" in self._scalars):
                if digits == "11":
                    self._atom("ones")
                return self._read_ones()
        return self._emit("ATOM", number_term(digits, self._at))

    def _is_unit(self, name: str) -> bool:
        return name in ("i", "j") and (name not in self._names or name in self._scope.indices)

    def _read_ones(self) -> None:
        subscript = self._take(_SUBSCRIPT)
        self._atom("ones", None, *self._sizes(subscript[1] or subscript[2]) if subscript else ())

    def _sizes(self, subscript: str) -> list[Term]:
        """The sizes in the subscript of I or 1: n, 3 or m×n."""
        sizes = [part.strip() for part in re.split("[×,]", subscript)]
        return [
            number_term(size, self._at) if size.isdecimal() else Term("name", self._at, (), size)
            for size in sizes
        ]

    def _before_sign(self) -> list[Any]:
        """The last few tokens, apart from a final minus sign."""
        recent = [token.value for token in self._tokens[-3:]]
        return recent[:-1] if recent[-1:] == ["-"] else recent

    def _in_superscript(self) -> bool:
        """Whether a T here would be all of a superscript, apart from a minus sign."""
        recent = self._before_sign()
        if recent[-2:] in (["^", "{"], ["^", "("]):
            return bool(re.compile(r"\s*[)}]").match(self._text, self._start + 1))
        return recent[-1:] == ["^"]

    def _read_word(self) -> None:
        self._end = self._start
        whole = _IDENTIFIER.match(self._text, self._start)
        word = whole[0] if whole else ""
        declared = canonical_name(word) in self._names
        if self._text[self._start] == "T" and self._in_superscript():
            if "T" in self._scalars and not (declared and word != "T"):
                self._end += 1
                return self._atom("name", "T")
            if word == "T" or not declared:
                self._end += 1
                return self._atom("top")
        if word == "end" and any(
            bracket in (SUBSCRIPT, MATLAB_SUBSCRIPT) for bracket, _ in self._open
        ):
            self._end += len(word)
            return self._atom("end")
        if word in ("inf", "Inf") and not declared:
            self._end += len(word)
            return self._atom("string", word)
        if declared or vocabulary.function_named(word):
            words = [(word, self._start, self._start + len(word))]
        elif self._at in self._source.upright and _BRACKET.match(self._text, self._after(word)):
            raise vocabulary.unknown_word(word, self._names, called=True)
        else:
            words = list(vocabulary.split_word(self._text, self._start, self._names))
        for position, (word, self._start, self._end) in enumerate(words):
            if word == "T" and "T" not in self._names and (position or self._follows_bracket()):
                raise ParseError(
                    "This T may be a transpose that lost its superscript. Write ^T or ' for a "
                    "transpose, or *T for a matrix named T."
                )
            self._read_name(word, is_last=position == len(words) - 1)
        return None

    def _after(self, word: str) -> int:
        end = self._start + len(word)
        return end + self._text.startswith(BREAK, end)

    def _follows_bracket(self) -> bool:
        return self._last == "CLOSE" and not self._gap

    def _read_name(self, word: str, is_last: bool) -> None:
        name = spelled_name(word)
        letters, _, subscript = re.sub(r"[\s{}]", "", word).partition("_")
        arguments = _ARGUMENTS.match(self._text, self._end) if is_last else None
        if name in self._scope.indices:
            return self._atom("index", name)
        if name in self._scope.aliases:
            return self._read_function(self._scope.aliases[name], is_last)
        if arguments and self._scope.is_called(name, self._names):
            self._end, primes = arguments.end(), arguments[1]
            return self._push(
                "CALL", "(", (Application(name, (0,) * len(primes), primes[:1]), None)
            )
        if name == "pi" and (self._take(re.compile(r"\(\)")) or self._is_the_constant_pi()):
            return self._atom("pi")
        if name in self._names:
            return self._atom("name", name)
        is_in_phase = re.search(
            r"(?:e\^[{(]|expm?\W?[({])[\s\dπ*-]*$", self._text[: self._start][-12:]
        ) or re.compile(r"\W?\s*\*?\s*(?:ω|omega)").match(self._text, self._end)
        if self._is_unit(name) and (
            is_in_phase or self._scope.has_conjugates or self._scope.has_complex_symbols
        ):
            return self._atom("imaginary_unit")
        if name.endswith("_bar") and self._scope.is_complex(name[:-4]):
            return self._atom("call", "conj", Term("name", self._at, (), name[:-4]))
        if name == "Gamma" and arguments and not any(arguments.groups()):
            return self._read_function("tgamma")
        function = vocabulary.function_named(word) or vocabulary.function_named(name)
        if function and (not is_also_symbol(function) or _CALL.match(self._text, self._end)):
            return self._read_function(function, is_last)
        if letters == "I" and subscript:
            return self._atom("eye", None, *self._sizes(subscript))
        self._refuse_doubtful_name(word, letters, subscript)
        self._atom("name", name)
        if subscript:
            self.numbered[self._tokens[-1].value] = spelled_name(letters), subscript
        return None

    def _is_the_constant_pi(self) -> bool:
        """π_k is a mixture's weight, and beside it 2π is still the constant."""
        if self._text.startswith(SUBSCRIPT, self._end):
            return False
        follows_number = self._last == "ATOM" and self._tokens[-1].value.is_number()
        return "pi" not in self._names or (follows_number and f"π{SUBSCRIPT}" in self._text)

    def _refuse_doubtful_name(self, word: str, letters: str, subscript: str) -> None:
        if letters in ("min", "max"):
            raise ParseError(f"Give the objective alone, without the {letters} over its variable.")
        if vocabulary.function_named(vocabulary.stem(letters)):
            raise ParseError(f"{word} is not read. Write the function's argument in brackets.")
        if letters in ("Σ", "Π") and subscript in ("i", "j"):
            raise ParseError(f"No subscript after this sum has its index {subscript}.")
        if word == "Δ" and re.compile(rf"\s*{vocabulary.LETTER}").match(self._text, self._end):
            raise ParseError(
                "Δ before a letter could be a change, such as Δx, or a matrix. Name the change "
                "with one letter, or write Δ*x for the product."
            )
        # Someone who writes products with * has no product in mind in W_in.
        may_be_product = re.search("_[a-z]{2}$", word) and "*" not in self._text
        if may_be_product and not vocabulary.is_word(subscript):
            raise ParseError(
                f"{word} could be one symbol or a product. Write {word[:-2]}{{{word[-2:]}}} or "
                f"{word[:-1]} {word[-1]}."
            )
        if not re.fullmatch(r"\w+", spelled_name(word), re.ASCII):
            raise ParseError(
                f"{word} cannot name a symbol. A name is a letter with perhaps a hat, bar, tilde "
                "or dot, and a subscript of letters and digits."
            )

    def _read_function(self, name: str, is_last: bool = True) -> None:
        power = self._take(_FUNCTION_POWER) if is_last else None
        exponent = number_term(power[1] or power[2], self._at) if power else None
        if exponent and exponent.detail < 0 and not is_also_symbol(name):
            raise ParseError(
                f"{name}^{exponent.detail} could be an inverse function or a reciprocal. Write the "
                f"first by its name, such as arctan(x), and the second as 1 ./ {name}(x)."
            )
        name += "." if is_last and self._take(_DOT) else ""
        if name == "levi_civita" and self._take(re.compile(r"\(\)")):
            self._atom("call", name)
        elif is_last and (bracket := self._take(_BRACKET)):
            if name == "sqrt" and bracket[1] == "[":
                raise ParseError("Write a root as a power: x^(1/3), or x.^(1/3) for each entry.")
            self._push("CALL", bracket[1], (name, exponent))
            self._open[-1] = (bracket[1], bracket.start(1))
        else:
            self._emit("FUNCTION", (name, exponent))

    def _read_bar(self, sign: str) -> None:
        """A bar closes the innermost bracket if it can, and otherwise opens one."""
        innermost = self._open[-1][0] if self._open and self._last in _ENDS_OPERAND else ""
        if sign == "||" and innermost == "|":
            sign, self._end = "|", self._end - 1
        sign = "‖" if sign == "||" else sign
        if sign == innermost:
            self._close(sign)
        else:
            self._push("OPEN", sign)

    def _push(self, kind: str, bracket: str, value: Any = None) -> None:
        if len(self._open) == MAX_NESTING:
            raise ParseError(f"Brackets may be nested {MAX_NESTING:,} deep, and these go deeper.")
        self._emit(kind, value or bracket)
        self._open.append((bracket, self._start))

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
        if bracket == FRACTION:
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
