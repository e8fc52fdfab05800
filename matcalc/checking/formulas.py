"""Check a claim about a formula, at values that are drawn here."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from matcalc.checking.arguments import Arguments, Point, read_arguments, with_leaves
from matcalc.checking.captures import captured_arrays, checking_scope
from matcalc.checking.differences import EPS
from matcalc.checking.drawing import drawn_points, plain_values, size_choices
from matcalc.checking.function import Function, Objective, precision
from matcalc.checking.layout import Misshapen
from matcalc.checking.problem import Problem, Term, cheaper_mode, layout_for
from matcalc.checking.reference import Reference
from matcalc.checking.report import Report
from matcalc.checking.sampling import Sample, nudges
from matcalc.checking.terms import formula_terms
from matcalc.checking.verdict import decide
from matcalc.symbolic import literal
from matcalc.symbolic.compiling.binding import infer_sizes
from matcalc.symbolic.expression import nodes
from matcalc.symbolic.expression.nodes import Node
from matcalc.symbolic.expression.operators import add, chain, sub
from matcalc.symbolic.expression.sizes import Size, size_value
from matcalc.symbolic.expression.text import brief
from matcalc.symbolic.formula import Formula
from matcalc.symbolic.functions import apply, is_piecewise

_POINTS = 4  # For each choice of sizes.
_SIZE_CHOICES = 2
_SATURATING = ("exp", "logsumexp", "sigmoid", "softmax", "softplus", "tanh")
_TAME = nodes.number(30)
_SINGULAR = 1e-7  # A relative change, from moves in the last place, that marks a singular point.


@dataclass(frozen=True)
class Question:
    """A formula, and a claim about it: a formula, or a function of the symbols by keyword.

    `formula` is declared with the symbols of both. `ties` gives some sizes the value of others.
    `by_vec` says that the claim stacks the columns of each matrix, as a `kron` form does.
    """

    formula: Formula
    claim: Formula | Callable[..., Any]
    kind: str
    wrt: str | None = None
    direction: str | None = None
    pinned: Mapping[str, np.ndarray] = field(default_factory=dict)
    ties: Mapping[str, Size] = field(default_factory=dict)
    modes: tuple[str, ...] = ()
    by_vec: bool = False

    @property
    def roots(self) -> list[Node]:
        return [side.node for side in (self.formula, self.claim) if isinstance(side, Formula)]

    @property
    def has_branches(self) -> bool:
        """Whether agreement in one region may say nothing of another."""
        return any(is_piecewise(node) for root in self.roots for node in nodes.walk(root))

    @property
    def size_names(self) -> list[str]:
        ordered = [
            sorted(nodes.names_in((size,))) for s in self.formula.declared for size in s.shape
        ]
        ordered += [sorted(nodes.size_names_in(root)) for root in self.roots]
        return list(dict.fromkeys(name for names in ordered for name in names))


def answer(question: Question, seed: int) -> Report:
    """Try two choices of sizes, passing over those at which the formula is singular."""
    rng = np.random.default_rng(seed)
    captured = [] if isinstance(question.claim, Formula) else captured_arrays(question.claim)
    reports: list[Report] = []
    with checking_scope(captured):
        for problem, samples in _instances(question, precision(captured), rng):
            reports.append(report := decide(problem, samples, rng))
            if report.verdict == "wrong":
                return _with_sizes(report, question, problem)
            if sum(map(bool, reports)) == _SIZE_CHOICES:
                break
    if right := [report for report in reports if report]:
        return replace(right[0], points_tried=sum(report.points_tried for report in right))
    reason = "No values were found at which the formulas are finite. Give some with pin=."
    return reports[0] if reports else Report("undecided", reason)


def _with_sizes(report: Report, question: Question, problem: Problem) -> Report:
    """Add to the point any size that its arrays do not show."""
    sizes = problem.sizes or {}
    carried = nodes.names_in(*(symbol.shape for symbol in question.formula.declared))
    loose = {name: value for name, value in sizes.items() if name not in carried}
    details = (("sizes", ", ".join(f"{name} = {value}" for name, value in sizes.items())),)
    return replace(report, point={**report.point, **loose}, details=details if sizes else ())


def _instances(
    question: Question, eps: float, rng: np.random.Generator
) -> Iterator[tuple[Problem, list[Sample]]]:
    symbols = question.formula.symbols
    fixed = infer_sizes(symbols, {name: v.shape for name, v in question.pinned.items()}, {})
    free = [name for name in question.size_names if name not in {*fixed, *question.ties}]
    singular, found_regular = [], False
    for number, choice in enumerate(size_choices(free, rng)):
        if found_regular and number >= _SIZE_CHOICES and len(set(choice.values())) == 1:
            continue
        sizes = {**choice, **fixed}
        sizes |= {name: size_value(size, sizes) for name, size in question.ties.items()}
        problem = _problem(question, sizes, eps, rng)
        samples = _samples(question, problem, _tameness(question, problem), rng)
        regular = [sample for sample in samples if _is_regular(problem, sample.point, rng)]
        if 2 * len(regular) > len(samples):
            found_regular = True
            yield problem, regular
        elif samples := samples or _samples(question, problem, lambda _: True, rng):
            singular.append((problem, samples))
    # A formula that cancels to zero is all rounding, and looks singular everywhere.
    yield from [] if found_regular else singular[:_SIZE_CHOICES]


def _tameness(question: Question, problem: Problem) -> Callable[[Point], bool]:
    """A test that no exponential saturates, since a true claim can then come out as 0/0."""
    found = (node for root in question.roots for node in nodes.walk(root))
    operands = dict.fromkeys(node.args[0] for node in found if node.op in _SATURATING)
    if not operands:
        return lambda _: True
    excess = [apply("sum", apply("relu", sub(apply("abs", x), _TAME))) for x in operands]
    names = list(question.formula.symbols)
    program = problem.objective.compile(_evaluator(chain(add, *excess), names, problem.sizes or {}))
    return lambda point: not np.asarray(program(*point)) > 0


def _samples(
    question: Question, problem: Problem, tame: Callable[[Point], bool], rng: np.random.Generator
) -> list[Sample]:
    arguments = problem.arguments
    pinned = {i: arguments.example[i] for i in arguments.pinned}

    def usable(drawn: Point) -> bool:
        point = with_leaves(drawn, pinned)
        return tame(point) and bool(np.isfinite(_sides(problem, point)).all())

    points = drawn_points(question.formula.declared, problem.sizes or {}, usable, rng)
    samples = [Sample(with_leaves(point, pinned), "drawn") for point in islice(points, _POINTS)]
    if samples and question.has_branches:
        for scale in (10, 0.1):
            if usable(far := tuple(scale * value for value in samples[0].point)):
                samples.append(Sample(with_leaves(far, pinned), "far"))
    if samples and isinstance(problem.claim, Function):
        problem.claim.first_call(samples[0].point)
    return samples


def _sides(problem: Problem, point: Point) -> np.ndarray:
    """The values that must be defined: the formula's, and for an equation those of both sides."""
    value = problem.objective.value(point)
    if problem.kind == "equation":
        with suppress(Misshapen):
            return np.append(value, problem.layout.matrix(problem.claim(point)))
    return value


