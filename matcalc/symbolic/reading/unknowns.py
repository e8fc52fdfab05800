"""Infer the sizes that were not declared, from the objections that the shape rules raise."""

import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from dataclasses import replace
from itertools import chain, count

from matcalc.errors import FormulaError, ShapeError
from matcalc.symbolic.expression.nodes import Node, Symbol, size_number
from matcalc.symbolic.expression.sizes import Size, size_product, split_size

_UNKNOWN = re.compile(r"\?\d+")


def unknowns_in(*sizes: Size) -> list[str]:
    return [unknown for size in sizes for unknown in _UNKNOWN.findall(str(size))]


class Unknowns:
    """Placeholders for sizes, spelled ?0, ?1 and so on, and what has been learnt of them."""

    def __init__(self) -> None:
        self.owners: dict[Hashable, str] = {}
        self._values: dict[Size, Size] = {}
        self._postponed: dict[Size, Size] = {}  # Equal products, whose factors are not yet paired.

    def of(self, owner: Hashable) -> Size:
        """What is known of the size that belongs to `owner`."""
        return self.resolve(self.owners.setdefault(owner, f"?{len(self.owners):06}"))

    def resolve(self, size: Size) -> Size:
        """`size` in terms of declared sizes and of placeholders that are still free."""
        while any(unknown in self._values for unknown in unknowns_in(size)):
            size = size_product(
                _UNKNOWN.sub(lambda m: str(self._values.get(m[0], m[0])), str(size))
            )
        return self._postponed.get(size, size)

    def apply(self, build: Callable[..., Node], *operands: Node) -> Node:
        """Build a node, first making equal whatever sizes its shape rule needs to be."""
        if not any(unknowns_in(*operand.shape) for operand in operands):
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

    def fits(self, attempt: Callable[[], Node]) -> bool:
        """Whether `attempt` could succeed. Nothing is learnt from it."""
        saved = dict(self._values), dict(self._postponed)
        try:
            attempt()
        except ShapeError:
            return False
        finally:
            self._values, self._postponed = saved
        return True

    def _stand_in(self, node: Node) -> Node:
        """A leaf of the same shape: an objection to a whole expression takes long to word."""
        if not node.ndim:
            return size_number(self.resolve(node.detail)) if node.op == "size" else node
        shape = tuple(map(self.resolve, node.shape))
        return Node("symbol", (), shape, node.row, Symbol("_", "matrix", shape))

    def _refreshed(self, node: Node) -> Node:
        if not node.ndim:
            return self._stand_in(node)
        shape = tuple(map(self.resolve, node.shape))
        if node.op == "transpose":  # The operators look inside a transpose.
            return replace(node, args=(replace(node.args[0], shape=shape[::-1]),), shape=shape)
        return node if shape == node.shape else replace(node, shape=shape)

    def _unify(self, left: Size, right: Size) -> bool:
        ours, theirs = _uncommon_factors(left, right)
        if 1 in (left, right):
            ours, theirs = [left], [right]
        if not ours or not theirs or not unknowns_in(*ours, *theirs):
            return False
        for single, others in ((ours, theirs), (theirs, ours)):
            if len(single) == 1 and unknowns_in(*single) == single:
                self._values[single[0]] = size_product(*others)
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

    def name(self, sizes: Iterable[Size], taken: set[str]) -> None:
        """Give each placeholder that is free in `sizes` a name that is not taken."""
        letters = chain("nmpqdkrs", (f"n{index}" for index in count(1)))
        names = (name for name in letters if name not in taken)
        for size in sizes:
            for unknown in dict.fromkeys(unknowns_in(self.resolve(size))):
                self._values[unknown] = next(names)

    def spell(self, message: str) -> str:
        """A message with each placeholder replaced by what it stands for."""
        return _UNKNOWN.sub(lambda match: str(self.resolve(match[0])), message)


def _uncommon_factors(left: Size, right: Size) -> tuple[list[Size], list[Size]]:
    ours, theirs = (
        Counter[Size]([*names, *[factor] * (factor != 1)])
        for factor, names in map(split_size, (left, right))
    )
    return list((ours - theirs).elements()), list((theirs - ours).elements())
