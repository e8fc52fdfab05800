"""Newton's step, −inv(H) g, made safe where H is singular or indefinite.

It comes from a factorisation of H, or from conjugate gradients where H is too large to form.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from matcalc.arrays import Array, epsilon, namespace
from matcalc.optimize.control import Flag, loop, select, when
from matcalc.optimize.dense import cholesky, cholesky_solve, peak
from matcalc.optimize.newton import Point

ROUNDINGS = 16  # Of eps each: the error allowed in an entry of a gradient or of a scaled Hessian.
_MOST_CONJUGATE_STEPS = 2000
_EVEN_ROWS = 64  # Rows whose estimated lengths are within this ratio count as equilibrated.
_MOST_RESCALINGS = 8  # Each halves the digits by which the rows' lengths differ.
_GENERIC_SHARE = 2.0**-10  # The random part added to a probe: far above a float64 solve's error.
_GAP = 64  # An eigenvalue this many times its rounding error is not a perturbed zero.

# Powers of eps.
# The curvature, as a share of the largest, whose sign is not to be trusted. Near a curved valley of
# minima it is as large as the error in x, which can be √eps.
FLAT = 0.5
_SINGULAR = 0.25  # H is singular if a larger share of a probe is flat. A solve errs by its square.
_RESOLVED = 0.5  # The error of a whitened curvature that comes from Hessian-vector products.


class Step(NamedTuple):
    """Newton's step, and what finding it showed of the curvature."""

    direction: Array
    definite: Flag
    saddle: Flag  # Whether the objective curves downwards in some direction.
    flat: Array  # The part of the vector `probe` along which there is no curvature to speak of.
    linear: Array  # Minus the gradient in the entries whose curvature is exactly zero, else zero.
    energy: Array  # |x|'|H||x|. Rounding x changes the objective by eps² times this.
    blurred: Flag = np.False_  # Whether rounding hides where the flat directions lie.


def dense_step(
    point: Point, size: Array, probe: Array, hvp: Callable[[Array], Array] | None = None
) -> Step:
    """The step from the Hessian itself. `size` is that of each entry of x.

    `probe` is any vector, whose flat part is wanted. If the Hessian is too ill-conditioned as a
    matrix, `hvp` is tried instead: its products with each row of a matrix.
    """
    xp, eps = namespace(point.hessian), epsilon(point.hessian)
    diagonal = abs(point.hessian.diagonal())
    scale = xp.sqrt(xp.where(diagonal > 0, diagonal, 1))  # This makes the step free of units.
    curvature, slope = point.hessian / scale / scale[:, None], point.gradient / scale
    response = abs(curvature) @ (size * scale)
    energy = (size * scale) @ response

    def from_eigenvalues() -> Step:
        # Where it is flat, a slope that is only rounding error would give a long, random step.
        noise = ROUNDINGS * eps * (response + (diagonal > 0) * xp.sqrt(point.magnitude))
        found, basis = _eigenvalue_step(point, curvature, scale, noise, probe, energy)
        if hvp is None:
            return found
        doubtful = found.blurred & ~found.saddle
        return when(doubtful, lambda: _resolved(point, found, basis, hvp), found)

    triangle = cholesky(curvature)
    definite = triangle.diagonal().min() ** 2 > ROUNDINGS * eps * len(triangle) ** 0.5
    zeros = 0 * probe
    plain = Step(
        -cholesky_solve(triangle, slope) / scale, definite, np.False_, zeros, zeros, energy
    )
    return when(~definite, from_eigenvalues, plain)


def _eigenvalue_step(
    point: Point, curvature: Array, scale: Array, noise: Array, probe: Array, energy: Array
) -> tuple[Step, Array]:
    """The step by the eigenvalues' magnitudes, and a basis that nearly whitens the Hessian.

    At a saddle it also moves along the direction that curves down most.
    """
    xp, eps = namespace(scale), epsilon(scale)
    finite = xp.isfinite(curvature).all()
    values, vectors = xp.linalg.eigh(xp.where(finite, curvature, 0))
    largest = xp.maximum(abs(values).max(), 1)
    floor = ROUNDINGS * eps * largest
    flat, magnitudes = abs(values) < eps**FLAT * largest, xp.maximum(abs(values), floor)
    along = (point.gradient / scale) @ vectors
    along = xp.where((abs(values) < floor) & (abs(along) <= noise @ abs(vectors)), 0, along)
    saddle = (values[0] < 0) & ~flat[0]
    step = vectors @ (-along / magnitudes) + saddle * _escape(point, along[0]) * vectors[:, 0]
    flat_part = vectors @ (flat * ((probe * scale) @ vectors)) / scale
    # The null space is accurate only if a gap separates its eigenvalues from the others.
    blurred = (abs(values) < floor).any() & (flat & (values > _GAP * floor)).any()
    direction = xp.where(finite, step / scale, np.nan)
    linear = -point.gradient * (curvature.diagonal() == 0)
    found = Step(direction, np.False_, saddle, flat_part, linear, energy, blurred)
    return found, vectors / scale[:, None] / xp.sqrt(magnitudes)


