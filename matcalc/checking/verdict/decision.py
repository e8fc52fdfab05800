"""From points to a verdict. Whatever could not be compared is recorded, and never passes."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from matcalc.checking.arguments import with_leaves
from matcalc.checking.libraries import EPS
from matcalc.checking.points.sampling import Sample, nudges, with_example_signs
from matcalc.checking.problem import Outcome, Problem
from matcalc.checking.subjects.calls import OutOfCalls
from matcalc.checking.verdict.comparison import Comparison, Trial

RANDOM_ADVICE = "Fix the seed within it, or pass the random draw as an argument."
F_IS_RANDOM = f"f is random: repeated calls at the example give different values. {RANDOM_ADVICE}"

_BANDED_POINTS = 2  # The points at which small entries get directions of their own.
_CONSISTENT_POINTS = 3  # A wrong factor that shows at this many points is not noise.
_CLEAR = 10  # The ratio of a slope or factor to its error at which its first digit is known.
_LEAST_SCATTER = 1e-4  # In a factor. One nearer to 1 than 1e-3 may be the claim's rounding.
_NUDGE = 64 * EPS  # A relative move that crosses a kink only if that is within rounding.
_JUMP = 1e-9  # Of the claim's size. A smooth claim moves less, up to a condition number of 7e4.
_REPEATS = 24  # Calls that look for a rare random event, once f has proved noisy.


@dataclass
class Survey:
    """What was seen at the points.

    `witness` is a mismatch that was confirmed, and `suspects` are those that still await that.
    `wrong_value` is a point where the claim gives a wrong value of f, with both values. `raised`
    and `excused` are the points where the claim failed within f's domain, and those where its
    failure says nothing. `sought` counts the points that were found in other branches.
    """

    trials: list[Trial] = field(default_factory=list)
    witness: Trial | None = None
    suspects: list[Trial] = field(default_factory=list)
    wrong_value: tuple[Sample, float, float] | None = None
    raised: list[tuple[Sample, Exception]] = field(default_factory=list)
    excused: int = 0
    sought: int = 0
    out_of_calls: bool = False

    @property
    def doubtful(self) -> Sample | None:
        """The point to report if the verdict is undecided."""
        if self.suspects:
            return self.suspects[0].sample
        return self.raised[0][0] if self.raised else None


def survey(comparison: Comparison, samples: Iterable[Sample]) -> Survey:
    """Compare at each sample, for as long as the budget lasts."""
    found = Survey()
    try:
        for number, (sample, outcome) in enumerate(_outcomes(comparison, samples, found)):
            is_thorough = not (
                found.witness or found.suspects or comparison.problem.has_small_budget
            )
            banded = number < _BANDED_POINTS and is_thorough
            for trial in comparison.trials(sample, outcome.matrix, banded):
                found.trials.append(trial)
                found.suspects += [trial] * (trial.is_wrong and found.witness is None)
            if found.suspects and not _is_one_multiple(found.trials):
                _look_closer(comparison, found)
            clear = [trial for trial in found.suspects if trial.signal_to_noise > _CLEAR]
            if len({trial.sample for trial in clear}) == _CONSISTENT_POINTS:
                found.witness, found.suspects = clear[0], []
        _look_closer(comparison, found)
    except OutOfCalls:
        found.out_of_calls = True
    return found


def _is_one_multiple(trials: list[Trial]) -> bool:
    """Whether the claim is the same multiple of the reference in all trials, and far from it.

    Noise does not do that at several points, so such a mismatch needs no closer look.
    """
    clear = [trial for trial in trials if trial.signal_to_noise > _CLEAR]
    ratios = np.array([trial.ratio() for trial in clear])
    if not (clear and np.isfinite(ratios).all()):
        return False
    scatter = max(np.ptp(ratios), _LEAST_SCATTER)
    is_steady = _CLEAR * scatter < min(abs(ratios[0] - 1), abs(ratios[0]))
    pairs = zip(clear, ratios, strict=True)
    return is_steady and not any(trial.mismatches(trial.claim / r).any() for trial, r in pairs)


def _look_closer(comparison: Comparison, found: Survey) -> None:
    """Measure each suspected mismatch more carefully, until one is confirmed."""
    while found.suspects:
        place = found.trials.index(found.suspects[0])
        found.trials[place] = trial = comparison.confirmed(found.suspects[0])
        found.witness = trial if trial.is_wrong else None
        found.suspects = [] if trial.is_wrong else found.suspects[1:]


def _outcomes(
    comparison: Comparison, samples: Iterable[Sample], found: Survey
) -> list[tuple[Sample, Outcome]]:
    """The claim at each sample. Its failures, and a wrong value of f, go into `found`."""
    problem, outcomes = comparison.problem, []
    for sample in samples:
        found.sought += bool(sample.branch)
        outcome = problem.claimed(sample.point)
        if not np.isfinite(outcome.matrix).all() and _may_fail_at(problem, sample):
            found.excused += 1
        elif outcome.error:
            found.raised.append((sample, outcome.error))
        else:
            comparison.remember(outcome.matrix)
            outcomes.append((sample, outcome))
    found.wrong_value = _wrong_value(problem, outcomes)
    return outcomes


def _may_fail_at(problem: Problem, sample: Sample) -> bool:
    """Whether a claim that raises here, or is not finite, is excused.

    An equation holds where both sides are defined. Far away an overflow says little, but a claim
    that is finite again with the example's signs has lost part of f's domain.
    """
    if not problem.kind.order:
        return True
    if sample.origin != "far" or not problem.has_example:
        return sample.origin == "far"
    arguments, point = problem.arguments, sample.point
    signed = {i: with_example_signs(arguments, i, point[i]) for i in arguments.variable}
    return not np.isfinite(problem.claimed(with_leaves(point, signed)).matrix).all()


def _wrong_value(
    problem: Problem, outcomes: list[tuple[Sample, Outcome]]
) -> tuple[Sample, float, float] | None:
    """Where the claim's value of f and the true one differ in the first half of their digits."""
    values = [
        (sample, outcome.value, problem.subject.value(sample.point))
        for sample, outcome in outcomes
        if outcome.value is not None
    ]
    usual = max((np.abs(true).max() for s, _, true in values if s.origin != "far"), default=0.0)
    for sample, stated, true in values:
        gaps = np.nan_to_num(np.abs(stated - true), nan=np.inf)
        if gaps.max() > problem.eps**0.5 * max(usual, np.abs(true).max()):
            return sample, float(stated[gaps.argmax()]), float(true[gaps.argmax()])
    return None


