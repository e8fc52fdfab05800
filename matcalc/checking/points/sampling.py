"""Points around an example, since zeros, ones and symmetric matrices hide mistakes."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from matcalc.checking.arguments import (
    Arguments,
    Point,
    adjoint,
    entry_sizes,
    symmetric_part,
    typical_size,
    with_leaves,
)
from matcalc.checking.kinds import Kind
from matcalc.checking.libraries import EPS
from matcalc.checking.trees import Part, unflatten

Origin = Literal["example", "near", "far", "drawn"]

LAST_PLACE = 8 * EPS  # A relative move that changes only the last digit, and so only the rounding.

_MOVE = 1 / 3  # Of an argument's size, for a point near the example.
_CLOSE_MOVE = 0.03  # The same where an iteration may diverge. Such points stay within about 10%.
_BACK_OFF = (1.0, 0.3, 0.1, 0.01, 1e-4)  # Shares of a move to try, until f is finite.
_MANY_ENTRIES = 2_000  # A variable with more entries gets fewer points.
# Scales for a product's vector, used in turn, to catch a rule that ignores, clips or squares it.
_VECTOR_SIZES = (2.6, -0.7, 0.3, -5.3)


@dataclass(frozen=True, eq=False)
class Sample:
    """A point and its origin. `branch` is the branch it was sought in, if any, such as "x > 4"."""

    point: Point
    origin: Origin
    branch: str = ""


def random_weights(shape: int | tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    """Numbers of either sign with sizes between 1/2 and 1, so that no entry is left out."""
    draws = rng.uniform(-0.5, 0.5, shape)
    return draws + np.copysign(0.5, draws)


def _weights_like(value: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Random weights of an array's shape, which are complex if it is."""
    real = random_weights(value.shape, rng)
    return real + 1j * random_weights(value.shape, rng) if np.iscomplexobj(value) else real


def symmetric_point(point: Point, leaves: frozenset[int]) -> Point:
    return with_leaves(point, {i: symmetric_part(point[i]) for i in leaves})


def drawn_vector(
    kind: Kind,
    parts: list[Part],
    arguments: Arguments,
    point: Point,
    turn: int,
    rng: np.random.Generator,
) -> list[np.ndarray]:
    """The arrays of a tangent or a cotangent. Even a single number takes both signs in turn."""
    weights = random_weights(sum(part.width for part in parts), rng)
    weights *= np.sign(weights[0]) * _VECTOR_SIZES[turn % len(_VECTOR_SIZES)]
    if kind.vector == "inputs":
        scales = arguments.scales(point)
        weights = arguments.symmetrised(weights * scales / typical_size(scales))
    return unflatten(weights, parts)


def planned_moves(arguments: Arguments, stay_close: bool) -> list[str]:
    """The style of each point to try besides the example.

    "scale" multiplies each entry by a random factor, and "close" by one very near 1. "shift" adds
    noise, and "signs" does too but lets weights turn negative. "spread" draws the variable afresh
    at twice its size, and "unit" at size 1, or at 0.1 if the example is already about 1.
    """
    if set(arguments.movable + arguments.vector) <= arguments.pinned:
        return []
    if stay_close:
        return ["close"] * 4
    if arguments.size > _MANY_ENTRIES:
        return ["scale", "shift", "spread"]
    return ["scale", "shift", "shift", "scale", "spread", "unit", "signs"]


def samples_around(
    arguments: Arguments,
    kind: Kind,
    moves: list[str],
    usable: Callable[[Point], bool],
    rng: np.random.Generator,
) -> Iterator[Sample]:
    """A generic point for each move, which shrinks until its point is `usable`."""
    vector = [arguments.example[i] for i in arguments.vector]
    parts = [Part("", array.shape, np.iscomplexobj(array)) for array in vector]

    def with_vector(point: Point, turn: int) -> Point:
        if arguments.pinned.issuperset(arguments.vector):
            return point
        arrays = drawn_vector(kind, parts, arguments, point, turn, rng)
        return with_leaves(point, dict(zip(arguments.vector, arrays, strict=True)))

    for turn, style in enumerate(moves, 1):
        targets = {i: _target(arguments, i, style, rng) for i in arguments.movable}
        points = (with_vector(point, turn) for point in _approaches(arguments, targets))
        if point := next(filter(usable, points), None):
            yield Sample(point, "near" if style in ("close", "scale", "shift") else "far")