def _resolved(point: Point, step: Step, basis: Array, hvp: Callable[[Array], Array]) -> Step:
    """The step from the Hessian in a `basis` that nearly whitens it, if it is definite there.

    The Hessian of a sum of squares, as a matrix, squares the condition number of the design. Its
    products with vectors do not.
    """
    whitened = hvp(basis.T) @ basis
    triangle = cholesky((whitened + whitened.T) / 2)
    error = epsilon(basis) ** _RESOLVED + ROUNDINGS * peak(whitened - whitened.T)
    direction = -basis @ cholesky_solve(triangle, point.gradient @ basis)
    resolved = step._replace(direction=direction, blurred=np.False_)
    return select(triangle.diagonal().min() ** 2 > error, resolved, step)


def _escape(point: Point, slope: Array) -> Array:
    """How far to move downhill from a saddle: √|f|, the scale that a unit curvature sets."""
    xp = namespace(slope)
    return xp.copysign(xp.sqrt(abs(point.value)) + (point.value == 0), -slope)


def conjugate_step(point: Point, size: Array, probe: Array, hvp: Callable[[Array], Array]) -> Step:
    """The step from the products `hvp(v)` = Hv alone.

    A second solve, for the generic vector `probe`, finds negative curvature even in directions
    orthogonal to the gradient.
    """
    eps, rng = epsilon(size), np.random.default_rng(0)
    signs = rng.choice([-1, 1], (4, len(size))).astype(size.dtype)
    response = jnp.abs(jax.vmap(hvp)(signs * size)).max(axis=0)
    scale = _equilibrated(hvp, signs)

    def solve(target: Array, shift: Array) -> _Conjugate:
        return _conjugate_gradients(lambda v: hvp(v / scale) / scale + shift * v, target)

    # Scaling may have left the probe with next to nothing along some entries.
    probe = probe * scale + _GENERIC_SHARE * peak(probe * scale) * signs[0]
    targets = jnp.stack([-point.gradient / scale, probe])
    shifts = jnp.array([ROUNDINGS * eps, eps**FLAT], size.dtype)
    found = jax.vmap(solve)(targets, shifts)
    saddle, downwards = found.negative[1], found.direction[1] / jnp.linalg.norm(found.direction[1])
    step = jnp.where(found.solution[0].any(), found.solution[0], targets[0])
    # Beside a valley of minima the curvature is slightly negative, and a long escape would swamp
    # the step. As in cubic regularisation, its length is in proportion to that curvature.
    steepness = jnp.minimum(-hvp(downwards / scale) / scale @ downwards, 1)
    step += jnp.where(saddle, steepness * _escape(point, -targets[0] @ downwards) * downwards, 0)
    flat = shifts[1] * found.solution[1] / scale
    singular = jnp.linalg.norm(flat * scale) > eps**_SINGULAR * jnp.linalg.norm(targets[1])
    linear = -point.gradient * ((response == 0) & (size > 0))
    return Step(step / scale, ~singular & ~saddle, saddle, singular * flat, linear, size @ response)


def _equilibrated(hvp: Callable[[Array], Array], signs: Array) -> Array:
    """A scale for each entry that gives the rows of H like lengths, by Ruiz's iteration.

    Rows of random `signs` estimate those lengths.
    """

    def rescaled(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        scale, _, rounds = state
        lengths = jnp.abs(jax.vmap(hvp)(signs / scale)).max(axis=0) / scale
        uneven = ((lengths > 0) & (lengths < lengths.max() / _EVEN_ROWS)).any()
        return scale * jnp.sqrt(jnp.where(lengths > 0, lengths, 1)), uneven, rounds + 1

    first: tuple[Array, Array, Array] = jnp.ones_like(signs[0]), jnp.bool(True), jnp.int32(0)
    return loop(lambda state: state[1] & (state[2] < _MOST_RESCALINGS), rescaled, first)[0]


class _Conjugate(NamedTuple):
    solution: Array
    residual: Array
    direction: Array
    negative: Array  # Whether the curvature along `direction` is negative.
    steps: Array


def _conjugate_gradients(times: Callable[[Array], Array], target: Array) -> _Conjugate:
    """Solve times(x) = target to half the digits, or stop at a direction of negative curvature."""
    unit = jnp.where(target.any(), jnp.abs(target).max(), 1)
    target = target / unit
    goal = epsilon(target) * (target @ target)
    most = min(4 * len(target), _MOST_CONJUGATE_STEPS)

    def unfinished(state: _Conjugate) -> Array:
        return ~state.negative & (state.residual @ state.residual > goal) & (state.steps < most)

    def advance(state: _Conjugate) -> _Conjugate:
        image, squared = times(state.direction), state.residual @ state.residual
        curvature = state.direction @ image
        negative = curvature <= 0
        length = jnp.where(negative, 0, squared / curvature)
        residual = state.residual - length * image
        following = residual + (residual @ residual) / squared * state.direction
        direction = jnp.where(negative, state.direction, following)
        solution = state.solution + length * state.direction
        return _Conjugate(solution, residual, direction, negative, state.steps + 1)

    last = loop(
        unfinished, advance, _Conjugate(0 * target, target, target, jnp.bool(False), jnp.int32(0))
    )
    return last._replace(solution=last.solution * unit)
