"""Minimise a formula or a JAX function, and certify the minimum."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from matcalc.arrays import (
    Array,
    device_of,
    epsilon,
    full_precision,
    host_precision,
    is_traced,
    namespace,
    on_cpu,
    to_device,
    to_host,
)
from matcalc.errors import InputError, warn
from matcalc.optimize.arguments import read_request
from matcalc.optimize.certificate import Objective, examine
from matcalc.optimize.control import known_false, map_arrays, select, when
from matcalc.optimize.descent import begin, descend
from matcalc.optimize.implicit import solve_implicitly
from matcalc.optimize.newton import Point, newton
from matcalc.optimize.objectives import Values
from matcalc.optimize.options import read_choice, read_count
from matcalc.optimize.problem import Problem, flattened
from matcalc.optimize.result import Result, Run
from matcalc.optimize.steps import FLAT, Step, conjugate_step, dense_step
from matcalc.symbolic.formula import Formula

_DEFAULT_STEPS = {"auto": 30_000, "gd": 2000, "newton": 1000}
_MOST_DESCENT_STEPS = 1000  # After these, a small problem is left to Newton's method.
_MOST_ENTRIES_DENSE = 256  # Beyond this, only "newton" forms the Hessian.


def minimize(
    f: Formula | str | Callable[..., Array],
    wrt: Formula | str | Sequence[Formula | str] | Any,
    /,
    *,
    method: str = "auto",
    max_iter: int | None = None,
    declarations: Mapping[str, Formula | str] | None = None,
    **values: Any,
) -> Result:
    """Find a local minimum of the scalar formula or JAX function `f` over the symbol `wrt`.

    `values` has an array for each symbol; that of `wrt` is the starting point. A list of names
    minimises over several, and `x` is then a dict. In text, each symbol is of its value's kind
    unless `declarations`, such as {"S": "spd"}, say more. A symmetric, SPD or Hermitian variable
    stays so. A variable is complex if its start is, or if it is declared so.
    A function gets `values` by keyword; `minimize(f, start)` passes it any pytree by position.

    `method="auto"` is limited-memory BFGS, and `method="gd"` accelerated gradient descent. Both
    find their own step, and hand over to Newton's method for the last digits. `method="newton"`
    is that method throughout.

    `converged` certifies that Newton's step would gain no more than rounding, that the curvature
    is not negative, and that x has not run away. Any other end warns. All methods work under
    `jit`, `vmap` and `grad`, where a failed run has `converged` false and NaN in `x`.

    Examples:
        >>> minimize("norm(x - b)^2", "x", x=[0.0, 0.0], b=[1.0, 2.0]).x.round(9)
        array([1., 2.])
    """
    method = read_choice(method, "method", *_DEFAULT_STEPS)
    steps = None if max_iter is None else read_count(max_iter, "max_iter")
    result = find_minimum(f, wrt, method, steps, declarations or {}, values)
    if known_false(result.converged):
        warn(_explanation(result, steps))
    return result


def find_minimum(
    f: Any,
    wrt: Any,
    method: str,
    max_iter: int | None,
    declarations: Mapping[str, Any],
    values: Values,
) -> Result:
    """`minimize`, without its warning."""
    request = read_request(f, wrt, declarations, values)
    problem, solve = request.problem, partial(_solve, method, max_iter)
    if request.on_host:
        with host_precision():
            run = map_arrays(to_host, solve(problem))
    else:
        run = _solve_on_device(solve, problem)
    iterates = request.as_passed(problem.split(run.log[:, 1:])) if run.log.shape[1] > 1 else None
    x = jax.tree.map(lambda leaf: leaf[()], request.as_passed(problem.variables(run.x)))
    result = Result(x, run.value, run.log[:, 0], run.converged, run.iterations, iterates)
    if request.on_host:
        result = result._replace(converged=bool(run.converged), iterations=int(run.iterations))
    return result


def _explanation(result: Result, max_iter: int | None) -> str:
    failure = f"minimize found no minimum in {result.iterations} steps."
    if result.iterations >= (max_iter or _DEFAULT_STEPS["newton"]):
        failure += " A larger max_iter may find one."
    return (
        f"{failure} The objective may fall without end, level off, have a kink at its minimum, or "
        "be too ill-conditioned. A matrix that should stay symmetric or positive definite needs "
        'declarations={"S": "spd"}.'
    )


def _solve_on_device(solve: Callable[[Problem], Run], problem: Problem) -> Run:
    """Solve where the arguments are. A traced result is differentiated implicitly."""
    leaves = jax.tree.leaves(problem)
    if not is_traced(*leaves):
        return to_device(solve(problem), device_of(*leaves))

    def or_nan(problem: Problem) -> Run:
        run = to_device(solve(problem), None)
        return run._replace(x=jnp.where(run.converged, run.x, jnp.nan))

    return solve_implicitly(or_nan, _newton_update, to_device(problem, None))


def _newton_update(found: Run, problem: Problem) -> Run:
    """One Newton step from the solution, which has the solution's derivative."""
    point = _evaluate(problem, found.x)
    step = _pseudo_solve(point.hessian, point.gradient)
    return found._replace(x=found.x - step, value=point.value)


