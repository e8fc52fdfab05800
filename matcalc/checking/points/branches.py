"""Points on both sides of each kink or jump of a formula, wherever its threshold lies.

Each piecewise call has a switch, whose sign selects its branch: x - 4 for relu(x - 4) or for
x > 4. The signs of all switches at one entry are a pattern. From the points at hand, Newton's
method changes one sign at a time, and a point is kept if it shows a new pattern.
"""

from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from matcalc.checking.arguments import Arguments, Point, is_definite, symmetric_part, with_leaves
from matcalc.checking.points.sampling import Origin, Sample
from matcalc.checking.subjects.program import compiled
from matcalc.symbolic import literal
from matcalc.symbolic.expression import nodes
from matcalc.symbolic.expression.nodes import Node
from matcalc.symbolic.expression.operators import sub
from matcalc.symbolic.expression.text import COMPARISONS, brief
from matcalc.symbolic.functions import is_piecewise

UNREACHED = "No point was found where"

# How far past a threshold to land, as a share of the distance to it. A mistake shows best far
# past it, but only a small overshoot falls between thresholds as close as 100 and 100.001.
_OVERSHOOTS = (0.6, 3e-2, 1e-3, 3e-5, 1e-6)
_BRACKET = 1e-3  # The same share for points beside a threshold. Finite differences need room.
_NEWTON_STEPS = 60  # From x = 1, log(x) > 100 takes about 30.
_LONGEST_STEP = 100  # Times the size of what moves, since exp(x) > 1e30 asks for a step of 1e30.
_HALVINGS = 20  # Of a step that leaves the domain or gets no closer.
_MOST_POINTS = 32  # All patterns of five independent switches.
_MOST_EVALUATIONS = 5_000  # Of the switches. A time limit would not be reproducible.
_MOST_ENTRIES = 1_000  # Of each switch. The signs of any further entries are ignored.
_MOST_LISTED = 4


class Switch(NamedTuple):
    """Two operands whose order selects a branch, or whose equality does if `on_equality`."""

    left: Node
    right: Node
    on_equality: bool = False

    def text(self, sign: int) -> str:
        """The branch where left − right has this sign, such as x > 4."""
        return f"{brief(self.left)} {('==', '>', '<')[sign]} {brief(self.right)}"


def switches_of(*roots: Node) -> list[Switch]:
    """The switches of the piecewise calls, with inner ones first."""
    found = []
    for node in (node for root in roots for node in nodes.walk(root) if is_piecewise(node)):
        first, *others = node.args
        if node.op != "where":
            on_equality = node.op in ("equal", "not_equal")
            found += [Switch(first, other, on_equality) for other in others or [nodes.ZERO]]
        elif first.op not in COMPARISONS:
            found.append(Switch(first, nodes.ZERO, on_equality=True))
    return list(dict.fromkeys(found))


