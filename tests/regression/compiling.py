"""Compiling is nearly all of a traced test's time, so those not about rounding skimp on it."""

from functools import partial

import jax

from matcalc.arrays import is_traced

_OPTIONS = {"xla_backend_optimization_level": 0}
if jax.__version_info__ < (0, 11):  # Later releases lack this option, which halves the time.
    _OPTIONS["xla_cpu_use_fusion_emitters"] = False

quick_jit = partial(jax.jit, compiler_options=_OPTIONS)
QUICK_FLAGS = " ".join(f"--{name}={value}".lower() for name, value in _OPTIONS.items())


def compile_quickly(patch, module, name, **options):
    """Make one of matcalc's jitted functions use `quick_jit`, unless a caller is tracing it."""
    usual = getattr(module, name)
    quick = quick_jit(usual.__wrapped__, **options)

    def either(*arguments):
        return (usual if is_traced(*jax.tree.leaves(arguments)) else quick)(*arguments)

    patch.setattr(module, name, either)
