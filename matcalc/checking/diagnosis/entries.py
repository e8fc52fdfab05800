"""A mistake in a few entries."""

from collections.abc import Iterator

import numpy as np

from matcalc.checking.diagnosis.evidence import FIT_MARGIN, Diagnosis, Evidence
from matcalc.checking.diagnosis.locating import Locator
from matcalc.checking.diagnosis.wording import entries_sentence, factor_sentence
from matcalc.checking.layout import Block

_FEW = 0.25  # The largest share of wrong entries that counts as a local mistake.
_MOST_ARRAYS_DESCRIBED = 3


def few_entries(evidence: Evidence) -> Diagnosis | None:
    if evidence.located is None or evidence.located.share > _FEW:
        return None
    # A special example may hide most of a mistake, so generic points must agree.
    others = [
        trial
        for trial in evidence.trials
        if trial.sample is not evidence.witness.sample and trial.is_wrong
        if evidence.witness.sample.origin != "example" or trial.sample.origin != "far"
    ]
    shares = [trial.mismatches().mean() for trial in others if trial.measured.is_entrywise]
    if others and not shares and evidence.locator.is_small:
        shares = [Locator(evidence.comparison, others[0]).by_entry().share]
    if max(shares, default=0) > _FEW:
        return None
    return Diagnosis("entries", " ".join(describe_arrays(evidence, always=True)))


def describe_arrays(evidence: Evidence, always: bool) -> Iterator[str]:
    """Sentences on where each array is wrong. Unless `always`, only if the fix is simple."""
    assert evidence.located is not None
    seen = [block for block in evidence.faulty if block.of(evidence.mask).any()]
    described = seen[:_MOST_ARRAYS_DESCRIBED]
    for block in described:
        if (hint := _local_hint(evidence, block)) or always:
            is_sample = not evidence.located.is_complete
            yield entries_sentence(block.of(evidence.mask), block.name, is_sample)
            yield from filter(None, [hint])
    if always and (others := [block.name for block in evidence.faulty if block not in described]):
        yield f"Also at fault: {', '.join(others)}."


def _local_hint(evidence: Evidence, block: Block) -> str | None:
    """A simple correction of just the wrong entries in one block."""
    witness = evidence.witness
    wrong = witness.mismatches() & (witness.measured.project(evidence.within([block])) > 0)
    if not witness.projected[wrong].any():
        return "The claim is zero there."
    factor = witness.ratio(wrong) if wrong.sum() > 1 else np.nan
    if (
        not factor
        or not np.isfinite(factor)
        or witness.mismatches(witness.claim / factor)[wrong].any()
    ):
        return None
    error = float((witness.tolerance / np.abs(witness.measured.value))[wrong].min())
    return factor_sentence(factor, FIT_MARGIN * error, evidence.lengths(), "true value there")
