"""Find a direction along which no row's loss ever rises: the proof that there is no minimum.

For a classifier it is a hyperplane that separates the classes. For counts it is a group of zeros.
"""

from dataclasses import dataclass

from matcalc.arrays import Array, epsilon, namespace
from matcalc.optimize.control import each
from matcalc.optimize.dense import peak
from matcalc.optimize.newton import Search
from matcalc.regression.drivers.rows import Block, Rows
from matcalc.regression.numerics.losses import Constants, Loss, scores
from matcalc.regression.numerics.scaling import Scaling

# Tolerances, as powers of eps.
_FLAT = 1 / 3  # Of the largest curvature. One below it has lost a third of its digits.
_NOISE = 0.5  # Of a direction's largest entry. Newton's method stops at steps of this size.
_DIRECTION_ERROR = 1 - _FLAT  # An eigenvector's error is eps over the gap to the other curvatures.


def receding_direction(
    rows: Rows,
    loss: Loss,
    constants: Constants,
    scaling: Scaling,
    basis: Array,
    free: Array,
    search: Search,
) -> Array:
    """Such a direction of the parameters that are `free` of any penalty, or zeros.

    The candidates come from where Newton's method ended, in the coordinates of `basis`.
    """
    (x, _, _, _, hessian, _), step = search.point, search.move.step
    xp, eps = namespace(basis), epsilon(basis)
    values, vectors = xp.linalg.eigh(xp.where(xp.isfinite(hessian), hessian, 0))
    flat = vectors * (values < eps**_FLAT * values[-1])
    flat_part = flat @ (x @ flat)
    candidates = xp.stack([flat_part, -flat_part, step, x]).reshape(4, basis.shape[1], -1)
    directions = free[:, None] * (basis @ candidates)
    # Also try each direction with its rounding-level entries set to zero. They would move rows
    # that the exact direction does not, and raise their loss.
    significant = abs(directions) > eps**_NOISE * abs(directions).max(axis=(1, 2), keepdims=True)
    directions = xp.moveaxis(xp.concatenate([directions * significant, directions]), 0, -1)
    theta = basis @ x.reshape(basis.shape[1], -1)
    moved, risen = rows.fold(_Recedes(loss), scaling, theta, directions, constants)
    recedes = (moved > 0) & (risen == 0)
    along_step = directions[..., 2]  # The third of the candidates.
    fallback = xp.where(search.unbounded, along_step, 0)
    return xp.where(recedes.any(), directions[..., recedes.argmax()], fallback)


@dataclass(frozen=True)
class _Recedes:
    """For each direction, how many rows it moves, and how many it makes worse."""

    loss: Loss

    def __call__(
        self, block: Block, scaling: Scaling, theta: Array, directions: Array, constants: Constants
    ) -> tuple[Array, Array]:
        (design, eta, y), present = scores(block, scaling, theta), block.weights > 0

        def count(direction: Array) -> tuple[Array, Array]:
            # A row is judged by the error in its own terms, so no huge row excuses another.
            size = namespace(design).abs(design) @ peak(direction, axis=1)[:, None]
            change, rounding = design @ direction, epsilon(design) ** _DIRECTION_ERROR * 2 * size
            rises = self.loss.rises(eta, y, constants, change, rounding)
            return ((abs(change) > rounding).any(axis=1) & present).sum(), (rises & present).sum()

        return each(count, directions)
