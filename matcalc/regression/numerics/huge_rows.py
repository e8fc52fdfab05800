"""Least squares where a few rows dwarf the others, as a fill value makes them.

Centring such data rounds the ordinary rows away, and the columns then look dependent. So the two
kinds of rows are factorised apart, and joined by a QR factorisation that pivots on rows and
columns, which keeps each row's own digits (Powell and Reid).
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from matcalc.arrays import Array, epsilon, namespace
from matcalc.optimize.control import Flag, loop, select, when
from matcalc.optimize.dense import invert_triangle, norms
from matcalc.regression.drivers.rows import Block, Rows
from matcalc.regression.numerics import kernels
from matcalc.regression.numerics.factorisation import Reduction
from matcalc.regression.numerics.scaling import Scaling
from matcalc.regression.numerics.triangles import Triangle

_ROWS_SAMPLED = 128
_LARGEST_SHARE = 0.25  # Of the rows. More than that are not outliers, but the data's own range.

# Shares of the digits, and so powers of eps.
_HUGE = 1 / 3  # That a huge entry takes from the others of its column, when they are centred.
_TRUSTED = 0.5  # That a pivot must keep, since one step of refinement then restores the rest.


def huge_ratio(array: Array) -> float:
    """The multiple of a typical entry from which one is huge: it takes a third of the digits."""
    return epsilon(array) ** -_HUGE


def entry_limits(rows: Rows) -> Array:
    """For each column of X, the size from which a weighted entry is huge."""
    logarithms, counts = rows.sample(_ROWS_SAMPLED).fold(_log_sizes)
    xp = namespace(logarithms)
    typical = xp.exp(logarithms / xp.maximum(counts, 1))  # The geometric mean.
    return xp.where(counts > 0, huge_ratio(typical) * typical, np.inf)


def _sizes(X: Array, weights: Array) -> Array:
    return namespace(X).abs(X) * weights[:, None] ** 0.5


def _log_sizes(block: Block) -> tuple[Array, Array]:
    xp, stride = namespace(block.X), max(len(block.X) // _ROWS_SAMPLED, 1) | 1
    sizes = _sizes(block.X[::stride], block.weights[::stride])
    return xp.log(xp.where(sizes > 0, sizes, 1)).sum(axis=0), (sizes > 0).sum(0, dtype=sizes.dtype)


def is_huge(block: Block, limits: Array) -> Array:
    """For each row, whether it has a huge entry."""
    return namespace(limits).any(_sizes(block.X, block.weights) > limits, axis=1)


def _count_huge(block: Block, limits: Array) -> Array:
    return is_huge(block, limits).sum()


def has_huge_rows(rows: Rows, limits: Array, count: Array) -> Array:
    """Whether some, but few, of the `count` rows that are present are huge."""
    huge = rows.fold(_count_huge, limits)
    return (huge > 0) & (huge <= namespace(huge).maximum(_LARGEST_SHARE * count, 1))


def occur(rows: Rows) -> Array:
    """`has_huge_rows`, for a caller that has neither the limits nor the count."""
    return has_huge_rows(rows, entry_limits(rows), rows.fold(_count_present))


def _count_present(block: Block) -> Array:
    return (block.weights > 0).sum()


def seem_to_swamp(rows: Rows, scaling: Scaling, sizes: Array) -> Array:
    """Whether a few huge rows make up nearly all of several scaled columns, of these norms."""
    limits = entry_limits(rows)
    typical_entry = sizes * scaling.x_unit * (scaling.weight_unit / scaling.count) ** 0.5
    lopsided = (typical_entry > limits).sum() > 1
    return when(lopsided, lambda: has_huge_rows(rows, limits, scaling.count), lopsided)


def is_blurred(plain: Reduction) -> Array:
    """Whether under a third of the digits are left."""
    return ~(plain.condition * epsilon(plain.theta) < 1 / huge_ratio(plain.theta))


def is_ill_conditioned(plain: Reduction) -> Array:
    """Whether a reduction has lost half its digits or a direction, as huge rows would make it."""
    ill_conditioned = ~(plain.condition < epsilon(plain.theta) ** -_TRUSTED)
    return ill_conditioned | (plain.rank < plain.scaling.parameters)


def rescued(
    plain: Reduction, ordinary: Triangle, huge: Triangle, alpha: Array | None, graded: bool
) -> Reduction:
    """The reduction from the two triangles if a `graded` one will do, and can be trusted.

    Otherwise it is the `plain` one of all the rows, marked if the huge ones have swamped it.
    """
    size, eps = plain.scaling.parameters, epsilon(plain.theta)
    design = ordinary.factor[:size, :size]
    seen = (abs(design.diagonal()) > eps**_TRUSTED * norms(design)[: len(design)]).sum()
    # The ordinary rows by themselves have more directions, or far more digits in them.
    blurred = is_blurred(plain) & (seen >= plain.rank)
    plain = plain._replace(swamped=(seen > plain.rank) | blurred)
    if not graded or len(design) < size:
        return plain
    joined, trusted = _joined(plain, ordinary, huge, alpha)
    return select(trusted & (seen == size), joined, plain)


def _joined(
    plain: Reduction, ordinary: Triangle, huge: Triangle, alpha: Array | None
) -> tuple[Reduction, Flag]:
    """The reduction of both triangles, and whether the huge rows' own rounding leaves it right."""
    scaling = ordinary.scaling.penalised(alpha)
    xp, size, leading = namespace(scaling.unit), scaling.parameters, scaling.leading
    top, roots = huge.rescaled(scaling), scaling.penalty_roots(0.0 if alpha is None else alpha)
    penalty = xp.pad(xp.diag(roots), ((0, 0), (0, top.shape[1] - size)))
    rest, factor, order = _pivoted(xp.concatenate([top, penalty, ordinary.rescaled(scaling)]), size)
    inverse = invert_triangle(factor[:, order])[xp.argsort(order)]
    coordinates = factor[:, size:]
    theta = inverse @ coordinates
    if leading:  # Turn the columns so that the first moves only the intercept.
        turn = xp.linalg.qr(inverse[leading:].T, mode="complete")[0][:, ::-1]
        inverse, coordinates = inverse @ turn, turn.T @ coordinates

    # Huge rows that differ round each other. That is harmless while each gives a huge pivot.
    noise = epsilon(top) * xp.abs(top[leading:, :size]).max(initial=0)
    pivots = xp.abs(factor[:, order].diagonal())
    weakest = pivots[xp.minimum(huge.scaling.count, size) - 1]
    joined = plain._replace(
        scaling=replace(scaling, count=plain.scaling.count, weight=plain.scaling.weight),
        design=factor[:, :size],
        targets=factor[:, size:],
        inverse_factor=inverse,
        coordinates=coordinates,
        theta=theta,
        residual=xp.maximum(norms(rest[:, size:]) ** 2 - norms(roots[:, None] * theta) ** 2, 0),
        curvature=None
        if alpha is None
        else _identity(inverse) - kernels.gram(roots[:, None] * inverse),
        rank=xp.int32(size),
        dependent=xp.zeros_like(plain.dependent),
        graded=np.True_,
        swamped=np.False_,
    )
    return joined, (noise * huge_ratio(top) < weakest) & xp.isfinite(theta).all()


