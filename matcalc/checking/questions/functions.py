"""Check a derivative that is given as a Python function, at an example and around it."""

import functools
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from typing import Any, Literal, TypeAlias

import jax
import numpy as np

from matcalc.checking.arguments import Arguments, Point, Selection, is_symmetric, read_arguments
from matcalc.checking.examination import examine
from matcalc.checking.kinds import KINDS, Kind
from matcalc.checking.layout import Misshapen
from matcalc.checking.libraries import SINGLE_EPS, library_of, precision, to_numpy
from matcalc.checking.points.constraints import (
    infer_constraints,
    real_valued_integers,
    with_symmetric,
)
from matcalc.checking.points.sampling import Sample, drawn_vector, planned_moves, samples_around
from matcalc.checking.problem import Problem, side_of
from matcalc.checking.questions import signatures
from matcalc.checking.questions.options import Options
from matcalc.checking.questions.readings import (
    Reading,
    default_kind,
    fits,
    is_operator,
    operator_readings,
    own_readings,
    require_suited,
)
from matcalc.checking.reference.reference import Reference
from matcalc.checking.report import Report
from matcalc.checking.subjects.calls import Calls, OutOfCalls
from matcalc.checking.subjects.inspection import reach_of
from matcalc.checking.subjects.jax_code import JaxSubject
from matcalc.checking.subjects.python_code import Function, PythonSubject, output_leaves, varies
from matcalc.checking.subjects.scope import checking_scope
from matcalc.checking.subjects.subject import Stated
from matcalc.checking.verdict.decision import F_IS_RANDOM, RANDOM_ADVICE
from matcalc.errors import InputError

Claimed: TypeAlias = Callable | Literal[True] | None

_REPEATS = 2
_AMPLE_BUDGET = 150
_LAST_CALLS = 2  # At the example: one before the claim's last call, and one after it.


def check_functions(
    f: Callable,
    claimed: Claimed,
    args: Sequence[Any],
    keywords: Mapping[str, Any],
    options: Options,
) -> Report:
    if not args:
        raise InputError("check needs example arguments, as in check(f, claimed, x).")
    with Calls(options.budget - _LAST_CALLS, options.progress) as calls:
        question = _Question(f, claimed, args, keywords, options, calls)
        try:
            report = question.answer()
        except OutOfCalls:
            message = f"The budget of {options.budget} calls ran out before anything was certain."
            report = Report("undecided", message)
        finally:
            question.return_to_example()
    return replace(report, calls=calls.count)