def _is_regular(problem: Problem, point: Point, rng: np.random.Generator) -> bool:
    """Whether the value is more than rounding, as it is not for inv(X'X) with X wide."""
    ahead, behind = (_sides(problem, p) for p in nudges(problem.arguments, point, 8 * EPS, rng))
    return bool(np.abs(ahead - behind).max() <= _SINGULAR * np.abs(ahead).max() < np.inf)


def _evaluator(root: Node, names: list[str], sizes: Mapping[str, int]) -> Callable[..., Any]:
    """The expression exactly as written, so that no check rests on the simplifier."""
    return lambda *values: literal.evaluate(root, dict(zip(names, values, strict=True)), sizes)


def _problem(
    question: Question, sizes: dict[str, int], eps: float, rng: np.random.Generator
) -> Problem:
    formula, kind = question.formula, question.kind
    names = list(formula.symbols)
    values = dict(zip(names, plain_values(formula.declared, sizes, rng), strict=True))
    values |= question.pinned
    direction = names.index(question.direction) if question.direction else None
    arguments = read_arguments(list(values.values()), names, question.wrt or (), direction)
    arguments = replace(
        arguments,
        pinned=frozenset(map(names.index, question.pinned)),
        symmetric=frozenset(i for i, symbol in enumerate(formula.declared) if symbol.symmetric),
    )

    def reference_for(root: Node) -> Reference:
        objective = Objective(_evaluator(root, names, sizes), arguments, pure=True)
        modes = question.modes or (cheaper_mode(objective, arguments),)
        return Reference(objective, kind, () if kind == "equation" else modes)

    def terms() -> Iterator[Term]:
        for term, rest in formula_terms(formula.node, question.wrt) if question.wrt else ():
            without = partial(_matrix, reference_for(rest), arguments)
            yield Term(f"the term {brief(term)}", without)

    reference = reference_for(formula.node)
    layout = layout_for(kind, reference.objective, arguments)
    given, shape = question.claim, layout.blocks[0].shape
    if isinstance(given, Formula):
        program = reference.objective.compile(_evaluator(given.node, names, sizes))

    def claim(*values: Any) -> Any:
        if not isinstance(given, Formula):
            return given(**dict(zip(names, values, strict=True)))
        value = np.asarray(program(*values), float)
        return value.reshape(shape, order="F") if question.by_vec else value

    return Problem(arguments, reference, layout, Function(claim, arguments), eps, terms, sizes)


def _matrix(reference: Reference, arguments: Arguments, point: Point) -> np.ndarray:
    return reference.autodiff(arguments, point)[0]
