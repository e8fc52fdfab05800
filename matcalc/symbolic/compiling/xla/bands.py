"""Keep a banded matrix as its diagonals, such as the Hessian of Σ (xᵢ₊₁ − xᵢ)⁴.

Slices of the identity, scaled and added, would otherwise be computed at every entry.
"""

from collections.abc import Mapping
from typing import TypeAlias

from matcalc.symbolic.compiling.steps import as_array, step
from matcalc.symbolic.expression.nodes import ONE, Node, walk
from matcalc.symbolic.expression.sizes import size_value
from matcalc.symbolic.expression.spans import Part, Span
from matcalc.symbolic.functions.table import constant, define

Bands: TypeAlias = dict[int, Node]
"""The diagonals by their offset, which is positive above the main one, as in `np.diag`."""

_MOST_BANDS = 9  # Forming the matrix costs one comparison per band at every entry.


def with_bands(plan: Node, sizes: Mapping[str, int]) -> Node:
    """The same results, with each banded matrix computed by its diagonals and formed last."""
    finder = _BandFinder(sizes)
    done: dict[Node, Node] = {}
    for node in walk(plan):
        done[node] = node.with_args(tuple(done[x] for x in node.args))
        bands = finder.bands_of(node, done[node].args) if node.ndim == 2 else None
        if bands and len(bands) <= _MOST_BANDS and not node.is_complex:
            finder.known[node] = bands
            if len(bands) > 1:
                done[node] = finder.dense(node, bands)
    return done[plan]


class _BandFinder:
    """Derives the bands of a step from the `known` bands of its operands."""

    def __init__(self, sizes: Mapping[str, int]) -> None:
        self._sizes = sizes
        self.known: dict[Node, Bands] = {}

    def _rows(self, matrix: Node, offset: int) -> range:
        """The rows that a diagonal passes through."""
        rows, columns = (size_value(size, self._sizes) for size in matrix.shape)
        return range(max(0, -offset), min(rows, columns - offset))

    def dense(self, matrix: Node, bands: Bands) -> Node:
        """The step that forms the matrix from its bands."""
        every_row = range(size_value(matrix.shape[0], self._sizes))
        vectors = (
            self._window(v, self._rows(matrix, k).start, every_row) for k, v in bands.items()
        )
        return step("_banded", *vectors, shape=matrix.shape, detail=tuple(bands))

    def bands_of(self, node: Node, operands: tuple[Node, ...]) -> Bands | None:
        """The bands of a step, if it is banded. `operands` are its rewritten operands."""
        found = [self.known.get(x) for x in node.args]
        match node.op, found:
            case "identity", _:
                return {0: step("broadcast", as_array(ONE), shape=node.shape[:1])}
            case "diagonal_matrix", _:
                return {0: operands[0]}
            case "transpose", [dict(bands)]:
                return {-k: v for k, v in bands.items()}
            case "neg", [dict(bands)]:
                return {k: step("neg", v, shape=v.shape) for k, v in bands.items()}
            case "slice" | "_padded", [dict(bands)]:
                return self._shifted(node, bands)
            case "add" | "sub", [dict(left), dict(right)]:
                return _combined(node.op, left, right)
            case "mul" | "div", [dict(bands), None]:
                return self._scaled(node, bands, operands[1])
            case "mul", [None, dict(bands)]:
                return self._scaled(node, bands, operands[0])
        return None

    def _shifted(self, node: Node, bands: Bands) -> Bands | None:
        """The bands after slicing or padding."""
        spans = node.detail.items
        if len(spans) != 2 or not all(isinstance(x, Span) and x.step == 1 for x in spans):
            return None
        sign = -1 if node.op == "slice" else 1
        down, right = (sign * size_value(span.start, self._sizes) for span in spans)
        return {
            k + right - down: self._window(v, self._rows(node.args[0], k).start + down, rows)
            for k, v in bands.items()
            if (rows := self._rows(node, k + right - down))
        }

    def _scaled(self, node: Node, bands: Bands, factor: Node) -> Bands | None:
        """The bands times, or divided by, a scalar or a broadcast row or column."""
        is_column = factor.op == "align"
        if factor.ndim == 2 and not is_column:
            return None

        def along(offset: int) -> Node:
            rows = self._rows(node, offset)
            if is_column:
                return self._window(factor.args[0], 0, rows)
            return self._window(factor, -offset, rows) if factor.ndim else factor

        return {k: step(node.op, v, along(k), shape=v.shape) for k, v in bands.items()}

    def _window(self, vector: Node, start: int, rows: range) -> Node:
        """The entries at `rows` of a vector that begins at row `start`, with zeros around it."""
        length = size_value(vector.shape[0], self._sizes)
        shared = range(max(start, rows.start), min(start + length, rows.stop))
        if len(shared) < length:
            part = Part((Span(shared.start - start, len(shared)),))
            vector = step("slice", vector, shape=(len(shared),), detail=part)
        if len(shared) < len(rows):
            part = Part((Span(shared.start - rows.start, len(shared)),))
            vector = step("_padded", vector, shape=(len(rows),), detail=part)
        return vector


def _combined(op: str, left: Bands, right: Bands) -> Bands:
    def total(k: int, v: Node) -> Node:
        if k in left:
            return step(op, left[k], v, shape=v.shape)
        return v if op == "add" else step("neg", v, shape=v.shape)

    return left | {k: total(k, v) for k, v in right.items()}


define(
    name="_banded",
    summary="The matrix with these diagonals, each of which has an entry for every row.",
    differential=constant,
    source={"jax": "_banded({shape}, {detail}, {args})"},
    helpers={
        "jax": """
def _banded(shape, offsets, *diagonals):
    rows, columns = jnp.indices(shape, "int32", sparse=True)
    matrix = jnp.zeros(shape, diagonals[0].dtype)
    for offset, diagonal in zip(offsets, diagonals):
        matrix = jnp.where(columns - rows == offset, diagonal[:, None], matrix)
    return matrix"""
    },
)
