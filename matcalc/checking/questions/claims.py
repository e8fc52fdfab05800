"""Read a claim about a formula: its symbols, its layout, and the sizes that it assumes."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, NoReturn, TypeAlias

import numpy as np

from matcalc.arrays import FLOAT64
from matcalc.checking.diagnosis.edits import chain_factors
from matcalc.checking.drafts import Draft, Written, draft_of, drafts_of_text, text_of
from matcalc.checking.kinds import EQUATION, KINDS, Axis, symbol_for_output
from matcalc.checking.questions.formulas import Question, answer
from matcalc.checking.questions.options import Options
from matcalc.checking.report import Report
from matcalc.errors import FormulaError, InputError, ShapeError, UnknownSizeError
from matcalc.symbolic import derivatives
from matcalc.symbolic.compiling.binding import as_declared, dtype_of, require_declared_structure
from matcalc.symbolic.expression import nodes
from matcalc.symbolic.expression.nodes import Symbol
from matcalc.symbolic.expression.operators import describe
from matcalc.symbolic.expression.sizes import Shape, Size, named_size, size_product
from matcalc.symbolic.formula import Formula, merge_symbols
from matcalc.symbolic.functions import FUNCTIONS
from matcalc.symbolic.identifiers import canonical_name
from matcalc.symbolic.reading import parse_together, read
from matcalc.symbolic.variables import question as question_about

Text: TypeAlias = Formula | str
Declarations: TypeAlias = Mapping[str, Text]

_COUNTS = frozenset("kmnN")  # Undeclared, these are scalars, but people mean sizes by them.


def check_formula(
    f: Text, claimed: Text | Callable, options: Options, declarations: Declarations
) -> Report:
    """Check a formula's derivative, given as a formula or as a function of its symbols."""
    if options.symmetric != ():
        raise InputError('For a formula, declare symmetry with the symbol, as in A="symmetric".')
    wrt = read(f, declarations).variable(None).name if options.wrt is None else options.wrt
    formula, variable, meaning, _ = asked = question_about(f, wrt, dict(declarations))
    claimed = asked.restated(claimed) if isinstance(claimed, Formula | str) else claimed
    f = formula if meaning or formula.notes else f  # Then f's text must not be parsed again.
    kind = options.kind or KINDS["jacobian" if formula.shape else "gradient"]
    if options.kind is None and _is_entrywise_claim(formula, variable, claimed):
        kind = KINDS["entrywise"]
    if kind.needs_scalar:
        scalar = derivatives.require_scalar(f"A {kind.noun}", formula)
        f, formula = (scalar, scalar) if formula.node.is_complex else (f, formula)
    if kind.diagonal and formula.shape != variable.shape:
        raise InputError(f"An {kind.noun} needs f to have the shape of {variable.name}.")
    general = Question(formula, _nothing, kind, variable.name, pinned=_pinned(formula, options))
    if kind.vector:
        name = _vector_name(formula, claimed if kind.takes_vector else formula)
        general = _with_vector(general, name, claimed)
    if isinstance(claimed, Formula | str):
        question, report = _check_text(general, f, claimed, declarations, options.seed)
    else:
        question = replace(general, claim=_by_keyword(claimed, general.formula))
        report = answer(question, options.seed)
    derivative = _derivative(question) if report.verdict == "wrong" else None
    hidden = None if kind.takes_vector else question.vector
    declared = tuple(symbol for symbol in question.formula.declared if symbol.name != hidden)
    report = replace(
        report,
        derivative=derivative and replace(derivative, declared=declared),
        repair=report.repair and replace(report.repair, declared=declared),
    )
    if isinstance(question.claim, Formula):
        claimed = str(question.claim)
    elif question.written and report.repair:
        claimed = text_of(question.written.drafts[0]) or claimed
    rows = {
        "f": question.formula,
        "claim": claimed if isinstance(claimed, str) else None,
        "mended": report.repair,
        kind.noun: derivative,
        "symbols": replace(question.formula, declared=declared).reading(),
    }
    return _with_rows(report, rows)


def _with_rows(report: Report, rows: Mapping[str, object]) -> Report:
    shown = [(label, str(value)) for label, value in rows.items() if value]
    return replace(report, details=(*shown, *report.details))


