"""The four transformations. Each tries a formula, and else calls JAX's own."""

from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any, TypeAlias

import jax

from matcalc.errors import FormulaError
from matcalc.jax import derivatives
from matcalc.jax.tracing import Call, Traced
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
) -> Function:
    """As `jax.grad`: the function that gives the gradient of a scalar `fun`."""

    def by_formula(traced: Traced) -> Any:
        _, slopes, aux = derivatives.gradient(traced, with_value=False)
        return (slopes, aux) if has_aux else slopes

    theirs = jax.grad(fun, argnums, has_aux, holomorphic, allow_int, reduce_axes)
    return theirs if holomorphic else _either(by_formula, theirs, fun, argnums, has_aux)


def value_and_grad(
    fun: Function,
    argnums: Argnums = 0,
    has_aux: bool = False,
    holomorphic: bool = False,
    allow_int: bool = False,
    reduce_axes: Sequence[Any] = (),
) -> Function:
    """As `jax.value_and_grad`: the function that gives a scalar `fun` and its gradient."""

    def by_formula(traced: Traced) -> Any:
        value, slopes, aux = derivatives.gradient(traced, with_value=True)
        return ((value, aux) if has_aux else value), slopes

    theirs = jax.value_and_grad(fun, argnums, has_aux, holomorphic, allow_int, reduce_axes)
    return theirs if holomorphic else _either(by_formula, theirs, fun, argnums, has_aux)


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

    theirs = jax.jacobian(fun, argnums, has_aux, holomorphic, allow_int)
    return theirs if holomorphic else _either(by_formula, theirs, fun, argnums, has_aux)


def hessian(
    fun: Function, argnums: Argnums = 0, has_aux: bool = False, holomorphic: bool = False
) -> Function:
    """As `jax.hessian`: the function that gives the second derivatives of `fun`."""

    def by_formula(traced: Traced) -> Any:
        blocks, aux = derivatives.derivative(traced, order=2)
        return (blocks, aux) if has_aux else blocks

    theirs = jax.hessian(fun, argnums, has_aux, holomorphic)
    return theirs if holomorphic else _either(by_formula, theirs, fun, argnums, has_aux)


def _either(
    by_formula: Callable[[Traced], Any],
    theirs: Function,
    fun: Function,
    argnums: Argnums,
    has_aux: bool,
) -> Function:
    @wraps(theirs)
    def derivative(*args: Any, **kwargs: Any) -> Any:
        try:
            return by_formula(Traced(Call(fun, argnums, has_aux, args, kwargs)))
        except LEFT_TO_JAX:
            pass  # Fall back outside the handler, so that JAX's exception is not chained to ours.
        return theirs(*args, **kwargs)

    return derivative
