"""Name a mistake. A name is given only if its repair makes the claim right at every point tried."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from matcalc.checking.arguments import Point, is_square, with_leaves
from matcalc.checking.comparison import Comparison, Trial
from matcalc.checking.constraints import symmetric_point
from matcalc.checking.layout import Block
from matcalc.checking.missing import familiar_gap, missing_term
from matcalc.checking.problem import Problem
from matcalc.checking.sampling import Sample
from matcalc.checking.wording import entries_sentence, factor_sentence

_FEW = 0.25  # The largest share of wrong entries that counts as a local mistake.
_MOST_CANDIDATES = 6
_MOST_LEAVES_DESCRIBED = 3


class Diagnosis(NamedTuple):
    mistake: str
    message: str
    factor: float | None = None


@dataclass
class Evidence:
    """All trials of a wrong claim, the one that the report shows, and the block at fault in it."""

    comparison: Comparison
    trials: list[Trial]
    witness: Trial

    def __post_init__(self) -> None:
        self.problem: Problem = self.comparison.problem
        measured = self.witness.measured
        self.mask = measured.scatter(self.witness.mismatches(), self.witness.claim.shape, False)
        blocks = self.problem.layout.blocks
        self.faulty = [block for block in blocks if block.of(self.mask).any()]
        self.block: Block = (self.faulty or blocks)[0]

    def repaired_by(self, repair: Callable[[np.ndarray], np.ndarray]) -> bool:
        return not any(trial.mismatches(repair(trial.claim)).any() for trial in self.trials)

    def holds_at(self, change: Callable[[Point], Point], **constraints: object) -> bool:
        """Whether the claim is right once the points where it failed are changed."""
        failed = [trial.sample for trial in self.trials if trial.is_wrong]
        # The example may be special in other ways too, so a generic point comes first.
        distinct = {id(sample): sample for sample in failed}.values()
        chosen = sorted(distinct, key=lambda sample: sample.origin == "example")
        if not self.trials[0].measured.is_entrywise:
            chosen = chosen[:1]
        samples = [Sample(change(sample.point), sample.origin) for sample in chosen]
        return self.comparison.varied(**constraints).holds(samples)


def diagnose(evidence: Evidence) -> Diagnosis:
    """The first label that fits, and a sentence that says what to change."""
    tests = (_nonfinite, _constant_factor, _transpose, _symmetry, _entries, _missing_term)
    found = next(filter(None, (test(evidence) for test in tests)), None) or _other(evidence)
    message = found.message
    if len(evidence.problem.layout.blocks) > 1 and evidence.faulty and found.mistake != "entries":
        names = [block.name for block in evidence.faulty]
        everywhere = len(names) == len(evidence.problem.layout.blocks)
        listed = ", ".join(names[:4]) + (", ..." if len(names) > 4 else "")
        message += f" At fault: {'every leaf, ' * everywhere}{listed}."
    return found._replace(message=message)


def _nonfinite(evidence: Evidence) -> Diagnosis | None:
    bad = ~np.isfinite(evidence.witness.claim)
    if not bad.any():
        return None
    return Diagnosis(
        "nonfinite",
        f"The claim has NaN or infinity in {bad.sum()} of {bad.size} entries, where the "
        f"{evidence.problem.noun} is finite. Look for 0/0, an overflow, or a log or root of a "
        "negative number.",
    )


def _ratio(trial: Trial, where: np.ndarray | bool = True) -> float:
    """The multiple of the reference that is nearest to the claim."""
    return trial.multiple(trial.measured.project(trial.claim), trial.measured.value * where)


def _sharpness(trial: Trial) -> float:
    return float(
        np.nan_to_num(np.abs(trial.measured.value) / trial.tolerance).max() * trial.known.any()
    )


def _constant_factor(evidence: Evidence) -> Diagnosis | None:
    noun = evidence.problem.noun
    if evidence.repaired_by(np.negative):
        message = f"The claim is minus the {noun}. Flip its sign, or a difference within it."
        return Diagnosis("sign", message, -1.0)
    best = max(evidence.trials, key=_sharpness)
    if _sharpness(best) <= 1:  # Any claim is some huge multiple of rounding noise.
        return None
    clear = [trial for trial in evidence.trials if _sharpness(trial) > 1]
    weights = [min(_sharpness(trial), 1e16) ** 2 for trial in clear]
    factor = float(np.average([_ratio(trial) for trial in clear], weights=weights))
    if not (factor and np.isfinite(factor) and evidence.repaired_by(lambda claim: claim / factor)):
        return None
    sentence = factor_sentence(factor, 4 / _sharpness(best), _lengths(evidence.problem), noun)
    return Diagnosis("factor", sentence, factor)


def _lengths(problem: Problem) -> dict[str, int]:
    if problem.sizes is not None:
        return problem.sizes
    lengths = {}
    for leaf, value in zip(problem.arguments.leaves, problem.arguments.example, strict=True):
        shape: tuple[int, ...] = getattr(value, "shape", ())
        if len(shape) > 1:
            lengths[f"the rows of {leaf.name}"] = shape[0]
            lengths[f"the columns of {leaf.name}"] = shape[1]
        lengths[f"the entries of {leaf.name}"] = math.prod(shape)
    for array in problem.captured:
        if array.ndim:
            lengths.setdefault(
                f"the length of an array of shape {array.shape} that f uses", len(array)
            )
    return lengths


def _in_blocks(blocks: list[Block], change: Callable) -> Callable[[np.ndarray], np.ndarray]:
    def repair(claim: np.ndarray) -> np.ndarray:
        repaired = claim.copy()
        for block in blocks:
            target = repaired[block.rows, block.columns]
            target[...] = change(block.of(claim)).reshape(target.shape)
        return repaired

    return repair


def _square_blocks(evidence: Evidence) -> list[Block]:
    blocks = evidence.faulty or evidence.problem.layout.blocks
    return [block for block in blocks if is_square(block.of(evidence.mask))]


def _transpose(evidence: Evidence) -> Diagnosis | None:
    blocks = _square_blocks(evidence)
    if not blocks or not evidence.repaired_by(_in_blocks(blocks, np.matrix_transpose)):
        return None
    problem = evidence.problem
    message = f"The claim is the transpose of the {problem.noun}."
    if condition := _symmetric_condition(evidence):
        return Diagnosis("transpose", f"{message} {condition}")
    if problem.kind == "jacobian":
        message += " A Jacobian has a row for each output and a column for each input."
    elif problem.kind == "gradient":
        message += " Entry [i, j] must be the derivative by entry [i, j] of the variable."
    return Diagnosis("transpose", message)


def _symmetric_condition(evidence: Evidence) -> str | None:
    """The sentence for a claim that is right if one matrix is symmetric, or else all of them."""
    problem = evidence.problem
    arguments = problem.arguments
    square = [
        i
        for i in arguments.real
        if is_square(arguments.example[i]) and i not in (*arguments.symmetric, *arguments.direction)
    ]
    groups = [frozenset([i]) for i in square[:_MOST_CANDIDATES]]
    for group in groups + [frozenset(square)] * (len(square) > 1):
        # By a symmetric variable, a claim may be the symmetric gradient or the general one.
        options = [group] if group.isdisjoint(arguments.variable) else [group, frozenset()]
        for kept in options:
            change = partial(symmetric_point, leaves=group)
            if not evidence.holds_at(change, symmetric=arguments.symmetric | kept):
                continue
            names = [arguments.leaves[i].name for i in sorted(group)]
            subject = f"{' and '.join(names)} {'are' if names[1:] else 'is'}"
            sentence = f"It is right only if {subject} symmetric."
            if not kept:
                return f"{sentence} Even then, the symmetric gradient is (G + G')/2."
            if problem.sizes is not None:
                declared = ", ".join(f'{name}="symmetric"' for name in names)
                return f"{sentence} If so, declare {declared}."
            return f"{sentence} If so, pass symmetric={_option(problem, sorted(group))}."
    return None


def _option(problem: Problem, leaves: list[int]) -> str:
    """How `pin` and `symmetric` name these leaves."""
    found = [problem.arguments.leaves[i] for i in leaves]
    items = [
        leaf.argument if leaf.name == f"args[{leaf.argument}]" else leaf.name for leaf in found
    ]
    return repr(items if items[1:] else items[0])


def _symmetry(evidence: Evidence) -> Diagnosis | None:
    blocks = _square_blocks(evidence)
    if blocks and evidence.repaired_by(_in_blocks(blocks, lambda part: (part + part.mT) / 2)):
        message = (
            f"The {evidence.problem.noun} is symmetric and the claim G is not. Use (G + G')/2."
        )
        return Diagnosis("symmetry", message)
    if condition := _symmetric_condition(evidence):
        return Diagnosis("symmetry", "The claim assumes symmetry. " + condition)
    return None


def _entries(evidence: Evidence) -> Diagnosis | None:
    witness = evidence.witness
    comparable = [
        trial
        for trial in evidence.trials
        if trial.measured.is_entrywise
        and (witness.sample.origin != "example" or trial.sample.origin != "far")
    ]
    if not evidence.faulty or max(trial.mismatches().mean() for trial in comparable) > _FEW:
        return None
    sentences = []
    for block in evidence.faulty[:_MOST_LEAVES_DESCRIBED]:
        sentences += [_where(evidence, block), *_local_hints(evidence, block)]
    if others := evidence.faulty[_MOST_LEAVES_DESCRIBED:]:
        sentences.append(f"Also at fault: {', '.join(block.name for block in others)}.")
    return Diagnosis("entries", " ".join([*sentences, *_conditions(evidence)]))


def _missing_term(evidence: Evidence) -> Diagnosis | None:
    term = missing_term(evidence.comparison, evidence.trials, evidence.witness)
    return (
        Diagnosis("missing-term", f"The claim leaves out {term}. Add its derivative.")
        if term
        else None
    )


def _where(evidence: Evidence, block: Block) -> str:
    is_sample = evidence.witness.measured.value.shape != evidence.witness.claim.shape
    return entries_sentence(block.of(evidence.mask), block.name, is_sample)


def _local_hints(evidence: Evidence, block: Block) -> Iterator[str]:
    """A simple repair of just the wrong entries in one block."""
    witness, mask = evidence.witness, np.zeros_like(evidence.mask)
    mask[block.rows, block.columns] = evidence.mask[block.rows, block.columns]
    wrong = witness.mismatches() & (witness.measured.project(1.0 * mask, bound=True) > 0)
    found = witness.measured.project(witness.claim)
    if not wrong.any():
        return
    if not found[wrong].any():
        yield "The claim is zero there."
        return
    factor = _ratio(witness, wrong) if found.size > 1 else np.nan
    if (
        factor
        and np.isfinite(factor)
        and not witness.mismatches(witness.claim / factor)[wrong].any()
    ):
        error = float((witness.tolerance / np.abs(witness.measured.value))[wrong].min())
        yield factor_sentence(factor, 4 * error, _lengths(evidence.problem), "true value there")


def _other(evidence: Evidence) -> Diagnosis:
    witness, noun = evidence.witness, evidence.problem.noun
    if max(map(_sharpness, evidence.trials)) <= 1:
        return Diagnosis("other", f"The {noun} is zero, and the claim is not.")
    gap = np.abs(witness.measured.project(witness.claim) - witness.measured.value)
    size = np.nanmax(np.abs(witness.measured.value))
    amount = f"{np.nanmax(gap):.3g}, where its largest entry is {size:.3g}"
    hints = [*_scaling(evidence)]
    if not hints and (local := [*_local_hints(evidence, evidence.block)]):
        hints = [_where(evidence, evidence.block), *local]
    if not hints and (gap_is := familiar_gap(evidence.comparison, witness)):
        hints = [f"It lacks a part {gap_is}: check that term's coefficient."]
    hints = [*_conditions(evidence), *hints]
    return Diagnosis(
        "other", " ".join([f"The claim differs from the {noun} by up to {amount}.", *hints])
    )


def _scaling(evidence: Evidence) -> Iterator[str]:
    """A factor that changes from point to point, as when the chain rule loses its outer part."""
    wrong = [trial for trial in evidence.trials if trial.is_wrong]
    ratios = np.array([_ratio(trial) for trial in wrong])
    if not (np.isfinite(ratios).all() and ratios.all()) or any(
        trial.mismatches(trial.claim / ratio).any()
        for trial, ratio in zip(wrong, ratios, strict=True)
    ):
        return
    arguments = evidence.problem.arguments
    for i in arguments.real:
        values = np.array([trial.sample.point[i] for trial in wrong])
        for exponent in (-1, 1, -2, 2) if values.ndim == 1 and len(wrong) > 1 else ():
            if np.allclose(ratios, values**exponent, rtol=1e-3, atol=0):
                power = "" if abs(exponent) == 1 else "^2"
                verb = "Multiply" if exponent < 0 else "Divide"
                yield f"{verb} it by {arguments.leaves[i].name}{power}."
                return
    if evidence.witness.claim.size > 1:
        yield "It is off by a factor that varies: is the outer derivative of a chain rule missing?"


def _conditions(evidence: Evidence) -> Iterator[str]:
    """What the claim relies on: signs, or an argument that has its example's value."""
    problem, example = evidence.problem, evidence.trials[0]
    arguments = problem.arguments
    if problem.sizes is None and (example.sample.origin != "example" or example.is_wrong):
        return
    for i in arguments.movable[:_MOST_CANDIDATES]:
        name, value = arguments.leaves[i].name, arguments.example[i]
        can_pin, advice = problem.sizes is None and i not in arguments.variable, ""
        if can_pin and evidence.holds_at(partial(with_leaves, values={i: value})):
            option = _option(problem, [i])
            advice = f" If {name} is fixed, pass pin={option}."
        negative = (evidence.witness.sample.point[i] < 0).any()
        if negative and evidence.holds_at(partial(_positive, i)):
            yield f"It is right only if {name} is positive.{advice}"
            return
        if advice:
            yield f"It relies on the value of {name}.{advice}"
            return


def _positive(i: int, point: Point) -> Point:
    return with_leaves(point, {i: abs(point[i])})
