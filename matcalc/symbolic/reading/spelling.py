"""Reduce the many Unicode and LaTeX spellings of each sign to the one that the lexer knows."""

import re
from collections.abc import Container
from dataclasses import replace

from matcalc.symbolic.identifiers import canonical_name
from matcalc.symbolic.reading.dialect import MODULE
from matcalc.symbolic.reading.latex_commands import DEEPEST_DECORATION, has_latex, without_latex
from matcalc.symbolic.reading.markers import (
    BREAK,
    CLOSE_NORM,
    FRACTION,
    LEFT_DIVISION,
    ONES,
    OPEN_NORM,
)
from matcalc.symbolic.reading.source import Pieces, Source, nested
from matcalc.symbolic.reading.unicode_signs import ACCENTS, plain_characters
from matcalc.symbolic.reading.vocabulary import function_named, is_letter_name

_SCRIPT = r"(?:\{(?:[^{}]|\{[^{}]*\})*\}|\d+|[^\s{(])"
_LAYER_NUMBER = (
    r"([^\W\d_][\u0300-\u036f]?)(_(?:\{[^{}]*\}|\w))?"
    r"\^\{\s*[(\[](\d+)[)\]]\s*\^?([T⊤])?\s*\}"
)
# Functions that are never LaTeX commands, so that a backslash before one divides.
_MATLAB_ONLY = ("ones", "zeros", "eye", "inv", "kron", "mean", "transpose")
_DIVISION = r"(?<![\\A-Za-z])[A-Z][A-Za-z0-9_]*'?\s*(\\)([A-Za-z]+)|\)'?\s*(\\)([A-Za-z]+)"

# Spellings that remain once the commands are gone, each with its replacement. The order matters.
_VARIANTS: list[tuple[str, Pieces]] = [
    (LEFT_DIVISION, ["\\"]),
    # A bold 1 is a digit in a number, a numerator or a script, and else a vector of ones.
    (rf"(?<=\d){ONES}|{ONES}(?=\.?\d|\s*/)", ["1"]),
    (rf"([_^]\{{?-?){ONES}(?![\s{BREAK}]*['^⊤])", [1, "1"]),
    # A break is needed only between two words.
    (rf"(?<![^\W_])(?<![\u0300-\u036f]){BREAK}+|{BREAK}++(?![^\W_])", []),
    (r"\^\s*(?:\{\s*('+)\s*\}|('))", [1, 2]),  # x^{'} is x'.
    (r"\^\s*(\{)\s*⊙", [".^", 1]),  # x^{⊙2} is x.^{2}.
    (rf"{FRACTION}\s*([^\s{{]){BREAK}?", [FRACTION + "{", 1, "}"]),  # \frac12 is \frac{1}2.
    # {W}_1 is W_1, and {‖x‖}_1 is ‖x‖_1.
    (r"(?<![_^])\{\s*([^\W\d_][\u0300-\u036f]?)\s*\}(?=\s*_)", [" ", 1]),
    (rf"\{{\s*([‖{OPEN_NORM}][^‖{CLOSE_NORM}]*[‖{CLOSE_NORM}])\s*\}}(?=_)", [1]),
    # A subscript goes first: x^2_i is x_i^2.
    (rf"(?<=[^\W\d_]|[|‖{CLOSE_NORM}])('|\^{_SCRIPT})\s*(_{_SCRIPT})", [2, 1]),
]


def respell(typed: str, names: Container[str]) -> Source:
    """The text in plain signs. `names` are the declared ones."""
    source = (
        plain_characters(typed)
        .rewrite(r"""(?s)\A\s*+('++|")(?:[a-z]+\n)?(.*)\1[\s.,]*\Z""", [2])  # Quoted or fenced.
        .rewrite(r"(?<![\\%])#.*|\.\.\.[ \t]*\n", [" "])  # A comment, or a continued line.
    )
    if not re.search(MODULE, source.text):  # In Python, % is a remainder and starts no comment.
        source = source.rewrite(r"(?m)(?<![\\%])%++[ \t]*+(?:[A-Za-z]{3}.*)?$", [" "])
    source = _with_left_divisions(source)
    is_latex = has_latex(source.text, names) or bool(re.search(r"\\\\\s*&", source.text))
    if "\\" in source.text:
        source = without_latex(source, names, is_latex)
    if is_latex:
        source = replace(source, is_latex=True).rewrite(r"[&~]", [" "]).rewrite(r"\$", ["\n"])
    for pattern, replacement in _VARIANTS:
        source = source.rewrite(pattern, replacement)
    for _ in range(min(source.text.count("⌿"), DEEPEST_DECORATION)):  # {a \over b}
        part = rf"((?:[^{{}}⌿]|{nested('{}')})*)"
        source = source.rewrite(rf"\{{{part}⌿{part}\}}", [FRACTION + "{", 1, "}{", 2, "}"])
    source = source.rewrite(_LAYER_NUMBER, _with_layer_number)
    return source.rewrite(r"\{\s*([A-Za-z]+)\s*\}", _unbraced)


def _with_layer_number(source: Source, match: re.Match[str]) -> Pieces:
    """W^{(1)} and W^{[1]} are W1."""
    is_called = re.compile(r"\s*\(").match(source.text, match.end())
    if is_called and re.search(rf"(?<![A-Za-z]){match[1]}'*\(", source.text):
        advice = f"Write {match[1]}{chr(39) * int(match[3][:1])} or {match[1]}_{match[3]}."
        raise source.error(match.start(), f"This could be a derivative or a label. {advice}")
    transpose: Pieces = ["^{", 4, "}"] if match[4] else []
    return [0] if match[1] == "e" else [1, 3, 2, *transpose]


def _unbraced(source: Source, match: re.Match[str]) -> Pieces:
    """Drop the braces around a function's name: those of {\\rm Tr} only limit the font."""
    is_script = source.text[: match.start()].rstrip().endswith(("_", "^"))
    return [" ", 1] if function_named(match[1]) and not is_script else [0]


def spelled_name(word: str) -> str:
    """The name of a letter with an accent and a subscript: ŷ₁ is y_hat1."""
    for mark, accent in ACCENTS.items():
        word = word.replace(mark, "_" + accent)
    word = re.sub(rf"[\s{{}}{BREAK}]", "", word).replace(",", "_")
    return canonical_name(word)


def _with_left_divisions(source: Source) -> Source:
    """Tell MATLAB's A\\ones(n,1) from LaTeX's X\\beta, in text with no other sign of LaTeX."""
    text = source.text
    if "\\" not in text or re.search(r"[{$]|\^\s*T|\\[A-Za-z|]", re.sub(_DIVISION, "", text)):
        return source
    signs = list(text)
    for match in re.finditer(_DIVISION, text):
        at = max(match.start(1), match.start(3))
        word = match[2] or match[4]
        is_call = function_named(word) and text.startswith("(", match.end())
        if is_call and word in _MATLAB_ONLY:
            signs[at] = LEFT_DIVISION
        elif is_call or (is_letter_name(word) and "*" in text):
            rest = f"{word}(...)" if is_call else word
            raise source.error(
                at,
                f"This could be LaTeX or MATLAB's backslash. Write A*{rest} for the product, or "
                f"solve(A, {rest}).",
            )
    return replace(source, text="".join(signs))
