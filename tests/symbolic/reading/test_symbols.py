"""Declarations, conventions and inferred sizes."""

import numpy as np
import pytest

import matcalc as mc
from matcalc.errors import FormulaError, ShapeError
from matcalc.symbolic.reading import parse_together, read


def declarations(formula):
    return {name: symbol.declaration for name, symbol in formula.symbols.items()}


@pytest.mark.parametrize(
    ("kind", "names"),
    [
        ("matrix", "A W_1 Σ Λ X_train"),
        ("vector", r"x β θ μ e b_2 \boldsymbol{\alpha} 𝐭"),
        ("scalar", r"α λ \sigma_1 k m n N t eps"),
    ],
)
def test_undeclared_kinds_follow_convention(kind, names):
    kinds = {symbol.kind for name in names.split() for symbol in mc.parse(name).declared}
    assert kinds == {kind}


def test_spellings_of_a_name_are_one_symbol():
    formula = mc.parse(r"(W_1 + W₁ + W1 + W_{1})(β + \beta + beta)λ", λ="scalar")
    assert set(formula.symbols) == {"W1", "beta", "lam"}
    assert formula(W1=np.eye(2), beta=[1, 2], lam=0.5).tolist() == [6, 12]


def test_a_declaration_overrides_what_a_word_would_mean():
    Ax, e, T, t = mc.vector("Ax"), mc.scalar("e"), mc.scalar("T"), mc.scalar("t")
    assert mc.parse("Ax'Ax", Ax=Ax) == Ax.T @ Ax
    assert mc.parse("e^t", e=e) == e**t
    assert mc.parse("t^T*Ax^T", T=T, Ax=Ax) == t**T * Ax.T
    assert mc.parse("σ(t + 1)", sigma="scalar") == mc.scalar("sigma") * (t + 1)
    assert mc.parse("2I", I="vector") == 2 * mc.vector("I")
    assert mc.parse("2 trace", trace="scalar") == 2 * mc.scalar("trace")


def test_sizes_are_tied_only_where_the_formula_needs_it():
    assert declarations(mc.parse("‖Ax - b‖ + ‖c‖ + tr(B)")) == {
        "A": "matrix(m,n)",
        "x": "vector(n)",
        "b": "vector(m)",
        "c": "vector(q)",
        "B": "matrix(p,p)",
    }


def test_inferred_sizes_follow_declared_ones():
    formula = mc.parse("Sx + y", S="spd", y="vector(3)", z="vector")
    assert declarations(formula) == {
        "S": "spd(3)",
        "y": "vector(3)",
        "z": "vector(n)",
        "x": "vector(3)",
    }


def test_inferred_sizes_avoid_the_names_of_symbols():
    formula = mc.parse("sum(Ap)/n + m")
    assert not {"p", "n", "m"} & set(formula.symbols["A"].shape)


def test_a_size_is_also_a_number():
    assert mc.parse("sum(x)/n", x="vector(n)")(x=[1, 2, 6]) == 3
    assert mc.parse("tr(A + eye(d))/d")(A=np.eye(4)) == 2


def test_products_of_sizes_are_inferred():
    X, A, B = (mc.parse("kron(B', A)*vec(X)").symbols[name].shape for name in "XAB")
    assert (A[1], B[0]) == X
    assert mc.parse("vec(X)'*v").symbols["v"].shape == ("m*n",)
    assert len({symbol.shape for symbol in mc.parse("vec(X)'*vec(Y)").declared}) == 1


def test_declared_sizes_are_not_merged():
    with pytest.raises(ShapeError, match="row of m entries and y has n"):
        mc.parse("x'y", x="vector(m)", y="vector(n)")


@pytest.mark.parametrize(
    ("given", "advice"),
    [
        ({"A": "sdp"}, "Did you mean spd"),
        ({"A": "matrix(3)"}, r"matrix\(m,n\)"),
        ({"A": "matrix(0,2)"}, "positive integer"),
        ({"A": np.eye(2)}, "Values go in the call"),
        ({"tr": "vector"}, "cannot name a symbol"),
        ({"wrt": "vector"}, "cannot name a symbol"),
        ({"n": "scalar", "x": "vector(n)"}, "both a symbol and a size"),
        ({"beta": "scalar", "β": "vector(n)"}, "declared both"),
    ],
)
def test_bad_declarations_are_refused(given, advice):
    with pytest.raises(FormulaError, match=advice):
        mc.parse("x'Ax", **given)


def test_texts_read_together_share_symbols_and_sizes():
    f, claim = parse_together(["tr(AX)", "A' + B"], {})
    assert f.declared == claim.declared
    assert claim.shape == f.symbols["X"].shape


@pytest.mark.parametrize("claim", ["2I", "2*eye(d)"])
def test_an_identity_alone_takes_the_only_size(claim):
    f, hessian = parse_together(["x'x", claim], {})
    assert hessian.shape == f.symbols["x"].shape * 2


def test_known_symbols_and_formulas_lend_their_declarations():
    S = mc.symmetric("S", "d")
    [text] = parse_together(["Sx"], {}, known=S.declared)
    formula, beside = parse_together([mc.tr(S), "Sx"], {})
    assert formula == mc.tr(S)
    assert declarations(text) == declarations(beside) == {"S": "symmetric(d)", "x": "vector(d)"}


def test_reading_a_formula_checks_the_declarations():
    f = mc.norm(mc.vector("x"))
    assert read(f, {}) is f
    assert read(f, {"x": "vector"}) == f
    with pytest.raises(FormulaError, match="declared both"):
        read(f, {"x": "matrix"})
    with pytest.raises(FormulaError, match="not a value of type function"):
        read(lambda x: x, {})


def test_a_size_of_one_is_inferred_like_any_other():
    assert mc.parse("norm(X*W - Y)", Y="matrix(n,1)").symbols["W"].shape[1] == 1