class _Question:
    """One call of `check` with functions."""

    def __init__(
        self,
        f: Callable,
        claimed: Claimed,
        args: Sequence[Any],
        keywords: Mapping[str, Any],
        options: Options,
        calls: Calls,
    ) -> None:
        self.options, self.calls = options, calls
        self.reach, self.claim_reach = reach_of(f), reach_of(claimed)
        self.is_fixed = is_operator(claimed)  # It is the derivative at the example alone.
        self.is_separate = callable(claimed)
        f, self.claim, keywords = _as_pair(f, claimed, keywords, options)
        self.signatures = [signatures.without_keywords(g, keywords) for g in (f, self.claim or f)]
        self.takes_vector = bool(options.kind and options.kind.takes_vector)
        self.call = signatures.read_call(
            self.signatures[0], self.claim and self.signatures[1], args, keywords, self.takes_vector
        )
        self.f, self.defaults = (
            self.call.bound(self.signatures[0]),
            signatures.held_defaults(f, self.call),
        )
        self.example = self._read(0 if options.wrt is None else options.wrt)
        self._library: Any = None

    def _read(self, wrt: Selection) -> Arguments:
        arguments = read_arguments(self.call.values, self.call.names, wrt)
        symmetric = arguments.select(self.options.symmetric, "symmetric")
        for i in symmetric:
            if i not in arguments.continuous or not is_symmetric(arguments.example[i]):
                raise InputError(
                    f"symmetric= names {arguments.leaves[i].name}, whose example is not a "
                    "symmetric matrix of floats. Pass (A + A.T)/2 as the example."
                )
        return with_symmetric(arguments, symmetric)

    def answer(self) -> Report:
        reach = reach_of(self.f, self.claim)
        with checking_scope(reach) as rounds:
            try:
                run = self._prepare(narrow=False, eps=SINGLE_EPS * rounds)
            except InputError:
                raise
            except Exception:
                run = None
            if run:
                return run()
        # Code such as a scan over a float32 carry fails in float64. A real fault is raised again.
        with checking_scope(reach, x64=jax.enable_x64.value):
            report = self._prepare(narrow=True, eps=0.0)()
        note = "The functions fail in float64, so they were checked at their own precision."
        return replace(report, notes=(note, *report.notes))

    def return_to_example(self) -> None:
        """Call f last with the caller's values and settings, so that a model is left as it was."""
        self.calls.budget += _LAST_CALLS
        with suppress(Exception), jax.core.eval_context(), np.errstate(all="ignore"):
            self._function(self.example, narrow=True)(self.example.example, limited=False)

    def _function(self, arguments: Arguments, narrow: bool) -> Function:
        function = Function(self.f, arguments, self.calls, narrow=narrow, counted=True)
        function.library = self._library
        return function

    def _prepare(self, narrow: bool, eps: float) -> Callable[[], Report]:
        """Make the first calls, which let exceptions through, and return the rest of the work."""
        self._library = None
        function = self._function(self.example, narrow)
        first = function.first_call(self.example.example)
        if self.claim is None and _library_in(first) == "numpy":
            first = _in_a_framework(function, first)
        self._library = function.library
        subject, stage = PythonSubject(function, first, self.reach), (narrow, first)
        if self.claim is None:
            subject, readings = self._own_readings(*stage)
        else:
            subject, readings = self._claimed_readings(subject, *stage)
        problems, missing = self._problems(subject, readings, eps)
        return functools.partial(self._run, problems, missing)

    def _subject(
        self, wrt: Selection, narrow: bool, first: Any, accepts: Callable[[Point], bool]
    ) -> PythonSubject:
        """f as a function of these variables, and of the integers that can be real."""
        arguments = self._read(wrt)
        held = arguments.select(self.options.pin, "pin")
        plain = PythonSubject(self._function(arguments, narrow), first, self.reach)
        if not self.is_fixed:
            arguments = arguments.with_continuous(real_valued_integers(plain, held, accepts))
        held |= set(arguments.continuous) if self.is_fixed else set()
        function = self._function(replace(arguments, pinned=arguments.pinned | held), narrow)
        if _library_in(first) == "torch":
            from matcalc.checking.subjects.torch_code import TorchSubject

            return TorchSubject(function, first, self.reach)
        return (JaxSubject if _library_in(first) == "jax" else PythonSubject)(
            function, first, self.reach
        )

    def _own_readings(self, narrow: bool, first: Any) -> tuple[PythonSubject, list[Reading]]:
        wrt, kind = self.options.wrt, self.options.kind
        if wrt is None:
            wrt = self._own_variables(narrow, first)
        subject = self._subject(wrt, narrow, first, lambda point: True)
        if kind:
            require_suited(kind, subject)
        return subject, list(own_readings(subject, kind))

    def _own_variables(self, narrow: bool, first: Any) -> Selection:
        """Every argument, less data and settings for which the backward pass gives nothing."""
        example = self.example
        leaves, doubtful = signatures.differentiable(
            example, example.select(self.options.pin, "pin")
        )
        if doubtful:
            with suppress(Exception):  # A static argument cannot be differentiated by.
                wrt = signatures.selection_of(leaves, example)
                subject = self._subject(wrt, narrow, first, lambda point: False)
                arguments = self._with_vector(subject, KINDS["vjp"])
                vector = [arguments.example[i] for i in arguments.vector]
                found = subject.own_product("vjp", arguments.example, vector).derivative
                pairs = zip(arguments.variable, found, strict=True)
                given = {arguments.leaves[i].name for i, g in pairs if to_numpy(g).any()}
                doubtful = [leaf for leaf in doubtful if leaf.name not in given]
        return signatures.selection_of([leaf for leaf in leaves if leaf not in doubtful], example)

    def _claimed_readings(
        self, plain: PythonSubject, narrow: bool, first: Any
    ) -> tuple[PythonSubject, list[Reading]]:
        wrt, kind = self.options.wrt, self.options.kind
        taken = kind if self.takes_vector else None
        claim = Function(
            self._call_claim, self._with_vector(plain, taken), self.calls, narrow=narrow
        )
        # f has just run, at the example.
        result = claim.first_call(claim.arguments.example)
        if wrt is None:
            shown = (
                None if kind and kind.rows else signatures.variables_shown_by(result, self.example)
            )
            wrt = shown or 0

        def accepts(point: Point) -> bool:
            with suppress(Exception):
                claim((*point, *claim.arguments.example[len(point) :]))
                return True
            return False

        subject = self._subject(wrt, narrow, first, accepts)
        result = signatures.selected(result, subject.arguments, wrt)
        kind = kind or default_kind(subject, result)
        require_suited(kind, subject)
        claim.arguments = self._with_vector(subject, taken)
        if is_operator(result):
            return subject, list(operator_readings(subject, kind, claim))
        # As jax.value_and_grad and jax.jvp do, a claim may return f's value first.
        has_value = (
            isinstance(result, tuple)
            and len(result) == 2
            and not fits(result, kind, subject)
            and signatures.shapes_of(result[0]) == [part.shape for part in subject.outputs.parts]
        )

        def stated(point: Point) -> Stated:
            value, found = claim(point) if has_value else (None, claim(point))
            return Stated(signatures.selected(found, subject.arguments, wrt), value)

        return subject, [Reading(kind, stated)]

    def _call_claim(self, *values: Any) -> Any:
        assert self.claim is not None
        args, keywords = self.call.for_claim(self.signatures[1], values)
        return self.claim(*args, **keywords)

    def _with_vector(self, subject: PythonSubject, kind: Kind | None) -> Arguments:
        """The subject's arguments, and the vector of a product: the caller's, or a drawn one."""
        arguments = subject.arguments
        if kind is None or kind.vector is None:
            return arguments
        side, name = side_of(kind.vector, subject), self.call.vector_name
        rng = np.random.default_rng([self.options.seed, 1])
        arrays = drawn_vector(kind, side.parts, arguments, arguments.example, 0, rng)
        if self.call.vector:
            given = read_arguments(self.call.vector, [name], 0)
            if (found := [p.shape for p in given.parts]) != (
                wanted := [p.shape for p in side.parts]
            ):
                raise InputError(
                    f"{name} has shapes {found}, but a {kind.noun} needs those of f's "
                    f"{kind.vector}, {wanted}. claimed takes f's arguments and then that vector."
                )
            arrays = [
                given.example[i].astype(a.dtype)
                for i, a in zip(given.variable, arrays, strict=True)
            ]
        return arguments.with_vector(name, jax.tree.unflatten(side.tree, arrays))

    def _problems(
        self, subject: PythonSubject, readings: list[Reading], eps: float
    ) -> tuple[list[Problem], list[str]]:
        """A problem for each reading that runs at the example, and a note on each of the others."""
        problems, missing, errors = [], [], []
        coarsest = subject.program.coarsest if subject.program else 0.0
        eps = max(
            eps, coarsest, subject.eps, precision([self.reach.arrays, self.claim_reach.arrays])
        )
        for kind, claim, optional in readings:
            arguments = self._with_vector(subject, kind)
            try:
                subject.forward(arguments.example)
                first = claim(arguments.example).derivative
            except Misshapen:
                first = None  # The comparison reports it.
            except Exception as error:
                if not optional or isinstance(error, InputError):
                    raise
                errors.append(error)
                missing.append(
                    f"The {kind.noun} was skipped: {str(error).partition(chr(10))[0][:100]}"
                )
                continue
            reference = Reference(subject, kind, () if self.claim is None else self.options.modes)
            own_eps = max(eps, precision(output_leaves(first)))
            problems.append(
                Problem(reference, arguments, claim, own_eps, self._present, None, self.claim_reach)
            )
        if not problems:
            raise errors[0]
        return problems, missing

    def _present(self, values: tuple) -> dict[str, Any]:
        """A point as the claim takes it."""
        point, keywords = self.call.for_claim(
            self.signatures[1], values[: len(self.call.values) + self.takes_vector]
        )
        return {"point": point, "keywords": keywords}

    def _run(self, problems: list[Problem], missing: list[str]) -> Report:
        first = problems[0]
        try:
            if reason := _obstacle(first):
                return Report("undecided", reason)
            rng = np.random.default_rng(self.options.seed)
            inferred = infer_constraints(first.subject, first.subject.arguments, rng)
            reports = []
            for problem in problems:
                problem = replace(problem, is_frugal=self.options.budget < _AMPLE_BUDGET)
                reports.append(report := _under_constraints(problem, inferred, rng))
                if not report:
                    break
        finally:
            if self.is_separate:
                self.calls.budget += 1
                with suppress(Exception, OutOfCalls):
                    first.claimed(first.arguments.example)
                self.calls.budget -= 1
        if report and len(reports) > 1:
            nouns = " and the ".join(problem.kind.noun for problem in problems)
            notes = tuple(dict.fromkeys(chain.from_iterable(r.notes for r in reports)))
            report = replace(
                reports[0], message=reports[0].message.replace(first.kind.noun, nouns), notes=notes
            )
        notes = (
            (*report.notes, *missing, *self._not_differentiated(first.arguments))
            if report
            else report.notes
        )
        return replace(report, pinned=(*report.pinned, *self.defaults), notes=notes)

    def _not_differentiated(self, arguments: Arguments) -> Iterator[str]:
        """With no claim, a reader may take it that every derivative was checked."""
        if self.claim is not None:
            return
        if others := arguments.named(set(arguments.continuous) - set(arguments.variable)):
            yield f"The derivatives by {', '.join(others)} were not checked."
        closed_over = [a for a in self.reach.arrays if getattr(a, "requires_grad", False)]
        if count := len({*map(id, closed_over)} - {id(leaf.given) for leaf in arguments.leaves}):
            yield (
                f"The derivatives by {count} tensors that f closes over were not checked. Pass "
                "them as arguments, or pass their module as f."
            )


