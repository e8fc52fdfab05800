"""Cancel a root against a square, as in exp(−(‖x‖/l)²), which is smooth although ‖x‖ is not."""

from matcalc.symbolic.expression.nodes import TWO, Node, number
from matcalc.symbolic.expression.operators import div, mul, power

_DEEPEST = 6  # Deeper products are left as typed, so that the search stays linear.


def without_root(y: Node) -> Node | None:
    """Rewrite (c*sqrt(s))^2 or (c*sqrt(s))*sqrt(s) with no root; None for other forms."""
    match y:
        # The table has a rule for a power of the norm itself.
        case Node("pow", [base, Node(value=exponent)]) if base.op != "norm" and exponent:
            square = _square(base, _DEEPEST) if exponent > 0 and exponent % 2 == 0 else None
            return square if exponent == 2 or not square else power(square, number(exponent / 2))
        case Node("mul", [left, right]):
            for root, product in ((right, left), (left, right)):
                if root.op in ("norm", "sqrt") and (square := _square(root, _DEEPEST)):
                    return _with_factor(product, root, square)
    return None


def _with_factor(product: Node, factor: Node, replacement: Node) -> Node | None:
    if product.op in ("mul", "div", "neg") and product.args[0] == factor:
        return product.with_args((replacement, *product.args[1:]))
    if product.op == "mul" and product.args[1] == factor:
        return product.with_args((product.args[0], replacement))
    return None


def _square(x: Node, depth: int) -> Node | None:
    """x², if x is a scaled root c*sqrt(s). That is c*(c*s), since c² may overflow."""
    match x:
        case Node("norm"):
            return power(x, TWO)
        case Node("sqrt", [inside]) if _is_nonnegative(inside, depth):
            return inside
        case Node("neg", [inside]) if depth:
            return _square(inside, depth - 1)
        case Node("div", [above, below]) if depth and (square := _square(above, depth - 1)):
            return div(div(square, below), below)
        case Node("mul", [left, right]) if depth:
            for root, factor in ((left, right), (right, left)):
                if square := _square(root, depth - 1):
                    return mul(factor, mul(factor, square))
    return None


def _is_nonnegative(x: Node, depth: int) -> bool:
    match x:
        case Node("pow", [_, Node(value=exponent)]) if exponent and exponent % 2 == 0:
            return True
        case Node("matmul", [Node("transpose", [left]), right], ()):
            return left == right
        case Node("sum" | "add" | "mul" | "div") if depth and x.value is None:
            return all(_is_nonnegative(part, depth - 1) for part in x.args)
    return x.value is not None and x.value >= 0
