"""Rules for the factorisations, solves and functions of one matrix."""

from collections.abc import Callable
from functools import wraps

from matcalc.symbolic.expression.nodes import Node, eye
from matcalc.symbolic.expression.operators import add, column, flipped, matmul
from matcalc.symbolic.functions import apply
from matcalc.symbolic.functions.linear_algebra.cholesky_rewrites import before_symmetrising
from matcalc.symbolic.functions.linear_algebra.factors import is_symmetric
from matcalc.symbolic.reading.jaxprs.arrays import Array, of_squeezed
from matcalc.symbolic.reading.jaxprs.rules import Call, Rule, triangular


def _of_matrix(rule: Callable[[Node, Call], list[Node] | None]) -> Rule:
    """Restrict a rule to one matrix as its first operand: no stack, single row or single column."""

    @wraps(rule)
    def checked(call: Call) -> list[Array] | None:
        if len(call.x.shape) != 2 or 1 in call.x.shape:
            return None
        results = rule(call.x.squeezed, call)
        return None if results is None else list(map(of_squeezed, results, call.shapes))

    return checked


def _from_lower_triangle(matrix: Node, is_active: Callable[[Node], bool]) -> Node | None:
    """The symmetric matrix with this lower triangle; None if JAX's derivative would not match it.

    LAPACK reads one triangle, while JAX's derivative uses the whole tangent. The two agree if the
    tangent is symmetric, as for (A + A')/2, or for K + diag(x) with K fixed.
    """
    if is_symmetric(matrix):
        return matrix
    if not is_active(matrix):
        return add(triangular("tril", matrix), flipped(triangular("tril", matrix, -1)))
    is_transposed = matrix.op == "transpose"
    total = matrix.args[0] if is_transposed else matrix
    if total.op not in ("add", "sub") or any(x.ndim != 2 for x in total.args):
        return None
    left, right = (
        _from_lower_triangle(flipped(x) if is_transposed else x, is_active) for x in total.args
    )
    return total.with_args((left, right)) if left and right else None


@_of_matrix
def _cholesky(matrix: Node, call: Call) -> list[Node] | None:
    symmetric = _from_lower_triangle(matrix, call.is_active)
    return [apply("chol", before_symmetrising(symmetric))] if symmetric else None


@_of_matrix
def _eigh(matrix: Node, call: Call) -> list[Node] | None:
    options = call.params
    # From the upper triangle, the vectors would have other signs than a kernel's.
    if not (options["lower"] and options["sort_eigenvalues"]):
        return None
    inside = before_symmetrising(matrix)
    matrix = inside if is_symmetric(inside) else matrix
    return [apply("eigvecs", matrix), apply("eigvals", matrix)] if is_symmetric(matrix) else None


@_of_matrix
def _svd(matrix: Node, call: Call) -> list[Node] | None:
    options = call.params
    if not options["compute_uv"]:
        return [apply("svals", matrix)]
    if options["full_matrices"] and matrix.shape[0] != matrix.shape[1]:
        return None
    left, right = (apply(f"{side}_svecs", matrix) for side in ("left", "right"))
    return [apply("svals", matrix), left, flipped(right)]


@_of_matrix
def _triangular_solve(matrix: Node, call: Call) -> list[Node]:
    options, other = call.params, call.operands[1].squeezed
    name, below = ("tril", -1) if options["lower"] else ("triu", 1)
    if options["unit_diagonal"]:
        matrix = add(triangular(name, matrix, below), eye(matrix.shape[0]))
    else:
        matrix = triangular(name, matrix)
    is_transposed = (matrix.op == "transpose") != options["transpose_a"]
    inverse = apply("inv", flipped(matrix) if matrix.op == "transpose" else matrix)
    inverse = flipped(inverse) if is_transposed else inverse
    if options["left_side"]:
        return [matmul(inverse, other)]
    return [matmul(other, inverse) if other.ndim == 2 else matmul(flipped(inverse), other)]


RULES: dict[str, Rule] = {
    "cholesky": _cholesky,
    "eigh": _eigh,
    "svd": _svd,
    "triangular_solve": _triangular_solve,
}


@_of_matrix
def solve(matrix: Node, call: Call) -> list[Node] | None:
    other = call.operands[1]
    return [matmul(apply("inv", matrix), column(other.squeezed))] if len(other.shape) <= 2 else None


def definite_solve(is_lower: bool) -> Rule:
    """The rule for a solve by the Cholesky factor of one triangle."""

    @_of_matrix
    def rule(matrix: Node, call: Call) -> list[Node] | None:
        other = call.operands[1]
        symmetric = _from_lower_triangle(matrix if is_lower else flipped(matrix), call.is_active)
        if symmetric is None or len(other.shape) > 2:
            return None
        inverse = apply("inv", apply("chol", symmetric))
        return [matmul(flipped(inverse), matmul(inverse, column(other.squeezed)))]

    return rule


@_of_matrix
def kron(matrix: Node, call: Call) -> list[Node] | None:
    other = call.operands[1]
    is_matrix = len(other.shape) == 2 and 1 not in other.shape
    return [apply("kron", matrix, other.squeezed)] if is_matrix else None


@_of_matrix
def slogdet(matrix: Node, call: Call) -> list[Node]:
    return [Node("det_sign", (matrix,)), apply("logdet", matrix)]


@_of_matrix
def diagonal(matrix: Node, call: Call) -> list[Node] | None:
    matrix = flipped(matrix) if matrix.op == "transpose" else matrix  # The diagonal is the same.
    return [apply("diag", matrix)] if matrix.shape[0] == matrix.shape[1] else None


def function(name: str) -> Rule:
    """The rule for a function of one matrix, such as inv or det."""
    return _of_matrix(lambda matrix, _: [apply(name, matrix)])
