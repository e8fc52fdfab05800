"""Any Python function, called on concrete arrays. NumPy and SciPy code needs nothing more."""

import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import Any

import jax
import numpy as np

from matcalc.checking.arguments import Arguments, Point
from matcalc.checking.kinds import Kind
from matcalc.checking.layout import Side, is_real
from matcalc.checking.libraries import Library, as_numbers, precision, to_numpy
from matcalc.checking.subjects.calls import Calls
from matcalc.checking.subjects.inspection import Reach
from matcalc.checking.subjects.subject import FlatFunction, Stated, Subject
from matcalc.checking.trees import Part, flatten, is_number_list, with_records
from matcalc.errors import InputError

_MOST_REMEMBERED = 16  # Cached values of f: enough for the points of one check.
_REORDERING = 64  # Roundings by which a sum that is taken in another order may differ.
_NEARBY = 1e-3  # A relative move that leaves a special case, and stays within most domains.


class Function:
    """A caller's function of `arguments`. It gets copies, which it may overwrite.

    With `narrow` they have the caller's precision. Each call is recorded in `calls`, if given.
    """

    def __init__(
        self, f: Callable, arguments: Arguments, calls: Calls | None = None, *, narrow: bool = False
    ) -> None:
        self.f, self.arguments, self._calls, self.narrow = f, arguments, calls, narrow
        self.library: Library | None = None

    def __call__(self, point: Point) -> Any:
        self.count_call()
        with self._promoting():
            return self.f(*self.arguments.rebuild(point, self.library, self.narrow))

    def count_call(self) -> None:
        if self._calls is not None:
            self._calls.spend()

    def _promoting(self) -> AbstractContextManager:
        if self.narrow or "torch" not in sys.modules:
            return nullcontext()
        from matcalc.checking.subjects.torch_promotion import Promotion

        return Promotion()

    def first_call(self, point: Point) -> Any:
        """Call f, and if it refuses the caller's arrays, find the library whose arrays it takes.

        For example, `x.at[0]` needs JAX's and `torch.sin(x)` needs PyTorch's.
        """
        try:
            return self(point)
        except (AttributeError, TypeError, RuntimeError):
            others: list[Library] = ["numpy", "jax", "torch"]
            for library in (name for name in others if name in sys.modules):
                self.library = library
                with suppress(Exception):
                    return self(point)
            self.library = None
            raise


def output_leaves(output: Any) -> list[Any]:
    if isinstance(output, float | np.ndarray):
        return [output]
    return jax.tree.leaves(with_records(output), is_leaf=is_number_list)


def describe_output(output: Any) -> Side:
    """The structure of what f returned. A complex scalar with no imaginary part counts as real."""
    paths, tree = jax.tree.flatten_with_path(with_records(output), is_leaf=is_number_list)
    if not paths:
        raise InputError(f"f returned {output!r}. It must return a number or an array.")
    parts = []
    for path, leaf in paths:
        value = as_numbers(leaf, "the value of f")
        is_complex = value.dtype.kind == "c" and (value.size != 1 or not is_real(value).all())
        parts.append(Part("f" + jax.tree_util.keystr(path), value.shape, is_complex))
    return Side(tree, parts)


def flat_output(output: Any, outputs: Side, xp: Any = np) -> Any:
    """An output as one real vector, with NaN where an entry that should be real is complex."""
    arrays = []
    for leaf, part in zip(output_leaves(output), outputs.parts, strict=True):
        value = xp.asarray(to_numpy(leaf) if xp is np else leaf)
        if part.is_complex:
            value = value + 0j
        elif xp.iscomplexobj(value):  # As a power of a negative Python float is.
            value = xp.where(is_real(value), value.real, np.nan)
        arrays.append(value)
    return flatten(arrays, xp).astype(float).reshape(outputs.width)


def varies(first: np.ndarray, again: Callable[[], np.ndarray], eps: float, repeats: int) -> bool:
    """Whether repeated calls differ by more than sums taken in another order would."""
    allowed = _REORDERING * eps * np.abs(first[np.isfinite(first)]).max(initial=0.0)
    return any((np.abs(again() - first) > allowed).any() for _ in range(repeats))


class PythonSubject(Subject):
    """A function that is known only by its values. `first` is its value at the example."""

    def __init__(self, function: Function, first: Any, reach: Reach) -> None:
        self.function, self.arguments, self.reach = function, function.arguments, reach
        self.outputs = describe_output(first)
        if any(np.iscomplexobj(to_numpy(leaf)) for leaf in output_leaves(first)):
            self.outputs = self._outputs_nearby()
        self.eps = precision(output_leaves(first))
        self._first = flat_output(first, self.outputs)
        self._latest: Point | None = None
        self._values: dict[int, tuple[Point, np.ndarray]] = {}

    def _outputs_nearby(self) -> Side:
        """The output's structure beside the example: exp(1j*t) is real at t = 0 only."""
        arguments, example = self.arguments, self.arguments.example
        moved = arguments.flat(example) + _NEARBY * arguments.scales(example)
        with suppress(Exception):
            nearby = describe_output(self.function(arguments.with_flat(example, moved)))
            return max(self.outputs, nearby, key=lambda side: side.width)
        return self.outputs

    def value(self, point: Point) -> np.ndarray:
        if id(point) not in self._values:
            if len(self._values) == _MOST_REMEMBERED:
                del self._values[next(iter(self._values))]
            # Storing the point keeps its id from being reused.
            self._values[id(point)] = point, self._evaluate(point)
        return self._values[id(point)][1]

    def _evaluate(self, point: Point) -> np.ndarray:
        return self._run(point)

    def _run(self, point: Point) -> np.ndarray:
        self._latest = point
        try:
            return flat_output(self.function(point), self.outputs)
        except Exception:
            return np.full(self.outputs.width, np.nan)

    def forward(self, point: Point) -> None:
        if point is not self._latest:
            self._run(point)
        self._latest = None  # The claim may overwrite what f stored, so f must run again.

    def flat_function(self, point: Point) -> FlatFunction:
        return lambda x: self._run(self.arguments.with_flat(point, x))

    def is_random(self, repeats: int) -> bool:
        return varies(self._first, lambda: self._run(self.arguments.example), self.eps, repeats)

    def own_product(self, kind: Kind, point: Point, vector: list[np.ndarray]) -> Stated:
        """The VJP, JVP or HVP that f's framework computes, and the value of f that it gives."""
        raise InputError(
            "claimed=None checks the derivative that JAX or PyTorch computes for f, but f does "
            "not return their arrays. Write f with one of them, or pass the derivative as claimed."
        )
