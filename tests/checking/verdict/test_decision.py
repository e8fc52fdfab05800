"""Verdicts and diagnoses on labelled gradients."""

import math
import zlib

import jax.numpy as jnp
import numpy as np
import pytest

import matcalc as mc
from tests.checking import cases, edge_cases, hard_cases  # noqa: F401

# Tracing and compiling cost more than differences do, so JAX gets the problems that test autodiff.
ON_JAX = ["cancelling_offset", "cubed_norm_at_zero", "masked_missing_values", "sinc_at_zero"]
SLOW_ON_JAX = [
    "binary_cross_entropy",
    "catastrophic_cancellation",
    "constant_function",
    "faster_oscillation",
    "gaussian_covariance",
    "half_precision_data",
    "largest_eigenvalue",
    "mixed_units",
    "nearly_singular_covariance",
    "one_pass_variance",
    "repeated_eigenvalues",
    "saturated_logistic",
    "single_precision_hidden_inside",
    "tiny_error",
    "unusual_penalty",
]


# NumPy code shows no terms. One is guessed from the gap, which may find too much or nothing.
ON_NUMPY = {
    ("binary_cross_entropy", "missing-term"): "other",
    ("faster_oscillation", "missing-term"): "other",
    ("gaussian_process", "missing-term"): "other",
    ("near_a_jump", "other"): "missing-term",
    ("unusual_penalty", "other"): "missing-term",
}


def on_arrays(xp, function):
    return lambda *args: function(*map(xp.asarray, args))


def reports(name, xp, seed):
    f, args, claims = cases.PROBLEMS[name](xp, np.random.default_rng(zlib.crc32(name.encode())))
    for label, claim in claims.items():
        label, claim = label.split()[0], on_arrays(xp, claim)
        label = ON_NUMPY.get((name, label), label) if xp is np else label
        yield label, claim, mc.check(on_arrays(xp, f), claim, *args, seed=seed)


@pytest.mark.parametrize(
    ("name", "xp"),
    [pytest.param(name, np, id=f"{name}-numpy") for name in cases.PROBLEMS]
    + [pytest.param(name, jnp, id=f"{name}-jax") for name in ON_JAX]
    + [pytest.param(n, jnp, id=f"{n}-jax", marks=pytest.mark.slow) for n in SLOW_ON_JAX],
)
def test_verdict_and_mistake(name, xp):
    for label, _, report in reports(name, xp, seed=0):
        assert (report.mistake or report.verdict) == label, report


@pytest.mark.parametrize(
    "name", ["mixed_units", "log_barrier", "total_variation", "low_temperature", "zero_claim"]
)
def test_five_seeds_agree(name):
    for seed in range(1, 6):
        for label, _, report in reports(name, np, seed):
            assert report.verdict == ("right" if label == "right" else "wrong"), report


@pytest.mark.parametrize(
    ("f", "claim"),
    [
        (lambda x: (1 - np.cos(x)) / x**2, lambda x: np.sin(x) / x**2 - 2 * (1 - np.cos(x)) / x**3),
        (
            lambda x: (x - np.sin(x)) / x**3,
            lambda x: (1 - np.cos(x)) / x**3 - 3 * (x - np.sin(x)) / x**4,
        ),
    ],
)
def test_a_claim_that_cancels_as_f_does_is_right_at_every_seed(f, claim):
    start = 1e-5 * np.array([1.1, 1.9, 1.4, 1.6])
    for seed in range(12):
        assert mc.check(lambda x: f(x).sum(), claim, start, seed=seed)
    assert mc.check(lambda x: f(x).sum(), lambda x: 1.01 * claim(x), start).verdict == "wrong"


def test_the_point_reproduces_the_mistake():
    f, args, claims = cases.PROBLEMS["ones_weights"](np, np.random.default_rng(0))
    report = mc.check(f, claims["other"], *args)
    assert "hides" in report.notes[0]
    np.testing.assert_allclose(report.claimed, claims["other"](*report.point))
    np.testing.assert_allclose(report.expected, claims["right"](*report.point))
    assert report.mask.all()


def test_a_seed_repeats_the_report():
    f, args, claims = cases.PROBLEMS["ones_weights"](np, np.random.default_rng(0))
    first, again, other = (mc.check(f, claims["other"], *args, seed=seed) for seed in (3, 3, 4))
    assert str(first) == str(again) != str(other)


@pytest.mark.parametrize("xp", [np, jnp])
@pytest.mark.parametrize(
    ("f", "claim", "x", "reason"),
    [
        (lambda xp, x: xp.abs(x).sum(), np.sign, [0.0, 1, 2], "kink"),
        (lambda xp, x: xp.maximum(x, 0).sum(), lambda x: 1.0 * (x > 0), [0.0, 0], "kink"),
        (lambda xp, x: xp.linalg.norm(x), lambda x: x / np.linalg.norm(x), [0.0, 0], "kink"),
        (lambda xp, x: xp.sqrt(x).sum(), lambda x: 0.5 / np.sqrt(x), [0.0, 1], "edge"),
        (lambda xp, x: xp.log(x).sum(), lambda x: 1 / x, [-1.0, 1], "not finite"),
        (lambda xp, x: x @ x + 1e-9 * np.random.rand(), lambda x: 2 * x, [1.0, 2], "f is random"),
        (lambda xp, x: x @ x, lambda x: 2 * x + np.random.rand(), [1.0, 2], "claim is random"),
    ],
)
def test_undecided_gives_its_reason(xp, f, claim, x, reason):
    report = mc.check(lambda x: f(xp, xp.asarray(x)), claim, x)
    assert (report.verdict, bool(report)) == ("undecided", False)
    assert reason in report.message


def test_a_gradient_lost_in_rounding_is_undecided():
    report = mc.check(lambda x: 1e17 + np.sum(np.sin(x)), np.cos, [0.3, 1.0])
    assert report.verdict == "undecided"
    assert "noisy" in report.message


def test_a_claim_that_is_wrong_beside_a_kink_is_wrong():
    assert mc.check(lambda x: np.abs(x).sum(), lambda x: -np.sign(x), [0.0, 1]).mistake == "sign"


def test_a_large_numpy_function_needs_few_calls_to_locate_one_entry():
    calls, off = [], np.where(np.arange(10_000) == 4_321, 1.01, 1)

    def f(x):
        calls.append(1)
        return np.sum(np.sin(np.asarray(x)))

    report = mc.check(f, lambda x: off * np.cos(x), np.random.default_rng(0).normal(size=10_000))
    assert report.mistake == "entries"
    assert np.flatnonzero(report.mask).tolist() == [4_321]
    assert len(calls) <= 600


def test_a_claim_that_raises_where_f_is_defined_is_not_right():
    def claim(x):
        return [math.log(t) + 1 for t in x]

    report = mc.check(lambda x: np.sum(x * np.log(np.abs(x))), claim, [0.5, 1.0, 2.0])
    assert report.verdict == "undecided"
    assert "ValueError" in report.message
    assert min(report.point[0]) < 0


def test_what_was_skipped_or_sampled_is_in_the_report():
    def f(x, y):
        return np.sum(x**2) if (y == [0.5, 2]).all() else np.nan

    report = mc.check(f, lambda x, y: 2 * x, [1.0, 2.0], [0.5, 2])
    assert (report.verdict, report.pinned) == ("right", ("y",))
    assert "along random directions" in str(report)
    # The claim is NaN at the one point that tries negative weights.
    f, args, claims = cases.PROBLEMS["square_roots_of_weights"](np, np.random.default_rng(0))
    report = mc.check(f, claims["right"], *args)
    assert report
    assert "points were skipped" in str(report)
