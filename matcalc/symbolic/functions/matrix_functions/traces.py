"""Sums of a function h over a spectrum, such as tr(X*logm(X)) or sum(log(svals(X))).

The gradient of Σ h(λ) is h′ of the matrix, which is how a textbook finds logm(X) + I.
"""

from typing import NamedTuple

from matcalc.symbolic.expression.nodes import TWO, Node, size_number
from matcalc.symbolic.expression.operators import div, flipped, matmul, mul, power
from matcalc.symbolic.functions.arrays.linear import inner
from matcalc.symbolic.functions.complex_numbers import conj, real
from matcalc.symbolic.functions.linear_algebra.factors import is_symmetric, with_known_symmetry
from matcalc.symbolic.functions.matrix_functions.frechet import Frechet
from matcalc.symbolic.functions.matrix_functions.recognition import (
    as_matrix_function,
    as_recomposed,
    guarded_matrix_form,
    has_matrix_function,
)
from matcalc.symbolic.functions.spectral.matrix_forms import matrix_form, tidy_entries
from matcalc.symbolic.functions.spectral.perturbation import (
    EIGEN,
    SINGULAR,
    SPECTRA,
    Spectrum,
    recomposed,
)
from matcalc.symbolic.functions.spectral.scalar_functions import (
    ARGUMENT,
    ScalarFunction,
    entry_of,
    entrywise_leaves,
    lifted,
    parameter,
)
from matcalc.symbolic.functions.table import apply, define


class _Sum(NamedTuple):
    function: ScalarFunction
    spectrum: Spectrum | None  # None for the eigenvalues of a matrix that may be unsymmetric.
    is_trace: bool  # Whether it was written as tr(h(A)).


def _spectral_sum(entry: Node, matrix: Node, spectrum: Spectrum | None, is_trace: bool) -> Node:
    h, parameters = lifted(entry)
    return Node("_spectral_sum", (matrix, *parameters), detail=_Sum(h, spectrum, is_trace))


def _sum_of_entries(vector: Node) -> Node | None:
    """Σ h(λ), if the vector is an entrywise function h of one matrix's eigvals or svals."""
    match entrywise_leaves(vector):
        case [Node(op, [matrix]) as values] if op in SPECTRA:
            entry = entry_of(vector, values)
            if entry and not vector.is_complex:
                return real(_spectral_sum(entry, matrix, SPECTRA[op], False))
    return None


def _in_trace(y: Node) -> Node | None:
    return _trace(*y.args) if has_matrix_function(y) else None


def _trace(x: Node) -> Node | None:
    """tr(h(A)) = Σ h(λ), for x or else for those of its terms that have this form."""
    entry, matrix = as_matrix_function(x)
    if matrix is not None and has_matrix_function(x, {matrix}):
        is_real_symmetric = is_symmetric(matrix) and not matrix.is_complex
        return _spectral_sum(entry, matrix, EIGEN if is_real_symmetric else None, True)
    if x.op in ("add", "sub") and all(arg.ndim == 2 for arg in x.args):
        terms = [has_matrix_function(arg) and _trace(arg) for arg in x.args]
        if any(terms):
            pairs = zip(terms, x.args, strict=True)
            return Node(x.op, tuple(term or apply("tr", arg) for term, arg in pairs))
    return None


def _squared_norm(x: Node) -> Node | None:
    """‖h(λ)‖² = ‖h(S)‖² = Σ h(λ)², for a symmetric S."""
    if x.is_complex:
        return None
    if x.ndim == 1:
        return _sum_of_entries(power(x, TWO))
    if x.ndim != 2 or x.shape[0] != x.shape[1] or not has_matrix_function(x):
        return None
    entry, matrix = as_matrix_function(x)
    if matrix is None or not is_symmetric(matrix) or not has_matrix_function(x, {matrix}):
        return None
    return _spectral_sum(power(entry, TWO), matrix, EIGEN, True)


def _in_sum(y: Node) -> Node | None:
    match y:
        case Node("sum" | "mean", [x]) if x.ndim == 1:
            total = _sum_of_entries(x)
            return total and (total if y.op == "sum" else div(total, size_number(x.shape[0])))
        case Node("sum", [Node("pow", [x, two])], ()) | Node("pow", [Node("norm", [x], ()), two]):
            return _squared_norm(x) if two == TWO else None
        case Node("matmul", [left, right], ()):
            return _sum_of_entries(mul(flipped(left), right))
    return None


def _as_logsumexp(y: Node) -> Node | None:
    """log(tr(expm(S))) = logsumexp(eigvals(S)), which does not overflow."""
    match y.args[0]:
        case Node("_spectral_sum", [matrix, *parameters], detail=_Sum(h, spectrum)) if spectrum:
            terms = h(apply(spectrum.values, matrix), parameters)
            return apply("logsumexp", *terms.args) if terms.op == "exp" else None
    return None


def _differential(y: Node, position: int, dx: Node) -> Node:
    (matrix, *parameters), (h, spectrum, _) = y.args, y.detail
    if position:
        by_parameter = y.detail._replace(function=h.derivative(parameter(position - 1)))
        return mul(dx, Node(y.op, y.args, detail=by_parameter))
    slope = h.derivative()
    if spectrum == SINGULAR:
        gradient = recomposed(slope(apply("svals", matrix), parameters), matrix, SINGULAR)
        return real(inner(conj(gradient), dx))
    if spectrum == EIGEN:
        return apply("tr", matmul(Frechet(slope, matrix, tuple(parameters)).node, dx))
    return apply("tr", matmul(guarded_matrix_form(slope(ARGUMENT, parameters), matrix), dx))


def _computed(y: Node) -> Node:
    (matrix, *parameters), (h, spectrum, _) = y.args, y.detail
    if spectrum is None:
        return apply("tr", guarded_matrix_form(h(ARGUMENT, parameters), matrix))
    return apply("sum", h(apply(spectrum.values, matrix), parameters))


def _printed(y: Node) -> Node:
    (matrix, *parameters), (h, spectrum, is_trace) = y.args, y.detail
    entry = h(ARGUMENT, parameters)
    if is_trace and (named := matrix_form(entry, matrix)):
        return apply("tr", named)
    return apply("sum", tidy_entries(entry, apply(spectrum.values, matrix)))


define(
    name="_spectral_sum",
    on_complex="holomorphic",
    summary="The sum of a function of the eigenvalues or singular values.",
    differential=_differential,
    definition=_printed,
    shown_as={"_spectral_sum": _printed},
    computed_as=_computed,
    recognised={
        "tr": _in_trace,
        **dict.fromkeys(("sum", "mean", "pow"), _in_sum),
        "matmul": lambda y: _in_sum(y) or as_recomposed(y, only_entrywise=True),
    },
    kernel_rewrites={
        "_spectral_sum": lambda y: with_known_symmetry(y) if y.detail.spectrum == EIGEN else None,
        "log": _as_logsumexp,
        "matmul": lambda y: as_recomposed(y, only_entrywise=False),
    },
)
