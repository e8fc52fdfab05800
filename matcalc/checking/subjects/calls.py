"""Count the calls of f against a budget, show progress, and stop a call that never ends."""

import ctypes
import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, Self

from matcalc.progress import new_bar

_QUIET_SECONDS = 5.0  # A shorter check shows no progress, unless it is asked to.
_LEAST_PATIENCE = 2.0  # Seconds of processor time for one call at a trial point,
_PATIENCE_RATIO = 100  # and this many times the longest call so far.
_POLL_SECONDS = 0.2


class OutOfCalls(BaseException):
    """The budget is spent. It is no `Exception`, so that it is not taken for a failure of f."""


class Calls:
    """The calls that one check makes. Enter it as a context for progress and the time limit.

    Outside its domain an iteration may never end. A watching thread then raises `TimeoutError`
    in the call, as Ctrl-C would raise its own exception. It goes by the calling thread's
    processor time, so neither other threads' work nor a pause in a debugger counts, and it needs
    no tracing hook and no signal handler.
    """

    def __init__(self, budget: float = math.inf, progress: bool | None = False) -> None:
        self.count, self.budget = 0, budget
        wait = {True: 0.0, None: _QUIET_SECONDS, False: math.inf}[progress]
        self._show_at, self._total = time.monotonic() + wait, budget
        self._bar: Any = None
        self._clock = _thread_clock()
        self._longest, self._deadline = 0.0, math.inf
        self._lock, self._finished = threading.Lock(), threading.Event()
        self._watcher = threading.Thread(
            target=self._watch, args=(threading.get_ident(),), daemon=True
        )

    def __enter__(self) -> Self:
        self._watcher.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._finished.set()
        self._watcher.join()
        if self._bar is not None:
            self._bar.close()

    def spend(self) -> None:
        """Record a call of f that is about to be made."""
        if self.count >= self.budget:
            raise OutOfCalls
        self.count += 1
        if self._bar is not None:
            self._bar.update()
        elif time.monotonic() >= self._show_at:
            total = None if math.isinf(self._total) else self._total
            self._bar = new_bar(desc="Checking", total=total, unit=" calls", initial=self.count)

    @contextmanager
    def timed(self, limited: bool) -> Iterator[None]:
        """Time one call. A function's first is not `limited`, since it sets the standard."""
        start = self._clock()
        if limited:
            self._deadline = start + _LEAST_PATIENCE + _PATIENCE_RATIO * self._longest
        try:
            yield
        finally:
            with self._lock:
                self._deadline = math.inf
        self._longest = max(self._longest, self._clock() - start)

    def _watch(self, thread: int) -> None:
        while not self._finished.wait(_POLL_SECONDS):
            with self._lock:
                if self._clock() > self._deadline:
                    self._deadline = self._clock() + _LEAST_PATIENCE  # f may catch it.
                    ctypes.pythonapi.PyThreadState_SetAsyncExc(
                        ctypes.c_ulong(thread), ctypes.py_object(TimeoutError)
                    )


def _thread_clock() -> Callable[[], float]:
    """This thread's processor time, which any thread may read. Some systems have only the sum."""
    try:
        return partial(time.clock_gettime, time.pthread_getcpuclockid(threading.get_ident()))
    except (AttributeError, OSError):
        return time.process_time
