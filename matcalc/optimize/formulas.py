"""Minimise a formula, on the kernels of its derived gradient and Hessian."""

from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from matcalc.arrays import (
    as_real,
    float_dtype,
    full_precision,
    host_precision,
    is_jax,
    is_traced,
    to_host,
)
from matcalc.errors import InputError
from matcalc.optimize.control import epsilon, known_true, namespace, on_cpu, select, when
from matcalc.optimize.descent import Objective, descend
from matcalc.optimize.newton import Point, newton
from matcalc.optimize.options import read_choice, read_count
from matcalc.optimize.result import Result, warn
from matcalc.symbolic.compiling.binding import refuse_unknown
from matcalc.symbolic.derivatives import formula_and_variable, grad, hessian, require_scalar
from matcalc.symbolic.expression.nodes import Symbol, symbols_in
from matcalc.symbolic.formula import Formula
from matcalc.symbolic.identifiers import canonical_name

_KINDS = ("scalar", "vector", "matrix")
_DEFAULT_STEPS = {"gd": 100_000, "newton": 1000}
_PLAIN_STEPS = 1000
_MOST_ENTRIES_SCALED = 512
_NUDGE = 1e-3
_UNEVEN_CURVATURE = 1e4  # Beyond this ratio, gradient descent gives each entry its own unit.


def minimize(
    f: Formula | str,
    wrt: Formula | str,
    /,
    *,
    method: str = "gd",
    max_iter: int | None = None,
    **values: Any,
) -> Result:
    """Find a local minimum of the scalar formula `f` over the symbol `wrt`.

    `values` has an array for each symbol; that of `wrt` is the starting point. In text, each
    symbol is of its value's kind. A symmetric or SPD variable stays so.

    `method="gd"` is accelerated gradient descent, which finds its own step. `method="newton"` is
    Newton's method with a line search, which also leaves saddles. Both stop when the gradient is
    no more than rounding x would cause, and warn if `max_iter` steps were too few. They work
    under `jit`, `vmap` and `grad`, where a failed run has `converged` false and NaN in `x`.

    >>> minimize("norm(x - b)^2", "x", x=[0.0, 0.0], b=[1.0, 2.0]).x.round(9)
    array([1., 2.])
    """
    method = read_choice(method, "method", *_DEFAULT_STEPS)
    steps = _DEFAULT_STEPS[method] if max_iter is None else read_count(max_iter, "max_iter")
    arrays = {name: _read_value(value, name) for name, value in values.items()}
    kinds = tuple((name, _KINDS[np.ndim(value)]) for name, value in arrays.items())
    formula, variable = _read(f, wrt, kinds) if isinstance(f, str) else _variable_of(f, wrt, {})
    arrays = {canonical_name(name): value for name, value in arrays.items()}
    if variable.name not in arrays:
        raise InputError(f"A starting point is needed. Pass it as {variable.name}=.")
    if known_true(~namespace(first := formula(**arrays)).isfinite(first)):
        raise InputError(
            f"The formula is {first} at the starting point. Start where it is finite, and check "
            "the other values for NaN."
        )

    sizes = tuple((name, value) for name, value in arrays.items() if name not in formula.symbols)
    arrays = {name: value for name, value in arrays.items() if name in formula.symbols}
    kernels = _Kernels(formula, formula.declared, variable, sizes)
    dtype, solve = float_dtype(*arrays.values()), _by_descent if method == "gd" else _by_newton
    if is_traced(*arrays.values()):
        return _traced(solve, _problem(kernels, arrays, dtype), steps)
    if is_jax(*arrays.values()):
        result = jax.tree.map(jnp.asarray, solve(_problem(kernels, arrays, dtype), steps))
    else:
        with host_precision(), np.errstate(all="ignore"):
            result = jax.tree.map(to_host, solve(_problem(kernels, arrays, dtype), steps))
        result = result._replace(
            converged=bool(result.converged), iterations=int(result.iterations)
        )
    if not result.converged:
        advice = "or the minimum may be at a kink or not exist"
        if method == "gd":
            advice = f"use method='newton' if the problem is ill-conditioned, {advice}"
        warn(f"minimize did not converge in {result.iterations} steps. Raise max_iter, {advice}.")
    return result


def _read_value(value: Any, name: str) -> Any:
    array = value if type(value) in (int, float) else as_real(value, name)
    if np.ndim(array) >= len(_KINDS):
        raise InputError(f"{name} has shape {array.shape}, and must be a number, vector or matrix.")
    return array


