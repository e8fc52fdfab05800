"""Ridge regression for every penalty at once, and the choice of one by leave-one-out.

In the coordinates z of a `Spectrum`, with `targets` t and `values` σ, the solution is t/(1 + α σ²).
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from matcalc.arrays import Array, ArrayLike, epsilon, namespace
from matcalc.errors import InputError
from matcalc.optimize.control import Flag, each, known_false, known_true, select
from matcalc.optimize.dense import norms
from matcalc.optimize.options import read_flag
from matcalc.regression.data.gate import Data, read_data
from matcalc.regression.data.parameters import read_penalties
from matcalc.regression.drivers.rows import Block, Rows
from matcalc.regression.models.least_squares import have_unit_leverage, high_leverage_rows
from matcalc.regression.numerics import huge_rows, kernels
from matcalc.regression.numerics.factorisation import Reduction, Spectrum
from matcalc.regression.numerics.reduction import reduce_rows
from matcalc.regression.numerics.sandwich import is_high_leverage, is_rounding
from matcalc.regression.numerics.scaling import STIFFEST, Scaling
from matcalc.regression.results.fit import (
    PathFit,
    RegressionFit,
    coefficients,
    finalised,
    fit_class,
    path_members,
)
from matcalc.regression.results.summary import Summary

_DEFAULT_PENALTIES = 100
_HEAVIEST, _LIGHTEST = 1e3, 1e-4  # Default penalties, over the extreme squared singular values.
_DOMINANT = 1e6  # A penalty above this multiple of its column's sum of squares dominates it.


@fit_class
class RidgePath(PathFit, RegressionFit):
    """Ridge fits along `alphas`. `coef` and `predict` are those of the best, at `alpha`.

    `loo_errors` is the weighted mean of the squared leave-one-out residuals at each penalty,
    averaged over the targets.
    """

    alpha: Array
    loo_errors: Array

    def summary(self) -> Summary:
        """The coefficients at the penalty that leave-one-out chose."""
        facts: dict[str, object] = {
            "penalties tried": len(self.alphas),
            "best alpha": self.alpha,
            "leave-one-out mean squared error": self.loo_errors.min(),
        }
        return self._plain_summary("Ridge path", facts)


def ridge_path(
    X: ArrayLike,
    y: ArrayLike,
    alphas: ArrayLike | None = None,
    intercept: bool = True,
    weights: ArrayLike | None = None,
) -> RidgePath:
    """Fit `ridge` at each of `alphas` from one factorisation, and choose by leave-one-out.

    By default there are 100 penalties, from one that flattens the fit to one that barely acts.
    """
    penalties, solver = read_penalties(alphas), _Solver(int(read_flag(intercept, "intercept")))
    data = read_data(X, y, weights, penalties).centred(intercept)
    path, found = data.fit(solver, penalties)
    # Where the fit interpolates, every leverage is 1 exactly.
    interpolates = path.converged & (found.rank == found.scaling.count)
    if known_true((found.doubtful > 0) & ~interpolates & ~found.unsolved):
        rows = high_leverage_rows(data, found.scaling, found.basis)
        if not (path.converged and have_unit_leverage(data, rows, solver.leading, found.rank)):
            squares = found.squares[0] + sum(_refitted(solver, data, found, row) for row in rows)
            path = _best_of(found, squares, data.origin)
    return finalised(path, data, found.unsolved)


class _Found(NamedTuple):
    """The solutions, and Σ w (leave-one-out residual)² for each scaled target and penalty."""

    scaling: Scaling
    basis: Array
    rank: Array
    alphas: Array
    parameters: Array
    squares: Array  # [0] sums the ordinary rows, and [1] those with a leverage near 1.
    doubtful: Array  # How many rows have such a leverage.
    unsolved: Flag


def _refitted(solver: "_Solver", data: Data, found: _Found, row: int) -> Array:
    """One row's `squares`, from the path without it. Its leverage is too near 1 to give them."""
    without, scaling = data.without([row]).fit(solver, found.alphas)[0], found.scaling
    X, targets, weights = data.block[:3]
    predicted = without.predict_path(np.asarray(X[row : row + 1])).reshape(len(found.alphas), -1)
    errors = (np.asarray(targets[row], float) - np.asarray(predicted)) / scaling.y_unit
    return errors.T**2 * (1 if weights is None else weights[row]) / scaling.weight_unit


def _best_of(found: _Found, squares: Array, origin: Array | None) -> RidgePath:
    xp, scaling, largest = namespace(squares), found.scaling, found.scaling.y_unit.max()
    relative = (scaling.y_unit / largest) ** 2 @ squares / len(squares)
    converged, best = ~found.unsolved & ~xp.isnan(relative).any(), xp.argmin(relative)
    whole = coefficients(found.parameters, scaling.leading, converged, origin)
    errors = relative * largest**2 / scaling.mass
    return RidgePath(
        **path_members(whole, best),
        alphas=found.alphas,
        alpha=found.alphas[best],
        loo_errors=errors,
    )


