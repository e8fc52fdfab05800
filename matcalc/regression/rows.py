"""The drivers that run a model's block summary over all rows and merge the results.

A model is a pure summary of one `Block`, a merge of two summaries and a solve. `HostRows` feeds
it blocks of one fixed size from Python, so a new row count compiles nothing. `DeviceRows` runs
it inside a traced program, on each shard if the rows are sharded.
"""

import operator
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from functools import lru_cache, partial, reduce
from itertools import cycle
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from matcalc.arrays import full_precision
from matcalc.optimize.control import on_cpu
from matcalc.optimize.progress import Progress
from matcalc.regression.tables import Names, require_finite
from matcalc.regression.threads import in_threads, thread_count

Summary = TypeVar("Summary")

SMALL = 1_200_000  # Designs with at most this many entries are solved to the last digit.
_BLOCK_ENTRIES_CPU = 2**18  # A block and its scaled copy stay in the cache.
_BLOCK_ENTRIES_ACCELERATOR = 2**25
_CACHED_ENTRIES = 2**17  # In a block that NumPy passes over several times.
_LONGEST_RUN = 16  # Blocks that a thread takes at once.
_FEW_ENTRIES = 2**18  # Up to here, NumPy has finished long before XLA has compiled.
_NARROW = 12
_WIDE = 256
_FEWEST_BLOCK_ROWS = 1024
_FEWEST_PADDED_ROWS = 64
_ALIGNMENT = 64  # XLA shares a host buffer, without copying it, if it starts on this boundary.


class Block(NamedTuple):
    """Rows of data. `y` has a column per target; a classifier has none, and has `labels`."""

    X: Any
    y: Any
    weights: Any  # Zero for a row that is absent.
    labels: Any = None


def add(left: Summary, right: Summary) -> Summary:
    """The merge of summaries that are sums over rows. NumPy adds into `left`."""
    return jax.tree.map(operator.iadd, left, right)


