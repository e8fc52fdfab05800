"""Least squares in one pass over data that arrive in chunks."""

import threading
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, NamedTuple, Self

import jax
import numpy as np

from matcalc.arrays import Array, ArrayLike, device_of, epsilon, is_jax, is_traced, to_device
from matcalc.errors import InputError
from matcalc.optimize.dense import absolute, norms
from matcalc.optimize.options import read_flag
from matcalc.optimize.steps import ROUNDINGS
from matcalc.regression.data.gate import Data, Schema, read_data
from matcalc.regression.data.parameters import read_penalty
from matcalc.regression.data.tables import entry_labels
from matcalc.regression.drivers.host import HostRows
from matcalc.regression.drivers.rows import Block, Rows
from matcalc.regression.models.least_squares import LinearFit, linear_fit
from matcalc.regression.numerics import huge_rows
from matcalc.regression.numerics.factorisation import Reduction, from_triangle
from matcalc.regression.numerics.moments import Moments, merge_moments, moments_of
from matcalc.regression.numerics.quadratic import solution_of
from matcalc.regression.numerics.scaling import Scaling
from matcalc.regression.numerics.triangles import Triangle, merge, triangle_of
from matcalc.regression.results.fit import finalised, warn_of_dependence
from matcalc.regression.results.storage import reduced

_DEVICE_ROUNDING = 32  # Of a factorisation on a device, in units of its precision.
_ILL_CONDITIONED = 0.5  # A power of 1/eps: a condition number that costs half the digits.


class Seen(NamedTuple):
    """All that is kept of some chunks. Pickles hold its field names."""

    schema: Schema
    dtype: str
    on_host: bool
    resolution: Array | float
    moments: Moments
    triangles: list[Triangle]  # Of ordinary rows, from the most rows to the fewest.
    huge: list[Triangle]  # At most one: that of the rows that dwarf the others.


class RunningLeastSquares:
    """Least squares or ridge regression of chunks of rows, in one pass and as accurately as QR.

    It keeps triangular factors, never rows. Threads may share it, and it can be pickled and
    merged across processes.

    Examples:
        >>> running = RunningLeastSquares()
        >>> running = running.update([[0.0], [1.0]], [1.0, 3.0]).update([[2.0]], [5.0])
        >>> running.fit().coef.round(9)
        array([2.])
    """

    def __init__(self, intercept: bool = True) -> None:
        self.intercept = read_flag(intercept, "intercept")
        self._seen: Seen | None = None
        self._device: Any = None
        self._lock = threading.Lock()

    @property
    def rows(self) -> int:
        """The number of rows of positive weight so far."""
        seen = self._seen
        return sum(int(part.scaling.count) for part in seen.triangles + seen.huge) if seen else 0

    def __repr__(self) -> str:
        return f"RunningLeastSquares(intercept={self.intercept}, rows={self.rows})"

    def __reduce__(self) -> tuple:
        return reduced(self, {"intercept": self.intercept, "seen": self._seen})

    @classmethod
    def _restored(cls, state: dict[str, Any]) -> Self:
        running = cls(state["intercept"])
        if (seen := state["seen"]) is not None:
            parts = {name: list(map(_triangle, seen[name])) for name in ("triangles", "huge")}
            records = {"schema": Schema(**seen["schema"]), "moments": Moments(**seen["moments"])}
            running._seen = Seen(**seen | parts | records)
        return running

    def update(self, X: ArrayLike, y: ArrayLike, weights: ArrayLike | None = None) -> Self:
        """Add a chunk of any size, and return this object. A rejected chunk changes nothing.

        The columns of data frames are matched by name to those of the first chunk.
        """
        if is_traced(X, y, weights):
            raise InputError("update() keeps state, so call it outside jit, grad and vmap.")
        before = self._seen
        if before is not None:
            _refuse_new_columns(X, "X", before.schema.names)
            _refuse_new_columns(y, "y", before.schema.target_names)
        device = device_of(X, y, weights)
        data = read_data(X, y, weights, fitted=before and before.schema, may_be_empty=True)
        if not len(data.block.X):
            return self
        chunk = _summarised(data, int(self.intercept))
        with self._lock:
            if before is not None or self._seen is None:
                self._seen = _combined(self._seen, chunk)
                self._device = self._device or device
                return self
        return self.update(X, y, weights)  # Another thread's chunk came first, and set the columns.

    def merge(self, other: "RunningLeastSquares") -> Self:
        """Add the rows that `other` has seen, leaving it as it is, and return this object."""
        if not isinstance(other, RunningLeastSquares):
            raise InputError(f"merge() takes a RunningLeastSquares, not a {type(other).__name__}.")
        if other.intercept != self.intercept:
            raise InputError("One of the two has an intercept and the other has none.")
        with self._lock:
            if (theirs := other._seen) is not None:
                self._seen = _combined(self._seen, theirs)
                self._device = self._device or other._device
        return self

    def fit(self, alpha: ArrayLike = 0.0) -> LinearFit:
        """The least-squares fit of the rows so far, or with `alpha` their ridge fit."""
        if (seen := self._seen) is None or not seen.triangles:
            raise InputError("There are no rows of positive weight yet. Call update(X, y) first.")
        if is_traced(penalty := read_penalty(alpha)):
            raise InputError("fit() runs on the host, so alpha cannot be traced. Use ridge.")
        with np.errstate(all="ignore"):
            ordinary, huge = seen.triangles[-1], seen.huge
            for triangle in seen.triangles[-2::-1]:
                *dwarfing, ordinary = _merge_unless_swamped(triangle, ordinary)
                huge = huge + dwarfing
            found = from_triangle(reduce(merge, huge, ordinary), penalty, seen.resolution)
            if huge and _may_be_swamped(found):
                whole, unsolved = _sheared(ordinary, reduce(merge, huge))
                found = from_triangle(whole, penalty, seen.resolution)
                found = found._replace(unsolved=found.unsolved | unsolved)
            parameters = found.scaling.in_data_units(found.theta)
            solution = solution_of(found, found.theta, parameters, found.residual)
            fit = linear_fit(solution, seen.moments, penalty, None)
            nothing = np.empty((0, seen.schema.features))
            data = Data(Block(nothing, nothing, None), seen.schema, np.dtype(seen.dtype), True)
            fit = finalised(fit, data, found.unsolved)
        if penalty is None:
            warn_of_dependence(fit, found.rank, found.dependent)
        return fit if seen.on_host else to_device(fit, self._device)


