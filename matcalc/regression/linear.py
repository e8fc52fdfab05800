"""Least squares and ridge regression."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from matcalc.arrays import is_jax, is_traced
from matcalc.optimize.control import each, epsilon, known_true, namespace
from matcalc.optimize.descent import Objective, descend
from matcalc.optimize.options import read_choice, read_count, read_flag
from matcalc.optimize.result import warn
from matcalc.regression import kernels
from matcalc.regression.compensated import dot, two_sum
from matcalc.regression.fits import (
    failed,
    one_or_many,
    split_parameters,
    unless_failed,
    warn_of_dependence,
)
from matcalc.regression.frame import Frame
from matcalc.regression.implicit import Solution, solve_implicitly
from matcalc.regression.inputs import Data, active_penalty, read_data, read_penalty
from matcalc.regression.linear_fit import LinearFit, variances
from matcalc.regression.reduction import Reduction, reduce_rows
from matcalc.regression.refinement import Refined, Squares, refine, sums_of_squares, unrefined
from matcalc.regression.rows import Block, Rows


def least_squares(
    X: Any,
    y: Any,
    intercept: bool = True,
    weights: Any = None,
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
    model = LeastSquares(int(read_flag(intercept, "intercept")), steps if descent else None)
    data = read_data(X, y, weights)
    return deliver(*data.run(model, None), data)


def ridge(X: Any, y: Any, alpha: Any, intercept: bool = True, weights: Any = None) -> LinearFit:
    """Minimise Σ w (y − X b − intercept)² + alpha |b|².

    The arguments are those of `least_squares`. `alpha` may be traced, so it can be tuned by its
    gradient; `ridge_path` chooses it by leave-one-out.
    """
    alpha = read_penalty(alpha)
    model = LeastSquares(int(read_flag(intercept, "intercept")))
    data = read_data(X, y, weights, alpha)
    return deliver(*data.run(model, active_penalty(alpha)), data)


def deliver(fit: LinearFit, dependent: Any, data: Data) -> LinearFit:
    """The fit as its caller gets it, after any warnings."""
    fit = fit._delivered(data)
    if _is_unpenalised(fit, dependent):
        warn_of_dependence(fit.rank, dependent, fit.has_intercept, data.names)
    if is_jax(fit.history) and not is_traced(fit.history):
        fit = replace(fit, history=fit.history[~jnp.isnan(fit.history)])
    if failed(fit):
        warn(
            "The fit did not converge, because the data overflow their floating-point type."
            if fit.history is None
            else "Gradient descent did not converge. Raise max_iter, or use method='auto', "
            "which ill-conditioning does not slow."
        )
    return fit


def _is_unpenalised(fit: LinearFit, dependent: Any) -> bool:
    """Whether any penalty is lost in the rounding of the dependent columns, so settles nothing."""
    if known_true(fit.alpha == 0) or not known_true(dependent.any() & (fit.rank < fit.rows)):
        return known_true(fit.alpha == 0)
    frame = fit._geometry[0]
    sizes = (abs(frame.centre) + frame.spread)[: frame.features] * frame.weight**0.5
    return known_true(epsilon(fit.coef) * (sizes * dependent).max() > 1e-3 * fit.alpha**0.5)


class _Statistics(NamedTuple):
    uncentred: Any  # The parameters for scaled X and y, before centring.
    squares: Squares


class _Status(NamedTuple):
    dependent: Any
    converged: Any
    history: Any


@dataclass(frozen=True)
class LeastSquares:
    """The model: in closed form, or by at most `descent_steps` of gradient descent."""

    leading: int
    descent_steps: int | None = None

    def __call__(self, rows: Rows, alpha: Any) -> tuple[LinearFit, Any]:
        return linear_fit(solve_implicitly(self, rows, alpha), alpha)

    def solve(self, rows: Rows, alpha: Any) -> Solution:
        if self.descent_steps is None:
            reduction = reduce_rows(rows, self.leading, alpha, refined=True)
            return solution_of(reduction, refine(rows, reduction, alpha))
        return _by_descent(reduce_rows(rows, self.leading), self.descent_steps)

    def derivatives(self, rows: Rows, frame: Frame, theta: Any) -> tuple[Any, Any, Any]:
        def summarise(block: Block) -> tuple[Any, Any, Squares]:
            table, weights = frame.scaled(block.X, block.y), block.weights / frame.weight_unit
            design, targets = jnp.split(table, [frame.parameters], axis=1)
            gradient = each(
                lambda y, b: kernels.d_weighted_mse(design, y, weights, b), targets, theta
            )
            squares = sums_of_squares(block, frame, weights @ (design @ theta - targets) ** 2)
            half = len(design) / 2
            return gradient * half, kernels.d2_weighted_mse(design, weights) * half, squares

        gradient, hessian, squares = rows.fold(summarise)
        return gradient, hessian, _Statistics(frame.uncentred(theta), squares)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class _MeanSquaredError(Objective):
    """The error of the reduced rows, which has the same gradient as that of all the rows."""

    design: Any
    targets: Any
    root: Any
    tolerance: Any

    def evaluate(self, x: Any) -> tuple[Any, Any]:
        gradient = each(partial(kernels.d_mse, self.design), self.targets, x)
        return jnp.sum((self.design @ x - self.targets) ** 2), gradient * len(self.design)

    def is_optimal(self, x: Any, gradient: Any) -> Any:
        """Whether the distance to the optimum, in the frame's units, is a small part of x."""
        distance = jnp.abs(self.root @ (self.root.T @ gradient)).max(axis=0)
        return (distance <= self.tolerance * jnp.abs(x).max(axis=0)).all()


