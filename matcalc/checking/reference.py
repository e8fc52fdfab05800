"""The true derivative: autodiff where finite differences bear it out, and else those alone."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import jax
import numpy as np

from matcalc.checking.arguments import Arguments, Point, concatenate, entry_sizes
from matcalc.checking.differences import EPS, Slope, noise_level, slope
from matcalc.checking.function import Objective
from matcalc.checking.measurement import Directions, Measurement, random_weights

DIFFERENCES = "finite differences"
DIRECT = "direct evaluation"
SAFETY = 8.0  # An error estimate is multiplied by this before it is relied on.
LARGE = 20_000  # Entries of the variable beyond which every pass over it counts.

_LARGEST_FORWARD = 2_000
_INVISIBLE = 1e-13


class Neighbourhood:
    """Finite differences of an objective around one point."""

    def __init__(
        self, objective: Objective, arguments: Arguments, point: Point, rng: np.random.Generator
    ) -> None:
        self._line, self._symmetrised = objective.line(point), arguments.symmetrised
        self._x = arguments.flat(point)
        self._rng = rng
        self._stride = rng.uniform(0.7, 1.0)  # A second look at a point takes other steps.
        self.sizes = variable_sizes(arguments, point)
        self._widest = max(1.0, float(self.sizes.max()))
        self._centre = self._line(self._x)
        self.noise = 4 * objective.eps * np.abs(self._centre)
        self._noise_is_measured = False

    def random_direction(self) -> np.ndarray:
        return self.sizes * random_weights(len(self._x), self._rng)

    def measure_noise(self) -> None:
        if not self._noise_is_measured:
            self.noise = noise_level(self._curve(self.random_direction()))
            self._noise_is_measured = True

    def _curve(self, direction: np.ndarray) -> Callable[[float], np.ndarray]:
        direction = self._symmetrised(direction)
        return lambda t: self._line(self._x + t * direction)

    def _unit(self, direction: np.ndarray) -> float:
        """The multiple of a direction that moves no entry by more than its size."""
        return self._stride / (np.abs(direction / self.sizes).max() or 1.0)

    def along(self, direction: np.ndarray, order: int = 1) -> Slope:
        unit = self._unit(direction)
        step = unit * direction
        reach = 0.3 * self._widest / (np.abs(step).max() or self._widest)
        found = slope(self._curve(step), self._centre, self.noise, order, min(reach, 1e12))
        return Slope(found.value / unit**order, found.error / unit**order, found.kinked)

    def across(self, left: np.ndarray, right: np.ndarray) -> Slope:
        """u'Hv, as ((u + v)'H(u + v) − (u − v)'H(u − v))/4."""
        if np.array_equal(left, right):
            return self.along(left, 2)
        a, b = self._unit(left), self._unit(right)
        plus, minus = self.along(a * left + b * right, 2), self.along(a * left - b * right, 2)
        value, error = plus.value - minus.value, plus.error + minus.error
        return Slope(value / (4 * a * b), error / (4 * a * b), plus.kinked | minus.kinked)

    def dense(self, directions: Directions, k: int) -> np.ndarray:
        one, direction = directions.only(k), np.zeros(len(self._x))
        direction[one.indices] = one.weights
        return direction


def variable_sizes(arguments: Arguments, point: Point) -> np.ndarray:
    return concatenate([entry_sizes(point[i]) for i in arguments.variable])