def has_no_negative_weight(arguments: Arguments, point: Point) -> bool:
    """Whether the arguments that are nonnegative in the example, bar the variable, still are."""
    others = (i for i in arguments.movable if i not in arguments.variable)
    return not any(_is_weight(arguments.example[i]) and (point[i] < 0).any() for i in others)


def _is_weight(value: np.ndarray) -> bool:
    """Whether an example value looks like weights, a width or a penalty: it is nonnegative."""
    identity = value.ndim == 2 and np.array_equal(value, np.eye(*value.shape))
    return bool(np.isrealobj(value) and value.any() and (value >= 0).all() and not identity)


def with_example_signs(arguments: Arguments, i: int, value: np.ndarray) -> np.ndarray:
    has_signs = i not in arguments.symmetric and not np.iscomplexobj(value)
    return np.copysign(value, arguments.example[i]) if has_signs else value


def _approaches(arguments: Arguments, targets: dict[int, np.ndarray]) -> Iterator[Point]:
    """The target, then that with the example's signs, then points ever closer to the example."""
    example = arguments.example
    yield with_leaves(example, targets)
    signed = {i: with_example_signs(arguments, i, target) for i, target in targets.items()}
    only_variable = {i: signed[i] for i in arguments.variable if i in signed}
    for moved in (signed, only_variable):
        for share in _BACK_OFF if moved else ():
            between = {i: (1 - share) * example[i] + share * moved[i] for i in moved}
            yield with_leaves(example, moved if share == 1 else between)


def _target(arguments: Arguments, i: int, style: str, rng: np.random.Generator) -> np.ndarray:
    value, is_variable = arguments.example[i], i in arguments.variable
    move = _CLOSE_MOVE if style == "close" else _MOVE
    if i in arguments.symmetric:
        return _symmetric_target(value, move, rng)
    size = typical_size(value)
    draw = _normal_like(value, rng)
    if style in ("shift", "signs"):
        target = value + move * size * draw
    elif style in ("close", "scale") or not is_variable:
        target = value + move * size * draw * (value == 0)
        target = target * np.exp(move * draw)
    elif style == "spread":
        target = 2 * size * draw
    else:
        target = draw * (0.1 if 0.3 < size < 3 else 1.0)
    # Negative weights are rarely meant, so only "signs" tries them, and never for a scalar.
    is_parameter = not is_variable or (not value.ndim and len(arguments.continuous) > 1)
    is_parameter &= style != "signs" or not value.ndim
    if is_parameter and _is_weight(value):
        target = np.abs(target)
    if i in arguments.triangular:
        target = np.triu(target) if np.triu(value, 1).any() else np.tril(target)
    return np.where(np.isfinite(value), target, value)


def _normal_like(value: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    real = rng.standard_normal(value.shape)
    return real + 1j * rng.standard_normal(value.shape) if np.iscomplexobj(value) else real


def _symmetric_target(value: np.ndarray, move: float, rng: np.random.Generator) -> np.ndarray:
    """M S M' for M near the identity, which keeps the signs of the eigenvalues."""
    order = value.shape[-1]
    draw = _normal_like(value, rng)
    mixing = np.eye(order) + move * draw / np.sqrt(order)
    return symmetric_part(mixing @ value @ adjoint(mixing) if value.any() else move * draw)


def nudges(
    arguments: Arguments, point: Point, size: float, rng: np.random.Generator
) -> tuple[Point, Point]:
    """Two points on either side of `point`, at a relative distance of `size`."""
    changes = {
        i: size
        * (entry_sizes(point[i]) if i in arguments.variable else np.nan_to_num(point[i], posinf=0))
        * _weights_like(point[i], rng)
        for i in sorted({*arguments.movable, *arguments.variable})
    }
    ahead, behind = (
        with_leaves(point, {i: point[i] + sign * change for i, change in changes.items()})
        for sign in (1, -1)
    )
    return symmetric_point(ahead, arguments.symmetric), symmetric_point(behind, arguments.symmetric)
