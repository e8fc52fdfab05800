"""Call a user's function safely, and compile it where JAX can trace it."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import jaxprs_in_params

from matcalc.arrays import as_real
from matcalc.checking.arguments import Arguments, Library, Point, concatenate, is_number_list
from matcalc.checking.layout import Part
from matcalc.errors import InputError

Line: TypeAlias = Callable[[np.ndarray], np.ndarray]
"""The flat output as a function of the flat variable, with the other arguments held."""

_REPEATS = 24
_SMALL = 20_000  # Entries in the arguments, below which compiling costs more than running.


class Function:
    """A function of `arguments`. Each call gets copies, so it may overwrite what it is given.

    With `own_dtype`, values are rounded to the caller's precision first.
    """

    def __init__(self, f: Callable, arguments: Arguments, own_dtype: bool = False) -> None:
        self._f, self._arguments, self._own_dtype = f, arguments, own_dtype
        self._library: Library = "given"

    def __call__(self, point: Point) -> Any:
        values = self._arguments.rebuild(point, self._library, self._own_dtype)
        return self._f(*values)

    def first_call(self, point: Point) -> Any:
        """The first call, which lets exceptions through. Code such as `x.at` gets JAX arrays."""
        try:
            return self(point)
        except (AttributeError, TypeError):
            self._library = "jax"
            with suppress(Exception):
                return self(point)
            raise


class Objective(Function):
    """The function whose derivative is in question, with its output as one flat vector.

    A formula is `pure`: it is never random, and need not be run outside `jit`.
    """

    def __init__(
        self, f: Callable, arguments: Arguments, own_dtype: bool = False, pure: bool = False
    ) -> None:
        super().__init__(f, arguments, own_dtype)
        example = arguments.example
        if pure:
            first = jax.eval_shape(self._on_tracers, *self.operands(example))
        else:
            first = self.first_call(example)
        paths, self.output_tree = jax.tree.flatten_with_path(first, is_leaf=is_number_list)
        if not paths:
            raise InputError(f"f returned {first!r}. It must return a number or an array.")
        values = [value if pure else as_real(value, "the value of f") for _, value in paths]
        names = ["f" + jax.tree_util.keystr(path) for path, _ in paths]
        self.outputs = [Part(name, v.shape) for name, v in zip(names, values, strict=True)]
        self.size = sum(value.size for value in values)
        self.eps = precision(values)
        self.is_random = not pure and varies(lambda: _flat(self(example)), self.eps, arguments.size)
        self.compiled = self.compile(self.traced)
        self.traceable = pure or (not self.is_random and self._traces_faithfully(_flat(first)))

    def _traces_faithfully(self, value: np.ndarray) -> bool:
        try:
            compiled = np.asarray(self.compiled(*self.operands(self._arguments.example)))
        except Exception:
            return False
        # Updates in place can mean one thing to NumPy and another to JAX.
        return np.allclose(compiled, value, rtol=1e-3, atol=1e-9, equal_nan=True)

    def compile(self, program: Callable) -> Callable:
        entries = sum(self._arguments.example[i].size for i in self._arguments.real)
        quick = entries < _SMALL and jax.default_backend() == "cpu"
        options = {"xla_backend_optimization_level": 0} if quick else None
        return jax.jit(program, compiler_options=options)

    def operands(self, point: Point) -> tuple[np.ndarray, dict[int, np.ndarray]]:
        """What `traced` takes: the flat variable, and the other real leaves."""
        arguments = self._arguments
        others = {i: point[i] for i in arguments.real if i not in arguments.variable}
        return arguments.flat(point), others

    def _on_tracers(self, x: Any, others: dict[int, Any]) -> Any:
        arguments = self._arguments
        point = tuple(others.get(i, value) for i, value in enumerate(arguments.example))
        point = arguments.with_flat(point, x)
        if self._own_dtype:
            pairs = zip(arguments.leaves, point, strict=True)
            point = tuple(v.astype(leaf.dtype) if leaf.dtype else v for leaf, v in pairs)
        return self(point)

    def traced(self, x: Any, others: dict[int, Any]) -> jax.Array:
        """The flat output, as a JAX computation."""
        leaves = jax.tree.leaves(self._on_tracers(x, others))
        return jnp.concatenate([jnp.ravel(leaf).astype(x.dtype) for leaf in leaves])

    def line(self, point: Point) -> Line:
        """The output as the variable moves. It is NaN wherever the function raises."""
        others = jax.device_put(self.operands(point)[1]) if self.traceable else None

        def evaluate(x: np.ndarray) -> np.ndarray:
            try:
                if self.traceable:
                    return np.asarray(self.compiled(x, others), float)
                return _flat(self(self._arguments.with_flat(point, x))).reshape(self.size)
            except Exception:
                return np.full(self.size, np.nan)

        return evaluate

    def value(self, point: Point) -> np.ndarray:
        return self.line(point)(self._arguments.flat(point))

    def is_finite(self, point: Point) -> bool:
        return bool(np.isfinite(self.value(point)).all())

    @cached_property
    def _equations(self) -> list[Any]:
        """Every operation that a traceable function performs, at any depth."""
        operands = self.operands(self._arguments.example)
        return list(_equations_in(jax.make_jaxpr(self.traced)(*operands).jaxpr))

    def uses(self, *primitives: str) -> bool:
        """Whether the function's trace has any of these operations."""
        return self.traceable and any(e.primitive.name in primitives for e in self._equations)

    def halves(self) -> list[Any]:
        """Intermediate values in half precision, whose rounding is too coarse to be measured."""
        values = [v.aval for e in self._equations for v in e.outvars] if self.traceable else []
        return [v for v in values if getattr(v, "dtype", None) in (jnp.float16, jnp.bfloat16)]

    @cached_property
    def has_custom_rule(self) -> bool:
        """Whether the function has a derivative rule that did not come with JAX."""
        return any(
            equation.primitive.name.startswith(("custom_vjp", "custom_jvp"))
            and not all(
                f" at {jax.__path__[0]}" in str(inner.debug_info.func_src_info)
                for inner in jaxprs_in_params(equation.params)
            )
            for equation in self._equations
        )


def _equations_in(jaxpr: Any) -> Iterator[Any]:
    for equation in jaxpr.eqns:
        yield equation
        for inner in jaxprs_in_params(equation.params):
            yield from _equations_in(inner)


def _flat(output: Any) -> np.ndarray:
    leaves = [output] if isinstance(output, float | np.ndarray) else jax.tree.leaves(output)
    arrays = [np.asarray(leaf) for leaf in leaves]
    # A power of a negative Python float is complex where NumPy's would be NaN.
    return concatenate(
        [np.array(a.real * np.nan if a.dtype.kind == "c" else a, float) for a in arrays]
    )


def precision(values: Any) -> float:
    """The unit roundoff of the coarsest floating-point array in a pytree."""
    dtypes = {getattr(value, "dtype", np.dtype(float)) for value in jax.tree.leaves(values)}
    floating = [dtype for dtype in dtypes if jnp.issubdtype(dtype, jnp.floating)]
    return max(float(jnp.finfo(dtype).eps) for dtype in [*floating, np.dtype(float)])


def varies(evaluate: Callable[[], np.ndarray], eps: float, size: int) -> bool:
    """Whether repeated calls differ by more than sums taken in another order would."""
    first, repeats = evaluate(), _REPEATS if size < _SMALL else 2
    allowed = 64 * eps * np.abs(first[np.isfinite(first)]).max(initial=0.0)
    return any((np.abs(evaluate() - first) > allowed).any() for _ in range(repeats))
