"""Time matcalc beside its peers: `python -m benchmarks`, or with the names of some suites."""

import argparse
import os
import platform
import subprocess
import sys

import jax

SUITES = ("formulas", "notation", "functions", "spectral", "checking", "regression", "interfaces")

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("suites", nargs="*", help=f"any of {', '.join(SUITES)}; by default all")
suites = parser.parse_args().suites or SUITES
if unknown := set(suites) - set(SUITES):
    parser.error(f"there is no suite {unknown.pop()!r}")

print(f"{platform.machine()}, {os.cpu_count()} cores, JAX {jax.__version__}", flush=True)
# A process for each suite keeps one's compiled programs out of another's first calls.
sys.exit(max(subprocess.call([sys.executable, "-m", f"benchmarks.{name}"]) for name in suites))
