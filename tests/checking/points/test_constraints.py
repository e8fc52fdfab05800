"""What moves and what is held, and that the report says which."""

import jax.numpy as jnp
import numpy as np
import pytest
from scipy import linalg

import matcalc as mc
from tests.checking.examples import S, X, x


def test_a_factorised_argument_stays_symmetric():
    report = mc.check(
        lambda x, S: x @ linalg.cho_solve(linalg.cho_factor(S), x),
        lambda x, S: 2 * np.linalg.solve(S, x),
        *(x, S),
    )
    assert (report.verdict, report.symmetric) == ("right", ("S",))


@pytest.mark.parametrize("xp", [np, jnp])
def test_a_matrix_that_is_factorised_and_also_used_whole(xp):
    def f(x, S, A):
        return xp.log(xp.diag(xp.linalg.cholesky(S))).sum() + x @ S @ x + x @ A @ x

    report = mc.check(f, lambda x, S, A: (2 * S + A + A.T) @ x, x, S, S)
    assert (report.verdict, report.symmetric) == ("right", ("S",))


@pytest.mark.parametrize("lam", [1, np.int64(1), 1.0])
@pytest.mark.parametrize("start", [x, np.zeros(4)])
def test_an_integer_does_not_hide_a_missing_factor(lam, start):
    report = mc.check(lambda w, lam: lam * np.sum(w**2), lambda w, lam: 2 * w, start, lam)
    assert report.verdict == "wrong"
    assert "Multiply it by lam" in report.message


def test_counts_axes_and_flags_are_held_and_listed():
    def f(X, n, axis, power, mode, scale=1.0):
        return scale * np.sum(X.sum(axis=axis) ** 2 if mode == 1 else X) / n + np.sum(X**power)

    def gradient(X, n, axis, power, mode):
        repeated = np.prod([X for _ in range(power - 1)], axis=0)
        return 2 * X.sum(axis=axis) / len(X) + power * repeated

    report = mc.check(f, gradient, np.abs(X), len(X), 0, 4, 1)
    assert report
    assert report.pinned == ("n", "axis", "power", "mode", "scale")
