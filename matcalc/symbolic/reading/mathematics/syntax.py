"""The syntax tree of mathematical text."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from matcalc.symbolic.reading.vocabulary import exact_number


@dataclass(frozen=True, eq=False, repr=False, slots=True)
class Term:
    """A piece of syntax whose meaning may still depend on shapes. `at` is its place as typed.

    | op | args | detail |
    |---|---|---|
    | number, string, name | | the value; for a name, its canonical spelling |
    | ones, eye | the size, if written | |
    | add, sub, neg | operands | |
    | transpose | operand | the mark: `'`, `^T` or `.T` |
    | power | base, exponent | the operator |
    | product | factors | a `Link` before each factor |
    | group | content | the opening bracket |
    | call | arguments | the function's name, with a dot if `exp.(A)` has one |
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


def call(name: str, at: int, *args: Term) -> Term:
    return Term("call", at, args, name)


def number_term(text: str, at: int) -> Term:
    return Term("number", at, detail=exact_number(text))
