"""The settings under which a check calls functions. Each is local to its thread."""

import gc
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

import jax
import numpy as np

from matcalc.arrays import full_precision
from matcalc.checking.subjects.inspection import Reach, reach_of

# JAX transformations that cache a function's trace for as long as the function lives.
_CACHING = frozenset({"jit", "scan", "while_loop", "fori_loop", "cond", "switch", "checkpoint"})


def preserving_buffers(*roots: object) -> AbstractContextManager:
    """A context that leaves the buffers of any PyTorch module within reach as they were."""
    if "torch" not in sys.modules:
        return nullcontext()
    from matcalc.checking.subjects.torch_code import restoring_buffers

    return restoring_buffers(reach_of(*roots).objects)


@contextmanager
def checking_scope(reach: Reach, *, x64: bool = True) -> Iterator[bool]:
    """Run eagerly and at full precision, and yield whether JAX rounds any closed-over array.

    JAX converts a closed-over 64-bit NumPy array once, and all traces share that copy while one
    of them lives. A float64 copy in a cached trace would break the caller's next float32 call.
    So if the functions cache traces, the copy is made first, at the caller's precision.
    """
    wide = [
        a for a in reach.arrays if type(a) is np.ndarray and a.dtype in ("f8", "c16", "i8", "u8")
    ]

    def converted() -> list[np.dtype]:
        return [copy.dtype for copy in jax.eval_shape(lambda: wide)] if wide else []

    before = converted()
    caches_traces = reach.has_jit or reach.names & _CACHING
    held = jax.make_jaxpr(lambda: wide)() if wide and caches_traces else None
    try:
        with (
            jax.core.eval_context(),  # Eager, even inside a caller's jit.
            jax.enable_x64(x64),
            full_precision(),
            jax.debug_nans(False),
            jax.debug_infs(False),
            np.errstate(all="ignore"),  # Many trial points lie outside a domain.
        ):
            narrowed = [d for d, a in zip(converted(), wide, strict=True) if d != a.dtype]
            # A jitted call fails on an argument whose shared copy has another precision.
            with jax.disable_jit() if x64 and narrowed else nullcontext():
                yield any(dtype.kind in "fc" for dtype in narrowed)
    finally:
        del held
        if converted() != before:
            gc.collect()  # The check's own traces refer to one another.
