"""Decide whether x_1 is an entry or a symbol of its own, and which arrays count from 0."""

from collections.abc import Callable, Hashable, Sequence

from matcalc.symbolic.expression.nodes import postorder
from matcalc.symbolic.expression.sizes import Size, named_size
from matcalc.symbolic.reading.mathematics.syntax import Term
from matcalc.symbolic.reading.reader import Mention
from matcalc.symbolic.reading.scope import Scope
from matcalc.symbolic.reading.vocabulary import conventional_rank


def positions(
    scope: Scope, mentions: Sequence[Mention], array: str, subscript: str, first: int
) -> list[Size] | None:
    """The positions, from 1, of the entry that a name such as x_1 means; None if it is a symbol.

    It is an entry if x is a known array, and either x never appears without a subscript or only
    a scalar fits here. The text counts from `first`.
    """
    counts = {mention.subscripts for mention in mentions if mention.name == array}
    is_bare, is_declared = 0 in counts, array in scope.declared
    if is_declared or is_bare or array in scope.variables:
        counts.add((scope.rank(array) if is_declared else conventional_rank(array)) or 0)
    items = subscript.split(",")
    if len(items) == 1 and len(subscript) in counts - {1}:
        items = [*subscript]
    if len(items) not in counts or not all(x.isdecimal() or x in scope.sizes for x in items):
        return None
    if any(item.isdecimal() and int(item) < first for item in items):
        return None
    is_scalar = not conventional_rank(array)  # As λ is. Then λ_1 is a scalar either way.
    is_in_doubt = is_bare and not is_scalar
    if is_in_doubt and not scope.guess(("entry", f"{array}_{subscript}", 0), [False, True]):
        return None
    return [(int(x) if x.isdecimal() else named_size(x)) + 1 - first for x in items]


def axis_of(subscript: Term, axis: int) -> Hashable:
    """A key for one axis of an array. x_i and X_ij have the same key for their first axis."""
    array = subscript.args[0]
    return array.detail.lower() if array.op == "name" else array, axis


def axes_from_zero(
    terms: Sequence[Term], subtrees: Callable[[Term], Sequence[Term]]
) -> set[Hashable]:
    """The axes on which a sum takes position 0: w in Σ_{j=0} w_j x^j, and y in Σ_{t=1} y_{t-1}."""
    return {
        axis_of(term, axis)
        for total in terms
        if total.op == "over"
        for first in map(_lower_limit, total.args[1:])
        for term in postorder(total.args[0], subtrees)
        if term.op == "subscript"
        for axis, item in enumerate(term.args[1:])
        if first is not None and _steps_back(item, total.detail[1]) == first
    }


def _lower_limit(condition: Term) -> int | None:
    """The 0 of 0 ≤ i or the 1 of 1 ≤ i; None for any other condition."""
    comparison = condition.ungrouped()
    if comparison.detail not in ("less_equal", "greater_equal"):
        return None
    low, high = comparison.args[:: 1 if comparison.detail == "less_equal" else -1]
    return (
        int(low.detail) if high.op == "index" and (low.is_number(0) or low.is_number(1)) else None
    )


def _steps_back(position: Term, index: str) -> int | None:
    """0 for the position i, and 1 for i − 1."""
    if position.op == "sub" and position.args[1].is_number(1):
        return 1 if _steps_back(position.args[0], index) == 0 else None
    return 0 if (position.op, position.detail) == ("index", index) else None