def reason_to_abstain(comparison: Comparison, found: Survey) -> str | None:
    """Why a survey that found no mismatch does not show that the claim is right."""
    problem, noun = comparison.problem, comparison.problem.kind.noun
    if found.suspects:
        return (
            f"The claim seems to differ from the {noun} at report.point, but the budget of calls "
            "ran out before that was confirmed. Raise the budget."
        )
    confirming = {trial.sample for trial in found.trials if trial.confirms}
    if found.out_of_calls and len(confirming) < 2:
        raise OutOfCalls
    if reason := reason_not_compared(comparison, found):
        return reason
    if not found.trials:
        return "No point was found at which both sides are finite."
    # Agreement where the claim is zero is not enough, if noise hid it at every other point.
    nonzero = [trial for trial in found.trials if trial.claim.any()] or found.trials
    if any(trial.confirms for trial in nonzero):
        return None
    if problem.subject.is_random(_REPEATS):
        return F_IS_RANDOM
    return (
        f"f is too noisy, or too ill-conditioned, for its {noun} to be measured. Compute it in "
        "float64, tighten any solver's tolerance within it, and drop large constants."
    )


def reason_not_compared(comparison: Comparison, found: Survey) -> str | None:
    """Why no verdict of right is possible: the claim raised, or the example is unusable."""
    noun = comparison.problem.kind.noun
    if found.raised:
        error, count = found.raised[0][1], len(found.raised)
        return (
            f"The claim raised {type(error).__name__}({str(error)[:120]!r}) at {count} "
            f"point{'s' * (count > 1)} where f is finite, such as report.point. If it is not meant "
            "for those, say what must be kept with pin= or symmetric=."
        )
    for trial in (trial for trial in found.trials if trial.sample.origin == "example"):
        if trial.measured.kinked and _claim_jumps(comparison, trial):
            return (
                f"The example lies exactly on a kink or a jump, where f has no {noun}. "
                "Move the example a little."
            )
        if not (trial.measured.kinked or trial.known.all()):
            return (
                f"f has no finite {noun} to compare at the example, which lies on the edge of its "
                "domain. Move the example inside."
            )
    return None


def _claim_jumps(comparison: Comparison, trial: Trial) -> bool:
    """Whether a kink is at the point itself. Differences cannot tell that from one very near."""
    problem = comparison.problem
    points = nudges(problem.arguments, trial.sample.point, _NUDGE, comparison.rng)
    allowed = _JUMP * np.abs(trial.claim).max()
    return not all(np.abs(problem.claimed(p).matrix - trial.claim).max() <= allowed for p in points)
