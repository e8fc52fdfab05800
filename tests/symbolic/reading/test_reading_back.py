"""The text and the LaTeX that a formula prints read back as the same formula."""

import random

import jax
import numpy as np
import pytest

import matcalc as mc
from matcalc.errors import FormulaError, ParseError

SYMBOLS = {
    "t": mc.scalar("t"),
    "T": mc.scalar("T"),
    "x": mc.vector("x", "n"),
    "e": mc.vector("e", "n"),
    "A": mc.matrix("A", "n", "n"),
    "I": mc.matrix("I", "n", "n"),
}
rng = np.random.default_rng(0)
VALUES = {name: rng.uniform(0.5, 1.5, [2] * len(symbol.shape)) for name, symbol in SYMBOLS.items()}

STEPS = [
    lambda a, b: a + b,
    lambda a, b: a - b,
    lambda a, b: a * b,
    lambda a, b: a / (1 + b**2),
    *[lambda a, b: a @ b, lambda a, b: a.T @ b, lambda a, b: a @ b.T] * 2,
    lambda a, b: mc.sigmoid(a) ** mc.tanh(b),
    lambda a, b: -a,
    lambda a, b: a.T,
    lambda a, b: mc.matrix_power(a, 2),
    lambda a, b: mc.sum(a, axis=0),
]


def value_of(formula):
    with jax.enable_x64(True):
        return np.asarray(formula.literal(**{name: VALUES[name] for name in formula.symbols}))


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(12))
def test_random_formulas_read_back(seed):
    choices = random.Random(seed)
    constants = [mc.ones("n"), mc.eye("n"), mc.size("n"), 1e-8 * SYMBOLS["t"], 1 + 0 * SYMBOLS["x"]]
    built = [*SYMBOLS.values(), *constants]
    while len(built) < 40:
        try:
            built.append(choices.choice(STEPS)(*choices.choices(built, k=2)))
        except FormulaError:
            continue
        formula = mc.Formula(built[-1].node, tuple(s.node.detail for s in SYMBOLS.values()))
        again = mc.parse(str(formula), **SYMBOLS)
        np.testing.assert_allclose(
            value_of(again), value_of(formula), 1e-9, 1e-12, err_msg=str(formula)
        )


@pytest.mark.parametrize(
    "text",
    [
        "[A[i,k]*I[j,l]]_{i,j,k,l}",
        "unvec(commutation(n, n)*vec(A), n, n)",
        "[sum_k stacking(n, n)[k,i,j]]_{i,j}",
        "softmax(A, axis=1)*ones(n,n)",
        "x.^(t - 1) + 2.^x + pi*t^(n - 1)",
        "0*ones(n) + 1e-08 ./ x",
    ],
)
def test_rare_forms_read_back_unchanged(text):
    assert str(mc.parse(text, **SYMBOLS)) == text


@pytest.mark.parametrize(
    "text",
    [
        "softmax(A, axis=1)*max(A, axis=0)",
        "sum(x .* logsumexp(A - mean(A, axis=0)', axis=1))",
        "tr(exp.(A)*log.(A)*sqrt.(A))",
        "sum(abs(A).^3)",
        "norm(x, 3)",
        "1i*t + sin(2*1i*(t + 1))",
        "x(end-1)*A(end-1,1)",
        "(A*x)(end)",
        "[inv(A)[l,i]*inv(A)[j,k]]_{i,j,k,l}",
    ],
)
def test_latex_reads_back(text):
    symbols = {name: SYMBOLS[name] for name in "txA"}
    formula = mc.parse(text, **symbols)
    again = mc.parse(formula.latex(), **symbols)
    np.testing.assert_allclose(value_of(again), value_of(formula), 1e-12, strict=True)


def test_an_upright_i_is_the_imaginary_unit_beside_an_index_i():
    formula = mc.parse(r"\sum_i \mathrm{i}\, x_i", x=SYMBOLS["x"])
    np.testing.assert_allclose(value_of(formula), 1j * VALUES["x"].sum())


def test_a_size_after_a_vector_could_be_a_position_or_a_factor():
    with pytest.raises(ParseError, match=r"x_\{n - 1\} or x\*\(n - 1\)"):
        mc.parse("x(n-1)", **SYMBOLS)


def test_a_deep_network_and_its_gradient_read_back():
    layer = mc.vector("x", 2)
    values = {"x": rng.normal(size=2)}
    for depth in range(50):
        layer = mc.tanh(mc.matrix(f"W{depth}", 2, 2) @ layer)
        values[f"W{depth}"] = np.eye(2) + 0.1 * rng.normal(size=(2, 2))
    gradient = mc.grad(mc.sum(layer), "W0")
    assert " where " in str(gradient)
    with jax.enable_x64(True):
        again = mc.parse(str(gradient)).literal(**values)
        np.testing.assert_allclose(again, gradient.literal(**values), rtol=1e-9)


@pytest.mark.parametrize("call", ["sin(", pytest.param("np.sin(", marks=pytest.mark.slow)])
def test_depth_and_length_are_not_bound_by_the_stack(call):
    nested = total = t = mc.scalar("t")
    for _ in range(1000):
        nested, total = mc.sin(nested), total + t + t + t + t
    assert mc.parse(call * 1000 + "t" + ")" * 1000) == nested
    assert mc.parse(call + "t" + " + t" * 4000 + ")") == mc.sin(total)
