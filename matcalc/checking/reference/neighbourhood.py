"""Finite differences of a subject around one point."""

from functools import cache

import numpy as np

from matcalc.checking.arguments import Arguments, Point
from matcalc.checking.kinds import Kind, Slope
from matcalc.checking.points.sampling import random_weights
from matcalc.checking.reference.differences import Curve, noise_level, slope
from matcalc.checking.reference.measurement import DIFFERENCES, Directions, Measurement
from matcalc.checking.subjects.subject import Subject

_MOST_REMEMBERED = 5  # Directions: one for each band of entries, and one for the noise.
_LONGEST_STEP = 0.3  # Of the largest entry of the variable, or of 1 if that is larger.
_LONGEST_RELATIVE_STEP = 1e12  # Of the entries that move, however tiny they are.


class NoiseRecord:
    """The noise levels and step lengths found so far, which save calls of f at later points."""

    def __init__(self) -> None:
        self._rungs: dict[int, list[int]] = {1: [0, 0], 2: [0, 0]}
        self._levels: dict[int, tuple[Point, np.ndarray, np.ndarray]] = {}

    def __bool__(self) -> bool:
        return bool(self._levels)

    def add(self, point: Point, value: np.ndarray, level: np.ndarray) -> None:
        self._levels[id(point)] = point, value, level

    def add_rung(self, order: int, rung: int) -> None:
        self._rungs[order].append(rung)

    def first_rung(self, order: int) -> int:
        """The last rung used. A short step counts only once repeated: a kink may have caused it."""
        before, latest = self._rungs[order][-2:]
        return min(latest, max(before, 0))

    def at(self, point: Point) -> np.ndarray | None:
        return self._levels[id(point)][2] if id(point) in self._levels else None

    @property
    def largest(self) -> np.ndarray | float:
        return np.fmax.reduce([level for *_, level in self._levels.values()]) if self else 0.0

    def guess(self, value: np.ndarray) -> np.ndarray | float:
        """The least noise seen at any point, scaled down if f's `value` is smaller here."""
        levels = [
            level * np.fmin(1, np.abs(value / there)) for _, there, level in self._levels.values()
        ]
        return np.fmin.reduce(levels) if levels else 0.0


class Neighbourhood:
    """Directional derivatives of f at one point.

    The noise in f starts as a guess, and is measured only if the differences are inconclusive.
    With `is_local`, steps stay shorter than the entries that they move.
    """

    def __init__(
        self,
        subject: Subject,
        arguments: Arguments,
        point: Point,
        record: NoiseRecord,
        rng: np.random.Generator,
        is_local: bool,
    ) -> None:
        self._point, self._record, self._rng, self._is_local = point, record, rng, is_local
        self._f = subject.flat_function(point)
        self._symmetrised = arguments.symmetrised
        self._x = arguments.flat(point)
        self._values: dict[int, dict[float, np.ndarray]] = {}  # By direction and step.
        self._vector = arguments.flat(point, arguments.vector)
        self._stride = rng.uniform(0.7, 1.0)  # Random, so that a repeat uses other steps.
        self.scales = arguments.scales(point)
        self._widest = max(1.0, float(self.scales.max()))
        self.centre = subject.value(point)
        self.rounding = subject.eps * np.abs(self.centre)
        known = record.at(point)
        self.noise = np.fmax(self.rounding, record.guess(self.centre)) if known is None else known
        self._is_measured = known is not None
        self._is_rough = False
        self._is_first_direction = True

    def random_direction(self) -> np.ndarray:
        return self.scales * random_weights(len(self._x), self._rng)

    def measure_noise(self) -> None:
        if not self._is_measured:
            curve = self._curve(self.random_direction())
            self.noise = noise_level(curve, self.centre, self._record.largest)
            self._is_measured, self._is_rough = True, False
            self._record.add(self._point, self.centre, self.noise)

    def _curve(self, direction: np.ndarray) -> Curve:
        """f along a direction. Values are cached, for a repeat once the noise is measured."""
        direction = self._symmetrised(direction)
        known = self._values.setdefault(hash(direction.tobytes()), {})
        if len(self._values) > _MOST_REMEMBERED:
            del self._values[next(iter(self._values))]

        def curve(t: float) -> np.ndarray:
            if t not in known:
                known[t] = self._f(self._x + t * direction)
            return known[t]

        return curve

    def _unit(self, direction: np.ndarray) -> float:
        """The multiple of a direction that moves no entry by more than its size."""
        return self._stride / (np.abs(direction / self.scales).max() or 1.0)

    def along(self, direction: np.ndarray, order: int = 1) -> Slope:
        unit = self._unit(direction)
        step = unit * direction
        longest = _LONGEST_STEP * self._widest / (np.abs(step).max() or self._widest)
        longest = _LONGEST_STEP if self._is_local else min(longest, _LONGEST_RELATIVE_STEP)
        curve = self._curve(step)
        first = self._record.first_rung(order)
        search = slope(curve, self.centre, self.noise, order, longest, not self._is_measured, first)
        if not (search.settled or self._is_measured):
            self.measure_noise()
            search = slope(curve, self.centre, self.noise, order, longest, False, first)
        if self._is_first_direction:  # Later ones are for small entries, and need long steps.
            self._record.add_rung(order, search.rung)
            self._is_first_direction = False
        self.noise, found = search.noise, search.slope
        self._is_rough |= search.rough and not self._is_measured
        return Slope(found.value / unit**order, found.error / unit**order, found.kinked)

    def across(self, left: np.ndarray, right: np.ndarray) -> Slope:
        """u'Hv, as ((u + v)'H(u + v) − (u − v)'H(u − v))/4."""
        if np.array_equal(left, right):
            return self.along(left, 2)
        a, b = self._unit(left), self._unit(right)
        plus, minus = self.along(a * left + b * right, 2), self.along(a * left - b * right, 2)
        value, error = plus.value - minus.value, plus.error + minus.error
        return Slope(value / (4 * a * b), error / (4 * a * b), plus.kinked | minus.kinked)

    def measure(
        self, kind: Kind, columns: Directions | None, rows: Directions | None
    ) -> Measurement:
        """The derivative's matrix along these directions."""
        is_symmetric = rows is not None and rows is columns

        @cache
        def entry(i: int, j: int) -> Slope:
            if is_symmetric and i > j:
                return entry(j, i)
            left, right = (s and s.dense(k, len(self._x)) for s, k in ((rows, i), (columns, j)))
            return kind.measure(self, self._vector, left, right)

        down, across = (range(1 if side is None else len(side.starts)) for side in (rows, columns))
        grid = np.array([np.concatenate([entry(i, j) for i in down], axis=1) for j in across])
        value, error, kinked = grid.transpose(1, 2, 0)
        return Measurement(value, error, DIFFERENCES, columns, rows, kinked.any(), self._is_rough)
