"""The derivation of a derivative, by the method of differentials, one named rule per step."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from string import ascii_lowercase
from typing import Any, Literal, NamedTuple

from matcalc.errors import FormulaError, InputError
from matcalc.symbolic.calculus.differential import differentials
from matcalc.symbolic.calculus.rewriting import polished, printable, recognised
from matcalc.symbolic.derivatives import derivative, increment, require_scalar
from matcalc.symbolic.examples import request
from matcalc.symbolic.expression import nodes
from matcalc.symbolic.expression.letters import name_latex
from matcalc.symbolic.expression.nodes import Node, Symbol, placeholder, substitute, walk
from matcalc.symbolic.expression.operators import (
    add,
    column,
    einsum,
    filled,
    flipped,
    matmul,
    mul,
    neg,
    sub,
)
from matcalc.symbolic.expression.text import to_text
from matcalc.symbolic.formula import Formula
from matcalc.symbolic.functions import apply, inner
from matcalc.symbolic.functions.complex_numbers import conj, real
from matcalc.symbolic.index import derivation
from matcalc.symbolic.latex import sentence_latex, to_latex
from matcalc.symbolic.variables import question

Relation = Literal["value", "differential", "derivative", "adjoint"]
Label = tuple[str, str]  # Text, and LaTeX.
MAX_PARTS = 300
_WIDEST_ALIGNED = 72
_MOST_TERMS_SHOWN = 4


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


def explain(
    f: Formula | str | Callable[..., Any],
    wrt: Any,
    /,
    *examples: Any,
    kind: Literal["grad", "jacobian", "hessian"] | None = None,
    **declarations: Any,
) -> Explanation:
    """Show how the derivative of `f` comes about, with the rule that gives each step.

    `kind` defaults to the gradient of a scalar formula and the Jacobian of any other. If the text
    names its parts, a gradient goes layer by layer, as backpropagation does. A JAX function
    takes example arguments, as for `grad`.
    """
    if isinstance(f, Formula | str) and len(examples) == 1 and kind is None:
        kind, examples = examples[0], ()  # As in explain(f, "x", "hessian").
    formula, variable, *_ = question(*request(f, wrt, examples, declarations))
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
    name = next(
        name
        for name in ("f", "F", "phi", "f_")
        if name not in {*formula.taken, *formula.names.values()}
    )
    f_name = name, name_latex(name)
    gradient = f"grad({name}, {x})", rf"\nabla_{{{x_latex}}} {f_name[1]}"
    jacobian = f"jacobian({name}, {x})", rf"\frac{{\partial {f_name[1]}}}{{\partial {x_latex}}}"
    if kind == "grad" and (layers := _Layers(formula, variable, dx)):
        return Explanation(tuple(layers.steps(f_name, gradient)), dx)
    steps = [Step("value", formula, formula, "given", *f_name)]
    steps += _steps(formula, variable, dx, f_name, jacobian if kind == "jacobian" else gradient)
    if kind == "hessian":
        hessian = f"hessian({name}, {x})", rf"\nabla^2_{{{x_latex}}} {f_name[1]}"
        steps += _steps(steps[-1].right, variable, dx, gradient, hessian)
    return Explanation(tuple(steps), dx)


def _steps(
    formula: Formula, variable: Symbol, dx: Symbol, name: Label, result: Label
) -> list[Step]:
    """The steps of one differentiation."""
    stable, changes, shortest = derivation.derive(formula.node, variable, dx)

    def wrapped(node: Node) -> Formula:
        return Formula(polished(node), (*formula.declared, dx), complete=formula.complete)

    steps = []
    if polished(stable) != formula.node:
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
    if stable in changes and not formula.shape and (turned := _turned(changes[stable].node, dx)):
        steps.append(Step("differential", formula, wrapped(turned), _turning_rule(dx), *whole))
    collected = wrapped(_applied(shortest, nodes.symbol(dx), formula.node))
    if steps[-1:] and str(collected) != str(steps[-1].right):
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
    if dx.is_complex and not function.is_complex:
        return real(inner(conj(slope), dx))
    if not dx.ndim:
        return mul(slope, dx)
    if not function.ndim:
        return inner(slope, dx)
    if function.ndim == dx.ndim == 1:
        return matmul(slope, dx)
    letters = ascii_lowercase[8 : 8 + slope.ndim]
    outer, own = letters[: function.ndim], letters[function.ndim :]
    return einsum(f"{letters},{own}->{outer}", column(slope), dx)


def _terms(change: Node, dx: Node) -> list[Node]:
    """A differential as terms that each hold dx once. Past a few, the list is cut short."""
    terms = {dx: [dx]}
    for node in walk(change, terms):
        for place, arg in ((k, arg) for k, arg in enumerate(node.args) if arg in terms):
            for term in terms[arg]:
                if node.op in ("add", "sub"):
                    term = filled(neg(term) if (node.op, place) == ("sub", 1) else term, node)
                else:
                    term = node.with_args((*node.args[:place], term, *node.args[place + 1 :]))
                terms[node] = [*terms.get(node, []), term][: _MOST_TERMS_SHOWN + 1]
    return terms[change]


def _turned(change: Node, dx: Symbol) -> Node | None:
    """A scalar's differential with dx last in each term; None if that would add nothing."""
    step = nodes.symbol(dx)
    terms = _terms(change, step)
    if (
        step.ndim not in (1, 2)
        or len(terms) > _MOST_TERMS_SHOWN
        or any(x.is_complex for x in walk(change))
    ):
        return None
    general = dx._replace(kind=nodes.kind_of(dx.shape))
    total = None
    for term in terms:
        term = substitute(term, {step: nodes.symbol(general)})
        before = _transposed(derivation.slope(printable(term), term, general))
        product = matmul(before.args[0] if before.op == "neg" else before, step)
        product = apply("tr", product) if step.ndim == 2 else product
        if before.op == "neg":
            total = sub(total, product) if total else neg(product)
        else:
            total = add(total, product) if total else product
    return None if total and to_text(total) == to_text(derivation.tidied(change)) else total