def _as_pair(
    f: Callable, claimed: Claimed, keywords: Mapping[str, Any], options: Options
) -> tuple[Callable, Callable | None, Mapping[str, Any]]:
    """f, the claim as a function of the same arguments, and the keywords for both."""
    if claimed is None and options.wrt in (None, "parameters") and "torch" in sys.modules:
        from matcalc.checking.subjects.torch_code import with_parameters

        if found := with_parameters(f):
            return found[0], None, {**keywords, "parameters": found[1]}
    signatures.require_keywords(f, keywords)
    if is_operator(claimed):
        return f, lambda *args: claimed, keywords
    if claimed is not True:
        return f, claimed, keywords
    latest: list[Any] = []

    @functools.wraps(f, updated=())
    def value(*args: Any, **keywords: Any) -> Any:
        result = f(*args, **keywords)
        if not isinstance(result, tuple | list) or len(result) != 2:
            raise InputError(
                "With True as the claim, f must return a pair, its value and its derivative, and "
                f"not a value of type {type(result).__name__}."
            )
        latest[:] = result
        return result[0]

    # A claim is always called straight after f.
    return value, lambda *args: latest[1], keywords


def _library_in(output: Any) -> str:
    libraries = {library_of(leaf) for leaf in output_leaves(output)}
    return next((name for name in ("torch", "jax") if name in libraries), "numpy")


