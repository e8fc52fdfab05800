"""Run a check and build its report: the verdict, the diagnosis, and notes on what was skipped."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import tee
from typing import Any

import numpy as np

from matcalc.checking.arguments import Point
from matcalc.checking.diagnosis.evidence import Evidence
from matcalc.checking.diagnosis.labels import diagnose
from matcalc.checking.diagnosis.locating import MOST_MEASURED
from matcalc.checking.diagnosis.slips import single_slip
from matcalc.checking.diagnosis.wording import rough_text
from matcalc.checking.layout import Misshapen
from matcalc.checking.points.branches import Branches
from matcalc.checking.points.sampling import Sample
from matcalc.checking.problem import Problem
from matcalc.checking.reference.measurement import autodiff_text
from matcalc.checking.report import Report
from matcalc.checking.subjects.calls import OutOfCalls
from matcalc.checking.verdict.comparison import Comparison, Trial
from matcalc.checking.verdict.decision import Survey, reason_not_compared, reason_to_abstain, survey

_COARSE = 1e-4  # A "right" message says so if a relative error this large could have passed.


def examine(
    problem: Problem,
    samples: Iterable[Sample],
    planned: int,
    rng: np.random.Generator,
    branches: Branches | None = None,
) -> Report:
    """Compare the claim with the reference at each sample, and report the result.

    `planned` is the number of samples intended, so that a shortfall can be noted. `branches` adds
    samples on the other sides of a formula's kinks.
    """
    comparison = Comparison(problem, rng)
    samples, again = tee(branches.extended(samples) if branches else samples)
    try:
        found = survey(comparison, samples)
    except Misshapen as misshapen:
        return _with_repair(comparison, again, _shape_report(comparison, misshapen))
    if found.wrong_value:
        sample, stated, true = found.wrong_value
        message = (
            f"The claim comes with a wrong value of f: {stated:.9g}, where f gives {true:.9g}. "
            "A custom rule's forward pass must return what the function does."
        )
        report = Report("wrong", message, "value", **_point_fields(problem, sample.point))
    elif found.witness:
        report = _diagnosed(Evidence(comparison, found.trials, found.witness))
        if report and (reason := reason_not_compared(comparison, found)):
            report = _undecided(problem, found, reason, notes=(report.message,))
    elif reason := reason_to_abstain(comparison, found):
        report = _undecided(problem, found, reason)
    else:
        report = Report("right", _agreement(problem, found.trials))
    if report.verdict != "wrong":
        unseen = _coverage_notes(problem, found, planned + found.sought)
        unreached = branches.unreached() if branches else ()
        report = replace(report, notes=(*report.notes, *unseen, *unreached))
    return _with_summary(problem, found.trials, report)


def _point_fields(problem: Problem, point: Point) -> dict[str, Any]:
    return problem.present(problem.arguments.rebuild(point, "numpy"))


def _undecided(problem: Problem, found: Survey, reason: str, notes: tuple[str, ...] = ()) -> Report:
    point = _point_fields(problem, found.doubtful.point) if found.doubtful else {}
    return Report("undecided", reason, notes=notes, **point)


def _resolution(trials: list[Trial]) -> float:
    """The smallest error in one entry that any trial would have shown, or 0 if none is known."""
    return min((t.resolution for t in trials if t.confirms and t.signal_to_noise > 1), default=0.0)


def _agreement(problem: Problem, trials: list[Trial]) -> str:
    kind = problem.kind
    nouns = " and the ".join(each.noun for each in (kind, *problem.further_kinds))
    subject = f"The claim is the {nouns}" if kind.order else "The two sides agree"
    if (resolution := _resolution(trials)) <= _COARSE:
        return f"{subject} at every point tried."
    return (
        f"{subject} at every point tried, to within {rough_text(resolution)}. Noise, from rounding "
        "or a solver's tolerance, allows no more."
    )


def _coverage_notes(problem: Problem, found: Survey, planned: int) -> Iterator[str]:
    """Notes on what was skipped, or only sampled."""
    compared = {trial.sample for trial in found.trials if trial.known.any()}
    kinked = len({trial.sample for trial in found.trials} - compared)
    if found.out_of_calls:
        yield f"The budget of calls ran out after {len(compared)} of {planned} points."
    elif lost := planned - len(compared) - kinked - found.excused - len(found.raised):
        yield f"{lost} of {planned} points were skipped, since no move that way left f finite."
    if kinked:
        yield f"{kinked} of {planned} points were skipped, since f has no derivative there."
    if found.excused:
        yield f"{found.excused} of {planned} points were skipped: the claim fails there, far out."
    sought = [trial for trial in found.trials if trial.sample.branch]
    confirmed = {trial.sample.branch for trial in sought if trial.confirms}
    for branch in sorted({trial.sample.branch for trial in sought} - confirmed):
        yield f"Where {branch}, rounding left too little to compare."
    if problem.stays_close and planned > 1:
        yield (
            "Only points close to the example were tried, since a while loop with no limit on its "
            "steps might not end elsewhere."
        )
    resolution = _resolution(found.trials)
    if any(not trial.measured.is_entrywise for trial in found.trials) and resolution:
        yield (
            "The entries were sampled together, along random directions. An error in one of them "
            f"would show from about {rough_text(resolution)} of the largest."
        )
    arguments = problem.arguments
    if problem.kind.takes_vector and not arguments.pinned.issuperset(arguments.vector):
        yield f"The product was sampled with a random {problem.kind.vector_noun} at each point."


def _with_summary(problem: Problem, trials: list[Trial], report: Report) -> Report:
    """Add to a report how the check was done: the reference, the points, and what was fixed."""
    arguments = problem.arguments
    measurements = [trial.measured for trial in trials]
    modes = dict.fromkeys(measured.mode for measured in measurements if measured.mode)
    methods = dict.fromkeys(autodiff_text(*modes) if m.mode else m.method for m in measurements)
    points = [sample.point for sample in {trial.sample for trial in trials if trial.known.any()}]
    # A leaf can also stay where it is because f was not finite once it had moved.
    unmoved = {
        i
        for i in arguments.movable
        if len(points) > 1 and problem.has_example
        if all(np.array_equal(point[i], arguments.example[i]) for point in points)
    }
    return replace(
        report,
        reference=report.reference or " and ".join(methods),
        points_tried=len(points) or 1,
        pinned=(*arguments.named(arguments.pinned | unmoved), *arguments.held_attributes),
        symmetric=arguments.named(arguments.symmetric),
    )


def _diagnosed(evidence: Evidence) -> Report:
    found = diagnose(evidence)
    if found.verdict == "right":
        return Report("right", found.message)
    problem, witness = evidence.problem, evidence.witness
    measured, point = witness.measured, witness.sample.point
    mask = evidence.mask
    notes = []
    if problem.has_example and witness.sample.origin != "example" and found.mistake:
        notes.append("The example hides this mistake. report.point holds values that show it.")
    expected = measured.scatter(measured.value, witness.claim.shape, np.nan)
    if found.correction and not measured.is_entrywise:
        expected = found.correction(witness)
        mask = expected != witness.claim
        notes.append(
            "The expected entries are those of the mended claim, which was sampled along random "
            "directions."
        )
    elif np.isnan(expected).any() and evidence.located and not evidence.located.is_complete:
        notes.append(f"Only a sample of {measured.value.size} entries was measured one by one.")
    block = next((block for block in evidence.faulty if block.of(mask).any()), evidence.block)
    return Report(
        found.verdict,
        found.message,
        found.mistake,
        reference=measured.method,
        leaf=block.name or None,
        claimed=problem.shown(block, witness.claim, point),
        expected=problem.shown(block, expected, point),
        mask=block.of(mask).copy() if mask.any() else None,
        factor=found.factor,
        repair=found.repair,
        condition=found.condition,
        notes=tuple(notes),
        **_point_fields(problem, point),
    )


def _shape_report(comparison: Comparison, misshapen: Misshapen) -> Report:
    problem = comparison.problem
    block, found, point = misshapen.block, misshapen.found, misshapen.point
    subject = f"The claim for {block.name}" if len(problem.layout.blocks) > 1 else "The claim"
    message = f"{subject} {misshapen}. {_shape_hint(problem, block.shape, found)}".rstrip()
    arguments, shape = problem.arguments, problem.layout.shape
    expected, method = np.full(shape, np.nan), ""
    entries = np.arange(arguments.size)
    groups = list(entries[:, None]) if shape[1] <= MOST_MEASURED and entries.size else [entries]
    with suppress(OutOfCalls):
        measured = problem.reference.measure(arguments, point, groups, comparison.rng)[0]
        expected, method = measured.scatter(measured.value, shape, np.nan), measured.method
    return Report(
        "wrong",
        message,
        "shape",
        reference=method,
        leaf=block.name or None,
        claimed=None if found is None else found.copy(),
        expected=problem.shown(block, expected, point),
        **_point_fields(problem, point),
    )


def _with_repair(comparison: Comparison, samples: Iterable[Sample], report: Report) -> Report:
    """Finish the report on a wrong shape. If one edit repairs a formula claim, name that slip."""
    problem = comparison.problem
    trials: list[Trial] = []
    with suppress(OutOfCalls):
        for sample in samples if problem.written else ():
            trials += comparison.trials(sample, np.zeros(problem.layout.shape))
    if slip := single_slip(problem, trials):
        report = replace(report, mistake=slip.mistake, message=slip.message, repair=slip.repair)
    return _with_summary(problem, trials, report)


def _shape_hint(problem: Problem, shape: tuple[int, ...], found: np.ndarray | None) -> str:
    if found is None:
        return ""
    if found.shape == shape[::-1]:
        return "It looks transposed."
    if not problem.kind.order:
        return ""
    if found.size == np.prod(shape):
        return "It has the right number of entries, so reshape it."
    if found.ndim > len(shape) and found.shape[found.ndim - len(shape) :] == shape:
        return "Sum over the leading axis, along which the variable is broadcast."
    return problem.kind.if_misshapen
