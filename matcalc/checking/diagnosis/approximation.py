"""Decide whether a small mismatch comes from a solver, an epsilon or a clip in f.

The derivative of an ODE's solution differs from that of the solver's output, and the derivative of
log p from that of log(p + 1e-9). Values cannot tell such a gap from a small mistake, so one is
excused only where f's code shows a cause for a gap of that size.
"""

import re
from functools import reduce
from typing import NamedTuple

import numpy as np

from matcalc.checking.arguments import with_leaves
from matcalc.checking.diagnosis.evidence import Diagnosis, Evidence
from matcalc.checking.diagnosis.wording import rough_text
from matcalc.checking.points.sampling import Sample
from matcalc.checking.verdict.comparison import Trial, finite_sizes

NEGLIGIBLE = 1e-5  # An explained gap up to this passes. It is gradcheck's absolute tolerance.

_SMALL = 2e-2  # The largest gap that a solver at SciPy's loosest default, rtol=1e-3, may leave.
_FAR_ALLOWANCE = 10  # Far from the example, f may be that much harder to approximate.
_ENTRY_ALLOWANCE = 10  # One entry may be that much less accurate than the whole.
_NEGLIGIBLE_IN_ENTRY = 1e-3  # Of an entry's own size. It is gradcheck's relative tolerance.
_LARGEST_GUARD = 1e-6  # Usual epsilons run from 1e-12 to this.
_LARGEST_ADDED_GUARD = 1e-7  # For one that is added, and not a clip. Its gap stays below 0.1%.
_GUARD_AMPLIFICATION = 1e4  # log(p + guard) is off by guard/p, and p may be as small as 1e-4.
_LOOSEST_TOLERANCE = 1e-2  # Ten times SciPy's loosest default. A larger constant is no tolerance.
_CLOSE = 0.01  # The share of the way from the example to a mismatch that counts as close.
_AMPLIFICATION = 1e3  # From a solver's tolerance to the gap that it may cause.
_SOLVER = re.compile(
    r"solve_(ivp|bvp)|odeint|diffeqsolve|(dbl|tpl|n)?quad(_vec)?|brent[qh]|bisect|ridder|newton"
    r"|fsolve|root(_scalar)?|fixed_point|minimize(_scalar)?|least_squares|cg|gmres|minres|lsqr"
)
_SOLVER_PACKAGES = frozenset({"diffrax", "jax", "optimistix", "scipy", "torchdiffeq"})
_CLIPS = ("clip", "clamp", "maximum", "minimum")


class Inexactness(NamedTuple):
    """A reason why f is not exactly the function that was meant, and the gap that it explains.

    A value of f below `floor` may be nothing but the error that a solver's tolerance allows.
    """

    cause: str
    gap: float
    floor: float = 0.0


def inexactness(evidence: Evidence) -> Inexactness | None:
    reach = evidence.problem.subject.reach.used
    if solver := _solver(evidence):
        tolerances = [value for value in reach.constants if 0 < value <= _LOOSEST_TOLERANCE]
        gap = min(_SMALL, _AMPLIFICATION * max(tolerances, default=1.0))
        return Inexactness(
            f"about the solver's tolerance (f has {solver})", gap, max(tolerances, default=0.0)
        )
    if (guard := _guard(evidence)) and guard < _LARGEST_ADDED_GUARD:
        return Inexactness(
            f"as the {rough_text(guard)} in f explains", _GUARD_AMPLIFICATION * guard
        )
    return None


def _solver(evidence: Evidence) -> str | None:
    subject = evidence.problem.subject
    reach = subject.reach.used
    routines = (name for package, name in reach.origins if package in _SOLVER_PACKAGES)
    if names := sorted(filter(_SOLVER.fullmatch, routines)):
        return f"a call of {names[0]}"
    return "a while loop" if reach.has_while_loop or subject.uses("while") else None


def _guard(evidence: Evidence) -> float:
    """The largest tiny constant that f has and the claim lacks, or 0."""
    problem = evidence.problem
    own = problem.subject.reach.used.constants - problem.reach.used.constants
    return max((value for value in own if value <= _LARGEST_GUARD), default=0.0)


def _allowance(trial: Trial) -> float:
    return _FAR_ALLOWANCE if trial.sample.origin == "far" else 1


