"""The lasso as a model: reduce the rows, then solve for each penalty and target."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from matcalc.optimize.control import each, epsilon, namespace, on_device
from matcalc.optimize.dense import norms
from matcalc.regression import kernels
from matcalc.regression.active_set import ElasticNet, Screened, solve_exactly
from matcalc.regression.frame import Frame
from matcalc.regression.implicit import differentiated_as
from matcalc.regression.proximal import shrink_length, solve_by_descent
from matcalc.regression.reduction import finite_frame, reduce_rows
from matcalc.regression.rows import Block, Rows
from matcalc.regression.spectrum import spectrum_of

_DEFAULT_PENALTIES = 100
_RUNGS = 12
_SMALLEST_SHARE = 1e-3  # Of the penalty that zeroes every coefficient, in a default path.


class Solved(NamedTuple):
    """Solutions in a frame. `theta` is indexed by parameter, penalty and target."""

    frame: Frame
    alphas: Any
    theta: Any
    parameters: Any  # The same, in the data's own units.
    converged: Any
    iterations: Any


@dataclass(frozen=True)
class Lasso:
    """The model. `method` is "auto", "proximal", or "length" for the penalty alpha |b|₂."""

    leading: int
    l1_ratio: float
    method: str
    max_iter: int

    def __call__(self, rows: Rows, alphas: Any) -> Solved:
        return differentiated_as(self._nearby, self._solve, rows, alphas)

    def _solve(self, rows: Rows, alphas: Any) -> Solved:
        solve = self._by_length if self.method == "length" else self._by_magnitudes
        frame, alphas, (theta, converged, iterations) = solve(rows, alphas)
        parameters = frame.in_data_units(theta)
        converged = converged.all() & namespace(theta).isfinite(parameters).all()
        return Solved(frame, alphas, theta, parameters, converged, iterations.sum())

    def _by_magnitudes(self, rows: Rows, alphas: Any) -> tuple[Frame, Any, Any]:
        frame, top, table = _centred(rows, self.leading)
        xp, size = namespace(table), frame.features
        design, targets = table[:, :size], table[:, size:]
        if xp is np:
            design = np.asfortranarray(design)  # Steps gather its columns.
        sizes, gram = norms(design), kernels.gram(design) if len(design) >= size else None
        pulls = abs(design.T @ targets) * frame.x_unit[:, None] * frame.y_unit
        largest = pulls.max() / _mass(frame) / max(self.l1_ratio, _SMALLEST_SHARE)
        # Many fits interpolate wide data to rounding error. Following the path finds the right one.
        rungs = _RUNGS if gram is None and alphas is not None else 0
        alphas = _descending(largest) if alphas is None else alphas
        powers = xp.arange(1, rungs + 1, dtype=alphas.dtype) / (rungs + 1)
        ladder = alphas.max() ** powers * xp.maximum(largest, alphas.max()) ** (1 - powers)

        def for_target(target: Any, y_unit: Any) -> Any:
            exactly: Any = Screened() if xp is np and gram is None else solve_exactly
            solve = exactly if self.method == "auto" else solve_by_descent

            def at(alpha: Any, start: Any) -> Any:
                weights = self._weights(frame, alpha, y_unit)
                return solve(
                    ElasticNet(design, target, *weights, sizes, gram), start, self.max_iter
                )

            answers = _along(at, xp.concatenate([ladder, alphas]), xp.zeros(size, design.dtype))
            return tuple(part[rungs:] for part in answers)

        slopes, converged, iterations = each(for_target, targets, frame.y_unit)
        slopes = slopes.transpose(1, 0, 2)
        constants = top[:, None, size:] - xp.tensordot(top[:, :size], slopes, 1)
        return frame, alphas, (xp.concatenate([constants, slopes]), converged, iterations)

    def _weights(self, frame: Frame, alpha: Any, y_unit: Any) -> tuple[Any, Any]:
        """The weights of |θ| and of θ²/2 in the frame. Beyond a ceiling they act alike."""
        xp, ceiling = namespace(frame.unit), epsilon(frame.unit) ** -4
        scaled = alpha * _mass(frame) / frame.x_unit
        l1 = xp.minimum(self.l1_ratio * scaled / y_unit, ceiling)
        if self.l1_ratio == 1:
            return l1, None
        return l1, xp.minimum((1 - self.l1_ratio) * scaled / frame.x_unit, ceiling)

    def _by_length(self, rows: Rows, alphas: Any) -> tuple[Frame, Any, Any]:
        reduction = reduce_rows(rows, self.leading)
        frame, (basis, values, targets) = reduction.frame, spectrum_of(reduction)
        xp = namespace(basis)
        if alphas is None:
            pulls = norms(targets / xp.where(values > 0, values, np.inf)[:, None]) * frame.y_unit
            alphas = _descending(pulls.max() / _mass(frame))

        def for_target(target: Any, y_unit: Any) -> Any:
            def at(alpha: Any, _: Any) -> Any:
                return shrink_length(target, alpha * _mass(frame) * values / y_unit, self.max_iter)

            return _along(at, alphas, target)

        z, converged, iterations = each(for_target, targets, frame.y_unit)
        return frame, alphas, (xp.tensordot(basis, z, (1, 1)), converged, iterations)

    def _nearby(self, rows: Rows, found: Solved, alphas: Any) -> Solved:
        """A Newton step on the coefficients that are not zero."""
        frame, alphas = found.frame, found.alphas if alphas is None else alphas
        gram, weight = rows.fold(_moments, frame)
        size, share = frame.parameters, weight / frame.weight

        def step(alpha: Any, theta: Any, moment: Any, y_unit: Any) -> Any:
            free = (theta != 0).at[: self.leading].set(True)

            def objective(theta: Any) -> Any:
                slopes = theta[self.leading :]
                if self.method == "length":
                    lengths = jnp.where(free[self.leading :].any(), slopes / frame.x_unit, 1)
                    penalty = alpha * _mass(frame) / y_unit * jnp.linalg.norm(lengths)
                else:
                    l1, l2 = self._weights(frame, alpha, y_unit)
                    penalty = l1 @ abs(slopes) + (0 if l2 is None else l2 @ slopes**2 / 2)
                return theta @ (gram[:size, :size] @ theta / 2 - moment) + share * penalty

            hessian = jnp.where(
                free & free[:, None],
                jax.hessian(objective)(theta),
                jnp.eye(size, dtype=theta.dtype),
            )
            return theta - jnp.linalg.solve(hessian, jnp.where(free, jax.grad(objective)(theta), 0))

        over_targets = jax.vmap(step, (None, 1, 1, 0), 1)
        over_penalties = jax.vmap(over_targets, (0, 1, None, None), 1)
        theta = over_penalties(alphas, found.theta, gram[:size, size:], frame.y_unit)
        return found._replace(alphas=alphas, theta=theta, parameters=frame.in_data_units(theta))


def _moments(block: Block, frame: Frame) -> tuple[Any, Any]:
    table = frame.scaled(block.X, block.y)
    return kernels.weighted_gram(table, block.weights / frame.weight_unit), block.weights.sum()


def _mass(frame: Frame) -> Any:
    """The total weight in the frame, by which the mean in the objective divides."""
    return frame.weight / frame.weight_unit


def _centred(rows: Rows, leading: int) -> tuple[Frame, Any, Any]:
    """A frame, the means of [X y] in it as `leading` rows, and few rows as good as the centred."""
    if rows.count < leading + rows.features:
        frame = finite_frame(rows, leading)
        table = rows.fold(_table, frame, merge=_stack)[:, leading:]
        return frame, namespace(table).zeros_like(table[:leading]), table
    reduction = reduce_rows(rows, leading)
    factor = namespace(reduction.design).concatenate([reduction.design, reduction.targets], axis=1)
    return reduction.frame, factor[:leading, leading:] / factor[0, 0], factor[leading:, leading:]


def _table(block: Block, frame: Frame) -> Any:
    return frame.table(block)


def _stack(upper: Any, lower: Any) -> Any:
    return namespace(upper).concatenate([upper, lower])


def _descending(largest: Any) -> Any:
    """The default penalties, from just above the smallest that zeroes every coefficient."""
    xp = namespace(largest)
    shares = np.geomspace(1, _SMALLEST_SHARE, _DEFAULT_PENALTIES).astype(largest.dtype)
    return xp.where(largest > 0, largest, 1) * shares


def _along(solve: Callable[[Any, Any], Any], alphas: Any, start: Any) -> Any:
    """Solve for each penalty, the largest first, each from the solution before it."""
    xp = namespace(start)
    order = xp.argsort(-alphas)

    def advance(start: Any, alpha: Any) -> tuple[Any, Any]:
        answer = solve(alpha, start)
        return answer[0], answer

    if on_device(start):
        answers = jax.lax.scan(advance, start, alphas[order])[1]
    else:
        found = []
        for alpha in alphas[order]:
            start, answer = advance(start, alpha)
            found.append(answer)
        answers = tuple(map(np.array, zip(*found, strict=True)))
    return tuple(part[xp.argsort(order)] for part in answers)
