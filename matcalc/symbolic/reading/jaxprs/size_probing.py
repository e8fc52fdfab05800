"""Find the symbolic sizes of a function from its readings at several fixed ones.

A jaxpr has only numbers: two axes may be equal by chance, and 6.0 may be n or just 6. So the
function is read again with other lengths, to see which axes go together and what changes.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import combinations, count, islice
from typing import TypeAlias

from matcalc.symbolic.expression.nodes import Node
from matcalc.symbolic.reading.jaxprs.size_fitting import Irregular, SizeFitter

Axis: TypeAlias = tuple[int, int]  # An input, and one of its axes.
Read: TypeAlias = Callable[[Mapping[Axis, int]], Node | None]
"""The reading with some axes at other lengths; None if the function does not take those."""

_MOST_TRIALS = 64  # Subsets tried among the axes of one length. The rest then share one size.
_CLEARANCE = 3  # Trial lengths are this much longer, to be clear of special cases such as 1 and 2.


def free_axes(shapes: Sequence[Sequence[int]], read: Read) -> list[list[Axis]]:
    """The smallest sets of axes that can change length together, longest axes first."""
    groups: dict[int, list[Axis]] = defaultdict(list)
    for place, shape in enumerate(shapes):
        for axis, length in enumerate(shape):
            groups[length].append((place, axis))
    found = []
    for length in sorted(groups.keys() - {1}, reverse=True):
        left = groups[length]
        other = next(n for n in count(length + _CLEARANCE) if n not in groups)
        for trial in islice(_subsets(left), _MOST_TRIALS):
            is_proper_subset = {*trial} <= {*left} and len(trial) < len(left)
            if is_proper_subset and read(dict.fromkeys(trial, other)):
                found.append(list(trial))
                left = [axis for axis in left if axis not in trial]
        if read(dict.fromkeys(left, other)):
            found.append(left)
    return found


def _subsets(axes: Sequence[Axis]) -> Iterator[tuple[Axis, ...]]:
    for members in range(1, len(axes)):
        yield from combinations(axes, members)


def _probes(lengths: Sequence[int], taken: set[int]) -> list[list[int]]:
    """Three trial lengths for each of a descending list.

    Larger sizes stay larger, since jnp.einsum picks its order of contraction from the lengths.
    """
    found: list[list[int]] = []
    for rank, length in enumerate(reversed(lengths)):
        start = max(length + _CLEARANCE, found[0][-1] + 1 if found else 0)
        # The last trial moves each size by another amount, so that it tests the fit.
        free = list(islice((n for n in count(start) if n not in taken), 4 + rank))
        found.insert(0, [free[0], free[1], free[-1]])
    return found


def generalised(
    classes: Mapping[str, Sequence[Axis]], shapes: Sequence[Sequence[int]], read: Read, eps: float
) -> Node | None:
    """The reading with a name for each class of axes; None if no one formula fits all sizes."""
    taken = {length for shape in shapes for length in shape}
    probes = _probes([shapes[place][axis] for (place, axis), *_ in classes.values()], taken)
    base, moved, last = map(list, zip(*probes, strict=True))
    points = [base, *([*base[:k], n, *base[k + 1 :]] for k, n in enumerate(moved)), last]
    readings = []
    for point in points:
        lengths = zip(classes.values(), point, strict=True)
        if (reading := read({axis: n for axes, n in lengths for axis in axes})) is None:
            return None
        readings.append(reading)
    try:
        return SizeFitter(list(classes), points, eps).merged(tuple(readings))
    except Irregular:
        return None
