"""Arithmetic on expression graphs. Each operator refuses operands that do not fit."""

import math
import sys
from collections.abc import Callable
from fractions import Fraction
from numbers import Integral
from string import ascii_letters
from typing import NoReturn

from matcalc.errors import FormulaError, ShapeError
from matcalc.symbolic.expression.nodes import Node, number, ones
from matcalc.symbolic.expression.sizes import Shape, Size
from matcalc.symbolic.expression.text import brief

MAX_MATRIX_POWER = 100
INDEX_LETTERS = "ijklpqrs" + "".join(letter for letter in ascii_letters if letter not in "ijklpqrs")

_DECIMAL_RANGE = (math.log10(math.ulp(0.0)), math.log10(sys.float_info.max))


def describe(node: Node) -> str:
    """A clause such as "A is m×n" or "x has m entries"."""
    if not node.ndim:
        return f"{brief(node)} is a scalar"
    if node.ndim == 1:
        return f"{brief(node)} {'is a row of' if node.row else 'has'} {node.shape[0]} entries"
    return f"{brief(node)} is {'×'.join(map(str, node.shape))}"


def first_difference(left: Shape, right: Shape) -> tuple[Size, Size] | None:
    return next(((a, b) for a, b in zip(left, right, strict=True) if a != b), None)


def require_square(what: str, node: Node) -> None:
    if node.ndim != 2 or node.shape[0] != node.shape[1]:
        sizes = (node.shape[0], node.shape[1]) if node.ndim == 2 else None
        raise ShapeError(f"{what} needs a square matrix, but {describe(node)}.", sizes)


def neg(x: Node) -> Node:
    return x.args[0] if x.op == "neg" else Node("neg", (x,), x.shape, x.row)


def transpose(x: Node) -> Node:
    if x.ndim > 2:
        raise ShapeError(f"Only vectors and matrices have a transpose, but {describe(x)}.")
    return Node("transpose", (x,), x.shape[::-1], x.ndim == 1 and not x.row) if x.ndim else x


def flipped(x: Node) -> Node:
    """The transpose, undoing one that is already there."""
    return x.args[0] if x.op == "transpose" else transpose(x)


def column(x: Node) -> Node:
    """A row vector as a column; anything else as it is."""
    return flipped(x) if x.row else x


def add(left: Node, right: Node) -> Node:
    return _elementwise("add", "add", left, right)


def sub(left: Node, right: Node) -> Node:
    return _elementwise("sub", "subtract", left, right)


def mul(left: Node, right: Node) -> Node:
    """The elementwise product."""
    return _elementwise("mul", "multiply elementwise", left, right)


def div(left: Node, right: Node) -> Node:
    """The elementwise quotient."""
    if right.value == 0:
        raise FormulaError(f"{brief(left)} is divided by zero.")
    return _elementwise("div", "divide elementwise", left, right)


def power(base: Node, exponent: Node) -> Node:
    """The elementwise power."""
    if base.value is not None and exponent.value is not None:
        shown = brief(Node("pow", (base, exponent)))
        if base.value == 0 and exponent.value < 0:
            raise FormulaError(f"{shown} divides by zero.")
        if base.value < 0 and exponent.value.denominator != 1:
            raise FormulaError(f"{shown} is a fractional power of a negative number: not real.")
        if base.value:
            magnitude = decimal_exponent(base.value) * float(exponent.value)
            _require_range(magnitude, base, exponent, "pow")
    return _elementwise("pow", "take the elementwise power of", base, exponent)


def decimal_exponent(value: Fraction) -> float:
    """log₁₀ |value|, also beyond the range of a float."""
    return math.log10(abs(value.numerator)) - math.log10(value.denominator)


def _require_range(magnitude: float, left: Node, right: Node, op: str) -> None:
    """Refuse a constant of about 10^magnitude if float64 cannot hold it."""
    if not _DECIMAL_RANGE[0] <= magnitude <= _DECIMAL_RANGE[1]:
        shown = brief(Node(op, (left, right)))
        raise FormulaError(f"{shown} is outside the range of float64, about 1e-323 to 1e308.")


