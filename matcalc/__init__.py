"""Autodiff-checked matrix calculus and regression on JAX.

Derive with `grad`, `jacobian` and `hessian`; verify with `check`; look up in `identities`; fit
with `least_squares`, `ridge`, `lasso`, `logistic`, `lda` and `glm`.
"""

import lazy_loader as _lazy

__version__ = "0.2.0"

__getattr__, _, _names = _lazy.attach_stub(__name__, __file__)

# `plot` and `sklearn` need optional packages, so `from matcalc import *` must not import them.
# Nor may it bind the name `jax`, which would hide JAX itself.
__all__ = [name for name in _names if name not in ("plot", "sklearn", "jax")]


def __dir__() -> list[str]:
    return __all__
