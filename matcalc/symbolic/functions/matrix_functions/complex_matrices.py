"""Functions of a complex matrix Z, through its real form [Re Z, −Im Z; Im Z, Re Z].

The map to that form preserves sums, products and conjugate transposes, so f of the real form is
the real form of f(Z). Kernels therefore need algorithms for real matrices only.
"""

from matcalc.symbolic.expression.nodes import IMAGINARY_UNIT, Node, rewritten
from matcalc.symbolic.expression.operators import add, mul, neg
from matcalc.symbolic.expression.spans import Span
from matcalc.symbolic.functions.arrays.blocks import joined
from matcalc.symbolic.functions.arrays.slices import sliced
from matcalc.symbolic.functions.complex_numbers import imag, real
from matcalc.symbolic.functions.linear_algebra.factors import is_hermitian, known_symmetric
from matcalc.symbolic.functions.table import FUNCTIONS, apply


def with_real_forms(root: Node) -> Node:
    """The expression with each function of a complex matrix taken of its real form."""
    return rewritten(root, _by_real_form)


def _by_real_form(y: Node) -> Node | None:
    if not (y.is_complex and y.op in FUNCTIONS and FUNCTIONS[y.op].is_matrix_function):
        return None
    whole = apply(y.op, *(_real_form(arg) if arg.ndim else arg for arg in y.args))
    size = y.shape[0]
    upper, lower = (sliced(whole, (Span(top, size), Span(0, size))) for top in (0, size))
    return add(upper, mul(IMAGINARY_UNIT, lower))


def _real_form(z: Node) -> Node:
    rows = ((real(z), neg(imag(z))), (imag(z), real(z)))
    form = joined([joined(row, 1, 2) for row in rows], 0, 2)
    return known_symmetric(form) if is_hermitian(z) else form
