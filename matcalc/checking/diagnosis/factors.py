"""A wrong sign or factor, and the other conventions for complex numbers."""

from collections.abc import Iterator

import numpy as np

from matcalc.checking.arguments import with_leaves
from matcalc.checking.diagnosis.approximation import NEGLIGIBLE, inexactness
from matcalc.checking.diagnosis.evidence import (
    FIT_MARGIN,
    Correction,
    Diagnosis,
    Evidence,
    in_blocks,
)
from matcalc.checking.diagnosis.wording import factor_sentence, rough_text
from matcalc.checking.verdict.comparison import Trial

_LOOSE = 1e-3  # The relative scatter allowed in a factor, unless a solver explains more.
_STANDS_OUT = 20  # The least ratio of a factor's distance from 1 to that scatter.
_LARGEST_CLARITY = 1e16  # A signal-to-noise ratio beyond double precision means nothing.
_CONVENTION = "∂f/∂Re z + i ∂f/∂Im z"


def convention(evidence: Evidence) -> Diagnosis | None:
    """A gradient by a complex variable that is right by another convention."""
    problem = evidence.problem
    blocks = [block for block in evidence.faulty if block.pairs == (1, 2)]
    if not blocks:
        return None
    vector = problem.arguments.vector if problem.kind.vector == "outputs" else ()
    wirtinger = "The claim is the Wirtinger derivative"
    conjugate = in_blocks(blocks, np.conj)

    def as_in_jax(trial: Trial) -> np.ndarray:
        """JAX's backward pass takes the conjugate of the cotangent too."""
        point = trial.sample.point
        claim = problem.claimed(with_leaves(point, {i: point[i].conj() for i in vector})).matrix
        return conjugate(Trial(trial.sample, claim, trial.measured, trial.tolerance))

    has_complex_vector = any(np.iscomplexobj(problem.arguments.example[i]) for i in vector)
    conventions = (
        Diagnosis(
            "conjugate",
            f"The claim is the conjugate of the {problem.kind.noun}, as JAX defines it. Conjugate "
            f"it{' and the cotangent' * has_complex_vector} to get {_CONVENTION}, "
            "which is PyTorch's and points uphill.",
            correction=as_in_jax if has_complex_vector else conjugate,
        ),
        Diagnosis(
            "factor",
            f"{wirtinger} ∂f/∂z̄, which is half of the gradient {_CONVENTION}. Double it.",
            0.5,
            in_blocks(blocks, lambda part: 2 * part),
        ),
        Diagnosis(
            "conjugate",
            f"{wirtinger} ∂f/∂z. The gradient {_CONVENTION} is twice its conjugate.",
            correction=in_blocks(blocks, lambda part: 2 * part.conj()),
        ),
    )
    return next(
        (c for c in conventions if c.correction and evidence.corrected_by(c.correction)), None
    )


def constant_factor(evidence: Evidence) -> Diagnosis | None:
    """One constant by which the faulty arrays are too large, at every point."""
    inside = evidence.within(evidence.faulty) > 0

    def divided(factor: float) -> Correction:
        return lambda trial: np.where(inside, trial.claim / factor, trial.claim)

    if evidence.corrected_by(divided(-1)):
        return _named(evidence, -1.0, 0.0, divided(-1))
    # Any claim is some huge multiple of rounding noise, so only clear trials count.
    fits = [(ratio, error) for t in evidence.trials for ratio, error in _fit(t, inside)]
    if not fits:
        return None
    ratios, errors = np.array(fits).T
    mean = float(np.average(ratios, weights=(errors.min() / errors) ** 2))
    allowed = inexactness(evidence)
    if not mean or (allowed and abs(mean - 1) <= min(allowed.gap, NEGLIGIBLE)):
        return None
    # One error bar that is too narrow distorts the weighted mean, but not the median.
    factor = float(np.median(ratios))
    for candidate in (mean, factor):
        if candidate and evidence.corrected_by(divided(candidate)):
            return _named(evidence, candidate, FIT_MARGIN * errors.min(), divided(candidate))
    # A solver's error or an active clip spoils an exact fit, so try a loose one, less one outlier.
    close = [t for t in evidence.trials if t.sample.origin != "far" and t.signal_to_noise > 1]
    gaps = sorted(trial.relative_gap(divided(factor)(trial)) for trial in close)
    if not factor or len({trial.sample for trial in close}) < 3:
        return None
    scatter = gaps[-2] if len(gaps) > 3 else gaps[-1]
    error = FIT_MARGIN * max(scatter, float(np.median(errors)))
    stands_out = abs(factor - 1) >= max(_STANDS_OUT * max(scatter, _LOOSE), error)
    if not (stands_out and scatter <= max(_LOOSE, allowed.gap if allowed else 0)):
        return None
    factor = -1.0 if abs(factor + 1) <= error else factor
    found = _named(evidence, factor, error, divided(factor))
    rest = f"it agrees to {rough_text(scatter)} near" if scatter else "it is right at"
    return found._replace(message=f"{found.message} Apart from that, {rest} the example.")


def _fit(trial: Trial, inside: np.ndarray) -> Iterator[tuple[float, float]]:
    """The ratio of the claim to the reference within the mask, and its relative error."""
    part = trial.measured.project(np.where(inside, trial.claim, 0))
    reference = trial.measured.value - (trial.projected - part)
    ratio = trial.multiple(part, reference)
    clarity = np.nan_to_num(np.abs(reference) / trial.tolerance)[trial.known].max(initial=0.0)
    if clarity > 1 and np.isfinite(ratio):
        yield ratio, 1 / min(clarity, _LARGEST_CLARITY)


def _named(evidence: Evidence, factor: float, error: float, correction: Correction) -> Diagnosis:
    noun = evidence.problem.kind.noun
    if factor == -1:
        message = f"The claim is minus the {noun}. Flip its sign, or a difference within it."
        return Diagnosis("sign", message, factor, correction)
    return Diagnosis(
        "factor", factor_sentence(factor, error, evidence.lengths(), noun), factor, correction
    )


def varying_factor(evidence: Evidence) -> str | None:
    """A hint for a factor that varies by point, as when a chain rule's outer factor is missing."""
    wrong = [trial for trial in evidence.trials if trial.is_wrong]
    ratios = np.array([trial.ratio() for trial in wrong])
    if not (evidence.located and np.isfinite(ratios).all() and ratios.all()) or any(
        trial.mismatches(trial.claim / found).any()
        for trial, found in zip(wrong, ratios, strict=True)
    ):
        return None
    arguments = evidence.problem.arguments
    for i in arguments.continuous:
        values = np.array([trial.sample.point[i] for trial in wrong])
        for exponent in (-1, 1, -2, 2) if values.ndim == 1 and len(set(values)) > 1 else ():
            if np.allclose(ratios, values**exponent, rtol=_LOOSE, atol=0):
                power = "" if abs(exponent) == 1 else "^2"
                verb = "Multiply" if exponent < 0 else "Divide"
                return f"{verb} it by {arguments.leaves[i].name}{power}."
    if evidence.witness.claim.size == 1:
        return None
    return "It is off by a factor that varies: is the outer derivative of a chain rule missing?"