def _in_a_framework(function: Function, first: Any) -> Any:
    """Code such as x @ x returns what it is given, so see whether it runs on JAX's arrays."""
    function.library = "jax"
    with suppress(Exception):
        if _library_in(again := function(function.arguments.example, limited=False)) == "jax":
            return again
    function.library = None
    return first


def _obstacle(problem: Problem) -> str | None:
    """Why nothing can be compared at all."""
    subject, example = problem.subject, problem.arguments.example
    if subject.is_random(_REPEATS):
        return F_IS_RANDOM
    if not subject.is_finite(example):
        return "f is not finite at the example, so there is nothing to compare. Choose another."
    with suppress(Misshapen):  # The comparison reports it.
        first = problem.claimed(example)
        if isinstance(first.error, InputError):
            raise first.error
        if varies(first.matrix, lambda: problem.claimed(example).matrix, problem.eps, _REPEATS):
            return f"The claim is random: repeated calls give different values. {RANDOM_ADVICE}"
    return None


def _under_constraints(problem: Problem, inferred: Arguments, rng: np.random.Generator) -> Report:
    declared = problem.arguments
    arguments = replace(declared, pinned=inferred.pinned, triangular=inferred.triangular)
    report = _around_example(problem, with_symmetric(arguments, inferred.symmetric), rng)
    guessed = (inferred.symmetric - declared.symmetric) & set(arguments.variable)
    is_lopsided = report.claimed is not None and not is_symmetric(report.claimed)
    if report.verdict == "wrong" and guessed and is_lopsided:
        # A function that reads one triangle has a gradient in that triangle, as code.
        general = with_symmetric(arguments, inferred.symmetric - guessed)
        return _around_example(problem, general, rng) or report
    return report


def _around_example(problem: Problem, arguments: Arguments, rng: np.random.Generator) -> Report:
    # Outside its domain an iteration may never end, and a compiled one cannot be interrupted.
    moves = planned_moves(arguments, wary=problem.subject.uses("while"))
    others = samples_around(arguments, problem.kind, moves, problem.subject.is_finite, rng)
    samples = chain([Sample(arguments.example, "example")], others)
    return examine(replace(problem, arguments=arguments), samples, 1 + len(moves), rng)
