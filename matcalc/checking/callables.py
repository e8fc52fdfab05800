"""Check a derivative that is given as a Python function, at an example and around it."""

import inspect
import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import jax
import numpy as np

from matcalc.checking.arguments import (
    Arguments,
    Point,
    Selection,
    is_symmetric,
    parameter_names,
    read_arguments,
)
from matcalc.checking.captures import captured_arrays, checking_scope, time_limit
from matcalc.checking.constraints import infer_constraints, with_symmetric
from matcalc.checking.function import Function, Objective, precision, varies
from matcalc.checking.layout import Layout, Misshapen
from matcalc.checking.problem import Problem, cheaper_mode, layout_for
from matcalc.checking.reference import Reference
from matcalc.checking.report import Report
from matcalc.checking.sampling import samples_around
from matcalc.checking.terms import function_terms
from matcalc.checking.verdict import decide
from matcalc.errors import InputError

_LEAST_PATIENCE = 2.0  # Seconds for one call at a new point.


@dataclass(frozen=True)
class Options:
    """The options of `check`. `modes` names the modes of autodiff, where one will not do."""

    wrt: Any
    kind: str | None
    pin: Any = ()
    symmetric: Selection = ()
    seed: int = 0
    modes: tuple[str, ...] = ()


def check_callables(
    f: Callable, claimed: Callable | None, args: Sequence[Any], options: Options
) -> Report:
    if not args:
        raise InputError("check needs example arguments, as in check(f, claimed, x).")
    if options.kind == "hvp":
        f, claimed, arguments = _with_direction(f, claimed, args, options)
    else:
        names = max((parameter_names(g)[: len(args)] for g in (f, claimed or f)), key=len)
        arguments = read_arguments(args, names, options.wrt)
    arguments = _with_options(arguments, options)
    captured = captured_arrays(f, claimed)
    prepare = partial(_prepare, f, claimed, arguments, options, captured)
    with checking_scope(captured):
        if (report := _in_float64(prepare, options)) is not None:
            return report
    # Code such as a scan over a float32 carry fails in float64. A real fault is raised again here.
    with checking_scope(captured, x64=jax.enable_x64.value):
        report = _run(prepare(own_dtype=True), options)
    note = "The functions fail in float64, so they were checked at their own precision."
    return replace(report, notes=(*report.notes, note))


def _in_float64(prepare: Callable[..., Problem], options: Options) -> Report | None:
    try:
        problem = prepare(own_dtype=False)
    except InputError:
        raise
    except Exception:
        return None
    return _run(problem, options)


def _with_options(arguments: Arguments, options: Options) -> Arguments:
    symmetric = arguments.select(options.symmetric, "symmetric")
    for i in symmetric:
        if i not in arguments.real or not is_symmetric(arguments.example[i]):
            raise InputError(
                f"symmetric= names {arguments.leaves[i].name}, whose example is not a symmetric "
                "matrix of floats. Pass (A + A.T)/2 as the example."
            )
    pinned = arguments.pinned | arguments.select(options.pin, "pin")
    return with_symmetric(replace(arguments, pinned=pinned), symmetric)


def _accepts(function: Callable, count: int) -> bool:
    try:
        inspect.signature(function).bind(*range(count))
    except TypeError:
        return False
    except ValueError:  # A built-in that has no signature.
        pass
    return True


def _with_direction(
    f: Callable, claimed: Callable | None, args: Sequence[Any], options: Options
) -> tuple[Callable, Callable | None, Arguments]:
    """Make the vector of a Hessian-vector product the last argument of both functions."""
    given = claimed is not None and not (
        _accepts(f, len(args)) and _accepts(claimed, len(args) + 1)
    )
    count = len(args) - given
    own, names = parameter_names(f)[:count], parameter_names(claimed or f)[: count + 1]
    # SciPy's hessp(x, p, *args) takes it second, which the names of the parameters reveal.
    place = next(
        (k for k in range(count) if names[:k] + names[k + 1 :] == own and names != own), count
    )
    passed = list(args)
    vector = passed.pop(place) if given else None
    base = read_arguments(passed, own, options.wrt)
    if not given:
        rng = np.random.default_rng([options.seed, 1])
        draws = [rng.standard_normal(base.example[i].shape) for i in base.variable]
        vector = jax.tree.unflatten(base.variable_tree, draws)
    name = names[place] if len(names) > count else "v"
    wrt = jax.tree.map(lambda item: item % count if isinstance(item, int) else item, options.wrt)
    arguments = read_arguments([*passed, vector], [*base.names, name], wrt, direction=count)
    shapes = [
        [arguments.example[i].shape for i in part] for part in (arguments.direction, base.variable)
    ]
    if shapes[0] != shapes[1]:
        raise InputError(
            f"{name} has shapes {shapes[0]}, but a Hessian-vector product needs the variable's, "
            f"{shapes[1]}. claimed takes f's arguments and then that vector."
        )
    f_takes = count + (given and not _accepts(f, count))
    return (
        lambda *values: f(*values[:f_takes]),
        claimed and (lambda *values: claimed(*values[:place], values[-1], *values[place:-1])),
        replace(arguments, direction_place=place),
    )


