"""Infer undeclared sizes by unification.

Each undeclared size is a placeholder. When an operation raises a ShapeError, the two sizes that it
names are made equal, and it is tried again. So the shape rules need not be stated a second time.
"""

import re
from collections import Counter
from collections.abc import Callable, Container, Hashable, Iterable
from dataclasses import replace
from itertools import chain, count
from typing import TypeVar

from matcalc.errors import FormulaError, ShapeError
from matcalc.symbolic.expression.nodes import Node, Symbol, size_number
from matcalc.symbolic.expression.sizes import (
    Size,
    is_at_most,
    monomials,
    named_size,
    size_factors,
    size_names,
    size_product,
    with_sizes,
)
from matcalc.symbolic.functions.unspecified import is_function

Result = TypeVar("Result")


def unknowns_in(*sizes: Size) -> list[str]:
    """The names of the placeholders in the sizes."""
    return [name for size in sizes for name in size_names(size) if name.startswith("?")]


def is_unknown(size: Size) -> bool:
    """Whether `size` is one placeholder and nothing more."""
    return unknowns_in(size) == [str(size)]


class Unknowns:
    """Placeholders for sizes, named ?0, ?1 and so on, and what has been learnt of them."""

    def __init__(self) -> None:
        self.owners: dict[Hashable, Size] = {}
        self._values: dict[str, Size] = {}
        self._postponed: dict[Size, Size] = {}  # Equal products, whose factors are not yet paired.

    def of(self, owner: Hashable) -> Size:
        """What is known of the size that belongs to `owner`."""
        if owner not in self.owners:
            self.owners[owner] = named_size(f"?{len(self.owners):06}")
        return self.resolve(self.owners[owner])

    def resolve(self, size: Size) -> Size:
        """`size` in terms of declared sizes and of placeholders that are still free."""
        while known := {n: self._values[n] for n in size_names(size) if n in self._values}:
            size = known.get(str(size)) or with_sizes(size, known)
        return self._postponed.get(size, size)

    def resolved(self, symbol: Symbol) -> Symbol:
        shape, *takes = (tuple(map(self.resolve, shape)) for shape in symbol.shapes)
        return symbol._replace(shape=shape, takes=tuple(takes))

    def apply(self, build: Callable[..., Result], *operands: Node) -> Result:
        """Build a node, first making equal whatever sizes its shape rule needs to be."""
        if not self.owners or not any(unknowns_in(*x.shape) or is_function(x) for x in operands):
            return build(*operands)
        while True:
            try:
                build(*map(self._stand_in, operands))
            except FormulaError as error:
                if (sizes := getattr(error, "sizes", None)) and self._unify(*sizes):
                    continue
                if len(operands) == 2 and all(operand.ndim for operand in operands):
                    # With these sizes equal, the message can point out a missing transpose.
                    left, right = (self._stand_in(operand).shape for operand in operands)
                    self._unify(left[-1], right[0])
            return build(*map(self._refreshed, operands))

    def equate(self, left: Size, right: Size) -> bool:
        """Make two sizes equal, if their placeholders allow that."""
        left, right = self.resolve(left), self.resolve(right)
        return left == right or self._unify(left, right)

    def fits(self, attempt: Callable[[], object]) -> bool:
        """Whether `attempt` could succeed. Nothing is learnt from it."""
        before = [(table, len(table)) for table in (self._values, self._postponed)]
        try:
            attempt()
        except ShapeError:
            return False
        finally:
            for table, entries in before:
                while len(table) > entries:
                    table.popitem()
        return True

    def _stand_in(self, node: Node) -> Node:
        """A symbol of the same shape, so that a failed try prints no long expression."""
        if node.op == "symbol" and node.detail.takes:
            return replace(node, detail=self.resolved(node.detail))
        if node.op == "partial":
            return node.with_args((self._stand_in(node.args[0]),))
        if not node.ndim:
            return size_number(self.resolve(node.detail)) if node.op == "size" else node
        shape = tuple(map(self.resolve, node.shape))
        return Node("symbol", (), shape, node.row, Symbol("_", "matrix", shape))

    def _refreshed(self, node: Node) -> Node:
        """`node`, with what has been inferred since it was built put into its shape."""
        if not node.ndim:
            return self._stand_in(node)
        shape = tuple(map(self.resolve, node.shape))
        if shape == node.shape:
            return node
        if node.op == "transpose":  # The operators look inside a transpose.
            return replace(node, args=(replace(node.args[0], shape=shape[::-1]),), shape=shape)
        return replace(node, shape=shape)

    def _unify(self, left: Size, right: Size) -> bool:
        """Solve left = right for a placeholder, or postpone that. False if neither is possible."""
        ours, theirs = ([left], [right]) if 1 in (left, right) else _uncommon_factors(left, right)
        if not ours or not theirs or not unknowns_in(*ours, *theirs):
            return False
        if len(monomials(left) + monomials(right)) > 2:  # A sum, such as ?1 − 1 = n.
            difference = left - right
            for names, sign in reversed(monomials(difference)):
                is_lone = len(names) == 1 and unknowns_in(difference).count(names[0]) == 1
                if is_lone and abs(sign) == 1:
                    value = named_size(names[0]) - sign * difference
                    if not is_at_most(value, 0):
                        self.assign(names[0], value)
                        return True
            return False
        # The newer placeholder is replaced by the older, which keeps chains of them short.
        options = sorted([(ours, theirs), (theirs, ours)], key=lambda o: str(o[0][0]), reverse=True)
        for single, others in options:
            if (
                len(single) == 1
                and is_unknown(single[0])
                and str(single[0]) not in unknowns_in(*others)
            ):
                self.assign(str(single[0]), size_product(*others))
                return True
        if left in self._postponed or right in self._postponed:
            return False
        self._postponed[left] = right
        return True

    def settle_products(self) -> None:
        """Pair the factors of equal products in order, so vec(X)'*vec(Y) makes X and Y alike."""
        postponed, self._postponed = self._postponed, {}
        for left, right in postponed.items():
            ours, theirs = _uncommon_factors(self.resolve(left), self.resolve(right))
            if len(ours) == len(theirs) > 1:
                for one, other in zip(ours, theirs, strict=True):
                    self._unify(self.resolve(one), self.resolve(other))
            else:
                self._unify(size_product(*ours), size_product(*theirs))
        self._postponed = {}

    def assign(self, unknown: str, size: Size) -> None:
        self._values[unknown] = size

    def name(self, sizes: Iterable[Size], taken: Container[str]) -> None:
        """Give each placeholder that is free in `sizes` a name that is not taken."""
        letters = chain("nmpqdkrs", (f"n{index}" for index in count(1)))
        names = (name for name in letters if name not in taken)
        for size in sizes:
            for unknown in dict.fromkeys(unknowns_in(self.resolve(size))):
                self.assign(unknown, named_size(next(names)))

    def spell(self, message: str) -> str:
        """A message with each placeholder replaced by what it stands for."""
        return re.sub(r"\?\d+", lambda match: str(self.resolve(named_size(match[0]))), message)


def _uncommon_factors(left: Size, right: Size) -> tuple[list[Size], list[Size]]:
    """The factors of each size, after cancelling those that they share."""
    ours, theirs = (
        Counter[Size]([*factors, *[count] * (count != 1)])
        for count, factors in map(size_factors, (left, right))
    )
    return list((ours - theirs).elements()), list((theirs - ours).elements())
