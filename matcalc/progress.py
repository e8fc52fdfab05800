"""A progress bar that appears only once the work has proved long."""

import threading
import time
from typing import Any, Self

PATIENCE = 2.0  # Seconds.


class Progress:
    """Counts steps, and shows them on standard error after `patience` seconds or `at_once`."""

    def __init__(
        self,
        description: str,
        unit: str,
        total: int | None = None,
        *,
        at_once: bool = False,
        patience: float = PATIENCE,
    ) -> None:
        self._options = {"desc": description, "unit": f" {unit}", "total": total}
        self._due = time.monotonic() + (0 if at_once else patience)
        self._done = 0
        self._bar: Any = None

    def advance(self, steps: int = 1) -> None:
        """Record that `steps` more are done."""
        self._done += steps
        if self._bar is not None:
            self._bar.update(steps)
        elif time.monotonic() >= self._due:
            self._bar = _new_bar(initial=self._done, **self._options)

    def close(self) -> None:
        """Take the bar away, if it has appeared."""
        if self._bar is not None:
            self._bar.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _new_bar(**options: Any) -> Any:
    """A tqdm bar with no lasting side effects: no monitor thread, and no multiprocessing lock."""
    from tqdm import tqdm

    class Bar(tqdm):
        monitor_interval = 0  # tqdm's monitor is a thread that outlives its bars.

    Bar.set_lock(threading.RLock())  # tqdm's own would set multiprocessing's start method.
    # miniters=1 checks the clock at every step, as no monitor refreshes a bar that slows down.
    return Bar(leave=False, miniters=1, **options)
