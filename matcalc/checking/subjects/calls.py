"""Count the calls of f against a budget, and show their progress."""

import math
from typing import Self

from matcalc.progress import Progress

_PATIENCE = 5.0  # Seconds before a progress bar appears. Compiling alone can take two.


class OutOfCalls(BaseException):
    """The budget is spent. It is not an `Exception`, which would be taken for a failure of f."""


class Calls:
    """The calls that one check makes. With `progress` of None, only a long check shows a bar."""

    def __init__(self, budget: float = math.inf, progress: bool | None = False) -> None:
        self.count, self.budget = 0, budget
        total = None if math.isinf(budget) else int(budget)
        self._progress = Progress(
            "Checking", "calls", total, at_once=bool(progress), patience=_PATIENCE
        )
        self._is_quiet = progress is False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._progress.close()

    def spend(self) -> None:
        """Record a call of f that is about to be made."""
        if self.count >= self.budget:
            raise OutOfCalls
        self.count += 1
        if not self._is_quiet:
            self._progress.advance()
