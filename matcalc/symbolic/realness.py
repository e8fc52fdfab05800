"""Whether a formula of complex numbers is real, as x^H*A*x is for a Hermitian A."""

from typing import Any

import numpy as np

from matcalc.symbolic.expression.nodes import Symbol
from matcalc.symbolic.expression.sizes import size_value
from matcalc.symbolic.formula import Formula

_SIZE = 6
_ROUNDING = 1e-10  # The imaginary part of a real value, relative to it: a condition number of 1e6.


def is_real(formula: Formula) -> bool:
    """Judge by one generic point. An analytic identity that holds there holds everywhere."""
    if any(found.takes for found in formula.declared):
        return False
    rng, sizes = np.random.default_rng(0), dict.fromkeys(formula.sizes, _SIZE)
    values = {found.name: _drawn(found, sizes, rng) for found in formula.declared}
    module: dict[str, Any] = {}
    exec(formula.code("numpy"), module)  # Unlike a call, this compiles nothing.
    code = module["f"].__code__
    taken = code.co_varnames[: code.co_argcount]
    with np.errstate(all="ignore"):
        value = module["f"](**{name: x for name, x in (values | sizes).items() if name in taken})
    return bool(abs(value.imag) <= _ROUNDING * abs(value))


def _drawn(declared: Symbol, sizes: dict[str, int], rng: np.random.Generator) -> np.ndarray:
    """Positive numbers and positive definite matrices, which lie within most domains."""
    shape = [size_value(size, sizes) for size in declared.shape]
    value = rng.uniform(0.1, 0.5, shape) + (
        1j * rng.uniform(-0.5, 0.5, shape) if declared.is_complex else 0
    )
    return value @ value.conj().T + np.eye(shape[0]) if declared.self_adjoint else value
