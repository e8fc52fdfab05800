"""Read the derivative off a differential: in df = G·dx, find G.

As in reverse-mode autodiff, the adjoint of each bracket that contains dx is summed over all its
uses before it is propagated inside. So a shared part is visited once, and no sum is multiplied out.
"""

from collections import defaultdict

from matcalc.symbolic.index.algebra import finish
from matcalc.symbolic.index.atoms import bracketed, sealed
from matcalc.symbolic.index.product import Product
from matcalc.symbolic.index.tensors import Atom, Tensor, Term, atoms_in, children, collect


def coefficient(differential: Tensor, dx: Atom) -> Tensor:
    """The tensor G, with the axes of the differential and then those of `dx`."""
    holders = {dx: None}  # An ordered set: dx, then the atoms that contain it, innermost first.
    for atom in atoms_in(differential):
        if any(child in holders for child in children(atom)):
            holders[atom] = None
    shape = differential.shape
    adjoints: dict[Atom, list[Term]] = defaultdict(list)

    def pull_back(tensor: Tensor, adjoint: Term | None) -> None:
        for term in tensor.terms:
            (place,) = (k for k, factor in enumerate(term.factors) if factor.atom in holders)
            holder = term.factors[place].atom
            product = Product(shape + holder.shape)
            axes = list(differential.axes)
            if adjoint is not None:
                inner = [product.fresh(size) for size in tensor.shape]
                product.include(adjoint, axes + inner)
                axes = inner
            factors = product.rename(term, axes)
            for k, index in enumerate(factors.pop(place).indices):
                product.equate(index, len(shape) + k, holder.shape[k])
            product.factors += factors
            product.coefficient *= term.coefficient
            adjoints[holder] += finish(product).terms

    pull_back(differential, None)
    for group in reversed(list(holders)[1:]):
        assert group.op == "group", f"{group.op} is applied to dx, so it needs a definition"
        adjoint = sealed(collect(shape + group.shape, adjoints[group]))
        pull_back(group.args[0], bracketed(adjoint))
    return collect(shape + dx.shape, adjoints[dx])
