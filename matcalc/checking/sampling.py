"""Points around an example, since zeros, ones and symmetric matrices hide mistakes."""

from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple

import numpy as np

from matcalc.checking.arguments import (
    Arguments,
    Point,
    entry_sizes,
    typical_size,
    with_leaves,
)
from matcalc.checking.constraints import symmetric_point
from matcalc.checking.measurement import random_weights

Origin = Literal["example", "near", "far", "drawn"]

_MOVE = 1 / 3  # Of an argument's size, for a point near the example.
_BACK_OFF = (1.0, 0.3, 0.1, 0.01, 1e-4)
_MANY_ENTRIES = 2_000


class Sample(NamedTuple):
    """A point, and how it came about."""

    point: Point
    origin: Origin


def samples_around(
    arguments: Arguments,
    usable: Callable[[Point], bool],
    rng: np.random.Generator,
    wary: bool = False,
) -> Iterator[Sample]:
    """The example, then generic points. A move shrinks until its point is `usable`.

    A `wary` search stays near the example and keeps its signs.
    """
    example = arguments.example
    yield Sample(example, "example")
    styles = ["scale", "shift", "spread"]
    if arguments.size <= _MANY_ENTRIES:
        styles = ["scale", "shift", "shift", "scale", "spread", "unit", "signs"]
    for style in ["scale"] * 4 if wary else styles if arguments.movable else ():
        targets = {i: _target(arguments, i, style, rng) for i in arguments.movable}
        if point := next(filter(usable, _approaches(arguments, targets)), None):
            yield Sample(point, "near" if style in ("scale", "shift") else "far")


def _approaches(arguments: Arguments, targets: dict[int, np.ndarray]) -> Iterator[Point]:
    """The target, then the target with the example's signs, then points ever closer to home."""
    example = arguments.example
    yield with_leaves(example, targets)
    signed = {
        i: target if i in arguments.symmetric else np.copysign(target, example[i])
        for i, target in targets.items()
    }
    only_variable = {i: signed[i] for i in arguments.variable if i in signed}
    for moved in (signed, only_variable):
        for share in _BACK_OFF if moved else ():
            between = {i: (1 - share) * example[i] + share * moved[i] for i in moved}
            yield with_leaves(example, moved if share == 1 else between)


def _target(arguments: Arguments, i: int, style: str, rng: np.random.Generator) -> np.ndarray:
    value, is_variable = arguments.example[i], i in arguments.variable
    if i in arguments.symmetric:
        return _symmetric_target(value, rng)
    size, draw = typical_size(value), rng.standard_normal(value.shape)
    if style in ("shift", "signs"):
        target = value + _MOVE * size * draw
    elif style == "scale" or not is_variable:
        target = value + _MOVE * size * draw * (value == 0)
        target = target * np.exp(_MOVE * draw)
    elif style == "spread":
        target = 2 * size * draw
    else:
        target = draw * (0.1 if 0.3 < size < 3 else 1.0)
    # Weights, widths and penalties mean little with the other sign, so just one point tries it.
    is_parameter = not is_variable or (not value.ndim and len(arguments.real) > 1)
    is_parameter &= style != "signs" or not value.ndim
    if is_parameter and i not in arguments.direction and value.any() and (value >= 0).all():
        identity = value.ndim == 2 and np.array_equal(value, np.eye(*value.shape))
        target = target if identity else np.abs(target)
    if i in arguments.triangular:
        target = np.triu(target) if np.triu(value, 1).any() else np.tril(target)
    return np.where(np.isfinite(value), target, value)


def _symmetric_target(value: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """M S M' for M near the identity, which keeps the signs of the eigenvalues."""
    order = value.shape[-1]
    draw = rng.standard_normal(value.shape)
    mixing = np.eye(order) + _MOVE * draw / np.sqrt(order)
    target = mixing @ value @ mixing.mT if value.any() else _MOVE * draw
    return (target + target.mT) / 2


def nudges(
    arguments: Arguments, point: Point, size: float, rng: np.random.Generator
) -> tuple[Point, Point]:
    """Two points on either side of `point`, at a relative distance of `size`."""
    changes = {
        i: size
        * (entry_sizes(point[i]) if i in arguments.variable else np.nan_to_num(point[i], posinf=0))
        * random_weights(point[i].shape, rng)
        for i in sorted({*arguments.movable, *arguments.variable})
    }
    ahead, behind = (
        with_leaves(point, {i: point[i] + sign * change for i, change in changes.items()})
        for sign in (1, -1)
    )
    return symmetric_point(ahead, arguments.symmetric), symmetric_point(behind, arguments.symmetric)
