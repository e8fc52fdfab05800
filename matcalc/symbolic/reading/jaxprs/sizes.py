"""Find the symbolic sizes of a function from its readings at several fixed ones.

A jaxpr has only numbers: two axes may be equal by chance, and 6.0 may be n or just 6. So the
function is read again with other lengths, to see which axes go together and what changes.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from fractions import Fraction
from itertools import combinations, count, islice
from typing import Any, NamedTuple, TypeAlias

import jax

from matcalc.symbolic import literal
from matcalc.symbolic.expression.nodes import ONE, Node, number, postorder, size_number, symbols_in
from matcalc.symbolic.expression.operators import add, div, mul, neg, power, sub
from matcalc.symbolic.expression.sizes import (
    Size,
    SymbolicSize,
    named_size,
    size_product,
    size_value,
)
from matcalc.symbolic.functions import apply

Axis: TypeAlias = tuple[int, int]  # An input, and one of its axes.
Read: TypeAlias = Callable[[Mapping[Axis, int]], Node | None]
"""The reading with some axes at other lengths; None if the function does not take those."""

_MOST_TRIALS = 64  # Sets of equal axes that are tried alone. Those left over then go together.
_MOST_DENOMINATOR = 10**4  # A factor within rounding of such a fraction is taken to be that.
_ROUNDINGS = 8  # How many a constant may have been through.


class _Irregular(Exception):
    """The readings differ in a way that no expression in the sizes gives."""


def free_axes(shapes: Sequence[Sequence[int]], read: Read) -> list[list[Axis]]:
    """The smallest sets of axes that can change length together, longest axes first."""
    groups: dict[int, list[Axis]] = defaultdict(list)
    for place, shape in enumerate(shapes):
        for axis, length in enumerate(shape):
            groups[length].append((place, axis))
    found = []
    for length in sorted(groups.keys() - {1}, reverse=True):
        left, other = groups[length], next(n for n in count(length + 3) if n not in groups)
        for trial in islice(_subsets(left), _MOST_TRIALS):
            is_open = {*trial} <= {*left} and len(trial) < len(left)
            if is_open and read(dict.fromkeys(trial, other)):
                found.append(list(trial))
                left = [axis for axis in left if axis not in trial]
        if read(dict.fromkeys(left, other)):
            found.append(left)
    return found


def _subsets(axes: Sequence[Axis]) -> Iterator[tuple[Axis, ...]]:
    for members in range(1, len(axes)):
        yield from combinations(axes, members)


def _probes(lengths: Sequence[int], taken: set[int]) -> list[list[int]]:
    """Three new lengths for each of a descending list, in its order, which `einsum` goes by."""
    found: list[list[int]] = []
    for rank, length in enumerate(reversed(lengths)):
        start = max(length + 3, found[0][-1] + 1 if found else 0)
        free = list(islice((n for n in count(start) if n not in taken), 4 + rank))
        found.insert(0, [free[0], free[1], free[-1]])
    return found


def generalised(
    classes: Mapping[str, Sequence[Axis]], shapes: Sequence[Sequence[int]], read: Read, eps: float
) -> Node | None:
    """The reading with a name for each class of axes; None if no one formula fits all sizes."""
    taken = {length for shape in shapes for length in shape}
    probes = _probes([shapes[place][axis] for (place, axis), *_ in classes.values()], taken)
    base, moved, last = map(list, zip(*probes, strict=True))
    points = [base, *([*base[:k], n, *base[k + 1 :]] for k, n in enumerate(moved)), last]
    readings = []
    for point in points:
        lengths = zip(classes.values(), point, strict=True)
        if (reading := read({axis: n for axes, n in lengths for axis in axes})) is None:
            return None
        readings.append(reading)
    try:
        return _Samples(list(classes), points, eps).graph(tuple(readings))
    except _Irregular:
        return None


class _Samples(NamedTuple):
    """Sizes at a base point, at one with each of them moved, and at a last one to test a fit."""

    names: list[str]
    points: list[list[int]]
    eps: float

    def graph(self, roots: tuple[Node, ...]) -> Node:
        def operands(nodes: tuple[Node, ...]) -> list[tuple[Node, ...]]:
            if all(node.value is not None for node in nodes):
                return []
            if len({(node.op, len(node.args), node.row) for node in nodes}) > 1:
                raise _Irregular
            return list(zip(*(node.args for node in nodes), strict=True))

        done: dict[tuple[Node, ...], Node] = {}
        for nodes in postorder(roots, operands):
            first, values = nodes[0], [node.value for node in nodes if node.value is not None]
            if len(values) == len(nodes):
                done[nodes] = first if len({*values}) == 1 else self._number([*map(float, values)])
            else:
                shape, detail = self._data([(node.shape, node.detail) for node in nodes])
                args = tuple(done[own] for own in operands(nodes))
                done[nodes] = Node(first.op, args, shape, first.row, detail)
        return done[roots]

    def _data(self, items: Sequence[Any]) -> Any:
        """Nested tuples, with a size wherever their integers differ."""
        first = items[0]
        if all(item == first for item in items):
            return first
        if all(type(item) is int for item in items):
            return self._size(items)
        if not all(isinstance(item, tuple) and len(item) == len(first) for item in items):
            raise _Irregular
        parts = [self._data(own) for own in zip(*items, strict=True)]
        return type(first)(*parts) if hasattr(first, "_fields") else tuple(parts)

    def _size(self, lengths: Sequence[int]) -> Size:
        sizes = [named_size(name) for name in self.names]
        if (line := self._affine(lengths)) and all(c.denominator == 1 for c in line):
            return sum((int(c) * n for c, n in zip(line[1:], sizes, strict=True)), int(line[0]))
        factor, exponents = self._monomial(lengths) or (Fraction(0), [])
        if not factor or any(c < 0 or c.denominator != 1 for c in (factor, *exponents)):
            raise _Irregular
        pairs = zip(sizes, exponents, strict=True)
        return size_product(int(factor), *(n for n, e in pairs for _ in range(int(e))))

    def _number(self, values: Sequence[float]) -> Node:
        """A constant such as n*p, 1/sqrt(n), n − 1, 1/(n − 1) or log(n)."""
        if found := self._product(values) or self._sum(values):
            return found
        if all(values) and (found := self._sum([1 / value for value in values])):
            return div(ONE, found)
        if min(values) > 0 and (found := self._sum([value**2 for value in values])):
            return apply("sqrt", found)
        for sign in (1, -1) if max(map(abs, values)) < math.log(2**63) else ():
            if found := self._product([math.exp(sign * value) for value in values]):
                return apply("log", found) if sign > 0 else neg(apply("log", found))
        raise _Irregular

    def _product(self, values: Sequence[float]) -> Node | None:
        if (fit := self._monomial(values)) is None:
            return None
        above, below = number(fit[0]), ONE
        for name, exponent in zip(self.names, fit[1], strict=True):
            n, times = size_number(named_size(name)), abs(exponent)
            n = n if times == 1 else apply("sqrt", n) if 2 * times == 1 else power(n, number(times))
            if exponent > 0:
                above = n if above == ONE else mul(above, n)
            elif exponent < 0:
                below = n if below == ONE else mul(below, n)
        return above if below == ONE else div(above, below)

    def _sum(self, values: Sequence[float]) -> Node | None:
        if (line := self._affine(values)) is None or not any(line[1:]):
            return None
        total = None
        for c, name in zip(line[1:], self.names, strict=True):
            if c:
                n = size_number(named_size(name))
                term = n if c == 1 else mul(number(c), n)
                total = add(total, term) if total else term
        assert total
        return (add if line[0] > 0 else sub)(total, number(abs(line[0]))) if line[0] else total

    def _affine(self, values: Sequence[float]) -> list[Fraction] | None:
        """The c for which the values are c₀ + c₁n₁ + c₂n₂ + …, if they are simple fractions."""
        base = self.points[0]
        slopes = [
            Fraction((values[k + 1] - values[0]) / (self.points[k + 1][k] - n))
            for k, n in enumerate(base)
        ]
        slopes = [slope.limit_denominator(math.isqrt(_MOST_DENOMINATOR)) for slope in slopes]
        parts = [sum(c * n for c, n in zip(slopes, point, strict=True)) for point in self.points]
        start = (Fraction(values[0]) - parts[0]).limit_denominator(math.isqrt(_MOST_DENOMINATOR))
        return [start, *slopes] if self._agree(values, [start + x for x in parts]) else None

    def _monomial(self, values: Sequence[float]) -> tuple[Fraction, list[Fraction]] | None:
        """The c and e for which the values are c n₁^e₁ n₂^e₂ …, where each 2e is an integer."""
        if not all(value * values[0] > 0 for value in values):
            return None
        ratios = [
            math.log(values[k + 1] / values[0]) / math.log(self.points[k + 1][k] / n)
            for k, n in enumerate(self.points[0])
        ]
        exponents = [Fraction(round(2 * ratio), 2) for ratio in ratios]
        if not any(exponents) or max(map(abs, exponents)) > len(self.names) + 2:
            return None
        parts = [math.prod(map(math.pow, point, exponents)) for point in self.points]
        exact = Fraction(repr(values[0] / parts[0]))
        for factor in (exact.limit_denominator(_MOST_DENOMINATOR), exact):
            if self._agree(values, [factor * x for x in parts]):
                return factor, exponents
        return None

    def _agree(self, values: Sequence[float], fitted: Sequence[Any]) -> bool:
        if all(type(value) is int for value in values):
            return all(
                math.isclose(a, b, rel_tol=1e-15) for a, b in zip(values, fitted, strict=True)
            )
        pairs = zip(values, fitted, strict=True)
        return all(math.isclose(a, b, rel_tol=_ROUNDINGS * self.eps) for a, b in pairs)


def is_instance(general: Node, fixed: Node, sizes: Mapping[str, int], eps: float) -> bool:
    """Whether a reading at fixed sizes is the general one with `sizes` put in."""

    def data(item: Any) -> Any:
        if isinstance(item, tuple):
            return tuple(map(data, item))
        return size_value(item, sizes) if isinstance(item, SymbolicSize) else item

    def operands(pair: tuple[Node, Node]) -> list[tuple[Node, Node]]:
        return (
            [] if pair[1].value is not None else list(zip(pair[0].args, pair[1].args, strict=False))
        )

    def is_alike(a: Node, b: Node) -> bool:
        if b.value is None:
            return data((a.op, len(a.args), a.shape, a.row, a.detail)) == (
                b.op,
                len(b.args),
                b.shape,
                b.row,
                b.detail,
            )
        if a == b or a.shape or symbols_in(a):
            return a == b
        with jax.ensure_compile_time_eval():
            return math.isclose(literal.evaluate(a, {}, sizes), b.value, rel_tol=_ROUNDINGS * eps)

    return all(is_alike(*pair) for pair in postorder((general, fixed), operands))
