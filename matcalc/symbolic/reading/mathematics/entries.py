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
    """The entry's positions, counted from 1; None for a symbol. The text counts from `first`.

    It is an entry where the array is known, and either never appears bare or only a scalar fits.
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
    if (
        is_bare
        and not is_scalar
        and not scope.guess(("entry", f"{array}_{subscript}", 0), [False, True])
    ):
        return None
    return [(int(x) if x.isdecimal() else named_size(x)) + 1 - first for x in items]


def axis_of(subscript: Term, axis: int) -> Hashable:
    """What all subscripts along one axis of an array share. x_i and X_ij share their first."""
    array = subscript.args[0]
    return array.detail.lower() if array.op == "name" else array, axis


def axes_from_zero(
    terms: Sequence[Term], subtrees: Callable[[Term], Sequence[Term]]
) -> set[Hashable]:
    """The axes that a sum from 0 runs along, as that of w in Σ_{j=0}^M w_j x_n^j."""
    return {
        axis_of(term, axis)
        for total in terms
        if total.op == "over" and any(_starts_at_zero(limit) for limit in total.args[1:])
        for term in postorder(total.args[0], subtrees)
        if term.op == "subscript"
        for axis, item in enumerate(term.args[1:])
        if (item.op, item.detail) == ("index", total.detail[1])
    }


def _starts_at_zero(limit: Term) -> bool:
    comparison = limit.ungrouped()
    if comparison.detail not in ("less_equal", "greater_equal"):
        return False
    low, high = comparison.args[:: 1 if comparison.detail == "less_equal" else -1]
    return low.is_number(0) and high.op == "index"
