"""A product under construction, and the search for a known part within it."""

from collections.abc import Iterator, Sequence

from matcalc.symbolic.expression.sizes import Shape, Size
from matcalc.symbolic.index.tensors import (
    Atom,
    Factor,
    Indices,
    Rational,
    Term,
    delta,
    tidy,
    without_deltas,
)


class Product:
    """A mutable term. `summed` has the size of each summed index, even one that no factor uses."""

    def __init__(self, shape: Shape) -> None:
        self.shape, self.rank = shape, len(shape)
        self.coefficient: Rational = 1
        self.factors: list[Factor] = []
        self.summed: dict[int, Size] = {}
        self._next = self.rank

    def fresh(self, size: Size) -> int:
        """A new summed index."""
        self.summed[self._next] = size
        self._next += 1
        return self._next - 1

    def rename(self, term: Term, indices: Sequence[int]) -> list[Factor]:
        """The term's factors, with `indices` for its free indices and fresh ones for its sums."""
        names = dict(enumerate(indices))
        renamed = []
        for atom, own, power in term.factors:
            for index, size in zip(own, atom.shape, strict=True):
                if index not in names:
                    names[index] = self.fresh(size)
            renamed.append(Factor(atom, tuple(names[index] for index in own), power))
        return renamed

    def include(self, term: Term, indices: Sequence[int]) -> None:
        """Multiply by a term whose free indices are called `indices` here."""
        self.factors += self.rename(term, indices)
        self.coefficient *= term.coefficient

    def equate(self, first: int, second: int, size: Size) -> None:
        self.factors.append(Factor(delta(size), (first, second)))

    def replace(self, old: Sequence[Factor], *new: Factor) -> None:
        for factor in old:
            self.factors.remove(factor)
        self.factors += new

    def divide(self, factor: Factor, power: Rational) -> None:
        """Lower the power of one factor."""
        self.replace([factor], factor._replace(power=tidy(factor.power - power)))

    def only_in(self, index: int, factors: Sequence[Factor]) -> bool:
        """Whether `index` is summed, and occurs in no factor but these."""
        return index in self.summed and all(
            factor in factors for factor in self.factors if index in factor.indices
        )

    def merge(self) -> None:
        """Sum out deltas, and add the powers of equal factors."""
        factors, renamed = without_deltas(self.factors, self.rank)
        for index in renamed:
            self.summed.pop(index, None)
        powers: dict[tuple[Atom, Indices], Rational] = {}
        for atom, indices, power in factors:
            key = (atom, tuple(sorted(indices)) if atom.symmetric else indices)
            powers[key] = powers.get(key, 0) + power
        self.factors = [Factor(*key, tidy(power)) for key, power in powers.items() if power]

    def find(
        self, pattern: Term, rank: int, known: dict[int, int], apart: Factor
    ) -> Iterator[tuple[list[Factor], dict[int, int]]]:
        """Yield each set of factors, other than `apart`, whose product is `pattern`.

        The pattern has `rank` free indices, and `known` maps some of them to indices of this
        product. Each match comes with that map completed for all the pattern's indices.
        """
        for found, names in self._match(list(pattern.factors), known, [apart]):
            inner = [name for index, name in names.items() if index >= rank]
            outer = {name for index, name in names.items() if index < rank}
            private = len(set(inner)) == len(inner) and outer.isdisjoint(inner)
            if private and all(self.only_in(index, found[1:]) for index in inner):
                yield found[1:], names

    def _match(
        self, wanted: list[Factor], names: dict[int, int], found: list[Factor]
    ) -> Iterator[tuple[list[Factor], dict[int, int]]]:
        if not wanted:
            yield found, names
            return
        # Match first the factor with the most indices already mapped: it has the fewest candidates.
        first = max(wanted, key=lambda factor: sum(i in names for i in factor.indices))
        rest = [factor for factor in wanted if factor is not first]
        for factor in self.factors:
            if factor.atom != first.atom or factor.power != first.power or factor in found:
                continue
            for indices in (factor.indices, factor.indices[::-1])[: 1 + factor.atom.symmetric]:
                more = dict(names)
                pairs = zip(first.indices, indices, strict=True)
                if all(more.setdefault(index, name) == name for index, name in pairs):
                    yield from self._match(rest, more, [*found, factor])
