"""Sound gradients of code that solves, guards or clips."""

import numpy as np
import pytest
from scipy import integrate, optimize, special

import matcalc as mc
from matcalc.checking.subjects.inspection import reach_of
from tests.checking.examples import X, counted, x

RATES = np.array([1.1, 0.4])


def growth(k, **tolerances):
    """The logistic equation, by a solver."""
    return integrate.solve_ivp(
        lambda t, y: k[0] * y * (1 - k[1] * y), (0, 3), [0.2], **tolerances
    ).y[0, -1]


def growth_gradient(k):
    """Of the closed form 1/(c + (5 − c)exp(−3r))."""
    decay = np.exp(-3 * k[0])
    y = 1 / (k[1] + (5 - k[1]) * decay)
    return y**2 * np.array([3 * (5 - k[1]) * decay, decay - 1])


def test_an_ode_agrees_to_its_tolerance():
    report = mc.check(growth, growth_gradient, RATES)
    assert report.verdict == "undecided"
    assert "about the solver's tolerance" in report.message
    assert mc.check(lambda k: growth(k, rtol=1e-9, atol=1e-12), growth_gradient, RATES)


@pytest.mark.parametrize(("scale", "mistake"), [(-1, "sign"), (2, "factor"), ([1, 1.3], "other")])
def test_a_mistake_is_named_through_a_solvers_error(scale, mistake):
    report = mc.check(growth, lambda k: np.multiply(scale, growth_gradient(k)), RATES)
    assert report.mistake == mistake


@pytest.mark.parametrize("solver", [optimize.brentq, optimize.bisect])
@pytest.mark.parametrize("xtol", [1e-3, 1e-6])
def test_a_root_finder(solver, xtol):
    def root(a):
        return solver(lambda t: t**3 + t - a, -50, 50, xtol=xtol)

    report = mc.check(root, lambda a: 1 / (3 * root(a) ** 2 + 1), 2.0)
    assert report.verdict != "wrong"
    assert "tolerance" in report.message
    assert mc.check(root, lambda a: -1 / (3 * root(a) ** 2 + 1), 2.0).mistake == "sign"


def test_a_root_below_the_solvers_tolerance_is_no_evidence():
    @counted
    def root(a):
        return optimize.brentq(lambda t: t**3 + t - a, -50, 50, xtol=1e-3)

    report = mc.check(root, lambda a: 1 / (3 * root(a) ** 2 + 1), 2.0, seed=4)
    assert np.abs(root.seen).min() < 1e-3
    assert report.verdict == "undecided"


def test_the_same_gap_is_a_mistake_in_exact_code():
    report = mc.check(lambda x: np.sum(np.sin(x)), lambda x: np.cos(x) + 1e-4 * np.cos(9 * x), x)
    assert report.verdict == "wrong"
    assert "It agrees to" in report.message


def test_clipped_probabilities():
    data, y = 20 * np.vstack([X, X[:5]]), 1.0 * (np.arange(11) < 6)

    def loss(w):
        p = np.clip(special.expit(data @ w), 1e-7, 1 - 1e-7)
        return -y @ np.log(p) - (1 - y) @ np.log(1 - p)

    def gradient(w):
        return data.T @ (special.expit(data @ w) - y)

    report = mc.check(loss, gradient, np.full(3, 0.05))
    assert report.verdict == "undecided"
    assert "right at your example" in report.message
    assert np.abs(data @ report.point[0]).max() > -np.log(1e-7)  # The clip is active there.
    assert mc.check(loss, lambda w: -gradient(w), np.full(3, 0.05)).mistake == "sign"


def test_a_clip_that_is_no_guard_needs_its_mask():
    report = mc.check(lambda x: np.sum(np.clip(x, -1, 1) ** 2), lambda x: 2 * x, x / 5)
    assert report.verdict == "wrong"


def test_an_epsilon_in_a_logarithm():
    def loss(z):
        return -np.log(special.softmax(z)[0] + 1e-8)

    report = mc.check(loss, lambda z: special.softmax(z) - np.eye(4)[0], x)
    assert report
    assert "the 1e-8 in f" in report.message
    assert not mc.check(loss, lambda z: special.softmax(z) - 1.001 * np.eye(4)[0], x)


def test_an_excused_gap_does_not_hide_the_claims_exceptions():
    def f(x):
        return np.sum(np.log(x * x + 5e-8))

    def claim(x):
        if (x < 0).any():
            raise ValueError("negative")
        return 2 / x

    start = np.array([1.0, 2.0, 3.0])
    assert "5e-8" in mc.check(f, lambda x: 2 / x, start).message
    report = mc.check(f, claim, start)
    assert report.verdict == "undecided"
    assert "ValueError" in report.message
    assert report.point[0].min() < 0


def quad(x):
    return x @ x


def test_a_helper_with_a_solvers_name_is_no_solver():
    report = mc.check(lambda x: quad(x), lambda x: 2 * x + 1e-3 * np.cos(9 * x), x)
    assert report.verdict == "wrong"


def test_a_solver_is_found_however_it_is_imported():
    def by_local_import(a):
        from scipy.optimize import bisect as solve

        return solve(lambda t: t - a, -50, 50)

    def by_package(a):
        import scipy.optimize

        return scipy.optimize.bisect(lambda t: t - a, -50, 50)

    alias = optimize.bisect
    for f in (by_local_import, by_package, lambda a: alias(lambda t: t - a, -50, 50)):
        assert ("scipy", "bisect") in reach_of(f).origins


@pytest.mark.parametrize(
    ("term", "slope"),
    [
        (lambda t: np.log(t**2 + 1e-8), lambda t: 1 / t),
        (lambda t: integrate.quad(np.cos, 0, t)[0], lambda t: 0.0),
    ],
)
def test_a_small_entry_that_is_wholly_wrong_is_not_excused(term, slope):
    def f(p):
        return 1e6 * (p[0] - 3) ** 2 + term(p[1])

    report = mc.check(f, lambda p: np.array([2e6 * (p[0] - 3), slope(p[1])]), np.array([1.0, 0.5]))
    assert report.verdict == "wrong"
    assert report.mask.tolist() == [False, True]
    assert "agrees" not in report.message


def test_only_a_constant_that_the_code_reads_is_a_guard():
    class Model:
        def __init__(self):
            self.eps = 1e-8

        def exact(self, x):
            return np.sum(np.sin(x))

        def guarded(self, z):
            return -np.log(special.softmax(z)[0] + self.eps)

    assert mc.check(Model().exact, lambda x: np.cos(x) + 3e-6 * np.cos(9 * x), x).verdict == "wrong"
    report = mc.check(Model().guarded, lambda z: special.softmax(z) - np.eye(4)[0], x)
    assert report
    assert "the 1e-8 in f" in report.message


def test_no_term_is_guessed_from_a_gap_that_a_large_entry_hides():
    def f(p):
        return 1e7 * p[0] ** 2 + np.sin(p[1]) + integrate.quad(np.cos, 0, 1)[0]

    report = mc.check(f, lambda p: np.array([2e7 * p[0], 0.0]), np.array([1.0, 0.5]))
    assert report.verdict == "wrong"
    assert "digamma" not in report.message
