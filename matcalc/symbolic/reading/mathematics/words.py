"""Cut a run of letters into symbols, indices and functions."""

import re

from matcalc.errors import ParseError
from matcalc.symbolic.identifiers import canonical_name, is_also_symbol
from matcalc.symbolic.reading import vocabulary
from matcalc.symbolic.reading.markers import BREAK, MATLAB_SUBSCRIPT, SUBSCRIPT
from matcalc.symbolic.reading.mathematics.syntax import Application, Term, number_term
from matcalc.symbolic.reading.mathematics.tokens import TokenStream
from matcalc.symbolic.reading.spelling import spelled_name

_IDENTIFIER = re.compile(r"[A-Za-z]\w*+(?![{\u0300-\u036f]|\s*_)")
_FUNCTION_POWER = re.compile(r"\^\s*(?:\{\s*(-?\d+)\s*\}|(-?\d+))")
_BRACKET = re.compile(r"\s*([(\[{])")
_CALL = re.compile(rf"{_BRACKET.pattern}|{_FUNCTION_POWER.pattern}\s*\(\s*[A-ZΑ-Ω]")
_DOT = re.compile(r"\.(?=\()")
_ARGUMENTS = re.compile(r"('*)(\s*)\(")
_DERIVATIVE = re.compile(
    rf"(?P<sign>∇\^\{{?2\}}?|∇|grad_|hess_|J_|D\d+_)[\s{BREAK}]*(\{{)?(?P<name>\w+)(?(2)\}})\s*\("
)


class WordLexer(TokenStream):
    """Reads symbols, indices and functions from a run of letters."""

    def _read_derivative(self) -> bool:
        """Read the start of ∇f(x), grad_f(x), hess_f(x), J_f(x) or D12_f(x, y), if it is here."""
        if not (match := _DERIVATIVE.match(self._text, self._start)):
            return False
        sign, name = match["sign"], canonical_name(match["name"])
        is_symbol = canonical_name(sign + match["name"]) in self._names
        if is_symbol or not self._scope.is_called(name, self._names):
            return False
        if sign[0] == "D":
            by = [int(digit) - 1 for digit in sign[1:-1]]
        else:
            by = [0, 0] if sign == "hess_" or "2" in sign else [0]
        self._end = match.end()
        self._push("CALL", "(", (Application(name, tuple(by), sign[0]), None))
        return True

    def _may_be_imaginary_unit(self, name: str) -> bool:
        return name in ("i", "j") and (name not in self._names or name in self._scope.indices)

    def _sizes(self, subscript: str) -> list[Term]:
        """The sizes in the subscript of I or 1: n, 3 or m×n."""
        sizes = [part.strip() for part in re.split("[×,]", subscript)]
        return [
            number_term(size, self._at) if size.isdecimal() else Term("name", self._at, (), size)
            for size in sizes
        ]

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
        if word == "end" and any(sign in (SUBSCRIPT, MATLAB_SUBSCRIPT) for sign, _ in self._open):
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
        is_upright = self._source.styles.get(self._at) == "upright"
        if is_upright and self._may_be_imaginary_unit(name):
            return self._atom("imaginary_unit")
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
        if self._may_be_imaginary_unit(name) and self._has_complex_context():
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

    def _has_complex_context(self) -> bool:
        """Whether the text has complex numbers, or this letter is in a phase: e^{2πi t}, iω."""
        before = self._text[: self._start][-12:]
        return bool(
            self._scope.has_conjugates
            or self._scope.has_complex_symbols
            or re.search(r"(?:e\^[{(]|expm?\W?[({])[\s\dπ*-]*$", before)
            or re.compile(r"\W?\s*\*?\s*(?:ω|omega)").match(self._text, self._end)
        )

    def _is_the_constant_pi(self) -> bool:
        """Whether this π is 3.14... A mixture's weight π_k is not, but a 2π beside it is."""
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
        # In a text that writes its products with *, W_in is one name.
        may_be_product = re.search("_[a-z]{2}$", word) and "*" not in self._text
        if may_be_product and not vocabulary.is_letter_name(subscript):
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