def _triangle(stored: dict[str, Any]) -> Triangle:
    return Triangle(Scaling.restored(stored["scaling"]), stored["factor"])


def _refuse_new_columns(table: object, name: str, known: tuple | None) -> None:
    if not known:
        return
    columns, labels = getattr(table, "columns", ()), entry_labels(table)
    if labels is not None and all(label in labels for label in known):  # One row, read by label.
        columns = labels
    if new := [column for column in columns if column not in known]:
        raise InputError(
            f"{name} has the column {new[0]!r}, which the first chunk lacked. Give every chunk the "
            "same columns, with zeros for a dummy that has not appeared yet."
        )


@dataclass(frozen=True)
class _Factorise:
    leading: int

    def __call__(self, rows: Rows) -> tuple[Triangle, Moments, Array, Array | float]:
        summaries = triangle_of(rows, self.leading), moments_of(rows, self.leading)
        return *summaries, huge_rows.entry_limits(rows), rows.resolution


def _summarised(data: Data, leading: int) -> Seen:
    """One chunk's summary, on the host and in float64."""
    on_host = data.on_host
    if not is_jax(data.block.X):  # Host X stays there, whatever y and the weights are.
        data = replace(data, block=jax.device_get(data.block), on_host=True)
    triangle, moments, limits, resolution = _factorised(data, leading)
    if not np.isfinite(triangle.factor).all():
        data.require_finite()
        raise InputError("The chunk overflows its floating-point type. Scale it down.")
    with np.errstate(all="ignore"):
        parts = _split_off_huge(data, triangle, limits)
    if not data.on_host:
        resolution = np.maximum(resolution, _DEVICE_ROUNDING * np.finfo(data.dtype).eps)
    parts = [part for part in parts if part.scaling.count]
    return Seen(data.schema, data.dtype.name, on_host, resolution, moments, parts[:1], parts[1:])


def _split_off_huge(data: Data, whole: Triangle, limits: Array) -> list[Triangle]:
    """The triangles of a chunk's ordinary rows and of its huge ones, or else just the `whole`."""
    scaling, (X, y, weights) = whole.scaling, data.block[:3]
    # No entry exceeds the norm of its column, so most chunks need not be read again.
    centred = norms(whole.factor)[scaling.leading : scaling.parameters]
    bounds = (centred + 2 * absolute(scaling.scaled_centre)) * scaling.x_unit
    if not (bounds * scaling.weight_unit**0.5 > limits).any():
        return [whole]
    weights = np.ones(len(X)) if weights is None else weights
    huge = huge_rows.is_huge(Block(X if is_jax(X) else np.asarray(X), y, weights), limits)
    subsets = (data.holding(weights=weights * kept) for kept in (~huge, huge))
    parts = [_factorised(subset, scaling.leading)[0] for subset in subsets]
    return parts if parts[0].scaling.count else [whole]


