"""Compiling is nearly all of a traced test's time, so those not about rounding skimp on it."""

from functools import partial

import jax

_OPTIONS = {"xla_backend_optimization_level": 0}
if jax.__version_info__ < (0, 11):  # Later releases lack this option, which halves the time.
    _OPTIONS["xla_cpu_use_fusion_emitters"] = False

quick_jit = partial(jax.jit, compiler_options=_OPTIONS)
QUICK_FLAGS = " ".join(f"--{name}={value}".lower() for name, value in _OPTIONS.items())
