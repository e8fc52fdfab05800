"""Bind an index: find its range from the limits and the arrays, and turn conditions into masks."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from matcalc.errors import ParseError
from matcalc.symbolic.expression import nodes
from matcalc.symbolic.expression.indices import Binder, Subscript, free_indices, pick
from matcalc.symbolic.expression.nodes import Node, substitute, walk
from matcalc.symbolic.expression.operators import describe
from matcalc.symbolic.expression.sizes import Size, is_at_most, size_names
from matcalc.symbolic.expression.text import brief
from matcalc.symbolic.functions import apply
from matcalc.symbolic.functions.arrays.triangles import triangle
from matcalc.symbolic.reading.indexing import Affine, affine
from matcalc.symbolic.reading.size_inference import Unknowns, unknowns_in

# Each comparison a ? b of integers as sign*(a − b) ≥ gap.
_INEQUALITIES = {"greater": (1, 1), "greater_equal": (1, 0), "less": (-1, 1), "less_equal": (-1, 0)}


class _Use(NamedTuple):
    """A subscript with the index in it, and the length of its axis."""

    subscript: Subscript
    length: Size
    node: Node


def bind_index(
    operation: str, name: str, body: Node, conditions: Sequence[Node], unknowns: Unknowns
) -> Node:
    """A sum, product, extreme or array over the index `name`, where all `conditions` hold.

    A condition such as i ≤ n is a limit. Without one, the index runs as far as its arrays do.
    """
    limits: dict[int, Size] = {}  # By the index's sign in the inequality: 1 lower, -1 upper.
    masks = []
    for condition in conditions:
        match _inequality(condition):
            case Affine(steps, offset) if [*steps] == [name] and steps[name] in {1, -1} - {*limits}:
                limits[steps[name]] = unknowns.resolve(-steps[name] * offset)
            case _:
                masks.append(condition)
    if masks and operation not in ("sum", "prod"):
        raise ParseError("Only a sum or a product can have a condition beside its limits.")
    parts = Node("results", (body, *masks))
    uses = sorted(_uses(parts, name), key=lambda use: (-_shift(use), str(use.subscript)))
    if not uses:  # In Σᵢ Σ_{j≥i} xⱼ, i runs as far as j does.
        for inner in (x.detail for x in walk(body) if x.op == "over" and x.args[1:]):
            limits.setdefault(-1, inner.first + inner.length - 1)
    first, last = _limits(name, limits.get(1), limits.get(-1), uses, unknowns)
    for use in uses:
        _require_within(use, first, last, unknowns)
    binder = Binder(operation, (name,), first, unknowns.resolve(last) - first + 1)
    if is_at_most(binder.length, 0):
        raise ParseError(f"{name} runs from {first} to {last}, which is no value at all.")
    parts = substitute(parts, dict(_masks_as_entries(parts, binder, unknowns)))
    if operation == "array":
        return Node("over", parts.args, (binder.length, *body.shape), False, binder)
    return Node("over", parts.args, body.shape, body.row, binder)


def _inequality(condition: Node) -> Affine | None:
    """The left side of an inequality of integers, once it is written as ... ≥ 0."""
    if condition.op not in _INEQUALITIES or (difference := _difference(condition)) is None:
        return None
    sign, gap = _INEQUALITIES[condition.op]
    return Affine({}, -gap).plus(difference, sign)


def _difference(comparison: Node) -> Affine | None:
    left, right = map(affine, comparison.args)
    return left.plus(right, -1) if left and right else None


def _shift(use: _Use) -> int:
    """The constant in a subscript: 1 for x_{i+1}."""
    return use.subscript.offset if isinstance(use.subscript.offset, int) else 0


def _uses(root: Node, name: str) -> Iterator[_Use]:
    without = {node for node, names in free_indices(root).items() if name not in names}
    for node in (node for node in walk(root, without) if node.op == "pick"):
        for subscript, length in zip(node.detail, node.args[0].shape, strict=True):
            if subscript and subscript.name == name:
                yield _Use(subscript, length, node)


def _limits(
    name: str, first: Size | None, last: Size | None, uses: list[_Use], unknowns: Unknowns
) -> tuple[Size, Size]:
    """The limits, with those that were left off as wide as the arrays allow."""
    plain = [use for use in uses if use.subscript[1:] == (_shift(use), 1)]
    if first is None:
        first = 1 - min([0, *map(_shift, plain)])
    if last is not None:
        return first, last
    if not plain:
        raise ParseError(
            f"Nothing says how far {name} runs. Give limits, as in sum_{{{name}=1}}^n."
        )
    widest = plain[0]
    for use in plain[1:]:
        fits = unknowns.equate(widest.length, use.length)
        margin = unknowns.resolve(use.length - _shift(use) - widest.length + _shift(widest))
        if not fits and (_shift(use) == _shift(widest) or margin != 0):
            raise ParseError(
                f"{name} is used with two sizes: {describe(widest.node.args[0])}, and "
                f"{describe(use.node.args[0])}."
            )
    return first, unknowns.resolve(widest.length) - _shift(widest)


def _require_within(use: _Use, first: Size, last: Size, unknowns: Unknowns) -> None:
    """Refuse a subscript that is out of range. An axis of unknown length is made just to fit."""
    name, offset, step = use.subscript
    ends = (first, last) if step > 0 else (last, first)
    low, high = (unknowns.resolve(step * end + offset) for end in ends)
    if unknowns_in(unknowns.resolve(use.length), high):
        unknowns.equate(use.length, high - min(_shift(use), 0))
    length, high = unknowns.resolve(use.length), unknowns.resolve(high)
    is_checked_in_call = isinstance(high, int) and size_names(length)  # Such as 4 ≤ n.
    if not is_at_most(1, low) or not (is_at_most(high, length) or is_checked_in_call):
        raise ParseError(
            f"{brief(use.node)} is out of range as {name} runs from {first} to {last}: "
            f"{describe(use.node.args[0])}, and positions count from 1."
        )


def _masks_as_entries(root: Node, outer: Binder, unknowns: Unknowns) -> Iterator[tuple[Node, Node]]:
    """Pair each condition of an inner sum with a mask's entry: i < j with triu(ones, 1)[i, j]."""
    (i,) = outer.names
    for node in (node for node in walk(root) if node.op == "over" and node.args[1:]):
        inner, masks = node.detail, []
        (j,) = inner.names
        for mask in node.args[1:]:
            matrix = _mask_matrix(mask, outer, inner, unknowns)
            at = [Subscript(i, 1 - outer.first), Subscript(j, 1 - inner.first)]
            masks.append(pick(matrix, at) if matrix else mask)
        yield from (pair for pair in zip(node.args[1:], masks, strict=True) if pair[0] != pair[1])


