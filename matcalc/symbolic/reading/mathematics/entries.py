"""Decide whether x_1 or X_{12} is an entry, or a symbol of its own as x_0 is in x − x_0."""

from collections.abc import Sequence

from matcalc.symbolic.expression.sizes import Size, named_size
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
    is_scalar = not conventional_rank(array)  # Then x_1 is one in either reading.
    if (
        is_bare
        and not is_scalar
        and not scope.guess(("entry", f"{array}_{subscript}", 0), [False, True])
    ):
        return None
    return [(int(x) if x.isdecimal() else named_size(x)) + 1 - first for x in items]
