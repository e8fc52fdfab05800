"""Claims that are right under an assumption."""

import numpy as np
import pytest
from scipy import special

import matcalc as mc
from tests.checking.examples import A, S, quadratic, v, x


def test_a_condition_is_stated_and_can_be_declared():
    def claim(x, A):
        return 2 * A @ x

    report = mc.check(quadratic, claim, x, S)
    assert "right if A is symmetric. If so, pass symmetric='A'" in report.message
    assert mc.check(quadratic, claim, x, S, symmetric="A").symmetric == ("A",)
    assert mc.check(quadratic, claim, x, S, symmetric="A")
    pinned = mc.check(quadratic, claim, x, S, pin=1)
    assert (pinned.verdict, pinned.pinned) == ("right", ("A",))


Q, p = np.linalg.qr(A)[0], special.softmax(x)


@pytest.mark.parametrize(
    ("f", "claim", "args", "words"),
    [
        (lambda p: -p @ np.log(p), lambda p: -np.log(p), [p], "along the simplex"),
        (lambda Q: np.sum((Q - A) ** 2), lambda Q: -2 * A, [Q], "along the orthogonal matrices"),
        (lambda Q: np.linalg.slogdet(Q)[1], lambda Q: Q, [Q], "if Q is orthogonal"),
        (np.linalg.norm, lambda x: x, [x / np.linalg.norm(x)], "if x has length one"),
        (
            lambda z, y: -y @ special.log_softmax(z),
            lambda z, y: special.softmax(z) - y,
            [v, p],
            "if y sums to one. If y is fixed, pass pin='y'",
        ),
    ],
)
def test_the_assumption_is_named(f, claim, args, words):
    report = mc.check(f, claim, *args)
    assert report.verdict == "wrong"
    assert words in report.condition
    assert report.condition in report.message


def test_no_assumption_excuses_a_plain_mistake():
    assert mc.check(lambda p: -p @ np.log(p), lambda p: -np.log(p) - p, p).condition is None


@pytest.mark.parametrize(
    ("f", "claim", "wrt", "words"),
    [
        ("-y'*log(softmax(z))", "softmax(z) - y", "z", "if y sums to one"),
        ("logdet(X)", "X", "X", "if X is orthogonal"),
        ("norm(y .* w)^2", "2*y .* w", "w", "if y holds only 0 and 1"),
    ],
)
def test_the_assumption_of_a_formula(f, claim, wrt, words):
    assert words in mc.check(f, claim, wrt=wrt).condition
