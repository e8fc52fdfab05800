"""Draw sizes and values for a formula's symbols, within its domain and away from special cases."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import count, islice

import numpy as np

from matcalc.checking.arguments import Point
from matcalc.symbolic.expression.nodes import Symbol
from matcalc.symbolic.expression.sizes import size_value

_LENGTHS = (5, 7, 6, 9, 8)  # No small ones, so that a factor of n cannot pass for a 2, 3 or 4.
_SMALL_LENGTHS = (3, 2, 4)
_ATTEMPTS = 600
_PLAIN_ATTEMPTS = 12


def size_choices(names: Sequence[str], rng: np.random.Generator) -> Iterator[dict[str, int]]:
    """Unequal sizes in rising order, in falling order and shuffled, and at last all equal."""

    def lengths(start: tuple[int, ...]) -> list[int]:
        return sorted(islice((*start, *islice(count(max(start) + 1), len(names))), len(names)))

    rising, falling = lengths(_LENGTHS), [1]
    for length in reversed(rising):  # Each size is odd in one and even in the other, for det(−A).
        falling.insert(0, falling[0] + 1 + (falling[0] + length) % 2)
    orders = [rising, falling[:-1]]
    if len(names) > 2:
        orders += [rng.permutation(lengths(_SMALL_LENGTHS)).tolist() for _ in range(4)]
    orders.append([4] * len(names))
    for order in dict.fromkeys(map(tuple, orders)):
        yield dict(zip(names, order, strict=True))


def plain_values(
    symbols: Sequence[Symbol], sizes: Mapping[str, int], rng: np.random.Generator
) -> Point:
    return tuple(_value(symbol, sizes, 0, rng) for symbol in symbols)


def drawn_points(
    symbols: Sequence[Symbol],
    sizes: Mapping[str, int],
    usable: Callable[[Point], bool],
    rng: np.random.Generator,
) -> Iterator[Point]:
    """Usable points. If normal draws fail, each symbol tries signs and scales until some fit."""
    styles, failures = [0] * len(symbols), 0
    for _ in range(_ATTEMPTS):
        point = tuple(
            _value(s, sizes, style, rng) for s, style in zip(symbols, styles, strict=True)
        )
        if usable(point):
            failures = min(failures, _PLAIN_ATTEMPTS) if any(styles) else 0
            yield point
        elif (failures := failures + 1) > _PLAIN_ATTEMPTS:
            # Often one style suits all symbols, so those come first.
            shared = failures - _PLAIN_ATTEMPTS
            mixed = rng.integers(0, len(_STYLES), len(symbols)).tolist()
            styles = [shared] * len(symbols) if shared < len(_STYLES) else mixed


_STYLES: tuple[Callable[[np.ndarray], np.ndarray], ...] = (
    lambda z: z,
    lambda z: np.exp(z / 2),
    lambda z: 1 / (1 + np.exp(-z)),
    lambda z: z / 10,
    lambda z: np.exp(z / 2) / 30,
    lambda z: 10 * np.exp(z / 3),
    lambda z: -np.exp(z / 2),
    lambda z: 300 * np.exp(z / 3),
    lambda z: np.exp(z / 2) / 1000,
    lambda z: z / 3 + (3 * np.eye(len(z)) if z.ndim == 2 and z.shape == z.shape[::-1] else 0),
)


def _value(
    symbol: Symbol, sizes: Mapping[str, int], style: int, rng: np.random.Generator
) -> np.ndarray:
    shape = tuple(size_value(size, sizes) for size in symbol.shape)
    value = np.asarray(_STYLES[style](rng.standard_normal(shape)))
    if symbol.kind == "spd":
        value = value @ value.T / len(value)
        value += np.eye(len(value)) * value.trace() / len(value) / 2
    return (value + value.T) / 2 if symbol.symmetric else value
