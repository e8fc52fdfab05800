"""Find the assumption under which a wrong claim is right: symmetry, a simplex, orthogonality."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from matcalc.checking.arguments import (
    Point,
    adjoint,
    is_close,
    is_square,
    symmetric_part,
    with_leaves,
)
from matcalc.checking.diagnosis.evidence import Evidence
from matcalc.checking.diagnosis.missing import missing_penalty
from matcalc.checking.points.sampling import symmetric_point
from matcalc.checking.reference.measurement import Directions

_MOST_CANDIDATES = 6
_SIMPLEX = "the simplex"


class Assumption(NamedTuple):
    """A set that an argument may be assumed to lie in, such as the simplex.

    `words` follow the argument's name ("sums to one"), `place` names the set, and `ndim` lists the
    numbers of axes it applies to. `project(x)` is a point of the set near x, and `tangent(x, d)`
    the part of d that is tangent to the set.
    """

    words: str
    ndim: tuple[int, ...]
    project: Callable[[np.ndarray], np.ndarray]
    tangent: Callable[[np.ndarray, np.ndarray], np.ndarray] | None = None
    place: str = ""


def _simplex(words: str, ndim: int, axis: int) -> Assumption:
    return Assumption(
        words,
        (ndim,),
        lambda x: abs(x) / abs(x).sum(axis, keepdims=True),
        lambda x, d: d - x * d.sum(axis, keepdims=True),
        _SIMPLEX,
    )


def _sphere(words: str, ndim: int) -> Assumption:
    return Assumption(
        words,
        (ndim,),
        lambda x: x / np.linalg.norm(x, axis=-1, keepdims=True),
        lambda x, d: d - x * (x.conj() * d).real.sum(-1, keepdims=True),
        "the unit sphere",
    )


def _polar_factor(x: np.ndarray) -> np.ndarray:
    left, _, right = np.linalg.svd(x, full_matrices=False)
    return left @ right


def _along_orthogonal(x: np.ndarray, d: np.ndarray) -> np.ndarray:
    if x.shape[0] < x.shape[1]:
        return adjoint(_along_orthogonal(adjoint(x), adjoint(d)))
    return d - x @ symmetric_part(adjoint(x) @ d)


_POSITIVE = Assumption("is positive", (0, 1, 2, 3, 4), np.abs)
ASSUMPTIONS = (
    _POSITIVE,
    _simplex("sums to one", 1, 0),
    _simplex("has rows that sum to one", 2, 1),
    _simplex("has columns that sum to one", 2, 0),
    Assumption("has mean zero", (1,), lambda x: x - x.mean()),
    Assumption("has columns of mean zero", (2,), lambda x: x - x.mean(0)),
    _sphere("has length one", 1),
    Assumption("is orthogonal", (2,), _polar_factor, _along_orthogonal, "the orthogonal matrices"),
    _sphere("has rows of length one", 2),
    Assumption("holds only 0 and 1", (1, 2), lambda x: 1.0 * (x.real > 0)),
    Assumption("holds only -1 and 1", (1, 2), lambda x: np.sign(x.real)),
)


def assumed(evidence: Evidence, along: bool = True) -> str | None:
    """The sentence for the first assumption that makes the claim right.

    With an example, it must be one that the example meets. With `along`, it is enough that the
    claim is right in the directions tangent to the set, as a Riemannian gradient is.
    """
    problem, example = evidence.problem, evidence.example
    arguments = problem.arguments
    is_right_at_example = example is None or not example.is_wrong
    for i, assumption in _candidates(evidence):
        name, change = arguments.leaves[i].name, partial(_projected, assumption, i)
        if is_right_at_example and evidence.holds_at(change):
            advice = _pin_advice(evidence, [i])
            return f"It is right if {name} {assumption.words}.{advice}"
        if along and _holds_along(evidence, assumption, i):
            return (
                f"It is right along {assumption.place}: for changes after which {name} "
                f"{assumption.words}. Such a gradient serves a method that keeps that constraint."
            )
    others = [i for i in arguments.movable if i not in arguments.variable]
    groups = [[i] for i in others[:_MOST_CANDIDATES]] + [others] * (len(others) > 1)
    for group in groups if example and is_right_at_example else ():
        if advice := _pin_advice(evidence, group):
            return f"It relies on the value of {' and '.join(arguments.named(group))}.{advice}"
    return None


def _candidates(evidence: Evidence) -> Iterator[tuple[int, Assumption]]:
    arguments, point = evidence.problem.arguments, evidence.witness.sample.point
    free = [i for i in arguments.movable if i not in arguments.symmetric][:_MOST_CANDIDATES]
    for assumption in ASSUMPTIONS:
        for i in free:
            example = arguments.example[i]
            if example.ndim not in assumption.ndim or not np.isfinite(point[i]).all():
                continue
            if evidence.problem.has_example and not is_close(assumption.project(example), example):
                continue
            # Except for positivity, a set would fix a scalar, and a variable needs tangents in it.
            has_room = example.size > 1 and (assumption.tangent or i not in arguments.variable)
            if assumption is _POSITIVE or has_room:
                yield i, assumption


def _projected(assumption: Assumption, i: int, point: Point) -> Point:
    return with_leaves(point, {i: assumption.project(point[i]).astype(point[i].dtype)})


def _pin_advice(evidence: Evidence, leaves: list[int]) -> str:
    """What to pass, if holding these leaves at the example makes the claim right."""
    arguments = evidence.problem.arguments
    can_pin = evidence.problem.has_example and set(leaves).isdisjoint(arguments.variable)
    held = {i: arguments.example[i] for i in leaves}
    if not (can_pin and evidence.holds_at(partial(with_leaves, values=held))):
        return ""
    subject = "those are" if leaves[1:] else f"{arguments.leaves[leaves[0]].name} is"
    return f" If {subject} fixed, pass pin={evidence.option(leaves)}."


def _holds_along(evidence: Evidence, assumption: Assumption, i: int) -> bool:
    """Whether the claim gives the slopes within the set, though not those that leave it."""
    problem, comparison = evidence.problem, evidence.comparison
    arguments, kind = problem.arguments, problem.kind
    if not (assumption.tangent and i in arguments.variable and kind.columns and kind.order == 1):
        return False
    confirmed = False
    for sample in evidence.failed_samples(partial(_projected, assumption, i)):
        claim = problem.claimed(sample.point).matrix
        near = comparison.neighbourhood(sample)
        step = arguments.with_flat(sample.point, near.random_direction())
        step = with_leaves(step, {i: assumption.tangent(sample.point[i], step[i])})
        along = Directions(np.arange(arguments.size), arguments.flat(step), np.zeros(1, int))
        trial = comparison.judge(sample, claim, near.measure(kind, along, None))
        if trial.is_wrong:
            return False
        confirmed |= trial.confirms and trial.signal_to_noise > 1
    # A claim that omits weight decay is right along any set of constant norm. Without an example
    # in such a set, the missing term is the likelier explanation.
    is_ambiguous = assumption.place != _SIMPLEX and not problem.has_example
    return confirmed and not (is_ambiguous and missing_penalty(evidence))


def assumed_symmetry(evidence: Evidence) -> str | None:
    """The sentence for a claim that is right if one matrix is symmetric, or else all of them."""
    problem = evidence.problem
    arguments = problem.arguments
    square = [
        i
        for i in arguments.continuous
        if is_square(arguments.example[i]) and i not in arguments.symmetric
    ]
    groups = [frozenset([i]) for i in square[:_MOST_CANDIDATES]]
    for group in groups + [frozenset(square)] * (len(square) > 1):
        # By a symmetric variable, a claim may be the symmetric gradient or the general one.
        options = [group] if group.isdisjoint(arguments.variable) else [group, frozenset()]
        for kept in options:
            moved = group | _vector_of(evidence, kept)
            if not evidence.holds_at(
                partial(symmetric_point, leaves=moved), symmetric=arguments.symmetric | kept
            ):
                continue
            names = arguments.named(group)
            is_complex = np.iscomplexobj(arguments.example[min(group)])
            word = "hermitian" if is_complex else "symmetric"
            sentence = (
                f"It is right if {' and '.join(names)} {'are' if names[1:] else 'is'} "
                f"{word.capitalize() if is_complex else word}."
            )
            if not kept:
                return f"{sentence} Even then, the symmetric gradient is (G + G')/2."
            if problem.has_example:
                return f"{sentence} If so, pass symmetric={evidence.option(sorted(group))}."
            declared = ", ".join(f'{name}="{word}"' for name in names)
            return f"{sentence} If so, declare {declared}."
    return None


def _vector_of(evidence: Evidence, leaves: frozenset[int]) -> set[int]:
    """The arrays of a tangent that belong to these leaves of the variable."""
    arguments = evidence.problem.arguments
    if evidence.problem.kind.vector != "inputs":
        return set()
    return {v for i, v in zip(arguments.variable, arguments.vector, strict=True) if i in leaves}
