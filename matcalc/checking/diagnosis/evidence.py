"""What is known of a wrong claim, and the experiments that a diagnosis may make on it."""

import math
from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple, TypeAlias

import numpy as np

from matcalc.checking.arguments import Point
from matcalc.checking.diagnosis.locating import Located, Locator
from matcalc.checking.layout import Block
from matcalc.checking.points.sampling import Sample
from matcalc.checking.report import Verdict
from matcalc.checking.verdict.comparison import Comparison, Trial
from matcalc.symbolic.formula import Formula

Correction: TypeAlias = Callable[[Trial], np.ndarray]
"""The claim of a trial, mended."""

FIT_MARGIN = 4  # Error bars within which a fitted factor may equal a simple one, such as 1/n.

_MOST_RETRIED = 4  # Failed points that are tried again under an assumption.
_MANY_TRIALS = 4  # Among more trials than this, a single miss may be the reference's own error.


class Diagnosis(NamedTuple):
    """A label and its sentences. With no label, the mismatch is explained and `verdict` holds.

    `correction` acts on the claim's values. `repair` is a mended formula, as in `Report`.
    """

    mistake: str | None
    message: str
    factor: float | None = None
    correction: Correction | None = None
    condition: str | None = None
    verdict: Verdict = "wrong"
    repair: Formula | None = None


class Evidence:
    """All trials of a wrong claim, and the one that the report shows.

    Finite differences start with random directions, so `faulty` starts as every block. It narrows,
    and `mask` fills, as the fault is located.
    """

    def __init__(self, comparison: Comparison, trials: list[Trial], witness: Trial) -> None:
        self.comparison, self.problem = comparison, comparison.problem
        # No correction of a finite mistake could mend a NaN at another point, so leave those out.
        is_finite = np.isfinite(witness.claim).all()
        self.trials = [t for t in trials if not is_finite or np.isfinite(t.claim).all()]
        self.faulty = list(self.problem.layout.blocks)
        self.located: Located | None = None
        self.locator = Locator(comparison, witness)
        self._show(witness)

    def _show(self, trial: Trial) -> None:
        """Make this trial the witness, and narrow `faulty` by its wrong entries."""
        self.witness = trial
        wrong = trial.mismatches()
        self.mask = trial.measured.scatter(wrong, trial.claim.shape, False)
        if trial.measured.is_entrywise:
            self.located = self.located or Located(trial, wrong.mean(), True)
            found = [block for block in self.faulty if block.of(self.mask).any()]
            # A sample may have missed an array.
            self.faulty = (
                found
                if self.located.is_complete
                else sorted(self.faulty, key=lambda block: block not in found)
            )

    @property
    def block(self) -> Block:
        return self.faulty[0]

    def locate_arrays(self) -> None:
        if self.located or len(self.faulty) == 1:
            return
        trial = self.locator.by_array()
        if trial.is_wrong:
            self.trials.append(trial)
            wrong = trial.mismatches()
            self.faulty = [
                block
                for block in self.faulty
                if trial.measured.project(self.within([block]), np.maximum)[wrong].any()
            ]

    def locate_entries(self) -> None:
        if self.located is None and (located := self.locator.by_entry()).trial.is_wrong:
            self.located = located
            self.trials.append(located.trial)
            self._show(located.trial)

    def within(self, blocks: Sequence[Block]) -> np.ndarray:
        """A matrix of ones in these blocks, and of zeros elsewhere."""
        inside = np.zeros(self.witness.claim.shape)
        for block in blocks:
            inside[block.rows, block.columns] = 1
        return inside

    def corrected_by(self, correction: Correction) -> bool:
        """Whether a correction makes the claim right everywhere. Near misses get a closer look."""
        correction = cache(correction)
        if self.witness.mismatches(correction(self.witness)).any():
            return False
        gaps = {trial: trial.relative_gap(correction(trial)) for trial in self.trials}
        # The largest misses come first, since rejecting them costs no calls.
        missed = sorted(filter(gaps.get, gaps), key=gaps.__getitem__, reverse=True)
        is_lone = len(missed) == 1 and len(gaps) > _MANY_TRIALS
        return all(self.comparison.passes(trial, correction(trial), is_lone) for trial in missed)

    def failed_samples(self, change: Callable[[Point], Point]) -> list[Sample]:
        """A few points where the claim failed, after `change`. Generic points come first."""
        if self.witness.sample.branch:  # Any change that left the branch would seem to help.
            return []
        distinct = dict.fromkeys(trial.sample for trial in self.trials if trial.is_wrong)
        chosen = sorted(distinct, key=lambda sample: sample.origin == "example")
        return [Sample(change(sample.point), sample.origin) for sample in chosen[:_MOST_RETRIED]]

    def holds_at(self, change: Callable[[Point], Point], **constraints: object) -> bool:
        """Whether the claim is right once the points where it failed are changed."""
        return self.comparison.varied(**constraints).holds(self.failed_samples(change))

    @property
    def example(self) -> Trial | None:
        return next((trial for trial in self.trials if trial.sample.origin == "example"), None)

    def lengths(self) -> dict[str, int]:
        """The sizes in the problem, by name or by a description."""
        problem = self.problem
        if problem.sizes is not None:
            return dict(problem.sizes)
        lengths = {}
        for leaf, value in zip(problem.arguments.leaves, problem.arguments.example, strict=True):
            shape: tuple[int, ...] = getattr(value, "shape", ())
            if len(shape) > 1:
                lengths[f"the rows of {leaf.name}"] = shape[0]
                lengths[f"the columns of {leaf.name}"] = shape[1]
            lengths[f"the entries of {leaf.name}"] = math.prod(shape)
        for array in problem.subject.reach.arrays:
            if array.ndim:
                words = f"the length of an array of shape {tuple(array.shape)} that f uses"
                lengths.setdefault(words, len(array))
        return lengths

    def option(self, leaves: Sequence[int]) -> str:
        """How `pin` and `symmetric` name these leaves."""
        found = [self.problem.arguments.leaves[i] for i in leaves]
        items = [x.argument if x.name == f"args[{x.argument}]" else x.name for x in found]
        return repr(items if items[1:] else items[0])


def in_blocks(blocks: Sequence[Block], change: Callable[[np.ndarray], np.ndarray]) -> Correction:
    """The correction that changes the claim's arrays in these blocks."""

    def correction(trial: Trial) -> np.ndarray:
        corrected = trial.claim.copy()
        for block in blocks:
            block.put(corrected, change(block.of(trial.claim)))
        return corrected

    return correction