def _gap(trials: list[Trial], least_size: float = 0.0) -> float:
    """The largest gap, relative to the derivative's size or to `least_size` if that is more."""
    clear = [trial for trial in trials if trial.signal_to_noise > 1] or trials
    return max(
        trial.relative_gap()
        * (trial.size() / least_size if trial.size() < least_size else 1)
        / _allowance(trial)
        for trial in clear
    )


def _entry_gaps(trials: list[Trial]) -> tuple[np.ndarray, np.ndarray]:
    """Each mismatch, and its share of the usual size of its own entries.

    Beside a large entry, a small one can be wholly wrong and leave the overall gap tiny.
    """
    close = [trial for trial in trials if trial.sample.origin != "far"] or trials
    usual = reduce(np.maximum, (finite_sizes(trial.claim) for trial in close))
    gaps, sizes = [], []
    for trial in trials:
        claimed = trial.measured.project(np.maximum(usual, finite_sizes(trial.claim)), np.hypot)
        wrong = trial.mismatches()
        gaps.append(trial.gaps()[wrong] / _allowance(trial))
        sizes.append(np.maximum(claimed, np.abs(trial.measured.value))[wrong])
    return np.concatenate(gaps), np.concatenate(gaps) / np.concatenate(sizes)


def within_tolerance(evidence: Evidence) -> Diagnosis | None:
    """A gap that f's solver or guard explains. A mistake of that size could hide in it."""
    if (allowed := inexactness(evidence)) is None:
        return None
    value = evidence.problem.subject.value
    trials = [
        trial
        for trial in evidence.trials
        if trial.sample.origin != "far" or np.abs(value(trial.sample.point)).max() >= allowed.floor
    ]
    # At a stationary example any gap is large beside the derivative, so its usual size counts.
    usual = min((t.size() for t in trials if t.sample.origin == "near"), default=0.0)
    if not 0 < (gap := _gap(trials, usual)) <= allowed.gap:
        return None
    gaps, shares = _entry_gaps(trials)
    largest_share = max(_NEGLIGIBLE_IN_ENTRY, _ENTRY_ALLOWANCE * allowed.gap)
    # An entry that should be zero has no size of its own, so a tiny absolute gap is exempt.
    if ((shares > largest_share) & (gaps > allowed.gap)).any():
        return None
    noun = evidence.problem.kind.noun
    share = shares.max(initial=0.0)
    message = f"The claim agrees with the {noun} to {rough_text(gap)}, {allowed.cause}."
    if _gap(evidence.trials) <= NEGLIGIBLE:
        if share <= _NEGLIGIBLE_IN_ENTRY:
            return Diagnosis(None, message, verdict="right")
        message += f" But a small entry differs by {rough_text(share)} of its own size."
    advice = "A mistake of that size could hide in this, so tighten the tolerance to decide."
    return Diagnosis(None, f"{message} {advice}", verdict="undecided")


def small_gap(evidence: Evidence) -> str | None:
    """Words for a small gap that nothing in the code explains."""
    if not 0 < (gap := _gap(evidence.trials)) <= _SMALL or not evidence.problem.has_example:
        return None
    if _entry_gaps(evidence.trials)[1].max() > _ENTRY_ALLOWANCE * _SMALL:
        return None
    return (
        f"It agrees to {rough_text(gap)}, but rounding does not explain the rest. Either a small "
        "term is wrong, or one side is approximate, through a solver's tolerance or an epsilon."
    )


def other_branch(evidence: Evidence) -> Diagnosis | None:
    """A claim that is right all around the example, and not where f takes another branch."""
    example, arguments = evidence.example, evidence.problem.arguments
    if example is None or example.is_wrong:
        return None
    far = evidence.witness.sample.point
    moving = (*arguments.movable, *arguments.vector)
    close = {i: (1 - _CLOSE) * arguments.example[i] + _CLOSE * far[i] for i in moving}
    if not evidence.comparison.holds([Sample(with_leaves(arguments.example, close), "near")]):
        return None
    subject = evidence.problem.subject
    clip = next((name for name in _CLIPS if name in subject.reach.names), None)
    seen = "The claim is right at your example and close to it, and differs"
    if clip and (guard := _guard(evidence)):
        return Diagnosis(
            None,
            f"{seen} far from it, as at report.point. That is expected where the {clip} at "
            f"{rough_text(guard)} is active, since f is flat there. Remove it to decide.",
            verdict="undecided",
        )
    where = f"the {clip} is active" if clip else "f takes another branch or saturates"
    return Diagnosis("other", f"{seen} far from it, as where {where}.")
