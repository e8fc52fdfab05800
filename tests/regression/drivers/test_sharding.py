"""Several devices and several processes give the answer of one."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from examples.two_hosts import own_rows
from tests.regression.compiling import QUICK_FLAGS
from tests.regression.exact import with_ones


def run(*arguments):
    finished = subprocess.run(
        [sys.executable, "-W", "error", *arguments],
        cwd=Path(__file__).parents[3],
        env=os.environ | {"JAX_PLATFORMS": "cpu", "XLA_FLAGS": QUICK_FLAGS},
        capture_output=True,
        text=True,
        timeout=500,
    )
    assert finished.returncode == 0, finished.stderr[-4000:]
    return finished.stdout


@pytest.mark.slow
def test_four_devices_exchange_only_summaries():
    run("-m", "tests.regression.drivers.four_devices", "summaries")


def test_results_stay_where_their_arguments_are():
    run("-m", "tests.regression.drivers.four_devices", "placement")


@pytest.mark.slow
def test_fits_inside_the_callers_shard_map():
    run("-m", "tests.regression.drivers.four_devices", "inside_shard_map")


@pytest.mark.slow
def test_two_processes():
    X, y = (np.concatenate(parts) for parts in zip(own_rows(0), own_rows(1), strict=True))
    printed = re.findall(r"coefficients \[(.*?)\]", run("examples/two_hosts.py"))
    assert len(printed) == 2
    for numbers in printed:
        coef = np.array(numbers.split(), float)
        assert_allclose(coef, np.linalg.lstsq(with_ones(X), y)[0][1:], atol=1e-11)
