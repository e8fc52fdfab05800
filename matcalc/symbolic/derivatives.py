"""Gradients, Jacobians and Hessians of formulas, as formulas."""

from collections.abc import Callable
from dataclasses import replace
from itertools import chain, count
from typing import Any, overload

from matcalc.errors import FormulaError, InputError, ShapeError
from matcalc.symbolic.calculus import autodiff
from matcalc.symbolic.calculus.rewriting import recognised
from matcalc.symbolic.examples import request
from matcalc.symbolic.expression import nodes
from matcalc.symbolic.expression.abbreviation import Names
from matcalc.symbolic.expression.nodes import TWO, Node, Symbol
from matcalc.symbolic.expression.operators import (
    add,
    as_scalar,
    column,
    describe,
    div,
    has_one_entry,
)
from matcalc.symbolic.expression.text import brief
from matcalc.symbolic.formula import Display, Formula, combine, merge_symbols
from matcalc.symbolic.functions import inner
from matcalc.symbolic.functions.complex_numbers import adjoint, conj, real
from matcalc.symbolic.gradients import Gradients
from matcalc.symbolic.identifiers import canonical_name, checked_name
from matcalc.symbolic.index import derivation
from matcalc.symbolic.reading import read
from matcalc.symbolic.realness import is_real
from matcalc.symbolic.variables import question

Text = Formula | str
Function = Callable[..., Any]
Several = list[str] | list[Formula] | list[Text] | tuple[Text, ...]


@overload
def grad(f: Text, wrt: Text, /, **declarations: Text) -> Formula: ...
@overload
def grad(f: Text, wrt: Several, /, **declarations: Text) -> Gradients: ...
@overload
def grad(f: Function, wrt: Any, /, *examples: Any, **declarations: Any) -> Formula | Gradients: ...
def grad(
    f: Text | Function, wrt: Any, /, *examples: Any, **declarations: Any
) -> Formula | Gradients:
    """The gradient of a scalar formula, in the shape of the variable `wrt`.

    `f` may be text, with `declarations` as for `parse`. The gradient by a symmetric or SPD
    variable is the symmetric one. `wrt` may also be a part that the text names, a symbol's square
    or its inverse. For a list of variables, the result has a gradient for each name.

    `f` may also be a JAX function with example arguments, which `from_function` reads:
    `grad(loss, "w", w, X, y)`, or `grad(loss, w, X, y)` for the first parameter.
    """
    f, wrt, declarations = request(f, wrt, examples, declarations, takes_several=True)
    if isinstance(wrt, list | tuple):
        return _gradients(_read_for(f, wrt, declarations), wrt, with_value=False)
    asked = question(f, wrt, declarations)
    return asked.answer(derivative(require_scalar("grad", asked.formula), asked.variable))


def value_and_grad(
    f: Text | Function, wrt: Any, /, *examples: Any, **declarations: Any
) -> Gradients:
    """A scalar formula and its gradient. A call gives both, from one kernel.

    For a list of variables, the gradient is a dict with an entry for each name.
    """
    f, wrt, declarations = request(f, wrt, examples, declarations, takes_several=True)
    return _gradients(_read_for(f, wrt, declarations), wrt, with_value=True)


def vjp(
    f: Text, wrt: Text | Several, cotangent: Text | None = None, /, **declarations: Text
) -> Formula | Gradients:
    """The backward pass of any formula: the gradient of `sum(cotangent .* f)`.

    `cotangent` is a symbol or its name, and has the shape of `f`. By default it is a new symbol G.
    """
    formula = _read_for(f, wrt, declarations)
    weights = _companion(formula, cotangent, "G", formula.program, "The cotangent")
    if weights.name in (canonical_name(str(x)) for x in _listed(wrt)):
        raise FormulaError(
            f"The cotangent is held constant, so it cannot be the variable {weights.name}. "
            "Give it a name of its own."
        )
    symbol = Formula(nodes.symbol(weights), (weights,))
    total = combine(lambda g, y: real(inner(conj(g), y)), symbol, formula)
    declared = merge_symbols(formula.declared, [weights])
    return grad(replace(total, declared=declared, notes=formula.notes), wrt)


def _listed(wrt: Text | Several) -> list[Text]:
    return [*wrt] if isinstance(wrt, list | tuple) else [wrt]


def _read_for(f: Text, wrt: Text | Several, declarations: dict[str, Text]) -> Formula:
    variables = _listed(wrt)
    if isinstance(f, str):
        declarations = {str(x): x for x in variables if isinstance(x, Formula)} | declarations
    return read(f, declarations, [x for x in variables if isinstance(x, str)])


def _gradients(formula: Formula, wrt: Text | Several, with_value: bool) -> Gradients:
    formula = require_scalar("grad", formula)
    asked = [question(formula, x, {}) for x in _listed(wrt)]
    if not asked or len({each.variable for each in asked}) < len(asked):
        raise InputError("Name one or more variables, and each of them once.")
    found = {q.variable.name: q.answer(derivative(q.formula, q.variable)) for q in asked}
    # The gradients by the formula's own symbols share one backward pass.
    symbols = [each.variable for each in asked if each.meaning is None]
    programs = autodiff.gradients(formula.program, symbols)
    for variable, program in zip(symbols, programs, strict=True):
        found[variable.name] = replace(found[variable.name], program=program)
    return Gradients(formula, found, with_value, as_dict=isinstance(wrt, list | tuple))


