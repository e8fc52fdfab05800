"""Make the first calls of f and of the claim, and set up the problems that their results imply."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import jax
import numpy as np

from matcalc.checking.arguments import Arguments, Point, Selection, is_symmetric, read_arguments
from matcalc.checking.kinds import KINDS, Kind
from matcalc.checking.layout import Misshapen
from matcalc.checking.libraries import SINGLE_EPS, Library, library_of, precision, to_numpy
from matcalc.checking.points.constraints import holds_labels, real_valued_integers, with_symmetric
from matcalc.checking.points.sampling import drawn_vector
from matcalc.checking.problem import Problem, side_of
from matcalc.checking.questions import readings, variables
from matcalc.checking.questions.options import Options
from matcalc.checking.questions.readings import Reading
from matcalc.checking.questions.signatures import Call
from matcalc.checking.reference.reference import Reference
from matcalc.checking.subjects.calls import Calls
from matcalc.checking.subjects.jax_code import JaxSubject
from matcalc.checking.subjects.python_code import Function, PythonSubject, output_leaves
from matcalc.checking.subjects.scope import checking_scope
from matcalc.checking.subjects.subject import Stated
from matcalc.errors import InputError

_AMPLE_BUDGET = 150  # Calls. With fewer, each point gets a single direction.


class Preparation:
    """Turns one call of `check` into problems. Exceptions at the example reach the caller."""

    def __init__(self, call: Call, options: Options, calls: Calls) -> None:
        self._call, self.options, self._calls = call, options, calls
        self._example = self._read(call.default_wrt if options.wrt is None else options.wrt)
        self._library: Library | None = None  # Whose arrays f needs, if it refuses the caller's.
        self._narrow = False  # Whether arrays keep the caller's precision.
        self._has_while_loop = False
        self._first: Any = None  # The value of f at the example.
        self._left_out: tuple[str, ...] = ()  # The leaves for which the claim gives None.

    def problems(
        self, *, narrow: bool, rounds_constants: bool = False
    ) -> tuple[list[Problem], list[str]]:
        """A problem for each reading of the claim that runs, and a note on each of the others."""
        self._narrow, self._library = narrow, None
        self._call_first()
        subject, found = self._own_readings() if self._call.claim is None else self._readings()
        self._has_while_loop = subject.uses("while")
        arrays = [subject.reach.arrays, self._call.claim_reach.arrays]
        coarsest = subject.program.coarsest if subject.program else 0.0
        eps = max(subject.eps, precision(arrays), coarsest, SINGLE_EPS * rounds_constants)
        problems, errors = [], {}
        for reading in found:
            try:
                problems.append(self._problem(subject, reading, eps))
            except Exception as error:
                if not reading.optional or isinstance(error, InputError):
                    raise
                errors[reading.kind.noun] = error
        if not problems:
            raise next(iter(errors.values()))
        reasons = {noun: " ".join(str(error).split())[:100] for noun, error in errors.items()}
        notes = [f"The {noun} was skipped: {reason}" for noun, reason in reasons.items()]
        if names := ", ".join(self._left_out):
            notes.append(f"The derivatives by {names} were not checked: the claim gives None.")
        return problems, notes

    def return_to_example(self) -> None:
        """Call f with the caller's values and settings, so that a model is left as it was."""
        # A compiled loop that meets its tolerance in float64 may never do so in float32.
        may_not_end = self._has_while_loop or "while_loop" in self._call.reach.names
        is_wide = may_not_end and not self._narrow
        scope = checking_scope(self._call.reach) if is_wide else jax.core.eval_context()
        self._narrow = not is_wide
        with suppress(Exception), scope, np.errstate(all="ignore"):
            self._function(self._example)(self._example.example)

    def _read(self, wrt: Selection) -> Arguments:
        arguments = read_arguments(self._call.values, self._call.names, wrt)
        symmetric = arguments.select(self.options.symmetric, "symmetric")
        for i in symmetric:
            if i not in arguments.continuous or not is_symmetric(arguments.example[i]):
                raise InputError(
                    f"symmetric= names {arguments.leaves[i].name}, whose example is not a "
                    "symmetric matrix of floats. Pass (A + A.T)/2 as the example."
                )
        return with_symmetric(arguments, symmetric)

    def _function(self, arguments: Arguments) -> Function:
        function = Function(self._call.run_f, arguments, self._calls, narrow=self._narrow)
        function.library = self._library
        return function

    def _call_first(self) -> None:
        function, example = self._function(self._example), self._example.example
        self._first, self._library = function.first_call(example), function.library
        if self._call.claim is None and _library_in(self._first) == "numpy":
            # Code such as x @ x returns what it is given, so see whether it runs on JAX's arrays.
            function.library = "jax"
            with suppress(Exception):
                if _library_in(again := function(example)) == "jax":
                    self._first, self._library = again, "jax"

    def _plain_subject(self, arguments: Arguments) -> PythonSubject:
        return PythonSubject(self._function(arguments), self._first, self._call.reach)

    def _subject(self, wrt: Selection, accepts: Callable[[Point], bool]) -> PythonSubject:
        """f as a function of `wrt`. Integer arguments such as lam=1 become free to move."""
        arguments = self._read(wrt)
        held = arguments.select(self.options.pin, "pin")
        if self._call.claim_is_fixed:
            held = frozenset(range(len(arguments.leaves)))
        freed = real_valued_integers(self._plain_subject(arguments), held, accepts)
        arguments = replace(arguments, pinned=arguments.pinned | held).with_continuous(freed)
        subject_type = _subject_type(_library_in(self._first))
        return subject_type(self._function(arguments), self._first, self._call.reach)

    def _own_readings(self) -> tuple[PythonSubject, list[Reading]]:
        """What to check when the claim is None: the framework's own derivatives."""
        wrt, kind = self.options.wrt, self.options.kind
        subject = self._subject(self._own_variables() if wrt is None else wrt, lambda _: True)
        if kind:
            readings.require_suited(kind, subject)
        return subject, list(readings.own_readings(subject, kind))

    def _own_variables(self) -> Selection:
        """Every argument, less data and settings for which the backward pass gives nothing."""
        example = self._example
        pinned = example.select(self.options.pin, "pin")
        leaves, doubtful = variables.differentiable(example, pinned)
        # A loss may have a gradient by its labels, which lie on the edge of its domain.
        labels = [x for x in doubtful if holds_labels(example.example[example.leaves.index(x)])]
        leaves, doubtful = ([x for x in found if x not in labels] for found in (leaves, doubtful))
        with suppress(Exception):  # The framework refuses to differentiate by a static argument.
            if doubtful:
                subject = self._subject(variables.selection_of(leaves, example), lambda _: False)
                arguments = self._with_vector(subject, KINDS["vjp"])
                vector = [arguments.example[i] for i in arguments.vector]
                found = subject.own_product(KINDS["vjp"], arguments.example, vector).derivative
                pairs = zip(arguments.variable, found, strict=True)
                given = arguments.named(i for i, gradient in pairs if to_numpy(gradient).any())
                doubtful = [leaf for leaf in doubtful if leaf.name not in given]
        return variables.selection_of([leaf for leaf in leaves if leaf not in doubtful], example)

    def _readings(self) -> tuple[PythonSubject, list[Reading]]:
        """What to check for a given claim. Its first result settles an open `wrt` or `kind`."""
        wrt, kind = self.options.wrt, self.options.kind
        product = kind if kind and kind.takes_vector else None
        plain = self._plain_subject(self._example)
        arguments = self._with_vector(plain, product)
        claim = Function(self._call.run_claim, arguments, narrow=self._narrow)
        result = claim.first_call(arguments.example)  # f has just run there.
        has_gradients = plain.outputs.width == 1 if kind is None else kind.rows is None
        if wrt is None:
            may_imply = has_gradients and not (kind and kind.vector == "inputs")
            implied = may_imply and variables.implied_by(result, self._example)
            self._left_out = variables.left_out(result, self._example) if implied else ()
            wrt = implied or self._call.default_wrt

        def accepts(point: Point) -> bool:
            with suppress(Exception):
                claim((*point, *arguments.example[len(point) :]))
                return True
            return False

        subject = self._subject(wrt, accepts)

        def selected(found: Any) -> Any:
            return variables.selected(found, subject.arguments, wrt) if has_gradients else found

        kind = kind or readings.default_kind(subject, result)
        readings.require_suited(kind, subject)
        claim.arguments = self._with_vector(subject, product)
        if readings.is_operator(result):
            return subject, list(readings.operator_readings(subject, kind, claim))
        has_value = readings.starts_with_value(selected(result), kind, subject)

        def stated(point: Point) -> Stated:
            value, found = claim(point) if has_value else (None, claim(point))
            return Stated(selected(found), value)

        return subject, [Reading(kind, stated)]

    def _with_vector(self, subject: PythonSubject, kind: Kind | None) -> Arguments:
        """The subject's arguments, and the vector of a product: the caller's, or a drawn one."""
        arguments, name = subject.arguments, self._call.vector_name
        if kind is None or kind.vector is None:
            return arguments
        side, rng = side_of(kind.vector, subject), np.random.default_rng([self.options.seed, 1])
        arrays = drawn_vector(kind, side.parts, arguments, arguments.example, 0, rng)
        if self._call.vector:
            given = read_arguments(self._call.vector, [name], 0)
            found, wanted = ([part.shape for part in parts] for parts in (given.parts, side.parts))
            if found != wanted:
                raise InputError(
                    f"{name} has shapes {found}, but a {kind.noun} needs those of f's "
                    f"{kind.vector}, {wanted}. claimed takes f's arguments and then that vector."
                )
            pairs = zip(given.variable, arrays, strict=True)
            arrays = [given.example[i].astype(drawn.dtype) for i, drawn in pairs]
        return arguments.with_vector(name, jax.tree.unflatten(side.tree, arrays))

    def _problem(self, subject: PythonSubject, reading: Reading, eps: float) -> Problem:
        options, arguments = self.options, self._with_vector(subject, reading.kind)
        subject.forward(arguments.example)
        with suppress(Misshapen):  # The comparison reports it.
            eps = max(eps, precision(output_leaves(reading.claim(arguments.example).derivative)))
        # A framework's own derivative cannot vouch for itself.
        modes = () if self._call.claim is None else None
        return Problem(
            Reference(subject, reading.kind, modes),
            arguments,
            reading.claim,
            eps,
            self._call.presented,
            reach=self._call.claim_reach,
            has_small_budget=options.budget < _AMPLE_BUDGET,
            written=options.formula.written if options.formula else None,
        )


def _library_in(output: Any) -> Library:
    libraries = {library_of(leaf) for leaf in output_leaves(output)}
    return "torch" if "torch" in libraries else "jax" if "jax" in libraries else "numpy"


def _subject_type(library: Library) -> type[PythonSubject]:
    if library == "torch":
        from matcalc.checking.subjects.torch_code import TorchSubject

        return TorchSubject
    return JaxSubject if library == "jax" else PythonSubject