def _identity(matrix: Array) -> Array:
    return namespace(matrix).eye(len(matrix), dtype=matrix.dtype)


class _Elimination(NamedTuple):
    rest: Array  # The rows and columns still to be eliminated, with zeros for the others.
    factor: Array
    order: Array  # The pivot column of each row of the factor.


def _pivoted(table: Array, size: int) -> _Elimination:
    """Householder's QR of the first `size` columns, each pivot being the largest entry left."""
    xp = namespace(table)
    rows, columns, steps = (xp.arange(count, dtype="int32") for count in (*table.shape, size))

    def eliminate(state: _Elimination) -> _Elimination:
        row, column = divmod(xp.abs(state.rest[:, :size]).argmax().astype("int32"), size)
        mirror = state.rest[:, column] / state.rest[row, column]
        length = xp.sqrt(mirror @ mirror)
        mirror += length * (rows == row)
        rest = state.rest - xp.outer(mirror, mirror @ state.rest / (length * (1 + length)))
        now = steps == (state.order >= 0).sum()
        return _Elimination(
            xp.where((rows == row)[:, None] | (columns == column), 0, rest),
            xp.where(now[:, None], rest[row], state.factor),
            xp.where(now, column, state.order),
        )

    first = _Elimination(table, xp.zeros_like(table[:size]), 0 * steps - 1)
    return loop(lambda state: state.order[-1] < 0, eliminate, first)
