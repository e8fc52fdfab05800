"""Rules for factorisations and solves of one matrix, and for the calls that `library` knows."""

from collections.abc import Callable
from functools import partial, wraps

from matcalc.symbolic.expression.nodes import ZERO, Node, eye
from matcalc.symbolic.expression.operators import add, column, flipped, matmul
from matcalc.symbolic.functions import apply
from matcalc.symbolic.functions.linear_algebra.definite import before_symmetrising
from matcalc.symbolic.functions.linear_algebra.factors import is_symmetric
from matcalc.symbolic.reading.jaxprs import arrays
from matcalc.symbolic.reading.jaxprs.arrays import Array, of_dense
from matcalc.symbolic.reading.jaxprs.library import Known
from matcalc.symbolic.reading.jaxprs.rules import Call, Rule, on_entries, triangular


def _of_matrix(rule: Callable[[Node, Call], list[Node] | None]) -> Rule:
    """A rule whose first operand is one matrix, and neither a stack nor a row or column."""

    @wraps(rule)
    def checked(call: Call) -> list[Array] | None:
        if len(call.x.shape) != 2 or 1 in call.x.shape:
            return None
        results = rule(call.x.dense, call)
        return None if results is None else list(map(of_dense, results, call.shapes))

    return checked


def _from_lower_triangle(matrix: Node, moves: Callable[[Node], bool]) -> Node | None:
    """The symmetric matrix that LAPACK sees; None unless the matrix changes symmetrically.

    LAPACK reads one triangle, while JAX's derivative takes the whole change. The two agree for
    (A + A')/2, and for K + diag(x) where K is fixed.
    """
    if is_symmetric(matrix):
        return matrix
    if not moves(matrix):
        return add(triangular("tril", matrix), flipped(triangular("tril", matrix, -1)))
    is_turned = matrix.op == "transpose"
    total = matrix.args[0] if is_turned else matrix
    if total.op not in ("add", "sub") or any(x.ndim != 2 for x in total.args):
        return None
    left, right = (_from_lower_triangle(flipped(x) if is_turned else x, moves) for x in total.args)
    return total.with_args((left, right)) if left and right else None


@_of_matrix
def _cholesky(matrix: Node, call: Call) -> list[Node] | None:
    symmetric = _from_lower_triangle(matrix, call.moves)
    return [apply("chol", before_symmetrising(symmetric))] if symmetric else None


@_of_matrix
def _eigh(matrix: Node, call: Call) -> list[Node] | None:
    options = call.params
    if options["subset_by_index"] or options.get("algorithm") or not options["sort_eigenvalues"]:
        return None
    inside = before_symmetrising(matrix)
    matrix = inside if is_symmetric(inside) else matrix
    return [apply("eigvecs", matrix), apply("eigvals", matrix)] if is_symmetric(matrix) else None


@_of_matrix
def _svd(matrix: Node, call: Call) -> list[Node] | None:
    options = call.params
    if options["subset_by_index"] or options["algorithm"]:
        return None
    if not options["compute_uv"]:
        return [apply("svals", matrix)]
    if options["full_matrices"] and matrix.shape[0] != matrix.shape[1]:
        return None
    left, right = (apply(f"{side}_svecs", matrix) for side in ("left", "right"))
    return [apply("svals", matrix), left, flipped(right)]


@_of_matrix
def _triangular_solve(matrix: Node, call: Call) -> list[Node]:
    options, other = call.params, call.operands[1].dense
    name, below = ("tril", -1) if options["lower"] else ("triu", 1)
    if options["unit_diagonal"]:
        matrix = add(triangular(name, matrix, below), eye(matrix.shape[0]))
    else:
        matrix = triangular(name, matrix)
    is_turned = (matrix.op == "transpose") != options["transpose_a"]
    inverse = apply("inv", flipped(matrix) if matrix.op == "transpose" else matrix)
    inverse = flipped(inverse) if is_turned else inverse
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
def _solve(matrix: Node, call: Call) -> list[Node] | None:
    other = call.operands[1]
    return [matmul(apply("inv", matrix), column(other.dense))] if len(other.shape) <= 2 else None


def _solve_definite(is_lower: bool) -> Rule:
    @_of_matrix
    def rule(matrix: Node, call: Call) -> list[Node] | None:
        other = call.operands[1]
        symmetric = _from_lower_triangle(matrix if is_lower else flipped(matrix), call.moves)
        if symmetric is None or len(other.shape) > 2:
            return None
        inverse = apply("inv", apply("chol", symmetric))
        return [matmul(flipped(inverse), matmul(inverse, column(other.dense)))]

    return rule


@_of_matrix
def _kron(matrix: Node, call: Call) -> list[Node] | None:
    other = call.operands[1]
    is_matrix = len(other.shape) == 2 and 1 not in other.shape
    return [apply("kron", matrix, other.dense)] if is_matrix else None


def _logaddexp(a: Node, b: Node) -> Node:
    if ZERO in (a, b):
        return apply("softplus", b if a == ZERO else a)
    return apply("logaddexp", a, b)


def _on_broadcast_entries(build: Callable[..., Node], call: Call) -> Array:
    """NumPy's broadcasting, which unlike a primitive's also adds axes in front."""
    ndim = len(call.shape)
    operands = [
        arrays.moved(x, range(ndim - len(x.shape), ndim), call.shape) for x in call.operands
    ]
    return arrays.entrywise(build, operands, call.shape)


def _softmax(axis: int | None, call: Call) -> Array | None:
    if axis is None and len(call.shape) == 1:
        axis = 0
    is_plain = axis is not None and call.shape[axis] != 1
    return arrays.along_axis("softmax", call.x, axis or 0) if is_plain else None


def _logsumexp(axis: int | None, call: Call) -> Array:
    axes = range(len(call.x.shape)) if axis is None else [axis]
    return arrays.with_shape(arrays.reduced("logsumexp", call.x, axes), call.shape)


def rule_for(known: Known) -> Rule:
    """The rule for a call of one of JAX's functions."""
    match known.name:
        case "solve":
            return _solve
        case "solve_by_lower" | "solve_by_upper":
            return _solve_definite(is_lower=known.name == "solve_by_lower")
        case "kron":
            return _kron
        case "slogdet":
            return _of_matrix(lambda x, _: [Node("det_sign", (x,)), apply("logdet", x)])
        case "diagonal":
            return _of_matrix(lambda x, _: [apply("diag", x)] if len({*x.shape}) == 1 else None)
        case "relu":
            return on_entries(partial(apply, "relu"))
        case "logaddexp":
            return partial(_on_broadcast_entries, _logaddexp)
        case "softmax":
            return partial(_softmax, known.axis)
        case "logsumexp":
            return partial(_logsumexp, known.axis)
    return _of_matrix(lambda x, _: [apply(known.name, x)])
