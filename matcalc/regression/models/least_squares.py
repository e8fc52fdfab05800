"""Least squares and ridge regression: the smooth model whose first Newton step is the answer."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import jax
import numpy as np

from matcalc.arrays import Array, ArrayLike, epsilon, is_traced, namespace, to_device
from matcalc.errors import InputError
from matcalc.optimize.control import Flag, known_true
from matcalc.optimize.options import read_choice, read_count, read_flag, read_fraction
from matcalc.optimize.steps import ROUNDINGS
from matcalc.regression.data.gate import Data, read_data, relative
from matcalc.regression.data.parameters import read_penalty
from matcalc.regression.data.tables import map_rows
from matcalc.regression.drivers.rows import Rows
from matcalc.regression.numerics.losses import SQUARED, Constants
from matcalc.regression.numerics.moments import Moments, moments_of
from matcalc.regression.numerics.quadratic import Quadratic
from matcalc.regression.numerics.sandwich import Sandwich, is_high_leverage
from matcalc.regression.numerics.scaling import Scaling
from matcalc.regression.numerics.smooth import Solution, Status
from matcalc.regression.results.distributions import quantile
from matcalc.regression.results.fit import (
    OVERFLOW,
    Fit,
    RegressionFit,
    coefficients,
    finalised,
    fit_class,
    warn_of_dependence,
)
from matcalc.regression.results.inference import Geometry, SmoothFit, variances

_GRAM_ERROR = 0.5  # A power of eps. A Gram matrix is used only while it keeps half the digits.


@fit_class
class LinearFit(SmoothFit, RegressionFit):
    """A least-squares or ridge fit.

    `rank` counts the intercept, and `rows` the rows of positive weight. `dof` is the residual
    degrees of freedom: `rows` less the trace of the hat matrix. `r_squared` is uncentred only if
    neither an intercept nor the columns give a constant. A ridge fit's standard errors measure
    its variance, not its bias. `history` is the mean squared error at each step of gradient
    descent, if that was the method.
    """

    residual_std: Array
    r_squared: Array
    dof: Array
    history: Array | None
    _centred: Flag  # Whether `r_squared` is centred.

    @property
    def t_values(self) -> Array:
        """Each coefficient over its standard error."""
        with np.errstate(all="ignore"):
            return self.coef / self.stderr

    @property
    def _dof(self) -> Array:
        dof = namespace(self.dof).asarray(self.dof)
        return dof.reshape(dof.shape + (1,) * (self.coef.ndim - dof.ndim))

    @property
    def condition_number(self) -> Array:
        """The condition number of the weighted [1 X] and any penalty, in X's own units."""

        def of_one(fit: LinearFit) -> Array:
            xp, scaling = namespace(fit.coef), fit._fitted.scaling
            inverse = fit._fitted.factor(SQUARED, fit._origin)[0]
            values = xp.linalg.svd(xp.where(xp.isfinite(inverse), inverse, 0), compute_uv=False)
            return xp.where(fit.rank < scaling.parameters, np.inf, values[0] / values[-1])[()]

        return self._each(of_one)

    def predict_interval(
        self,
        X: ArrayLike,
        level: float = 0.95,
        *,
        kind: str = "prediction",
        weights: ArrayLike | None = None,
    ) -> tuple[Array, Array]:
        """The lower and the upper ends of an interval at each row.

        It is for a new observation of the given `weights`, or with `kind="confidence"` for the
        mean response.
        """
        new = read_choice(kind, "kind", "prediction", "confidence") == "prediction"
        level, data = read_fraction(level, "level", ends=False), self._read_rows(X, weights)

        def of_one(fit: LinearFit) -> tuple[Array, Array]:
            variance = fit._variance(data, fit._fitted.meat)
            predicted = fit._like_y(fit._over(Fit._linear, data.block.X))
            variance = variance + (1 / _weights(data) if new else 0)
            deviation = namespace(variance).outer(variance**0.5, fit.residual_std)
            margin = deviation * quantile(level, fit.dof)
            margin = margin.reshape(predicted.shape).astype(predicted.dtype)
            return predicted - margin, predicted + margin

        return self._each(of_one)

    def leverage(self, X: ArrayLike, weights: ArrayLike | None = None) -> Array:
        """The diagonal of the hat matrix, given the rows and weights that were fitted."""
        data = self._read_rows(X, weights)

        def of_one(fit: LinearFit) -> Array:
            variance, xp = fit._variance(data, None), namespace(fit.coef, *data.block)
            # An absent row may hold NaN.
            leverage = xp.where(_weights(data) > 0, variance * _weights(data), 0)
            return fit._rounded(leverage)

        return self._each(of_one)

    def _read_rows(self, X: ArrayLike, weights: ArrayLike | None) -> Data:
        return self._read(X, None, weights, read_y=False, may_be_empty=True)

    def _variance(self, data: Data, meat: Array | None) -> Array:
        parts = self._fitted.scaling, self._fitted.inverse_factor, meat
        parts = parts if data.on_host else to_device(parts, None)
        return self._over(lambda _, X: _row_variances(*parts, X), data.block.X)

    def _sandwich(self) -> tuple[Sandwich, Constants]:
        return Sandwich(SQUARED), {}

    def _read_fitted(self, X: ArrayLike, y: ArrayLike, **others: Any) -> Data:
        if others["offset"] is not None:
            raise InputError("A least-squares fit has no offset. Subtract it from y.")
        return self._read(X, y, **others)

    def _refit(self) -> Callable[[Data, int], Array]:
        return self._errors_by_refitting

    def _errors_by_refitting(self, data: Data, power: int) -> Array:
        """What high-leverage rows add to the robust errors, found by refitting without each.

        If that changes the coefficients by δ, the row adds (1 − h)^(2 − power) δ² to the variance.
        """
        alpha = None if known_true(self.alpha == 0) else self.alpha
        leading, scaling = int(self.has_intercept), self._fitted.scaling
        rows = high_leverage_rows(data, scaling, self._fitted.inverse_factor)
        # Huge rows would cost the closed form half its digits.
        if alpha is not None and self.rank >= self.rows and not scaling.sheared:
            return self._errors_near_interpolation(data, rows, power)
        solver, total = LeastSquares(Quadratic(SQUARED, leading)), np.zeros(())
        if alpha is None and have_unit_leverage(data, rows, leading, self.rank):
            return total
        for row in rows:
            without = data.without([row]).fit(solver, alpha)[0]
            if alpha is None and without.rank < self.rank:
                continue
            change = self._joined(self.intercept - without.intercept, self.coef - without.coef)
            weight = 1.0 if data.block.weights is None else data.block.weights[row]
            one = data.holding(X=data.block.X[row : row + 1])
            one_minus_leverage = 1 / (1 + weight * without._variance(one, None)[0])
            total = np.hypot(total, change * one_minus_leverage ** (1 - power / 2))
        return total

    def _errors_near_interpolation(self, data: Data, rows: np.ndarray, power: int) -> Array:
        """`_errors_by_refitting` in closed form, where only the penalty prevents interpolation.

        For the weighted design A and the penalty's roots D, let U = AS and P = DS. Then the
        residuals are pinv(U)' P'Dθ, and I − H is pinv(U)' P'P U'. Neither subtracts anything.
        """
        geometry, block = self._fitted, data.block if data.on_host else data.converted()
        scaling, inverse, theta = jax.device_get(
            (geometry.scaling, geometry.inverse_factor, geometry.theta)
        )
        weights = np.broadcast_to(_weights(data), len(block.X)) / scaling.weight_unit
        present = np.flatnonzero(weights)
        design = scaling.scaled(np.asarray(block.X)[present]) * weights[present, None] ** 0.5
        rotated, chosen = design @ inverse, np.isin(present, rows)
        penalised, pulls = (scaling.penalty_rows(float(self.alpha), v) for v in (inverse, theta))
        dual, rotated = penalised @ np.linalg.pinv(rotated)[:, chosen], rotated[chosen]
        one_minus_leverage = (dual * (penalised @ rotated.T)).sum(axis=0)
        residuals = dual.T @ pulls / one_minus_leverage[:, None] ** (power / 2)
        meat = (residuals.T[:, None] ** 2 * rotated.T) @ rotated
        return geometry.spreads(SQUARED, self._origin, meat)

    def _facts(self) -> tuple[str, dict[str, object]]:
        return "Ridge regression" if self.alpha else "Least squares", {
            "rows": self.rows,
            "rank": self.rank,
            "residual degrees of freedom": self.dof,
            "residual standard deviation": self.residual_std,
            "R²" if self._centred else "R² (uncentred)": self.r_squared,
            "condition number": self.condition_number,
            "standard errors": "classical",
        }


