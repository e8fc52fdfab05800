"""The meaning of a pasted derivative, such as ∇ₓ f or ∂f/∂x."""

from matcalc.errors import ParseError
from matcalc.symbolic.calculus.autodiff import derivative
from matcalc.symbolic.expression.indices import Subscript, free_indices
from matcalc.symbolic.expression.nodes import TWO, Node, walk
from matcalc.symbolic.expression.operators import column, describe, div, mul, transpose
from matcalc.symbolic.expression.text import brief


def pasted(sign: str, operand: Node, variable: Node) -> Node:
    """The derivative, laid out as `jacobian` does. `sign` is "grad" for ∇, and else "partial"."""
    if variable.op == "pick" and not free_indices(operand)[operand]:
        variable = _whole_array(variable)
    is_square = variable.op == "pow" and variable.args[1] == TWO and not variable.ndim
    is_transposed = variable.op == "transpose"
    symbol = variable.args[0] if is_square or is_transposed else variable
    if symbol.op != "symbol":
        raise ParseError(
            f"A derivative is by a whole symbol or a scalar's square, and not by {brief(variable)}."
        )
    if all(node.op != "symbol" or node.detail.name != symbol.detail.name for node in walk(operand)):
        raise ParseError(
            f"{brief(operand)} does not hold {brief(symbol)}. Write out the function, or define it "
            "after where."
        )
    if operand.ndim and symbol.ndim and (sign == "grad" or (is_transposed and symbol.ndim == 2)):
        raise ParseError(
            f"This derivative has two layouts, since {describe(operand)}. Write ∂/∂{brief(symbol)} "
            "for the Jacobian, whose rows are the outputs."
        )
    result = derivative(column(operand) if symbol.ndim else operand, symbol.detail)
    if is_square:
        return div(result, mul(TWO, symbol))
    return transpose(result) if is_transposed and not operand.ndim else result


def _whole_array(entry: Node) -> Node:
    """∂/∂w_j is meant for every j, and so is the derivative by w."""
    names = [at.name for at in entry.detail if at and at == Subscript(at.name)]
    return entry.args[0] if len(set(names)) == sum(map(bool, entry.detail)) else entry
