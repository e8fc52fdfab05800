"""Read formulas as people type and paste them: MATLAB style, NumPy code, Unicode and LaTeX.

`spelling` reduces Unicode and LaTeX to plain signs, `statement` finds the expression among them,
and `dialect` and `choosing` decide its language. A `reader`, from `python` or `mathematics`, then
builds it in two `passes`, with names from the `scope` and sizes inferred by `unknowns`.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace

from matcalc.errors import ParseError
from matcalc.symbolic.expression.nodes import Node, Symbol, size_names_in
from matcalc.symbolic.formula import Formula
from matcalc.symbolic.reading.choosing import chosen_dialect, reader_for
from matcalc.symbolic.reading.mathematics.builder import Builder
from matcalc.symbolic.reading.passes import built
from matcalc.symbolic.reading.scope import Scope
from matcalc.symbolic.reading.source import Source
from matcalc.symbolic.reading.spelling import respell

__all__ = ["parse", "parse_leniently", "parse_together", "read"]

MAX_LENGTH = 100_000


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
    readers = [reader_for(source, chosen_dialect(source, new_scope), scope) for source in sources]
    roots = iter(built(readers, scope))
    declared = scope.symbols()
    return [
        replace(text, declared=declared)
        if isinstance(text, Formula)
        else Formula(next(roots), declared)
        for text in texts
    ]


def parse_leniently(
    text: str, known: Iterable[Symbol], misfit: Callable[[Callable, Sequence[Node]], Node]
) -> Node:
    """Read mathematics in which operands may not fit. `misfit(build, operands)` stands for each."""
    known = list(known)
    source = _source(text, scope := Scope({}, known))
    reader = reader_for(source, chosen_dialect(source, lambda: Scope({}, known)), scope)
    if isinstance(reader, Builder):
        reader.misfit = misfit
    return built([reader], scope)[0]


def _source(text: object, scope: Scope) -> Source:
    if not isinstance(text, str):
        raise ParseError(
            f"A formula or its text is needed, not a value of type {type(text).__name__}."
        )
    if len(text) > MAX_LENGTH:
        raise ParseError(f"A formula may be {MAX_LENGTH:,} characters long; found {len(text):,}.")
    return respell(text, scope.declared)
