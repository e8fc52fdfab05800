"""Add padded vectors piece by piece, as in the gradient of Σ (xᵢ₊₁ − xᵢ)⁴.

The long middle piece is then one plain loop, where XLA would test each entry against each padding.
"""

from collections.abc import Mapping
from itertools import pairwise

from matcalc.symbolic.compiling.steps import step
from matcalc.symbolic.expression.nodes import Node, rewritten
from matcalc.symbolic.expression.sizes import size_value
from matcalc.symbolic.expression.spans import Part, Span

_SHORTEST = 10_000  # A shorter vector takes less time than a call does.


def with_ends_peeled(plan: Node, sizes: Mapping[str, int]) -> Node:
    """The same results, with a sum of two zero-padded vectors as a concatenation of pieces."""

    def extent(node: Node) -> range | None:
        """The entries of a padded vector that are not padding."""
        (item,) = node.detail.items
        if not isinstance(item, Span) or item.step != 1:
            return None
        return range(size_value(item.start, sizes), size_value(item.start + item.length, sizes))

    def peeled(node: Node) -> Node | None:
        if node.op not in ("add", "sub") or node.ndim != 1 or node.is_complex:
            return None
        if any(x.op != "_padded" for x in node.args):
            return None
        length = size_value(node.shape[0], sizes)
        left, right = map(extent, node.args)
        if not left or not right or length < _SHORTEST:
            return None
        pieces = []
        cuts = sorted({0, length, left.start, left.stop, right.start, right.stop})
        for start, stop in pairwise(cuts):
            a = _piece(node.args[0], left, start, stop)
            b = _piece(node.args[1], right, start, stop)
            if a and b:
                pieces.append(step(node.op, a, b, shape=a.shape))
            elif only := a or b:
                pieces.append(step("neg", b, shape=b.shape) if b and node.op == "sub" else only)
            else:
                return None
        return step("concatenate", *pieces, shape=node.shape, detail=0)

    return rewritten(plan, peeled)


def _piece(padded: Node, extent: range, start: int, stop: int) -> Node | None:
    """The entries from `start` to `stop`; None if they are padding."""
    if start not in extent:
        return None
    part = Part((Span(start - extent.start, stop - start),))
    return step("slice", padded.args[0], shape=part.shape, detail=part)
