"""Ridge regression for every penalty at once, and the choice of one by leave-one-out.

In coordinates z where the design is orthonormal and |b| = |σ z|, the solution is t/(1 + α σ²).
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from matcalc.errors import InputError
from matcalc.optimize.control import each, epsilon, namespace
from matcalc.optimize.dense import graded_svd, norms
from matcalc.optimize.options import read_flag
from matcalc.optimize.result import warn
from matcalc.regression.fits import PathFit, RegressionFit, failed, fit_class, unless_failed
from matcalc.regression.frame import Frame
from matcalc.regression.implicit import differentiated_as
from matcalc.regression.inputs import read_data, read_penalties
from matcalc.regression.reduction import Reduction, reduce_rows
from matcalc.regression.report import Summary
from matcalc.regression.rows import Block, Rows

_DEFAULT_PENALTIES = 100
_DOMINANT = 1e6  # A penalty, as a multiple of its column's sum of squares.


class Spectrum(NamedTuple):
    """The parameters in a frame are basis @ z, and the slopes have the norm |values z|."""

    basis: Any
    values: Any  # Zero for the intercept, and beyond the rank.
    targets: Any  # The least-squares z, with a column per target.


def spectrum_of(reduction: Reduction) -> Spectrum:
    """Diagonalise the penalty, on the coefficients that have the minimum norm."""
    frame, root, leading = reduction.frame, reduction.root, reduction.frame.leading
    xp, columns = namespace(root), root[:, frame.leading :]
    if xp is np and columns.any():
        columns = columns[:, columns.any(axis=0)]
    values, rotation = graded_svd(columns[leading:] / frame.x_unit[:, None])
    basis = xp.concatenate([root[:, :leading], columns @ rotation], axis=1)
    targets = (reduction.design @ basis).T @ reduction.targets
    return Spectrum(basis, frame.padded(values), targets)


@fit_class
class RidgePath(PathFit, RegressionFit):
    """Ridge fits along `alphas`. `coef` and `predict` are those of the best, at `alpha`.

    `loo_errors` is the weighted mean of the squared leave-one-out residuals at each penalty,
    averaged over the targets.
    """

    alpha: Any
    loo_errors: Any

    def summary(self) -> Summary:
        """The coefficients at the penalty that leave-one-out chose."""
        facts = {
            "penalties tried": len(self.alphas),
            "best alpha": self.alpha,
            "leave-one-out mean squared error": self.loo_errors.min(),
        }
        return self._plain_summary("Ridge path", facts)


def ridge_path(
    X: Any, y: Any, alphas: Any = None, intercept: bool = True, weights: Any = None
) -> RidgePath:
    """Fit `ridge` at each of `alphas` from one factorisation, and choose by leave-one-out.

    By default there are 100 penalties, from one that flattens the fit to one that barely acts.
    """
    alphas = None if alphas is None else read_penalties(alphas)
    data = read_data(X, y, weights, alphas)
    path = data.run(_Path(int(read_flag(intercept, "intercept"))), alphas)._delivered(data)
    if failed(path):
        warn("The path did not converge, because the data overflow their floating-point type.")
    return path


@dataclass(frozen=True)
class _Path:
    leading: int

    def __call__(self, rows: Rows, alphas: Any) -> RidgePath:
        return differentiated_as(_refuse_derivative, self._solve, rows, alphas)

    def _solve(self, rows: Rows, alphas: Any) -> RidgePath:
        reduction = reduce_rows(rows, self.leading)
        frame, spectrum = reduction.frame, spectrum_of(reduction)
        xp, values = namespace(spectrum.basis), spectrum.values / frame.weight_unit**0.5
        if alphas is None:
            alphas = _spanning(values)
        stiffness = xp.minimum((xp.sqrt(alphas) * values[:, None]) ** 2, 1 / epsilon(values) ** 4)
        kept = 1 / (1 + stiffness)
        squares = rows.fold(_leave_one_out, frame, spectrum, stiffness * kept)
        relative = (frame.y_unit / frame.y_unit.max()) ** 2 @ squares / len(squares)
        theta = _solutions(reduction, spectrum, alphas, kept)
        parameters = frame.in_data_units(theta)
        converged, best = xp.isfinite(parameters).all(), xp.argmin(relative)
        return RidgePath(
            **RidgePath._members(unless_failed(converged, parameters), self.leading, best),
            converged=converged,
            alphas=alphas,
            alpha=alphas[best],
            loo_errors=relative * frame.y_unit.max() ** 2 * (frame.weight_unit / frame.weight),
        )


def _solutions(reduction: Reduction, spectrum: Spectrum, alphas: Any, kept: Any) -> Any:
    """θ by parameter, penalty and target. Newton steps mend the entries that cancelled."""
    xp, design, basis = namespace(kept), reduction.design, spectrum.basis
    theta = xp.tensordot(basis, kept[:, :, None] * spectrum.targets[:, None], 1)
    stiffness = reduction.frame.penalties(1.0)[:, None, None] * alphas[:, None]
    dominant = stiffness > _DOMINANT * (norms(design) ** 2)[:, None, None]

    def gradient(theta: Any) -> Any:
        return xp.tensordot(
            design.T, xp.tensordot(design, theta, 1) - reduction.targets[:, None], 1
        )

    for _ in range(2):
        rotated = xp.tensordot(basis.T, gradient(theta) + stiffness * theta, 1)
        step = xp.tensordot(basis, kept[:, :, None] * rotated, 1)
        theta = theta - xp.where(xp.isfinite(step), step, 0)
    # Where the penalty dominates, the optimality condition gives a tiny entry with all its digits.
    return xp.where(dominant, -gradient(theta) / xp.where(dominant, stiffness, 1), theta)


def _refuse_derivative(*_: object) -> None:
    raise InputError("ridge_path picks from a grid, and has no gradient. Differentiate ridge.")


def _spanning(values: Any) -> Any:
    """Decreasing penalties that span the squared singular values of the design, 1/values²."""
    xp = namespace(values)
    largest = xp.where(values.any(), values.max(), 1)
    smallest = xp.where(values > epsilon(values) * largest, values, largest).min()
    limits = np.finfo(values.dtype)
    ends = xp.clip(xp.stack([1e3 / smallest**2, 1e-4 / largest**2]), limits.tiny, limits.max / 4)
    return xp.geomspace(*ends, _DEFAULT_PENALTIES, dtype=values.dtype)


def _leave_one_out(block: Block, frame: Frame, spectrum: Spectrum, removed: Any) -> Any:
    """Σ w (r/(1 − h))² for each target and penalty, given the share of each z that it removes."""
    xp, table = namespace(block.X), frame.table(block)
    rotated, targets = table[:, : frame.parameters] @ spectrum.basis, table[:, frame.parameters :]
    # Both are their least-squares value plus what the penalty adds, so neither cancels. A row
    # that least squares fits exactly has none of the first.
    squares = rotated * rotated
    slack = 1 - squares.sum(axis=1, keepdims=True)
    loose = slack > epsilon(table) ** 0.6
    slack = xp.where(loose, slack, 0) + squares @ removed
    residuals = xp.where(loose, targets - rotated @ spectrum.targets, 0)

    def for_target(residual: Any, z: Any) -> Any:
        ratios = (residual[:, None] + rotated @ (removed * z[:, None])) / slack
        return xp.einsum("ij,ij->j", ratios, ratios)

    return each(for_target, residuals, spectrum.targets).T
