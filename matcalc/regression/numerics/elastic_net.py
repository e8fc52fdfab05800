"""The lasso as a model: reduce the rows, then solve for each penalty and target."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from matcalc.arrays import Array, epsilon, namespace
from matcalc.optimize.control import Flag, each, scan, when
from matcalc.optimize.dense import norms, peak, triangularise
from matcalc.regression.drivers.rows import Block, Rows
from matcalc.regression.numerics import huge_rows, kernels
from matcalc.regression.numerics.active_set import ElasticNet, Screened, Solved, solve_exactly
from matcalc.regression.numerics.proximal import safe_steps, shrink_length, solve_by_descent
from matcalc.regression.numerics.reduction import reduce_rows
from matcalc.regression.numerics.scaling import STIFFEST, Scaling, power_of_two
from matcalc.regression.numerics.triangles import finite_scaling

_DEFAULT_PENALTIES = 100
_RUNGS = 12
_SMALLEST_SHARE = 1e-3  # Of the penalty that zeroes every coefficient, in a default path.


class Path(NamedTuple):
    """Scaled solutions. `theta` is indexed by parameter, penalty and target."""

    scaling: Scaling
    alphas: Array
    theta: Array
    converged: Flag
    unsolved: Flag  # As in `Reduction`.
    iterations: Array
    gain: Array | float = 1.0  # Of the derivative: NaN where huge rows leave it unknown.


@dataclass(frozen=True)
class Lasso:
    """The model. `method` is "auto", "proximal", or "length" for the penalty alpha |b|₂."""

    leading: int
    l1_ratio: float
    method: str
    max_iter: int

    def solve(self, rows: Rows, alphas: Array | None) -> Path:
        """The solutions, with derivatives by the data and the penalties."""
        solver = self._by_length if self.method == "length" else self._by_magnitudes
        return rows.solve(solver, self._newton_step, alphas)

    def _by_magnitudes(self, rows: Rows, alphas: Array | None) -> Path:
        sheared, top, reduced, unsolved = _centred(rows, self.leading)
        scaling, table = replace(sheared, shear=None), reduced
        if sheared.shear is not None:
            scaling, table = when(
                sheared.sheared, partial(_unsheared, sheared, reduced), (scaling, table)
            )
        xp, size = namespace(table), scaling.features
        design, targets = table[:, :size], table[:, size:]
        if xp is np:
            design = np.asfortranarray(design)  # Steps gather its columns.
        sizes, gram = norms(design), kernels.gram(design) if len(design) >= size else None
        # Huge rows would hold descent up, so with steps of zero it hands over at once.
        steps = safe_steps(design) * ~sheared.sheared if self.method == "proximal" else sizes
        pulls = xp.abs(design.T @ targets) * scaling.x_unit[:, None] * scaling.y_unit
        largest = pulls.max() / scaling.mass / max(self.l1_ratio, _SMALLEST_SHARE)
        # Many fits interpolate wide data to rounding error. Following the path finds the right one.
        rungs = _RUNGS if gram is None and alphas is not None else 0
        wanted = _descending(largest) if alphas is None else alphas
        powers = xp.arange(1, rungs + 1, dtype=wanted.dtype) / (rungs + 1)
        ladder = wanted.max() ** powers * xp.maximum(largest, wanted.max()) ** (1 - powers)

        def for_target(target: Array, y_unit: Array) -> Solved:
            exactly: Callable = Screened() if xp is np and gram is None else solve_exactly
            solve = exactly if self.method == "auto" else partial(solve_by_descent, steps=steps)

            def at(alpha: Array, start: Array) -> Solved:
                weights = self._weights(scaling, alpha, y_unit)
                return solve(
                    ElasticNet(design, target, *weights, sizes, gram), start, self.max_iter
                )

            answers = _along(at, xp.concatenate([ladder, wanted]), xp.zeros(size, design.dtype))
            return Solved._make(part[rungs:] for part in answers)

        found = each(for_target, targets, scaling.y_unit)
        slopes = found.theta.transpose(1, 0, 2)
        flat, repeats = slopes.reshape(size, -1), len(wanted)
        theta = xp.concatenate([xp.tile(top[:, size:], repeats) - top[:, :size] @ flat, flat])
        if sheared.shear is not None:
            theta = when(
                sheared.sheared, partial(_mended, sheared, scaling, top, reduced, flat), theta
            )
        theta = theta.reshape(-1, *slopes.shape[1:])
        path = _path(scaling, wanted, theta, found, unsolved)
        return path._replace(gain=xp.where(sheared.sheared, np.nan, 1).astype(theta.dtype))

    def _weights(self, scaling: Scaling, alpha: Array, y_unit: Array) -> tuple[Array, Array | None]:
        """The weights of |θ| and of θ²/2. Neither exceeds what already holds θ at zero."""
        xp, ceiling = namespace(scaling.unit), epsilon(scaling.unit) ** -STIFFEST
        scaled = alpha * scaling.mass / scaling.x_unit
        l1 = xp.minimum(self.l1_ratio * scaled / y_unit, ceiling)
        if self.l1_ratio == 1:
            return l1, None
        return l1, xp.minimum((1 - self.l1_ratio) * scaled / scaling.x_unit, ceiling)

    def _by_length(self, rows: Rows, alphas: Array | None) -> Path:
        reduction = reduce_rows(rows, self.leading)
        scaling, (basis, values, targets, shift) = reduction.scaling, reduction.spectrum()
        xp = namespace(basis)
        pulls = norms(targets / xp.where(values > 0, values, np.inf)[:, None]) * scaling.y_unit
        wanted = _descending(pulls.max() / scaling.mass) if alphas is None else alphas

        def for_target(target: Array, y_unit: Array) -> Solved:
            def at(alpha: Array, _: Array) -> Solved:
                return shrink_length(target, alpha * scaling.mass * values / y_unit, self.max_iter)

            return _along(at, wanted, target)

        found = each(for_target, targets, scaling.y_unit)
        theta = xp.tensordot(basis, found.theta, (1, 1))
        return _path(scaling, wanted, theta, found, reduction.unsolved | shift.any())

    def _newton_step(self, rows: Rows, found: Path, alphas: Array | None) -> Path:
        """A step on the coefficients that are not zero, where the objective is smooth."""
        scaling, alphas = found.scaling, found.alphas if alphas is None else alphas
        gram, weight = rows.fold(_moments, scaling)
        size, share = scaling.parameters, weight / scaling.weight

        def step(alpha: Array, theta: Array, moment: Array, y_unit: Array) -> Array:
            free = (theta != 0) | (jnp.arange(size) < self.leading)

            def objective(theta: Array) -> Array:
                slopes = theta[self.leading :]
                if self.method == "length":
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
        return found._replace(alphas=alphas, theta=theta * found.gain)


def _path(scaling: Scaling, alphas: Array, theta: Array, found: Solved, unsolved: Flag) -> Path:
    xp = namespace(theta)
    converged = xp.all(found.converged) & ~unsolved
    return Path(scaling, alphas, theta, converged, unsolved, xp.sum(found.iterations))


def _moments(block: Block, scaling: Scaling) -> tuple[Array, Array]:
    table = scaling.scaled(block.X, block.targets)
    return kernels.weighted_gram(table, block.weights / scaling.weight_unit), block.weights.sum()


def _centred(rows: Rows, leading: int) -> tuple[Scaling, Array, Array, Flag]:
    """The scaling, the scaled means of [X y], a small table, and whether it is `unsolved`.

    The table has the Gram matrix of the centred [X y]. It is a triangular factor for tall data,
    and the rows themselves for wide data.
    """
    if rows.count >= leading + rows.features:
        found = reduce_rows(rows, leading)
        factor = namespace(found.design).concatenate([found.design, found.targets], axis=1)
        means = factor[:leading, leading:] / factor[0, 0]
        return found.scaling, means, factor[leading:, leading:], found.unsolved
    scaling = finite_scaling(
        rows, leading, huge_rows.shear_of(rows, leading) if rows.thorough else None
    )
    table = rows.fold(_table, scaling, merge=_stack)[:, leading:]
    unsolved = np.False_ if rows.thorough else huge_rows.occur(rows)
    return scaling, namespace(table).zeros_like(table[:leading]), table, unsolved


def _unsheared(scaling: Scaling, table: Array) -> tuple[Scaling, Array]:
    """The problem in X's own columns, which the penalty needs, with the huge rows scaled down.

    Once QR has set them apart, each only forces a combination of the coefficients to a value.
    At a third of the digits above the others it still does, and leaves them two thirds.
    """
    xp, shear, split = namespace(table), scaling.shear, scaling.features
    assert shear is not None
    order = xp.argsort(-shear.at_pivots(shear.sizes, table.shape[1]), stable=True)
    rows = shear.undone(triangularise(table[:, order])[:, xp.argsort(order)] * scaling.unit)
    typical = shear.typical[:split] * (scaling.count / scaling.weight_unit) ** 0.5
    excess = peak(rows[:, :split] / typical, axis=1) / huge_rows.huge_ratio(rows)
    rows = xp.pad(rows / xp.maximum(excess, 1)[:, None], ((0, len(table) - len(rows)), (0, 0)))
    unit = power_of_two(peak(rows, axis=0))
    return replace(scaling, centre=0 * unit, unit=unit, shear=None), rows / unit


def _mended(sheared: Scaling, plain: Scaling, top: Array, table: Array, slopes: Array) -> Array:
    """The parameters, with the intercept and the pivots' slopes solved for in the sheared columns.

    There the huge rows' own terms do not cancel.
    """
    xp, shear, split = namespace(table), sheared.shear, sheared.features
    assert shear is not None
    repeats, used = slopes.shape[1] // len(plain.y_unit), shear.sizes > 0
    gains = xp.tile(plain.y_unit / sheared.y_unit, repeats)
    is_pivot = shear.at_pivots(shear.sizes, split)[:, None] > 0
    theta = xp.where(is_pivot, 0, slopes * (sheared.x_unit / plain.x_unit)[:, None] * gains)
    columns, residual = (
        table[:, shear.pivots] * used,
        xp.tile(table[:, split:], repeats) - table[:, :split] @ theta,
    )
    theta += shear.at_pivots(
        xp.linalg.solve(columns.T @ columns + xp.diag(~used), columns.T @ residual), split
    )
    theta = xp.concatenate([xp.tile(top[:, split:], repeats) - top[:, :split] @ theta, theta])
    found = sheared.in_data_units(theta.reshape(len(theta), repeats, -1)) / plain.y_unit
    found = found.reshape(theta.shape) * plain.padded(plain.x_unit, 1)[:, None]
    return xp.where(plain.padded(is_pivot & (slopes != 0), True), found, plain.padded(slopes))


def _table(block: Block, scaling: Scaling) -> Array:
    return scaling.table(block)


def _stack(upper: Array, lower: Array) -> Array:
    return namespace(upper).concatenate([upper, lower])


def _descending(largest: Array) -> Array:
    """The default penalties, from just above the smallest that zeroes every coefficient."""
    shares = np.geomspace(1, _SMALLEST_SHARE, _DEFAULT_PENALTIES).astype(largest.dtype)
    return namespace(largest).where(largest > 0, largest, 1) * shares


def _along(solve: Callable[[Array, Array], Solved], alphas: Array, start: Array) -> Solved:
    """Solve for each penalty, the largest first, each from the solution before it."""
    xp = namespace(start)
    order = xp.argsort(-alphas)

    def advance(start: Array, alpha: Array) -> tuple[Array, Solved]:
        answer = solve(alpha, start)
        return answer.theta, answer

    places = xp.argsort(order)
    return Solved._make(part[places] for part in scan(advance, start, alphas[order]))
