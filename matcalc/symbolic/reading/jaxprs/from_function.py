"""A JAX function as a formula."""

from collections.abc import Callable, Mapping, Sequence
from itertools import chain, count
from typing import Any

import jax
import jax.numpy as jnp

from matcalc.arrays import FLOAT64, float_dtype
from matcalc.symbolic.expression.nodes import Node, symbols_in
from matcalc.symbolic.formula import Formula
from matcalc.symbolic.reading.jaxprs.captured_values import CapturedValues
from matcalc.symbolic.reading.jaxprs.equations import draws_random_numbers
from matcalc.symbolic.reading.jaxprs.flat_function import FlatFunction, Instance
from matcalc.symbolic.reading.jaxprs.graph import ancestors
from matcalc.symbolic.reading.jaxprs.size_fitting import is_instance
from matcalc.symbolic.reading.jaxprs.size_probing import Axis, free_axes, generalised

_MOST_OPERATIONS_FOR_SIZES = 500  # Symbolic sizes take dozens of readings.


def from_function(f: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Formula:
    """The formula that a JAX function computes, with a symbol for each of its array arguments.

    Symbols are named after the parameters. The arguments give only dtypes and example shapes;
    sizes are symbolic where the function allows. A part with no formula, such as a sort, stays a
    function that JAX differentiates. The formula holds those, and the arrays that `f` closes over.
    """
    is_widened = not jax.enable_x64.value and _should_widen(f, args, kwargs)
    with jax.enable_x64(jax.enable_x64.value or is_widened):
        source = FlatFunction(f, args, kwargs)
        example = source.read(source.shapes)
        eps = float(jnp.finfo(example.reader.dtype).eps)
        general = _with_symbolic_sizes(source, example, eps)
        captured = CapturedValues(source, general or example.root_and_inputs, is_widened)
        if not is_instance(captured.root, example.root, captured.sizes_at(source.shapes), eps):
            captured = CapturedValues(source, example.root_and_inputs, is_widened)
    return Formula(captured.root, captured.declared, complete=captured)


def _should_widen(f: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> bool:
    """Whether to enable float64 for the reading, so that JAX does not round f's constants.

    The examples must be float64 host data. f must draw no random numbers, which depend on the
    dtype, and close over no array: all traces share JAX's one copy of a NumPy array, so a float64
    copy would break the caller's own float32 calls.
    """
    source = FlatFunction(f, args, kwargs)
    if float_dtype(*source.examples) != FLOAT64:
        return False
    narrow = source.read(source.shapes)
    steps = (x.step for x in ancestors(narrow.graph.outputs) if x.step)
    if narrow.graph.closes_over_arrays or any(draws_random_numbers(step.eqn) for step in steps):
        return False
    try:
        with jax.enable_x64(True):
            wide = FlatFunction(f, args, kwargs).read(source.shapes)
    except Exception:  # The user's code may refuse float64 in any way.
        return False
    return wide.reader.dtype == FLOAT64 and wide.captured == narrow.captured


def _with_symbolic_sizes(source: FlatFunction, example: Instance, eps: float) -> Node | None:
    """The example's `root_and_inputs` with symbolic sizes; None if the sizes must stay fixed."""

    def read(lengths: Mapping[Axis, int]) -> Node | None:
        shapes = tuple(
            tuple(lengths.get((place, axis), n) for axis, n in enumerate(shape))
            for place, shape in enumerate(source.shapes)
        )
        try:
            reading = source.read(shapes)
        except Exception:  # The user's code may refuse these shapes in any way.
            return None
        is_alike = [x.name for x in reading.captured] == [x.name for x in example.captured]
        return reading.root_and_inputs if is_alike else None

    if example.graph.step_count > _MOST_OPERATIONS_FOR_SIZES:
        return None
    taken = {found.name for found in symbols_in(example.root_and_inputs)} | {*source.places}
    names = (n for n in chain("nmpkqr", map("n{}".format, count(1))) if n not in taken)
    classes = dict(zip(names, free_axes(source.shapes, read), strict=False))
    return generalised(classes, source.shapes, read, eps) if classes else None