def _weights(data: Data) -> Array | float:
    weights = data.block.weights
    if weights is None:
        return 1.0
    return weights if data.on_host else relative(weights, None, data.dtype)


def _row_variances(scaling: Scaling, inverse: Array, meat: Array | None, X: Array) -> Array:
    """The variance of the fitted value at each row, for a unit variance of y."""
    return variances(scaling.scaled(X) @ inverse, meat) / scaling.weight_unit


def high_leverage_rows(data: Data, scaling: Scaling, inverse: Array) -> np.ndarray:
    """The positions of the rows whose leverage h is so near 1 that 1 − h is inaccurate."""
    design = data.block.X if data.on_host else namespace(inverse).asarray(data.converted().X)
    with np.errstate(all="ignore"):
        variance = map_rows(partial(_row_variances, scaling, inverse, None), design)
        leverage = variance * _weights(data)
    return np.flatnonzero(np.asarray(is_high_leverage(1 - leverage)))


def have_unit_leverage(data: Data, rows: np.ndarray, leading: int, rank: Array) -> bool:
    """Whether these rows all have a leverage of exactly 1, as a dummy column's only row has.

    Leaving them out then lowers the rank by their number.
    """
    rest = data.without(rows)
    if not namespace(rest.present).any(rest.present):
        return bool(rank == len(rows))
    solver = LeastSquares(Quadratic(SQUARED, leading))
    return bool(rest.fit(solver, None)[1].rank == rank - len(rows))


