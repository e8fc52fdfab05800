import io
import subprocess
import sys

import numpy as np
import pytest

import matcalc as mc
from matcalc.cli import main


def run(capsys, *arguments):
    status = main(arguments)
    return status, *capsys.readouterr()


def test_grad_shows_its_reading_the_answer_and_the_verification(capsys):
    status, out, _ = run(capsys, "grad", "xᵀAx", "--wrt", "x")
    assert status == 0
    assert "x: vector(n), A: matrix(n,n)" in out and "grad(f, x) = (A + A')*x" in out
    assert "verified against" in out


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["grad", "-logdet(X)"], "= -inv(X)'"),
        (["grad", "-det(X)", "-d", "X=spd(n)"], "= -det(X)*inv(X)"),
        (["grad", "x'Ax + c", "--wrt", "x", "-d", "A: symmetric(n), c: scalar"], "= 2*A*x"),
        (["grad", "x'Ax", "--wrt", "x", "-dA=symmetric"], "= 2*A*x"),
        (["jacobian", "A*x", "--wrt", "x", "--declare", "A=matrix(m,n)"], "= A\n"),
        (["hessian", "norm(A*X)^2", "--wrt", "X"], "Hessian by vec(X): 2*kron(eye(p), A'*A)"),
        (["grad", "‖y − Xβ‖²", "--wrt", "β", "--latex"], r"2 X^{\top} (X \beta - y)"),
        (["grad", "x'Ax", "--wrt", "x", "--steps"], "[product rule]"),
        (["grad", "sum_i (y_i - w'x_i - b)^2", "--wrt", "w", "--wrt", "b"], "grad(f, b) = 2*"),
    ],
)
def test_options(capsys, arguments, expected):
    status, out, _ = run(capsys, *arguments)
    assert status == 0 and expected in out


def test_the_output_with_code_is_a_module(capsys):
    _, out, _ = run(capsys, "grad", "x'Ax", "--wrt", "x", "--code", "numpy", "--steps")
    module = {}
    exec(out, module)
    A = np.array([[1.0, 2.0], [3.0, 4.0]])
    np.testing.assert_array_equal(module["gradient"](x=np.ones(2), A=A), [7, 13])


def test_the_formula_may_come_from_standard_input(capsys, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.StringIO("\\|x\\|^2\n"))
    _, out, _ = run(capsys, "grad", "-", "--no-verify")
    assert out.endswith("= 2*x\n")


def test_a_wrong_answer_would_not_pass_verification(capsys, monkeypatch):
    monkeypatch.setattr(mc, "grad", lambda f, wrt: mc.parse("3*x"))
    status, out, _ = run(capsys, "grad", "x'x")
    assert status == 1 and "not verified" in out


@pytest.mark.parametrize(
    ("arguments", "status", "expected"),
    [
        (["x'Ax", "(A+A')x", "--wrt", "x"], 0, "right"),
        (["x'Ax", "2Ax", "--wrt", "x"], 1, "symmetric"),
        (["-x'x", "-2*eye(n)", "--kind", "hessian"], 0, "right"),
        (["log(-x'x)", "x", "--wrt", "x"], 3, "undecided"),
    ],
)
def test_check_exits_with_its_verdict(capsys, arguments, status, expected):
    got, out, _ = run(capsys, "check", *arguments)
    assert got == status and expected in out


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["grad", "tr(A*B", "--wrt", "A"], "never closed"),
        (["grad", "x'Ax"], "Name the variable"),
        (["grad", "x'x", "-d", "x"], "A declaration is written"),
        (["grad", "x'x", "-d", "x=vector", "-d", "x=scalar"], "declared twice"),
        (["check", "x'x", "sigmod(x)"], "sigmoid"),
    ],
)
def test_bad_input_exits_with_2(capsys, arguments, cause):
    status, _, err = run(capsys, *arguments)
    assert status == 2 and cause in err


@pytest.mark.slow
def test_it_runs_as_a_module():
    command = [sys.executable, "-m", "matcalc", "grad", "x'x", "--no-verify"]
    assert "2*x" in subprocess.check_output(command, text=True)
