"""The four transformations. Each tries a formula, and else calls JAX's own.

So does a call with `options` that only later versions of JAX have, such as `with_logs`.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import wraps
from typing import Any, TypeAlias

import jax

from matcalc.errors import FormulaError
from matcalc.jax import derivatives
from matcalc.jax.recording import Recording, Request
from matcalc.jax.tracing import Traced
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

    def by_formula(traced: Traced) -> Any:
        _, gradients, aux = derivatives.gradient(traced, with_value=False)
        return (gradients, aux) if has_aux else gradients

    def by_jax(function: Function) -> Function:
        return jax.grad(function, argnums, has_aux, holomorphic, allow_int, reduce_axes, **options)

    if holomorphic or any(options.values()):
        return by_jax(fun)
    return _either(by_formula, by_jax, fun, argnums, has_aux)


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

    def by_formula(traced: Traced) -> Any:
        value, gradients, aux = derivatives.gradient(traced, with_value=True)
        return ((value, aux) if has_aux else value), gradients

    def by_jax(function: Function) -> Function:
        return jax.value_and_grad(
            function, argnums, has_aux, holomorphic, allow_int, reduce_axes, **options
        )

    if holomorphic or any(options.values()):
        return by_jax(fun)
    return _either(by_formula, by_jax, fun, argnums, has_aux)


def jacobian(
    fun: Function,
    argnums: Argnums = 0,
    has_aux: bool = False,
    holomorphic: bool = False,
    allow_int: bool = False,
) -> Function:
    """As `jax.jacobian`: the function that gives the derivative of each output by each input."""

    def by_formula(traced: Traced) -> Any:
        blocks, aux = derivatives.derivative(traced, order=1)
        return (blocks, aux) if has_aux else blocks

    def by_jax(function: Function) -> Function:
        return jax.jacobian(function, argnums, has_aux, holomorphic, allow_int)

    return by_jax(fun) if holomorphic else _either(by_formula, by_jax, fun, argnums, has_aux)


def hessian(
    fun: Function, argnums: Argnums = 0, has_aux: bool = False, holomorphic: bool = False
) -> Function:
    """As `jax.hessian`: the function that gives the second derivatives of `fun`."""

    def by_formula(traced: Traced) -> Any:
        blocks, aux = derivatives.derivative(traced, order=2)
        return (blocks, aux) if has_aux else blocks

    def by_jax(function: Function) -> Function:
        return jax.hessian(function, argnums, has_aux, holomorphic)

    return by_jax(fun) if holomorphic else _either(by_formula, by_jax, fun, argnums, has_aux)


def _either(
    by_formula: Callable[[Traced], Any],
    by_jax: Callable[[Function], Function],
    fun: Function,
    argnums: Argnums,
    has_aux: bool,
) -> Function:
    theirs = by_jax(fun)

    @wraps(theirs)
    def derivative(*args: Any, **kwargs: Any) -> Any:
        # Each fallback comes outside its handler, so that JAX's exception is not chained to ours.
        with suppress(*LEFT_TO_JAX):
            recording = Recording(Request(fun, argnums, has_aux, args, kwargs))
            with suppress(*LEFT_TO_JAX):
                return by_formula(Traced(recording))
            return by_jax(recording.replay)(*args)
        return theirs(*args, **kwargs)

    return derivative
