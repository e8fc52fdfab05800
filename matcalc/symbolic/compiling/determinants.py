"""Rewrite determinants so that they survive a singular matrix, and their logarithms overflow."""

from matcalc.symbolic.expression.sizes import Shape
from matcalc.symbolic.index import inverses
from matcalc.symbolic.index.algebra import contract, product_of
from matcalc.symbolic.index.atoms import entrywise, of_factors, of_matrix, size_term, verbatim
from matcalc.symbolic.index.tensors import (
    Atom,
    Factor,
    Tensor,
    Term,
    add,
    atoms_in,
    constant,
)


def logarithm_without_determinants(tensor: Tensor) -> Tensor | None:
    """log(c det(M)^k) = k logdet(M) + log(c sign(det(M))^k); None if there is no determinant."""
    scale, factors = entrywise(tensor)
    determinants = [factor for factor in factors if factor.atom.op == "det"]
    if not determinants:
        return None
    signs = [
        f._replace(atom=Atom("detsign", f.atom.args)) if f in determinants else f for f in factors
    ]
    logs = [Factor(Atom("logdet", factor.atom.args), ()) for factor in determinants]
    return add(
        inverses.function("log", of_factors(signs, tensor.shape, scale)),
        *(
            of_factors([log], tensor.shape, f.power)
            for log, f in zip(logs, determinants, strict=True)
        ),
    )


def with_adjugates(term: Term, shape: Shape) -> Tensor | None:
    """Join det(M) and inv(M) as the adjugate, which is finite where M is singular."""
    for factor in term.factors:
        if factor.atom.op == "det" and factor.power >= 1:
            others = [f._replace(power=f.power - 1) if f == factor else f for f in term.factors]
            rest = product_of(others, shape, term.coefficient)
            matrix = factor.atom.args[0]
            if joined := _times_determinant(rest, matrix) or _times_its_factors(rest, matrix):
                return joined
    return None


def _times_determinant(tensor: Tensor, matrix: Tensor) -> Tensor | None:
    """det(matrix) * tensor, with the determinant moved up to an inverse; None if there is none."""
    joined = [_join(term, tensor.shape, matrix) for term in tensor.terms]
    if not any(joined):
        return None
    determinant = of_matrix("det", matrix)
    return add(
        *(
            found or product_of([*term.factors, determinant], tensor.shape, term.coefficient)
            for found, term in zip(joined, tensor.terms, strict=True)
        )
    )


def _join(term: Term, shape: Shape, matrix: Tensor) -> Tensor | None:
    inverse = of_matrix("inv", matrix).atom
    adjugate = Atom("adjugate", inverse.args, inverse.shape, symmetric=inverse.symmetric)
    diagonal = inverses.diagonal_of(matrix)
    scale, entries = entrywise(diagonal) if diagonal else (0, [])
    for factor in term.factors:
        atom, indices, exponent = factor
        if atom == inverse and exponent >= 1:
            new = [Factor(adjugate, indices), factor._replace(power=exponent - 1)]
        elif (scale, entries) == (1, [Factor(atom, (0,))]) and exponent < 0:
            new = [Factor(adjugate, indices * 2), factor._replace(power=exponent + 1)]
        elif (
            atom.op == "group"
            and exponent == 1
            and (inner := _times_determinant(atom.args[0], matrix))
        ):
            bracket = verbatim(inner)
            new = [Factor(bracket.atom, tuple(indices[i] for i in bracket.indices))]
        else:
            continue
        return product_of(
            [*(f for f in term.factors if f != factor), *new], shape, term.coefficient
        )
    return None


def _times_its_factors(tensor: Tensor, matrix: Tensor) -> Tensor | None:
    """The same with det(s A B) = sⁿ det(A) det(B), if s, A or B is inverted on its own."""
    if len(matrix.terms) != 1 or len(tensor.terms) != 1:
        return None
    scalar, core = inverses.split_scalars(matrix)
    links = inverses.square_factors(core) or [core]
    count = Tensor((), (size_term(matrix.shape[0]),))
    present = set(atoms_in(tensor))
    inverted = any(of_matrix("inv", link).atom in present for link in links if link != matrix)
    own = {factor.atom for factor in scalar.terms[0].factors if factor.power == 1}
    divided = any(f.atom in own and f.power < 0 for f in tensor.terms[0].factors)
    if not inverted and not divided:
        return None
    parts = [inverses.det(link) for link in links]
    if divided:
        parts += [scalar, inverses.function("pow", scalar, add(count, constant(-1)))]
    elif scalar != constant(1):
        parts.append(inverses.function("pow", scalar, count))
    return contract(tensor.axes, (tensor, tensor.axes), *((part, ()) for part in parts))
