"""The words that a formula may hold, and how a run of letters splits into them."""

import difflib
import re
from collections.abc import Collection, Iterator
from decimal import Decimal
from fractions import Fraction

from matcalc.errors import ParseError
from matcalc.symbolic.expression.letters import GREEK
from matcalc.symbolic.functions import FUNCTIONS
from matcalc.symbolic.identifiers import canonical_name
from matcalc.symbolic.reading.calls import CALLS, SYNONYMS

_FUNCTIONS = (
    {name: name for name in CALLS}
    | {spelling: f.name for f in FUNCTIONS.values() for spelling in f.spellings}
    | {synonym: name for name, synonyms in SYNONYMS.items() for synonym in synonyms.split()}
)
_LETTER_NAMES = {*GREEK.values(), "eps"}
_SCALARS = {"k", "m", "n", "N", "t", "eps"} | {name for name in GREEK.values() if name.islower()}
_SCALARS -= {"beta", "theta", "mu"}

_OBJECTIONS = {
    "lstsq": "The least-squares solution of X*w = y is pinv(X)*y.",
    "qr rank": "This is not supported. eigvals, svals, chol and pinv are.",
    "argmin argmax arg minimize minimise maximize maximise sup": "Give the objective alone.",
    "var std cov": "Write it out with mean, as in mean((x - mean(x)).^2).",
    "mse rmse mae rss sse nll bce selu": "Write out its definition.",
    "reshape ravel flatten": "vec(X) stacks the columns of X, and unvec(v, m, n) undoes that.",
}
_OBJECTION_TO = {word: advice for words, advice in _OBJECTIONS.items() for word in words.split()}

LETTER = "[A-Za-zΑ-Ωα-ω]"
_SUBSCRIPT = rf"\s*_\s*(?:\{{[^{{}}]*\}}|\d+|[a-z]+(?![a-z_])|[a-z]{{3,}}|{LETTER})"
# One capital or Greek letter, or a run of small ones; then its accent; then its subscripts.
_PIECE = re.compile(rf"([a-z]+|{LETTER})([\u0300-\u036f]?)(\d*(?:{_SUBSCRIPT})*)")
_LONGEST_NAME = 8  # In pieces.
_MAX_DIGITS = 1000


def exact_number(text: str) -> Fraction:
    """A number with exactly the digits written."""
    # Checked before converting, since the exact value of 1e999999999 would fill the memory.
    if len(text) > _MAX_DIGITS or len(text.lower().partition("e")[2].lstrip("+-0")) > 3:
        raise ParseError("This number has too many digits or too large an exponent.")
    if float(text) == float("inf") or (float(text) == 0 and Decimal(text)):
        raise ParseError("This number is outside the range of float64, about 1e-323 to 1e308.")
    return Fraction(Decimal(text))


def function_named(word: str) -> str | None:
    """The usual name of the function that `word` spells, in any case."""
    return _FUNCTIONS.get(word.lower()) if len(word) > 2 or word == "Tr" else _FUNCTIONS.get(word)


def objection(word: str) -> str | None:
    """Why a well-known function cannot be used, and what to write instead."""
    advice = _OBJECTION_TO.get(word.lower()) if len(word) > 2 else None
    return advice and f"{word} cannot be part of a formula. {advice}"


def is_letter_name(name: str) -> bool:
    """Whether `name` is the name of a letter, such as beta."""
    return canonical_name(name) in _LETTER_NAMES


def stem(name: str) -> str:
    """A name without its subscript or accent."""
    return re.split(r"[\d_]", name)[0]


def is_conventional(name: str) -> bool:
    """Whether `name` is one letter, perhaps spelled out or subscripted, so needs no declaration."""
    return len(stem(name)) == 1 or stem(name) in _LETTER_NAMES


def conventional_rank(name: str, bold: bool = False) -> int:
    """The number of axes that an undeclared name has. A bold letter is never a scalar."""
    if stem(name) in _SCALARS and not bold:
        return 0
    return 2 if name[0].isupper() else 1


def is_usually_function(name: str) -> bool:
    """Whether an undeclared name before a bracket is an unspecified function."""
    return stem(name) in ("f", "g", "phi")


def unknown_word(word: str, names: Collection[str], called: bool) -> ParseError:
    """The error for a word that is neither declared nor a function."""
    word = word[:70]
    if advice := objection(word):
        return ParseError(advice)
    candidates = [*_FUNCTIONS, *([] if called else [*names, *sorted(_LETTER_NAMES), "lambda"])]
    close = difflib.get_close_matches(word.lower(), candidates, n=1, cutoff=0.7)
    hint = f" Did you mean {close[0]}?" if close else ""
    if called:
        usual = "tr, det, logdet, inv, diag, sum, norm, exp, log, sigmoid, softmax"
        return ParseError(f"Unknown function {word}.{hint or f' The functions include {usual}.'}")
    return ParseError(
        f'Unknown word {word}.{hint} If it is one symbol, declare it, as in {word}="vector". '
        "If it is a product, separate the factors."
    )


def split_word(text: str, start: int, names: Collection[str]) -> Iterator[tuple[str, int, int]]:
    """Yield each name or function in the letters at `start`, with its start and end.

    `Xbeta` is X and beta, and `W_1x` is W_1 and x. Names keep their accents and subscripts.
    """
    pieces: list[re.Match[str]] = []
    while piece := _PIECE.match(text, pieces[-1].end() if pieces else start):
        pieces.append(piece)
    whole = text[start : pieces[-1].end()]
    called = text.startswith("(", pieces[-1].end())
    # Beta is not B times eta, nor MLP(x) a product of three matrices.
    is_miscased = len(whole) > 3 and is_letter_name(whole.lower()) and not is_letter_name(whole)
    is_acronym = called and re.fullmatch("[A-Z]{3,}|BN|CE|KL|NN", whole) and whole[-1] not in names
    if is_miscased or is_acronym or objection(whole):
        raise unknown_word(whole, names, called and not is_miscased)
    position = 0
    while position < len(pieces):
        begin = pieces[position].start()
        for last in reversed(range(position, min(position + _LONGEST_NAME, len(pieces)))):
            word = text[begin : pieces[last].end()]
            letters = text[begin : pieces[last].end(1)]
            if canonical_name(word) in names or is_letter_name(letters) or function_named(letters):
                yield word, begin, pieces[last].end()
                position = last + 1
                break
        else:
            piece = pieces[position]
            if len(piece[1]) > 2 or (called and len(piece[1]) > 1 and len(whole) > 2):
                raise unknown_word(whole, names, called)
            if len(piece[1]) == 2:
                yield text[begin], begin, begin + 1
                begin += 1
            yield text[begin : piece.end()], begin, piece.end()
            position += 1