@lru_cache(maxsize=128)
def _read(text: str, wrt: Formula | str, kinds: tuple) -> tuple[Formula, Symbol]:
    formula, variable = _variable_of(text, wrt, dict(kinds))
    used = [found.name for found in symbols_in(formula.node)]
    for name, _ in kinds:
        if canonical_name(name) not in used:
            raise refuse_unknown(name, used)
    return formula, variable


def _variable_of(f: Formula | str, wrt: Formula | str, kinds: dict) -> tuple[Formula, Symbol]:
    formula, variable = formula_and_variable(f, wrt, kinds)
    require_scalar("minimize", formula)
    return formula, variable


class _Kernels(NamedTuple):
    """What a problem is compiled for. Formulas compare without their declarations."""

    formula: Formula
    declared: tuple[Symbol, ...]
    variable: Symbol
    sizes: tuple[tuple[str, int], ...]


@lru_cache(maxsize=128)
def _derivative(kernels: _Kernels, order: int) -> Formula:
    if order == 0:
        return kernels.formula
    return (grad if order == 1 else hessian)(kernels.formula, kernels.variable.name)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class _Problem(Objective):
    """A formula as a function of its variable over `unit`."""

    others: dict[str, Any]
    start: Any
    unit: Any
    kernels: _Kernels = field(metadata={"static": True})

    def point(self, scaled: Any) -> Any:
        """The variable's value."""
        x = scaled.reshape(self.start.shape) * self.unit
        return (x + x.T) / 2 if self.kernels.variable.symmetric else x

    def derivative(self, order: int, scaled: Any) -> Any:
        """The derivative by the variable itself."""
        values = {self.kernels.variable.name: self.point(scaled), **dict(self.kernels.sizes)}
        return _derivative(self.kernels, order)(**values, **self.others)

    def evaluate(self, x: Any) -> tuple[Any, Any]:
        value = self.derivative(0, x)
        if self.kernels.variable.kind == "spd":
            value += 0 * jnp.linalg.cholesky(self.point(x)).sum()  # NaN outside the cone.
        return value, self.derivative(1, x) * self.unit

    def bend(self, x: Any, direction: Any) -> Any:
        """The Hessian times a direction."""
        return jax.jvp(lambda x: self.evaluate(x)[1], (x,), (direction,))[1]

    def is_optimal(self, x: Any, gradient: Any) -> Any:
        size = _size(x, self.start / self.unit)
        signs = np.random.default_rng(0).choice([-1, 1], (2, *x.shape)).astype(x.dtype)
        heading = gradient / jnp.abs(gradient).max()
        bent = jax.vmap(self.bend, (None, 0))(x, jnp.stack([size, *(signs * size), heading]))
        decrease = jnp.vdot(gradient, heading) ** 2 / jnp.vdot(heading, bent[-1])
        return _is_stationary(self.derivative(0, x), gradient, jnp.abs(bent[:-1]).max(0), decrease)


def _size(x: Any, start: Any) -> Any:
    """The size of each entry. The start lends one to an entry whose optimum is zero."""
    return namespace(x).maximum(abs(x), epsilon(x) ** 0.5 * abs(start))


def _is_stationary(value: Any, gradient: Any, response: Any, decrease: Any) -> Any:
    """Whether rounding explains the gradient: that of x, or that of the value.

    `response` is how the gradient moves as x moves by its own size, and `decrease` what a Newton
    step would gain.
    """
    xp, eps = namespace(gradient), epsilon(gradient)
    explained = (abs(gradient) <= eps**0.8 * response).all() & xp.isfinite(response).all()
    negligible = (decrease > 0) & (decrease <= (4 * eps) ** 2 * abs(value))
    return xp.isfinite(value) & (explained | negligible | ~gradient.any())


def _problem(kernels: _Kernels, arrays: dict[str, Any], dtype: np.dtype) -> _Problem:
    others = {name: jnp.asarray(value, dtype) for name, value in arrays.items()}
    start = others.pop(kernels.variable.name)
    return _Problem(others, start, jnp.ones_like(start), kernels)


def _by_descent(problem: _Problem, max_iter: int) -> Result:
    """A start without slope, such as zeros, may be a maximum. A descent from nearby tells."""
    result = _descend_twice(problem, max_iter)

    def from_nearby() -> Result:
        size = abs(problem.start).max()
        nudge = np.random.default_rng(0).normal(size=problem.start.shape).astype(size.dtype)
        start = problem.start + _NUDGE * jnp.where(size > 0, size, 1) * nudge
        other = _descend_twice(replace(problem, start=start), max_iter)
        lower = other.value < result.value - epsilon(start) ** 0.5 * abs(result.value)
        return select(lower, other, result)

    moved = abs(result.x - problem.start) > epsilon(result.x) ** 0.5 * abs(problem.start)
    return when(result.converged & ~moved.any(), from_nearby, result)


