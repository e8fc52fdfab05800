"""Read formulas as people type and paste them: MATLAB style, NumPy code, Unicode and LaTeX.

`spelling` reduces Unicode and LaTeX to plain signs, `statement` finds the expression among them,
and `dialect` decides its language. A `reader`, from `python` or `mathematics`, then builds it,
with names from the `scope`, while `unknowns` infers the sizes that were not declared.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

from matcalc.errors import FormulaError, ParseError, ShapeError, UnknownSizeError
from matcalc.symbolic.expression.ambiguity import factors_in_traces
from matcalc.symbolic.expression.nodes import Node, Symbol, names_in, size_names_in
from matcalc.symbolic.expression.sizes import named_size
from matcalc.symbolic.formula import Formula
from matcalc.symbolic.reading.dialect import Dialect, possible_dialects
from matcalc.symbolic.reading.mathematics.builder import Builder
from matcalc.symbolic.reading.python.tree import python_reader
from matcalc.symbolic.reading.reader import Reader
from matcalc.symbolic.reading.scope import Scope
from matcalc.symbolic.reading.source import Source, point
from matcalc.symbolic.reading.spelling import respell
from matcalc.symbolic.reading.statement import split_statement
from matcalc.symbolic.reading.unknowns import is_unknown, unknowns_in

__all__ = ["parse", "parse_leniently", "parse_together", "read"]

MAX_LENGTH = 100_000

Result = TypeVar("Result")


def parse(text: str, /, **declarations: str | Formula) -> Formula:
    """Read a formula written in MATLAB style, as NumPy code, in Unicode or in LaTeX.

    A declaration is "scalar", "vector(n)", "matrix(m,n)", "symmetric(n)", "spd(n)" or a symbol.
    Sizes that are left off are inferred. Undeclared capitals are matrices; lower-case letters
    and β, θ, μ are vectors; other Greek letters and k, m, n, N, t are scalars.

    Text with two plausible readings is refused, with a caret at the place and a way to write each.

    >>> parse("‖y − Xβ‖²")
    norm(y - X*beta)^2   [y: vector(m), X: matrix(m,n), beta: vector(n)]
    """
    return read(text, declarations)


def read(formula: str | Formula, declarations: Mapping[str, object]) -> Formula:
    """Parse text, or pass on a formula after checking that `declarations` agree with its own."""
    if isinstance(formula, Formula) and not declarations:
        return formula
    return parse_together([formula], declarations)[0]


def parse_together(
    texts: Sequence[str | Formula],
    declarations: Mapping[str, object],
    known: Iterable[Symbol] = (),
) -> list[Formula]:
    """Read texts that share their symbols, inferring sizes from all of them at once.

    Each result is declared with all the symbols. A formula among `texts` lends its own.
    """
    formulas = [text for text in texts if isinstance(text, Formula)]
    known = [*known, *(found for formula in formulas for found in formula.declared)]

    def new_scope() -> Scope:
        scope = Scope(declarations, known)
        scope.sizes.update(*(size_names_in(formula.program) for formula in formulas))
        return scope

    scope = new_scope()
    sources = [_source(text, scope) for text in texts if not isinstance(text, Formula)]
    readers = [_reader(source, _dialect(source, new_scope), scope) for source in sources]
    built = iter(_built(readers, scope))
    declared = scope.symbols()
    return [
        replace(text, declared=declared)
        if isinstance(text, Formula)
        else Formula(next(built), declared)
        for text in texts
    ]


def parse_leniently(
    text: str, known: Iterable[Symbol], misfit: Callable[[Callable, Sequence[Node]], Node]
) -> Node:
    """Read mathematics in which operands may not fit. `misfit(build, operands)` stands for each."""
    known = list(known)
    source = _source(text, scope := Scope({}, known))
    reader = _reader(source, _dialect(source, lambda: Scope({}, known)), scope)
    if isinstance(reader, Builder):
        reader.misfit = misfit
    return _built([reader], scope)[0]


def _source(text: object, scope: Scope) -> Source:
    if not isinstance(text, str):
        raise ParseError(
            f"A formula or its text is needed, not a value of type {type(text).__name__}."
        )
    if len(text) > MAX_LENGTH:
        raise ParseError(f"A formula may be {MAX_LENGTH:,} characters long; found {len(text):,}.")
    return respell(text, scope.declared)


def _reader(source: Source, dialect: Dialect, scope: Scope) -> Reader:
    """Text with signs of Python that is no valid Python is read as mathematics, with its `*`."""
    body, definitions = split_statement(source)
    code = python_reader(source, body, definitions, scope) if dialect is Dialect.PYTHON else None
    return code or Builder(source, body, definitions, dialect, scope)


def _dialect(source: Source, new_scope: Callable[[], Scope]) -> Dialect:
    """The text's dialect. If it is only partly Python, the shapes must say what `*` means."""
    body, definitions = split_statement(source)
    options = possible_dialects(source, " ".join(p.text for p in (body, *definitions.values())))
    is_mixed = options == [Dialect.PYTHON] and not python_reader(
        source, body, definitions, new_scope()
    )
    if len(options) == 1 and not is_mixed:
        return options[0]

    def attempt(dialect: Dialect) -> tuple[Reader, Node] | None:
        try:
            reader = _reader(source, dialect, scope := new_scope())
            return reader, _built([reader], scope)[0]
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


