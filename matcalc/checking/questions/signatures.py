"""Match one call of `check` to the parameters of f and of the claim, and to what they return."""

import functools
import inspect
import numbers
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from matcalc.checking.arguments import Arguments, Leaf, Selection, holds_floats, items
from matcalc.checking.libraries import library_of
from matcalc.checking.points.constraints import holds_labels
from matcalc.checking.subjects.inspection import parameter_names, parameters, takes_keyword
from matcalc.checking.trees import is_number_list
from matcalc.errors import InputError

_GRADIENT_KEY = re.compile(r"(?:d|grad_?|d_)(.+)|(.+)_grad")


@dataclass(frozen=True)
class Call:
    """The example, as one list of `values` with `names`, of which the last are `keywords`.

    The claim of a product takes the vector at `place` among the positional values; `vector` holds
    the caller's own, if there is one. f may take that too.
    """

    values: tuple
    names: tuple[str, ...]
    keywords: tuple[str, ...]
    place: int
    vector: tuple = ()
    vector_name: str = "v"

    @property
    def count(self) -> int:
        return len(self.values) - len(self.keywords)

    def _keywords_for(self, function: Callable, values: Sequence[Any]) -> dict[str, Any]:
        pairs = zip(self.keywords, values[self.count :], strict=False)
        return {name: value for name, value in pairs if takes_keyword(function, name)}

    def bound(self, f: Callable) -> Callable:
        """f as a function of `values`."""
        extra = self.vector if not accepts(f, self.count) else ()
        taken = set(self._keywords_for(f, self.values))
        return lambda *values: f(
            *values[: self.count],
            *extra,
            **{
                k: v for k, v in zip(self.keywords, values[self.count :], strict=True) if k in taken
            },
        )

    def for_claim(self, claim: Callable, values: Sequence[Any]) -> tuple[tuple, dict[str, Any]]:
        """The claim's arguments, from `values` and any vector that follows them."""
        positional, vector = list(values[: self.count]), tuple(values[len(self.values) :])
        if vector and not accepts(claim, self.count + 1):
            if accepts(claim, 1) and not isinstance(vector[0], tuple):
                positional = []  # As in layer.backward(cotangent).
            elif isinstance(vector[0], tuple):
                vector = vector[0]
        positional[self.place : self.place] = vector
        return tuple(positional), self._keywords_for(claim, values)


def accepts(function: Callable, count: int) -> bool:
    """Whether a function takes this many positional arguments. Others may come by keyword."""
    found = parameters(function)
    if any(p.kind is p.VAR_POSITIONAL for p in found):
        return count >= _required(found)
    return _required(found) <= count <= len(parameter_names(function))


def _required(found: list[inspect.Parameter]) -> int:
    return sum(p.default is p.empty and p.kind < p.VAR_POSITIONAL for p in found)


def without_keywords(function: Callable, keywords: Mapping[str, Any]) -> Callable:
    """A function whose signature no longer asks by position for what comes by keyword."""
    taken = {name: None for name in keywords if takes_keyword(function, name)}
    return functools.partial(function, **taken) if taken else function


def read_call(
    f: Callable,
    claim: Callable | None,
    args: Sequence[Any],
    keywords: Mapping[str, Any],
    product: bool,
) -> Call:
    """Name the arguments. For a `product`, find its vector among them or the place for one."""
    given = bool(product and claim and len(args) > 1) and not (
        accepts(f, len(args))
        and (accepts(claim or f, len(args) + 1) or not accepts(claim or f, len(args)))
    )
    count = len(args) - given
    own, theirs = parameter_names(f)[:count], parameter_names(claim or f)[: count + product]
    # SciPy's hessp(x, p, *args) takes it second, which the names of the parameters reveal.
    places = (k for k in range(count) if theirs[:k] + theirs[k + 1 :] == own and theirs != own)
    place = next(places, count) if product else count
    passed = list(args)
    vector = (passed.pop(place),) if given else ()
    vector_name = theirs.pop(place) if len(theirs) > count else "v"
    known = own if len(own) >= len(theirs) else theirs
    names = [known[k] if k < len(known) else f"args[{k}]" for k in range(count)]
    values, keys = (*passed, *keywords.values()), tuple(keywords)
    return Call(values, (*names, *keys), keys, place, vector, vector_name)


