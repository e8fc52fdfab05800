"""Draw sizes and values for a formula's symbols, within its domain and away from special cases."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import count, islice
from typing import Any

import jax.numpy as jnp
import numpy as np

from matcalc.checking.arguments import Point
from matcalc.symbolic.expression.nodes import Symbol
from matcalc.symbolic.expression.sizes import size_value

_LENGTHS = (5, 7, 6, 9, 8)  # No small ones, so that a factor of n cannot pass for a 2, 3 or 4.
_SMALL_LENGTHS = (3, 2, 4)
_ATTEMPTS = 600
_PLAIN_ATTEMPTS = 12  # Failed standard normal draws, after which other styles are tried.
_WAVES = 8  # The sines that make up a drawn function.
_MEAN = 0.7  # Of a drawn function. It is about equal to the function's standard deviation.


def size_choices(names: Sequence[str], rng: np.random.Generator) -> Iterator[dict[str, int]]:
    """Values for named sizes: unequal ones rising, falling and shuffled, and lastly all equal."""

    def lengths(start: tuple[int, ...]) -> list[int]:
        return sorted(islice((*start, *islice(count(max(start) + 1), len(names))), len(names)))

    rising, falling = lengths(_LENGTHS), [1]
    # Each size is odd in one order and even in the other, since det(−A) = (−1)ⁿ det(A).
    for length in reversed(rising):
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
    """Random `usable` points. If normal draws keep failing, other signs and scales are tried."""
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


# Maps of a standard normal draw into common domains: positive, (0, 1), small, large, negative, and
# near a multiple of the identity.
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


def _value(symbol: Symbol, sizes: Mapping[str, int], style: int, rng: np.random.Generator) -> Any:
    shape, *takes = (tuple(size_value(size, sizes) for size in own) for own in symbol.shapes)
    if takes:
        return _smooth_function(symbol.name, shape, tuple(takes))
    value = np.asarray(_STYLES[style](rng.standard_normal(shape)))
    if symbol.is_complex:
        value = np.asarray(value + 1j * np.abs(value).mean() * rng.standard_normal(shape))
    if symbol.kind == "spd" or (symbol.kind == "hermitian" and style):
        value = value @ value.conj().T / len(value)
        value += np.eye(len(value)) * value.trace() / len(value) / 2
    return (value + value.conj().T) / 2 if symbol.self_adjoint else value


@lru_cache(maxsize=64)
def _smooth_function(
    name: str, shape: tuple[int, ...], takes: tuple[tuple[int, ...], ...]
) -> Callable:
    """A generic value for a function symbol: a mostly positive sum of sines.

    No derivative of it vanishes. It is seeded by its name, so that every point gets the same one.
    """
    rng = np.random.default_rng(list(name.encode()))
    inputs = sum(map(math.prod, takes))
    frequencies = rng.standard_normal((_WAVES, inputs)) / math.sqrt(inputs)
    phases = rng.uniform(0, 2 * np.pi, _WAVES)
    amplitudes = rng.standard_normal((*shape, _WAVES)) / math.sqrt(_WAVES)

    def function(*arguments: Any) -> Any:
        flat = jnp.concatenate([jnp.ravel(argument) for argument in arguments])
        return _MEAN + amplitudes @ jnp.sin(frequencies @ flat + phases)

    return function
