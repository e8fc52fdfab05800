"""Matrix functions and spectra of a complex Z, through its real form [Re Z, −Im Z; Im Z, Re Z].

That form keeps sums, products and conjugate transposes, so it keeps every matrix function. It has
each eigenvalue of a Hermitian Z twice, and each singular value. Kernels compute with it, so that
derivatives of every order are those of the real functions.
"""

from matcalc.symbolic.expression.nodes import IMAGINARY_UNIT, TWO, Node, rewritten
from matcalc.symbolic.expression.operators import add, div, mul, neg
from matcalc.symbolic.expression.sizes import smaller_size
from matcalc.symbolic.expression.spans import Span
from matcalc.symbolic.functions.arrays.blocks import joined
from matcalc.symbolic.functions.arrays.slices import sliced
from matcalc.symbolic.functions.complex_numbers import imag, real
from matcalc.symbolic.functions.table import FUNCTIONS, apply

# Each extreme value, with its spectrum and whether it comes last there.
_EXTREMES = {
    "lambda_max": ("eigvals", True),
    "lambda_min": ("eigvals", False),
    "sigma_max": ("svals", False),
    "sigma_min": ("svals", True),
}


def with_real_forms(root: Node) -> Node:
    """The expression with each function of a complex matrix taken of its real form."""
    return rewritten(root, _by_real_form)


def _by_real_form(y: Node) -> Node | None:
    if y.op not in FUNCTIONS or not FUNCTIONS[y.op].has_real_form:
        return None
    if not any(arg.is_complex for arg in y.args):
        return None
    if y.op in _EXTREMES:
        spectrum, is_last = _EXTREMES[y.op]
        values = _pair_means(spectrum, *y.args)
        return sliced(values, [values.shape[0] - 1 if is_last else 0])
    if y.ndim == 1:
        return _pair_means(y.op, *y.args)
    whole = apply(y.op, *(_real_form(arg) if arg.ndim else arg for arg in y.args))
    if not y.ndim:
        return div(whole, TWO)
    rows, columns = y.shape
    upper, lower = (sliced(whole, (Span(top, rows), Span(0, columns))) for top in (0, rows))
    return add(upper, mul(IMAGINARY_UNIT, lower))


def _real_form(z: Node) -> Node:
    rows = ((real(z), neg(imag(z))), (imag(z), real(z)))
    return joined([joined(row, 1, 2) for row in rows], 0, 2)


def _pair_means(name: str, z: Node) -> Node:
    """The mean of each pair of equal values. One of the two alone would have a kink."""
    doubled, count = apply(name, _real_form(z)), smaller_size(*z.shape)
    return div(add(*(sliced(doubled, [Span(first, count, 2)]) for first in (0, 1))), TWO)
