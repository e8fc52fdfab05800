"""Check a claim about a formula, at values that are drawn here."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import islice
from typing import Any

import numpy as np

from matcalc.checking.arguments import Point, read_arguments, with_leaves
from matcalc.checking.drafts import Draft, Evaluation, Written, draft_of, numpy_function
from matcalc.checking.examination import examine
from matcalc.checking.kinds import Kind
from matcalc.checking.layout import Misshapen
from matcalc.checking.libraries import SINGLE_EPS, precision
from matcalc.checking.points.branches import UNREACHED, Branches, switches_of
from matcalc.checking.points.drawing import drawn_points, plain_values, size_choices
from matcalc.checking.points.sampling import LAST_PLACE, Origin, Sample, nudges
from matcalc.checking.problem import Problem, layout_of
from matcalc.checking.reference.reference import Reference
from matcalc.checking.report import Report
from matcalc.checking.subjects.formula import FormulaSubject
from matcalc.checking.subjects.inspection import reach_of
from matcalc.checking.subjects.program import compiled
from matcalc.checking.subjects.python_code import Function, output_leaves
from matcalc.checking.subjects.scope import checking_scope, preserving_buffers
from matcalc.checking.subjects.subject import Stated
from matcalc.symbolic import literal
from matcalc.symbolic.compiling.binding import infer_sizes
from matcalc.symbolic.expression import nodes
from matcalc.symbolic.expression.nodes import Node
from matcalc.symbolic.expression.sizes import Size, size_value
from matcalc.symbolic.expression.spans import open_limits
from matcalc.symbolic.formula import Formula

_POINTS = 4  # For each choice of sizes.
_SIZE_CHOICES = 2
_MORE_ROOM = (0, 4, 16, 64, 256)  # Added to every size, until all indices are in range.
_SATURATING = ("exp", "expm1", "log_softmax", "logsumexp", "sigmoid", "softmax", "softplus", "tanh")
_LARGEST_EXPONENT = 30  # From 37 on, 1 + exp(-x) rounds to 1.
_SAME = 1e-9  # A relative gap between equal formulas, up to a condition number of 1e7.
_SINGULAR = 1e-7  # A relative change, from moves in the last place, that marks a singular point.


@dataclass(frozen=True)
class Question:
    """A formula, and a claim about it: a formula, or a function of the symbols by keyword.

    `formula` is declared with the symbols of both, and last with the `vector` of a product.
    `ties` gives some sizes the value of others.
    `modes` names the modes of autodiff to compare with; by default the cheaper one.
    `by_vec` says that the claim stacks the columns of each matrix, as a `kron` form does.
    `written` is a formula claim in the form in which a slip is looked for.
    `known_sizes` are those at which the claim is known to hold, so that they need no second try.
    """

    formula: Formula
    claim: Formula | Callable[..., Any]
    kind: Kind
    wrt: str | None = None
    vector: str | None = None
    pinned: Mapping[str, np.ndarray] = field(default_factory=dict)
    ties: Mapping[str, Size] = field(default_factory=dict)
    modes: tuple[str, ...] | None = None
    by_vec: bool = False
    written: Written | None = None
    known_sizes: Mapping[str, int] | None = None

    @property
    def roots(self) -> list[Node]:
        return [side.node for side in (self.formula, self.claim) if isinstance(side, Formula)]

    @cached_property
    def exponents(self) -> list[Draft]:
        """The operands of the functions that saturate or overflow."""
        found = (node for root in self.roots for node in nodes.walk(root))
        return [draft_of(node.args[0]) for node in found if node.op in _SATURATING]

    @property
    def size_names(self) -> list[str]:
        ordered = [
            sorted(nodes.names_in((size,)))
            for s in self.formula.declared
            for size in sum(s.shapes, ())
        ]
        ordered += [sorted(nodes.size_names_in(root)) for root in self.roots]
        return list(dict.fromkeys(name for names in ordered for name in names))


def answer(question: Question, seed: int) -> Report:
    """Try two choices of sizes, passing over those at which the formula is singular."""
    rng = np.random.default_rng(seed)
    reach = reach_of(None if isinstance(question.claim, Formula) else question.claim)
    reports: list[Report] = []
    with preserving_buffers(question.claim), checking_scope(reach) as rounds:
        eps = max(precision(reach.arrays), SINGLE_EPS * rounds)
        for problem, samples in _instances(question, eps, rng):
            problem = _after_first_call(problem, samples[0].point)
            branches = _branches(question, problem, rng)
            reports.append(report := examine(problem, samples, len(samples), rng, branches))
            if report.verdict == "wrong":
                break
            if sum(map(bool, reports)) + bool(question.known_sizes) == _SIZE_CHOICES:
                break
    if reports and (report := reports[-1]).verdict == "wrong":
        if report.repair and _fails_elsewhere(report.repair, question, problem, seed):
            return answer(replace(question, written=None), seed)
        return _with_sizes(report, question, problem)
    # A claim that raises at one choice of sizes is not vindicated by another.
    if raised := [report for report in reports if not report and report.point]:
        return raised[0]
    if right := [report for report in reports if report]:
        notes = tuple(dict.fromkeys(note for report in right for note in report.notes))
        points = sum(report.points_tried for report in right)
        return replace(right[0], points_tried=points, notes=notes)
    reason = (
        "No values were found at which the formulas are finite. If a matrix must be symmetric or "
        "positive definite, declare that. Or give values with pin=."
    )
    return reports[0] if reports else Report("undecided", reason)


def _fails_elsewhere(repair: Formula, question: Question, problem: Problem, seed: int) -> bool:
    """Whether a repair fits only the sizes or the points at which it was found.

    For example, 32 passes for 2^n at n = 5, and an edit may move a threshold past every point.
    """
    moves_threshold = not set(switches_of(repair.node)) <= set(switches_of(*question.roots))
    rng = np.random.default_rng(seed)
    other = next((sizes for _, sizes in _sizes(question, rng) if sizes != problem.sizes), None)
    if not moves_threshold and (other is None or _matches_engine(repair, question, other, rng)):
        return False
    known = problem.sizes if other else None
    by_vec = question.by_vec and len(repair.shape) <= 2
    mended = replace(question, claim=repair, written=None, by_vec=by_vec, known_sizes=known)
    report = answer(mended, seed)
    if moves_threshold and any(note.startswith(UNREACHED) for note in report.notes):
        return True
    # A wrong shape does not count: the search for slips accepts layouts that this check does not.
    return report.verdict == "wrong" and report.mistake != "shape"


def _matches_engine(
    repair: Formula, question: Question, sizes: Mapping[str, int], rng: np.random.Generator
) -> bool:
    """Whether a repair equals the engine's derivative at these sizes. This compiles nothing."""
    formula = question.formula
    values = dict(zip(formula.symbols, plain_values(formula.declared, sizes, rng), strict=True))
    values |= question.pinned
    with suppress(Exception), np.errstate(all="ignore"):  # A full check then decides.
        derived = question.kind.derive(formula, question.wrt or "", question.vector or "")
        found, wanted = (
            numpy_function(side)(**{name: values[name] for name in side.symbols})
            for side in (repair, derived)
        )
        gap = np.abs(found - wanted).max()
        return np.shape(found) == np.shape(wanted) and gap < _SAME * np.abs(wanted).max()
    return False


