"""Write a product over labelled axes in matrix notation where it has one, and else by einsum."""

from collections.abc import Hashable, Sequence
from typing import TypeAlias

from matcalc.symbolic.expression.nodes import Node, ones
from matcalc.symbolic.expression.operators import (
    INDEX_LETTERS,
    column,
    einsum,
    flipped,
    matmul,
    mul,
    transpose,
)
from matcalc.symbolic.expression.sizes import Shape
from matcalc.symbolic.functions.complex_numbers import squared_modulus
from matcalc.symbolic.functions.table import FUNCTIONS, apply

Operand: TypeAlias = tuple[Node, Sequence[Hashable]]


def product(output: Sequence[Hashable], shape: Shape, *operands: Operand) -> Node:
    """The operands multiplied, summed over labels not in `output`, and repeated along new ones.

    This is `primitives.contract`, in operations that can be printed. The result is never a row.
    """
    output = list(output)
    pairs = [(column(node), list(labels)) for node, labels in operands]
    if len(set(output)) == len(output) <= 2 and all(len(labels) <= 2 for _, labels in pairs):
        simple = _of_one if len(pairs) == 1 else _of_two if len(pairs) == 2 else None
        if simple and (found := simple(output, shape, *pairs)):
            return found
    if len(pairs) == 1 and pairs[0][1] == output and len(set(output)) == len(output):
        return pairs[0][0]
    return _by_einsum(output, shape, pairs)


def moved(x: Node, source: int, destination: int) -> Node:
    """The array with one axis in another place."""
    order = [axis for axis in range(x.ndim) if axis != source]
    order.insert(destination, source)
    return product(order, tuple(x.shape[axis] for axis in order), (x, range(x.ndim)))


def broadcasting(x: Node, axes: Sequence[int], shape: Shape) -> Node:
    """`x`, which runs along `axes` of `shape`, as an operand of an entrywise operation."""
    if not axes:
        return x
    if len(shape) == 2 and list(axes) == [1]:
        return transpose(column(x))
    return product(range(len(shape)), shape, (x, axes))


def reduced_over(name: str, x: Node, axes: Sequence[int]) -> Node:
    """The table's reduction `name` over several axes."""
    if len(axes) == x.ndim:
        return apply(name, x)
    if name == "norm" and len(axes) > 1:  # A norm of norms has a NaN gradient at a zero row.
        return apply("sqrt", reduced_over("sum", squared_modulus(x), axes))
    assert FUNCTIONS[name].works_in_stages
    for axis in sorted(axes, reverse=True):
        x = apply(name, x, axis=axis)
    return x


def _of_one(output: list, shape: Shape, operand: tuple[Node, list]) -> Node | None:
    """One vector or matrix, through a diagonal, a sum, a transpose or a product with ones."""
    x, labels = operand
    if len(labels) == 2 and labels[0] == labels[1]:
        x, labels = apply("diag", x), labels[:1]
    if summed := [axis for axis, label in enumerate(labels) if label not in output]:
        x, labels = reduced_over("sum", x, summed), [i for i in labels if i in output]
    if len(labels) == len(output):
        return x if labels == output else flipped(x)
    if not labels:
        return mul(x, ones(*shape))
    if labels == output[:1]:
        return matmul(x, transpose(ones(shape[1])))
    return matmul(ones(shape[0]), transpose(x))


def _of_two(
    output: list, shape: Shape, left: tuple[Node, list], right: tuple[Node, list]
) -> Node | None:
    """Two vectors or matrices as a matrix, outer or entrywise product; None if it is neither."""
    (a, a_labels), (b, b_labels) = left, right
    shared = {*a_labels} & {*b_labels}
    labels = list(dict.fromkeys(a_labels + b_labels))
    if len({*a_labels}) < len(a_labels) or len({*b_labels}) < len(b_labels):
        return None
    if len(shared) == 1 and shared.isdisjoint(output):
        (inner,) = shared
        rest = [label for label in labels if label != inner]
        if len(a_labels) < len(b_labels) or (len(rest) == 2 and rest == output[::-1]):
            (a, a_labels), (b, b_labels) = right, left
            rest.reverse()
        a = a if len(a_labels) == 2 and a_labels[1] == inner else flipped(a)
        return _of_one(output, shape, (matmul(a, b if b_labels[0] == inner else flipped(b)), rest))
    if len(labels) > 2:
        return None
    labels = output if {*labels} == {*output} else max(a_labels, b_labels, labels, key=len)
    if len(a_labels) == len(b_labels) == 1 and not shared:
        first, second = (a, b) if a_labels == labels[:1] else (b, a)
        return _of_one(output, shape, (matmul(first, transpose(second)), labels))
    sizes = dict(zip(a_labels + b_labels, a.shape + b.shape, strict=True))
    full = tuple(sizes[label] for label in labels)
    factors = (broadcasting(x, [*map(labels.index, own)], full) for x, own in (left, right))
    return _of_one(output, shape, (mul(*factors), labels))


def _by_einsum(output: list, shape: Shape, pairs: list[tuple[Node, list]]) -> Node:
    used = {label for _, labels in pairs for label in labels}
    for axis, (label, size) in enumerate(zip(output, shape, strict=True)):
        if label in output[:axis]:  # A diagonal.
            output[axis] = copy = (label, axis)
            pairs.append((Node("eye", shape=(size, size)), [label, copy]))
        elif label not in used:
            pairs.append((ones(size), [label]))
    labels = dict.fromkeys([*output, *(label for _, own in pairs for label in own)])
    letters = dict(zip(labels, INDEX_LETTERS, strict=False))
    inputs = ",".join("".join(letters[label] for label in own) for _, own in pairs)
    result = "".join(letters[label] for label in output)
    return einsum(f"{inputs}->{result}", *(node for node, _ in pairs))
