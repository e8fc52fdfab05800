"""Matrix functions and spectra of a complex Z, through its real form [Re Z, −Im Z; Im Z, Re Z].

That form keeps sums, products and conjugate transposes, so it keeps every matrix function. It has
each eigenvalue of a Hermitian Z twice, and each singular value.
"""

from collections.abc import Callable
from functools import partial

from matcalc.symbolic.expression.nodes import IMAGINARY_UNIT, TWO, Node
from matcalc.symbolic.expression.operators import add, div, mul, neg
from matcalc.symbolic.expression.parts import Span
from matcalc.symbolic.expression.sizes import smaller_size
from matcalc.symbolic.functions.blocks import joined
from matcalc.symbolic.functions.complex_numbers import imag, real
from matcalc.symbolic.functions.slices import sliced
from matcalc.symbolic.functions.table import COMPLEX_FORMS, apply


def _real_form(z: Node) -> Node:
    rows = ((real(z), neg(imag(z))), (imag(z), real(z)))
    return joined([joined(row, 1, 2) for row in rows], 0, 2)


def _of_real_form(name: str, z: Node, *others: Node) -> tuple[Node, Node]:
    """The function of the real form, and that of a real matrix of Z's shape."""
    return apply(name, _real_form(z), *others), apply(name, real(z), *others)


def _matrix(name: str, z: Node, *others: Node) -> Node:
    whole, like = _of_real_form(name, z, *others)
    rows, columns = like.shape
    upper, lower = (sliced(whole, (Span(top, rows), Span(0, columns))) for top in (0, rows))
    return add(upper, mul(IMAGINARY_UNIT, lower))


def _values(name: str, z: Node) -> Node:
    """The mean of each pair. One of the two alone would have a kink."""
    doubled, count = _of_real_form(name, z)[0], smaller_size(*z.shape)
    return div(add(*(sliced(doubled, [Span(first, count, 2)]) for first in (0, 1))), TWO)


_FORMS: dict[str, Callable[..., Node]] = {
    "expm logm sqrtm powm pinv": _matrix,
    "eigvals svals": _values,
    "lambda_max lambda_min sigma_max sigma_min": lambda name, z: _of_real_form(name, z)[0],
    "nuclear_norm": lambda name, z: div(_of_real_form(name, z)[0], TWO),
}
for _names, _form in _FORMS.items():
    COMPLEX_FORMS.update({name: partial(_form, name) for name in _names.split()})
