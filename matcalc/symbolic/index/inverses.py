"""Inverses, determinants and matrix products in index form."""

from matcalc.symbolic.expression.operators import MAX_MATRIX_POWER
from matcalc.symbolic.index.algebra import contract, function_of, power, product_of
from matcalc.symbolic.index.atoms import bracketed, of_factors, of_matrix, sealed
from matcalc.symbolic.index.tensors import (
    Factor,
    Tensor,
    Term,
    add,
    constant,
    constant_value,
    delta,
    has_delta,
    moved,
    scaled,
    whole,
)


def diagonal_of(matrix: Tensor) -> Tensor | None:
    """The diagonal of a matrix that has no other entries."""
    if not matrix.terms or not all(map(has_delta, matrix.terms)):
        return None
    parts = (contract("i", (Tensor(matrix.shape, (term,)), "ii")) for term in matrix.terms)
    return add(*parts)


def _inverted(matrix: Tensor) -> Tensor | None:
    """M, if `matrix` is inv(M)."""
    match matrix.terms:
        case [Term([Factor(atom, (0, 1) | (1, 0) as indices, 1)], 1)] if atom.op == "inv":
            return moved(atom.args[0], indices, matrix.shape)
    return None


def split_scalars(matrix: Tensor) -> tuple[Tensor, Tensor]:
    """A scalar and a matrix whose product is `matrix`."""
    term = bracketed(matrix)
    scalars = [factor for factor in term.factors if not factor.indices]
    others = [factor for factor in term.factors if factor.indices]
    return product_of(scalars, (), term.coefficient), product_of(others, matrix.shape)


def inverse(matrix: Tensor) -> Tensor:
    if diagonal := diagonal_of(matrix):
        return contract("ii", (power(diagonal, -1), "i"))
    scale, core = split_scalars(matrix) if len(matrix.terms) == 1 else (constant(1), matrix)
    result = _inverted(core) or of_factors([of_matrix("inv", core)], matrix.shape)
    return contract("ij", (power(scale, -1), ""), (result, "ij"))


def det(matrix: Tensor) -> Tensor:
    if original := _inverted(matrix):
        return power(det(original), -1)
    return product_of([of_matrix("det", matrix)], ())


def logdet(matrix: Tensor) -> Tensor:
    if original := _inverted(matrix):
        return scaled(logdet(original), -1)
    if diagonal := diagonal_of(matrix):
        logs = constant(0, diagonal.shape)
        if constant_value(diagonal) != 1:
            logs = function_of("log", function_of("abs", diagonal))
        return contract("", (logs, "i"))
    return product_of([of_matrix("logdet", matrix)], ())


def square_factors(matrix: Tensor) -> list[Tensor] | None:
    """Two or more square matrices whose product, in order, is `matrix`."""
    if matrix.rank != 2 or len(matrix.terms) != 1 or matrix.terms[0].coefficient != 1:
        return None
    remaining = list(matrix.terms[0].factors)
    links = []
    index = 0  # Follow the summed indices from the row index, 0, to the column index, 1.
    while remaining:
        touching = [factor for factor in remaining if index in factor.indices]
        if len(touching) != 1 or index == 1:
            return None
        (factor,) = touching
        if factor.atom.shape != matrix.shape or len(set(factor.indices)) < 2:
            return None
        forward = factor.indices[0] == index
        upright = factor._replace(indices=(0, 1) if forward else (1, 0))
        links.append(product_of([upright], matrix.shape))
        remaining.remove(factor)
        index = factor.indices[forward]
    return links if index == 1 and len(links) > 1 else None


def matrix_product(*matrices: Tensor) -> Tensor:
    operands = ((matrix, (k, k + 1)) for k, matrix in enumerate(matrices))
    return contract((0, len(matrices)), *operands)


def matrix_power(matrix: Tensor, count: int) -> Tensor:
    if not count:
        return whole(delta(matrix.shape[0]))
    return matrix_product(*[sealed(matrix, MAX_MATRIX_POWER // count)] * count)
