"""Find the term that a claim leaves out."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from matcalc.checking.arguments import with_leaves
from matcalc.checking.diagnosis.evidence import FIT_MARGIN, Evidence
from matcalc.checking.diagnosis.penalties import Penalty, penalties
from matcalc.checking.points.sampling import samples_around
from matcalc.checking.subjects.program import Program
from matcalc.checking.subjects.subject import Term
from matcalc.checking.verdict.comparison import Comparison, Trial

_MOST_ARGUMENTS = 6
_VAGUE = 0.01  # The relative error in a multiple beyond which almost any term would fit.
_TELLING = 10  # A gap of this many error bars can test a term to its first digit.
_SLACK = 3  # A safety factor on the error that a fitted weight carries to other points.


def missing_term(evidence: Evidence, guess: bool) -> str | None:
    """The sentence for an added term of f whose derivative would make the claim right.

    Where f's terms cannot be seen, it may `guess` one from how the two functions behave.
    """
    problem = evidence.problem
    if not problem.kind.order:
        return None
    if (terms := problem.subject.terms()) is not None:
        for term in terms:
            if _is_the_missing_term(term, evidence):
                hint = missing_penalty(evidence) if problem.has_example else None
                return _sentence(term.description + (f", {hint}" if hint else ""))
        return None
    ignored, hint = _ignored_argument(evidence), missing_penalty(evidence) if guess else None
    if ignored:
        return _sentence(f"the term in {ignored}" + (f", {hint}" if hint else ""))
    return hint and f"{_sentence(f'a term {hint}')} If it has one, check that term's coefficient."


def _sentence(term: str) -> str:
    return f"The claim leaves out {term}. Add its derivative."


def _is_the_missing_term(term: Term, evidence: Evidence) -> bool:
    """Whether adding the derivative of this term, f − rest, makes the claim right."""
    problem = evidence.problem
    assert problem.subject.program is not None
    whole, rest = problem.subject.program.function, term.rest.function
    alone = Program(lambda *operands: whole(*operands) - rest(*operands), term.rest.arguments)
    derivative = problem.reference.derivative_of(alone, ["jacrev"])

    def correction(trial: Trial) -> np.ndarray:
        return trial.claim + derivative(problem.arguments, trial.sample.point)[0]

    try:
        return evidence.corrected_by(correction)
    except (TypeError, ValueError):  # A while loop has no reverse mode.
        return False


def _ignored_argument(evidence: Evidence) -> str | None:
    """An argument that the claim does not use, and that makes it right by being zero."""
    problem, witness = evidence.problem, evidence.witness
    arguments, point = problem.arguments, witness.sample.point
    others = [i for i in arguments.continuous if i not in arguments.variable]
    for i in others[:_MOST_ARGUMENTS]:
        zeroed = partial(with_leaves, values={i: np.zeros_like(point[i])})
        is_ignored = np.array_equal(problem.claimed(zeroed(point)).matrix, witness.claim)
        if is_ignored and evidence.holds_at(zeroed):
            return arguments.leaves[i].name
    return None


def missing_penalty(evidence: Evidence) -> str | None:
    """Words for reference − claim, if that is a fixed multiple of a common penalty's derivative."""
    problem, witness = evidence.problem, evidence.witness
    if not evidence.located or not witness.claim.any():
        return None
    fits = list(_fits(penalties(problem, evidence.faulty), witness))
    # The weight must not depend on the variable. If nothing else moved, the trials can test that.
    arguments = problem.arguments
    if set(arguments.movable) <= set(arguments.variable):
        fits = [fit for fit in fits if _narrows(evidence.trials, *fit)]
    if not fits:
        return None
    held = frozenset(range(len(arguments.leaves))) - set(arguments.variable)
    local = evidence.comparison.varied(example=witness.sample.point, pinned=held)
    around = samples_around(
        local.problem.arguments,
        problem.kind,
        ["close"] * 2 if problem.stays_close else ["shift", "scale"],
        problem.subject.is_finite,
        local.rng,
    )
    trials = list(filter(None, map(local.at, around)))
    # Beside a large entry's error bar the gap may not show, and then any term would close it.
    if not any((trial.gaps() > _TELLING * trial.tolerance).any() for trial in trials):
        return None
    error = FIT_MARGIN * float(np.nanmin(witness.tolerance / witness.gaps()))  # Of the weight.
    for penalty, weight in fits if error < _VAGUE else ():
        if all(
            _closes(local, trial, weight * penalty.at(trial.sample.point), error)
            for trial in trials
        ):
            return f"whose {problem.kind.noun} is {weight:.4g}*{penalty.text}"
    return None


def _narrows(trials: list[Trial], penalty: Penalty, weight: float) -> bool:
    """Whether a term at least halves the gap in most wrong trials. This test costs no calls."""
    wrong = [trial for trial in trials if trial.is_wrong]
    mended = (trial.gaps(trial.claim + weight * penalty.at(trial.sample.point)) for trial in wrong)
    pairs = zip(mended, wrong, strict=True)
    return 2 * sum(gaps.max() < trial.gaps().max() / 2 for gaps, trial in pairs) > len(wrong)


def _closes(comparison: Comparison, trial: Trial, term: np.ndarray, error: float) -> bool:
    """Whether a term that is known to a relative `error` closes the gap."""
    slack = _SLACK * trial.measured.project(error * np.abs(term), np.hypot)
    widened = replace(trial, tolerance=trial.tolerance + slack)
    return comparison.passes(widened, trial.claim + term)


def _fits(candidates: Iterator[Penalty], trial: Trial) -> Iterator[tuple[Penalty, float]]:
    """Each penalty that closes the gap in this trial, with its weight."""
    for penalty in candidates:
        term = penalty.at(trial.sample.point)
        weight = trial.multiple(
            trial.measured.value - trial.projected, trial.measured.project(term)
        )
        if np.isfinite(weight) and not trial.mismatches(trial.claim + weight * term).any():
            yield penalty, weight
