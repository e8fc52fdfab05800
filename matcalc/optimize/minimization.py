"""Minimise a formula or a JAX function, and certify the minimum."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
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
    is_jax,
    is_traced,
    namespace,
    on_cpu,
    to_device,
    to_host,
)
from matcalc.errors import InputError, warn
from matcalc.optimize.certificate import examine
from matcalc.optimize.control import known_false
from matcalc.optimize.descent import descend
from matcalc.optimize.implicit import solve_implicitly
from matcalc.optimize.newton import Point, newton
from matcalc.optimize.options import read_choice, read_count
from matcalc.optimize.problem import Problem, Values, flattened, read_problem
from matcalc.optimize.result import Result, Run
from matcalc.optimize.steps import Step, conjugate_step, dense_step
from matcalc.symbolic.formula import Formula

_DEFAULT_STEPS = {"gd": 2000, "newton": 1000}
_MOST_DESCENT_STEPS = 1000  # A problem that needs more is one for Newton's method.
_MOST_ENTRIES_DENSE = 256  # Beyond this, "gd" never forms the Hessian.


def minimize(
    f: Formula | str | Callable[..., Array],
    wrt: Formula | str | Sequence[Formula | str] | Any,
    /,
    *,
    method: str = "gd",
    max_iter: int | None = None,
    declarations: Mapping[str, Formula | str] | None = None,
    **values: Any,
) -> Result:
    """Find a local minimum of the scalar formula or JAX function `f` over the symbol `wrt`.

    `values` has an array for each symbol; that of `wrt` is the starting point. A list of names
    minimises over several, and `x` is then a dict. In text, each symbol is of its value's kind
    unless `declarations`, such as {"S": "spd"}, say more. A symmetric or SPD variable stays so.
    A function gets `values` by keyword; `minimize(f, start)` passes it any pytree by position.

    `method="gd"` is accelerated gradient descent, which finds its own step, and hands over to
    Newton's method for the last digits. `method="newton"` is that method throughout.

    `converged` certifies that Newton's step would gain no more than rounding, that the curvature
    is not negative, and that x has not run away. Any other end warns. Both methods work under
    `jit`, `vmap` and `grad`, where a failed run has `converged` false and NaN in `x`.

    >>> minimize("norm(x - b)^2", "x", x=[0.0, 0.0], b=[1.0, 2.0]).x.round(9)
    array([1., 2.])
    """
    method = read_choice(method, "method", *_DEFAULT_STEPS)
    steps = _DEFAULT_STEPS[method] if max_iter is None else read_count(max_iter, "max_iter")
    result = find_minimum(f, wrt, method, steps, declarations or {}, values)
    if known_false(result.converged):
        warn(_explanation(result, steps))
    return result


def find_minimum(
    f: Any, wrt: Any, method: str, max_iter: int, declarations: Mapping[str, Any], values: Values
) -> Result:
    """`minimize`, without its warning."""
    problem, present = read_problem(f, wrt, declarations, values)
    solve, leaves = partial(_solve, method, max_iter), jax.tree.leaves(problem)
    if is_jax(*leaves):
        run = _solve_on_device(solve, problem)
    else:
        with host_precision():
            run = jax.tree.map(to_host, solve(problem))
    iterates = present(problem.split(run.log[:, 1:])) if run.log.shape[1] > 1 else None
    x = jax.tree.map(lambda leaf: leaf[()], present(problem.variables(run.x)))
    result = Result(x, run.value, run.log[:, 0], run.converged, run.iterations, iterates)
    if not is_jax(*leaves):
        result = result._replace(converged=bool(run.converged), iterations=int(run.iterations))
    return result


def _explanation(result: Result, max_iter: int) -> str:
    if result.iterations >= max_iter:
        advice = "Raise max_iter, unless the objective falls without end."
    else:
        advice = (
            "The objective may fall without end, level off, have a kink at its minimum, or be too "
            "ill-conditioned. A matrix that "
            'should stay symmetric or positive definite needs declarations={"S": "spd"}.'
        )
    return f"minimize found no minimum in {result.iterations} steps. {advice}"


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
    point = _evaluate(problem, found.x)
    diagonal = point.hessian.diagonal()
    scale = jnp.sqrt(jnp.where(diagonal > 0, diagonal, 1))
    inverse = jnp.linalg.pinv(point.hessian / scale / scale[:, None], hermitian=True)
    return found._replace(x=found.x - inverse @ (point.gradient / scale) / scale, value=point.value)


def _solve(method: str, max_iter: int, problem: Problem) -> Run:
    if not is_traced(*jax.tree.leaves(problem)):
        problem.kernels.value(problem.start, problem.others)  # This checks the declarations.
        problem = jax.device_put(problem, device_of(*jax.tree.leaves(problem)))
    start, value, goal = _survey(problem)
    if not is_traced(value) and not np.isfinite(value):
        raise InputError(
            f"The objective is {value} at the starting point. Start where it is finite, and check "
            "the other values for NaN."
        )
    if method == "newton":
        return _by_newton(problem, start, start, max_iter, dense=True)
    first = descend(replace(problem, goal=goal), start, min(max_iter // 2 + 1, _MOST_DESCENT_STEPS))
    dense = len(start) <= _MOST_ENTRIES_DENSE
    return _joined(first, _by_newton(problem, start, first.x, max_iter - first.iterations, dense))


@jax.jit
def _survey(problem: Problem) -> tuple[Array, Array, Array]:
    """The start, the value there, and the slope from which two Newton steps reach rounding."""
    with full_precision():
        start = flattened(problem.start)
        value, gradient = problem.evaluate(start)
    return start, value, epsilon(start) ** 0.5 * jnp.abs(gradient).max()


def _by_newton(problem: Problem, start: Array, x: Array, max_iter: Array | int, dense: bool) -> Run:
    # Between calls of the kernels, a CPU works on NumPy arrays and so compiles nothing more.
    eager = on_cpu() and not is_traced(x, *jax.tree.leaves(problem))

    def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
        return lambda *xs: (jax.device_get if eager else lambda y: y)(function(problem, *xs))

    start, x = jax.device_get((start, x)) if eager else (start, x)
    find_step = dense_step if dense else kernel(_conjugate_step)
    judge = partial(examine, find_step, kernel(_values_at), start, problem.kernels.piecewise)
    with full_precision(), np.errstate(all="ignore"):
        evaluate = kernel(_evaluate if dense else _evaluate_slope)
        found = newton(evaluate, judge, evaluate(x), max_iter, logged=True)
    log = found.log if is_traced(found.iterations) else found.log[: int(found.iterations) + 1]
    return Run(found.point.x, found.point.value, log, found.move.certified, found.iterations)


@jax.jit
def _evaluate_slope(problem: Problem, x: Array) -> Point:
    with full_precision():
        value, gradient = problem.evaluate(x)
        return Point(x, value, jnp.abs(value), gradient, None)


@jax.jit
def _evaluate(problem: Problem, x: Array) -> Point:
    with full_precision():
        return _evaluate_slope(problem, x)._replace(hessian=problem.hessian(x))


@jax.jit
def _values_at(problem: Problem, points: Array) -> Array:
    with full_precision():
        return jax.lax.map(problem.value, points)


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