def least_squares(
    X: ArrayLike,
    y: ArrayLike,
    intercept: bool = True,
    weights: ArrayLike | None = None,
    method: str = "auto",
    *,
    max_iter: int = 100_000,
) -> LinearFit:
    """Minimise the weighted sum of squared residuals, Σ w (y − X b − intercept)².

    X is an array or a data frame, and y a vector or a matrix with a column per target. Rows of
    weight zero are absent. Dependent columns give the minimum-norm coefficients and a warning.

    `method="auto"` is the closed form, at least as accurate as Householder QR. `method="gd"` is
    accelerated gradient descent, for at most `max_iter` steps. Both work under `jit`, `vmap` and
    `grad`, where a failed fit has `converged` false and NaN coefficients.
    """
    steps = read_count(max_iter, "max_iter")
    descent = read_choice(method, "method", "auto", "gd") == "gd"
    fit, status = fit_linear(X, y, None, intercept, weights, steps if descent else None)
    warn_of_dependence(fit, status.rank, status.dependent)
    return fit


def ridge(
    X: ArrayLike,
    y: ArrayLike,
    alpha: ArrayLike,
    intercept: bool = True,
    weights: ArrayLike | None = None,
) -> LinearFit:
    """Minimise Σ w (y − X b − intercept)² + alpha |b|².

    The arguments are those of `least_squares`. `alpha` may be traced, so it can be tuned by its
    gradient; `ridge_path` chooses it by leave-one-out.
    """
    if (penalty := read_penalty(alpha)) is None:
        return least_squares(X, y, intercept, weights)
    return fit_linear(X, y, penalty, intercept, weights)[0]


