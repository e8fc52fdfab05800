"""Read formulas as people type and paste them: MATLAB style, NumPy code, Unicode and LaTeX.

`spelling` reduces Unicode and LaTeX to plain signs, and `statement` finds the expression among
them. `lexer` and `grammar`, or for code `numpy_text`, make a syntax tree. `builder` gives the
tree its meaning, while `unknowns` infers the sizes that were not declared.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

from matcalc.errors import FormulaError, ParseError, ShapeError, UnknownSizeError
from matcalc.symbolic.expression.nodes import Node, Symbol, names_in, size_names_in
from matcalc.symbolic.formula import Formula
from matcalc.symbolic.reading.builder import Builder, Syntax
from matcalc.symbolic.reading.dialect import Dialect
from matcalc.symbolic.reading.lexer import Lexer
from matcalc.symbolic.reading.numpy_text import parse_code
from matcalc.symbolic.reading.scope import Scope
from matcalc.symbolic.reading.source import Source, point
from matcalc.symbolic.reading.spelling import respell
from matcalc.symbolic.reading.statement import split_statement
from matcalc.symbolic.reading.syntax import Term
from matcalc.symbolic.reading.unknowns import unknowns_in

__all__ = ["parse", "parse_together", "read"]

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
    scope = Scope(declarations, [*known, *(found for f in formulas for found in f.declared)])
    for formula in formulas:
        scope.sizes |= size_names_in(formula.node)
    builders = [Builder(_syntax(t, scope), scope) for t in texts if not isinstance(t, Formula)]
    for step in (Builder.find_sizes, Builder.find_symbols):
        for builder in builders:
            _pointing(step, builder, scope)
    roots = [_pointing(Builder.build, builder, scope) for builder in builders]
    if scope.unknowns.owners:
        _settle_sizes(scope, builders, roots)
        roots = [_pointing(Builder.build, builder, scope) for builder in builders]
    declared, built = scope.symbols(), iter(roots)
    return [
        replace(text, declared=declared)
        if isinstance(text, Formula)
        else Formula(next(built), declared)
        for text in texts
    ]


def _syntax(text: object, scope: Scope) -> Syntax:
    from matcalc.symbolic.reading.grammar import parse_tokens  # Lark is slow to import.

    if not isinstance(text, str):
        raise ParseError(
            f"A formula or its text is needed, not a value of type {type(text).__name__}."
        )
    if len(text) > MAX_LENGTH:
        raise ParseError(f"A formula may be {MAX_LENGTH:,} characters long; found {len(text):,}.")
    source = respell(text, scope.declared)
    body, definitions = split_statement(source)
    dialect = Dialect.of(" ".join(part.text for part in (body, *definitions.values())))
    names, scalars = {*scope.declared, *scope.sizes, *definitions}, scope.scalars

    def tree(part: Source) -> Term:
        code = parse_code(part, dialect, names) if dialect.suits_ast(part.text) else None
        return code or parse_tokens(Lexer(part, dialect, names, scalars).tokens(), part)

    return Syntax(
        source, dialect, tree(body), {name: tree(part) for name, part in definitions.items()}
    )


def _pointing(step: Callable[[Builder], Result], builder: Builder, scope: Scope) -> Result:
    """Run a step, adding to any error a caret and the names of the sizes that it mentions."""
    try:
        return step(builder)
    except FormulaError as error:
        scope.name_sizes(builder.syntax.definitions, tuple(scope.unknowns.owners.values()))
        message = scope.unknowns.spell(str(error))
        if isinstance(error, ShapeError) and scope.follows_convention:
            message += " If a symbol is of another kind, declare it."
        kind = ShapeError if isinstance(error, ShapeError) else ParseError
        raise kind(point(builder.syntax.source.typed, builder.at, message)) from None


def _settle_sizes(scope: Scope, builders: list[Builder], roots: list[Node]) -> None:
    """Name the inferred sizes. An I or 1 that touches no symbol takes the only size there is."""
    unknowns = scope.unknowns
    unknowns.settle_products()
    defined = {name for builder in builders for name in builder.syntax.definitions}
    shapes = [symbol.shape for symbol in scope.symbols()]
    open_sizes = set(unknowns_in(*(size for shape in shapes for size in shape)))
    untied = (scope.sizes & names_in(*(root.shape for root in roots))) - names_in(*shapes)
    if len(builders) > 1 and len(open_sizes) == len(untied) == 1:
        unknowns.assign(*open_sizes, *untied)  # The n of a claim such as 2*eye(n).
    scope.name_sizes(defined)
    candidates = {size for symbol in scope.symbols() for size in symbol.shape}
    for size in (size for root in roots for size in root.shape):
        free = unknowns.resolve(size)
        if unknowns_in(free) == [free]:
            if not candidates:
                scope.name_sizes(defined, (free,))
            elif len(candidates) == 1:
                unknowns.assign(str(free), *candidates)
    for builder in builders:
        for term in builder.terms():
            if term in unknowns.owners and unknowns_in(unknowns.of(term)):
                message = "Nothing settles the size of this. Write it as eye(n) or ones(n)."
                raise UnknownSizeError(point(builder.syntax.source.typed, term.at, message))
