"""Find the term that a claim leaves out."""

from collections.abc import Iterator

import numpy as np

from matcalc.checking.arguments import Arguments, Point, is_square, with_leaves
from matcalc.checking.comparison import Comparison, Trial
from matcalc.checking.problem import Term
from matcalc.checking.sampling import Sample, samples_around

_MOST_ARGUMENTS = 6


def missing_term(comparison: Comparison, trials: list[Trial], witness: Trial) -> str | None:
    """A description of the added term of f whose derivative would make the claim right."""
    if (terms := comparison.problem.terms()) is not None:
        found = next((term for term in terms if _is_all_that_lacks(term, trials)), None)
        is_formula = comparison.problem.sizes is not None
        hint = None if is_formula or not found else familiar_gap(comparison, witness)
        return found and found.description + (f", {hint}" if hint else "")
    # The terms cannot be seen, so go by how the function behaves.
    ignored = _ignored_argument(comparison, trials, witness)
    hint = familiar_gap(comparison, witness)
    if ignored:
        return f"the term in {ignored}" + (f", {hint}" if hint else "")
    return hint and f"a term {hint}"


def _is_all_that_lacks(term: Term, trials: list[Trial]) -> bool:
    explained = False
    for trial in trials:
        try:
            rest = trial.measured.project(term.without(trial.sample.point))
        except (TypeError, ValueError):  # A term that gives a sum its shape cannot go.
            return False
        gap = np.abs(trial.measured.project(trial.claim) - rest)
        if (trial.known & (gap > trial.tolerance + 1e-8 * np.abs(rest))).any():
            return False
        explained |= trial.is_wrong and bool(np.isfinite(rest).all())
    return explained


def _ignored_argument(comparison: Comparison, trials: list[Trial], witness: Trial) -> str | None:
    """An argument that the claim does not use, and that makes it right by being zero."""
    problem = comparison.problem
    arguments, point = problem.arguments, witness.sample.point
    others = [i for i in arguments.real if i not in (*arguments.variable, *arguments.direction)]
    for i in others[:_MOST_ARGUMENTS]:
        zero = {i: np.zeros_like(point[i])}
        without = problem.claimed(with_leaves(point, zero))
        if without is None or not np.array_equal(without, witness.claim):
            continue
        generic = [trial.sample for trial in trials if trial.sample.origin == "near"][:1]
        samples = [Sample(with_leaves(s.point, zero), s.origin) for s in (witness.sample, *generic)]
        if comparison.holds(samples):
            return arguments.leaves[i].name
    return None


def familiar_gap(comparison: Comparison, witness: Trial) -> str | None:
    """Words for reference − claim, if that is a fixed multiple of a common penalty's derivative."""
    problem = comparison.problem
    arguments = problem.arguments
    if problem.kind in ("jacobian", "equation") or not witness.claim.any():
        return None
    fits = dict(_fits(arguments, problem.kind, witness))
    if not fits:
        return None
    # The multiple must stay the same when the variable alone moves.
    held = frozenset(arguments.real) - set(arguments.variable)
    local = comparison.varied(example=witness.sample.point, pinned=held)
    around = samples_around(local.problem.arguments, problem.objective.is_finite, comparison.rng)
    for trial in local.run([next((s for s in around if s.origin == "near"), witness.sample)]):
        shapes = dict(_penalties(arguments, problem.kind, trial.sample.point))
        for name, weight in fits.items():
            slack = _slack(witness) * abs(weight) * np.abs(shapes[name])
            gap = trial.measured.project(trial.claim + weight * shapes[name]) - trial.measured.value
            if not (np.abs(gap) > trial.tolerance + trial.measured.project(slack, True)).any():
                return f"whose {problem.noun} is {weight:.4g}*{name}"
    return None


def _slack(trial: Trial) -> float:
    """The relative error in a multiple that is fitted to reference − claim."""
    gap = np.abs(trial.measured.value - trial.measured.project(trial.claim))
    return 4 * float(np.nanmin(trial.tolerance / gap))


def _fits(arguments: Arguments, kind: str, trial: Trial) -> Iterator[tuple[str, float]]:
    measured = trial.measured
    gap = measured.value - measured.project(trial.claim)
    for name, shape in _penalties(arguments, kind, trial.sample.point):
        weight = trial.multiple(gap, measured.project(shape))
        if np.isfinite(weight) and not trial.mismatches(trial.claim + weight * shape).any():
            yield name, weight


def _penalties(arguments: Arguments, kind: str, point: Point) -> Iterator[tuple[str, np.ndarray]]:
    """The derivatives of common penalties on each leaf of the variable, and on all of it."""
    zero = tuple(np.zeros_like(v) if i in arguments.variable else v for i, v in enumerate(point))
    if kind == "hessian":
        yield "I", np.eye(arguments.size)
        return
    if kind == "hvp":
        yield "v", arguments.flat(point, arguments.direction)[None]
        return
    if len(arguments.variable) > 1:
        yield "(the variable)", arguments.flat(point)[None]
        matrices = {i: point[i] for i in arguments.variable if point[i].ndim > 1}
        yield "(each weight matrix)", arguments.flat(with_leaves(zero, matrices))[None]
    for i in arguments.variable[: 4 * _MOST_ARGUMENTS]:
        for name, shape in _leaf_penalties(arguments, point, i):
            yield name, arguments.flat(with_leaves(zero, {i: shape}))[None]


def _leaf_penalties(arguments: Arguments, point: Point, i: int) -> Iterator[tuple[str, np.ndarray]]:
    x, name = point[i], arguments.leaves[i].name
    yield name, x
    yield "ones", np.ones_like(x)
    yield f"sign({name})", np.sign(x)
    yield f"{name}/norm({name})", x / np.linalg.norm(x)
    yield f"1/{name}", 1 / x
    yield f"{name}**3", x**3
    yield f"exp({name})", np.exp(x)
    yield f"(log({name}) + 1)", np.log(x) + 1
    yield f"({name} - mean({name}))", x - x.mean()
    if x.ndim == 1 and x.size > 2:
        yield f"(the second difference of {name})", np.diff(x, 2, prepend=x[0], append=x[-1])
    if x.ndim == 2 and is_square(x):
        yield "I", np.eye(len(x))
        yield f"inv({name})'", np.linalg.pinv(np.nan_to_num(x)).T
    for j in arguments.real:
        if j not in arguments.variable and point[j].shape == x.shape:
            other = arguments.leaves[j].name
            yield other, point[j]
            yield f"({name} - {other})", x - point[j]
