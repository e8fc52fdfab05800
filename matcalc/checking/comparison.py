"""Compare a claim with the reference entry by entry, within error bars that are measured."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from matcalc.checking.arguments import with_leaves
from matcalc.checking.differences import EPS
from matcalc.checking.measurement import Measurement
from matcalc.checking.problem import Problem
from matcalc.checking.reference import DIFFERENCES, LARGE, SAFETY, variable_sizes
from matcalc.checking.sampling import Sample, nudges

_SINGLE = float(np.finfo(np.float32).eps)
_RELATIVE = 5e-9  # Of an entry: room for constants typed to nine digits.
_GROSS = 1e-3  # Of the largest entry: more than rounding to single precision explains.
_SHARP = 5e-3  # Of the largest entry: the widest error bar that can confirm a claim.
_ZERO = 1e-6  # The widest error bar that can confirm a derivative of zero.
_LARGEST_CANCELLED = 1e4


@dataclass(frozen=True)
class Trial:
    """The claim and the reference at one point, and the difference allowed between them."""

    sample: Sample
    claim: np.ndarray
    measured: Measurement
    tolerance: np.ndarray

    @property
    def known(self) -> np.ndarray:
        return np.isfinite(self.measured.value) & (not self.measured.kinked)

    def mismatches(self, claim: np.ndarray | None = None) -> np.ndarray:
        """Where the claim, or a repaired one, differs from the reference."""
        found = self.measured.project(self.claim if claim is None else claim)
        return self.known & ~(np.abs(found - self.measured.value) <= self.tolerance)

    @property
    def is_wrong(self) -> bool:
        return bool(self.mismatches().any())

    def multiple(self, target: np.ndarray, basis: np.ndarray) -> float:
        """The c for which c·basis is nearest to `target`, trusting each entry by its error bar."""
        used = self.known & np.isfinite(target) & np.isfinite(basis) & (self.tolerance > 0)
        a, b = (basis / self.tolerance)[used], (target / self.tolerance)[used]
        return float(a @ b / (a @ a))

    def confirmed_columns(self) -> np.ndarray:
        """The entries of the variable for which agreement here is close enough to mean much."""
        value, tolerance = np.abs(np.nan_to_num(self.measured.value)), self.tolerance
        gap = np.abs(self.measured.project(self.claim) - self.measured.value)
        sharp = gap + tolerance / SAFETY <= _SHARP * value.max()
        if (value <= tolerance).all():
            sharp = tolerance <= _ZERO
        sharp = (sharp & self.known).all(axis=0)
        if (columns := self.measured.columns) is None:
            return sharp
        confirmed = np.zeros(self.claim.shape[1], bool)
        lengths = np.diff(columns.starts, append=len(columns.indices))
        confirmed[columns.indices] = np.repeat(sharp, lengths)
        return confirmed


class Comparison:
    """Trials of one problem. Raises `Misshapen` if the claim is not laid out as the derivative."""

    def __init__(self, problem: Problem, rng: np.random.Generator) -> None:
        self.problem, self.rng = problem, rng
        self._largest = np.zeros(problem.layout.shape)
        self._has_wrong = False

    def varied(self, **changes: object) -> "Comparison":
        """A comparison of the same claim under other constraints on the arguments."""
        arguments = replace(self.problem.arguments, **changes)  # type: ignore[arg-type]
        other = Comparison(replace(self.problem, arguments=arguments), self.rng)
        other._largest = self._largest
        return other

    def run(self, samples: Iterable[Sample]) -> list[Trial]:
        """A trial for each sample at which the claim can be evaluated, and each reference."""
        problem, results = self.problem, []
        for sample in samples:
            claim = problem.claimed(sample.point)
            if claim is None or (not np.isfinite(claim).all() and self._may_fail_at(sample)):
                continue
            for measured in problem.reference.measure(problem.arguments, sample.point, self.rng):
                results.append((sample, claim, measured))
                if not measured.kinked:
                    sizes = np.abs(measured.value) - SAFETY * measured.error
                    self._largest = np.fmax(self._largest, measured.scatter(sizes, claim.shape, 0))
        return [self.judge(*result) for result in results]

    def _may_fail_at(self, sample: Sample) -> bool:
        """Whether a claim that is not finite here is excused.

        An equation holds where both sides are defined. Far away an overflow says little, but a
        claim that is finite again with the example's signs has lost part of f's domain.
        """
        problem, point = self.problem, sample.point
        if problem.kind == "equation" or sample.origin != "far" or problem.sizes is not None:
            return problem.kind == "equation" or sample.origin == "far"
        example = problem.arguments.example
        signed = {i: np.copysign(point[i], example[i]) for i in problem.arguments.variable}
        claim = problem.claimed(with_leaves(point, signed))
        return claim is None or not np.isfinite(claim).all()

    def holds(self, samples: Iterable[Sample]) -> bool:
        """Whether the claim is right at those of the samples that lie in the domain."""
        confirmed = False
        for sample in samples:
            if self.problem.objective.is_finite(sample.point):
                for trial in self.run([sample]):
                    if trial.is_wrong:
                        return False
                    confirmed |= bool(trial.confirmed_columns().any())
        return confirmed

    def judge(self, sample: Sample, claim: np.ndarray, measured: Measurement) -> Trial:
        """Set the tolerance. Rounding in the claim is measured only if it could matter."""
        value = np.abs(np.nan_to_num(measured.value))
        sizes = self._sizes(sample, measured)
        rounding = max(256 * EPS, 8 * self.problem.eps)
        # 1 − sigmoid(40) is 0: a saturated entry carries the rounding of its size elsewhere.
        cancelled = measured.project(np.minimum(self._largest, _LARGEST_CANCELLED), bound=True)
        tolerance = SAFETY * measured.error + _RELATIVE * value
        tolerance += rounding * (_pooled(value, sizes, 1.0) + cancelled)
        if sample.origin == "far":
            # A guard such as log(p + 1e-12) tells far away. These points look for other branches.
            tolerance += _GROSS * value.max()
        trial = Trial(sample, claim, measured, tolerance)
        is_large = claim.size > LARGE
        for _ in range(0 if is_large and self._has_wrong else 1 if is_large else 3):
            if not trial.is_wrong:
                return trial
            noise = self._rounding(trial, max(value.max(), cancelled.max()))
            noise = np.maximum(noise, _pooled(noise, sizes, 0.9))
            trial = replace(
                trial, tolerance=np.maximum(trial.tolerance, tolerance + SAFETY * noise)
            )
        self._has_wrong |= trial.is_wrong
        return trial

    def _sizes(self, sample: Sample, measured: Measurement) -> np.ndarray | None:
        """The size of the entry of the variable that belongs to each column, if one does."""
        if self.problem.kind == "equation" or not measured.is_entrywise:
            return None
        sizes = variable_sizes(self.problem.arguments, sample.point)
        return sizes if measured.columns is None else sizes[measured.columns.indices]

    def _rounding(self, trial: Trial, scale: float) -> np.ndarray:
        """The rounding noise in claim − reference, from second differences over tiny moves.

        A mistake varies smoothly and leaves none. The last move is wide enough to change numbers
        that a function rounds to single precision inside.
        """
        problem, measured = self.problem, trial.measured
        is_exact = measured.method != DIFFERENCES

        def gap(point: tuple) -> np.ndarray:
            claim = problem.claimed(point)
            if claim is None:
                return np.full(trial.claim.shape, np.nan)
            return (
                claim - problem.reference.autodiff(problem.arguments, point)[0]
                if is_exact
                else claim
            )

        centre = trial.claim - measured.value if is_exact else trial.claim
        noise = np.zeros(measured.value.shape)
        coarse = 4 * max(_SINGLE, problem.eps)
        for size in (
            (8 * EPS, coarse) if trial.claim.size > LARGE else (8 * EPS, 1e-11, coarse, coarse)
        ):
            ahead, behind = nudges(problem.arguments, trial.sample.point, size, self.rng)
            bend = measured.project(np.abs(gap(ahead) + gap(behind) - 2 * centre) / 2, bound=True)
            believable = np.isfinite(bend)
            if size == coarse and problem.eps < _SINGLE:
                believable &= bend <= _GROSS * scale
            noise = np.where(believable, np.maximum(noise, bend), noise)
        return noise


def _pooled(values: np.ndarray, sizes: np.ndarray | None, quantile: float) -> np.ndarray:
    """A quantile over all entries, in each entry's own units if the variable is badly scaled."""
    pool = np.max if quantile == 1 else lambda array: np.quantile(array, quantile)
    plain = np.asarray(pool(values))
    return plain if sizes is None else np.minimum(plain, pool(values * sizes) / sizes)
