"""Infer from the example what may move and what must not, by changing it slightly and calling f."""

import numbers
from collections.abc import Callable, Container, Sequence
from dataclasses import replace

import numpy as np

from matcalc.checking.arguments import (
    Arguments,
    Point,
    adjoint,
    entry_sizes,
    is_square,
    is_symmetric,
    symmetric_part,
    with_leaves,
)
from matcalc.checking.points.sampling import random_weights, symmetric_point
from matcalc.checking.subjects.subject import Subject

_CHOLESKY = frozenset({"cholesky", "cho_factor", "cholesky_ex", "multivariate_normal"})
_EIGEN = frozenset({"eigh", "eigvalsh", "ldl", "pinvh"})
_STEP = 1e-3  # A relative change that stays within most domains.
_SYMMETRY_STEPS = (_STEP, 1e-7, 1e-11)  # A nearly singular matrix has little room to move.
_SHORT_STEP, _LONG_STEP = 1e-4, 0.1  # Both are too short to reach the next integer.
_SMOOTH = 10 * _SHORT_STEP / _LONG_STEP  # A linear f's ratio of changes, with a margin of ten.
_TINY = 1e-6  # A relative change that is far above rounding and far below the effect of _STEP.
_SWAMPING = 1e3  # A multiple of a matrix that outweighs any jitter which f adds to it.
_SKEW = 100  # Enlarges a skew change, so that a dependence of second order shows too.


def with_symmetric(arguments: Arguments, leaves: frozenset[int]) -> Arguments:
    """Keep these leaves symmetric, and make them exactly so in the example."""
    exact = symmetric_point(arguments.example, leaves)
    return replace(arguments, example=exact, symmetric=arguments.symmetric | leaves)


def real_valued_integers(
    subject: Subject, held: Container[int], accepts: Callable[[Point], bool]
) -> list[int]:
    """The integer arguments that stand for real numbers, such as lam=1.

    f must depend on one smoothly, and the claim must run (`accepts`) with a fraction in its place.
    An axis, a count or a flag fails that test. An integer is also left alone if it is part of the
    variable, or equals an array's length, which the claim may read from the array instead.
    """
    arguments = subject.arguments
    shapes = [getattr(value, "shape", ()) for value in (*arguments.example, *subject.reach.arrays)]
    lengths = {int(n) for shape in shapes for n in (*shape, np.prod(shape))} - {0, 1}
    varying = {arguments.leaves[i].argument for i in arguments.variable}
    candidates = [
        i
        for i, value in enumerate(arguments.example)
        if isinstance(value, numbers.Integral) and not isinstance(value, bool)
        if i not in held and value not in lengths and arguments.leaves[i].argument not in varying
    ]
    if not candidates:
        return []
    # At a variable of zero, a penalty's weight would seem not to matter.
    x = arguments.flat(arguments.example) + _STEP * arguments.scales(arguments.example)
    beside = arguments.with_flat(arguments.example, x)
    point = beside if subject.is_finite(beside) else arguments.example
    centre = subject.value(point)

    def is_smooth(i: int) -> bool:
        moved = [
            with_leaves(point, {i: point[i] + t}) for t in (_SHORT_STEP, -_SHORT_STEP, _LONG_STEP)
        ]
        near, behind, far = (np.abs(subject.value(p) - centre).max() for p in moved)
        return bool(np.maximum(near, behind) < _SMOOTH * far) and accepts(moved[-1])

    return list(filter(is_smooth, candidates))


def infer_constraints(
    subject: Subject, arguments: Arguments, rng: np.random.Generator
) -> Arguments:
    """Add the constraints that the function and its example imply."""
    probe = _Probe(subject, arguments.example, rng)
    free = [i for i in arguments.continuous if i not in arguments.symmetric]
    symmetric = {i for i in free if is_symmetric(arguments.example[i]) and probe.needs_symmetry(i)}
    triangular = {i for i in free if probe.ignores_empty_triangle(i)}
    others = [i for i in free if i not in arguments.variable and i not in arguments.pinned]
    pinned = {i for i in others if holds_labels(arguments.example[i]) or probe.holds_categories(i)}
    others = [i for i in others if i not in pinned]
    if others and not probe.can_move(others):
        pinned |= {i for i in others if not probe.can_move([i])}
    arguments = replace(
        arguments, pinned=arguments.pinned | pinned, triangular=frozenset(triangular)
    )
    return with_symmetric(arguments, frozenset(symmetric))


