"""A progress bar that appears only once the work has proved long."""

import time
from typing import Any, Self

PATIENCE = 2.0  # Seconds.


class Progress:
    """Counts steps, and shows them on standard error after `PATIENCE` seconds or `at_once`."""

    def __init__(
        self, description: str, unit: str, total: int | None = None, *, at_once: bool = False
    ) -> None:
        self._options = {"desc": description, "unit": f" {unit}", "total": total}
        self._due = time.monotonic() + (0 if at_once else PATIENCE)
        self._done = 0
        self._bar: Any = None

    def advance(self, steps: int = 1) -> None:
        """Record that `steps` more are done."""
        self._done += steps
        if self._bar is not None:
            self._bar.update(steps)
        elif time.monotonic() >= self._due:
            from tqdm import tqdm

            self._bar = tqdm(initial=self._done, leave=False, **self._options)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()
