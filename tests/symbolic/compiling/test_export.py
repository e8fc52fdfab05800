"""Exported code runs on its own, in each library."""

import jax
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


@pytest.mark.parametrize("library", ["numpy", "jax", pytest.param("torch", marks=pytest.mark.slow)])
def test_code_keeps_float32_and_does_not_round_a_scalar_beside_integers(library):
    formula = mc.parse("sum(abs(x - t))*log(2*pi)/sqrt(n) + tr(eye(n))", x="vector(n)")
    expected = 2.5 * np.log(2 * np.pi) / 3**0.5 + 3
    single = run_exported(formula, library, {"x": np.float32([1, 2, 3]), "t": 1.5})
    whole = run_exported(formula, library, {"x": np.array([1, 2, 3]), "t": 1.5})
    assert (single.dtype, whole.dtype) == (np.float32, np.float64)
    np.testing.assert_allclose([single, whole], expected, rtol=1e-6)


def test_jax_code_for_a_determinant_asks_for_full_precision():
    function = exported(mc.grad("det(A)", "A"), "jax")
    text = jax.jit(function).lower(np.eye(4, dtype=np.float32)).as_text()
    products = [line for line in text.splitlines() if "dot_general" in line]
    assert products and all("HIGHEST" in line for line in products)


def test_symbols_may_be_named_like_what_the_code_uses():
    formula = mc.parse("softmax(like)*det(zip)", like="vector(len)", zip="matrix(len,len)")
    values = draw(formula)
    derivative = mc.jacobian(formula, "zip")
    assert_close(exported(derivative)(**values), autodiff("jacobian", formula, "zip", values))
