"""Where each array of a claim lies in the one real matrix that is compared."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import numpy as np

from matcalc.checking.libraries import as_numbers, precision
from matcalc.checking.trees import Part
from matcalc.errors import InputError

_IMAGINARY_ROUNDINGS = 1e3  # An imaginary part within this many roundings counts as zero.


class Side(NamedTuple):
    """What the rows or the columns run over: a pytree's structure, and its arrays."""

    tree: Any
    parts: list[Part]

    @property
    def width(self) -> int:
        return sum(part.width for part in self.parts)


NO_SIDE = Side(jax.tree.structure(0), [Part("", ())])


class Block(NamedTuple):
    """Where the derivative of one array by another lies in the matrix.

    If only the output or only the variable is complex, an entry a + ib is stored as the pair (a, b)
    along that side. If both are, it is stored as [[a, −b], [b, a]], the real matrix of
    multiplication by a + ib.
    """

    name: str
    shape: tuple[int, ...]
    rows: slice
    columns: slice
    pairs: tuple[int, int]  # Rows and columns per entry: 2 on a complex side, else 1.

    def _cells(self, matrix: np.ndarray) -> np.ndarray:
        """A view of this block, indexed by an entry's row and column and then within the entry."""
        part = matrix[self.rows, self.columns]
        down, across = self.pairs
        shape = (part.shape[0] // down, down, part.shape[1] // across, across)
        return part.reshape(shape).transpose(0, 2, 1, 3)

    def of(self, matrix: np.ndarray) -> np.ndarray:
        """This block of a matrix, or of a mask, as the claim would give it."""
        cells = self._cells(matrix)
        if matrix.dtype == bool:
            return np.reshape(cells.any(axis=(2, 3)), self.shape)
        if self.pairs == (1, 1):
            return cells.reshape(self.shape)
        imaginary = cells[..., 1, 0] if self.pairs[0] == 2 else cells[..., 0, 1]
        return (cells[..., 0, 0] + 1j * imaginary).reshape(self.shape)

    def put(self, matrix: np.ndarray, values: np.ndarray) -> None:
        """Write an array of the claim into this block: the inverse of `of`."""
        cells = self._cells(matrix)
        values = values.reshape(cells.shape[:2])
        cells[..., 0, 0] = cells[..., -1, -1] = values.real
        if self.pairs == (2, 2):
            cells[..., 1, 0], cells[..., 0, 1] = values.imag, -values.imag
        elif self.pairs != (1, 1):
            cells[..., -1, -1] = values.imag


class Misshapen(Exception):
    """A claim lacks the derivative's shape or structure in `block`, where it gave `found`."""

    point: tuple = ()

    def __init__(self, message: str, block: Block, found: np.ndarray | None = None) -> None:
        super().__init__(message)
        self.block, self.found = block, found


class NotReal(Misshapen):
    """A claim is complex where the derivative is real."""


def is_real(values: Any) -> Any:
    """Whether complex entries are real but for rounding, as in a Hermitian form z^H A z."""
    return abs(values.imag) <= _IMAGINARY_ROUNDINGS * precision(values) * abs(values).max()


@dataclass(frozen=True)
class Layout:
    """The pytree in which JAX would return the derivative, and a block for each of its leaves."""

    tree: Any
    blocks: tuple[Block, ...]

    @classmethod
    def between(cls, rows: Side, columns: Side) -> "Layout":
        blocks = []
        for output, down in _spans(rows.parts):
            for variable, across in _spans(columns.parts):
                names = [output.name] if len(rows.parts) > 1 else []
                names += [variable.name] if variable.name else []
                name = f"({', '.join(names)})" if names[1:] else "".join(names)
                pairs = (1 + output.is_complex, 1 + variable.is_complex)
                blocks.append(Block(name, output.shape + variable.shape, down, across, pairs))
        return cls(rows.tree.compose(columns.tree), tuple(blocks))

    @property
    def shape(self) -> tuple[int, int]:
        return self.blocks[-1].rows.stop, self.blocks[-1].columns.stop

    def matrix(self, claim: Any) -> np.ndarray:
        """A claim as a float64 matrix. Raises `Misshapen` if it is laid out in another way."""
        matrix = np.empty(self.shape)
        template = jax.tree.unflatten(self.tree, range(len(self.blocks)))
        for block, found in self._match(template, claim):
            if found.shape != block.shape:
                message = f"has shape {found.shape}, but must have shape {block.shape}"
                raise Misshapen(message, block, found)
            if block.pairs == (1, 1) and found.dtype.kind == "c" and not is_real(found).all():
                raise NotReal("is complex, but must be real: take its real part", block)
            block.put(matrix, found)
        return matrix

    def _match(self, template: Any, claim: Any) -> Iterator[tuple[Block, np.ndarray]]:
        if not (numbers := jax.tree.leaves(template)):
            return
        block = self.blocks[numbers[0]]
        if claim is None and self.tree.num_nodes > 1:
            raise Misshapen("is missing", block)
        if isinstance(template, int):
            if isinstance(claim, Mapping):
                raise Misshapen(f"is a dict, but must be an array of shape {block.shape}", block)
            yield block, _claimed_array(claim, block)
            return
        children = jax.tree.flatten_with_path(template, is_leaf=lambda x: x is not template)[0]
        for index, ((key,), child) in enumerate(children):
            yield from self._match(child, _child(claim, key, index))
        if isinstance(claim, Mapping | list | tuple | np.ndarray) and len(claim) > len(children):
            raise Misshapen(f"comes with {len(claim)} parts where {len(children)} belong", block)


def _spans(parts: list[Part]) -> Iterator[tuple[Part, slice]]:
    start = 0
    for part in parts:
        yield part, slice(start, start := start + part.width)


def _child(claim: Any, key: Any, index: int) -> Any:
    """The part of a claim under a key, or None. A list may stand for a tuple, a dict for fields."""
    try:
        if isinstance(key, jax.tree_util.DictKey):
            return claim[key.key] if isinstance(claim, Mapping) else None
        if isinstance(key, jax.tree_util.GetAttrKey):
            fields = getattr(claim, "fields", None)  # Of a `Record`.
            if isinstance(named := claim if fields is None else fields, Mapping):
                return named[key.name]
            if hasattr(claim, key.name):
                return getattr(claim, key.name)
        if hasattr(claim, "__getitem__"):
            return claim[index] if index < len(claim) else None
        return jax.tree.leaves(claim, is_leaf=lambda x: x is not claim)[index]
    except (LookupError, TypeError):
        return None


def _claimed_array(claim: Any, block: Block) -> np.ndarray:
    if claim is None:
        raise InputError("claimed returned None. It must return the derivative as an array.")
    if isinstance(claim, list | tuple):
        claim = [_claimed_array(part, block) for part in claim]
        if len({part.shape for part in claim}) > 1:
            message = f"is a sequence of {len(claim)} parts, but must have shape {block.shape}"
            raise Misshapen(message, block)
    dense = claim.toarray() if hasattr(claim, "toarray") else claim
    return as_numbers(dense, "the value of claimed")
