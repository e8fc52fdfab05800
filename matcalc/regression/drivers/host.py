"""Rows in host memory or in a memory-mapped file, fed to a summary in blocks from Python.

On a CPU the summary runs in NumPy, so nothing is compiled and JAX's backend is never started. An
accelerator gets blocks of one fixed size, so a new row count compiles nothing.
"""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from contextvars import copy_context
from functools import cache, lru_cache, reduce
from typing import Any, Self

import jax
import numpy as np

from matcalc.arrays import FLOAT64, Array, full_precision, host_precision, on_cpu
from matcalc.progress import Progress
from matcalc.regression.drivers.products import NARROW, SERIAL_MULTIPLICATIONS
from matcalc.regression.drivers.rows import (
    FEW_ENTRIES,
    FEWEST_BLOCK_ROWS,
    Block,
    Rows,
    Summary,
    add,
    block_rows,
    unit_weights,
)

# Long blocks mean fewer NumPy calls, and so less contention for the GIL. Narrow blocks are shared
# among our own threads. Wide ones run one at a time, and BLAS multithreads each product.
_LONGEST_BLOCK = 50_000  # Rows.
_WIDE_BLOCK_ENTRIES = 600_000
_FEWEST_BLOCKS = 16  # So that a block's copies stay a small share of X.
_LONGEST_RUN = 16  # Blocks that a thread takes at once.
_FEWEST_THREADED = 8  # Blocks. Fewer are done before threads would have started.
_MOST_THREADS = 8  # Beyond this they wait for the interpreter, or for memory.


def _raise_malloc_threshold() -> None:
    """Free a 16 MB array, after which glibc keeps smaller ones on its heap.

    Otherwise each block's temporaries would page-fault anew, which can outlast the arithmetic.
    """
    np.empty(2**21)


_raise_malloc_threshold()


class HostRows(Rows):
    """Rows on the host. Summaries come back as NumPy arrays. `check` refuses NaN in X."""

    dtype = FLOAT64

    def __init__(
        self, data: Block, resolution: Array | float, check: Callable[[], None], mapped: bool
    ) -> None:
        self.data, self.resolution, self._check, self._mapped = data, resolution, check, mapped
        count, self._columns = len(data.X), data.X.shape[1] + data.targets.shape[1]
        few = count * max(self._columns, 1) <= FEW_ENTRIES or count <= self._columns
        self._whole = _converted(data) if few else None

    def holding(self, data: Block) -> Self:
        return type(self)(data, self.resolution, self._check, False)

    def fold(
        self,
        summarise: Callable[..., Summary],
        *parameters: Any,
        merge: Callable[[Summary, Summary], Summary] = add,
    ) -> Summary:
        if self._whole is not None:
            return summarise(self._whole, *parameters)
        if on_cpu():
            summaries = self._numpy_summaries(summarise, parameters, merge)
        else:
            summaries = self._compiled_summaries(_compiled(summarise), parameters)
        with closing(summaries):
            return reduce(merge, summaries)

    def _numpy_summaries(
        self, summarise: Callable[..., Summary], parameters: tuple, merge: Callable[..., Summary]
    ) -> Generator[Summary, None, None]:
        """A summary for each run of consecutive blocks."""
        length = self._block_length()
        full_runs = self.count // length // _LONGEST_RUN
        run_length = length * min(max(full_runs, 1), _LONGEST_RUN)
        threaded = self._is_narrow and self.features and self.count >= _FEWEST_THREADED * length
        threads = min(_thread_count(), max(full_runs, 2)) if threaded else 1

        def summarise_run(start: int) -> Summary:
            starts = range(start, min(start + run_length, self.count), length)
            blocks = (self._slice(first, length) for first in starts)
            return reduce(merge, (summarise(block, *parameters) for block in blocks))

        return _in_threads(summarise_run, self._starts(run_length), threads)

    @property
    def _is_narrow(self) -> bool:
        return self._columns < NARROW

    def _block_length(self) -> int:
        width = self._columns + 1  # With the intercept's column.
        if self._is_narrow:
            wanted = min(SERIAL_MULTIPLICATIONS // width, _LONGEST_BLOCK)
        else:  # A block should also have more entries than its Gram matrix.
            wanted = max(_WIDE_BLOCK_ENTRIES // width, 2 * width)
        affordable = max(self.count // _FEWEST_BLOCKS, FEW_ENTRIES // width, FEWEST_BLOCK_ROWS)
        return min(wanted, affordable)

    def _compiled_summaries(
        self, summarise: Callable[..., Summary], parameters: tuple
    ) -> Generator[Summary, None, None]:
        """Each block is staged, padded with absent rows, while the device works on the last."""
        length = min(block_rows(self._columns), 1 << (self.count - 1).bit_length())
        pending = deque[Summary]()

        def padded(values: np.ndarray) -> np.ndarray:
            return np.pad(values, [(0, length - len(values))] + [(0, 0)] * (values.ndim - 1))

        for start in self._starts(length):
            with host_precision():
                parameters = jax.device_put(parameters)
                block = jax.tree.map(padded, self._slice(start, length))
                pending.append(summarise(block, *parameters))
            if len(pending) == 2:
                yield jax.tree.map(np.array, pending.popleft())
        yield jax.tree.map(np.array, pending.popleft())

    def _starts(self, length: int) -> Iterator[int]:
        with Progress("reading", "rows", self.count, at_once=self._mapped) as progress:
            for start in range(0, self.count, length):
                yield start
                progress.advance(min(length, self.count - start))

    def _slice(self, start: int, length: int) -> Block:
        return _converted(self.data.picked(slice(start, start + length)))

    def require_finite(self) -> None:
        self._check()


def _converted(block: Block) -> Block:
    """The block in float64, with weights."""
    X, targets = np.asarray(block.X, float), np.asarray(block.targets, float)
    if block.weights is None:
        return Block(X, targets, unit_weights(len(X)), *block[3:])
    return Block(X, targets, np.asarray(block.weights, float), *block[3:]).cleaned()


@lru_cache(maxsize=64)
def _compiled(summarise: Callable[..., Summary]) -> Callable[..., Summary]:
    def precise(block: Block, *parameters: Any) -> Summary:
        with full_precision():
            return summarise(block, *parameters)

    return jax.jit(precise)


@cache
def _blas() -> list:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas").lib_controllers


def _thread_count() -> int:
    """As many threads as BLAS would use, so that OMP_NUM_THREADS and its like are respected."""
    counts = [library.num_threads for library in _blas()]
    return min(max(counts, default=os.cpu_count() or 1), _MOST_THREADS)


def _in_threads(
    function: Callable[[int], Summary], items: Iterable[int], threads: int
) -> Generator[Summary, None, None]:
    """`map`, in order. Few items are begun ahead, so memory stays flat and Ctrl-C acts at once."""
    if threads <= 1:
        yield from map(function, items)
        return
    pending: deque[Future[Summary]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for item in items:
            pending.append(pool.submit(copy_context().run, function, item))
            if len(pending) > 2 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