class Branches:
    """The search for points in each branch. `names` has the symbol that each leaf stands for.

    The `definite` leaves stay positive definite. `origin_of(point)` says how to judge the claim at
    a point, and is None outside the domain. If the formula is compared `against_function`, whose
    own thresholds cannot be read, points are also put close to either side of the formula's.
    """

    def __init__(
        self,
        switches: Sequence[Switch],
        arguments: Arguments,
        names: Sequence[str],
        sizes: Mapping[str, int],
        definite: Collection[int],
        origin_of: Callable[[Point], Origin | None],
        *,
        against_function: bool,
    ) -> None:
        self._arguments, self._sizes = arguments, sizes
        self._definite, self._origin_of = definite, origin_of
        self._unbracketed = set(range(len(switches))) if against_function else set()
        used = [{s.name for side in x[:2] for s in nodes.symbols_in(side)} for x in switches]
        needed = {i: name for i, name in enumerate(names) if name in set().union(*used)}
        example = arguments.example
        self._functions = {name: example[i] for i, name in needed.items() if callable(example[i])}
        self._names = {i: name for i, name in needed.items() if name not in self._functions}
        self._free = [i for i in self._names if i in arguments.movable and np.isrealobj(example[i])]
        free = {self._names[i] for i in self._free}
        self._switches = [x for x, symbols in zip(switches, used, strict=True) if symbols & free]
        # Random entries are interchangeable, so crossing in one entry stands for all. With a pinned
        # array, such as a vector of thresholds, each entry must cross on its own.
        given = (i for i in self._names if i not in self._free)
        self._entries_differ = any(np.size(example[i]) > 1 for i in given)
        self._patterns: set[tuple[int, ...]] = set()
        self._seen: np.ndarray | None = None  # Whether each sign has shown, by switch and entry.
        self._evaluations = 0
        self._is_cut_short = False

    def extended(self, samples: Iterable[Sample]) -> Iterator[Sample]:
        """The samples, and then one for each further pattern that can be reached."""
        pending: deque[Point] = deque()
        for sample in samples:
            yield sample
            if self._switches:
                self._record(sample.point)
                pending.append(sample.point)
        tried: set[tuple] = set()
        count = 0
        while pending:
            start = pending.popleft()
            for switch, entry in self._crossings_wanted(start, tried):
                for sample in self._across(start, switch, entry):
                    yield sample
                    pending.append(sample.point)
                    count += 1
                if count >= _MOST_POINTS or self._evaluations >= _MOST_EVALUATIONS:
                    self._is_cut_short = True
                    return

    def unreached(self) -> Iterator[str]:
        """Notes on the branches that no sample lay in."""
        if self._seen is None:
            return
        missing = []
        for k, switch in enumerate(self._switches):
            seen = self._seen[:, k]
            lacking = ~seen[0] if switch.on_equality else seen.sum(axis=0) < 2
            if lacking.all() or (self._entries_differ and lacking.any()):
                signs = [0] if switch.on_equality else [1, -1]
                sides = [switch.text(sign) for sign in signs if not seen[sign, lacking].all()]
                missing.append(" or ".join(sides) + " in some entries" * (not lacking.all()))
        if missing:
            more = len(missing) - _MOST_LISTED
            listed = "; ".join(missing[:_MOST_LISTED]) + f"; and {more} more" * (more > 0)
            yield f"{UNREACHED} {listed}. If that can happen, it was not checked."
        if self._is_cut_short:
            yield "There are too many combinations of branches to try them all."

    @cached_property
    def _program(self) -> Callable:
        """The switches as the rows of a matrix, and the gradient of one entry of that."""

        def matrix(free: dict[int, Any], given: dict[int, Any]) -> Any:
            values = {self._names[i]: value for i, value in (free | given).items()}
            gaps = (sub(switch.left, switch.right) for switch in self._switches)
            rows = [
                literal.evaluate(gap, values | self._functions, self._sizes).real.ravel()
                for gap in gaps
            ]
            width = min(max(map(len, rows)), _MOST_ENTRIES)
            return jnp.stack([jnp.resize(row, (width,)) for row in rows])

        def with_gradient(free: dict, given: dict, switch: Any, entry: Any) -> tuple[Any, Any]:
            values, pullback = jax.vjp(lambda free: matrix(free, given), free)
            return values, pullback(jnp.zeros_like(values).at[switch, entry].set(1))[0]

        return compiled(with_gradient, self._arguments)

    def _at(self, point: Point, switch: int = 0, entry: int = 0) -> tuple[np.ndarray, dict]:
        self._evaluations += 1
        free = {i: point[i] for i in self._free}
        given = {i: np.asarray(point[i]) for i in self._names if i not in free}
        values, gradient = self._program(free, given, switch, entry)
        return np.asarray(values), {i: np.nan_to_num(gradient[i]) for i in free}

    def _signs(self, point: Point) -> np.ndarray:
        return np.sign(np.nan_to_num(self._at(point)[0])).astype(int)

    def _is_new(self, signs: np.ndarray) -> bool:
        """Whether these signs hold anything that no sample has shown."""
        assert self._seen is not None
        is_new_entry = not np.take_along_axis(self._seen, signs[None], 0).all()
        return (self._entries_differ and is_new_entry) or not _patterns(signs) <= self._patterns

    def _record(self, point: Point) -> None:
        signs = self._signs(point)
        self._seen = np.zeros((3, *signs.shape), bool) if self._seen is None else self._seen
        np.put_along_axis(self._seen, signs[None], True, 0)
        self._patterns |= _patterns(signs)

    def _crossings_wanted(self, start: Point, tried: set[tuple]) -> Iterator[tuple[int, int]]:
        """The switches and entries whose change of sign would show something new."""
        assert self._seen is not None
        signs = self._signs(start)
        for entry, switch in np.argwhere(signs.T).tolist():
            pattern, other = signs[:, entry].tolist(), -signs[switch, entry]
            pattern[switch] = other
            is_unseen = self._entries_differ and not self._seen[other, switch, entry]
            goal = (switch, tuple(pattern), entry if is_unseen else None)
            if goal not in tried and (is_unseen or goal[1] not in self._patterns):
                tried.add(goal)
                yield switch, entry

    def _across(self, start: Point, switch: int, entry: int) -> Iterator[Sample]:
        """New samples at which this entry of a switch has the other sign.

        It tries moving the variable alone, then each other symbol alone, and then all together.
        """
        groups = [[i] for i in sorted(self._free, key=lambda i: i not in self._arguments.variable)]
        before = self._signs(start)[:, entry]
        for group in groups + [self._free] * (len(groups) > 1):
            for point in self._landings(start, switch, entry, group):
                signs = self._signs(point)
                changes = (signs[:, entry] != before).sum()
                if not self._is_new(signs) or (origin := self._origin_of(point)) is None:
                    continue
                self._record(point)
                yield Sample(point, origin, self._switches[switch].text(-before[switch]))
                yield from self._bracket(start, point, switch, entry, group)
                if changes == 1:  # No other threshold lies on the way.
                    return

    def _bracket(
        self, start: Point, beyond: Point, switch: int, entry: int, group: list[int]
    ) -> Iterator[Sample]:
        """Samples just before a threshold and just past it, once for each switch."""
        if switch not in self._unbracketed:
            return
        self._unbracketed.remove(switch)
        left, right, _ = self._switches[switch]
        gap = _BRACKET * self._at(start)[0][switch, entry]
        for point, goal in ((start, gap), (beyond, -gap)):
            close = self._solve(point, switch, entry, group, goal)
            if origin := self._origin_of(close):
                side = "above" if goal > 0 else "below"
                yield Sample(close, origin, f"{brief(left)} is just {side} {brief(right)}")

    def _landings(self, start: Point, switch: int, entry: int, group: list[int]) -> Iterator[Point]:
        """Points past the threshold, and ever closer to it."""
        first = self._at(start)[0][switch, entry]
        point = start
        for overshoot in _OVERSHOOTS:
            last, point = point, self._solve(point, switch, entry, group, -overshoot * first)
            if point is not last and self._at(point)[0][switch, entry] * first < 0:
                yield point

    def _solve(self, point: Point, switch: int, entry: int, group: list[int], goal: float) -> Point:
        """Move `group` by damped Newton steps until the switch is within |goal|/2 of `goal`."""
        values, gradient = self._at(point, switch, entry)
        for _ in range(_NEWTON_STEPS):
            value, miss = values[switch, entry], goal - values[switch, entry]
            moves = {i: self._direction(i, point[i], gradient[i]) for i in group}
            rate = sum(np.sum(moves[i] * gradient[i]) for i in group)
            if abs(miss) < abs(goal) / 2 or not 0 < rate < np.inf:
                break
            room = min(max(1, np.abs(point[i]).max()) / np.abs(moves[i]).max() for i in group)
            longest = np.clip(miss / rate, -_LONGEST_STEP * room, _LONGEST_STEP * room)
            for length in longest * 0.5 ** np.arange(_HALVINGS):
                moved = with_leaves(point, {i: point[i] + length * moves[i] for i in group})
                values, gradient = self._at(moved, switch, entry)
                is_closer = abs(goal - values[switch, entry]) <= abs(miss)
                if is_closer and values[switch, entry] != value and self._keeps_definite(moved):
                    point = moved
                    break
            else:
                break
        return point

    def _keeps_definite(self, point: Point) -> bool:
        return all(is_definite(point[i]) for i in self._definite)

    def _direction(self, i: int, value: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        """An ascent direction from the gradient G. For a definite S, S G S keeps it well scaled."""
        if i not in self._arguments.symmetric:
            return gradient
        return symmetric_part(value @ gradient @ value if i in self._definite else gradient)


def _patterns(signs: np.ndarray) -> set[tuple[int, ...]]:
    return set(map(tuple, signs.T.tolist()))
