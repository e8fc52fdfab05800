"""The values that a JAX function's formula supplies itself when it is called."""

from collections import Counter
from collections.abc import Mapping
from itertools import chain, islice
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from matcalc.arrays import is_jax, is_traced
from matcalc.errors import InputError
from matcalc.symbolic import literal
from matcalc.symbolic.compiling.binding import bound_sizes
from matcalc.symbolic.expression.nodes import Node, Symbol, symbols_in, walk
from matcalc.symbolic.expression.sizes import size_value
from matcalc.symbolic.functions import is_piecewise
from matcalc.symbolic.identifiers import canonical_name
from matcalc.symbolic.reading.jaxprs.flat_function import FlatFunction, Instance, Shapes
from matcalc.symbolic.reading.jaxprs.opaque import Part
from matcalc.symbolic.reading.jaxprs.size_fitting import is_instance

_SIZES_KEPT = 64


class CapturedValues:
    """Supplies the closed-over arrays and opaque parts when a function's formula is called.

    Python code can branch on shapes. So at each new size the function is read again, and must give
    the same formula or an equal one.

    `is_widened` means that it was read in float64 although JAX had that disabled. Calls on host
    data then get float64 values, and for calls on JAX's float32 arrays it is read again.
    """

    def __init__(self, source: FlatFunction, root_and_inputs: Node, is_widened: bool) -> None:
        self._source, self._is_widened = source, is_widened
        self.root = root_and_inputs.args[0]
        self._inputs: list[Symbol] = [x.detail for x in root_and_inputs.args[1:]]
        self._captured = [found for found in symbols_in(self.root) if found not in self._inputs]
        self.declared = (*self._inputs, *self._captured)
        names = (x.name for x in self._inputs)
        self.parameters = {p: list(islice(names, len(own))) for p, own in source.places.items()}
        pairs = zip(self._inputs, source.types, strict=True)
        self.discrete = {x.name for x, own in pairs if not jnp.issubdtype(own.dtype, jnp.floating)}
        self._confirmed: dict[tuple[Shapes, bool], tuple[Instance, dict[str, Any]]] = {}

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_confirmed": {}}  # Jaxprs cannot be pickled.

    @property
    def bound(self) -> dict[str, Any]:
        """The values of the symbols that are no parameters, at the example's sizes."""
        return self._at(self._source.shapes, self._is_widened)[1]

    def __call__(self, values: Mapping[str, Any]) -> dict[str, Any]:
        given: dict[str, Any] = {}
        for name, value in values.items():
            if name in self.parameters:
                inputs = self._source.inputs_in(name, value)
                given |= dict(zip(self.parameters[name], inputs, strict=True))
            else:
                given[name] = value
        widen = self._is_widened and (jax.enable_x64.value or not is_jax(*given.values()))
        instance, bound = self._at(self._shapes(given), widen)
        # A kernel casts each symbol to float, which would round a random key or a large id. So the
        # parts get the integer inputs directly.
        part_arguments = {
            x for part in bound.values() if isinstance(part, Part) for x in part.arguments
        }
        integers = {
            value: _cast_exactly(found.name, given[found.name], value.dtype)
            for found, value in zip(self._inputs, instance.graph.inputs, strict=True)
            if found.name in given.keys() & self.discrete
            if value in part_arguments or value.dtype == bool
        }
        parts = {
            name: part._replace(constants={**part.constants, **integers})
            for name, part in bound.items()
            if isinstance(part, Part)
        }
        return bound | parts | given

    def _shapes(self, given: Mapping[str, Any]) -> Shapes:
        """The inputs' shapes in a call. A size that it leaves open is the example's."""
        symbols = {x.name: x for x in self._inputs}
        sizes = self.sizes_at(self._source.shapes)
        known = {k: v for k, v in given.items() if k in sizes or canonical_name(k) in symbols}
        sizes |= bound_sizes(symbols, sizes, known)
        return tuple(tuple(size_value(n, sizes) for n in x.shape) for x in self._inputs)

    def sizes_at(self, shapes: Shapes) -> dict[str, int]:
        pairs = zip(chain(*(x.shape for x in self._inputs)), chain(*shapes), strict=True)
        return {str(size): length for size, length in pairs if not isinstance(size, int)}

    def _at(self, shapes: Shapes, widen: bool) -> tuple[Instance, dict[str, Any]]:
        """The function as read at these shapes, and the values that it captures there."""
        if (shapes, widen) not in self._confirmed:
            if len(self._confirmed) >= _SIZES_KEPT:
                self._confirmed.popitem()  # The first, at the example's shapes, stays.
            with jax.enable_x64(jax.enable_x64.value or widen):
                instance, bound = self._read(shapes)
            if widen:
                bound = {name: _for_host_data(value) for name, value in bound.items()}
            self._confirmed[shapes, widen] = instance, bound
        return self._confirmed[shapes, widen]

    def _read(self, shapes: Shapes) -> tuple[Instance, dict[str, Any]]:
        instance = self._source.read(shapes)
        with jax.ensure_compile_time_eval():
            bound = instance.reader.bound(instance.captured)
            if not self._is_this_formula(instance, shapes, bound):
                raise InputError(
                    f"The function computes another formula at the shapes {shapes}. Call "
                    "from_function with arguments of these shapes."
                )
        return instance, {x.name: bound[x.name] for x in self._captured}

    def _is_this_formula(self, instance: Instance, shapes: Shapes, bound: dict[str, Any]) -> bool:
        """Whether the reading at `shapes` equals the formula at those sizes."""
        sizes = self.sizes_at(shapes)
        found = {x.name: x.shapes for x in instance.captured}
        for x in self._captured:
            if found.get(x.name) != tuple(tuple(size_value(n, sizes) for n in s) for s in x.shapes):
                return False
        dtype = instance.reader.dtype
        if is_instance(self.root, instance.root, sizes, float(jnp.finfo(dtype).eps)):
            return True
        # Equal formulas can differ in form: a size of 1 drops an axis, and einsum may take another
        # order. So compare their values at a random point.
        if not _has_same_kinks_and_constants(self.root, instance.root, sizes, dtype):
            return False
        rng = np.random.default_rng(0)
        pairs = zip(shapes, self._source.types, strict=True)
        point = [_random_input(rng, shape, x.dtype) for shape, x in pairs]

        def formula(*inputs: Any) -> Any:
            values = {x.name: v.astype(dtype) for x, v in zip(self._inputs, inputs, strict=True)}
            return literal.evaluate(self.root, {**bound, **values}, sizes)

        got, truth = (jax.jit(f)(*point) for f in (formula, lambda *x: self._source(*x)))
        return _are_close(got, truth)


