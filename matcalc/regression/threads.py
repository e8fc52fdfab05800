"""Summarise blocks of host rows on several cores.

BLAS does not spread a narrow product over cores, and NumPy never spreads elementwise work. Both
release the interpreter's lock, so each thread takes whole blocks.
"""

import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import copy_context
from functools import cache
from typing import Any, TypeVar

Item = TypeVar("Item")
Answer = TypeVar("Answer")

_MOST_THREADS = 8  # Beyond this they wait for the interpreter, or for memory.

_lock = threading.Lock()
_limit = ExitStack()
_holders = 0


@cache
def _blas(with_scipy: bool) -> Any:
    """The BLAS libraries that are loaded. SciPy brings its own."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


def thread_count() -> int:
    """As many threads as BLAS would use, so that OMP_NUM_THREADS and its like are respected."""
    with _lock:
        counts = [library.num_threads for library in _libraries().lib_controllers]
    return min(max(counts, default=os.cpu_count() or 1), _MOST_THREADS)


def _libraries() -> Any:
    return _blas("scipy.linalg" in sys.modules)


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Keep BLAS on the calling thread. The limit is process-wide, so its last holder lifts it."""
    global _holders
    with _lock:
        if not _holders:
            _limit.enter_context(_libraries().limit(limits=1))
        _holders += 1
    try:
        yield
    finally:
        with _lock:
            _holders -= 1
            if not _holders:
                _limit.close()


def in_threads(
    function: Callable[[Item], Answer], items: Iterable[Item], threads: int
) -> Generator[Answer, None, None]:
    """`map`, in order. Few items are begun ahead, so memory stays flat and Ctrl-C acts at once."""
    if threads <= 1:
        yield from map(function, items)
        return
    pending: deque[Future[Answer]] = deque()
    with one_blas_thread(), ThreadPoolExecutor(threads) as pool:
        for item in items:
            pending.append(pool.submit(copy_context().run, function, item))
            if len(pending) > 2 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
