"""The data structures of index form, and the canonical labels that make equal terms identical.

A tensor of rank r is a sum of terms. In a term, the indices 0 to r − 1 are free and all others
are summed. An index may occur any number of times, and a free one that is absent broadcasts.
"""

from collections import Counter
from collections.abc import Container, Iterable, Iterator, Sequence
from fractions import Fraction
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias

from matcalc.symbolic.expression.nodes import digest, has_complex_values, postorder
from matcalc.symbolic.expression.sizes import Shape, Size

Rational: TypeAlias = int | Fraction
Indices: TypeAlias = tuple[int, ...]

LONGEST_OPENED = 100
"""A longer sum keeps its bracket, so that a deep network's layers and adjoints stay shared."""


class Atom(int):
    """An array that a product treats as a whole: a symbol, a function's value or a bracket.

    A bracket is a parenthesised sum or product, and has the op "group". An atom's integer value is
    a hash of its structure, so terms compare and sort as plain tuples.
    """

    op: str
    args: tuple["Tensor", ...]
    shape: Shape
    detail: Any
    symmetric: bool
    is_complex: bool
    length: float  # About the number of symbols in its printed form.

    def __new__(
        cls,
        op: str,
        args: tuple["Tensor", ...] = (),
        shape: Shape = (),
        detail: Any = None,
        symmetric: bool = False,
    ) -> "Atom":
        atom = super().__new__(cls, digest((op, args, shape, detail)))
        atom.op, atom.args, atom.shape, atom.detail = op, args, shape, detail
        atom.symmetric = symmetric
        atom.is_complex = has_complex_values(op, children(atom), detail)
        atom.length = min(_OWN_LENGTH.get(op, 0.3) + sum(map(length, args)), _LONGEST)
        if op == "group" and len(shape) >= 2:
            # A bracket with more than two indices has no matrix form.
            atom.length = atom.length + 0.2 if len(shape) == 2 else 3 * atom.length + 20
        return atom


_LONGEST = 1e100  # Shared parts can double the length at each level, until a float overflows.
_OWN_LENGTH = {"symbol": 1.0, "delta": 0.6, "slice": -0.3, "size": 0.2, "group": 0.05}


class Factor(NamedTuple):
    """`atom[indices]` raised, entry by entry, to `power`."""

    atom: Atom
    indices: Indices
    power: Rational = 1


class Term(NamedTuple):
    factors: tuple[Factor, ...]
    coefficient: Rational = 1


class Tensor(NamedTuple):
    shape: Shape
    terms: tuple[Term, ...] = ()

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def axes(self) -> Indices:
        return tuple(range(len(self.shape)))


def tidy(value: Rational) -> Rational:
    """An integer where the value is one, since integers hash and multiply much faster."""
    return value.numerator if value.denominator == 1 else value


def magnitude(value: Rational) -> Rational:
    return -value if value < 0 else value


def constant(value: Rational, shape: Shape = ()) -> Tensor:
    return Tensor(shape, (Term((), tidy(value)),) if value else ())


def constant_value(tensor: Tensor) -> Rational | None:
    """The number that every entry equals, if there is one."""
    if len(tensor.terms) == 1 and not tensor.terms[0].factors:
        return tensor.terms[0].coefficient
    return None if tensor.terms else 0


def whole(atom: Atom) -> Tensor:
    """The tensor that is just `atom`."""
    return Tensor(atom.shape, (Term((Factor(atom, tuple(range(len(atom.shape)))),)),))


@lru_cache(maxsize=1024)
def delta(size: Size) -> Atom:
    """The Kronecker delta: an identity matrix."""
    return Atom("delta", shape=(size, size), symmetric=True)


def collect(shape: Shape, terms: Iterable[Term]) -> Tensor:
    """Add up terms, merging those that differ only in their coefficient."""
    totals: dict[tuple[Factor, ...], Rational] = {}
    for factors, coefficient in terms:
        totals[factors] = totals.get(factors, 0) + coefficient
    return Tensor(shape, tuple(sorted(Term(f, tidy(c)) for f, c in totals.items() if c)))


def add(*tensors: Tensor) -> Tensor:
    return collect(tensors[0].shape, [term for tensor in tensors for term in tensor.terms])


def scaled(tensor: Tensor, scale: Rational) -> Tensor:
    terms = (Term(factors, tidy(coefficient * scale)) for factors, coefficient in tensor.terms)
    return Tensor(tensor.shape, tuple(terms) if scale else ())


def moved(tensor: Tensor, axes: Sequence[int], shape: Shape) -> Tensor:
    """Send axis k to `axes[k]` of `shape`: a transpose, a broadcast or dropping unused axes."""
    if shape == tensor.shape and tuple(axes) == tensor.axes:
        return tensor
    rank, shift = tensor.rank, len(shape) - tensor.rank
    terms = []
    for factors, coefficient in tensor.terms:
        renamed = [
            Factor(atom, tuple(axes[i] if i < rank else i + shift for i in indices), power)
            for atom, indices, power in factors
        ]
        renamed, _ = without_deltas(renamed, len(shape))
        terms.append(Term(labelled(renamed, len(shape)), coefficient))
    return Tensor(shape, tuple(sorted(terms)))


def transposed(tensor: Tensor) -> Tensor:
    return moved(tensor, (1, 0), tensor.shape[::-1])