def has_one_entry(x: Node) -> bool:
    """Whether x is an array whose sizes are all 1. It acts as a scalar where only one fits."""
    return set(x.shape) == {1}


def as_scalar(x: Node) -> Node:
    """The entry of a 1×1 array; anything else as it is."""
    return Node("sum", (x,)) if has_one_entry(x) else x


def _elementwise(op: str, verb: str, left: Node, right: Node) -> Node:
    (left, right), widest = broadcast(verb, left, right)
    result = Node(op, (left, right), widest.shape, widest.row)
    if result.value:
        _require_range(decimal_exponent(result.value), left, right, op)
    return result


def broadcast(verb: str, *operands: Node) -> tuple[tuple[Node, ...], Node]:
    """The operands of an entrywise operation, and the one whose shape the result has."""
    widest = max(operands, key=lambda node: (bool(node.ndim), not has_one_entry(node), node.ndim))
    fitted = []
    for operand in operands:
        if not _broadcasts(operand, widest):
            if not has_one_entry(operand):
                _refuse_pair(verb, *sorted((operand, widest), key=operands.index))
            operand = as_scalar(operand)
        fitted.append(operand)
    return tuple(fitted), widest


def _facing_sizes(small: Node, large: Node) -> tuple[Shape, Shape] | None:
    """The shapes that must match for `small` to broadcast over `large`; None if it never can."""
    row_over_matrix = small.row and large.ndim == 2
    if not small.ndim or row_over_matrix or (small.ndim, small.row) == (large.ndim, large.row):
        return small.shape, large.shape[large.ndim - small.ndim :]
    return None


def _broadcasts(small: Node, large: Node) -> bool:
    sizes = _facing_sizes(small, large)
    return sizes is not None and sizes[0] == sizes[1]


def _refuse_pair(verb: str, left: Node, right: Node) -> NoReturn:
    small, large = sorted((left, right), key=lambda node: node.ndim)
    facing = _facing_sizes(small, large)
    sizes = first_difference(*facing) if facing else None
    hint = ""
    if small.ndim == 1 and large.ndim == 2 and not small.row:
        hint = (
            f" Only a row broadcasts: use {brief(transpose(small))} for every row, or"
            f" outer({brief(small)}, ones({large.shape[1]})) for every column."
        )
    elif small.ndim == large.ndim <= 2 and small.shape == large.shape[::-1]:
        hint = " One of them needs a transpose."
    raise ShapeError(f"Cannot {verb} these: {describe(left)} and {describe(right)}.{hint}", sizes)


def _inner_sizes(left: Node, right: Node) -> tuple[Size, Size] | None:
    """The two sizes that a matrix product sums over; None if the operands have no such axes."""
    if (left.ndim == 2 or left.row) and right.ndim in (1, 2) and not right.row:
        return left.shape[-1], right.shape[0]
    return None


def _fits(left: Node, right: Node) -> bool:
    sizes = _inner_sizes(left, right)
    return sizes is not None and sizes[0] == sizes[1]


def matmul(left: Node, right: Node) -> Node:
    """The matrix product. A scalar operand scales the other."""
    if not left.ndim or not right.ndim:
        return mul(left, right)
    if left.ndim == 1 and not left.row and right.row:
        return Node("matmul", (left, right), left.shape + right.shape)
    if not _fits(left, right):
        if has_one_entry(left) or has_one_entry(right):
            return mul(as_scalar(left), as_scalar(right))
        _refuse_product(left, right)
    shape = left.shape[:-1] + right.shape[1:]
    return Node("matmul", (left, right), shape, left.row and right.ndim == 2)


