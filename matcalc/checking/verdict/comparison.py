"""Compare a claim with the reference, within error bars that are measured."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from matcalc.checking.arguments import Point
from matcalc.checking.libraries import EPS, SINGLE_EPS
from matcalc.checking.points.sampling import LAST_PLACE, Sample, nudges
from matcalc.checking.problem import Problem
from matcalc.checking.reference.measurement import DIFFERENCES, Measurement, bands
from matcalc.checking.reference.neighbourhood import Neighbourhood
from matcalc.checking.reference.reference import SAFETY

SHARP = 5e-3  # Of the derivative's size: the widest error bar that can confirm a claim.

_RELATIVE = 5e-9  # Of an entry: room for constants typed to nine digits.
_GROSS = 1e-3  # Of the derivative's size: more than rounding to single precision explains.
_NEAR_MISS = 1e-2  # Of the derivative's size: a gap that noise may yet explain.
_CLAIM_ROUNDINGS = 64  # In a claim, before its noise is measured.
_ZERO = 1e-6  # The widest error bar that can confirm a derivative of zero.
_LARGEST_CANCELLED = 1e4  # The largest size that an entry is assumed to have cancelled from.
_COARSEST_RESOLUTION = 0.5  # Of the largest entry. If such an error could pass, nothing is shown.
_NOISE_QUANTILE = 0.9  # Of the noise in all entries. It is a floor for each, whose sample is small.
_FINE_NUDGE = 1e-11  # A relative move midway between double and single precision, in digits.
_CLEAR = 1e3  # A mismatch of this many error bars needs no second measurement of the noise.
_LARGE = 20_000  # Entries of a claim, beyond which its noise is sampled fewer times.


@dataclass(frozen=True, eq=False)
class Trial:
    """The claim and the reference at one point, and the difference allowed between them."""

    sample: Sample
    claim: np.ndarray
    measured: Measurement
    tolerance: np.ndarray

    @cached_property
    def known(self) -> np.ndarray:
        return np.isfinite(self.measured.value) & (not self.measured.kinked)

    @cached_property
    def projected(self) -> np.ndarray:
        """The claim along the directions that were measured."""
        return self.measured.project(self.claim)

    def gaps(self, claim: np.ndarray | None = None) -> np.ndarray:
        """How far the claim, or a repaired one, is from the reference. It is infinite for NaN."""
        found = self.projected if claim is None else self.measured.project(claim)
        gaps = np.abs(found - self.measured.value)
        return np.where(self.known, np.where(np.isnan(gaps), np.inf, gaps), 0.0)

    def mismatches(self, claim: np.ndarray | None = None) -> np.ndarray:
        return self.gaps(claim) > self.tolerance

    @cached_property
    def is_wrong(self) -> bool:
        return bool(self.mismatches().any())

    def size(self, claim: np.ndarray | None = None) -> float:
        """The derivative's size. A directional one may cancel, so the claim's terms count too."""
        size = np.abs(self.measured.value[self.known]).max(initial=0.0)
        if self.measured.is_entrywise:
            return size
        terms = self.measured.project(
            finite_sizes(self.claim if claim is None else claim), np.hypot
        )
        return max(size, terms.max())

    def relative_gap(self, claim: np.ndarray | None = None) -> float:
        """The largest difference beyond the error bars, as a share of the derivative's size."""
        gaps = np.where(self.mismatches(claim), self.gaps(claim), 0.0)
        return float(gaps.max() and gaps.max() / np.float64(self.size(claim)))

    def multiple(self, target: np.ndarray, basis: np.ndarray) -> float:
        """The least-squares c in c·basis ≈ `target`, with entries weighted by their error bars."""
        used = self.known & np.isfinite(target) & np.isfinite(basis) & (self.tolerance > 0)
        a, b = (basis / self.tolerance)[used], (target / self.tolerance)[used]
        return float(a @ b / (a @ a))

    def ratio(self, where: np.ndarray | bool = True) -> float:
        """The multiple of the reference that is nearest to the claim."""
        return self.multiple(self.projected, self.measured.value * where)

    @cached_property
    def signal_to_noise(self) -> float:
        """The size of the reference in error bars."""
        ratios = np.abs(self.measured.value / self.tolerance)[self.known]
        return float(np.nan_to_num(ratios).max(initial=0.0))

    @cached_property
    def resolution(self) -> float:
        """The error in one entry that could have passed, as a share of the largest entry."""
        largest = self.measured.project(finite_sizes(self.claim), np.maximum).max()
        return float(self.tolerance.max() / largest) if largest else np.inf

    @cached_property
    def confirms(self) -> bool:
        """Whether the error bars are narrow enough for agreement here to be evidence."""
        if not self.known.all():
            return False
        if self.signal_to_noise <= 1 and (self.tolerance <= _ZERO).all():
            return True
        is_sharp = (self.gaps() + self.tolerance / SAFETY <= SHARP * self.size()).all()
        return bool(is_sharp and self.resolution < _COARSEST_RESOLUTION)


