"""Name a mistake. A name is given only if its correction makes the claim right at the points tried.

The tests that cost no calls of f come first, and entries are looked at only if those all fail.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress

import numpy as np

from matcalc.checking.arguments import is_square, symmetric_part, with_leaves
from matcalc.checking.diagnosis import approximation
from matcalc.checking.diagnosis.assumptions import assumed, assumed_symmetry
from matcalc.checking.diagnosis.entries import describe_arrays, few_entries
from matcalc.checking.diagnosis.evidence import Diagnosis, Evidence, in_blocks
from matcalc.checking.diagnosis.factors import constant_factor, convention, varying_factor
from matcalc.checking.diagnosis.missing import missing_penalty, missing_term
from matcalc.checking.diagnosis.slips import rescaled, single_slip
from matcalc.checking.subjects.calls import OutOfCalls

_MOST_NAMED = 4
_NONLINEAR = 1e-3  # A relative departure from linearity, far above rounding in single precision.
_STEP = 1e-3  # A relative move of one entry, to see which outputs follow it.


def diagnose(evidence: Evidence) -> Diagnosis:
    """The first label that fits, and a sentence that says what to change."""
    try:
        found = next(filter(None, _attempts(evidence)))
    except OutOfCalls:
        message = f"{_amount(evidence)} The budget of calls ran out before more could be said."
        found = Diagnosis("other", message)
    sentences = [found.message, found.condition, _where(evidence), _at_fault(evidence, found)]
    return found._replace(message=" ".join(filter(None, sentences)))


def _attempts(evidence: Evidence) -> Iterator[Diagnosis | None]:
    """Each test's diagnosis or None, cheapest first. The last is never None."""
    is_finite = np.isfinite(evidence.witness.claim).all()
    if is_finite and (found := convention(evidence) or constant_factor(evidence)):
        yield found._replace(repair=rescaled(evidence.problem, evidence.trials, found.factor))
    yield _slip(evidence)
    yield _nonfinite(evidence)
    yield _nonlinear(evidence)
    suspects = len(evidence.faulty)
    evidence.locate_arrays()
    if len(evidence.faulty) < suspects:
        yield convention(evidence) or constant_factor(evidence)
    yield _transpose(evidence) or _symmetry(evidence)
    branch = approximation.other_branch(evidence)
    evidence.locate_entries()
    if excuse := approximation.within_tolerance(evidence):
        yield _missing_term(evidence) or excuse
    if branch and branch.mistake is None:
        yield branch
    # The search for a branch chose which entries cross into it, so their pattern means nothing.
    if evidence.witness.sample.branch:
        yield _missing_term(evidence, guess=False) or Diagnosis("other", _amount(evidence))
    condition = assumed(evidence)
    found = few_entries(evidence) or _missing_term(evidence, guess=not condition)
    yield (found or _other(evidence, branch, guess=not condition))._replace(condition=condition)


def _where(evidence: Evidence) -> str | None:
    """The sentence for a mistake that shows only in a branch which had to be sought."""
    witness = evidence.witness
    if not witness.sample.branch:
        return None
    zero = " The claim is zero there." * (not witness.projected[witness.mismatches()].any())
    return f"The two agree at ordinary values, and differ where {witness.sample.branch}.{zero}"


def _at_fault(evidence: Evidence, found: Diagnosis) -> str | None:
    count, names = len(evidence.problem.layout.blocks), [block.name for block in evidence.faulty]
    if count == 1 or found.mistake in (None, "entries"):
        return None
    if len(names) == count and not (found.correction or evidence.located):
        return None
    listed = ", ".join(names[:_MOST_NAMED]) + (", ..." if len(names) > _MOST_NAMED else "")
    return f"At fault: {'every leaf, ' * (len(names) == count)}{listed}."


def _slip(evidence: Evidence) -> Diagnosis | None:
    # An edit may just move a threshold past these points. Only a formula's check rules that out.
    if evidence.witness.sample.branch and evidence.problem.has_example:
        return None
    if (found := single_slip(evidence.problem, evidence.trials)) is None:
        return None
    condition = assumed_symmetry(evidence) or assumed(evidence, along=False)
    # A factor that an assumption makes 1, such as sum(y), was most likely left out on purpose.
    if condition and found.mistake == "chain":
        found = found._replace(mistake="other", message=_amount(evidence))
    return found._replace(condition=condition)


def _nonfinite(evidence: Evidence) -> Diagnosis | None:
    bad = ~np.isfinite(evidence.witness.claim)
    if not bad.any():
        return None
    if evidence.locator.is_small:
        with suppress(OutOfCalls):
            evidence.locate_entries()
    blocks = evidence.problem.layout.blocks
    evidence.mask = bad
    evidence.faulty = [block for block in blocks if block.of(bad).any()]
    wrong = sum(block.of(bad).sum() for block in blocks)
    count = sum(block.of(bad).size for block in blocks)
    return Diagnosis(
        "nonfinite",
        f"The claim has NaN or infinity in {wrong} of {count} entries, where the "
        f"{evidence.problem.kind.noun} is finite. Look for 0/0, an overflow, or a log or root of a "
        "negative number.",
    )


