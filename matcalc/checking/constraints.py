"""Infer from the example what must not move: labels, symmetric matrices and unread triangles."""

import sys
from contextlib import suppress
from dataclasses import replace
from types import FrameType

import jax
import numpy as np

from matcalc.checking.arguments import (
    Arguments,
    Point,
    entry_sizes,
    is_square,
    is_symmetric,
    typical_size,
    with_leaves,
)
from matcalc.checking.function import Objective
from matcalc.checking.measurement import random_weights

_FACTORISATIONS = frozenset(
    {"cholesky", "_cholesky", "cho_factor", "eigh", "eigvalsh", "ldl", "pinvh"}
)


def with_symmetric(arguments: Arguments, leaves: frozenset[int]) -> Arguments:
    """Keep these leaves symmetric, and make them exactly so in the example."""
    exact = symmetric_point(arguments.example, leaves)
    return replace(arguments, example=exact, symmetric=arguments.symmetric | leaves)


def symmetric_point(point: Point, leaves: frozenset[int]) -> Point:
    return with_leaves(point, {i: (point[i] + point[i].mT) / 2 for i in leaves})


def infer_constraints(
    objective: Objective, arguments: Arguments, rng: np.random.Generator
) -> Arguments:
    """Add the constraints that the function and its example imply."""
    pinned, symmetric, triangular = set(arguments.pinned), set(), set()
    probe = _Probe(objective, arguments.example, rng)
    for i in arguments.real:
        value, is_variable = arguments.example[i], i in arguments.variable
        if i in arguments.direction or i in arguments.symmetric:
            continue
        if is_symmetric(value) and probe.needs_symmetry(i):
            symmetric.add(i)
        elif probe.ignores_empty_triangle(i):
            triangular.add(i)
        if not is_variable and (_holds_labels(value) or probe.cannot_move(i)):
            pinned.add(i)
    arguments = replace(arguments, pinned=frozenset(pinned), triangular=frozenset(triangular))
    return with_symmetric(arguments, frozenset(symmetric))


def _holds_labels(value: np.ndarray) -> bool:
    identity = is_square(value) and (value == np.eye(value.shape[-1])).all()
    return not identity and any(
        (value == low).any() and (value == 1).any() and ((value == low) | (value == 1)).all()
        for low in (0, -1)
    )


class _Probe:
    """Learn about one leaf by changing it slightly and calling the function."""

    def __init__(self, objective: Objective, example: Point, rng: np.random.Generator) -> None:
        self._objective, self._example, self._rng = objective, example, rng
        self._centre = objective.value(example)

    def _moved(self, i: int, change: np.ndarray) -> Point:
        return with_leaves(self._example, {i: self._example[i] + change})

    def _value(self, i: int, change: np.ndarray) -> np.ndarray:
        return self._objective.value(self._moved(i, change))

    def _change(self, i: int, size: float) -> np.ndarray:
        value = self._example[i]
        return size * entry_sizes(value) * np.abs(random_weights(value.shape, self._rng))

    def _ignores(self, i: int, change: np.ndarray) -> bool:
        return np.array_equal(self._value(i, change), self._centre)

    def cannot_move(self, i: int) -> bool:
        """Whether the function rejects any change, or treats whole numbers as categories."""
        value = self._example[i]
        change = self._change(i, 1e-3) * (value != 0)
        change = (change + change.mT) / 2 if is_symmetric(value) else change
        if not any(np.isfinite(self._value(i, sign * change)).all() for sign in (1, -1)):
            return True
        if not (value == np.round(value)).all():
            return False
        jumps = [np.abs(self._value(i, t * change) - self._centre).max() for t in (1e-6, -1e-6)]
        drift = np.abs(self._value(i, change) - self._value(i, change / 2)).max()
        return bool(max(jumps) > drift + 1e-6 * np.abs(self._centre).max())

    def ignores_empty_triangle(self, i: int) -> bool:
        value = self._example[i]
        if not is_square(value) or is_symmetric(value):
            return False
        change = self._change(i, 0.1)
        return any(
            not part(value, k).any() and self._ignores(i, part(change, k))
            for part, k in ((np.triu, 1), (np.tril, -1))
        )

    def needs_symmetry(self, i: int) -> bool:
        """Whether the function refuses other matrices, reads one triangle, or factorises it."""
        for size in (1e-3, 1e-7, 1e-11):  # A nearly singular matrix has little room to move.
            change = self._change(i, size)
            upper, lower = np.triu(change, 1), np.tril(change, -1)
            if np.isfinite(self._value(i, upper + upper.mT)).all():
                break
        if not np.isfinite(self._value(i, upper)).all():
            return True
        if self._ignores(i, upper) != self._ignores(i, lower):
            return True
        objective = self._objective
        if objective.traceable and not objective.uses(*_FACTORISATIONS):
            return False
        skewed = _skew_factorised(objective, self._moved(i, upper))
        return skewed > 100 * _skew_factorised(objective, self._moved(i, 0 * upper)) + 1e-13


def _skew_factorised(objective: Objective, point: Point) -> float:
    """The largest asymmetry in a matrix that the function gives to a symmetric factorisation.

    Values cannot show this, since x'Ax also sees only the symmetric part of A. So one call is
    watched, with `jit` off so that JAX's routines are entered as well.
    """
    skews = [0.0]

    def watch(frame: FrameType, event: str, _: object) -> None:
        code, values = frame.f_code, frame.f_locals
        if event != "call" or not code.co_argcount:
            return
        assumed = values.get("assume_a") if code.co_name == "solve" else None
        if code.co_name in _FACTORISATIONS or assumed in ("pos", "sym", "her"):
            with suppress(TypeError, ValueError):
                matrix = np.asarray(values[code.co_varnames[0]], float)
                skews.append(np.abs(matrix - matrix.mT).max() / typical_size(matrix))

    profiler = sys.getprofile()
    sys.setprofile(watch)
    try:
        with suppress(Exception), jax.disable_jit():
            objective(point)
    finally:
        # Before Python 3.12, cProfile is installed by its own method.
        getattr(profiler, "enable", lambda: sys.setprofile(profiler))()
    return max(skews)
