"""The table of functions. `table` says what an entry holds, and each family has a file."""

from matcalc.symbolic.functions import (  # noqa: F401 (Importing a family adds its entries.)
    blocks,
    complex_numbers,
    determinants,
    eigenvalues,
    entrywise,
    exponentials,
    linear,
    matrices,
    matrix_algorithms,
    matrix_functions,
    matrix_powers,
    piecewise,
    real_forms,
    reductions,
    singular_values,
    slices,
    spectral_sums,
    statistics,
    triangles,
    unspecified,
    vectors,
)
from matcalc.symbolic.functions.linear import inner, rows_and_columns
from matcalc.symbolic.functions.table import FUNCTIONS, Function, apply, is_piecewise

__all__ = ["FUNCTIONS", "Function", "apply", "inner", "is_piecewise", "rows_and_columns"]