def _with_sizes(report: Report, question: Question, problem: Problem) -> Report:
    """Add to the point any size that its arrays do not show."""
    sizes = problem.sizes or {}
    carried = nodes.names_in(*(symbol.shape for symbol in question.formula.declared))
    loose = {name: value for name, value in sizes.items() if name not in carried}
    details = (("sizes", ", ".join(f"{name} = {value}" for name, value in sizes.items())),)
    return replace(report, point={**report.point, **loose}, details=details if sizes else ())


def _sizes(question: Question, rng: np.random.Generator) -> Iterator[tuple[dict, dict]]:
    """Each choice of the sizes that are neither pinned nor tied, and all sizes that follow."""
    shapes = {name: value.shape for name, value in question.pinned.items() if not callable(value)}
    fixed = infer_sizes(question.formula.symbols, shapes, {})
    limits = [limit for root in question.roots for limit in open_limits(root)]
    for choice in size_choices(
        [name for name in question.size_names if name not in {*fixed, *question.ties}], rng
    ):
        # A slice such as x(12) needs more room. Where none helps, the choice is passed over.
        for extra in _MORE_ROOM:
            sizes = {name: length + extra for name, length in choice.items()} | fixed
            sizes |= {name: size_value(size, sizes) for name, size in question.ties.items()}
            if all(size_value(low, sizes) <= size_value(high, sizes) for low, high, _ in limits):
                yield choice, sizes
                break


def _instances(
    question: Question, eps: float, rng: np.random.Generator
) -> Iterator[tuple[Problem, list[Sample]]]:
    """A problem and its points for each choice of sizes at which the formula is not singular."""
    singular = []
    found_regular = False
    for number, (choice, sizes) in enumerate(_sizes(question, rng)):
        if found_regular and number >= _SIZE_CHOICES and len(set(choice.values())) == 1:
            continue
        if sizes == question.known_sizes:
            found_regular = True
            continue
        problem = _problem(question, sizes, eps, rng)
        samples = _samples(question, problem, partial(_is_unsaturated, question, problem), rng)
        regular = [sample for sample in samples if _is_regular(problem, sample.point, rng)]
        if 2 * len(regular) > len(samples):
            found_regular = True
            yield problem, regular
        elif samples := samples or _samples(question, problem, lambda _: True, rng):
            singular.append((problem, samples))
    # A formula that cancels to zero is all rounding, and looks singular everywhere.
    yield from [] if found_regular else singular[:_SIZE_CHOICES]


def _is_unsaturated(question: Question, problem: Problem, point: Point) -> bool:
    """Whether no exponential saturates, since a true claim can then come out as 0/0."""
    values = dict(zip(question.formula.symbols, point, strict=False))
    evaluation = Evaluation(values, problem.sizes or {})
    found = (evaluation(operand) for operand in question.exponents)
    return not any(
        value is not None and (np.abs(value) > _LARGEST_EXPONENT).any() for value in found
    )