def _pseudo_solve(hessian: Array, gradients: Array, cut_off: float | None = None) -> Array:
    """pinv(H) times a gradient, or each row of several, with H scaled to a unit diagonal."""
    diagonal = hessian.diagonal()
    scale = jnp.sqrt(jnp.where(diagonal > 0, diagonal, 1))
    inverse = jnp.linalg.pinv(hessian / scale / scale[:, None], cut_off, hermitian=True)
    return gradients / scale @ inverse / scale


def _solve(method: str, max_iter: int | None, problem: Problem) -> Run:
    steps = max_iter or _DEFAULT_STEPS[method]
    if not is_traced(*(leaves := jax.tree.leaves(problem))):
        problem.kernels.check(problem.start, problem.others)
        problem = jax.device_put(problem, device_of(*leaves))
    if method == "newton":
        start = flattened(problem.start)
        return _by_newton(problem, start, start, steps, dense=True)
    state = begin(method, problem)
    _require_finite(state.value)
    dense, half = len(state.x) <= _MOST_ENTRIES_DENSE, steps // 2 + 1
    first = descend(problem, state, min(half, _MOST_DESCENT_STEPS) if dense else half)
    # The default allowance is meant for cheap steps, so Newton's method has its own.
    left = _DEFAULT_STEPS["newton"] if max_iter is None else max_iter - first.iterations
    return _joined(first, _by_newton(problem, state.x, first.x, left, dense))


def _require_finite(value: Array) -> None:
    if not is_traced(value) and not np.isfinite(value := np.asarray(value)):
        raise InputError(
            f"The objective is {value} at the starting point. Start where it is finite, and check "
            "the other values for NaN."
        )


def _by_newton(problem: Problem, start: Array, x: Array, max_iter: Array | int, dense: bool) -> Run:
    # Between calls of the kernels, the host works on NumPy arrays and so compiles nothing more.
    suits_host = on_cpu() or len(x) <= _MOST_ENTRIES_DENSE
    on_host = suits_host and not is_traced(x, *jax.tree.leaves(problem))
    fetch: Callable[[Array], Array] = np.asarray if on_host else jnp.asarray

    def kernel(function: Callable[..., Any], *arguments: Any) -> Any:
        return map_arrays(fetch, function(problem, *arguments))

    def find_step(point: Point, size: Array, probe: Array) -> Step:
        if dense:
            return dense_step(point, size, probe, partial(kernel, _hvps, point.x))
        return kernel(_conjugate_step, point, size, probe)

    def values_at(point: Point, offsets: Array) -> Array:
        return kernel(_values_at, point.x, point.value, offsets)

    def bend(point: Point, offsets: Array) -> Array:
        return kernel(_bent, point, offsets) if dense else offsets

    objective = Objective(find_step, values_at, bend, problem.kernels.is_piecewise)
    judge = partial(examine, objective, fetch(start))
    with full_precision(), np.errstate(all="ignore"):
        evaluate = partial(kernel, _evaluate if dense else _evaluate_gradient)
        first = evaluate(fetch(x))
        if x is start:
            _require_finite(first.value)
        point, move, _, steps, _, log = newton(evaluate, judge, first, max_iter, logged=True)
        x = select(move.certified, point.x + move.step, point.x)
    return Run(x, point.value, namespace(x).asarray(log), move.certified, steps)


@jax.jit
def _evaluate_gradient(problem: Problem, x: Array) -> Point:
    with full_precision():
        value, gradient = problem.evaluate(x)
        return Point(x, value, jnp.abs(value), gradient, None)


@jax.jit
def _evaluate(problem: Problem, x: Array) -> Point:
    with full_precision():
        return _evaluate_gradient(problem, x)._replace(hessian=problem.hessian(x))


@jax.jit
def _hvps(problem: Problem, x: Array, vectors: Array) -> Array:
    with full_precision():
        return jax.vmap(jax.linearize(problem.gradient, x)[1])(vectors)


@jax.jit
def _values_at(problem: Problem, x: Array, value: Array, offsets: Array) -> Array:
    """The objective at x plus each offset. Zero offsets, as most are, reuse `value`."""

    def at(offset: Array) -> Array:
        return when(offset.any(), lambda: problem.value(x + offset), value)

    with full_precision():
        return jax.lax.map(at, offsets)


@jax.jit
def _bent(problem: Problem, point: Point, offsets: Array) -> Array:
    """Each offset, plus Newton's step from there in the directions that have curvature."""
    with full_precision():
        gradients = jax.lax.map(problem.gradient, point.x + offsets)
        steps = _pseudo_solve(point.hessian, gradients, epsilon(offsets) ** FLAT)
        return offsets - jnp.where(jnp.isfinite(steps), steps, 0)


@jax.jit
def _conjugate_step(problem: Problem, point: Point, size: Array, probe: Array) -> Step:
    with full_precision():
        return conjugate_step(point, size, probe, jax.linearize(problem.gradient, point.x)[1])


def _joined(first: Run, second: Run) -> Run:
    """One run after the other. A traced log has a fixed length, and NaN where it is not filled."""
    xp = namespace(first.log, second.log)
    if is_traced(first.iterations):
        padded = xp.concatenate([first.log, xp.full_like(second.log, np.nan)])
        log = jax.lax.dynamic_update_slice_in_dim(padded, second.log, first.iterations, 0)
    else:
        log = xp.concatenate([first.log, second.log[1:]])
    return second._replace(log=log, iterations=first.iterations + second.iterations)
