"""Pull a common factor out of a sum: A*x + A'*x = (A + A')*x."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import combinations, product as choices
from typing import NamedTuple

from matcalc.symbolic.expression.sizes import Shape
from matcalc.symbolic.index.algebra import finish, multiply, power, product_of
from matcalc.symbolic.index.atoms import bracketed
from matcalc.symbolic.index.product import Product
from matcalc.symbolic.index.tensors import (
    Atom,
    Factor,
    Indices,
    Rational,
    Tensor,
    Term,
    add,
    collect,
    has_sums,
    magnitude,
    scaled,
)

SUMMED = -1


class Handle(NamedTuple):
    """The key that matches a common factor across terms: its atom, indices and power's sign."""

    atom: Atom
    indices: Indices  # SUMMED stands for any index that the pulled factor sums over.
    positive: bool


class Split(NamedTuple):
    """A sum as `factor` contracted with `inner`, plus `rest`."""

    factor: Factor
    inner: Tensor
    rest: Tensor


Holders = dict[int, Factor]  # The matching factor of each term, by the term's position.


def common_factors(tensor: Tensor) -> list[tuple[Handle, Holders]]:
    """The factors that several terms share, those that would save the most first."""
    exact: dict[Handle, Holders] = defaultdict(dict)
    loose: dict[Handle, Holders] = defaultdict(dict)
    for position, term in enumerate(tensor.terms):
        # If an atom occurs twice, prefer the one nearest a free index: it ends the matrix product.
        outer = [f for f in term.factors if min(f.indices, default=0) < tensor.rank]
        near = {index for factor in outer for index in factor.indices}
        for factor in sorted(term.factors, key=lambda f: -len(near.intersection(f.indices))):
            for handle, oriented, is_exact in _handles(factor, tensor.rank):
                (exact if is_exact else loose)[handle].setdefault(position, oriented)
    found = [(handle, holders) for handle, holders in exact.items() if len(holders) > 1]
    for handle, holders in loose.items():
        if handle in exact and not holders.keys() <= exact[handle].keys():
            found.append((handle, holders | exact[handle]))

    def priority(candidate: tuple[Handle, Holders]) -> tuple:
        handle, holders = candidate
        everywhere = len(holders) == len(tensor.terms)
        outermost = len(handle.indices) - handle.indices.count(SUMMED) > 0 or not handle.indices
        return not everywhere, not outermost, -(len(holders) - 1) * handle.atom.length

    return sorted(found, key=priority)


def _handles(factor: Factor, rank: int) -> Iterator[tuple[Handle, Factor, bool]]:
    """Each handle that matches a factor, with the factor so oriented and whether it is exact.

    An inexact match treats a free index as summed against an identity matrix, as in A = A*I.
    """
    atom, indices, exponent = factor
    if atom.op == "delta":
        yield Handle(atom, indices, True), factor, True
        return
    for order in (indices, indices[::-1])[: 1 + atom.symmetric]:
        options = [(i, SUMMED) if i < rank and len(order) == 2 else (i,) for i in order]
        for pattern in choices(*options):
            seen = tuple(i if i < rank else SUMMED for i in pattern)
            handle = Handle(atom, seen, exponent > 0)
            yield handle, Factor(atom, order, exponent), pattern == order


def pull(tensor: Tensor, handle: Handle, holders: Holders) -> Split:
    """Factor the common factor out of the terms in `holders`."""
    lowest: Rational = min((factor.power for factor in holders.values()), key=magnitude)
    exposed = [place for place, index in enumerate(handle.indices) if index == SUMMED]
    shape = tensor.shape + tuple(handle.atom.shape[place] for place in exposed)
    terms: list[Term] = []
    for position, factor in holders.items():
        term = tensor.terms[position]
        product = Product(shape)
        product.coefficient = term.coefficient
        *product.factors, taken = product.rename(Term((*term.factors, factor)), tensor.axes)
        if handle.atom.op == "delta":
            product.factors.remove(taken)
        else:
            product.factors.append(taken._replace(power=-lowest))
            product.merge()
        for axis, place in enumerate(exposed, tensor.rank):
            product.equate(taken.indices[place], axis, shape[axis])
        terms += finish(product).terms
    axes = iter(range(tensor.rank, len(shape)))
    indices = tuple(next(axes) if index == SUMMED else index for index in handle.indices)
    rest = tuple(term for position, term in enumerate(tensor.terms) if position not in holders)
    common = Factor(handle.atom, indices, lowest)
    return Split(common, collect(shape, terms), Tensor(tensor.shape, rest))


def put_back(factor: Factor, inner: Tensor, shape: Shape) -> Tensor:
    """The pulled factor times the bracket that remains."""
    product = Product(shape)
    axes = [*range(len(shape)), *map(product.fresh, inner.shape[len(shape) :])]
    product.include(bracketed(inner), axes)
    product.factors.append(factor)
    return finish(product)


def as_square(tensor: Tensor) -> Tensor:
    """a.^2 ± 2*a.*b + b.^2 as (a ± b).^2. Any other tensor comes back as it is."""
    if len(tensor.terms) != 3:
        return tensor
    squares = [
        term
        for term in tensor.terms
        if not has_sums(term.factors, tensor.rank) and all(f.power % 2 == 0 for f in term.factors)
    ]
    for first, second in combinations(squares, 2):
        a, b = (
            product_of([f._replace(power=f.power // 2) for f in term.factors], tensor.shape)
            for term in (first, second)
        )
        for sign in (1, -1):
            middle = scaled(multiply(a, b), 2 * sign * first.coefficient)
            expanded = collect(tensor.shape, [first, second, *middle.terms])
            if first.coefficient == second.coefficient and expanded == tensor:
                return scaled(power(add(a, scaled(b, sign)), 2), first.coefficient)
    return tensor
