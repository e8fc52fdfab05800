"""A formula claim with one slip is mended."""

import numpy as np
import pytest

import matcalc as mc
from tests.checking.examples import X, x

SLIPS = [
    ("transpose", "norm(A*x - b)^2", "x", "2*A*(A*x - b)", "2*A'*(A*x - b)"),
    ("transpose", "norm(X*W - Y)^2", "W", "2*X'*(X*W - Y)'", "2*X'*(X*W - Y)"),
    ("transpose", "np.sum((X @ w - y)**2)", "w", "2 * X @ (X @ w - y)", "2*X'*(X*w - y)"),
    ("inverse", "x'*inv(A)*x", "x", "(A + A')*x", "(inv(A) + inv(A)')*x"),
    ("inverse", "c'*log(x)", "x", "c .* x", "c ./ x"),
    ("power", "sum(tanh(x))", "x", "1 - tanh(x)", "1 - tanh(x).^2"),
    ("power", "sum(x.^4)", "x", "4*x.^4", "4*x.^3"),
    ("order", "tr(A*X*B)", "X", "B'*A'", "A'*B'"),
    ("order", r"\|Ax - b\|^2", "x", "2(Ax - b)A^T", "2*A'*(A*x - b)"),
    ("elementwise", "c'*sin(A*x)", "x", "A'*c*cos(A*x)", "A'*(c .* cos(A*x))"),
    ("elementwise", "sum(tanh(x))", "x", "1 - tanh(x)^2", "1 - tanh(x).^2"),
    ("sign", "norm(y - X*w)^2 + w'*w", "w", "2*X'*(y - X*w) + 2*w", "2*X'*(X*w - y) + 2*w"),
    ("chain", "norm(A*x - b)^2", "x", "2*(A*x - b)", "2*A'*(A*x - b)"),
    ("chain", "sum(sin(3*x)) + x'*x", "x", "cos(3*x) + 2*x", "3*cos(3*x) + 2*x"),
    ("chain", "c'*V*tanh(W*x)", "W", "V'*c*x'", "diag(1 - tanh(W*x).^2)*V'*c*x'"),
    ("sign", "x'*x", "x", "-2*x", "2*x"),
    ("factor", "mean(x.^2)", "x", "2*x", "2*x/n"),
]


def slow_unless_first(slip):
    """The first slip of each kind is a default test."""
    is_first = slip is next(other for other in SLIPS if other[0] == slip[0])
    return pytest.param(*slip, marks=[] if is_first else pytest.mark.slow)


@pytest.mark.parametrize(
    ("mistake", "f", "wrt", "claim", "mended"), list(map(slow_unless_first, SLIPS))
)
def test_a_slip_is_named_and_mended(mistake, f, wrt, claim, mended):
    report = mc.check(f, claim, wrt=wrt)
    assert (report.mistake, str(report.repair)) == (mistake, mended)
    np.testing.assert_allclose(report.repair(**report.point), report.expected, rtol=1e-9)


def test_two_slips_have_no_repair():
    report = mc.check("norm(A*x - b)^2", "2*A*(A*x + b)", wrt="x")
    assert (report.mistake, report.repair) == ("shape", None)


@pytest.mark.parametrize(
    ("f", "claim", "wrt", "kind", "mended"),
    [
        ("tanh(A*x)", "A", "x", "jacobian", "diag(1 - tanh(A*x).^2)*A"),
        ("X*W", "X*G", "W", "vjp", "X'*G"),
        ("inv(A)", "-inv(A)*inv(A)*E", "A", "jvp", "-inv(A)*E*inv(A)"),
        ("sin(x).^2", "2*sin(x)", "x", None, "(2*sin(x)) .* cos(x)"),
    ],
)
def test_other_kinds(f, claim, wrt, kind, mended):
    report = mc.check(f, claim, wrt=wrt, kind=kind)
    assert str(report.repair) == mended
    np.testing.assert_allclose(report.derivative(**report.point), report.expected, rtol=1e-9)


def test_a_formula_claim_about_a_function():
    report = mc.check(lambda w, X: np.sum(np.tanh(X @ w)), "X'*(1 - tanh(X*w))", x[:3], X)
    assert str(report.repair) == "X'*(1 - tanh(X*w).^2)"


def test_an_equation():
    assert str(mc.equivalent("(A*B)'", "A'*B'").repair) == "B'*A'"
