"""Reduce the rows to a small factorisation: by the Gram matrix where that is safe, else by QR."""

from dataclasses import dataclass, replace
from functools import partial

import jax
import numpy as np

from matcalc.arrays import FLOAT32, FLOAT64, Array, is_jax, namespace
from matcalc.optimize.control import each, when
from matcalc.optimize.dense import cholesky, invert_triangle, norms
from matcalc.regression.drivers.rows import Block, Rows
from matcalc.regression.numerics import huge_rows, kernels
from matcalc.regression.numerics.factorisation import (
    Reduction,
    from_gram,
    from_triangle,
    largest_singular_value,
)
from matcalc.regression.numerics.scaling import Scaling, scaling_of
from matcalc.regression.numerics.triangles import Triangle, triangle_of

# A Gram matrix G with a unit diagonal gives standard errors with a relative error of about
# eps |inv(G)|. These are the largest |inv(G)| at which it is used.
_LIMIT_SMALL = 1e3  # Twelve digits, for problems that are solved to the last digit.
_LIMIT_LARGE = 1e8  # Seven digits.
_LIMIT_PRECONDITIONER = 16.0  # Six digits, from a float32 Gram matrix of float64 data.
_LIMIT_FLOAT32 = 64.0  # When all is float32, QR is little better up to here.

_MANY_COLUMNS = 128  # From here on, a pass costs its products rather than its reading.
_TINY = 2**12  # Entries. Up to here a Gram matrix would save a device less than it costs to trace.
_ROWS_SAMPLED = 1024
_COLUMNS_PROBED = 64
_FLOAT32_EXPONENTS = 64  # Half of its range, so that squares fit.


def reduce_rows(
    rows: Rows,
    leading: int,
    alpha: Array | None = None,
    *,
    refined: bool = False,
    graded: bool = True,
) -> Reduction:
    """Factorise the design with `leading` constant columns and the ridge penalty `alpha`.

    A caller whose solution will be `refined` lets a float32 Gram matrix serve float64 data. One
    that needs the triangle itself cannot use a `graded` factorisation.
    """

    def by_qr() -> Reduction:
        plain = from_triangle(triangle_of(rows, leading), alpha, rows.resolution)
        if rows.rescues:
            rescue = partial(_rescued, rows, plain, alpha, graded)
            return when(huge_rows.is_ill_conditioned(plain), rescue, plain)
        lost = huge_rows.is_blurred(plain) | (plain.rank < plain.scaling.parameters)
        sizes = norms(plain.design)[leading:]
        suspect = partial(huge_rows.seem_to_swamp, rows, plain.scaling, sizes)
        return plain._replace(swamped=when(lost, suspect, lost))

    tiny = is_jax(rows.data.X) and rows.fits == 1 and rows.count * rows.features <= _TINY
    if tiny or rows.count < leading + rows.features:
        return by_qr()
    sample = rows.sample(_ROWS_SAMPLED)
    scaling = scaling_of(sample, leading)
    if sample is not rows and not scaling.spread[rows.features :].all():
        scaling = scaling_of(rows, leading)  # The sample gave a rare target no unit.
    scaling = scaling.penalised(alpha)
    if refined and rows.features >= _MANY_COLUMNS and not rows.small and sample is not rows:
        condition = _probe(sample, scaling, alpha)
        exponents = abs(np.log2(scaling.unit)).max() + abs(np.log2(scaling.weight_unit))
        if exponents < _FLOAT32_EXPONENTS and condition**2 <= 4 * _LIMIT_PRECONDITIONER:
            reduction = _by_gram(rows, scaling, alpha, FLOAT32)
            if (condition := reduction.condition) ** 2 <= _LIMIT_PRECONDITIONER:
                return reduction
            del reduction
        if not condition**2 <= _LIMIT_LARGE:
            return by_qr()
    reduction = _by_gram(rows, scaling, alpha, rows.dtype)
    limit = _LIMIT_SMALL if rows.small else _LIMIT_LARGE
    limit = limit if rows.dtype == FLOAT64 else _LIMIT_FLOAT32
    return when(~(reduction.condition**2 <= limit), by_qr, reduction)


def _rescued(rows: Rows, plain: Reduction, alpha: Array | None, graded: bool) -> Reduction:
    limits = huge_rows.entry_limits(rows)

    def apart() -> Reduction:
        return huge_rows.rescued(plain, *split(rows, plain.scaling.leading, limits), alpha, graded)

    return when(huge_rows.has_huge_rows(rows, limits, plain.scaling.count), apart, plain)


def split(rows: Rows, leading: int, limits: Array) -> tuple[Triangle, Triangle]:
    """The triangles of the ordinary rows, and of those with an entry beyond its limit."""
    huge = rows.map(lambda block: huge_rows.is_huge(block, limits))

    def triangle(kept: Array) -> Triangle:
        weights = kept if rows.data.weights is None else rows.data.weights * kept
        return triangle_of(rows.holding(rows.data._replace(weights=weights)), leading)

    both = each(triangle, namespace(huge).stack([~huge, huge], axis=1))
    return jax.tree.map(lambda leaf: leaf[..., 0], both), jax.tree.map(
        lambda leaf: leaf[..., 1], both
    )


def _probe(sample: Rows, scaling: Scaling, alpha: Array | None) -> Array | float:
    """The condition of a few rows and columns. That of the whole design is seldom smaller."""
    columns = sample.fold(_first_columns, scaling)
    if alpha is not None:
        columns = columns + np.diag(scaling.penalties(alpha)[:_COLUMNS_PROBED])
    if not (varies := columns.diagonal() > 0).any():
        return 1.0
    inverse = invert_triangle(cholesky(columns[varies][:, varies]))
    return largest_singular_value(inverse, np.sqrt(columns.diagonal()[varies]))


def _first_columns(block: Block, scaling: Scaling) -> Array:
    return kernels.gram(scaling.table(block)[:, :_COLUMNS_PROBED])


@dataclass(frozen=True)
class _Gram:
    """The Gram matrix of a block's table, its count of rows and their weight."""

    dtype: np.dtype

    def __call__(self, block: Block, scaling: Scaling) -> tuple[Array, Array, Array]:
        gram = kernels.gram(scaling.table(block, self.dtype)).astype(block.X.dtype, copy=False)
        return gram, (block.weights > 0).sum(), block.weights.sum()


def _by_gram(rows: Rows, scaling: Scaling, alpha: Array | None, dtype: np.dtype) -> Reduction:
    plain, factors = (scaling, None) if rows.small else scaling.unscaled()
    gram, count, weight = rows.fold(_Gram(dtype), plain)
    if factors is not None:
        gram *= factors
        gram *= factors.T
    scaling = replace(scaling, count=count, weight=weight)
    return from_gram(gram, scaling, alpha, rows.resolution, dtype)
