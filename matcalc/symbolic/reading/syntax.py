"""The syntax tree that mathematical text and NumPy text are both read into."""

from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from typing import Any, NamedTuple

from matcalc.errors import ParseError

_MAX_DIGITS = 1000


@dataclass(frozen=True, eq=False, repr=False, slots=True)
class Term:
    """A piece of syntax whose meaning may still depend on shapes. `at` is its place as typed.

    | op | args | detail |
    |---|---|---|
    | number, string, name | | the value; for a name, its canonical spelling |
    | ones, eye | the size, if written | |
    | add, sub, neg, tuple | operands | |
    | transpose | operand | the mark: `'`, `^T` or `.T` |
    | power | base, exponent | the operator |
    | product | factors | a `Link` before each factor |
    | group | content | the opening bracket |
    | call | arguments | the function's name |
    | keyword | value | the argument's name |
    """

    op: str
    at: int
    args: tuple["Term", ...] = ()
    detail: Any = None

    def is_number(self, value: int | None = None) -> bool:
        """Whether this is a literal number, and if `value` is given, that one."""
        return self.op == "number" and value in (None, self.detail)

    def ungrouped(self) -> "Term":
        term = self
        while term.op == "group":
            term = term.args[0]
        return term


class Link(NamedTuple):
    """The operator before a factor. Factors that stand side by side have GLUED or SPACED."""

    operator: str
    at: int


GLUED, SPACED = "", " "
EITHER_PRODUCT = "*?"  # A `*` in text that is partly Python.


def call(name: str, at: int, *args: Term) -> Term:
    return Term("call", at, args, name)


def product(left: Term, link: Link, right: Term) -> Term:
    return Term("product", left.at, (left, right), (Link("*", left.at), link))


def number_term(text: str, at: int) -> Term:
    """A number with exactly the digits written."""
    # Checked before converting, since the exact value of 1e999999999 would fill the memory.
    if len(text) > _MAX_DIGITS or len(text.lower().partition("e")[2].lstrip("+-0")) > 3:
        raise ParseError("This number has too many digits or too large an exponent.")
    if float(text) == float("inf") or (float(text) == 0 and Decimal(text)):
        raise ParseError("This number is outside the range of float64, about 1e-323 to 1e308.")
    return Term("number", at, detail=Fraction(Decimal(text)))
