"""JAX's `grad`, `value_and_grad`, `jacobian` and `hessian`, computed with matrix algebra.

They take and return what JAX's do. `reading` shows which parts of a function became a formula.
"""

from matcalc.jax.report import Reading, reading
from matcalc.jax.transformations import grad, hessian, jacobian, value_and_grad

__all__ = ["Reading", "grad", "hessian", "jacobian", "reading", "value_and_grad"]