def _factorised(data: Data, leading: int) -> tuple:
    tree = data.run(_Factorise(leading))
    if data.on_host:
        return tree
    return jax.tree.map(
        lambda v: v.astype(float if v.dtype.kind == "f" else int), jax.device_get(tree)
    )


def _combined(seen: Seen | None, other: Seen) -> Seen:
    if seen is None:
        return other
    ours, theirs = seen.schema, other.schema
    named = zip((ours.names, ours.target_names), (theirs.names, theirs.target_names), strict=True)
    if ours[:2] != theirs[:2] or any(a and b and a != b for a, b in named):
        raise InputError(
            f"The columns of X and y are {theirs.names or theirs.features} and "
            f"{theirs.target_names or theirs.targets}, but earlier they were "
            f"{ours.names or ours.features} and {ours.target_names or ours.targets}."
        )
    stack, huge = list(seen.triangles), seen.huge + other.huge
    for triangle in other.triangles:
        # Only factors of like size merge, so rounding grows with the logarithm of the chunks.
        while stack and stack[-1].scaling.count < 2 * triangle.scaling.count:
            *dwarfing, triangle = _merge_unless_swamped(stack.pop(), triangle)
            huge += dwarfing
        stack.append(triangle)
    return Seen(
        ours._replace(
            names=ours.names or theirs.names, target_names=ours.target_names or theirs.target_names
        ),
        np.promote_types(seen.dtype, other.dtype).name,
        seen.on_host and other.on_host,
        np.maximum(seen.resolution, other.resolution),
        merge_moments(seen.moments, other.moments),
        stack,
        [reduce(merge, huge)] if huge else [],
    )


def _merge_unless_swamped(left: Triangle, right: Triangle) -> list[Triangle]:
    """[merged], or [huge, ordinary] if the one with fewer rows would round the other away."""
    sizes = [_size(left.scaling), _size(right.scaling)]
    for few, many, (large, small) in ((left, right, sizes), (right, left, sizes[::-1])):
        dwarfs = ((large / huge_rows.huge_ratio(large) > small) & (small > 0)).sum() > 1
        if dwarfs and few.scaling.count <= many.scaling.count:
            return [few, many]
    return [merge(left, right)]


def _size(scaling: Scaling) -> Array:
    return absolute(scaling.centre) + scaling.spread


def _may_be_swamped(found: Reduction) -> Array:
    """Whether merging the huge rows without a shear may have rounded the others away."""
    ill_conditioned = ~(found.condition < epsilon(found.theta) ** -_ILL_CONDITIONED)
    return ill_conditioned | (found.rank < found.scaling.parameters) | found.loses_residual()


def _sheared(ordinary: Triangle, huge: Triangle) -> tuple[Triangle, Array]:
    """The two merged after a shear, and whether the huge rows have rounded each other away."""
    plain, far, split = ordinary.scaling, huge.scaling, huge.scaling.features
    rounding = ROUNDINGS * epsilon(huge.factor) * norms(huge.factor)
    huge = huge._replace(factor=np.where(absolute(huge.factor) < rounding, 0, huge.factor))
    root = (plain.weight / plain.count) ** 0.5
    typical = np.where(_size(plain) > 0, _size(plain) * root, np.inf)
    # Rows that are huge only by their weight dominate the mean, so centre on them.
    heavy = far.leading and (_size(far) / typical).max() * root < huge_rows.huge_ratio(typical)
    centre = far.centre if heavy else plain.centre
    # These stand in for the huge rows: they have the same Gram matrix about that centre.
    spreads = huge.in_data_units()[1][far.leading :]
    table = np.vstack([(far.centre - centre) * far.mass**0.5, spreads]) * far.weight_unit**0.5
    rows = HostRows(Block(table[:, :split], table[:, split:], None), 0.0, lambda: None, False)
    shear = huge_rows.eliminate(rows, typical, 0 * centre, np.True_)._replace(centre=centre)

    # Distinct huge rows add rounding error to each other, which must stay far below each pivot.
    noise = epsilon(table) * absolute(table[1:, :split] / typical[:split]).max(initial=0)
    needed = max(far.count - bool(heavy), np.count_nonzero(shear.sizes))
    weakest = shear.sizes[:needed].min(initial=np.inf)
    unsolved = noise * huge_rows.huge_ratio(table) > max(weakest, 1)
    return merge(ordinary.sheared(shear), huge.sheared(shear)), unsolved
