"""Python text means what NumPy computes when it runs the same text."""

import random

import jax
import numpy as np
import pytest
import scipy.special

import matcalc as mc
from matcalc.errors import FormulaError, ParseError
from tests.symbolic.references import run_exported

SHAPES = {
    "t": (),
    "x": (3,),
    "y": (2,),
    "e": (3,),
    "A": (3, 3),
    "X": (2, 3),
    "R": (1, 3),
    "C": (2, 1),
}
NAMES = {1: "1", 2: "m", 3: "n"}
KINDS = ("scalar", "vector", "matrix")
DECLARED = {x: f"{KINDS[len(s)]}({','.join(NAMES[n] for n in s)})" for x, s in SHAPES.items()}
VALUES = {x: np.random.default_rng(len(s) + ord(x)).uniform(0.5, 1.5, s) for x, s in SHAPES.items()}

TEMPLATES = [
    *["{} + {}", "{} - {}", "{} * {}", "{} / {}", "{} @ {}", "({}) @ ({})", "({}) * ({})"] * 2,
    *["-{}", "({}).T", "{}**2", "np.abs({})**-{}", "np.tanh({})", "np.log1p(({})**2)"],
    *["({})[:, None]", "({})[None]", "({})[..., np.newaxis]", "({})[:, None, :]"],
    *["np.expand_dims({}, AXIS)", "np.squeeze({})", "({}).ravel()", "({}).reshape(-1, 1)"],
    *["np.sum({})", "({}).sum(AXIS)", "({}).mean(axis=AXIS, keepdims=True)", "np.mean({}, AXIS)"],
    *["np.sum({}, axis=(0, -1), keepdims=True)", "np.var({}, axis=AXIS)", "np.std({}, ddof=1)"],
    *["np.linalg.norm({})", "np.linalg.norm({}, axis=AXIS, keepdims=True)"],
    *["np.linalg.norm({}, 1, AXIS)", "scipy.special.logsumexp({}, axis=AXIS)"],
    *[
        "scipy.special.softmax({}, axis=AXIS)",
        "np.diag({})",
        "np.trace({})",
        "np.swapaxes({}, 0, AXIS)",
    ],
    *[
        "np.outer({}, {})",
        "np.dot({}, {})",
        "np.inner({}, {})",
        "np.vdot({}, {})",
        "np.kron({}, {})",
    ],
    *[
        "np.maximum({}, {})",
        "np.where(({}) > 1.01, {}, 0)",
        "np.clip({}, 0.7, {})",
        "np.ones_like({})",
    ],
    *[
        "({}).shape[AXIS] * t",
        "len({}) * t",
        "({}).size * t",
        "np.linalg.solve(A + 3 * np.eye(len(A)), {})",
    ],
]


def run_in_numpy(text):
    try:
        with np.errstate(all="raise"):
            return np.asarray(eval(text, {"np": np, "scipy": scipy, **VALUES}), float)
    except (ValueError, TypeError, IndexError, FloatingPointError, Warning):
        return None


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(8))
def test_generated_snippets_have_numpys_values_and_shapes(seed):
    choices, texts, refused = random.Random(seed), [*SHAPES], 0
    while len(texts) < 120:
        short = [text for text in texts if len(text) < 70]
        text = choices.choice(TEMPLATES).format(*choices.choices(short, k=2))
        text = text.replace("AXIS", str(choices.choice([-2, -1, 0, 1])))
        if (expected := run_in_numpy(text)) is None or np.abs(expected).max() > 1e4:
            continue
        try:
            formula = mc.parse(f"np.negative({text})", **DECLARED)
        except FormulaError:
            refused += 1
            continue
        for form in (formula, mc.parse(str(formula), **DECLARED)):
            got = -run_exported(form, "numpy", VALUES)
            np.testing.assert_allclose(got, expected, 1e-8, 1e-10, err_msg=text, strict=True)
        texts.append(text)
    assert refused < 30


@pytest.mark.parametrize(
    "text",
    [
        "((X * x)**2).sum()",
        "X - X.mean(axis=0)",
        "X - X.mean(axis=-2, keepdims=True)",
        "X.sum(-1, keepdims=True)",
        "X @ A + x",
        "np.kron(X, x)",
        "np.sum(x * e**2)",
        "np.e**x",
        "x[:, None]",
        "np.exp(y[:, None]) * x",
        "((X[:, None, :] - A[None])**2).sum(axis=2)",
        "x @ (y @ X)",
        "np.exp(t) / np.sum(np.exp(t))",
        "(x - e) @ A @ (x - e).T",
    ],
)
def test_undeclared_code_means_what_numpy_computes(text):
    formula = mc.parse(text)
    got = formula(**{name: VALUES[name] for name in formula.symbols})
    np.testing.assert_allclose(got, run_in_numpy(text), 1e-12, strict=True)


def test_the_library_decides_where_libraries_differ():
    X = VALUES["X"]
    np.testing.assert_allclose(mc.parse("jax.nn.softmax(X)")(X=X), jax.nn.softmax(X), 1e-6)
    np.testing.assert_allclose(mc.parse("torch.var(X, dim=1)")(X=X), X.var(1, ddof=1))
    np.testing.assert_allclose(mc.parse("torch.transpose(X, 0, 1)")(X=X), X.T)
    np.testing.assert_allclose(mc.parse("X.where(X > 1, 0)")(X=X), np.where(X > 1, X, 0))
    np.testing.assert_allclose(mc.parse("np.transpose(X, (0, 1))")(X=X), X)


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("X.std()", "ddof=0 or ddof=1"),
        ("X.transpose(0, 1)", "Write .T"),
        ("scipy.linalg.cholesky(A)", "upper factor"),
        ("np.exp(X) / sum(np.exp(X))", r"np.sum\(exp\(X\), axis=0\)"),
        ("np.sum((x > 0) + (e > 0))", "booleans"),
        ("np.sum(e**-x)", "Euler"),
        ("kron(A, x) @ y", "as a row"),
        ("X.reshape(3, 2)", "gives a vector"),
    ],
)
def test_code_whose_meaning_is_in_doubt_is_refused(text, advice):
    with pytest.raises(ParseError, match=advice):
        mc.parse(text)
