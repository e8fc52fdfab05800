"""A derivation as data: true equations, each with the rule that gave it."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from matcalc.symbolic.expression.nodes import Node, Symbol
from matcalc.symbolic.expression.text import to_text
from matcalc.symbolic.formula import Formula
from matcalc.symbolic.latex import sentence_latex, to_latex

Relation = Literal["value", "differential", "derivative", "adjoint"]
Label = tuple[str, str]  # Text, and LaTeX.
_WIDEST_ALIGNED = 72  # In characters. A wider equation does not push the other rules aside.


class Step(NamedTuple):
    """One true equation: the value, differential or derivative of `subject` is `right`.

    An "adjoint" is the gradient of the whole formula by `subject`, which is one of its named
    parts. `shown` is the right side in terms of what earlier steps have defined.
    """

    relation: Relation
    subject: Formula
    right: Formula
    rule: str
    left: str
    left_latex: str
    shown: Node | None = None

    def __str__(self) -> str:
        return f"{self.left} = {to_text(self.shown) if self.shown else self.right}"

    def latex(self) -> str:
        return f"{self.left_latex} &= {to_latex(self.shown) if self.shown else self.right.latex()}"


@dataclass(frozen=True, repr=False)
class Explanation:
    """The steps from a formula to its derivative. `increment` is the symbol for dx in them."""

    steps: tuple[Step, ...]
    increment: Symbol

    @property
    def result(self) -> Formula:
        """The derivative."""
        return self.steps[-1].right

    def latex(self) -> str:
        """The steps as aligned LaTeX equations, without delimiters."""
        dx = [self.increment.name]
        rows = [f"{step.latex()} && {sentence_latex(step.rule, dx)}" for step in self.steps]
        return "\\begin{aligned}\n" + " \\\\\n".join(rows) + "\n\\end{aligned}"

    def __str__(self) -> str:
        equations = [str(step) for step in self.steps]
        width = max((len(text) for text in equations if len(text) <= _WIDEST_ALIGNED), default=0)
        pairs = zip(equations, self.steps, strict=True)
        return "\n".join(f"{text:<{width}}   [{step.rule}]" for text, step in pairs)

    __repr__ = __str__

    def _repr_latex_(self) -> str:
        return f"$\\displaystyle {self.latex()}$"
