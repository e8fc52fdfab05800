"""MATLAB and typeset text mean what they do there, or are refused with spellings that work."""

import numpy as np
import pytest

import matcalc as mc
from matcalc.errors import ParseError

rng = np.random.default_rng(0)
A, X, x = rng.uniform(1, 2, (3, 3)), rng.uniform(1, 2, (2, 3)), rng.uniform(1, 2, 3)
VALUES = {"A": A, "X": X, "x": x, "e": x, "t": 0.5}


@pytest.mark.parametrize(
    ("text", "meaning"),
    [
        (r"A\ones(n,1)", np.linalg.solve(A, np.ones(3))),
        (r"(A'*A)\eye(n)", np.linalg.inv(A.T @ A)),
        (r"x'\log(x)", x @ np.log(x)),
        ("size(x, 2) + size(x', 1) + size(x, 1) + length(x')", 8.0),
        ("tr(A) + length(A)", 3 + A.trace()),
        ("X - mean(X, 'all')", X - X.mean()),
        ("X.^2 - mean(X, 1)", X**2 - X.mean(0)),
        ("sum(X, 2)", X.sum(1)),
        ("sum(sum(X.^2));", (X**2).sum()),
        ("log(sum(X))", np.log(X.sum())),
        ("sum(x .* e.^2)", (x**3).sum()),
        ("tr(A*log.(A))", np.trace(A @ np.log(A))),
        ("exp(A)*x", np.exp(A) @ x),
        ("x.T*A*x", x @ A @ x),
        ("x'*A @ x", x @ A @ x),
        ("sum(X**2)", (X**2).sum()),
        ("A−t", A - 0.5),
        ("A − 1", A - 1),
        ("2*A-1", 2 * A - 1),
        ("(x > 1.5) .* <x, x>", (x > 1.5) * (x @ x)),
        (
            "where(x < 1.2, 0, where(x >= 1.6, 1, x))",
            np.where(x < 1.2, 0, np.where(x >= 1.6, 1, x)),
        ),
        ("s + (t ≤ 1) where s = <x, u>, u = 2x", 2 * x @ x + 1),
    ],
)
def test_text_has_its_dialects_meaning(text, meaning):
    formula = mc.parse(text)
    np.testing.assert_allclose(formula(**{name: VALUES[name] for name in formula.symbols}), meaning)


@pytest.mark.parametrize(
    ("text", "spellings"),
    [
        (r"A\exp(x)", ["A*exp(", "solve(A, exp("]),
        (r"y'*X\beta", ["A*beta", "solve(A, beta)"]),
        ("X - mean(X)", ["mean(X, 'all')", "mean(X, axis=0)'"]),
        ("sum(log(sum(exp(X))))", ["'all'", "axis=0"]),
        ("sum(X.^2)/size(X, 1)", ["'all'", "axis=0"]),
        ("norm(X)^2/numel(X)", ["spectral", "'fro'"]),
        ("sum(A)'", ["'all'", "axis=0"]),
        (r"\|x\|_{\Sigma^{-1}}", ["weighted norm"]),
        ("length(X)", ["size(X, 1)", "numel(X)"]),
        ("A*ones(size(A, 2))", ["ones(n, n)", "ones(n, 1)"]),
        (r"chol(A)\x", ["upper", "cholesky(A)"]),
        ("sum((X*w)**2)", ["@", ".*"]),
        ("trace(A**2)", ["^", ".^"]),
        ("e^{tA}x", ["expm(t*A)", "exp.(t*A)"]),
        (r"Tr(X \log X)", ["logm(X)", "log.(X)"]),
        ("tr(X*log(X) - X)", ["logm(X)", "log.(X)"]),
        ("√(A'A)", ["sqrtm(", "sqrt.("]),
        (r"\rho(A + B)", ["function or a product"]),
        (r"\operatorname{MLP}(Wx)", ["Unknown function MLP"]),
        (r"\mathrm{Enc}\left(Wx\right)", ["Unknown function Enc"]),
        ("FFN(Wx + b)", ["Unknown function FFN"]),
        ("tr(SΣ−1)", ["Sigma^-1", "spaces"]),
        ("σ−2‖x‖²", ["sigma^-2"]),
        (r"\phi + \varphi", ["two styles"]),
        ("ϵ + ε", ["two styles"]),
        (r"\frac{\mathbf{r}}{r}", ["two styles"]),
        ("e'e + e^t", ["exp(...)", 'e="vector"']),
        ("t/(1-1)", ["divided by zero"]),
        ("10^400", ["range of float64"]),
        ("1e200*1e200*t", ["range of float64"]),
        ("(-8)^(1/3)", ["not real"]),
        ("0^-1", ["divides by zero"]),
    ],
)
def test_refusal_shows_each_spelling(text, spellings):
    with pytest.raises(ParseError) as refusal:
        mc.parse(text)
    assert [spelling for spelling in spellings if spelling not in str(refusal.value)] == []


def test_a_matrix_with_unequal_sizes_has_no_matrix_function():
    np.testing.assert_allclose(mc.parse(r"\exp(X)", X="matrix(m,n)")(X=X), np.exp(X))


@pytest.mark.parametrize(
    ("formula", "text"),
    [
        (mc.matrix("X") - mc.mean(mc.matrix("X")), "X - mean(X, 'all')"),
        (mc.tr(mc.log(mc.matrix("A", "n", "n"))), "tr(log.(A))"),
    ],
)
def test_what_would_be_refused_is_printed_explicitly(formula, text):
    assert str(formula) == text
    assert mc.parse(text) == formula
