"""Stream generated rows through RunningLeastSquares, and report time and memory as they pass.

Usage: python -m benchmarks.streaming [GIGABYTES]

Run it in a process of its own, since the memory shown is the process's peak.
"""

import resource
import sys
import time
from collections.abc import Iterator

import numpy as np

import matcalc as mc
from benchmarks.timing import duration, print_table

ROWS, COLUMNS = 125_000, 49  # With y, a chunk is 50 MB.
REPORTS = 4


def peak_megabytes() -> float:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / 1e6 if sys.platform == "darwin" else peak * 1024 / 1e6


def main(gigabytes: float = 20.0) -> None:
    """Stream about `gigabytes` of fresh rows, and check the fit against the true coefficients."""
    rng, running = np.random.default_rng(0), mc.RunningLeastSquares()
    beta, chunk_gigabytes = rng.normal(size=COLUMNS), ROWS * (COLUMNS + 1) * 8 / 1e9
    chunks = max(round(gigabytes / chunk_gigabytes / REPORTS), 1)

    def stages() -> Iterator[list[str]]:
        for stage in range(1, REPORTS + 1):
            fitting = 0.0
            for _ in range(chunks):
                X = rng.random((ROWS, COLUMNS))
                y = 3 + X @ beta + rng.standard_normal(ROWS)
                start = time.perf_counter()
                running.update(X, y)
                fitting += time.perf_counter() - start
            yield [
                f"{stage * chunks * chunk_gigabytes:.1f} GB",
                f"{running.rows:,}",
                duration(fitting / (chunks * chunk_gigabytes)),
                f"{peak_megabytes():.0f} MB",
            ]

    header = ["streamed", "rows", "time in update() per GB", "peak memory of the process"]
    print_table(f"Streaming {COLUMNS} columns", header, stages())
    fit = running.fit()
    worst = np.abs((fit.coef - beta) / fit.stderr).max()
    print(f"\nThe worst coefficient is {worst:.1f} standard errors from the truth.")
    if not worst < 5:
        raise SystemExit("That is too far to be chance.")


if __name__ == "__main__":
    main(*map(float, sys.argv[1:2]))