def holds_labels(value: np.ndarray) -> bool:
    """Whether an array holds just 0 and 1, or −1 and 1, and is not the identity."""
    identity = is_square(value) and (value == np.eye(value.shape[-1])).all()
    return not identity and any(
        (value == low).any() and (value == 1).any() and ((value == low) | (value == 1)).all()
        for low in (0, -1)
    )


class _Probe:
    """Tests of how f responds when leaves of the example change. `_centre` is f at the example."""

    def __init__(self, subject: Subject, example: Point, rng: np.random.Generator) -> None:
        self._subject, self._example, self._rng = subject, example, rng
        self._centre = subject.value(example)

    def _value(self, changes: dict[int, np.ndarray]) -> np.ndarray:
        moved = {i: self._example[i] + change for i, change in changes.items()}
        return self._subject.value(with_leaves(self._example, moved))

    def _change(self, i: int, size: float) -> np.ndarray:
        value = self._example[i]
        return size * entry_sizes(value) * np.abs(random_weights(value.shape, self._rng))

    def _mild_change(self, i: int) -> np.ndarray:
        """A small change of a leaf that keeps its zeros and any symmetry."""
        change = self._change(i, _STEP) * (self._example[i] != 0)
        return symmetric_part(change) if is_symmetric(self._example[i]) else change

    def _is_centre(self, value: np.ndarray) -> bool:
        return np.array_equal(value, self._centre)

    def can_move(self, leaves: Sequence[int]) -> bool:
        """Whether f stays finite when these leaves move a little, one way or the other."""
        changes = {i: self._mild_change(i) for i in leaves}
        values = (self._value({i: s * change for i, change in changes.items()}) for s in (1, -1))
        return any(np.isfinite(value).all() for value in values)

    def holds_categories(self, i: int) -> bool:
        """Whether a leaf holds whole numbers, and f jumps as soon as they are not."""
        value = self._example[i]
        if not value.any() or not (value == np.round(value)).all():
            return False
        change = self._mild_change(i)
        jumps = [np.abs(self._value({i: t * change}) - self._centre).max() for t in (_TINY, -_TINY)]
        drift = np.abs(self._value({i: change}) - self._value({i: change / 2})).max()
        return bool(max(jumps) > drift + _TINY * np.abs(self._centre).max())

    def ignores_empty_triangle(self, i: int) -> bool:
        """Whether a leaf is triangular, and f does not read the triangle of zeros."""
        value = self._example[i]
        if not is_square(value) or is_symmetric(value):
            return False
        change = self._change(i, _LONG_STEP)
        return any(
            not part(value, k).any() and self._is_centre(self._value({i: part(change, k)}))
            for part, k in ((np.triu, 1), (np.tril, -1))
        )

    def needs_symmetry(self, i: int) -> bool:
        """Whether f refuses other matrices, reads one triangle, or factorises this one."""
        for size in _SYMMETRY_STEPS:
            upper = np.triu(self._change(i, size), 1)
            if np.isfinite(both := self._value({i: upper + adjoint(upper)})).all():
                break
        above, below = self._value({i: upper}), self._value({i: adjoint(upper)})
        if not np.isfinite(above).all() or self._is_centre(above) != self._is_centre(below):
            return True
        # Values alone cannot show more, since x'Ax also sees only the symmetric part of A. So the
        # code must name a factorisation, and f must need definiteness or ignore the skew part.
        subject = self._subject
        is_cholesky = subject.reach.names & _CHOLESKY or subject.uses("cholesky")
        if is_cholesky and not np.isfinite(self._value({i: -_SWAMPING * self._example[i]})).all():
            return True
        if not (subject.reach.names & _EIGEN or subject.uses("eigh")):
            return False
        skewed = self._value({i: _SKEW * (upper - adjoint(upper))})
        return bool(np.abs(skewed - self._centre).max() < _TINY * np.abs(both - self._centre).max())
