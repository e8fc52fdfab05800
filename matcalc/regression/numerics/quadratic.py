"""The smooth model of a squared loss. Its Hessian is constant, so one factorisation serves."""

from dataclasses import dataclass
from functools import partial

import jax

from matcalc.arrays import Array, epsilon, namespace
from matcalc.optimize.control import each, negated, select
from matcalc.optimize.dense import norms, peak
from matcalc.optimize.descent import Objective, descend
from matcalc.optimize.steps import ROUNDINGS
from matcalc.regression.drivers.rows import Rows
from matcalc.regression.numerics import kernels
from matcalc.regression.numerics.compensated import dot, two_sum
from matcalc.regression.numerics.factorisation import Reduction
from matcalc.regression.numerics.losses import Constants, Totals
from matcalc.regression.numerics.moments import Moments
from matcalc.regression.numerics.reduction import reduce_rows
from matcalc.regression.numerics.refinement import Refined, refine
from matcalc.regression.numerics.smooth import Smooth, Solution, Status

# Gradient descent stops within this range of relative distances from the minimum, as powers of
# eps: between three quarters of the digits, and six of them in float64.
_NEAREST, _FARTHEST = 0.75, 0.4
_GRAM_ERROR = 0.5  # A power of eps. A Gram matrix is used only while it keeps half the digits.


@dataclass(frozen=True)
class Quadratic(Smooth):
    """The model: in closed form, or by at most `descent_steps` of gradient descent."""

    descent_steps: int | None = None

    def minimise(self, rows: Rows, alpha: Array | None, constants: Constants) -> Solution:
        if self.descent_steps is not None:
            return _by_descent(
                rows, reduce_rows(rows, self.leading, graded=False), self.descent_steps
            )
        reduction = reduce_rows(rows, self.leading, alpha, refined=True)
        return solution_of(reduction, refine(rows, reduction, alpha))


def solution_of(reduction: Reduction, refined: Refined) -> Solution:
    """The solution, with an intercept that large offsets in the data do not round."""
    scaling, (theta, low, residual) = reduction.scaling, refined
    xp, uncentred = namespace(theta), theta
    if scaling.leading:
        origin = xp.concatenate([xp.ones_like(scaling.offset[:1]), -scaling.offset])
        high, rest = dot(theta, origin, axis=0)
        high, error = two_sum(high, scaling.centre[scaling.features :] / scaling.y_unit)
        uncentred = xp.concatenate([(high + (error + rest + origin @ low))[None], theta[1:]])
    parameters = uncentred * (scaling.y_unit / scaling.parameter_units())
    count, squares = scaling.count.astype("int32"), residual.sum()
    totals = Totals(count, scaling.mass, residual / 2, squares / 2, squares, scaling.mass)
    status = Status(
        negated(reduction.swamped), reduction.rank, reduction.dependent, reduction.swamped
    )
    inverse, curvature = reduction.inverse_factor, reduction.curvature
    return Solution(scaling, theta, parameters, inverse, curvature, totals, status)


def spans_constant(solution: Solution, moments: Moments) -> Array:
    """Whether the columns of a design without an intercept can make a constant."""
    scaling, curvature = solution.scaling, solution.curvature
    xp, eps = namespace(moments.x_mean), epsilon(moments.x_mean)
    means = moments.x_mean / scaling.x_unit @ solution.inverse_factor
    weighed = means
    if curvature is not None:  # Undo the penalty's shrinking.
        damping = ROUNDINGS * eps * curvature.diagonal() + (curvature.diagonal() == 0)
        weighed = xp.linalg.solve(curvature + xp.diag(damping), means)
    return abs(1 - means @ weighed * scaling.mass) <= eps**_GRAM_ERROR


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class _SumOfSquares(Objective):
    """Half that of the reduced rows, which has the same gradient as that of all the rows."""

    design: Array
    targets: Array
    inverse: Array
    tolerance: Array

    def evaluate(self, x: Array) -> tuple[Array, Array]:
        values, gradient = each(partial(kernels.half_squares, self.design), self.targets, x)
        return values.sum(), gradient

    def is_optimal(self, x: Array, gradient: Array) -> Array:
        """Whether the distance to the optimum, in scaled units, is a small part of x."""
        distance = abs(self.inverse @ (self.inverse.T @ gradient)).max(axis=0)
        return (distance <= self.tolerance * peak(x, axis=0)).all()


def _by_descent(rows: Rows, reduction: Reduction, max_iter: int) -> Solution:
    """Descend on the reduced rows. The rows themselves give the last digits and the residual."""
    scaling, design, inverse = reduction.scaling, reduction.design, reduction.inverse_factor
    xp, eps, condition = namespace(design), epsilon(design), reduction.condition
    # Steps fall below the rounding of x at about eps times the squared condition number.
    tolerance = xp.clip(2 * eps * condition * (16 + condition), eps**_NEAREST, eps**_FARTHEST)
    objective = _SumOfSquares(design, reduction.targets, inverse, tolerance)
    run = descend(objective, xp.zeros_like(reduction.theta), max_iter)
    minimum_norm = inverse @ ((design @ inverse).T @ (design @ run.x))
    theta = xp.where(reduction.rank < scaling.parameters, minimum_norm, run.x)
    refined = refine(rows, reduction._replace(theta=theta), None)
    # Short of the minimum, the sum of squares is larger by the square of the change in the fit.
    residual = refined.residual + norms(design @ (theta - refined.high)) ** 2
    reached = Refined(theta, xp.zeros_like(theta), residual)
    solution = solution_of(reduction, select(run.converged, refined, reached))

    # The history is exact for one target, and for several an average in their units.
    excess = 2 * (run.log[:, 0] - objective.evaluate(refined.high)[0])
    history = (excess + refined.residual.sum()) * (scaling.y_unit**2).mean()
    converged = run.converged & solution.status.converged
    history = history / scaling.mass / theta.shape[1]
    return solution._replace(status=solution.status._replace(converged=converged, history=history))
