"""Formulas as the solvers call them, and the catalogue's kernels of least squares.

Each formula is compiled for JAX, and exported to NumPy for host arrays. BLAS forms a symmetric
product in half of XLA's time, and a small fit then has nothing to compile.
"""

import inspect
from collections.abc import Callable
from functools import cached_property
from typing import Any

from matcalc.arrays import Array, is_jax
from matcalc.identities import losses
from matcalc.symbolic.compiling.export import exported
from matcalc.symbolic.compiling.libraries import LIBRARIES
from matcalc.symbolic.formula import Formula

# The NumPy export, tuned for the solvers. It converts no argument and lets exp overflow, since they
# pass floating-point arrays and silence NumPy's warnings.
_HOST = LIBRARIES["numpy"]._replace(
    imports="import numpy as np\nfrom matcalc.regression.drivers.products import product",
    working_type="",
    templates=LIBRARIES["numpy"].templates
    | {
        "matmul": "product({0}, {1})",
        "sigmoid": "(1 / (1 + np.exp(-{atom})))",
        "softplus": "(lambda z: np.maximum(z, 0) + np.log1p(np.exp(-abs(z))))({0})",
    },
)


class Kernel:
    """A formula that runs in the library of its arguments."""

    def __init__(self, formula: Formula) -> None:
        self.formula = formula

    @cached_property
    def _exported(self) -> tuple[Callable[..., Array], frozenset[str]]:
        """The NumPy function, and the parameters that it needs."""
        module: dict[str, Any] = {}
        exec(exported(self.formula.program, self.formula.declared, _HOST, "f", ""), module)
        parameters = inspect.signature(module["f"]).parameters.values()
        return module["f"], frozenset(p.name for p in parameters if p.default is p.empty)

    def __call__(self, **arrays: Array) -> Array:
        if is_jax(*arrays.values()):
            return self.formula(**arrays)
        function, needed = self._exported
        return function(
            **(arrays if len(arrays) == len(needed) else {k: arrays[k] for k in needed})
        )


half_squares = Kernel(losses.half_squares)
d_half_squares = Kernel(losses.d_half_squares.result)
d2_half_squares = Kernel(losses.d2_half_squares.result)
d2_weighted_mse = Kernel(losses.d2_weighted_mse.result)
d_squares, d_fitted = Kernel(losses.d_squares.result), Kernel(losses.d_fitted.result)


def gram(matrix: Array) -> Array:
    """The matrix's transpose times itself: the Hessian of half the sum of squared residuals."""
    return d2_half_squares(X=matrix)


def weighted_gram(matrix: Array, weights: Array) -> Array:
    """X' diag(w) X. Only the host takes roots of w, since a root has no derivative at zero."""
    if is_jax(matrix, weights) or not (weights >= 0).all():
        return d2_weighted_mse(X=matrix, w=weights) * (len(matrix) / 2)
    return gram(matrix * weights[:, None] ** 0.5)


def half_squares_and_gradient(design: Array, y: Array, beta: Array) -> tuple[Array, Array]:
    """Half the sum of squared residuals, and its gradient."""
    return half_squares(X=design, y=y, beta=beta), half_gradient(design, y, beta)


def half_gradient(design: Array, y: Array, beta: Array) -> Array:
    """The gradient of half the sum of squared residuals."""
    return d_half_squares(X=design, y=y, beta=beta)


def half_gradients(design: Array, targets: Array, theta: Array) -> Array:
    """`half_gradient` for each column of the targets and of theta, in one product."""
    return d_squares(X=design, Y=targets, B=theta) / 2


def half_gradient_at(design: Array, residual: Array) -> Array:
    """`half_gradient` where the residual Aβ − y is known, so that A is read once."""
    return d_fitted(X=design, w=residual, beta=design[0])  # The value does not depend on β.