def _is_entrywise_claim(formula: Formula, variable: Symbol, claimed: Text | Callable) -> bool:
    """Whether f acts on each entry alone and the claim has its shape, as 1 - tanh(x).^2 has."""
    if not (
        formula.shape and formula.shape == variable.shape and isinstance(claimed, Formula | str)
    ):
        return False
    varying = {nodes.symbol(variable)}
    for node in nodes.walk(formula.node):
        if not varying.isdisjoint(node.args):
            is_function = node.op in FUNCTIONS and FUNCTIONS[node.op].family == "entrywise"
            if not (is_function or node.op in ("add", "sub", "neg", "mul", "div", "pow")):
                return False
            varying.add(node)
    with suppress(FormulaError):
        return parse_together([claimed], {}, formula.declared)[0].shape == formula.shape
    return False


def compare_formulas(
    left: Text, right: Text, options: Options, declarations: Declarations
) -> Report:
    """Check an equation."""
    sides = _parse_pair(left, right, declarations, lambda first: first.shape)
    used = [set(nodes.symbols_in(side.node)) for side in sides]
    for symbol in sorted(used[0] ^ used[1]):
        is_text = isinstance((left, right)[symbol in used[1]], str)
        if is_text and symbol.name in _COUNTS and symbol.name not in declarations:
            _refuse_unknown(symbol.name, sides[0], "on one side only")
    if not sides[0].shape and sides[1].shape:
        sides[0] = _broadcast(sides[0], sides[1].shape, sides[1].node.row)
    sides[1] = _broadcast(sides[1], sides[0].shape, sides[0].node.row)
    question = Question(sides[0], sides[1], EQUATION, pinned=_pinned(sides[0], options))
    if len(sides[0].shape) == len(sides[1].shape) == 1 and sides[0].node.row != sides[1].node.row:
        message = (
            f"The sides differ in shape: {describe(sides[0].node)}, and {describe(sides[1].node)}."
        )
        report = _misfit(question, message, options.seed)
    else:
        report = _answer_or_tie(_with_drafts(question, [draft_of(sides[1].node)]), options.seed)
    report = replace(report, message=report.message.replace("The claim", "The right side"))
    rows = {"left": sides[0], "right": sides[1], "mended": report.repair}
    return _with_rows(report, rows | {"symbols": sides[0].reading()})


def parameters_among(function: Callable, formula: Formula) -> list[str]:
    """The symbols that a function takes: those it names, or all if it takes any keyword."""
    parameters = inspect.signature(function).parameters.values()
    if any(p.kind is p.VAR_KEYWORD for p in parameters):
        return list(formula.symbols)
    for p in parameters:
        if p.name not in formula.symbols and p.default is p.empty:
            raise InputError(
                f"claimed takes {p.name}, which is not among the formula's symbols "
                f"({', '.join(formula.symbols)}). Name its parameters after them."
            )
    return [p.name for p in parameters if p.name in formula.symbols]


def _by_keyword(function: Callable, formula: Formula) -> Callable:
    names = parameters_among(function, formula)
    return lambda **values: function(**{name: values[name] for name in names})


def _nothing(**values: Any) -> dict:
    """A claim that fits no derivative, for when the real one cannot be evaluated."""
    return {}


def _pinned(formula: Formula, options: Options) -> dict[str, np.ndarray]:
    if options.pin != () and not isinstance(options.pin, Mapping):
        raise InputError('For formulas, pin takes values by name, as in pin={"y": labels}.')
    pinned = {}
    bound = formula.complete.bound if formula.complete else {}
    for name, value in {**bound, **dict(options.pin)}.items():
        symbol = formula.symbol(name)
        if symbol.takes:
            pinned[symbol.name] = value
            continue
        array = np.array(as_declared(symbol, value, symbol.name), dtype_of(symbol, FLOAT64))
        pinned[symbol.name] = array
        if symbol.self_adjoint and array.ndim == 2 and array.shape == array.shape[::-1]:
            require_declared_structure(symbol, array)
    return pinned


def _vector_name(formula: Formula, claimed: Text | Callable) -> str:
    """The name of a product's vector: the one that only the claim has, or else an unused one."""
    names = ["v"]
    with suppress(FormulaError):
        if isinstance(claimed, Formula | str):
            names = list(read(claimed, {}).symbols)
        else:
            names = list(inspect.signature(claimed).parameters)
    taken = {*formula.symbols, *nodes.size_names_in(formula.node), *_COUNTS}
    new = [name for name in names if name not in taken]
    return new[0] if len(new) == 1 else next(n for n in ("v", "v1", "v2") if n not in taken)


def _with_vector(question: Question, name: str, claimed: object) -> Question:
    """The question with a symbol for the vector of its product."""
    vector = question.formula.symbol(question.wrt or "")
    if question.kind.vector == "outputs":
        vector = symbol_for_output(name, question.formula)
    vector = vector._replace(name=name, kind="symmetric" if vector.symmetric else vector.kind)
    if isinstance(claimed, Formula):
        vector = claimed.symbols.get(name, vector)
    others = [symbol for symbol in question.formula.declared if symbol.name != name]
    formula = Formula(question.formula.node, merge_symbols(others, [vector]))
    return replace(question, formula=formula, vector=name)