def _built(readers: Sequence[Reader], scope: Scope) -> list[Node]:
    """Each text's expression. The first pass infers sizes, and the second uses their names."""
    for step in (Reader.find_sizes, Reader.find_symbols):
        for reader in readers:
            _pointing(step, reader)
    roots = [_pointing(type(reader).build, reader) for reader in readers]
    if not scope.unknowns.owners:
        return roots
    _settle_sizes(scope, readers, roots)
    return [_pointing(type(reader).build, reader) for reader in readers]


def _pointing(step: Callable[[Reader], Result], reader: Reader) -> Result:
    """Run a step, adding to any error a caret and the names of the sizes that it mentions."""
    try:
        return step(reader)
    except FormulaError as error:
        scope = reader.scope
        scope.name_sizes(reader.definitions, tuple(scope.unknowns.owners.values()))
        message = scope.unknowns.spell(str(error))
        if isinstance(error, ShapeError) and scope.follows_convention:
            message += " If a symbol is of another kind, declare it."
        kind = ShapeError if isinstance(error, ShapeError) else ParseError
        raise kind(point(reader.source.typed, reader.at, message)) from None


def _settle_sizes(scope: Scope, readers: Sequence[Reader], roots: list[Node]) -> None:
    """Name the inferred sizes. An I or 1 that touches no symbol takes the only size there is."""
    unknowns = scope.unknowns
    unknowns.settle_products()
    defined = {name for reader in readers for name in reader.definitions}
    shapes = [symbol.shape for symbol in scope.symbols()]
    open_sizes = set(unknowns_in(*(size for shape in shapes for size in shape)))
    untied = (scope.sizes & names_in(*(root.shape for root in roots))) - names_in(*shapes)
    if len(readers) > 1 and len(open_sizes) == len(untied) == 1:
        unknowns.assign(open_sizes.pop(), named_size(untied.pop()))  # As in the claim 2*eye(n).
    scope.name_sizes(defined)
    candidates = {size for symbol in scope.symbols() for size in symbol.shape}
    for size in (size for root in roots for size in root.shape):
        if is_unknown(free := unknowns.resolve(size)):
            if not candidates:
                scope.name_sizes(defined, (free,))
            elif len(candidates) == 1:
                unknowns.assign(str(free), *candidates)
    for reader in readers:
        for owner, at in reader.unsized.items():
            if unknowns_in(unknowns.of(owner)):
                message = "Nothing settles the size of this. Write it as eye(n) or ones(n)."
                raise UnknownSizeError(point(reader.source.typed, at, message))
