"""The number of calls of f, their budget, and calls that never end."""

import subprocess
import sys

import jax
import numpy as np
import pytest

import matcalc as mc
from tests.checking.examples import counted, x


@pytest.mark.parametrize("size", [1, 10, 500, 50_000])
@pytest.mark.parametrize(("scale", "mistake"), [(1, None), (-1, "sign"), (3, "factor")])
def test_few_calls_at_any_size(size, scale, mistake):
    weights, start = np.random.default_rng(size).normal(size=(2, size))
    f = counted(lambda x: np.sum(np.sin(weights * x)))
    report = mc.check(f, lambda x: scale * weights * np.cos(weights * x), start)
    assert (bool(report), report.mistake) == (mistake is None, mistake)
    assert report.calls == len(f.seen) < 200


NOISE = {
    "single precision": lambda terms: np.sum(np.float32(terms)),
    "single precision inside": lambda terms: float(np.sum(np.float32(terms))),
    "eight decimals": lambda terms: np.round(np.sum(terms), 8),
    "an offset": lambda terms: (1e9 + np.sum(terms)) - 1e9,
}


@pytest.mark.parametrize("noise", NOISE)
@pytest.mark.parametrize("size", [1, 10, 500])
def test_few_calls_of_a_noisy_function(size, noise):
    weights, start = np.random.default_rng(size).normal(size=(2, size))

    def report_for(scale):
        return mc.check(
            lambda x: NOISE[noise](np.sin(weights * x)),
            lambda x: scale * weights * np.cos(weights * x),
            start,
        )

    reports = [report_for(scale) for scale in (1, -1, 3)]
    assert [r.mistake or r.verdict for r in reports] == ["right", "sign", "factor"]
    assert [report.points_tried for report in reports] == [8, 8, 8]
    assert max(report.calls for report in reports) < 200


@pytest.mark.parametrize(
    ("budget", "scale", "verdict"),
    [(12, 1, "undecided"), (12, -1, "undecided"), (45, 1, "right"), (45, -1, "wrong")],
)
def test_a_budget_is_kept(budget, scale, verdict):
    f = counted(lambda x: np.sum(np.sin(x)))
    report = mc.check(f, lambda x: scale * np.cos(x), x, budget=budget)
    assert report.verdict == verdict
    assert len(f.seen) <= budget
    assert verdict == "wrong" or "budget" in str(report)
    np.testing.assert_array_equal(f.seen[-1], x)


def test_a_budget_may_cut_the_diagnosis_short_and_leave_the_verdict():
    start, off = np.linspace(1, 2, 1000), np.arange(1000) != 500
    report = mc.check(lambda x: np.sum(x**3), lambda x: off * 3 * x**2, start, budget=100)
    assert (report.verdict, report.mask) == ("wrong", None)
    assert "budget" in report.message


@pytest.mark.parametrize("progress", [True, False])
def test_progress(progress, capsys):
    mc.check(np.sum, np.ones_like, x, progress=progress)
    out, err = capsys.readouterr()
    assert (out, "calls" in err) == ("", progress)


def test_iterations_that_never_end_outside_their_domain():
    def unfinished(z, a):
        return abs(z * z - a) > 1e-13 * a

    def on_host(a):
        z = 1.0
        while unfinished(z, a):
            z = (z + a / z) / 2
        return z

    def compiled(a):
        return jax.lax.while_loop(lambda z: unfinished(z, a), lambda z: (z + a / z) / 2, 1.0)

    for root in (on_host, compiled):
        report = mc.check(root, lambda a: 0.5 / np.sqrt(a), 2.0)  # Float32 cannot reach this root.
        assert report
        assert "Only points close to the example" in str(report)


@pytest.mark.parametrize("seed", range(4))
def test_an_iteration_with_no_limit_stays_where_it_converges(seed):
    def anomaly(e):
        if e >= 1:
            return np.nan  # The iteration would cycle for ever.
        angle, last = 3.0, 0.0
        while abs(angle - last) > 1e-14:
            angle, last = 3 + e * np.sin(angle), angle
        return angle

    def slope(e):
        return np.sin(anomaly(e)) / (1 - e * np.cos(anomaly(e)))

    f = counted(anomaly)
    assert mc.check(f, slope, 0.8, seed=seed)
    assert mc.check(f, lambda e: slope(e) + e, 0.8, seed=seed).verdict == "wrong"
    assert 0 < min(f.seen) < max(f.seen) < 1


def test_a_loop_that_counts_its_steps_is_tried_far_from_the_example():
    def cubes(x):
        total, k = 0.0, 0
        while k < len(x):
            total += abs(x[k]) ** 3
            k += 1
        return total

    assert mc.check(cubes, lambda x: 3 * x**2, np.abs(x)).verdict == "wrong"


def test_a_mismatch_that_the_budget_leaves_unconfirmed_is_not_right():
    def report_for(budget):
        start = np.array([1.0, 2, 3])
        return mc.check(lambda x: np.sum(np.abs(x) ** 3), lambda x: 3 * x**2, start, budget=budget)

    reports = [report_for(budget) for budget in (70, 100, 200)]
    assert [report.verdict for report in reports] == ["undecided", "undecided", "wrong"]
    assert "budget" in reports[0].message
    assert reports[0].point[0].min() < 0


@pytest.mark.slow
def test_progress_leaves_no_thread_and_no_start_method():
    script = """
import multiprocessing, threading
import numpy as np
import matcalc as mc

threads = threading.enumerate()
assert mc.check(np.sum, np.ones_like, np.ones(3), progress=True)
assert threading.enumerate() == threads
assert multiprocessing.get_start_method(allow_none=True) is None
"""
    subprocess.run([sys.executable, "-c", script], check=True)