def _descend_twice(problem: _Problem, max_iter: int) -> Result:
    """Descend as the formula is written; then, if its curvature is uneven, in better units."""
    if not 1 < problem.start.size <= _MOST_ENTRIES_SCALED or max_iter <= _PLAIN_STEPS:
        return _descend_from(problem.start, problem, max_iter)
    first = _descend_from(problem.start, problem, _PLAIN_STEPS)
    unit = _units(problem, first.x)
    if known_true(first.converged & (unit == 1).all()):
        return first
    second = _descend_from(first.x, replace(problem, unit=unit), max_iter - _PLAIN_STEPS)

    def joined(earlier: Any, later: Any) -> Any:
        xp = namespace(earlier, later)
        if xp is np:
            return np.concatenate([earlier, later[1:]])
        padded = xp.concatenate([earlier, xp.full_like(later, np.nan)])
        return jax.lax.dynamic_update_slice_in_dim(padded, later, first.iterations, 0)

    history, iterates = jax.tree.map(joined, *((r.history, r.iterates) for r in (first, second)))
    iterations = first.iterations + second.iterations
    return second._replace(history=history, iterates=iterates, iterations=iterations)


def _descend_from(x: Any, problem: _Problem, max_iter: int) -> Result:
    result = descend(problem, x / problem.unit, max_iter)
    if (iterates := result.iterates) is not None:
        iterates = iterates * namespace(iterates).asarray(problem.unit)
    return result._replace(x=problem.point(result.x), iterates=iterates)


@jax.jit
def _units(problem: _Problem, x: Any) -> Any:
    """Units that even out the Hessian's diagonal at x, if it is very uneven."""

    def diagonal_entry(index: Any) -> Any:
        direction = (jnp.arange(x.size) == index).astype(x.dtype).reshape(x.shape)
        return jnp.vdot(direction, problem.bend(x, direction))

    with full_precision():
        curvature = jax.lax.map(diagonal_entry, jnp.arange(x.size)).reshape(x.shape)
    least, most = curvature.min(), curvature.max()
    uneven = (least > 0) & (most > _UNEVEN_CURVATURE * least) & jnp.isfinite(most)
    return jnp.where(uneven, curvature**-0.5, 1)


@jax.jit
def _derivatives(problem: _Problem, x: Any) -> tuple[Any, Any, Any]:
    with full_precision():
        value, gradient = problem.evaluate(x)
        return value, gradient.ravel(), problem.derivative(2, x).reshape(x.size, x.size)


def _by_newton(problem: _Problem, max_iter: int) -> Result:
    start, shape = problem.start.ravel(), problem.start.shape
    # Between calls of the kernels, a CPU works on NumPy arrays and so compiles nothing more.
    eager = on_cpu() and not is_traced(*jax.tree.leaves(problem))
    convert = np.asarray if eager else jnp.asarray

    def is_finished(point: Point) -> Any:
        response = abs(point.hessian) @ _size(point.x, convert(start))
        decrease = -point.gradient @ point.step
        return _is_stationary(point.value, point.gradient, response, decrease) & ~point.saddle

    def derivatives(x: Any) -> tuple[Any, Any, Any, None]:
        value, gradient, curvature = _derivatives(problem, x.astype(start.dtype))
        return convert(value), convert(gradient), convert(curvature), None

    with full_precision(), np.errstate(all="ignore"):
        result, _ = newton(derivatives, is_finished, convert(start), max_iter)
    iterates = None if result.iterates is None else result.iterates.reshape(-1, *shape)
    return result._replace(x=problem.point(result.x), iterates=iterates)


def _traced(solve: Any, problem: _Problem, max_iter: int) -> Result:
    """Solve, with derivatives from the optimality condition: H dx = −∂g."""

    @jax.custom_jvp
    def minimum(problem: _Problem) -> Result:
        result = jax.tree.map(jnp.asarray, solve(problem, max_iter))
        return result._replace(x=jnp.where(result.converged, result.x, jnp.nan))

    @minimum.defjvp
    def with_tangent(primals: tuple, tangents: tuple) -> tuple[Result, Result]:
        found = minimum(*primals)

        def newton_step(problem: _Problem) -> Result:
            value, gradient, curvature = _derivatives(problem, found.x.ravel())
            scale = jnp.sqrt(jnp.where(curvature.diagonal() > 0, curvature.diagonal(), 1))
            with full_precision():
                inverse = jnp.linalg.pinv(curvature / scale / scale[:, None], hermitian=True)
                step = inverse @ (gradient / scale) / scale
            return found._replace(x=found.x - step.reshape(found.x.shape), value=value)

        return found, jax.jvp(newton_step, primals, tangents)[1]

    return minimum(problem)
