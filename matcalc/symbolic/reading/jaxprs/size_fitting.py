"""Fit expressions in the sizes to the numbers that differ between readings of a function."""

import math
from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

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

_MOST_DENOMINATOR = 10**4  # A factor is rounded to a fraction with at most this denominator.
_HIGHEST_POWER = 4  # The highest power of a size in a constant: a fourth difference has n⁴.
# A constant such as 1/sqrt(n) is rounded a few times, so a fit may miss it by this many eps.
_CONSTANT_ULPS = 8


class Irregular(Exception):
    """The readings differ in a way that no expression in the sizes gives."""


class SizeFitter(NamedTuple):
    """Merges readings at several sizes into one expression in the sizes `names`.

    `points` has the sizes of each reading. The first is the base, point k + 1 differs from it in
    size k alone, and the last differs in all sizes, to test the fit.
    """

    names: list[str]
    points: list[list[int]]
    eps: float

    def merged(self, roots: tuple[Node, ...]) -> Node:
        """One expression that gives the reading at each point."""

        def operands(nodes: tuple[Node, ...]) -> list[tuple[Node, ...]]:
            if all(node.value is not None for node in nodes):
                return []
            if len({(node.op, len(node.args), node.row) for node in nodes}) > 1:
                raise Irregular
            return list(zip(*(node.args for node in nodes), strict=True))

        done: dict[tuple[Node, ...], Node] = {}
        for nodes in postorder(roots, operands):
            first = nodes[0]
            values = [node.value for node in nodes if node.value is not None]
            if len(values) == len(nodes):
                done[nodes] = first if len({*values}) == 1 else self._number([*map(float, values)])
            else:
                shape, detail = self._with_sizes([(node.shape, node.detail) for node in nodes])
                args = tuple(done[own] for own in operands(nodes))
                done[nodes] = Node(first.op, args, shape, first.row, detail)
        return done[roots]

    def _with_sizes(self, items: Sequence[Any]) -> Any:
        """Nested tuples, with a size wherever their integers differ."""
        first = items[0]
        if all(item == first for item in items):
            return first
        if all(type(item) is int for item in items):
            return self._size(items)
        if not all(isinstance(item, tuple) and len(item) == len(first) for item in items):
            raise Irregular
        parts = [self._with_sizes(own) for own in zip(*items, strict=True)]
        return type(first)(*parts) if hasattr(first, "_fields") else tuple(parts)

    def _size(self, lengths: Sequence[int]) -> Size:
        """A length such as n − 1 or 2*n*p."""
        sizes = [named_size(name) for name in self.names]
        if (line := self._affine(lengths)) and all(c.denominator == 1 for c in line):
            return sum((int(c) * n for c, n in zip(line[1:], sizes, strict=True)), int(line[0]))
        factor, exponents = self._monomial(lengths) or (Fraction(0), [])
        if not factor or any(c < 0 or c.denominator != 1 for c in (factor, *exponents)):
            raise Irregular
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
        raise Irregular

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
        if not any(exponents) or max(map(abs, exponents)) > _HIGHEST_POWER:
            return None
        parts = [math.prod(map(math.pow, point, exponents)) for point in self.points]
        exact = Fraction(repr(values[0] / parts[0]))
        for factor in (exact.limit_denominator(_MOST_DENOMINATOR), exact):
            if self._agree(values, [factor * x for x in parts]):
                return factor, exponents
        return None

    def _agree(self, values: Sequence[float], fitted: Sequence[Any]) -> bool:
        eps = math.ulp(1.0) if all(type(value) is int for value in values) else self.eps
        pairs = zip(values, fitted, strict=True)
        return all(math.isclose(a, b, rel_tol=_CONSTANT_ULPS * eps) for a, b in pairs)


def is_instance(general: Node, fixed: Node, sizes: Mapping[str, int], eps: float) -> bool:
    """Whether a reading at fixed sizes is the general one with `sizes` put in."""

    def fields(node: Node) -> tuple:
        return node.op, len(node.args), node.shape, node.row, node.detail

    def at_sizes(item: Any) -> Any:
        if isinstance(item, tuple):
            return tuple(map(at_sizes, item))
        return size_value(item, sizes) if isinstance(item, SymbolicSize) else item

    def operands(pair: tuple[Node, Node]) -> list[tuple[Node, Node]]:
        a, b = pair
        return [] if b.value is not None else list(zip(a.args, b.args, strict=False))

    def is_alike(a: Node, b: Node) -> bool:
        if b.value is None:
            return at_sizes(fields(a)) == fields(b)
        if a == b or a.shape or symbols_in(a):
            return a == b
        with jax.ensure_compile_time_eval():
            return math.isclose(
                literal.evaluate(a, {}, sizes), b.value, rel_tol=_CONSTANT_ULPS * eps
            )

    return all(is_alike(*pair) for pair in postorder((general, fixed), operands))
