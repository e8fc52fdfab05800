"""Refuse text that MATLAB and a textbook would read differently, and show each spelling."""

import re
from typing import NoReturn

from matcalc.errors import ParseError
from matcalc.symbolic.expression.ambiguity import HAVE_MATRIX_FORMS
from matcalc.symbolic.expression.nodes import Node
from matcalc.symbolic.expression.operators import describe
from matcalc.symbolic.expression.text import brief
from matcalc.symbolic.functions import FUNCTIONS
from matcalc.symbolic.reading import calls
from matcalc.symbolic.reading.dialect import Dialect
from matcalc.symbolic.reading.mathematics.syntax import Term
from matcalc.symbolic.reading.reader import Reader
from matcalc.symbolic.reading.vocabulary import is_letter_name

DOWN_COLUMNS = "{}({}, axis=0)'"
LOGARITHMS = ("log2", "log10")  # Each is built as log(x)/log(base).


def refuse_matrix_function(reader: Reader, name: str, operand: Node, at: int) -> None:
    """e^A and the like are matrix functions on paper, if A is square."""
    name = "log" if name in LOGARITHMS else name
    if name in HAVE_MATRIX_FORMS and reader.could_be_square(operand):
        shown = brief(operand, 30)
        reader.refuse(
            at,
            f"If {shown} is square, this could be a matrix function. Write {name}m({shown}) for "
            f"that, or {name}.({shown}) for the function of each entry.",
        )


def refuse_other_meaning(reader: Reader, name: str, args: list[calls.Value], at: int) -> None:
    """Refuse a call that the text's own language gives another meaning than matcalc does."""
    ranks = [arg.ndim if isinstance(arg, Node) else None for arg in args]
    if reader.dialect is Dialect.PYTHON and name == "kron" and set(ranks) == {1, 2}:
        calls.refuse_kron_of_vector()
    is_own_name = re.match(rf"{name}\b", reader.source.typed[at : at + len(name) + 1])
    if reader.dialect is not Dialect.MATLAB or not is_own_name:
        return
    advice = FUNCTIONS[name].differs_in.get("matlab") if name in FUNCTIONS else None
    if advice and isinstance(args[0], Node) and ranks == [2] and 1 not in args[0].shape:
        raise ParseError(f"This text is MATLAB, where {name} means something else. {advice}")
    if name in ("ones", "zeros") and ranks == [0]:
        raise ParseError(
            f"This text is MATLAB, where {name}(n) is a square matrix. Write {name}(n, n) for "
            f"that, or {name}(n, 1) for a vector."
        )


def refuse_flattened_power(reader: Reader, difference: Term, last: Term, base: Node) -> None:
    """Refuse Σ−1, which is how Σ⁻¹ is pasted from a PDF.

    `last` is the factor before the minus sign, and `base` is its value.
    """
    typed, at = reader.source.typed, difference.at
    subtrahend = difference.args[1]
    if not re.match(r"\S.\S", typed[at - 1 : at + 2]) or last.op not in ("name", "group"):
        return
    is_typeset = not typed[at].isascii()
    leading = subtrahend.args[0] if subtrahend.op == "product" else subtrahend
    if not (leading.is_number(1) or leading.is_number(2) or leading.detail == "T"):
        return
    is_matrix = (is_typeset or "*" not in typed) and reader.could_be_square(base)
    is_greek = last.op == "name" and is_letter_name(last.detail)
    if is_matrix or (is_typeset and is_greek and not base.ndim and subtrahend.op == "product"):
        shown = brief(base, 30) if last.op == "name" else "(...)"
        raise ParseError(
            f"This may be an exponent that was flattened in pasting. Write {shown}^-"
            f"{leading.detail} for the power, or put spaces around the minus sign."
        )


def refuse_bars(content: Node) -> NoReturn:
    shown = brief(content)
    determinant = f"det({shown}) or logdet({shown}) for the determinant or its logarithm, "
    raise ParseError(
        f"|{shown}| has several meanings, since {describe(content)}. Write "
        f"{determinant * (content.ndim == 2)}norm({shown}) for the norm, or abs({shown}) "
        "for the absolute value of each entry."
    )


def refuse_commutator(reader: Reader, blocks: Term, cells: list[Node]) -> None:
    """On paper, [A, B] of two square matrices is also their commutator."""
    typed = reader.source.typed
    is_typeset = reader.dialect is Dialect.LATEX or not typed.isascii()
    if blocks.detail != (2,) or not is_typeset or typed.startswith("\\begin", blocks.at):
        return
    if all(map(reader.could_be_square, cells)):
        a, b = map(brief, cells)
        raise ParseError(
            f"This could be a commutator or a row of blocks. Write {a}*{b} - {b}*{a}, or "
            f"concatenate({a}, {b}, axis=1)."
        )