def _branches(question: Question, problem: Problem, rng: np.random.Generator) -> Branches:
    def origin_of(point: Point) -> Origin | None:
        if not (np.isfinite(_sides(problem, point)).all() and _is_regular(problem, point, rng)):
            return None
        return "drawn" if _is_unsaturated(question, problem, point) else "far"

    switches, names = switches_of(*question.roots), list(question.formula.symbols)
    definite = [i for i, symbol in enumerate(question.formula.declared) if symbol.kind == "spd"]
    arguments, sizes = problem.arguments, problem.sizes or {}
    is_function = not isinstance(question.claim, Formula)
    return Branches(
        switches, arguments, names, sizes, definite, origin_of, against_function=is_function
    )


def _samples(
    question: Question, problem: Problem, accepts: Callable[[Point], bool], rng: np.random.Generator
) -> list[Sample]:
    arguments = problem.arguments
    pinned = {i: arguments.example[i] for i in arguments.pinned}

    def usable(drawn: Point) -> bool:
        point = with_leaves(drawn, pinned)
        return accepts(point) and bool(np.isfinite(_sides(problem, point)).all())

    points = drawn_points(question.formula.declared, problem.sizes or {}, usable, rng)
    samples = [Sample(with_leaves(point, pinned), "drawn") for point in islice(points, _POINTS)]
    # The thresholds of a function cannot be read, but they are likely where the formula has some.
    if samples and not isinstance(question.claim, Formula) and switches_of(question.formula.node):
        for scale in (10, 0.1):
            if usable(far := tuple(x if callable(x) else scale * x for x in samples[0].point)):
                samples.append(Sample(with_leaves(far, pinned), "far"))
    return samples


def _sides(problem: Problem, point: Point) -> np.ndarray:
    """The values that must be defined: the formula's, and for an equation those of both sides."""
    value = problem.subject.value(point)
    if not problem.kind.order:
        with suppress(Misshapen):
            return np.append(value, problem.layout.matrix(problem.claim(point).derivative))
    return value


def _is_regular(problem: Problem, point: Point, rng: np.random.Generator) -> bool:
    """Whether the value is stable under rounding, unlike that of inv(X'X) for a wide X."""
    points = nudges(problem.arguments, point, LAST_PLACE, rng)
    ahead, behind = (_sides(problem, p) for p in points)
    return bool(np.abs(ahead - behind).max() <= _SINGULAR * np.abs(ahead).max() < np.inf)


class _Claim:
    """The claim as a function of a point. Its first call finds which library's arrays it takes."""

    def __init__(self, function: Function) -> None:
        self._function, self._call = function, function.first_call

    def __call__(self, point: Point) -> Stated:
        result = self._call(point)
        self._call = self._function
        return Stated(result)


def _after_first_call(problem: Problem, point: Point) -> Problem:
    """Let the claim's exceptions through once, and take account of its precision."""
    result = problem.claim(point).derivative
    with suppress(Misshapen):
        problem.layout.matrix(result)
    return replace(problem, eps=max(problem.eps, precision(output_leaves(result))))


def _problem(
    question: Question, sizes: dict[str, int], eps: float, rng: np.random.Generator
) -> Problem:
    formula, kind, given = question.formula, question.kind, question.claim
    values = dict(zip(formula.symbols, plain_values(formula.declared, sizes, rng), strict=True))
    values |= question.pinned
    names = [name for name in values if name != question.vector]
    arguments = read_arguments([values[name] for name in names], names, question.wrt or ())
    subject = FormulaSubject(formula.node, arguments, sizes)
    if question.vector:
        arguments = arguments.with_vector(question.vector, values[question.vector])
    arguments = replace(
        arguments,
        pinned=frozenset(map(arguments.names.index, question.pinned)),
        symmetric=frozenset(i for i, symbol in enumerate(formula.declared) if symbol.self_adjoint),
    )
    # The claim does not take the vector that an entrywise derivative is multiplied by.
    taken = arguments.names[: len(names) + kind.takes_vector]
    shape = layout_of(kind, subject).blocks[0].shape
    if isinstance(given, Formula):
        functions = {name: value for name, value in values.items() if callable(value)}

        def as_written(*point: Any) -> Any:
            symbols = dict(zip(formula.symbols, point, strict=False))
            return literal.evaluate(given.node, symbols | functions, sizes)

        program = compiled(as_written, subject.arguments)

    def claim(*values: Any) -> Any:
        if not isinstance(given, Formula):
            return given(**dict(zip(taken, values, strict=False)))
        value = np.asarray(program(*(None if callable(x) else x for x in values)))
        return value.reshape(shape, order="F") if question.by_vec else value

    def present(values: tuple) -> dict[str, Any]:
        return {"point": dict(zip(taken, values, strict=False))}

    reference = Reference(subject, kind, question.modes)
    return Problem(
        reference,
        arguments,
        _Claim(Function(claim, arguments)),
        eps,
        present,
        sizes,
        written=question.written,
    )