def _mask_matrix(mask: Node, outer: Binder, inner: Binder, unknowns: Unknowns) -> Node | None:
    """The matrix that is 1 at (i, j) where a condition holds, if it is diagonal or triangular."""
    (i,), (j,) = outer.names, inner.names
    found = _difference(mask) if mask.op in ("equal", "not_equal") else _inequality(mask)
    if found is None or found.steps not in ({i: 1, j: -1}, {i: -1, j: 1}):
        return None
    sign = found.steps[j]
    diagonal = outer.first - inner.first - sign * found.offset
    if mask.op not in _INEQUALITIES:
        if diagonal != 0 or not unknowns.equate(outer.length, inner.length):
            return None
        same = nodes.eye(outer.length)
        return same if mask.op == "equal" else apply("equal", same, nodes.ZERO)
    if not isinstance(diagonal, int):
        return None
    if unknowns_in(unknowns.resolve(inner.length)):  # j runs as far as i, or as its limit needs.
        unknowns.equate(inner.length, outer.length + (max(diagonal, 0) if sign < 0 else 0))
    reach, count = map(unknowns.resolve, (outer.length + diagonal, inner.length))
    if not (diagonal >= 0 if sign > 0 else is_at_most(reach, count)):
        raise ParseError(f"The limit {brief(mask)} takes {j} out of the range of its arrays.")
    return triangle(
        "triu" if sign > 0 else "tril", nodes.ones(outer.length, inner.length), diagonal
    )
