"""The catalogue's loss kernels, as the solvers call them.

Each formula is compiled for JAX, and exported to NumPy for host arrays. BLAS forms a symmetric
product in half of XLA's time, and a small fit then has nothing to compile.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

from matcalc.identities import losses
from matcalc.optimize.control import on_device
from matcalc.symbolic.formula import Formula


def _kernel(formula: Formula, parameters: str) -> Callable[..., Any]:
    names = parameters.split()

    @cache
    def exported() -> Callable[..., Any]:
        module: dict[str, Any] = {}
        exec(formula.code("numpy"), module)
        return module["f"]

    def run(*arrays: Any) -> Any:
        function = formula if on_device(*arrays) else exported()
        return function(**dict(zip(names, arrays, strict=True)))

    return run


mse = _kernel(losses.d_mse.formula, "X y beta")
d_mse = _kernel(losses.d_mse.result, "X y beta")
d2_mse = _kernel(losses.d2_mse.result, "X")
d_weighted_mse = _kernel(losses.d_weighted_mse.result, "X y w beta")
d2_weighted_mse = _kernel(losses.d2_weighted_mse.result, "X w")
log_loss = _kernel(losses.d_weighted_logistic.formula, "X y w beta")
d_log_loss = _kernel(losses.d_weighted_logistic.result, "X y w beta")
d2_log_loss = _kernel(losses.d2_weighted_logistic.result, "X w beta")
cross_entropy = _kernel(losses.d_weighted_softmax_regression.formula, "X Y w B")
d_cross_entropy = _kernel(losses.d_weighted_softmax_regression.result, "X Y w B")
probability = _kernel(losses.probability, "X beta")
probabilities = _kernel(losses.probabilities, "X B")


def gram(matrix: Any) -> Any:
    """The matrix's transpose times itself: n/2 times the Hessian of the mean squared error."""
    product = d2_mse(matrix)
    product *= len(matrix) / 2
    return product


def weighted_gram(matrix: Any, weights: Any) -> Any:
    """`gram` with a weight for each row. JAX can differentiate it at a weight of zero."""
    if on_device(matrix, weights):
        return d2_weighted_mse(matrix, weights) * (len(matrix) / 2)
    return gram(matrix * weights[:, None] ** 0.5)


def half_gradient(design: Any, y: Any, beta: Any) -> Any:
    """The gradient of half the sum of squared residuals."""
    return d_mse(design, y, beta) * (len(y) / 2)
