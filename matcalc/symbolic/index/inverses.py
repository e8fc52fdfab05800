"""Functions in index form that are more than an opaque atom: log, inverse and determinant."""

from functools import reduce

from matcalc.symbolic.index.algebra import (
    contract,
    exponent_of,
    multiply,
    placed,
    power,
    product_of,
)
from matcalc.symbolic.index.atoms import (
    along_axis,
    bracketed,
    elementwise,
    entrywise,
    is_nonnegative,
    of_factors,
    of_matrix,
    sole_term,
)
from matcalc.symbolic.index.tensors import (
    Atom,
    Factor,
    Tensor,
    Term,
    add,
    constant,
    constant_value,
    has_delta,
    moved,
    scaled,
    whole,
)


def function(op: str, *args: Tensor) -> Tensor:
    """An elementwise function, left as it is."""
    return product_of([elementwise(op, *args)], args[0].shape)


def log(tensor: Tensor) -> Tensor:
    """The logarithm, taken through whatever would overflow or underflow inside it."""
    shape = tensor.shape
    if constant_value(tensor) == 1:
        return constant(0, shape)
    exponents = [found for term in tensor.terms if (found := exponent_of(term, shape))]
    if len(exponents) == len(tensor.terms) > 1:
        return reduce(_log_add_exp, exponents)
    scale, factors = entrywise(tensor)
    logs = {factor: found for factor in factors if (found := _log_of_factor(factor, shape))}
    if not logs:
        return function("log", tensor)
    rest = product_of([factor for factor in factors if factor not in logs], shape, scale)
    return add(*logs.values(), log(rest))


def _log_add_exp(left: Tensor, right: Tensor) -> Tensor:
    return add(left, function("softplus", add(right, scaled(left, -1))))


def _log_of_factor(factor: Factor, shape: tuple) -> Tensor | None:
    atom = factor.atom
    if atom.op in ("exp", "group") and (found := exponent_of(Term((factor,)), shape)):
        return found
    if atom.op == "sigmoid":
        inner = scaled(function("softplus", scaled(atom.args[0], -1)), -1)
    elif atom.op == "softmax":
        total = along_axis("logsumexp", atom.args[0], len(atom.shape) - 1)
        inner = add(atom.args[0], product_of([total], atom.shape, -1))
    elif atom.op == "pow" and is_nonnegative(atom) and not _has_symbols(atom.args[0]):
        inner = multiply(atom.args[1], log(atom.args[0]))
    elif atom.op == "abs" and (matrix := _determinant_of(atom.args[0])):
        inner = logdet(matrix)
    elif factor.power.denominator != 1 and _holds_determinant(atom):
        inner = log(atom.args[0] if atom.op == "group" else whole(atom))
    else:
        return None
    return placed(inner, factor, shape)


def _has_symbols(tensor: Tensor) -> bool:
    return any(f.atom.op not in ("pi", "size") for term in tensor.terms for f in term.factors)


def _determinant_of(tensor: Tensor) -> Tensor | None:
    match tensor.terms:
        case [Term([Factor(atom, _, 1)], 1)] if atom.op == "det":
            return atom.args[0]
    return None


def _holds_determinant(atom: Atom) -> bool:
    term = sole_term(atom)
    return atom.op == "det" or any(f.atom.op == "det" for f in (term.factors if term else ()))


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
            logs = log(function("abs", diagonal))
        return contract("", (logs, "i"))
    return product_of([of_matrix("logdet", matrix)], ())


def square_factors(matrix: Tensor) -> list[Tensor] | None:
    """Two or more square matrices whose product, in order, is `matrix`."""
    if len(matrix.terms) != 1 or matrix.terms[0].coefficient != 1:
        return None
    remaining, links, index = list(matrix.terms[0].factors), [], 0
    while remaining:
        touching = [factor for factor in remaining if index in factor.indices]
        if len(touching) != 1 or index == 1:
            return None
        (factor,) = touching
        if factor.atom.shape != matrix.shape or len(set(factor.indices)) < 2:
            return None
        forward = factor.indices[0] == index
        links.append(
            product_of([factor._replace(indices=(0, 1)[:: 2 * forward - 1])], matrix.shape)
        )
        remaining.remove(factor)
        index = factor.indices[forward]
    return links if index == 1 and len(links) > 1 else None


def matrix_product(*matrices: Tensor) -> Tensor:
    operands = ((matrix, (k, k + 1)) for k, matrix in enumerate(matrices))
    return contract((0, len(matrices)), *operands)
