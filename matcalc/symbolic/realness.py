"""Whether a formula of complex numbers is real, as x^H*A*x is for a Hermitian A."""

import inspect
from typing import Any

import numpy as np

from matcalc.symbolic.expression.nodes import Symbol, walk
from matcalc.symbolic.expression.sizes import size_value
from matcalc.symbolic.expression.spans import open_limits
from matcalc.symbolic.formula import Formula
from matcalc.symbolic.functions import is_piecewise

_USUAL_SIZE = 6  # Beyond the sizes 1 to 3, at which matrices have special identities.
_ROUNDING = 1000 * np.finfo(float).eps  # Of a well-conditioned formula, relative to its value.
_SCALES_FOR_PIECES = (1, -1, 10, -10)


def is_real(formula: Formula) -> bool:
    """Judge by a generic point, since an analytic identity that holds there holds everywhere.

    A piecewise formula is tried at points of both signs and two scales.
    """
    if any(found.takes for found in formula.declared):
        return False
    module: dict[str, Any] = {}
    exec(formula.code("numpy"), module)  # Unlike a call, this compiles nothing.
    parameters = inspect.signature(module["f"]).parameters
    positions = [low for low, *_ in open_limits(formula.node) if isinstance(low, int)]
    sizes = dict.fromkeys(formula.sizes, max([_USUAL_SIZE, *positions]))
    rng = np.random.default_rng(0)
    has_pieces = any(map(is_piecewise, walk(formula.node)))
    results = []
    for scale in _SCALES_FOR_PIECES if has_pieces else (1,):
        values = {found.name: _drawn(found, sizes, scale, rng) for found in formula.declared}
        with np.errstate(all="ignore"):
            results.append(module["f"](**{name: (values | sizes)[name] for name in parameters}))
    finite = [value for value in results if np.isfinite(value)]
    return bool(finite) and all(abs(value.imag) <= _ROUNDING * abs(value) for value in finite)


def _drawn(
    declared: Symbol, sizes: dict[str, int], scale: float, rng: np.random.Generator
) -> np.ndarray:
    """At scale 1, positive real parts and positive definite matrices, which suit most domains."""
    shape = [size_value(size, sizes) for size in declared.shape]
    value = scale * rng.uniform(0.1, 0.5, shape)
    if declared.is_complex:
        value = value + 1j * scale * rng.uniform(-0.5, 0.5, shape)
    return value @ value.conj().T + np.eye(shape[0]) if declared.self_adjoint else value