def _for_host_data(value: Any) -> Any:
    """One JAX array among a call's values would make the whole call float32."""
    return value._replace(needs_x64=True) if isinstance(value, Part) else np.asarray(value)


def _cast_exactly(name: str, array: Any, dtype: Any) -> Any:
    if is_traced(array):
        is_exact = array.dtype == bool or (dtype != np.bool_ and array.dtype.kind in "iu")
    else:
        array = np.asarray(array)
        is_exact = np.array_equal(array.astype(dtype), array)
    if not is_exact:
        raise InputError(
            f"The function was read with {name} as {dtype}, and computes with it as such. Pass "
            "such values, or read it again with an example of floats."
        )
    return array.astype(dtype)


def _are_close(got: Any, truth: Any) -> bool:
    """Whether they agree to half the digits, which allows for another order of operations."""
    got, truth = np.asarray(got), np.asarray(truth)
    if got.shape != truth.shape or not np.isfinite(truth).all():
        return False
    return np.abs(got - truth).max() <= np.finfo(truth.dtype).eps ** 0.5 * np.abs(truth).max()


def _has_same_kinks_and_constants(
    general: Node, fixed: Node, sizes: Mapping[str, int], dtype: Any
) -> bool:
    """Whether both have the same kinks and stopped gradients, and `fixed` has no new constant.

    One random point could miss a difference in those, as in min(x, 7) against min(x, 4). All else
    is analytic, and two analytic functions that agree at a random point are equal.
    """

    def kinks(root: Node) -> Counter[str]:
        return Counter(x.op for x in walk(root) if is_piecewise(x) or x.op == "stop_gradient")

    constants = [x for x in walk(general) if not x.shape and not symbols_in(x)]
    known = [0, 1, *(abs(literal.evaluate(x, {}, sizes)) for x in constants)]
    numbers = [np.asarray(float(x.detail), dtype) for x in walk(fixed) if x.op == "number"]
    return kinks(general) == kinks(fixed) and all(
        any(_are_close(other, number) for other in known) for number in numbers
    )


def _random_input(rng: np.random.Generator, shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """A point in the domain of most functions: within (0, 1), and positive definite if square."""
    if not jnp.issubdtype(dtype, jnp.floating):
        return rng.integers(0, 2, shape).astype(dtype)
    x = rng.uniform(0.2, 0.8, shape)
    if len(shape) == 2 and shape[0] == shape[1]:
        # The diagonal dominates each row.
        x = x / (4 * shape[0]) + np.eye(shape[0]) / 2
    return x.astype(dtype)