def fit_linear(
    X: ArrayLike,
    y: ArrayLike,
    alpha: Array | None,
    intercept: bool,
    weights: ArrayLike | None = None,
    descent_steps: int | None = None,
) -> tuple[LinearFit, Status]:
    """The fit and how it ended, with no warning of dependent columns."""
    leading = int(read_flag(intercept, "intercept"))
    data = read_data(X, y, weights, alpha).centred(intercept)
    fit, status = data.fit(LeastSquares(Quadratic(SQUARED, leading, descent_steps)), alpha)
    if isinstance(fit.history, jax.Array) and not is_traced(fit.history):
        fit = replace(fit, history=fit.history[~namespace(fit.history).isnan(fit.history)])
    slow = "Raise max_iter, or use method='auto', which ill-conditioning does not slow."
    return finalised(fit, data, status.unsolved, slow if descent_steps else OVERFLOW), status


@dataclass(frozen=True)
class LeastSquares:
    """The solver, from rows to a fit."""

    model: Quadratic

    def __call__(self, rows: Rows, alpha: Array | None) -> tuple[LinearFit, Status]:
        solution = self.model.solve(rows, alpha, {})
        moments = moments_of(rows, self.model.leading)
        return linear_fit(solution, moments, alpha, rows.origin), solution.status


def linear_fit(
    solution: Solution, moments: Moments, alpha: Array | None, origin: Array | None
) -> LinearFit:
    """A solution in the data's own units."""
    scaling, theta, parameters, inverse, curvature, totals, status = solution
    xp, squares = namespace(inverse), 2 * totals.loss
    dof = scaling.count - status.rank
    if alpha is not None:  # Subtracting the hat matrix's trace would cancel on wide data.
        dof = dof.astype(inverse.dtype) + solution.shrinkage(alpha)
    deviation = xp.sqrt(squares / xp.where(dof > 0, dof, np.nan).astype(inverse.dtype))
    geometry = Geometry(scaling, theta, inverse, curvature, deviation, moments.weight, totals.loss)
    centred = np.True_ if scaling.leading else _spans_constant(solution, moments)
    total = (moments.deviation / scaling.y_unit) ** 2
    if not scaling.leading:
        total = total + xp.where(centred, 0, (moments.mean / scaling.y_unit) ** 2)
    r_squared = 1 - squares / totals.weight / xp.where(total > 0, total, np.nan)
    residual_std = deviation * scaling.y_unit * xp.sqrt(scaling.weight_unit)
    return LinearFit(
        **coefficients(
            parameters, scaling.leading, status.converged & (scaling.weight > 0), origin
        ),
        residual_std=residual_std if len(squares) > 1 else residual_std[0],
        r_squared=r_squared if len(squares) > 1 else r_squared[0],
        rank=status.rank,
        rows=scaling.count,
        dof=dof,
        alpha=xp.zeros((), inverse.dtype) if alpha is None else alpha,
        history=status.history,
        _geometry=geometry,
        _centred=centred,
    )


def _spans_constant(solution: Solution, moments: Moments) -> Array:
    """Whether the columns of a design without an intercept can make a constant."""
    scaling, curvature = solution.scaling, solution.curvature
    xp, eps = namespace(moments.x_mean), epsilon(moments.x_mean)
    means = moments.x_mean / scaling.x_unit @ solution.inverse_factor
    unpenalised = means
    if curvature is not None:  # Project as least squares would, without the penalty.
        damping = ROUNDINGS * eps * curvature.diagonal() + (curvature.diagonal() == 0)
        unpenalised = xp.linalg.solve(curvature + xp.diag(damping), means)
    return abs(1 - means @ unpenalised * scaling.mass) <= eps**_GRAM_ERROR
