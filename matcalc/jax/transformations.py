"""The four transformations. Each differentiates a formula if it can, and otherwise calls JAX's own.

`options` are the keywords of later versions of JAX, such as `with_logs`. A call that sets one is
passed on to JAX.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial, wraps
from typing import Any, TypeAlias

import jax

from matcalc.errors import FormulaError
from matcalc.jax import derivatives
from matcalc.jax.call_formula import CallFormula
from matcalc.jax.recording import Recording, Request
from matcalc.symbolic.reading.jaxprs.graph import Unreadable

Function: TypeAlias = Callable[..., Any]
Argnums: TypeAlias = int | Sequence[int]

# A formula may be beyond the engine's limits, and a custom rule may need values where it is traced.
LEFT_TO_JAX = (Unreadable, FormulaError, RecursionError, jax.errors.JAXTypeError)


def grad(
    fun: Function,
    argnums: Argnums = 0,
    has_aux: bool = False,
    holomorphic: bool = False,
    allow_int: bool = False,
    reduce_axes: Sequence[Any] = (),
    **options: Any,
) -> Function:
    """As `jax.grad`: the function that gives the gradient of a scalar `fun`."""

    def by_jax(function: Function) -> Function:
        return jax.grad(function, argnums, has_aux, holomorphic, allow_int, reduce_axes, **options)

    if holomorphic or any(options.values()):
        return by_jax(fun)
    return _with_fallback(derivatives.grad, by_jax, fun, argnums, has_aux)


def value_and_grad(
    fun: Function,
    argnums: Argnums = 0,
    has_aux: bool = False,
    holomorphic: bool = False,
    allow_int: bool = False,
    reduce_axes: Sequence[Any] = (),
    **options: Any,
) -> Function:
    """As `jax.value_and_grad`: the function that gives a scalar `fun` and its gradient."""

    def by_jax(function: Function) -> Function:
        return jax.value_and_grad(
            function, argnums, has_aux, holomorphic, allow_int, reduce_axes, **options
        )

    if holomorphic or any(options.values()):
        return by_jax(fun)
    return _with_fallback(derivatives.value_and_grad, by_jax, fun, argnums, has_aux)


def jacobian(
    fun: Function,
    argnums: Argnums = 0,
    has_aux: bool = False,
    holomorphic: bool = False,
    allow_int: bool = False,
) -> Function:
    """As `jax.jacobian`: the function that gives the derivative of each output by each input."""

    def by_jax(function: Function) -> Function:
        return jax.jacobian(function, argnums, has_aux, holomorphic, allow_int)

    if holomorphic:
        return by_jax(fun)
    return _with_fallback(partial(derivatives.derivative, order=1), by_jax, fun, argnums, has_aux)


def hessian(
    fun: Function, argnums: Argnums = 0, has_aux: bool = False, holomorphic: bool = False
) -> Function:
    """As `jax.hessian`: the function that gives the second derivatives of `fun`."""

    def by_jax(function: Function) -> Function:
        return jax.hessian(function, argnums, has_aux, holomorphic)

    if holomorphic:
        return by_jax(fun)
    return _with_fallback(partial(derivatives.derivative, order=2), by_jax, fun, argnums, has_aux)


def _with_fallback(
    by_formula: Callable[[CallFormula], Any],
    by_jax: Callable[[Function], Function],
    fun: Function,
    argnums: Argnums,
    has_aux: bool,
) -> Function:
    """Try the formula, then JAX on the recorded call, and last JAX on `fun` itself."""
    jax_derivative = by_jax(fun)

    @wraps(jax_derivative)
    def derivative(*args: Any, **kwargs: Any) -> Any:
        # Each fallback comes outside its handler, so that JAX's exception is not chained to ours.
        with suppress(*LEFT_TO_JAX):
            recording = Recording(Request(fun, argnums, has_aux, args, kwargs))
            with suppress(*LEFT_TO_JAX):
                return by_formula(CallFormula(recording))
            return by_jax(recording.replay)(*args)
        return jax_derivative(*args, **kwargs)

    return derivative
