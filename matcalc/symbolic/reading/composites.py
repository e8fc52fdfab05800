"""Functions that text may call, and that are composed of those in the function table."""

from fractions import Fraction

from matcalc.errors import ParseError, ShapeError
from matcalc.symbolic.expression import nodes, operators as ops
from matcalc.symbolic.expression.nodes import ONE, ZERO, Node, number
from matcalc.symbolic.functions import apply
from matcalc.symbolic.functions.arrays.blocks import in_line


def block_diagonal(*operands: Node) -> Node:
    for block in operands:
        if block.ndim != 2:
            raise ShapeError(f"blkdiag needs matrices, but {ops.describe(block)}.")

    def cell(i: int, j: int) -> Node:
        return operands[i] if i == j else nodes.zeros(operands[i].shape[0], operands[j].shape[1])

    places = range(len(operands))
    return in_line(0, *(in_line(1, *(cell(i, j) for j in places)) for i in places))


def cases(*operands: Node) -> Node:
    """A piecewise function, from value, condition, value, ... The last case is the default."""
    if len(operands) % 2:
        raise ParseError("Each case needs a value and a condition, or the word otherwise.")
    result = operands[-2]
    for value, condition in list(zip(operands[::2], operands[1::2], strict=True))[-2::-1]:
        result = apply("where", condition, value, result)
    return result


def normal_density(x: Node, mean: Node, variance: Node) -> Node:
    """N(x | mean, variance), as one exponential, so its log is exact and (2π)ⁿ cannot overflow."""
    is_complex = any(part.is_complex for part in (x, mean, variance))
    if (x.ndim, variance.ndim) not in ((0, 0), (1, 2)) or mean.ndim > x.ndim or is_complex:
        raise ShapeError(
            "A normal density takes real numbers, or two vectors and a covariance matrix; but "
            f"{ops.describe(x)} and {ops.describe(variance)}."
        )
    r = x if mean == ZERO else ops.sub(x, mean)
    scaled = ops.mul(ops.mul(number(2), nodes.PI), variance)
    if not x.ndim:
        exponent = ops.add(ops.div(ops.power(r, number(2)), variance), apply("log", scaled))
    else:
        distance = ops.chain(ops.matmul, ops.transpose(r), apply("inv", variance), r)
        exponent = ops.add(distance, apply("logdet", scaled))
    return apply("exp", ops.neg(ops.div(exponent, number(2))))


def elu(x: Node, alpha: Node = ONE) -> Node:
    below = apply("expm1", apply("minimum", x, ZERO))
    return apply(
        "where", apply("greater", x, ZERO), x, below if alpha == ONE else ops.mul(alpha, below)
    )


def leaky_relu(x: Node, negative_slope: Node = number(Fraction(1, 100))) -> Node:  # noqa: B008
    return apply("where", apply("greater_equal", x, ZERO), x, ops.mul(negative_slope, x))