@dataclass
class Reference:
    """The derivative of one `kind`, by these `modes` of autodiff. With none, by differences."""

    objective: Objective
    kind: str
    modes: tuple[str, ...]
    _program: Any = field(init=False, default=None)

    def autodiff(self, arguments: Arguments, point: Point) -> list[np.ndarray]:
        """The matrix by each mode, unchecked. Raises what JAX raises."""
        if self.kind == "equation":
            return [self.objective.value(point)[:, None]]
        if self._program is None:
            self._program = self.program(self.objective.traced)
        return self.run(self._program, arguments, point)

    def run(self, program: Callable, arguments: Arguments, point: Point) -> list[np.ndarray]:
        direction = arguments.flat(point, arguments.direction)
        direction = arguments.symmetrised(direction) if self.kind == "hvp" else direction
        results = program(*self.objective.operands(point), direction)
        matrices = [arguments.symmetrised(np.asarray(result, float)) for result in results]
        return [arguments.symmetrised(m, 0) if self.kind == "hessian" else m for m in matrices]

    def program(self, f: Callable) -> Callable:
        """The compiled derivative, by each mode, of a function like `Objective.traced`."""

        def derivative(jacobian: Callable, x: Any, others: Any, direction: Any) -> Any:
            if self.kind == "hessian":
                return jax.jacfwd(jacobian(f))(x, others)[0]
            if self.kind == "hvp":
                return jax.jvp(lambda x: jacobian(f)(x, others), (x,), (direction,))[1]
            return jacobian(f)(x, others)

        jacobians = [getattr(jax, mode) for mode in self.modes]
        return self.objective.compile(lambda *args: [derivative(j, *args) for j in jacobians])

    def exact(self, arguments: Arguments, point: Point) -> list[np.ndarray]:
        """As `autodiff`, but turning to forward mode, then to no mode, when JAX raises."""
        while self.modes:
            try:
                return self.autodiff(arguments, point)
            except Exception:
                # A while loop has no reverse mode.
                forward = self.modes == ("jacrev",) and arguments.size <= _LARGEST_FORWARD
                self.modes, self._program = ("jacfwd",) if forward else (), None
        return []

    def measure(
        self, arguments: Arguments, point: Point, rng: np.random.Generator
    ) -> list[Measurement]:
        """The derivative by each mode of autodiff, or else once by finite differences."""
        if self.kind == "equation":
            return [Measurement(self.autodiff(arguments, point)[0], 0.0, DIRECT)]
        matrices = self.exact(arguments, point)
        near = Neighbourhood(self.objective, arguments, point, rng)
        if matrices and all(np.isfinite(matrix).all() for matrix in matrices):
            agrees, kinked = self._audit(matrices[0], near, arguments, point)
            if agrees or kinked or self._is_plain(matrices[0], near, arguments, point):
                # Autodiff of a constant can leave a residue as small as f's own rounding.
                residue = near.noise[:, None] / near.sizes
                residue = residue if self.kind in ("gradient", "jacobian") else residue.max()
                error = np.minimum(residue, _INVISIBLE)
                return [
                    Measurement(matrix, error, f"autodiff ({mode})", kinked=kinked)
                    for mode, matrix in zip(self.modes, matrices, strict=True)
                ]
        return [self.differences(near, arguments, point, *self._directions(near, rng))]

    def _audit(
        self, matrix: np.ndarray, near: Neighbourhood, arguments: Arguments, point: Point
    ) -> tuple[bool, bool]:
        """Whether a difference along a random direction agrees with autodiff, or finds a kink.

        Autodiff is not the derivative after `stop_gradient`, at a special case such as
        `where(x == 0, ...)`, or through a loop that happens to start at its solution.
        """
        direction = near.random_direction()
        if arguments.size <= LARGE:
            near.measure_noise()
        for _ in range(2):
            expected, bulk = matrix @ direction, np.abs(matrix) @ np.abs(direction)
            if self.kind == "hessian":
                found = near.along(direction, 2)
                expected, bulk = direction @ expected, np.abs(direction) @ bulk
            elif self.kind == "hvp":
                found = near.across(direction, arguments.flat(point, arguments.direction))
            else:
                found = near.along(direction)
            allowed = SAFETY * found.error + max(1e4 * EPS, 8 * self.objective.eps) * bulk
            agrees, kinked = (
                not (np.abs(found.value - expected) > allowed).any(),
                found.kinked.any(),
            )
            if agrees and not kinked:
                break
            near.measure_noise()
        return agrees, bool(kinked)

    def _is_plain(
        self, matrix: np.ndarray, near: Neighbourhood, arguments: Arguments, point: Point
    ) -> bool:
        """Whether autodiff has no way to be wrong here, so that the differences were misled."""
        if self.objective.uses("stop_gradient", "while", "round", "floor", "ceil"):
            return False
        step = arguments.symmetrised(near.random_direction()) * 1e-13
        beside = self.autodiff(arguments, arguments.with_flat(point, arguments.flat(point) + step))
        return bool(np.abs(beside[0] - matrix).max() <= 1e-3 * np.abs(matrix).max())

    def _directions(
        self, near: Neighbourhood, rng: np.random.Generator
    ) -> tuple[Directions, Directions | None]:
        """Each coordinate of a small variable, and a fixed number of blocks of a large one."""
        everything = np.arange(size := len(near.sizes))
        if self.kind == "hessian":
            count = size if size <= 10 else 4
            columns, rows = (Directions.blocks(everything, near.sizes, count, rng) for _ in "ab")
            return columns, rows
        count = size if size <= 48 else 20 if size <= LARGE else 4
        return Directions.blocks(everything, near.sizes, count, rng), None

    def differences(
        self,
        near: Neighbourhood,
        arguments: Arguments,
        point: Point,
        columns: Directions,
        rows: Directions | None,
    ) -> Measurement:
        near.measure_noise()
        count = range(len(columns.starts))
        if rows is not None:
            same = all(map(np.array_equal, rows, columns))
            entry = cache(lambda i, j: near.across(near.dense(rows, i), near.dense(columns, j)))
            grid = [
                [entry(*(sorted((i, j)) if same else (i, j))) for j in count]
                for i in range(len(rows.starts))
            ]
            value, error, kinked = np.moveaxis(np.array(grid)[..., 0], -1, 0)
        else:
            if self.kind == "hvp":
                vector = arguments.flat(point, arguments.direction)
                slopes = [near.across(near.dense(columns, k), vector) for k in count]
            else:
                slopes = [near.along(near.dense(columns, k)) for k in count]
            value, error, kinked = np.moveaxis(np.array(slopes), 0, -1)
        return Measurement(value, error, DIFFERENCES, columns, rows, bool(kinked.any()))