@dataclass(frozen=True)
class _Solver:
    leading: int

    def __call__(self, rows: Rows, alphas: Array | None) -> tuple[RidgePath, _Found]:
        found = rows.solve(self._solve, _refuse_derivative, alphas)
        return _best_of(found, found.squares.sum(axis=0), rows.origin), found

    def _solve(self, rows: Rows, alphas: Array | None) -> _Found:
        reduction = reduce_rows(rows, self.leading)
        scaling, spectrum = reduction.scaling, reduction.spectrum()
        xp, values = namespace(spectrum.basis), spectrum.values / scaling.weight_unit**0.5
        alphas = _default_penalties(values, reduction.rank) if alphas is None else alphas
        stiffness = xp.minimum(
            (xp.sqrt(alphas) * values[:, None]) ** 2, epsilon(values) ** -STIFFEST
        )
        kept, targets = 1 / (1 + stiffness), spectrum.targets[:, None]
        shifted = (kept * (alphas / scaling.weight_unit))[:, :, None] * spectrum.shift[:, None]
        lost = (stiffness * kept)[:, :, None] * targets + shifted
        arguments = scaling, spectrum, stiffness * kept, lost, huge_rows.entry_limits(rows)
        squares, doubtful = rows.fold(_leave_one_out, *arguments)
        theta = _times(spectrum.basis, kept[:, :, None] * targets - shifted)
        theta = select(scaling.sheared, theta, _refined(reduction, spectrum, alphas, kept, theta))
        parameters, rank = scaling.in_data_units(theta), reduction.rank
        return _Found(
            scaling, spectrum.basis, rank, alphas, parameters, squares, doubtful, reduction.unsolved
        )


def _times(matrix: Array, stack: Array) -> Array:
    """A matrix times the first axis of a stack."""
    return (matrix @ stack.reshape(len(stack), -1)).reshape(-1, *stack.shape[1:])


def _refined(
    reduction: Reduction, spectrum: Spectrum, alphas: Array, kept: Array, theta: Array
) -> Array:
    """θ by parameter, penalty and target, after Newton steps that restore cancelled digits."""
    xp, design, basis = namespace(kept), reduction.design, spectrum.basis
    penalties = reduction.scaling.penalties(1.0)[:, None, None] * alphas[:, None]
    dominant = penalties > _DOMINANT * (norms(design) ** 2)[:, None, None]
    targets = xp.broadcast_to(reduction.targets[:, None], (len(design), *theta.shape[1:]))
    targets = targets.reshape(len(design), -1)

    def gradient(theta: Array) -> Array:
        columns = theta.reshape(len(theta), -1)
        return kernels.half_gradients(design, targets, columns).reshape(theta.shape)

    def polished(theta: Array) -> Array:
        """Where the penalty dominates, take the tiny entry from its optimality condition.

        The penalty would otherwise multiply that entry's rounding error into Newton's step.
        """
        return xp.where(dominant, -gradient(theta) / xp.where(dominant, penalties, 1), theta)

    for _ in range(2):
        theta = polished(theta)
        rotated = _times(basis.T, gradient(theta) + penalties * theta)
        step = _times(basis, kept[:, :, None] * rotated)
        theta = theta - xp.where(xp.isfinite(step), step, 0)
    return polished(theta)


def _refuse_derivative(*_: object) -> _Found:
    raise InputError("ridge_path picks from a grid, and has no gradient. Differentiate ridge.")


def _default_penalties(values: Array, rank: Array) -> Array:
    """Decreasing penalties that span the squared singular values of the design, 1/values²."""
    xp, limits = namespace(values), np.finfo(values.dtype)
    largest = xp.where(values.any(), values.max(), 1)
    smallest = xp.where((values > 0) & (np.arange(len(values)) < rank), values, largest).min()
    ends = xp.stack([_HEAVIEST / smallest**2, _LIGHTEST / largest**2])
    ends = xp.clip(ends, limits.tiny, limits.max / 4)
    shares = (np.arange(_DEFAULT_PENALTIES) / (_DEFAULT_PENALTIES - 1)).astype(values.dtype)
    return ends[0] ** (1 - shares) * ends[1] ** shares


def _leave_one_out(
    block: Block, scaling: Scaling, spectrum: Spectrum, removed: Array, lost: Array, limits: Array
) -> tuple[Array, Array]:
    """Sum w (r/(1 − h))² for each penalty, and count the rows whose leverage h is near 1.

    `removed` is the share of each coordinate z that each penalty takes away, and `lost` the amount.
    """
    xp, table, size = namespace(block.X), scaling.table(block), scaling.parameters
    rotated, targets = table[:, :size] @ spectrum.basis, table[:, size:]
    # r and 1 − h are each their least-squares value plus the penalty's part, so nothing cancels.
    # The former is zero for a row of leverage 1. If a huge row's only rounds to 1, it is unknown.
    squares = rotated * rotated
    one_minus_leverage = 1 - squares.sum(axis=1, keepdims=True)
    doubtful, exact = is_high_leverage(one_minus_leverage), is_rounding(one_minus_leverage)
    by_penalty = squares @ removed
    by_penalty += xp.where(exact, 0, one_minus_leverage)
    residuals = xp.where(exact, 0, targets - rotated @ spectrum.targets)

    def for_target(residual: Array, lost: Array) -> Array:
        ratios = rotated @ lost
        ratios += residual[:, None]
        ratios /= by_penalty
        if not known_false(doubtful.any()):
            unknown = xp.any(exact[:, 0] & huge_rows.is_huge(block, limits))
            rest = xp.where(unknown, np.nan, xp.where(doubtful, ratios**2, 0).sum(axis=0))
            return xp.stack([xp.where(doubtful, 0, ratios**2).sum(axis=0), rest])
        return xp.stack([xp.einsum("ij,ij->j", ratios, ratios), 0 * removed[0]])

    return each(for_target, residuals, lost).mT, doubtful.sum()
