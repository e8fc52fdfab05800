"""From trials to a report: right, wrong with a diagnosis, or undecided with a reason."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from matcalc.checking.arguments import Point
from matcalc.checking.comparison import Comparison, Trial
from matcalc.checking.diagnosis import Evidence, diagnose
from matcalc.checking.differences import EPS
from matcalc.checking.layout import Misshapen
from matcalc.checking.locating import Locator
from matcalc.checking.problem import Problem
from matcalc.checking.reference import DIFFERENCES
from matcalc.checking.report import Report
from matcalc.checking.sampling import Sample, nudges


def decide(problem: Problem, samples: Iterable[Sample], rng: np.random.Generator) -> Report:
    """Compare at each sample. The first must be one at which the claim can be evaluated."""
    comparison, samples = Comparison(problem, rng), list(samples)
    try:
        trials = comparison.run(samples)
    except Misshapen as misshapen:
        return _misshapen(problem, misshapen, rng)
    failures = [trial for trial in trials if trial.is_wrong]
    if failures and np.isfinite(failures[0].claim).all():
        # The first mistake is the one to name, and no repair of it would mend a NaN elsewhere.
        trials, failures = (
            [trial for trial in group if np.isfinite(trial.claim).all()]
            for group in (trials, failures)
        )
    for witness in failures:
        if witness.measured.method != DIFFERENCES:
            return _wrong(Evidence(comparison, trials, witness))
        locator = Locator(comparison, witness)
        if locator.reproduces():
            if not witness.measured.is_entrywise and (located := locator.entrywise()).is_wrong:
                trials.append(witness := located)
            return _wrong(Evidence(comparison, trials, witness))
        trials = [trial for trial in trials if trial is not witness]
    if reason := _reason_to_abstain(problem, trials, rng):
        return _summary(problem, trials, Report("undecided", reason))
    subject = (
        "The two sides agree" if problem.kind == "equation" else f"The claim is the {problem.noun}"
    )
    report = Report("right", f"{subject} at every point tried.", notes=_unresolved(trials))
    return _summary(problem, trials, report)


def _unresolved(trials: list[Trial]) -> tuple[str, ...]:
    """A note on entries that finite differences could not tell from zero at any point."""
    if not all(t.measured.method == DIFFERENCES and t.measured.is_entrywise for t in trials):
        return ()
    sizes = np.array([np.abs(trial.measured.project(trial.claim)) for trial in trials])
    hidden = (sizes < [trial.tolerance for trial in trials]).all(axis=0) & sizes.any(axis=0)
    note = (
        f"Rounding in f hides {hidden.sum()} of the entries, so those are only known to be small."
    )
    return (note,) if hidden.any() else ()


def _reason_to_abstain(
    problem: Problem, trials: list[Trial], rng: np.random.Generator
) -> str | None:
    for trial in trials:
        if trial.sample.origin != "example":
            continue
        if trial.measured.kinked and _claim_jumps(problem, trial, rng):
            return (
                f"The example lies exactly on a kink or a jump, where f has no {problem.noun}. "
                "Move the example a little."
            )
        if not (trial.measured.kinked or trial.known.all()):
            return (
                f"f has no finite {problem.noun} to compare at the example, which lies on the edge "
                "of its domain. Move the example inside."
            )
    if not trials:
        return "No point was found at which both sides are finite."
    if not np.any([trial.confirmed_columns() for trial in trials], axis=0).all():
        return (
            f"f is too noisy, or too ill-conditioned, for its {problem.noun} to be measured. "
            "Compute it in float64, tighten any solver within it, and drop large constants."
        )
    return None


def _claim_jumps(problem: Problem, trial: Trial, rng: np.random.Generator) -> bool:
    """Whether a kink is at the point itself. Differences cannot tell that from one very near."""
    sides = [
        problem.claimed(p) for p in nudges(problem.arguments, trial.sample.point, 64 * EPS, rng)
    ]
    allowed = 1e-9 * np.abs(trial.claim).max()
    return not all(
        side is not None and np.abs(side - trial.claim).max() <= allowed for side in sides
    )


def _summary(problem: Problem, trials: list[Trial], report: Report) -> Report:
    arguments = problem.arguments
    methods = dict.fromkeys(trial.measured.method for trial in trials)
    return replace(
        report,
        reference=report.reference or " and ".join(methods).replace(") and autodiff (", " and "),
        points_tried=len({id(trial.sample) for trial in trials}) or 1,
        pinned=tuple(arguments.leaves[i].name for i in sorted(arguments.pinned)),
        symmetric=tuple(arguments.leaves[i].name for i in sorted(arguments.symmetric)),
    )


def _public(problem: Problem, point: Point) -> tuple | dict:
    """A point as the caller's own functions take it."""
    arguments = problem.arguments
    values = arguments.rebuild(point, "numpy")
    if problem.sizes is not None:
        return dict(zip(arguments.names, values, strict=True))
    if (place := arguments.direction_place) is not None:
        return (*values[:place], values[-1], *values[place:-1])
    return values


def _wrong(evidence: Evidence) -> Report:
    problem, witness, block = evidence.problem, evidence.witness, evidence.block
    found, measured = diagnose(evidence), witness.measured
    expected = measured.scatter(measured.value, witness.claim.shape, np.nan)
    notes: tuple[str, ...] = ()
    if problem.sizes is None and witness.sample.origin != "example":
        notes = ("The example hides this mistake. report.point holds values that show it.",)
    report = Report(
        "wrong",
        found.message,
        found.mistake,
        reference=measured.method,
        point=_public(problem, witness.sample.point),
        leaf=block.name or None,
        claimed=block.of(witness.claim).copy(),
        expected=block.of(expected).copy(),
        mask=block.of(evidence.mask).copy(),
        factor=found.factor,
        notes=notes,
    )
    return _summary(problem, evidence.trials, report)


def _misshapen(problem: Problem, misshapen: Misshapen, rng: np.random.Generator) -> Report:
    block, found, point = misshapen.block, misshapen.found, misshapen.point
    subject = f"The claim for {block.name}" if len(problem.layout.blocks) > 1 else "The claim"
    measured = problem.reference.measure(problem.arguments, point, rng)[0]
    report = Report(
        "wrong",
        f"{subject} {misshapen}.{_shape_hint(problem, block.shape, found)}",
        "shape",
        reference=measured.method,
        point=_public(problem, point),
        leaf=block.name or None,
        claimed=None if found is None else found.copy(),
        expected=block.of(measured.scatter(measured.value, problem.layout.shape, np.nan)).copy(),
    )
    return _summary(problem, [], report)


def _shape_hint(problem: Problem, shape: tuple[int, ...], found: np.ndarray | None) -> str:
    if found is None:
        return ""
    if found.shape == shape[::-1]:
        return " It looks transposed."
    if problem.kind == "equation":
        return ""
    if found.size == np.prod(shape):
        return " It has the right number of entries, so reshape it."
    if found.ndim > len(shape) and found.shape[found.ndim - len(shape) :] == shape:
        return " Sum over the leading axis, along which the variable is broadcast."
    if problem.kind == "gradient":
        return " A gradient has its variable's shape: is a factor of the chain rule missing?"
    return ""
