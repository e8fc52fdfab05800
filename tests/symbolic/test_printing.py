import pytest

import matcalc as mc
from matcalc.symbolic.latex import text_latex


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("(A + A')*x", r"(A + A^{\top}) x"),
        ("inv(A)'*beta", r"A^{-\top} \beta"),
        ("2*X'*(X*w - y)/n", r"\frac{2}{n} X^{\top} (X w - y)"),
        ("lam*norm(W1)^2", r"\lambda\, \lVert W_{1}\rVert_F^{2}"),
        ("(A*x) .* y.^2", r"(A x) \odot y^{\odot 2}"),
        ("1e-8*kron(A, B)", r"10^{-8} (A \otimes B)"),
        ("2*(1/3)*t", r"2 \cdot \frac{1}{3}\, t"),
        ("1 ./ x", r"1 \oslash x"),
    ],
)
def test_latex(text, expected):
    assert mc.parse(text).latex() == expected


def test_long_results_name_their_repeated_parts():
    hessian = mc.hessian("norm(X*w - y)", "w")
    assert hessian.latex().endswith(r"\text{where } r = X w - y")


def test_named_parts_avoid_the_users_symbols():
    hessian = mc.hessian("norm(X*w - r)", "w")
    assert r"\text{where } u = X w - r" in hessian.latex()


def test_the_representation_shows_how_symbols_were_read():
    assert repr(mc.parse("xᵀAx")) == "x'*A*x   [x: vector(n), A: matrix(n,n)]"


def test_latex_that_could_be_misread():
    A = mc.matrix("A", "n", "n")
    assert mc.abs(A).latex() == r"\operatorname{abs}(A)"
    assert (mc.logdet(A) ** 2).latex() == r"(\log\lvert\det(A)\rvert)^{2}"


def test_text_within_latex_stays_text():
    assert text_latex(r"a_b$\x") == r"\text{a}\_\text{b}\$\backslash \text{x}"
