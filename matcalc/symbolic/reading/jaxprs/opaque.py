"""The parts of a function that have no formula, as functions that JAX runs and differentiates."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from matcalc.symbolic.reading.jaxprs.equations import called_name
from matcalc.symbolic.reading.jaxprs.graph import Step, Value, run
from matcalc.symbolic.reading.jaxprs.rules import ENTRYWISE

# These move or add up entries, at positions that their integer operands give.
_AFFINE = {
    *("gather", "scatter", "scatter-add", "scatter-sub", "pad", "reduce_window_sum"),
    *("dynamic_slice", "dynamic_update_slice"),
}


class Part(NamedTuple):
    """A piece of the graph, from `arguments` to `results`, as a function of squeezed float arrays.

    Several results are packed into one vector. `constants` has the other values that it needs. An
    integer argument may be there too, and then overrides the float that is passed for it.
    """

    arguments: Sequence[Value]
    results: Sequence[Value]
    constants: Mapping[Value, Any]
    needs_x64: bool = False

    def __call__(self, *arrays: Any) -> Any:
        pairs = zip(self.arguments, arrays, strict=True)
        dtype = jnp.result_type(*arrays, 1.0)
        with jax.enable_x64(jax.enable_x64.value or self.needs_x64):
            given = {x: jnp.asarray(array).astype(x.dtype).reshape(x.shape) for x, array in pairs}
            results = [x.astype(dtype) for x in run(self.results, {**given, **self.constants})]
        if len(results) == 1:
            return results[0].squeeze()
        return jnp.concatenate([x.ravel() for x in results])


def is_affine(step: Step) -> bool:
    """Whether the step is jointly affine in its differentiable operands."""
    if step.primitive == "conv_general_dilated":
        return sum(x.is_differentiable for x in step.operands) == 1
    return step.primitive in _AFFINE


def part_name(step: Step) -> str:
    """Name a part after its main operation: `fft`, not the `abs` after it; `one_hot`, not `eq`."""
    while step.primitive in ("convert_element_type", "real", "abs") and step.operands[0].step:
        step = step.operands[0].step
    return step.within if step.within and step.primitive in ENTRYWISE else called_name(step.eqn)