def _nonlinear(evidence: Evidence) -> Diagnosis | None:
    """A product that is not linear in its vector."""
    problem, witness = evidence.problem, evidence.witness
    point, vector = witness.sample.point, problem.arguments.vector
    if not problem.kind.takes_vector:
        return None
    multiple = -3.0
    claim = problem.claimed(with_leaves(point, {i: multiple * point[i] for i in vector})).matrix
    gaps = np.abs(claim - multiple * witness.claim) > _NONLINEAR * np.abs(witness.claim).max()
    blocks = [block for block in problem.layout.blocks if block.of(gaps).any()]
    if not blocks:
        return None
    if evidence.locator.is_small:
        evidence.locate_entries()
    evidence.faulty = blocks
    noun = problem.kind.vector_noun
    if all(np.array_equal(block.of(claim), block.of(witness.claim)) for block in blocks):
        return Diagnosis("nonlinear", f"The claim ignores its {noun}. Multiply by it.")
    return Diagnosis(
        "nonlinear",
        f"The claim is not linear in its {noun}. Look for an absolute value, a power or a clip "
        "of it, or for a term that lacks it.",
    )


def _on_square_arrays(evidence: Evidence, change: Callable) -> Callable | None:
    """The correction that makes this change to each faulty square array, if it works."""
    blocks = [block for block in evidence.faulty if is_square(block.of(evidence.mask))]
    correction = in_blocks(blocks, change)
    return correction if blocks and evidence.corrected_by(correction) else None


def _transpose(evidence: Evidence) -> Diagnosis | None:
    if not (correction := _on_square_arrays(evidence, np.matrix_transpose)):
        return None
    kind = evidence.problem.kind
    condition = assumed_symmetry(evidence)
    message = (
        f"The claim is the transpose of the {kind.noun}. {kind.if_transposed * (not condition)}"
    )
    return Diagnosis("transpose", message.rstrip(), correction=correction, condition=condition)


def _symmetry(evidence: Evidence) -> Diagnosis | None:
    if correction := _on_square_arrays(evidence, symmetric_part):
        noun = evidence.problem.kind.noun
        message = f"The {noun} is symmetric and the claim G is not. Use (G + G')/2."
        return Diagnosis("symmetry", message, correction=correction)
    if condition := assumed_symmetry(evidence):
        evidence.locate_entries()
        return Diagnosis("symmetry", "The claim assumes symmetry.", condition=condition)
    return None


def _missing_term(evidence: Evidence, guess: bool = True) -> Diagnosis | None:
    message = missing_term(evidence, guess)
    return Diagnosis("missing-term", message) if message else None


def _amount(evidence: Evidence) -> str:
    """The sentence that says how large the mismatch is."""
    witness, problem = evidence.witness, evidence.problem
    noun = problem.kind.noun
    if max(trial.signal_to_noise for trial in evidence.trials) <= 1:
        return f"The {noun} is zero, and the claim is not."
    if not witness.measured.is_entrywise or problem.kind.diagonal:
        return f"The claim differs from the {noun} by {witness.relative_gap():.2g} of its size."
    gap, size = witness.gaps().max(), witness.size()
    amount = f"by up to {gap:.3g}, where its largest entry is {size:.3g}"
    return f"The claim differs from the {noun} {amount}."


def _other(evidence: Evidence, branch: Diagnosis | None, guess: bool) -> Diagnosis:
    hints = list(filter(None, [varying_factor(evidence)]))
    if not hints and evidence.located:
        hints = list(describe_arrays(evidence, always=False))
    if guess and not hints and (gap := missing_penalty(evidence)):
        hints = [f"It lacks a part {gap}: check that term's coefficient."]
    if guess and not hints and not branch:
        hints = list(filter(None, [approximation.small_gap(evidence) or _mixes_entries(evidence)]))
    return Diagnosis("other", " ".join([branch.message if branch else _amount(evidence), *hints]))


def _mixes_entries(evidence: Evidence) -> str | None:
    """Words for an f that has no entrywise derivative, since its Jacobian is not diagonal."""
    problem, point = evidence.problem, evidence.witness.sample.point
    if not problem.kind.diagonal:
        return None
    (i,) = problem.arguments.variable
    subject = problem.subject
    moved = point[i].copy()
    moved.flat[0] += _STEP * (abs(moved.flat[0]) or 1.0)
    before, after = subject.value(point), subject.value(with_leaves(point, {i: moved}))
    if np.array_equal(before[2:], after[2:]):  # The first entry may be a complex pair.
        return None
    return 'Each output of f depends on several entries, so pass kind="jacobian", "vjp" or "jvp".'
