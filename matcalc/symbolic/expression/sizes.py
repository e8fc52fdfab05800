"""The length of an axis: an integer, a name, or a product such as "m*n" from `vec` or `kron`."""

import math
from collections.abc import Mapping
from typing import TypeAlias

Size: TypeAlias = int | str
Shape: TypeAlias = tuple[Size, ...]


def split_size(size: Size) -> tuple[int, list[str]]:
    """Return the integer factor and the named factors of a size."""
    parts = [part.strip() for part in str(size).split("*")]
    count = math.prod(int(part) for part in parts if part.isdecimal())
    return count, [part for part in parts if not part.isdecimal()]


def size_product(*sizes: Size) -> Size:
    """Multiply sizes, giving equal products the same spelling."""
    count, names = split_size("*".join(map(str, (1, *sizes))))
    if not names:
        return count
    return "*".join(([str(count)] if count != 1 else []) + sorted(names))


def size_value(size: Size, values: Mapping[str, int]) -> int:
    """The length that `size` stands for, given the values of the names."""
    if isinstance(size, int):
        return size
    count, names = split_size(size)
    return count * math.prod(values[name] for name in names)