def _with_drafts(question: Question, drafts: Sequence[Draft]) -> Question:
    formula, wrt = question.formula, question.wrt
    factors = partial(chain_factors, formula, wrt, partial(_derivative, question)) if wrt else tuple
    written = Written(tuple(drafts), formula.declared, tuple(formula.symbols), factors)
    return replace(question, written=written if drafts else None)


def _check_text(
    general: Question, f: Text, claimed: Text, declarations: Declarations, seed: int
) -> tuple[Question, Report]:
    """Check a claim that is a formula. `general` has the sizes that `f` alone implies."""

    def unfit(message: str) -> tuple[Question, Report]:
        question = _with_drafts(general, drafts_of_text(str(claimed), general.formula.declared))
        return question, _misfit(question, message, seed)

    try:
        question = _read_together(general, f, claimed, declarations)
    except UnknownSizeError:  # An error in the input, and not a wrong claim.
        raise
    except ShapeError as error:
        return unfit(f"The claim does not fit together. {str(error).splitlines()[0]}")
    question, notes = _with_layout(question)
    symbols = question.formula.symbols
    ties = {  # What each size of f became when the claim was read with it.
        before: after
        for symbol in general.formula.declared
        for before, after in zip(symbol.shape, symbols[symbol.name].shape, strict=False)
    }
    if narrowed := [name for name in ties if list(ties.values()).count(ties[name]) > 1]:
        # The claim's products made sizes equal that f leaves free.
        _, report = unfit(f"The claim's products fit only if {' = '.join(map(str, narrowed))}.")
        if report.repair is None:
            equal = dict.fromkeys(narrowed[:-1], narrowed[-1])
            condition = _condition(_answer_or_tie(question, seed), general.formula, equal)
            report = replace(report, message=report.message + condition)
        return replace(general, claim=question.claim), report
    assert isinstance(question.claim, Formula)
    report = _answer_or_tie(_with_drafts(question, [draft_of(question.claim.node)]), seed)
    return question, replace(report, notes=(*notes * bool(report), *report.notes))


def _read_together(
    general: Question, f: Text, claimed: Text, declarations: Declarations
) -> Question:
    """Both formulas with the same symbols. A name that only the claim has is refused."""
    direction = general.formula.symbols.get(general.vector or "")
    if direction and isinstance(claimed, str):
        declarations = {direction.name: direction.kind, **declarations}
    variable = general.formula.symbol(general.wrt or "")
    known = [] if variable in nodes.symbols_in(general.formula.node) else [variable]
    formula, claim = _parse_pair(f, claimed, declarations, lambda _: variable.shape, known)
    question = replace(general, formula=formula, claim=claim)
    if direction:
        question = _with_vector(question, direction.name, claimed)
        question = replace(
            question, claim=parse_together([claimed], {}, question.formula.declared)[0]
        )
    allowed = {*general.formula.symbols, *map(canonical_name, declarations)}
    unknown = {symbol.name for symbol in nodes.symbols_in(claim.node)} - allowed
    shapes = [symbol.shape for symbol in question.formula.declared]
    loose = nodes.size_names_in(claim.node) - nodes.size_names_in(formula.node)
    loose -= nodes.names_in(
        *shapes, *([formula.symbols[direction.name].shape] if direction else [])
    )
    for name in sorted(unknown | loose):
        _refuse_unknown(name, formula, "in the claim but not in f")
    return question


def _parse_pair(
    first: Text,
    second: Text,
    declarations: Declarations,
    shape_of: Callable[[Formula], Shape],
    known: Sequence[Symbol] = (),
) -> list[Formula]:
    """Both formulas with the same symbols. A bare I in the second takes a size from `shape_of`."""
    try:
        return parse_together([first, second], declarations, known)
    except UnknownSizeError:
        (formula,) = parse_together([first], declarations, known)
        scalars = [symbol for symbol in formula.declared if not symbol.shape]
        carriers = [Symbol("carrier", "vector", (size,)) for size in shape_of(formula)[:1]]
        (bare,) = parse_together([second], {}, [*scalars, *carriers])
        if not set(nodes.symbols_in(bare.node)) <= set(scalars):
            raise
        return [formula, Formula(bare.node, formula.declared)]


