"""Time contenders in turns within one run, so that a noisy machine slows them alike."""

import statistics
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

_SHORTEST_SAMPLE = 0.02  # Seconds; quicker calls are repeated to fill one sample.
_PAUSE = 0.05  # Seconds for the previous contender's worker threads to stop spinning.


class Timing(NamedTuple):
    """Seconds for the first call and for the median warm call, and what the call returned."""

    first: float
    warm: float
    result: Any


def seconds(call: Callable[[], Any], repeats: int = 1) -> tuple[float, Any]:
    """The mean time of `call`, waiting for JAX's results, and its last result."""
    start = time.perf_counter()
    for _ in range(repeats):
        result = jax.block_until_ready(call())
    return (time.perf_counter() - start) / repeats, result


def race(
    contenders: Mapping[str, Callable[[], Any]], rounds: int = 5, pause: float = _PAUSE
) -> dict[str, Timing]:
    """Call each contender once cold, then `rounds` times in turns."""
    first = {name: seconds(call) for name, call in contenders.items()}
    samples: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, call in contenders.items():
            time.sleep(pause)
            previous = min([first[name][0], *samples[name]])
            samples[name].append(seconds(call, max(1, int(_SHORTEST_SAMPLE / previous)))[0])
    return {
        name: Timing(first[name][0], statistics.median(samples[name]), first[name][1])
        for name in contenders
    }


def relative_error(result: Any, reference: Any) -> float:
    """The largest difference, relative to the reference's largest entry."""
    result, reference = np.asarray(result), np.asarray(reference)
    return float(np.abs(result - reference).max() / (np.abs(reference).max() or 1.0))


def duration(value: float) -> str:
    """Seconds in a readable unit."""
    scale, unit = (1, "s") if value >= 1 else (1e3, "ms") if value >= 1e-3 else (1e6, "µs")
    return f"{value * scale:.3g} {unit}"


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a Markdown table, each row as soon as it is measured."""
    print(f"\n### {title}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
