"""Count the correct digits on NIST's certified linear regression problems, beside the peers.

Usage: python -m benchmarks.nist FOLDER

FOLDER holds the .dat files of the Statistical Reference Datasets for linear least squares, from
https://www.itl.nist.gov/div898/strd/lls/lls.shtml.
"""

import re
import sys
import warnings
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

import numpy as np

import matcalc as mc
from benchmarks.peers import least_squares_peers
from benchmarks.timing import print_table
from tests.regression.exact import exact_fit, parameters

CERTIFIED_DIGITS = 15


class Problem(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    intercept: bool
    certified: np.ndarray


def read(path: Path) -> Problem:
    """One file. A single predictor with several parameters stands for a polynomial."""
    lines = path.read_text().splitlines()
    start = max(index for index, line in enumerate(lines) if line.startswith("Data:"))
    table = np.loadtxt(lines[start + 1 :])
    matches = (re.match(r"\s*B(\d+)\s+(\S+)\s+\S+\s*$", line) for line in lines[:start])
    certified = {int(match[1]): float(match[2]) for match in matches if match}
    X = table[:, 1:]
    if X.shape[1] == 1:  # Each power is rounded once, on every platform alike.
        exact = np.array([Fraction(x) for x in X[:, 0]])
        X = np.column_stack([exact**power for power in certified if power]).astype(float)
    return Problem(X, table[:, 0], 0 in certified, np.array(list(certified.values())))


def digits(estimates: np.ndarray, certified: np.ndarray) -> float:
    """The correct significant digits of the worst estimate."""
    error = np.nan_to_num(np.abs(estimates / certified - 1).max(), nan=1)
    return abs(np.log10(np.clip(error, 10.0**-CERTIFIED_DIGITS, 1)))


def main(folder: str) -> None:
    """Print the table for the files in `folder`."""
    if not (paths := sorted(Path(folder).glob("*.dat"))):
        raise SystemExit(f"There are no .dat files in {folder}.")
    solvers = {
        "float64 limit": exact_fit,
        "matcalc": lambda *problem: parameters(mc.least_squares(*problem)),
        **least_squares_peers(),
    }

    def row(path: Path) -> list[str]:
        *problem, certified = read(path)
        with warnings.catch_warnings(action="ignore"):
            found = [digits(solve(*problem), certified) for solve in solvers.values()]
        return [path.stem, *(f"{count:.1f}" for count in found)]

    print_table("Correct digits of the worst coefficient", ["problem", *solvers], map(row, paths))


if __name__ == "__main__":
    if len(sys.argv) != 2:
        raise SystemExit(__doc__)
    main(sys.argv[1])