def jacobian(f: Text | Function, wrt: Any, /, *examples: Any, **declarations: Any) -> Formula:
    """The derivative of any formula, with the formula's axes first and then the variable's."""
    formula, variable, *_ = asked = question(*request(f, wrt, examples, declarations))
    name = f"vec({variable.name})" if len(variable.shape) == 2 else variable.name
    label = f"Jacobian of vec(f) by {name}" if len(formula.shape) == 2 else f"Jacobian by {name}"
    return asked.answer(derivative(formula, variable, label))


def hessian(f: Text | Function, wrt: Any, /, *examples: Any, **declarations: Any) -> Formula:
    """The second derivative of a scalar formula.

    By a matrix X it has four indices, laid out as `jax.hessian` does, and prints as the Hessian
    by vec(X) where `kron` can express that.
    """
    formula, variable, *_ = asked = question(*request(f, wrt, examples, declarations))
    gradient = derivative(require_scalar("hessian", formula), variable)
    return asked.answer(derivative(gradient, variable, f"Hessian by vec({variable.name})"))


def hvp(f: Text, wrt: Text, v: Text | None = None, /, **declarations: Text) -> Formula:
    """The Hessian of a scalar formula times `v`, which has the variable's shape.

    `v` is a symbol or its name. By default it is a new symbol v, or v1 if the formula uses v.
    The Hessian itself is never formed.
    """
    formula, variable, *_ = asked = question(f, wrt, declarations)
    gradient = derivative(require_scalar("hvp", formula), variable)
    given = _companion(formula, v, "v", nodes.symbol(variable), "The direction")
    direction = nodes.symbol(given)
    if variable.self_adjoint and not given.self_adjoint:
        direction = div(add(direction, adjoint(direction)), TWO)
    product = replace(
        gradient,
        program=autodiff.directional(gradient.program, variable, nodes.symbol(given)),
        declared=merge_symbols(formula.declared, [variable, given]),
        display=Display(lambda: derivation.directional(gradient.node, variable, direction)),
    )
    return asked.answer(product)


def _companion(formula: Formula, given: Text | None, letter: str, like: Node, role: str) -> Symbol:
    """The symbol for a direction or cotangent, shaped as `like`. `letter` is its default."""
    if given is None:
        used = nodes.symbols_in(Node("results", (formula.program, like)))
        taken = {*formula.sizes, *formula.names.values(), *(found.name for found in used)}
        taken |= {s.name for s in formula.declared if s.shape != like.shape}
        options = chain([letter], (f"{letter}{k}" for k in count(1)))
        given = next(name for name in options if name not in taken)
    if isinstance(given, str) and checked_name(given) not in formula.symbols:
        if checked_name(given) in formula.names.values():
            raise FormulaError(f"{role} needs a name of its own, and the formula defines {given}.")
        new = nodes.placeholder(checked_name(given), column(like))
        given = Formula(new, (new.detail,))
    found = formula.symbol(given)
    if found.shape != like.shape or found.takes:
        own = describe(nodes.symbol(found))
        raise ShapeError(f"{role} needs the same shape: {describe(like)}, but {own}.")
    return found


def simplify(f: Text, /, **declarations: Text) -> Formula:
    """The shortest equal formula found: inverses cancelled, like terms collected, factors out."""
    formula = read(f, declarations)
    return replace(formula, program=derivation.simplified(formula.node), display=None, names={})


def require_scalar(what: str, formula: Formula) -> Formula:
    """The formula if it is a real scalar, or its entry if it is 1×1."""
    if has_one_entry(formula.program):
        formula = combine(as_scalar, formula)
    if not formula.shape and not formula.program.is_complex:
        return formula
    if not formula.shape:
        if not is_real(formula):
            raise FormulaError(
                f"{what} needs a real formula, and {brief(formula.node)} is complex. Only a "
                "real function has a direction of steepest ascent. Take real(...) or abs(...)^2, "
                "declare a matrix hermitian, or use jacobian for a complex derivative."
            )
        return replace(combine(real, formula), notes=formula.notes)
    # A vector whose size no other symbol shares, as c in x'*A*x + exp(c), is likely a number.
    shapes = [found.shape for found in formula.declared]
    lone = [s.name for s in formula.declared if s.shape == formula.shape and len(s.shape) == 1]
    hint = ""
    if len(lone) == 1 and sum(formula.shape[0] in shape for shape in shapes) == 1 < len(shapes):
        hint = f' If {lone[0]} is a number, declare {lone[0]}="scalar".'
    raise FormulaError(
        f"{what} needs a scalar formula, but {describe(formula.node)}. "
        f"Use jacobian, or make it a scalar with sum, norm or tr.{hint}"
    )


def increment(formula: Formula, variable: Symbol) -> Symbol:
    """The symbol dx for a change in `variable`, under a name that the formula does not use."""
    names = (f"d{variable.name}{'_' * extra}" for extra in count())
    name = next(name for name in names if name not in formula.symbols)
    return variable._replace(name=name, kind="symmetric" if variable.symmetric else variable.kind)


def derivative(formula: Formula, variable: Symbol, label: str = "") -> Formula:
    """The derivative of any formula. `label` introduces its form by `vec`, where it needs one."""
    # The display holds no formula, so that it keeps no kernel alive.
    root, earlier = formula.program, formula.display
    dx = increment(formula, variable)

    def shortest() -> Node:
        return derivation.derive(earlier.node if earlier else root, variable, dx).result

    display = Display(shortest, label, root.ndim)
    program = autodiff.derivative(root, variable)
    return replace(formula, program=program, display=display, names=_in_stable_form(formula.names))


def _in_stable_form(names: Names) -> Names:
    """The same names, for the parts as they appear once softmax and the like are recognised."""
    stable = recognised(Node("results", tuple(names))).args if names else ()
    return dict(zip(stable, names.values(), strict=True))