def require_keywords(f: Callable, keywords: Mapping[str, Any]) -> None:
    for name in keywords:
        if not takes_keyword(f, name):
            raise InputError(
                f"check has no option {name!r}, and f has no such parameter. There is no tolerance "
                "to set, since errors are measured."
            )


def held_defaults(f: Callable, call: Call) -> list[str]:
    """The numeric parameters of f that keep their defaults, which the checker cannot move."""
    return [
        p.name
        for p in parameters(f)[call.count :]
        if p.name not in call.keywords and not isinstance(p.default, bool)
        if isinstance(p.default, numbers.Number | np.ndarray) or library_of(p.default) != "numpy"
    ]


def differentiable(arguments: Arguments, pinned: frozenset[int]) -> tuple[list[Leaf], list[Leaf]]:
    """The leaves that hold floats, and those among them that may well be data or settings.

    Those are labels, Python's floats, and tensors that do not require gradients where others do.
    """
    leaves = {
        leaf: arguments.example[i]
        for i, leaf in enumerate(arguments.leaves)
        if i not in pinned and holds_floats(leaf.given)
    }
    marked = {leaf for leaf in leaves if getattr(leaf.given, "requires_grad", False)}
    doubtful = [
        leaf
        for leaf, value in leaves.items()
        if leaf not in marked and (marked or isinstance(leaf.given, float) or holds_labels(value))
    ]
    return list(leaves), doubtful if len(doubtful) < len(leaves) else doubtful[1:]


def selection_of(chosen: Sequence[Leaf], arguments: Arguments) -> Selection:
    """These leaves as a value for `wrt`, with whole arguments where that can be."""
    found: list[int | str] = []
    for k in sorted({leaf.argument for leaf in chosen}):
        within = [leaf for leaf in arguments.leaves if leaf.argument == k]
        whole = all(leaf in chosen for leaf in within)
        found += [k] if whole else [leaf.name for leaf in within if leaf in chosen]
    return tuple(found) if found[1:] else found[0] if found else 0


def gradients_by_name(result: Any, arguments: Arguments) -> dict[str, Any] | None:
    """A dict of gradients by argument, if that is what this is. A key may be W, dW or grad_W."""
    if not isinstance(result, Mapping):
        return None
    first = arguments.structure[arguments.leaves[arguments.variable[0]].argument]
    if isinstance(first, Mapping) and not set(first).isdisjoint(result):
        return None

    def argument(key: Any) -> str:
        match = _GRADIENT_KEY.fullmatch(str(key))
        return key if key in arguments.names or not match else match[1] or match[2]

    named = {argument(key): value for key, value in result.items()}
    return named if named and set(named) <= set(arguments.names) else None


def variables_shown_by(result: Any, arguments: Arguments) -> Selection | None:
    """The variables of a claim that returns several gradients, in a dict or in a tuple."""
    if named := gradients_by_name(result, arguments):
        return tuple(name for name in named if named[name] is not None)
    if not isinstance(result, tuple | list) or not 1 < len(result) <= len(arguments.structure):
        return None
    found = [k for k, part in enumerate(result) if part is not None]
    fits = [
        shapes_of(result[k]) == shapes_of([arguments.example[i] for i in jax.tree.leaves(part)])
        for k, part in enumerate(arguments.structure)
        if k in found
    ]
    # One part that has its argument's shape shows the intent, even if another is misshapen.
    is_one_gradient = shapes_of(result) == [part.shape for part in arguments.parts]
    return tuple(found) if any(fits) and not is_one_gradient else None


def selected(result: Any, arguments: Arguments, wrt: Selection) -> Any:
    """A claim's gradients in the order of `wrt`, if it gave them by name."""
    if (named := gradients_by_name(result, arguments)) is None:
        return result
    parts = tuple(named.get(arguments.names[k] if isinstance(k, int) else k) for k in items(wrt))
    return (
        parts
        if isinstance(arguments.template, tuple) and not isinstance(wrt, int | str)
        else parts[0]
    )


def shapes_of(tree: Any) -> list[tuple[int, ...]]:
    return [tuple(np.shape(leaf)) for leaf in jax.tree.leaves(tree, is_leaf=is_number_list)]