def _by_descent(reduction: Reduction, max_iter: int) -> Solution:
    frame, design, root = reduction.frame, reduction.design, reduction.root
    xp, eps = namespace(design), epsilon(design)
    # Steps fall below the rounding of x at about eps times the squared condition number.
    condition = reduction.condition
    tolerance = xp.clip(4 * eps * condition * (16 + condition), eps**0.75, eps**0.4)
    objective = _MeanSquaredError(design, reduction.targets, root, tolerance)
    result = descend(objective, xp.zeros_like(reduction.theta), max_iter)
    theta = xp.asarray(result.x)
    minimum_norm = root @ ((design @ root).T @ (design @ theta))
    theta = xp.where(reduction.rank < frame.parameters, minimum_norm, theta)

    # The history is in the frame's units: exact for one target, and an average for several.
    to_mean = frame.weight_unit / frame.weight * (frame.y_unit**2).mean() / theta.shape[1]
    history = (result.history + reduction.leftover.sum()) * to_mean
    solution = solution_of(reduction, unrefined(reduction, theta))
    return solution._replace(status=_Status(reduction.dependent, result.converged, history))


def solution_of(reduction: Reduction, refined: Refined) -> Solution:
    """The solution, with an intercept that large offsets in the data do not round."""
    frame, theta = reduction.frame, refined.high
    xp, uncentred = namespace(theta), theta
    if frame.leading:
        origin = xp.concatenate([xp.ones_like(frame.offset[:1]), -frame.offset])
        high, low = dot(theta, origin, axis=0)
        high, error = two_sum(high, _y_offset(frame))
        intercept = high + (error + low + origin @ refined.low)
        uncentred = xp.concatenate([intercept[None], theta[1:]])
    statistics = _Statistics(uncentred, refined.squares)
    status = _Status(reduction.dependent, np.True_, None)
    return Solution(
        frame, theta, reduction.root, reduction.curvature, statistics, reduction.rank, status
    )


def _y_offset(frame: Frame) -> Any:
    return frame.centre[frame.features :] / frame.y_unit


def linear_fit(solution: Solution, alpha: Any) -> tuple[LinearFit, Any]:
    """A solution in the data's own units, and the mask of dependent columns."""
    frame, theta, root, curvature, (uncentred, squares), rank, status = solution
    xp = namespace(root)
    units = frame.y_unit / frame.parameter_units()
    parameters = uncentred * units
    converged = status.converged & xp.isfinite(parameters).all() & (frame.weight > 0)
    parameters = unless_failed(converged, parameters)

    dof = frame.count - (rank if curvature is None else curvature.trace())
    deviation = xp.sqrt(squares.residual / xp.where(dof > 0, dof, np.nan).astype(root.dtype))
    errors = xp.sqrt(variances(frame.uncentred(root), curvature))[:, None] * deviation * units
    total = squares.target
    if frame.leading:
        total = total - squares.target_sum**2 * (frame.weight_unit / frame.weight)
    intercept, coef = split_parameters(parameters, frame.leading)
    intercept_stderr, stderr = split_parameters(errors, frame.leading)
    fit = LinearFit(
        coef=coef,
        intercept=intercept,
        converged=converged,
        has_intercept=bool(frame.leading),
        stderr=stderr,
        intercept_stderr=intercept_stderr,
        residual_std=one_or_many(deviation * frame.y_unit * xp.sqrt(frame.weight_unit)),
        r_squared=one_or_many(1 - squares.residual / xp.where(total > 0, total, np.nan)),
        rank=rank,
        rows=frame.count,
        dof=dof,
        alpha=xp.zeros((), root.dtype) if alpha is None else alpha,
        history=status.history,
        _geometry=(frame, root, curvature),
        _theta=theta,
    )
    return fit, status.dependent
