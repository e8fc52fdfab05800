"""The derivation of a derivative, by the method of differentials, one named rule per step."""

from collections.abc import Callable
from typing import Any, Literal

from matcalc.errors import FormulaError, InputError
from matcalc.symbolic.calculus.rewriting import polished, printable
from matcalc.symbolic.derivatives import derivative, increment, require_scalar
from matcalc.symbolic.examples import request
from matcalc.symbolic.explaining.layers import Layers
from matcalc.symbolic.explaining.reordering import reordering_rule, with_dx_last
from matcalc.symbolic.explaining.steps import Explanation, Label, Step
from matcalc.symbolic.expression import nodes
from matcalc.symbolic.expression.letters import name_latex
from matcalc.symbolic.expression.nodes import Node, Symbol, walk
from matcalc.symbolic.expression.operators import INDEX_LETTERS, column, einsum, matmul, mul
from matcalc.symbolic.formula import Formula
from matcalc.symbolic.functions import inner
from matcalc.symbolic.functions.complex_numbers import conj, real
from matcalc.symbolic.index import derivation
from matcalc.symbolic.variables import question

MAX_PARTS = 300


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
    formula, variable, *_ = asked = question(*request(f, wrt, examples, declarations))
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
    name, f_latex = f_name = formula.own_name, name_latex(formula.own_name)
    gradient = f"grad({name}, {x})", rf"\nabla_{{{x_latex}}} {f_latex}"
    jacobian = f"jacobian({name}, {x})", rf"\frac{{\partial {f_latex}}}{{\partial {x_latex}}}"
    if kind == "grad" and (layers := Layers(formula, variable, dx)):
        steps = list(layers.steps(f_name, gradient))
    else:
        result = jacobian if kind == "jacobian" else gradient
        steps = [Step("value", formula, formula, "given", *f_name)]
        steps += _steps(formula, variable, dx, f_name, result)
    if kind == "hessian":
        hessian = f"hessian({name}, {x})", rf"\nabla^2_{{{x_latex}}} {f_latex}"
        steps += _steps(steps[-1].right, variable, dx, gradient, hessian)
    steps[-1] = steps[-1]._replace(right=asked.answer(steps[-1].right))
    return Explanation(tuple(steps), dx)


def _steps(
    formula: Formula, variable: Symbol, dx: Symbol, name: Label, result: Label
) -> list[Step]:
    """The steps of one differentiation."""
    stable, changes, shortest = derivation.derive(formula.node, variable, dx)

    def wrapped(node: Node) -> Formula:
        shown = polished(printable(polished(node)))
        return Formula(shown, (*formula.declared, dx), complete=formula.complete)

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
                label = whole if node == stable else left
                steps.append(Step("differential", part, right, change.rule, *label))
        if not formula.shape and (turned := with_dx_last(changes[stable].node, dx)):
            rule = reordering_rule(dx)
            steps.append(Step("differential", formula, wrapped(turned), rule, *whole))
    collected = wrapped(_applied(shortest, nodes.symbol(dx), formula.node))
    if steps and str(collected) != str(steps[-1].right):
        rule = f"collect {dx.name}" + f", with {dx.name} symmetric" * variable.symmetric
        steps.append(Step("differential", formula, collected, rule, *whole))
    rule = f"read off the coefficient of {dx.name}"
    if stable not in changes:
        rule = "a constant does not change"
    return [*steps, Step("derivative", formula, derivative(formula, variable), rule, *result)]


def _applied(slope: Node, dx: Node, function: Node) -> Node:
    """The differential from the derivative: `slope` contracted with dx."""
    if dx.is_complex and not function.is_complex:
        return real(inner(conj(slope), dx))
    if not dx.ndim:
        return mul(slope, dx)
    if not function.ndim:
        return inner(slope, dx)
    if function.ndim == dx.ndim == 1:
        return matmul(slope, dx)
    letters = INDEX_LETTERS[: slope.ndim]
    outer, own = letters[: function.ndim], letters[function.ndim :]
    return einsum(f"{letters},{own}->{outer}", column(slope), dx)
