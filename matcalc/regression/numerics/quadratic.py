"""The smooth model of a squared loss. Its Hessian is constant, so one factorisation serves."""

from dataclasses import dataclass

from matcalc.arrays import Array, epsilon, namespace
from matcalc.optimize.control import select
from matcalc.regression.drivers.rows import Rows
from matcalc.regression.numerics import kernels
from matcalc.regression.numerics.factorisation import Reduction, gradient_of
from matcalc.regression.numerics.losses import Constants, Totals
from matcalc.regression.numerics.proximal import HANDOVER, descend, safe_steps
from matcalc.regression.numerics.reduction import reduce_rows
from matcalc.regression.numerics.refinement import refine
from matcalc.regression.numerics.smooth import Smooth, Solution, Status


@dataclass(frozen=True)
class Quadratic(Smooth):
    """The model: in closed form, or by at most `descent_steps` of gradient descent."""

    descent_steps: int | None = None

    def minimise(self, rows: Rows, alpha: Array | None, constants: Constants) -> Solution:
        if self.descent_steps is not None:
            return _by_descent(rows, reduce_rows(rows, self.leading), self.descent_steps)
        reduction = reduce_rows(rows, self.leading, alpha, refined=True)
        return solution_of(reduction, *refine(rows, reduction, alpha))


def solution_of(reduction: Reduction, theta: Array, parameters: Array, residual: Array) -> Solution:
    """The solution at these parameters, where the sum of squares is `residual`."""
    scaling, squares, unsolved = reduction.scaling, residual.sum(), reduction.unsolved
    count, mass = scaling.count.astype("int32"), scaling.mass
    totals = Totals(count, mass, residual / 2, squares / 2, squares, mass)
    status = Status(~unsolved, reduction.rank, reduction.dependent, unsolved)
    inverse, curvature = reduction.inverse_factor, reduction.curvature
    return Solution(scaling, theta, parameters, inverse, curvature, totals, status)


def _by_descent(rows: Rows, reduction: Reduction, max_iter: int) -> Solution:
    """Descend on the reduced rows, and end with the refinement of the closed form."""
    scaling, design, targets, inverse = reduction[:4]
    xp, steps = namespace(design), safe_steps(design)[:, None]
    allowed = epsilon(design) ** (2 * HANDOVER) * (targets**2).sum()
    allowed += allowed == 0

    def step_from(theta: Array) -> tuple[Array, Array]:
        """The error is how far the sum of squares is above its least."""
        gradient = kernels.half_gradients(design, targets, theta)
        rotated = inverse.T @ gradient
        return theta - steps * gradient, xp.vdot(rotated, rotated) / allowed

    run = descend(step_from, 0 * reduction.theta, max_iter)
    minimum_norm = inverse @ ((design @ inverse).T @ (design @ run.theta))
    theta = xp.where(reduction.rank < scaling.parameters, minimum_norm, run.theta)
    rotated, converged = inverse.T @ gradient_of(design, targets, theta), run.remaining <= 1
    refined = refine(rows, reduction._replace(theta=theta - inverse @ rotated), None)
    reached = theta, scaling.in_data_units(theta), refined[2] + (rotated**2).sum(axis=0)
    solution = solution_of(reduction, *select(converged, refined, reached))

    # The history is exact for one target, and for several an average in their units.
    squares = xp.asarray(run.history) * allowed + refined[2].sum()
    history = xp.append(squares, solution.totals.slope_squares) * (scaling.y_unit**2).mean()
    history = history / scaling.mass / theta.shape[1]
    converged &= solution.status.converged
    return solution._replace(status=solution.status._replace(converged=converged, history=history))
