"""Claims about formulas, and equations."""

import numpy as np
import pytest

import matcalc as mc
from matcalc.errors import InputError

RIDGE = "norm(y - X*w)^2 + lam*norm(w)^2"
SQUARE = {"A": "matrix(n,n)", "B": "matrix(n,n)"}


@pytest.mark.parametrize(
    ("f", "claim", "options"),
    [
        ("x'Ax", "2Ax", {"wrt": "x", "A": "symmetric"}),
        ("mean((y - X*w).^2)", "2/n*X'(Xw - y)", {"wrt": "w", "y": "vector(n)"}),
        ("sum(log(x - 5))", "1./(x - 5)", {}),
        ("sum(x)", "1", {}),
        ("sum(softplus(900*x))", "900*exp(900*x)./(1 + exp(900*x))", {}),
        ("a'x", "0", {"wrt": "x", "kind": "hessian"}),
        ("x + A*b", "I", {"wrt": "x"}),
        (RIDGE, "2X'X + 2*lam*I", {"wrt": "w", "kind": "hessian"}),
        ("tr(X'AX)", "kron(eye(n), A + A')", {"wrt": "X", "kind": "hessian", "X": "matrix(m,n)"}),
        ("tanh(x)", "1 - tanh(x).^2", {}),
        ("A*x", "A'*g", {"wrt": "x", "kind": "vjp"}),
        ("x'Ax", "(A + A')u", {"wrt": "x", "kind": "hvp"}),
        ("-y'*log(softmax(x))", "softmax(x) - y", {"wrt": "x", "pin": {"y": [0, 1, 0]}}),
    ],
)
def test_right_claims(f, claim, options):
    assert mc.check(f, claim, **options)


@pytest.mark.parametrize(
    ("f", "claim", "wrt", "mistake", "words"),
    [
        ("x'Ax", "2Ax", "x", "symmetry", 'If so, declare A="symmetric"'),
        ("logdet(X)", "inv(X)", "X", "transpose", "right if X is symmetric"),
        (RIDGE, "2X'(Xw - y)", "w", "missing-term", "lam*norm(w)^2"),
        (RIDGE, "2X'(Xw - y) + lam*w", "w", "other", "coefficient"),
        ("mean(x.^2)", "2x", "x", "factor", "A 1/n is missing"),
        ("norm(Ax - b)^2", "2A(Ax + b)", "x", "shape", "fit only if m = n"),
        ("tr(AX)", "2A", "X", "shape", "transposed"),
        ("logdet(AX)", "inv(X)'", "X", "shape", 'declare A="matrix(n,n)"'),
        ("norm1(x)", "1", "x", "other", "right if x is positive"),
        ("sum(relu(x - 6))", "0", "x", "other", "zero there"),
    ],
)
def test_wrong_claims_show_the_derivative(f, claim, wrt, mistake, words):
    report = mc.check(f, claim, wrt=wrt)
    assert report.mistake == mistake
    assert words in report.message
    assert str(report.derivative) in str(report)
    np.testing.assert_allclose(report.derivative(**report.point), report.expected, atol=1e-10)


def test_a_claim_that_breaks_the_declared_sizes_has_the_wrong_shape():
    report = mc.check("norm(Ax - b)^2", "2A(Ax + b)", wrt="x", A="matrix(m,n)")
    assert report.mistake == "shape"
    assert "transpose missing" in report.message


def test_each_size_is_tried_odd_and_even():
    assert mc.equivalent("det(-A)", "-det(A)").verdict == "wrong"


def test_a_row_is_right_with_a_note():
    report = mc.check("x'Ax", "x'(A + A')", wrt="x")
    assert report
    assert "row" in report.notes[0]


def test_formulas_built_in_python():
    S = mc.spd("S")
    assert mc.check(mc.logdet(S), mc.hvp(mc.logdet(S), S), wrt=S, kind="hvp")


def test_a_formula_against_a_function():
    x, A = np.arange(3.0), np.eye(3)
    assert mc.check("x'Ax", lambda A, x: (A + A.T) @ x, wrt="x")
    assert mc.check("x'Ax", lambda A, x: 2 * A @ x, A, x, wrt="x").mistake == "symmetry"
    assert mc.check(lambda x, A: x @ A @ x, "2Ax", x, A, A="symmetric")
    assert mc.check(lambda x, A: x @ A @ x, "(A + A')x/2", wrt="x").mistake == "factor"


def test_a_formula_with_no_real_value_is_undecided():
    assert mc.check("sqrt(-1 - x'x)", "x").verdict == "undecided"


@pytest.mark.parametrize(
    ("args", "options", "words"),
    [
        (("mean((y - X*w).^2)", "2/n*X'(Xw - y)"), {"wrt": "w"}, r'y="vector\(n\)"'),
        (("x'x", "2z"), {}, "z occurs in the claim but not in f"),
        (("x'Ax", "2Ax"), {}, "wrt="),
        (("x'Ax", lambda x, B: x), {"wrt": "x"}, "takes B"),
        (("x'x", "2x", np.ones(3)), {}, "no example"),
        (("x'x", None), {}, "needs a claim"),
        (("x'x", "2x"), {"pin": "x"}, "values by name"),
    ],
)
def test_bad_input(args, options, words):
    with pytest.raises(InputError, match=words):
        mc.check(*args, **options)


@pytest.mark.parametrize(
    ("left", "right"),
    [("(AB)'", "B'A'"), ("A*inv(A)", "I"), ("X'(y - X*inv(X'X)*X'y)", "0"), ("exp(log(x))", "x")],
)
def test_equivalent(left, right):
    assert mc.equivalent(left, right)


def test_a_counterexample_separates_the_sides():
    report = mc.equivalent("(AB)'", "A'B'", **SQUARE)
    A, B = report.point["A"], report.point["B"]
    assert report.verdict == "wrong"
    np.testing.assert_allclose(report.expected, (A @ B).T)
    np.testing.assert_allclose(report.claimed, A.T @ B.T)


@pytest.mark.parametrize(
    ("left", "right", "mistake"),
    [("x'", "x", "shape"), ("sqrt(t^2)", "t", "other"), ("X*inv(X'X)*X'", "I", "other")],
)
def test_not_equivalent(left, right, mistake):
    assert mc.equivalent(left, right).mistake == mistake


def test_an_untied_size_in_an_equation_is_refused():
    with pytest.raises(InputError, match=r'x="vector\(n\)"'):
        mc.equivalent("mean(x)", "sum(x)/n")


@pytest.mark.slow
def test_a_repair_that_fits_one_size_is_not_offered():
    report = mc.equivalent("det(2*A)", "8*det(A)")
    assert (report.verdict, report.repair) == ("wrong", None)
    # A transpose mends this at n = 5, where 2^n is 32.
    report = mc.check("det(2*A)", "32*det(A)*inv(A)")
    assert (report.verdict, report.repair) == ("wrong", None)
