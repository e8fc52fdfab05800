"""Follow up a mismatch along a random direction: find its arrays, and then its entries."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from matcalc.checking.reference.measurement import Directions
from matcalc.checking.reference.neighbourhood import Neighbourhood
from matcalc.checking.verdict.comparison import Comparison, Trial

MOST_MEASURED = 48  # Directions. Up to this many, every entry is measured.

_SAMPLE = 16  # The entries that are measured first in a larger variable.
_MOST_MAPPED = 1_000  # Entries of the variable, up to which bisection looks for every wrong one.
_EXAMPLES = 3  # The wrong entries that bisection looks for in a larger variable.


class Located(NamedTuple):
    """A trial of single entries, and the share of all entries that is wrong.

    `is_complete` says that every wrong entry is in the trial.
    """

    trial: Trial
    share: float
    is_complete: bool


class Locator:
    """Finds where a claim is wrong, by more finite differences at the point of a failed trial."""

    def __init__(self, comparison: Comparison, trial: Trial) -> None:
        self._comparison, self._trial, self._rng = comparison, trial, comparison.rng
        self._kind = comparison.problem.kind
        self._size = comparison.problem.arguments.size
        self._two_sided = self._kind.rows == "inputs"  # A Hessian's rows need directions too.

    @cached_property
    def _near(self) -> Neighbourhood:
        return self._comparison.neighbourhood(self._trial.sample)

    def _measure(self, columns: Directions, rows: Directions | None) -> Trial:
        measured = self._near.measure(self._kind, columns, rows if self._two_sided else None)
        if measured.rough:  # Many error bars are about to be trusted.
            self._near.measure_noise()
            measured = self._near.measure(self._kind, columns, measured.rows)
        return self._comparison.judge(self._trial.sample, self._trial.claim, measured)

    def _random(self, *groups: np.ndarray) -> Directions:
        return Directions.random(groups, self._near.scales, self._rng)

    def _entries(self, columns: np.ndarray, rows: np.ndarray) -> Trial:
        across = Directions.coordinates(columns)
        return self._measure(across, across if rows is columns else Directions.coordinates(rows))

    def by_array(self) -> Trial:
        """A trial with a direction in each array of the variable."""
        ends = np.cumsum([part.width for part in self._comparison.problem.arguments.parts])
        sides = self._random(*np.split(np.arange(self._size), ends[:-1]))
        return self._measure(sides, sides)

    @property
    def is_small(self) -> bool:
        count = self._size * (self._size + 1) // 2 if self._two_sided else self._size
        return count <= MOST_MEASURED

    def by_entry(self) -> Located:
        """All entries; or a random sample and, if most of that is right, what bisection finds."""
        everything = np.arange(self._size)
        if self.is_small:
            trial = self._entries(everything, everything)
            return Located(trial, trial.mismatches().mean(), True)
        count = int(_SAMPLE**0.5) if self._two_sided else _SAMPLE
        columns = np.sort(self._rng.choice(self._size, count, replace=False))
        rows = np.sort(self._rng.choice(self._size, count, replace=False))
        sample = self._entries(columns, rows)
        wrong = sample.mismatches()
        if (wrong if self._two_sided else wrong.any(axis=0)).mean() > 0.5:
            return Located(sample, wrong.mean(), False)
        most = self._size // 3 if self._size <= _MOST_MAPPED and not self._two_sided else _EXAMPLES
        found, is_complete = self._bisect(most)
        if not found:
            return Located(sample, wrong.mean(), False)
        if self._two_sided:  # Every pair of a row and a column costs calls, so keep few.
            columns, rows = columns[:1], rows[:1]
        trial = self._entries(*map(np.union1d, (columns, rows), zip(*found, strict=True)))
        counted = trial.mismatches().sum() / trial.claim.size
        return Located(trial, counted if is_complete else max(counted, wrong.mean()), is_complete)

    def _bisect(self, most: int) -> tuple[list[tuple[int, int]], bool]:
        """The column and row of up to `most` wrong entries, and whether those are all."""
        everything = np.arange(self._size)
        pending = [(everything, everything if self._two_sided else everything[:1], True)]
        found: list[tuple[int, int]] = []
        while pending and len(found) < most:
            columns, rows, is_wrong = pending.pop()
            if not (is_wrong or self._fails(columns, rows)):
                continue
            if len(columns) == len(rows) == 1:
                found.append((columns[0], rows[0]))
                continue
            if len(columns) >= len(rows):
                first, second = ((half, rows) for half in np.array_split(columns, 2))
            else:
                first, second = ((columns, half) for half in np.array_split(rows, 2))
            # If the first half is right, the second needs no test.
            first_fails = self._fails(*first)
            pending += [(*second, not first_fails)] + [(*first, True)] * first_fails
        return found, not pending

    def _fails(self, columns: np.ndarray, rows: np.ndarray) -> bool:
        return self._measure(self._random(columns), self._random(rows)).is_wrong