def without_deltas(factors: list[Factor], rank: int) -> tuple[list[Factor], dict[int, int]]:
    """Give one name to the indices that deltas equate; return the factors and the renaming.

    A delta remains only to tie a free index to the lowest one that it equals.
    """
    classes: dict[int, set[int]] = {}
    sizes = {}
    for atom, indices, _ in factors:
        if atom.op == "delta":
            joined = set(indices).union(*(classes.get(i, ()) for i in indices))
            classes.update(dict.fromkeys(joined, joined))
            sizes.update(dict.fromkeys(indices, atom))
    if not classes:
        return factors, {}
    names = {i: min(members) for i, members in classes.items() if i != min(members)}
    kept = [
        Factor(atom, tuple(names.get(i, i) for i in indices), power)
        for atom, indices, power in factors
        if atom.op != "delta"
    ]
    return kept + [Factor(sizes[i], (name, i)) for i, name in names.items() if i < rank], names


def labelled(factors: Sequence[Factor], rank: int) -> tuple[Factor, ...]:
    """Sort the factors and number their summed indices, whatever those were called before."""
    summed = list(dict.fromkeys(i for factor in factors for i in factor.indices if i >= rank))
    if len(summed) > 1:
        summed.sort(key=_colours(factors, summed).__getitem__)
    names = {old: new for new, old in enumerate(summed, rank)}
    result = []
    for atom, indices, power in factors:
        renamed = [names.get(i, i) for i in indices]
        result.append(Factor(atom, tuple(sorted(renamed) if atom.symmetric else renamed), power))
    return tuple(sorted(result))


def _colours(factors: Sequence[Factor], summed: list[int]) -> dict[int, int]:
    """Tell summed indices apart by their surroundings (colour refinement).

    If refinement leaves a tie, it is broken arbitrarily: tied indices are interchangeable in all
    but contrived graphs. A wrong choice would only leave two equal terms uncollected.
    """
    colours = dict.fromkeys(summed, -1)
    distinct = 1
    while True:
        refined = dict(colours)
        for atom, indices, power in factors:
            around = [colours.get(i, i) for i in indices]
            context = hash((atom, power, *(sorted(around) if atom.symmetric else around)))
            for place, index in enumerate(indices):
                if index in refined:
                    refined[index] += hash((context, 0 if atom.symmetric else place))
        colours = {index: hash((colour,)) for index, colour in refined.items()}
        counts = Counter(colours.values())
        if len(counts) == len(summed):
            return colours
        if len(counts) == distinct:
            tied = min(colour for colour, count in counts.items() if count > 1)
            colours[next(index for index in summed if colours[index] == tied)] += 1
        distinct = len(counts)


def used_axes(*tensors: Tensor) -> Indices:
    """The axes along which any of the tensors varies."""
    rank = tensors[0].rank
    terms = (term for tensor in tensors for term in tensor.terms)
    return tuple(sorted({i for term in terms for i in free_indices(term.factors, rank)}))


def free_indices(factors: Iterable[Factor], rank: int) -> set[int]:
    return {i for factor in factors for i in factor.indices if i < rank}


def has_sums(factors: Iterable[Factor], rank: int) -> bool:
    return any(i >= rank for factor in factors for i in factor.indices)


def has_delta(term: Term) -> bool:
    return any(factor.atom.op == "delta" for factor in term.factors)


def components(factors: Iterable[Factor], rank: int) -> list[list[Factor]]:
    """Split a product into the parts that no summed index joins."""
    parts: list[tuple[set[int], list[Factor]]] = []
    for factor in factors:
        summed, members = {i for i in factor.indices if i >= rank}, [factor]
        if summed:
            for other in [part for part in parts if not summed.isdisjoint(part[0])]:
                parts.remove(other)
                summed, members = summed | other[0], other[1] + members
        parts.append((summed, members))
    return [members for _, members in parts]


def is_outer_product(term: Term) -> bool:
    """Whether a matrix term is an outer product: no factor or sum links its two free indices."""
    return all(len(free_indices(part, 2)) < 2 for part in components(term.factors, 2))


def atoms_in(tensor: Tensor, skip: Container[Atom] = ()) -> Iterator[Atom]:
    """Yield each atom at any depth, inner ones first."""
    top = Atom("top", (tensor,))
    return (atom for atom in postorder(top, children, skip) if atom is not top)


def children(atom: Atom) -> list[Atom]:
    return [factor.atom for arg in atom.args for term in arg.terms for factor in term.factors]


def length(tensor: Tensor) -> float:
    """What the simplifier minimises: about the number of symbols in the printed form."""
    return sum(term_length(term, tensor.rank) for term in tensor.terms)


def term_length(term: Term, rank: int) -> float:
    """The length of a term. A matrix pays for each axis that must be filled with ones."""
    total = 0.1 + sum(atom.length + 0.05 * (power != 1) for atom, _, power in term.factors)
    return total + (0.6 * (rank - len(free_indices(term.factors, rank))) if rank > 1 else 0)


def needs_padding(matrix: Tensor) -> bool:
    """Whether a sum holds a vector that is repeated to fill a matrix."""
    counts = {len(free_indices(term.factors, matrix.rank)) for term in matrix.terms}
    return 1 in counts and len(used_axes(matrix)) == 2
