"""Gradients, Jacobians and Hessians of formulas, as formulas."""

from dataclasses import replace
from itertools import chain, count

from matcalc.errors import FormulaError, ShapeError
from matcalc.symbolic.builders import declare
from matcalc.symbolic.calculus import autodiff
from matcalc.symbolic.expression import nodes
from matcalc.symbolic.expression.nodes import TWO, Node, Symbol
from matcalc.symbolic.expression.operators import (
    add,
    as_scalar,
    describe,
    div,
    has_one_entry,
    transpose,
)
from matcalc.symbolic.formula import Display, Formula, combine, merge_symbols
from matcalc.symbolic.identifiers import checked_name
from matcalc.symbolic.index import derivation
from matcalc.symbolic.reading import read


def grad(f: Formula | str, wrt: Formula | str, /, **declarations: Formula | str) -> Formula:
    """The gradient of a scalar formula, in the shape of the variable `wrt`.

    `f` may be text, with `declarations` as for `parse`. The gradient by a symmetric or SPD
    variable is the symmetric one.
    """
    formula, variable = formula_and_variable(f, wrt, declarations)
    return derivative(require_scalar("grad", formula), variable)


def jacobian(f: Formula | str, wrt: Formula | str, /, **declarations: Formula | str) -> Formula:
    """The derivative of any formula, with the formula's axes first and then the variable's."""
    formula, variable = formula_and_variable(f, wrt, declarations)
    name = f"vec({variable.name})" if len(variable.shape) == 2 else variable.name
    label = f"Jacobian of vec(f) by {name}" if len(formula.shape) == 2 else f"Jacobian by {name}"
    return derivative(formula, variable, label)


def hessian(f: Formula | str, wrt: Formula | str, /, **declarations: Formula | str) -> Formula:
    """The second derivative of a scalar formula.

    By a matrix X it has four indices, laid out as `jax.hessian` does, and prints as the Hessian
    by vec(X) where `kron` can express that.
    """
    formula, variable = formula_and_variable(f, wrt, declarations)
    gradient = derivative(require_scalar("hessian", formula), variable)
    return derivative(gradient, variable, f"Hessian by vec({variable.name})")


def hvp(
    f: Formula | str,
    wrt: Formula | str,
    v: Formula | str | None = None,
    /,
    **declarations: Formula | str,
) -> Formula:
    """The Hessian of a scalar formula times `v`, which has the variable's shape.

    `v` is a symbol or its name. By default it is a new symbol v, or v1 if the formula uses v.
    The Hessian itself is never formed.
    """
    formula, variable = formula_and_variable(f, wrt, declarations)
    gradient = derivative(require_scalar("hvp", formula), variable)
    if v is None:
        taken = {
            variable.name,
            *formula.sizes,
            *(s.name for s in nodes.symbols_in(formula.program)),
        }
        taken |= {s.name for s in formula.declared if s.shape != variable.shape}
        v = next(name for name in chain(["v"], map("v{}".format, count(1))) if name not in taken)
    if isinstance(v, str) and checked_name(v) not in formula.symbols:
        v = declare(v, "matrix" if variable.symmetric else variable.kind, *variable.shape)
    given = formula.symbol(v)
    direction = nodes.symbol(given)
    if given.shape != variable.shape:
        wanted = describe(nodes.symbol(variable))
        raise ShapeError(
            f"The direction needs the variable's shape: {wanted}, but {describe(direction)}."
        )
    if variable.symmetric and not given.symmetric:
        direction = div(add(direction, transpose(direction)), TWO)
    return Formula(
        autodiff.directional(gradient.program, variable, nodes.symbol(given)),
        merge_symbols(formula.declared, [variable, given]),
        display=Display(lambda: derivation.directional(gradient.node, variable, direction)),
    )


def simplify(f: Formula | str, /, **declarations: Formula | str) -> Formula:
    """The shortest equal formula found: inverses cancelled, like terms collected, factors out."""
    formula = read(f, declarations)
    return Formula(derivation.simplified(formula.node), formula.declared)


def formula_and_variable(
    f: Formula | str, wrt: Formula | str, declarations: dict[str, Formula | str]
) -> tuple[Formula, Symbol]:
    """Read the leading arguments that all derivatives share."""
    if isinstance(f, str) and isinstance(wrt, Formula) and wrt.node.op == "symbol":
        declarations = {wrt.node.detail.name: wrt, **declarations}
    formula = read(f, declarations)
    variable = formula.symbol(wrt)
    return replace(formula, declared=merge_symbols(formula.declared, [variable])), variable


def require_scalar(what: str, formula: Formula) -> Formula:
    """The formula if it is a scalar, or its entry if it is 1×1."""
    if not formula.shape:
        return formula
    if has_one_entry(formula.program):
        return combine(as_scalar, formula)
    # In x'*A*x + c, the vector c is tied to nothing, and was most likely meant as a number.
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
    return Symbol(name, "symmetric" if variable.symmetric else variable.kind, variable.shape)


def derivative(formula: Formula, variable: Symbol, label: str = "") -> Formula:
    """The derivative of any formula. `label` introduces its form by `vec`, where it needs one."""
    # The display holds no formula, so that it keeps no kernel alive.
    root, inner, dx = formula.program, formula.display, increment(formula, variable)

    def shortest() -> Node:
        return derivation.derive(inner.node if inner else root, variable, dx).result

    display = Display(shortest, label, root.ndim)
    return Formula(autodiff.derivative(root, variable), formula.declared, display=display)
