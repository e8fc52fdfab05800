"""Put a constant factor, and a set of wrong entries, into words."""

import math
from collections.abc import Iterator, Mapping
from fractions import Fraction

import numpy as np

_MOST_LISTED = 6
_MOSTLY = 0.8  # The share of wrong entries from which whole rows or columns are named.
# A likelier origin of a factor wins if its misfit is within this multiple of the best, plus a tie.
_PREFERENCE, _TIE = 4, 1e-9


def factor_sentence(factor: float, error: float, sizes: Mapping[str, int], noun: str) -> str:
    """The value of a factor that is known to a relative `error`, and where it may come from.

    `sizes` are the lengths in the problem, by a description such as "the number of rows of X".
    """
    if abs(factor + 1) <= error:
        return f"The claim is minus the {noun}."
    sign = "-" if factor < 0 else ""
    matches = [
        (abs(abs(factor) / value - 1), spelling, origin)
        for value, spelling, origin in _origins(sizes)
    ]
    closest = min(gap for gap, _, _ in matches)
    for gap, spelling, origin in matches:
        if gap <= min(error, _PREFERENCE * closest + _TIE):
            flipped = " The sign is wrong too." * (factor < 0)
            shown = _factor_text(factor)
            value = shown if shown == sign + spelling else f"{sign}{spelling} = {shown}"
            return f"The claim is {value} times the {noun}. {origin}{flipped}"
    return f"The claim is {_factor_text(factor)} times the {noun}. Look for a stray constant."


def _factor_text(factor: float) -> str:
    """A factor to six digits, or to as many as tell it from 1 and from −1."""
    gap = abs(abs(factor) - 1)
    return f"{factor:.{max(6, 2 - math.floor(math.log10(gap))) if gap else 6}g}"


def rough_text(size: float) -> str:
    """A small number to one digit, such as 4e-4."""
    return f"{size:.0e}".replace("e-0", "e-").replace("e+0", "e")


def _origins(sizes: Mapping[str, int]) -> Iterator[tuple[float, str, str]]:
    yield 0.5, "1/2", "A factor of 2 is missing, as from differentiating a square."
    yield 2, "2", "There is a factor of 2 too many: does f have a 1/2 in front?"
    named = [_named_size(*item) for item in sizes.items() if item[1] > 1]
    for size, n, where in named:  # The likeliest mistakes come first, for every size.
        yield size, n, f"A 1/{n} is missing: f takes a mean where the claim sums{where}."
        yield 1 / size, f"1/{n}", f"The claim takes a mean where f sums{where}."
    for size, n, where in named:
        yield size / (size - 1), f"{n}/({n} - 1)", f"It divides by {n} - 1 and not by {n}{where}."
        yield (size - 1) / size, f"({n} - 1)/{n}", f"It divides by {n} and not by {n} - 1{where}."
        yield size / 2, f"{n}/2", f"A 2 and a 1/{n} are both missing{where}."
        yield 2 / size, f"2/{n}", f"A 2 and a 1/{n} are both too many{where}."
        yield 2 * size, f"2{n}", f"A 1/(2{n}) is missing{where}."
        yield 0.5 / size, f"1/(2{n})", f"There is a 1/(2{n}) too many{where}."
    for ratio in (Fraction(p, q) for p in range(1, 5) for q in range(1, 5) if p != q):
        yield float(ratio), str(ratio), "Check the constants, and the exponent in each power rule."
    for value, spelling in ((np.log(2), "log(2)"), (np.log(10), "log(10)")):
        yield value, spelling, "Check the base of the logarithm."
        yield 1 / value, f"1/{spelling}", "Check the base of the logarithm."


def _named_size(description: str, size: int) -> tuple[int, str, str]:
    """A size, its letter, and a bracket that says what the letter stands for."""
    n, meaning = (description, "") if description.isidentifier() else ("n", f", {description}")
    return size, n, f" ({n} = {size}{meaning})"


def entries_sentence(mask: np.ndarray, name: str, is_sample: bool) -> str:
    """Which entries are wrong: by position, or as rows, columns, a diagonal or a boundary."""
    positions = np.argwhere(mask)
    of = f" for {name}" if name else ""
    listed = _listed(positions[:, 0] if mask.ndim == 1 else positions)
    if is_sample:
        return f"Some entries{of} are wrong, among them {listed}; most are right."
    if mask.all():
        return f"Every entry{of} is wrong."
    verb = "is" if len(positions) == 1 else "are"
    count = f"{len(positions)} of {mask.size} entries{of} {verb} wrong"
    return f"{count}: {_region(mask) or listed}."


def _region(mask: np.ndarray) -> str:
    if mask.ndim == 1:
        wrong, last = np.flatnonzero(mask).tolist(), len(mask) - 1
        if set(wrong) <= {0, last}:
            ends = " and ".join("the first (0)" if k == 0 else f"the last ({k})" for k in wrong)
            return f"{ends}, so check the boundary"
        is_run = len(wrong) > 2 and wrong[-1] - wrong[0] == len(wrong) - 1
        return f"{wrong[0]} to {wrong[-1]}" if is_run else ""
    if mask.ndim != 2 or mask.sum() < 2:
        return ""
    for word, lines in (("row", mask), ("column", mask.T)):
        touched = np.flatnonzero(lines.any(axis=1))
        if lines.shape[1] > 1 and len(touched) < len(lines) and lines[touched].mean() > _MOSTLY:
            return f"{word}{'s' * (len(touched) > 1)} {_listed(touched)}"
    if mask.shape[0] == mask.shape[1] and mask.trace() == mask.sum():
        return "those on the diagonal"
    if np.array_equal(mask, ~np.eye(len(mask), dtype=bool)):
        return "those off the diagonal"
    if min(mask.shape) > 2 and mask.sum() > _MOST_LISTED and not mask[1:-1, 1:-1].any():
        return "those on the boundary, so check how the edges are treated"
    return ""


def _listed(positions: np.ndarray) -> str:
    listed = ", ".join(map(str, positions[:_MOST_LISTED].tolist()))
    more = len(positions) - _MOST_LISTED
    return f"{listed} and {more} more" if more > 0 else listed
