"""A function as a JAX computation from the flat variable to the flat output."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import jaxprs_in_params

from matcalc.checking.arguments import Arguments, Point
from matcalc.checking.libraries import precision

_SMALL = 20_000  # Entries in the arguments, below which compiling costs more than running.


class Program:
    """`function(x, others)` takes the flat variable and the other floating-point leaves."""

    def __init__(self, function: Callable[[Any, dict], Any], arguments: Arguments) -> None:
        self.function, self.arguments = function, arguments
        self.compiled = compiled(function, arguments)

    def flat_function(self, point: Point) -> Callable[[np.ndarray], np.ndarray]:
        others = jax.device_put(operands(self.arguments, point)[1])
        return lambda x: np.asarray(self.compiled(x, others), float)

    @cached_property
    def trace(self) -> Any:
        return traced(self.function, *operands(self.arguments, self.arguments.example))

    @cached_property
    def _equations(self) -> list[Any]:
        return list(_equations_in(self.trace.jaxpr))

    def uses(self, *primitives: str) -> bool:
        return any(equation.primitive.name in primitives for equation in self._equations)

    @property
    def coarsest(self) -> float:
        """The machine epsilon of its half-precision values, or float64's if it has none."""
        values = [value.aval for equation in self._equations for value in equation.outvars]
        halves = (jnp.float16, jnp.bfloat16)
        return precision([value for value in values if getattr(value, "dtype", None) in halves])

    @property
    def has_custom_rule(self) -> bool:
        """Whether it has a derivative rule that did not come with JAX."""
        inner = (
            jaxpr
            for equation in self._equations
            if equation.primitive.name.startswith("custom_jvp")
            for jaxpr in jaxprs_in_params(equation.params)
        )
        sources = (str(jaxpr.debug_info.func_src_info) for jaxpr in inner)
        return self.uses("custom_vjp_call") or any(jax.__path__[0] not in s for s in sources)


def compiled(function: Callable, arguments: Arguments) -> Callable:
    """The function jitted, even under `disable_jit`. For small arguments XLA does not optimise."""
    entries = sum(arguments.example[i].size for i in arguments.continuous)
    quick = entries < _SMALL and jax.default_backend() == "cpu"
    options = {"xla_backend_optimization_level": 0} if quick else None
    jitted = jax.jit(function, compiler_options=options)

    def run(*args: Any) -> Any:
        with jax.disable_jit(False):
            return jitted(*args)

    return run


def traced(function: Callable, *args: Any) -> Any:
    """The function's closed jaxpr. Loops are not unrolled, even under `disable_jit`."""
    with jax.disable_jit(False):
        return jax.make_jaxpr(function)(*args)


def operands(arguments: Arguments, point: Point) -> tuple[np.ndarray, dict[int, np.ndarray]]:
    """The flat variable and the other floating-point leaves, which a program takes."""
    others = {i: point[i] for i in arguments.continuous if i not in arguments.variable}
    return arguments.flat(point), others


def point_of(arguments: Arguments, x: Any, others: dict[int, Any]) -> Point:
    """The point that a program's operands stand for."""
    point = tuple(others.get(i, value) for i, value in enumerate(arguments.example))
    return arguments.with_flat(point, x)


def _equations_in(jaxpr: Any) -> Iterator[Any]:
    for equation in jaxpr.eqns:
        yield equation
        for inner in jaxprs_in_params(equation.params):
            yield from _equations_in(inner)