def finite_sizes(matrix: np.ndarray) -> np.ndarray:
    return np.where(np.isfinite(matrix), np.abs(matrix), 0.0)


class Comparison:
    """Trials of one problem. Raises `Misshapen` if the claim is not laid out as the derivative."""

    def __init__(self, problem: Problem, rng: np.random.Generator) -> None:
        self.problem, self.rng = problem, rng
        self._largest = np.zeros(problem.layout.shape)
        self._noise: dict[Sample, np.ndarray] = {}  # In the claim.
        self._confirmed: dict[Measurement, Trial] = {}
        self._unsteady: set[Sample] = set()  # Where a tiny move changes the claim grossly.

    def varied(self, **changes: object) -> "Comparison":
        """A comparison of the same claim under other constraints on the arguments."""
        arguments = replace(self.problem.arguments, **changes)  # type: ignore[arg-type]
        other = Comparison(replace(self.problem, arguments=arguments), self.rng)
        other._largest = self._largest
        return other

    def remember(self, claim: np.ndarray) -> None:
        """Record the largest size of each entry, as the scale of its rounding at every point.

        For example, 1 − sigmoid(40) is computed as 0, with a rounding error of eps times 1.
        """
        self._largest = np.maximum(self._largest, finite_sizes(claim).clip(0, _LARGEST_CANCELLED))

    def neighbourhood(self, sample: Sample) -> Neighbourhood:
        """Finite differences at a sample, with short steps if the claim is unsteady there.

        Long steps average out f's rounding and give narrow error bars. A right claim that cancels
        as f does, such as one with (1 − cos x)/x³ near 0, would fall outside those.
        """
        is_local = sample in self._unsteady
        return self.problem.reference.near(self.problem.arguments, sample.point, self.rng, is_local)

    def trials(self, sample: Sample, claim: np.ndarray, banded: bool = False) -> list[Trial]:
        """One for each reference. If `banded`, small entries get directions of their own."""
        arguments, groups = self.problem.arguments, [np.arange(claim.shape[1])]
        if banded and self.problem.kind.columns:
            groups = bands(np.abs(claim).max(axis=0) * arguments.scales(sample.point))
        found = self.problem.reference.measure(arguments, sample.point, groups, self.rng)
        return [self.judge(sample, claim, measured) for measured in found]

    def at(self, sample: Sample) -> Trial | None:
        """A trial at a further point, if f and the claim are finite there."""
        if not self.problem.subject.is_finite(sample.point):
            return None
        claim = self.problem.claimed(sample.point).matrix
        if not np.isfinite(claim).all():
            return None
        trial = self.trials(sample, claim)[0]
        return self.confirmed(trial) if 0 < trial.relative_gap() < _NEAR_MISS else trial

    def holds(self, samples: Iterable[Sample]) -> bool:
        """Whether the claim is right at those of the samples that lie in the domain."""
        confirmed = False
        for trial in filter(None, map(self.at, samples)):
            if trial.is_wrong:
                return False
            confirmed |= trial.confirms
        return confirmed

    def judge(self, sample: Sample, claim: np.ndarray, measured: Measurement) -> Trial:
        """The trial whose tolerance covers the reference's error and the claim's rounding."""
        value = finite_sizes(measured.value)
        if not measured.is_entrywise:
            value = np.maximum(value, measured.project(finite_sizes(claim), np.hypot))
        rounded = value
        if measured.is_entrywise:  # An entry may be the small difference of terms like the others.
            scales = self._scales(sample)
            if scales is not None and measured.columns is not None:
                scales = scales[measured.columns.indices]
            rounded = _pooled(value, scales, 1.0)
        rounded = rounded + measured.project(self._largest, np.hypot)
        rounding = max(_CLAIM_ROUNDINGS * EPS, SAFETY * self.problem.eps)
        tolerance = SAFETY * measured.error + _RELATIVE * value + rounding * rounded
        if sample.origin == "far":
            # Far points look only for gross errors, since the guard in log(p + 1e-12) shows there.
            tolerance += _GROSS * value.max()
        if sample in self._noise:
            tolerance += SAFETY * measured.project(self._noise[sample], np.hypot)
        return Trial(sample, claim, measured, tolerance)

    def confirmed(self, trial: Trial) -> Trial:
        """The trial judged again, after measuring the claim's rounding and the noise in f."""
        if trial.measured not in self._confirmed:
            self._confirmed[trial.measured] = self._closer_look(trial)
        return self._confirmed[trial.measured]

    def _closer_look(self, trial: Trial) -> Trial:
        if trial.sample not in self._noise and np.isfinite(trial.claim).all():
            for _ in range(1 if trial.claim.size > _LARGE else 3):
                self._measure_rounding(trial)
                trial = self.judge(trial.sample, trial.claim, trial.measured)
                if not trial.is_wrong or (trial.gaps() > _CLEAR * trial.tolerance).any():
                    break
        measured = trial.measured
        if measured.method != DIFFERENCES or not trial.is_wrong:
            return trial
        near = self.neighbourhood(trial.sample)
        # A smooth f with a clear slope has no noise that could explain a gross mismatch.
        if measured.rough or trial.signal_to_noise < _CLEAR or trial.relative_gap() < _GROSS:
            near.measure_noise()
        again = near.measure(self.problem.kind, measured.columns, measured.rows)
        return self.judge(trial.sample, trial.claim, again)

    def passes(self, trial: Trial, claim: np.ndarray, doubtful: bool = False) -> bool:
        """Whether another claim is right here. A near or `doubtful` miss gets a closer look."""
        if not (gap := trial.relative_gap(claim)):
            return True
        return (doubtful or gap < _NEAR_MISS) and not self.confirmed(trial).mismatches(claim).any()

    def _scales(self, sample: Sample) -> np.ndarray | None:
        """The scale of the variable's entry for each column, or None if columns are not inputs."""
        return self.problem.arguments.scales(sample.point) if self.problem.kind.columns else None

    def _measure_rounding(self, trial: Trial) -> None:
        """Measure the noise in claim − autodiff, from second differences over tiny moves.

        A mistake varies smoothly and leaves none. The last move is wide enough to change numbers
        that a function rounds to single precision inside.
        """
        problem, sample = self.problem, trial.sample
        is_exact = trial.measured.method != DIFFERENCES

        def gap(point: Point) -> np.ndarray:
            claim = problem.claimed(point).matrix
            return (
                claim - problem.reference.exact(problem.arguments, point)[0] if is_exact else claim
            )

        centre = trial.claim - trial.measured.value if is_exact else trial.claim
        noise = self._noise.get(sample, np.zeros(centre.shape))
        scale = max(np.abs(trial.claim).max(), self._largest.max())
        coarse = 4 * max(SINGLE_EPS, problem.eps)
        wider = (coarse,) if centre.size > _LARGE else (_FINE_NUDGE, coarse, coarse)
        for size in (LAST_PLACE, *wider):
            ahead, behind = nudges(problem.arguments, sample.point, size, self.rng)
            changes = gap(ahead) - centre, gap(behind) - centre
            if (np.abs(changes) > _GROSS * np.abs(trial.claim).max()).any():
                self._unsteady.add(sample)
            bend = np.abs(sum(changes)) / 2
            believable = np.isfinite(bend)
            if size == coarse and problem.eps < SINGLE_EPS:
                believable &= bend <= _GROSS * scale
            noise = np.where(believable, np.maximum(noise, bend), noise)
        self._noise[sample] = np.maximum(
            noise, _pooled(noise, self._scales(sample), _NOISE_QUANTILE)
        )


def _pooled(values: np.ndarray, scales: np.ndarray | None, quantile: float) -> np.ndarray:
    """A quantile over all entries, in each entry's own units if the variable is badly scaled."""
    pool = np.max if quantile == 1 else lambda array: np.quantile(array, quantile)
    plain = np.asarray(pool(values))
    return plain if scales is None else np.minimum(plain, pool(values * scales) / scales)
