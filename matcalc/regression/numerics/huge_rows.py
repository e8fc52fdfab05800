"""Rows that dwarf the others, as fill values and heavy weights make them.

One huge entry is harmless: its column gets a huge unit. Several in one row make their columns look
parallel, since centring rounds the ordinary rows away. So a multiple of one such column is
subtracted from the others, as in Gaussian elimination, until each huge row has one huge entry.
Every model then solves an ordinary problem in those columns.
"""

import math
from typing import NamedTuple

import jax
import numpy as np

from matcalc.arrays import Array, epsilon, is_jax, namespace
from matcalc.optimize.control import Flag, known_false, loop, select, when
from matcalc.optimize.dense import absolute, cholesky, cholesky_solve
from matcalc.optimize.steps import ROUNDINGS
from matcalc.regression.drivers.rows import Block, Rows

_ROWS_SAMPLED = 128
_LARGEST_SHARE = 0.5  # Of the rows. More than that are not outliers, but the data's own range.

# An entry's size, as a multiple of its column's typical one: powers of 1/eps.
_HUGE = 1 / 3  # From here on, leverages are inaccurate.
_SWAMPING = 1 / 2  # From here on refinement cannot restore the digits, so the row is eliminated.


def huge_ratio(array: Array) -> float:
    """The multiple of a typical entry from which one is huge."""
    return epsilon(array) ** -_HUGE


class Shear(NamedTuple):
    """The column operations [X y] − X[:, pivots] @ multipliers. Pickles hold its field names.

    It has a fixed number of steps. Those that were not needed are zero.
    """

    active: Flag  # Whether there are huge rows. If not, it changes nothing.
    centre: Array  # An ordinary row, which a huge one is made to equal but for its pivot.
    typical: Array  # The size of a weighted entry, in each column.
    pivots: Array
    sizes: Array  # Of each pivot, as a multiple of the typical entry.
    multipliers: Array
    inverse: Array  # The multipliers that undo it, when they are added.

    def applied(self, table: Array) -> Array:
        """Rows of X or of [X y] in the new columns. What has cancelled to rounding is dropped."""
        centre = self.centre[None, : table.shape[1]]

        def eliminated() -> Array:
            return self.deviations(table - centre) + self.linear(centre)

        return when(self.active, eliminated, table)

    def linear(self, table: Array) -> Array:
        """The operations alone."""
        return table - table[:, self.pivots] @ self.multipliers[:, : table.shape[1]]

    def deviations(self, table: Array) -> Array:
        """`applied`, for differences between rows."""
        eps, pivots = epsilon(table), table[:, self.pivots]
        multipliers = self.multipliers[:, : table.shape[1]]
        rounding = ROUNDINGS * eps * (absolute(pivots) @ absolute(multipliers))
        rest = table - _flushed(pivots @ multipliers, rounding)
        return _flushed(rest, namespace(rest).minimum(rounding, eps**_SWAMPING * absolute(table)))

    def undone(self, table: Array) -> Array:
        """The inverse of `linear`."""
        return table + table[:, self.pivots] @ self.inverse[:, : table.shape[1]]

    def at_pivots(self, values: Array, features: int) -> Array:
        """A row for each feature, from one for each step: zeros, but for the pivots'."""
        return (np.arange(features)[:, None] == self.pivots).astype(values.dtype) @ values

    def slopes(self, sheared: Array) -> Array:
        """The coefficients of the columns of X, from those of the new columns."""
        features = len(sheared)
        return sheared - self.at_pivots(self.multipliers[:, :features] @ sheared, features)

    def minimum_norm_correction(self, slopes: Array, row_space: Array, dependent: Array) -> Array:
        """What to add to `slopes` so that their norm is least in X's columns, not the new ones.

        It lies outside the orthonormal `row_space`, and comes from Woodbury's identity.
        """
        xp, features = namespace(slopes), len(slopes)
        movable = dependent & (self.at_pivots(self.sizes, features) == 0)
        pulls = self.multipliers[:, :features]
        pulls = (pulls - pulls @ row_space @ row_space.T) * movable
        triangle = cholesky(xp.eye(len(pulls), dtype=pulls.dtype) + pulls @ pulls.T)
        return pulls.T @ cholesky_solve(triangle, self.slopes(slopes)[self.pivots])


def _flushed(values: Array, rounding: Array) -> Array:
    """Zero for the values that are below their rounding error. Derivatives are left alone."""
    noise = namespace(values).where(absolute(values) < rounding, values, 0)
    return values - (jax.lax.stop_gradient(noise) if is_jax(noise) else noise)


def no_shear(rows: Rows) -> Shear:
    """A shear that changes nothing."""
    xp, columns = namespace(rows.data.X), rows.features + rows.data.targets.shape[1]
    steps = xp.zeros((min(rows.features, rows.count), columns), rows.dtype)
    return Shear(
        np.False_, steps[0], steps[0], xp.zeros(len(steps), "int32"), steps[:, 0], steps, steps
    )


def shear_of(rows: Rows, leading: int) -> Shear | None:
    """The shear for the huge rows among these. With a `leading` constant, offsets are ignored."""
    typical = _typical_entries(rows)
    survey = rows.fold(_survey, typical, merge=_merge_surveys)
    if known_false(active := survey.finds_outliers()):
        return None
    return eliminate(rows, typical, survey.ordinary.entries * bool(leading), active)