def _transposed(x: Node) -> Node:
    """The transpose, with a product's factors in reverse order."""
    if x.op == "matmul" and x.ndim:
        return matmul(_transposed(x.args[1]), _transposed(x.args[0]))
    if x.op == "neg" or (x.op in ("mul", "div") and not all(arg.ndim for arg in x.args)):
        operands = tuple(_transposed(arg) if arg.ndim else arg for arg in x.args)
        return Node(x.op, operands, x.shape[::-1], x.ndim == 1 and not x.row)
    return x if x.op == "symbol" and x.detail.symmetric else flipped(x)


def _turning_rule(dx: Symbol) -> str:
    how = "a scalar is its own transpose" if len(dx.shape) == 1 else "tr(A*B) = tr(B*A) = tr(B'*A')"
    return f"bring {dx.name} to the right: {how}"


class _Layers:
    """The named parts of a formula that change with the variable, for a derivation part by part.

    Each part's definition is held in terms of symbols for the parts before it.
    """

    def __init__(self, formula: Formula, variable: Symbol, dx: Symbol) -> None:
        self._formula, self._variable, self._dx = formula, variable, dx
        root, *parts = recognised(Node("results", (formula.node, *formula.names))).args
        names = dict(zip(parts, formula.names.values(), strict=True))
        self._meanings: dict[Node, Node] = {}  # What each new symbol stands for.
        self._definitions: dict[Node, Node] = {}
        short: dict[Node, Node] = {}
        for node in walk(root):
            short[node] = node.with_args(tuple(short[arg] for arg in node.args))
            if node in names and node != root and not node.row:
                part = placeholder(names[node], node)
                self._meanings[part], self._definitions[part], short[node] = node, short[node], part
        self._root = short[root]
        # The symbol for the change in each part that has one.
        self._changes = {nodes.symbol(variable): nodes.symbol(dx)}
        self._differentials: dict[Node, Node] = {}
        for part, definition in self._definitions.items():
            if change := differentials(definition, self._changes).get(definition):
                self._differentials[part] = substitute(change.node, {definition: part})
                self._changes[part] = self._new(f"d{part.detail.name}", change.node)

    def __bool__(self) -> bool:
        is_real = not any(node.is_complex for node in walk(self._formula.node))
        return (
            bool(self._differentials)
            and is_real
            and self._root in differentials(self._root, self._changes)
        )

    def _new(self, name: str, meaning: Node) -> Node:
        taken = {*self._formula.taken, *(part.detail.name for part in self._meanings)}
        while name in taken:
            name += "_"
        symbol = placeholder(name, meaning)
        self._meanings[symbol] = substitute(printable(meaning), self._meanings)
        return symbol

    def _step(self, relation: Relation, subject: Node, shown: Node, rule: str, left: Label) -> Step:
        def formula(node: Node) -> Formula:
            return Formula(
                polished(substitute(node, self._meanings)), (*self._formula.declared, self._dx)
            )

        return Step(relation, formula(subject), formula(shown), rule, *left, polished(shown))

    def steps(self, name: Label, gradient: Label) -> Iterator[Step]:
        root = self._root
        yield Step("value", self._formula, self._formula, "given", *name, polished(root))
        for part, definition in self._definitions.items():
            yield self._step("value", part, definition, "given", _label(part))
        change = differentials(root, self._changes)[root].node
        whole = f"d{name[0]}", rf"\mathrm{{d}}{name[1]}"
        yield self._step("differential", root, derivation.tidied(change), "chain rule", whole)
        for part in reversed(self._differentials):
            step = self._changes[part]
            if step not in set(walk(change)):
                continue
            slope = self._slope(change, step)
            adjoint = self._new(f"G_{part.detail.name}", slope)
            rule = f"the gradient by {part.detail.name}: the coefficient of {step.detail.name}"
            yield self._step("adjoint", part, slope, rule, _label(adjoint))
            own = derivation.tidied(self._differentials[part])
            yield self._step("differential", part, own, "chain rule", _label(step))
            rest = derivation.tidied(substitute(change, {step: nodes.zeros(*step.shape)}))
            change = inner(adjoint, own) if rest.value == 0 else add(rest, inner(adjoint, own))
            yield self._step("differential", root, change, f"substitute {step.detail.name}", whole)
            moving = [x for x in self._changes.values() if x in set(walk(change))]
            if len(moving) == 1 and (turned := _turned(change, moving[0].detail)):
                yield self._step(
                    "differential", root, turned, _turning_rule(moving[0].detail), whole
                )
        result, slope = (
            derivative(self._formula, self._variable),
            self._slope(change, nodes.symbol(self._dx)),
        )
        yield Step(
            "derivative",
            self._formula,
            result,
            f"read off the coefficient of {self._dx.name}",
            *gradient,
            slope,
        )

    def _slope(self, change: Node, step: Node) -> Node:
        others = {x: nodes.zeros(*x.shape) for x in self._changes.values() if x != step}
        term = substitute(change, others)
        return derivation.slope(printable(term), term, step.detail)


def _label(symbol: Node) -> Label:
    return symbol.detail.name, name_latex(symbol.detail.name)
