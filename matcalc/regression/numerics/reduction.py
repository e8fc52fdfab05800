"""Reduce the rows to a small factorisation: by the Gram matrix where that is safe, else by QR."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from matcalc.arrays import FLOAT32, FLOAT64, Array, is_jax, namespace
from matcalc.optimize.control import when
from matcalc.regression.drivers.rows import Block, Rows, are_unit, shares_of, total
from matcalc.regression.numerics import huge_rows, kernels
from matcalc.regression.numerics.factorisation import Reduction, from_gram, from_triangle
from matcalc.regression.numerics.scaling import (
    Scaling,
    centred,
    mean_of,
    times_root_weights,
)
from matcalc.regression.numerics.triangles import triangle_of
from matcalc.regression.numerics.wide import from_row_gram

# A Gram matrix G with a unit diagonal gives standard errors with a relative error of about
# eps |inv(G)|. These are the largest |inv(G)| at which it is used.
_LIMIT_SMALL = 1e3  # Twelve digits, for a small problem or a solution that is not refined.
_LIMIT_LARGE = 1e8  # Seven digits.
_LIMIT_PRECONDITIONER = 16.0  # Six digits, from a float32 Gram matrix of float64 data.
_LIMIT_FLOAT32 = 64.0  # When all is float32, QR is little better up to here.

_MANY_COLUMNS = 128  # From here on, a Gram matrix is bound by arithmetic, not by memory.
_TINY = 2**14  # Entries. Up to here QR is as fast on a device, and has half as much to compile.
_FEWEST_WIDE_ROWS = 12  # With fewer, QR is as fast, and it can say which columns are dependent.
_ROWS_FOR_CENTRE = 128  # Plus one per column. A rougher centre would worsen the condition number.
_ROWS_PROBED, _COLUMNS_PROBED = 1024, 64
_PROBE_EXCESS = 4  # By which so few rows may overstate |inv(G)|.


def reduce_rows(
    rows: Rows,
    leading: int,
    alpha: Array | None = None,
    *,
    refined: bool = False,
    shears: bool = True,
) -> Reduction:
    """Factorise the design with `leading` constant columns and the ridge penalty `alpha`.

    It tries the Gram matrix of the columns, or on wide host data that of the rows, and falls back
    on QR. If the solution will be `refined`, a less accurate Gram matrix will do, even one in
    float32. With `shears=False` huge rows are not eliminated, so the columns stay X's own.
    """

    def by_qr() -> Reduction:
        shear = huge_rows.shear_of(rows, leading) if shears and rows.thorough else None
        triangle = triangle_of(rows, leading, shear)
        found = from_triangle(triangle, alpha, rows.resolution, rows.thorough)
        if shears and not rows.thorough:
            return found._replace(unsolved=found.unsolved | huge_rows.occur(rows))
        return found

    tiny = is_jax(rows.data.X) and rows.batch_size == 1 and rows.count * rows.features <= _TINY
    limit = _LIMIT_LARGE if refined and not rows.small else _LIMIT_SMALL
    if refined and not is_jax(rows.data.X) and _FEWEST_WIDE_ROWS <= rows.count < rows.features:
        return from_row_gram(rows, leading, alpha, limit) or by_qr()
    if tiny or rows.count < leading + rows.features:
        return by_qr()
    if refined and _gram_is_costly(rows):
        condition = _probe(rows, leading, alpha)
        if not condition**2 <= _LIMIT_LARGE:
            return by_qr()
        if (rough := _in_float32(rows, leading, alpha, condition)) is not None:
            return rough
    found = _by_gram(rows, leading, alpha, rows.dtype)
    trusted = found.condition**2 <= (limit if rows.dtype == FLOAT64 else _LIMIT_FLOAT32)
    if shears and found.theta.size:
        lost = trusted & found.loses_residual()
        trusted &= ~when(lost, partial(huge_rows.occur, rows), lost)
    if shears and is_jax(trusted) and rows.thorough:  # Both branches must have one structure.
        found = found._replace(scaling=replace(found.scaling, shear=huge_rows.no_shear(rows)))
    return when(~trusted, by_qr, found)


def reduce_roughly(rows: Rows, leading: int) -> Reduction | None:
    """The reduction from a float32 Gram matrix, unless that saves no time or cannot be refined."""
    if not _gram_is_costly(rows):
        return None
    return _in_float32(rows, leading, None, _probe(rows, leading, None))


def _gram_is_costly(rows: Rows) -> bool:
    """Whether a Gram matrix takes as long as several passes over the rows."""
    is_tall = rows.count > rows.features >= _MANY_COLUMNS
    return is_tall and not rows.small and not is_jax(rows.data.X)


def _in_float32(
    rows: Rows, leading: int, alpha: Array | None, probed_condition: Array | float
) -> Reduction | None:
    """From a float32 Gram matrix, unless the probed or the true condition number forbids it."""
    if not probed_condition**2 <= _PROBE_EXCESS * _LIMIT_PRECONDITIONER:
        return None
    found = _by_gram(rows, leading, alpha, FLOAT32)
    if not found.condition**2 <= _LIMIT_PRECONDITIONER:
        return None
    lost = found.loses_residual(float(np.finfo(FLOAT32).eps))
    return None if lost and huge_rows.occur(rows) else found


def _centre(rows: Rows, leading: int) -> Array:
    """Near the mean of [X y], from a sample; or without a constant column, zero."""
    if not leading:
        columns = rows.features + rows.data.targets.shape[1]
        return namespace(rows.data.X).zeros(columns, rows.dtype)
    return rows.sample(_ROWS_FOR_CENTRE + rows.features).fold(_mean, merge=_merge_means)[1]


def _mean(block: Block) -> tuple[Array, Array]:
    weight, shares = shares_of(block.weights)
    return weight, mean_of(shares, namespace(block.X).concatenate(block[:2], axis=1))


def _merge_means(left: tuple[Array, Array], right: tuple[Array, Array]) -> tuple[Array, Array]:
    weight = left[0] + right[0]
    return weight, left[1] + (right[1] - left[1]) * (right[0] / (weight + (weight == 0)))


def _probe(rows: Rows, leading: int, alpha: Array | None) -> Array | float:
    """The condition of a few rows and columns. That of the whole design is seldom smaller."""
    block = rows.sample(_ROWS_PROBED).data
    X = np.asarray(block.X)
    X = X[:, np.flatnonzero((X[0] != X).any(axis=0))[:_COLUMNS_PROBED]]
    few = rows.holding(block._replace(X=X, targets=X[:, :0]))
    few.resolution = 0.0  # It may have had an entry for each of the original columns.
    if not X.size:
        return 1.0
    return _by_gram(few, leading, alpha, FLOAT64).condition


@dataclass(frozen=True)
class _Gram:
    """The Gram matrix of a block's centred table, its count of rows and their weight."""

    leading: int
    dtype: np.dtype

    def __call__(self, block: Block, centre: Array) -> tuple[Array, Array, Array]:
        X, y, weights, labels = block[:4]
        table = centred(X, y, labels, centre, self.leading, self.dtype)
        gram = kernels.gram(times_root_weights(table, weights)).astype(centre.dtype, copy=False)
        count: Any = np.int64(len(X)) if are_unit(weights) else (weights != 0).sum()
        return gram, count, total(weights)


def _by_gram(rows: Rows, leading: int, alpha: Array | None, dtype: np.dtype) -> Reduction:
    """The units are applied afterwards. Data whose squares leave the range are not trusted."""
    centre = _centre(rows, leading)
    gram, count, weight = rows.fold(_Gram(leading, dtype), centre)
    limits, squares, split = np.finfo(dtype), gram.diagonal()[leading:], rows.features
    spread = (squares / weight) ** 0.5
    scaling = Scaling.of(count, weight, centre, spread, split, leading).penalised(alpha)
    if alpha is not None:
        squares = squares + alpha * (np.arange(len(squares)) < split)
    in_range = (squares.min() > float(limits.tiny) ** 0.5) & (squares.sum() < np.inf)
    # Out of range the gains are zero, so that Cholesky's factorisation fails.
    gains = in_range / scaling.padded(scaling.unit, 1) / scaling.weight_unit**0.5
    gram *= gains
    gram *= gains[:, None]
    return from_gram(gram, scaling, alpha, rows.resolution, float(limits.eps))