def eliminate(rows: Rows, typical: Array, centre: Array, active: Flag) -> Shear:
    """Gaussian elimination of the rows less `centre`, for as long as the largest entry swamps."""
    xp, features = namespace(typical), rows.features
    first = no_shear(rows)._replace(active=active, centre=centre, typical=typical)
    columns, steps = np.arange(len(typical)), np.arange(len(first.pivots))

    def step(state: tuple[Shear, Flag]) -> tuple[Shear, Flag]:
        shear = state[0]
        free = shear.at_pivots(xp.sign(shear.sizes), len(typical)) == 0
        gains = (free / typical)[:features]
        size, row = rows.fold(_largest_row, shear, gains, merge=_larger)
        relative = absolute(row) / typical
        pivot = xp.argmax(relative[:features] * free[:features]).astype("int32")
        # Eliminate from y only if it is huge in this row too. Otherwise `Scaling.base` stays zero.
        wanted = (columns < features) | (size * relative > huge_ratio(row) * relative[pivot])
        ratios = xp.where(wanted & free & (columns != pivot), row / row[pivot], 0)
        now = steps == (shear.sizes > 0).sum()
        extended = shear._replace(
            pivots=xp.where(now, pivot, shear.pivots),
            sizes=xp.where(now, size, shear.sizes),
            multipliers=shear.multipliers + xp.outer(now - shear.multipliers[:, pivot], ratios),
            inverse=shear.inverse + xp.outer(now, ratios),
        )
        swamps = (size > epsilon(row) ** -_SWAMPING) & xp.isfinite(row).all() & now.any()
        return select(swamps, extended, shear), swamps

    return loop(lambda state: state[1], step, (first, active))[0]


def occur(rows: Rows) -> Array:
    """Whether a few rows swamp the others."""
    return rows.fold(_survey, _typical_entries(rows), merge=_merge_surveys).finds_outliers()


def entry_limits(rows: Rows) -> Array:
    """For each column of X, the size from which a weighted entry is huge."""
    typical = _typical_entries(rows)[: rows.features]
    return huge_ratio(typical) * typical


def is_huge(block: Block, limits: Array) -> Array:
    """For each row, whether it has a huge entry."""
    return (absolute(block.X) / limits).max(axis=1) * block.weights**0.5 > 1


def _typical_entries(rows: Rows) -> Array:
    """The geometric mean of the weighted entries of each column of [X y].

    It is infinite for a column of zeros, and for one that spans so many magnitudes, as a Gaussian
    bump does, that no size is typical. Neither has huge entries.
    """
    counts, sums, squares = rows.sample(_ROWS_SAMPLED).fold(_log_sizes)
    xp = namespace(sums)
    mean = sums / xp.maximum(counts, 1)
    clustered = squares < counts * (mean**2 + math.log(huge_ratio(sums)) ** 2)
    return xp.where(clustered, xp.exp(mean), np.inf)


def _table(block: Block) -> Array:
    return namespace(block.X).concatenate([block.X, block.targets], axis=1)


def _log_sizes(block: Block) -> tuple[Array, Array, Array]:
    """The count, sum and sum of squares of log |entry| in each column, without the outliers."""
    xp, sizes = namespace(block.X), absolute(_table(block)) * block.weights[:, None] ** 0.5
    kept = sizes > 0
    logarithms = xp.log(xp.where(kept, sizes, 1))
    mean = logarithms.sum(axis=0) / xp.maximum(kept.sum(axis=0, dtype=sizes.dtype), 1)
    kept &= logarithms <= mean + math.log(huge_ratio(sizes))
    logarithms = xp.where(kept, logarithms, 0)
    return kept.sum(axis=0, dtype=sizes.dtype), logarithms.sum(axis=0), (logarithms**2).sum(axis=0)


class _Row(NamedTuple):
    """The row with the highest score."""

    score: Array
    entries: Array


def _best_row(scores: Array, table: Array) -> _Row:
    return _Row(scores.max(), table[scores.argmax()])


def _larger(left: _Row, right: _Row) -> _Row:
    return select(left.score >= right.score, left, right)


def _largest_row(block: Block, shear: Shear, gains: Array) -> _Row:
    table = shear.deviations(_table(block) - shear.centre)
    sizes = (absolute(table[:, : len(gains)]) * gains).max(axis=1)
    return _best_row(
        namespace(sizes).where(block.weights > 0, sizes * block.weights**0.5, 0), table
    )


class _Survey(NamedTuple):
    swamping: Array  # How many rows have an entry that swamps, and how many have several.
    present: Array
    ordinary: _Row  # Of the heaviest rows, the one with the smallest entries.

    def finds_outliers(self) -> Array:
        """Whether some rows swamp the others, but at most half of them.

        Both counts are tried, since one column that spans many magnitudes makes the first large.
        """
        few = (self.swamping <= _LARGEST_SHARE * self.present) | (self.swamping == 1)
        return namespace(few).any((self.swamping > 0) & few)


def _survey(block: Block, typical: Array) -> _Survey:
    xp, roots = namespace(block.X), block.weights**0.5
    relative = absolute(block.X) / typical[: block.X.shape[1]]
    counts = (relative * roots[:, None] > epsilon(relative) ** -_SWAMPING).sum(1, dtype="int32")
    swamping, sizes = (counts > np.arange(2, dtype="int32")[:, None]).sum(1), relative.max(axis=1)
    ordinary = _best_row(xp.where(sizes > 0, roots / sizes, 0), _table(block))
    return _Survey(swamping, (roots > 0).sum(), ordinary)


def _merge_surveys(left: _Survey, right: _Survey) -> _Survey:
    counts = left.swamping + right.swamping, left.present + right.present
    return _Survey(*counts, _larger(left.ordinary, right.ordinary))
