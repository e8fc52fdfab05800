"""What every smooth model is: a loss of linear scores with a ridge penalty, and its derivative."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax.numpy as jnp

from matcalc.arrays import Array
from matcalc.optimize.control import Flag
from matcalc.regression.drivers.rows import Rows
from matcalc.regression.numerics.losses import Constants, Derivatives, Loss, Totals
from matcalc.regression.numerics.scaling import Scaling


class Status(NamedTuple):
    """How a fit ended."""

    converged: Flag
    rank: Array  # Of the design.
    dependent: Array  # For each feature, whether it is part of a linear dependency.
    unsolved: Flag  # As in `Reduction`.
    iterations: Any = None
    history: Any = None
    receding: Any = None  # For each parameter, its share of a direction with no minimum.


class Solution(NamedTuple):
    """A model's minimum. `theta` has a row for each scaled column, and a column for each score."""

    scaling: Scaling
    theta: Array
    parameters: Array  # The same, in the data's own units.
    inverse_factor: Array  # S, with SS' = inv(H₀ + penalty) on the minimum-norm solutions.
    curvature: Any  # S'MS, for the sandwich's meat M, or for ridge's own Hessian H₀. Else None.
    totals: Totals
    status: Status

    def shrinkage(self, alpha: Array | None) -> Array:
        """How far a ridge penalty lowers the trace of the hat matrix below the rank."""
        if alpha is None:
            return self.theta.dtype.type(0)
        slopes = self.scaling.penalty_rows(1.0, self.inverse_factor)
        return (alpha * slopes * slopes).sum()


@dataclass(frozen=True)
class Smooth(ABC):
    """Minimise Σ w loss(eta, y) + alpha |b|²/2, with `leading` columns of ones in the design."""

    loss: Loss
    leading: int

    @abstractmethod
    def minimise(self, rows: Rows, alpha: Array | None, constants: Constants) -> Solution:
        """Find the minimum, by any means."""

    def solve(self, rows: Rows, alpha: Array | None, constants: Constants) -> Solution:
        """The minimum, with derivatives by the data, the penalty and the constants."""
        return rows.solve(self.minimise, self._newton_step, alpha, constants)

    def _newton_step(
        self, rows: Rows, found: Solution, alpha: Array | None, constants: Constants
    ) -> Solution:
        """The solution for nearby data, to first order."""
        scaling, shape, size = found.scaling, found.theta.shape, len(found.inverse_factor)
        width, identity = self.loss.width, jnp.eye(scaling.parameters, dtype=found.theta.dtype)
        roots, strength = scaling.penalty_rows(1.0, identity), 0.0 if alpha is None else alpha
        if alpha is None:  # The roots may have overflowed.
            roots = jnp.zeros_like(roots)
        penalty = jnp.kron(strength * roots.T @ roots, jnp.eye(width, dtype=roots.dtype))
        pull = strength * roots.T @ scaling.penalty_targets(1.0) if len(scaling.y_unit) else 0

        def derivatives(theta: Array) -> tuple[Array, Array, Array, Totals]:
            arguments = scaling, None, theta.reshape(shape), constants
            gradient, hessian, totals = rows.fold(
                Derivatives(self.loss, found.totals.meat is not None), *arguments
            )
            gradient = gradient.reshape(size, -1) + penalty @ theta - pull
            return gradient, hessian, hessian + penalty, totals

        theta, inverse = found.theta.reshape(size, -1), found.inverse_factor
        gradient, loss_hessian, hessian, _ = derivatives(theta)
        drift = self._drift(found, loss_hessian, hessian)
        theta += drift @ (inverse.T @ (hessian @ theta)) - inverse @ (inverse.T @ gradient)
        _, loss_hessian, hessian, totals = derivatives(theta)
        # One step of Newton and Schulz's iteration restores S'HS = I.
        inverse = drift + (3 * inverse - inverse @ (inverse.T @ hessian @ inverse)) / 2
        meat = loss_hessian if totals.meat is None else totals.meat
        return found._replace(
            theta=theta.reshape(shape),
            parameters=scaling.in_data_units(theta.reshape(shape)),
            inverse_factor=inverse,
            curvature=None if found.curvature is None else inverse.T @ meat @ inverse,
            totals=totals,
        )

    def _drift(self, found: Solution, loss_hessian: Array, hessian: Array) -> Array:
        """The change in S as the minimum-norm subspace moves with the data. At full rank, zero.

        With M the metric of the data's own units, that subspace is the range of inv(M) H₀. So
        S = inv(M) H₀ T for some T, and the drift is the part of that product outside the span.
        """
        scaling, inverse = found.scaling, found.inverse_factor
        deficient = found.status.rank < scaling.parameters
        # With huge rows that metric is not diagonal, and the derivative is unknown.
        loss_hessian = loss_hessian * jnp.where(deficient & scaling.sheared, jnp.nan, 1)
        unit = jnp.where(deficient, scaling.x_unit / scaling.x_unit.max(), 1)
        metric, inverse_metric = (
            jnp.repeat(scaling.padded(diagonal), self.loss.width)[:, None]
            for diagonal in (deficient / unit**2, unit**2)
        )
        identity = jnp.eye(inverse.shape[1], dtype=inverse.dtype)
        curvature = inverse.T @ loss_hessian @ inverse + identity * ~inverse.any(axis=0)
        shares = jnp.linalg.solve(
            jnp.where(deficient, curvature, identity), inverse.T @ (metric * inverse)
        )
        turned = inverse_metric * (loss_hessian @ (inverse @ shares))
        for _ in range(2):  # The second projection removes the derivative of the first.
            turned = turned - inverse @ (inverse.T @ (hessian @ turned))
        return turned