def _refuse_product(left: Node, right: Node) -> NoReturn:
    message = f"Cannot multiply: {describe(left)} and {describe(right)}."
    if max(left.ndim, right.ndim) <= 2:
        options = [(flipped(left), right), (left, flipped(right)), (right, left)]
        fitting = [brief(matmul(*pair)) for pair in options if _fits(*pair)]
        if fitting:
            message += f" {fitting[0]} would fit; is a transpose missing or the order reversed?"
    if (left.shape, left.row) == (right.shape, right.row):
        message += " The elementwise product is .* in text and * in Python."
    raise ShapeError(message, _inner_sizes(left, right))


def dot(left: Node, right: Node) -> Node:
    """Python's `@`: the matrix product, except that a vector on the left acts as a 1-D array."""
    if not left.ndim or not right.ndim:
        scalar = right if left.ndim else left
        raise ShapeError(f"@ needs vectors or matrices, but {describe(scalar)}. Scale with *.")
    if left.ndim == 1 and not left.row and not right.row:
        return transpose(matmul(flipped(left), right))
    return matmul(left, right)


def matrix_power(base: Node, exponent: int) -> Node:
    """A square matrix multiplied by itself, or for a negative exponent its inverse."""
    require_square("A matrix power", base)
    if not isinstance(exponent, Integral):
        raise FormulaError(f"A matrix power needs an integer exponent, not {exponent!r}.")
    if abs(exponent) > MAX_MATRIX_POWER:
        raise FormulaError(f"Matrix powers go up to {MAX_MATRIX_POWER}; found {exponent}.")
    if exponent < 0:
        base, exponent = Node("inv", (base,), base.shape), -exponent
    return base if exponent == 1 else Node("matpow", (base, number(int(exponent))), base.shape)


def einsum(subscripts: str, *operands: Node) -> Node:
    """A product in index notation, such as "ik,jl->ijkl", for what has no matrix form."""
    inputs, arrow, output = subscripts.replace(" ", "").partition("->")
    groups = inputs.split(",")
    letters = "".join(groups)
    well_formed = arrow and letters.isascii() and letters.isalpha() and len(groups) == len(operands)
    if not well_formed or len(set(output)) < len(output) or not set(output) <= set(letters):
        raise FormulaError(
            f"einsum needs letters for each of its {len(operands)} operands, then -> and distinct "
            f"letters among them, as in 'ik,kj->ij'; found {subscripts!r}."
        )
    sizes: dict[str, Size] = {}
    for labels, operand in zip(groups, operands, strict=True):
        if len(labels) != operand.ndim:
            raise ShapeError(f"einsum has the indices {labels!r}, but {describe(operand)}.")
        for label, size in zip(labels, operand.shape, strict=True):
            if sizes.setdefault(label, size) != size:
                message = f"einsum's index {label} runs over both {sizes[label]} and {size}."
                raise ShapeError(message, (sizes[label], size))
    shape = tuple(sizes[label] for label in output)
    return Node("einsum", operands, shape, detail=f"{inputs}->{output}")


def filled(part: Node, whole: Node) -> Node:
    """A scalar or row, repeated to the shape of the array that it broadcasts over."""
    if (part.shape, part.row) == (whole.shape, whole.row):
        return part
    return mul(part, transpose(ones(*whole.shape)) if whole.row else ones(*whole.shape))


def spread(reduced: Node, shape: Shape, axis: int | None) -> Node:
    """Make the result of a reduction along `axis` broadcast against the original `shape`."""
    if axis is None:
        return reduced
    if len(shape) == 2:
        return matmul(reduced, transpose(ones(shape[1]))) if axis else transpose(reduced)
    letters = INDEX_LETTERS[: len(shape)]
    kept = letters.replace(letters[axis], "")
    return einsum(f"{kept},{letters[axis]}->{letters}", reduced, ones(shape[axis]))


def chain(operator: Callable[[Node, Node], Node], first: Node, *rest: Node) -> Node:
    """Apply a binary operator from left to right."""
    for operand in rest:
        first = operator(first, operand)
    return first
