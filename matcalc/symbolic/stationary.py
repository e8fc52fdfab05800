"""Solve grad f = 0 for objectives that are quadratic in the variable."""

from matcalc.errors import FormulaError
from matcalc.symbolic.derivatives import grad, jacobian, require_scalar
from matcalc.symbolic.expression import nodes
from matcalc.symbolic.expression.nodes import substitute, symbols_in, walk
from matcalc.symbolic.expression.text import brief
from matcalc.symbolic.formula import Formula
from matcalc.symbolic.functions import is_piecewise
from matcalc.symbolic.index import inverses
from matcalc.symbolic.index.algebra import contract, power
from matcalc.symbolic.index.lowering import Lowering
from matcalc.symbolic.index.raising import raised
from matcalc.symbolic.index.shortening import Shortener
from matcalc.symbolic.index.tensors import is_outer_product, scaled
from matcalc.symbolic.variables import question


def stationary_point(
    f: Formula | str, wrt: Formula | str, /, **declarations: Formula | str
) -> Formula:
    """The point where the gradient vanishes, for an objective quadratic in a vector or scalar.

    For `norm(y - X*beta)^2` it is `inv(X'*X)*X'*y`. It exists where the Hessian is invertible.
    """
    formula, variable, _ = question(f, wrt, declarations)
    formula = require_scalar("stationary_point", formula)
    name = variable.name
    if len(variable.shape) > 1:
        raise FormulaError(f"stationary_point solves for a vector, but {name} is a matrix.")
    gradient = grad(formula, name)
    curvature = jacobian(gradient, name).node
    # The gradient of |x| jumps, though its own derivative is zero wherever there is one.
    jumps = [node for node in walk(gradient.node) if is_piecewise(node)]
    if any(variable in symbols_in(node) for node in (curvature, *jumps)):
        raise FormulaError(
            f"The objective is not quadratic in {name}: its gradient {brief(gradient.node)} is "
            "not affine, so there is no general closed form. Use minimize to solve it numerically."
        )
    origin = substitute(gradient.node, {nodes.symbol(variable): nodes.zeros(*variable.shape)})
    lowering, shorten = Lowering(), Shortener()
    lowering(formula.node)
    spellings = dict(lowering.spellings)  # The user's own, without those of the derivatives.
    hessian, slope = shorten(lowering(curvature)), scaled(lowering(origin), -1)
    if not hessian.terms:
        raise FormulaError(
            f"The objective is at most linear in {name}, not quadratic: its gradient is always "
            f"{brief(gradient.node)}, so it has no single stationary point."
        )
    if not variable.shape:
        point = contract("", (power(hessian, -1), ""), (slope, ""))
    elif len(hessian.terms) == 1 and is_outer_product(hessian.terms[0]):
        raise FormulaError(
            f"The Hessian {brief(curvature)} has rank one, so there is no single stationary point. "
            f"Add a penalty such as lam*norm({name})^2."
        )
    else:
        scale, core = inverses.split_scalars(hessian)
        point = contract("i", (power(scale, -1), ""), (inverses.inverse(core), "ij"), (slope, "j"))
    return Formula(raised(shorten(point), spellings), formula.declared)