def _refuse_unknown(name: str, formula: Formula, where: str) -> NoReturn:
    """Refuse a name that only one side has, and suggest declarations if it may be a size."""
    symbol = formula.symbols.get(name)
    arrays = sorted((s for s in formula.declared if s.shape), key=lambda s: len(s.shape))
    if not arrays or (symbol and symbol.shape):
        raise InputError(f"{name} occurs {where}. The symbols are {formula.reading()}.")
    options = []
    for size in dict.fromkeys(size for array in arrays for size in array.shape):
        array = next(array for array in arrays if size in array.shape)
        tied = array._replace(
            shape=tuple(named_size(name) if s == size else s for s in array.shape)
        )
        options.append(f'{array.name}="{tied.declaration}"')
    raise InputError(
        f"{name} occurs {where}. If it is a size, say which with a declaration: "
        f"{' or '.join(options)}."
    )


def _derivative_shape(question: Question) -> tuple[Shape, Shape]:
    """The axes of the derivative's outputs, and those of its inputs."""
    if question.wrt is None:
        return question.formula.shape, ()
    inputs = question.formula.symbol(question.wrt).shape
    shapes: dict[Axis, Shape] = {"outputs": question.formula.shape, "inputs": inputs, None: ()}
    return shapes[question.kind.rows], shapes[question.kind.columns]


def _broadcast(side: Formula, shape: Shape, row: bool = False) -> Formula:
    """Read 0 as zeros of any shape, and 1 as a vector of ones."""
    value = side.node.value
    if not shape or not (value == 0 or (value == 1 and len(shape) == 1)):
        return side
    ones = Formula(nodes.ones(*shape), side.declared)
    ones = ones.T if row else ones
    return ones if value else 0 * ones


def _with_layout(question: Question) -> tuple[Question, list[str]]:
    """Accept the other usual ways to lay a derivative out, with a note on each."""
    assert isinstance(question.claim, Formula)
    outputs, inputs = _derivative_shape(question)
    claim = _broadcast(question.claim, outputs + inputs)
    stacked = tuple(size_product(*axes) for axes in (outputs, inputs) if axes)
    by_vec = len(outputs + inputs) > 2 and claim.shape == stacked
    notes = ["The claim is read by vec, which stacks the columns of each matrix."] * by_vec
    if claim.node.row and question.kind.rows != "outputs":
        notes.append("The claim is a row, as a Jacobian is. The gradient is its transpose.")
    return replace(question, claim=claim, by_vec=by_vec), notes


def _answer_or_tie(question: Question, seed: int) -> Report:
    """The report. If the shapes fit only when two sizes are equal, that case is checked too."""
    assert isinstance(question.claim, Formula)
    report = answer(question, seed)
    wanted = sum(_derivative_shape(question), ())
    if report.mistake != "shape" or len(wanted) != len(question.claim.shape):
        return report
    pairs = {
        tuple(sorted(pair, key=str)) for pair in zip(wanted, question.claim.shape, strict=True)
    }
    unequal = [pair for pair in pairs if pair[0] != pair[1]]
    if question.pinned or len(unequal) != 1 or not all(str(n).isidentifier() for n in unequal[0]):
        return report
    ties: dict[Any, Any] = {unequal[0][0]: unequal[0][1]}
    tied = answer(replace(question, ties=ties, written=None), seed)
    return replace(report, message=report.message + _condition(tied, question.formula, ties))


def _condition(tied: Report, formula: Formula, ties: Mapping[Size, Size]) -> str:
    """What `tied`, the report for sizes that were made equal, adds to a mismatch of shapes."""
    equal = ", ".join(f"{size} = {other}" for size, other in ties.items())
    if not tied:
        return f" And with {equal}: {tied.message}" * (tied.mistake not in (None, "other"))
    changed = [
        symbol._replace(shape=tuple(ties.get(size, size) for size in symbol.shape))
        for symbol in sorted(formula.declared, key=lambda symbol: -len(symbol.shape))
        if not set(ties).isdisjoint(symbol.shape)
    ]
    declared = ", ".join(f'{symbol.name}="{symbol.declaration}"' for symbol in changed)
    return f" It is right only if {equal}. If so, declare {declared}."


def _misfit(question: Question, message: str, seed: int) -> Report:
    """The report for a claim that has no value of the right shape, with a point to show it."""
    report = answer(replace(question, claim=_nothing), seed)
    if report.repair:
        return report
    return replace(report, verdict="wrong", mistake="shape", message=message)


def _derivative(question: Question) -> Formula | None:
    """The right derivative, to show beside a wrong claim. No verdict depends on it."""
    formula, wrt = question.formula, question.wrt or ""
    with suppress(FormulaError):
        return question.kind.derive(formula, wrt, question.vector or "")
    return None
