"""Choose the variables where `wrt` leaves that open, and match a claim's gradients to them."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import numpy as np

from matcalc.checking.arguments import Arguments, Leaf, Selection, holds_floats, items
from matcalc.checking.points.constraints import holds_labels
from matcalc.checking.trees import shapes_of

_GRADIENT_KEY = re.compile(r"(?:grad_?|d_?)(.+)|(.+)_grad")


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
    """These leaves as a value for `wrt`, naming whole arguments where possible."""
    found: list[int | str] = []
    for k in sorted({leaf.argument for leaf in chosen}):
        within = [leaf for leaf in arguments.leaves if leaf.argument == k]
        whole = all(leaf in chosen for leaf in within)
        found += [k] if whole else [leaf.name for leaf in within if leaf in chosen]
    return tuple(found) if found[1:] else found[0] if found else 0


def _gradients_by_name(result: Any, arguments: Arguments) -> dict[str, Any] | None:
    """A dict of gradients by argument name, or None for another result. W may be dW or grad_W."""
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


def implied_by(result: Any, arguments: Arguments) -> Selection | None:
    """The variables of a claim that returns several gradients, in a dict or in a tuple."""
    if named := _gradients_by_name(result, arguments):
        return tuple(name for name in named if named[name] is not None)
    return tuple(_gradients_by_position(result, arguments)) or None


def left_out(result: Any, arguments: Arguments) -> tuple[str, ...]:
    """The floating-point leaves of the arguments for which a claim gives None as the gradient."""
    named = _gradients_by_name(result, arguments) or dict(
        zip(arguments.names, result, strict=False)
    )
    names = {name for name, part in named.items() if part is None}
    leaves = arguments.leaves
    return arguments.named(
        i for i in arguments.continuous if arguments.names[leaves[i].argument] in names
    )


def _gradients_by_position(result: Any, arguments: Arguments) -> dict[int, Any]:
    """The gradients by position, if the result has a gradient or None for each leading argument."""
    if not isinstance(result, tuple | list) or len(result) > len(arguments.structure):
        return {}
    is_nested = not isinstance(arguments.template, int)
    is_whole = is_nested and all(part is not None for part in result)
    if is_whole and shapes_of(result) == [part.shape for part in arguments.parts]:
        return {}  # It is the gradient by a variable that is itself a sequence.
    found = {k: part for k, part in enumerate(result) if part is not None}
    examples = [[arguments.example[i] for i in jax.tree.leaves(a)] for a in arguments.structure]
    # One part that has its argument's shape shows the intent, even if another is misshapen.
    return (
        found if any(shapes_of(found[k]) == list(map(np.shape, examples[k])) for k in found) else {}
    )


def selected(result: Any, arguments: Arguments, wrt: Selection) -> Any:
    """A claim's gradients in the order of `wrt`, if it gave them by name or for other arguments."""
    is_single = isinstance(wrt, int | str)
    named = _gradients_by_name(result, arguments)
    if isinstance(result, tuple) and (is_single or len(result) != len(items(wrt))):
        by_position = _gradients_by_position(result, arguments)
        named = {arguments.names[k]: part for k, part in by_position.items()}
    if not named:
        return result
    parts = tuple(named.get(arguments.names[k] if isinstance(k, int) else k) for k in items(wrt))
    return parts[0] if is_single else parts
