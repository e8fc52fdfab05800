"""Text that is wrong or has two readings is refused, with the cause and a caret."""

import pytest
from hypothesis import given, settings, strategies as st

import matcalc as mc
from matcalc.errors import MatcalcError, ParseError, ShapeError

REFUSALS = {
    "t/2k": "t/(2*k) or (t/2)*k",
    "1/2σ² u'u": "denominator",
    "u'v/‖u‖‖v‖": "denominator",
    "e^-u'v": "exponent ends",
    "e^t^2": "e^(a^b)",
    "u @ v.T": "outer(u, v)",
    "P.T * Q": "elementwise",
    "sum((P * Q)**2)": "elementwise",
    "2^t^2": "(x^a)^b",
    "u.T*P**2*u": "matrix power",
    "P ⊙ QR": "(P .* Q)*R or P .* (Q*R)",
    r"\det P \, P^{-T}": "how far det reaches",
    "log t / 2": "log(t)/2 or log(t/2)",
    "λR(w)": "function or a product",
    "|u|": "norm(u)",
    "‖P‖₁": "norm1(P)",
    "norm(u, 0.5)": "p ≥ 1",
    "u^2": "u.^2",
    "P^*": "several meanings",
    r"P^\dagger": "pseudo-inverse",
    "W^1 u": "label",
    r"\sin^{-1} t": "inverse function",
    r"\sqrt[3]{t}": "x^(1/3)",
    "P/Q": "P*inv(Q)",
    "u/v": "u ./ v",
    r"Sigma\mu": "solve(Sigma, mu)",
    "α'Kα": 'alpha="vector"',
    "tr(P)^T P": "the trace itself",
    "uTPu": "lost its superscript",
    "u>Pu": "PDF",
    "||u||2": "flattened",
    "||P||F": "flattened",
    "(P+Q)-1 R": "flattened",
    "u'Pu (3)": "equation's number",
    "u'u + u_i": "entry of u",
    "w^TS_bw": "S_b w",
    "1'P1": "vector of ones",
    "Δx'Δx": "change",
    "2½": "mixed number",
    "[P Q]": "block matrix",
    "u'Pu\nu'u": "does not continue",
    "Pu = v": "equation",
    r"\min_u \|u\|": "objective alone",
    r"\nabla u'u": "Name the variable",
    r"\mathbb{E}[u]": "Expectations",
    "sum(P, 1)": "axis=0",
    "Wx @ x": "one symbol or a product",
    "P*Q + u": "Only a row broadcasts",
    "u*P*u": "u'*P would fit",
    "softpuls(u)": "Did you mean softplus?",
    "np.sum(weights)": 'weights="vector"',
    "Beta'u": "Did you mean beta?",
    "MSE(u - v)": "definition",
    "tr(P, Q)": "tr(x)",
    "tr": "argument in brackets",
    "tr(I)": "eye(n)",
    r"\myvec{u}": "macros",
    "\frac{1}{2}": 'r"..."',
    "u^\top v": 'r"..."',
    "\u0445'u": "cyrillic",
    "(u + v]": "Expected )",
    "u +": "ends too soon",
    "0,5u": "0.5",
    "1e999999999": "exponent",
    "u/0": "zero",
    " $ $ ": "empty",
    "r'r where r = r + u": "circle",
    "u'u where r = v": "never used",
    "r'r where r = u, r = v": "twice",
    "u'Pu where P is symmetric": "declaration",
}


@pytest.mark.parametrize(("text", "advice"), REFUSALS.items())
def test_refusal_names_the_cause(text, advice):
    with pytest.raises((ParseError, ShapeError)) as refusal:
        mc.parse(text)
    message, _, caret = str(refusal.value).splitlines()
    assert advice in message
    assert caret.strip() == "^"


@pytest.mark.parametrize(
    ("text", "culprit"),
    [
        (r"\frac{1}{2}\left\| \mathbf{u} \right\|^2 + \mathrm{softpuls}(u)", "softpuls"),
        ("½‖𝐮‖₂² + 𝐮ᵀ𝐏ᵀ + σ(𝐮)", "σ"),
        ("np.sum(θ**2) + np.trace(u)", "trace"),
        ("λ * (P @ u) @ P.T @ Q @ λ", "@ λ"),
        ("u'u + (v'v", "(v"),
        ("u'u\n + v ? w\n + t", "?"),
        ("r'r where r = u - P", "-"),
        ("u + " * 50 + "P" + " + u" * 50, "+ P"),
    ],
)
def test_caret_is_under_the_culprit(text, culprit):
    with pytest.raises(MatcalcError) as refusal:
        mc.parse(text)
    _, line, caret = str(refusal.value).splitlines()
    assert line[caret.index("^") :].startswith(culprit)
    assert len(line) < 110


def test_text_is_never_run(tmp_path):
    marker = tmp_path / "marker"
    with pytest.raises(ParseError, match="Unknown function open"):
        mc.parse(f"open({str(marker)!r}, 'w') @ u")
    assert not marker.exists()


def test_input_past_the_limits_is_refused():
    with pytest.raises(ParseError, match="100,000 characters"):
        mc.parse("u + " * 25_000 + "u")
    with pytest.raises(ParseError, match="nested 1,000 deep"):
        mc.parse("(" * 1001 + "u" + ")" * 1001)


PIECES = [
    *"uvPQtIeT12 ()[]{}|‖<>+-*/^_'.,=@\\·⊙⊗²₁ᵀ√½σ\n",
    *["tr", "log", "sum", "norm", "eye", "ones", "max", "np.", ".T", "**", ".*", "axis=", "where"],
    *[r"\frac", r"\left", r"\right", r"\hat", r"\mathbf", r"\top", "einsum", "unvec", "'fro'"],
    *["[:,None]", ".shape", "len(", "size(", "keepdims=True", "𝟏"],
]


@settings(max_examples=500, deadline=None, derandomize=True, database=None)
@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join) | st.text(max_size=8))
def test_any_text_is_refused_or_gives_a_formula_that_reads_back(text):
    try:
        formula = mc.parse(text)
    except MatcalcError as refusal:
        assert str(refusal).endswith("^")
    else:
        declared = {name: symbol.declaration for name, symbol in formula.symbols.items()}
        assert mc.parse(str(formula), **declared).shape == formula.shape
