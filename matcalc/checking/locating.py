"""Follow up a mismatch that finite differences found: repeat it, then find its entries."""

from collections.abc import Callable

import numpy as np

from matcalc.checking.comparison import Comparison, Trial
from matcalc.checking.measurement import Directions
from matcalc.checking.reference import LARGE, Neighbourhood

_MOST_ENTRIES = 1_000  # Up to this many directions, every entry is measured.
_SAMPLE = 40
_BLOCKS_SEARCHED = 3

Side = Directions | None


class Locator:
    """Finite differences at the point of a failed trial, with new steps and a new noise level."""

    def __init__(self, comparison: Comparison, trial: Trial) -> None:
        self._comparison, self._trial, self._rng = comparison, trial, comparison.rng
        problem = comparison.problem
        self._near = Neighbourhood(
            problem.objective, problem.arguments, trial.sample.point, self._rng
        )

    def _measure(self, columns: Directions, rows: Side) -> Trial:
        problem, sample = self._comparison.problem, self._trial.sample
        measured = problem.reference.differences(
            self._near, problem.arguments, sample.point, columns, rows
        )
        return self._comparison.judge(sample, self._trial.claim, measured)

    def _worst(self) -> list[tuple[Directions, Side]]:
        """The directions that failed by the widest margins, one for each column."""
        trial, measured = self._trial, self._trial.measured
        assert measured.columns is not None
        gap = np.abs(measured.project(trial.claim) - measured.value) / trial.tolerance
        gap = np.where(trial.mismatches(), np.nan_to_num(gap, nan=np.inf), 0)
        order = np.argsort(-gap.max(axis=0), kind="stable")[:_BLOCKS_SEARCHED]
        return [
            (measured.columns.only(k), measured.rows and measured.rows.only(gap[:, k].argmax()))
            for k in order
            if gap[:, k].any()
        ]

    def reproduces(self) -> bool:
        return any(self._measure(*sides).is_wrong for sides in self._worst())

    def entrywise(self) -> Trial:
        """A trial of single entries: all, or a random sample and those that bisection finds."""
        size, two_sided = len(self._near.sizes), self._trial.measured.rows is not None
        if (size**2 if two_sided else size) <= _MOST_ENTRIES:
            everything = Directions.coordinates(np.arange(size))
            return self._measure(everything, everything if two_sided else None)
        columns, rows = zip(*(self._narrow(*sides) for sides in self._worst()), strict=True)
        count = 4 if two_sided else _SAMPLE // 4 if size > LARGE else _SAMPLE

        def with_sample(found: tuple) -> Directions:
            sample = self._rng.choice(size, count, replace=False)
            return Directions.coordinates(np.union1d(sample, [side.indices[0] for side in found]))

        return self._measure(with_sample(columns), with_sample(rows) if two_sided else None)

    def _narrow(self, columns: Directions, rows: Side) -> tuple[Directions, Side]:
        column = _bisect(columns, lambda half: self._measure(half, rows).is_wrong)
        return column, rows and _bisect(rows, lambda half: self._measure(column, half).is_wrong)


def _bisect(failing: Directions, fails: Callable[[Directions], bool]) -> Directions:
    while (length := len(failing.indices)) > 1:
        halves = failing._replace(starts=np.array([0, length // 2]))
        failing = halves.only(0) if fails(halves.only(0)) else halves.only(1)
    return failing
