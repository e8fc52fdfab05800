"""The derivation of a derivative, by the method of differentials, one named rule per step."""

from dataclasses import dataclass
from string import ascii_lowercase
from typing import Literal, NamedTuple

from matcalc.errors import FormulaError, InputError
from matcalc.symbolic.derivatives import derivative, increment, require_scalar
from matcalc.symbolic.expression import nodes
from matcalc.symbolic.expression.nodes import Node, Symbol, walk
from matcalc.symbolic.expression.operators import column, einsum, matmul, mul
from matcalc.symbolic.formula import Formula
from matcalc.symbolic.functions import inner
from matcalc.symbolic.index import derivation
from matcalc.symbolic.latex import name_latex, sentence_latex
from matcalc.symbolic.variables import question

Relation = Literal["value", "differential", "derivative"]
MAX_PARTS = 300
_WIDEST_ALIGNED = 72


class Step(NamedTuple):
    """One true equation: the value, differential or derivative of `subject` is `right`."""

    relation: Relation
    subject: Formula
    right: Formula
    rule: str
    left: str
    left_latex: str

    def __str__(self) -> str:
        return f"{self.left} = {self.right}"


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
        rows = [
            f"{step.left_latex} &= {step.right.latex()} && {sentence_latex(step.rule, dx)}"
            for step in self.steps
        ]
        return "\\begin{aligned}\n" + " \\\\\n".join(rows) + "\n\\end{aligned}"

    def __str__(self) -> str:
        equations = [str(step) for step in self.steps]
        width = max((len(text) for text in equations if len(text) <= _WIDEST_ALIGNED), default=0)
        pairs = zip(equations, self.steps, strict=True)
        return "\n".join(f"{text:<{width}}   [{step.rule}]" for text, step in pairs)

    __repr__ = __str__

    def _repr_latex_(self) -> str:
        return f"$\\displaystyle {self.latex()}$"


def explain(
    f: Formula | str,
    wrt: Formula | str,
    /,
    kind: Literal["grad", "jacobian", "hessian"] | None = None,
    **declarations: Formula | str,
) -> Explanation:
    """Show how the derivative of `f` comes about, with the rule that gives each step.

    `kind` defaults to the gradient of a scalar formula and the Jacobian of any other.
    """
    formula, variable, _ = question(f, wrt, declarations)
    kind = kind or ("jacobian" if formula.shape else "grad")
    if kind not in ("grad", "jacobian", "hessian"):
        raise InputError(f'kind is "grad", "jacobian" or "hessian", not {kind!r}.')
    if kind != "jacobian":
        formula = require_scalar(kind, formula)
    if sum(1 for _ in walk(formula.node)) > MAX_PARTS:
        raise FormulaError(
            f"explain prints each part of a formula, and takes up to {MAX_PARTS} of them. "
            "Explain a piece of it, or use grad, jacobian or hessian."
        )
    dx = increment(formula, variable)
    x, x_latex = variable.name, name_latex(variable.name)
    name = next(name for name in ("f", "F", "phi", "f_") if name not in formula.symbols)
    f_name = name, name_latex(name)
    gradient = f"grad({name}, {x})", rf"\nabla_{{{x_latex}}} {f_name[1]}"
    jacobian = f"jacobian({name}, {x})", rf"\frac{{\partial {f_name[1]}}}{{\partial {x_latex}}}"
    steps = [Step("value", formula, formula, "given", *f_name)]
    steps += _steps(formula, variable, dx, f_name, jacobian if kind == "jacobian" else gradient)
    if kind == "hessian":
        hessian = f"hessian({name}, {x})", rf"\nabla^2_{{{x_latex}}} {f_name[1]}"
        steps += _steps(steps[-1].right, variable, dx, gradient, hessian)
    return Explanation(tuple(steps), dx)


def _steps(
    formula: Formula, variable: Symbol, dx: Symbol, name: tuple[str, str], result: tuple[str, str]
) -> list[Step]:
    """The steps of one differentiation. `name` and `result` are each text and LaTeX."""
    stable, changes, shortest = derivation.derive(formula.node, variable, dx)

    def wrapped(node: Node) -> Formula:
        return Formula(node, (*formula.declared, dx))

    steps = []
    if stable != formula.node:
        steps.append(Step("value", formula, wrapped(stable), "stable form", *name))
    whole = f"d {name[0]}" if "(" in name[0] else f"d{name[0]}", rf"\mathrm{{d}}{name[1]}"
    if stable in changes:
        used = set(walk(changes[stable].node))
        for node, change in changes.items():
            plain = node.op == "symbol" or (node.op == "transpose" and node.length == 2)
            if change.node in used and (not plain or node == stable):
                part = wrapped(node)
                left = f"d({part})", rf"\mathrm{{d}}\!\left({part.latex()}\right)"
                right = wrapped(derivation.tidied(change.node))
                rule = change.rule
                steps.append(
                    Step("differential", part, right, rule, *(whole if node == stable else left))
                )
    collected = wrapped(_applied(shortest, nodes.symbol(dx), formula.node))
    if steps[-1:] and collected != steps[-1].right:
        rule = f"collect {dx.name}" + f", with {dx.name} symmetric" * variable.symmetric
        steps.append(Step("differential", formula, collected, rule, *whole))
    rule = (
        f"read off the coefficient of {dx.name}"
        if stable in changes
        else "a constant does not change"
    )
    return [
        *steps,
        Step("derivative", formula, derivative(formula, variable), rule, *result),
    ]


def _applied(slope: Node, dx: Node, function: Node) -> Node:
    """The differential that a derivative stands for."""
    if not dx.ndim:
        return mul(slope, dx)
    if not function.ndim:
        return inner(slope, dx)
    if function.ndim == dx.ndim == 1:
        return matmul(slope, dx)
    letters = ascii_lowercase[8 : 8 + slope.ndim]
    outer, own = letters[: function.ndim], letters[function.ndim :]
    return einsum(f"{letters},{own}->{outer}", column(slope), dx)
