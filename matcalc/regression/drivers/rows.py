"""What a solver sees of the data: rows that it can summarise block by block.

A model is a pure summary of one `Block`, a merge of two summaries, and a solve.
"""

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable
from copy import copy
from functools import cache
from typing import Any, NamedTuple, Self, TypeVar, cast

import jax
import numpy as np

from matcalc.arrays import Array, namespace, on_cpu
from matcalc.optimize.control import known_true, map_arrays

Summary = TypeVar("Summary")

SMALL = 1_200_000  # Designs with at most this many entries are solved to the last digit.
FEWEST_BLOCK_ROWS = 1024
FEW_ENTRIES = 2**18  # Up to here host rows are one block, and not worth sending to an accelerator.
_MOST_ENTRIES_COPIED = 2**24  # So that memory stays flat for a memory-mapped file.
_BLOCK_ENTRIES_CPU = 2**18  # A block and its scaled copy stay in the cache.
_BLOCK_ENTRIES_ACCELERATOR = 2**25


class Block(NamedTuple):
    """Rows of data. In the blocks that a summary gets, `weights` is never None."""

    X: Array
    targets: Array  # The y of least squares, a column per target. It is centred and scaled like X.
    weights: Any  # Zero for a row that is absent.
    response: Any = None  # The y of any other loss. A class is its position among the classes.
    offset: Any = None
    groups: Any = None

    def picked(self, rows: slice) -> "Block":
        """Some of the rows."""
        return Block._make([None if part is None else part[rows] for part in self])

    def only(self, kept: Array) -> "Block":
        """This block, with the rows that are not `kept` made absent."""
        return self._replace(weights=namespace(kept).where(kept, self.weights, 0))

    def cleaned(self) -> "Block":
        """This block, with zero for each NaN or infinity in an absent row."""
        if known_true((present := self.weights != 0).all()):
            return self
        xp = namespace(self.X)
        return jax.tree.map(lambda v: xp.where(present | xp.isfinite(v.T), v.T, 0).T, self)


@cache
def _ones() -> np.ndarray:
    ones = np.ones(FEW_ENTRIES)
    ones.flags.writeable = False
    return ones


def unit_weights(count: int) -> np.ndarray:
    """The weights of host rows that were given none."""
    return _ones()[:count] if count <= FEW_ENTRIES else np.ones(count)


def are_unit(weights: Array) -> bool:
    """Whether weights are known to be all 1, without reading them."""
    return type(weights) is np.ndarray and weights.base is _ones()


def total(weights: Array) -> Array:
    """The sum of the weights."""
    return cast(Array, np.float64(len(weights))) if are_unit(weights) else weights.sum()


def shares_of(weights: Array) -> tuple[Array, Array]:
    """The total weight, and each row's share of it."""
    weight = total(weights)
    return weight, weights / (weight + (weight == 0))


def add(left: Summary, right: Summary) -> Summary:
    """The merge of summaries that are sums over rows. NumPy adds into `left`."""
    return map_arrays(operator.iadd, left, right)


def block_rows(columns: int) -> int:
    """The rows in one compiled block: a power of two that suits the default device."""
    entries = _BLOCK_ENTRIES_CPU if on_cpu() else _BLOCK_ENTRIES_ACCELERATOR
    return max(1 << (entries // max(columns, 1) - 1).bit_length(), FEWEST_BLOCK_ROWS)


class Rows(ABC):
    """Data that can be summarised block by block."""

    data: Block
    dtype: np.dtype  # To compute in.
    resolution: Array | float  # The relative spacing of the numbers that X came in, by column.
    origin: Array | None = None  # What `data/gate.py` has subtracted from each row of [X y].
    thorough = True  # Whether to solve for huge rows and dependent columns, or only notice them.
    batch_size: int = 1  # Of the enclosing `vmap`.

    @property
    def count(self) -> int:
        return len(self.data.X)

    @property
    def features(self) -> int:
        return self.data.X.shape[1]

    @property
    def small(self) -> bool:
        """Whether twice the working precision is affordable."""
        return self.count * self.features <= SMALL

    @abstractmethod
    def fold(
        self,
        summarise: Callable[..., Summary],
        *parameters: Any,
        merge: Callable[[Summary, Summary], Summary] = add,
    ) -> Summary:
        """Merge `summarise(block, *parameters)` over all blocks. `summarise` is hashable."""

    def holding(self, data: Block) -> Self:
        """Rows like these, with other data."""
        other = copy(self)
        other.data = data
        return other

    def without_design(self) -> Self:
        """These rows without X, for a summary that would only waste time on reading it."""
        return self.holding(self.data._replace(X=self.data.targets[:, :0]))

    def sample(self, count: int) -> Self:
        """At least `count` evenly spaced rows, or all of them where that is as cheap."""
        # An odd stride does not fall into step with data that alternate.
        stride = (len(self.data.X) // count - 1) | 1
        return self if stride < 3 else self.holding(self.data.picked(slice(None, None, stride)))

    def contiguous(self) -> Self:
        """A contiguous copy of a sample of host rows that is read many times, if it is not huge."""
        if self.count * self.features > _MOST_ENTRIES_COPIED:
            return self
        return self.holding(map_arrays(np.ascontiguousarray, self.data))

    def require_finite(self) -> None:  # noqa: B027 - A traced program cannot raise.
        """Refuse NaN and infinity in X."""

    def solve(
        self, solver: Callable[..., Summary], update: Callable[..., Summary], *parameters: Any
    ) -> Summary:
        """`solver(rows, *parameters)`, differentiated as `update(rows, found, *parameters)`."""
        return solver(self, *parameters)
