"""The table of functions. `table` says what an entry holds, and each topic has a file."""

# Importing a module adds its entries.
# ruff: noqa: F401
from matcalc.symbolic.functions import complex_numbers, unspecified
from matcalc.symbolic.functions.arrays import (
    blocks,
    cross_product,
    cumsum,
    kronecker,
    linear,
    norms,
    prod,
    reductions,
    reshape,
    slices,
    triangles,
)
from matcalc.symbolic.functions.arrays.linear import inner, rows_and_columns
from matcalc.symbolic.functions.jax_code import (
    affine_calls,
    entrywise_calls,
    pullbacks,
    stop_gradient,
)
from matcalc.symbolic.functions.linear_algebra import (
    cholesky_rewrites,
    determinants,
    factorisations,
    factors,
    inverses,
)
from matcalc.symbolic.functions.matrix_functions import (
    algorithms,
    expm_logm_sqrtm,
    frechet,
    powers,
    recognition,
    traces,
)
from matcalc.symbolic.functions.scalars import (
    comparisons,
    elementary,
    exponentials,
    piecewise,
    softmax,
    statistics,
)
from matcalc.symbolic.functions.spectral import (
    divided_differences,
    eigenvalues,
    perturbation,
    pseudo_inverse,
    singular_values,
)
from matcalc.symbolic.functions.table import FUNCTIONS, Function, apply, is_piecewise

__all__ = ["FUNCTIONS", "Function", "apply", "inner", "is_piecewise", "rows_and_columns"]
