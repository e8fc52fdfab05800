"""First and second derivatives of functions of all the eigenvalues or singular values.

With U = V for eigenvalues, the values change by diag(U'*dX*V), and the gradient of a function f of
them is U*diag(c)*V' for c = ∇f. That matrix has a derivative at equal values, though U and V have
none (Lewis and Sendov, 2001), so it is one call, `recomposed`, with its own differential.
"""

from typing import NamedTuple

from matcalc.symbolic.expression import nodes
from matcalc.symbolic.expression.nodes import ONE, TWO, ZERO, Node, Symbol, eye, substitute
from matcalc.symbolic.expression.operators import add, chain, div, matmul, mul, neg, sub, transpose
from matcalc.symbolic.expression.primitives import contract
from matcalc.symbolic.functions.complex_numbers import adjoint, conj, real
from matcalc.symbolic.functions.linear_algebra.factors import symmetric_change
from matcalc.symbolic.functions.spectral.divided_differences import quotients, sums
from matcalc.symbolic.functions.spectral.matrix_forms import gram_form, tidy_entries
from matcalc.symbolic.functions.spectral.scalar_functions import entry_of, lifted
from matcalc.symbolic.functions.table import FUNCTIONS, apply, define


class Spectrum(NamedTuple):
    """The names of the table's functions that give U, the values and V."""

    left: str
    values: str
    right: str

    def of(self, matrix: Node) -> tuple[Node, Node, Node]:
        return apply(self.left, matrix), apply(self.values, matrix), apply(self.right, matrix)


EIGEN = Spectrum("eigvecs", "eigvals", "eigvecs")
SINGULAR = Spectrum("left_svecs", "svals", "right_svecs")
SPECTRA = {spectrum.values: spectrum for spectrum in (EIGEN, SINGULAR)}


def weighted(left: Node, weights: Node, right: Node) -> Node:
    """U*diag(c)*V'."""
    return chain(matmul, left, apply("diag", weights), adjoint(right))


def as_extreme(values: str, extreme: str, position: int, reduction: str, y: Node) -> Node | None:
    """max(eigvals(S)) or eigvals(S)(end) as lambda_max(S), which is smooth where others tie."""
    (x,) = y.args
    if x.op != values:
        return None
    is_end = y.op == "slice" and y.detail.items == (x.shape[0] - 1 if position else 0,)
    return apply(extreme, *x.args) if is_end or y.op == reduction else None


def _batch(array: Node, leading: int) -> tuple[int, ...]:
    """Labels for the axes after the `leading` ones. Those below 3 are left for the matrix."""
    return tuple(range(3, 3 + array.ndim - leading))


def change_in_values(change: Node, matrix: Node, spectrum: Spectrum) -> Node:
    """diag(U'*dX*V), for each dX along the further axes of `change`."""
    shape = apply(spectrum.values, matrix).shape + change.shape[2:]
    return Node("_change_in_values", (change, matrix), shape, detail=spectrum)


def recomposed(weights: Node, matrix: Node, spectrum: Spectrum) -> Node:
    """U*diag(c)*V', for each c along the further axes of `weights`."""
    return Node("_recomposed", (weights, matrix), matrix.shape + weights.shape[1:], detail=spectrum)


def _diagonal_of_rotated(y: Node) -> Node:
    (change, matrix), batch = y.args, _batch(y, 1)
    left, _, right = y.detail.of(matrix)
    operands = (conj(left), (0, 2)), (change, (0, 1, *batch)), (right, (1, 2))
    return contract((2, *batch), y.shape, *operands)


def _weighted_in_batch(y: Node) -> Node:
    (weights, matrix), batch = y.args, _batch(y, 2)
    left, _, right = y.detail.of(matrix)
    operands = (left, (0, 2)), (weights, (2, *batch)), (conj(right), (1, 2))
    return contract((0, 1, *batch), y.shape, *operands)


def _through_vectors(written_out: Node, dx: Node) -> Node:
    """The product rule over U and V, in a contraction of U, an array and V. It fails at a tie."""
    left, middle, right = written_out.args
    d_left, d_right = _change_of_vectors(left, dx), _change_of_vectors(right, dx)
    return add(*map(written_out.with_args, ((d_left, middle, right), (left, middle, d_right))))


def _change_of_vectors(vectors: Node, dx: Node) -> Node:
    if vectors.op == "conj":
        return conj(_change_of_vectors(vectors.args[0], dx))
    change = FUNCTIONS[vectors.op].differential(vectors, 0, dx)
    assert change
    return change


def _carry(y: Node, change: Node, forwards: bool) -> Node:
    """The two maps are each other's transposes, but for a conjugate."""
    matrix, spectrum = y.args[1], y.detail
    if y.op == "_change_in_values":
        if forwards:
            return change_in_values(change, matrix, spectrum)
        return conj(recomposed(real(change), matrix, spectrum))
    if forwards:
        return recomposed(change, matrix, spectrum)
    return change_in_values(conj(change), matrix, spectrum)


def _d_change_in_values(y: Node, position: int, dx: Node) -> Node:
    if position == 0:
        return change_in_values(dx, y.args[1], y.detail)
    return real(_through_vectors(_diagonal_of_rotated(y), dx))


