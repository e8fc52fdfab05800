"""Exported code runs on its own, in each library."""

import numpy as np
import pytest

import matcalc as mc
from matcalc.errors import InputError
from tests.symbolic.references import assert_close, autodiff, draw, exported, run_exported

CASES = [
    ("grad", "mean(softplus(X*w)) + lam*norm(w)^2", "w"),
    ("grad", "det(A)*relu(tr(A))", "A"),
    ("grad", "sum(logsumexp(X*W + b', axis=1))", "W"),
    ("grad", "sum(x.^t) + norm1(x)", "t"),
    ("hessian", "y'*inv(K + diag(s))*y + logdet(K + diag(s))", "s"),
    ("hessian", "tr(A*X*B*X')", "X"),
    ("jacobian", "softmax(A*x)", "x"),
    ("jacobian", "kron(x, A*x)", "x"),
]


@pytest.mark.parametrize("library", ["numpy", "jax", pytest.param("torch", marks=pytest.mark.slow)])
@pytest.mark.parametrize(("operation", "text", "wrt"), CASES)
def test_code_computes_the_derivative(library, operation, text, wrt):
    formula = mc.parse(text)
    derivative, values = getattr(mc, operation)(formula, wrt), draw(formula)
    assert "matcalc" not in derivative.code(library)
    assert_close(
        run_exported(derivative, library, values), autodiff(operation, formula, wrt, values)
    )


def test_code_solves_in_place_of_inverting():
    code = mc.stationary_point("norm(y - X*beta)^2", "beta").code("numpy")
    assert "np.linalg.solve(" in code and "np.linalg.inv" not in code


def test_code_shares_subexpressions_and_builds_no_diagonal():
    code = mc.hessian("sum(softplus(X*w))", "w").code("numpy")
    assert code.count("X @ w") == 1 and "np.diag" not in code


def test_one_factorisation_serves_inverse_and_determinant():
    assert mc.parse("y'*inv(K)*y + logdet(K)", K="spd(n)").code("jax").count("cholesky") == 1


def test_symbols_may_be_named_like_temporaries():
    formula = mc.parse("sin(A*t1) .* cos(A*t1)", t1="vector(n)")
    values = draw(formula)
    assert_close(exported(formula)(**values), np.sin(2 * values["A"] @ values["t1"]) / 2)


@pytest.mark.parametrize("name", ["f(): pass\ndef g", "lambda", "np", ""])
def test_a_function_name_must_be_an_identifier(name):
    with pytest.raises(InputError, match="identifier"):
        mc.parse("x'*x").code("numpy", name=name)
