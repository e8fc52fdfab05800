"""Differentiate a fit through its optimality condition, not through its factorisation.

At the optimum the gradient g is zero for all data, so H dθ = −∂g. The rule is written in terms
of the solution itself, so it can be differentiated again.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np

from matcalc.arrays import full_precision
from matcalc.regression.batches import in_chunks
from matcalc.regression.frame import Frame
from matcalc.regression.rows import Block, DeviceRows, Rows


class Solution(NamedTuple):
    """A model's optimum in a frame. Each column of `theta` has the same Hessian H = H₀ + Λ."""

    frame: Frame
    theta: Any
    root: Any  # S, with SS' = inv(H) on the minimum-norm solutions.
    curvature: Any  # S'H₀S, or None without a penalty.
    statistics: Any  # Differentiable values that the model reports.
    rank: Any  # Of the design.
    status: Any  # Whatever else the model reports.


class Model(Protocol):
    """A hashable description of a smooth model with a ridge penalty."""

    def solve(self, rows: Rows, alpha: Any) -> Solution:
        """Find the optimum, by any means."""

    def derivatives(self, rows: Rows, frame: Frame, theta: Any) -> tuple[Any, Any, Any]:
        """The gradient and Hessian of the unpenalised loss, and the `statistics`."""


def _precise(rule: Callable[[tuple, tuple], Any]) -> Callable[[tuple, tuple], Any]:
    """JAX traces a rule later than the fit, outside the fit's scope of full precision."""

    def traced(primals: tuple, tangents: tuple) -> Any:
        with full_precision():
            return rule(primals, tangents)

    return traced


def solve_implicitly(model: Model, rows: Rows, alpha: Any) -> Solution:
    """`model.solve`, with derivatives by the data and the penalty."""
    if not isinstance(rows, DeviceRows):
        return model.solve(rows, alpha)
    rows_of = partial(DeviceRows, resolution=rows.resolution, axes=rows.axes)

    def solve(arguments: tuple[Block, Any], fits: Any) -> Solution:
        with full_precision():
            return model.solve(rows_of(arguments[0], fits=fits), arguments[1])

    @jax.custom_jvp
    def solution(data: Block, alpha: Any) -> Solution:
        return in_chunks(solve, (data, alpha), data.X.size)

    @solution.defjvp
    @_precise
    def with_tangent(primals: tuple, tangents: tuple) -> tuple[Solution, Solution]:
        found = solution(*primals)
        frame, root = found.frame, found.root

        def at(data: Block, alpha: Any, theta: Any) -> tuple[Any, Any, Any, Any]:
            gradient, loss_hessian, statistics = model.derivatives(rows_of(data), frame, theta)
            penalty = _per_parameter(frame.penalties(0 if alpha is None else alpha), theta)
            hessian = loss_hessian + jnp.diag(penalty[:, 0])
            return gradient + penalty * theta, loss_hessian, hessian, statistics

        (_, _, hessian, _), (d_gradient, d_loss_hessian, _, _) = jax.jvp(
            lambda data, alpha: at(data, alpha, found.theta), primals, tangents
        )
        d_theta = -root @ (root.T @ d_gradient)
        d_theta += _drift(found, hessian, d_loss_hessian, found.theta)
        (_, loss_hessian, _, _), (_, d_total_loss, d_hessian, d_statistics) = jax.jvp(
            at, (*primals, found.theta), (*tangents, d_theta)
        )
        d_root = -root @ (root.T @ d_hessian @ root) / 2
        d_root += _drift(found, hessian, d_loss_hessian, root)
        tangent = jax.tree.map(_zero_tangent, found)
        tangent = tangent._replace(theta=d_theta, root=d_root, statistics=d_statistics)
        if found.curvature is not None:
            half = root.T @ (loss_hessian @ d_root + d_total_loss @ root / 2)
            tangent = tangent._replace(curvature=half + half.T)
        return found, tangent

    return solution(rows.data, alpha)


def differentiated_as(
    nearby: Callable[..., Any], solve: Callable[..., Any], rows: Rows, *parameters: Any
) -> Any:
    """`solve(rows, *parameters)`, with the derivatives of `nearby(rows, found, *parameters)`.

    `nearby` updates the answer `found` for slightly different data, as a Newton step does.
    """
    if not isinstance(rows, DeviceRows):
        return solve(rows, *parameters)
    rows_of = partial(DeviceRows, resolution=rows.resolution, axes=rows.axes)

    @jax.custom_jvp
    def answer(data: Block, *parameters: Any) -> Any:
        return solve(rows_of(data), *parameters)

    @answer.defjvp
    @_precise
    def with_tangent(primals: tuple, tangents: tuple) -> tuple[Any, Any]:
        found = answer(*primals)

        def update(data: Block, *parameters: Any) -> Any:
            return nearby(rows_of(data), found, *parameters)

        return found, jax.jvp(update, primals, tangents)[1]

    return answer(rows.data, *parameters)


def _drift(found: Solution, hessian: Any, d_loss_hessian: Any, vectors: Any) -> Any:
    """How vectors in the minimum-norm subspace leave it as the data turn it.

    With M the metric of the data's own units, such a vector has M v = H₀ t for some t. Its
    change outside the subspace is therefore that part of inv(M) dH₀ t.
    """
    frame, root = found.frame, found.root
    deficient = found.rank < frame.parameters
    unit = jnp.where(deficient, frame.x_unit / frame.x_unit.max(), 1)
    metric = _per_parameter(frame.padded(deficient / unit**2), root)
    inverse_metric = _per_parameter(frame.padded(unit**2), root)
    rotated = root.T @ (metric * vectors)
    if found.curvature is not None:
        dropped = jnp.diag(~root.any(axis=0)).astype(root.dtype)
        invertible = jnp.where(
            deficient, found.curvature + dropped, jnp.eye(len(dropped), dtype=root.dtype)
        )
        rotated = jnp.linalg.solve(invertible, rotated)
    turn = inverse_metric * (d_loss_hessian @ (root @ rotated))
    return turn - root @ (root.T @ (hessian @ turn))


def _per_parameter(per_column: Any, theta: Any) -> Any:
    """A value per column of the design, repeated for each of that column's parameters."""
    return jnp.repeat(per_column, len(theta) // len(per_column))[:, None]


def _zero_tangent(value: Any) -> Any:
    if jnp.issubdtype(value.dtype, jnp.floating):
        return jnp.zeros_like(value)
    return np.zeros(value.shape, jax.dtypes.float0)