def _d_recomposed(y: Node, position: int, dx: Node) -> Node:
    """As X changes, U'*dY*V is U'*dX*V times the quotients (cᵢ − cⱼ)/(λᵢ − λⱼ), entry by entry."""
    weights, matrix = y.args
    if position == 0:
        return recomposed(dx, matrix, y.detail)
    if weights.ndim > 1:
        return _through_vectors(_weighted_in_batch(y), dx)
    left, values, right = y.detail.of(matrix)
    slopes, differences = _slopes(weights, values)
    # The diagonal comes from the change in c, which is the other operand.
    off_diagonal = mul(sub(ONE, eye(values.shape[0])), differences)
    if y.detail == EIGEN:
        rotated = chain(matmul, adjoint(left), symmetric_change(matrix, dx), right)
        return chain(matmul, left, mul(off_diagonal, rotated), adjoint(right))
    # The singular values of X are the eigenvalues ±σ and 0 of [0 X; X' 0], with weights ±c and 0.
    # So there are also quotients between σᵢ and −σⱼ, and for a rectangular X between σᵢ and 0.
    to_negated = apply("_ratio", sums(weights), sums(values), div(sums(slopes), TWO))
    rotated = chain(matmul, adjoint(left), dx, right)
    symmetric, skew = (div(op(rotated, adjoint(rotated)), TWO) for op in (add, sub))
    inside = add(mul(off_diagonal, symmetric), mul(to_negated, skew))
    if matrix.shape[0] == matrix.shape[1]:
        return chain(matmul, left, inside, adjoint(right))
    to_zero = apply("_ratio", weights, values, slopes)
    return chain(
        add,
        chain(matmul, left, sub(inside, mul(sums(to_zero), rotated)), adjoint(right)),
        weighted(matmul(dx, right), to_zero, right),
        weighted(left, to_zero, matmul(adjoint(dx), left)),
    )


def _guarded_ratio(y: Node) -> Node:
    above, below, limit = y.args
    vanishes = mul(apply("equal", above, ZERO), apply("equal", below, ZERO))
    return apply("where", vanishes, limit, div(above, add(below, vanishes)))


def _d_ratio(y: Node, position: int, dx: Node) -> Node | None:
    return None if position == 2 else div(neg(mul(y, dx)) if position else dx, y.args[1])


def _slopes(weights: Node, values: Node) -> tuple[Node, Node]:
    """∂cᵢ/∂λᵢ, and the matrix of (cᵢ − cⱼ)/(λᵢ − λⱼ), for weights c that depend on the values λ."""
    if (entry := entry_of(weights, values)) is not None:
        h, parameters = lifted(entry)
        slopes = h.derivative()(values, parameters)
        return slopes, apply("divdiff", values, weights, slopes)
    # As λᵢ and λⱼ meet, the quotient tends to (Jᵢᵢ − Jᵢⱼ − Jⱼᵢ + Jⱼⱼ)/2 for the Jacobian J of c.
    # J is found as the derivative of c(λ + shift) by the shift, at zero.
    shift = Symbol(f"_shift{weights.key}", "vector", values.shape)
    shifted = substitute(
        weights, {values: Node("_shifted", (values, nodes.symbol(shift)), values.shape)}
    )
    jacobian = Node("derivative", (shifted,), values.shape * 2, detail=shift)
    slopes = apply("diag", jacobian)
    limits = div(sub(sums(slopes), add(jacobian, transpose(jacobian))), TWO)
    return slopes, quotients(values, weights, limits)


def _printed_change(y: Node) -> Node:
    left, _, right = y.detail.of(y.args[1])
    return real(apply("diag", chain(matmul, adjoint(left), y.args[0], right)))


def _printed(y: Node) -> Node:
    weights, matrix = y.args
    left, values, right = y.detail.of(matrix)
    if (entry := entry_of(weights, values)) is None:
        return weighted(left, weights, right)
    named = gram_form(entry, matrix) if y.detail == SINGULAR else None
    return named or weighted(left, tidy_entries(entry, values), right)


define(
    name="_change_in_values",
    summary="The change in the eigenvalues or singular values of a matrix.",
    differential=_d_change_in_values,
    carry=_carry,
    definition=_printed_change,
    on_complex="real",
    computed_as=lambda y: real(_diagonal_of_rotated(y)),
)
define(
    name="_recomposed",
    summary="A matrix with its eigenvalues or singular values replaced.",
    differential=_d_recomposed,
    carry=_carry,
    definition=_printed,
    shown_as={"_recomposed": _printed},
    computed_as=_weighted_in_batch,
    is_symmetric=lambda y: y.detail == EIGEN and not y.is_complex,
)
define(
    name="_shifted",
    summary="The values plus a shift, which is zero once the derivative by it has been taken.",
    differential=lambda y, _, dx: dx,
    computed_as=lambda y: y.args[0],
)
define(
    name="_ratio",
    summary="a/b, or a given limit where both are zero.",
    family="entrywise",
    operands=("vector(n)",) * 3,
    differential=_d_ratio,
    definition=lambda y: div(*y.args[:2]),
    computed_as=_guarded_ratio,
)
