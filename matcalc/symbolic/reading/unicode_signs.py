"""Reduce Unicode's look-alike signs, superscripts and styled letters to plain text."""

import re
import unicodedata
from itertools import groupby

from matcalc.errors import ParseError
from matcalc.symbolic.reading.markers import BREAK, FRACTION, ONES
from matcalc.symbolic.reading.source import Source, point

ACCENTS = {"\u0302": "hat", "\u0304": "bar", "\u0303": "tilde", "\u0307": "dot"}

_LOOKALIKES = {
    "'": "’‘′ʹʼ´`‵‛ʻˊꞌ",
    "''": "″",
    '"': "“”„‟",
    "-": "−˗⁃➖",
    "*": "∗⁎✱",
    "·": "⋅∙・⸱\u0387",
    "×": "⨯✕✖",
    "/": "∕⁄÷",
    "⊙": "∘◦○⨀",
    "⊗": "⨂",
    "⊤": "⊺⟙",
    "‖": "∥ǁ║",
    "|": "∣│ǀ",
    "⟨": "\u2329\u3008‹",
    "⟩": "\u232a\u3009›",
    "{": "〖",
    "}": "〗",
    "^": "ˆ",
    "=": "≔≜≝≡",
    "Δ": "∆",
    "\u0304": "\u0305",
    "\n": "\u2028\u2029",
    BREAK: "\u2061\u2062",
    ONES: "𝟙𝟏𝟭",
    "𝔼": "𝔼",
    BREAK + "Re" + BREAK: "ℜ",
    BREAK + "Im" + BREAK: "ℑ",
    "≤": "⩽≦",
    "≥": "⩾≧",
}
_PLAIN = {character: plain for plain, others in _LOOKALIKES.items() for character in others}
_UNICODE_STYLES = ("bold", "script", "fraktur", "double-struck", "symbol")  # ϕ is a PHI SYMBOL.


def plain_characters(typed: str) -> Source:
    """The text with x² as x^{2}, 𝐱 as a bold x, and one character for each sign."""
    if re.fullmatch(r"[ -_a-~\n]*", typed):  # Printable ASCII, apart from the backtick.
        return Source(typed, typed, range(len(typed) + 1))
    pieces: list[tuple[str, int]] = []
    styles = {}
    for script, run in groupby(enumerate(typed), lambda pair: _script_of(pair[1])):
        previous = ""
        for place, character in run:
            plain = _plain_character(typed, place)
            if script and not previous:
                plain = script + "{" + plain
            elif script == "^" and previous != "-" and {*"TH"} & {previous, plain}:
                pieces.append(("}^{", place))  # A⁻¹ᵀ is two superscripts.
            words = unicodedata.name(character, "").lower().split()
            if character == "\u20d7":  # An arrow above the letter before.
                styles[place - 1] = "bold"
            else:
                styles[place] = " ".join(word for word in words if word in _UNICODE_STYLES)
            pieces.append((plain, place))
            previous = plain[-1:]
        if script:
            pieces.append(("}", place))
    if any(typed[at].isdecimal() and typed[at] not in _PLAIN for at in styles if styles[at]):
        styles = {}  # If digits are bold too, the whole text is, so bold marks no vectors.
    origins = [place for plain, place in pieces for _ in plain]
    return Source(
        typed, "".join(plain for plain, _ in pieces), [*origins, len(typed)], styles=styles
    )


def _script_of(character: str) -> str:
    tag = unicodedata.decomposition(character).partition(" ")[0]
    return {"<super>": "^", "<sub>": "_"}.get(tag, "")


def _plain_character(typed: str, place: int) -> str:
    character = typed[place]
    category = unicodedata.category(character)
    if character in _PLAIN:
        return _PLAIN[character]
    if (
        category == "Co"
        or (category == "Cc" and character not in "\n\r\t")
        or _is_escape(typed, place)
    ):
        message = (
            f"The text holds the unprintable character {character!a}. If it is LaTeX in a Python "
            'string, write r"..." so that the backslashes survive; otherwise retype this sign.'
        )
        raise ParseError(point(typed, place, message))
    if category == "Cf" or character in "\u20d7\ufe0e\ufe0f":
        return ""
    if character.isspace():
        return character if character == "\n" else " "
    if category == "Pd":
        return "-"
    plain = unicodedata.normalize("NFKD", character)
    if "⁄" in plain:
        return FRACTION + "{" + plain.replace("⁄", "}{") + "}"
    if category == "Sm" and len(plain) > 1:  # ≠ is no equals sign with an accent.
        return character
    return "".join(_PLAIN.get(part, part) for part in plain)


def _is_escape(typed: str, place: int) -> bool:
    """Whether Python has turned the start of a command such as \\top into a control character."""
    return bool(
        re.match(
            r"\t(op|heta|imes|ext|anh|frac|au|ilde)|\r(ight|Vert|angle|ho)",
            typed[place : place + 7],
        )
    )