def _prepare(
    f: Callable,
    claimed: Callable | None,
    arguments: Arguments,
    options: Options,
    captured: list[Any],
    own_dtype: bool,
) -> Problem:
    objective = Objective(f, arguments, own_dtype)
    kind = options.kind or ("jacobian" if claimed is None and objective.size > 1 else "gradient")
    layout = layout_for(kind, objective, arguments)
    autodiff = Reference(objective, kind, options.modes or (cheaper_mode(objective, arguments),))
    trusted = claimed is not None and objective.traceable and not objective.has_custom_rule
    reference = autodiff if trusted else Reference(objective, kind, ())
    claim: Callable[[Point], Any]
    if claimed is not None:
        backward = Function(claimed, arguments, own_dtype)
        first = _after_forward(objective, backward.first_call, arguments.example)
        claim = partial(_after_forward, objective, backward)
    else:
        claim = partial(_own_rule, autodiff, arguments, layout)
        first = claim(arguments.example) if not objective.is_random else None
    eps = max(objective.eps, precision([first, captured, objective.halves()]))
    terms = partial(function_terms, f, reference, arguments)
    return Problem(arguments, reference, layout, claim, eps, terms, captured=captured)


def _after_forward(objective: Objective, backward: Callable, point: Point) -> Any:
    """The claim, straight after f. A backward pass often reads what the forward pass stored."""
    objective(point)
    return backward(point)


def _own_rule(autodiff: Reference, arguments: Arguments, layout: Layout, point: Point) -> Any:
    """What JAX computes for the derivative, through whatever custom rules f has."""
    if not autodiff.objective.traceable:
        raise InputError(
            "claimed=None checks the derivative that JAX computes for f, but JAX cannot trace f. "
            "Write f with jax.numpy, or pass the derivative as claimed."
        )
    # If JAX fails in both modes, its own error says most.
    reverse = replace(autodiff, modes=("jacrev",))
    matrix = (autodiff.exact(arguments, point) or reverse.autodiff(arguments, point))[0]
    return jax.tree.unflatten(layout.tree, [block.of(matrix) for block in layout.blocks])


def _run(problem: Problem, options: Options) -> Report:
    if reason := _obstacle(problem):
        return Report("undecided", reason)
    rng = np.random.default_rng(options.seed)
    declared = problem.arguments
    arguments = infer_constraints(problem.objective, declared, rng)
    report = _around_example(replace(problem, arguments=arguments), rng)
    inferred = (arguments.symmetric - declared.symmetric) & set(arguments.variable)
    if report.verdict == "wrong" and inferred and not _is_symmetric_claim(report):
        # A function that reads one triangle has a gradient in that triangle, as code.
        general = replace(arguments, symmetric=arguments.symmetric - inferred)
        return _around_example(replace(problem, arguments=general), rng) or report
    return report


def _is_symmetric_claim(report: Report) -> bool:
    return report.claimed is None or is_symmetric(report.claimed)


def _around_example(problem: Problem, rng: np.random.Generator) -> Report:
    def usable(point: Point, seconds: float) -> bool:
        try:
            with time_limit(seconds):
                return problem.objective.is_finite(point) and problem.claimed(point) is not None
        except Misshapen:
            return True

    # Outside its domain an iteration may never end. A compiled one cannot even be interrupted.
    start = time.perf_counter()
    usable(problem.arguments.example, math.inf)
    patience = _LEAST_PATIENCE + 100 * (time.perf_counter() - start)
    wary = problem.objective.uses("while")
    samples = samples_around(problem.arguments, partial(usable, seconds=patience), rng, wary)
    return decide(problem, samples, rng)


def _obstacle(problem: Problem) -> str | None:
    """Why nothing can be compared at all."""
    example, size = problem.arguments.example, math.prod(problem.layout.shape)
    advice = "Fix the seed within it, or pass the random draw as an argument."
    if problem.objective.is_random:
        return f"f is random: repeated calls at the example give different values. {advice}"
    if not problem.objective.is_finite(example):
        return "f is not finite at the example, so there is nothing to compare. Choose another."
    try:
        if varies(lambda: problem.layout.matrix(problem.claim(example)), problem.eps, size):
            return f"The claim is random: repeated calls give different values. {advice}"
    except Misshapen:
        pass  # The comparison reports it.
    return None
