"""Compute only the diagonal of a matrix whose diagonal is taken, as in diag(inv(K) − a*a')."""

from matcalc.symbolic.compiling.steps import step, transposed
from matcalc.symbolic.expression.nodes import Node, rewritten


def with_diagonals_first(plan: Node) -> Node:
    """The same results. It is less work unless the whole matrices are needed too."""
    return rewritten(plan, lambda node: _diagonal(*node.args) if node.op == "diagonal" else None)


def _diagonal(matrix: Node) -> Node | None:
    shape = matrix.shape[:1]

    def of(operand: Node) -> Node:
        if operand.op == "align":
            return operand.args[0]
        return step("diagonal", operand, shape=shape) if operand.ndim == 2 else operand

    def column_sums(a: Node, b: Node) -> Node:
        return step("sum", step("mul", a, b, shape=a.shape), shape=shape, detail=0)

    match matrix.op:
        case "transpose":
            return of(*matrix.args)
        case "add" | "sub" | "neg" | "mul" | "div":
            return step(matrix.op, *map(of, matrix.args), shape=shape)
        case "matmul":
            return column_sums(transposed(matrix.args[0]), matrix.args[1])
        case "cholesky_inverse" if not matrix.is_complex:
            # inv(L*L') = inv(L)'*inv(L), whose diagonal needs one of the two triangular solves.
            half = step("triangle_inverse", *matrix.args, shape=matrix.shape)
            return column_sums(half, half)
    return None
