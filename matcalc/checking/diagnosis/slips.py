"""Search the single edits of a formula claim for one that makes it right at every point."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from itertools import islice

import numpy as np

from matcalc.checking.diagnosis.edits import edits, rescalings
from matcalc.checking.diagnosis.evidence import Diagnosis
from matcalc.checking.drafts import Draft, Evaluation, Written, built, text_of
from matcalc.checking.problem import Problem
from matcalc.checking.verdict.comparison import Trial
from matcalc.errors import MatcalcError
from matcalc.symbolic.compiling.binding import infer_sizes
from matcalc.symbolic.expression.nodes import postorder
from matcalc.symbolic.expression.text import to_text
from matcalc.symbolic.formula import Formula

_MOST_CANDIDATES = 8_000  # Of each kind of slip. A time limit would not be reproducible.
_LARGEST = 400  # Operations in a claim that is searched, when it is written out in full.
_LONGEST_QUOTE = 60


def single_slip(problem: Problem, trials: list[Trial]) -> Diagnosis | None:
    """The first kind of edit that mends the claim, made where it gives the shortest formula."""
    if (written := _searchable(problem, trials)) is None:
        return None
    is_right = _test(problem, written, trials)
    for edit in edits(written.factors):
        rewrites = cache(lambda part, edit=edit: list(dict.fromkeys(edit.rewrites(part))))
        found = [
            (built(mended), old, new, root)
            for root in written.drafts
            for old, new, mended in islice(_candidates(root, rewrites), _MOST_CANDIDATES)
            if is_right(mended)
        ]
        if found:
            node, old, new, root = min(found, key=lambda option: len(to_text(option[0])))
            formula = Formula(node, written.declared)
            message = f"{edit.sentence} {_advice(old, new, root, formula)}"
            return Diagnosis(edit.label, message, repair=formula)
    return None


def rescaled(problem: Problem, trials: list[Trial], factor: float | None) -> Formula | None:
    """A claim that is a multiple of the derivative, with its constant put right."""
    if not factor or (written := _searchable(problem, trials)) is None:
        return None
    candidates = rescalings(written.drafts[0], factor, dict(problem.sizes or {}))
    mended = next(filter(_test(problem, written, trials), candidates), None)
    return None if mended is None else Formula(built(mended), written.declared)


def _searchable(problem: Problem, trials: list[Trial]) -> Written | None:
    """The claim, if it is a formula that is short enough to search and has a reference."""
    written = problem.written
    if written is None or len(problem.layout.blocks) > 1 or not any(t.known.any() for t in trials):
        return None
    lengths: dict[Draft, int] = {}
    for part in postorder(written.drafts[0], lambda part: part.args):
        lengths[part] = 1 + sum(lengths[arg] for arg in part.args)
    return written if lengths[written.drafts[0]] <= _LARGEST else None


def _test(problem: Problem, written: Written, trials: list[Trial]) -> Callable[[Draft], bool]:
    """A test of whether a draft is right in every trial. Most fail in the first."""
    symbols = {s.name: s for s in written.declared}
    shape = problem.layout.blocks[0].shape
    stacked = problem.layout.shape if len(shape) > 2 else shape  # The shape of a kron form.

    @cache
    def evaluation(trial: Trial) -> Evaluation:
        given = dict(zip(written.names, trial.sample.point, strict=False))
        arrays = {name: np.asarray(value) for name, value in given.items() if not callable(value)}
        shapes = {name: value.shape for name, value in arrays.items() if name in symbols}
        return Evaluation(given | arrays, problem.sizes or infer_sizes(symbols, shapes, {}))

    def passes(draft: Draft, trial: Trial) -> bool:
        with suppress(MatcalcError, KeyError):  # A size may be unknown, or not that of the example.
            value = evaluation(trial)(draft)
            if value is not None and value.shape in (shape, stacked):
                matrix = problem.as_matrix(value.reshape(shape, order="F"), trial.sample.point)
                return not trial.mismatches(matrix).any()
        return False

    wrong_first = sorted(trials, key=lambda trial: not trial.is_wrong)
    return lambda draft: all(passes(draft, trial) for trial in wrong_first)


def _candidates(
    root: Draft, rewrites: Callable[[Draft], list[Draft]]
) -> Iterator[tuple[Draft, Draft, Draft]]:
    """Each edit as (old part, new part, edited claim), at one occurrence and then at all of them.

    Large parts come first, since inv(X)' reads better than inv(X').
    """
    places = sorted(_places(root), key=lambda place: -place[0])
    for _, part, put in places:
        yield from ((part, new, put(new)) for new in rewrites(part))
    parts = [part for _, part, _ in places]
    for part in dict.fromkeys(part for part in parts if parts.count(part) > 1):
        yield from ((part, new, _replaced(root, part, new)) for new in rewrites(part))


def _places(part: Draft) -> list[tuple[int, Draft, Callable[[Draft], Draft]]]:
    """Each occurrence of a part: its length, the part, and a function that puts another there."""
    found = []
    for k, arg in enumerate(part.args):
        for length, inner, put in _places(arg):

            def put_within(new: Draft, k: int = k, put: Callable = put) -> Draft:
                return Draft(part.op, (*part.args[:k], put(new), *part.args[k + 1 :]), part.detail)

            found.append((length, inner, put_within))
    return [*found, (1 + len(found), part, lambda new: new)]


def _replaced(root: Draft, old: Draft, new: Draft) -> Draft:
    if root == old or not root.args:
        return new if root == old else root
    return Draft(root.op, tuple(_replaced(arg, old, new) for arg in root.args), root.detail)


def _advice(old: Draft, new: Draft, root: Draft, mended: Formula) -> str:
    # Quote only the operand that changed, if just one did.
    while (old.op, len(old.args)) == (new.op, len(new.args)):
        changed = [pair for pair in zip(old.args, new.args, strict=True) if pair[0] != pair[1]]
        if len(changed) != 1 or changed[0][0].op == changed[0][1].op == "leaf":
            break
        old, new = changed[0]
    before, after = text_of(old), text_of(new)
    if old == root or not (before and after) or len(before) > _LONGEST_QUOTE:
        return f"It should be {mended}."
    return f"Write {after} for {before}, which gives {mended}."
