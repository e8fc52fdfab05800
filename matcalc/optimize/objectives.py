"""The two kinds of objective: a formula with its derived kernels, and a traced JAX function.

The gradient by a complex z is ∂f/∂Re z + i ∂f/∂Im z. Objectives that compare equal compute alike,
so they share compiled programs.
"""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Literal

from matcalc.arrays import Array, full_precision
from matcalc.errors import InputError
from matcalc.symbolic.derivatives import grad, hessian
from matcalc.symbolic.expression.nodes import walk
from matcalc.symbolic.formula import Formula
from matcalc.symbolic.functions import is_piecewise

Values: TypeAlias = dict[str, Any]
"""Arrays by name. For a JAX function each may be a pytree of arrays."""

# JAX's primitives that join pieces, and those whose slope fades to zero.
_PIECEWISE = {"abs", "clamp", "max", "min", "reduce_max", "reduce_min", "select_n", "sign"}
_UNDERFLOWING = {"exp", "exp2", "expm1", "logistic", "tanh"}
_UNDERFLOWING |= {"atan", "erf", "erfc", "igamma", "igammac"}


@dataclass(frozen=True)
class FormulaKernels:
    """A formula's value, and the gradient and Hessian that the engine derives from it."""

    formula: Formula
    reading: str  # Its declarations, which the comparison of formulas ignores.
    variables: tuple[str, ...]
    fixed: tuple[tuple[str, Hashable], ...]  # Sizes and functions, which are not traced.

    def is_piecewise(self) -> bool:
        """Whether the objective can be exactly level, rather than by underflow."""
        return any(map(is_piecewise, walk(self.formula.program)))

    def check(self, x: Values, others: Values) -> None:
        """Refuse concrete values that are not what they were declared to be."""
        self.formula(**x, **others, **dict(self.fixed))

    def constrained(self, x: Values) -> Values:
        symbols = self.formula.symbols
        return {k: (v + v.T.conj()) / 2 if symbols[k].self_adjoint else v for k, v in x.items()}

    def value(self, x: Values, others: Values) -> Array:
        value = self.formula(**x, **others, **dict(self.fixed))
        for name in self.variables:
            if self.formula.symbols[name].kind == "spd":
                value += 0 * jnp.linalg.cholesky(x[name]).sum()  # NaN outside the cone.
        return value

    @cached_property
    def _gradient(self) -> Callable[..., Values]:
        return grad(self.formula, self.variables)

    @cached_property
    def _hessian(self) -> Formula:
        return hessian(self.formula, self.variables[0])

    def gradient(self, x: Values, others: Values) -> Values:
        return self._gradient(**x, **others, **dict(self.fixed))

    def hessian(self, x: Values, others: Values) -> Array | None:
        """None for several variables or a complex one, which are left to JAX."""
        if len(x) > 1 or self.formula.symbols[self.variables[0]].is_complex:
            return None
        return self._hessian(**x, **others, **dict(self.fixed))


@dataclass(frozen=True)
class FunctionKernels:
    """A JAX function as it was just traced, whose derivatives are JAX's.

    `jax.jit` would go on using the values that a function's globals had at its first call. Here
    arrays that it closes over become arguments, and any other change alters the `fingerprint`.
    """

    function: Callable[..., Array]
    fingerprint: Hashable
    program: Any = field(compare=False)  # A jaxpr.

    @classmethod
    def traced(
        cls, function: Callable[..., Array], call: Callable[..., Array], x: Values, others: Values
    ) -> tuple["FunctionKernels", Values]:
        """The kernels of `call(x, others)`, which runs `function`; and the others they take."""
        with full_precision():
            closed, value = jax.make_jaxpr(call, return_shape=True)(x, others)
        if getattr(value, "shape", None) != () or not jnp.issubdtype(value.dtype, jnp.floating):
            found = (
                f"{value.dtype} of shape {value.shape}" if hasattr(value, "shape") else "several"
            )
            raise InputError(f"minimize needs a real scalar function, but its value is {found}.")
        arrays = {"closed over": list(closed.consts), "passed": others}
        return cls(function, _fingerprint(closed.jaxpr), closed.jaxpr), arrays

    def is_piecewise(self) -> bool:
        """As for a formula. An exponential rules it out, since softplus, say, also uses `max`."""
        used = set(_primitives(self.program))
        return bool(used & _PIECEWISE) and not used & _UNDERFLOWING

    def check(self, x: Values, others: Values) -> None:
        """A function declares nothing."""

    def constrained(self, x: Values) -> Values:
        return x

    def value(self, x: Values, others: Values) -> Array:
        arguments = jax.tree.leaves((x, others["passed"]))
        return jax.core.eval_jaxpr(self.program, others["closed over"], *arguments)[0]

    def gradient(self, x: Values, others: Values) -> Values:
        return jax.tree.map(jnp.conj, jax.grad(self.value)(x, others))

    def hessian(self, x: Values, others: Values) -> None:
        return None


def _primitives(program: object) -> Iterator[str]:
    """The names of the primitives in a jaxpr, at any depth."""
    for equation in getattr(program, "eqns", ()):
        yield equation.primitive.name
        for inner in jax.tree.leaves(list(equation.params.values())):
            yield from _primitives(inner)


def _fingerprint(program: Any) -> Hashable:
    """A value that is equal for two traces of a function only if they compute alike."""
    places = {v: k for k, v in enumerate([*program.constvars, *program.invars])}

    def operand(v: Any) -> Hashable:
        return (v.aval, np.asarray(v.val).tobytes()) if isinstance(v, Literal) else places[v]

    steps = []
    for equation in program.eqns:
        # A custom rule is a new object at each trace, so compare only its function's body.
        is_custom = equation.primitive.name.startswith(("custom_jvp", "custom_vjp"))
        options = [v for v in equation.params.values() if hasattr(v, "eqns") or not is_custom]
        steps.append((equation.primitive, *map(operand, equation.invars), _parameter_key(options)))
        for result in equation.outvars:
            places[result] = len(places)
    return tuple(steps), tuple(map(operand, program.outvars))


def _parameter_key(value: Any) -> Hashable:
    """A hashable stand-in for a primitive's parameter."""
    if isinstance(value, list | tuple):
        return tuple(map(_parameter_key, value))
    if not hasattr(value, "eqns"):
        return value if isinstance(value, Hashable) else id(value)
    return _fingerprint(getattr(value, "jaxpr", value)), *map(id, getattr(value, "consts", ()))
