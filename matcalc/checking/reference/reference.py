"""The true derivative: by autodiff if a finite difference confirms it, else by differences."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from matcalc.checking.arguments import Arguments, Point
from matcalc.checking.kinds import Kind
from matcalc.checking.libraries import EPS
from matcalc.checking.reference.measurement import Directions, Measurement, autodiff_text
from matcalc.checking.reference.neighbourhood import Neighbourhood, NoiseRecord
from matcalc.checking.subjects.program import Program, compiled, operands
from matcalc.checking.subjects.subject import Subject

SAFETY = 8.0  # An error estimate is multiplied by this before it is relied on.

_LARGEST_FORWARD = 2_000  # Entries of a variable that forward mode may take one at a time.
# Operations after which autodiff need not give the derivative of the values.
_MISLEADING = ("stop_gradient", "while", "round", "floor", "ceil", "custom_jvp_call")
_INVISIBLE = 1e-13  # The largest residue that autodiff of a constant may leave.
_MOST_ROUNDINGS = 1e4  # In a long computation. More noise than this may be a fast ripple.
_NUDGE = 1e-13  # A relative step of some hundred roundings, which leaves a special case.
_JUMP = 1e-3  # Of the derivative's size. Over that step it takes a condition number of 1e10.
_LEAST_ROUNDINGS = 4  # In f's value: a few operations, each with one.


class Reference:
    """The derivative of one kind. `modes` names the modes of autodiff; by default the cheaper."""

    def __init__(self, subject: Subject, kind: Kind, modes: Sequence[str] | None = None) -> None:
        self.subject, self.kind = subject, kind
        is_wide = kind.rows != "outputs" or subject.outputs.width <= subject.arguments.size
        cheaper = "jacrev" if is_wide else "jacfwd"
        self._modes = (
            tuple([cheaper] if modes is None else modes) if subject.trusts_autodiff else ()
        )
        self._compiled: Callable | None = None
        self._noise = NoiseRecord()

    def near(
        self, arguments: Arguments, point: Point, rng: np.random.Generator, is_local: bool = False
    ) -> Neighbourhood:
        return Neighbourhood(self.subject, arguments, point, self._noise, rng, is_local)

    def derivative_of(self, program: Program, modes: Sequence[str]) -> Callable:
        """A function of the arguments and a point, which gives the matrix by each mode."""
        kind, jacobians = self.kind, [getattr(jax, mode) for mode in modes]

        def matrices(x: Any, others: dict, vector: Any) -> list[Any]:
            return [
                kind.exact(j, lambda x: program.function(x, others), x, vector) for j in jacobians
            ]

        run = compiled(matrices, program.arguments)

        def evaluate(arguments: Arguments, point: Point) -> list[np.ndarray]:
            vector = arguments.flat(point, arguments.vector)
            vector = arguments.symmetrised(vector) if kind.vector == "inputs" else vector
            found = [np.asarray(m, float) for m in run(*operands(arguments, point), vector)]
            for axis, side in enumerate((kind.rows, kind.columns)):
                found = [arguments.symmetrised(m, axis) if side == "inputs" else m for m in found]
            return found

        return evaluate

    def exact(self, arguments: Arguments, point: Point) -> list[np.ndarray]:
        """The matrix by each mode of autodiff, unconfirmed. It is empty if autodiff fails."""
        if not self.kind.order:
            return [self.subject.value(point)[:, None]]
        while self._modes and (program := self.subject.program):
            try:
                self._compiled = self._compiled or self.derivative_of(program, self._modes)
                return self._compiled(arguments, point)
            except Exception:  # A while loop has no reverse mode.
                forward = self._modes == ("jacrev",) and arguments.size <= _LARGEST_FORWARD
                self._modes, self._compiled = ("jacfwd",) if forward else (), None
        return []

    def directions(
        self, groups: Sequence[np.ndarray], near: Neighbourhood, rng: np.random.Generator
    ) -> tuple[Directions | None, Directions | None]:
        """Random directions for the columns, one in each group, and for rows that are inputs."""
        everything = [np.arange(len(near.scales))]
        columns, rows = (
            Directions.random(chosen, near.scales, rng) if side == "inputs" else None
            for side, chosen in ((self.kind.columns, groups), (self.kind.rows, everything))
        )
        return columns, rows

    def measure(
        self,
        arguments: Arguments,
        point: Point,
        groups: Sequence[np.ndarray],
        rng: np.random.Generator,
    ) -> list[Measurement]:
        """The derivative by each mode of autodiff, or else along a direction in each group."""
        matrices = self.exact(arguments, point)
        if not self.kind.order:
            return [Measurement(matrices[0], 0.0, "direct evaluation")]
        near = self.near(arguments, point, rng)
        if matrices and all(np.isfinite(matrix).all() for matrix in matrices):
            agrees, kinked = self._audit(matrices[0], near, rng)
            if agrees or kinked or self._cannot_mislead(matrices[0], near, arguments, point):
                error = np.minimum(_residue(near, matrices[0].shape), _INVISIBLE)
                return [
                    Measurement(matrix, error, autodiff_text(mode), kinked=kinked, mode=mode)
                    for mode, matrix in zip(self._modes, matrices, strict=True)
                ]
        sides = self.directions(groups, near, rng)
        measured = near.measure(self.kind, *sides)
        is_noisy = near.noise.max() > _MOST_ROUNDINGS * near.rounding.max()
        if measured.rough and is_noisy and not self._noise:
            near.measure_noise()
            measured = near.measure(self.kind, *sides)
        return [measured]

    def _audit(
        self, matrix: np.ndarray, near: Neighbourhood, rng: np.random.Generator
    ) -> tuple[bool, bool]:
        """Whether a difference in a random direction agrees with autodiff, and if it finds a kink.

        Autodiff is not the derivative after `stop_gradient`, at a special case such as
        `where(x == 0, ...)`, or through a loop that happens to start at its solution.
        """
        sides = self.directions([np.arange(len(near.scales))], near, rng)
        rounding = max(_MOST_ROUNDINGS * EPS, SAFETY * self.subject.eps)
        for _ in range(2):
            found = near.measure(self.kind, *sides)
            allowed = SAFETY * found.error + rounding * found.project(abs(matrix), np.hypot)
            agrees = not (np.abs(found.value - found.project(matrix)) > allowed).any()
            if agrees and not found.kinked:
                break
            near.measure_noise()
        return agrees, bool(found.kinked)

    def _cannot_mislead(
        self, matrix: np.ndarray, near: Neighbourhood, arguments: Arguments, point: Point
    ) -> bool:
        """Whether autodiff beats a difference that disagrees: it is safe and continuous here."""
        if self.subject.uses(*_MISLEADING):
            return False
        step = arguments.symmetrised(near.random_direction()) * _NUDGE
        beside = self.exact(arguments, arguments.with_flat(point, arguments.flat(point) + step))
        return bool(np.abs(beside[0] - matrix).max() <= _JUMP * np.abs(matrix).max())


def _residue(near: Neighbourhood, shape: tuple[int, ...]) -> np.ndarray:
    """The largest slope that f's rounding would hide: by entry for a Jacobian, else overall."""
    noise = np.maximum(near.noise, _LEAST_ROUNDINGS * near.rounding)
    if shape == (len(noise), len(near.scales)):
        return noise[:, None] / near.scales
    return noise.max() / near.scales.min()
