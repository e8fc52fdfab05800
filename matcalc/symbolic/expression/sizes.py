"""The length of an axis: an integer, or a polynomial in named sizes such as n, m*n or n-1."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import TypeAlias

Monomial: TypeAlias = tuple[tuple[str, ...], int]  # Sorted names, and their coefficient.


@dataclass(frozen=True, eq=False, repr=False, slots=True)
class SymbolicSize:
    """A size that depends on named sizes. It supports +, - and *, and has a canonical spelling.

    It compares equal to that spelling, so that `formula.shape == ("m", "n")` works.
    """

    monomials: tuple[Monomial, ...]
    spelling: str = field(init=False)

    def __post_init__(self) -> None:
        spelling = ""
        for names, count in self.monomials:
            factors = names if names and abs(count) == 1 else (str(abs(count)), *names)
            spelling += ("-" if count < 0 else "+") + "*".join(factors)
        object.__setattr__(self, "spelling", spelling.removeprefix("+"))

    def __str__(self) -> str:
        return self.spelling

    def __repr__(self) -> str:
        return repr(self.spelling)

    def __eq__(self, other: object) -> bool:
        return self.spelling == (other.spelling if isinstance(other, SymbolicSize) else other)

    def __hash__(self) -> int:
        return hash(self.spelling)

    def __add__(self, other: "Size") -> "Size":
        return _collected([*self.monomials, *monomials(other)])

    def __mul__(self, other: "Size") -> "Size":
        return _collected(
            (tuple(sorted(names + other_names)), count * other_count)
            for names, count in self.monomials
            for other_names, other_count in monomials(other)
        )

    def __sub__(self, other: "Size") -> "Size":
        return self + -1 * other

    def __rsub__(self, other: "Size") -> "Size":
        return -1 * self + other

    __radd__, __rmul__ = __add__, __mul__


Size: TypeAlias = int | SymbolicSize
Shape: TypeAlias = tuple[Size, ...]


def _collected(products: Iterable[Monomial]) -> Size:
    """The sum of the products, with like ones merged and in canonical order."""
    counts: Counter[tuple[str, ...]] = Counter()
    for names, count in products:
        counts[names] += count
    kept = sorted(
        ((names, count) for names, count in counts.items() if count),
        key=lambda monomial: (monomial[1] < 0, -len(monomial[0]), monomial[0]),
    )
    return SymbolicSize(tuple(kept)) if any(names for names, _ in kept) else counts[()]


def named_size(name: str) -> SymbolicSize:
    return SymbolicSize((((name,), 1),))


class _Smaller(str):
    """A name such as "min(m,n)", which stands for the smaller of its `sizes`."""

    sizes: tuple[Size, ...]


def smaller_size(*sizes: Size) -> Size:
    """The smallest of some sizes, such as the number of singular values of a matrix."""
    distinct = tuple(sorted(set(sizes), key=str))
    if (common := math.gcd(*(k for size in distinct for _, k in monomials(size)))) > 1:
        parts = (_collected((names, k // common) for names, k in monomials(s)) for s in distinct)
        return common * smaller_size(*parts)
    if least := [size for size in distinct if all(is_at_most(size, other) for other in distinct)]:
        return least[0]
    name = _Smaller(f"min({','.join(map(str, distinct))})")
    name.sizes = distinct
    return named_size(name)


def _names_within(name: str) -> list[str]:
    if not isinstance(name, _Smaller):
        return [name]
    return [inner for size in name.sizes for inner in size_names(size)]


def _replaced(name: str, replacements: Mapping[str, Size]) -> Size:
    if isinstance(name, _Smaller):
        return smaller_size(*(with_sizes(size, replacements) for size in name.sizes))
    return replacements.get(name, named_size(name))


def _value(name: str, values: Mapping[str, int]) -> int:
    if isinstance(name, _Smaller):
        return min(size_value(size, values) for size in name.sizes)
    return values[name]


def monomials(size: Size) -> tuple[Monomial, ...]:
    """The products that a size is the sum of."""
    return (((), size),) if isinstance(size, int) else size.monomials


def size_names(size: Size) -> list[str]:
    """The names in a size, each as often as it occurs."""
    return [n for names, _ in monomials(size) for name in names for n in _names_within(name)]


def is_at_most(size: Size, limit: Size) -> bool:
    """Whether size ≤ limit for certain, given only that each name is 1 or more."""
    margin = monomials(limit - size)
    return all(count > 0 for names, count in margin if names) and sum(c for _, c in margin) >= 0


def size_product(*sizes: Size) -> Size:
    return math.prod(sizes)


def size_factors(size: Size) -> tuple[int, list[Size]]:
    """A size as an integer times other sizes. A sum such as n+m stays whole."""
    (names, count), *others = monomials(size)
    return (1, [size]) if others else (count, [named_size(name) for name in names])


def with_sizes(size: Size, replacements: Mapping[str, Size]) -> Size:
    """`size` with some of its names replaced."""
    total: Size = 0
    for names, count in monomials(size):
        total += size_product(count, *(_replaced(name, replacements) for name in names))
    return total


def size_value(size: Size, values: Mapping[str, int]) -> int:
    """The length that `size` stands for, given the values of the names."""
    if isinstance(size, int):
        return size
    return sum(k * math.prod(_value(name, values) for name in names) for names, k in size.monomials)


def entry_count(shape: Iterable[Size], values: Mapping[str, int]) -> int:
    """The number of entries in an array of this shape."""
    return math.prod(size_value(size, values) for size in shape)
