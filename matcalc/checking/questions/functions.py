"""Check a derivative that is given as a Python function, at an example and around it."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from typing import Any

import jax
import numpy as np

from matcalc.checking.arguments import Arguments, Point, is_definite, is_symmetric, with_leaves
from matcalc.checking.examination import examine
from matcalc.checking.layout import Misshapen
from matcalc.checking.points.branches import Branches, switches_of
from matcalc.checking.points.constraints import infer_constraints, with_symmetric
from matcalc.checking.points.sampling import (
    Origin,
    Sample,
    has_no_negative_weight,
    planned_moves,
    samples_around,
)
from matcalc.checking.problem import Problem
from matcalc.checking.questions.jax_formulas import with_right_formula
from matcalc.checking.questions.options import Options
from matcalc.checking.questions.preparation import Preparation
from matcalc.checking.questions.signatures import Call, Claimed, read_call
from matcalc.checking.report import Report
from matcalc.checking.subjects.calls import Calls, OutOfCalls
from matcalc.checking.subjects.inspection import reach_of
from matcalc.checking.subjects.python_code import varies
from matcalc.checking.subjects.scope import checking_scope, preserving_buffers
from matcalc.checking.trees import unflatten
from matcalc.checking.verdict.decision import F_IS_RANDOM, RANDOM_ADVICE
from matcalc.errors import InputError
from matcalc.symbolic.compiling.binding import infer_sizes

_REPEATS = 2  # Calls that look for randomness before anything else is done.
_LAST_CALLS = 2  # At the example: one before the claim's last call, and one after it.


def check_functions(
    f: Callable,
    claimed: Claimed,
    args: Sequence[Any],
    keywords: Mapping[str, Any],
    options: Options,
) -> Report:
    if not args:
        raise InputError("check needs example arguments, as in check(f, claimed, x).")
    if options.wrt == ():
        raise InputError("wrt=() names no argument. Give a position or a name, or leave it out.")
    call = read_call(f, claimed, args, keywords, options)
    buffers = preserving_buffers(call.values, claimed, f)
    with buffers, Calls(options.budget - _LAST_CALLS, options.progress) as calls:
        preparation = Preparation(call, options, calls)
        try:
            report, problem = _at_best_precision(call, preparation, calls)
            # Converting f to a formula makes calls that a budget cannot count.
            if report.verdict == "wrong" and math.isinf(options.budget):
                report = with_right_formula(report, problem, call)
        except OutOfCalls:
            message = f"The budget of {options.budget} calls ran out before anything was certain."
            report = Report("undecided", message)
        finally:
            calls.budget = calls.count + 1
            preparation.return_to_example()
    return replace(report, calls=calls.count, pinned=(*report.pinned, *call.held_defaults))


def _at_best_precision(
    call: Call, preparation: Preparation, calls: Calls
) -> tuple[Report, Problem]:
    """Run the check in float64, or at the caller's precision if the functions fail in that."""
    options = preparation.options
    reach = reach_of(call.f, call.claim)
    with checking_scope(reach) as rounds_constants:
        try:
            problems, skipped = preparation.problems(
                narrow=False, rounds_constants=rounds_constants and reach.may_use_jax
            )
        except InputError:
            raise
        except Exception:
            pass
        else:
            return _run(problems, skipped, call, calls, options)
    # Code such as a scan over a float32 carry fails in float64. A real fault is raised again.
    with checking_scope(reach, x64=jax.enable_x64.value):
        report, problem = _run(*preparation.problems(narrow=True), call, calls, options)
    note = "The functions fail in float64, so they were checked at their own precision."
    return replace(report, notes=(note, *report.notes)), problem


def _run(
    problems: list[Problem], skipped: list[str], call: Call, calls: Calls, options: Options
) -> tuple[Report, Problem]:
    """The first report that is not right, with its problem; or else one for all the problems."""
    first = replace(problems[0], further_kinds=tuple(other.kind for other in problems[1:]))
    rng = np.random.default_rng(options.seed)
    reports = []
    try:
        if reason := _obstacle(first):
            return Report("undecided", reason), first
        inferred = infer_constraints(first.subject, first.subject.arguments, rng)
        for problem in (first, *problems[1:]):
            reports.append(report := _under_constraints(problem, inferred, options, rng))
            if not report:
                return report, problem
    finally:
        if call.claim_has_state:  # Leave whatever it stores at the example.
            calls.budget = calls.count + 1
            with suppress(Exception):
                first.claimed(first.arguments.example)
    unchecked = _unchecked(first) if call.claim is None else ()
    notes = dict.fromkeys(chain(*(report.notes for report in reports), skipped, unchecked))
    return replace(reports[0], notes=tuple(notes)), first