def block_rows(columns: int) -> int:
    """The rows in one block: a power of two that suits the default device."""
    entries = _BLOCK_ENTRIES_CPU if on_cpu() else _BLOCK_ENTRIES_ACCELERATOR
    return max(_power_of_two(entries // columns), _FEWEST_BLOCK_ROWS)


def _power_of_two(least: int) -> int:
    return 1 << (least - 1).bit_length()


class Rows(ABC):
    """Data that can be summarised block by block."""

    count: int
    features: int
    fits: Any = 1  # In the `vmap` that this fit belongs to.
    dtype: np.dtype  # To compute in.
    resolution: Any  # The relative spacing of the numbers that X came in, or of each column's.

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
        fused: bool = False,
    ) -> Summary:
        """Merge `summarise(block, *parameters)` over all blocks.

        `summarise` is hashable and takes NumPy or JAX arrays. On a CPU it gets NumPy's, unless
        `fused` says that its cost is a long chain of elementwise steps, which XLA joins.
        """

    def sample(self, count: int) -> "Rows":
        """At least `count` evenly spaced rows, or all of them where that is as cheap."""
        return self

    def require_finite(self) -> None:  # noqa: B027 - A traced program cannot raise.
        """Refuse NaN and infinity in X."""


class HostRows(Rows):
    """Rows in host memory or in a memory-mapped file. Summaries come back as NumPy arrays."""

    dtype = np.dtype(np.float64)

    def __init__(
        self, data: Block, resolution: Any, names: Names = None, *, mapped: bool = False
    ) -> None:
        self._data, self.resolution, self._mapped = data, resolution, mapped
        self._check = partial(require_finite, data.X, "X", names)
        self.count, self.features = data.X.shape
        self._columns = self.features + data.y.shape[1]
        self._on_cpu = on_cpu()
        self._few = self.count * self._columns <= _FEW_ENTRIES or self.count <= self._columns
        self._whole = self._slice(0, self.count) if self._few and self._on_cpu else None

    def fold(
        self,
        summarise: Callable[..., Summary],
        *parameters: Any,
        merge: Callable[[Summary, Summary], Summary] = add,
        fused: bool = False,
    ) -> Summary:
        if self._whole is not None:
            return summarise(self._whole, *parameters)
        if self._on_cpu and not fused:
            summaries = self._threaded_summaries(lambda b: summarise(b, *parameters), merge)
        else:
            summaries = self._compiled_summaries(_compiled(summarise), parameters)
        with closing(summaries):
            return reduce(merge, summaries)

    def _threaded_summaries(
        self, summarise: Callable[[Block], Summary], merge: Callable[[Summary, Summary], Summary]
    ) -> Generator[Summary, None, None]:
        """Each thread merges a run of blocks. A wide block is left to the threads of BLAS."""
        if self._columns >= _WIDE:
            length = max(_FEWEST_BLOCK_ROWS, min(2 * self._columns, self.count // 20))
            run, threads = length, 1
        else:
            length = _CACHED_ENTRIES // self._columns
            blocks = -(-self.count // length)
            run = length * min(max(blocks // 16, 1), _LONGEST_RUN)
            threads = min(thread_count(), max(blocks // 16, 2))

        def summarise_run(start: int) -> Summary:
            starts = range(start, min(start + run, self.count), length)
            return reduce(merge, (summarise(self._slice(first, length)) for first in starts))

        return in_threads(summarise_run, self._starts(run), threads)

    def _starts(self, length: int) -> Iterator[int]:
        with Progress("reading", "rows", self.count, at_once=self._mapped) as progress:
            for start in range(0, self.count, length):
                yield start
                progress.advance(min(length, self.count - start))

    def _slice(self, start: int, length: int) -> Block:
        X, y, weights, labels = _picked(self._data, slice(start, start + length))
        weights = np.ones(len(y)) if weights is None else np.asarray(weights, float)
        # NumPy's inner loops are slow when short, so narrow data are laid out by columns. That
        # costs a copy, which pays sooner for the many passes over a small block.
        order: Any = "F" if self._columns <= _NARROW * (3 if self.small else 1) else "K"
        return Block(np.asarray(X, float, order), np.asarray(y, float), weights, labels)

    def _compiled_summaries(
        self, summarise: Callable[..., Summary], parameters: tuple
    ) -> Generator[Summary, None, None]:
        """Each block is staged while the device still works on the one before it."""
        length = min(block_rows(self._columns), max(_power_of_two(self.count), _FEWEST_PADDED_ROWS))
        buffers, pending = cycle([self._buffer(length), self._buffer(length)]), deque[Summary]()
        parameters = jax.device_put(parameters)
        for start in self._starts(length):
            pending.append(summarise(self._stage(next(buffers), start), *parameters))
            if len(pending) == 2:
                yield jax.tree.map(np.array, pending.popleft())
        yield jax.tree.map(np.array, pending.popleft())

    def _buffer(self, length: int) -> Block:
        X, y, _, labels = self._data
        return Block(
            _aligned((length, X.shape[1])),
            _aligned((length, y.shape[1])),
            _aligned((length,)),
            None if labels is None else np.empty(length, np.int32),
        )

    def _stage(self, buffer: Block, start: int) -> Block:
        """Copy a block to a buffer, padded with absent rows."""
        filled = min(len(buffer.X), self.count - start)
        for target, source in zip(buffer, self._data, strict=True):
            if target is not None:
                target[:filled] = 1 if source is None else source[start : start + filled]
                target[filled:] = 0
        return buffer

    def sample(self, count: int) -> Rows:
        # An odd stride does not fall into step with data that alternate.
        stride = (self.count // count - 1) | 1
        if stride < 3 or self._few:
            return self
        sample = HostRows(_picked(self._data, slice(None, None, stride)), self.resolution)
        sample._check = self._check  # An error names a row by its place among all.
        return sample

    def require_finite(self) -> None:
        self._check()


def _picked(block: Block, rows: slice) -> Block:
    return Block(*(None if part is None else part[rows] for part in block))


@lru_cache(maxsize=64)
def _compiled(summarise: Callable[..., Summary]) -> Callable[..., Summary]:
    def precise(block: Block, *parameters: Any) -> Summary:
        with full_precision():
            return summarise(block, *parameters)

    return jax.jit(precise)


def _aligned(shape: tuple[int, ...]) -> np.ndarray:
    entries = shape[0] * (shape[1] if len(shape) > 1 else 1)
    memory = np.empty(entries + _ALIGNMENT // 8)
    skip = -memory.__array_interface__["data"][0] % _ALIGNMENT // 8
    return memory[skip : skip + entries].reshape(shape)


class DeviceRows(Rows):
    """Rows inside a traced program. With `axes`, this shard's rows inside `shard_map`."""

    def __init__(
        self, data: Block, resolution: float, axes: tuple[str, ...] = (), fits: Any = 1
    ) -> None:
        self.data, self.resolution, self.axes, self.fits = data, resolution, axes, fits
        self.count = len(data.X) * (jax.lax.axis_size(axes) if axes else 1)
        self.features, self.dtype = data.X.shape[1], data.X.dtype

    def fold(
        self,
        summarise: Callable[..., Summary],
        *parameters: Any,
        merge: Callable[[Summary, Summary], Summary] = add,
        fused: bool = False,
    ) -> Summary:
        local = self._fold_locally(lambda block: summarise(block, *parameters), merge)
        if not self.axes:
            return local
        if merge is add:
            return jax.lax.psum(local, self.axes)
        gathered = jax.lax.all_gather(local, self.axes)
        return _merge_batch(gathered, merge)

    def _fold_locally(
        self, summarise: Callable[[Block], Summary], merge: Callable[[Summary, Summary], Summary]
    ) -> Summary:
        count, columns = len(self.data.X), self.features + self.data.y.shape[1]
        length = max(block_rows(columns), 4 * columns)
        if count < 2 * length:
            return summarise(self.data)

        def summarise_block(index: Any) -> Summary:
            # The last block slides back to fit, and the rows that it repeats are made absent.
            start = jnp.minimum(index * length, count - length)
            cut = partial(jax.lax.dynamic_slice_in_dim, start_index=start, slice_size=length)
            block = jax.tree.map(cut, self.data)
            fresh = start + jnp.arange(length) >= index * length
            return summarise(block._replace(weights=jnp.where(fresh, block.weights, 0)))

        def absorb(index: Any, total: Summary) -> Summary:
            return merge(total, summarise_block(index))

        empty = jax.tree.map(jnp.zeros_like, jax.eval_shape(summarise_block, 0))
        return jax.lax.fori_loop(0, -(-count // length), absorb, empty)


def _merge_batch(batch: Summary, merge: Callable[[Summary, Summary], Summary]) -> Summary:
    count = len(jax.tree.leaves(batch)[0])
    summaries = [jax.tree.map(operator.itemgetter(index), batch) for index in range(count)]
    while len(summaries) > 1:
        summaries = [*summaries[2:], merge(*summaries[:2])]
    return summaries[0]
