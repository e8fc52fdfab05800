"""The syntax tree of mathematical text."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from matcalc.symbolic.expression.nodes import Node
from matcalc.symbolic.reading.vocabulary import exact_number


@dataclass(frozen=True, eq=False, repr=False, slots=True)
class Term:
    """A piece of syntax whose meaning may still depend on shapes. `at` is its place as typed.

    | op | args | detail |
    |---|---|---|
    | number, string, name, index | | the value; for a name, its canonical spelling |
    | ones, eye | the size, if written | |
    | add, sub, neg | operands | |
    | transpose | operand | the mark: `'`, `^T` or `.T` |
    | power | base, exponent | the operator |
    | product | factors | a `Link` before each factor |
    | group | content | the opening bracket |
    | call | arguments | the function's name, with a dot if `exp.(A)` has one |
    | keyword | value | the argument's name |
    | apply | arguments | an `Application` of a function symbol |
    | subscript | the array, then each position or range | the marker that opened it |
    | range | first, perhaps a step, last | |
    | over | body, then conditions | the operation and its index |
    | derivative | operand, variable | "grad" or "partial" |
    | blocks | the cells, row by row | the length of each row |
    | bars | the content of a pair of single bars | |
    | function | its power, if written | the name of a function with no brackets |
    | prefix | variable, then conditions | a Σ or ∇ that has no operand yet |
    | top, end, pi, imaginary_unit | | |

    `free` has the indices that it uses and does not bind.
    """

    op: str
    at: int
    args: tuple["Term", ...] = ()
    detail: Any = None
    free: frozenset[str] = field(init=False)

    def __post_init__(self) -> None:
        free = frozenset([self.detail] if self.op == "index" else []).union(
            *(x.free for x in self.args)
        )
        object.__setattr__(self, "free", free - {self.detail[1]} if self.op == "over" else free)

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


class Application(NamedTuple):
    """A function symbol, perhaps differentiated `by` some arguments, as in f', ∇f or J_f.

    `sign` is the first character of that notation.
    """

    name: str
    by: tuple[int, ...] = ()
    sign: str = ""


GLUED, SPACED = "", " "  # The operators in `Ax` and `A x`.


def call(name: str, at: int, *args: Term) -> Term:
    return Term("call", at, args, name)


def number_term(text: str, at: int) -> Term:
    return Term("number", at, detail=exact_number(text))


class Factor(NamedTuple):
    """A factor as written and as built, with the operator before it and that operator's place."""

    operator: str
    at: int
    term: Term
    node: Node

    @property
    def adjoins(self) -> bool:
        """Whether it follows the previous factor with no operator."""
        return self.operator in (GLUED, SPACED)


def run_end(factors: list[Factor], start: int) -> int:
    """Where the factors that stand side by side from `start` end."""
    end = start + 1
    while end < len(factors) and factors[end].adjoins:
        end += 1
    return end


def is_named_call(factor: Factor) -> bool:
    """Whether a factor starts with a function's name or a Σ, which ends an unbracketed argument."""
    is_call = factor.term.op == "call" and factor.term.detail not in ("frac", "norm", "frobenius")
    return is_call or factor.term.op in ("over", "apply")
