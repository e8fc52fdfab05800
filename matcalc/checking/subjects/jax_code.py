"""A function that returns JAX arrays. Only such a function is ever given a tracer."""

from collections.abc import Iterable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.dtypes import canonicalize_dtype
from jax.extend.core import jaxpr_as_fun

from matcalc.checking.arguments import Point
from matcalc.checking.kinds import Kind
from matcalc.checking.subjects.inspection import Reach
from matcalc.checking.subjects.program import Program, operands, point_of, traced
from matcalc.checking.subjects.python_code import (
    Function,
    PythonSubject,
    flat_output,
    output_leaves,
)
from matcalc.checking.subjects.subject import FlatFunction, Stated, Term
from matcalc.checking.subjects.terms import program_terms

# How closely the trace must reproduce f's value: loose enough for float32 and reordered sums.
_TRACE_RTOL, _TRACE_ATOL = 1e-3, 1e-9


class JaxSubject(PythonSubject):
    """A JAX function. It is traced once, and the trace is compiled and differentiated."""

    def __init__(self, function: Function, first: Any, reach: Reach) -> None:
        super().__init__(function, first, reach)
        self.program = self._traced()
        self.trusts_autodiff = self.program is not None and not self.program.has_custom_rule

    def _on_tracers(self, point: Point) -> Any:
        if self.function.narrow:
            pairs = zip(self.arguments.leaves, point, strict=False)
            point = tuple(
                v.astype(canonicalize_dtype(leaf.dtype)) if leaf.dtype else v for leaf, v in pairs
            )
        return self.function(point)

    def _traced(self) -> Program | None:
        """f as a program, or None if it cannot be traced or its trace gives another value."""
        arguments = self.arguments

        def flat(x: Any, others: dict[int, Any]) -> Any:
            return flat_output(self._on_tracers(point_of(arguments, x, others)), self.outputs, jnp)

        try:
            trace = jaxpr_as_fun(traced(flat, *operands(arguments, arguments.example)))
            program = Program(lambda *given: trace(*jax.tree.leaves(given))[0], arguments)
            value = program.flat_function(arguments.example)(arguments.flat(arguments.example))
        except Exception:  # Such as a Python branch on the variable's value.
            return None
        # An update in place can mean one thing to NumPy and another to JAX.
        is_faithful = np.allclose(value, self._first, _TRACE_RTOL, _TRACE_ATOL, equal_nan=True)
        return program if is_faithful else None

    def flat_function(self, point: Point) -> FlatFunction:
        if self.program is None:
            return super().flat_function(point)
        compiled = self.program.flat_function(point)

        def evaluate(x: np.ndarray) -> np.ndarray:
            self.function.count_call()
            try:
                return compiled(x)
            except Exception:  # A callback has raised.
                return np.full(self.outputs.width, np.nan)

        return evaluate

    def _evaluate(self, point: Point) -> np.ndarray:
        if self.program is None:
            return self._run(point)
        return self.flat_function(point)(self.arguments.flat(point))

    def terms(self) -> Iterable[Term] | None:
        return None if self.program is None else program_terms(self.program)

    def own_product(self, kind: Kind, point: Point, vector: list[np.ndarray]) -> Stated:
        """JAX's own product. It is not jitted, since a custom rule may be written in NumPy."""
        variable = self.arguments.variable

        def f(*arrays: Any) -> list[Any]:
            moved = dict(zip(variable, arrays, strict=True))
            output = self._on_tracers(tuple(moved.get(i, v) for i, v in enumerate(point)))
            return [jnp.asarray(leaf) for leaf in output_leaves(output)]

        def backward(arrays: Any, cotangents: Any) -> tuple[list[Any], list[Any]]:
            # JAX's cotangents are the conjugates of those that the checker uses.
            values, pullback = jax.vjp(f, *arrays)
            found = pullback([_cotangent(*pair) for pair in zip(values, cotangents, strict=True)])
            return [jnp.conj(array) for array in found], values

        arrays = [jnp.asarray(point[i]) for i in variable]
        if kind.vector == "outputs":
            return Stated(*backward(arrays, vector))
        tangents = [jnp.asarray(t, a.dtype) for t, a in zip(vector, arrays, strict=True)]
        if kind.order == 1:
            values, changes = jax.jvp(f, arrays, tangents)
            # The tangent of an integer output has a dtype of its own, and is zero.
            changes = [np.zeros(c.shape) if c.dtype == jax.dtypes.float0 else c for c in changes]
            return Stated(changes, values)
        one = [np.ones(self.outputs.parts[0].shape)]
        _, pullback, values = jax.vjp(lambda *x: backward(x, one), *arrays, has_aux=True)
        return Stated([jnp.conj(h) for h in pullback([jnp.conj(t) for t in tangents])], values)


def _cotangent(value: Any, cotangent: np.ndarray) -> Any:
    if not jnp.issubdtype(value.dtype, jnp.inexact):
        return np.zeros(value.shape, jax.dtypes.float0)
    return jnp.asarray(np.conj(cotangent), value.dtype)
