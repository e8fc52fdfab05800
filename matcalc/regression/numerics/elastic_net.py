"""The lasso as a model: reduce the rows, then solve for each penalty and target."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from matcalc.arrays import Array, epsilon, namespace
from matcalc.optimize.control import Flag, each, map_arrays, scan
from matcalc.optimize.dense import norms
from matcalc.optimize.steps import ROUNDINGS
from matcalc.regression.drivers.rows import Block, Rows
from matcalc.regression.numerics import kernels
from matcalc.regression.numerics.active_set import ElasticNet, Screened, Solved, solve_exactly
from matcalc.regression.numerics.lasso_table import LassoTable
from matcalc.regression.numerics.losses import table_gram
from matcalc.regression.numerics.proximal import (
    prox_of_norm,
    safe_steps,
    soft_threshold,
    solve_by_descent,
)
from matcalc.regression.numerics.reduction import reduce_roughly, reduce_rows
from matcalc.regression.numerics.scaling import STIFFEST, Scaling

_DEFAULT_PENALTIES = 100
_WARM_STARTS = 12
_REFINEMENTS = 2  # Each gains the six digits that a float32 Gram matrix has.
_SMALLEST_SHARE = 1e-3  # Of the penalty that zeroes every coefficient, in a default path.
_LEAST_L1_RATIO = 1e-3  # For that penalty, which would be infinite for ridge alone.


class Path(NamedTuple):
    """Scaled solutions. `theta` is indexed by parameter, penalty and target."""

    scaling: Scaling
    alphas: Array
    theta: Array
    converged: Flag
    unsolved: Flag  # As in `Reduction`.
    iterations: Array
    sheared: Flag = np.False_  # Whether huge rows leave the derivative unknown.


@dataclass(frozen=True)
class Lasso:
    """The model. `method` is "auto", "proximal", or "l2" for the penalty alpha |b|₂."""

    leading: int
    l1_ratio: float
    method: str
    max_iter: int

    def solve(self, rows: Rows, alphas: Array | None) -> Path:
        """The solutions, with derivatives by the data and the penalties."""
        solver = self._solve_l2 if self.method == "l2" else self._solve_l1
        return rows.solve(solver, self._newton_step, alphas)

    def _solve_l1(self, rows: Rows, alphas: Array | None) -> Path:
        """For one penalty, solve on a float32 Gram matrix if possible, and refine the answer."""
        single = alphas is not None and len(alphas) == 1 and self.method == "auto"
        if not single or (rough := reduce_roughly(rows, self.leading)) is None:
            return self._solve_table(LassoTable.of(rows, self.leading), alphas)
        gram = kernels.gram(rough.design[self.leading :, self.leading :])
        path = self._solve_table(LassoTable.from_reduction(rough), alphas, gram)
        for _ in range(_REFINEMENTS if path.converged else 0):
            table = LassoTable.corrected_at(rows, rough, path.theta[:, 0])
            found = self._solve_table(table, alphas, gram)
            path = found._replace(iterations=path.iterations + found.iterations)
        return path

    def _solve_table(
        self, reduced: LassoTable, alphas: Array | None, gram: Array | None = None
    ) -> Path:
        scaling, table = reduced.unsheared(None if alphas is None else alphas.max(), self.l1_ratio)
        xp, size, sheared = namespace(table), scaling.features, reduced.scaling.sheared
        design, targets = table[:, :size], table[:, size:]
        if xp is np:
            design = np.asfortranarray(design)  # Steps gather its columns.
        if gram is None and len(design) >= size:
            gram = kernels.gram(design)
        sizes = norms(design)
        # With huge rows descent would stall. Steps of zero pass straight to the active-set method.
        steps = safe_steps(design) * ~sheared if self.method == "proximal" else None
        wanted, penalties = self._penalties(scaling, design, targets, alphas)

        def for_target(target: Array, y_unit: Array, slopes: Array) -> Solved:
            exactly: Callable = Screened() if xp is np and gram is None else solve_exactly
            solve = exactly if steps is None else partial(solve_by_descent, steps=steps)

            def at(alpha: Array, start: Array) -> Solved:
                weights = self._weights(scaling, alpha, y_unit)
                problem = ElasticNet(design, target, *weights, sizes, gram)
                return solve(problem, start, self.max_iter)

            # This start is the answer if the columns are orthogonal, and often has its signs if
            # not. Near the penalty that zeroes every coefficient, zero is nearer.
            l1 = self._weights(scaling, penalties.max(), y_unit)[0]
            penalty_is_weak = xp.count_nonzero(xp.abs(target @ design) > 2 * l1) > 0
            start = soft_threshold(slopes, l1 * reduced.variances) * penalty_is_weak
            return _along(at, penalties, start, len(wanted))

        found = each(for_target, targets, scaling.y_unit, reduced.start)
        theta = reduced.parameters(scaling, table, found.theta.transpose(1, 0, 2))
        return _path(scaling, wanted, theta, found, reduced.unsolved)._replace(sheared=sheared)

    def _penalties(
        self, scaling: Scaling, design: Array, targets: Array, alphas: Array | None
    ) -> tuple[Array, Array]:
        """The requested penalties, and the same preceded by any that give them a warm start."""
        if alphas is not None and len(design) >= scaling.features:
            return alphas, alphas
        xp = namespace(design)
        correlations = xp.abs(design.T @ targets) * scaling.x_unit[:, None] * scaling.y_unit
        largest = correlations.max() / scaling.mass / max(self.l1_ratio, _LEAST_L1_RATIO)
        if alphas is None:
            return (alphas := _descending(largest)), alphas
        # With a small penalty, many supports fit wide data to rounding error. Warm starts from
        # larger penalties find the right one.
        powers = xp.arange(1, _WARM_STARTS + 1, dtype=alphas.dtype) / (_WARM_STARTS + 1)
        ladder = alphas.max() ** powers * xp.maximum(largest, alphas.max()) ** (1 - powers)
        return alphas, xp.concatenate([ladder, alphas])

    def _weights(self, scaling: Scaling, alpha: Array, y_unit: Array) -> tuple[Array, Array | None]:
        """The weights of |θ| and of θ²/2. They are capped at a size that already makes θ zero."""
        xp, ceiling = namespace(scaling.unit), epsilon(scaling.unit) ** -STIFFEST
        scaled = alpha * scaling.mass / scaling.x_unit
        l1 = xp.minimum(self.l1_ratio * scaled / y_unit, ceiling)
        if self.l1_ratio == 1:
            return l1, None
        return l1, xp.minimum((1 - self.l1_ratio) * scaled / scaling.x_unit, ceiling)

    def _solve_l2(self, rows: Rows, alphas: Array | None) -> Path:
        reduction = reduce_rows(rows, self.leading)
        scaling, (basis, values, targets, shift) = reduction.scaling, reduction.spectrum()
        xp = namespace(basis)
        pulls = norms(targets / xp.where(values > 0, values, np.inf)[:, None]) * scaling.y_unit
        wanted = _descending(pulls.max() / scaling.mass) if alphas is None else alphas

        def for_target(target: Array, y_unit: Array) -> Solved:
            def at(alpha: Array, _: Array) -> Solved:
                return prox_of_norm(target, alpha * scaling.mass * values / y_unit, self.max_iter)

            return _along(at, wanted, target, len(wanted))

        found = each(for_target, targets, scaling.y_unit)
        theta = xp.tensordot(basis, found.theta, (1, 1))
        return _path(scaling, wanted, theta, found, reduction.unsolved | shift.any())

    def _newton_step(self, rows: Rows, found: Path, alphas: Array | None) -> Path:
        """A step on the coefficients that are not zero, where the objective is smooth."""
        scaling, alphas = found.scaling, found.alphas if alphas is None else alphas
        gram, weight = rows.fold(table_gram, scaling), rows.fold(_weight)
        size, share = scaling.parameters, weight / scaling.weight

        def step(alpha: Array, theta: Array, moment: Array, y_unit: Array) -> Array:
            free = (theta != 0) | (jnp.arange(size) < self.leading)

            def objective(theta: Array) -> Array:
                slopes = theta[self.leading :]
                if self.method == "l2":
                    lengths = jnp.where(
                        free[self.leading :].any(), scaling.slopes(theta[:, None]), 1
                    )
                    penalty = alpha * scaling.mass / y_unit * jnp.linalg.norm(lengths)
                else:
                    l1, l2 = self._weights(scaling, alpha, y_unit)
                    penalty = l1 @ jnp.abs(slopes) + (0 if l2 is None else l2 @ slopes**2 / 2)
                return theta @ (gram[:size, :size] @ theta / 2 - moment) + share * penalty

            identity = jnp.eye(size, dtype=theta.dtype)
            hessian = jnp.where(free & free[:, None], jax.hessian(objective)(theta), identity)
            return theta - jnp.linalg.solve(hessian, jnp.where(free, jax.grad(objective)(theta), 0))

        over_targets = jax.vmap(step, (None, 1, 1, 0), 1)
        over_penalties = jax.vmap(over_targets, (0, 1, None, None), 1)
        theta = over_penalties(alphas, found.theta, gram[:size, size:], scaling.y_unit)
        return found._replace(alphas=alphas, theta=theta * jnp.where(found.sheared, np.nan, 1))


def _path(scaling: Scaling, alphas: Array, theta: Array, found: Solved, unsolved: Flag) -> Path:
    converged = found.converged.all() & ~unsolved
    return Path(scaling, alphas, theta, converged, unsolved, namespace(theta).sum(found.iterations))


def _weight(block: Block) -> Array:
    return block.weights.sum()


def _descending(largest: Array) -> Array:
    """The default penalties, from just above the smallest that zeroes every coefficient."""
    first = 1 + ROUNDINGS * epsilon(largest)
    shares = np.geomspace(first, _SMALLEST_SHARE, _DEFAULT_PENALTIES).astype(largest.dtype)
    return namespace(largest).where(largest > 0, largest, 1) * shares


def _along(
    solve: Callable[[Array, Array], Solved], alphas: Array, start: Array, kept: int
) -> Solved:
    """Solve for each penalty, the largest first, each from the solution before it.

    The answers are those of the last `kept` penalties, in their order.
    """

    def advance(start: Array, alpha: Array) -> tuple[Array, Solved]:
        answer = solve(alpha, start)
        return answer.theta, answer

    if len(alphas) == 1:
        return map_arrays(lambda part: namespace(part).asarray(part)[None], solve(alphas[0], start))
    order = (-alphas).argsort()
    places = order.argsort()[-kept:]
    return map_arrays(lambda part: part[places], scan(advance, start, alphas[order]))