def _unchecked(problem: Problem) -> Iterator[str]:
    """Notes on the derivatives that a claim of None did not cover."""
    arguments, arrays = problem.arguments, problem.subject.reach.arrays
    if others := arguments.named(set(arguments.continuous) - set(arguments.variable)):
        yield f"The derivatives by {', '.join(others)} were not checked."
    trainable = {id(array) for array in arrays if getattr(array, "requires_grad", False)}
    if count := len(trainable - {id(leaf.given) for leaf in arguments.leaves}):
        yield (
            f"The derivatives by {count} tensors that f closes over were not checked. Pass them "
            "as arguments, or pass their module as f."
        )


def _obstacle(problem: Problem) -> str | None:
    """Why nothing can be compared at all."""
    subject, example = problem.subject, problem.arguments.example
    if subject.is_random(_REPEATS):
        return F_IS_RANDOM
    if not subject.is_finite(example):
        return "f is not finite at the example, so there is nothing to compare. Choose another."
    with suppress(Misshapen):  # The comparison reports it.
        first = problem.claimed(example)
        if isinstance(first.error, InputError):
            raise first.error
        if varies(first.matrix, lambda: problem.claimed(example).matrix, problem.eps, _REPEATS):
            return f"The claim is random: repeated calls give different values. {RANDOM_ADVICE}"
    return None


def _under_constraints(
    problem: Problem, inferred: Arguments, options: Options, rng: np.random.Generator
) -> Report:
    """Check under the inferred constraints, and again without a guessed symmetry if that fails."""
    declared = problem.arguments
    arguments = replace(declared, pinned=inferred.pinned, triangular=inferred.triangular)
    report = _around_example(problem, with_symmetric(arguments, inferred.symmetric), options, rng)
    guessed = (inferred.symmetric - declared.symmetric) & set(arguments.variable)
    is_asymmetric = report.claimed is not None and not is_symmetric(report.claimed)
    if report.verdict == "wrong" and guessed and is_asymmetric:
        # Code that reads one triangle has a triangular gradient, which the claim may be.
        general = with_symmetric(arguments, inferred.symmetric - guessed)
        return _around_example(problem, general, options, rng) or report
    return report


def _around_example(
    problem: Problem, arguments: Arguments, options: Options, rng: np.random.Generator
) -> Report:
    if problem.kind.vector == "inputs" and arguments.symmetric != problem.arguments.symmetric:
        # The example's tangent dates from before this symmetry was inferred.
        tangent = arguments.symmetrised(arguments.flat(arguments.example, arguments.vector))
        arrays = dict(zip(arguments.vector, unflatten(tangent, arguments.parts), strict=True))
        arguments = replace(arguments, example=with_leaves(arguments.example, arrays))
    moves = planned_moves(arguments, problem.stays_close)
    others = samples_around(arguments, problem.kind, moves, problem.subject.is_finite, rng)
    samples = chain([Sample(arguments.example, "example")], others)
    problem = replace(problem, arguments=arguments)
    return examine(problem, samples, 1 + len(moves), rng, _branches(problem, options))


def _branches(problem: Problem, options: Options) -> Branches | None:
    """The search for the branches of whichever side is a formula."""
    arguments = problem.arguments
    if options.formula is None or problem.stays_close:
        return None
    formula, names, _ = options.formula
    if not (switches := switches_of(formula.node)) or len(arguments.leaves) > len(arguments.names):
        return None
    pairs = zip(names, arguments.example, strict=False)
    shapes = {name: np.shape(value) for name, value in pairs if name in formula.symbols}

    def origin_of(point: Point) -> Origin | None:
        is_usable = has_no_negative_weight(arguments, point) and problem.subject.is_finite(point)
        return "far" if is_usable else None

    definite = [i for i in arguments.symmetric if is_definite(arguments.example[i])]
    sizes = infer_sizes(formula.symbols, shapes, {})
    return Branches(switches, arguments, names, sizes, definite, origin_of, against_function=True)
