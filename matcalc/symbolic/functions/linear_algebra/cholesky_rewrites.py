"""Rewrite expressions in L = chol(A) in terms of A, so that L need not be differentiated.

The derivative of `chol` costs several products of whole matrices. Most uses of L are another way
to write inv(A) or log det(A), whose derivatives need one inverse.
"""

from matcalc.symbolic.expression.nodes import TWO, Node
from matcalc.symbolic.expression.operators import add, column, div, flipped, matmul, mul, transpose
from matcalc.symbolic.functions.linear_algebra.factors import is_symmetric
from matcalc.symbolic.functions.table import apply, define


def before_symmetrising(matrix: Node) -> Node:
    """A, if the matrix is (A + A')/2, and else the matrix."""
    match matrix:
        case Node("div", [Node("add", [a, b]), two]) if two == TWO and a.ndim == 2:
            return a if flipped(a) == b else matrix
    return matrix


def _factorised(factor: Node) -> Node | None:
    """The matrix L*L', if the factor is L = chol(A)."""
    return Node("_definite", factor.args, factor.shape) if factor.op == "chol" else None


def _half_solved(z: Node) -> tuple[Node, Node] | None:
    """inv(L*L') and b, if z is inv(L)*b."""
    match z:
        case Node("matmul", [Node("inv", [factor]), b]) if matrix := _factorised(factor):
            return apply("inv", matrix), b
    return None


def _transposed(z: Node) -> Node:
    """The transpose, of each factor if z is a product."""
    return matmul(*map(flipped, z.args[::-1])) if z.op == "matmul" else flipped(z)


def _in_product(y: Node) -> Node | None:
    """inv(L)'*(inv(L)*b) = inv(A)*b, and (inv(L)*a)'*(inv(L)*b) = a'*(inv(A)*b)."""
    left, right = y.args
    if (solved := _half_solved(right)) is None:
        return None
    if left == transpose(right.args[0]):
        return matmul(*solved)
    other = _half_solved(left.args[0]) if left.op == "transpose" else None
    return matmul(flipped(other[1]), matmul(*solved)) if other and other[0] == solved[0] else None


def _in_sum(y: Node) -> Node | None:
    """Σ log diag(L) = log det(A)/2, and Σ (inv(L)*b)² = b'*(inv(A)*b) for each vector b."""
    match y.args[0]:
        case Node("log", [Node("diag", [factor])]) if matrix := _factorised(factor):
            return div(apply("logdet", matrix), TWO)
        case Node("pow", [z, two]) if two == TWO and z.ndim == 1 and (solved := _half_solved(z)):
            return matmul(flipped(column(solved[1])), matmul(*solved))
        case Node("pow", [z, two]) if two == TWO and z.ndim == 2:
            if y.detail != 1 and (solved := _half_solved(z)):
                return y.with_args((mul(solved[1], matmul(*solved)),))
            if y.detail != 0 and (solved := _half_solved(_transposed(z))):
                rows = flipped(solved[1])
                return y.with_args((mul(rows, matmul(rows, solved[0])),))
    return None


def _symmetrised(y: Node) -> Node:
    (matrix,) = y.args
    return matrix if is_symmetric(matrix) else div(add(matrix, transpose(matrix)), TWO)


define(
    name="_definite",
    summary="(A + A')/2, marked for a Cholesky factorisation: NaN unless positive definite.",
    differential=lambda y, _, dx: div(add(dx, transpose(dx)), TWO),
    definition=_symmetrised,
    shown_as={"_definite": _symmetrised},
    is_symmetric=lambda y: True,
    recognised={"matmul": _in_product, "sum": _in_sum},
    # This is only ever an operand of `inv` or `logdet`, where JAX's Cholesky symmetrises A itself.
    source={"": "({atom} / 2 + {atom}.T / 2)", "jax": "{0}"},
)
