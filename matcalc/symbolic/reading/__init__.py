"""Read formulas as people type and paste them: MATLAB style, NumPy code, Unicode and LaTeX.

1. `spelling` reduces Unicode and LaTeX to plain signs, and `statement` cuts the text into lines.
2. `dialect_choice` decides its language, and so its `reader`: `python` or `mathematics`.
3. `passes` runs that reader, with symbols from the `scope` and sizes from `size_inference`.
4. `kind_inference` repeats step 3 if the conventional kinds of undeclared names do not fit.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial

from matcalc.errors import FormulaError, ParseError
from matcalc.symbolic.expression.nodes import Node, Symbol, size_names_in, walk
from matcalc.symbolic.formula import Display, Formula
from matcalc.symbolic.index.derivation import with_derivatives_taken
from matcalc.symbolic.reading.dialect_choice import chosen_dialect, reader_for
from matcalc.symbolic.reading.kind_inference import Attempt, best_reading
from matcalc.symbolic.reading.mathematics.builder import Builder
from matcalc.symbolic.reading.passes import built, finished
from matcalc.symbolic.reading.reader import Reader
from matcalc.symbolic.reading.scope import Question, Scope
from matcalc.symbolic.reading.source import Source
from matcalc.symbolic.reading.spelling import respell

__all__ = ["parse", "parse_leniently", "parse_together", "read"]

MAX_LENGTH = 100_000


def parse(text: str, /, **declarations: str | Formula) -> Formula:
    """Read a formula written in MATLAB style, as NumPy code, in Unicode or in LaTeX.

    It may have sums over indices, unspecified functions, and several lines of assignments.

    A declaration is "scalar", "vector(n)", "matrix(m,n)", "tensor(b,m,n)", "symmetric(n)",
    "spd(n)", a function such as "vector(n) -> scalar" or "sigmoid", or a symbol. Sizes that are
    left off are inferred. Undeclared capitals are matrices; lower-case letters and β, θ, μ are
    vectors; other Greek letters and k, m, n, N, t are scalars.

    Text with two plausible readings is refused, with a caret at the place and a way to write each.

    Examples:
        >>> parse("‖y − Xβ‖²")
        norm(y - X*beta)^2   [y: vector(m), X: matrix(m,n), beta: vector(n)]
    """
    return read(text, declarations)


def read(
    formula: str | Formula, declarations: Mapping[str, object], variables: Iterable[str] = ()
) -> Formula:
    """Parse text, or pass on a formula after checking that `declarations` agree with its own."""
    if isinstance(formula, Formula) and not declarations:
        return formula
    return parse_together([formula], declarations, variables=variables)[0]


def parse_together(
    texts: Sequence[str | Formula],
    declarations: Mapping[str, object],
    known: Iterable[Symbol] = (),
    variables: Iterable[str] = (),
) -> list[Formula]:
    """Read texts that share their symbols, inferring sizes from all of them at once.

    Each result declares all the symbols, including those of any formula among `texts`.
    `variables` are the names to differentiate by. With x among them, x_1 is an entry of x.
    """
    formulas = [text for text in texts if isinstance(text, Formula)]
    known = [*known, *(found for formula in formulas for found in formula.declared)]
    variables = list(variables)

    def new_scope(choices: Mapping[Question, int] = {}) -> Scope:
        scope = Scope(declarations, known, variables, choices)
        scope.sizes.update(*(size_names_in(formula.program) for formula in formulas))
        return scope

    names = new_scope().declared
    sources = [_source(text, names) for text in texts if not isinstance(text, Formula)]
    dialects = [chosen_dialect(source, new_scope) for source in sources]

    def attempt(choices: Mapping[Question, int]) -> Attempt:
        scope = new_scope(choices)
        readers = [reader_for(*pair, scope) for pair in zip(sources, dialects, strict=True)]
        try:
            return Attempt(scope, readers, built(readers, scope))
        except FormulaError as error:
            return Attempt(scope, readers, error)

    scope, readers, roots = best_reading(attempt, sum(len(source.text) for source in sources))
    if isinstance(roots, FormulaError):
        raise roots
    results = map(_formula, readers, roots)
    return [
        replace(text, declared=scope.symbols()) if isinstance(text, Formula) else next(results)
        for text in texts
    ]


def _formula(reader: Reader, root: Node) -> Formula:
    root, names = finished(reader, root)
    has_derivative = any(node.op == "derivative" for node in walk(root))
    return Formula(
        root,
        reader.scope.symbols(),
        display=Display(partial(with_derivatives_taken, root)) if has_derivative else None,
        names=names,
        notes=tuple(reader.scope.notes),
    )


def parse_leniently(
    text: str, known: Iterable[Symbol], misfit: Callable[[Callable, Sequence[Node]], Node]
) -> Node:
    """Read a claim that may have shape errors, for the checker to repair.

    `misfit(build, operands)` gives the node that stands for an operation whose shapes disagree.
    """
    known = list(known)
    scope = Scope({}, known)
    source = _source(text, scope.declared)
    reader = reader_for(source, chosen_dialect(source, lambda: Scope({}, known)), scope)
    if isinstance(reader, Builder) and not scope.indices:
        reader.misfit = misfit
    return _formula(reader, built([reader], scope)[0]).node


def _source(text: object, names: frozenset[str]) -> Source:
    if not isinstance(text, str):
        raise ParseError(
            f"A formula or its text is needed, not a value of type {type(text).__name__}."
        )
    if len(text) > MAX_LENGTH:
        raise ParseError(f"A formula may be {MAX_LENGTH:,} characters long; found {len(text):,}.")
    return respell(text, names)
