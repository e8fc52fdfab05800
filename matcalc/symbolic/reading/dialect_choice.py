"""Choose the reader for a text. Where signs leave two dialects, the shapes must decide."""

import re
from collections.abc import Callable

from matcalc.errors import FormulaError, ParseError
from matcalc.symbolic.expression.ambiguity import factors_in_traces
from matcalc.symbolic.expression.nodes import Node
from matcalc.symbolic.reading.dialect import Dialect, possible_dialects
from matcalc.symbolic.reading.mathematics.builder import Builder
from matcalc.symbolic.reading.mathematics.prefix_operators import without_limits
from matcalc.symbolic.reading.passes import built
from matcalc.symbolic.reading.python.tree import python_reader
from matcalc.symbolic.reading.reader import Reader
from matcalc.symbolic.reading.scope import Scope
from matcalc.symbolic.reading.source import Source, point
from matcalc.symbolic.reading.statement import split_statements

_CONJUGATES = (  # A^H, A.H, conj, Re and Im: the signs of complex arithmetic.
    r"\^\s*\{?\s*-?H(?![A-Za-z]*\})|\^\{\s*-?H\s*\}|\.m?H\b|\b(?:conj|Re|Im|real|imag)\b(?!\s*=)"
)


def reader_for(source: Source, dialect: Dialect, scope: Scope) -> Reader:
    """The reader for a text. One that looks like Python but does not parse is mathematics."""
    statements = split_statements(source)
    if "H" not in scope.scalars and re.search(_CONJUGATES, without_limits(source.text)):
        scope.has_conjugates = True
    code = python_reader(source, statements, scope) if dialect is Dialect.PYTHON else None
    return code or Builder(source, statements, dialect, scope)


def chosen_dialect(source: Source, new_scope: Callable[[], Scope]) -> Dialect:
    """The text's dialect. If it is only partly Python, the shapes must say what `*` means."""
    statements = split_statements(source)
    options = possible_dialects(source, " ".join(line.expression.text for line in statements))
    is_mixed = options == [Dialect.PYTHON] and not python_reader(source, statements, new_scope())
    if len(options) == 1 and not is_mixed:
        return options[0]

    def attempt(dialect: Dialect) -> tuple[Reader, Node] | None:
        try:
            reader = reader_for(source, dialect, scope := new_scope())
            return reader, built([reader], scope)[0]
        except FormulaError:
            return None

    match attempt(Dialect.SYMPY), attempt(Dialect.PYTHON):
        case (Builder() as algebra, root), arrays:
            return _algebra_or_arrays(algebra, root, fits_arrays=arrays is not None)
    return Dialect.PYTHON


def _algebra_or_arrays(algebra: Builder, root: Node, fits_arrays: bool) -> Dialect:
    """Choose for a text that fits as matrix algebra, or refuse it if NumPy's reading is as good."""

    def refusal(at: int, message: str) -> ParseError:
        return ParseError(point(algebra.source.typed, at, message))

    if algebra.matrix_products and fits_arrays and not algebra.transposes_a_vector:
        raise refusal(
            algebra.matrix_products[0],
            "This * could be elementwise, as in NumPy, or the matrix product: both fit. Write @ "
            "for the matrix product, or np.multiply or .* for the elementwise one.",
        )
    traced = factors_in_traces(root)
    for power, at in algebra.matrix_powers.items():
        if algebra.matrix_products or power in traced or power.args[1].value == -1:
            raise refusal(
                at,
                "In this text ** could be a matrix power or, as in NumPy, elementwise. Write ^ "
                "for the matrix power, or .^ for the elementwise one.",
            )
    return Dialect.PYTHON if fits_arrays and not algebra.matrix_products else Dialect.SYMPY
